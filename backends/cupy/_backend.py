"""The Backend protocol on one CUDA stream, over memory from CuPy's pool."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from accel._base.dtypes import array_dtype
from accel._base.layout import Shape, reach
from accel._runtime.queues import Queue
from accel.protocol import Program, Step

from .._cuda.function import Function
from .._cuda.gpu import Gpu
from .._cuda.graph import Graph
from .._cuda.stream import Event, Stream
from ._buffers import Buffer
from ._library import Library

_DLPACK_CUDA = 2


@functools.cache
def _stream_finder(cls: type) -> Callable[[int], int]:
    """From a GPU's number to the current stream there of the library whose arrays have this class."""
    if not ((torch := sys.modules.get("torch")) and issubclass(cls, torch.Tensor)):
        return lambda ordinal: int(cupy.cuda.get_current_stream(ordinal).ptr)
    # The public way takes ten microseconds.
    quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return quick or (lambda ordinal: int(torch.cuda.current_stream(ordinal).cuda_stream))


class CupyBackend:
    memory_kind = "cuda"

    def __init__(self, ordinal: int, stream: Any = None) -> None:
        self.name = f"cupy:{ordinal}" if ordinal else "cupy"
        self._ordinal = ordinal
        self._gpu = Gpu(ordinal, f"CuPy {cupy.__version__}")
        self.device, self.dialect = self._gpu.device, self._gpu.dialect
        with cupy.cuda.Device(ordinal):
            # A blocking stream takes turns with the default one, on which plain CuPy code runs.
            self.native_queue = cupy.cuda.Stream() if stream is None else stream
        self._stream: int = self.native_queue.ptr
        self._adopted = stream is not None
        self._transfers = Stream(self._gpu, self._stream)
        self._pinned = cupy.cuda.PinnedMemoryPool()

    def allocate(self, count: int, dtype: np.dtype[Any]) -> Buffer:
        # CuPy's pool keeps each stream's blocks apart, so a freed one is safe to reuse at once.
        if cupy.cuda.runtime.getDevice() != self._ordinal:
            with cupy.cuda.Device(self._ordinal):
                return self.allocate(count, dtype)
        with self.native_queue:
            return Buffer.of(cupy.cuda.alloc(count * dtype.itemsize))

    def free_memory(self) -> int:
        with cupy.cuda.Device(self._ordinal) as device:
            return int(device.mem_info[0] + cupy.get_default_memory_pool().free_bytes())

    def upload(self, buffer: Buffer, offset: int, data: NDArray[Any]) -> None:
        self._transfers.upload(buffer + offset, data)

    def download(self, buffer: Buffer, offset: int, out: NDArray[Any]) -> Event:
        return self._transfers.download(buffer + offset, out)

    def copy(self, target: Buffer, target_offset: int, source: Buffer, source_offset: int, size: int) -> None:
        self._transfers.copy(target + target_offset, source + source_offset, size)

    def compile(self, program: Program) -> Function:
        return Function(self._gpu, program)

    def launch(self, compiled: Function, groups: tuple[int, int, int], arguments: Sequence[Any]) -> None:
        compiled.launch(self._stream, groups, arguments)

    def timed_launch(self, compiled: Function, groups: tuple[int, int, int], arguments: Sequence[Any]) -> float:
        return self._gpu.time(self._stream, lambda: self.launch(compiled, groups, arguments))

    def combine(self, steps: Sequence[Step]) -> Callable[[int], None]:
        return functools.partial(Graph(self._gpu, steps).launch, self._stream)

    def _order(self, first: int, then: int) -> None:
        # Our own stream takes turns with the default one, 0, unasked.
        if first != then and (self._adopted or (first and then)):
            self._gpu.order(first, then)

    def _stream_of(self, data: Any) -> int:
        """The stream on which the owner of an array works now."""
        # Not `type`, which would not look through a proxy.
        return _stream_finder(data.__class__)(self._ordinal)

    def take_over(self, data: Any) -> None:
        self._order(self._stream_of(data), self._stream)

    def hand_back(self, arrays: Sequence[Any]) -> None:
        for stream in set(map(self._stream_of, arrays)):
            self._order(self._stream, stream)

    def event(self) -> Event:
        return self._transfers.event()

    def synchronize(self) -> None:
        self._gpu.wait_for(self._stream)

    def array_library(self, queue: Queue) -> Library:
        return Library(queue, self._ordinal)

    def pinned(self, size: int) -> NDArray[np.uint8]:
        with cupy.cuda.Device(self._ordinal):
            return np.frombuffer(self._pinned.malloc(size), np.uint8, size)

    def address(self, buffer: Buffer) -> int:
        return int(buffer)

    def offset_buffer(self, buffer: Buffer, offset: int, size: int) -> Buffer:
        return Buffer.of(buffer.pointer + offset)

    def native(self, buffer: Buffer, offset: int, shape: Shape, strides: Shape, dtype: np.dtype[Any]) -> Any:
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
        dtype = array_dtype(str(tensor.dtype).removeprefix("torch."))
        memory = cupy.cuda.UnownedMemory(tensor.data_ptr(), reach(shape, strides)[1] * size, tensor, self._ordinal)
        self.take_over(tensor)
        return Buffer.of(cupy.cuda.MemoryPointer(memory, 0)), 0, shape, strides, dtype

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
        self.take_over(data)
        strides = tuple(stride // data.itemsize for stride in data.strides)
        low, _ = reach(data.shape, strides)
        return Buffer.of(data.data + low * data.itemsize), -low, data.shape, strides, data.dtype
