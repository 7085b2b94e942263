"""The arithmetic in which the reference functions of the operations are written."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._base.dtypes import DType

FLOAT_FUNCTIONS: dict[str, int] = {
    **dict.fromkeys(("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"), 1),
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan"), 1),
    **dict.fromkeys(("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"), 1),
    **dict.fromkeys(("erf", "erfc", "tgamma", "lgamma", "floor", "ceil", "trunc", "rint", "fabs"), 1),
    **dict.fromkeys(("atan2", "pow", "hypot", "fmod", "copysign", "nextafter"), 2),
}
# Where an array library's name is not C's.
ARRAY_NAMES = {name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")}
ARRAY_NAMES["pow"] = "power"


def _total(name: str) -> Callable[[Any], Any]:
    """One of the few functions that NumPy lacks, with C's values where Python raises."""

    def one(x: float) -> float:
        try:
            return float(getattr(math, name)(x))
        except (OverflowError, ValueError):
            if name == "lgamma":
                return math.inf
            return math.copysign(math.inf, x) if x > -1 else math.nan

    return lambda x: np.asarray(np.frompyfunc(one, 1, 1)(x), np.float64).astype(x.dtype)[()]


_SPECIAL = {"erf": _total("erf"), "erfc": _total("erfc"), "tgamma": _total("gamma"), "lgamma": _total("lgamma")}


class Arithmetic:
    """On NumPy's numbers and arrays. XLA needs another way for each of these."""

    xp: Any = np

    def constant(self, value: Any) -> Any:
        return value

    def cast(self, value: Any, dtype: DType) -> Any:
        return value.astype(dtype)

    def bitcast(self, value: Any, dtype: DType) -> Any:
        return value.view(dtype)

    def multiply(self, a: Any, b: Any) -> Any:
        """Of floats."""
        return a * b

    def divide(self, a: Any, b: Any) -> Any:
        return a / b

    def function(self, name: str, *args: Any) -> Any:
        """One of `FLOAT_FUNCTIONS`."""
        return (_SPECIAL.get(name) or getattr(np, ARRAY_NAMES.get(name, name)))(*args)
