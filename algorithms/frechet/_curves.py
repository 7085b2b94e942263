"""Checks the curves that callers give, and packs them for the device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array

from .._devices import power_of_two
from .._memory import require_room
from ._space import MAX_HELD, Space

Points = NDArray[np.float64]
Indices = NDArray[np.int64]

ONE_PAIR = np.array([[0, 1]])
MAX_COORDINATES = 2**31 - 1
PAIRS_AT_ONCE = 1 << 20
# By the dtype's size. Squares, and the squares of rounding errors, must stay finite and above zero.
LARGEST = {4: 1e15, 8: 1e100}
SMALLEST = {4: 1e-10, 8: 1e-100}


class Spans(NamedTuple):
    """A row for each pair: where P starts among all vertices, its length, and the same for Q."""

    table: Indices

    @classmethod
    def of(cls, p: Any, n: Any, q: Any, m: Any) -> Spans:
        table = np.empty((len(q), 4), np.int64)
        table[:, 0], table[:, 1], table[:, 2], table[:, 3] = p, n, q, m
        return cls(table)

    @property
    def n(self) -> Indices:
        return self.table[:, 1]

    @property
    def m(self) -> Indices:
        return self.table[:, 3]

    def only(self, which: Any) -> Spans:
        return Spans(self.table[which])

    def longer_first(self) -> Spans:
        swap = self.n < self.m
        return Spans(np.where(swap[:, None], self.table[:, [2, 3, 0, 1]], self.table)) if swap.any() else self


def rounded_up(sizes: Any) -> Any:
    """The next of 1, 2, 3, 4, 6, 8, 12..."""
    power = np.int64(1) << np.frexp(sizes - 1)[1]
    return np.where(4 * sizes <= 3 * power, 3 * power // 4, power)


def positions(counts: Indices) -> tuple[Indices, Indices]:
    """For groups of these sizes laid end to end: each element's group, and its place in that."""
    groups = np.repeat(np.arange(len(counts)), counts)
    return groups, np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups]


def padded(count: int) -> int:
    """A length for an array of `count` rows. Some devices compile anew for each shape, so small ones share a few."""
    return count if count > 1 << 14 else power_of_two(max(count, 256))


def upload(values: NDArray[Any], dtype: Any, backend: accel.Backend) -> Array:
    """With zeros up to the padded length."""
    if padded(len(values)) == len(values):
        return accel.asarray(np.ascontiguousarray(values, dtype), backend=backend)
    host = np.zeros((padded(len(values)), *values.shape[1:]), dtype)
    host[: len(values)] = values
    return accel.asarray(host, backend=backend)


def has_holes(curve: Any) -> bool:
    """Whether this is a shapely polygon with holes, or holds one."""
    if not hasattr(curve, "geom_type"):
        return False
    return len(getattr(curve, "interiors", ())) > 0 or any(map(has_holes, getattr(curve, "geoms", ())))


def _geometry_points(shape: Any, name: str) -> Any:
    """The vertices of a shapely geometry, without its measures or its holes."""
    parts = getattr(shape, "geoms", [shape])
    if shape.is_empty:
        return []
    if len(parts) > 1:
        raise accel.InputError(f"{name} is a {shape.geom_type} of {len(parts)} parts; give one, or a batch of them")
    if parts[0] is not shape:
        return _geometry_points(parts[0], name)
    if shape.geom_type == "Polygon":
        shape = shape.exterior
    return np.asarray(shape.coords)[:, : 2 + shape.has_z]


def checked_points(curve: Any, name: str) -> Points:
    """A curve as rows of finite float64 coordinates. A flat list of numbers is a curve in one dimension."""
    if hasattr(curve, "geom_type"):
        curve = _geometry_points(curve, name)
    elif hasattr(curve, "__cuda_array_interface__"):
        curve = accel.asarray(curve).to_numpy()
    if np.ma.is_masked(curve):
        raise accel.InputError(f"{name} has masked values; leave those vertices out")
    try:
        points = np.asarray(curve)
        if points.dtype.kind not in "iufO":
            raise TypeError
        points = points.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        raise accel.InputError(
            f"{name} must be rows of real numbers, all of one length, or a shapely geometry"
        ) from None
    if not points.size:
        raise accel.InputError(f"{name} is empty: a curve needs at least one vertex")
    if points.ndim not in (1, 2):
        raise accel.InputError(f"{name} must have a row for each vertex, but its shape is {points.shape}")
    points = points.reshape(len(points), -1)
    if not np.abs(points).max() <= LARGEST[8]:
        row, column = np.argwhere(~(np.abs(points) <= LARGEST[8]))[0]
        value = points[row, column]
        problem = "NaN" if value != value else "an infinity" if np.isinf(value) else f"{value:g}, which is over 1e100"
        raise accel.InputError(f"{name} has {problem} at vertex {row}: coordinates must be finite")
    return points


