"""Cells on several ranks. Space is cut into slabs along one axis, and a rank moves the cells whose centres are in its.

Before the forces, a rank sends each cell to every other rank whose slab is within the cutoff of it. After them, it
keeps those that began in its own. So one exchange brings both ghosts and migrants, however far a cell has jumped.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array

from .._devices import power_of_two
from . import _checks, _mechanics
from ._population import Population
from ._settings import Settings
from ._stepper import Stepper
from ._turnover import Turnover

_STEPS_BETWEEN_CUTS = 64
_SAMPLES = 2048
_SHORTEST_TRANSFER = 64


@accel.kernel
def mark(spheres: Array, size: int, axis: int, lo: float, hi: float, inside: bool, flags: Array) -> None:
    i = accel.global_id(0)
    flags[i] = i < size and (lo <= spheres[4 * i + axis] < hi) == inside


def _longest_axis(positions: NDArray[Any]) -> int:
    """The axis with the widest interquartile range, so that an outlier does not decide."""
    with np.errstate(all="ignore"):
        return int(np.argmax(np.subtract(*np.percentile(positions.astype(float), [75, 25], axis=0))))


class Slab(Population):
    """One rank's share. Reading a column gathers it from all."""

    def __init__(self, positions: NDArray[Any], settings: Settings, backend: accel.Backend, comm: Any) -> None:
        total = _checks.population(len(positions))
        if total < comm.size:
            raise accel.InputError(f"{total} cells cannot feed {comm.size} ranks. Use at most one rank a cell.")
        if any(other != (total, settings) for other in comm.allgather((total, settings))):
            raise accel.InputError("the ranks disagree on the number of cells, the dtype or a setting")
        order = np.argsort(positions[:, _longest_axis(positions)], kind="stable")
        own = np.array_split(order, comm.size)[comm.rank]
        super().__init__(len(own), settings, backend)
        self.ids[: self.size] = own.astype(np.int32)
        self.comm, self.total, self.next_id = comm, total, total

    def read(self, name: str) -> NDArray[Any]:
        parts = self.comm.allgather((self._order(), self._array(name).to_numpy()[: self.size]))
        values = np.empty((self.total, *parts[0][1].shape[1:]), parts[0][1].dtype)
        for ids, rows in parts:
            values[ids] = rows
        return values

    def _all_ids(self) -> NDArray[Any]:
        return np.concatenate(self.comm.allgather(self.own_ids()))

    def select(self, spheres: Array, axis: int, lo: float, hi: float, inside: bool) -> tuple[int, tuple[Array, ...]]:
        """Pack the rows whose `spheres` are inside an interval, or outside it, into the idle sorted columns."""
        flags = self.row_flags()
        mark.over(len(flags))(spheres, self.size, axis, lo, hi, inside, flags)
        return self.pack()

    def append(self, tables: list[NDArray[Any]]) -> None:
        if count := len(tables[0]):
            length = power_of_two(max(count, _SHORTEST_TRANSFER))
            self.reserve(self.size + length)
            for target, rows in zip(self.tables(), tables, strict=True):
                target[self.size : self.size + length] = np.resize(rows, (length, *rows.shape[1:]))
            self.size += count


class SlabTurnover(Turnover):
    """Daughters are numbered in the order of their mothers on all ranks."""

    def _count(self, daughters: int, removed: int, numbered: bool) -> None:
        slab = self.population
        rows = slab.ids[slab.size - daughters : slab.size]
        mothers = rows.to_numpy()
        parts, losses = zip(*slab.comm.allgather((mothers, removed)), strict=True)
        everyone = np.sort(np.concatenate(parts))
        total = _checks.population(slab.total + len(everyone) - sum(losses))
        next_id = _checks.ids_used(slab.next_id + len(everyone))
        if daughters:
            rows[...] = (slab.next_id + np.searchsorted(everyone, mothers)).astype(np.int32)
        slab.total, slab.next_id = total, next_id


