"""Replays a recording. OpenCL has no graphs, so each launch gets a kernel object that keeps its arguments.

These go to OpenCL's own functions. PyOpenCL takes 200 microseconds to make a kernel object, and asks for an event at
each launch, which adds a quarter to its time on NVIDIA's driver.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import operator
import os
import sys
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_size_t, c_void_p
from typing import Any

import pyopencl as cl

from accel import LaunchError
from accel.protocol import Step

# Making a kernel object costs as much as setting its arguments so many times.
_REPLAYS_THAT_PAY = 8
_Sizes = c_size_t * 3


@functools.cache
def _opencl() -> ctypes.CDLL:
    """The loader that PyOpenCL uses, which may be a copy of its own."""
    library = ctypes.CDLL("OpenCL" if sys.platform == "win32" else cl._cl.__file__)
    library.clCreateKernel.restype = c_void_p
    return library


def _require(status: int | None) -> None:
    if status:
        raise LaunchError(f"The driver refused a replayed launch: {cl.status_code.to_string(status, 'status %d')}")


class Replay:
    def __init__(self, backend: Any, steps: Sequence[Step]) -> None:
        self._backend, self._steps, self._count = backend, steps, itertools.count(1)
        # Each gives OpenCL's status, or None.
        self._calls: list[Callable[[], int | None]] = []

    def _kept(self, method: str, arguments: tuple[Any, ...]) -> Callable[[], int | None]:
        if method == "copy":
            return functools.partial(self._backend.copy, *arguments)
        (compiled, groups, values), opencl, status = arguments, _opencl(), ctypes.c_int()
        program, name = c_void_p(compiled.kernel.program.int_ptr), compiled.kernel.function_name.encode()
        kernel = c_void_p(opencl.clCreateKernel(program, name, byref(status)))
        _require(status.value)
        # A forked child and an ending process must leave the driver alone.
        weakref.finalize(self, _release, kernel, os.getpid()).atexit = False
        given = [(place, bytes(c_void_p(values[place].int_ptr))) for place in compiled.buffers]
        for place, data in (*given, *((place, pack(values[place])) for place, pack in compiled.numbers)):
            _require(opencl.clSetKernelArg(kernel, place, c_size_t(len(data)), data))
        queue, group = c_void_p(self._backend.native_queue.int_ptr), compiled.group
        sizes = _Sizes(*map(operator.mul, groups, group)), _Sizes(*group)
        return functools.partial(opencl.clEnqueueNDRangeKernel, queue, kernel, 3, None, *sizes, 0, None, None)

    def __call__(self, times: int) -> None:
        backend = self._backend
        for _ in range(times):
            if not self._calls and next(self._count) < _REPLAYS_THAT_PAY:
                for method, arguments in self._steps:
                    getattr(backend, method)(*arguments)
                continue
            with backend._lock:
                self._calls = self._calls or [self._kept(*step) for step in self._steps]
                for call in self._calls:
                    _require(call())
                    backend.count_launch()


def _release(kernel: c_void_p, process: int) -> None:
    if os.getpid() == process:
        _opencl().clReleaseKernel(kernel)
