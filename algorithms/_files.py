"""Read files under a size limit, and write them whole or not at all."""

from __future__ import annotations

import bz2
import codecs
import contextlib
import errno
import gzip
import io
import lzma
import os
import secrets
import stat
import sys
import zlib
from collections.abc import Iterator
from typing import IO, Any, BinaryIO, cast

import accel

FilePath = str | os.PathLike[str]

_COMPRESSIONS: dict[bytes, tuple[str, Any]] = {
    b"\x1f\x8b": ("gzip", gzip),
    b"\xfd7zXZ\0": ("xz", lzma),
    b"BZh": ("bzip2", bz2),
}
_OPEN = "/proc/self/fd"
_READ_BYTES = 1 << 20


def suffix(path: FilePath) -> str:
    return os.path.splitext(path)[1].lower()


def source_name(path: FilePath) -> str:
    """What messages call the file that `read_bytes(path, ...)` reads."""
    return "standard input" if path == "-" else os.fspath(path)


def read_bytes(path: FilePath, limit: int) -> bytes:
    """The content of a file, or of standard input for "-", unpacked if it is compressed. At most `limit` bytes."""
    name = source_name(path)
    _check_name(name)
    try:
        if path == "-":
            if sys.stdin is None:
                raise accel.InputError("cannot read: it is closed", name)
            data = _read_past(sys.stdin.buffer, limit)
        else:
            with open(path, "rb") as stream:
                if os.fstat(stream.fileno()).st_size > limit:
                    raise _too_large(limit, name)
                data = _read_past(stream, limit)
    except OSError as error:
        raise accel.InputError(f"cannot read: {error.strerror or error}", name) from error
    return unpack(data, limit, name)


def unpack(data: bytes, limit: int, file: str | None = None) -> bytes:
    """`data`, unpacked if it is gzip, xz or bzip2. It may be at most `limit` bytes, both before and after."""
    if len(data) > limit:
        raise _too_large(limit, file)
    if data.startswith(b"PK\3\4"):
        raise accel.InputError("this is a workbook or a ZIP archive; save the table as CSV, or unpack the file", file)
    name, module = next((kind for magic, kind in _COMPRESSIONS.items() if data.startswith(magic)), ("", None))
    if module is None:
        return data
    try:
        with module.open(io.BytesIO(data)) as stream:
            data = _read_past(stream, limit)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise accel.InputError(f"the {name} data is damaged or cut short ({error})", file) from error
    except MemoryError as error:  # The header of an xz file may ask for a window of 4 GiB.
        raise accel.InputError(f"there is too little memory to unpack this {name} data", file) from error
    if len(data) > limit:
        raise accel.InputError(f"the file unpacks to more than the limit of {limit:,} bytes", file)
    return data


def as_utf8(data: bytes) -> bytes:
    """Text without its byte-order mark, and recoded if that mark said UTF-16. Other bytes stay as they are."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def check_writable(path: FilePath) -> None:
    """Raise InputError now if `replacing(path)` would fail at the end of a long run."""
    with _write_errors(path):
        if not _is_stream(_existing_mode(path)):
            # Only trying tells: permission bits say nothing of read-only mounts, quotas or access lists.
            probe = _name_beside(os.path.realpath(path))
            open(probe, "xb").close()
            os.unlink(probe)


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Write a file beside `path` and rename it on success. Any exception leaves `path` as it was."""
    with _write_errors(path):
        mode = _existing_mode(path)
        if _is_stream(mode):
            # A rename would put an ordinary file in the place of the pipe or device.
            with open(path, "wb") as file:
                yield file
            return
        target = os.path.realpath(path)
        partial = _name_beside(target)
        try:
            with _named_when_whole(partial) as file:
                if mode is not None:
                    with contextlib.suppress(OSError):  # FAT and some network mounts keep no permissions.
                        os.chmod(file.fileno() if os.chmod in os.supports_fd else partial, stat.S_IMODE(mode))
                yield file
            os.replace(partial, target)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(partial)
            raise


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


@contextlib.contextmanager
def _named_when_whole(path: str) -> Iterator[BinaryIO]:
    """Where the system allows, a process that is killed while it writes leaves nothing behind."""
    try:
        descriptor = os.open(os.path.dirname(path), os.O_TMPFILE | os.O_WRONLY, 0o666) if os.path.isdir(_OPEN) else None
    except (AttributeError, OSError):
        descriptor = None
    if descriptor is None:
        with open(path, "xb") as file:
            yield file
        return
    try:
        with open(descriptor, "wb", closefd=False) as file:
            yield file
        # Only when given some descriptor does Python ask the system to follow the link.
        os.link(f"{_OPEN}/{descriptor}", path, src_dir_fd=descriptor)
    finally:
        os.close(descriptor)


def _read_past(stream: IO[bytes], limit: int) -> bytes:
    """Read to the end, or to one byte past `limit`. A single `read(limit + 1)` would allocate all of that."""
    content = io.BytesIO()
    while piece := stream.read(min(_READ_BYTES, limit + 1 - content.tell())):
        content.write(piece)
    return content.getvalue()


def _too_large(limit: int, file: str | None) -> accel.InputError:
    return accel.InputError(f"the file is larger than the limit of {limit:,} bytes", file)


def _check_name(name: str) -> None:
    if not name or "\0" in name:
        raise accel.InputError(f"{name!r} is not a file name")


@contextlib.contextmanager
def _write_errors(path: FilePath) -> Iterator[None]:
    _check_name(os.fspath(path))
    try:
        yield
    except OSError as error:
        raise accel.InputError(f"cannot write: {error.strerror or error}", path) from error


def _existing_mode(path: FilePath) -> int | None:
    """The mode of the file at `path`, or None if there is none yet. Raises if no file may be written there."""
    if os.path.isdir(path) or not os.path.basename(path):
        raise accel.InputError("cannot write: this is a folder; give a file name", path)
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        folder = os.path.dirname(os.path.realpath(path))
        if not os.path.isdir(folder):
            raise accel.InputError(f"cannot write: the folder {folder} does not exist", path) from None
        return None
    if not os.access(path, os.W_OK):  # A rename would go ahead regardless.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    return mode


def _is_stream(mode: int | None) -> bool:
    return mode is not None and not stat.S_ISREG(mode)


def _name_beside(target: str) -> str:
    folder, name = os.path.split(target)
    # The name is cut so that one near the file system's limit still has room for the ending.
    return os.path.join(folder, f".{name[:40]}.{secrets.token_hex(6)}.part")
