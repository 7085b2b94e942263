"""The kernels of one pass of a radix sort: count each span's digits, and, after a scan of the counts, move its keys."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._arrays.array import Array
from .._language.helpers import function
from .._language.intrinsics import (
    Const,
    atomic_add,
    atomic_or,
    barrier,
    global_id,
    group_id,
    group_size,
    local_id,
    popcount,
    private,
    shared,
    shuffle,
    subgroup_all,
    subgroup_barrier,
    unroll,
)
from .._language.vectors import vec
from .._launch.kernel import kernel
from ._operations import span_end, subgroup_scan

_int32: Any = np.int32
_uint16: Any = np.uint16
_uint32: Any = np.uint32

# The widest digit. A group has a thread for each value of a digit, so a smaller group takes narrower ones.
DIGIT_BITS = 8
DIGITS = 1 << DIGIT_BITS


def counter_bytes(threads: int) -> int:
    """The shared memory that `move` needs beside its tile, with a word for each thread where shuffles are emulated."""
    return (6 * (threads // 32) + 8 + 4) * threads + 256


class Digit(NamedTuple):
    """Some bits of a key. Keys come as unsigned integers, and `kind` says what they are."""

    kind: Const[str]
    shift: int
    mask: int
    # `mask` for a descending sort, and else 0.
    flip: int

    @function
    def of(self, key: Any, dtype: Const[Any]) -> Any:
        return (_int32(self._rank(key, dtype) >> self.shift) & self.mask) ^ self.flip

    @function
    def _rank(self, key: Any, dtype: Const[Any]) -> Any:
        """An unsigned integer that is ordered as the key is."""
        sign = dtype(1 << (np.iinfo(dtype).bits - 1))
        if self.kind == "i":
            return key ^ sign
        if self.kind != "f":
            return key
        # The two zeros are equal, and NaNs come last.
        size, infinity = key & ~sign, dtype(0x7F800000 if np.iinfo(dtype).bits == 32 else 0x7FF << 52)
        return ~dtype(0) if size > infinity else sign - size if key & sign else sign + size


class Pairs(NamedTuple):
    keys: Array
    # None if there are only keys.
    values: Any

    def each(self, change: Callable[[Array], Array]) -> Pairs:
        return Pairs(change(self.keys), None if self.values is None else change(self.values))


@kernel
def count_serially(digit: Digit, keys: Array, counts: Array, span: int) -> None:
    part = global_id(0)
    seen = private(DIGITS, counts.dtype)
    for d in range(DIGITS):
        seen[d] = 0
    for i in range(part * span, span_end(part, span, len(keys))):
        seen[digit.of(keys[i], keys.dtype.type)] += 1
    for d in range(DIGITS):
        counts[d, part] = seen[d]


@kernel
def move_serially(digit: Digit, source: Pairs, target: Pairs, starts: Array, span: int, numbering: bool) -> None:
    """With `numbering`, each key's value is its position."""
    part = global_id(0)
    free = private(DIGITS, starts.dtype)
    for d in range(DIGITS):
        free[d] = starts[d, part]
    for i in range(part * span, span_end(part, span, len(source.keys))):
        key = source.keys[i]
        d = digit.of(key, source.keys.dtype.type)
        target.keys[free[d]] = key
        if target.values is not None:
            target.values[free[d]] = target.values.dtype.type(i) if numbering else source.values[i]
        free[d] += 1


@kernel
def count(digit: Digit, keys: Array, counts: Array, items: Const[int]) -> None:
    thread, threads, tile = local_id(0), group_size(0), group_id(0)
    seen, first = shared(threads, _int32), tile * items * threads + thread
    # All loads are under way before the first is needed.
    batch = [keys[min(first + k * threads, len(keys) - 1)] for k in range(items)]
    seen[thread] = 0
    barrier()
    for k, key in enumerate(batch):
        if first + k * threads < len(keys):
            atomic_add(seen, digit.of(key, keys.dtype.type), 1)
    barrier()
    counts[thread, tile] = seen[thread]


