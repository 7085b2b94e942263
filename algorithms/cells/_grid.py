"""The neighbour grid, which is built on the device."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import accel
from accel import Array, primitives, xp

from .._devices import fitted_group, items_a_launch, items_a_thread, runs
from .._memory import require_room
from . import _checks, _sorting
from ._neighbours import FAULT, RADIUS, STRIDE, Boxes, Neighbours, Part

# A point's candidates lie in so many boxes, and those that are near it fill about so many at most.
_CANDIDATE_BOXES, _NEAR_BOXES = 27, 8
# The loop trips for a candidate, and the operations for the force of a near one.
_TRIPS, _OPERATIONS = 2, 128


def most_boxes(size: int) -> int:
    """About one box a point. Small populations get more, which costs little and saves folding."""
    return min(4 * size + 64, size + (1 << 17))


def sizes(capacity: int, dtype: Any) -> list[int]:
    """The bytes in each array of a Sorter."""
    return [4 * capacity * np.dtype(dtype).itemsize, *[4 * capacity] * 4, 4 * most_boxes(capacity)]


class Sorter:
    """The arrays in which up to `capacity` points are sorted by box: by `count`, and then `place`.

    Work on the points grows with the square of the number in a box. A crowd is a box so full that one launch might
    last until a watchdog ends it. Only the device sees one, so the usual kernels then do nothing, and `crowd` tells
    the host to do their work in parts.
    """

    def __init__(self, capacity: int, dtype: Any, torus: tuple[float, float] | None, backend: accel.Backend) -> None:
        def zeros(shape: Any, dtype: Any = xp.int32) -> Array:
            return xp.zeros(shape, dtype=dtype, device=backend)

        self.capacity, device = capacity, backend.device
        on_gpu = device.supports("gpu")
        lo, hi = torus or (0.0, 0.0)
        boxes = Boxes(zeros(8), zeros(2, dtype), lo, hi, torus is not None)
        points = zeros(4 * (capacity + STRIDE - 1), dtype)
        self.neighbours = Neighbours(zeros(capacity), points, zeros(most_boxes(capacity) + 1), boxes, on_gpu)
        self._keys, self._slots, self._members = zeros(capacity), zeros(capacity), zeros(capacity)
        self.crowd, self._device = zeros(1), device
        self._group = fitted_group(device, 256 if on_gpu else 32)
        # A group's threads compare eight floats each in shared memory.
        while 8 * (self._group + 2) * np.dtype(dtype).itemsize > device.shared_memory:
            self._group //= 2
        groups = min(-(-capacity // (2 * self._group)), 8 * device.compute_units)
        fewest = -(-(capacity + most_boxes(capacity)) // (self._group * items_a_thread(device)))
        self._extents = zeros((max(groups, fewest), 8), dtype)

    def _measure(self, points: Array, size: int) -> None:
        launch = _sorting.measure.over(groups=len(self._extents), group=self._group)
        launch(points, size, self._extents, self.neighbours._starts)

    def largest_diameter(self, spheres: Array, size: int) -> float:
        """Waits for the answer, which is infinite if a sort would find a bad point."""
        self._measure(spheres, size)
        least = self._extents.to_numpy().min(axis=0)
        return float(-least[7]) if np.isfinite(least).all() and least[3] > 0 else math.inf

    def most_in_a_box(self, size: int) -> int:
        """The most points that a box can hold without being a crowd, or `size` if no crowd is possible."""
        candidates, near = items_a_thread(self._device, _TRIPS), items_a_launch(self._device, size * _OPERATIONS)
        return size if size <= min(candidates, near) else min(candidates // _CANDIDATE_BOXES, near // _NEAR_BOXES)

    def _parts(self, size: int, candidates: int) -> Iterator[tuple[int, Part]]:
        """Cut the work on a crowd into short launches. Gives each one's number of threads, and its Part."""
        most = min(candidates, items_a_thread(self._device, _TRIPS))
        for rows in runs(size, items_a_launch(self._device, most * _OPERATIONS)):
            for skip in range(0, candidates, most):
                yield rows.stop - rows.start, Part(rows.start, skip, most)

    def parts_of_sum(self, size: int, fullest: int) -> Iterator[tuple[int, Part]]:
        return self._parts(size, min(size, _CANDIDATE_BOXES * fullest))

    def count(self, points: Array, ids: Array, size: int, radius: tuple[float, float], most: int) -> None:
        """Queue the listing by box of the first `size` points, whose ids must differ. Over `most` in one are a crowd.

        The radius is a factor for the largest diameter, and a length to add.
        """
        near, rows, boxes = self.neighbours, self.capacity, most_boxes(size)
        side = round(boxes ** (1 / 3))
        request = _sorting.Request(size, *radius, boxes, side - (side**3 > boxes))
        self._measure(points, size)
        _sorting.plan.over(groups=1, group=self._group)(self._extents, request, near._boxes, self.crowd)
        _sorting.count.over(rows)(points, near._boxes, near._starts, self._keys, self._slots, most, self.crowd)
        primitives.exclusive_scan(near._starts, out=near._starts)
        _sorting.enrol.over(rows)(ids, near._boxes, near._starts, self._keys, self._slots, self._members)

    def place(
        self,
        points: Array,
        ids: Array,
        size: int,
        fullest: int,
        sources: Sequence[Array] = (),
        targets: Sequence[Array] = (),
    ) -> None:
        """Queue the move into box order, in which rows of `sources` follow into `targets`.

        `fullest` is what `crowd` holds, or 0 until that is known.
        """
        members, ranks = _sorting.Members(ids, self._keys, self._members), self._slots if fullest else None
        for threads, part in self._parts(size, fullest) if fullest else ():
            _sorting.rank_in_part.over(threads)(members, self.neighbours._starts, part, ranks)
        launch = _sorting.place.over(self.capacity)
        launch(points, members, self.crowd, ranks, self.neighbours, tuple(sources), tuple(targets))

    def found_bad_point(self) -> bool:
        """Wait for the last sort, and say if it met a value that is not finite. Raises if the torus was too small."""
        boxes = self.neighbours._boxes
        fault = boxes.whole.to_numpy()[FAULT]
        if fault == _sorting.SMALL_TORUS:
            _checks.torus_fits(boxes.hi - boxes.lo, float(boxes.real.to_numpy()[RADIUS]))
        return bool(fault)


