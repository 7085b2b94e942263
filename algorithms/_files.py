"""Read files under a size limit, and write them whole or not at all."""

from __future__ import annotations

import codecs
import contextlib
import errno
import gzip
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from typing import IO, BinaryIO, cast

import accel

FilePath = str | os.PathLike[str]

# Text is in the first of these that can hold its bytes. Latin-1 holds any.
_ENCODINGS = ["utf_8", "cp1252", "latin_1"]
_READ_BYTES = 1 << 20


def suffix(path: FilePath) -> str:
    return os.path.splitext(path)[1].lower()


def source_name(path: FilePath) -> str:
    """What messages call the file that `read_bytes(path, ...)` reads."""
    return "standard input" if path == "-" else os.fspath(path)


@contextlib.contextmanager
def named(path: FilePath) -> Iterator[None]:
    """An InputError of the block that names no file is about this one."""
    try:
        yield
    except accel.InputError as error:
        raise accel.InputError(error.message, error.file or source_name(path), error.line) from None


def read_bytes(path: FilePath, limit: int) -> bytes:
    """The content of a file, or of standard input for "-". It is at most `limit` bytes, both packed and unpacked."""
    with file_errors("read", path):
        if path == "-" and sys.stdin is None:
            raise OSError("it is closed")
        with named(path), contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as stream:
            data = _read_at_most(stream, limit, "is larger", 0 if path == "-" else os.path.getsize(path))
            return _unpacked(data, limit)


def _unpacked(data: bytes, limit: int) -> bytes:
    from xopen import xopen

    if data.startswith(b"PK\3\4"):
        raise accel.InputError("this is a workbook or a ZIP archive; save the table as CSV, or unpack the file")
    try:
        # Given a name, xopen would trust its ending rather than the content.
        with xopen(io.BytesIO(data), "rb", threads=0) as stream:
            return _read_at_most(stream, limit, "unpacks to more")
    except accel.InputError:
        raise
    except MemoryError as error:  # The header of an xz file may ask for a window of 4 GiB.
        raise accel.InputError("there is too little memory to unpack the file") from error
    except Exception as error:  # Each of xopen's decompressors has error classes of its own.
        raise accel.InputError(f"the compressed data is damaged or cut short ({error})") from error


def decoded(data: bytes) -> str:
    """The text, without a byte-order mark."""
    from charset_normalizer import from_bytes

    # The library takes UTF-16 for Windows-1252 if it starts with NUL, as UTF-32's mark does, or has a stray byte.
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    # The library's own ranking goes by what looks like prose, and takes some short tables in UTF-8 for cp1252.
    data = data.removeprefix(codecs.BOM_UTF8)
    found = from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    return str(min(found, key=lambda match: _ENCODINGS.index(match.encoding)))


def check_writable(path: FilePath) -> None:
    """Raise InputError now if `replacing(path)` would fail at the end of a long run."""
    with file_errors("write", path):
        if not is_stream(path):
            # Only trying tells: permission bits say nothing of read-only mounts, quotas or access lists.
            _folder_beside(path).cleanup()


def check_not_replaced(source: FilePath | None, *outputs: FilePath | None) -> None:
    """For an input that a result could not stand in for."""
    if not source or source == "-" or not os.path.isfile(source):
        return
    if any(path and os.path.isfile(path) and os.path.samefile(source, path) for path in outputs):
        raise accel.InputError("the result would replace this input; choose another name for it", source)


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Write a file beside `path` and rename it on success. Any exception leaves `path` as it was."""
    with file_errors("write", path):
        if is_stream(path):
            with open(path, "wb") as file:
                yield file
            return
        with _folder_beside(path) as folder:
            with open(partial := os.path.join(folder, "part"), "wb") as file:
                yield file
            with contextlib.suppress(OSError):  # A new file has no permissions to keep, and FAT has none at all.
                shutil.copymode(path, partial)
            os.replace(partial, os.path.realpath(path))


@contextlib.contextmanager
def replacing_packed(path: FilePath, level: int = 6) -> Iterator[BinaryIO]:
    """As `replacing`, and gzipped if the name ends in .gz. The same content always gives the same bytes."""
    with replacing(path) as file, contextlib.ExitStack() as stack:
        if suffix(path) == ".gz":
            file = cast(BinaryIO, stack.enter_context(gzip.GzipFile("", "wb", level, file, mtime=0)))
        yield file


def write_text(path: FilePath, text: str) -> None:
    with replacing_packed(path) as file:
        file.write(text.encode())


def is_stream(path: FilePath) -> bool:
    """Whether this is a pipe or a device, which a rename would replace by an ordinary file."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _folder_beside(path: FilePath) -> tempfile.TemporaryDirectory[str]:
    """A file made in a temporary folder gets the user's usual permissions, which a temporary file would not."""
    parent = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path) or not os.path.basename(path):
        raise OSError("this is a folder; give a file name")
    if not os.path.isdir(parent):
        raise OSError(f"the folder {parent} does not exist")
    with contextlib.suppress(FileNotFoundError):
        if os.stat(path) and not os.access(path, os.W_OK):  # A rename would go ahead regardless.
            raise OSError(os.strerror(errno.EACCES))
    return tempfile.TemporaryDirectory(".part", ".", parent)


def _read_at_most(stream: IO[bytes], limit: int, excess: str, known_size: int = 0) -> bytes:
    """In pieces, since a single `read(limit + 1)` would allocate all of that."""
    content = io.BytesIO()
    while max(known_size, content.tell()) <= limit:
        if not content.write(stream.read(_READ_BYTES)):
            return content.getvalue()
    raise accel.InputError(f"the file {excess} than the limit of {limit:,} bytes")


@contextlib.contextmanager
def file_errors(verb: str, path: FilePath) -> Iterator[None]:
    if not (name := os.fspath(path)) or "\0" in name:
        raise accel.InputError(f"{name!r} is not a file name")
    try:
        yield
    except OSError as error:
        raise accel.InputError(f"cannot {verb}: {error.strerror or error}", source_name(path)) from error
