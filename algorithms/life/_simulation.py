"""The Python interface to Life."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import accel

from .._checks import as_array, choice, whole
from .._files import FilePath, replacing_packed, suffix
from .._ranks import choose_backend, collect, on_first
from . import _pictures
from ._boards import Boards, Cells, assemble
from ._patterns import Pattern, choose_size, place
from ._plane import Plane
from ._readers import read
from ._rle_writer import write_rle
from ._rules import parse_rule
from ._slab import Slab


class _Unstated(str):
    """A default that a rule's suffix may override."""


_TORUS = _Unstated("torus")


def _checked_cells(cells: ArrayLike) -> Cells:
    array = as_array(cells, "cells")
    if array.ndim not in (2, 3) or not array.size:
        raise accel.InputError(
            f"cells must be H by W, or a stack N by H by W, and not empty; the shape is {array.shape}"
        )
    kind = array.dtype.kind
    if kind not in "biuf" or array.min() < 0 or array.max() > 1 or (kind == "f" and (array % 1).any()):
        raise accel.InputError("each cell must be 0 or 1, or a bool; for a picture, pass something like cells > 0")
    return array.astype(np.uint8, copy=False)


class Simulation:
    """A board that stays on the device, at one bit a cell.

    `cells` is H by W, or N by H by W for a stack of boards that advance together. `edge` is "torus" or "dead"; by
    default it is what the rule's suffix says, or else "torus".
    With `comm`, an mpi4py communicator, each rank holds a slab of the rows, and all must make the same calls.
    """

    _plane: Plane | None = None

    def __init__(
        self, cells: ArrayLike, *, rule: str = "B3/S23", edge: str = _TORUS, backend: Any = None, comm: Any = None
    ) -> None:
        array = _checked_cells(cells)
        self._start(array.shape, rule, edge, backend, comm)
        self._boards.load([(0, 0, array.reshape(-1, array.shape[-1]))])

    def _start(self, shape: tuple[int, ...], rule: str, edge: str, backend: Any, comm: Any) -> None:
        if not isinstance(rule, str):
            raise accel.InputError(f"a rule is text such as 'B3/S23', not {rule!r}")
        parsed = parse_rule(rule)
        self._rule, self._shape = parsed.rule, shape
        self._edge = choice((parsed.edge or "torus") if edge is _TORUS else edge, "the edge", ("torus", "dead"))
        count, height, width = (1, *shape)[-3:]
        if comm is not None and len(shape) > 2:
            raise accel.InputError("a stack of boards cannot be split over ranks; give each rank some of the boards")
        self._comm, torus, device = comm, self._edge == "torus", choose_backend(backend, comm)
        self._boards: Boards
        if comm is None:
            self._boards = Boards(count, width, height, self._rule, torus, device)
        else:
            self._boards = Slab(width, height, self._rule, torus, device, comm)

    @classmethod
    def _empty(cls, width: int, height: int, rule: str, edge: str | None, backend: Any, comm: Any) -> Self:
        simulation = cls.__new__(cls)
        shape = whole(height, "the height"), whole(width, "the width")
        simulation._start(shape, rule, _TORUS if edge is None else edge, backend, comm)
        return simulation

    @classmethod
    def random(
        cls,
        width: int,
        height: int,
        *,
        seed: int = 0,
        rule: str = "B3/S23",
        edge: str = _TORUS,
        backend: Any = None,
        comm: Any = None,
    ) -> Self:
        """A board made on the device. Its cells, row by row, are the top bits of SplitMix64 started at `seed`."""
        seed = whole(seed, "the seed", 0, 2**64 - 1)
        simulation = cls._empty(width, height, rule, edge, backend, comm)
        simulation._boards.fill_with_soup(seed)
        return simulation

    @classmethod
    def load(
        cls,
        path: FilePath,
        *,
        size: tuple[int, int] | None = None,
        rule: str | None = None,
        edge: str | None = None,
        backend: Any = None,
        comm: Any = None,
    ) -> Self:
        """A board from a pattern file. `size` is (width, height). What is not given comes from the file.

        With no size and no edge from either, the pattern is on the unbounded plane, and its board follows it.
        """
        pattern = on_first(comm, lambda: read(path, ignore_rule=rule is not None))
        return cls._from_pattern(pattern, size, rule, edge, backend, comm, None)

    @classmethod
    def _from_pattern(
        cls,
        pattern: Pattern,
        size: tuple[int, int] | None,
        rule: str | None,
        edge: str | None,
        backend: Any,
        comm: Any,
        generations: int | None,
    ) -> Self:
        given = None if rule is None else parse_rule(rule)
        chosen = given or pattern.rule or parse_rule("B3/S23")
        # A rule without a suffix leaves the file's size and edge as they are.
        shaping = chosen if chosen.edge else pattern.rule or chosen
        if size is None and edge is None and shaping.edge is None:
            simulation = cls.__new__(cls)
            simulation._rule, simulation._edge, simulation._comm = chosen.rule, "unbounded", comm
            simulation._plane = Plane(chosen.rule, choose_backend(backend, comm), comm)
            simulation._boards = simulation._plane.start(pattern)
            return simulation
        width, height = choose_size(pattern, shaping, size, generations)
        blocks = place(pattern, width, height)
        simulation = cls._empty(width, height, str(chosen.rule), edge or shaping.edge, backend, comm)
        simulation._boards.load(blocks)
        simulation._boards.generation = pattern.generation
        return simulation

    def step(self, n: int = 1) -> None:
        """Queue `n` generations. If a pattern on the unbounded plane outgrows memory, it stays as it then was."""
        goal = self.generation + whole(n, "the number of generations")
        while self._plane and self.generation < goal:
            self._boards = self._plane.with_room(self._boards)
            self._boards.advance(min(goal, self._plane.safe_until) - self.generation)
        self._boards.advance(goal - self.generation)

    @property
    def cells(self) -> Cells:
        """A copy of the cells, as bytes of 0 or 1."""
        return self._boards.cells().reshape(self.shape)

    @property
    def population(self) -> int:
        """The number of live cells, counted on the device."""
        return self._boards.population()

    @property
    def generation(self) -> int:
        """The number of generations so far, which a file's own number starts."""
        return self._boards.generation

    @property
    def shape(self) -> tuple[int, ...]:
        """That of `cells`: (H, W), or (N, H, W) for a stack. On the unbounded plane it changes with the pattern."""
        return (self._plane.height, self._plane.width) if self._plane else self._shape

    @property
    def _corner(self) -> tuple[int, int]:
        """The x and y of the board's top left cell."""
        return (self._plane.left, self._plane.top) if self._plane else (-(self.shape[1] // 2), -(self.shape[0] // 2))

    @property
    def rule(self) -> str:
        """The rule in the form "B3/S23", however it was given."""
        return str(self._rule)

    @property
    def edge(self) -> str:
        """One of "torus", "dead" and "unbounded"."""
        return self._edge

    @property
    def backend(self) -> accel.Backend:
        """The backend that holds the board."""
        return self._boards.backend

    def save(self, path: FilePath) -> None:
        """Write RLE, which `load` reads back whole, or a picture if the name ends in .png or .gif."""
        if len(self.shape) != 2:
            raise accel.InputError("a stack of boards cannot be saved in one file")
        collect(self._comm, self._boards.bands(), lambda bands: self._write(path, bands))

    def _write(self, path: FilePath, bands: Iterator[tuple[int, Cells]]) -> None:
        height, width = self.shape
        with replacing_packed(path) as file:
            if suffix(path) in (".png", ".gif"):
                _pictures.check_picture(width, height)
                cells = assemble(bands, height, width)
                _pictures.write_png(file, cells) if suffix(path) == ".png" else _pictures.write_gif(file, [cells], 0.1)
            else:
                write_rle(file, bands, width, height, self._rule, self._edge, self.generation, self._corner)


def run(
    cells: ArrayLike,
    generations: int,
    *,
    rule: str = "B3/S23",
    edge: str = _TORUS,
    backend: Any = None,
    comm: Any = None,
) -> Cells:
    """The H by W cells after so many generations, as bytes of 0 or 1. A stack N by H by W runs as one batch."""
    simulation = Simulation(cells, rule=rule, edge=edge, backend=backend, comm=comm)
    simulation.step(generations)
    return simulation.cells
