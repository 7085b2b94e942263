"""Other libraries' arrays as a kernel's arguments: borrowed for the launch, with no copy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _faults, _records, _torch
from ._allocation import allocate
from ._array import Array, device_dtype, over_buffer
from ._compiler.source import Annotation, field_annotations
from ._errors import LaunchError
from ._selection import get_backend
from .protocol import Backend

if TYPE_CHECKING:
    from ._grid import Grid
    from ._kernel import Plan

_LIBRARIES = "numpy", "cupy", "pyopencl", "torch", "jax"
_known: dict[type, str | None] = {}


def library(value: Any) -> str | None:
    """The package whose array this is."""
    cls = type(value)
    if cls not in _known:
        packages = (base.__module__.partition(".")[0].replace("jaxlib", "jax") for base in cls.__mro__)
        is_array = hasattr(cls, "reshape") and not issubclass(cls, np.generic)
        _known[cls] = next((name for name in packages if name in _LIBRARIES), None) if is_array else None
    return _known[cls]


def replaced(value: Any, annotation: Annotation, name: str, change: Callable[[Any, Annotation, str], Any]) -> Any:
    """An argument with `change` applied to each part of it that is not a constant."""
    if annotation.kind == "const":
        return value
    if annotation.kind not in ("any", "record") or not _records.is_record(value):
        return change(value, annotation, name)
    items, fields = _records.items(value), _records.field_names(type(value))
    steps = [f".{field}" for field in fields] if fields is not None else [f"[{k}]" for k in range(len(items))]
    parts = zip(items, field_annotations(value, annotation), steps, strict=True)
    return _records.build(type(value), [replaced(item, note, name + step, change) for item, note, step in parts])


def _home(values: Sequence[Any]) -> Backend:
    """A launch runs where its arrays live. The host's could be on any backend, so there the default decides."""
    for value in values:
        if type(value) is Array:
            return value._backend
    for value in values:
        kind = library(value)
        if kind == "pyopencl" and value.queue is not None:
            return get_backend(value.queue)
        if kind == "cupy" or (kind == "torch" and value.is_cuda):
            ordinal, default = value.device.id if kind == "cupy" else value.get_device(), get_backend()
            return default if default.name == f"cupy:{ordinal}".removesuffix(":0") else get_backend(f"cupy:{ordinal}")
    return get_backend()


class _Unlocked:
    """A read-only NumPy array's memory. No kernel that writes is given it."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self.__array_interface__ = data.__array_interface__ | {"data": (data.ctypes.data, False)}


class Loan:
    """The arrays of one launch."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.backend = _home(values)
        # By the id of the array that stands for it: why it cannot be written.
        self._locked: dict[int, str] = {}
        self._lenders: list[Any] = []

    def borrow(self, value: Any, name: str) -> Array:
        backend, kind, locked, given = self.backend, library(value), "", value
        if kind == "torch":
            if str(value.layout) != "torch.strided":
                raise LaunchError(f"'{name}' is a sparse tensor. Pass .to_dense().")
            value = self._tensor_memory(value, name)
        elif kind == "jax":
            locked = "a JAX array, which cannot change. Call .over(...).functional(...), which returns new arrays"
        elif kind == "numpy" and not value.flags.writeable:
            value, locked = np.asarray(_Unlocked(value)), "a read-only NumPy array. Give it a writable one"
        elif kind == "numpy" and type(value) is not np.ndarray:
            if isinstance(value, np.ma.MaskedArray):
                raise LaunchError(f"'{name}' is a masked array, and a kernel would not see its mask. Pass .filled().")
            value = np.asarray(value)
        try:
            if 0 in value.shape:
                dtype = str(value.dtype).removeprefix("torch.")
                return allocate(backend, tuple(value.shape), device_dtype(backend, dtype))
            if (found := backend.wrap(value) if hasattr(backend, "wrap") else None) is None:
                raise self._refusal(value, name)
            buffer, offset, shape, strides, dtype = found
            array = over_buffer(backend, buffer, offset, tuple(shape), tuple(strides), device_dtype(backend, dtype))
        except LaunchError:
            raise
        except TypeError as error:
            raise LaunchError(f"'{name}' cannot be given to a kernel: {error}.") from None
        if locked:
            self._locked[id(array)] = f"'{name}', which is {locked}."
        self._lenders.append(value)
        return _torch.count_writes(array, given) if kind == "torch" else array

    def _tensor_memory(self, tensor: Any, name: str) -> Any:
        try:
            _torch.refuse_gradient(tensor)
            return _torch.on_host(tensor) if tensor.is_cpu else tensor
        except (TypeError, RuntimeError) as error:
            raise LaunchError(f"'{name}' cannot be given to a kernel: {error}.") from None

    def _refusal(self, value: Any, name: str) -> LaunchError:
        kind = "an array in the host's memory" if isinstance(value, np.ndarray) else f"an array of {library(value)}"
        return LaunchError(
            f"'{name}' is {kind}, which the {self.backend.name} "
            "backend cannot use where and as it lies, and nothing is transferred implicitly. "
            "Copy it there with accel.asarray(...)."
        )

    def check_written(self, kernel: str, written: Sequence[Any]) -> None:
        for array in written:
            if id(array) in self._locked:
                raise LaunchError(f"'{kernel}' writes to {self._locked[id(array)]}")

    def end(self) -> None:
        if hasattr(self.backend, "hand_back"):
            self.backend.hand_back(self._lenders)
        _faults.of(self.backend).hand_over()

    def repeating(self, plan: Plan, args: tuple[Any, ...], values: tuple[Any, ...]) -> Plan:
        """The plan, for the next arguments of these types. Foreign arrays inside records take the long way."""
        kinds = tuple(map(type, args))
        places = [
            place
            for place, (given, value) in enumerate(zip(args, values, strict=False))
            if library(given) and type(value) is Array
        ]

        def launch(grid: Grid, args: tuple[Any, ...]) -> bool:
            if tuple(map(type, args)) != kinds:
                return plan(grid, args)
            values = list(args)
            loan = Loan([value for place, value in enumerate(args) if place in places or type(value) is Array])
            try:
                for place in places:
                    values[place] = loan.borrow(args[place], "")
            except LaunchError:
                return False
            if loan._locked or not plan(grid, tuple(values)):
                return False
            loan.end()
            return True

        return launch if places else plan
