"""What each integer can be. This spares fix-ups where a value cannot be negative or cannot overflow."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..._base.dtypes import LIMITS
from .. import ir


class Ranges:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        self._known: dict[object, ir.Range] = {}
        self._exact: set[ir.Op] = set()
        nodes = [n.counter if isinstance(n, ir.Loop) else n for n in ir.walk(kernel.body)]
        while self._sweep(nodes):
            pass

    def of(self, value: ir.Value) -> ir.Range:
        if isinstance(value, ir.Constant):
            return int(value.value), int(value.value)
        limits = LIMITS.get(value.dtype, (0, 1))
        if isinstance(value, ir.Input):
            return {"shape": (0, limits[1]), "grid": (1, limits[1]), "groups": (1, limits[1])}.get(value.role, limits)
        return self._known.get(value, limits)

    def cannot_overflow(self, op: ir.Op) -> bool:
        return op in self._exact

    def _sweep(self, nodes: Sequence[ir.Statement | None]) -> bool:
        changed = False
        for node in nodes:
            if isinstance(node, ir.Op) and node.dtype in LIMITS:
                low, high = LIMITS[node.dtype]
                found = self._unwrapped(node)
                if found and low <= found[0] <= found[1] <= high:
                    self._exact.add(node)
                    self._known[node] = found
                elif found and node.weak and node.name in ("add", "sub", "mul"):
                    # It does not wrap where the kernel runs it. A product that is run ahead of its guard may give 0.
                    self._exact.add(node)
                    self._known[node] = max(min(found[0], 0 if node.name == "mul" else high), low), min(found[1], high)
                else:
                    self._exact.discard(node)
                    self._known[node] = low, high
            elif isinstance(node, ir.Assign) and node.variable.dtype in LIMITS:
                changed |= self._widen(node.variable, self.of(node.value))
        return changed

    def _widen(self, variable: ir.Variable, new: ir.Range) -> bool:
        """A bound that moves goes straight to 0 or to the type's limit, so that loops settle at once."""
        old = self._known.get(variable)
        if old:
            low, high = LIMITS[variable.dtype]
            new = (old[0] if new[0] >= old[0] else 0 if new[0] >= 0 else low), (old[1] if new[1] <= old[1] else high)
        self._known[variable] = new
        return new != old

    def _unwrapped(self, op: ir.Op) -> ir.Range | None:
        """The range of the mathematical result, where there is a rule for it."""
        if any(arg.dtype.kind == "f" for arg in op.args):
            return None
        group = self._kernel.group
        match op.name:
            case "read":
                return self._known.get(op.attribute)
            case "global_id" | "group_id":
                return 0, LIMITS[op.dtype][1] - 1
            case "local_id" | "local_index":
                return 0, (math.prod(group) if op.attribute is None else group[op.attribute]) - 1
        return ir.OPERATIONS[op.name].bounds(op, *map(self.of, op.args))