def check_sizes(sizes: Points, dtype: Any, name: Callable[[int], str]) -> None:
    """`sizes` holds the largest coordinate of each group of curves that are compared."""
    least, most = SMALLEST[dtype.itemsize], LARGEST[dtype.itemsize]
    for k in np.flatnonzero((sizes > most) | ((sizes < least) & (sizes > 0)))[:1].tolist():
        raise accel.InputError(
            f"{name(k)} and what it is compared with measure {sizes[k]:g}, "
            f"but {dtype} needs {least:g} to {most:g}; change their unit"
        )


class Curves:
    """Curves of one dimension, end to end, on the host and on the device. Each `group` of them shares an origin."""

    def __init__(
        self, curves: Sequence[Points], name: Callable[[int], str], group: int, dtype: Any, backend: accel.Backend
    ) -> None:
        self.given, self.dtype, self.backend = curves, dtype, backend
        dims = curves[0].shape[1]
        for k, curve in enumerate(curves):
            if curve.shape[1] != dims:
                raise accel.InputError(f"{name(k)} has {curve.shape[1]} dimensions, but {name(0)} has {dims}")
        self.lengths = np.array([len(curve) for curve in curves], np.int64)
        self.starts = np.cumsum(self.lengths) - self.lengths
        total = int(self.lengths.sum()) * dims
        if total > MAX_COORDINATES:
            raise accel.InputError(f"the curves have {total:,} coordinates; the limit is {MAX_COORDINATES:,} a call")
        require_room(backend, f"A batch of {total:,} coordinates", [total * dtype.itemsize])
        self.points, firsts = np.concatenate(curves), self.starts[::group]
        if dtype == np.float32:
            # Near 5,000,000, float32 steps by 0.5.
            self.points -= np.repeat(self.points[firsts], np.diff(firsts, append=len(self.points)), axis=0)
        check_sizes(np.maximum.reduceat(np.abs(self.points.ravel()), firsts * dims), dtype, lambda k: name(k * group))
        if dtype == np.float32:
            self.points = self.points.astype(dtype).astype(np.float64)
        self.space = space_of(upload(self.points.ravel(), dtype, backend), dims)

    def spans(self, pairs: Indices) -> Spans:
        p, q = pairs.T
        return Spans.of(self.starts[p], self.lengths[p], self.starts[q], self.lengths[q])

    @functools.cached_property
    def longest_edges(self) -> Points:
        following = np.arange(1, len(self.points) + 1)
        following[self.starts + self.lengths - 1] -= 1
        return np.maximum.reduceat(np.linalg.norm(self.points[following] - self.points, axis=1), self.starts)

    def longest_edge(self, pairs: Indices) -> Points:
        """Of each pair. Rounding errors grow with it, and not with the distance from the origin."""
        return np.asarray(self.longest_edges[pairs].max(axis=1))

    @functools.cached_property
    def _boxes(self) -> list[Points]:
        return [bound.reduceat(self.points, self.starts) for bound in (np.minimum, np.maximum)]

    def extent(self, pairs: Indices) -> Points:
        """The diagonal of the box around each pair, which no distance exceeds."""
        low, high = (corners[pairs] for corners in self._boxes)
        return np.asarray(np.linalg.norm(high.max(axis=1) - low.min(axis=1), axis=1))


def space_of(coordinates: Array, dims: int) -> Space:
    return Space(coordinates, dims, dims if dims <= MAX_HELD else 0)


def name_in_batch(k: int) -> str:
    return f"{'pq'[k % 2]} of pair {k // 2}"
