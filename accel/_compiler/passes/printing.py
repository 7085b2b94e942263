"""Lets a kernel print, on any backend.

A print becomes plain stores to one more buffer, which the host reads after the launch. It holds the number of lines,
and then a record for each: which print wrote it, the thread's id, and the values, each as a 64-bit number.
"""

from __future__ import annotations

from ..._base.dtypes import INT32, UINT32, UINT64
from .. import ir
from ..reports import HEADER, MOST_LINES, Printout


class _Printer(ir.Builder):
    def __init__(self, kernel: ir.Kernel, widest: int) -> None:
        super().__init__()
        self._kernel, rank = kernel, len(kernel.group)
        self.printout = Printout(kernel.name, rank, 2 * (1 + rank + widest), [])
        self._memory = ir.own_buffer(kernel, "printout", ir.PRINTOUT, self.printout.words)

    def statement(self, node: ir.Statement) -> None:
        if not (isinstance(node, ir.Op) and node.name == "print"):
            return super().statement(node)
        index_dtype, prints = self._kernel.index_dtype, self.printout.prints
        take = ir.Access(self._memory, operation="add")
        line = self.emit("atomic", UINT32, ir.constant(0, index_dtype), ir.constant(1, UINT32), attribute=take)
        with self.when(self.test("lt", line, MOST_LINES)):
            start = self.as_dtype(self.emit("mul", UINT32, line, self.printout.record_words), index_dtype)
            thread = [self.emit("global_id", index_dtype, attribute=axis) for axis in range(self.printout.rank)]
            numbers = ir.constant(len(prints), INT32), *thread, *node.args
            words = (word for number in numbers for word in self.words(self.as_dtype(self.bits(number), UINT64)))
            for place, word in enumerate(words, HEADER):
                index = self.emit("add", index_dtype, start, place)
                self.emit("store", UINT32, index, word, attribute=ir.Access(self._memory))
        prints.append((node.attribute, [value.dtype for value in node.args]))


def add_printout(kernel: ir.Kernel) -> Printout | None:
    if not (widths := [len(op.args) for op in kernel.ops() if op.name == "print"]):
        return None
    printer = _Printer(kernel, max(widths))
    printer.rewrite(kernel.body)
    return printer.printout
