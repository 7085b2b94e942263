"""Points, edges and free intervals inside kernels. A `limit` is always the square of a distance."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Array, Const

FAR = math.inf
# Up to here a point is a vector in registers. Beyond, it is the place of its first coordinate.
MAX_HELD = 4


class Space(NamedTuple):
    """The vertices of all curves, end to end in one flat array. `held` is `dims`, or 0 if that is over MAX_HELD."""

    coordinates: Array
    dims: int
    held: Const[int]


class Edge(NamedTuple):
    """`inverse` is one over the squared length, or 0 for an edge that is a point."""

    start: Any
    end: Any
    inverse: Any


def weight(space: Space) -> int:
    """The cost of a distance, as a multiple of that of one in float32 in up to three dimensions."""
    return -(-space.dims // 3) * (1 if space.held else 2) * int(space.coordinates.dtype.itemsize // 4)


def trips(space: Space, products: int) -> int:
    """The loop trips in a step with so many dot products. Each product is a loop, unless points are in registers."""
    return 1 + (0 if space.held else products * (space.dims + 1))


@accel.function
def vertex(space: Space, index: int) -> Any:
    if space.held:
        return accel.load(space.coordinates, index * space.held, space.held)
    return index * space.dims


@accel.function
def _dot(space: Space, origin: Any, a: Any, b: Any) -> Any:
    """(a - origin) · (b - origin)."""
    if space.held:
        return (a - origin).dot(b - origin)
    x, total = space.coordinates, 0.0
    for k in range(space.dims):
        total += (x[a + k] - x[origin + k]) * (x[b + k] - x[origin + k])
    return total


@accel.function
def squared(space: Space, a: Any, b: Any) -> Any:
    return _dot(space, a, b, b)


@accel.function
def _miss(space: Space, point: Any, edge: Edge, t: Any) -> Any:
    """The squared distance from a point to place `t` of an edge. Pythagoras would lose half of the digits."""
    if space.held:
        offset = (edge.start - point) + t * (edge.end - edge.start)
        return offset.dot(offset)
    x, total = space.coordinates, 0.0
    for k in range(space.dims):
        total += ((x[edge.start + k] - x[point + k]) + t * (x[edge.end + k] - x[edge.start + k])) ** 2
    return total


@accel.function
def edge_of(space: Space, start: Any, end: Any) -> Any:
    length = squared(space, start, end)
    return Edge(start, end, 1 / length if length > np.finfo(space.coordinates.dtype).tiny else 0.0)


@accel.function
def edge_between(space: Space, first: int, second: int) -> Any:
    return edge_of(space, vertex(space, first), vertex(space, second))


@accel.function
def gap(space: Space, point: Any, edge: Edge) -> Any:
    """The squared distance from a point to an edge."""
    t = _dot(space, edge.start, point, edge.end) * edge.inverse
    return _miss(space, point, edge, min(max(t, 0.0), 1.0))


@accel.function
def free(space: Space, point: Any, edge: Edge, limit: Any) -> Any:
    """The part (low, high) of [0, 1] in which an edge is near a point. If there is none, low > high."""
    t = _dot(space, edge.start, point, edge.end) * edge.inverse
    room = limit - _miss(space, point, edge, t)
    half = math.sqrt(max(room, 0.0) * edge.inverse)
    # The ends are tested as vertices, so that the cells around a corner agree on it.
    starts, ends = squared(space, point, edge.start) <= limit, squared(space, point, edge.end) <= limit
    low = 0.0 if starts else min(max(t - half, 0.0), 1.0)
    high = 1.0 if ends else min(max(t + half, 0.0), 1.0)
    meets = starts | ends | ((room >= 0) & (t >= 0) & (t <= 1))
    return (low, high) if meets else (FAR, -FAR)
