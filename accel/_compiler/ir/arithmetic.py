"""What the operations compute: the functions of the math library, and the reference functions of the others."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._base.dtypes import INT32, UINT32, DType
from .calculus import Derivative, bell, digamma, linear, over_square, same, sign, singular, smooth
from .nodes import SUBGROUP, Op

# The functions of C's math library, by their names there. Their rows in the table of operations differ only in the
# derivative, so that is all which a new one needs here.
MATH_LIBRARY: dict[str, Derivative] = {
    "sqrt": singular(lambda x, r: 0.5 / r()),
    "cbrt": singular(lambda x, r: (1 / 3) / (r() * r())),
    "exp": singular(lambda x, r: r()),
    "exp2": singular(lambda x, r: r() * math.log(2)),
    "expm1": singular(lambda x, r: x().call("exp")),
    "log": singular(lambda x, r: 1 / x()),
    "log2": singular(lambda x, r: (1 / math.log(2)) / x()),
    "log10": singular(lambda x, r: (1 / math.log(10)) / x()),
    "log1p": singular(lambda x, r: 1 / (x() + 1)),
    "sin": smooth(lambda x, r: x().call("cos")),
    "cos": smooth(lambda x, r: -x().call("sin")),
    "tan": singular(lambda x, r: r() * r() + 1),
    "asin": singular(lambda x, r: 1 / ((1 - x()) * (x() + 1)).call("sqrt")),
    "acos": singular(lambda x, r: -1 / ((1 - x()) * (x() + 1)).call("sqrt")),
    "atan": smooth(lambda x, r: 1 / (x() * x() + 1)),
    "sinh": singular(lambda x, r: x().call("cosh")),
    "cosh": singular(lambda x, r: x().call("sinh")),
    "tanh": smooth(lambda x, r: (1 - r()) * (r() + 1)),
    "asinh": smooth(lambda x, r: 1 / x().call("hypot", 1)),
    "acosh": singular(lambda x, r: 1 / ((x() - 1).call("sqrt") * (x() + 1).call("sqrt"))),
    "atanh": singular(lambda x, r: 1 / ((1 - x()) * (x() + 1))),
    "erf": smooth(lambda x, r: bell(x())),
    "erfc": smooth(lambda x, r: -bell(x())),
    "tgamma": singular(lambda x, r: r() * digamma(x())),
    "lgamma": singular(lambda x, r: digamma(x())),
    "fabs": smooth(lambda x, r: sign(x())),
    "atan2": singular(lambda y, x, r: over_square(x(), x(), y()), lambda y, x, r: over_square(-y(), x(), y())),
    "pow": singular(
        lambda a, b, r: b().test("eq", 0).choose(0, b() * a().call("pow", b() - 1)),
        lambda a, b, r: a().test("eq", 0).choose(0, r() * a().call("log")),
    ),
    "hypot": singular(
        lambda a, b, r: r().test("eq", 0).choose(0, a() / r()), lambda a, b, r: r().test("eq", 0).choose(0, b() / r())
    ),
    "fmod": singular(lambda a, b, r: a().like(1), lambda a, b, r: ((r() - a()) / b()).call("rint")),
    "copysign": smooth(lambda a, b, r: sign(a()) * b().like(1).call("copysign", b()), None),
    "nextafter": linear(same, None),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint"), linear(None)),
}
# The number of operands of each.
FLOAT_FUNCTIONS = {name: len(each.rules) for name, each in MATH_LIBRARY.items()}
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
    """The steps that differ between array libraries. These are NumPy's, and the jax backend overrides them for XLA."""

    xp: Any = np

    def constant(self, value: Any) -> Any:
        return value

    def cast(self, value: Any, dtype: DType) -> Any:
        return value.astype(dtype)

    def bitcast(self, value: Any, dtype: DType) -> Any:
        return value.view(dtype)

    def multiply(self, a: Any, b: Any) -> Any:
        """The product of two floats."""
        return a * b

    def divide(self, a: Any, b: Any) -> Any:
        return a / b

    def function(self, name: str, *args: Any) -> Any:
        """Call one of `FLOAT_FUNCTIONS` by its name."""
        return (_SPECIAL.get(name) or getattr(np, ARRAY_NAMES.get(name, name)))(*args)


def plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda m, op, *args: function(*args)


def named(name: str) -> Callable[..., Any]:
    return lambda m, op, *args: getattr(m.xp, name)(*args)


def shifted(shift: Callable[..., Any], m: Arithmetic, op: Op, value: Any, count: Any) -> Any:
    return shift(value, (count & (8 * op.dtype.itemsize - 1)).astype(op.dtype))


def shuffled(m: Arithmetic, op: Op, value: Any, lane: Any) -> Any:
    return value[(m.xp.arange(len(value), dtype=INT32) & -SUBGROUP) + (lane & (SUBGROUP - 1)).astype(INT32)]


def votes(m: Arithmetic, op: Op, flag: Any) -> Any:
    bits = flag.astype(UINT32).reshape(-1, SUBGROUP) << m.xp.arange(SUBGROUP, dtype=UINT32)
    return m.xp.repeat(bits.sum(axis=1, dtype=UINT32), SUBGROUP)


def bit_product(m: Arithmetic, op: Op, *args: Any) -> list[Any]:
    """In `accel.bit_matmul`'s layout, a pair of operands holds eight rows or columns, of eight words each."""
    top, bottom, columns = (
        m.xp.concatenate([args[k].reshape(-1, 8, 4) for k in pair], -1) for pair in ((0, 2), (1, 3), (4, 5))
    )
    counts = [
        m.xp.bitwise_count(rows[:, :, None] & columns[:, None]).sum(-1, dtype=INT32).reshape(-1, 2)
        for rows in (top, bottom)
    ]
    return [before + counts[k // 2][:, k % 2] for k, before in enumerate(args[6:])]
