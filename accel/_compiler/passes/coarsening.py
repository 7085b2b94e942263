"""Gives each thread of an elementwise kernel on 16-bit numbers four adjacent elements, which it moves in one access.

A GPU's threads are too few to keep its memory busy if each asks for only two bytes at a time.
"""

from __future__ import annotations

from .. import ir

_RUN = 4


def _is_own_element(op: ir.Op) -> bool:
    """Whether it reads or writes the thread's own element of a dense argument."""
    (memory, width, _), (indices, _) = op.attribute, ir.split_access(op)
    return (
        op.name != "atomic"
        and (memory.space, memory.strides, width, len(indices)) == ("global", None, 1, 1)
        and memory.dtype.itemsize in (2, 4)
        and getattr(indices[0], "name", None) == "global_id"
    )


def _suits(kernel: ir.Kernel) -> bool:
    effects = [op for op in kernel.ops() if ir.OPERATIONS[op.name].effect is not ir.Effect.NONE]
    return (
        len(kernel.group) == 1
        and all(op.name in ir.ACCESSES and _is_own_element(op) for op in effects)
        and any(op.dtype.itemsize == 2 for op in effects)
        and set(effects) <= set(kernel.body)
        and not any(isinstance(node, ir.Loop) or ir.escapes(node) for node in kernel.body)
    )


class _Element(ir.Cloner):
    """Copies the kernel's code for one element."""

    def __init__(self, builder: ir.Builder, position: ir.Value) -> None:
        super().__init__(builder)
        self._position = position

    def operation(self, op: ir.Op) -> None:
        if op.name == "global_id":
            self.copies[op] = self._position
        else:
            super().operation(op)


def _whole_run(code: ir.Builder, body: ir.Body, first: ir.Value) -> None:
    elements = [_Element(code, code.emit("add", first.dtype, first, k)) for k in range(_RUN)]
    for node in body:
        if not (isinstance(node, ir.Op) and node.name in ir.ACCESSES):
            for element in elements:
                element.append([node])
            continue
        values = [element.of(value) for element in elements for value in node.args[1:]]
        wide = code.emit(node.name, node.dtype, first, *values, attribute=node.attribute._replace(width=_RUN))
        for k, element in enumerate(elements if node.name == "load" else ()):
            element.copies[node] = code.emit("item", node.dtype, wide, attribute=k)


def coarsen(kernel: ir.Kernel) -> None:
    """For a kernel that cannot see its groups. If it is changed, it tests the end of the grid itself."""
    if not _suits(kernel):
        return
    code, dtype = ir.Builder(where=kernel.head), kernel.index_dtype
    thread, count = code.emit("global_id", dtype, attribute=0), ir.Input(dtype, "grid", name="grid0")
    whole_runs = code.emit("floordiv", dtype, count, _RUN)
    with code.when(code.test("lt", thread, whole_runs)):
        _whole_run(code, kernel.body, code.emit("mul", dtype, thread, _RUN))
    with code.when(code.test("eq", thread, whole_runs)):
        counter = code.new_op("counter", dtype, code.emit("mul", dtype, thread, _RUN), count)
        rest = _Element(code, counter).cloned(kernel.body)
        code.body.append(ir.Loop(ir.Label("break"), ir.Label("continue"), rest, counter, unroll=1))
    kernel.body[:], kernel.coarsening = code.body, _RUN
