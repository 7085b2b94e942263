"""Finds the comparisons of floats whose result a vendor's compiler takes from their signs, wrongly."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ..._base.dtypes import FLOAT32
from .. import ir

_NEVER_NEGATIVE = frozenset({"fabs", "sqrt", "hypot", "exp", "exp2"})
_UNKNOWN, _PLUS, _EITHER = frozenset[int](), frozenset({1}), frozenset({1, -1})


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


class _Signs:
    """The sign that a compiler may find a value always to have, unless it is NaN. A zero has either."""

    def __init__(self, kernel: ir.Kernel) -> None:
        assigned, floats = ir.assignments(kernel.body), [op for op in kernel.ops() if op.dtype.kind == "f"]
        self._known: dict[object, frozenset[int]] = dict.fromkeys(floats, _EITHER)
        # Each pass can only take signs away, so this ends.
        before = None
        while before != self._known:
            before = dict(self._known)
            for op in floats:
                if op.name == "read":
                    self._known[op] &= _EITHER.intersection(*map(self.of, assigned.get(op.attribute, ())))
                else:
                    self._known[op] &= self._of_result(op)

    def of(self, value: ir.Value) -> frozenset[int]:
        if isinstance(value, ir.Constant):
            return frozenset(sign for sign in _EITHER if (value.value >= 0 if sign > 0 else value.value <= 0))
        return _PLUS if value.dtype.kind in "ub" else self._known.get(value, _UNKNOWN)

    def _of_result(self, op: ir.Op) -> frozenset[int]:
        match op.name, [*map(self.of, op.args)]:
            case name, _ if name in _NEVER_NEGATIVE:
                return _PLUS
            case "cast" | "copysign", [*_, last]:
                return last
            case "add" | "select", [*_, a, b]:
                return a & b
            case "neg" | "sub", [*first, last]:
                return frozenset(-sign for sign in last).intersection(*first)
            case "mul" | "div", [a, b]:
                # Two results of one operation, such as two loads, may turn out to be the same number.
                x, y = (getattr(each, "name", each) for each in op.args)
                return frozenset(s * t for s in a for t in b) | (_PLUS if op.name == "mul" and x == y else _UNKNOWN)
        return _UNKNOWN


def compared_by_sign(kernel: ir.Kernel) -> Iterator[ir.Op]:
    """The float32 operands of tests such as `abs(x) >= 0`, which hold for every x but NaN."""
    tests = [op for op in kernel.ops() if op.name in ("lt", "le", "gt", "ge") and op.args[0].dtype == FLOAT32]
    if not tests:
        return
    signs = _Signs(kernel)
    for test in tests:
        lower, higher = _in_order(test)
        may_be_equal = test.name in ("lt", "gt") and any(isinstance(x, ir.Constant) and not x.value for x in test.args)
        if -1 in signs.of(lower) and 1 in signs.of(higher) and not may_be_equal:
            yield from (each for each in test.args if isinstance(each, ir.Op))
