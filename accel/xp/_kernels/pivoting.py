"""The kernels of the blocked LU factorisation: each finishes a narrow panel, or updates a block's other columns.

They work on `w[matrix, column, row]`, so that threads run down columns. Indices follow from the launch's arguments and
the pivots' rows, so only checked mode checks them.
"""

from __future__ import annotations

from typing import Any

import numpy

from ..._arrays.array import Array
from ..._language.helpers import function
from ..._language.intrinsics import (
    Const,
    barrier,
    group_id,
    group_size,
    local_id,
    private,
    shared,
    unroll,
)
from ..._language.linear_algebra import _size
from ..._launch.kernel import kernel

# A type checker would take NumPy's functions for the host's.
np: Any = numpy
# A group's search for a pivot takes two steps, with so many partial results between them.
_PARTS = 8
# A thread makes so many loads from a column or a row before it needs the first, so that they are under way together.
_AT_ONCE, _COLUMNS_AT_ONCE = 8, 4


@function
def _best(sizes: Any, places: Any, items: Any) -> Any:
    best, place = sizes[items[0]], places[items[0]]
    for k in items[1:]:
        size, other = sizes[k], places[k]
        best, place = (size, other) if size > best else (best, place)
    return best, place


@function
def _rows(top: Any, side: Any) -> Any:
    """The rows that a thread takes at once. Past the end, it takes its first again."""
    threads = group_size(1)
    return [top + k * threads if top + k * threads < side else top for k in range(_AT_ONCE)]


@function
def _update_column(w: Any, j: Any, first: Any, upper: Any) -> Any:
    """From row j down, takes from column j its multiples of the panel's earlier columns.

    Gives the size and the row of the largest element that this thread has.
    """
    matrix, threads, side = group_id(0), group_size(1), w.shape[2]
    best, place, values = np.finfo(w.dtype).dtype.type(-1), j, private(_AT_ONCE, w.dtype)
    for top in range(j + local_id(1), side, _AT_ONCE * threads):
        rows = _rows(top, side)
        for k, i in enumerate(rows):
            values[k] = w[matrix, j, i]
        for left in range(first, j, _COLUMNS_AT_ONCE):
            # Past the end it reads the last column again, with a factor of zero. A test would hold up the loads.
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
        rows = _rows(top, side)
        for i, x in zip(rows, [w[matrix, j, i] / divisor for i in rows], strict=True):
            w[matrix, j, i] = x


@kernel(unchecked=True)
def lu_panel(width: Const[int], w: Array, pivots: Array, first: int) -> None:
    """One group eliminates the columns from `first` on, and exchanges rows only in these.

    This is Crout's order: a column is brought up to date only when its turn comes, so the panel is mostly read.
    """
    matrix, t, threads, end = group_id(0), local_id(1), group_size(1), min(first + width, w.shape[2])
    sizes, places = shared(threads + _PARTS, np.finfo(w.dtype).dtype), shared(threads + _PARTS, pivots.dtype)
    # The panel's part of the upper factor, and the row that has just been chosen.
    upper, pivot_row = shared((width, width), w.dtype), shared(width, w.dtype)
    for j in range(first, end):
        sizes[t], places[t] = _update_column(w, j, first, upper)
        barrier()
        if t < _PARTS:
            sizes[threads + t], places[threads + t] = _best(sizes, places, [t + k for k in range(0, threads, _PARTS)])
        barrier()
        _, chosen = _best(sizes, places, [threads + k for k in range(_PARTS)])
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
def exchange_rows(
    width: Const[int], panel: Const[int], w: Array, pivots: Array, start: int, stop: int, before_last: int
) -> None:
    """Repeats a block's exchanges in the columns that have not had them, of which a group takes `width`.

    The block's last panel has had all. Each of the `before_last` columns before it lacks those of later panels, and
    what follows the block has had none.
    """
    offset = group_id(1) * width
    if offset < before_last:
        left, first = start + offset, start + (offset // panel + 1) * panel
    else:
        left, first = stop + offset - before_last, start
    _exchange(w, pivots, [left + c for c in range(width)], first, stop)
