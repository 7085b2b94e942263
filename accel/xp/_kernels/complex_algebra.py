"""Complex arithmetic, and the table of all complex functions. The number x + iy is the two arguments x and y."""

from __future__ import annotations

import math
from typing import Any

from ..._language.helpers import function
from ..._language.intrinsics import Const
from ..._language.portable import whole
from . import complex_analysis as analysis
from . import real


@function
def partwise(symbol: Const[str], x: Any, y: Any, u: Any, v: Any) -> Any:
    return real.plain(symbol, x, u), real.plain(symbol, y, v)


@function
def multiply(x: Any, y: Any, u: Any, v: Any) -> Any:
    return x * u - y * v, x * v + y * u


@function
def divide(x: Any, y: Any, u: Any, v: Any) -> Any:
    """Smith's method, which squares neither part of the divisor."""
    if u == 0 and v == 0:
        return x / abs(u), y / abs(u)
    if abs(u) >= abs(v):
        ratio = v / u
        size = u + v * ratio
        return (x + y * ratio) / size, (y - x * ratio) / size
    ratio = u / v
    size = v + u * ratio
    return (x * ratio + y) / size, (y * ratio - x) / size


@function
def reciprocal(x: Any, y: Any) -> Any:
    return divide(1.0, 0.0, x, y)


@function
def square(x: Any, y: Any) -> Any:
    return multiply(x, y, x, y)


@function
def _whole_power(x: Any, y: Any, count: Any) -> Any:
    a, b = 1.0, 0.0
    while count:
        if count & 1:
            a, b = multiply(a, b, x, y)
        x, y = square(x, y)
        count >>= 1
    return a, b


@function
def power(x: Any, y: Any, u: Any, v: Any) -> Any:
    if v == 0 and abs(u) < 100 and u == whole("trunc", u):
        # Products keep 1j ** 2 exact.
        a, b = _whole_power(x, y, int(abs(u)))
        return reciprocal(a, b) if u < 0 else (a, b)
    if x == 0 and y == 0:
        return (0.0, 0.0) if u > 0 else (math.nan, math.nan)
    return analysis.exp(*multiply(u, v, *analysis.log(x, y)))


@function
def negative(x: Any, y: Any) -> Any:
    return -x, -y


@function
def conj(x: Any, y: Any) -> Any:
    return x, -y


@function
def nearest(x: Any, y: Any) -> Any:
    return whole("rint", x), whole("rint", y)


@function
def sign(x: Any, y: Any) -> Any:
    if x == 0 and y == 0:
        return 0.0, 0.0
    if not isfinite(x, y):
        return math.nan, math.nan
    scale = analysis.safe_scale(x, y)
    size = math.hypot(x * scale, y * scale)
    return x * scale / size, y * scale / size


@function
def equal(x: Any, y: Any, u: Any, v: Any) -> Any:
    return x == u and y == v


@function
def not_equal(x: Any, y: Any, u: Any, v: Any) -> Any:
    return x != u or y != v


@function
def isnan(x: Any, y: Any) -> Any:
    return x != x or y != y


@function
def isinf(x: Any, y: Any) -> Any:
    return math.isinf(x) or math.isinf(y)


@function
def isfinite(x: Any, y: Any) -> Any:
    return math.isfinite(x) and math.isfinite(y)


@function
def where(condition: Any, x: Any, y: Any, u: Any, v: Any) -> Any:
    return (x, y) if condition else (u, v)


@function
def replace(x: Any, y: Any, condition: Any, u: Any, v: Any) -> Any:
    return where(condition, u, v, x, y)


_OWN = (
    conj,
    divide,
    equal,
    isfinite,
    isinf,
    isnan,
    multiply,
    negative,
    not_equal,
    reciprocal,
    replace,
    sign,
    square,
    where,
)
_ANALYTIC = "acos acosh asin asinh atan atanh cos cosh exp expm1 log log1p sin sinh sqrt tan tanh"

# As in `real`.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    **{helper._definition.python.__name__: (helper,) for helper in _OWN},
    **{name: (getattr(analysis, name),) for name in _ANALYTIC.split()},
    "abs": (math.hypot,),
    "add": (partwise, "+"),
    "log2": (analysis.log_to_base, 2),
    "log10": (analysis.log_to_base, 10),
    "pow": (power,),
    "round": (nearest,),
    "subtract": (partwise, "-"),
}
