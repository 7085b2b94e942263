"""What callers pass, checked and put in one form."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array, xp

from .._checks import as_array

# Rows and columns are counted in int32, with room to round up to whole tiles.
MOST_NODES = 2**30


def size_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def checked_shape(shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        sizes = ()
    if len(sizes) not in (2, 3) or min(sizes) < 0:
        raise accel.InputError(f"a shape is (rows, columns) or (items, rows, columns), not {shape!r}")
    if max(sizes) > MOST_NODES:
        raise accel.InputError(f"a matrix of {size_text(sizes)} is past the limit of {MOST_NODES:,} along an axis")
    return sizes


def checked_dense(a: Any) -> NDArray[np.bool_]:
    if hasattr(a, "tocoo"):
        raise accel.InputError("this matrix is sparse: use BitMatrix.from_sparse")
    dense = as_array(a, "the matrix")
    if dense.dtype.kind not in "biufc":
        raise accel.InputError(f"a matrix holds bools or numbers, not {dense.dtype}")
    return dense.astype(bool, copy=False)


def _index_pairs(data: Any, what: str) -> NDArray[Any]:
    if not isinstance(data, Sequence | Array | np.ndarray) and hasattr(data, "__iter__"):
        data = list(data)
    listed = as_array(data, what)
    if listed.shape in ((0,), (0, 2)):
        return np.empty((0, 2), np.int32)
    if listed.ndim != 2 or listed.shape[1] != 2 or listed.dtype.kind not in "iu":
        raise accel.InputError(f"{what} must be integers of shape (n, 2), not {listed.dtype} of shape {listed.shape}")
    return listed


def checked_edges(edges: Any, shape: Any) -> tuple[NDArray[np.int32], tuple[int, ...]]:
    listed = _index_pairs(edges, "the edges")
    if shape is None:
        shape = max(int(listed.max()) + 1, 0) if len(listed) else 0
    sizes = checked_shape((shape, shape) if np.ndim(shape) == 0 else shape)
    if len(sizes) != 2:
        raise accel.InputError(f"edges make one matrix, so the shape cannot be {sizes}")
    if len(outside := np.flatnonzero((listed < 0) | (listed >= sizes))):
        place = outside[0] // 2
        raise accel.InputError(
            f"edge {place}, {tuple(listed[place].tolist())}, is outside a matrix of {size_text(sizes)}"
        )
    return listed.astype(np.int32, copy=False), sizes


def checked_pairs(pairs: Any, left: int, right: int, backend: accel.Backend) -> Array:
    """Pairs that are on the device already are not read back, so their values go unchecked."""
    if isinstance(pairs, Array) and pairs.dtype.kind == "i" and pairs.shape[1:] == (2,):
        # An index that does not fit must stay outside the stack.
        return accel.asarray(xp.clip(pairs, -1, 2**31 - 1) if pairs.dtype.itemsize > 4 else pairs, accel.int32)
    listed = _index_pairs(pairs, "the pairs")
    if len(outside := np.flatnonzero(listed >= (left, right))):
        place = outside[0] // 2
        raise accel.InputError(
            f"pair {place} is {tuple(listed[place].tolist())}, but the stacks hold {left} and {right}"
        )
    return accel.asarray(np.maximum(listed.astype(np.int64), -1), accel.int32, backend)
