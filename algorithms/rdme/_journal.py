"""Changes a file in place so that a kill at any moment leaves the old content or the new. HDF5 alone does not.

A change is first made in memory. Then what lies beyond the file's old end is written, then a journal of the pages that
are overwritten, and only then those pages. Whoever finds a journal finishes that last part.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import accel

from .._files import FilePath, file_errors, replacing

_PAGE = 4096
_MAGIC = b"accel journal 1\n"
# The magic, where the new tail starts, the new length, and the digest of that tail.
_HEAD = struct.Struct("<16sQQ32s")
_NUMBER = struct.Struct("<Q")


class Draft(io.RawIOBase):
    """A file as it would be after the writes so far."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._position = file, 0
        self.old_length = self.length = file.seek(0, os.SEEK_END)
        self.pages: dict[int, bytearray] = {}

    def _page(self, number: int) -> bytearray:
        if number in self.pages:
            return self.pages[number]
        self._file.seek(number * _PAGE)
        return bytearray(self._file.read(_PAGE).ljust(_PAGE, b"\0"))

    def _pieces(self, size: int) -> Iterator[tuple[int, slice, slice]]:
        """Moves on by `size`: each page's number, and the parts of the page and of the caller's buffer."""
        done = 0
        while done < size:
            number, start = divmod(self._position, _PAGE)
            count = min(size - done, _PAGE - start)
            yield number, slice(start, start + count), slice(done, done + count)
            done, self._position = done + count, self._position + count

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        size = max(0, min(len(view), self.length - self._position))
        for number, inside, outside in self._pieces(size):
            view[outside] = self._page(number)[inside]
        return size

    def write(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        for number, inside, outside in self._pieces(len(view)):
            page = self.pages[number] = self._page(number)
            page[inside] = view[outside]
        self.length = max(self.length, self._position)
        return len(view)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.length)[whence]
        return self._position

    def truncate(self, size: int | None = None) -> int:
        self.length = self._position if size is None else size
        return self.length


def journal_of(path: FilePath) -> str:
    return f"{os.path.realpath(path)}.journal"


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _digest(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    return hashlib.sha256(file.read(max(0, end - start))).digest()


def _write_pages(file: BinaryIO, pages: dict[int, Any], length: int) -> None:
    for number in sorted(pages):
        file.seek(number * _PAGE)
        file.write(pages[number][: max(0, length - number * _PAGE)])


def _read(journal: str) -> tuple[int, int, bytes, dict[int, bytes]]:
    with open(journal, "rb") as stream:
        head = stream.read(_HEAD.size)
        records = list(iter(lambda: stream.read(_NUMBER.size + _PAGE), b""))
    if not head.startswith(_MAGIC) and (other := re.match(rb"accel journal (\d+)", head)):
        raise accel.InputError(
            f"the journal has the version {other[1].decode()}, and this accel reads 1; upgrade", journal
        )
    if len(head) == _HEAD.size and all(len(record) == _NUMBER.size + _PAGE for record in records):
        magic, tail, length, digest = _HEAD.unpack(head)
        pages = {_NUMBER.unpack_from(record)[0]: record[_NUMBER.size :] for record in records}
        if magic == _MAGIC and all(number * _PAGE < tail for number in pages):
            return tail, length, digest, pages
    raise accel.InputError("this journal is damaged, or accel did not write it; move it away", journal)


def recover(path: FilePath) -> None:
    """Finish a change that was cut short, if there is one."""
    journal = journal_of(path)
    if not os.path.exists(journal):
        return
    try:
        tail, length, digest, pages = _read(journal)
        with contextlib.suppress(FileNotFoundError), open(path, "r+b") as file:
            # Otherwise another file has taken the name since.
            if file.seek(0, os.SEEK_END) >= max(length, tail - _PAGE) and _digest(file, tail, length) == digest:
                _write_pages(file, pages, length)
                file.truncate(length)
                _sync(file)
        os.unlink(journal)
    except OSError as error:
        raise accel.InputError(f"cannot finish the write in {journal}: {error.strerror or error}", path) from error


@contextlib.contextmanager
def changing(path: FilePath) -> Iterator[Draft]:
    """An exception in the block leaves the file as it was."""
    recover(path)
    with file_errors("write", path), open(path, "r+b") as file:
        yield (draft := Draft(file))
        first_new = -(-draft.old_length // _PAGE)
        _write_pages(file, {k: page for k, page in draft.pages.items() if k >= first_new}, draft.length)
        file.truncate(max(draft.length, draft.old_length))
        _sync(file)
        digest = _digest(file, first_new * _PAGE, draft.length)
    with replacing(journal_of(path)) as journal:
        journal.write(_HEAD.pack(_MAGIC, first_new * _PAGE, draft.length, digest))
        journal.writelines(_NUMBER.pack(k) + page for k, page in draft.pages.items() if k < first_new)
        _sync(journal)
    recover(path)
