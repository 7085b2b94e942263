"""The IR's rules: scopes, labels and the types of every operation. A failure here is a fault in accel itself."""

from __future__ import annotations

from ..._base.dtypes import BOOL
from ..._base.errors import AccelError
from . import nodes as ir
from .operations import ACCESSES, OPERATIONS


class InvalidIR(AccelError):
    pass


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise InvalidIR(f"accel produced invalid IR ({problem}); please report this, with the kernel")


def _verify_op(op: ir.Op, visible: dict[object, None]) -> None:
    entry = OPERATIONS.get(op.name)
    if not (entry and isinstance(op.attribute, entry.attribute) and entry.signature(op)):
        _require(False, f"{op.name}{[str(arg.dtype) for arg in op.args]} -> {op.dtype} at line {op.where.line}")
    if op.name == "read":
        _require(op.attribute in visible, "a variable is read outside its scope")
    elif op.name in ACCESSES:
        _require(op.attribute.memory in visible, "an unknown memory is accessed")


def _verify_body(body: ir.Body, visible: dict[object, None], *own: object) -> None:
    """`visible` is a stack, since a copy for each body would take quadratic time."""
    depth = len(visible)
    visible.update(dict.fromkeys(own))
    for node in body:
        for value in ir.operands(node):
            _require(not isinstance(value, ir.Op) or value in visible, "a value is used outside its scope")
        match node:
            case ir.Op():
                _require(node not in visible, "an operation stands twice")
                _verify_op(node, visible)
                visible[node] = None
            case ir.Declare(variable):
                visible[variable] = None
            case ir.Assign(variable, value):
                _require(variable in visible, "a variable is assigned outside its scope")
                _require(variable.dtype == value.dtype, "a variable is given a value of another type")
            case ir.Jump(label):
                _require(label in visible and node is body[-1], "a jump is misplaced")
            case ir.If(condition, then, otherwise):
                _require(condition.dtype == BOOL, "a condition is not a bool")
                _verify_body(then, visible)
                _verify_body(otherwise, visible)
            case ir.Block(label, inner):
                _verify_body(inner, visible, label)
            case ir.Loop(label, following, inner, counter):
                if counter:
                    _verify_op(counter, visible)
                _verify_body(inner, visible, label, following, counter)
    while len(visible) > depth:
        visible.popitem()


def verify(kernel: ir.Kernel) -> None:
    _verify_body(kernel.body, {}, kernel.label, *kernel.memories)
