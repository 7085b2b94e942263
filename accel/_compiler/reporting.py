"""Lets a kernel print, and report its own faults, on any backend.

Both become plain stores to one more buffer, the report, which the host reads after the launch. It holds the number of
lines printed and of threads that faulted, then the record of one fault, then a record for each line. A record is a
list of 64-bit numbers: which site wrote it, the thread's id, and that site's values.

A thread keeps its first fault in variables. From then on it touches no memory and leaves its loops, but it still goes
to every barrier, so that its group ends.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._checking import Checks
from .._dtypes import BOOL, INT32, INT64, LIMITS, UINT32, UINT64, DType, unsigned
from .._errors import KernelFault
from . import ir, problems

MOST_LINES = 10_000
_LINES, _FAULTS, _HEADER = 0, 1, 2


@dataclasses.dataclass
class Report:
    kernel: ir.Kernel
    memory: ir.Memory
    # Each site's operation, message and the dtypes of its values. An access without a message is out of range.
    sites: list[tuple[ir.Op, str, list[DType]]]
    record_words: int

    @property
    def head_words(self) -> int:
        return _HEADER + self.record_words

    def _decode(self, record: NDArray[np.uint32]) -> tuple[ir.Op, str, tuple[int, ...], list[Any]]:
        site, *numbers = record.view(np.uint64)
        op, message, dtypes = self.sites[int(site) - 1]
        rank = len(self.kernel.group)
        values = [n.astype(unsigned(dtype)).view(dtype) for n, dtype in zip(numbers[rank:], dtypes, strict=False)]
        return op, message, tuple(map(int, numbers[:rank])), values

    def fault(self, head: NDArray[np.uint32]) -> KernelFault | None:
        if not head[_FAULTS]:
            return None
        op, message, thread, values = self._decode(head[_HEADER:])
        if op.name not in ir.ACCESSES:
            return problems.fault(self.kernel, op.where, thread, ir.format_values(message, values))
        memory = op.attribute.memory
        index, shape = tuple(map(int, values[: len(memory.shape)])), values[len(memory.shape) :]
        problem = (
            f"{message} in {problems.element(memory, index)}"
            if message
            else problems.out_of_range(memory, index, shape)
        )
        return problems.fault(self.kernel, op.where, thread, problem, index)

    def line_words(self, head: NDArray[np.uint32]) -> int:
        return min(int(head[_LINES]), MOST_LINES) * self.record_words

    def lines(self, head: NDArray[np.uint32], words: NDArray[np.uint32]) -> Iterator[str]:
        """What was printed, thread by thread."""
        records = map(self._decode, words.reshape(-1, self.record_words))
        for _, message, _, values in sorted(records, key=lambda record: record[2]):
            yield ir.format_values(message, values)
        if head[_LINES] > MOST_LINES:
            yield f"[{head[_LINES] - MOST_LINES} more lines from '{self.kernel.name}' are not shown]\n"


class _Rewriter:
    def __init__(self, kernel: ir.Kernel, checks: Checks) -> None:
        self._kernel, self._checks = kernel, checks
        self._body: ir.Body = []
        self._where = next(kernel.ops()).where
        widest = max(map(self._value_count, kernel.ops()))
        words = 2 * (1 + len(kernel.group) + widest)
        size = _HEADER + words * (1 + MOST_LINES * any(op.name == "print" for op in kernel.ops()))
        zero = self._constant(0, kernel.index_dtype)
        memory = ir.Memory("report", "global", UINT32, (self._constant(size, kernel.index_dtype),), offset=zero)
        self.report = Report(kernel, memory, [], words)
        self._site = ir.Variable(INT32, "fault")
        self._values = [ir.Variable(UINT64, "fault_value") for _ in range(widest)]

    @staticmethod
    def _value_count(op: ir.Op) -> int:
        if op.name in ir.ACCESSES:
            return 2 * len(op.attribute.memory.shape)
        return len(op.args) if op.name in ("print", "check") else 1

    @staticmethod
    def _constant(value: Any, dtype: DType) -> ir.Constant:
        return ir.Constant(dtype, dtype.type(value))

    def _op(self, name: str, dtype: DType, *args: Any, attribute: Any = None) -> ir.Op:
        """A Python number among the operands takes the first one's type."""
        values = [self._constant(arg, args[0].dtype) if isinstance(arg, int | float) else arg for arg in args]
        op = ir.Op(name, dtype, tuple(values), attribute, self._where, 0, pinned=name in ir.ACCESSES)
        self._body.append(op)
        return op

    def _cast(self, value: ir.Value, dtype: DType) -> ir.Value:
        return value if value.dtype == dtype else self._op("cast", dtype, value)

    def _bits(self, value: ir.Value) -> ir.Value:
        return self._cast(
            self._op("bitcast", unsigned(value.dtype), value) if value.dtype.kind == "f" else value, UINT64
        )

    def _read(self, variable: ir.Variable) -> ir.Op:
        return self._op("read", variable.dtype, attribute=variable)

    def _healthy(self) -> ir.Op:
        return self._op("eq", BOOL, self._read(self._site), 0)

    def _when(self, condition: ir.Value) -> ir.Body:
        """Go on inside a new `if`. Returns the body to come back to."""
        outer, self._body = self._body, []
        outer.append(ir.If(condition, self._body, []))
        return outer

    def _new_site(self, op: ir.Op, message: str, values: Sequence[ir.Value]) -> ir.Constant:
        self.report.sites.append((op, message, [value.dtype for value in values]))
        return self._constant(len(self.report.sites), INT32)

    def _take_number(self, counter: int) -> ir.Op:
        place = self._constant(counter, self._kernel.index_dtype)
        access = ir.Access(self.report.memory, operation="add")
        return self._op("atomic", UINT32, place, self._constant(1, UINT32), attribute=access)

    def _write_record(self, start: ir.Value, site: ir.Value, values: Sequence[ir.Value]) -> None:
        index_dtype = self._kernel.index_dtype
        thread = [self._op("global_id", index_dtype, attribute=axis) for axis in range(len(self._kernel.group))]
        for place, bits in enumerate(map(self._bits, (site, *thread, *values))):
            for half, word in enumerate((bits, self._op("shr", UINT64, bits, 32))):
                index = self._op("add", index_dtype, start, 2 * place + half)
                self._op("store", UINT32, index, self._cast(word, UINT32), attribute=ir.Access(self.report.memory))

    def _fault_unless(self, fine: Sequence[ir.Value], op: ir.Op, message: str, values: Sequence[ir.Value]) -> None:
        if not fine:
            return
        all_fine = fine[0]
        for condition in fine[1:]:
            all_fine = self._op("and", BOOL, all_fine, condition)
        outer = self._when(self._op("and", BOOL, self._op("not", BOOL, all_fine), self._healthy()))
        self._body.append(ir.Assign(self._site, self._new_site(op, message, values)))
        for variable, value in zip(self._values, values, strict=False):
            self._body.append(ir.Assign(variable, self._bits(value)))
        self._body = outer

    def _print(self, op: ir.Op) -> None:
        outer = self._when(self._healthy())
        line = self._take_number(_LINES)
        self._when(self._op("lt", BOOL, line, MOST_LINES))
        start = self._op("add", UINT32, self._op("mul", UINT32, line, self.report.record_words), self.report.head_words)
        self._write_record(
            self._cast(start, self._kernel.index_dtype), self._new_site(op, op.attribute, op.args), op.args
        )
        self._body = outer

    def _access(self, op: ir.Op) -> None:
        access, result = dataclasses.replace(op), ir.Variable(op.dtype, op.hint)
        (indices, stored), shape = ir.split_access(op), op.attribute.memory.shape
        # As an unsigned number, a negative index is too large.
        pairs = [
            [self._cast(self._cast(part, INT64), UINT64) for part in pair] for pair in zip(indices, shape, strict=True)
        ]
        self._fault_unless([self._op("lt", BOOL, *pair) for pair in pairs], access, "", [*indices, *shape])
        if self._checks == Checks.NAN and op.dtype.kind == "f":
            self._fault_unless([self._op("eq", BOOL, v, v) for v in stored], access, problems.NAN_STORED, indices)
        self._body += [ir.Declare(result), ir.Assign(result, self._constant(0, op.dtype))]
        gives_result = op.name != "store" and op.attribute.operation != "store"
        self._body.append(ir.If(self._healthy(), [access, *[ir.Assign(result, access)] * gives_result], []))
        # The operation itself becomes the read, since others refer to it.
        op.name, op.args, op.attribute, op.pinned = "read", (), result, False
        self._body.append(op)

    def _arithmetic(self, op: ir.Op, message: str, operand: int) -> None:
        if op.name == "cast":
            (low, high), whole = LIMITS[op.dtype], self._op("trunc", op.args[0].dtype, op.args[0])
            fine = [self._op("ge", BOOL, whole, float(low)), self._op("lt", BOOL, whole, float(high + 1))]
        elif op.name in ("shl", "shr"):
            fine = [self._op("ge", BOOL, op.args[1], 0), self._op("lt", BOOL, op.args[1], 8 * op.dtype.itemsize)]
        else:
            fine = [self._op("ne", BOOL, op.args[1], 0)]
        self._fault_unless(fine, op, message, [op.args[operand]])

    def _rewrite(self, body: ir.Body) -> None:
        outer, self._body = self._body, []
        for node in body:
            if isinstance(node, ir.Op):
                self._rewrite_op(node)
                continue
            for inner in ir.bodies(node):
                self._rewrite(inner)
            if isinstance(node, ir.Loop) and self._checks and not ir.has_collectives(node.body):
                parent, self._body = self._body, []
                leave = ir.If(self._healthy(), [], [ir.Jump(node.label)])
                node.body[:0], self._body = [*self._body, leave], parent
            self._body.append(node)
        body[:], self._body = self._body, outer

    def _rewrite_op(self, op: ir.Op) -> None:
        self._where = op.where
        if op.name == "print":
            self._print(op)
        elif self._checks and op.name == "check":
            self._fault_unless(op.args[:1], op, op.attribute, op.args[1:])
        elif self._checks and op.name in ir.ACCESSES:
            self._access(op)
        else:
            if self._checks and (problem := problems.arithmetic(op)):
                self._arithmetic(op, *problem)
            self._body.append(op)

    def run(self) -> None:
        kernel, variables = self._kernel, [self._site, *self._values]
        self._rewrite(kernel.body)
        # Every return now goes by way of the code that hands in the fault.
        kernel.label.kind = "block"
        whole = self._body
        for variable in variables:
            whole += [ir.Declare(variable), ir.Assign(variable, self._constant(0, variable.dtype))]
        whole.append(ir.Block(kernel.label, list(kernel.body)))
        if self._checks:
            self._when(self._op("not", BOOL, self._healthy()))
            self._when(self._op("eq", BOOL, self._take_number(_FAULTS), 0))
            start = self._constant(_HEADER, kernel.index_dtype)
            self._write_record(start, self._read(self._site), [self._read(value) for value in self._values])
        kernel.body[:], kernel.label = whole, ir.Label("return")
        kernel.memories.append(self.report.memory)


def add_report(kernel: ir.Kernel, checks: Checks) -> Report | None:
    """Rewrite a kernel that prints, or that must do these checks itself."""
    if not any(checks or op.name == "print" for op in kernel.ops()):
        return None
    rewriter = _Rewriter(kernel, checks)
    rewriter.run()
    return rewriter.report
