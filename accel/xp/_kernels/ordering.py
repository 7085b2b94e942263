"""Running totals, sorting and searching, on the primitives' scan and radix sort."""

from __future__ import annotations

import functools
from typing import Any

from ..._arrays import views
from ..._arrays.allocation import allocate
from ..._arrays.array import Array
from ..._base.dtypes import INT32, INT64
from ..._copying import converted, dense, duplicate, is_small, reshaped
from ..._language.helpers import function
from ..._language.intrinsics import Const, global_id, subgroup_sum, unroll
from ..._launch.kernel import kernel
from ...primitives import _limits, _scan, _sort
from ...primitives._arguments import position_dtype
from ...primitives._compaction import keep_flagged
from ...primitives._radix import Pairs
from .._manipulation import moveaxis
from .._operands import SHORT_ROW, has_short_rows
from .._shortcuts import repeatable
from . import moving

# With this many columns, a thread for each keeps a GPU busy.
_MANY_COLUMNS = 1 << 13


def _complex_products(x: Array, axis: int) -> Array:
    """The scan takes only real numbers. Each step here doubles how far back an element's product reaches."""
    x, reach = duplicate(x, x.dtype), 1
    while reach < x.shape[axis]:
        later = views.along(x, axis, reach, None)
        later *= views.along(x, axis, None, -reach)
        reach *= 2
    return x


