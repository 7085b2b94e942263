"""Carries out the divisions and removals that a step's kernels ask for, and numbers the daughters."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel
from accel import primitives, xp

from .._devices import power_of_two
from . import _checks, _death, _division
from ._cells import Requests
from ._population import Population

_SHORTEST_SORT = 256


class Turnover:
    def __init__(self, population: Population) -> None:
        self.population = population
        self._flags = self._ranks = self._removed = population.zeros(0, xp.int32)

    def remove(self, ids: NDArray[Any]) -> None:
        population = self.population
        removed = np.zeros(population.capacity, np.int32)
        removed[: population.size] = np.isin(population.own_ids(), ids)
        self._count(0, population.drop(accel.asarray(removed, backend=population.backend)), numbered=True)

    def requests(self) -> Requests:
        population = self.population
        if len(self._removed) != population.capacity:
            arrays = (population.zeros(population.capacity + more, xp.int32) for more in range(3))
            self._removed, self._flags, self._ranks = arrays
        by_id = population.comm is None and not population.has_gaps
        # The sorted spheres are idle until the grid is built.
        return Requests(self._flags, population.sorter.neighbours._points, self._removed, by_id)

    def _scan(self, requests: Requests) -> tuple[int, bool]:
        """The number of daughters, and whether any cell is removed."""
        primitives.exclusive_scan(requests.flags, out=self._ranks)
        daughters, flags = self._ranks[-2:].to_numpy().tolist()
        return daughters, flags > daughters

    def grant(self, requests: Requests) -> None:
        """Carry out the divisions and the removals."""
        population, rows = self.population, len(requests.removed)
        daughters, removes = self._scan(requests)
        if daughters and removes:
            _death.cancel_divisions.over(rows)(population.record(), requests)
            daughters, _ = self._scan(requests)
        if daughters:
            population.reserve(population.size + daughters)
            _division.split.over(rows)(population.record(), requests, self._ranks)
            population.size += daughters
        removed = population.drop(requests.removed) if removes else 0
        if removes:
            requests.removed[...] = 0
        if daughters or removes:
            requests.flags[...] = 0
        self._count(daughters, removed, numbered=requests.by_id)

    def _count(self, daughters: int, removed: int, numbered: bool) -> None:
        """Bring the totals up to date. The daughters are the last rows, with their mothers' ids unless `numbered`."""
        population = self.population
        next_id = _checks.ids_used(population.next_id + daughters)
        if daughters and not numbered:
            first = population.size - daughters
            mothers = population.zeros(power_of_two(max(daughters, _SHORTEST_SORT)), xp.int32)
            _division.list_mothers.over(len(mothers))(population.ids, first, daughters, mothers)
            _, order = primitives.sort_by_key(mothers)
            _division.number_daughters.over(len(order))(order, first, daughters, population.next_id, population.ids)
        population.total, population.next_id = population.total + daughters - removed, next_id
