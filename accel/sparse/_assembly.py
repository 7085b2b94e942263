"""Checks a matrix's parts, and puts its entries in order: by row, then by column, and each place once."""

from __future__ import annotations

import operator
from typing import Any

import accel
from accel import Array, InputError, primitives, xp

from ._product import Entries

# Rows and entries are counted together in int32, with room for a tile past the end.
MOST_ITEMS = 2**31 - 2**12
Shape = tuple[int, int]


@accel.function
def first_above(values: Array, start: Any, stop: Any, bound: Any) -> Any:
    """The place of the first of some ascending values that exceeds the bound, or `stop`."""
    low, high = int(start), int(stop)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if values[middle] > bound else (middle + 1, high)
    return low


@accel.kernel
def find_rows(indptr: Array, rows: Array) -> None:
    k = accel.global_id(0)
    rows[k] = first_above(indptr, 0, len(indptr), k) - 1


@accel.kernel
def find_disorder(indices: Array, indptr: Array, found: Array) -> None:
    """Columns may fall or repeat only where a row starts."""
    k = accel.global_id(0) + 1
    if indices[k] <= indices[k - 1] and indptr[first_above(indptr, 0, len(indptr), k) - 1] != k:
        accel.atomic_store(found, 0, 1)


@accel.kernel
def make_keys(rows: Array, columns: Array, shift: int, keys: Array) -> None:
    k = accel.global_id(0)
    keys[k] = accel.int64(rows[k]) << shift | accel.int64(columns[k])


@accel.kernel
def mark_new_keys(keys: Array, marks: Array) -> None:
    """Marks where each run of equal keys starts, and the end of the last run."""
    k = accel.global_id(0)
    marks[k] = k == 0 or k == len(keys) or keys[k] != keys[k - 1]


@accel.kernel
def gather(values: Array, places: Array, out: Array) -> None:
    k = accel.global_id(0)
    out[k] = values[places[k]]


@accel.kernel
def find_starts(keys: Array, shift: int, indptr: Array) -> None:
    row = accel.global_id(0)
    indptr[row] = first_above(keys, 0, len(keys), (accel.int64(row) << shift) - 1)


def taken(values: Array, places: Array) -> Array:
    """As `xp.take`, which would wait to check the places."""
    out = xp.empty(len(places), dtype=values.dtype, device=values.backend)
    gather.over(len(out))(values, places, out)
    return out


def rows_of(entries: Entries) -> Array:
    rows = xp.empty_like(entries.indices)
    find_rows.over(len(rows))(entries.indptr, rows)
    return rows


def checked_shape(shape: Any, entries: int = 0) -> Shape:
    try:
        rows, columns = map(operator.index, shape)
    except (TypeError, ValueError):
        raise InputError(f"a shape must be two integers, not {shape!r}") from None
    if min(rows, columns) < 0:
        raise InputError(f"a shape cannot be negative, but it is {(rows, columns)}")
    if max(rows, columns) + entries > MOST_ITEMS:
        raise InputError(
            f"a matrix of {rows:,} by {columns:,} with {entries:,} entries is too large: "
            f"its longer side and its entries together may come to {MOST_ITEMS:,}"
        )
    return rows, columns


def _extent(indices: Array, name: str, count: int, given: int | None) -> int:
    """Checks the rows or the columns of the entries, and gives the matrix's length along them."""
    if indices.shape != (count,):
        raise InputError(f"there are {count:,} values, but their {name}s have the shape {indices.shape}")
    if not count:
        if given is None:
            raise InputError("a matrix with no entries needs shape=")
        return given
    if indices.dtype.kind not in "iu":
        raise InputError(f"{name}s must be integers, not {indices.dtype}")
    least, most = xp.stack([xp.min(indices), xp.max(indices)]).to_numpy().tolist()
    if least < 0 or (given is not None and most >= given):
        bound = "" if least < 0 else f", but there are {given:,} {name}s"
        raise InputError(f"an entry is in {name} {least if least < 0 else most}{bound}")
    return most + 1 if given is None else given


def sorted_keys(rows: Array, columns: Array, shape: Shape) -> tuple[Array, Array]:
    """A key for each entry, in the matrix's order, and where each came from."""
    keys, shift = xp.empty(len(rows), dtype=xp.int64, device=rows.backend), shape[1].bit_length()
    make_keys.over(len(keys))(rows, columns, shift, keys)
    return primitives.sort_by_key(keys, bits=shift + shape[0].bit_length())


def structure(keys: Array, shape: Shape) -> tuple[Array, Array]:
    """The `indices` and `indptr` of sorted keys."""
    indptr, shift = xp.empty(shape[0] + 1, dtype=xp.int32, device=keys.backend), shape[1].bit_length()
    find_starts.over(len(indptr))(keys, shift, indptr)
    return xp.astype(keys & (1 << shift) - 1, xp.int32), indptr


def from_triplets(data: Array, rows: Array, columns: Array, shape: Shape | None) -> tuple[Entries, Shape]:
    count, backend, given = len(data), data.backend, shape or (None, None)
    extents = _extent(rows, "row", count, given[0]), _extent(columns, "column", count, given[1])
    shape = checked_shape(extents, count)
    keys, places = sorted_keys(rows, columns, shape)
    marks = xp.empty(count + 1, dtype=xp.bool, device=backend)
    mark_new_keys.over(count + 1)(keys, marks)
    starts, found = primitives.compact(xp.arange(count + 1, dtype=xp.int32, device=backend), marks)
    starts, values = starts[: int(found)], taken(data, places)
    if len(starts) <= count:
        keys, terms = taken(keys, starts[:-1]), values
        values = xp.empty(len(keys), dtype=data.dtype, device=backend)
        for part in (xp.real, xp.imag) if data.dtype.kind == "c" else (xp.asarray,):
            primitives.reduce_segments(part(terms), starts, out=part(values))
    return Entries(values, *structure(keys, shape)), shape


def from_rows(data: Array, indices: Array, indptr: Array, shape: Shape | None) -> tuple[Entries, Shape]:
    count = len(data)
    if indptr.ndim != 1 or not len(indptr) or indptr.dtype.kind not in "iu":
        raise InputError(f"indptr must be integers along one axis, not {indptr.dtype} of the shape {indptr.shape}")
    if shape and len(indptr) != shape[0] + 1:
        raise InputError(f"for {shape[0]:,} rows indptr must have {shape[0] + 1:,} elements, not {len(indptr):,}")
    if int(indptr[0]) != 0 or int(indptr[-1]) != count or xp.any(indptr[1:] < indptr[:-1]):
        raise InputError(f"indptr must run from 0 to the number of values, {count:,}, and never fall")
    shape = checked_shape((len(indptr) - 1, _extent(indices, "column", count, shape[1] if shape else None)), count)
    # The indices are copied, so that they stay as they were checked.
    entries = Entries(data, xp.astype(indices, xp.int32), xp.astype(indptr, xp.int32))
    disorder = xp.zeros(1, dtype=xp.int32, device=data.backend)
    find_disorder.over(max(count - 1, 0))(entries.indices, entries.indptr, disorder)
    return from_triplets(data, rows_of(entries), entries.indices, shape) if int(disorder[0]) else (entries, shape)
