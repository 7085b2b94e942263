"""CuPy's memory as the backend's buffers."""

from __future__ import annotations

from typing import Any


class Buffer(int):
    """An address, which a launch can pack as it is, and the memory that it keeps alive."""

    pointer: Any

    @staticmethod
    def of(pointer: Any) -> Buffer:
        buffer = Buffer(pointer.ptr)
        buffer.pointer = pointer
        return buffer
