"""The kernels of the blocked factorisations: each finishes a narrow panel, or updates a block's other columns.

Every array has a first axis of matrices. LU and QR work on `w[matrix, column, row]`, so that threads run down columns.
No index depends on more than the launch's arguments and a pivot's row, so none is checked outside checked mode.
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
from ..._language.linear_algebra import _size, _squared
from ..._launch.kernel import kernel

# A type checker would take NumPy's functions for the host's.
np: Any = numpy
# A group's sums and searches take two steps, with so many partial results between them.
PARTS = 8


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
    """Solves a lower triangular system in place, a thread for each column of b."""
    (matrix, own), t, last = global_id(), local_id(1), b.shape[1] - 1
    tile, values = shared((width, width), b.dtype), private(width, b.dtype)
    for first in range(0, last + 1, width):
        for c in unroll(range(width)):
            values[c] = b[matrix, min(first + c, last), own] if own < b.shape[2] else 0
        for top in range(0, first + 1, width):
            for trip in unroll(range(width * width // group_size(1))):
                d, c = divmod(t + trip * group_size(1), width)
                # In the diagonal tile, each column starts at the diagonal.
                row = first + c + (d if top == first else 0)
                tile[d, c] = lower[matrix, min(row, last), min(top + d, last)]
            barrier()
            if own < b.shape[2] and top < first:
                _subtract_rows(values, tile, b, matrix, top, own)
            elif own < b.shape[2]:
                for j in range(min(width, last + 1 - first)):
                    b[matrix, first + j, own] = x = values[0] if is_unit else values[0] / tile[j, 0]
                    _subtract_and_shift(values, tile, j, x)
            barrier()


@function
def _eliminate(w: Any, j: Any, first: Any, end: Any, divisor: Any, factors: Any) -> None:
    """Below the diagonal, divides column j, and takes its multiples from the panel's later columns."""
    matrix, threads, side, at_once = group_id(0), group_size(1), w.shape[2], 16 // w.dtype.itemsize
    for top in range(j + 1 + local_id(1), side, at_once * threads):
        rows = [top + k * threads for k in range(at_once)]
        # All loads come before any store, so that they are under way together.
        heads = [w[matrix, j, i] if i < side else 0 for i in rows]
        others = [
            [w[matrix, first + c, i] if j < first + c < end and i < side else 0 for c in range(1, len(factors))]
            for i in rows
        ]
        for i, head, other in zip(rows, heads, others, strict=True):
            if i < side:
                w[matrix, j, i] = x = head / divisor
                for c in unroll(range(1, len(factors))):
                    if j < first + c < end:
                        w[matrix, first + c, i] = other[c - 1] - x * factors[c]


@function
def _best(sizes: Any, places: Any, items: Any) -> Any:
    best, place = sizes[items[0]], places[items[0]]
    for k in items[1:]:
        size, other = sizes[k], places[k]
        best, place = (size, other) if size > best else (best, place)
    return best, place


@kernel(unchecked=True)
def lu_panel(width: Const[int], w: Array, pivots: Array, start: int, stop: int, first: int) -> None:
    """One group eliminates the columns from `first` on, and exchanges rows in the block from `start` to `stop`."""
    matrix, t, threads, end = group_id(0), local_id(1), group_size(1), min(first + width, stop)
    real = np.finfo(w.dtype).dtype
    sizes, places = shared(threads + PARTS, real), shared(threads + PARTS, pivots.dtype)
    pivot_row = shared(width, w.dtype)
    for j in range(first, end):
        best, place = real.type(-1), j
        for i in unroll(range(j + t, w.shape[2], threads), by=8):
            size = _size(w[matrix, j, i])
            best, place = (size, i) if size > best else (best, place)
        sizes[t], places[t] = best, place
        barrier()
        if t < PARTS:
            sizes[threads + t], places[threads + t] = _best(sizes, places, [t + k for k in range(0, threads, PARTS)])
        barrier()
        _, chosen = _best(sizes, places, [threads + k for k in range(PARTS)])
        for c in range(start + t, stop, threads):
            old, new = w[matrix, c, j], w[matrix, c, chosen]
            w[matrix, c, j], w[matrix, c, chosen] = new, old
            if first <= c < end:
                pivot_row[c - first] = new
            if c == j:
                pivots[matrix, j] = chosen
        barrier()
        pivot = pivot_row[j - first]
        # With a pivot of zero, the whole column is zero.
        _eliminate(w, j, first, end, 1 if pivot == 0 else pivot, pivot_row)
        barrier()


@kernel(unchecked=True)
def lu_columns(width: Const[int], w: Array, first: int) -> None:
    """A group repeats the panel's elimination on each of the columns after it."""
    matrix, t, column = group_id(0), local_id(1), first + width + group_id(1)
    heads = private(width, w.dtype)
    for k in unroll(range(width)):
        heads[k] = w[matrix, column, first + k] - sum(w[matrix, first + c, first + k] * heads[c] for c in range(k))
    barrier()
    if t == 0:
        for k in unroll(range(width)):
            w[matrix, column, first + k] = heads[k]
    for i in range(first + width + t, w.shape[2], group_size(1)):
        w[matrix, column, i] -= sum(w[matrix, first + c, i] * heads[c] for c in range(width))


