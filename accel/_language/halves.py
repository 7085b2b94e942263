"""Conversions between float32 and the bits of float16 and bfloat16, for a target that has no instruction for them.

None computes on a subnormal float32, which a device may flush to zero.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .helpers import function
from .intrinsics import bitcast

uint32: Any = np.uint32
float32: Any = np.float32

_INFINITY = 0x7F800000
# float32 has 13 more bits of fraction than float16, and its exponent's bias is larger by 112.
_REBIAS = 112 << 23
# The float32 bits of float16's smallest normal number, and of the least number that rounds to its infinity.
_LEAST_NORMAL, _OVERFLOW = 0x38800000, 0x477FF000
# The bits of a float64's fraction below its first twelve.
_TAIL = 2**40 - 1


def half_bits(value: Any, dtype: Any) -> Any:
    """An intrinsic: the uint16 that an array of this dtype would hold for a number."""


@function
def from_float16(word: Any) -> Any:
    size, sign = uint32(word) & 0x7FFF, (uint32(word) & 0x8000) << 16
    normal = (size << 13) + (2 * _REBIAS if size >= 0x7C00 else _REBIAS)
    # A subnormal is its fraction times 2**-24, which is the spacing of the floats just above 0.5.
    subnormal = bitcast(bitcast(size | 0x3F000000, float32) - 0.5, uint32)
    return bitcast((subnormal if size < 0x400 else normal) | sign, float32)


@function
def to_float16(value: Any) -> Any:
    bits = bitcast(value, uint32)
    size = bits & 0x7FFFFFFF
    normal = size - _REBIAS + 0xFFF + (size >> 13 & 1) >> 13
    # This sum rounds to a multiple of 2**-24.
    subnormal = bitcast(bitcast(size, float32) + 0.5, uint32) - 0x3F000000
    finite = subnormal if size < _LEAST_NORMAL else normal
    special = uint32(0x7E00) if size > _INFINITY else uint32(0x7C00)
    return (special if size >= _OVERFLOW else finite) | bits >> 16 & 0x8000


@function
def from_bfloat16(word: Any) -> Any:
    return bitcast(uint32(word) << 16, float32)


@function
def to_bfloat16(value: Any) -> Any:
    bits = bitcast(value, uint32)
    # Rounding could carry a NaN's fraction into its exponent.
    quiet, nearest = bits | 0x400000, bits + 0x7FFF + (bits >> 16 & 1)
    return (quiet if bits & 0x7FFFFFFF > _INFINITY else nearest) >> 16


@function
def rounded_to_odd(value: Any) -> Any:
    """A float32 that rounds to the same half float as this float64 does. The nearest might have become a tie."""
    bits = bitcast(value, np.uint64)
    return float32(bitcast((bits | (bits & _TAIL) + _TAIL) >> 40 << 40, np.float64))


@function
def next_half(dtype: Any, start: Any, goal: Any) -> Any:
    """`nextafter`, among the numbers of a half dtype."""
    if start == goal or start != start or goal != goal:
        return start if start != start else goal
    if start == 0:
        return bitcast(half_bits(goal, dtype) & 0x8000 | 1, dtype)
    return bitcast(half_bits(start, dtype) + (1 if (start < goal) == (start > 0) else -1), dtype)
