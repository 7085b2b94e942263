"""`accel rdme`."""

from __future__ import annotations

import contextlib
import enum
import os
import warnings
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import accel

from .._files import check_not_replaced, named
from .._options import BackendOption, JsonOption, MpiOption, parse_sides
from .._ranks import on_first
from .._run import Run, plain_warnings
from . import _lm_file, _lm_reader, _plot
from ._checks import amount
from ._formulas import steps_in
from ._model import Model, Schedule
from ._readers import read_model
from ._recorder import Recorder, complete, origin_of
from ._simulation import Simulation

# Above both of these, the bias of simultaneous refusals shows.
_CROWDED_REFUSALS, _CROWDED_Q = 0.01, 0.05
_MOST_LISTED = 12
# Above this share, blocked reactions change the counts noticeably.
_BLOCKED_SHARE = 0.01


class Amounts(enum.StrEnum):
    file = "file"
    molecules = "molecules"


def _lattice_option(text: str, **more: Any) -> Any:
    return typer.Option(
        help=text, rich_help_panel="The lattice: needed for SBML, and else in place of the file's", **more
    )


def _parse_diffusion(entries: list[str] | None) -> dict[str, float] | None:
    try:
        return {entry.rpartition("=")[0] or "*": float(entry.rpartition("=")[2]) for entry in entries or ()} or None
    except ValueError:
        raise typer.BadParameter("give a number, or NAME=NUMBER", param_hint="--diffusion") from None


def _check_output(out: Path, model: str | None, resume: bool) -> None:
    _lm_file.hdf5()
    if not out.exists():
        return
    if not out.is_file():
        raise accel.InputError("a run needs an ordinary file, to which frames can be added", out)
    if not resume and model and os.path.exists(model) and os.path.samefile(model, out):
        raise accel.InputError("the run would replace its own model; choose another name, or add --resume", out)
    is_unfinished = False
    with contextlib.suppress(accel.InputError):  # Any other file may be replaced.
        is_unfinished = not resume and _lm_file.read(out, _lm_reader.is_unfinished)
    if is_unfinished:
        raise accel.InputError("this is an unfinished run; add --resume to go on with it, or delete it", out)


def _sources(model: str | None, out: Path | None, resume: bool) -> tuple[str | None, Path | None]:
    """The model's file, unless that is the run itself; and the run to go on with, if there is one."""
    going_on = out if resume and out and (model is None or out.exists()) else None
    is_the_run = going_on and model and os.path.exists(model) and os.path.samefile(model, going_on)
    return None if is_the_run else model, going_on


def _resumed(out: Path, model: Model | None, seed: int | None, replicates: int | None, run: Run) -> Simulation:
    frame = _lm_reader.last_frame(out, run.comm)
    for name, given, stored in (("seed", seed, frame.seed), ("replicates", replicates, frame.members)):
        if given not in (None, stored):
            raise accel.InputError(f"this run has --{name} {stored}, and cannot go on with {given}", out)
    if model is not None and on_first(run.comm, lambda: origin_of(model) != _lm_file.read(out, _lm_reader.read_origin)):
        raise accel.InputError("this run began from another model; leave MODEL out to go on with the file's own", out)
    with named(out):
        return Simulation._from_frame(frame._replace(batched=True), run.backend, run.comm)


def _blocking(counters: dict[str, list[int]]) -> str:
    blocked, tried = sum(counters["blocked"]), sum(counters["blocked"]) + sum(counters["fired"])
    if not blocked or blocked < _BLOCKED_SHARE * tried:
        return ""
    cure = "unless that crowding is meant, raise --slots or the capacity"
    return f"{blocked / tried:.1%} of the reactions were blocked, as their products did not fit their site; {cure}"


def _report(run: Run, simulation: Simulation, recorder: Recorder, first_step: int) -> None:
    model, (_, counts) = simulation._model, recorder.history()
    counters = {name: values.tolist() for name, values in simulation.counters.items()}
    particle_steps = float(counts.sum((1, 2)).mean()) * simulation.steps
    refusals = sum(counters["refused"]) / particle_steps if particle_steps else 0.0
    if refusals > _CROWDED_REFUSALS and (q := simulation._lattice.tables.fastest / 2**32) > _CROWDED_Q * 1.001:
        advice = f"a dt of at most {model.dt * _CROWDED_Q / q:.3g} s keeps the bias of crowding small"
        warnings.warn(f"many hops are refused; {advice}", RuntimeWarning, stacklevel=1)
    members, seconds = counts.shape[1], run.stopwatch.seconds["device"]
    updates = members * model._sites * (simulation.steps - first_step) / seconds if seconds else 0.0
    last = {name: values.tolist() for name, values in simulation.counts().items()}
    particles = sum(map(sum, last.values()))
    listed = [f"{name} {np.mean(values):.{members > 1:d}f}" for name, values in last.items()][:_MOST_LISTED]
    listed += [f"and {len(last) - len(listed)} more species"] * (len(last) > len(listed))
    outputs = simulation.outputs()
    with np.errstate(all="ignore"):
        listed += [f"{name} = {np.mean(values):.6g}" for name, values in outputs.items()][:_MOST_LISTED]
    listed += [f"and {len(outputs) - _MOST_LISTED} more outputs"] * (len(outputs) > _MOST_LISTED)
    run.finish(
        f"{simulation.time:g} s, step {simulation.steps}: {', '.join(listed)}"
        + f" (the mean of {members} replicates)" * (members > 1)
        + f"\n{', '.join(f'{name} {sum(values)}' for name, values in counters.items())}; "
        f"{refusals:.3g} refusals a particle and step"
        f"\n{updates:.3g} site updates/s, with {particles} particles on {members * model._sites} sites",
        {
            "time": simulation.time,
            "steps": simulation.steps,
            "shape": model.shape,
            "seed": simulation._seed,
            "replicates": members,
            "counts": last,
            # JSON has neither NaN nor infinity.
            "outputs": {name: np.ma.masked_invalid(values).tolist() for name, values in outputs.items()},
            "counters": counters,
            "refusals_per_particle_step": refusals,
            "site_updates_per_second": updates,
        },
        caution=_blocking(counters),
    )


