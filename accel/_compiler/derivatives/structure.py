"""Brings a kernel into the form that derivatives are made from: no jumps, no blocks, and one number to an access."""

from __future__ import annotations

import dataclasses

from ..._base.dtypes import BOOL
from .. import ir
from .activity import is_rule_s_check

# For each loop, the flags of which any ends it after the trip that sets it.
Exits = dict[ir.Loop, list[ir.Variable]]


def _always_leaves(body: ir.Body) -> bool:
    last = body[-1] if body else None
    return isinstance(last, ir.Jump) or (isinstance(last, ir.If) and all(map(_always_leaves, ir.bodies(last))))


def any_of(code: ir.Builder, flags: list[ir.Variable]) -> ir.Value:
    found = code.read(flags[0])
    for flag in flags[1:]:
        found = code.test("or", found, code.read(flag))
    return found


def close_loop(code: ir.Builder, loop: ir.Loop, flags: list[ir.Variable]) -> None:
    """Make the loop's flags end it."""
    if flags:
        with code.into(loop.body), code.when(any_of(code, flags)):
            code.body.append(ir.Jump(loop.label))


class Narrower(ir.Cloner):
    """Takes each access of several numbers apart."""

    def __init__(self, builder: ir.Builder) -> None:
        super().__init__(builder)
        self._parts: dict[ir.Value, list[ir.Op]] = {}

    def operation(self, op: ir.Op) -> None:
        if op.name == "item" and op.args[0] in self._parts:
            self.copies[op] = self._parts[op.args[0]][op.attribute]
        elif op.name in ir.ACCESSES and op.attribute.width > 1:
            code, whole = self.builder, self.copy_of(op)
            (*leading, last), values = ir.split_access(whole)
            access, self._parts[op] = whole.attribute._replace(width=1), []
            for k in range(op.attribute.width):
                operands = *leading, shifted(code, last, k), *values[k : k + 1]
                self._parts[op].append(code.emit(op.name, op.dtype, *operands, attribute=access, pinned=True))
        else:
            super().operation(op)


def shifted(code: ir.Builder, index: ir.Value, by: int) -> ir.Value:
    if isinstance(index, ir.Constant):
        return ir.constant(int(index.value) + by, index.dtype)
    return weak(code, "add", index, by) if by else index


def weak(code: ir.Builder, name: str, a: ir.Value, b: ir.Value | int) -> ir.Op:
    """Arithmetic on indices, which never wraps, and which the prover therefore follows."""
    op = code.emit(name, a.dtype, a, b)
    op.weak = a.dtype.itemsize == 8
    return op


class _Structurer(ir.Cloner):
    def __init__(self, kernel: ir.Kernel, keeps_checks: bool) -> None:
        super().__init__(ir.Builder(where=kernel.head))
        self._keeps_checks = keeps_checks
        self.exits: Exits = {}
        # In a fixed order, so that the generated code is the same in every process.
        self._jumped = list(dict.fromkeys(node.label for node in ir.walk(kernel.body) if isinstance(node, ir.Jump)))
        self._flags: dict[ir.Label, ir.Variable] = {}

    def open(self, label: ir.Label) -> None:
        if label in self._jumped:
            self._flags[label] = self.builder.variable(BOOL, "has_left")

    def _flags_of(self, labels: set[ir.Label]) -> list[ir.Variable]:
        return [self._flags[label] for label in self._jumped if label in labels]

    def operation(self, op: ir.Op) -> None:
        if op.name not in ("check", "print") or (self._keeps_checks and is_rule_s_check(op)):
            super().operation(op)

    def append(self, body: ir.Body) -> None:
        code = self.builder
        for position, node in enumerate(body):
            if isinstance(node, ir.Op | ir.Declare | ir.Assign):
                super().append([node])
                continue
            rest = body[position + 1 :]
            match node:
                case ir.Jump(label):
                    code.body.append(ir.Assign(self._flags[label], ir.constant(True, BOOL)))
                case ir.If(condition, then, otherwise):
                    # The prover learns from a guard only if the code that it guards stays under it.
                    if _always_leaves(then):
                        otherwise, rest = otherwise + rest * (not _always_leaves(otherwise)), []
                    elif _always_leaves(otherwise):
                        then, rest = then + rest, []
                    code.body.append(ir.If(self.of(condition), self.cloned(then), self.cloned(otherwise)))
                case ir.Block(label, inner):
                    self.open(label)
                    self.append(inner)
                case ir.Loop():
                    self._loop(node)
            if not rest:
                return
            if flags := self._flags_of(ir.escapes(node)):
                with code.when(code.test("not", any_of(code, flags))):
                    self.append(rest)
                return

    def _loop(self, old: ir.Loop) -> None:
        self.open(old.label)
        counter = old.counter and self.copy_of(old.counter)
        with self.builder.into([]) as body:
            self.open(old.next)
            self.append(old.body)
        loop = ir.Loop(ir.Label("break"), ir.Label("continue"), body, counter, old.unroll)
        self.exits[loop] = self._flags_of({old.label, *ir.escapes(old)})
        self.builder.body.append(loop)


def structured(kernel: ir.Kernel, keeps_checks: bool) -> tuple[ir.Kernel, Exits]:
    """A copy, without its checks and prints. With `keeps_checks`, those of the rules remain.

    Its loops are not valid until `close_loop` has given them their exits.
    """
    structurer = _Structurer(kernel, keeps_checks)
    structurer.open(kernel.label)
    structurer.append(kernel.body)
    return dataclasses.replace(kernel, body=structurer.builder.body, memories=[*kernel.memories]), structurer.exits
