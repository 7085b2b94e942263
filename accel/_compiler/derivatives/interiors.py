"""Gives a stencil's gather a second version, without its many guards, for the threads that are far from the edges."""

from __future__ import annotations

from ..._base.dtypes import BOOL, INT64
from .. import ir
from .folding import Folder
from .structure import shifted
from .writes import coordinate

# What each comparison gives if its first operand is the smaller.
_IF_LESS = {"lt": True, "le": True, "ne": True, "eq": False, "gt": False, "ge": False}


class _Interior(Folder):
    """It takes a thread's id to lie above each constant that it is compared with, and below each extent."""

    def __init__(self, body: ir.Body) -> None:
        super().__init__(body)
        # By axis, the least id; and by axis and extent, how far below that it must stay.
        self.floors: dict[int, int] = {}
        self.margins: dict[tuple[int, ir.Input], int] = {}

    def simplified(self, op: ir.Op, args: list[ir.Value]) -> ir.Value | None:
        for first, second in ((0, 1), (1, 0)) if op.name in _IF_LESS else ():
            own, bound = coordinate(args[first]), coordinate(args[second])
            if own and bound and isinstance(axis := own.base, int) and not isinstance(bound.base, int | ir.Op):
                gap = own.offset - bound.offset
                if bound.base is None:
                    self.floors[axis] = max(self.floors.get(axis, 0), 1 - gap)
                else:
                    self.margins[axis, bound.base] = max(self.margins.get((axis, bound.base), gap), gap)
                is_less = (bound.base is not None) == (first == 0)
                return ir.constant(
                    _IF_LESS[op.name] if is_less or op.name in ("eq", "ne") else not _IF_LESS[op.name], BOOL
                )
        return super().simplified(op, args)


def with_interior(body: ir.Body) -> ir.Body:
    interior, code = _Interior(body), ir.Builder()
    quick = interior.cloned(body)
    axes = sorted({*interior.floors, *(axis for axis, _ in interior.margins)})
    ids = {axis: code.emit("global_id", INT64, attribute=axis) for axis in axes}
    tests = [code.test("ge", ids[axis], least) for axis, least in interior.floors.items()]
    tests += [code.test("lt", shifted(code, ids[axis], by), extent) for (axis, extent), by in interior.margins.items()]
    if not tests:
        return body
    # The last `and` is only there to carry the mark.
    (is_inside := code.test("and", inside := code.all(*tests), inside)).hint = ir.INTERIOR
    return [*code.body, ir.If(is_inside, quick, body)]
