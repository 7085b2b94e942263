"""Finds the values that a vendor's compiler gets wrong unless it cannot see where they come from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from .. import ir


def _loads_of_written_arguments(kernel: ir.Kernel) -> Iterator[ir.Op]:
    """Each number that one gives, if there is a read-only argument with whose loads it could be joined."""
    arguments, written = {memory for memory in kernel.memories if memory.space == "global"}, ir.written(kernel.body)
    for op in kernel.ops() if arguments.difference(written) else ():
        load = op.args[0] if op.name == "item" else op
        if isinstance(load, ir.Op) and load.name == "load":
            memory, width, _ = load.attribute
            if memory in arguments and memory in written and (width == 1 or op is not load):
                yield op


def _tested_gates(kernel: ir.Kernel) -> Iterator[ir.Op]:
    """Those that a branch may depend on with no other gate between. A division has branches of its own."""
    sources: dict[object, list[ir.Value]] = defaultdict(list)
    pending: list[ir.Value] = []
    for node in ir.walk(kernel.body):
        if isinstance(node, ir.Assign):
            sources[node.variable].append(node.value)
        elif not isinstance(node, ir.Op) or node.dtype.kind == "b" or node.name in ("floordiv", "mod"):
            pending += ir.operands(node)
        elif node.name == "store":
            sources[node.attribute.memory] += ir.split_access(node)[1]
    seen: set[ir.Op] = set()
    while pending:
        op = pending.pop()
        if not isinstance(op, ir.Op) or op in seen:
            continue
        seen.add(op)
        if op.name == "gate":
            yield op
        elif op.name == "load":
            pending += sources[op.attribute.memory]
        else:
            pending += sources[op.attribute] if op.name == "read" else op.args


def wrappers(kernel: ir.Kernel) -> dict[ir.Op, str]:
    """For each such value, the operation that hides it in a dialect that has one. It gives its operand back."""
    loads = dict.fromkeys(_loads_of_written_arguments(kernel), "written_load")
    return loads | dict.fromkeys(_tested_gates(kernel), "tested_gate")
