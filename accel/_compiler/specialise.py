"""From a kernel's source and the types of one launch to verified IR."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import _records
from .._checking import Checks
from .._dtypes import BOOL, FLOAT64, DType
from . import ir, passes
from .frontend.builder import Target
from .frontend.captures import Capture, admit
from .frontend.translator import Translator
from .frontend.values import ArrayRef, Refusal, Scalar
from .lanes import natural_group
from .reporting import Report, add_report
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
    float_dtype: DType
    math: str
    independent_subgroups: bool
    checks: Checks
    registers: int | None


class Specialised(NamedTuple):
    kernel: ir.Kernel
    captures: list[Capture]
    report: Report | None


def _array(cx: Translator, leaf: ArrayLeaf) -> ArrayRef:
    def fact(role: Any, axis: int) -> ir.Input:
        return ir.Input(cx.kernel.index_dtype, role, leaf.number, axis, f"{leaf.name}_{role}{axis}")

    shape = tuple(fact("shape", axis) for axis in range(leaf.ndim))
    strides = None if leaf.aligned else tuple(fact("stride", axis) for axis in range(leaf.ndim))
    offset = ir.Input(cx.kernel.index_dtype, "offset", leaf.number, name=f"{leaf.name}_offset")
    memory = ir.Memory(leaf.name, "global", leaf.dtype, shape, strides, offset, leaf.number)
    cx.kernel.memories.append(memory)
    return ArrayRef(memory)


def _scalar(cx: Translator, leaf: ScalarLeaf) -> Scalar:
    def value(dtype: DType) -> ir.Input:
        return ir.Input(dtype, "value", leaf.number, name=leaf.name)

    if leaf.kind is float:
        return Scalar(value(cx.weak_float.dtype), True, value(FLOAT64) if cx.loses_precision(cx.weak_float) else None)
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


def _guard(cx: Translator) -> ir.Body:
    """End the threads that only fill up the last groups."""
    with cx.into([]) as body:
        outside = [
            cx.emit(
                "ge", BOOL, cx.emit("global_id", cx.kernel.index_dtype, attribute=axis), cx.grid_input("grid", axis)
            )
            for axis, size in enumerate(cx.kernel.group)
            if size > 1
        ]
        if outside:
            either = functools.reduce(functools.partial(cx.emit, "or", BOOL), outside)
            body.append(ir.If(either, [ir.Jump(cx.kernel.label)], []))
    return body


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
        variant.registers,
    )
    cx = Translator(kernel, target, variant.float_dtype, source.location(source.node.lineno, "kernel"))
    try:
        values = [_argument(cx, tree) for tree in variant.arguments]
        cx.inline(source, dict(zip(source.signature.parameters, values, strict=True)))
    except Refusal as refusal:
        raise error_at(cx.where, str(refusal)) from None
    except RecursionError:
        raise error_at(cx.where, "This is nested too deeply to compile. Use a loop.") from None
    if target.lanes:
        # The loops over lanes end where the grid does, so there is no guard.
        kernel.group = kernel.group if kernel.cooperation or cx.sees_groups else natural_group(kernel)
    elif not kernel.cooperation:
        if target.lockstep and not cx.sees_groups and math.prod(kernel.group) > 1:
            kernel.group = (1,) * len(kernel.group)
        kernel.body[:0] = _guard(cx)
    passes.remove_unused_labels(kernel)
    if (target.lockstep or target.lanes) and not kernel.checks:
        passes.promote_private_arrays(kernel)
    passes.remove_dead_code(kernel)
    if report := add_report(kernel, Checks.OFF if target.finds_faults else kernel.checks):
        passes.remove_unused_labels(kernel)
        passes.remove_dead_code(kernel)
    elif len(kernel.group) > 1 and not (target.lockstep or target.lanes or variant.explicit_group or cx.sees_groups):
        kernel.widest_group = _widest_group(kernel)
    verify(kernel)
    return Specialised(kernel, cx.captures.all(), report)
