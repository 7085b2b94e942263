"""Runs an elementwise function over arrays and numbers.

Small arrays are first made dense, and whether an operand is an array, a number or the result itself is decided at run
time, so that one compilation serves each function and dtype. Large arrays are read where they lie.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import views
from ..._arrays.allocation import allocate
from ..._arrays.array import Array
from ..._arrays.overlap import overlap
from ..._base.dtypes import DType, is_half, part_dtype, unsigned
from ..._base.layout import Shape
from ..._copying import dense, duplicate, is_same_view, is_small, simplified, unravel
from ..._language import elementwise
from ..._language.halves import next_half
from ..._language.helpers import function
from ..._language.intrinsics import Const, bitcast, global_id, load, store
from ..._launch.kernel import Kernel, kernel
from ..._runtime.queues import Queue
from .._shortcuts import placeholder

# Where an operand comes from: its array, that array over and over, the launch's own arguments, or the result's array.
_ARRAY, _REPEATED, _NUMBER, _RESULT = range(4)


class Operand(NamedTuple):
    dtype: Any
    # A number arrives as the bits of its parts, from the word `first` on.
    part: Any
    bits: Any
    first: int


class Form(NamedTuple):
    # A function, and the constants that it takes before the operands.
    call: tuple[Any, ...]
    operands: tuple[Operand, ...]
    # Whether the first operand has the result's dtype, and so may be it.
    updates: bool


def separate(shared: Kernel) -> Kernel:
    """A kernel tries only its latest few plans before a slower search, so each function and dtype gets a copy."""
    return Kernel(shared._definition.python, shared._options)


@function
def _number(operand: Any, words: Any) -> Any:
    if operand.dtype.kind == "b":
        return words[operand.first] != 0
    parts = words[operand.first : operand.first + operand.dtype.itemsize // operand.part.itemsize]
    values = [bitcast(operand.bits.type(word), operand.part) for word in parts]
    return complex(*values) if operand.dtype.kind == "c" else values[0]


@function
def _loaded(operand: Any, array: Any, first: Any, count: Any) -> Any:
    return [operand.dtype.type(value) for value in load(array, first, count)]


@function
def _fetch(operand: Any, updates: Any, mode: Any, array: Any, words: Any, out: Any, first: Any, count: Any) -> Any:
    # The placeholder for a number is short. Without the second test it would cost the kernel a check, and then the
    # host a look for faults at its next wait.
    if mode == _ARRAY and first + count <= len(array):
        return _loaded(operand, array, first, count)
    if updates and mode == _RESULT:
        return _loaded(operand, out, first, count)
    if mode == _REPEATED:
        # Only an array of one element repeats in a large result.
        return _loaded(operand, array, 0 if count > 1 else first % len(array), 1) * count
    return (_number(operand, words),) * count


@function
def _map_run(form: Any, out: Any, arrays: Any, words: Any, modes: Any, first: Any, count: Any) -> None:
    fetched = [
        _fetch(operand, form.updates and k == 0, modes >> 2 * k & 3, arrays[k], words, out, first, count)
        for k, operand in enumerate(form.operands)
    ]
    store(out, first, [form.call[0](*form.call[1:], *values) for values in zip(*fetched, strict=True)])


@kernel
def map_dense(
    form: Const[Form], count: Const[int], out: Array, arrays: Any, words: tuple[np.uint64, ...], modes: int
) -> None:
    """Each thread takes `count` adjacent elements."""
    first = global_id(0) * count
    if count == 1 or len(out) - first >= count:
        _map_run(form, out, arrays, words, modes, first, count)
    else:
        for i in range(first, len(out)):
            _map_run(form, out, arrays, words, modes, i, 1)


@kernel
def map_strided(
    form: Const[Form], in_place: Const[bool], out: Array, arrays: Any, words: tuple[np.uint64, ...]
) -> None:
    """An operand that is a number, or the result itself, has None for its array."""
    index = unravel(global_id(0), out.shape)
    values = [
        each.dtype.type(out[index])
        if in_place and k == 0
        else _number(each, words)
        if arrays[k] is None
        else each.dtype.type(arrays[k][index])
        for k, each in enumerate(form.operands)
    ]
    out[index] = form.call[0](*form.call[1:], *values)


class Mapper:
    """One function on one backend, for operands of these dtypes."""

    def __init__(self, backend: Queue, name: str, dtypes: tuple[DType, ...], result: DType) -> None:
        self._backend, self._result = backend, result
        operands: list[Operand] = []
        self._blanks: list[tuple[int, ...]] = []
        for dtype in dtypes:
            part = part_dtype(dtype)
            operands.append(Operand(dtype, part, unsigned(part), sum(map(len, self._blanks))))
            self._blanks.append((0,) * (dtype.itemsize // part.itemsize))
        call = (next_half, result) if name == "nextafter" and is_half(result) else (elementwise.apply, name)
        self._form = Form(call, tuple(operands), dtypes[0] == result)
        self._unpack = [
            struct.Struct(operand.bits.char * len(blank)).unpack
            for operand, blank in zip(operands, self._blanks, strict=True)
        ]
        self._placeholders = [placeholder(backend, dtype) for dtype in dtypes]
        self._count = 4 if backend.device.supports("gpu") and dtypes[-1].kind != "c" else 1
        self._dense, self._strided = separate(map_dense), separate(map_strided)
        self._dense.__name__ = self._strided.__name__ = f"xp.{name}"

    def _updatable(self, operands: Sequence[Any], out: Array | None, small: bool) -> Array | None:
        """`out`, if a kernel can write it while it reads the other operands."""
        if out is None or (small and not out._kind.is_dense):
            return None
        for x in operands[1:]:
            if type(x) is Array and x._low < out._high and overlap(x, out):
                return None
        return out if is_same_view(operands[0], out) else None

    def run(self, shape: Shape, operands: Sequence[Any], out: Array | None) -> Array:
        size = math.prod(shape)
        small = is_small(size)
        target = out if out is None else self._updatable(operands, out, small)
        if target is not None and not target._kind.is_dense:
            return self._run_strided(shape, operands, target)
        arrays, modes = [], 0
        words: tuple[int, ...] = ()
        for k, x in enumerate(operands):
            if type(x) is not Array:
                words += self._unpack[k](x)
                x, mode = self._placeholders[k], _NUMBER
            else:
                words += self._blanks[k]
                if target is not None and not k:
                    x, mode = self._placeholders[k], _RESULT
                elif x._kind.is_dense and x._shape == shape:
                    mode = _ARRAY
                elif x.size == 1 or (small and x._shape == shape[-len(x._shape) :]):
                    x, mode = dense(x), _REPEATED
                elif small:
                    x, mode = duplicate(views.broadcast(x, shape), x._dtype), _ARRAY
                else:
                    return self._run_strided(shape, operands, target)
            arrays.append(views.flat(x))
            modes |= mode << 2 * k
        if target is None:
            target = allocate(self._backend, shape, self._result)
        count = 1 if small else self._count
        self._dense.over(-(-size // count))(self._form, count, views.flat(target), tuple(arrays), words, modes)
        return target

    def _run_strided(self, shape: Shape, operands: Sequence[Any], target: Array | None) -> Array:
        result = allocate(self._backend, shape, self._result) if target is None else target
        read = {k: x for k, x in enumerate(operands) if type(x) is Array and (k or target is None)}
        out, *sources = simplified(result, *(views.broadcast(x, shape) for x in read.values()))
        arrays = tuple(map(dict(zip(read, sources, strict=True)).get, range(len(operands))))
        words = [self._blanks[k] if type(x) is Array else self._unpack[k](x) for k, x in enumerate(operands)]
        self._strided.over(result.size)(self._form, target is not None, out, arrays, sum(words, ()))
        return result
