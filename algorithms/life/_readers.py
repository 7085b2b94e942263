"""Reads a pattern file, whose format is told by its content."""

from __future__ import annotations

import re
from collections.abc import Callable

from .._files import FilePath, read_bytes, source_name
from ._cell_lists import read_life_105, read_life_106, read_plaintext
from ._macrocell import read_macrocell
from ._patterns import Pattern
from ._rle import content_start, read_rle
from ._source import MAX_FILE_BYTES, Source

_FORMATS = "RLE, macrocell, plaintext, Life 1.05 or Life 1.06"
_LIFE_VERSIONS = {b"1.05": read_life_105, b"1.06": read_life_106}

_LIFE_HEADER = re.compile(rb"#life[ \t]*([0-9]\.[0-9]{1,4})", re.IGNORECASE)
_RLE_HEADER = re.compile(rb"x[ \t]*=", re.IGNORECASE)
# Both plaintext and RLE may open with dots; what follows them decides.
_DOTS = re.compile(rb"[.\s]*")
_DOTS_AND_LOWER_CASE = re.compile(rb"[.o\s]*")


def read(path: FilePath, ignore_rule: bool = False) -> Pattern:
    """Read the pattern in a file, or on standard input for "-".

    With `ignore_rule`, an unsupported rule in the file is no error, and the pattern's rule is then None.
    """
    source = Source(read_bytes(path, MAX_FILE_BYTES), source_name(path), ignore_rule)
    return _choose_reader(source)(source)


def _choose_reader(source: Source) -> Callable[[Source], Pattern]:
    data = source.data
    first = re.search(rb"\S", data)
    if first is None:
        raise source.error("the file is empty")
    start = first.start()
    if data.startswith(b"[M2]", start):
        return read_macrocell
    if data.startswith(b"3D version", start):
        raise source.error("three-dimensional patterns (RLE3) are not supported", start)
    if data.startswith(b"#MCell", start):
        raise source.error("MCell files are not supported; save the pattern as RLE", start)
    if header := _LIFE_HEADER.match(data, start):
        if header[1] not in _LIFE_VERSIONS:
            raise source.error(f"Life {header[1].decode()} files are not supported; expected {_FORMATS}", start)
        return _LIFE_VERSIONS[header[1]]

    start = content_start(data, 0)
    if start == len(data):
        raise source.error("the file has only comments, and no pattern")
    if _RLE_HEADER.match(data, start):
        return read_rle
    if _is_plaintext(data, start):
        return read_plaintext
    if data[start] in b"0123456789bo.A$":
        return read_rle
    raise source.error(f"unexpected {source.character(start)}: this is not a pattern in {_FORMATS} format", start)


def _is_plaintext(data: bytes, start: int) -> bool:
    """Tell plaintext from RLE that has no header."""
    dots = _DOTS.match(data, start)
    end = dots.end() if dots else start
    if data[end : end + 1] in (b"", b"O", b"*") or data.startswith(b"!", start) or data.startswith(b"\n!", end - 1):
        return True
    # Rows drawn with `.` and `o` are valid RLE too, but would be joined into one row without a word.
    return bool(_DOTS_AND_LOWER_CASE.fullmatch(data, start)) and b"." in data and b"\n" in data[start:].rstrip()
