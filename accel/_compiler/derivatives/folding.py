"""Tidies a derivative. A C compiler may not drop the sums with zero that adjoints start from, as -0.0 + 0.0 is 0.0."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable

from .. import ir
from .parameters import SUM


def _is_zero(value: ir.Value) -> bool:
    return isinstance(value, ir.Constant) and bool(value.value == 0)


def _key(value: ir.Value) -> Hashable:
    return (value.dtype, value.value.tobytes()) if isinstance(value, ir.Constant) else value


class Folder(ir.Cloner):
    """Forwards variables to their reads, and does a repeated operation once."""

    def __init__(self, body: ir.Body) -> None:
        super().__init__(ir.Builder())
        self._written = set(ir.written(body))
        # What a variable holds, if that is known; and the result of each operation that is in scope.
        self._known: ChainMap[Hashable, ir.Value | None] = ChainMap()

    def _forget(self, node: ir.Statement) -> None:
        self._known.update({each.variable: None for each in ir.walk([node]) if isinstance(each, ir.Assign)})

    def cloned(self, body: ir.Body) -> ir.Body:
        outer, self._known = self._known, self._known.new_child()
        copy, self._known = super().cloned(body), outer
        return copy

    def append(self, body: ir.Body) -> None:
        for node in body:
            condition = self.of(node.condition) if isinstance(node, ir.If) else None
            if isinstance(condition, ir.Constant) and not ir.escapes(node):
                self.append(ir.bodies(node)[0 if condition.value else 1])
                continue
            if isinstance(node, ir.Loop):
                self._forget(node)
            super().append([node])
            if isinstance(node, ir.Assign):
                self._known[node.variable] = self.of(node.value)
            elif ir.bodies(node):
                self._forget(node)

    def simplified(self, op: ir.Op, args: list[ir.Value]) -> ir.Value | None:
        if op.name == "add" and op.dtype.kind == "f" and op.hint == SUM and any(map(_is_zero, args)):
            return args[_is_zero(args[0])]
        if op.name == "select" and isinstance(args[0], ir.Constant):
            return args[1 if args[0].value else 2]
        if op.dtype.kind == "b" and op.name in ("and", "or", "not"):
            for k, arg in enumerate(args):
                if isinstance(arg, ir.Constant):
                    if op.name == "not":
                        return ir.constant(not arg.value, op.dtype)
                    return args[1 - k] if bool(arg.value) == (op.name == "and") else arg
        return None

    def operation(self, op: ir.Op) -> None:
        args = [*map(self.of, op.args)]
        is_pure = ir.OPERATIONS[op.name].effect is ir.Effect.NONE
        if not (is_pure or (op.name == "load" and op.attribute.memory not in self._written)):
            return super().operation(op)
        key = op.attribute if op.name == "read" else (op.name, op.dtype, op.attribute, op.weak, *map(_key, args))
        if found := self.simplified(op, args) or self._known.get(key):
            self.copies[op] = found
        else:
            super().operation(op)
            self._known[key] = self.of(op)


def folded(body: ir.Body) -> ir.Body:
    return Folder(body).cloned(body)
