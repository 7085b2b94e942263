"""A graph whose nodes have names, and the table of names that its closure is written as."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._csv import guarded
from .._files import FilePath, replacing_packed
from ._matrix import BitMatrix

_ENTRIES_AT_ONCE = 1 << 22


class Network(NamedTuple):
    """Node k is called `names[k]`. An undirected edge is listed both ways."""

    names: list[str]
    edges: NDArray[np.int32]


def both_ways(edges: NDArray[np.int32]) -> NDArray[np.int32]:
    return np.concatenate([edges, edges[:, ::-1]])


def entry_lines(matrix: BitMatrix, labels: list[bytes], separator: bytes) -> Iterator[bytes]:
    """A line of two labels for each entry, in row order."""
    rows, columns = matrix.shape
    endings = np.array([label + b"\n" for label in labels], object)
    at_once = max(1, _ENTRIES_AT_ONCE // max(columns, 1))
    for top in range(0, rows, at_once):
        dense = BitMatrix.from_words(matrix.words[top : min(top + at_once, rows)], columns).to_dense()
        for row in np.flatnonzero(dense.any(axis=1)):
            start = labels[top + row] + separator
            yield start + start.join(endings[dense[row]].tolist())


def _field(name: str) -> bytes:
    """Quoted if a reader could take a part of it for a separator or a comment."""
    plain = not any(mark in name for mark in ',;"\t\r\n') and not name.startswith(("#", "%"))
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_MINIMAL if plain else csv.QUOTE_ALL).writerow([name])
    return text.getvalue().removesuffix("\r\n").encode()


def write_table(path: FilePath, kind: str, matrix: BitMatrix, names: list[str], warning: str) -> None:
    """`kind` is a file name's ending. Spreadsheets get a header; other programs get it as a comment, as SNAP has it."""
    separator, for_spreadsheets = b"," if kind == ".csv" else b"\t", kind in (".csv", ".tsv")
    labels = [_field(guarded(name) if for_spreadsheets else name) for name in names]
    with replacing_packed(path, level=1) as stream:
        stream.write(f"# {warning}\n".encode() if warning else b"")
        stream.write(b"# " * (not for_spreadsheets) + b"source" + separator + b"target\n")
        stream.writelines(entry_lines(matrix, labels, separator))
