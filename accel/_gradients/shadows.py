"""The derivatives of the active storages, in one sweep over the tape.

A shadow has its storage's layout. A complex number's is the derivatives by its two parts, and a half float's a float32.
"""

from __future__ import annotations

from .. import xp
from .._arrays import views
from .._arrays.array import Array
from .._base.dtypes import BOOL, INT64, computing_dtype, part_dtype
from .._base.layout import Shape
from .._copying import assign, converted, dense, duplicate, filled, reshaped
from .._language.intrinsics import atomic_add, global_id
from .._launch.kernel import kernel
from .storages import Storage, View, may_repeat, stand_in, unbroadcast


@kernel
def add_at(target: Array, places: Array, values: Array) -> None:
    i = global_id(0)
    atomic_add(target, places[i], values[i])


def flat(x: Array) -> Array:
    return views.flat(dense(x))


def zeros(like: Array, shape: Shape | None = None) -> Array:
    return filled(like._backend, like._shape if shape is None else shape, computing_dtype(like._dtype).type(0))


def summed_to(value: Array, shape: Shape) -> Array:
    """The transpose of broadcasting."""
    if value._shape == shape:
        return value
    padded = (1,) * (value.ndim - len(shape)) + shape
    axes = tuple(axis for axis, extent in enumerate(padded) if extent != value._shape[axis])
    return reshaped(xp.sum(value, axis=axes) if axes else value, shape)


class Shadows:
    def __init__(self) -> None:
        self._bases: dict[Storage, Array] = {}
        self._views: dict[Storage, dict[View, Array]] = {}

    def __contains__(self, storage: Storage) -> bool:
        """One that has no shadow has a derivative of zero."""
        return storage in self._bases

    def of(self, view: View, will_be_filled: bool = False) -> Array:
        if (base := self._bases.get(view.storage)) is None:
            part, self._views[view.storage] = part_dtype(view.dtype), {}
            base = self._bases[view.storage] = stand_in(view.storage, part, computing_dtype(part))
            if not will_be_filled:
                assign(base, 0)
        if view not in (made := self._views[view.storage]):
            made[view] = view.over(base, computing_dtype(view.dtype))
        return made[view]

    def reached(self, view: View) -> Array:
        """Which of its elements have been given a derivative. One that is zero by chance counts too."""
        assign(marks := stand_in(view.storage, view.dtype, BOOL), False)
        for each in self._views.get(view.storage, ()):
            # A part of a complex array counts in other units, and is taken to reach all of it.
            assign(unbroadcast(each.over(marks, BOOL)) if each.dtype == view.dtype else marks, True)
        return view.over(marks, BOOL)

    def drop(self, storage: Storage) -> None:
        self._bases.pop(storage, None)
        self._views.pop(storage, None)

    def take(self, view: View, is_last: bool) -> Array:
        """The shadow's values, which the caller may change. It is left zero, unless it will not be looked at again."""
        if view.storage not in self:
            return zeros(view.hollow())
        shadow = self.of(view)
        if view.is_whole:
            self.drop(view.storage)
        if is_last or view.is_whole:
            return shadow
        values = duplicate(shadow, shadow._dtype)
        assign(shadow, 0)
        return values

    def put(self, view: View, value: Array) -> None:
        shadow = self.of(view, will_be_filled=view.is_whole)
        assign(shadow, xp.real(value) if value._dtype.kind == "c" != shadow._dtype.kind else value)

    def add(self, view: View, value: Array) -> None:
        """`value` has the view's shape, or one that this broadcasts to."""
        if 0 in view.shape:
            return
        value = xp.real(value) if value._dtype.kind == "c" != view.dtype.kind else value
        if view.is_whole and view.storage not in self:
            return self.put(view, summed_to(value, view.shape))
        shadow = unbroadcast(self.of(view))
        value = converted(summed_to(value, shadow._shape), shadow._dtype)
        if shadow._contiguous or not may_repeat(shadow._shape, shadow._strides):
            shadow += value
            return
        count = (
            shadow._offset
            + sum(max(0, step * (n - 1)) for n, step in zip(shadow._shape, shadow._strides, strict=True))
            + 1
        )
        places = xp.arange(count, dtype=INT64, device=shadow._backend)
        places = flat(places._like(shadow._offset, shadow._shape, shadow._strides))
        add_at.over(value.size)(shadow._like(0, (count,), (1,)), places, flat(value))
