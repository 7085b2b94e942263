"""New arrays, and what is said when there is no room for one."""

from __future__ import annotations

import gc
import math

from .._base import layout
from .._base.dtypes import SUPPORTED, DType, storage_dtype
from .._base.errors import OutOfMemoryError
from .._base.layout import Shape, size_text
from .._runtime.queues import Queue
from .array import Array, over_buffer


def allocate(backend: Queue, shape: Shape, dtype: DType) -> Array:
    count, unit, device = math.prod(shape) or 1, dtype, backend.device
    if dtype not in SUPPORTED:
        unit = storage_dtype(dtype)
        count *= dtype.itemsize // unit.itemsize
    try:
        if count * unit.itemsize > device.max_allocation:
            raise MemoryError
        try:
            buffer = backend.route.allocate(count, unit)
        except MemoryError:
            # Arrays that only a reference cycle or queued work still holds may make the room.
            gc.collect()
            backend.synchronize()
            buffer = backend.route.allocate(count, unit)
    except MemoryError:
        raise no_room(backend, shape, dtype) from None
    return over_buffer(backend, buffer, 0, shape, layout.row_strides(shape), dtype)


def no_room(backend: Queue, shape: Shape, dtype: DType) -> OutOfMemoryError:
    device = backend.device
    return OutOfMemoryError(
        f"No room for {size_text(math.prod(shape) * dtype.itemsize)} ({dtype}, shape {shape}) on {device.name}, which "
        f"has {size_text(device.memory)} in all and allows {size_text(device.max_allocation)} in one array."
    )
