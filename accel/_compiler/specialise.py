"""From a kernel's source and the types of one launch to verified IR."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._base import records
from .._base.dtypes import BOOL, FLOAT64, INT64, DType
from .._base.locations import error_at
from .._language.helpers import Definition
from .._language.source import source_of
from . import ir
from .frontend.captures import admit
from .frontend.translator import Translator
from .frontend.values import ArrayRef, Refusal, Scalar
from .ir.builder import Rewriter
from .ir.verifier import verify
from .passes import cleanup
from .passes.forgiveness import forgive_overflow
from .passes.hoisting import hoist
from .passes.lanes import natural_group
from .passes.printing import add_printout
from .passes.reporting import add_report
from .passes.safety import Assumptions, Witness, make_safe
from .reads import Read
from .reports import Printout, Report
from .variants import ArrayLeaf, ConstLeaf, ScalarLeaf, Target, Variant


class Specialised(NamedTuple):
    kernel: ir.Kernel
    captures: list[Read]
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
    return records.build(type(tree), [_argument(cx, item) for item in records.items(tree)])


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


def specialise(definition: Definition, variant: Variant, target: Target, witnesses: Sequence[Witness]) -> Specialised:
    source, options = source_of(definition), variant.options
    kernel = ir.Kernel(
        source.node.name,
        [],
        ir.Label("return"),
        variant.group,
        variant.index_dtype,
        options.math,
        options.independent_subgroups,
        variant.checks,
        bool(variant.checks) or not options.unchecked,
        options.registers,
    )
    head = source.head
    cx = Translator(kernel, target, variant.has_float64, options.float, head)
    cx.captures.source(definition)
    try:
        values = [_argument(cx, tree) for tree in variant.arguments]
        cx.inline(source, dict(zip(source.signature.parameters, values, strict=True)))
    except Refusal as refusal:
        raise error_at(cx.where, str(refusal)) from None
    except RecursionError:
        raise error_at(cx.where, "This is nested too deeply to compile. Use a loop.") from None
    cleanup.remove_unused_labels(kernel)
    cleanup.remove_dead_code(kernel)
    forgive_overflow(kernel)
    assumptions = make_safe(kernel, target, witnesses)
    if (target.lockstep or target.lanes) and not kernel.checks:
        cleanup.promote_private_arrays(kernel)
    cleanup.remove_dead_code(kernel)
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
        hoist(kernel, everything=not variant.has_float64)
    cleanup.remove_unused_labels(kernel)
    cleanup.remove_dead_code(kernel)
    verify(kernel)
    return Specialised(kernel, cx.captures.all(), assumptions, report, printout)