class Grid:
    """Finds the pairs of points that are closer than `radius`. With `torus=(lo, hi)`, every axis wraps round."""

    def __init__(self, radius: float, *, torus: tuple[float, float] | None = None) -> None:
        self._radius = _checks.number(radius, "radius", above=0)
        self._torus = None if torus is None else _checks.interval(*torus)
        if self._torus:
            _checks.torus_fits(self._torus[1] - self._torus[0], self._radius)
        self._kind: Any = None

    def build(self, points: Array, *, check: bool = True) -> Neighbours:
        """Sort N by 3 points into boxes. The result is a parameter for kernels, and lasts until the next build.

        With `check=False` this does not wait for the device, and the caller vouches for the points.
        """
        if not isinstance(points, Array) or points.shape[1:] != (3,) or points.dtype.kind != "f":
            raise accel.InputError("points must be an accel array of floats with the shape (N, 3)")
        size, backend = _checks.population(len(points)), points.backend
        if self._kind != (kind := (size, points.dtype, backend)):
            require_room(backend, f"A grid of {size:,} points", [*sizes(size, points.dtype), 4 * size])
            self._sorter = Sorter(max(size, 1), points.dtype, self._torus, backend)
            self._rows, self._kind = xp.arange(size, dtype=xp.int32, device=backend), kind
        if size:
            most = self._sorter.most_in_a_box(size) if check else size
            self._sorter.count(points, self._rows, size, (0.0, self._radius), most)
            self._sorter.place(points, self._rows, size, 0)
            if most < size and (fullest := int(self._sorter.crowd)):
                self._sorter.place(points, self._rows, size, fullest)
            if check and self._sorter.found_bad_point():
                values = points.to_numpy()
                row = int(np.argmin(np.isfinite(values).all(axis=1)))
                raise accel.InputError(f"point {row} is at {values[row].tolist()}, which is not finite")
        return self._sorter.neighbours
