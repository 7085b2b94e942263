"""CuPy, for its matrix products and sorts, which are cuBLAS and Thrust.

The rest is left to the core's kernels. CuPy's own flush float32 subnormals to zero, wrap indices that are out of range,
and have other special values than the standard's; and they are no faster.
"""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from accel._arrays.array import Array, over_buffer
from accel._base.layout import row_strides
from accel._runtime.queues import Queue

from .._operations import Function
from ._buffers import Buffer

# By name: the function, and the kinds of dtype that it is given.
_OPERATIONS: dict[str, tuple[Function, str]] = {
    "matmul": (lambda a, b: a.dot(b) if a.ndim == b.ndim == 2 else a @ b, "fc"),
    "sort": (cupy.sort, "iuf"),
    "argsort": (cupy.argsort, "iuf"),
}


class Library:
    def __init__(self, queue: Queue, ordinal: int) -> None:
        self._queue, self._ordinal = queue, ordinal

    def _native(self, x: Array) -> Any:
        """Not `x.native`, which would make another stream wait."""
        size = x._dtype.itemsize
        strides = tuple([step * size for step in x._strides])
        x._native = cupy.ndarray(x._shape, x._dtype, x._buffer.pointer + x._offset * size, strides)
        return x._native

    def elementwise(self, name: str, dtype: np.dtype[Any]) -> None:
        return None

    def find(self, name: str, dtype: np.dtype[Any]) -> Function | None:
        if name not in _OPERATIONS or dtype.kind not in _OPERATIONS[name][1]:
            return None
        function, queue, ordinal = _OPERATIONS[name][0], self._queue, self._ordinal

        def run(*args: Array) -> Array:
            if cupy.cuda.runtime.getDevice() != ordinal:
                with cupy.cuda.Device(ordinal):
                    return run(*args)
            with queue.native_queue:
                result = function(*[self._native(x) if x._native is None else x._native for x in args])
                if not result._c_contiguous:
                    result = cupy.ascontiguousarray(result)
            shape = result.shape
            array = over_buffer(queue, Buffer.of(result.data), 0, shape, row_strides(shape), result.dtype)
            array._native = result
            return array

        return run
