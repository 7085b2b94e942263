"""New arrays, and what is said when there is no room for one."""

from __future__ import annotations

import gc
import math

from . import _layout
from ._array import Array, over_buffer
from ._dtypes import DType, part_dtype
from ._errors import OutOfMemoryError
from ._layout import Shape
from .protocol import Backend


def size_text(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 5)
    return f"{count / 1024**power:,.1f} {' KMGTP'[power]}iB" if power else f"{count} bytes"


def allocate(backend: Backend, shape: Shape, dtype: DType) -> Array:
    count, unit, device = math.prod(shape) or 1, dtype, backend.device
    if dtype.kind == "c":
        count, unit = 2 * count, part_dtype(dtype)
    try:
        if count * unit.itemsize > device.max_allocation:
            raise MemoryError
        try:
            buffer = backend.allocate(count, unit)
        except MemoryError:
            # Arrays that only a reference cycle or queued work still holds may make the room.
            gc.collect()
            backend.synchronize()
            buffer = backend.allocate(count, unit)
    except MemoryError:
        raise no_room(backend, shape, dtype) from None
    return over_buffer(backend, buffer, 0, shape, _layout.row_strides(shape), dtype)


def no_room(backend: Backend, shape: Shape, dtype: DType) -> OutOfMemoryError:
    device = backend.device
    return OutOfMemoryError(
        f"No room for {size_text(math.prod(shape) * dtype.itemsize)} ({dtype}, shape {shape}) on {device.name}, which "
        f"has {size_text(device.memory)} in all and allows {size_text(device.max_allocation)} in one array."
    )
