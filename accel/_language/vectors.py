"""Short vectors, which behave alike on the host and in kernels."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from .helpers import function


class Vector(tuple[Any, ...]):
    """An immutable vector of constant length. Arithmetic and ordering go item by item; `==` compares the whole."""

    __slots__ = ()

    def __new__(cls, *items: Any) -> Vector:
        return super().__new__(cls, items[0] if len(items) == 1 and hasattr(items[0], "__iter__") else items)

    def __repr__(self) -> str:
        return f"vec({', '.join(map(repr, self))})"

    @function
    def dot(self, other: Any) -> Any:
        """The sum of the products of two vectors' items."""
        total = self[0] * other[0]
        for a, b in zip(self[1:], other[1:], strict=True):
            total += a * b
        return total

    @function
    def cross(self, other: Any) -> Any:
        """The cross product of two vectors of three items."""
        (a, b, c), (x, y, z) = self, other
        return Vector(b * z - c * y, c * x - a * z, a * y - b * x)

    @function
    def norm(self) -> Any:
        """The Euclidean length."""
        return math.sqrt(self.dot(self))


def _elementwise(operation: Callable[..., Any], reflected: bool = False) -> Callable[..., Vector]:
    def method(self: Vector, *others: Any) -> Vector:
        columns = [self, *(other if isinstance(other, tuple) else (other,) * len(self) for other in others)]
        return Vector(operation(*(row[::-1] if reflected else row)) for row in zip(*columns, strict=True))

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    setattr(Vector, f"__{_name}__", _elementwise(getattr(operator, f"__{_name}__")))
    setattr(Vector, f"__r{_name}__", _elementwise(getattr(operator, f"__{_name}__"), reflected=True))
for _name in ("neg", "pos", "abs", "invert", "lt", "le", "gt", "ge"):
    setattr(Vector, f"__{_name}__", _elementwise(getattr(operator, _name)))
# Without this, a NumPy scalar times a vector would be a NumPy array.
Vector.__array_ufunc__ = None  # type: ignore[attr-defined]
Vector.__name__ = "vec"

vec: Any = Vector
