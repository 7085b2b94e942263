"""Matrix Market files, of which only the pattern of non-zero entries matters."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel

from .._files import FilePath, replacing_packed
from ._checks import MOST_NODES, size_text
from ._matrix import BitMatrix
from ._network import entry_lines

_BANNER = "%%MatrixMarket matrix coordinate pattern general"
_VALUES = {"pattern": 0, "integer": 1, "unsigned-integer": 1, "real": 1, "double": 1, "complex": 2}
_SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")
_LONGEST_LINE = 1 << 16
_LINES_AT_ONCE = 1 << 16

Line = tuple[int, str]


def _shown(text: str) -> str:
    return repr(text.strip()[:60])


class Reader:
    """Reads the header at once, so that a caller can refuse a size before the entries are parsed."""

    def __init__(self, text: str, file: str) -> None:
        self.name, self._text = file, io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")
        lines = self._filled_lines()
        self._is_sparse, self._values, self._symmetry = self._banner(*next(lines, (None, "")))
        self._lines = (line for line in lines if line[1][0] != "%")
        self.shape, self._entries = self._sizes(*next(self._lines, (None, "")))

    def _error(self, message: str, line: int | None = None) -> accel.InputError:
        return accel.InputError(message, self.name, line)

    def _filled_lines(self) -> Iterator[Line]:
        for number, line in enumerate(iter(lambda: self._text.readline(_LONGEST_LINE + 1), ""), 1):
            if len(line) > _LONGEST_LINE:
                raise self._error(f"the line is past the limit of {_LONGEST_LINE:,} characters", number)
            if line := line.strip():
                yield number, line

    def _banner(self, number: int | None, line: str) -> tuple[bool, int, str]:
        words = line.lower().split()
        # Some collections write the banner with a single percent sign.
        if len(words) != 5 or words[0] not in ("%%matrixmarket", "%matrixmarket"):
            raise self._error(
                f"this file starts with {_shown(line)}, but a banner is needed, such as {_BANNER}", number
            )
        for word, known in zip(words[1:], (["matrix"], ["coordinate", "array"], _VALUES, _SYMMETRIES), strict=True):
            if word not in known:
                raise self._error(f"the banner has {_shown(word)} in place of {' or '.join(known)}", number)
        if words[2:4] == ["array", "pattern"]:
            raise self._error("an array has values, so it cannot be a pattern", number)
        return words[2] == "coordinate", _VALUES[words[3]], words[4]

    def _sizes(self, number: int | None, line: str) -> tuple[tuple[int, int], int]:
        sizes = line.partition("%")[0].split()
        if len(sizes) != 2 + self._is_sparse or not all(re.fullmatch(r"\+?[0-9]{1,30}", size) for size in sizes):
            needed = "rows, columns and entries" if self._is_sparse else "rows and columns"
            found = f"found {_shown(line)}" if line else "the file ends"
            raise self._error(f"expected the numbers of {needed}, but {found}", number)
        rows, columns, *stated = map(int, sizes)
        if max(rows, columns) > MOST_NODES:
            raise self._error(f"{rows}x{columns} is past the limit of {MOST_NODES:,} along an axis", number)
        if self._symmetry != "general" and rows != columns:
            raise self._error(f"a {self._symmetry} matrix is square, not {rows}x{columns}", number)
        half = rows * (rows + (-1 if self._symmetry == "skew-symmetric" else 1)) // 2
        return (rows, columns), stated[0] if stated else rows * columns if self._symmetry == "general" else half

    def _numbers(self, lines: list[Line]) -> NDArray[np.float64]:
        parts = ["row", "column"] * self._is_sparse + [[], ["value"], ["real", "imaginary"]][self._values]
        with contextlib.suppress(ValueError):
            table = np.loadtxt([text for _, text in lines], comments="%", ndmin=2)
            if table.shape == (len(lines), len(parts)):
                return table
        if len(lines) > 1:
            # Halving finds the line at fault.
            return np.concatenate([self._numbers(lines[: len(lines) // 2]), self._numbers(lines[len(lines) // 2 :])])
        raise self._error(f"expected '{' '.join(parts)}', but found {_shown(lines[0][1])}", lines[0][0])

    def _places(self, places: NDArray[np.float64], lines: list[Line]) -> NDArray[Any]:
        for wrong in np.flatnonzero(~((places >= 1) & (places <= self.shape) & (places == places.round())))[:1]:
            number, text = lines[wrong // 2]
            raise self._error(
                f"{_shown(text)} is no entry of a {size_text(self.shape)} matrix, counting from 1", number
            )
        return places.astype(np.int32) - 1

    def edges(self) -> NDArray[np.int32]:
        """The (row, column) of each entry that is not zero, counted from 0."""
        places, kept, seen = [np.empty((0, 2), np.int32)], list[Any](), 0
        while lines := list(itertools.islice(self._lines, _LINES_AT_ONCE)):
            table, seen = self._numbers(lines), seen + len(lines)
            if seen > self._entries:
                number = lines[self._entries - seen][0]
                raise self._error(f"there are more than the {self._entries:,} entries stated", number)
            kept.append(table[:, -self._values :].any(axis=1) if self._values else np.ones(len(lines), bool))
            places += [self._places(table[:, :2], lines)[kept[-1]]] if self._is_sparse else []
        if seen < self._entries:
            raise self._error(f"the file ends after {seen:,} of its {self._entries:,} entries")
        if seen and not self._is_sparse:
            # An array lists column after column; with a symmetry, each only from the diagonal down.
            first = -self.shape[1] if self._symmetry == "general" else int(self._symmetry == "skew-symmetric")
            listed = np.triu(np.ones(self.shape[::-1], bool), first)
            listed[listed.copy()] = np.concatenate(kept)
            places.append(np.argwhere(listed.T).astype(np.int32))
        return np.concatenate(places if self._symmetry == "general" else places + [part[:, ::-1] for part in places])


def write(path: FilePath, matrix: BitMatrix, comment: str, names: list[str] | None) -> None:
    """A square matrix as a general pattern, in row order; gzipped if the name says so. Comments give any names."""
    nodes = matrix.shape[0]
    named = "".join(f"% node {k} {json.dumps(name, ensure_ascii=False)}\n" for k, name in enumerate(names or (), 1))
    with replacing_packed(path, level=1) as stream:
        stream.write(f"{_BANNER}\n% {comment}\n{named}{nodes} {nodes} {matrix.count()}\n".encode())
        stream.writelines(entry_lines(matrix, [b"%d" % (node + 1) for node in range(nodes)], b" "))
