"""Data type functions, and inspection."""

from __future__ import annotations

import functools

import numpy as np

from .._arrays.array import Array, device_dtype
from .._base.dtypes import (
    BOOL,
    INT64,
    REAL_FLOATS,
    STANDARD_DTYPES,
    DType,
    DTypeLike,
    array_dtype,
    is_dtype,
    number_kind,
)
from .._copying import duplicate
from .._creation import asarray, default_complex, default_float
from .._runtime.queues import Queue
from .._runtime.selection import available_backends, get_backend
from ._operands import FLOATS, NUMBERS, promote, promote_number, require_array

__all__ = ["__array_namespace_info__", "astype", "can_cast", "isdtype", "result_type"]
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": REAL_FLOATS,
    "complex floating": "c",
    "numeric": NUMBERS,
}
# CuPy's limit, which is the lowest of any backend.
_MOST_AXES = 25


def dtype_of(value: object) -> DType:
    if not (isinstance(value, Array) or is_dtype(value)):
        raise TypeError(f"a dtype or an accel array is needed here, not {value!r}")
    return array_dtype(value.dtype if isinstance(value, Array) else value)


def astype(x: Array, dtype: DTypeLike, /, *, copy: bool = True, device: object = None) -> Array:
    """The values in another dtype. With `copy=False`, x itself if nothing changes."""
    require_array("astype", x)
    if copy and device is None and dtype is not None:
        return duplicate(x, device_dtype(x._backend, dtype))
    if device is not None and x.dtype.kind == "c" and array_dtype(dtype).kind != "c":
        x = asarray(x, dtype)
    return asarray(x, dtype, device, copy or None)


def can_cast(from_: object, to: object, /) -> bool:
    """Whether the standard's promotion of the two gives `to`."""
    source, target = dtype_of(from_), dtype_of(to)
    related = any(source.kind in kinds and target.kind in kinds for kinds in ("b", "iu", FLOATS))
    return related and (
        promote(source, target) == target if source.kind in FLOATS else bool(np.can_cast(source, target))
    )


def isdtype(dtype: DTypeLike, kind: object) -> bool:
    """Whether a dtype is of a kind: a dtype, a name such as "real floating", or any in a tuple of these."""
    if not is_dtype(dtype):
        raise TypeError(f"xp.isdtype takes a dtype, not {dtype!r}")
    if isinstance(kind, tuple):
        return any([isdtype(dtype, each) for each in kind])
    if not isinstance(kind, str):
        return bool(np.dtype(dtype) == dtype_of(kind))
    if kind not in _KINDS:
        raise ValueError(f"there is no kind {kind!r}; there are {', '.join(map(repr, _KINDS))}")
    return np.dtype(dtype).kind in _KINDS[kind]


def result_type(*arrays_and_dtypes: object) -> DType:
    """The dtype that an operation on all of these arrays, dtypes and numbers works in."""
    dtypes = [dtype_of(each) for each in arrays_and_dtypes if number_kind(type(each)) is None]
    if not arrays_and_dtypes:
        raise ValueError("xp.result_type needs at least one array, dtype or number")
    # Floats first: beside one, two integers that have no common dtype need none.
    # Numbers alone get their default dtype, as in NumPy. xarray's `where` asks for that.
    dtype = functools.reduce(promote, sorted(dtypes, key=lambda each: each.kind not in FLOATS) or [BOOL])
    backend = next((each.backend for each in arrays_and_dtypes if isinstance(each, Array)), None)
    for each in arrays_and_dtypes:
        dtype = promote_number(dtype, number_kind(type(each)) or "b", backend)
    return dtype


class __array_namespace_info__:
    """What the namespace can do, and on which devices."""

    def capabilities(self) -> dict[str, bool | int]:
        """What the standard leaves optional."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": _MOST_AXES}

    def default_device(self) -> Queue:
        """The default backend."""
        return get_backend()

    def default_dtypes(self, *, device: object = None) -> dict[str, DType]:
        """The dtypes that arrays get on a backend when none is asked for, by kind."""
        backend = get_backend(device)
        floats = {"real floating": default_float(backend), "complex floating": default_complex(backend)}
        return floats | {"integral": INT64, "indexing": INT64}

    def devices(self) -> tuple[Queue, ...]:
        """The default backend, and then the others that work. Finding those out loads their libraries."""
        backends = [get_backend(), *map(get_backend, available_backends())]
        return tuple({id(backend): backend for backend in backends}.values())

    def dtypes(self, *, device: object = None, kind: str | tuple[str, ...] | None = None) -> dict[str, DType]:
        """The dtypes that a backend has, by name; with `kind`, those that `isdtype` accepts."""
        lacking = "" if get_backend(device).device.supports("float64") else "dD"
        present = (dtype for dtype in STANDARD_DTYPES if dtype.char not in lacking)
        return {dtype.name: dtype for dtype in present if kind is None or isdtype(dtype, kind)}
