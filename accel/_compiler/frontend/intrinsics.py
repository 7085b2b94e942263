"""What each of accel's intrinsics translates to."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._base.dtypes import BOOL, INT32, UINT32, UINT64, fits, is_dtype, unsigned
from ..._language import gates, portable
from ..._language import intrinsics as language
from ..._language.vectors import Vector
from .. import ir
from . import arithmetic, memory
from .builder import Builder, checked_dtype
from .values import BOOLEAN, ArrayRef, Range, Refusal, Scalar, Type, describe, is_constant_number, map_numbers

_WORD = Type(UINT32)


def _thread_fact(cx: Builder, axis: Any = None, *, name: str) -> Any:
    rank = len(cx.kernel.group)
    if axis is None:
        return tuple(_thread_fact(cx, each, name=name) for each in range(rank))
    axis = memory.constant_integer(axis, "The axis")
    if not -rank <= axis < rank:
        raise Refusal(f"There is no axis {axis}: the grid given to .over has {rank}. Launch with more axes.")
    axis %= rank
    cx.sees_groups |= name not in ("global_id", "grid_size")
    if name == "group_size":
        return cx.kernel.group[axis]
    if name in ("grid_size", "group_count"):
        return Scalar(cx.grid_input("grid" if name == "grid_size" else "groups", axis), weak=True)
    return cx.apply(name, cx.weak_int, attribute=axis)


def _unroll(cx: Builder, iterable: Any, by: Any = None) -> Any:
    if by is None:
        return cx.items(iterable)
    if not isinstance(iterable, Range) or (by := memory.constant_integer(by, "The unroll count")) < 1:
        raise Refusal("accel.unroll(..., by=n) takes a range, and an n of at least 1.")
    return Range(iterable.start, iterable.stop, iterable.step, by, iterable.backwards)


def _cooperate(cx: Builder, subgroups: bool = False) -> None:
    cx.kernel.cooperation = cx.kernel.cooperation or cx.where
    cx.kernel.uses_subgroups |= subgroups


def _dtype(value: Any) -> Any:
    if not is_dtype(value):
        raise Refusal(f"A dtype such as accel.float32 or x.dtype is needed here, but this is {describe(value)}.")
    return checked_dtype(value)


def _shared(cx: Builder, shape: Any, dtype: Any) -> Any:
    _cooperate(cx)
    return memory.new_memory(cx, "shared", shape, _dtype(dtype))


def _barrier(cx: Builder, *, subgroup: bool) -> None:
    _cooperate(cx, subgroup)
    cx.emit("subgroup_barrier" if subgroup and cx.target.subgroups else "barrier", BOOL, pinned=True)


def _exchange_slots(cx: Builder) -> Any:
    """Shared memory through which a device without subgroups passes values between threads."""
    if "slots" not in cx.made:
        cx.made["slots"] = memory.new_memory(cx, "shared", math.prod(cx.kernel.group), UINT32).memory
    return ArrayRef(cx.made["slots"])


def _shuffle(cx: Builder, value: Any, lane: Any) -> Any:
    _cooperate(cx, subgroups=True)
    lane = cx.cast(_integers(cx, lane)[0], _WORD)

    def word(bits: Any) -> Any:
        if cx.target.subgroups:
            return cx.apply("shuffle", _WORD, cx.cast(bits, _WORD), lane, pinned=True)
        return cx.call(portable.shuffle, _exchange_slots(cx), cx.cast(bits, _WORD), cx.convert(lane, cx.weak_int))

    def number(_: Any, item: Any) -> Any:
        type_ = cx.type_of(item)
        if type_.kind == "b":
            return cx.truth(word(item))
        # A weak integer is typed first: the bit cast must not forgive its overflow.
        bits = bitcast(cx, cx.convert(item, Type(type_.dtype)), unsigned(type_.dtype))
        moved = cx.convert(word(bits), cx.type_of(bits))
        if type_.dtype.itemsize == 8:
            upper = cx.convert(word(arithmetic.binary(cx, "shr", bits, 32)), Type(UINT64))
            moved = arithmetic.binary(cx, "or", moved, arithmetic.binary(cx, "shl", upper, 32))
        return cx.convert(bitcast(cx, moved, type_.dtype), type_)

    if not isinstance(value, tuple):
        cx.type_of(value)
    return map_numbers(number, value)


def _ballot(cx: Builder, flag: Any) -> Any:
    _cooperate(cx, subgroups=True)
    if cx.target.subgroups:
        return Scalar(cx.emit("ballot", UINT32, cx.operand(cx.truth(flag), BOOLEAN), pinned=True))
    return cx.call(portable.ballot, _exchange_slots(cx), cx.truth(flag))


def _reduce(cx: Builder, value: Any, *, operation: str) -> Any:
    _cooperate(cx, subgroups=True)
    type_ = cx.numeric_type(value)
    if cx.target.has(f"subgroup_{operation}", type_.dtype):
        return cx.apply(f"subgroup_{operation}", type_, value, pinned=True)
    return cx.call(portable.subgroup_reduce, cx.convert(value, type_), operation, type_.kind == "f")


def _bit_matmul(cx: Builder, a: Any, b: Any, counts: Any) -> Any:
    _cooperate(cx, subgroups=True)
    a, b, counts = (_integers(cx, *cx.items(each)) for each in (a, b, counts))
    if (len(a), len(b), len(counts)) != (4, 2, 4):
        raise Refusal("accel.bit_matmul takes four words of A, two words of B and four counts.")
    if any(not type_.weak and type_.dtype.itemsize == 8 for type_ in map(cx.type_of, (*a, *b, *counts))):
        raise Refusal(
            "accel.bit_matmul takes 32-bit words and counts. Cast with accel.uint32(...) or accel.int32(...)."
        )
    words = tuple(cx.cast(word, _WORD) for word in (*a, *b))
    counts = Vector(cx.cast(count, Type(INT32)) for count in counts)
    if not cx.target.has("bit_matmul", INT32):
        return cx.call(portable.bit_matmul, words[:4], words[4:], counts)
    op = cx.emit("bit_matmul", INT32, *map(cx.operand, (*words, *counts)), pinned=True)
    return Vector(Scalar(cx.emit("item", INT32, op, attribute=k)) for k in range(4))


def bitcast(cx: Builder, value: Any, dtype: Any) -> Any:
    source, dtype = cx.type_of(value), _dtype(dtype)
    if source.weak and source.kind == "f" and dtype.itemsize >= 4:
        source = Type(np.dtype(f"f{dtype.itemsize}"))
    elif source.weak and source.kind != "b":
        source = Type(np.dtype(f"i{dtype.itemsize}"))
    if source.dtype.itemsize != dtype.itemsize or "b" in (source.kind, dtype.kind):
        raise Refusal(f"A bit cast needs two numeric types of one size, and these are {source} and {dtype}.")
    value = cx.cast(value, source)
    if is_constant_number(value):
        return value.view(dtype)
    if source.kind == "f" and dtype.kind != "f":
        value = Scalar(cx.emit("bitcast", unsigned(dtype), value.value))
    elif source.kind != "f" and dtype.kind == "f":
        return Scalar(cx.emit("bitcast", dtype, cx.operand(value, Type(unsigned(dtype)))))
    return cx.cast(value, Type(dtype))


def _integers(cx: Builder, *values: Any) -> tuple[Any, ...]:
    for value in values:
        if cx.type_of(value).kind == "f":
            raise Refusal(f"An integer is needed here, but this is {describe(value)}. Cast it, or use accel.bitcast.")
    return values


def _word_type(cx: Builder, *values: Any) -> Type:
    """For an operation that needs a width. Weak integers count as 32 bits, but for constants that are larger."""
    type_ = cx.numeric_type(*_integers(cx, *values))
    short = all(type(value) is Scalar or fits(int(value), INT32) for value in values)
    return Type(INT32) if type_.weak and type_.kind == "i" and short else Type(type_.dtype)


def _count_bits(cx: Builder, value: Any, *, name: str) -> Any:
    dtype = unsigned(_word_type(cx, value).dtype)
    if dtype.itemsize < cx.type_of(value).dtype.itemsize:
        limits = arithmetic.compare(cx, "ge", value, -(2**31)), arithmetic.compare(cx, "lt", value, 2**32)
        cure = "cast it with accel.uint64(...)"
        cx.check(arithmetic.binary(cx, "and", *limits), f"{name} is given {{}}, which is no 32-bit word: {cure}", value)
    elif cx.type_of(value).weak:
        value = cx.convert(value, _word_type(cx, value))
    bits, value = 8 * dtype.itemsize, cx.cast(value, Type(dtype))
    if is_constant_number(value):
        n = int(value)
        trailing = (n & -n).bit_length() - 1 if n else bits
        return {"popcount": n.bit_count(), "leading_zeros": bits - n.bit_length(), "trailing_zeros": trailing}[name]
    if name == "popcount":
        return cx.convert(cx.apply(name, Type(dtype) if bits >= 32 else _WORD, value), cx.weak_int)
    if cx.target.has(name, dtype):
        return cx.convert(cx.apply(name, Type(dtype), value), cx.weak_int)
    return cx.call(getattr(portable, name), value, bits)


def _multiply_high(cx: Builder, a: Any, b: Any) -> Any:
    type_ = _word_type(cx, a, b)
    dtype = type_.dtype
    if dtype.kind == "u":
        a, b = (cx.cast(x, type_) if type(x) is Scalar else x for x in (a, b))
    if dtype.itemsize < 4:
        raise Refusal("accel.multiply_high takes 32- or 64-bit integers. Cast its operands.")
    if cx.target.has("multiply_high", dtype):
        return cx.apply("multiply_high", type_, a, b)
    operands = cx.convert(a, Type(dtype)), cx.convert(b, Type(dtype))
    return cx.convert(cx.call(portable.multiply_high, *operands, dtype, dtype.kind == "i", 8 * dtype.itemsize), type_)


def _funnel_shift(cx: Builder, low: Any, high: Any, count: Any, *, name: str) -> Any:
    if any(not type_.weak and type_.dtype.itemsize == 8 for type_ in map(cx.type_of, (low, high))):
        raise Refusal("A funnel shift takes 32-bit words. Cast with accel.uint32(...).")
    words = [cx.cast(value, _WORD) for value in _integers(cx, low, high, count)]
    return cx.apply(name, _WORD, *words) if cx.target.has(name, UINT32) else cx.call(getattr(portable, name), *words)


def _gate(cx: Builder, table: Any, a: Any, b: Any, c: Any) -> Any:
    table = memory.constant_integer(table, "A gate's truth table")
    if not 0 <= table <= 255:
        raise Refusal(f"A gate's truth table has 8 bits, so it cannot be {table}.")
    type_ = cx.common_type(*_integers(cx, a, b, c))
    inputs = [cx.cast(value, type_) for value in (a, b, c)]

    def build(formula: gates.Formula) -> Any:
        if isinstance(formula, int):
            return inputs[formula]
        name, *operands = formula
        if name == "not":
            return (arithmetic.logical_not if type_.kind == "b" else arithmetic.invert)(cx, build(operands[0]))
        return arithmetic.binary(cx, name, *map(build, operands))

    if table in (0, 255):
        return cx.cast(-1 if table else 0, type_)
    # A gate that is really one of fewer inputs can crash NVIDIA's assembler, and its formula is as quick.
    trivial = any(is_constant_number(x) and int(x) in (0, -1, 2**32 - 1) for x in inputs)
    simpler = trivial or table in (0xF0, 0xCC, 0xAA) or len({id(getattr(x, "value", x)) for x in inputs}) < 3
    if type_.dtype in (INT32, UINT32) and cx.target.has("gate", UINT32) and not simpler:
        return cx.convert(cx.apply("gate", _WORD, *[cx.cast(x, _WORD) for x in inputs], attribute=table), type_)
    return build(gates.formulas()[table])


def _product_words(cx: Builder, a: Any, b: Any) -> Any:
    long = Type(UINT64)
    has_wide = cx.target.has("multiply_words", UINT64)
    wide = cx.apply("multiply_words", long, cx.cast(a, long), cx.cast(b, long)) if has_wide else None
    return cx.call(portable.split_product, a, b, wide)


def _philox(cx: Builder, counter: Any, key: Any) -> Any:
    counter, key = _integers(cx, *cx.items(counter)), _integers(cx, *cx.items(key))
    if len(counter) != 4 or len(key) not in (2, 20):
        raise Refusal("accel.philox takes a counter of four words and a key of two, or the twenty of its ten rounds.")
    return cx.call(portable.philox, counter, key)


def _whole(cx: Builder, operation: str, value: Any) -> Any:
    return cx.apply(operation, cx.float_type(value), value)


def _atomic(operation: str) -> Callable[..., Any]:
    if operation == "load":
        return lambda cx, array, index: memory.atomic(cx, operation, array, index)
    if operation == "compare_exchange":
        return lambda cx, array, index, expected, value: memory.atomic(cx, operation, array, index, expected, value)
    return lambda cx, array, index, value: memory.atomic(cx, operation, array, index, value)


_ATOMICS = ("add", "min", "max", "and", "or", "xor", "exchange", "compare_exchange", "load", "store")
_THREAD_FACTS = ("global_id", "local_id", "group_id", "group_size", "group_count", "grid_size")

HANDLERS: dict[Any, Callable[..., Any]] = {
    **{getattr(language, name): partial(_thread_fact, name=name) for name in _THREAD_FACTS},
    **{getattr(language, f"atomic_{name}"): _atomic(name) for name in _ATOMICS},
    **{getattr(language, f"subgroup_{name}"): partial(_reduce, operation=name) for name in ("sum", "min", "max")},
    **{getattr(language, n): partial(_count_bits, name=n) for n in ("popcount", "leading_zeros", "trailing_zeros")},
    **{getattr(language, n): partial(_funnel_shift, name=n) for n in ("funnel_shift_left", "funnel_shift_right")},
    language.unroll: _unroll,
    language.shared: _shared,
    language.private: lambda cx, shape, dtype: memory.new_memory(cx, "private", shape, _dtype(dtype)),
    language.load: memory.load,
    language.store: memory.store,
    language.barrier: partial(_barrier, subgroup=False),
    language.subgroup_barrier: partial(_barrier, subgroup=True),
    language.shuffle: _shuffle,
    language.ballot: _ballot,
    language.subgroup_any: lambda cx, flag: cx.truth(_ballot(cx, flag)),
    language.subgroup_all: lambda cx, flag: arithmetic.compare(cx, "eq", _ballot(cx, flag), 2**ir.SUBGROUP - 1),
    language.bit_matmul: _bit_matmul,
    language.bitcast: bitcast,
    language.multiply_high: _multiply_high,
    language.gate: _gate,
    language.philox: _philox,
    portable.local_index: lambda cx: cx.apply("local_index", cx.weak_int),
    portable.atomic_bits: memory.atomic_bits,
    portable.whole: _whole,
    portable.truncated: lambda cx, x, dtype: Scalar(cx.emit("cast", dtype, cx.operand(x), attribute=ir.WRAPS)),
    portable.product_words: _product_words,
}