@kernel(unchecked=True)
def exchange_rows(w: Array, pivots: Array, start: int, stop: int) -> None:
    """Repeats a block's exchanges in each of the columns after it."""
    matrix, column = global_id(0), stop + global_id(1)
    for j in range(start, stop):
        i = pivots[matrix, j]
        w[matrix, column, j], w[matrix, column, i] = w[matrix, column, i], w[matrix, column, j]


@function
def _add_up(sums: Any, parts: Any) -> None:
    """Leaves in `parts[c]` what adds up to the group's total of `sums[c]`."""
    t, threads = local_id(1), group_size(1)
    # The padding puts the rows into different banks.
    terms = shared((len(sums), threads + PARTS), sums.dtype)
    for c in unroll(range(len(sums))):
        terms[c, t] = sums[c]
    barrier()
    row, part = divmod(t, PARTS)
    if row < len(sums):
        parts[row, part] = sum(terms[row, part + k] for k in range(0, threads, PARTS))
    barrier()


@kernel(unchecked=True)
def qr_panel(width: Const[int], w: Array, grams: Array, stop: int, first: int) -> None:
    """One group finds LAPACK's reflectors for the columns from `first` on, whose squares must not overflow.

    `grams[matrix, j]` gets the product of reflector j with each earlier one of the panel, and then its own tau.
    """
    matrix, t, end, facts = group_id(0), local_id(1), min(first + width, stop), np.finfo(w.dtype)
    parts, factors, sums = shared((width, PARTS), w.dtype), shared(width, w.dtype), private(width, w.dtype)
    for j in range(first, end):
        sums[:] = 0
        # One pass gives the column's length, and its product with every other.
        for i in unroll(range(j + 1 + t, w.shape[2], group_size(1)), by=4):
            x = np.conj(w[matrix, j, i])
            for c in unroll(range(width)):
                sums[c] += x * w[matrix, min(first + c, end - 1), i]
        alpha, head = w[matrix, j, j], w[matrix, min(first + t, end - 1), j]
        _add_up(sums, parts)
        tail = sum(parts[j - first]).real
        # What is too small to square is also far too small to matter.
        is_there = tail + alpha.imag * alpha.imag < facts.tiny / facts.eps**2
        beta = alpha.real if is_there else -math.copysign(math.sqrt(_squared(alpha) + tail), alpha.real)
        tau, divisor = (0, 1) if is_there else ((beta - alpha) / beta, alpha - beta)
        if first + t < end:
            product = head + sum(parts[t]) / np.conj(divisor)
            factors[t] = factor = np.conj(tau) * product
            grams[matrix, j, t] = tau if first + t == j else product
            if first + t >= j:
                w[matrix, first + t, j] = beta if first + t == j else head - factor
        barrier()
        _eliminate(w, j, first, end, divisor, factors)
        barrier()


@function
def _reflector(w: Any, matrix: Any, j: Any, i: Any) -> Any:
    stored = w[matrix, j, i]
    return stored if i > j else 1 if i == j else 0


@kernel(unchecked=True)
def qr_columns(width: Const[int], w: Array, grams: Array, first: int) -> None:
    """A group applies all the panel's reflectors to each of the columns after it, in two passes."""
    matrix, t, column = group_id(0), local_id(1), first + width + group_id(1)
    parts, sums = shared((width, PARTS), w.dtype), private(width, w.dtype)
    sums[:] = 0
    for i in unroll(range(first + t, w.shape[2], group_size(1)), by=4):
        for c in unroll(range(width)):
            sums[c] += np.conj(_reflector(w, matrix, first + c, i)) * w[matrix, column, i]
    _add_up(sums, parts)
    for k in unroll(range(width)):
        earlier = sum(grams[matrix, first + k, c] * sums[c] for c in range(k))
        sums[k] = np.conj(grams[matrix, first + k, k]) * (sum(parts[k]) - earlier)
    for i in range(first + t, w.shape[2], group_size(1)):
        w[matrix, column, i] -= sum(_reflector(w, matrix, first + c, i) * sums[c] for c in range(width))


@kernel(unchecked=True)
def unpack_reflectors(w: Array, grams: Array, start: int, inverts: bool, plain: Array, scaled: Array) -> None:
    """A block's reflectors as rows, and their conjugates times tau, or times its conjugate for the inverse."""
    matrix, j, i = global_id()
    tau = grams[matrix, start + j, j % grams.shape[2]]
    plain[matrix, j, i] = v = _reflector(w, matrix, start + j, start + i)
    scaled[matrix, j, i] = (np.conj(tau) if inverts else tau) * np.conj(v)
