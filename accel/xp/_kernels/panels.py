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
# A thread makes so many loads from a row or a column before it needs the first, so that they are under way together.
_AT_ONCE, _COLUMNS_AT_ONCE = 8, 4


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


@function
def _best(sizes: Any, places: Any, items: Any) -> Any:
    best, place = sizes[items[0]], places[items[0]]
    for k in items[1:]:
        size, other = sizes[k], places[k]
        best, place = (size, other) if size > best else (best, place)
    return best, place


@function
def _update_column(w: Any, j: Any, first: Any, upper: Any) -> Any:
    """From row j down, takes from column j its multiples of the panel's earlier columns.

    Gives the size and the row of the largest element that this thread has.
    """
    matrix, threads, side = group_id(0), group_size(1), w.shape[2]
    best, place, values = np.finfo(w.dtype).dtype.type(-1), j, private(_AT_ONCE, w.dtype)
    for top in range(j + local_id(1), side, _AT_ONCE * threads):
        # Past the end, a thread reads its first row again.
        rows = [top + k * threads if top + k * threads < side else top for k in range(_AT_ONCE)]
        for k, i in enumerate(rows):
            values[k] = w[matrix, j, i]
        for left in range(first, j, _COLUMNS_AT_ONCE):
            # Likewise it reads the last column again, with a factor of zero. A test would hold up the loads.
            columns = [min(left + d, j - 1) for d in range(_COLUMNS_AT_ONCE)]
            for d, column in enumerate([[w[matrix, c, i] for i in rows] for c in columns]):
                factor = upper[columns[d] - first, j - first] if left + d < j else 0
                for k, x in enumerate(column):
                    values[k] -= x * factor
        for k, i in enumerate(rows):
            w[matrix, j, i], size = values[k], _size(values[k])
            best, place = (size, i) if size > best else (best, place)
    return best, place


@function
def _divide_column(w: Any, j: Any, divisor: Any) -> None:
    """Below the diagonal."""
    matrix, threads, side = group_id(0), group_size(1), w.shape[2]
    for top in range(j + 1 + local_id(1), side, _AT_ONCE * threads):
        rows = [top + k * threads if top + k * threads < side else top for k in range(_AT_ONCE)]
        for i, x in zip(rows, [w[matrix, j, i] / divisor for i in rows], strict=True):
            w[matrix, j, i] = x


@kernel(unchecked=True)
def lu_panel(width: Const[int], w: Array, pivots: Array, first: int) -> None:
    """One group eliminates the columns from `first` on, and exchanges rows only in these.

    This is Crout's order: a column is brought up to date only when its turn comes, so the panel is mostly read.
    """
    matrix, t, threads, end = group_id(0), local_id(1), group_size(1), min(first + width, w.shape[2])
    sizes, places = shared(threads + PARTS, np.finfo(w.dtype).dtype), shared(threads + PARTS, pivots.dtype)
    # The panel's part of the upper factor, and the row that has just been chosen.
    upper, pivot_row = shared((width, width), w.dtype), shared(width, w.dtype)
    for j in range(first, end):
        sizes[t], places[t] = _update_column(w, j, first, upper)
        barrier()
        if t < PARTS:
            sizes[threads + t], places[threads + t] = _best(sizes, places, [t + k for k in range(0, threads, PARTS)])
        barrier()
        _, chosen = _best(sizes, places, [threads + k for k in range(PARTS)])
        if first + t < end:
            pivot_row[t], w[matrix, first + t, chosen] = w[matrix, first + t, chosen], w[matrix, first + t, j]
        if t == 0:
            pivots[matrix, j] = chosen
        barrier()
        if first + t < end:
            x = pivot_row[t]
            for c in unroll(range(j - first if first + t > j else 0), by=4):
                x -= pivot_row[c] * upper[c, t]
            w[matrix, first + t, j] = upper[j - first, t] = x
        # With a pivot of zero, the whole column is zero.
        pivot = pivot_row[j - first]
        _divide_column(w, j, 1 if pivot == 0 else pivot)
        barrier()


@function
def _exchange_at_once(w: Any, pivots: Any, columns: Any, start: Any, stop: Any) -> None:
    """Repeats the exchanges from `start` to `stop` in some columns, with a thread for each exchange.

    A thread follows its two rows back through the earlier exchanges, to find where their elements lie now.
    """
    matrix, j = group_id(0), start + local_id(1)
    other = pivots[matrix, min(j, stop - 1)]
    # An exchange is the last to touch its row j, but a later one may take its other row again.
    for_own, for_other, is_last = other, j, other >= stop
    for back in unroll(range(stop - start), by=8):
        earlier = stop - 1 - back
        taken = pivots[matrix, earlier]
        for_own = earlier if earlier < j and for_own == taken else for_own
        for_other = earlier if earlier < j and for_other == taken else for_other
        is_last = is_last and not (earlier > j and other == taken)
    wanted = [j < stop and c < w.shape[1] for c in columns]
    pairs = [
        (w[matrix, c, for_own] if is_wanted else 0, w[matrix, c, for_other] if is_wanted else 0)
        for c, is_wanted in zip(columns, wanted, strict=True)
    ]
    barrier()
    for c, is_wanted, pair in zip(columns, wanted, pairs, strict=True):
        if is_wanted:
            w[matrix, c, j] = pair[0]
        if is_wanted and is_last:
            w[matrix, c, other] = pair[1]
    barrier()


@function
def _exchange(w: Any, pivots: Any, columns: Any, start: Any, stop: Any) -> None:
    for first in range(start, stop, group_size(1)):
        _exchange_at_once(w, pivots, columns, first, min(first + group_size(1), stop))


@kernel(unchecked=True)
def lu_columns(width: Const[int], w: Array, pivots: Array, first: int) -> None:
    """A group repeats the panel's exchanges and its elimination on each of the columns after it."""
    matrix, t, column = group_id(0), local_id(1), first + width + group_id(1)
    heads = private(width, w.dtype)
    _exchange(w, pivots, (column,), first, first + width)
    for k in unroll(range(width)):
        heads[k] = w[matrix, column, first + k] - sum(w[matrix, first + c, first + k] * heads[c] for c in range(k))
    barrier()
    if t == 0:
        for k in unroll(range(width)):
            w[matrix, column, first + k] = heads[k]
    for i in range(first + width + t, w.shape[2], group_size(1)):
        w[matrix, column, i] -= sum(w[matrix, first + c, i] * heads[c] for c in range(width))


@kernel(unchecked=True)
def exchange_rows(width: Const[int], panel: Const[int], w: Array, pivots: Array, start: int, stop: int) -> None:
    """Repeats a block's exchanges in the columns that have not had them, of which a group takes `width`.

    The block's last panel has had all. An earlier one lacks those after it, and what follows the block has had none.
    """
    offset, before_last = group_id(1) * width, (stop - start - 1) // panel * panel
    if offset < before_last:
        left, first = start + offset, start + (offset // panel + 1) * panel
    else:
        left, first = stop + offset - before_last, start
    _exchange(w, pivots, [left + c for c in range(width)], first, stop)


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
