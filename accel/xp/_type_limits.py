"""The limits of dtypes."""

from __future__ import annotations

from dataclasses import dataclass

from .._base.dtypes import LIMITS, DType, float_limits, part_dtype
from ._data_types import dtype_of

__all__ = ["finfo", "iinfo"]


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: object, /) -> FloatInfo:
    """The limits of a floating-point dtype, or of a complex one's parts."""
    dtype = part_dtype(dtype_of(type))
    facts = float_limits(dtype)
    return FloatInfo(facts.bits, float(facts.eps), float(facts.max), float(facts.min), float(facts.tiny), dtype)


def iinfo(type: object, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    if (dtype := dtype_of(type)) not in LIMITS:
        raise ValueError(f"xp.iinfo takes an integer dtype, not {dtype}")
    return IntegerInfo(8 * dtype.itemsize, LIMITS[dtype][1], LIMITS[dtype][0], dtype)
