"""Finds what in a kernel depends smoothly on the differentiated arguments, and refuses what has no derivative."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from ..._base.dtypes import BOOL, FLOAT32, UINT16, DType
from ..._base.errors import GradientError
from .. import ir
from ..ir.calculus import Derivative

CURE = "Pass the value through accel.stop_gradient, or give the rule yourself with accel.custom_vjp."
# How the message of a check that only a derivative makes begins.
NO_GRADIENT = "no gradient: "
EXTREMES = ("min", "max")


def tangent_dtype(dtype: DType) -> DType:
    """A half float is kept as its bits, and its derivative as a float32."""
    return FLOAT32 if dtype == UINT16 else dtype


def smooth_operands(op: ir.Op) -> tuple[ir.Value, ...]:
    """Those whose derivatives reach the result."""
    if op.name == "shuffle":
        return op.args[:1]
    # A half float is kept as its bits, so these two may give one though their result is an integer.
    if op.dtype.kind != "f" and op.name != "select" and not op.name.startswith("to_"):
        return ()
    if isinstance(derivative := ir.OPERATIONS[op.name].derivative, Derivative):
        return tuple(operand for operand, rule in zip(op.args, derivative.rules, strict=True) if rule)
    return op.args


def used_values(body: ir.Body) -> set[ir.Value]:
    return {value for node in ir.walk(body) for value in ir.operands(node)}


def _reached(starts: Iterable[object], edges: Iterable[tuple[object, object]]) -> set[object]:
    following: dict[object, list[object]] = defaultdict(list)
    for source, target in edges:
        following[source].append(target)
    found: set[object] = set()
    pending = [*starts]
    while pending:
        if (item := pending.pop()) not in found:
            found.add(item)
            pending += following[item]
    return found


def _flows(body: ir.Body, sources: Callable[[ir.Op], Iterable[object]]) -> Iterator[tuple[object, object]]:
    """From each value, variable or memory to what takes its value. Indices and branches do not count."""
    for node in ir.walk(body):
        if isinstance(node, ir.Assign):
            yield node.value, node.variable
        elif isinstance(node, ir.Op) and node.name in ir.ACCESSES:
            yield from [(node.attribute.memory, node)] * (node.name != "store")
            yield from ((value, node.attribute.memory) for value in ir.split_access(node)[1])
        elif isinstance(node, ir.Op):
            yield from ((source, node) for source in ([node.attribute] if node.name == "read" else sources(node)))


def _any_operands(op: ir.Op) -> tuple[ir.Value, ...]:
    return () if op.dtype == BOOL else op.args[2:] if op.name == "with_derivative" else op.args


def factors_in(kernel: ir.Kernel) -> list[ir.Op]:
    return [op for op in kernel.ops() if op.name == "with_derivative" and op.hint == ir.FACTOR]


def stores_factors(kernel: ir.Kernel) -> bool:
    """Whether an argument gets a term that is linear in an eigenvector or a singular vector.

    A vector's sign is arbitrary, so such a term is no smooth function of the matrix. Those take the vectors in pairs.
    """
    if not (factors := factors_in(kernel)):
        return False
    dependent = _reached(factors, _flows(kernel.body, smooth_operands))

    def linear_operands(op: ir.Op) -> Iterable[ir.Value]:
        if op.name in ("mul", "div"):
            return () if dependent.issuperset(op.args) else op.args[: 1 if op.name == "div" else 2]
        return op.args if op.name in ("select", "neg", "cast", "add", "sub") else ()

    reached = _reached(factors, _flows(kernel.body, linear_operands))
    return any(memory in reached for memory in kernel.memories if memory.space == "global")


def is_rule_s_check(op: ir.Op) -> bool:
    """A derivative makes none of the kernel's own checks, and the kernel none of these."""
    return op.name == "check" and NO_GRADIENT in str(op.attribute)


class Activity:
    """`x in activity` for a value, a variable or a memory that lies on a way from the leaves to an argument.

    The order of the statements does not count.
    """

    def __init__(self, kernel: ir.Kernel, leaves: Collection[int]) -> None:
        self._leaves, flows = leaves, [*_flows(kernel.body, smooth_operands)]
        arguments = [memory for memory in kernel.memories if memory.space == "global"]
        starts = [each for each, _ in flows if isinstance(each, ir.Input) and each in self]
        self._found = _reached([*starts, *(memory for memory in arguments if memory.leaf in leaves)], flows)
        # Bits that only decide a branch or an index do no harm.
        self._lasting = _reached(arguments, (flow[::-1] for flow in _flows(kernel.body, _any_operands)))
        self._refuse(kernel)
        self._found &= _reached(arguments, (flow[::-1] for flow in flows))

    def __contains__(self, item: object) -> bool:
        if isinstance(item, ir.Input):
            return item.role == "value" and item.leaf in self._leaves
        return item in self._found

    def _refuse(self, kernel: ir.Kernel) -> None:
        used = used_values(kernel.body)
        kinds: dict[ir.Memory, set[str]] = defaultdict(set)
        for op in kernel.ops():
            if op.name in ir.ACCESSES:
                kinds[op.attribute.memory].add(op.attribute.operation)
        for op in kernel.ops():
            if problem := self._problem(op, op in used, kinds):
                raise GradientError(f"{op.where.describe()}\n{problem} {CURE}")

    def _problem(self, op: ir.Op, is_used: bool, kinds: dict[ir.Memory, set[str]]) -> str | None:
        takes_bits = op.name == "bitcast" or (op.name == "cast" and op.args[0].dtype == UINT16)
        if takes_bits and op.args[0] in self and op in self._lasting:
            return "This takes the bits of a differentiated value, and bits have no derivative."
        if op.name == "with_derivative" and op.attribute and any(arg in self for arg in op.args[:2]):
            return "This helper's own rule gives no gradient for a whole array, and it reads a differentiated one."
        if op.name != "atomic" or (memory := op.attribute.memory) not in self:
            return None
        operation, what = op.attribute.operation, f"atomic_{op.attribute.operation} on '{memory.name}'"
        if is_used or operation not in ("add", *EXTREMES):
            return f"The derivative of {what} depends on the order in which the threads come, which is not kept."
        if operation in EXTREMES and (memory.space != "global" or kinds[memory] != {operation}):
            return f"{what} has a derivative only for an argument that the kernel uses in no other way."
        return None
