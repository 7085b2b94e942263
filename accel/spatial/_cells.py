"""Which cell a point lies in, and which slot of the grid's table a cell has.

Cell (x, y, z) has the slot `x + a y + b z`, modulo the table's size. So the table follows the number of points and not
their extent, and cells side by side in x are one run of memory. Distant cells may share a slot, which costs only time.
The strides a and b are chosen so that the cells of one search never do, or it would meet a point twice.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Const

# A search spans three cells along an axis. Far from the origin, rounding can make that five.
_WIDEST = 5
_LEAST_SLOTS = 1 << 12
# Multiples of these fractions, which come from the golden and the plastic ratio, spread most evenly round a circle.
_SPREADS = {2: (0.6180339887498949,), 3: (0.7548776662466927, 0.5698402909980532)}


class OpenAxis(NamedTuple):
    """Its numbers have the points' dtype. `scale` is the cells in a unit of length."""

    scale: Any
    reach: Any

    @accel.function
    def wrapped(self, x: Any) -> Any:
        return x

    @accel.function
    def nearest(self, gap: Any) -> Any:
        return gap

    @accel.function
    def cell(self, x: Any) -> Any:
        """It never decreases as x grows. Where floats are too coarse to count cells, every two floats are one."""
        real, whole = x.dtype.type, accel.int32 if x.dtype.itemsize == 4 else accel.int64
        scaled, coarse = accel.stop_gradient(x) * self.scale, real(2.0 ** (np.finfo(real).nmant - 1))
        if abs(scaled) < coarse:
            return whole(np.floor(scaled))
        beyond = whole(coarse) + ((accel.bitcast(abs(scaled), whole) - accel.bitcast(coarse, whole)) >> 1)
        return beyond if scaled > 0 else -beyond if scaled < 0 else whole(0)

    @accel.function
    def span(self, x: Any) -> Any:
        """The first cell that a search from x visits, of which only the low bits count, and how many it visits."""
        first = self.cell(x - self.reach)
        return accel.int32(first), accel.int32(min(self.cell(x + self.reach) - first + 1, _WIDEST))

    @accel.function
    def step(self, first: Any, offset: Any) -> Any:
        """The cell so far past `first`, and how many cells from there on have consecutive numbers."""
        return first + offset, accel.int32(_WIDEST)


class PeriodicAxis(NamedTuple):
    scale: Any
    length: Any
    cells: Any

    @accel.function
    def wrapped(self, x: Any) -> Any:
        """The image nearest to 0, which is exact. Moving -1 to `length - 1` would lose its digits in a long box."""
        return self.nearest(x if abs(x) <= self.length else x % self.length)

    @accel.function
    def nearest(self, gap: Any) -> Any:
        return gap - self.length if gap > self.length / 2 else gap + self.length if gap < -self.length / 2 else gap

    @accel.function
    def cell(self, x: Any) -> Any:
        scaled = (x + self.length / 2) * self.scale
        return min(accel.int32(scaled), self.cells - 1) if scaled > 0 else accel.int32(0)

    @accel.function
    def span(self, x: Any) -> Any:
        cell = self.cell(x)
        return (cell if cell else self.cells) - 1, min(self.cells, 3)

    @accel.function
    def step(self, first: Any, offset: Any) -> Any:
        cell = first + offset - (self.cells if first + offset >= self.cells else 0)
        return cell, self.cells - cell


class Cells(NamedTuple):
    axes: Any
    # For each axis but the first, as int32, whose products wrap.
    strides: Any
    # The number of slots, which is a power of two, less one.
    mask: Any

    @accel.function
    def wrapped(self, p: Any, dtype: Const[Any]) -> Any:
        return accel.vec(axis.wrapped(dtype(x)) for axis, x in zip(self.axes, tuple(p), strict=True))

    @accel.function
    def slot(self, cell: Any) -> Any:
        total = accel.int32(cell[0])
        for stride, coordinate in zip(self.strides, cell[1:], strict=True):
            total += stride * accel.int32(coordinate)
        return total & self.mask


def _differences(cells: int | None) -> Any:
    """By how much two cells of one search can differ along an axis. `cells` is None if the axis is open."""
    if cells is None:
        return np.arange(1 - _WIDEST, _WIDEST)
    visited = np.arange(min(cells, 3))
    around = (np.arange(-2, 1)[:, None] + visited) % cells
    return np.unique(around[:, :, None] - around[:, None])


@functools.lru_cache(maxsize=64)
def _layout(counts: tuple[int | None, ...], slots: int) -> tuple[tuple[int | None, ...], tuple[int, ...]]:
    """The cells along each periodic axis, at most `counts`, and strides that give a search's cells unlike slots."""
    if None not in counts and math.prod(whole := [count or 1 for count in counts]) <= slots:
        return counts, tuple(math.prod(whole[:axis]) for axis in range(1, len(counts)))
    # No stride could part the cells at the two ends of an axis, if they lay a high power of two apart.
    counts = tuple(count & -32 if count and count > 32 and count % 32 in (1, 2) else count for count in counts)
    differences = np.meshgrid(*map(_differences, counts), sparse=True)
    for attempt in range(slots):
        spreads = enumerate(_SPREADS[len(counts)])
        strides = tuple(int(spread * slots) + 2 * attempt * (1 + 6 * k) | 1 for k, spread in spreads)
        apart = sum(stride * each for stride, each in zip((1, *strides), differences, strict=True))
        if np.count_nonzero(apart % slots == 0) == 1:
            return counts, strides
    raise accel.InputError(f"found no layout for a periodic box of {counts} cells. Change the radius a little.")


def cells_for(count: int, radius: float, lengths: tuple[float, ...], dtype: Any) -> Cells:
    """The cells for `count` points. An axis of infinite length is open."""
    real, slack = dtype.type, 8 * float(np.finfo(dtype).eps)
    slots = max(1 << max(count - 1, 0).bit_length(), _LEAST_SLOTS)
    # A cell is wider than the radius by more than rounding can move a point.
    most = [
        None if length == math.inf else max(min(int(1 / (radius / length + slack)), 2**29), 1) for length in lengths
    ]
    counts, strides = _layout(tuple(most), slots)
    axes = tuple(
        OpenAxis(real(1 / (radius * (1 + 2 * slack))), real(radius * (1 + slack)))
        if cells is None
        else PeriodicAxis(real(cells / length), real(length), np.int32(cells))
        for cells, length in zip(counts, lengths, strict=True)
    )
    return Cells(axes, tuple(np.int32(stride % slots) for stride in strides), np.int32(slots - 1))
