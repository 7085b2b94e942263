"""What a kernel is specialised on: the types of one launch, and the device that it is for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._base.checking import Checks
from .._base.dtypes import DType
from .._base.programs import Dialect, Options

# The integers of one launch, by the role, leaf and axis of their inputs.
Witness = Mapping[tuple[str, int, int], int]


@dataclass(frozen=True)
class ArrayLeaf:
    number: int
    name: str
    dtype: DType
    ndim: int
    aligned: bool


@dataclass(frozen=True)
class ScalarLeaf:
    number: int
    name: str
    # Python's int, float or bool for a weak value, or a dtype.
    kind: Any
    traced: bool = False


@dataclass(frozen=True)
class ConstLeaf:
    name: str
    value: Any


class ComplexLeaves(NamedTuple):
    real: ScalarLeaf
    imag: ScalarLeaf


class MatrixLeaves(NamedTuple):
    shape: ConstLeaf
    items: tuple[ScalarLeaf | ComplexLeaves, ...]


@dataclass(frozen=True)
class Variant:
    """All that a kernel is specialised on."""

    # One for each parameter: a leaf, or a record of leaves.
    arguments: tuple[Any, ...]
    group: tuple[int, ...]
    explicit_group: bool
    index_dtype: DType
    checks: Checks
    options: Options
    # It changes the types of weak floats, so this is the one fact of the device that the front end needs.
    has_float64: bool
    # Whether the launch has so many threads that it repays code made for its sizes.
    is_large: bool = False


class Target(NamedTuple):
    """What runs a kernel: C in a dialect, or else the lockstep interpreter."""

    dialect: Dialect | None
    # Whether the backend raises a fault itself, at the check that fails.
    finds_faults: bool = False

    @property
    def lockstep(self) -> bool:
        return self.dialect is None

    @property
    def lanes(self) -> bool:
        """Whether one core runs a whole group, with its threads as the lanes of vectors."""
        return bool(self.dialect and self.dialect.lanes)
