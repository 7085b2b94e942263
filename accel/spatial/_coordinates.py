"""Arrays of coordinates as the searches take them."""

from __future__ import annotations

from typing import Any

import accel
from accel import Array, Const, xp

# Positions in the sorted arrays are int32, with room to step past the end.
MOST_ROWS = 2**30


def coordinates(data: Any, name: str, widths: tuple[int, ...], backend: Any) -> Array:
    """Rows of float32 or float64. An accel array that is already so is not copied."""
    array = accel.asarray(data, backend=backend)
    if array.ndim != 2 or array.shape[1] not in widths:
        shapes = " or ".join(f"(n, {width})" for width in widths)
        raise accel.InputError(f"{name} must have the shape {shapes}, not {array.shape}")
    if len(array) > MOST_ROWS:
        raise accel.InputError(f"there are {len(array):,} {name}, and the limit is {MOST_ROWS:,}")
    if array.dtype.kind in "iu":
        return xp.astype(array, xp.float64 if array.backend.device.supports("float64") else xp.float32)
    if array.dtype not in (xp.float32, xp.float64):
        raise accel.InputError(f"{name} must be float32 or float64, not {array.dtype}")
    return array


def replacement(data: Any, old: Array, name: str) -> Array:
    """New coordinates for the arrays that were sized for `old`."""
    new = coordinates(data, name, old.shape[1:], old.backend)
    if (new.shape, new.dtype) != (old.shape, old.dtype):
        raise accel.InputError(
            f"the {name} were {len(old):,} rows of {old.dtype}, and these are {len(new):,} of {new.dtype}. "
            "Make a new one for them."
        )
    return new


@accel.function
def as_vector(p: Any, dtype: Const[Any]) -> Any:
    return accel.vec(dtype(x) for x in p)


@accel.function
def within(index: Any, array: Any) -> Any:
    """An index that is known to be in range. Clamping it spares the user's kernel a check in its innermost loop."""
    return max(min(index, len(array) - 1), 0)
