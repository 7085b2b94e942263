"""The kernels that build a neighbour grid: a counting sort by box, and within a box by id."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Array

from ._neighbours import (
    FAULT,
    FIRST,
    LIVE,
    RADIUS,
    SCALE,
    Boxes,
    Neighbours,
    Part,
    box_coordinate,
    farthest_box,
    wrapped,
)

BAD_POINT, SMALL_TORUS = 1, 2


class Request(NamedTuple):
    """The radius of the search is `widest` times the largest diameter, plus `extra`."""

    size: int
    widest: float
    extra: float
    most_boxes: int
    cube_side: int


@accel.function
def _sphere(points: Array, i: int) -> Any:
    """Spheres come flat, as x, y, z and diameter; bare points come as rows."""
    if points.ndim == 1:
        return accel.load(points, 4 * i, 4)
    return accel.vec(points[i, 0], points[i, 1], points[i, 2], points.dtype.type(1))


@accel.function
def _inside(points: Array, i: int, boxes: Boxes) -> Any:
    sphere = _sphere(points, i)
    if boxes.periodic:
        return accel.vec(*[wrapped(sphere[axis], boxes.lo, boxes.hi) for axis in range(3)], sphere[3])
    return sphere


@accel.function
def copy_row(source: Array, i: int, target: Array, j: int) -> None:
    if source.ndim == 1:
        target[j] = source[i]
    else:
        for column in range(source.shape[1]):
            target[j, column] = source[i, column]


@accel.function
def _least_in_group(values: Any, out: Array) -> None:
    t, size = accel.local_id(0), accel.group_size(0)
    tile = accel.shared((8, size + 1), out.dtype)
    for k in accel.unroll(range(8)):
        tile[k, t] = values[k]
    accel.barrier()
    if t < 8:
        least = tile[t, 0]
        for other in accel.unroll(range(1, size), by=16):
            least = min(least, tile[t, other])
        out[t] = least


@accel.kernel
def measure(points: Array, size: int, extents: Array, counts: Array) -> None:
    """Each group finds the least of the four columns and of their negatives, where NaN counts as infinite.

    This also zeroes the boxes' `counts`, which saves a launch.
    """
    least = accel.vec(points.dtype.type(math.inf) for _ in range(8))
    for i in accel.unroll(range(accel.global_id(0), size, accel.grid_size(0)), by=4):
        sphere = accel.vec(value if value == value else math.inf for value in _sphere(points, i))
        least = accel.vec(min(old, new) for old, new in zip(least, (*sphere, *(-sphere)), strict=True))
    for box in range(accel.global_id(0), len(counts), accel.grid_size(0)):
        counts[box] = 0
    _least_in_group(least, extents[accel.group_id(0)])


@accel.function
def _plan_torus(boxes: Boxes, radius: Any, cube_side: int) -> None:
    real, period = boxes.real.dtype.type, boxes.hi - boxes.lo
    edge = radius + 4 * np.finfo(real).eps * (abs(boxes.lo) + period)
    across = max(1, box_coordinate(period / edge))
    folds = (across + cube_side - 1) // cube_side
    boxes.whole[0] = boxes.whole[1] = boxes.whole[2] = across // folds
    boxes.whole[FIRST] = across // folds * folds
    boxes.real[SCALE] = real(across // folds * folds) / period


@accel.function
def _plan_open(boxes: Boxes, radius: Any, low: Any, high: Any, request: Request) -> None:
    real = boxes.real.dtype.type
    # Rounding must never put two near points two boxes apart.
    farthest = min(max(max(-low), max(high)), farthest_box(real) * radius)
    scale = 1 / (radius + np.finfo(real).eps * (8 * radius + farthest / 2))
    # An empty layer at each end of x spares every point the runs across the seam.
    first = accel.vec(box_coordinate(x * scale) for x in low) - accel.vec(1, 0, 0)
    nx, ny, nz = accel.vec(box_coordinate(x * scale) for x in high) - first + accel.vec(2, 1, 1)
    shortest, middle = min(nx, ny, nz), max(min(nx, ny), min(max(nx, ny), nz))
    # The longest sides are folded to the one length at which the boxes fit.
    sheet = request.most_boxes // shortest
    longest = max(request.cube_side, math.isqrt(sheet), sheet // middle)
    for axis, side in enumerate((nx, ny, nz)):
        boxes.whole[axis], boxes.whole[FIRST + axis] = min(side, longest), first[axis]
    boxes.real[SCALE] = scale


@accel.kernel
def plan(extents: Array, request: Request, boxes: Boxes, crowd: Array) -> None:
    """One group chooses the boxes. After a fault no point is live, so the kernels that follow change nothing."""
    least = accel.vec(extents.dtype.type(math.inf) for _ in range(8))
    for row in range(accel.local_id(0), len(extents), accel.group_size(0)):
        least = accel.vec(min(least[k], extents[row, k]) for k in range(8))
    ends = accel.shared(8, extents.dtype)
    _least_in_group(least, ends)
    accel.barrier()
    if accel.local_id(0) == 0:
        radius = request.widest * -ends[7] + request.extra
        fault = 0
        if ends[3] <= 0 or not all(math.isfinite(ends[k]) for k in range(8)):
            fault = BAD_POINT
        elif boxes.periodic:
            _plan_torus(boxes, radius, request.cube_side)
            fault = SMALL_TORUS if boxes.hi - boxes.lo < 2 * radius else 0
        else:
            low, high = accel.vec(ends[0], ends[1], ends[2]), -accel.vec(ends[4], ends[5], ends[6])
            _plan_open(boxes, radius, low, high, request)
        boxes.real[RADIUS] = radius
        boxes.whole[LIVE], boxes.whole[FAULT] = 0 if fault else request.size, fault
        crowd[0] = 0


@accel.kernel
def count(points: Array, boxes: Boxes, counts: Array, keys: Array, slots: Array, most: int, crowd: Array) -> None:
    """If any box has more than `most` points, `crowd` gets the number in the fullest."""
    i = accel.global_id(0)
    if i < boxes.whole[LIVE]:
        (x, y, z), (nx, ny, _) = boxes.of(_inside(points, i, boxes)), boxes.shape()
        keys[i] = key = (z * ny + y) * nx + x
        slots[i] = slot = accel.atomic_add(counts, key, 1)
        if slot >= most:
            accel.atomic_max(crowd, 0, slot + 1)


@accel.kernel
def enrol(ids: Array, boxes: Boxes, starts: Array, keys: Array, slots: Array, members: Array) -> None:
    i = accel.global_id(0)
    if i < boxes.whole[LIVE]:
        members[starts[keys[i]] + slots[i]] = ids[i]


class Members(NamedTuple):
    """Each point's id and box, and the ids of each box in the order in which the atomics left them."""

    ids: Array
    keys: Array
    listed: Array

    @accel.function
    def before(self, i: int, first: Any, end: Any) -> Any:
        """How many of the ids in this span of the list are below that of point `i`."""
        own, rank = self.ids[i], accel.int32(0)
        for other in range(first, end):
            rank = accel.int32(rank + (self.listed[other] < own))
        return rank


@accel.kernel
def rank_in_part(members: Members, starts: Array, part: Part, ranks: Array) -> None:
    i = part.first + accel.global_id(0)
    first, end = starts[members.keys[i]] + part.skip, starts[members.keys[i] + 1]
    ranks[i] = (ranks[i] if part.skip else 0) + members.before(i, first, min(first + part.most, end))


@accel.kernel
def place(
    points: Array, members: Members, crowd: Array, ranks: Any, out: Neighbours, sources: Any, targets: Any
) -> None:
    """Move the points into box order. Within a box they go by id, so that later sums are the same in each run.

    If there is a crowd (see Sorter), this does nothing unless it is given the `ranks` from `rank_in_part`.
    """
    i = accel.global_id(0)
    if (i < out._boxes.whole[LIVE]) & (ranks is not None or crowd[0] == 0):
        sphere, key = _inside(points, i, out._boxes), members.keys[i]
        first = out._starts[key]
        j = first + (members.before(i, first, out._starts[key + 1]) if ranks is None else ranks[i])
        accel.store(out._points, 4 * j, sphere)
        out.order[j] = members.ids[i]
        for source, target in zip(sources, targets, strict=True):
            copy_row(source, i, target, j)
