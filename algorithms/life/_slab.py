"""One board on several ranks, each of which holds a slab of its rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import accel
from accel import xp

from .._ranks import together
from ._boards import DEPTH, Boards, Cells, assemble
from ._rules import Rule

# Deeper halos save few messages, and are worked on twice.
_DEEPEST_HALO, _ROWS_PER_HALO_ROW = 4 * DEPTH, 128


def _halo_depth(rows: int) -> int:
    depth = min(max(rows // _ROWS_PER_HALO_ROW, 1), _DEEPEST_HALO)
    return depth if depth < DEPTH else depth - depth % DEPTH


class Slab(Boards):
    """The slab and its halos are stepped as a board of their own. What is wrong at that board's top and bottom
    spreads by a row a generation, so halos of n rows last for n generations. Rows are numbered as on the whole board.
    """

    def __init__(self, width: int, height: int, rule: Rule, torus: bool, backend: accel.Backend, comm: Any) -> None:
        depth = _halo_depth(height // comm.size)
        self._slabs = accel.distributed.Slabs(height, depth=depth, periodic=torus, outer_halos=False, comm=comm)
        with together(comm):
            super().__init__(1, width, self._slabs.rows, rule, torus, backend)
        self._own = range(self._slabs.rows)[self._slabs.own]
        self._first_row = self._slabs.start - self._own.start
        self._halo_life = 0

    def load(self, blocks: Iterable[tuple[int, int, Cells]]) -> None:
        start, stop = self._slabs.start, self._slabs.stop
        super().load(
            (max(top, start) - self._first_row, left, cells[max(start - top, 0) : stop - top])
            for top, left, cells in blocks
            if top < stop
        )
        self._halo_life = 0

    def advance(self, generations: int) -> None:
        while generations:
            if not self._halo_life:
                self._slabs.exchange(xp.reshape(self._front, (self.size.height, -1)))
                self._halo_life, self._ghost_life = self._slabs.depth, 0
            count = min(generations, self._halo_life)
            super().advance(count)
            generations, self._halo_life = generations - count, self._halo_life - count

    def _everywhere(self, parts: Iterable[tuple[int, Cells]], shape: tuple[int, int]) -> Cells:
        return assemble((part for found in self._slabs.comm.allgather(list(parts)) for part in found), *shape)

    def all_bands(self) -> Iterator[tuple[int, Cells]]:
        comm, own = self._slabs.comm, self.bands()
        for rank in range(comm.size):
            while band := comm.bcast(next(own, None) if rank == comm.rank else None, rank):
                yield band

    def cells(self) -> Cells:
        return self._everywhere(self.bands(), (self._slabs.length, self.size.width))[None]

    def population(self) -> int:
        return int(self._slabs.comm.allreduce(super().population()))

    def shrunk(self, width: int, height: int) -> Cells:
        return self._shrunk_by(max(-(-self.size.width // width), -(-self._slabs.length // height)))

    def _shrunk_by(self, factor: int) -> Cells:
        shape = -(-self._slabs.length // factor), -(-self.size.width // factor)
        return self._everywhere([(self._slabs.start // factor, super()._shrunk_by(factor))], shape)
