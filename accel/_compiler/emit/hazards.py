"""Finds the values that a vendor's compiler gets wrong unless it cannot see where they come from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum

from ..._base.programs import Dialect
from .. import ir

# GCC's limit on the trips of a loop that it unrolls before it vectorises the one round it.
_MOST_UNROLLED = 16
# GCC takes over a minute to vectorise the inverse of an 8 by 8 matrix, and half a second to leave it scalar.
_MOST_SHUFFLED = 48


def _loads_of_written_arguments(kernel: ir.Kernel) -> Iterator[ir.Op]:
    """Each number that one gives, if there is a read-only argument with whose loads it could be joined."""
    arguments, written = {memory for memory in kernel.memories if memory.space == "global"}, ir.written(kernel.body)
    for op in kernel.ops() if arguments.difference(written) else ():
        load = op.args[0] if op.name == "item" else op
        if isinstance(load, ir.Op) and load.name == "load":
            memory, width, _ = load.attribute
            if memory in arguments and memory in written and (width == 1 or op is not load):
                yield op


def _tested_gates(kernel: ir.Kernel) -> Iterator[ir.Op]:
    """Those that a branch may depend on with no other gate between. A division has branches of its own."""
    sources: dict[object, list[ir.Value]] = defaultdict(list)
    pending: list[ir.Value] = []
    for node in ir.walk(kernel.body):
        if isinstance(node, ir.Assign):
            sources[node.variable].append(node.value)
        elif not isinstance(node, ir.Op) or node.dtype.kind == "b" or node.name in ("floordiv", "mod"):
            pending += ir.operands(node)
        elif node.name == "store":
            sources[node.attribute.memory] += ir.split_access(node)[1]
    seen: set[ir.Op] = set()
    while pending:
        op = pending.pop()
        if not isinstance(op, ir.Op) or op in seen:
            continue
        seen.add(op)
        if op.name == "gate":
            yield op
        elif op.name == "load":
            pending += sources[op.attribute.memory]
        else:
            pending += sources[op.attribute] if op.name == "read" else op.args


def _compared(condition: ir.Value) -> Iterator[ir.Value]:
    """The numbers whose order a condition depends on."""
    if isinstance(condition, ir.Op) and condition.name in ("lt", "le", "gt", "ge"):
        yield from condition.args
    elif isinstance(condition, ir.Op) and condition.name in ("and", "or", "not", "select"):
        for part in condition.args:
            yield from _compared(part)


def _is_extreme(op: ir.Op) -> bool:
    """Whether it is a minimum or a maximum of 32-bit integers, or a choice that a compiler may make into one."""
    is_choice = op.name == "select" and not set(op.args[1:]).isdisjoint(_compared(op.args[0]))
    return op.dtype.kind in "iu" and op.dtype.itemsize == 4 and (op.name in ("min", "max") or is_choice)


def _only_orders_floats(extreme: ir.Op, assigned: dict[object, list[ir.Value]]) -> bool:
    """Whether it chooses only among constants and the bits of floats, none of which is an integer's negation."""
    pending, seen = list[ir.Value]([extreme]), set()
    while pending:
        if isinstance(value := pending.pop(), ir.Constant) or value in seen:
            continue
        seen.add(value)
        if isinstance(value, ir.Op) and value.name == "read":
            pending += assigned[value.attribute]
        elif isinstance(value, ir.Op) and value.name in ("min", "max", "select"):
            pending += value.args[-2:]
        elif (
            isinstance(value, ir.Op)
            and value.name in ("bitcast", "cast", "shuffle")
            and value.args[0].dtype.itemsize == 4
        ):
            pending.append(value.args[0])
        elif value.dtype.kind != "f":
            return False
    return True


def _chained_extremes(kernel: ir.Kernel) -> Iterator[ir.Op]:
    """Those that another takes as an operand, unless one is a minimum and the other a maximum."""
    assigned: dict[object, list[ir.Value]] = defaultdict(list)
    for node in ir.walk(kernel.body):
        if isinstance(node, ir.Assign):
            assigned[node.variable].append(node.value)
    for outer in filter(_is_extreme, kernel.ops()):
        pending, seen = [] if _only_orders_floats(outer, assigned) else list(outer.args[-2:]), set()
        while pending:
            if isinstance(op := pending.pop(), ir.Op) and op not in seen:
                seen.add(op)
                pending += (
                    assigned[op.attribute] if op.name == "read" else op.args[:1] * (op.name in ("cast", "between"))
                )
                yield from [op] * (_is_extreme(op) and {op.name, outer.name} != {"min", "max"})


