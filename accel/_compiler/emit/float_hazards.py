"""Finds the comparisons of floats in which NVIDIA's compilers forget the sign of a zero, or NaN."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ..._base.dtypes import FLOAT32
from .. import ir

Range = tuple[float, float]
_ANY, _NONE = (-math.inf, math.inf), (math.inf, -math.inf)
_NOT_NEGATIVE = 0.0, math.inf
_RESULTS = dict.fromkeys(("sqrt", "hypot", "exp", "exp2"), _NOT_NEGATIVE) | dict.fromkeys(("sin", "cos"), (-1.0, 1.0))


def _in_order(comparison: ir.Op) -> tuple[ir.Value, ...]:
    """The operand that is the lower if the comparison holds, and then the higher."""
    return comparison.args if comparison.name in ("lt", "le") else comparison.args[::-1]


def comparisons_with_zero(kernel: ir.Kernel) -> Iterator[ir.Op]:
    """The tests `x < 0.0` and `x > -0.0`. A choice between x and that zero may be made into a minimum or a maximum."""
    assigned = ir.assignments(kernel.body)

    def signs_of_zeros(value: ir.Value) -> set[float]:
        found = ir.origins([value], assigned, lambda op: op.args if op.name in ("cast", "neg") else ())
        signs = {math.copysign(1, x.value) for x in found if isinstance(x, ir.Constant) and x.value == 0}
        return {1, -1} if signs and any(isinstance(x, ir.Op) and x.name == "neg" for x in found) else signs

    for op in kernel.ops():
        if op.name in ("lt", "gt") and op.args[0].dtype.kind == "f":
            lower, higher = _in_order(op)
            if signs_of_zeros(higher) or -1 in signs_of_zeros(lower):
                yield op


def _hull(*ranges: Range) -> Range:
    lows, highs = zip(_NONE, *ranges, strict=True)
    return min(lows), max(highs)


def _sizes(a: Range) -> Range:
    return max(a[0], -a[1], 0.0), max(a[1], -a[0])


def _products(a: Range, b: Range) -> Range:
    return _hull(*((x * y, x * y) if x and y else (0.0, 0.0) for x in a for y in b))


class _Ranges:
    """The bounds that a compiler may find for a float which is not NaN."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._assigned, floats = ir.assignments(kernel.body), [op for op in kernel.ops() if op.dtype.kind == "f"]
        self._known: dict[object, Range] = dict.fromkeys(floats, _NONE)
        before = None
        while before != self._known:
            before = dict(self._known)
            for op in floats:
                old, new = self._known[op], self._of_result(op)
                # A bound that moves again, as in a loop, is given up. So this ends.
                widened = -math.inf if new[0] < old[0] else old[0], math.inf if new[1] > old[1] else old[1]
                self._known[op] = new if old == _NONE else widened

    def of(self, value: ir.Value) -> Range:
        if isinstance(value, ir.Constant) and math.isfinite(value.value):
            return float(value.value), float(value.value)
        return self._known.get(value, _ANY)

    def _of_result(self, op: ir.Op) -> Range:
        match op.name, [*map(self.of, op.args)]:
            case "read", _:
                return _hull(*map(self.of, self._assigned.get(op.attribute, ())))
            case _, ranges if _NONE in ranges:
                return _NONE
            case "select", [_, a, b]:
                return _hull(a, b)
            case "cast", [a]:
                return a
            case "fabs", [a]:
                return _sizes(a)
            case "neg", [a]:
                return -a[1], -a[0]
            case "add" | "sub", [a, b]:
                low, high = (a[0] + b[0], a[1] + b[1]) if op.name == "add" else (a[0] - b[1], a[1] - b[0])
                return _ANY if math.isnan(low) or math.isnan(high) else (low, high)
            case "copysign", [a, b]:
                return _products(_sizes(a), (1 if b[0] >= 0 else -1, -1 if b[1] < 0 else 1))
            case "mul", [a, b]:
                # Two results of one operation, such as two loads, may turn out to be the same number.
                x, y = (getattr(each, "name", each) for each in op.args)
                return _products(_sizes(a), _sizes(b)) if x == y and a == b else _products(a, b)
            case "div", [a, b] if b[0] > 0 or b[1] < 0:
                return _products(a, (1 / b[1], 1 / b[0]))
        return _RESULTS.get(op.name, _ANY)


def compared_by_range(kernel: ir.Kernel) -> Iterator[ir.Op]:
    """The float32 operands of tests such as `abs(x) + 1 > 0`, which hold for every x but NaN."""
    tests = [op for op in kernel.ops() if op.name in ir.ORDERS and op.args[0].dtype == FLOAT32]
    if not tests:
        return
    ranges = _Ranges(kernel)
    for test in tests:
        (_, most), (least, _) = map(ranges.of, _in_order(test))
        if most < least or (most == least and test.name in ("le", "ge")):
            yield from (each for each in test.args if isinstance(each, ir.Op))
