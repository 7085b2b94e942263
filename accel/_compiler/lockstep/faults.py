"""An interpreter that raises the fault of a check that fails. It needs an eager machine."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._base.errors import KernelFault
from .. import ir, problems
from .interpreter import Interpreter
from .machine import Mask


class FaultFinder(Interpreter):
    def evaluate(self, op: ir.Op, args: list[Any], mask: Mask) -> Any:
        if op.name == "check" and (bad := ~args[0] if mask is None else ~args[0] & mask).any():
            lane = int(np.argmax(bad))
            values = [self.spread(value)[lane] for value in args[1:]]
            raise problems.failed(self.kernel.name, op.where, self.global_id(lane), op.attribute, values)
        return super().evaluate(op, args, mask)

    def global_id(self, lane: int) -> tuple[int, ...]:
        return tuple(int(self.thread_id("global_id", axis)[lane]) for axis in range(len(self.kernel.group)))

    def fault(self, op: ir.Op, lane: int, problem: str, index: tuple[int, ...] | None = None) -> KernelFault:
        return problems.fault(self.kernel.name, op.where, self.global_id(lane), problem, index)
