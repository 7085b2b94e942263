"""Memory as the tape sees it. A `View` says where an array lay, and keeps no buffer alive."""

from __future__ import annotations

import contextlib
import functools
import weakref
from typing import NamedTuple

from .._arrays.allocation import allocate
from .._arrays.array import Array
from .._base.dtypes import DType, part_dtype
from .._base.layout import Shape
from .._runtime.backend import Buffer
from .._runtime.queues import Queue
from ..xp._shortcuts import placeholder
from .refusals import IN_ONE_THREAD, refusal

_TAINTED = "Another thread computed this array from a differentiated one."


class Storage:
    """The bytes from `low` to `high`. Of memory that is older than the tape, those are the ones that it has met."""

    __slots__ = ("base", "high", "is_blank", "is_own", "is_shared", "low", "part", "queue", "views")

    def __init__(self, queue: Queue, low: int, high: int, is_own: bool) -> None:
        self.queue, self.low, self.high = queue, low, high
        # Where its buffer starts, which may be before the bytes that the tape has met.
        self.base = low
        # Whether it was allocated under the tape, and whether nothing has been written to it since.
        self.is_own = self.is_blank = is_own
        # Whether another library may change it unseen.
        self.is_shared = False
        # While it is active, which is to say that it depends on a differentiated argument: the dtype of its floats.
        self.part: DType | None = None
        self.views: dict[object, View] = {}

    @property
    def origin(self) -> int:
        """Where a stand-in for it starts, so that its arrays keep their alignment."""
        return self.low & ~15


@functools.lru_cache(256)
def _hollow(queue: Queue, shape: Shape, dtype: DType) -> Array:
    return placeholder(queue, dtype)._like(0, shape, (0,) * len(shape))


