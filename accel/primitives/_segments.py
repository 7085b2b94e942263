"""Reductions by segment.

The values are first reduced in blocks of 32, those blocks in blocks again, and so on. A thread then covers any
segment with at most 62 terms from each level, however uneven the segments are, and in the same order on every backend.
"""

from __future__ import annotations

from typing import Any

from .._arrays.allocation import allocate
from .._arrays.array import Array
from .._language.helpers import function
from .._language.intrinsics import Const, global_id, load, unroll
from .._launch.kernel import kernel
from . import _arguments
from ._operations import combine, identity

_BLOCK = 32


@kernel
def reduce_blocks(operation: Const[str], lower: Array, upper: Array, start: Any) -> None:
    block, dtype, total = global_id(0), upper.dtype.type, start
    for k in unroll(range(0, _BLOCK, 4), by=8):
        for value in load(lower, block * _BLOCK + k, 4):
            total = combine(operation, dtype, total, dtype(value))
    upper[block] = total


@function
def _take_ends(operation: Const[str], total: Any, level: Any, base: Any, first: Any, stop: Any) -> Any:
    """Reduces what fills no whole block, and gives the range of the blocks that are left."""
    inner = first + min(-first % _BLOCK, stop - first)
    outer = max(stop // _BLOCK * _BLOCK, inner)
    for k in range(stop - first - (outer - inner)):
        i = first + k if first + k < inner else first + k + outer - inner
        total = combine(operation, total.dtype.type, total, total.dtype.type(level[base + i]))
    return total, inner // _BLOCK, outer // _BLOCK


@function
def _padded(count: Any) -> Any:
    """Each level starts on a boundary."""
    return (count + 15) // 16 * 16


@kernel(unchecked=True)
def reduce_each(operation: Const[str], values: Array, levels: Array, offsets: Array, out: Array, start: Any) -> None:
    segment, count = global_id(0), len(values)
    first = min(max(int(offsets[segment]), 0), count)
    stop = min(max(int(offsets[segment + 1]), first), count)
    total, first, stop = _take_ends(operation, start, values, 0, first, stop)
    base = 0
    while first < stop:
        total, first, stop = _take_ends(operation, total, levels, base, first, stop)
        count //= _BLOCK
        base += _padded(count)
    out[segment] = total


def reduce_segments(values: Array, offsets: Array, operation: str = "sum", *, out: Array | None = None) -> Array:
    """The "sum", "min" or "max" of each `values[offsets[k] : offsets[k + 1]]`, with the same bits on every backend.

    Offsets are clipped to the values. An empty segment gives 0, or the largest or smallest value of the dtype, and
    a NaN wins. The dtype is that of `out`: by default that of the values, or int32 for a narrower one.
    """
    if operation not in ("sum", "min", "max"):
        raise ValueError(f"operation must be 'sum', 'min' or 'max', not {operation!r}")
    _arguments.check_array(values, "values")
    if not len(_arguments.check_array(offsets, "offsets", "iu")):
        raise ValueError("offsets must have one more element than there are segments, and so at least one")
    dtype, kinds = _arguments.sum_dtype(values.dtype), _arguments.sum_kinds(values.dtype)
    out = _arguments.result(out, values.backend, len(offsets) - 1, dtype, kinds)
    backend = _arguments.one_backend("reduce_segments", values=values, offsets=offsets, out=out)
    counts = [count for depth in range(1, 13) if (count := len(values) // _BLOCK**depth)]
    levels, start = allocate(backend, (sum(map(_padded, counts)),), out.dtype), identity(operation, out.dtype)
    lower, base = values, 0
    for count in counts:
        upper = levels[base : base + count]
        reduce_blocks.over(count)(operation, lower, upper, start)
        lower, base = upper, base + _padded(count)
    values, offsets = (_arguments.apart(array, out) for array in (values, offsets))
    reduce_each.over(len(out))(operation, values, levels, offsets, out, start)
    return out
