"""Marks each value as uniform, affine in the thread id, or varying."""

from __future__ import annotations

from enum import IntEnum

from ..._base.dtypes import INT32, INT64
from .. import ir


class Level(IntEnum):
    UNIFORM = 0  # the same in every thread of the launch
    GROUP_UNIFORM = 1
    AFFINE = 2  # a group-uniform base, plus group-uniform multiples of the local ids
    VARYING = 3


# Looking a member up in its enum is slow in Python 3.11, and the analysis does so for every operand.
_UNIFORM, _GROUP_UNIFORM, _AFFINE, _VARYING = Level


def _nonlinear(level: Level) -> Level:
    return _VARYING if level == _AFFINE else level


class Variation:
    """Levels count only the threads that are running: one that has left a variable's scope no longer matters to it."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._levels: dict[object, Level] = {}
        # Conditions, counters and labels that enclose the current statement, and how many enclosed each declaration.
        self._control: list[object] = []
        self._depth: dict[object, int] = {kernel.label: 0}
        self._changed = True
        while self._changed:
            self._changed = False
            self._visit(kernel.body)

    def of(self, item: object) -> Level:
        """The level of a value or a variable; for a label, that of the choice of threads that jump to it."""
        return self._levels.get(item, _UNIFORM)

    def is_group_uniform(self, *items: object) -> bool:
        return all(self.of(item) <= _GROUP_UNIFORM for item in items)

    def _raise(self, item: object, level: Level) -> None:
        if level > self.of(item):
            self._levels[item] = level
            self._changed = True

    def _control_since(self, item: object) -> Level:
        return _nonlinear(max(map(self.of, self._control[self._depth[item] :]), default=_UNIFORM))

    def _inside(self, body: ir.Body, *control: object) -> None:
        depth = len(self._control)
        for item in control:
            self._control.append(item)
            if isinstance(item, ir.Label):
                self._depth[item] = len(self._control)
        self._visit(body)
        del self._control[depth:]

    def _visit(self, body: ir.Body) -> None:
        for node in body:
            match node:
                case ir.Op():
                    if self._levels.get(node) != _VARYING:
                        self._raise(node, self._level(node))
                case ir.Declare(variable):
                    self._depth[variable] = len(self._control)
                case ir.Assign(variable, value):
                    self._raise(variable, max(self.of(value), self._control_since(variable)))
                case ir.Jump(label):
                    self._raise(label, self._control_since(label))
                case ir.If(condition, then, otherwise):
                    self._inside(then, condition)
                    self._inside(otherwise, condition)
                case ir.Block(label, inner):
                    self._inside(inner, label)
                case ir.Loop(label, following, inner, counter):
                    if counter:
                        self._raise(counter, self.of(counter.args[0]))
                    self._inside(inner, *ir.operands(node), label, following)

    def _level(self, op: ir.Op) -> Level:
        if op.name == "read":
            return self.of(op.attribute)
        levels = list(map(self.of, op.args))
        highest = max(levels, default=_UNIFORM)
        if op.name in ir.THREAD_IDS:
            return _AFFINE
        if op.name == "group_id":
            return _GROUP_UNIFORM
        if op.name == "atomic" or op.name in ir.COLLECTIVES:
            return _VARYING
        if op.name == "load":
            floor = {"shared": _GROUP_UNIFORM, "private": _VARYING}.get(op.attribute.memory.space)
            return max(_nonlinear(highest), floor or _UNIFORM)
        if op.dtype.kind in "iu":
            if op.name in ("add", "sub", "neg") or (op.name == "mul" and min(levels) < _AFFINE):
                return highest
            if op.name == "between" or (op.name == "cast" and {op.dtype, op.args[0].dtype} == {INT32, INT64}):
                return levels[0]
        return _nonlinear(highest)
