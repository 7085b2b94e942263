"""Slices a kernel down to what some of its writes need. Unlike the usual clean-up, this drops loops and stores too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from .. import ir


def reads_memory(op: ir.Op) -> bool:
    """An add or an extreme, whose result a derivative never uses, needs nothing that was written before."""
    return op.name == "load" or (op.name == "atomic" and op.attribute.operation not in ("add", "min", "max"))


class _Graph:
    def __init__(self, body: ir.Body) -> None:
        self.parent: dict[object, ir.Statement | None] = {}
        # Where an access stands in the program. All inside one outermost loop may run in any order.
        self._place: dict[ir.Op, int] = {}
        self._setters: dict[object, list[ir.Statement]] = defaultdict(list)
        self._writes: dict[ir.Memory, list[ir.Op]] = defaultdict(list)
        self._visit(body, None, None)

    def _visit(self, body: ir.Body, parent: ir.Statement | None, place: int | None) -> None:
        for node in body:
            self.parent[node] = parent
            if isinstance(node, ir.Op):
                if node.name in ir.ACCESSES:
                    self._place[node] = len(self.parent) if place is None else place
                    self._writes[node.attribute.memory] += [node] * ir.writes(node)
            elif isinstance(node, ir.Declare | ir.Assign):
                self._setters[node.variable].append(node)
            elif isinstance(node, ir.Jump):
                self._setters[node.label].append(node)
            elif isinstance(node, ir.Loop):
                self.parent[node.counter] = node
                self._visit(node.body, node, len(self.parent) if place is None else place)
            else:
                for inner in ir.bodies(node):
                    self._visit(inner, node, place)

    def needs(self, node: object) -> list[object]:
        if not isinstance(node, ir.Op | ir.Declare | ir.Assign | ir.Jump | ir.If | ir.Block | ir.Loop):
            return []
        found: list[object] = [self.parent.get(node), *ir.operands(node)]
        if isinstance(node, ir.Op) and node.name == "read":
            found += self._setters.pop(node.attribute, [])
        elif isinstance(node, ir.Op) and reads_memory(node) and (writes := self._writes[node.attribute.memory]):
            # The writes are in the program's order, and each need be found only once.
            while writes and self._place[writes[0]] <= self._place[node]:
                found.append(writes.pop(0))
        elif isinstance(node, ir.Loop):
            found += [*self._setters[node.label], *self._setters[node.next]]
        elif isinstance(node, ir.Block):
            found += self._setters[node.label]
        return found


def prune(body: ir.Body, is_wanted: Callable[[ir.Op], bool], end: ir.Label | None = None) -> None:
    """`end` is the label that returns from the kernel, if the body has jumps to that."""
    graph = _Graph(body)
    pending: list[object] = [
        op for op in graph.parent if isinstance(op, ir.Op) and (op.name.endswith("barrier") or is_wanted(op))
    ]
    pending += [node for node in graph.parent if isinstance(node, ir.Jump) and node.label is end]
    live: set[object] = set()
    while pending:
        if (node := pending.pop()) not in live:
            live.add(node)
            pending += graph.needs(node)

    def keep(inner: ir.Body) -> None:
        inner[:] = [node for node in inner if node in live]
        for node in inner:
            for each in ir.bodies(node):
                keep(each)

    keep(body)


def accesses(body: ir.Body) -> list[ir.Op]:
    return [op for op in ir.walk(body) if isinstance(op, ir.Op) and op.name in ir.ACCESSES]
