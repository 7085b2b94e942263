"""Writes out a check for each risk that is left, and makes its operation harmless when the check fails.

A store that fails does not happen, and a load that fails gives 0. The thread goes on, so it comes to every barrier.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from ...._base.checking import Checks
from ...._base.dtypes import FLOAT64, INT32, INT64, LIMITS, unsigned
from ... import ir, problems
from ...variants import Target
from ..lowering import has
from .risks import Risk, Risks


class _Checker(ir.Builder):
    def __init__(self, kernel: ir.Kernel, unproved: dict[ir.Op, Risks], target: Target) -> None:
        super().__init__()
        self._kernel, self._unproved, self._target = kernel, unproved, target
        self._users = ir.users_of_values(kernel.body)
        # The tests of indices that have been made on the way here.
        self._tested: dict[tuple[ir.Value, ir.Value, int], ir.Value] = {}

    def rewrite(self, body: ir.Body) -> None:
        outer = dict(self._tested)
        super().rewrite(body)
        self._tested = outer

    def _check(self, fine: ir.Value, problem: problems.Problem, *values: ir.Value) -> None:
        if self._kernel.checks_faults:
            self.emit("check", fine.dtype, fine, *values, attribute=problem)

    def statement(self, node: ir.Statement) -> None:
        if not isinstance(node, ir.Op):
            return super().statement(node)
        unproved, checked = self._unproved.get(node, []), self._kernel.checks_faults
        if node.name in ir.ACCESSES:
            self._access(node, unproved if checked else [])
        elif node.name == "check":
            self.body += [node] * (checked and bool(unproved))
        else:
            node.pinned &= node.name not in ("floordiv", "mod", "shl", "shr")
            self._arithmetic(node, unproved)

    def _below(self, value: ir.Value, limit: ir.Value) -> ir.Value:
        """Whether 0 <= value < limit. As an unsigned number, a negative one is too large."""
        signed = INT64 if 8 in (value.dtype.itemsize, limit.dtype.itemsize) else INT32
        return self.test("lt", *(self.as_dtype(self.as_dtype(x, signed), unsigned(signed)) for x in (value, limit)))

    def _access(self, op: ir.Op, unproved: Risks) -> None:
        (memory, width, _), (indices, stored) = op.attribute, ir.split_access(op)
        tests, is_new = [], False
        for axis in (risk for risk in unproved if isinstance(risk, int)):
            index, extent, run = key = indices[axis], memory.shape[axis], width if axis == len(indices) - 1 else 1
            if key not in self._tested:
                if run > 1:
                    extent = self.emit("max", extent.dtype, self.emit("sub", extent.dtype, extent, run - 1), 0)
                self._tested[key], is_new = self._below(index, extent), True
            tests.append(self._tested[key])
        if is_new:
            shown = [i.args[0] if isinstance(i, ir.Op) and i.attribute == ir.Mode.TO_INDEX else i for i in indices]
            problem = problems.OutOfRange(memory.name, 1 if memory.is_complex else width)
            self._check(self.all(*tests), problem, *shown[: memory.rank], *memory.shape[: memory.rank])
        if Risk.MISALIGNED in unproved:
            # The front end has made the check.
            tests.append(self.test("eq", self.emit("and", indices[-1].dtype, indices[-1], width - 1), 0))
        for value in stored if self._kernel.checks == Checks.NAN and op.dtype.kind == "f" else ():
            self._check(self.test("eq", value, value), problems.StoredNaN(memory.name), *indices[: memory.rank])
        if not tests or self._target.finds_faults:
            self.body.append(op)
            return
        # Others refer to the operation or to its items, so those become the reads of its results.
        access = dataclasses.replace(op)
        results: Sequence[Any] = self._users[op] if width > 1 else [op] * bool(self._users[op])
        variables = [self.variable(op.dtype, result.hint) for result in results]
        with self.when(self.all(*tests)):
            self.body.append(access)
            for result, variable in zip(results, variables, strict=True):
                value = access if result is op else self.emit("item", op.dtype, access, attribute=result.attribute)
                self.body.append(ir.Assign(variable, value))
                result.name, result.args, result.attribute, result.pinned = "read", (), variable, False
        self.body += [op] * (op.name == "read")

    def _arithmetic(self, op: ir.Op, unproved: Risks) -> None:
        shown, checked = op.args, self._kernel.checks_faults
        if Risk.ZERO in unproved and checked:
            self._check(fine := self.test("ne", op.args[1], 0), problems.DIVISION_BY_ZERO, op.args[0])
            op.args = op.args[0], self.emit("select", op.dtype, fine, op.args[1], 1)
        if Risk.COUNT in unproved:
            self._shift(op)
        if Risk.OVERFLOW in unproved and checked and op.name == "cast":
            self._cast(op)
        self.body.append(op)
        if Risk.OVERFLOW in unproved and checked and op.name != "cast":
            self._check(self._is_exact(op, shown), problems.overflow(op.name), *shown)

    def _shift(self, op: ir.Op) -> None:
        (value, count), bits = op.args, 8 * op.dtype.itemsize
        if op.attribute != ir.Mode.ANY_COUNT:
            fine = self.all(self.test("ge", count, 0), self.test("lt", count, bits))
            return self._check(fine, problems.bad_count(op.dtype), count)
        if count.dtype.kind == "i":
            self._check(self.test("ge", count, 0), problems.NEGATIVE_COUNT, count)
        if op.name == "shl" or op.dtype.kind == "u":
            value = self.emit("select", op.dtype, self.test("lt", count, bits), value, 0)
        op.args = value, self.emit("min", count.dtype, count, bits - 1)

    def _cast(self, op: ir.Op) -> None:
        (value,), (low, high) = op.args, LIMITS[op.dtype]
        if value.dtype.kind == "f":
            # The float below the lowest integer may be too near to tell from it.
            least = ("gt", low - 1.0) if float(value.dtype.type(low - 1)) < low else ("ge", float(low))
            fine = self.all(self.test(least[0], value, least[1]), self.test("lt", value, float(high + 1)))
            op.args = (self.emit("select", value.dtype, fine, value, 0),)
            return self._check(fine, problems.float_does_not_fit(op.dtype), value)
        own = LIMITS[value.dtype]
        sides = [("ge", low)] * (low > own[0]) + [("le", high)] * (high < own[1])
        if sides:
            fine = self.all(*(self.test(name, value, limit) for name, limit in sides))
            self._check(fine, problems.does_not_fit(op.dtype, typed=op.attribute == ir.Mode.MUST_FIT), value)

    def _is_exact(self, op: ir.Op, operands: Sequence[ir.Value]) -> ir.Value:
        """Whether the result of 64-bit arithmetic, which wraps, is the true one."""
        a, b, dtype, lowest = operands[0], operands[-1], op.dtype, LIMITS[op.dtype][0]
        match op.name:
            case "shl":
                return self.test("eq", self.emit("shr", dtype, op, op.args[1]), a)
            case "neg":
                return self.test("ne", a, lowest)
            case "floordiv":
                return self.test("or", self.test("ne", a, lowest), self.test("ne", b, -1 if lowest else 0))
            case "mul":
                return self._is_exact_product(op, a, b)
            case _ if dtype.kind == "u":
                return self.test("ge", op, a) if op.name == "add" else self.test("ge", a, b)
        if isinstance(b, ir.Constant):
            change = int(b.value) if op.name == "add" else -int(b.value)
            return self.test("le", a, -1 - lowest - change) if change > 0 else self.test("ge", a, lowest - change)
        # The sign is wrong only if the operands agree on it, and the result does not.
        other = self.emit("xor", dtype, b, op if op.name == "add" else a)
        return self.test("ge", self.emit("and", dtype, self.emit("xor", dtype, a, op), other), 0)

    def _is_exact_product(self, op: ir.Op, a: ir.Value, b: ir.Value) -> ir.Value:
        dtype, (low, high) = op.dtype, LIMITS[op.dtype]
        for factor, other in ((a, b), (b, a)):
            if isinstance(factor, ir.Constant) and (by := int(factor.value)) > 0:
                return self.all(self.test("ge", other, -(-low // by)), self.test("le", other, high // by))
        if has(self._target, "multiply_high", dtype):
            expected = self.emit("shr", dtype, op, 63) if dtype.kind == "i" else 0
            return self.test("eq", self.emit("multiply_high", dtype, a, b), expected)
        # A float64 does not hold the product either, but wrapping moves it much farther than rounding does.
        x, y, result = (self.as_dtype(value, FLOAT64) for value in (a, b, op))
        gap = self.emit("sub", FLOAT64, self.emit("mul", FLOAT64, x, y), result)
        return self.test("lt", self.emit("fabs", FLOAT64, gap), 2.0**63)


def add_checks(kernel: ir.Kernel, unproved: dict[ir.Op, Risks], target: Target) -> None:
    _Checker(kernel, unproved, target).rewrite(kernel.body)
