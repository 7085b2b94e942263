"""What a backend implements, and what it is given. Programs that only run kernels need none of this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from ._cache import cached

__all__ = ["CAPABILITIES", "Argument", "Backend", "Device", "Dialect", "Event", "Program", "Step", "cached"]

CAPABILITIES = {
    "gpu": "the device is a GPU",
    "float64": "arrays and kernels can use float64",
    "int64_atomics": "atomics work on 64-bit elements",
    "subgroups": "shuffles and ballots are single instructions",
    "independent_subgroups": "each 32 threads of a larger group can shuffle without the others",
    "bit_matmul": "accel.bit_matmul is a single, fast instruction",
    "simd": "neighbouring threads are the lanes of a CPU's vectors, and are fastest on neighbouring elements",
    "strict_math": 'kernels with math="strict" are accepted',
}


@dataclass(frozen=True)
class Device:
    """A device's facts. Sizes are in bytes, and `capabilities` holds keys of `CAPABILITIES`."""

    name: str
    platform: str
    vendor: str
    memory: int
    max_allocation: int
    max_group_size: int
    shared_memory: int
    compute_units: int
    capabilities: frozenset[str]

    def supports(self, capability: str) -> bool:
        """Whether the device has a capability. One that is no key of `CAPABILITIES` is a ValueError."""
        if capability not in CAPABILITIES:
            raise ValueError(f"unknown capability {capability!r}; there are {', '.join(CAPABILITIES)}")
        return capability in self.capabilities


@dataclass(frozen=True)
class Dialect:
    """How one kind of C spells things. `accel.dialects` builds these, and explains each table."""

    language: str
    preamble: str
    syntax: Mapping[str, str]
    operations: Mapping[str, str]
    helpers: Mapping[str, str]
    options: Mapping[str, tuple[str, ...]]
    # Whether the backend's `offset_buffer` takes any offset, so that a kernel need not add one to its indices.
    offset_buffers: bool = False
    # Whether the code runs a whole group, in loops over its threads, rather than one thread.
    lanes: bool = False


class Argument(NamedTuple):
    """One parameter of a compiled kernel: a buffer of elements, or a number."""

    dtype: np.dtype[Any]
    kind: Literal["read", "written", "number"]


@dataclass(frozen=True)
class Program:
    """A kernel to build. `group` is the threads of a group along three axes, the fastest first, as C has them."""

    name: str
    source: str
    options: tuple[str, ...]
    arguments: tuple[Argument, ...]
    group: tuple[int, int, int]
    # Shared memory that the source leaves for the launch to supply.
    dynamic_shared: int = 0
    _lockstep: Any = field(default=None, repr=False, compare=False)


class Step(NamedTuple):
    """A recorded call of a backend's method, "launch" or "copy"."""

    method: str
    arguments: tuple[Any, ...]


class Event(Protocol):
    """A point in a backend's queue."""

    def wait(self) -> None:
        """Return once all work before this point has ended."""

    def done(self) -> bool:
        """Whether `wait` would return at once."""


@runtime_checkable
class Backend(Protocol):
    """One device and one queue, on which work runs in the order queued. Any thread may call any method.

    A buffer is an object of the backend's own choosing. It returns to the pool when its last reference goes, and
    work that is already queued must still find it intact. Offsets and sizes are in bytes, and never zero-sized.
    """

    name: str
    device: Device
    # None for the built-in backends that run the IR itself.
    dialect: Dialect | None
    native_queue: Any

    def allocate(self, count: int, dtype: np.dtype[Any]) -> Any:
        """An uninitialised buffer on a 16-byte boundary. Raises MemoryError if there is no room, even in the pool."""

    def upload(self, buffer: Any, offset: int, data: NDArray[Any]) -> None:
        """Queue a write of flat, contiguous data, which the caller may change as soon as this returns."""

    def download(self, buffer: Any, offset: int, out: NDArray[Any]) -> Event:
        """Queue a read into a flat, contiguous array, which is filled once the event has been waited for."""

    def copy(self, target: Any, target_offset: int, source: Any, source_offset: int, size: int) -> None:
        """Queue a copy between ranges that do not overlap."""

    def compile(self, program: Program) -> Any:
        """Build a program, into whatever `launch` needs. Raises CompileError with the compiler's log."""

    def launch(self, compiled: Any, groups: tuple[int, int, int], arguments: Sequence[Any]) -> None:
        """Queue a kernel, with a buffer or a Python number for each of its program's arguments."""

    def event(self) -> Event:
        """Mark the present end of the queue."""

    def synchronize(self) -> None:
        """Wait for all queued work."""
