"""`accel life`."""

from __future__ import annotations

import contextlib
import enum
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import accel

from .._files import replacing, suffix
from .._options import BackendOption, JsonOption, MpiOption, parse_sides, require_finite
from .._ranks import on_first
from .._run import Run
from . import _pictures
from ._boards import Cells
from ._readers import read
from ._rules import parse_rule
from ._simulation import Simulation
from ._viewer import Viewer

_DEFAULT_GENERATIONS = 100
_DEMO_SIDE = 128
_TILE = 8
_EDGES = {"torus": "torus", "dead": "dead edges", "unbounded": "unbounded"}


class Edge(enum.StrEnum):
    torus = "torus"
    dead = "dead"


def _parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    width, height = parse_sides(text, 2, "--size", "WIDTHxHEIGHT, such as 640x480")
    return width, height


def _glider_fleet(width: int, height: int) -> Iterator[tuple[int, int, Cells]]:
    """A glider at the top left of each tile that has room for one."""
    tile = np.zeros((_TILE, _TILE), np.uint8)
    tile[:3, :3] = [[1, 0, 1], [0, 1, 1], [0, 1, 0]]
    across, down = (width + _TILE - 3) // _TILE, (height + _TILE - 3) // _TILE
    rows_of_tiles = max(1, (1 << 18) // max(across, 1))
    for first in range(0, down if across else 0, rows_of_tiles):
        yield (
            first * _TILE,
            0,
            np.tile(tile, (min(rows_of_tiles, down - first), across))[: height - first * _TILE, :width],
        )


def _demo(size: tuple[int, int] | None, rule: str, edge: str | None, run: Run) -> Simulation:
    parsed = parse_rule(rule)
    width, height = size or (parsed.width or _DEMO_SIDE, parsed.height or _DEMO_SIDE)
    simulation = Simulation._empty(width, height, rule, edge, run.backend, run.comm)
    simulation._boards.load(_glider_fleet(width, height))
    return simulation


def _check_output(out: Path, simulation: Simulation, frames: int) -> None:
    """Refuse now what could not be written at the end."""
    height, width = simulation.shape
    if suffix(out) in (".png", ".gif"):
        _pictures.pillow()
        _pictures.check_picture(width, height)
    if suffix(out) == ".gif":
        _pictures.check_film(width, height, frames)


def _write_film(film: _pictures.Film, out: Path, delay: float) -> None:
    with replacing(out) as stream:
        film.write(stream, delay)


def _play(run: Run, simulation: Simulation, generations: int | None, every: int, frame: Callable[[bool], None]) -> None:
    """Take a frame at the start, after each `every` generations and at the end. `frame` is told if it is the last."""
    start = simulation.generation
    while True:
        done = simulation.generation - start
        frame(done == generations or run.interrupted)
        if done == generations or run.interrupted:
            return
        run.advance(simulation.step, every if generations is None else min(every, generations - done))


def command(
    file: Annotated[str | None, typer.Argument(help="RLE, macrocell, plaintext, or Life 1.05 or 1.06.")] = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="Default: the file's, or unbounded.")] = None,
    generations: Annotated[int | None, typer.Option(min=0, help="Default: 100; with --watch, until Ctrl-C.")] = None,
    rule: Annotated[str | None, typer.Option(help="As B36/S23 or B2-a/S12. Default: the file's, or Life.")] = None,
    edge: Annotated[Edge | None, typer.Option(help="Default: the rule's suffix, or torus if there is a size.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write RLE, a .png picture or an animated .gif.")] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Show the board in the terminal.")] = False,
    every: Annotated[int, typer.Option(min=1, help="Generations from one frame to the next.")] = 1,
    delay: Annotated[float, typer.Option(min=0, max=600, help="Seconds from one frame to the next.")] = 0.1,
    backend: BackendOption = None,
    json: JsonOption = False,
    mpi: MpiOption = False,
) -> None:
    """Run Life, or a rule of its kind, on a pattern file. With no file, run a fleet of gliders."""
    sides, edge_name = _parse_size(size), edge and edge.value
    require_finite(delay, "--delay")
    film = _pictures.Film() if out and suffix(out) == ".gif" else None
    watch |= file is None and generations is None and not (out or json or mpi) and sys.stdout.isatty()
    if generations is None and (film is not None or not watch):
        generations = _DEFAULT_GENERATIONS
    run = Run(json, mpi)
    run.check_outputs(out=out)

    pattern = None if file is None else on_first(run.comm, lambda: read(file, ignore_rule=rule is not None))
    device = run.choose(backend)
    with run.transferring():
        if pattern is None:
            simulation = _demo(sides, rule or "B3/S23", edge_name, run)
        else:
            simulation = Simulation._from_pattern(pattern, sides, rule, edge_name, device, run.comm, generations)
    if out:
        _check_output(out, simulation, 1 + -(-(generations or 0) // every))

    failure: Exception | None = None
    with contextlib.ExitStack() as stack:
        stack.enter_context(run.interruptible())
        viewer = stack.enter_context(Viewer(sys.stderr if json else sys.stdout)) if watch else None
        if viewer is None:
            stack.enter_context(run.progress("generations", generations))

        def frame(last: bool) -> None:
            with run.transferring():
                if film is not None:
                    film.add(simulation.cells, *simulation._corner)
                if viewer:
                    viewer.show(simulation._boards.shrunk(*viewer.room()), simulation.generation)
            if viewer and not last:
                run.pause(delay)

        try:
            _play(run, simulation, generations, every if watch or film is not None else generations or 1, frame)
        except (MemoryError, accel.InputError) as error:
            # The pattern has outgrown the memory or the film. What there is so far is written and reported first.
            failure = error

    with run.transferring():
        population = simulation.population
        try:
            if out and film is not None:
                on_first(run.comm, lambda: _write_film(film, out, delay))
            elif out:
                simulation.save(out)
        except accel.InputError as error:
            # Only now may the board have become too large for a picture.
            if simulation.edge != "unbounded":
                raise
            failure = error
    height, width = simulation.shape
    facts = {"rule": simulation.rule, "edge": simulation.edge, "width": width, "height": height}
    run.finish(
        f"generation {simulation.generation}, population {population} "
        f"({simulation.rule}, {width}x{height}, {_EDGES[simulation.edge]})",
        {"population": population, "generation": simulation.generation, **facts},
        open_ended=generations is None,
    )
    if failure:
        raise failure
