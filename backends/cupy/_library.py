"""CuPy, for its matrix products, factorisations, transforms and sorts, which are cuBLAS, cuSOLVER, cuFFT and Thrust.

The rest is left to the core's kernels. CuPy's own flush float32 subnormals to zero, wrap indices that are out of range,
and have other special values than the standard's; and they are no faster.
"""

from __future__ import annotations

import functools
from typing import Any

import cupy
import cupyx
import numpy as np

from accel._arrays.array import Array, over_buffer
from accel._base.layout import row_strides
from accel._runtime.queues import Queue

from .. import _extensions
from .._operations import Function
from ._buffers import Buffer


def _factorise(function: Function, *stacks: Any, **options: Any) -> Any:
    # Unless it is told to, CuPy does not look whether cuSOLVER failed.
    with cupyx.errstate(linalg="raise"):
        if len(stacks[0]) > 1:
            return function(cupy, *stacks, **options)
        # With three axes it takes the batched routines, which are slow on one large matrix.
        found = function(cupy, *(stack[0] for stack in stacks), **options)
    return tuple(each[None] for each in found) if isinstance(found, tuple) else found[None]


def _cholesky(stack: Any) -> Any:
    """CuPy 14 asks cuSOLVER for the upper factor of the transpose, which takes twice as long as the lower one."""
    if len(stack) > 1:
        return _factorise(_extensions.OPERATIONS["linalg.cholesky"], stack)
    from cupy_backends.cuda.libs import cublas, cusolver

    a, name = cupy.array(stack[0], order="F"), dict(zip("fdFD", "sdcz", strict=True))[stack.dtype.char] + "potrf"
    matrix = cupy.cuda.device.get_cusolver_handle(), cublas.CUBLAS_FILL_MODE_LOWER, len(a), a.data.ptr, len(a)
    size = getattr(cusolver, f"{name}_bufferSize")(*matrix)
    work, failed = cupy.empty(size, a.dtype), cupy.empty(1, np.int32)
    getattr(cusolver, name)(*matrix, work.data.ptr, size, failed.data.ptr)
    lower = cupy.ascontiguousarray(cupy.tril(a))
    if (failed != 0) | cupy.isnan(a[-1, -1]):
        raise np.linalg.LinAlgError("Matrix is not positive definite")
    return lower[None]


def _to_real(x: Any, *, s: Any, axes: tuple[int, ...], norm: str) -> Any:
    # Not at the top: it takes long to import.
    from cupyx.scipy import fft

    x = cupy.fft.ifftn(x, axes=axes[:-1], norm=norm) if axes[1:] else x.copy()
    # NumPy ignores the imaginary parts of these, and cuFFT does not.
    x.imag[_extensions.real_terms(s[-1], axes[-1])] = 0
    return fft.irfft(x, s[-1], axes[-1], norm, overwrite_x=True)


def _extension(name: str, function: Function) -> Function:
    return functools.partial(_factorise, function) if name.startswith("linalg") else functools.partial(function, cupy)


# By name: the function, and the kinds of dtype that it is given.
_OPERATIONS: dict[str, tuple[Function, str]] = {
    "matmul": (lambda a, b: a.dot(b) if a.ndim == b.ndim == 2 else a @ b, "fc"),
    **{name: (_extension(name, function), "fc") for name, function in _extensions.OPERATIONS.items()},
    "linalg.cholesky": (_cholesky, "fc"),
    "fft.irfftn": (_to_real, "c"),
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

    def _adopt(self, result: Any) -> Array:
        if not result._c_contiguous:
            result = cupy.ascontiguousarray(result)
        shape = result.shape
        array = over_buffer(self._queue, Buffer.of(result.data), 0, shape, row_strides(shape), result.dtype)
        array._native = result
        return array

    def elementwise(self, name: str, dtype: np.dtype[Any]) -> None:
        return None

    def find(self, name: str, dtype: np.dtype[Any]) -> Function | None:
        if name not in _OPERATIONS or dtype.kind not in _OPERATIONS[name][1]:
            return None
        function, queue, ordinal = _OPERATIONS[name][0], self._queue, self._ordinal

        def run(*args: Array, **options: Any) -> Any:
            if cupy.cuda.runtime.getDevice() != ordinal:
                with cupy.cuda.Device(ordinal):
                    return run(*args, **options)
            with queue.native_queue:
                found = function(*[self._native(x) if x._native is None else x._native for x in args], **options)
                return tuple(map(self._adopt, found)) if type(found) is tuple else self._adopt(found)

        return run
