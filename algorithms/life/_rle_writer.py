"""Write a board as a run-length encoded pattern."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from ._rules import Rule

LINE_LENGTH = 70

_CHUNK_CELLS = 1 << 18
_SUFFIXES = {"torus": "T", "dead": "P"}
_TAGS = np.frombuffer(b"$bo", np.uint8)
# The longest line that ends in a tag, so that no run is split.
_LINE = re.compile(rb".{0,%d}\D" % (LINE_LENGTH - 1))


def write_rle(
    file: BinaryIO,
    bands: Iterable[tuple[int, NDArray[np.uint8]]],
    width: int,
    height: int,
    rule: Rule,
    edge: str,
    generation: int,
    corner: tuple[int, int],
) -> None:
    """Write a board so that reading it gives the same cells, size, rule, edge and generation.

    `bands` are (top row, full-width rows of 0 and 1), from top to bottom. Empty ones may be left out.
    """
    grid = f":{_SUFFIXES[edge]}{width},{height}" if edge in _SUFFIXES else ""
    header = f"x = {width}, y = {height}, rule = {rule}{grid}"
    if len(header) > LINE_LENGTH:
        header = header.replace(" ", "")
    file.write(f"#CXRLE Pos={corner[0]},{corner[1]} Gen={generation}\n{header}\n".encode())
    unfinished = b""
    for text in _body(bands, width):
        *lines, unfinished = _LINE.findall(unfinished + text)
        file.write(b"\n".join([*lines, b""]))
    file.write(unfinished + b"\n")


def _body(bands: Iterable[tuple[int, NDArray[np.uint8]]], width: int) -> Iterator[bytes]:
    step = max(1, _CHUNK_CELLS // width)
    row = 0  # The row that the text has reached.
    for top, cells in bands:
        for first in range(0, len(cells), step):
            y, start, end = _find_runs(cells[first : first + step])
            if not y.size:
                continue
            y += top + first
            rows_down = np.diff(y, prepend=row)
            previous_end = np.where(rows_down > 0, 0, np.concatenate(([0], end[:-1])))
            yield _spell(np.stack((rows_down, start - previous_end, end - start), axis=1))
            row = int(y[-1])
    yield b"!"


def _find_runs(cells: NDArray[np.uint8]) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """The row, first column and end column of each run of live cells."""
    flips = np.diff(cells != 0, axis=1, prepend=False, append=False)
    y, x = np.divmod(np.flatnonzero(flips), flips.shape[1])
    return y[::2], x[::2], x[1::2]


def _spell(table: NDArray[np.intp]) -> bytes:
    """The text for a table with a count of `$`, of `b` and of `o` in each row. Counts of 0 are left out."""
    used = np.flatnonzero(table)
    counts = table.ravel()[used]
    digits = (counts > 1).astype(np.intp)
    most_digits = len(str(counts.max()))
    for power in range(1, most_digits):
        digits += counts >= 10**power
    tag_places = np.cumsum(digits + 1) - 1
    text = np.empty(tag_places[-1] + 1, np.uint8)
    text[tag_places] = _TAGS[used % 3]
    for power in range(most_digits):
        longer = np.flatnonzero(digits > power)
        text[tag_places[longer] - 1 - power] = ord("0") + counts[longer] // 10**power % 10
    return text.tobytes()