def cumulative(operation: str, x: Array, *, axis: int) -> Array:
    if x._dtype.kind == "c":
        if operation == "product":
            return _complex_products(x, axis)
        sums = cumulative(operation, views.pairs(x), axis=axis)
        return reshaped(sums.view(x.dtype), x.shape)
    length = x._shape[axis]
    if x.size == length and not is_small(length):
        out = allocate(x._backend, x._shape, x._dtype)
        _scan.scan(reshaped(x, (length,)), views.flat(out), operation, inclusive=True)
        return out
    how = _scan.Scan(operation, x._dtype.type, True, False)
    if axis == 0 and x.size // length >= _MANY_COLUMNS and not _scan.needs_groups(how, length, x._backend):
        out = allocate(x.backend, x.shape, x.dtype)
        source, target = (reshaped(each, (length, x.size // length)).T for each in (x, out))
        _scan.scan_by_kernels(how, source, target, together=False)
        return out
    last = axis == len(x._shape) - 1
    lines = dense(x if last else moveaxis(x, axis, -1))
    out = allocate(x._backend, lines._shape, x._dtype)
    source, target = (reshaped(each, (x.size // length, length)) for each in (lines, out))
    _scan.scan(source, target, operation, inclusive=True)
    return out if last else dense(moveaxis(out, -1, axis))


cumulative_sum, cumulative_prod = functools.partial(cumulative, "sum"), functools.partial(cumulative, "product")


def _sorted_pairs(keys: Array, values: Array | None, bits: int | None = None) -> Pairs:
    target = Pairs(*(allocate(keys.backend, keys.shape, dtype) for dtype in (keys.dtype, position_dtype(keys.size))))
    _sort.sort(Pairs(keys, values), target, _sort.Order(bits))
    return target


def _order(x: Array) -> Array:
    """The flat positions that sort each row: all are sorted together, and then stably by their row."""
    length = x.shape[-1]
    order: Any = _sorted_pairs(views.flat(dense(x)), None).values
    if x.size > length:
        order = _sorted_pairs(order // length, order, (x.size // length - 1).bit_length()).values
    return converted(order, INT64)


@function
def _precedes(a: Any, b: Any) -> Any:
    return a < b or (b != b and a == a)


@kernel
def rank_in_rows(places: Const[bool], lanes: Const[int], x: Array, out: Array) -> None:
    """Each element goes behind those of its row that are smaller, or equal and earlier.

    One thread counts them, or else the `lanes` of a subgroup.
    """
    (rows, length), (element, lane) = x.shape, divmod(global_id(0), lanes)
    # The clamps change no index, but let the compiler prove them in range.
    row, place = min(element // length, rows - 1), element % length
    own, rank = x[row, place], 0
    for k in unroll(range(lane, length, lanes), by=8):
        other = x[row, k]
        rank += not _precedes(own, other) if k < place else _precedes(other, own)
    # As an int32 the sum needs no check for overflow.
    total = subgroup_sum(INT32.type(rank)) if lanes > 1 else rank
    if lane == 0:
        out[row, max(min(total, length - 1), 0)] = place if places else own


def _ranked(x: Array, places: bool) -> Array:
    out = allocate(x.backend, x.shape, INT64 if places else x.dtype)
    length, device = x.shape[-1], x.backend.device
    # A few long rows would leave most of a GPU idle, with a thread for each element.
    is_shared = device.supports("subgroups") and length > SHORT_ROW and x.size <= 32 * device.compute_units
    lanes, group = (32, 32) if is_shared else (1, min(64, device.max_group_size))
    count = x.size // length
    whole = [reshaped(each, (count, length)) for each in (dense(x), out)]
    # A comparison is about four operations.
    step = max(1, _limits.most_operations(x.backend) // (4 * length * length))
    for first in range(0, count, step):
        rows = whole if step >= count else [views.along(each, 0, first, first + step) for each in whole]
        rank_in_rows.over(rows[0].size * lanes, group=group)(places, lanes, *rows)
    return out


def argsort(x: Array) -> Array:
    if has_short_rows(x):
        return _ranked(x, places=True)
    order = _order(x)
    if x.size > x.shape[-1]:
        order %= x.shape[-1]
    return reshaped(order, x.shape)


def sort(x: Array) -> Array:
    if has_short_rows(x):
        return _ranked(x, places=False)
    x = dense(x)
    if x.size > x.shape[-1] or is_small(x.size):
        return reshaped(moving.gather(views.flat(x), _order(x), axis=0), x.shape)
    out = allocate(x.backend, x.shape, x.dtype)
    _sort.sort(Pairs(views.flat(x), None), Pairs(views.flat(out), None), _sort.Order())
    return out


@kernel
def list_flagged(counts: Array, out: Array) -> None:
    i = global_id(0)
    if counts[i] < counts[i + 1]:
        out[counts[i]] = i


@repeatable
def _counts_before(flags: Array) -> Array:
    """How many flags are set before each element, and last how many are set in all."""
    counts = allocate(flags.backend, (flags.size + 1,), position_dtype(flags.size))
    _scan.scan(views.flat(dense(flags)), counts, counting=True)
    return counts


def nonzero(flags: Array) -> Array:
    counts = _counts_before(flags)
    out = allocate(flags.backend, (int(counts[-1, ...]),), INT64)
    list_flagged.over(flags.size)(counts, out)
    return out


@repeatable
def _kept(x: Array, counts: Array, room: int) -> Array:
    out = allocate(x.backend, (room,), x.dtype)
    keep_flagged.over(x.size)(views.words(views.flat(dense(x))), counts, views.words(out))
    return out


def masked(x: Array, mask: Array) -> Array:
    """`x[mask]` for real numbers and a mask of their shape, without a list of places."""
    counts = _counts_before(mask)
    if not is_small(x.size):
        return _kept(x, counts, int(counts[-1, ...]))
    # The result gets room for every element, so that the launch need not wait for the count.
    return views.along(_kept(x, counts, x.size), 0, None, int(counts[-1, ...]))


@kernel
def bisect(ordered: Array, values: Array, out: Array, right: bool) -> None:
    i = global_id(0)
    low, high = 0, len(ordered)
    while low < high:
        middle = low + (high - low) // 2
        if not _precedes(values[i], ordered[middle]) if right else _precedes(ordered[middle], values[i]):
            low = middle + 1
        else:
            high = middle
    out[i] = low


def searchsorted(ordered: Array, values: Array, *, side: str) -> Array:
    out = allocate(ordered.backend, values.shape, INT64)
    bisect.over(out.size)(views.loose(ordered), views.flat(dense(values)), views.flat(out), side == "right")
    return out
