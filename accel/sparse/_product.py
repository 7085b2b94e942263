"""A sparse matrix times a vector, or times each column of a dense matrix.

If all rows are short, a thread takes a row. Otherwise the rows' starts and the entries are written as one sequence,
which is cut into equal tiles, as in Merrill and Garland, "Merge-based Parallel Sparse Matrix-Vector Multiplication"
(2016). No tile then has more to do than another, however long or empty the rows are. No sum uses atomics, so each has
the same bits in every run.

The kernels are unchecked because a matrix checks its indices when it is made.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import accel
from accel import Array, Const, xp

from ._devices import group_threads, has_few_cores

# With longer rows, a thread for each row would read more memory at once than a GPU's nearest cache holds.
SHORT_ROW = 8
# A tile has this many items for each thread. An odd number keeps threads' runs in different banks of shared memory.
_ITEMS = 7
# The short rows that a core takes at a time.
_RUN = 1024


class Entries(NamedTuple):
    data: Array
    indices: Array
    indptr: Array

    @accel.function
    def term(self, k: Any, x: Array, column: Any, dtype: Const[Any]) -> Any:
        return dtype(self.data[k]) * dtype(x[self.indices[k]] if x.ndim == 1 else x[self.indices[k], column])


class Tiles(NamedTuple):
    # For each tile, and for the end: the first row that starts in it or later.
    rows: Array
    size: Const[int]

    @accel.function
    def entries(self, tile: Any, count: Any) -> Any:
        """The first of a tile's entries, and the one past its last."""
        start = accel.int32(tile) * self.size
        return start - self.rows[tile], min(start + self.size - self.rows[tile + 1], count)


@accel.function
def _put(out: Array, row: Any, column: Any, value: Any) -> None:
    if out.ndim == 1:
        out[row] = value
    else:
        out[row, column] = value


@accel.kernel(unchecked=True)
def multiply_short_rows(a: Entries, longest: Const[int], x: Array, out: Array) -> None:
    row, column = (accel.global_id(0), 0) if out.ndim == 1 else accel.global_id()
    start, stop, dtype = a.indptr[row], a.indptr[row + 1], out.dtype.type
    # With no branch round them, all loads are under way before the first is needed.
    terms = [a.term(max(min(start + k, stop - 1), 0), x, column, dtype) for k in range(longest)]
    total = dtype(0)
    for k, term in enumerate(terms):
        total += term if start + k < stop else dtype(0)
    _put(out, row, column, total)


@accel.kernel(unchecked=True)
def multiply_short_rows_serially(a: Entries, longest: Const[int], x: Array, out: Array) -> None:
    """A thread takes a run of rows. Most rows of a stencil are full, and those need no loop."""
    first, dtype = accel.global_id(0) * _RUN, out.dtype.type
    for row in range(first, min(first + _RUN, len(out))):
        start, stop = accel.int64(a.indptr[row]), accel.int64(a.indptr[row + 1])
        for column in (0,) if out.ndim == 1 else range(out.shape[1]):
            total = dtype(0)
            if stop - start == longest:
                for k in accel.unroll(range(longest)):
                    total += a.term(start + k, x, column, dtype)
            else:
                for k in range(start, stop):
                    total += a.term(k, x, column, dtype)
            _put(out, row, column, total)


@accel.function
def _sum(values: Any, start: Any, stop: Any) -> Any:
    total = values.dtype.type(0)
    for k in range(start, stop):
        total += values[k]
    return total


@accel.function
def _sum_by_blocks(terms: Any, blocks: Any, start: Any, stop: Any) -> Any:
    if stop - start < 4 * _ITEMS:
        return _sum(terms, start, stop)
    first, last = (start + _ITEMS - 1) // _ITEMS, stop // _ITEMS
    return _sum(terms, start, first * _ITEMS) + _sum(blocks, first, last) + _sum(terms, last * _ITEMS, stop)


