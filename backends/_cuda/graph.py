"""Recorded launches and copies as CUDA graphs."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Sequence

from cuda.bindings import driver

from accel import AccelError
from accel.protocol import Step

from .gpu import Gpu, call

# Launching a graph costs the host as much as running a few of its nodes, so short recordings are repeated inside one.
_LEAST_NODES = 256


def _destroy(gpu: Gpu, executable: object) -> None:
    # The driver lets queued launches of it finish.
    with contextlib.suppress(AccelError), gpu:
        call(driver.cuGraphExecDestroy, executable)


class Graph:
    """The steps' functions are `Function`s, and their buffers are addresses.

    Nodes are added one by one. Capturing a stream would be undone by any thread that waits for the whole device.
    """

    def __init__(self, gpu: Gpu, steps: Sequence[Step]) -> None:
        self._gpu, self._steps = gpu, steps
        self._repeats = -(-_LEAST_NODES // len(steps))
        self._executables: dict[int, object] = {}

    def _add(self, step: Step, graph: object, after: list[object]) -> object:
        if step.method == "launch":
            function, groups, arguments = step.arguments
            return function.add_to_graph(graph, after, groups, arguments)
        target, target_offset, source, source_offset, size = step.arguments
        copy = driver.CUDA_MEMCPY3D()
        copy.srcMemoryType = copy.dstMemoryType = driver.CUmemorytype.CU_MEMORYTYPE_DEVICE
        copy.srcDevice, copy.dstDevice = source + source_offset, target + target_offset
        copy.WidthInBytes, copy.Height, copy.Depth = size, 1, 1
        return call(driver.cuGraphAddMemcpyNode, graph, after, len(after), copy, self._gpu.context)

    def _executable(self, repeats: int) -> object:
        if repeats not in self._executables:
            graph, last = call(driver.cuGraphCreate, 0), list[object]()
            try:
                for step in [*self._steps] * repeats:
                    last = [self._add(step, graph, last)]
                executable = call(driver.cuGraphInstantiate, graph, 0)
            finally:
                call(driver.cuGraphDestroy, graph)
            weakref.finalize(self, _destroy, self._gpu, executable).atexit = False
            self._executables[repeats] = executable
        return self._executables[repeats]

    def launch(self, stream: int, times: int) -> None:
        with self._gpu:
            # What is left over goes in ever smaller graphs, of which there are few to build.
            repeats = self._repeats
            while times:
                count, times = divmod(times, repeats)
                for _ in range(count):
                    call(driver.cuGraphLaunch, self._executable(repeats), stream)
                repeats = max(repeats // 8, 1)
