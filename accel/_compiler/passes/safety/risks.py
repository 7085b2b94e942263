"""The ways in which an operation can go wrong."""

from __future__ import annotations

from enum import Enum, auto

from ... import ir


class Risk(Enum):
    FALSE = auto()  # the condition of a check
    MISALIGNED = auto()  # the last index of a wide access
    ZERO = auto()  # a divisor
    COUNT = auto()  # of a shift: negative, or not below the width
    OVERFLOW = auto()  # of a weak integer, or in a cast that must keep the value


# An integer is the axis of an index that may be out of range.
Risks = list[Risk | int]
_CAN_OVERFLOW = frozenset({"add", "sub", "mul", "neg", "shl", "floordiv", "cast"})


def risks(op: ir.Op) -> Risks:
    if op.name in ir.ACCESSES:
        return [*range(len(op.attribute.memory.shape)), *[Risk.MISALIGNED] * (op.attribute.width > 1)]
    if op.name == "check":
        return [Risk.FALSE]
    if op.dtype.kind not in "iu":
        return []
    found: Risks = []
    if op.pinned and op.name in ("floordiv", "mod", "shl", "shr"):
        found.append(Risk.COUNT if op.name in ("shl", "shr") else Risk.ZERO)
    from_float = op.name == "cast" and op.args[0].dtype.kind == "f" and op.attribute != ir.Mode.WRAPS
    if (op.weak and op.name in _CAN_OVERFLOW) or op.attribute == ir.Mode.MUST_FIT or from_float:
        found.append(Risk.OVERFLOW)
    return found