class _Step(IntEnum):
    """How an integer changes from one trip of a loop to the next."""

    NONE = 0
    ONE = 1
    OTHER = 2
    IRREGULAR = 3


def _steps(loop: ir.Loop) -> dict[object, _Step]:
    inside = list(ir.walk(loop.body))
    own = {node.variable for node in inside if isinstance(node, ir.Declare)}
    steps: dict[object, _Step] = defaultdict(lambda: _Step.NONE, {loop.counter: _Step.ONE})
    for variable in (node.variable for node in inside if isinstance(node, ir.Assign)):
        steps[variable] = _Step.IRREGULAR if variable in own else _Step.OTHER
    for op in (node.counter if isinstance(node, ir.Loop) else node for node in inside):
        if isinstance(op, ir.Op):
            moving = [steps[each] for each in ([op.attribute] if op.name == "read" else op.args) if steps[each]]
            if not moving or op.name in ("read", "cast", "between", "neg", "counter"):
                steps[op] = max(moving, default=_Step.NONE)
            elif op.name in ("add", "sub", "or") or (op.name in ("mul", "shl") and len(moving) == 1):
                steps[op] = max(*moving, _Step.ONE if len(moving) == 1 and op.name in ("add", "sub") else _Step.OTHER)
            else:
                steps[op] = _Step.IRREGULAR
    return steps


def _may_be_unrolled(loop: ir.Loop) -> bool:
    bounds = [int(bound.value) for bound in ir.operands(loop) if isinstance(bound, ir.Constant)]
    return not loop.independent and len(bounds) == 2 and bounds[1] - bounds[0] <= _MOST_UNROLLED


def _guarded_loads(body: ir.Body, is_guarded: bool = False) -> Iterator[ir.Op]:
    """Those that not every trip of a loop with this body makes."""
    for node in body:
        if isinstance(node, ir.Op):
            yield from [node] * (is_guarded and node.name == "load")
        elif not isinstance(node, ir.Loop) or _may_be_unrolled(node):
            for inner in ir.bodies(node):
                yield from _guarded_loads(inner, is_guarded or isinstance(node, ir.If))
            is_guarded = is_guarded or bool(ir.escapes(node))


def _is_of_a_row(op: ir.Op, steps: dict[object, _Step]) -> bool:
    """Whether an access skips some elements from trip to trip. A vectoriser joins it with its neighbours."""
    if not (indices := ir.split_access(op)[0]) or op.attribute.memory.strides is not None:
        return False
    *leading, last = (steps[index] for index in indices)
    return _Step.IRREGULAR not in (*leading, last) and (any(leading) or last == _Step.OTHER)


def _loads_that_stay_scalar(kernel: ir.Kernel) -> Iterator[ir.Op]:
    """Those of rows that need a mask; and one in each loop whose rows are too long to shuffle into vectors."""
    for loop in (node for node in ir.walk(kernel.body) if isinstance(node, ir.Loop)):
        guarded = [*_guarded_loads(loop.body)]
        accesses = [op for op in ir.walk(loop.body) if isinstance(op, ir.Op) and op.name in ir.ACCESSES]
        is_long = loop.independent and len(accesses) > _MOST_SHUFFLED
        steps = _steps(loop) if guarded or is_long else {}
        yield from (op for op in guarded if _is_of_a_row(op, steps))
        if is_long and sum(_is_of_a_row(op, steps) for op in accesses) > _MOST_SHUFFLED:
            yield from [op for op in accesses if op.name == "load"][:1]


_FINDERS = {
    "written_load": _loads_of_written_arguments,
    "tested_gate": _tested_gates,
    "chained_extreme": _chained_extremes,
    "scalar_load": _loads_that_stay_scalar,
}


def wrappers(kernel: ir.Kernel, dialect: Dialect) -> dict[ir.Op, str]:
    """For each such value, the operation that hides it, if the dialect has that. It gives its operand back."""
    return {op: name for name, find in _FINDERS.items() if name in dialect.operations for op in find(kernel)}
