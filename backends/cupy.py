"""NVIDIA GPUs: CuPy's memory and streams, and kernels built by NVRTC."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from accel import _waiting
from accel._layout import Shape, reach
from accel.protocol import Program, Step

from . import _cuda, _host
from ._graph import Graph

_DLPACK_CUDA = 2


class _Buffer(int):
    """An address, which a launch can pack as it is, and the memory that it keeps alive."""

    pointer: Any

    @staticmethod
    def of(pointer: Any) -> _Buffer:
        buffer = _Buffer(pointer.ptr)
        buffer.pointer = pointer
        return buffer


class _Event:
    def __init__(self, event: Any, staged: Any = None, out: NDArray[Any] | None = None) -> None:
        self._event, self._staged, self._out = event, staged, out

    def wait(self) -> None:
        _waiting.poll(self.done)
        self._event.synchronize()
        if self._out is not None:
            ctypes.memmove(self._out.ctypes.data, self._staged.ptr, self._out.nbytes)
            self._staged = self._out = None

    def done(self) -> bool:
        return bool(self._event.done)


class _Foreign:
    """A stream of a library that does not speak the CUDA stream protocol."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, identify(self._stream)


class CupyBackend:
    memory_kind = "cuda"

    def __init__(self, ordinal: int, stream: Any = None) -> None:
        self.name = f"cupy:{ordinal}" if ordinal else "cupy"
        self._ordinal = ordinal
        self._gpu = _cuda.Gpu(ordinal, f"CuPy {cupy.__version__}")
        self.device, self.dialect = self._gpu.device, self._gpu.dialect
        with cupy.cuda.Device(ordinal):
            # A blocking stream takes turns with the default one, on which plain CuPy code runs.
            self.native_queue = cupy.cuda.Stream() if stream is None else stream
        self._stream: int = self.native_queue.ptr
        self._adopted = stream is not None
        # Its own, so that an abandoned download's block is reused only by later work on this stream.
        self._pinned = cupy.cuda.PinnedMemoryPool()

    def allocate(self, count: int, dtype: np.dtype[Any]) -> _Buffer:
        # CuPy's pool keeps each stream's blocks apart, so a freed one is safe to reuse at once.
        if cupy.cuda.runtime.getDevice() != self._ordinal:
            with cupy.cuda.Device(self._ordinal):
                return CupyBackend.allocate(self, count, dtype)
        with self.native_queue:
            return _Buffer.of(cupy.cuda.alloc(count * dtype.itemsize))

    def _copy(self, target: int, source: int, size: int) -> None:
        with cupy.cuda.Device(self._ordinal):
            cupy.cuda.runtime.memcpyAsync(target, source, size, cupy.cuda.runtime.memcpyDefault, self._stream)

    def upload(self, buffer: _Buffer, offset: int, data: NDArray[Any]) -> None:
        # The driver has read pageable memory by the time that it returns, but not pinned memory.
        self._copy(buffer + offset, data.ctypes.data, data.nbytes)
        if cupy.cuda.runtime.pointerGetAttributes(data.ctypes.data).type:
            self.synchronize()

    def download(self, buffer: _Buffer, offset: int, out: NDArray[Any]) -> _Event:
        is_pinned = out.base is not None and cupy.cuda.runtime.pointerGetAttributes(out.ctypes.data).type
        if is_pinned or out.nbytes > _cuda.MOST_PINNED_BYTES:
            if not is_pinned:
                # A copy to pageable memory blocks.
                self._gpu.poll(self._stream)
            self._copy(out.ctypes.data, buffer + offset, out.nbytes)
            if not is_pinned:
                self.synchronize()
            return self.event()
        with cupy.cuda.Device(self._ordinal):
            staged = self._pinned.malloc(out.nbytes)
        self._copy(staged.ptr, buffer + offset, out.nbytes)
        return _Event(self._record(self.native_queue), staged, out)

    def copy(self, target: _Buffer, target_offset: int, source: _Buffer, source_offset: int, size: int) -> None:
        self._copy(target + target_offset, source + source_offset, size)

    def compile(self, program: Program) -> _cuda.Function:
        return _cuda.Function(self._gpu, program)

    def launch(self, compiled: _cuda.Function, groups: tuple[int, int, int], arguments: Sequence[Any]) -> None:
        compiled.launch(self._stream, groups, arguments)

    def timed_launch(self, compiled: _cuda.Function, groups: tuple[int, int, int], arguments: Sequence[Any]) -> float:
        return self._gpu.time(self._stream, lambda: self.launch(compiled, groups, arguments))

    def combine(self, steps: Sequence[Step]) -> Callable[[int], None]:
        return functools.partial(Graph(self._gpu, steps).launch, self._stream)

    def _order(self, first: int, then: int) -> None:
        # Our own stream takes turns with the default one, 0, unasked.
        if first != then and (self._adopted or (first and then)):
            self._gpu.order(first, then)

    def _stream_of(self, data: Any) -> int:
        """The stream on which the owner of an array works now."""
        if (torch := sys.modules.get("torch")) and isinstance(data, torch.Tensor):
            # The public way takes ten microseconds.
            quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)
            return int(quick(self._ordinal) if quick else torch.cuda.current_stream(self._ordinal).cuda_stream)
        return int(cupy.cuda.get_current_stream(self._ordinal).ptr)

    def hand_back(self, arrays: Sequence[Any]) -> None:
        for stream in set(map(self._stream_of, arrays)):
            self._order(self._stream, stream)

    def _record(self, stream: Any) -> Any:
        with cupy.cuda.Device(self._ordinal):
            return stream.record(cupy.cuda.Event(disable_timing=True))

    def event(self) -> _Event:
        return _Event(self._record(self.native_queue))

    def synchronize(self) -> None:
        self._gpu.poll(self._stream)
        with cupy.cuda.Device(self._ordinal):
            self.native_queue.synchronize()

    def _array_library(self) -> Any:
        from ._libraries.cupy import Library

        return Library(self)

    def pinned(self, size: int) -> NDArray[np.uint8]:
        with cupy.cuda.Device(self._ordinal):
            return np.frombuffer(self._pinned.malloc(size), np.uint8, size)

    def address(self, buffer: _Buffer) -> int:
        return int(buffer)

    def offset_buffer(self, buffer: _Buffer, offset: int, size: int) -> _Buffer:
        return _Buffer.of(buffer.pointer + offset)

    def native(self, buffer: _Buffer, offset: int, shape: Shape, strides: Shape, dtype: np.dtype[Any]) -> Any:
        with cupy.cuda.Device(self._ordinal):
            self._order(self._stream, self._stream_of(None))
            byte_strides = tuple(stride * dtype.itemsize for stride in strides)
            return cupy.ndarray(shape, dtype, buffer.pointer + offset * dtype.itemsize, byte_strides)

    def _wrap_tensor(self, tensor: Any) -> Any:
        """By DLPack it would take 40 microseconds."""
        shape, strides, size = tuple(tensor.shape), tensor.stride(), tensor.element_size()
        if tensor.get_device() != self._ordinal or not tensor.is_cuda or 0 in shape:
            return None
        if tensor.is_conj() or tensor.is_neg():
            return None
        dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
        memory = cupy.cuda.UnownedMemory(tensor.data_ptr(), reach(shape, strides)[1] * size, tensor, self._ordinal)
        self._order(self._stream_of(tensor), self._stream)
        return _Buffer.of(cupy.cuda.MemoryPointer(memory, 0)), 0, shape, strides, dtype

    def wrap(self, data: Any) -> Any:
        if (torch := sys.modules.get("torch")) and isinstance(data, torch.Tensor):
            return self._wrap_tensor(data)
        if not isinstance(data, cupy.ndarray):
            on_this_gpu = hasattr(data, "__dlpack_device__") and tuple(data.__dlpack_device__()) == (
                _DLPACK_CUDA,
                self._ordinal,
            )
            # A JAX array must never change, so it is copied instead.
            if not on_this_gpu or type(data).__module__.startswith("jax"):
                return None
            data = cupy.from_dlpack(data)
        if (
            data.device.id != self._ordinal
            or not data.size
            or any(n % data.itemsize for n in (data.data.ptr, *data.strides))
        ):
            return None
        # Another library has by now made CuPy's stream wait for its own.
        self._order(self._stream_of(data), self._stream)
        strides = tuple(stride // data.itemsize for stride in data.strides)
        low, _ = reach(data.shape, strides)
        return _Buffer.of(data.data + low * data.itemsize), -low, data.shape, strides, data.dtype


def devices() -> list[str]:
    return [str(ordinal) for ordinal in range(cupy.cuda.runtime.getDeviceCount())]


gpus = devices


def open(device: str) -> CupyBackend:
    return CupyBackend(_host.device_index(device, len(devices())))


def identify(stream: Any) -> int:
    return int(stream.__cuda_stream__()[1] if hasattr(stream, "__cuda_stream__") else stream.cuda_stream)


def adopt(stream: Any) -> CupyBackend:
    if not type(stream).__module__.startswith("cupy"):
        stream = cupy.cuda.Stream.from_external(_Foreign(stream))
    return CupyBackend(stream.device_id if stream.device_id >= 0 else cupy.cuda.Device().id, stream)
