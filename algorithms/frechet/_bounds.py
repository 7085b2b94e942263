"""Lower bounds of the distances of many pairs, from a few numbers for each curve.

Within a distance, two curves reach equally far in any direction, to within that distance. Open ones also start, and
end, that near each other.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Array, Const, xp

from .._devices import is_lockstep, items_a_launch, items_a_thread, power_of_two, runs
from ._curves import Curves, Indices, Points, padded, upload

# Further coordinates are left out, which can only lower a bound.
_MOST_DIMS = 3
# The cost of one bound.
_OPERATIONS = 64
# The pairs that are bounded at one time. If no bound helps, all of them come back to the host.
_PAIRS_AT_ONCE, _PAIRS_IN_LOCKSTEP = 1 << 24, 1 << 21
_FEWEST_PARTS = 64


class Outlines(NamedTuple):
    """A column for each curve: `ends` coordinates of its start, as many of its end, and how far it `reaches`.

    The candidates are the curves from `first` up to `end`.
    """

    table: Array
    first: int
    end: int
    ends: Const[int]
    reaches: Const[int]


@accel.function
def _bound(outlines: Outlines, p: Any, q: Any) -> Any:
    table, ends = outlines.table, outlines.ends
    gaps = [table[k, p] - table[k, q] for k in range(2 * ends + outlines.reaches)]
    bound = max(abs(gap) for gap in gaps[2 * ends :])
    if ends:
        starts, stops = [sum(gap * gap for gap in gaps[side * ends : (side + 1) * ends]) for side in range(2)]
        bound = max(bound, math.sqrt(max(starts, stops)))
    return bound


@accel.kernel
def least_bounds(outlines: Outlines, queries: Array, least: Array, which: Array) -> None:
    """The candidates are dealt out into parts, and a thread finds the most promising of one part for one query."""
    row, part = accel.global_id()
    p, best, found = queries[row], least.dtype.type(math.inf), accel.int32(-1)
    for q in range(outlines.first + part, outlines.end, least.shape[1]):
        bound = _bound(outlines, p, q)
        if bound < best and q != p:
            best, found = bound, accel.int32(q)
    least[row, part], which[row, part] = best, found


@accel.kernel
def list_close(outlines: Outlines, queries: Array, limits: Array, count: Array, pairs: Array, bounds: Array) -> None:
    """The pairs whose bound is within the query's limit, in any order. `count` may exceed the room for them."""
    row, q = accel.global_id(0), outlines.first + accel.global_id(1)
    bound = _bound(outlines, queries[row], q)
    if bound <= limits[row] and q != queries[row]:
        k = accel.atomic_add(count, 0, 1)
        if 0 <= k < len(bounds):
            pairs[k, 0], pairs[k, 1], bounds[k] = row, q, bound


class Bounds:
    """Between any of the curves and those in `candidates`. A curve is no candidate for itself."""

    def __init__(self, curves: Curves, is_open: bool, candidates: range) -> None:
        self._backend, self._dtype, self._candidates = curves.backend, curves.dtype, len(candidates)
        axes = list(np.ascontiguousarray(curves.points[:, :_MOST_DIMS].T))
        ends = [axis[at] for at in (curves.starts, curves.starts + curves.lengths - 1) for axis in axes] * is_open
        diagonals = [axes[0] + axes[1], axes[0] - axes[1]] if len(axes) > 1 else []
        reaches = [
            extreme.reduceat(along, curves.starts) * (1 if k < len(axes) else math.sqrt(0.5))
            for k, along in enumerate(axes + diagonals)
            for extreme in (np.minimum, np.maximum)
        ]
        table = np.zeros((len(ends) + len(reaches), padded(len(curves.starts))), self._dtype)
        table[:, : len(curves.starts)] = ends + reaches
        # Far more than rounding can add to a bound, or take from a distance.
        largest = max(curves.points.max(), -curves.points.min()) * math.sqrt(curves.points.shape[1])
        self._slack = 128 * float(np.finfo(self._dtype).eps) * largest
        on_device = accel.asarray(table, backend=self._backend)
        self._outlines = Outlines(on_device, candidates.start, candidates.stop, len(ends) // 2, len(reaches))
        self._room = 1 << 16

    def blocks(self, queries: int) -> list[slice]:
        """The runs of queries that one call may take."""
        device = self._backend.device
        pairs = min(_PAIRS_IN_LOCKSTEP if is_lockstep(device) else _PAIRS_AT_ONCE, items_a_launch(device, _OPERATIONS))
        return runs(queries, max(1, pairs // max(self._candidates, _FEWEST_PARTS)))

    def _empty(self, shape: Any, dtype: Any) -> Array:
        return xp.empty(shape, dtype=dtype, device=self._backend)

    def promising(self, queries: Indices, count: int) -> Indices:
        """A row for each query of up to `count` different candidates with low bounds, filled up with -1."""
        fewest = -(-self._candidates // items_a_thread(self._backend.device))
        parts = power_of_two(max(_FEWEST_PARTS, min(4 * count, self._candidates), fewest))
        least, which = (self._empty((len(queries), parts), dtype) for dtype in (self._dtype, xp.int32))
        least_bounds.over(least.shape)(self._outlines, upload(queries, np.int32, self._backend), least, which)
        best = np.argsort(least.to_numpy(), axis=1, kind="stable")[:, :count]
        return np.take_along_axis(which.to_numpy(), best, 1).astype(np.int64)

    def close(self, queries: Indices, limits: Points) -> tuple[Indices, Indices, Points]:
        """Each pair that may be within its query's limit: the query's place, the candidate, and a lower bound."""
        widened = np.minimum(limits + self._slack, float(np.finfo(self._dtype).max))
        inputs = upload(queries, np.int32, self._backend), upload(widened, self._dtype, self._backend)
        while True:
            count = xp.zeros(1, dtype=xp.int32, device=self._backend)
            pairs, bounds = self._empty((self._room, 2), xp.int32), self._empty(self._room, self._dtype)
            list_close.over((len(queries), self._candidates))(self._outlines, *inputs, count, pairs, bounds)
            if (found := int(count.to_numpy()[0])) <= self._room:
                rows, candidates = pairs.to_numpy()[:found].T.astype(np.int64)
                return rows, candidates, bounds.to_numpy()[:found].astype(np.float64) - self._slack
            self._room = power_of_two(found)
