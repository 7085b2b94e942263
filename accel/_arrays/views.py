"""Other ways to look at an array's memory. None of these copies."""

from __future__ import annotations

from collections.abc import Sequence

from .._base import layout
from .._base.dtypes import part_dtype, unsigned
from .._base.layout import Shape
from .array import Array, Writes


def broadcast(x: Array, shape: Shape) -> Array:
    return x if x._shape == shape else x._like(x._offset, shape, layout.broadcast_strides(x._shape, x._strides, shape))


def permuted(x: Array, axes: Sequence[int]) -> Array:
    return x._like(x._offset, tuple(x._shape[axis] for axis in axes), tuple(x._strides[axis] for axis in axes))


def along(x: Array, axis: int, start: int | None, stop: int | None, step: int | None = None) -> Array:
    """A slice of one axis."""
    return x._view((*(slice(None),) * axis, slice(start, stop, step)))


def pairs(x: Array) -> Array:
    """A complex array as floats, with a new last axis of two. Any other array is itself."""
    if x._dtype.kind != "c":
        return x
    return x._like(2 * x._offset, (*x._shape, 2), (*(2 * step for step in x._strides), 1), part_dtype(x._dtype))


def part(x: Array, which: int) -> Array:
    """The real (0) or imaginary (1) part of a complex array."""
    return x._like(2 * x._offset + which, x._shape, tuple(2 * step for step in x._strides), part_dtype(x._dtype))


def words(x: Array) -> Array:
    """The bits as unsigned integers, so that one kernel moves every dtype of a size."""
    x = pairs(x)
    return x._like(x._offset, x._shape, x._strides, unsigned(x._dtype))


def flat(x: Array) -> Array:
    """A contiguous array as one row."""
    if len(x._shape) == 1:
        return x
    if x._flat is None:
        x._flat = x._like(x._offset, (x.size,), (1,))
    return x._flat


def loose(x: Array) -> Array:
    """A view that kernels take for strided even if it is not, so that one compilation serves every layout.

    For the same reason they take it for writable, so call `begin_write` on an array that is to be written.
    """
    view = x._like(x._offset, x._shape, x._strides)
    view._kind = view._kind._replace(is_dense=False, writes=Writes.FREE).interned()
    return view
