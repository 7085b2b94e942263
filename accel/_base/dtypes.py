"""The element types of arrays and kernels. They are NumPy's own, so either spelling works anywhere."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
HostArray: TypeAlias = np.ndarray[Any, DType]

BOOL: DType = np.dtype("bool")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
UINT32: DType = np.dtype("uint32")
UINT64: DType = np.dtype("uint64")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
COMPLEX64: DType = np.dtype("complex64")
COMPLEX128: DType = np.dtype("complex128")

_INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
SUPPORTED: dict[DType, DType] = {dtype: dtype for dtype in (BOOL, *_INTEGERS, FLOAT32, FLOAT64)}
# Arrays may also be complex. Kernels and backends see such an array as pairs of floats.
ARRAY_DTYPES: dict[DType, DType] = SUPPORTED | {COMPLEX64: COMPLEX64, COMPLEX128: COMPLEX128}
LIMITS: dict[DType, tuple[int, int]] = {dtype: (np.iinfo(dtype).min, np.iinfo(dtype).max) for dtype in _INTEGERS}
# A longer running sum of float32 that adds term by term is kept in float64. Else the total would absorb its terms.
LONGEST_SINGLE_SCAN = 1024


def array_dtype(value: Any) -> DType:
    """The dtype of arrays that `value` names, in the machine's byte order."""
    dtype = np.dtype(value)
    found = ARRAY_DTYPES.get(dtype if dtype.isnative else dtype.newbyteorder("="))
    if found is None:
        raise TypeError(f"accel has no dtype {dtype}; it has {', '.join(map(str, ARRAY_DTYPES))}")
    return found


def as_dtype(value: Any) -> DType:
    """The same, for a number in a kernel."""
    dtype = array_dtype(value)
    if dtype.kind == "c":
        raise TypeError(f"a kernel has no {dtype}: keep the two parts as {part_dtype(dtype)}")
    return dtype


def part_dtype(dtype: DType) -> DType:
    """The float of which a complex dtype is a pair. Any other dtype is its own."""
    return dtype if dtype.kind != "c" else FLOAT32 if dtype.itemsize == 8 else FLOAT64


def is_dtype(value: Any) -> bool:
    return isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic))


def fits(value: int, dtype: DType) -> bool:
    low, high = LIMITS[dtype]
    return low <= value <= high


def wrap(value: int, dtype: DType) -> int:
    low, high = LIMITS[dtype]
    return (value - low) % (high - low + 1) + low


def unsigned(dtype: DType) -> DType:
    """The unsigned integer of the same size."""
    return np.dtype(f"u{dtype.itemsize}")
