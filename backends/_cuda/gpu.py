"""A GPU, and the calls to its driver."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver

from accel import AccelError, OutOfMemoryError, dialects
from accel._compiler.emit.dialects import with_row_atomics
from accel._runtime import waiting
from accel.protocol import CAPABILITIES, Device

from . import nvrtc

Status = driver.CUresult
# What a call gives in a thread that has no context yet, or another device's.
NO_CONTEXT = int(Status.CUDA_ERROR_INVALID_CONTEXT), int(Status.CUDA_ERROR_INVALID_HANDLE)
WITHOUT_TIMING = int(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)


def error(action: str, status: int) -> AccelError:
    text = driver.cuGetErrorString(Status(status))[1] or b"unknown error"
    kind = OutOfMemoryError if status == Status.CUDA_ERROR_OUT_OF_MEMORY else AccelError
    return kind(f"{action} failed: {text.decode()} (CUDA error {int(status)})")


def call(function: Callable[..., Any], *args: object) -> Any:
    """The first result of one of the driver's functions, if it has any."""
    status, *results = function(*args)
    if status:
        raise error(function.__name__, status)
    return results[0] if results else None


class Gpu:
    """A device and its primary context, which CuPy and XLA use too. `with gpu:` makes that context current."""

    def __init__(self, ordinal: int, platform: str) -> None:
        call(driver.cuInit, 0)
        handle = call(driver.cuDeviceGet, ordinal)

        def attribute(name: str) -> int:
            number = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(call(driver.cuDeviceGetAttribute, number, handle))

        self.context, memory = call(driver.cuDevicePrimaryCtxRetain, handle), call(driver.cuDeviceTotalMem, handle)
        self.capability = 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
        dialect = with_row_atomics(dialects.cuda(self.capability), self.capability, nvrtc.release())
        self.dialect = dataclasses.replace(dialect, offset_buffers=True)
        self.device = Device(
            name=call(driver.cuDeviceGetName, 256, handle).partition(b"\0")[0].decode(),
            platform=platform,
            vendor="NVIDIA",
            memory=memory,
            max_allocation=memory,
            max_group_size=attribute("MAX_THREADS_PER_BLOCK"),
            shared_memory=max(attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"), 48 * 1024),
            compute_units=attribute("MULTIPROCESSOR_COUNT"),
            capabilities=frozenset(CAPABILITIES) - {"simd"} - ({"bit_matmul"} - self.dialect.operations.keys()),
        )

    def __enter__(self) -> None:
        call(driver.cuCtxPushCurrent, self.context)

    def __exit__(self, *exception: object) -> None:
        call(driver.cuCtxPopCurrent)

    def poll(self, stream: int) -> None:
        """Wait for a stream in a way that Ctrl-C can end. Its errors are left to the next call."""

        def done() -> bool:
            if (status := driver.cuStreamQuery(stream)[0]) in NO_CONTEXT:
                with self:
                    status = driver.cuStreamQuery(stream)[0]
            return bool(status != Status.CUDA_ERROR_NOT_READY)

        waiting.poll(done)

    def wait_for(self, stream: int) -> None:
        self.poll(stream)
        with self:
            call(driver.cuStreamSynchronize, stream)

    def read(self, address: int, out: Any) -> None:
        """Fill a contiguous NumPy array from device memory that no queued work is still to write."""
        with self:
            call(driver.cuMemcpyDtoH, out.ctypes.data, address, out.nbytes)

    def time(self, stream: int, work: Callable[[], None]) -> float:
        """The seconds that the device spends on what `work` queues. It waits for that."""
        with self, contextlib.ExitStack() as stack:
            start, end = events = [call(driver.cuEventCreate, 0) for _ in range(2)]
            for event in events:
                stack.callback(call, driver.cuEventDestroy, event)
            call(driver.cuEventRecord, start, stream)
            work()
            call(driver.cuEventRecord, end, stream)
            self.wait_for(stream)
            return float(call(driver.cuEventElapsedTime, start, end)) / 1000

    def order(self, first: int, then: int) -> None:
        """Make later work on one stream wait for what is queued on another."""
        with self:
            call(driver.cuEventRecord, event := call(driver.cuEventCreate, WITHOUT_TIMING), first)
            call(driver.cuStreamWaitEvent, then, event, 0)
            call(driver.cuEventDestroy, event)
