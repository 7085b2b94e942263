"""`accel cells`."""

from __future__ import annotations

import enum
import functools
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from .._files import is_stream, suffix
from .._options import BackendOption, JsonOption, MpiOption, Precision
from .._plots import FORMATS, check_plot
from .._ranks import on_first
from .._run import Run, plain_warnings
from . import _models, _paraview
from ._simulation import MAX_STEPS, Simulation, with_whole, write

_DEFAULT_STEPS = 100
# Between snapshots, a checkpoint is written this often, unless that would take more than this share of the time.
_CHECKPOINT_SECONDS, _CHECKPOINT_SHARE = 2.0, 0.05


class Model(enum.StrEnum):
    growth = "growth"
    division = "division"
    soma = "soma"
    tumour = "tumour"
    spheroid = "spheroid"


class Bounds(enum.StrEnum):
    open = "open"
    closed = "closed"
    torus = "torus"


def _setting(text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Settings, which a model may set otherwise", **more)


def _parse_cutoff(text: str | None) -> float | str | None:
    try:
        return text if text is None or text == "full" else float(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is neither a number nor 'full'", param_hint="--cutoff") from None


def _check_out(out: Path | None, every: int | None, physicell: bool) -> None:
    ending = suffix(out or "")
    if every and ending != ".pvd":
        raise typer.BadParameter("a series needs --out NAME.pvd", param_hint="--every")
    if physicell and (out is None or ending in (".pvd", ".vtu", ".npz", *FORMATS)):
        raise typer.BadParameter("this needs --out NAME.csv", param_hint="--physicell")
    if out and ending in FORMATS:
        check_plot(out)


class _Checkpoints:
    """Writes the checkpoint as the run goes, so that a kill loses little."""

    def __init__(self, run: Run, simulation: Simulation, path: Path | None) -> None:
        self._run, self._simulation, self._path = run, simulation, path
        # A pipe or a device cannot be overwritten, so it gets only the last checkpoint.
        self._repeats = path is not None and not on_first(run.comm, lambda: is_stream(path))
        self._step: int | None = None
        self._written, self._interval = time.perf_counter(), _CHECKPOINT_SECONDS

    def write(self) -> None:
        if self._path is None or self._step == self._simulation.steps:
            return
        start = time.perf_counter()
        with self._run.transferring():
            with_whole(self._simulation, functools.partial(write, path=self._path, ending=".npz"))
        self._step, self._written = self._simulation.steps, time.perf_counter()
        self._interval = self._run.agree(max(_CHECKPOINT_SECONDS, (self._written - start) / _CHECKPOINT_SHARE))

    def write_if_due(self, at_snapshot: bool = False) -> None:
        if self._repeats and (at_snapshot or self._run.agree(time.perf_counter() - self._written) >= self._interval):
            self.write()


def _play(
    run: Run, simulation: Simulation, steps: int, every: int, series: _paraview.Series | None, checkpoints: _Checkpoints
) -> None:
    """Take a snapshot at the start, after each `every` steps and at the end."""
    end = simulation.steps + steps
    while True:
        if series:
            with run.transferring():
                with_whole(simulation, series.add)
        before = simulation.steps
        run.advance(simulation.step, min(every, end - before), checkpoints.write_if_due)
        if simulation.steps == before:
            return checkpoints.write()
        checkpoints.write_if_due(at_snapshot=True)


def command(
    file: Annotated[str | None, typer.Argument(help="Plain CSV, PhysiCell's cells.csv, or a checkpoint.")] = None,
    model: Annotated[Model | None, typer.Option(help="Run a standard model instead of a file.")] = None,
    columns: Annotated[str | None, typer.Option(help="Which of the file's to use, as in X,Y,Z,diameter=NAME.")] = None,
    steps: Annotated[int | None, typer.Option(min=0, max=MAX_STEPS, help="Default: to a model's end, or 100.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write CSV, or for ParaView a .vtu or a .pvd series.")] = None,
    every: Annotated[int | None, typer.Option(min=1, help="Steps from one snapshot of a series to the next.")] = None,
    physicell: Annotated[bool, typer.Option("--physicell", help="Write the CSV in PhysiCell's form.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw the cells by type: .png, .svg or .pdf.")] = None,
    checkpoint: Annotated[Path | None, typer.Option(help="Keep saving all that it needs to go on (.npz).")] = None,
    dt: Annotated[float | None, _setting("The time step. Default: 0.01.")] = None,
    max_displacement: Annotated[float | None, _setting("The most that forces move a cell. Default: 3.")] = None,
    bounds: Annotated[Bounds | None, _setting("Default: open.")] = None,
    lo: Annotated[float | None, _setting("The lower bound on every axis. Default: 0.")] = None,
    hi: Annotated[float | None, _setting("The upper bound. Default: 100.")] = None,
    cutoff: Annotated[str | None, _setting("A distance, or 'full'. Default: the largest diameter.")] = None,
    additional_radius: Annotated[float | None, _setting("Default: 1.5.")] = None,
    repulsion: Annotated[float | None, _setting("Default: 2.")] = None,
    attraction: Annotated[float | None, _setting("Default: 1.")] = None,
    dtype: Annotated[Precision | None, _setting("Default: float64, if the device has it.")] = None,
    seed: Annotated[int | None, _setting("Default: 4357.")] = None,
    backend: BackendOption = None,
    json: JsonOption = False,
    mpi: MpiOption = False,
) -> None:
    """Move spherical cells by their forces on one another, from a file or in a standard model."""
    if (file is None) == (model is None):
        raise typer.BadParameter("give either a file of cells or a model, such as --model tumour")
    if model and columns:
        raise typer.BadParameter("a model has no columns", param_hint="--columns")
    given: dict[str, Any] = {"dt": dt, "max_displacement": max_displacement, "bounds": bounds, "lo": lo, "hi": hi}
    given |= {"cutoff": _parse_cutoff(cutoff), "additional_radius": additional_radius, "repulsion": repulsion}
    given |= {"attraction": attraction, "dtype": dtype, "seed": seed, "columns": columns}
    options = {name: value for name, value in given.items() if value is not None}
    run = Run(json, mpi)
    _check_out(out, every, physicell)
    run.check_outputs(out=out, plot=plot, checkpoint=checkpoint)
    options |= {"backend": run.choose(backend), "comm": run.comm}
    with run.transferring(), plain_warnings():
        simulation = Simulation.load(file, **options) if file else _models.model(str(model), **options)
    if steps is None:
        left = _models.STEPS.get(simulation._model or "", 0) - simulation.steps
        steps = left if left > 0 else _DEFAULT_STEPS
    series = None
    if out and suffix(out) == ".pvd":
        series = on_first(run.comm, lambda: _paraview.Series(out, simulation.time))
    with run.interruptible():
        with run.progress("steps", steps):
            _play(run, simulation, steps, every or steps, series, _Checkpoints(run, simulation, checkpoint))
        with run.transferring():
            if out and not series:
                simulation.save(out, physicell=physicell)
    if plot:
        simulation.save(plot)
    facts = {"cells": len(simulation), "steps": simulation.steps, "time": simulation.time}
    run.finish(
        f"step {simulation.steps}, time {simulation.time:g}, {len(simulation)} cells ({simulation.dtype})",
        {**facts, "dtype": simulation.dtype.name, "seed": simulation._population.settings.seed},
    )