class SlabStepper(Stepper):
    population: Slab

    def __init__(self, population: Slab, law: Any) -> None:
        super().__init__(population, law)
        self.turnover = SlabTurnover(population)
        self._comm, self._halted = population.comm, False
        self._axis, self._cuts = 0, np.empty(0)

    def advance(self, steps: int) -> None:
        if self.may_be_outside:
            self._cuts = np.empty(0)
        super().advance(steps)

    def _can_replay(self) -> bool:
        return False

    def outcome(self) -> int:
        found = min(super().outcome(), _mechanics.GRID_FAULT if self._halted else _mechanics.ALL_WELL)
        self._halted = False
        return int(min(self._comm.allgather(found)))

    def _end_step(self) -> None:
        for volume in self.volumes.values():
            accel.distributed.all_reduce(volume.substance._added, comm=self._comm)
        for cleared in self._cleared.values():
            accel.distributed.all_reduce(cleared, comm=self._comm)
        super()._end_step()

    def _cut(self) -> None:
        """Give each slab the same number of cells, going by a sample."""
        slab = self.population
        stride = -(-slab.capacity // _SAMPLES)
        own = slab.tables()[0][::stride].to_numpy()[: -(-slab.size // stride), :3]
        parts = self._comm.allgather((own, np.full(len(own), stride)))
        sample, weights = (np.concatenate(each) for each in zip(*parts, strict=True))
        self._axis = _longest_axis(sample)
        shares = np.arange(1, self._comm.size) / self._comm.size
        cuts = np.quantile(sample[:, self._axis], shares, weights=weights, method="inverted_cdf")
        self._cuts = np.array([-math.inf, *cuts, math.inf])

    def _exchange(self, cutoff: float) -> None:
        slab, rank, settings = self.population, self._comm.rank, self.population.settings
        edges, images = self._cuts.copy(), [0.0]
        if settings.torus:
            edges[[0, -1]], images = settings.torus, [0.0, settings.hi - settings.lo, settings.lo - settings.hi]
        # A few cells too many do no harm, so rounding is given ample room.
        farthest = abs(edges[np.isfinite(edges)]).max(initial=0)
        reach = cutoff + 16 * float(np.finfo(settings.dtype).eps) * (cutoff + farthest)
        count, packed = slab.select(slab.spheres, self._axis, edges[rank] + reach, edges[rank + 1] - reach, False)
        pending = [table[: power_of_two(max(count, _SHORTEST_TRANSFER))].download() for table in packed]
        tables = [each.result()[:count] for each in pending]
        places = tables[0][:, self._axis].astype(float)
        order = np.argsort(places)
        ends = np.array(
            [np.searchsorted(places[order] + image, [edges[:-1] - reach, edges[1:] + reach]) for image in images]
        )
        parcels = []
        for other in range(self._comm.size):
            rows = np.unique(np.concatenate([order[first:end] for first, end in ends[..., other]]))
            parcels.append([table[rows] for table in tables] if len(rows) and other != rank else None)
        arrived = filter(None, self._comm.alltoall(parcels))
        if columns := [np.concatenate(parts) for parts in zip(*arrived, strict=True)]:
            slab.append(columns)

    def _interact(self, radius: tuple[float, float]) -> None:
        slab, real = self.population, np.dtype(self.population.settings.dtype).type
        widest = max(self._comm.allgather(slab.sorter.largest_diameter(slab.spheres, slab.size) if slab.size else 0))
        if widest == math.inf:
            self._halted = True
            return
        cutoff = float(real(radius[0] * widest) + real(radius[1]))
        if torus := slab.settings.torus:
            _checks.torus_fits(torus[1] - torus[0], cutoff)
        if not len(self._cuts) or self.steps % _STEPS_BETWEEN_CUTS == 0:
            self._cut()
        self._exchange(cutoff)
        if slab.size:
            super()._interact((0.0, cutoff))
            lo, hi = self._cuts[self._comm.rank : self._comm.rank + 2]
            slab.keep(*slab.select(slab.sorter.neighbours._points, self._axis, lo, hi, True))
