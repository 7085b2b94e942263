"""Finds the points near a place, from a copy of them that is sorted by cell."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import numpy as np

import accel
from accel import Array, primitives, xp

from ._cells import Cells, cells_for
from ._coordinates import coordinates, replacement, within

# Candidates that are loaded at once. The last of them may lie past the last point, so the copy is padded.
_BATCH = 4


@accel.kernel
def count_points(points: Array, cells: Cells, slots: Array, counts: Array) -> None:
    i = accel.global_id(0)
    here = cells.wrapped(points[i], points.dtype.type)
    slot = cells.slot([axis.cell(x) for axis, x in zip(cells.axes, here, strict=True)])
    slots[i] = slot
    accel.atomic_add(counts, slot, 1)


@accel.kernel
def copy_points(points: Array, cells: Cells, order: Array, copy: Array) -> None:
    k = accel.global_id(0)
    here = cells.wrapped(points[order[k]], points.dtype.type)
    row = here if len(here) == 2 else accel.vec(*here, points.dtype.type(0))
    accel.store(copy, len(row) * k, row)


def _lengths(box: Any, dimensions: int, least: float, most: float) -> tuple[float, ...]:
    try:
        lengths = np.broadcast_to(np.asarray(math.inf if box is None else box, float), dimensions)
    except (TypeError, ValueError):
        raise accel.InputError(f"box must be one length or {dimensions} of them, not {box!r}") from None
    if not ((lengths >= least) & ((lengths <= most) | (lengths == math.inf))).all():
        raise accel.InputError(f"the lengths of a box must be from {least:.0e} to {most:.0e}, or inf, not {box!r}")
    return tuple(lengths.tolist())


@dataclasses.dataclass(frozen=True, init=False, eq=False, repr=False)
class PointGrid:
    """Points in 2 or 3 dimensions, as a kernel's argument that finds those within `radius` of any place.

    `box` has the lengths of a periodic box; an axis whose length is `math.inf` does not wrap. Nothing here waits for
    the device. `order` has the points' rows, with neighbours close together: thread `t` should take `order[t]`.
    """

    order: Array
    radius: float
    _points: Array
    _starts: Array
    _cells: Cells
    if TYPE_CHECKING:
        # These are not fields, so that a kernel can be given the grid and also write to the user's array.
        # `_given` is what the user passed, and `_source` is that on the device: the same array, or a copy.
        _given: Any
        _source: Array

    def __init__(self, points: Any, radius: float, box: Any = None, *, backend: Any = None) -> None:
        given, points = points, coordinates(points, "points", (2, 3), backend)
        (count, dimensions), limits = points.shape, np.finfo(points.dtype)
        # Distances are compared by their squares.
        least, most = 10 * math.sqrt(limits.tiny), math.sqrt(limits.max) / 10
        if not isinstance(radius, int | float | np.integer | np.floating) or not least <= float(radius) <= most:
            raise accel.InputError(f"radius must be a number from {least:.0e} to {most:.0e}, not {radius!r}")
        cells = cells_for(count, float(radius), _lengths(box, dimensions, least, most), points.dtype)
        device, width = points.backend, 2 if dimensions == 2 else 4
        # It has one axis, so that a batch's addresses differ by constants.
        copy = xp.empty((count + _BATCH - 1) * width, dtype=points.dtype, device=device)
        copy[count * width :] = 0
        vars(self).update(
            order=xp.empty(count, dtype=xp.int32, device=device),
            radius=float(radius),
            _points=copy,
            _starts=xp.empty(int(cells.mask) + 2, dtype=xp.int32, device=device),
            _cells=cells,
            _given=given,
            _source=points,
        )
        self._sort(points)

    def __repr__(self) -> str:
        return f"<PointGrid of {len(self.order):,} points, radius {self.radius:g}, on {self.order.backend.name}>"

    def rebuild(self, points: Any = None) -> None:
        """Sort the points again, in place: those of the array that was given last, or as many others."""
        given = self._given if points is None else points
        vars(self).update(_given=given, _source=replacement(given, self._source, "points"))
        self._sort(self._source)

    def _sort(self, points: Array) -> None:
        count, cells = len(points), self._cells
        slots = xp.empty(count, dtype=xp.int32, device=points.backend)
        self._starts[...] = 0
        count_points.over(count)(points, cells, slots, self._starts)
        primitives.exclusive_scan(self._starts, out=self._starts)
        # The sort is stable, so the order does not depend on how the device schedules its threads.
        primitives.sort_by_key(slots, bits=int(cells.mask).bit_length(), out=(xp.empty_like(slots), self.order))
        copy_points.over(count)(points, cells, self.order, self._points)

    @accel.function
    def _gap(self, k: Any, here: Any) -> Any:
        width = 2 if len(here) == 2 else 4
        there = accel.load(self._points, width * int(k), width)
        return accel.vec(axis.nearest(there[a] - here[a]) for a, axis in enumerate(self._cells.axes))

    @accel.function
    def _runs(self, here: Any) -> Any:
        """Yields the ranges of the sorted points that fill the cells round a place."""
        cells, zero = self._cells, accel.int32(0)
        spans = [axis.span(x) for axis, x in zip(cells.axes, here, strict=True)]
        layers = spans[2][1] if len(here) == 3 else accel.int32(1)
        dx = dy = dz = zero
        # One flat loop keeps a subgroup's threads together when only some of them meet a seam.
        while dz < layers:
            x, room = cells.axes[0].step(spans[0][0], dx)
            cell: Any = x, cells.axes[1].step(spans[1][0], dy)[0]
            if len(here) == 3:
                cell = *cell, cells.axes[2].step(spans[2][0], dz)[0]
            slot = cells.slot(cell)
            width = min(spans[0][1] - dx, room, cells.mask - slot + 1)
            yield self._starts[within(slot, self._starts)], self._starts[within(slot + width, self._starts)]
            dx += width
            if dx >= spans[0][1]:
                dx, dy = zero, dy + 1
                if dy >= spans[1][1]:
                    dy, dz = zero, dz + 1

    @accel.function
    def near(self, p: Any) -> Any:
        """In a kernel, yields `(j, gap)` once for each point `j` within the radius of `p`, even one at `p` itself.

        `gap` is the vector from `p` to the point, or to its nearest image.
        """
        real = self._points.dtype.type
        here, limit = self._cells.wrapped(p, real), real(self.radius) * real(self.radius)
        if not all(math.isfinite(x) for x in here):
            return
        for start, stop in self._runs(here):
            end = min(stop, len(self.order))
            for first in range(max(start, 0), end, 32):
                # Few candidates are near, but among 32 threads nearly always one is. Marking the near ones first
                # keeps the caller's code out of the long loop.
                marks, count = accel.uint32(0), min(end - first, 32)
                for offset in range(0, count, _BATCH):
                    batch = accel.uint32(0)
                    for k in accel.unroll(range(_BATCH)):
                        gap = self._gap(first + offset + k, here)
                        batch |= accel.uint32(1 << k if gap.dot(gap) <= limit else 0)
                    marks |= batch << offset
                marks &= ~accel.uint32(0) >> (32 - count)
                for _ in range(accel.popcount(marks)):
                    place = within(first + accel.trailing_zeros(marks), self.order)
                    marks &= marks - 1
                    yield self.order[place], self._gap(place, here)
