"""Finds each curve's nearest among many, or all within a distance, and measures only the pairs that bounds leave."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import accel

from .._ranks import together
from ._bounds import Bounds
from ._curves import PAIRS_AT_ONCE, Indices, Points, positions
from ._rulers import Ruler

MAX_MATCHES = 1 << 25
# Each round of measuring takes so many times the candidates of the last, unless fewer pairs than this are left in all.
_GROWTH, _FEW_PAIRS = 4, 1 << 10


class Matches(NamedTuple):
    """An entry for each match, by query and then from the nearest."""

    queries: Indices
    curves: Indices
    distances: Points

    @classmethod
    def joined(cls, parts: list[Matches]) -> Matches:
        none = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
        whole = cls(*map(np.concatenate, zip(none, *parts, strict=True)))
        return whole.only(np.lexsort((whole.curves, whole.distances, whole.queries)))

    def only(self, which: Any) -> Matches:
        return Matches(*(column[which] for column in self))

    def ranks(self) -> Indices:
        """Each one's place among its query's, from 0."""
        return positions(np.bincount(self.queries))[1]


class Search:
    """Among the ruler's curves in `candidates`: the `nearest` so many, of those that are `within` a distance."""

    def __init__(
        self, ruler: Ruler, kind: str, candidates: range, nearest: int | None, within: float | None, tolerance: float
    ) -> None:
        self._ruler, self._candidates, self._tolerance = ruler, candidates, tolerance
        self._nearest = None if nearest is None or nearest >= len(candidates) else nearest
        self._within = np.inf if within is None else within
        self._bounds = Bounds(ruler.curves, kind in ("discrete", "continuous"), candidates)
        self._total = 0

    def __call__(self, queries: Indices, comm: Any = None) -> Matches:
        """Ranks take the queries in turn, and all get all the matches. `curves` counts from the first candidate."""
        own, parts = queries if comm is None else queries[comm.rank :: comm.size], list[Matches]()
        with together(comm):
            for block in self._bounds.blocks(len(own)):
                found = self._search(own[block])
                parts.append(Matches(own[block][found.queries], found.curves - self._candidates.start, found.distances))
                self._check_total(sum(len(part.queries) for part in parts))
        whole = Matches.joined(parts if comm is None else [part for each in comm.allgather(parts) for part in each])
        self._total = self._check_total(len(whole.queries))
        return whole

    def _check_total(self, more: int) -> int:
        if self._total + more > MAX_MATCHES:
            raise accel.InputError(f"there are more matches than the limit of {MAX_MATCHES:,}; ask for fewer or nearer")
        return self._total + more

    def _measured(self, queries: Indices, rows: Indices, curves: Indices, limits: Points) -> list[Matches]:
        """Those of these pairs that are within their row's limit. A decision costs far less than a distance."""
        parts = []
        for first in range(0, len(rows), PAIRS_AT_ONCE):
            own = rows[first : first + PAIRS_AT_ONCE]
            pairs = np.stack([queries[own], curves[first : first + PAIRS_AT_ONCE]], axis=1)
            if not (holds := np.isinf(limits[own])).all():
                holds[~holds] = self._ruler.within(pairs[~holds], limits[own[~holds]])
            if holds.any():
                # The tolerance may put a distance just above the limit that it is known to be within.
                distances = np.minimum(self._ruler.distances(pairs[holds], self._tolerance), self._within)
                parts.append(Matches(own[holds], pairs[holds, 1], distances))
        return parts

    def _best(self, parts: list[Matches], limits: Points) -> Matches:
        """Also lowers the limit of each row that has enough matches to the distance of its last."""
        found = Matches.joined(parts)
        if self._nearest is None:
            return found
        ranks = found.ranks()
        last = found.only(ranks == self._nearest - 1)
        limits[last.queries] = last.distances
        return found.only(ranks < self._nearest)

    def _search(self, queries: Indices) -> Matches:
        """The matches' `queries` are places in the argument."""
        limits, found, tried = np.full(len(queries), self._within), Matches.joined([]), np.empty(0, np.int64)
        if self._nearest:
            # The distances of any few candidates rule out all whose bounds are higher.
            seeds = self._bounds.promising(queries, self._nearest + 1)
            rows, curves = np.nonzero(seeds >= 0)[0], seeds[seeds >= 0]
            found, tried = self._best(self._measured(queries, rows, curves, limits), limits), rows << 32 | curves
        rows, curves, bounds = self._bounds.close(queries, self._ruler.reach(limits))
        left = np.lexsort((curves, bounds, rows))
        left = left[~np.isin((rows << 32 | curves)[left], tried)]
        share = self._nearest or len(self._candidates)
        while len(left):
            share *= _GROWTH
            now = (positions(np.bincount(rows[left]))[1] < share) | (len(left) < _FEW_PAIRS)
            found = self._best([found, *self._measured(queries, rows[left[now]], curves[left[now]], limits)], limits)
            left = left[~now & (bounds[left] <= self._ruler.reach(limits)[rows[left]])]
        return found
