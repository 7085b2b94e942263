"""Finds the values that a vendor's compiler gets wrong unless it cannot see where they come from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._base.programs import Dialect
from .. import ir
from .float_hazards import compared_by_range, comparisons_with_zero
from .gcc_hazards import loads_that_stay_scalar


def _loads_of_written_arguments(kernel: ir.Kernel) -> Iterator[ir.Op]:
    """The numbers that such loads give."""
    written = [memory for memory in ir.written(kernel.body) if memory.space == "global"]
    for op in kernel.ops():
        load = op.args[0] if op.name == "item" else op
        if isinstance(load, ir.Op) and load.name == "load":
            memory, width, _ = load.attribute
            if memory in written and (width == 1 or op is not load):
                yield op


def _tested_gates(kernel: ir.Kernel) -> Iterator[ir.Op]:
    """The gates that a branch may depend on, with no other gate between. A division has branches of its own."""
    # What is stored in an array counts as assigned to it.
    assigned, tested = ir.assignments(kernel.body), list[ir.Value]()
    for node in (node for node in ir.walk(kernel.body) if not isinstance(node, ir.Assign)):
        if not isinstance(node, ir.Op) or node.dtype.kind == "b" or node.name in ("floordiv", "mod"):
            tested += ir.operands(node)
        elif node.name == "store":
            assigned.setdefault(node.attribute.memory, []).extend(ir.split_access(node)[1])

    def sources(op: ir.Op) -> Sequence[object]:
        return () if op.name == "gate" else [op.attribute.memory] if op.name == "load" else op.args

    return (op for op in ir.origins(tested, assigned, sources) if isinstance(op, ir.Op) and op.name == "gate")


def _compared(condition: ir.Value) -> Iterator[ir.Value]:
    """The numbers whose order a condition depends on."""
    if isinstance(condition, ir.Op) and condition.name in ir.ORDERS:
        yield from condition.args
    elif isinstance(condition, ir.Op) and condition.name in ("and", "or", "not", "select"):
        for part in condition.args:
            yield from _compared(part)


def _is_extreme(op: ir.Op) -> bool:
    """Whether it is a minimum or a maximum of 32-bit integers, or a choice that a compiler may make into one."""
    is_choice = op.name == "select" and not set(op.args[1:]).isdisjoint(_compared(op.args[0]))
    return op.dtype.kind in "iu" and op.dtype.itemsize == 4 and (op.name in ("min", "max") or is_choice)


def _passed_on(op: ir.Op) -> Sequence[ir.Value]:
    """The operands whose bits an operation gives as they are."""
    if op.name in ("min", "max", "select"):
        return op.args[-2:]
    return op.args[:1] if op.name in ("bitcast", "cast", "shuffle") and op.args[0].dtype.itemsize == 4 else ()


def _only_orders_floats(extreme: ir.Op, assigned: ir.Assignments) -> bool:
    """Whether it chooses only among constants and the bits of floats, none of which is an integer's negation."""
    return all(
        value.dtype.kind == "f" or (isinstance(value, ir.Op) and (value.name == "read" or _passed_on(value)))
        for value in ir.origins([extreme], assigned, _passed_on)
        if isinstance(value, ir.Op | ir.Input)
    )


def _chained_extremes(kernel: ir.Kernel) -> Iterator[ir.Op]:
    """The extremes that are operands of other extremes, unless one is a minimum and the other a maximum."""
    assigned = ir.assignments(kernel.body)
    for outer in filter(_is_extreme, kernel.ops()):
        operands = () if _only_orders_floats(outer, assigned) else outer.args[-2:]
        for op in ir.origins(operands, assigned, lambda op: op.args[:1] if op.name in ("cast", "between") else ()):
            if isinstance(op, ir.Op) and _is_extreme(op) and {op.name, outer.name} != {"min", "max"}:
                yield op


_FINDERS = {
    "compared_zero": comparisons_with_zero,
    "compared_by_range": compared_by_range,
    "written_load": _loads_of_written_arguments,
    "tested_gate": _tested_gates,
    "chained_extreme": _chained_extremes,
    "scalar_load": loads_that_stay_scalar,
}


def wrappers(kernel: ir.Kernel, dialect: Dialect) -> dict[ir.Op, str]:
    """For each value at risk, the dialect's operation that hides its origin and returns it unchanged."""
    return {op: name for name, find in _FINDERS.items() if name in dialect.operations for op in find(kernel)}