@function
def _rank_in_subgroup(d: Any, seen: Any, lanes: Any, lane: Any) -> Any:
    """The digit, and above it how many keys of that digit the subgroup has met before, which `seen` counts.

    Each lane sets its bit in its digit's word of `lanes`. If all have one digit, they would queue for that word.
    """
    all_alike = subgroup_all(d == shuffle(d, 0))
    if not all_alike:
        atomic_or(lanes, d, _uint32(1) << lane)
    subgroup_barrier()
    alike = ~_uint32(0) if all_alike else lanes[d]
    rank = _int32(seen[d]) + _int32(popcount(alike & ((_uint32(1) << lane) - 1)))
    subgroup_barrier()
    if alike >> lane == 1:
        seen[d], lanes[d] = rank + 1, 0
    subgroup_barrier()
    return rank << DIGIT_BITS | d


@function
def _every_32nd(array: Any, first: Any, items: Const[int]) -> Any:
    """The last element stands in for any past the end. Most threads have none, and need work out only one address."""
    if len(array) - first > 32 * (items - 1):
        found = vec(array[first + 32 * k] for k in range(items))
    else:
        found = vec(array[min(first + 32 * k, len(array) - 1)] for k in range(items))
    return found


@function
def _store(digit: Digit, keys: Any, values: Any, place: Any, leaps: Any, target: Pairs) -> None:
    """Moves a key and its value from their place in the sorted tile to the result."""
    key = keys[place]
    to = leaps[digit.of(key, keys.dtype.type)] + place
    target.keys[to] = key
    if target.values is not None:
        target.values[to] = values[place]


@kernel(unchecked=True)
def move(digit: Digit, source: Pairs, target: Pairs, starts: Array, numbering: bool, items: Const[int]) -> None:
    """A group sorts its tile in shared memory first, so that neighbouring threads write to neighbouring places.

    It takes only one tile: neighbouring tiles then run at one time, and complete each other's cache lines.
    """
    threads, subgroups = group_size(0), group_size(0) // 32
    thread, start, dtype = local_id(0), group_id(0) * items * threads, source.keys.dtype.type
    lane, subgroup, length = thread % 32, thread // 32, len(source.keys)
    seen, partial = shared((subgroups, threads), _uint16), shared(subgroups, _int32)
    # From a key's place in the sorted tile to its place in the result.
    leaps = shared(threads, starts.dtype)
    tile_keys = shared(threads * items, dtype)
    tile_values: Any = None if target.values is None else shared(threads * items, target.values.dtype)
    lanes, free = shared((subgroups, threads), _uint32), starts[thread, group_id(0)]
    first = start + subgroup * 32 * items + lane
    keys = _every_32nd(source.keys, first, items)
    for k in unroll(range(subgroups)):
        seen[subgroup, 32 * k + lane] = lanes[subgroup, 32 * k + lane] = 0
    subgroup_barrier()
    # A test for each key would make its load wait for the one before, so only the last tile has any.
    digits, is_full = vec(digit.of(key, dtype) for key in keys), length - start >= items * threads
    if not is_full:
        # What lies past the end takes the last digit, and so the last places.
        digits = vec(digits[k] if first + 32 * k < length else _int32(threads - 1) for k in range(items))
    ranks = [_rank_in_subgroup(d, seen[subgroup], lanes[subgroup], lane) for d in digits]
    barrier()
    counts = [_int32(seen[k, thread]) for k in range(subgroups)]
    total = sum(counts)
    through = subgroup_scan("sum", _int32, total, lane)
    if lane == 31:
        partial[subgroup] = through
    barrier()
    place = through - total + sum(partial[k] if k < subgroup else 0 for k in range(subgroups))
    leaps[thread] = free - place
    for k in unroll(range(subgroups)):
        seen[k, thread] = place
        place += counts[k]
    barrier()
    places = [seen[subgroup, rank & DIGITS - 1] + (rank >> DIGIT_BITS) for rank in ranks]
    for place, key in zip(places, keys, strict=True):
        tile_keys[place] = key
    if target.values is not None:
        values = vec(target.values.dtype.type(first + 32 * k) for k in range(items))
        if not numbering:
            values = _every_32nd(source.values, first, items)
        for place, value in zip(places, values, strict=True):
            tile_values[place] = value
    barrier()
    if is_full:
        for k in unroll(range(items)):
            _store(digit, tile_keys, tile_values, k * threads + thread, leaps, target)
    else:
        for place in range(thread, length - start, threads):
            _store(digit, tile_keys, tile_values, place, leaps, target)
