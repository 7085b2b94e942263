"""Lets a weak integer wrap where nobody can tell: in a hash, whose every use ends in a mask or a cast.

The low 64 bits of a sum, a product or a bit operation depend only on the low 64 bits of its operands. So what a mask
or a cast keeps of such a result is just what it keeps of Python's unbounded one.
"""

from __future__ import annotations

from collections import defaultdict

from .. import ir

_KEEP_LOW_BITS = frozenset({"add", "sub", "mul", "neg", "not", "and", "or", "xor", "cast"})


def _passes_on(op: ir.Op, position: int) -> bool:
    """Whether an operand's high bits matter only if those of the result do."""
    if op.name == "select":
        return position > 0
    if op.name == "cast" and op.attribute == ir.Mode.TO_MASK:
        return True
    return op.weak and op.dtype.kind in "iu" and (op.name in _KEEP_LOW_BITS or (op.name, position) == ("shl", 0))


def _drops_high_bits(op: ir.Op) -> bool:
    if op.name == "and" and op.weak:
        return any(isinstance(arg, ir.Constant) and arg.value >= 0 for arg in op.args)
    return op.name == "cast" and op.attribute == ir.Mode.WRAPS


def forgive_overflow(kernel: ir.Kernel) -> None:
    sources: dict[object, list[object]] = defaultdict(list)
    pending: list[object] = []
    for node in ir.walk(kernel.body):
        if isinstance(node, ir.Assign):
            sources[node.variable].append(node.value)
        elif not isinstance(node, ir.Op):
            pending += ir.operands(node)
        elif node.name == "read":
            sources[node].append(node.attribute)
        elif not _drops_high_bits(node):
            for position, arg in enumerate(node.args):
                (sources[node] if _passes_on(node, position) else pending).append(arg)
    needed: set[object] = set()
    while pending:
        if (item := pending.pop()) not in needed:
            needed.add(item)
            pending += sources[item]
    for op in kernel.ops():
        if op.dtype.kind in "iu" and op not in needed:
            op.weak = False
