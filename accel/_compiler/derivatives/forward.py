"""Forward mode: beside each active value runs its tangent."""

from __future__ import annotations

from .. import ir
from .activity import EXTREMES, Activity, smooth_operands, tangent_dtype
from .parameters import Parameters, Role, load, store
from .partials import Partials, share_of_extreme
from .structure import Exits, close_loop


class Tangents(ir.Builder):
    """`rewrite` adds them to a structured kernel's body."""

    def __init__(
        self,
        exits: Exits,
        active: Activity,
        partials: Partials,
        shadows: dict[ir.Memory, ir.Memory],
        parameters: Parameters,
    ) -> None:
        super().__init__()
        self._exits, self._active, self._partials = exits, active, partials
        self._shadows, self._parameters = shadows, parameters
        self._values: dict[ir.Value, ir.Value] = {}
        self._variables: dict[ir.Variable, ir.Variable] = {}

    def _of(self, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Input) and value in self._active:
            # A weak float comes in two precisions, and its tangent in whichever is asked for first.
            return self.as_dtype(self._parameters.number(Role("tangent", value.leaf), value.dtype), value.dtype)
        return self._values.get(value) or ir.constant(0, tangent_dtype(value.dtype))

    def statement(self, node: ir.Statement) -> None:
        super().statement(node)
        match node:
            case ir.Declare(variable) if variable in self._active:
                self._variables[variable] = self.variable(tangent_dtype(variable.dtype), f"d_{variable.hint}")
            case ir.Assign(variable, value) if variable in self._active:
                self.body.append(ir.Assign(self._variables[variable], self._of(value)))
            case ir.Loop():
                close_loop(self, node, self._exits[node])
            case ir.Op() if node.name in ir.ACCESSES:
                if node.attribute.memory in self._active:
                    self._access(node)
            case ir.Op() if node in self._active:
                self._values[node] = self._tangent(node)

    def _access(self, op: ir.Op) -> None:
        (memory, _, operation), (indices, values) = op.attribute, ir.split_access(op)
        shadow = self._shadows[memory]
        if op.name == "load":
            self._values[op] = load(self, shadow, *indices)
        elif operation in EXTREMES:
            final = load(self, self._parameters.beside("final", memory), *indices)
            with self.when(self.test("eq", values[0], final)):
                store(self, shadow, *indices, self._of(values[0]), atomic="exchange")
        else:
            store(self, shadow, *indices, self._of(values[0]), atomic=operation)

    def _tangent(self, op: ir.Op) -> ir.Value:
        dtype = tangent_dtype(op.dtype)
        if op.name == "read":
            return self.read(self._variables[op.attribute])
        if op.name in ("shuffle", "subgroup_sum"):
            return self.emit(op.name, dtype, self._of(op.args[0]), *op.args[1:])
        if op.name in ir.COLLECTIVES:
            share = self.emit("mul", dtype, share_of_extreme(self, op.args[0], op), self._of(op.args[0]))
            return self.emit("subgroup_sum", dtype, share)
        total: ir.Value | None = None
        for position, operand in active_operands(op, self._active):
            term = self._partials.through(self, op, position, self._of(operand), lambda value: value)
            total = self.as_dtype(term, dtype) if total is None else self.emit("add", dtype, total, term)
        assert total
        return total


def active_operands(op: ir.Op, active: Activity) -> list[tuple[int, ir.Value]]:
    """With their positions."""
    smooth = smooth_operands(op)
    first = len(op.args) - len(smooth) if op.name in ("select", "with_derivative") else 0
    return [(position, operand) for position, operand in enumerate(smooth, first) if operand in active]
