"""Matrix Market files, of which only the pattern of non-zero entries matters."""

from __future__ import annotations

import contextlib
import io
import itertools
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import accel

from .._files import FilePath, decoded, read_bytes, replacing_packed, source_name
from ._checks import MOST_NODES, size_text
from ._matrix import BitMatrix

MOST_BYTES = 1 << 31
_BANNER = "%%MatrixMarket matrix coordinate pattern general"
_VALUES = {"pattern": 0, "integer": 1, "unsigned-integer": 1, "real": 1, "double": 1, "complex": 2}
_SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")
_LONGEST_LINE = 1 << 16
_LINES_AT_ONCE = 1 << 16
_ENTRIES_AT_ONCE = 1 << 22

Line = tuple[int, str]


class Header(NamedTuple):
    coordinate: bool
    values: int
    symmetry: str
    shape: tuple[int, int]
    entries: int


def _shown(text: str) -> str:
    return repr(text.strip()[:60])


class Reader:
    """Reads the header at once, so that a caller can refuse a size before the entries are parsed."""

    def __init__(self, path: FilePath) -> None:
        self.name, data = source_name(path), read_bytes(path, MOST_BYTES)
        self._text = io.TextIOWrapper(io.BytesIO(decoded(data).encode()), "utf-8")
        self._lines = self._filled_lines()
        self.header = self._read_header()

    def _filled_lines(self) -> Iterator[Line]:
        for number, line in enumerate(iter(lambda: self._text.readline(_LONGEST_LINE + 1), ""), 1):
            if len(line) > _LONGEST_LINE:
                raise accel.InputError(f"the line is past the limit of {_LONGEST_LINE:,} characters", self.name, number)
            if line := line.strip():
                yield number, line

    def _data_lines(self) -> Iterator[Line]:
        return (line for line in self._lines if line[1][0] != "%")

    def _read_header(self) -> Header:
        number, line = next(self._lines, (None, ""))
        words = line.lower().split()
        # Some collections write the banner with a single percent sign.
        if len(words) != 5 or words[0] not in ("%%matrixmarket", "%matrixmarket"):
            problem = f"starts with {_shown(line)}" if line else "is empty"
            raise accel.InputError(f"this file {problem}, but a banner is needed, such as {_BANNER}", self.name, number)
        for word, known in zip(words[1:], (["matrix"], ["coordinate", "array"], _VALUES, _SYMMETRIES), strict=True):
            if word not in known:
                raise accel.InputError(
                    f"the banner has {_shown(word)} in place of {' or '.join(known)}", self.name, number
                )
        coordinate, values, symmetry = words[2] == "coordinate", _VALUES[words[3]], words[4]
        if not (coordinate or values):
            raise accel.InputError("an array has values, so it cannot be a pattern", self.name, number)

        number, line = next(self._data_lines(), (None, ""))
        sizes = line.partition("%")[0].split()
        if len(sizes) != 2 + coordinate or not all(re.fullmatch(r"\+?[0-9]{1,30}", size) for size in sizes):
            needed = "the numbers of rows, columns and entries" if coordinate else "the numbers of rows and columns"
            raise accel.InputError(
                f"expected {needed}, but {f'found {_shown(line)}' if line else 'the file ends'}", self.name, number
            )
        rows, columns, *stated = map(int, sizes)
        if max(rows, columns) > MOST_NODES:
            raise accel.InputError(
                f"{rows}x{columns} is past the limit of {MOST_NODES:,} along an axis", self.name, number
            )
        if symmetry != "general" and rows != columns:
            raise accel.InputError(f"a {symmetry} matrix is square, not {rows}x{columns}", self.name, number)
        stored = {"general": rows * columns, "skew-symmetric": rows * (rows - 1) // 2}.get(
            symmetry, rows * (rows + 1) // 2
        )
        return Header(coordinate, values, symmetry, (rows, columns), stated[0] if coordinate else stored)

    def _numbers(self, lines: list[Line]) -> NDArray[np.float64]:
        width = 2 * self.header.coordinate + self.header.values
        with contextlib.suppress(ValueError):
            table = np.loadtxt([text for _, text in lines], comments="%", ndmin=2)
            if table.shape == (len(lines), width):
                return table
        if len(lines) > 1:
            # Halving finds the line at fault.
            return np.concatenate([self._numbers(lines[: len(lines) // 2]), self._numbers(lines[len(lines) // 2 :])])
        parts = ["row", "column"] * self.header.coordinate + [[], ["value"], ["real", "imaginary"]][self.header.values]
        raise accel.InputError(f"expected '{' '.join(parts)}', but found {_shown(lines[0][1])}", self.name, lines[0][0])

    def _coordinates(self, table: NDArray[np.float64], lines: list[Line]) -> NDArray[Any]:
        places = table[:, :2]
        if len(wrong := np.flatnonzero(~((places >= 1) & (places <= self.header.shape) & (places == places.round())))):
            number, text = lines[wrong[0] // 2]
            problem = f"{_shown(text)} is no entry of a {size_text(self.header.shape)} matrix, counting from 1"
            raise accel.InputError(problem, self.name, number)
        return places.astype(np.int32) - 1

    def _array_places(self, positions: NDArray[Any]) -> NDArray[Any]:
        """An array lists column after column; with a symmetry, each only from the diagonal down."""
        rows, columns = self.header.shape
        if self.header.symmetry == "general":
            return np.stack(np.divmod(positions, rows)[::-1], 1).astype(np.int32)
        # The columns that these positions can reach: each has at least one entry.
        reached = np.arange(min(columns, positions[-1] + 1))
        ends = np.cumsum(rows - reached - (self.header.symmetry == "skew-symmetric"))
        column = np.searchsorted(ends, positions, "right")
        return np.stack([rows - (ends[column] - positions), column], 1).astype(np.int32)

    def edges(self) -> NDArray[np.int32]:
        """The (row, column) of each entry that is not zero, counted from 0."""
        header, remaining, seen = self.header, self._data_lines(), 0
        found = [np.empty((0, 2), np.int32)]
        while lines := list(itertools.islice(remaining, _LINES_AT_ONCE)):
            table = self._numbers(lines)
            if seen + len(lines) > header.entries:
                number = lines[header.entries - seen][0]
                raise accel.InputError(f"there are more than the {header.entries:,} entries stated", self.name, number)
            places = (
                self._coordinates(table, lines)
                if header.coordinate
                else self._array_places(seen + np.arange(len(lines)))
            )
            found.append(places[table[:, -header.values :].any(axis=1)] if header.values else places)
            seen += len(lines)
        if seen < header.entries:
            raise accel.InputError(f"the file ends after {seen:,} of its {header.entries:,} entries", self.name)
        return np.concatenate(found if header.symmetry == "general" else found + [part[:, ::-1] for part in found])


def _write_entries(stream: IO[bytes], matrix: BitMatrix) -> None:
    rows, columns = matrix.shape
    endings = np.array([b"%d\n" % (column + 1) for column in range(columns)], object)
    at_once = max(1, _ENTRIES_AT_ONCE // max(columns, 1))
    for top in range(0, rows, at_once):
        dense = BitMatrix.from_words(matrix.words[top : top + at_once], columns).to_dense()
        for row in np.flatnonzero(dense.any(axis=1)):
            start = b"%d " % (top + row + 1)
            stream.write(start + start.join(endings[dense[row]].tolist()))


def write(path: FilePath, matrix: BitMatrix, comment: str) -> None:
    """As a general pattern, in row order; gzipped if the name says so."""
    rows, columns = matrix.shape
    with replacing_packed(path, level=1) as stream:
        stream.write(f"{_BANNER}\n% {comment}\n{rows} {columns} {matrix.count()}\n".encode())
        _write_entries(stream, matrix)
