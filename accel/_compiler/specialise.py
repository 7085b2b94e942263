"""From a kernel's source and the types of one launch to verified IR."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import _records
from .._checking import Checks
from .._dtypes import BOOL, FLOAT64, INT64, DType
from . import ir, passes
from .frontend.builder import Target
from .frontend.captures import Capture, admit
from .frontend.forgiveness import forgive_overflow
from .frontend.translator import Translator
from .frontend.values import ArrayRef, Refusal, Scalar
from .hoisting import hoist
from .lanes import natural_group
from .printing import Printout, add_printout
from .reporting import Report, add_report
from .rewriting import Rewriter
from .safety import Assumptions, Witness, make_safe
from .source import Source, error_at
from .verify import verify


@dataclass(frozen=True)
class ArrayLeaf:
    number: int
    name: str
    dtype: DType
    ndim: int
    aligned: bool


@dataclass(frozen=True)
class ScalarLeaf:
    number: int
    name: str
    # Python's int, float or bool for a weak value, or a dtype.
    kind: Any
    traced: bool = False


@dataclass(frozen=True)
class ConstLeaf:
    name: str
    value: Any


@dataclass(frozen=True)
class Variant:
    """All that a kernel is specialised on."""

    # One for each parameter: a leaf, or a record of leaves.
    arguments: tuple[Any, ...]
    group: tuple[int, ...]
    explicit_group: bool
    index_dtype: DType
    # None, unless the kernel asks for one.
    float_dtype: DType | None
    math: str
    independent_subgroups: bool
    checks: Checks
    registers: int | None
    unchecked: bool
    # The launches for which it must be right. What they have in common, it may assume.
    witnesses: Sequence[Witness]


class Specialised(NamedTuple):
    kernel: ir.Kernel
    captures: list[Capture]
    assumptions: Assumptions
    report: Report | None
    printout: Printout | None


def _array(cx: Translator, leaf: ArrayLeaf) -> ArrayRef:
    def fact(role: Any, axis: int) -> ir.Input:
        return ir.Input(INT64, role, leaf.number, axis, f"{leaf.name}_{role}{axis}")

    shape = tuple(fact("shape", axis) for axis in range(leaf.ndim))
    strides = None if leaf.aligned else tuple(fact("stride", axis) for axis in range(leaf.ndim))
    offset = ir.Input(INT64, "offset", leaf.number, name=f"{leaf.name}_offset")
    memory = ir.Memory(leaf.name, "global", leaf.dtype, shape, strides, offset, leaf.number)
    cx.kernel.memories.append(memory)
    return ArrayRef(memory)


def _scalar(cx: Translator, leaf: ScalarLeaf) -> Scalar:
    def value(dtype: DType) -> ir.Input:
        return ir.Input(dtype, "value", leaf.number, name=leaf.name, traced=leaf.traced)

    if leaf.kind is float:
        precise = cx.loses_precision(cx.weak_float) or (cx.weak_float.dtype != FLOAT64 and cx.on_host())
        return Scalar(value(cx.weak_float.dtype), True, value(FLOAT64) if precise else None)
    if leaf.kind is int:
        return Scalar(value(cx.weak_int.dtype), weak=True)
    return Scalar(value(BOOL if leaf.kind is bool else leaf.kind))


def _argument(cx: Translator, tree: Any) -> Any:
    if isinstance(tree, ArrayLeaf):
        return _array(cx, tree)
    if isinstance(tree, ScalarLeaf):
        return _scalar(cx, tree)
    if isinstance(tree, ConstLeaf):
        return admit(tree.value, tree.name)
    return _records.build(type(tree), [_argument(cx, item) for item in _records.items(tree)])


def _guard(kernel: ir.Kernel, where: ir.Location) -> ir.Body:
    """End the threads that only fill up the last groups."""
    code, dtype = Rewriter(), kernel.index_dtype
    code.where = where
    inside = [
        code.test("lt", code.op("global_id", dtype, attribute=axis), ir.Input(dtype, "grid", 0, axis, f"grid{axis}"))
        for axis, size in enumerate(kernel.group)
        if size > 1
    ]
    if inside:
        with code.when(code.test("not", code.all(*inside))):
            code.body.append(ir.Jump(kernel.label))
    return code.body


def _widest_group(kernel: ir.Kernel) -> int:
    """Memory streams fastest along long rows. Threads that loop, or read down columns, do better in a patch."""
    # What changes from one thread of a row to the next.
    along: set[object] = set()
    for node in ir.walk(kernel.body):
        if isinstance(node, ir.Loop):
            return 32
        if isinstance(node, ir.Assign) and node.value in along:
            along.add(node.variable)
        elif isinstance(node, ir.Op):
            if node.name in ir.ACCESSES and along.intersection(ir.split_access(node)[0][:-1]):
                return 32
            is_last_id = node.name == "global_id" and node.attribute == len(kernel.group) - 1
            if is_last_id or along.intersection([node.attribute] if node.name == "read" else node.args):
                along.add(node)
    return 256


def specialise(source: Source, variant: Variant, target: Target) -> Specialised:
    kernel = ir.Kernel(
        source.node.name,
        [],
        ir.Label("return"),
        variant.group,
        variant.index_dtype,
        variant.math,
        variant.independent_subgroups,
        variant.checks,
        bool(variant.checks) or not variant.unchecked,
        variant.registers,
    )
    head = source.location(source.node.lineno, "kernel")
    cx = Translator(kernel, target, variant.float_dtype, head)
    try:
        values = [_argument(cx, tree) for tree in variant.arguments]
        cx.inline(source, dict(zip(source.signature.parameters, values, strict=True)))
    except Refusal as refusal:
        raise error_at(cx.where, str(refusal)) from None
    except RecursionError:
        raise error_at(cx.where, "This is nested too deeply to compile. Use a loop.") from None
    passes.remove_unused_labels(kernel)
    passes.remove_dead_code(kernel)
    forgive_overflow(kernel)
    assumptions = make_safe(kernel, target, variant.witnesses)
    if (target.lockstep or target.lanes) and not kernel.checks:
        passes.promote_private_arrays(kernel)
    passes.remove_dead_code(kernel)
    # The group is chosen for the kernel's own work, before the code that reports is added.
    fitted = not (target.lockstep or target.lanes or variant.explicit_group or cx.sees_groups)
    if target.lanes:
        kernel.group = kernel.group if kernel.cooperation or cx.sees_groups else natural_group(kernel)
    elif target.lockstep and not (kernel.cooperation or cx.sees_groups):
        kernel.group = (1,) * len(kernel.group)
    elif fitted and len(kernel.group) > 1:
        kernel.widest_group = _widest_group(kernel)
    report, printout = add_report(kernel, target), add_printout(kernel)
    # The loops over lanes end where the grid does, so they need no guard.
    if not (target.lanes or kernel.cooperation):
        kernel.body[:0] = _guard(kernel, head)
    if not target.finds_faults:
        hoist(kernel, everything=not target.float64)
    passes.remove_unused_labels(kernel)
    passes.remove_dead_code(kernel)
    verify(kernel)
    return Specialised(kernel, cx.captures.all(), assumptions, report, printout)
