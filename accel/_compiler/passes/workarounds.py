"""Passes that keep a driver's compiler from going wrong. A dialect lists those that it needs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from .. import ir
from .variation import Level, Variation


def fence_branches(kernel: ir.Kernel) -> None:
    """Put a barrier before each branch or loop that holds one, wherever the whole group is sure to come."""
    variation = Variation(kernel)

    def uniform(*items: object) -> bool:
        return all(variation.of(item) <= Level.GROUP_UNIFORM for item in items)

    def fence(body: ir.Body) -> None:
        for node in list(body):
            inside = (op for inner in ir.bodies(node) for op in ir.walk(inner) if isinstance(op, ir.Op))
            barrier = next((op for op in inside if op.name == "barrier"), None)
            if barrier and not isinstance(node, ir.Block):
                body.insert(body.index(node), dataclasses.replace(barrier))
            # Threads that leave a loop early miss the whole of its later trips.
            exits = [node.label, *ir.escapes(node)] if isinstance(node, ir.Loop) else []
            if barrier and uniform(*ir.operands(node), *exits):
                for inner in ir.bodies(node):
                    fence(inner)
            if not uniform(*ir.escapes(node)):
                return

    fence(kernel.body)


def volatile_private_arrays(kernel: ir.Kernel) -> None:
    """Those that an index reaches which is no constant."""
    for op in kernel.ops():
        if op.name in ir.ACCESSES and not all(isinstance(index, ir.Constant) for index in ir.split_access(op)[0]):
            op.attribute.memory.is_volatile = op.attribute.memory.space == "private"


def volatile_loads(kernel: ir.Kernel) -> None:
    """Those that could give another value if they were repeated after a barrier."""
    for memory in ir.written(kernel.body) if any(op.name == "barrier" for op in kernel.ops()) else ():
        memory.has_volatile_loads = True


WORKAROUNDS: dict[str, Callable[[ir.Kernel], None]] = {
    each.__name__: each for each in (fence_branches, volatile_private_arrays, volatile_loads)
}
