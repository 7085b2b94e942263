"""Differentiated numbers. Each is a 0-d array, which must behave as Python's number would in `xp` and in a launch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._arrays import views
from .._arrays.array import Array
from .._base.dtypes import COMPLEX64, part_dtype
from .._copying import converted
from .._language.source import Annotation
from ..xp._operands import promote
from .constants import WEAK, is_weak
from .refusals import is_float


class Number(float):
    """What a kernel is given for a 0-d array."""

    array: Array

    @staticmethod
    def of(value: float, array: Array) -> Number:
        number = Number(value)
        number.array = array
        return number

    @property
    def real(self) -> Number:
        """A complex parameter takes its argument apart, and float's own would give a constant."""
        return self


class _Complex(complex):
    array: Array

    @property
    def real(self) -> Number:
        return Number.of(super().real, views.part(self.array, 0))

    @property
    def imag(self) -> Number:
        return Number.of(super().imag, views.part(self.array, 1))


def for_kernel(value_of: Callable[[Array], complex], value: Any, annotation: Annotation, name: str) -> Any:
    """A launch's argument. PyTorch and JAX have no numbers, so any 0-d array serves for a parameter that wants one."""
    wants_number = annotation.kind in ("float", "complex", "dtype")
    if not (is_float(value) and not value._shape and (wants_number or (is_weak(value) and annotation.kind != "array"))):
        return value
    if isinstance(plain := value_of(value), float):
        return Number.of(plain, value)
    (number := _Complex(plain)).array = value
    return number


def applied(apply: Callable[[Sequence[Any]], Array], operands: Sequence[Any]) -> Array:
    """An elementwise function. A number takes the precision of the arrays, and numbers alone give a number."""
    if not any(map(is_weak, operands)):
        return apply(operands)
    others = [x for x in operands if type(x) is Array and not is_weak(x) and x._dtype.kind != "b"]
    if floats := [x._dtype for x in others if is_float(x)]:
        real, both = part_dtype(floats[0]), promote(floats[0], COMPLEX64)
        operands = [converted(x, both if x._dtype.kind == "c" else real) if is_weak(x) else x for x in operands]
    result = apply(operands)
    return result._guarded(WEAK) if is_float(result) and not (others or result._shape) else result
