"""Array's operators, which are functions of `accel.xp`, and advice in place of the methods that NumPy's arrays have."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any, cast

import numpy as np

_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_SAME_NAME = "all any argmax argmin argsort clip conj max mean min nonzero prod round sort std sum var imag real"
_ADVICE = {
    **{name: f"xp.{name}(x)" for name in _SAME_NAME.split()},
    **dict.fromkeys(("cpu", "get", "numpy"), "x.to_numpy()"),
    "astype": "xp.astype(x, dtype)",
    "conjugate": "xp.conj(x)",
    "copy": "xp.asarray(x, copy=True)",
    "cumprod": "xp.cumulative_prod(x)",
    "cumsum": "xp.cumulative_sum(x)",
    "dot": "xp.matmul(x, y) or xp.vecdot(x, y)",
    "fill": "x[...] = value",
    "flatten": "xp.reshape(x, (-1,), copy=True)",
    "item": "int(x) or float(x)",
    "ravel": "xp.reshape(x, (-1,))",
    "repeat": "xp.repeat(x, repeats)",
    "reshape": "xp.reshape(x, shape)",
    "searchsorted": "xp.searchsorted(x, values)",
    "squeeze": "xp.squeeze(x, axis)",
    "swapaxes": "xp.moveaxis(x, source, destination)",
    "take": "xp.take(x, indices)",
    "tolist": "x.to_numpy().tolist()",
    "transpose": "xp.permute_dims(x, axes)",
}


@functools.cache
def _xp() -> Any:
    """It is built on Array, and so cannot be imported before an operator is used."""
    from . import xp

    return xp


def _is_foreign(other: Any) -> bool:
    """Whether to leave the operator to the other side. Host data is not left: it gets an error that says what to do."""
    return not isinstance(other, (Operators, int, float, complex, np.generic, list, tuple)) and not hasattr(
        other, "shape"
    )


def _unary(name: str) -> Callable[[Any], Any]:
    def operator(self: Any, /) -> Any:
        return getattr(_xp(), name)(self)

    return operator


def _forward(name: str) -> Callable[[Any, Any], Any]:
    def operator(self: Any, other: Any, /) -> Any:
        if type(other) is not type(self) and _is_foreign(other):
            return NotImplemented
        return getattr(_xp(), name)(self, other)

    return operator


def _arithmetic(name: str) -> tuple[Callable[[Any, Any], Any], ...]:
    def reflected(self: Any, other: Any, /) -> Any:
        return NotImplemented if _is_foreign(other) else getattr(_xp(), name)(other, self)

    def in_place(self: Any, other: Any, /) -> Any:
        if type(other) is not type(self) and _is_foreign(other):
            return NotImplemented
        if (guard := self._guard) is not None:
            if guard.refusal:
                # A value is replaced, as a number would be.
                result = getattr(_xp(), name)(self, other)
                return result if result._shape else result._guarded(guard)
            guard.notify()
        return _xp()._applying.update(name, self, other)

    return _forward(name), reflected, in_place


class _Advice:
    """Stands for a missing attribute. A `__getattr__` would slow down every other one."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        raise AttributeError(f"an accel array has no '{self._name}': write {_ADVICE[self._name]}")


class Operators:
    __slots__ = ()
    # So that NumPy's numbers and arrays leave `number * x` to us, rather than bring x to the host.
    __array_priority__ = 1000

    __abs__, __invert__ = _unary("abs"), _unary("bitwise_invert")
    __neg__, __pos__ = _unary("negative"), _unary("positive")

    __eq__, __ne__ = _forward("equal"), _forward("not_equal")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floor_divide")
    __mod__, __rmod__, __imod__ = _arithmetic("remainder")
    __pow__, __rpow__, __ipow__ = _arithmetic("pow")
    __and__, __rand__, __iand__ = _arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = _arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = _arithmetic("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("bitwise_right_shift")

    def __matmul__(self: Any, other: Any, /) -> Any:
        return NotImplemented if _is_foreign(other) else _xp().matmul(self, other)

    def __rmatmul__(self: Any, other: Any, /) -> Any:
        return NotImplemented if _is_foreign(other) else _xp().matmul(other, self)

    def __imatmul__(self: Any, other: Any, /) -> Any:
        product = _xp().matmul(self, other)
        _xp()._applying.check_in_place("matmul", self, product.shape, product.dtype)
        self[...] = product
        return self

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in _VERSIONS:
            raise ValueError(f"accel.xp has the versions {', '.join(_VERSIONS)} of the standard, not {api_version!r}")
        return cast(ModuleType, _xp())

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in _ADVICE]


for _name in _ADVICE:
    setattr(Operators, _name, _Advice(_name))
