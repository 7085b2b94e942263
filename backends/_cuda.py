"""Loads and launches CUDA kernels on any stream, for the two backends that run them."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import functools
import struct
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_void_p
from typing import Any

from accel import AccelError, LaunchError, OutOfMemoryError, _waiting, dialects
from accel.protocol import CAPABILITIES, Device, Program

from . import _nvrtc

# From cuda.h.
_MAX_THREADS, _MULTIPROCESSORS, _MAJOR, _MINOR, _MAX_SHARED_OPTIN = 1, 16, 75, 76, 97
_FUNCTION_MAX_THREADS, _FUNCTION_MAX_DYNAMIC_SHARED = 0, 8
_INVALID_VALUE, _OUT_OF_MEMORY, _INVALID_CONTEXT, _INVALID_HANDLE, _OUT_OF_RESOURCES = 1, 2, 201, 400, 701
# CUlaunchConfig: the grid, the block, shared bytes, the stream and no attributes; padded to 64 bytes.
_CONFIG = "3I 3I I P 24x"
# CUDA_KERNEL_NODE_PARAMS: the function, the grid, the block, shared bytes, the parameters and three unused pointers.
_KERNEL_NODE = struct.Struct("P 3I 3I I 4P")
EVENT_WITHOUT_TIMING, NOT_READY = 2, 600
# Pinning more than this costs more time than a download that runs in the background saves.
MOST_PINNED_BYTES = 64 << 20


@functools.cache
def driver() -> Any:
    library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    library.cuInit(0)
    return library


def _error(name: str, status: int) -> AccelError:
    text = c_char_p()
    driver().cuGetErrorString(status, byref(text))
    message = f"{name} failed: {(text.value or b'unknown error').decode()} (CUDA error {status})"
    return OutOfMemoryError(message) if status == _OUT_OF_MEMORY else AccelError(message)


def call(name: str, *args: Any) -> None:
    if status := getattr(driver(), name)(*args):
        raise _error(name, status)


class Gpu:
    """A device and its primary context, which CuPy and XLA use too."""

    def __init__(self, ordinal: int, platform: str) -> None:
        self._handle, self.context = c_int(), c_void_p()
        call("cuDeviceGet", byref(self._handle), ordinal)
        call("cuDevicePrimaryCtxRetain", byref(self.context), self._handle)
        name, memory = ctypes.create_string_buffer(256), c_size_t()
        call("cuDeviceGetName", name, len(name), self._handle)
        call("cuDeviceTotalMem_v2", byref(memory), self._handle)
        self.capability = 10 * self._attribute(_MAJOR) + self._attribute(_MINOR)
        self.dialect = dataclasses.replace(dialects.cuda(self.capability), offset_buffers=True)
        self.device = Device(
            name=name.value.decode(),
            platform=platform,
            vendor="NVIDIA",
            memory=memory.value,
            max_allocation=memory.value,
            max_group_size=self._attribute(_MAX_THREADS),
            shared_memory=max(self._attribute(_MAX_SHARED_OPTIN), 48 * 1024),
            compute_units=self._attribute(_MULTIPROCESSORS),
            capabilities=frozenset(CAPABILITIES) - {"simd"} - ({"bit_matmul"} - self.dialect.operations.keys()),
        )

    def _attribute(self, number: int) -> int:
        value = c_int()
        call("cuDeviceGetAttribute", byref(value), number, self._handle)
        return value.value

    def poll(self, stream: int) -> None:
        """Wait for a stream in a way that Ctrl-C can end. Its errors are left to the next call."""
        query, handle = driver().cuStreamQuery, c_void_p(stream)

        def done() -> bool:
            if (status := query(handle)) in (_INVALID_CONTEXT, _INVALID_HANDLE):
                with self.current():
                    status = query(handle)
            return bool(status != NOT_READY)

        _waiting.poll(done)

    def wait_for(self, stream: int) -> None:
        self.poll(stream)
        with self.current():
            call("cuStreamSynchronize", c_void_p(stream))

    def read(self, address: int, out: Any) -> None:
        """Fill a contiguous NumPy array from device memory that no queued work is still to write."""
        with self.current():
            call("cuMemcpyDtoH_v2", c_void_p(out.ctypes.data), c_void_p(address), c_size_t(out.nbytes))

    def time(self, stream: int, work: Callable[[], None]) -> float:
        """The seconds that the device spends on what `work` queues. It waits for that."""
        start, end, milliseconds = c_void_p(), c_void_p(), c_float()
        with self.current(), contextlib.ExitStack() as stack:
            for event in (start, end):
                call("cuEventCreate", byref(event), 0)
                stack.callback(call, "cuEventDestroy_v2", event)
            call("cuEventRecord", start, c_void_p(stream))
            work()
            call("cuEventRecord", end, c_void_p(stream))
            self.poll(stream)
            call("cuEventSynchronize", end)
            call("cuEventElapsedTime", byref(milliseconds), start, end)
        return milliseconds.value / 1000

    def order(self, first: int, then: int) -> None:
        """Make later work on one stream wait for what is queued on another."""
        event = c_void_p()
        with self.current():
            call("cuEventCreate", byref(event), EVENT_WITHOUT_TIMING)
            call("cuEventRecord", event, c_void_p(first))
            call("cuStreamWaitEvent", c_void_p(then), event, 0)
            call("cuEventDestroy_v2", event)

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        call("cuCtxPushCurrent_v2", self.context)
        try:
            yield
        finally:
            call("cuCtxPopCurrent_v2", byref(c_void_p()))


def _unload(gpu: Gpu, module: c_void_p) -> None:
    if _waiting.has_abandoned_work():
        return
    with contextlib.suppress(AccelError), gpu.current():
        call("cuCtxSynchronize")
        call("cuModuleUnload", module)


class Function:
    """A loaded kernel. One `struct` call packs the whole launch, which is quicker than any binding's conversions."""

    def __init__(self, gpu: Gpu, program: Program) -> None:
        self._gpu, self._program = gpu, program
        symbol, image = _nvrtc.build(program, gpu.capability)
        module, self._handle = c_void_p(), c_void_p()
        with gpu.current():
            call("cuModuleLoadData", byref(module), image)
            call("cuModuleGetFunction", byref(self._handle), module, symbol)
            if program.dynamic_shared:
                call("cuFuncSetAttribute", self._handle, _FUNCTION_MAX_DYNAMIC_SHARED, program.dynamic_shared)
        weakref.finalize(self, _unload, gpu, module).atexit = False
        codes = [dtype.char if kind == "number" else "P" for dtype, kind in program.arguments]
        layout = struct.Struct(_CONFIG + "".join(codes))
        self._pack, self._block = layout.pack_into, (*program.group, program.dynamic_shared)
        self._packed = ctypes.create_string_buffer(layout.size)
        ends = [struct.calcsize(_CONFIG + "".join(codes[: k + 1])) for k in range(len(codes))]
        places = [ctypes.addressof(self._packed) + end - struct.calcsize(c) for end, c in zip(ends, codes, strict=True)]
        self._parameters = (c_void_p * len(places))(*places)
        self._launch = driver().cuLaunchKernelEx
        self._lock = threading.Lock()
        self._check_parameters(codes)

    def _check_parameters(self, codes: list[str]) -> None:
        """A raw kernel's declared parameters could differ from its source's, and the driver would read past them."""
        if not hasattr(driver(), "cuFuncGetParamInfo"):  # before CUDA 12.4
            return
        sizes: list[int] = []
        offset, size = c_size_t(), c_size_t()
        with self._gpu.current():
            while not driver().cuFuncGetParamInfo(self._handle, c_size_t(len(sizes)), byref(offset), byref(size)):
                sizes.append(size.value)
        if sizes != (declared := [struct.calcsize(code) for code in codes]):
            raise LaunchError(f"'{self._program.name}' has parameters of {sizes} bytes, not of {declared}.")

    def add_to_graph(self, place: Sequence[Any], groups: tuple[int, int, int], arguments: Sequence[Any]) -> None:
        """`place` is the driver's first four arguments: the new node, its graph, and the nodes that it follows."""
        node = _KERNEL_NODE.pack(self._handle.value, *groups, *self._block, ctypes.addressof(self._parameters), 0, 0, 0)
        with self._lock:
            self._pack(self._packed, 0, *groups, *self._block, 0, *arguments)
            call("cuGraphAddKernelNode_v2", *place, node)

    def launch(self, stream: int, groups: tuple[int, int, int], arguments: Sequence[Any]) -> None:
        """Buffers are given as their addresses."""
        with self._lock:
            self._pack(self._packed, 0, *groups, *self._block, stream, *arguments)
            status = self._launch(self._packed, self._handle, self._parameters, None)
            if status in (_INVALID_CONTEXT, _INVALID_HANDLE):
                # This thread has no context yet, or another device's.
                with self._gpu.current():
                    status = self._launch(self._packed, self._handle, self._parameters, None)
        if status in (_INVALID_VALUE, _OUT_OF_RESOURCES):
            limit = c_int()
            driver().cuFuncGetAttribute(byref(limit), _FUNCTION_MAX_THREADS, self._handle)
            raise LaunchError(
                f"{_error(f'Launching {self._program.name!r}', status)}. Its groups are {self._program.group[::-1]}, "
                f"and its limit is {limit.value} threads in a group."
            )
        if status:
            raise _error(f"Launching '{self._program.name}'", status)
