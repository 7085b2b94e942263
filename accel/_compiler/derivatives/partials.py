"""The derivative of each operation on one thread's floats. A factor serves forward and reverse mode alike."""

from __future__ import annotations

import math
from collections.abc import Callable

from ..._base.dtypes import BOOL
from .. import ir
from .activity import tangent_dtype

# These have points where the value or the slope is not finite.
SINGULAR = frozenset(
    [
        "div",
        "sqrt",
        "cbrt",
        "exp",
        "exp2",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "tan",
        "asin",
        "acos",
        "sinh",
        "cosh",
        "acosh",
        "atanh",
        "tgamma",
        "lgamma",
        "atan2",
        "pow",
        "hypot",
        "fmod",
    ]
)


class Term:
    """A float of the IR, on which Python's operators emit code."""

    def __init__(self, code: ir.Builder, value: ir.Value) -> None:
        self.code, self.value = code, value

    def call(self, name: str, *others: Term | float, flipped: bool = False) -> Term:
        args = [self.value, *(x.value if isinstance(x, Term) else ir.constant(x, self.value.dtype) for x in others)]
        dtype = BOOL if name in ir.COMPARISONS else self.value.dtype
        return Term(self.code, self.code.emit(name, dtype, *args[:: -1 if flipped else 1]))

    def choose(self, yes: Term | float, no: Term) -> Term:
        first = yes.value if isinstance(yes, Term) else yes
        return Term(self.code, self.code.emit("select", no.value.dtype, self.value, first, no.value))

    def like(self, number: float) -> Term:
        return Term(self.code, ir.constant(number, self.value.dtype))

    def __add__(self, other: Term | float) -> Term:
        return self.call("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.call("sub", other)

    def __rsub__(self, other: float) -> Term:
        return self.call("sub", other, flipped=True)

    def __mul__(self, other: Term | float) -> Term:
        return self.call("mul", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.call("div", other)

    def __rtruediv__(self, other: float) -> Term:
        return self.call("div", other, flipped=True)

    def __neg__(self) -> Term:
        return self.call("neg")


def _sign(x: Term) -> Term:
    return x.call("eq", 0).choose(0, x.like(1).call("copysign", x))


def _digamma(x: Term) -> Term:
    """By reflection below a half, ten steps upwards, and then the asymptotic series."""
    is_reflected = x.call("lt", 0.5)
    z, total = is_reflected.choose(1 - x, x), x.like(0)
    for _ in range(10):
        total, z = total - 1 / z, z + 1
    square, series = 1 / (z * z), x.like(0)
    for coefficient in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) * square
    total = total + z.call("log") - 0.5 / z - series
    return is_reflected.choose(total - math.pi / ((x - x.call("rint")) * math.pi).call("tan"), total)


def _bell(x: Term) -> Term:
    return (-(x * x)).call("exp") * (2 / math.sqrt(math.pi))


def _over_square(top: Term, a: Term, b: Term) -> Term:
    length = a.call("hypot", b)
    return top / length / length


# From the operands and the result, each of which is asked for only if it is needed: the slope along each operand.
Get = Callable[[], Term]
_SLOPES: dict[str, tuple[Callable[..., Term], ...]] = {
    "mul": (lambda a, b, r: b(), lambda a, b, r: a()),
    "div": (lambda a, b, r: 1 / b(), lambda a, b, r: -(r() * r() if _is_one(a()) else r() / b())),
    "sqrt": (lambda x, r: 0.5 / r(),),
    "cbrt": (lambda x, r: (1 / 3) / (r() * r()),),
    "exp": (lambda x, r: r(),),
    "exp2": (lambda x, r: r() * math.log(2),),
    "expm1": (lambda x, r: x().call("exp"),),
    "log": (lambda x, r: 1 / x(),),
    "log2": (lambda x, r: (1 / math.log(2)) / x(),),
    "log10": (lambda x, r: (1 / math.log(10)) / x(),),
    "log1p": (lambda x, r: 1 / (x() + 1),),
    "sin": (lambda x, r: x().call("cos"),),
    "cos": (lambda x, r: -x().call("sin"),),
    "tan": (lambda x, r: r() * r() + 1,),
    "asin": (lambda x, r: 1 / ((1 - x()) * (x() + 1)).call("sqrt"),),
    "acos": (lambda x, r: -1 / ((1 - x()) * (x() + 1)).call("sqrt"),),
    "atan": (lambda x, r: 1 / (x() * x() + 1),),
    "sinh": (lambda x, r: x().call("cosh"),),
    "cosh": (lambda x, r: x().call("sinh"),),
    "tanh": (lambda x, r: (1 - r()) * (r() + 1),),
    "asinh": (lambda x, r: 1 / x().call("hypot", 1),),
    "acosh": (lambda x, r: 1 / ((x() - 1).call("sqrt") * (x() + 1).call("sqrt")),),
    "atanh": (lambda x, r: 1 / ((1 - x()) * (x() + 1)),),
    "erf": (lambda x, r: _bell(x()),),
    "erfc": (lambda x, r: -_bell(x()),),
    "tgamma": (lambda x, r: r() * _digamma(x()),),
    "lgamma": (lambda x, r: _digamma(x()),),
    "fabs": (lambda x, r: _sign(x()),),
    "atan2": (lambda y, x, r: _over_square(x(), x(), y()), lambda y, x, r: _over_square(-y(), x(), y())),
    "pow": (
        lambda a, b, r: b().call("eq", 0).choose(0, b() * a().call("pow", b() - 1)),
        lambda a, b, r: a().call("eq", 0).choose(0, r() * a().call("log")),
    ),
    "hypot": (
        lambda a, b, r: r().call("eq", 0).choose(0, a() / r()),
        lambda a, b, r: r().call("eq", 0).choose(0, b() / r()),
    ),
    "fmod": (lambda a, b, r: a().like(1), lambda a, b, r: ((r() - a()) / b()).call("rint")),
    "copysign": (lambda a, b, r: _sign(a()) * b().like(1).call("copysign", b()),),
}


def _is_one(term: Term) -> bool:
    return isinstance(term.value, ir.Constant) and term.value.value == 1


class Partials:
    """A derivative that is exactly zero stays zero through an infinite slope, as on the side of a choice not taken."""

    def __init__(self, kernel: ir.Kernel, is_part: bool) -> None:
        """`is_part` says that a choice in another kernel may discard this one's results."""
        chooses = any(
            isinstance(node, ir.If) or (isinstance(node, ir.Op) and node.name == "select" and node.dtype.kind == "f")
            for node in ir.walk(kernel.body)
        )
        self._doubtful: set[object] = set()
        for node in ir.walk(kernel.body) if chooses or is_part else ():
            if isinstance(node, ir.Assign) and node.value in self._doubtful:
                self._doubtful.add(node.variable)
            elif isinstance(node, ir.Op) and node.dtype.kind == "f":
                sources = [node.attribute] if node.name == "read" else node.args
                if is_part or node.name in SINGULAR or not self._doubtful.isdisjoint(sources):
                    self._doubtful.add(node)

    def through(
        self, code: ir.Builder, op: ir.Op, position: int, derivative: ir.Value, primal: Callable[[ir.Value], ir.Value]
    ) -> ir.Value:
        """A derivative times the slope of `op` along one operand. It keeps its dtype, also through a cast."""
        change = Term(code, derivative)
        if op.name == "neg" or (op.name, position) == ("sub", 1):
            return (-change).value
        if op.name == "select":
            sides: list[ir.Value] = [derivative, ir.constant(0, derivative.dtype)][:: 1 if position == 1 else -1]
            return code.emit("select", tangent_dtype(op.dtype), primal(op.args[0]), *sides)
        if op.name not in _SLOPES:
            return derivative

        def getter(value: ir.Value) -> Get:
            return lambda: Term(code, primal(value))

        product = change * _SLOPES[op.name][position](*map(getter, (*op.args, op)))
        if (op.args[1 - position] if op.name == "mul" else op) in self._doubtful or op.name in SINGULAR:
            product = change.call("eq", 0).choose(0, product)
        return product.value


def share_of_extreme(code: ir.Builder, value: ir.Value, extreme: ir.Value) -> ir.Value:
    """The lanes that tie for a subgroup's minimum or maximum have equal shares, and the others none."""
    is_it = code.emit("select", value.dtype, code.test("eq", value, extreme), 1, 0)
    return code.emit("div", value.dtype, is_it, code.emit("subgroup_sum", value.dtype, is_it))
