"""Replays a recording. OpenCL has no graphs, so this only takes what it can out of each launch."""

from __future__ import annotations

import ctypes
import functools
import itertools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import pyopencl as cl

from accel import LaunchError
from accel.protocol import Step

# Making a kernel object costs as much as setting its arguments so many times.
_REPLAYS_THAT_PAY = 128
_Sizes = ctypes.c_size_t * 3


@functools.cache
def _enqueue() -> Any:
    """OpenCL's own function, from the loader that PyOpenCL uses. PyOpenCL's asks for an event, which is slow."""
    return ctypes.CDLL("OpenCL" if sys.platform == "win32" else cl._cl.__file__).clEnqueueNDRangeKernel


class Replay:
    """After many replays, each launch gets a kernel object that keeps its arguments."""

    def __init__(self, backend: Any, steps: Sequence[Step]) -> None:
        self._backend, self._steps, self._count = backend, steps, itertools.count(1)
        # Each call gives OpenCL's status, or None.
        self._calls: list[Callable[[], int | None]] = []
        self._kernels: list[Any] = []

    def _run_and_keep(self, method: str, arguments: tuple[Any, ...]) -> Callable[[], int | None]:
        backend = self._backend
        if method == "copy":
            backend.copy(*arguments)
            return functools.partial(backend.copy, *arguments)
        shared, groups, values = arguments
        self._kernels.append(kernel := cl.Kernel(shared.kernel.program, shared.kernel.function_name))
        backend.launch(shared._replace(kernel=kernel, current=[None] * len(values)), groups, values)
        handles = [ctypes.c_void_p(each.int_ptr) for each in (backend.native_queue, kernel)]
        threads = _Sizes(*map(operator.mul, groups, shared.group))
        return functools.partial(_enqueue(), *handles, 3, None, threads, _Sizes(*shared.group), 0, None, None)

    def __call__(self, times: int) -> None:
        backend = self._backend
        for _ in range(times):
            if self._calls:
                with backend._lock:
                    for call in self._calls:
                        if status := call():
                            name = cl.status_code.to_string(status, "status %d")
                            raise LaunchError(f"{backend.device.name} refused a replayed launch: {name}")
                        backend.count_launch()
            elif next(self._count) >= _REPLAYS_THAT_PAY:
                self._calls = [self._run_and_keep(*step) for step in self._steps]
            else:
                for method, arguments in self._steps:
                    getattr(backend, method)(*arguments)
