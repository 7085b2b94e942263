"""What the generated kernels call. A running total is a tuple: a number, and for a search also its place."""

from __future__ import annotations

import math
from typing import Any

from .._language.elementwise import apply
from .._language.helpers import function
from .._language.intrinsics import Const, barrier, group_size, local_id, shuffle, unroll


@function
def power(x: Any, exponent: Const[float]) -> Any:
    """For a small multiple of a half, other than 0."""
    if exponent % 1:
        # Unlike a square root, a power is positive at minus infinity and at -0.0.
        x = abs(math.sqrt(abs(x) if x == -math.inf else x))
    if exponent < 0:
        x = 1 / x
    result = x
    for _ in unroll(range(1, int(abs(exponent) * (2 if exponent % 1 else 1)))):
        result *= x
    return result


@function
def join(name: Const[str], a: Any, b: Any) -> Any:
    """`name` is an elementwise function, or the comparison by which a search finds the better number."""
    if len(a) == 1:
        return (apply(name, a[0], b[0]),)
    (x, i), (y, j) = a, b
    tie = (x == y) | ((x != x) & (y != y))
    wins = (tie & (i < j)) | ((not tie) & (apply(name, x, y) | (x != x)))
    return apply("where", wins, x, y), apply("where", wins, i, j)


@function
def _get(slots: Any, place: Any) -> Any:
    return tuple([each.dtype.type(each[place]) for each in slots])


@function
def _put(slots: Any, place: Any, total: Any) -> None:
    for each, number in zip(slots, total, strict=True):
        each[place] = number


@function
def total_by_halves(name: Const[str], total: Any, slots: Any) -> Any:
    """The total of a group, in each of its threads. There is a slot for each thread."""
    thread = local_id(0)
    _put(slots, thread, total)
    for half in (128, 64, 32, 16, 8, 4, 2, 1):
        if half < group_size(0):
            barrier()
            if thread < half:
                _put(slots, thread, join(name, _get(slots, thread), _get(slots, thread + half)))
    barrier()
    return _get(slots, 0)


@function
def total_by_shuffles(name: Const[str], total: Any, slots: Any) -> Any:
    """The same, with a slot for each 32 threads."""
    thread = local_id(0)
    for distance in (16, 8, 4, 2, 1):
        total = join(name, total, shuffle(total, thread ^ distance))
    if group_size(0) == 32:
        # The threads could differ in the sign of a zero.
        return shuffle(total, 0)
    if thread % 32 == 0:
        _put(slots, thread // 32, total)
    barrier()
    total = _get(slots, 0)
    for k in unroll(range(1, group_size(0) // 32)):
        total = join(name, total, _get(slots, k))
    return total
