"""The kernel language's types and promotions, as its documentation states them, and their edge values."""

import math
from typing import NamedTuple


class Type(NamedTuple):
    dtype: str
    kind: str
    bits: int
    weak: bool = False

    @property
    def low(self):
        return -(2 ** (self.bits - 1)) if self.kind == "i" else 0

    @property
    def high(self):
        return self.low + 2**self.bits - 1

    @property
    def loaded(self):
        """The type of an element that was read from an array of this type."""
        return WEAK_INT if self.kind in "iu" and self.bits < 32 else self


BOOL = Type("bool", "b", 8)
INT32, UINT32, INT64 = Type("int32", "i", 32), Type("uint32", "u", 32), Type("int64", "i", 64)
FLOAT32, FLOAT64 = Type("float32", "f", 32), Type("float64", "f", 64)
# The language has one weak integer. The generator has two, by the range that it keeps their values in.
WEAK_INT, WEAK_LONG, WEAK_FLOAT = (type_._replace(weak=True) for type_ in (INT32, INT64, FLOAT64))

STRONG_INTS = tuple(Type(f"{u}int{bits}", u or "i", bits) for bits in (32, 64, 8, 16) for u in ("", "u"))
INTS = (WEAK_INT, *STRONG_INTS, WEAK_LONG)
FLOATS = (FLOAT32, FLOAT64, WEAK_FLOAT)
DTYPES = (*STRONG_INTS, FLOAT32, FLOAT64, BOOL)
ATOMIC_INTS = STRONG_INTS[:4]
NUMBERS = (*INTS, *FLOATS)
TYPES = (*NUMBERS, WEAK_INT, WEAK_LONG, FLOAT32, BOOL)


def absorbed_by(type_):
    """The types that give `type_` when they meet it. A weak integer must also fit it."""
    if type_.kind == "b":
        return (BOOL,)
    if type_.kind == "f":
        return (WEAK_FLOAT, WEAK_INT, WEAK_LONG, *(() if type_.weak else (FLOAT32, type_)), *STRONG_INTS[:5], BOOL)
    held = [other for other in STRONG_INTS if type_.low <= other.low and other.high <= type_.high]
    return (WEAK_INT, *(() if type_.weak else held), WEAK_INT, BOOL)


def edges(type_):
    """Values at which arithmetic tends to go wrong. No float is near the subnormals."""
    if type_.kind == "b":
        return [False, True]
    if type_.kind == "f":
        sizes = [0.0, 1.0, 0.5, 0.1, 1.5, 2.5, 3.0, 127.5, 255.0, 2.0**24, 2.0**31, 2.0**32, 2.0**53, 2.0**63, 2.0**64]
        return [sign * size for size in (*sizes, 1e-6, 3e38, math.inf) for sign in (1, -1)] + [math.nan]
    near_powers = [2**power + step for power in (7, 8, 15, 16, 24, 31, 32, 53, 63) for step in (-1, 0, 1)]
    values = [0, 1, 2, 3, 4, 7, 10, -1, -2, -3, -8, type_.low, type_.low + 1, type_.high - 1, type_.high] * 2
    return [value for value in (*values, *near_powers) if type_.low <= value <= type_.high]
