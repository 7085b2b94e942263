"""Checks of what users give, with messages that name the parameter or the cell."""

from __future__ import annotations

import keyword
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel

from .._checks import as_array
from .._checks import choice as choice
from .._checks import number as number
from .._checks import whole as whole

# A cell has four floats in the array of spheres, whose indices must fit in an int32.
MAX_CELLS = 500_000_000
# Ids are int32, and the two highest values report faults.
MAX_IDS = 2**31 - 2

# What each column must be, besides finite.
_POSITIVE, _NOT_NEGATIVE = ("diameter", "mass", "density", "radius", "volume", "area"), ("adherence",)


def new_name(name: Any, what: str, taken: Collection[str]) -> str:
    """Kernels reach fields and substances as attributes."""
    if (
        not (isinstance(name, str) and name.isascii() and name.isidentifier())
        or name[0] == "_"
        or keyword.iskeyword(name)
    ):
        raise accel.InputError(f"the name of a {what} must be a Python name, such as 'oxygen', not {name!r}")
    if name in taken:
        raise accel.InputError(f"the name {name!r} is taken; choose another for this {what}")
    return name


def interval(lo: Any, hi: Any) -> tuple[float, float]:
    low, high = number(lo, "lo"), number(hi, "hi")
    if high <= low:
        raise accel.InputError(f"hi must be above lo, but lo is {lo} and hi is {hi}")
    return low, high


def population(size: int) -> int:
    if size > MAX_CELLS:
        raise accel.InputError(f"{size:,} is more than the limit of {MAX_CELLS:,} cells")
    return size


def ids_used(count: int) -> int:
    if count > MAX_IDS:
        raise accel.InputError(f"more cells have lived in this run than the limit of {MAX_IDS:,}")
    return count


def torus_fits(period: float, cutoff: float) -> None:
    if period < 2 * cutoff:
        raise accel.InputError(
            f"the torus is {period:g} wide, which is less than twice the cutoff of {cutoff:g}: a pair would meet on "
            "both sides. Widen it with lo and hi"
        )


def first_fault(name: str, values: NDArray[Any]) -> tuple[int, str] | None:
    """The first row that the column of this name must not have, and what is wrong with it."""
    good, rule = np.isfinite(values), "finite"
    if name in _POSITIVE:
        good, rule = good & (values > 0), "finite and above 0"
    elif name in _NOT_NEGATIVE:
        good, rule = good & (values >= 0), "finite and at least 0"
    if good.all():
        return None
    row = int(np.argmin(good.reshape(len(good), -1).all(axis=1)))
    return row, f"the {name} is {values[row].tolist()}, but must be {rule}"


def cast_fault(name: str, values: NDArray[Any], dtype: Any) -> tuple[int, str] | None:
    """As `first_fault`, but a value that `dtype` cannot hold is a fault too."""
    if fault := first_fault(name, values):
        return fault
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
    if cast.dtype.kind == "f":
        rows = (first_fault(name, cast) or ())[:1]
    else:
        rows = tuple(np.nonzero(cast != values)[0][:1].tolist())
    return (rows[0], f"the {name} is {values[rows[0]].tolist()}, which {cast.dtype} cannot hold") if rows else None


def array(values: Any, name: str) -> NDArray[Any]:
    found = as_array(values, f"the {name}")
    if found.dtype.kind not in "biuf":
        raise accel.InputError(f"the {name} must be numbers, not {found.dtype.name}")
    return found


def column(values: Any, name: str, shape: tuple[int, ...], dtype: Any, ids: NDArray[Any] | None = None) -> NDArray[Any]:
    """A value for each cell, or one for all, as an array that holds it faithfully."""
    given = array(values, name)
    if given.shape not in (shape, shape[1:], ()) and (given.size or shape[0]):
        raise accel.InputError(f"the {name} must have the shape {shape}, or be one value for all, not {given.shape}")
    given = np.broadcast_to(given, shape) if given.size else given.reshape(shape)
    if fault := cast_fault(name, given, dtype):
        raise accel.InputError(f"cell {fault[0] if ids is None else ids[fault[0]]}: {fault[1]}")
    return given.astype(dtype)
