"""The IR's float functions, on NumPy's numbers and arrays."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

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


def numpy_function(name: str) -> Callable[..., Any]:
    return _SPECIAL.get(name) or getattr(np, ARRAY_NAMES.get(name, name))
