"""From a kernel's source and the types of one launch to IR that suits any target."""

from __future__ import annotations

from typing import Any

from ..._base import records
from ..._base.dtypes import BOOL, FLOAT64, INT64, DType
from ..._base.locations import error_at
from ..._language.helpers import Definition
from ..._language.source import source_of
from .. import ir
from ..reads import Read
from ..variants import ArrayLeaf, ConstLeaf, ScalarLeaf, Variant
from .captures import admit
from .translator import Translator
from .values import ArrayRef, Refusal, Scalar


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


def translate(definition: Definition, variant: Variant) -> tuple[ir.Kernel, list[Read]]:
    source, options = source_of(definition), variant.options
    kernel = ir.Kernel(
        source.node.name,
        source.head,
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
    cx = Translator(kernel, variant.has_float64, options.float, source.head)
    cx.captures.source(definition)
    try:
        values = tuple(_argument(cx, tree) for tree in variant.arguments)
        cx.captures.tables_in(values)
        kernel.body += cx.translate(source, dict(zip(source.signature.parameters, values, strict=True)), [])
    except Refusal as refusal:
        raise error_at(cx.where, str(refusal)) from None
    except RecursionError:
        raise error_at(cx.where, "This is nested too deeply to compile. Use a loop.") from None
    return kernel, cx.captures.all()