def command(
    model: Annotated[str | None, typer.Argument(help="A TOML, .lm or SBML file; bimolecular; or crowded-cell.")] = None,
    time: Annotated[float | None, typer.Option(help="The end, in simulated seconds. Default: the file's.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the run to this .lm file.")] = None,
    replicates: Annotated[
        int | None, typer.Option(min=1, max=_lm_file.REPLICATES, help="Run as one batch. Default: 1.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Plot the counts to a .png, .svg or .pdf.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the last frame of --out.")] = False,
    seed: Annotated[int | None, typer.Option(min=0, max=2**64 - 1, help="Default: 0.", metavar="N")] = None,
    every: Annotated[int | None, typer.Option(min=1, help="Steps between counts. Default: 1/200 of all.")] = None,
    lattice_every: Annotated[int | None, typer.Option(min=1, help="Steps between frames. Default: 1/10.")] = None,
    shape: Annotated[str | None, _lattice_option("In sites.", metavar="XxYxZ")] = None,
    spacing: Annotated[float | None, _lattice_option("A site's width, in metres.")] = None,
    dt: Annotated[float | None, _lattice_option("A step, in seconds.")] = None,
    diffusion: Annotated[
        list[str] | None, _lattice_option("SBML: in m²/s, for all or one.", metavar="[NAME=]D")
    ] = None,
    amounts: Annotated[
        Amounts | None, _lattice_option("SBML: take them as molecules, whatever their unit. Default: file.")
    ] = None,
    regions: Annotated[
        str | None, _lattice_option("SBML: the compartments' shapes, in TOML. Default: layers.", metavar="FILE")
    ] = None,
    slots: Annotated[int | None, _lattice_option("Particles a site. Default: 16.")] = None,
    capacity: Annotated[int | None, _lattice_option("The sizes in a site. Default: the slots.")] = None,
    boundary: Annotated[str | None, _lattice_option("periodic or reflecting; or three, with commas.")] = None,
    backend: BackendOption = None,
    json: JsonOption = False,
    mpi: MpiOption = False,
) -> None:
    """Simulate reaction and diffusion of particles with sizes on a lattice."""
    sides = None if shape is None else parse_sides(shape, 3, "--shape", "a shape such as 32x32x64")
    lattice: dict[str, Any] = {"shape": sides, "spacing": spacing, "dt": dt, "slots": slots}
    lattice.update(
        capacity=capacity, diffusion=_parse_diffusion(diffusion), amounts=amounts and amounts.value, regions=regions
    )
    lattice["boundary"] = [each.strip() for each in boundary.split(",")] if boundary and "," in boundary else boundary
    if resume and out is None:
        raise typer.BadParameter("this needs --out, the run to go on with", param_hint="--resume")
    run = Run(json, mpi)
    model, going_on = on_first(run.comm, lambda: _sources(model, out, resume))
    if model is None and (not resume or any(value is not None for value in lattice.values())):
        raise typer.BadParameter("give a model's file, or try: accel rdme bimolecular", param_hint="MODEL")
    asked = Schedule(None if time is None else amount(time, "--time"), every, lattice_every)
    run.check_outputs(out=out, plot=plot)
    on_first(run.comm, lambda: check_not_replaced(regions, out, plot))
    if out:
        on_first(run.comm, lambda: _check_output(out, model, resume))

    with plain_warnings():
        given = None if model is None else on_first(run.comm, lambda: read_model(model, lattice, bool(going_on)))
        if given is not None and not going_on:
            complete(asked, given)
        device = run.choose(backend)
        with run.transferring():
            if going_on:
                simulation = _resumed(going_on, given, seed, replicates, run)
            else:
                assert given is not None
                simulation = Simulation(
                    given, seed=seed or 0, replicates=replicates or 1, backend=device, comm=run.comm
                )
        if going_on and given is not None and asked.time is None:
            asked = asked._replace(time=given._schedule.time)
        schedule = simulation._model._schedule = complete(asked, simulation._model)
        first_step, end = simulation.steps, steps_in(schedule.time or 0.0, simulation._model.dt)
        if end < first_step:
            raise accel.InputError(f"this run has reached {simulation.time:g} s already; give a later --time", out)
        recorder = Recorder(simulation, out)
        with run.interruptible(), run.progress("steps", end - first_step):
            with run.transferring():
                recorder.resume(going_on) if going_on else recorder.start()
            recorder.play(run, end, schedule.every or 1, schedule.lattice_every or 1)
        if plot:
            on_first(run.comm, lambda: _plot.write(plot, simulation._model, *recorder.history()))
        _report(run, simulation, recorder, first_step)
