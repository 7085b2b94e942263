"""How a run of an array's rows travels to or from another rank."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays.array import Array
from .._copying import duplicate
from .._runtime.backend import Event
from .._runtime.queues import Queue
from ._job import library

# Older libraries count a message's bytes in 32 bits.
_MOST_BYTES = 1 << 30


@functools.cache
def _reads_cuda_memory() -> bool:
    with contextlib.suppress(AttributeError, OSError):
        return bool(ctypes.CDLL(library().__file__).MPIX_Query_cuda_support())
    return False


def is_direct(backend: Queue) -> bool:
    """Whether MPI can use the backend's own memory."""
    memory = backend.extensions.memory_kind
    return memory == "host" or (memory == "cuda" and _reads_cuda_memory())


def _pieces(data: Any) -> list[Any]:
    flat = data.reshape(-1).view(np.uint8)
    return [flat[start : start + _MOST_BYTES] for start in range(0, len(flat), _MOST_BYTES)]


def send(comm: Any, data: Any, rank: int, tag: int) -> list[Any]:
    return [comm.Isend(piece, rank, tag) for piece in _pieces(data)]


def receive(comm: Any, data: Any, rank: int, tag: int) -> list[Any]:
    return [comm.Irecv(piece, rank, tag) for piece in _pieces(data)]


def wait(requests: list[Any]) -> None:
    library().Request.Waitall(requests)


class Staging:
    """Host memory for rows on their way, pinned if the backend has that, and kept from one exchange to the next."""

    def __init__(self) -> None:
        self._kept: dict[Any, NDArray[np.uint8]] = {}

    def room(self, rows: Array, slot: Any) -> NDArray[Any]:
        size, key = rows.size * rows.dtype.itemsize, (id(rows.backend), slot)
        if key not in self._kept or len(self._kept[key]) < size:
            pinned = rows.backend.extensions.pinned
            self._kept[key] = pinned(size) if pinned else np.empty(size, np.uint8)
        room: NDArray[Any] = self._kept[key][:size].view(rows.dtype)
        return room


def start_download(rows: Array, room: NDArray[Any]) -> Event:
    rows = rows if rows._contiguous else duplicate(rows, rows.dtype)
    return rows.backend.download(rows._buffer, rows._offset * rows.dtype.itemsize, room)
