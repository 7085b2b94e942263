"""Recordings on OpenCL, which has nothing like a CUDA graph."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from accel.protocol import Step

if TYPE_CHECKING:
    from ._backend import OpenCLBackend

# Making a kernel object costs as much as setting its arguments so many times.
_REPLAYS_THAT_PAY = 128


class Replay:
    """Once it has run often, each launch gets a kernel object of its own, which keeps its arguments."""

    def __init__(self, backend: OpenCLBackend, steps: Sequence[Step]) -> None:
        self._backend, self._steps, self._count = backend, steps, itertools.count(1)
        self._calls: list[Callable[[], Any]] = []

    def _run_and_keep(self, method: str, arguments: tuple[Any, ...]) -> Callable[[], Any]:
        backend = self._backend
        if method == "copy":
            backend.copy(*arguments)
            return functools.partial(type(backend).copy, backend, *arguments)
        shared, groups, values = arguments
        kernel = cl.Kernel(shared.kernel.program, shared.kernel.function_name)
        backend.launch(shared._replace(kernel=kernel, current=[None] * len(values)), groups, values)
        threads = tuple(map(operator.mul, groups, shared.group))
        return functools.partial(cl.enqueue_nd_range_kernel, backend.native_queue, kernel, threads, shared.group)

    def __call__(self, times: int) -> None:
        backend = self._backend
        for _ in range(times):
            if self._calls:
                with backend._lock:
                    for call in self._calls:
                        if event := call():
                            backend._keep_pace(event)
            elif next(self._count) >= _REPLAYS_THAT_PAY:
                self._calls = [self._run_and_keep(*step) for step in self._steps]
            else:
                for method, arguments in self._steps:
                    getattr(backend, method)(*arguments)