class View:
    __slots__ = ("_hollow", "dtype", "high", "is_contiguous", "low", "shape", "start", "storage", "strides")

    def __init__(self, storage: Storage, array: Array) -> None:
        self.storage, self.start = storage, array._address + array._offset * array._dtype.itemsize
        self.shape, self.strides, self.dtype = array._shape, array._strides, array._dtype
        self.low, self.high, self.is_contiguous = array._low, array._high, array._contiguous
        self._hollow: Array | None = None

    @property
    def is_whole(self) -> bool:
        return self.is_contiguous and (self.low, self.high) == (self.storage.low, self.storage.high)

    @property
    def may_repeat(self) -> bool:
        """Whether two of its elements may be one."""
        return not self.is_contiguous and may_repeat(self.shape, self.strides)

    def over(self, base: Array, dtype: DType) -> Array:
        """The same elements of an array that stands for the whole storage."""
        return base._like((self.start - self.storage.origin) // self.dtype.itemsize, self.shape, self.strides, dtype)

    def hollow(self) -> Array:
        """An array with its shape and dtype, for code that needs no values."""
        if self._hollow is None:
            self._hollow = _hollow(self.storage.queue, self.shape, self.dtype)
        return self._hollow

    def meets(self, other: View) -> bool:
        return self.storage is other.storage and self.low < other.high and other.low < self.high


def may_repeat(shape: Shape, strides: Shape) -> bool:
    span = 1
    for step, extent in sorted((abs(step), extent) for step, extent in zip(strides, shape, strict=True) if extent > 1):
        if step < span:
            return True
        span += step * (extent - 1)
    return False


def unbroadcast(array: Array) -> Array:
    """With a length of 1 along each axis that only repeats."""
    if array._contiguous:
        return array
    return array._view(tuple(slice(None if step else 1) for step in array._strides))


def stand_in(storage: Storage, unit: DType, dtype: DType) -> Array:
    """A new array with an element of `dtype` for each `unit` of the storage."""
    return allocate(storage.queue, (-(-(storage.high - storage.origin) // unit.itemsize),), dtype)


class _Known(NamedTuple):
    storage: Storage
    # The buffer, or what tells of its death. Either way, its id cannot pass to another unnoticed.
    anchor: object


class Storages:
    def __init__(self) -> None:
        self._by_buffer: dict[int, _Known] = {}
        # Those that several buffers may lie in.
        self._outside: list[Storage] = []
        # By their ids, the buffers that other threads have computed from active arrays.
        self.tainted: dict[int, Buffer] = {}
        # What another thread has done that makes the whole tape wrong.
        self.disturbance = ""

    def add(self, queue: Queue, buffer: Buffer, low: int, high: int) -> Storage:
        """For a new buffer."""
        forget, anchor = functools.partial(self._by_buffer.pop, id(buffer)), buffer
        try:
            anchor = weakref.ref(buffer, forget)
        except TypeError:
            with contextlib.suppress(AttributeError):
                buffer.tape_mark = mark = set[None]()
                anchor = weakref.ref(mark, forget)
        self._by_buffer[id(buffer)] = _Known(storage := Storage(queue, low, high, is_own=True), anchor)
        return storage

    def find(self, queue: Queue, buffer: Buffer) -> list[Storage]:
        """Those that a buffer may reach, which may be one that starts inside another."""
        if id(buffer) in self.tainted:
            raise refusal(_TAINTED, IN_ONE_THREAD)
        if known := self._by_buffer.get(id(buffer)):
            return [known.storage]
        address = queue.extensions.address(buffer)
        every = [each.storage for each in [*self._by_buffer.values()]]
        return [each for each in every if each.queue is queue and each.base <= address < each.high]

    def share(self, storage: Storage, buffer: Buffer) -> None:
        storage.is_shared = True
        self._by_buffer[id(buffer)] = _Known(storage, buffer)
        self._outside += [storage] * (storage not in self._outside)

    def forget_addresses(self) -> None:
        """From now on the storages so far are reached only through their own buffers."""
        self._outside.clear()

    def has_met(self, array: Array) -> bool:
        return id(array._buffer) in self._by_buffer or id(array._buffer) in self.tainted

    def is_active(self, array: Array) -> bool:
        known = self._by_buffer.get(id(array._buffer))
        return bool(known and known.storage.part is not None) or id(array._buffer) in self.tainted

    def read_elsewhere(self, buffer: Buffer) -> None:
        """Another thread has taken its values. The inputs do not count, as that thread may have other uses for them."""
        known = self._by_buffer.get(id(buffer))
        if known and known.storage.is_own and known.storage.part is not None:
            self.disturbance = "Another thread took the values of a differentiated array."

    def written_elsewhere(self, buffer: Buffer, low: int, high: int) -> None:
        """Another thread has written these bytes, whose old values the tape may need."""
        if (known := self._by_buffer.get(id(buffer))) and low < known.storage.high and known.storage.low < high:
            if known.storage.views:
                self.disturbance = "Another thread wrote to an array that the differentiated function had used."
            known.storage.is_blank = False

    def view(self, array: Array, is_shared: bool = False, may_alias: bool = False) -> View:
        if self.tainted and id(array._buffer) in self.tainted:
            raise refusal(_TAINTED, IN_ONE_THREAD)
        known = self._by_buffer.get(id(array._buffer))
        key = array._low, array._facts
        if known is None or (view := known.storage.views.get(key)) is None:
            storage = known.storage if known else None
            if storage is None or not (storage.is_own or storage.low <= array._low <= array._high <= storage.high):
                storage = self._around(array, storage, is_shared, may_alias or is_shared)
            view = storage.views.setdefault(key, View(storage, array))
        if (part := view.storage.part) is not None and part != part_dtype(view.dtype) and array.size:
            raise refusal(f"This takes the bits of a differentiated array of {part} as {view.dtype}.")
        return view

    def _around(self, array: Array, own: Storage | None, is_shared: bool, may_alias: bool) -> Storage:
        """Each launch wraps another library's array anew, so buffers that overlap count as one."""
        queue, low, high = array._backend, array._low, array._high
        others = self._outside if may_alias else ()
        found = {each for each in others if each.low < high and low < each.high and each.queue is queue}
        found |= {own} if own else set()
        if len(found) > 1:
            raise refusal("This array spans the memory of several others.", "Take those as views of one accel array.")
        if found:
            (storage,) = found
            storage.low, storage.high = min(storage.low, low), max(storage.high, high)
        else:
            self._outside.append(storage := Storage(queue, low, high, is_own=False))
            storage.is_shared = is_shared
        storage.base = min(storage.base, storage.low, array._address)
        self._by_buffer[id(array._buffer)] = _Known(storage, array._buffer)
        return storage

    def close(self) -> None:
        """Let go of the buffers."""
        self._by_buffer.clear()