@accel.kernel(unchecked=True)
def multiply_tiles(a: Entries, tiles: Tiles, x: Array, out: Array, carries: Array) -> None:
    """A group takes a tile and a column. What belongs to a row that started in an earlier tile goes to `carries`."""
    tile, column = (accel.group_id(0), 0) if out.ndim == 1 else divmod(accel.group_id(0), out.shape[1])
    thread, threads, dtype = accel.int32(accel.local_id(0)), accel.group_size(0), out.dtype.type
    terms, blocks = accel.shared(threads * _ITEMS, dtype), accel.shared(threads, dtype)
    start, stop = tiles.entries(tile, len(a.data))
    # What lies past the tile's end repeats its last term, and is never added to a row.
    found = [a.term(max(min(start + thread + k * threads, stop - 1), 0), x, column, dtype) for k in range(_ITEMS)]
    for k, term in enumerate(found):
        terms[thread + k * threads] = term
    accel.barrier()
    blocks[thread] = sum(terms[thread * _ITEMS + k] for k in range(_ITEMS))
    accel.barrier()
    first = tiles.rows[tile]
    for row in range(first - 1 + thread, tiles.rows[tile + 1], threads):
        low = start if row < first else a.indptr[row]
        total = _sum_by_blocks(terms, blocks, low - start, min(a.indptr[row + 1], stop) - start)
        if row < first:
            carries[column, tile] = total
        else:
            _put(out, row, column, total)


@accel.kernel(unchecked=True)
def multiply_tiles_serially(a: Entries, tiles: Tiles, x: Array, out: Array, carries: Array) -> None:
    """The same, with a thread in place of the group."""
    tile, column = (accel.global_id(0), 0) if out.ndim == 1 else divmod(accel.global_id(0), out.shape[1])
    (start, stop), first, dtype = tiles.entries(tile, len(a.data)), tiles.rows[tile], out.dtype.type
    for row in range(first - 1, tiles.rows[tile + 1]):
        total, end = dtype(0), min(a.indptr[row + 1], stop)
        for k in range(start, end):
            total += a.term(k, x, column, dtype)
        start = end
        if row < first:
            carries[column, tile] = total
        else:
            _put(out, row, column, total)


@accel.kernel(unchecked=True)
def add_carries(indptr: Array, tiles: Tiles, carries: Array, out: Array) -> None:
    """Completes the last row that starts in each tile."""
    column, tile = accel.global_id()
    row = tiles.rows[tile + 1] - 1
    last = (indptr[row + 1] + row) // tiles.size
    if row >= tiles.rows[tile] and last > tile:
        total = out[row] if out.ndim == 1 else out[row, column]
        for later in accel.unroll(range(tile + 1, last + 1), by=16):
            total += carries[column, later]
        _put(out, row, column, total)


@accel.kernel
def find_tiles(indptr: Array, tiles: Tiles) -> None:
    """In the sequence, row r starts at `indptr[r] + r`."""
    tile = accel.global_id(0)
    low, high = 0, len(indptr) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if indptr[middle] + middle < tile * tiles.size else (low, middle)
    tiles.rows[tile] = low


class Product:
    """How one matrix is multiplied. It depends on where the entries are, and not on their values."""

    def __init__(self, entries: Entries) -> None:
        indptr, device = entries.indptr, entries.data.backend.device
        self._tiles, rows = None, len(indptr) - 1
        self._threads = 1 if has_few_cores(device) else group_threads(device)
        self._longest = int(xp.max(indptr[1:] - indptr[:-1])) if len(entries.data) else 0
        if self._longest > SHORT_ROW:
            size = _ITEMS * group_threads(device)
            count = -(-(rows + len(entries.data)) // size)
            self._tiles = Tiles(xp.empty(count + 1, dtype=xp.int32, device=indptr.backend), size)
            find_tiles.over(count + 1)(indptr, self._tiles)

    def __call__(self, a: Entries, x: Array, out: Array) -> None:
        if self._tiles is not None:
            self._by_tiles(a, self._tiles, x, out)
        elif self._threads > 1:
            multiply_short_rows.over(out.shape)(a, self._longest, x, out)
        else:
            multiply_short_rows_serially.over(-(-len(out) // _RUN), group=1)(a, self._longest, x, out)

    def _by_tiles(self, a: Entries, tiles: Tiles, x: Array, out: Array) -> None:
        columns, count = 1 if out.ndim == 1 else out.shape[1], len(tiles.rows) - 1
        carries = xp.empty((columns, count), dtype=out.dtype, device=out.backend)
        kernel = multiply_tiles if self._threads > 1 else multiply_tiles_serially
        kernel.over(groups=count * columns, group=self._threads)(a, tiles, x, out, carries)
        add_carries.over(carries.shape)(a.indptr, tiles, carries, out)
