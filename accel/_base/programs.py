"""The plain data that passes between the compiler and a backend."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .dtypes import DType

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
    # Limits that few drivers have; 0 for none. They are on a group's private arrays, and on all of a thread's loops.
    private_memory: int = 0
    max_loop_trips: int = 0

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
    # The compiler's passes, by name, that work round faults of this C's own compiler.
    passes: tuple[str, ...] = ()

    def _template(self, name: str, dtype: DType) -> str | None:
        return self.operations.get(f"{name}.{dtype.name}") or self.operations.get(name)


class Options(NamedTuple):
    """The keywords of `@accel.kernel`."""

    math: Literal["default", "strict", "fast"] = "default"
    float: DType | None = None
    independent_subgroups: bool = False
    registers: int | None = None
    unchecked: bool = False


class Argument(NamedTuple):
    """One parameter of a compiled kernel: a buffer of elements, or a number."""

    dtype: DType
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
    # In place of the source, for a backend that has no dialect.
    _ir: object = field(default=None, repr=False, compare=False)
