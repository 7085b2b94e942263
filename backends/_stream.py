"""Copies and events on a CUDA stream that another library owns, through the driver alone."""

from __future__ import annotations

import collections
import ctypes
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any

from numpy.typing import NDArray

from accel import _waiting

from ._cuda import EVENT_WITHOUT_TIMING, MOST_PINNED_BYTES, NOT_READY, Gpu, call, driver

# From cuda.h.
_MEMORY_TYPE = 2


class Event:
    """With `out`, also a download into it, by way of pinned memory."""

    def __init__(self, stream: Stream, out: NDArray[Any] | None = None, staged: c_void_p | None = None) -> None:
        self._stream, self._out, self._staged, self._handle = stream, out, staged, c_void_p()
        try:
            self._handle = stream.spare_events.pop()
        except IndexError:
            call("cuEventCreate", byref(self._handle), EVENT_WITHOUT_TIMING)
        call("cuEventRecord", self._handle, stream.handle)

    def wait(self) -> None:
        _waiting.poll(self.done)
        call("cuEventSynchronize", self._handle)
        out, self._out = self._out, None
        if out is not None and self._staged:
            ctypes.memmove(out.ctypes.data, self._staged, out.nbytes)
            self._stream.unstage(self._staged, out.nbytes)

    def done(self) -> bool:
        return bool(driver().cuEventQuery(self._handle) != NOT_READY)

    def __del__(self) -> None:
        # Both are used again only by later work on the same stream.
        if self._handle:
            self._stream.spare_events.append(self._handle)
        if self._out is not None and self._staged:
            self._stream.unstage(self._staged, self._out.nbytes)


class Stream:
    def __init__(self, gpu: Gpu, handle: int) -> None:
        self._gpu, self.handle = gpu, c_void_p(handle)
        self.spare_events: list[c_void_p] = []
        # By the bits of their size, which is a power of two.
        self._spare_blocks: dict[int, list[c_void_p]] = collections.defaultdict(list)

    def _stage(self, size: int) -> c_void_p:
        bits, block = (size - 1).bit_length(), c_void_p()
        try:
            return self._spare_blocks[bits].pop()
        except IndexError:
            call("cuMemHostAlloc", byref(block), c_size_t(1 << bits), 0)
            return block

    def unstage(self, block: c_void_p, size: int) -> None:
        self._spare_blocks[(size - 1).bit_length()].append(block)

    def upload(self, address: int, data: NDArray[Any]) -> None:
        source = c_void_p(data.ctypes.data)
        with self._gpu.current():
            call("cuMemcpyHtoDAsync_v2", c_void_p(address), source, c_size_t(data.nbytes), self.handle)
            # The driver has read pageable memory by the time that it returns, but not the pinned memory that it knows.
            if not driver().cuPointerGetAttribute(byref(c_int()), _MEMORY_TYPE, source):
                self._gpu.wait_for(self.handle.value or 0)

    def download(self, address: int, out: NDArray[Any]) -> Event:
        with self._gpu.current():
            staged = self._stage(out.nbytes) if out.nbytes <= MOST_PINNED_BYTES else None
            target = staged or c_void_p(out.ctypes.data)
            if not staged:
                # A copy to pageable memory blocks.
                self._gpu.poll(self.handle.value or 0)
            call("cuMemcpyDtoHAsync_v2", target, c_void_p(address), c_size_t(out.nbytes), self.handle)
            if not staged:
                call("cuStreamSynchronize", self.handle)
            return Event(self, out, staged)

    def copy(self, target: int, source: int, size: int) -> None:
        with self._gpu.current():
            call("cuMemcpyDtoDAsync_v2", c_void_p(target), c_void_p(source), c_size_t(size), self.handle)

    def event(self) -> Event:
        with self._gpu.current():
            return Event(self)
