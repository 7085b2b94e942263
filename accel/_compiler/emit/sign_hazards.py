"""Finds the comparisons of integers that NVIDIA's assembler may confuse with one another.

If a branch on a signed `a < b` comes next to one on the unsigned `a < b`, it takes the first's answer for the second.
That is wrong if a number is negative. The optimiser before it brings distant branches together, and rewrites their
operands, so comparisons count as twins wherever they stand, and if they are only alike.
"""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Hashable, Iterator

from .. import ir
from ..passes.ranges import Ranges

# An optimiser may find the result of these to be an operand, or may move an operand to a comparison's other side.
_SEEN_THROUGH = ("cast", "add", "sub", "neg", "min", "max", "select")
# What a value is made from, with a bit for each input, variable, array and id. Values count as alike by these.
Origins = int
# The bit that all constants share.
_CONSTANT = 1
# The test `x < y + c`, as the origins of x and y, which leave out constants, and c.
Threshold = tuple[Origins, Origins, int]


class _Twins:
    def __init__(self, kernel: ir.Kernel, ranges: Ranges) -> None:
        self._kernel, self._ranges = kernel, ranges
        self._tests = [op for op in kernel.ops() if op.name in ir.COMPARISONS and op.args[0].dtype.kind in "iu"]
        counters = [loop.counter for loop in ir.loops(kernel.body) if loop.counter]
        self._orders = [test for test in self._tests if test.name in ir.ORDERS]
        self._signed_orders = [*filter(self._may_be_negative, self._orders + counters)]
        self._bits: dict[Hashable, Origins] = {}
        self._found: dict[object, Origins] = {}

    def bounds(self) -> dict[ir.Op, int]:
        # Every pair of twins has one of these, and many kernels have none.
        if not self._signed_orders:
            return {}
        # A variable can take a value after its first read, so go round until nothing is added.
        before = None
        while self._found != before:
            before = dict(self._found)
            self._sweep()
        return {test: self._place_of_bound(test) for test in (*self._unsigned(), *self._signed())}

    def _sweep(self) -> None:
        for node in ir.walk(self._kernel.body):
            if isinstance(node, ir.Assign):
                self._found[node.variable] = self._origins(node.variable) | self._origins(node.value)
            elif isinstance(node, ir.Loop) and node.counter:
                self._found[node.counter] = self._origins(node.counter) | self._origins(node.counter.args[0])
            elif isinstance(node, ir.Op) and node.dtype.kind in "iu":
                self._found[node] = self._of_result(node)

    def _of_result(self, op: ir.Op) -> Origins:
        if op.name in ir.ACCESSES:
            return self._origins(op.attribute.memory)
        if op.name in ("read", "between"):
            return self._origins(op.attribute if op.name == "read" else op.args[0])
        if not op.args:
            return self._origins((op.name, op.attribute))
        operands = op.args[1:] if op.name == "select" else op.args
        found = functools.reduce(operator.or_, map(self._origins, operands))
        return found if op.name in _SEEN_THROUGH else found & ~_CONSTANT

    def _origins(self, item: Hashable) -> Origins:
        if item in self._found:
            return self._found[item]
        if (number := self._constant(item)) is not None:
            # An unsigned comparison with 0 or 1 becomes one for equality, so such constants make no twins.
            return _CONSTANT if abs(number) > 1 else 0
        key = item.key if isinstance(item, ir.Input) and item.role != "computed" else item
        return self._bits.setdefault(key, 2 << len(self._bits))

    def _constant(self, item: object) -> int | None:
        if isinstance(item, ir.Input):
            return self._kernel.known.get(item.key)
        return int(item.value) if isinstance(item, ir.Constant) and item.dtype.kind != "f" else None

    def _with_offset(self, value: ir.Value) -> tuple[Origins, int]:
        """The value as a sum of something and a constant."""
        offset = 0
        while isinstance(value, ir.Op):
            if value.name in ("add", "sub") and (step := self._constant(value.args[1])) is not None:
                offset += step if value.name == "add" else -step
            elif value.name not in ("cast", "between"):
                break
            value = value.args[0]
        return self._origins(value) & ~_CONSTANT, offset + (self._constant(value) or 0)

    def _place_of_bound(self, test: ir.Op) -> int:
        """The operand that is cheaper to hide, since it more likely stays the same in a loop."""
        first, second = (isinstance(x, ir.Op) + (self._constant(x) is None) for x in test.args)
        return int(second <= first)

    def _may_be_negative(self, op: ir.Op) -> bool:
        return op.args[0].dtype.kind == "i" and any(self._ranges.of(x)[0] < 0 for x in op.args)

    def _may_seem_negative(self, test: ir.Op) -> bool:
        return test.args[0].dtype.kind == "u" and any(self._ranges.of(x)[1] >= 2**31 for x in test.args)

    def _unsigned(self) -> Iterator[ir.Op]:
        """Unsigned comparisons, such as those that check indices, of numbers that are also ordered as signed."""
        ordered = {self._origins(op.args[0]) | self._origins(op.args[1]) for op in self._signed_orders}
        for test in filter(self._may_seem_negative, self._orders):
            first, second = (self._origins(x) & ~_CONSTANT or _CONSTANT for x in test.args)
            if any(origins & first and origins & second for origins in ordered):
                yield test

    def _thresholds(self, test: ir.Op) -> list[Threshold]:
        """Those that decide the test's answer."""
        place = self._place_of_bound(test)
        (x, x_offset), (y, y_offset) = self._with_offset(test.args[1 - place]), self._with_offset(test.args[place])
        steps = [test.name in (("ge", "lt"), ("le", "gt"))[place]] if test.name in ir.ORDERS else [False, True]
        return [(x, y, y_offset - x_offset + step) for step in steps]

    def _signed(self) -> Iterator[ir.Op]:
        """Signed comparisons that are needed twice, since the optimiser makes `0 <= a < b` an unsigned `a < b`."""
        if len(tests := [*filter(self._may_be_negative, self._tests)]) < 2:
            return
        users = ir.users_of_values(self._kernel.body)

        def uses(test: ir.Op) -> int:
            """What is stored in a variable may be read any number of times."""
            return sum(
                uses(user) if isinstance(user, ir.Op) and user.name == "not" else 1 + isinstance(user, ir.Assign)
                for user in users[test]
            )

        needed = Counter(threshold for test in tests for threshold in self._thresholds(test) * uses(test))
        for test in (test for test in tests if test.name in ir.ORDERS):
            x, y, c = threshold = self._thresholds(test)[0]
            # The optimiser may or may not move an offset to the other side.
            zeros = 0, -self._with_offset(test.args[1 - self._place_of_bound(test)])[1]
            if needed[threshold] > 1 and any(needed[x, 0, z] for z in zeros if y or abs(c - z) > 1):
                yield test


def bounds_to_hide(kernel: ir.Kernel, ranges: Ranges) -> dict[ir.Op, int]:
    """The comparisons that may have a twin, each with the place of the operand to hide so that it has none."""
    return _Twins(kernel, ranges).bounds()
