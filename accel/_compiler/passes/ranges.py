"""What each integer can be. This spares fix-ups where a value cannot be negative or cannot overflow."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ..._base.dtypes import LIMITS
from .. import ir

Range = tuple[int, int]


def _hull(*ranges: Range) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _corners(function: Callable[[int, int], int], a: Range, b: Range) -> Range:
    values = [function(x, y) for x in a for y in b]
    return min(values), max(values)


class Ranges:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        self._known: dict[object, Range] = {}
        self._exact: set[ir.Op] = set()
        nodes = [n.counter if isinstance(n, ir.Loop) else n for n in ir.walk(kernel.body)]
        while self._sweep(nodes):
            pass

    def of(self, value: ir.Value) -> Range:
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

    def _widen(self, variable: ir.Variable, new: Range) -> bool:
        """A bound that moves goes straight to 0 or to the type's limit, so that loops settle at once."""
        old = self._known.get(variable)
        if old:
            low, high = LIMITS[variable.dtype]
            new = (old[0] if new[0] >= old[0] else 0 if new[0] >= 0 else low), (old[1] if new[1] <= old[1] else high)
        self._known[variable] = new
        return new != old

    def _unwrapped(self, op: ir.Op) -> Range | None:
        """The range of the mathematical result, where there is a rule for it."""
        if any(arg.dtype.kind == "f" for arg in op.args):
            return None
        bits, group = 8 * op.dtype.itemsize, self._kernel.group
        match op.name, [self.of(arg) for arg in op.args]:
            case "read", _:
                return self._known.get(op.attribute)
            case (("global_id" | "group_id"), _):
                return 0, LIMITS[op.dtype][1] - 1
            case "local_id", _:
                return 0, group[op.attribute] - 1
            case "local_index", _:
                return 0, math.prod(group) - 1
            case (("popcount" | "leading_zeros" | "trailing_zeros"), _):
                return 0, bits
            case "counter", [start, stop]:
                return start[0], max(start[0], stop[1] - 1)
            case (("between" | "select"), [_, a, b]):
                return _hull(a, b)
            case "cast", [a]:
                return a
            case "neg", [a]:
                return -a[1], -a[0]
            case (("add" | "sub" | "mul"), [a, b]):
                return _corners(getattr(int, f"__{op.name}__"), a, b)
            case (("min" | "max"), [a, b]):
                return _corners(min if op.name == "min" else max, a, b)
            # A divisor of zero is a fault, and the emitter then divides by one.
            case "floordiv", [a, b] if b[0] >= 0:
                return _corners(int.__floordiv__, a, (max(b[0], 1), max(b[1], 1)))
            case "mod", [_, b] if b[0] >= 0:
                return 0, max(b[1] - 1, 0)
            case (("shl" | "shr"), [a, b]):
                counts = b if b[0] >= 0 and b[1] < bits else (0, bits - 1)
                return _corners(int.__lshift__ if op.name == "shl" else int.__rshift__, a, counts)
            case "and", [a, b] if a[0] >= 0 or b[0] >= 0:
                return 0, min(high for low, high in (a, b) if low >= 0)
            case (("or" | "xor"), [a, b]) if a[0] >= 0 and b[0] >= 0:
                return 0, (1 << max(a[1], b[1]).bit_length()) - 1
        return None
