"""The kernels of the blocked Cholesky factorisation, and of substitution in a triangular system.

Every array has a first axis of matrices. Indices follow from the launch's arguments, so only checked mode checks them.
"""

from __future__ import annotations

import math
from typing import Any

import numpy

from ..._arrays.array import Array
from ..._language.helpers import function
from ..._language.intrinsics import (
    Const,
    atomic_store,
    barrier,
    global_id,
    group_id,
    group_size,
    local_id,
    private,
    shared,
    unroll,
)
from ..._launch.kernel import kernel

# A type checker would take NumPy's functions for the host's.
np: Any = numpy
# A thread makes so many loads from its row before it needs the first, so that they are under way together.
_AT_ONCE = 8


@function
def _subtract_rows(values: Any, tile: Any, known: Any, matrix: Any, top: Any, column: Any) -> None:
    """From each of a thread's values, its column of the tile times the rows of `known` from `top` on."""
    for d in unroll(range(len(tile)), by=8):
        x = known[matrix, top + d, column]
        for c in unroll(range(len(tile))):
            values[c] -= tile[d, c] * x


@function
def _subtract_and_shift(values: Any, tile: Any, d: Any, x: Any) -> None:
    """The next value moves to the front, which keeps all of them in registers without unrolling the caller's loop."""
    for c in unroll(range(1, len(tile))):
        values[c - 1] = values[c] - tile[d, c] * x


@kernel(unchecked=True)
def cholesky_panel(width: Const[int], a: Array, upper: Array, failed: Array, start: int, first: int) -> None:
    """The upper factor's rows from `first` on, a thread for each column. `a` has lost the rows before `start`.

    The first threads of every group factorise the diagonal tile, so that no group waits for another.
    """
    (matrix, group), t, last = group_id(), local_id(1), a.shape[1] - 1
    own = first + t + (0 if t < width else group * (group_size(1) - width))
    column, tile, values = min(own, last), shared((width, width), a.dtype), private(width, a.dtype)
    for c in unroll(range(width)):
        values[c] = a[matrix, min(first + c, last), column]
    for top in range(start, first, width):
        for trip in unroll(range(width * width // group_size(1))):
            d, c = divmod(t + trip * group_size(1), width)
            tile[d, c] = np.conj(upper[matrix, top + d, min(first + c, last)])
        barrier()
        _subtract_rows(values, tile, upper, matrix, top, column)
        barrier()
    for j in range(min(width, last + 1 - first)):
        if t < width:
            tile[j, (t + width - j) % width] = np.conj(values[0])
        barrier()
        pivot = tile[j, 0].real
        root = math.sqrt(pivot)
        if j <= t and own <= last and (t >= width or group == 0):
            upper[matrix, first + j, own] = root if t == j else values[0] / root
        if t == 0 and not pivot > 0:
            atomic_store(failed, 0, 1)
        _subtract_and_shift(values, tile, j, values[0] / pivot)


@kernel(unchecked=True)
def substitute(width: Const[int], lower: Array, b: Array, is_unit: bool) -> None:
    """Solves a lower triangular system in place. A group takes `width` columns of b, with a thread for each row."""
    (matrix, group), t, last = group_id(), local_id(1), b.shape[1] - 1
    row, left, values = min(t, last), group * width, private(width, b.dtype)
    # A row of the solution, and its divisor. Steps take turns at two of them, which saves each a barrier.
    solved = shared((2, 2 * width), b.dtype)
    for c in unroll(range(width)):
        values[c] = b[matrix, row, min(left + c, b.shape[2] - 1)]
    for first in range(0, last + 1, _AT_ONCE):
        factors = [lower[matrix, row, min(first + k, row)] for k in range(_AT_ONCE)]
        for k, factor in enumerate(factors):
            if t == first + k:
                for c in unroll(range(width)):
                    solved[k % 2, c] = values[c]
                solved[k % 2, width] = factor
            barrier()
            # Every thread waits for these divisions, so each has a thread of its own.
            if t < width and left + t < b.shape[2] and first + k <= last:
                x = solved[k % 2, t] if is_unit else solved[k % 2, t] / solved[k % 2, width]
                b[matrix, first + k, left + t] = solved[k % 2, t] = x
            barrier()
            if first + k < t <= last:
                for c in unroll(range(width)):
                    values[c] -= factor * solved[k % 2, c]


@kernel(unchecked=True)
def substitute_serially(width: Const[int], lower: Array, b: Array, is_unit: bool) -> None:
    """The same for a CPU, where one thread takes the `width` columns."""
    (matrix, part), values = global_id(), private(width, b.dtype)
    columns = [min(part * width + c, b.shape[2] - 1) for c in range(width)]
    for i in range(b.shape[1]):
        for c, column in enumerate(columns):
            values[c] = b[matrix, i, column]
        for k in range(i):
            for c, column in enumerate(columns):
                values[c] -= lower[matrix, i, k] * b[matrix, k, column]
        for c, column in enumerate(columns):
            b[matrix, i, column] = values[c] if is_unit else values[c] / lower[matrix, i, i]
