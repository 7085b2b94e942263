"""The few things that NumPy and JAX do differently."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from ..._base.dtypes import DType
from ..ir.arithmetic import Arithmetic

# A bool vector or scalar, or None for every thread.
Mask = Any


class Machine(Arithmetic, ABC):
    # Whether values are known as the kernel runs, so that idle code can be skipped and faults reported.
    eager: bool

    @abstractmethod
    def scratch(self, size: int, dtype: DType) -> Any:
        """Shared or private memory."""

    @abstractmethod
    def read(self, data: Any, position: Any) -> Any:
        """Positions are in range for the threads that are active."""

    @abstractmethod
    def write(self, data: Any, position: Any, value: Any, mask: Mask, operation: str = "") -> Any:
        """Store, or combine by "add", "min" or "max". Returns the new data."""

    @abstractmethod
    def repeat(self, condition: Callable[[Any], Any], step: Callable[[Any], Any], state: Any) -> Any:
        """A while loop."""
