"""Checks on the arguments that users give. Each returns the value in one form, or raises InputError."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel

_LARGEST = 2**63 - 1


def whole(value: Any, what: str, least: int = 0, most: int = _LARGEST) -> int:
    try:
        found = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        found = None
    if found is None or not least <= found <= most:
        is_open = most == _LARGEST and (found or 0) <= most
        limits = f"at least {least:,}" if is_open else f"from {least:,} to {most:,}"
        raise accel.InputError(f"{what} must be a whole number, {limits}, not {value!r}")
    return found


def number(value: Any, what: str, *, above: float | None = None, least: float | None = None) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not _is_finite(value):
        raise accel.InputError(f"{what} must be a finite number, not {value!r}")
    found = float(value)
    if above is not None and found <= above:
        raise accel.InputError(f"{what} must be above {above}, not {value!r}")
    if least is not None and found < least:
        raise accel.InputError(f"{what} must be at least {least}, not {value!r}")
    return found


def _is_finite(value: Any) -> bool:
    try:
        return math.isfinite(value)
    except OverflowError:
        return False


def choice(value: Any, what: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise accel.InputError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return str(value)


def as_array(values: Any, what: str) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except ValueError:
        raise accel.InputError(f"the rows of {what} must all have one length") from None


def float_dtype(dtype: Any, backend: accel.Backend) -> np.dtype[Any]:
    """None is the widest that the device has."""
    is_wide = backend.device.supports("float64")
    try:
        found: Any = np.dtype(("float64" if is_wide else "float32") if dtype is None else dtype)
    except (TypeError, ValueError):
        found = None
    if found is None or found not in (np.float32, np.float64):
        raise accel.InputError(f"dtype must be float32 or float64, not {dtype!r}")
    if found == np.float64 and not is_wide:
        raise accel.InputError(f"{backend.device.name} has no float64: ask for float32, or choose another backend")
    checked: np.dtype[Any] = found
    return checked
