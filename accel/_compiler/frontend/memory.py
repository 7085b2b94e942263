"""Indexing, loads, stores and atomics on arrays; and indexing of tuples and constant tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from ..._base.dtypes import FLOAT64, INT32, INT64, UINT64, DType, fits, unsigned
from ..._language.vectors import Vector
from .. import ir
from . import arithmetic
from .conversions import Converter, checked_dtype
from .values import (
    ArrayRef,
    Path,
    Refusal,
    Scalar,
    Type,
    describe,
    is_constant_number,
    is_number,
    map_numbers,
    numbers,
    same_number,
    same_structure,
)

_VECTOR_BYTES = 16
MOST_TABLE_BYTES = 65536


def constant_integer(value: Any, what: str) -> int:
    if not isinstance(value, int | np.integer):
        raise Refusal(
            f"{what} must be a constant integer, but it is {describe(value)}. "
            "Use a literal, a global or an accel.Const[int] parameter."
        )
    return int(value)


def as_array(cx: Converter, value: Any) -> ArrayRef:
    if isinstance(value, np.ndarray):
        return _table(cx, value)
    if not isinstance(value, ArrayRef):
        raise Refusal(f"An array is needed here, but this is {describe(value)}. Give the array without an index.")
    return value


def shape_of(array: ArrayRef) -> tuple[Any, ...]:
    extents = array.memory.shape[len(array.indices) :]
    return tuple(int(e.value) if isinstance(e, ir.Constant) else Scalar(e, weak=True) for e in extents)


def new_memory(
    cx: Converter, space: Literal["shared", "private", "constant"], shape: Any, dtype: Any, data: Any = None
) -> ArrayRef:
    extents = [constant_integer(e, f"The shape of a {space} array") for e in _as_tuple(shape)]
    if min(extents, default=1) < 1 or math.prod(extents) >= 2**31:
        raise Refusal(f"A {space} array cannot have the shape {tuple(extents)}.")
    memory = ir.Memory(space, space, checked_dtype(dtype), tuple(cx.operand(e) for e in extents), data=data)
    cx.kernel.memories.append(memory)
    return ArrayRef(memory)


def _table(cx: Converter, data: Any) -> ArrayRef:
    if data.nbytes > MOST_TABLE_BYTES:
        raise Refusal(f"A constant table holds at most {MOST_TABLE_BYTES} bytes. Pass this one as an array.")
    key = data.dtype, data.shape, data.tobytes()
    if key not in cx.made:
        flat = data.astype(checked_dtype(data.dtype)).ravel()
        cx.made[key] = new_memory(cx, "constant", data.shape, flat.dtype, flat).memory
        cx.made[key].name = "table"
    return ArrayRef(cx.made[key])


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple) else (value,)


def _integer(cx: Converter, index: Any) -> Any:
    if isinstance(index, slice) or index is ... or index is None:
        raise Refusal("A kernel cannot slice an array. Index it in a loop, take a row a[i], or use accel.load.")
    if not is_number(index) or cx.type_of(index).kind == "f":
        raise Refusal(f"An index must be an integer, but this is {describe(index)}. Use // or int(...).")
    if not isinstance(index, Scalar):
        return int(index)
    if index.type == Type(UINT64):
        return cx.weak_int.of(cx.emit("cast", INT64, index.value, attribute=ir.Mode.TO_INDEX))
    return cx.convert(index, cx.weak_int)


def _descend(cx: Converter, array: ArrayRef, index: Any) -> ArrayRef:
    indices = [_integer(cx, item) for item in _as_tuple(index)]
    if len(indices) > array.ndim:
        raise Refusal(f"This gives {len(indices)} indices to {describe(array)}. Give one index for each axis.")
    for axis, (item, extent) in enumerate(zip(indices, shape_of(array), strict=False)):
        if isinstance(item, int) and item < 0:
            indices[axis] = arithmetic.binary(cx, "add", extent, item)
    return ArrayRef(array.memory, (*array.indices, *indices))


def _element(cx: Converter, array: Any, index: Any) -> ArrayRef:
    element = _descend(cx, as_array(cx, array), index)
    if element.ndim:
        raise Refusal(f"One element of {describe(as_array(cx, array))} is needed here. Give one index for each axis.")
    return element


def _access(
    cx: Converter,
    name: str,
    element: ArrayRef,
    *values: ir.Value,
    width: int = 1,
    operation: str = "",
    dtype: DType | None = None,
) -> ir.Op:
    memory = element.memory
    if memory.space == "constant" and name != "load":
        raise Refusal("A constant table cannot be written. Pass an array as an argument.")
    args = [*map(cx.operand, element.indices), *values]
    access = ir.Access(memory, width, operation)
    return cx.emit(name, memory.dtype if dtype is None else dtype, *args, attribute=access, pinned=True)


def _loaded(cx: Converter, value: ir.Value) -> Any:
    narrow = value.dtype.kind in "iu" and value.dtype.itemsize < 4
    return cx.convert(Scalar(value), Type(INT64, True, value.dtype.itemsize)) if narrow else Scalar(value)


def for_storing(cx: Converter, value: Any, dtype: DType, target: str, wraps: bool = False) -> Any:
    """Cast within a kind, or up to a wider kind. A weak integer must fit, unless it `wraps` or was loaded so narrow."""
    type_ = cx.type_of(value)
    is_flag = isinstance(value, int) and value in (0, 1)
    if dtype.kind == "b" and type_.kind != "b" and not is_flag:
        raise Refusal(f"{target} holds bools, but this value is {type_}. Compare it, or cast with bool(...).")
    if dtype.kind in "iu" and type_.kind == "f":
        raise Refusal(
            f"{target} holds {dtype}, but this value is {type_}, whose fraction would be lost. "
            f"Cast with accel.{dtype}(...), round(...) or math.floor(...)."
        )
    if not type_.is_weak_integer or dtype.kind not in "iu" or wraps or type_.loaded & dtype.itemsize:
        return cx.cast(value, Type(dtype))
    return cx.convert(value if type(value) is Scalar or fits(value, dtype) else cx.at_run_time(value), Type(dtype))


def _stored(cx: Converter, element: ArrayRef, value: Any, wraps: bool = False) -> ir.Value:
    return cx.operand(for_storing(cx, value, element.memory.dtype, f"'{element.memory.name}'", wraps))


def subscript(cx: Converter, container: Any, index: Any) -> Any:
    if isinstance(container, tuple):
        return _tuple_item(cx, container, index)
    if isinstance(container, np.ndarray):
        fixed = all(isinstance(item, int | np.integer | slice) for item in _as_tuple(index))
        if fixed:
            try:
                item = container[index]
            except (IndexError, TypeError, ValueError) as error:
                raise Refusal(f"This table cannot be indexed so: {error}.") from None
            return int(item) if isinstance(item, np.integer) and item.itemsize < 4 else item
    elif not isinstance(container, ArrayRef):
        raise Refusal(f"Only arrays and tuples can be indexed, and this is {describe(container)}.")
    part = _descend(cx, as_array(cx, container), index)
    return part if part.ndim else _loaded(cx, _access(cx, "load", part))


def assign_subscript(cx: Converter, container: Any, index: Any, value: Any) -> None:
    if isinstance(container, tuple):
        raise Refusal("Tuples and vectors cannot be changed. Build a new one, or use accel.private(shape, dtype).")
    part = _descend(cx, as_array(cx, container), index)
    if part.ndim and isinstance(value, tuple):
        _require_length(cx, part, len(value))
        if _is_one_access(part, len(value)):
            store(cx, part, 0, value)
        else:
            for position, item in enumerate(value):
                assign_subscript(cx, part, position, item)
    else:
        element = _element(cx, container, index)
        _access(cx, "store", element, _stored(cx, element, value))


def unpacked_row(cx: Converter, row: ArrayRef, length: int) -> tuple[Any, ...]:
    _require_length(cx, row, length)
    if _is_one_access(row, length):
        return tuple(load(cx, row, 0, length))
    return tuple(subscript(cx, row, position) for position in range(length))


def _is_one_access(row: ArrayRef, length: int) -> bool:
    return row.ndim == 1 and length in (2, 4) and row.memory.space == "global"


def _require_length(cx: Converter, row: ArrayRef, length: int) -> None:
    actual = shape_of(row)[0]
    if is_constant_number(actual) and actual != length:
        raise Refusal(f"This row of '{row.memory.name}' has {actual} elements, not {length}.")
    if row.ndim == 1 and row.indices and row.memory.space == "global" and row.memory.strides is None:
        cx.kernel.row_lengths[row.memory] = length
    cx.check(arithmetic.compare(cx, "eq", actual, length), f"a row of {{}} elements meets {length} values", actual)


def _tuple_item(cx: Converter, items: tuple[Any, ...], index: Any) -> Any:
    if isinstance(index, slice):
        parts = (index.start, index.stop, index.step)
        bounds = [None if part is None else constant_integer(part, "A slice's bound") for part in parts]
        if bounds[2] == 0:
            raise Refusal("A slice's step cannot be zero.")
        sliced = tuple(items)[slice(*bounds)]
        return Vector(sliced) if isinstance(items, Vector) else sliced
    if isinstance(index, tuple):
        raise Refusal("A tuple takes one index at a time: write t[i][j].")
    index = _integer(cx, index)
    if isinstance(index, int) or not items:
        if not items or not -len(items) <= index < len(items):
            raise Refusal(
                f"The index {describe(index)} is out of range for {describe(items)}. "
                "If that is a shape or an id, the array or the grid has too few axes."
            )
        return items[index]
    if not all(same_structure(items[0], item) for item in items):
        raise Refusal("A tuple indexed at run time must hold numbers, or records of one form. Loop over it instead.")
    inside = arithmetic.binary(
        cx, "and", *(arithmetic.compare(cx, n, index, b) for n, b in (("ge", 0), ("lt", len(items))))
    )
    cx.check(inside, f"index {{}} is out of range for a tuple of {len(items)}", index)
    columns = [dict(numbers(item)) for item in items]

    def pick(path: Path, _: Any) -> Any:
        return _pick(cx, [column[path] for column in columns], index)

    return map_numbers(pick, items[0])


def _pick(cx: Converter, options: Sequence[Any], index: Scalar) -> Any:
    if all(same_number(options[0], option) for option in options):
        return options[0]
    type_ = cx.choice_type(*options)
    if not all(map(is_constant_number, options)):
        chosen = [partial(arithmetic.compare, cx, "eq", index, position) for position in range(len(options))]
        result = cx.convert_if(chosen[0], options[0], type_)
        for is_chosen, option in zip(chosen[1:], options[1:], strict=True):
            result = cx.select(is_chosen(), cx.convert_if(is_chosen, option, type_), result)
        return result

    def look_up(dtype: DType) -> ir.Op:
        data = np.array([cx.convert(option, Type(dtype)) for option in options], dtype)
        op = _access(cx, "load", ArrayRef(_table(cx, data).memory, (index,)))
        op.pinned = False
        return op

    if type_.is_weak_integer and all(fits(int(option), INT32) for option in options):
        return cx.convert(Scalar(look_up(INT32)), type_)
    return type_.of(look_up(type_.dtype), look_up(FLOAT64) if cx.loses_precision(type_) else None)


def _chunks(cx: Converter, array: Any, index: Any, count: int) -> list[tuple[ArrayRef, int]]:
    """The first element and the width of each access that moves `count` adjacent elements."""
    first = _element(cx, array, index)
    memory = first.memory
    if not first.indices or count < 1:
        raise Refusal("Adjacent elements need an array with an axis, and a count of at least 1.")
    *leading, last = first.indices
    width = 1
    if count in (2, 4):
        aligned = arithmetic.compare(cx, "eq", arithmetic.binary(cx, "and", last, count - 1), 0)
        cx.check(aligned, f"the last index, {{}}, of {count} adjacent elements is not a multiple of {count}", last)
        if memory.strides is None and memory.space in ("global", "shared") and memory.dtype.kind != "b":
            width = min(count, _VECTOR_BYTES // memory.dtype.itemsize)
            row = memory.shape[-1]
            if leading and isinstance(row, ir.Constant) and row.value % width:
                width = 1
    starts = (arithmetic.binary(cx, "add", last, offset) for offset in range(0, count, width))
    return [(ArrayRef(memory, (*leading, start)), width) for start in starts]


def load(cx: Converter, array: Any, index: Any, n: Any) -> Vector:
    items = []
    for element, width in _chunks(cx, array, index, constant_integer(n, "The number of elements")):
        op = _access(cx, "load", element, width=width)
        items += [op] if width == 1 else [cx.emit("item", op.dtype, op, attribute=k) for k in range(width)]
    return Vector(_loaded(cx, item) for item in items)


def store(cx: Converter, array: Any, index: Any, values: Any) -> None:
    if not isinstance(values, tuple):
        raise Refusal(f"accel.store takes a tuple or a vector, but this is {describe(values)}.")
    remaining = iter(values)
    for element, width in _chunks(cx, array, index, len(values)):
        _access(cx, "store", element, *[_stored(cx, element, next(remaining)) for _ in range(width)], width=width)


def atomic(cx: Converter, operation: str, array: Any, index: Any, *values: Any) -> Any:
    element = _element(cx, array, index)
    memory, dtype = element.memory, element.memory.dtype
    if memory.space not in ("global", "shared"):
        raise Refusal(f"Atomics work on arguments and shared arrays, and '{memory.name}' is {memory.space}.")
    if operation in ("load", "store"):
        allowed, works = "a dtype of up to 32 bits", dtype.itemsize <= 4
    elif operation in ("add", "min", "max", "exchange"):
        allowed, works = "32- or 64-bit integers or floats", dtype.itemsize >= 4
    else:
        allowed, works = "32- or 64-bit integers", dtype.itemsize >= 4 and dtype.kind != "f"
    if not works:
        raise Refusal(f"atomic_{operation} needs an array of {allowed}, but '{memory.name}' holds {dtype}.")
    wraps = dtype.kind == "u" and operation in ("add", "and", "or", "xor")
    operands = [_stored(cx, element, value, wraps) for value in values]
    op = _access(cx, "atomic", element, *operands, operation=operation)
    return None if operation == "store" else _loaded(cx, op)


def atomic_bits(cx: Converter, operation: str, element: ArrayRef, *values: Any) -> Scalar:
    dtype = unsigned(element.memory.dtype)
    return Scalar(_access(cx, "atomic", element, *map(cx.operand, values), operation=operation, dtype=dtype))
