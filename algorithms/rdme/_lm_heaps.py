"""Checks the heaps that hold an HDF5 file's strings. The library loops for ever on one whose sizes are damaged."""

from __future__ import annotations

import os
import struct
from typing import Any

import accel

_MAGIC = b"GCOL\1"
# A heap and each object in it start alike: eight bytes, of which an object's first two are its index, and a size.
_HEAD = struct.Struct("<H6xQ")


class CheckedStream:
    """Stands for `stream`, and looks at each heap as HDF5 reads it."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto(buffer)
        if count >= _HEAD.size and bytes(memoryview(buffer)[: len(_MAGIC)]) == _MAGIC:
            after = self._stream.tell()
            self._check(after - count)
            self._stream.seek(after)
        return count

    def _head(self, place: int) -> tuple[int, ...]:
        self._stream.seek(place)
        return _HEAD.unpack(self._stream.read(_HEAD.size))

    def _check(self, start: int) -> None:
        place, end = start + _HEAD.size, start + self._head(start)[1]
        if end > self._stream.seek(0, os.SEEK_END):
            return  # HDF5 refuses this itself.
        while place + _HEAD.size <= end:
            index, size = self._head(place)
            # Object 0 is the free space, whose size counts its head. The others are padded to eight bytes.
            step = _HEAD.size + (size + 7) // 8 * 8 if index else size
            if not _HEAD.size <= step <= end - place:
                raise accel.InputError(f"this is not a sound .lm file: its strings are damaged at byte {place:,}")
            place += step
