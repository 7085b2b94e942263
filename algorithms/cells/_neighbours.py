"""What a kernel sees of a neighbour grid.

Points are sorted by box, x fastest, so three boxes side by side are one run of memory. Box coordinates count modulo the
grid's shape. That closes a torus, and it folds a space with far outliers into as many boxes as there are points.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Array, Const

# The places in `Boxes.whole`, after the shape's three, and in `Boxes.real`.
FIRST, LIVE, FAULT = 3, 6, 7
SCALE, RADIUS = 0, 1

# Candidates that are tested at once. The last of them may lie past the last point, so the points are padded.
STRIDE = 4
# Neighbours that a thread lists before it adds their terms.
_BATCH = 24


@accel.function
def farthest_box(dtype: Const[Any]) -> Any:
    """Points beyond this box coordinate share it: the floats there are too coarse to tell boxes apart."""
    return 2**20 if np.finfo(dtype).bits == 32 else 2**29


@accel.function
def box_coordinate(scaled: Any) -> Any:
    limit = farthest_box(scaled.dtype.type)
    return accel.int32(scaled.dtype.type(math.floor(max(-limit, min(scaled, limit)))))


@accel.function
def _beside(coordinate: Any, offset: Any, size: Any) -> Any:
    moved = coordinate + offset
    return size - 1 if moved < 0 else 0 if moved == size else moved


@accel.function
def wrapped(x: Any, lo: float, hi: float) -> Any:
    if x < lo or x >= hi:
        x = lo + (x - lo) % (hi - lo)
        if x >= hi:  # By rounding.
            x = lo
    return x


class Boxes(NamedTuple):
    """The grid's geometry. The device works it out in each build, so the host never waits for it."""

    whole: Array
    real: Array
    lo: float
    hi: float
    periodic: Const[bool]

    @accel.function
    def shape(self) -> Any:
        return self.whole[0], self.whole[1], self.whole[2]

    @accel.function
    def coordinate(self, x: Any, axis: Const[int]) -> Any:
        if self.periodic:
            # On a torus, FIRST holds the number of boxes before folding.
            box = min(box_coordinate((x - self.lo) * self.real[SCALE]), self.whole[FIRST] - 1)
        else:
            box = box_coordinate(x * self.real[SCALE]) - self.whole[FIRST + axis]
        if box >= self.whole[axis]:
            box = accel.int32(accel.uint32(box) % accel.uint32(self.whole[axis]))
        return box

    @accel.function
    def of(self, point: Any) -> Any:
        return self.coordinate(point[0], 0), self.coordinate(point[1], 1), self.coordinate(point[2], 2)

    @accel.function
    def nearest(self, gap: Any) -> Any:
        period = self.hi - self.lo
        return gap - period if gap > period / 2 else gap + period if gap < -period / 2 else gap


class Part(NamedTuple):
    """One launch's share of a crowd: the points from `first` on, and `most` of each one's candidates after `skip`."""

    first: int
    skip: int
    most: int


@dataclasses.dataclass(frozen=True)
class Neighbours:
    """Points in box order, as a kernel's parameter. `order[i]` is the row of the input that point `i` came from."""

    order: Array
    _points: Array
    _starts: Array
    _boxes: Boxes
    _on_gpu: Const[bool]

    @accel.function
    def position(self, i: int) -> Any:
        """Where point `i` is, as a vector."""
        x, y, z, _ = accel.load(self._points, 4 * i, 4)
        return accel.vec(x, y, z)

    @accel.function
    def _gap(self, here: Any, j: int) -> Any:
        gap = here - self.position(j)
        if self._boxes.periodic:
            return accel.vec(self._boxes.nearest(part) for part in gap)
        return gap

    @accel.function
    def _run(self, box: Any, run: int) -> Any:
        """Runs 0 to 8 are the rows of boxes around `box`. Runs 9 to 17 are their ends across the seam in x."""
        (x, y, z), (nx, ny, nz) = box, self._boxes.shape()
        first, last = max(x - 1, 0), min(x + 1, nx - 1)
        place = accel.uint32(run)
        if run >= 9:
            first = last = nx - 1 - x
            place -= 9
        dy, dz = accel.int32(place % 3), accel.int32(place // 3)
        row = (_beside(z, dz - 1, nz) * ny + _beside(y, dy - 1, ny)) * nx
        # With fewer than three boxes on an axis, a third row would be the first again.
        return self._starts[row + first], self._starts[row + (last + 1 if dy < ny and dz < nz else first)]

    @accel.function
    def sum(self, i: int, term: Const[Any], start: Any, context: Any) -> Any:
        """`start` plus `term(context, i, j, gap)` for each other point `j` that is closer than the radius.

        `gap` is the vector from `j` to `i`. The order of the terms depends only on the points.
        """
        return self._sum(i, term, start, context, None)

    @accel.function
    def _sum(self, i: int, term: Const[Any], start: Any, context: Any, part: Any) -> Any:
        """With a `part`, only its terms. The parts in turn add the same terms in the same order as the whole."""
        here, total = self.position(i), start
        if part is not None:
            skip, left = accel.int32(part.skip), accel.int32(part.most)
        box, nx = self._boxes.of(here), self._boxes.whole[0]
        limit = self._boxes.real[RADIUS] ** 2
        runs = 18 if nx > 2 and (box[0] == 0 or box[0] == nx - 1) else 9
        # Few candidates are near, but nearly always one of a subgroup's 32 threads has a near one, and the others would
        # wait for its term. Listing the near ones first keeps that cost out of the long loop.
        near = accel.private(_BATCH, accel.int32)
        run = j = end = accel.int32(0)
        while run < runs or j < end:
            found = 0
            while found <= _BATCH - STRIDE and (run < runs or j < end):
                if j >= end:
                    j, end = self._run(box, run)
                    run += 1
                    if part is not None:
                        skipped = min(skip, end - j)
                        taken = min(left, end - j - skipped)
                        j, end, skip, left = j + skipped, j + skipped + taken, skip - skipped, left - taken
                while j < end and found <= _BATCH - STRIDE:
                    for k in accel.unroll(range(STRIDE)):
                        gap = self._gap(here, j + k)
                        is_near = (gap.dot(gap) < limit) & (j + k < end)
                        # A needless store costs a GPU more than a branch does, and a CPU less.
                        if not self._on_gpu or is_near:
                            near[found] = j + k
                        found += is_near
                    j += STRIDE
            for entry in range(found):
                if near[entry] != i:
                    total += term(context, i, near[entry], self._gap(here, near[entry]))
        return total
