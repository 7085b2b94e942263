"""`Array`: a mutable, strided view of a backend's buffer."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _faults, _layout
from ._download import Download
from ._dtypes import DType, array_dtype, part_dtype
from ._errors import LaunchError
from ._layout import Shape
from ._operators import Operators
from ._selection import get_backend
from .protocol import Backend

WIDE = 2**31
_BASIC_INDICES = frozenset({int, slice, type(None), type(...)})
_kinds: dict[tuple[Any, ...], tuple[Any, ...]] = {}

# What becomes of a write to an array.
FREE, NOTIFIED, REFUSED = range(3)


class Guard(NamedTuple):
    """Stands before each write to an array and to its views. It refuses the write, or tells the memory's owner."""

    # Ends the sentence "It is ...", and gives the cure.
    refusal: str = ""
    notify: Callable[[], None] = lambda: None


VALUE = Guard(
    "a value: an integer for every axis, as in a[0], gives a copy of the element. For a view of it, write a[0, ...]"
)
_BROADCAST = "a broadcast view, which repeats its elements. Take xp.asarray(x, copy=True)"


class Array(Operators):
    """An array on a backend's device. Make one with `accel.asarray` or `accel.xp`."""

    __slots__ = (
        *("__weakref__", "_backend", "_buffer", "_address", "_offset", "_shape", "_strides", "_dtype"),
        *("_contiguous", "_low", "_high", "_kind", "_facts", "_native", "_flat", "_guard"),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make an array with accel.asarray(...) or a function of accel.xp")

    _backend: Backend
    _buffer: Any
    # Where the buffer lies among the backend's others, and the bytes there that this view spans.
    _address: int
    _low: int
    _high: int
    _offset: int
    _shape: Shape
    _strides: Shape
    _dtype: DType
    _contiguous: bool
    # (backend, dtype, rank, aligned, wide, writes), interned, so that a launch can check it all with one `is`.
    _kind: tuple[Any, ...]
    _facts: _Facts
    # Kept once made: the array of the backend's library over this view, and the view as one row of real numbers.
    _native: Any
    _flat: Array | None
    _guard: Guard | None

    def _like(self, offset: int, shape: Shape, strides: Shape, dtype: DType | None = None) -> Array:
        dtype = self._dtype if dtype is None else dtype
        view = _assemble(self._backend, self._buffer, self._address, offset, shape, strides, dtype)
        return view if self._guard is None else view._guarded(self._guard)

    def _guarded(self, guard: Guard) -> Array:
        """For an array that has just been made."""
        kind, self._guard = self._kind, guard
        self._kind = interned_kind(*kind[:5], max(kind[5], REFUSED if guard.refusal else NOTIFIED))
        return self

    def _refusal(self) -> str:
        """Why an array of a kind that is `REFUSED` cannot be written."""
        return (self._guard and self._guard.refusal) or _BROADCAST

    def _view(self, items: tuple[Any, ...]) -> Array:
        """For a basic index. It is a view even of one element."""
        offset, shape, strides = _layout.select(self._shape, self._strides, items)
        return self._like(self._offset + offset, shape, strides)

    def _value(self) -> Array:
        """A copy that never changes, as NumPy's scalars do not."""
        from ._copying import duplicate

        return duplicate(self, self._dtype)._guarded(VALUE)

    @property
    def backend(self) -> Backend:
        """The backend that holds the array. `device` is the same, under the array API standard's name."""
        return self._backend

    device = backend

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._shape

    @property
    def dtype(self) -> Any:
        """The type of the elements, as a NumPy dtype."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return self._like(self._offset, self._shape[::-1], self._strides[::-1])

    @property
    def mT(self) -> Array:
        """A view with the last two axes swapped."""
        if len(self._shape) < 2:
            raise ValueError(f"a matrix has at least two axes, but this array has the shape {self._shape}")
        shape, strides = ((*each[:-2], each[-1], each[-2]) for each in (self._shape, self._strides))
        return self._like(self._offset, shape, strides)

    @property
    def native(self) -> Any:
        """The backend's own array over the same memory. JAX's arrays cannot change, so that one is a snapshot."""
        _faults.of(self._backend).hand_over()
        if not hasattr(self._backend, "native"):
            return self._buffer
        return self._backend.native(self._buffer, self._offset, self._shape, self._strides, self._dtype)

    def view(self, dtype: Any) -> Array:
        """The same bytes as another dtype. If the sizes differ, the last axis must be contiguous, and is rescaled."""
        new = device_dtype(self._backend, dtype)
        old_size, new_size = self._dtype.itemsize, new.itemsize
        if old_size == new_size:
            return self._like(self._offset, self._shape, self._strides, new)
        if not self._shape or (self._shape[-1] > 1 and self._strides[-1] != 1):
            raise ValueError(f"a view of {self._dtype} as {new} needs a contiguous last axis")
        outer = [stride * (extent > 1) for extent, stride in zip(self._shape[:-1], self._strides, strict=False)]
        counts = [count * old_size for count in (self._offset, self._shape[-1], *outer)]
        if any(count % new_size for count in counts):
            raise ValueError(f"the rows of this {self._dtype} array do not start and end on whole {new} elements")
        offset, last, *strides = (count // new_size for count in counts)
        return self._like(offset, (*self._shape[:-1], last), (*strides, 1), new)

    def download(self) -> Download:
        """Start copying to the host, without waiting. Later writes to the array do not show in the result."""
        data = np.empty(self._shape, self._dtype)
        if not data.size:
            return Download(data, None, self._backend)
        source = self
        if not self._contiguous:
            from ._copying import duplicate

            source = duplicate(self, self._dtype)
        event = self._backend.download(source._buffer, source._offset * data.itemsize, flat_parts(data))
        return Download(data, event, self._backend)

    def to_numpy(self) -> NDArray[Any]:
        """Wait for queued work, and return a copy."""
        return self.download().result()

    def to_device(self, device: Any, /, *, stream: None = None) -> Array:
        """This array on another backend; itself, if it is there already."""
        from ._creation import asarray

        if stream is not None:
            raise ValueError("a backend has one queue: choose another with accel.get_backend(stream)")
        return self if get_backend(device or self._backend) is self._backend else asarray(self, backend=device)

    def __getitem__(self, key: Any, /) -> Any:
        if type(key) is int and self._shape:
            offset = self._offset + _layout.position(key, self._shape[0], 0) * self._strides[0]
            view = self._like(offset, self._shape[1:], self._strides[1:])
            return view if view._shape else view._value()
        items = key if isinstance(key, tuple) else (key,)
        if not _BASIC_INDICES.issuperset(map(type, items)):
            from ._indexing import read

            return read(self, items)
        offset, shape, strides = _layout.select(self._shape, self._strides, items)
        view = self._like(self._offset + offset, shape, strides)
        return view if shape or ... in items else view._value()

    def __setitem__(self, key: Any, value: Any, /) -> None:
        from ._indexing import write

        write(self, key if isinstance(key, tuple) else (key,), value)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a 0-d array has no length")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(self.__array_namespace__().any(self == value))

    def _item(self) -> Any:
        if self.size != 1:
            raise ValueError(
                f"only an array of one element is a number or a truth value, and this one has the shape {self._shape}: "
                "reduce it with xp.any or xp.all, or take .to_numpy()"
            )
        return self.to_numpy().item()

    def __bool__(self) -> bool:
        return bool(self._item())

    def __int__(self) -> int:
        return int(self._item())

    def __float__(self) -> float:
        return float(self._item())

    def __complex__(self) -> complex:
        return complex(self._item())

    def __index__(self) -> int:
        if self._dtype.kind not in "iu" or self._shape:
            raise TypeError("only a 0-d integer array can be an index")
        return int(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an accel array reaches NumPy as a copy; .native shares its memory")
        data = np.asarray(self.to_numpy(), dtype)
        # Whoever did not ask for a copy may count on a write reaching this array, as `output=` does in SciPy.
        data.flags.writeable = bool(copy) or data.dtype != self._dtype
        return data

    def __copy__(self) -> Array:
        from ._copying import duplicate

        return self if self._guard is VALUE else duplicate(self, self._dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> Array:
        return self.__copy__()

    def __dlpack_device__(self) -> tuple[int, int]:
        from ._dlpack import device_of

        return device_of(self)

    def __dlpack__(
        self, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        from ._dlpack import export

        return export(self, stream, max_version, dl_device, copy)

    def __reduce__(self) -> tuple[Any, ...]:
        from ._creation import unpickle

        return unpickle, (self.to_numpy(), self._backend.name)

    def __repr__(self) -> str:
        from ._printing import describe

        return describe(self)

    def __format__(self, specification: str) -> str:
        return (
            format(self._item(), specification)
            if specification and not self._shape
            else super().__format__(specification)
        )


class _Facts:
    """What a layout implies. Arrays that are alike share one, which is quicker to look up than to work out."""

    __slots__ = ("values",)

    def __init__(self, backend: int, shape: Shape, strides: Shape, dtype: DType) -> None:
        contiguous, (low, high) = _layout.is_contiguous(shape, strides), _layout.reach(shape, strides)
        size, long = dtype.itemsize, max(shape, default=0) >= WIDE
        repeats = not contiguous and any(extent > 1 and not step for extent, step in zip(shape, strides, strict=True))
        rank, writes = len(shape), REFUSED if repeats else FREE
        kinds = [
            [interned_kind(backend, dtype, rank, contiguous and aligned, long or far, writes) for far in (False, True)]
            for aligned in (False, True)
        ]
        self.values = contiguous, size, low * size, high * size, WIDE - high, kinds


_facts_of = functools.lru_cache(4096)(_Facts)


def interned_kind(*kind: Any) -> tuple[Any, ...]:
    return _kinds.setdefault(kind, kind)


def _assemble(
    backend: Backend, buffer: Any, address: int, offset: int, shape: Shape, strides: Shape, dtype: DType
) -> Array:
    array = object.__new__(Array)
    array._backend, array._buffer, array._address = backend, buffer, address
    array._shape, array._strides, array._dtype = shape, strides, dtype
    array._facts = facts = _facts_of(id(backend), shape, strides, dtype)
    array._contiguous, size, low, high, wide_offset, kinds = facts.values
    start = address + offset * size
    array._offset, array._low, array._high = offset, start + low, start + high
    array._kind = kinds[not start & 15][offset >= wide_offset]
    array._native = array._flat = array._guard = None
    return array


def maker_like(model: Array) -> Callable[[Any], Array]:
    """A quick way to lay new buffers out as this array lies in its own, which must be one from `allocate`."""
    backend, offset, shape, strides, dtype = model._backend, model._offset, model._shape, model._strides, model._dtype
    contiguous, facts, kind = model._contiguous, model._facts, model._kind
    low, high = model._low - model._address, model._high - model._address
    address_of = getattr(backend, "address", _pretended_address)

    def make(buffer: Any) -> Array:
        array = object.__new__(Array)
        array._address = address = address_of(buffer)
        array._backend, array._buffer, array._offset = backend, buffer, offset
        array._shape, array._strides, array._dtype = shape, strides, dtype
        array._contiguous, array._facts, array._kind = contiguous, facts, kind
        array._low, array._high = address + low, address + high
        array._native = array._flat = array._guard = None
        return array

    return make


def _pretended_address(buffer: Any) -> int:
    """Without real addresses, each buffer gets a range of its own."""
    return id(buffer) << 48


def flat_parts(data: NDArray[Any]) -> NDArray[Any]:
    """Contiguous host data as a backend takes it."""
    return data.reshape(-1).view(part_dtype(data.dtype)) if data.dtype.kind == "c" else data.reshape(-1)


def over_buffer(backend: Backend, buffer: Any, offset: int, shape: Shape, strides: Shape, dtype: DType) -> Array:
    address = getattr(backend, "address", _pretended_address)(buffer)
    return _assemble(backend, buffer, address, offset, shape, strides, dtype)


def device_dtype(backend: Backend, dtype: Any) -> DType:
    found = array_dtype(dtype)
    if found.char in "dD" and not backend.device.supports("float64"):
        single = np.dtype(found.char.replace("d", "f").replace("D", "F"))
        raise TypeError(f"{backend.device.name} has no {found}, and nothing is narrowed unasked: pass dtype={single}")
    return found


def buffer_at_start(array: Array) -> Any:
    """A buffer that begins with the array's first element."""
    if not array._offset or not array.size:
        return array._buffer
    if not hasattr(array.backend, "offset_buffer"):
        raise LaunchError(f"On {array.backend.name}, C source takes only arrays that start where their buffer does.")
    size = array.dtype.itemsize
    return array.backend.offset_buffer(array._buffer, array._offset * size, array.size * size)
