"""The few things that NumPy and JAX do differently."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from ..._base.dtypes import DType

# A bool vector or scalar, or None for every thread.
Mask = Any


class Machine(ABC):
    xp: Any
    # Whether values are known as the kernel runs, so that idle code can be skipped and faults reported.
    eager: bool

    def constant(self, value: Any) -> Any:
        return value

    def cast(self, value: Any, dtype: DType) -> Any:
        return value.astype(dtype)

    def divide(self, a: Any, b: Any) -> Any:
        return a / b

    @abstractmethod
    def function(self, name: str, *args: Any) -> Any:
        """One of `ir.FLOAT_FUNCTIONS`."""

    @abstractmethod
    def bitcast(self, value: Any, dtype: DType) -> Any: ...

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
