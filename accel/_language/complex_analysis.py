"""Complex roots, logarithms, and circular and hyperbolic functions, with the standard's special values.

The number x + iy is the two arguments x and y. The inverse functions follow W. Kahan's formulas, which get the branch
cuts right through the signs of zeros. The thresholds suit float32, and lose nothing in float64.
"""

from __future__ import annotations

import math
from typing import Any

from .helpers import function

# Beside a number this large, 1 is lost in rounding.
_HUGE = 1e17
# Beyond this, exp may overflow although its product with a sine does not.
_STEEP = 80


@function
def safe_scale(x: Any, y: Any) -> Any:
    """A power of 4 by which the magnitude neither overflows nor is subnormal."""
    size = abs(x) + abs(y)
    return x.dtype.type(2.0**-4 if size > 1e30 else 2.0**60 if size < 1e-30 else 1.0)


@function
def sqrt(x: Any, y: Any) -> Any:
    if math.isinf(y):
        return math.inf, y
    if x == math.inf:
        return x, y * 0
    if x == -math.inf:
        return abs(y * 0), math.copysign(math.inf, y)
    if x == 0 and y == 0:
        return 0.0, y
    scale = safe_scale(x, y)
    larger = math.sqrt((abs(x * scale) + math.hypot(x * scale, y * scale)) / 2) / math.sqrt(scale)
    smaller = abs(y) / (2 * larger)
    return (larger, math.copysign(smaller, y)) if x >= 0 else (smaller, math.copysign(larger, y))


@function
def _log_magnitude(x: Any, y: Any) -> Any:
    scale = safe_scale(x, y)
    size = math.hypot(x * scale, y * scale)
    if scale == 1 and 0.7 < size < 1.4:
        larger, smaller = max(abs(x), abs(y)), min(abs(x), abs(y))
        return math.log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2
    return math.log(size) - math.log(scale)


@function
def log(x: Any, y: Any) -> Any:
    return _log_magnitude(x, y), math.atan2(y, x)


@function
def log_to_base(base: Any, x: Any, y: Any) -> Any:
    size, angle = log(x, y)
    return size / math.log(base), angle / math.log(base)


@function
def log1p(x: Any, y: Any) -> Any:
    near = abs(x) < 0.5 and abs(y) < 0.5
    return math.log1p(x * (2 + x) + y * y) / 2 if near else _log_magnitude(1 + x, y), math.atan2(y, 1 + x)


@function
def _grown(x: Any, a: Any, b: Any) -> Any:
    """exp(x) times each of a and b."""
    if x > _STEEP:
        root = math.exp(x / 2)
        return a * root * root, b * root * root
    return a * math.exp(x), b * math.exp(x)


@function
def exp(x: Any, y: Any) -> Any:
    if y == 0:
        return math.exp(x), y
    if math.isinf(x) and not math.isfinite(y):
        return (x, math.nan) if x > 0 else (0.0, math.copysign(0, y))
    return _grown(x, math.cos(y), math.sin(y))


@function
def expm1(x: Any, y: Any) -> Any:
    if y == 0:
        return 0.0 if x == 0 else math.expm1(x), y
    a, b = exp(x, y)
    return math.expm1(x) * math.cos(y) - 2 * math.sin(y / 2) ** 2 if abs(x) < 1 else a - 1, b


@function
def sinh(x: Any, y: Any) -> Any:
    if y == 0:
        return math.sinh(x), y
    if not math.isfinite(y):
        return x if x == 0 else math.inf if math.isinf(x) else math.nan, math.nan
    if abs(x) > _STEEP:
        return _grown(abs(x), math.copysign(0.5, x) * math.cos(y), 0.5 * math.sin(y))
    return math.sinh(x) * math.cos(y), math.cosh(x) * math.sin(y)


@function
def cosh(x: Any, y: Any) -> Any:
    if y == 0:
        return math.cosh(x), math.copysign(0, x) * y
    if not math.isfinite(y):
        return math.inf if math.isinf(x) else math.nan, 0.0 if x == 0 else math.nan
    if abs(x) > _STEEP:
        return _grown(abs(x), 0.5 * math.cos(y), math.copysign(0.5, x) * math.sin(y))
    return math.cosh(x) * math.cos(y), math.sinh(x) * math.sin(y)


@function
def tanh(x: Any, y: Any) -> Any:
    if math.isinf(x) or y == 0:
        return math.tanh(x), math.copysign(0, y)
    if not math.isfinite(y):
        return x if x == 0 else math.nan, math.nan
    if abs(x) > 20:
        return math.copysign(1, x), 4 * math.sin(y) * math.cos(y) * math.exp(-2 * abs(x))
    tangent, sine = math.tan(y), math.sinh(x)
    secant_squared = 1 + tangent * tangent
    divisor = 1 + secant_squared * sine * sine
    return secant_squared * math.cosh(x) * sine / divisor, tangent / divisor


@function
def sin(x: Any, y: Any) -> Any:
    b, a = sinh(y, x)
    return a, b


@function
def cos(x: Any, y: Any) -> Any:
    return cosh(-y, x)


@function
def tan(x: Any, y: Any) -> Any:
    b, a = tanh(y, x)
    return a, b


@function
def _arcs(x: Any, y: Any) -> Any:
    """The real parts of asin and acos, and the imaginary part of asin, which acos has with the other sign."""
    if abs(x) > _HUGE or abs(y) > _HUGE:
        return math.atan2(x, abs(y)), math.atan2(abs(y), x), math.copysign(_log_magnitude(x, y) + math.log(2), y)
    if x == 0:
        return x, math.pi / 2, math.asinh(y)
    (a, b), (c, d) = sqrt(1 - x, -y), sqrt(1 + x, y)
    return math.atan2(x, a * c - b * d), 2 * math.atan2(a, c), math.asinh(a * d - b * c)


@function
def asin(x: Any, y: Any) -> Any:
    angle, _, height = _arcs(x, y)
    return angle, height


@function
def acos(x: Any, y: Any) -> Any:
    _, angle, height = _arcs(x, y)
    return angle, -height


@function
def asinh(x: Any, y: Any) -> Any:
    b, a = asin(y, x)
    return a, b


@function
def acosh(x: Any, y: Any) -> Any:
    _, angle, height = _arcs(x, y)
    return abs(height), math.copysign(angle, y)


@function
def atanh(x: Any, y: Any) -> Any:
    if abs(x) > _HUGE or abs(y) > _HUGE:
        size = math.hypot(x / 2, y / 2)
        a = math.copysign(0, x) if math.isinf(size) else x / 4 / size / size
        return a, math.copysign(math.pi / 2, y) if a == a and y == y else math.nan
    if x == 0:
        return x, math.atan(y)
    size = abs(x)
    if size == 1:
        a = (math.log(math.hypot(2, y)) - math.log(abs(y))) / 2 if abs(y) < 1 else math.log1p(4 / (y * y)) / 4
    else:
        a = math.log1p(4 * size / ((1 - size) ** 2 + y * y)) / 4
    return math.copysign(a, x), math.atan2(2 * y, (1 - size) * (1 + size) - y * y) / 2 if size != 1 or y else y


@function
def atan(x: Any, y: Any) -> Any:
    b, a = atanh(y, x)
    return a, b


@function
def phase(x: Any, y: Any) -> Any:
    return math.atan2(y, x)


@function
def rect(size: Any, angle: Any) -> Any:
    return size * math.cos(angle), math.copysign(1, size) * angle if angle == 0 else size * math.sin(angle)
