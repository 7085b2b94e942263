"""Which format a graph is read in, by its content, and which its closure is written in, by the file's name."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import accel

from .._files import FilePath, decoded, read_bytes, source_name, suffix
from . import _edge_lists, _market, _networkx
from ._matrix import BitMatrix
from ._network import write_table

MOST_BYTES = 1 << 31

# What a file of each format starts with, after any comments. The first match counts.
_COMMENTS = r"(?:\s*+(?:#|//)[^\n\r]*+)*+\s*+"
_OPENINGS = {
    "Matrix Market": r"%%?MatrixMarket",
    "GraphML": r"(?=<).*?<graphml\b",
    "GML": r'(?:[a-z]\w*+\s++(?:"[^"]*+"|[0-9.]++)' + _COMMENTS + r"){0,9}graph\s*+\[",
    "GEXF": r"(?=<).*?<gexf\b",
    "XML other than GraphML": r"<[?!]",
    "Graphviz's DOT": r'(?:strict\s++)?(?:di)?graph\b(?:\s++(?:\w++|"[^"]*+"))?\s*+\{(?!\s*+[}\'])',
    "Pajek's format": r"(?:%[^\n\r]*+\s*+)*+\*(?:vertices|network)\b",
    "JSON": r'\[?\s*+\{\s*+"|\[\s*+\[',
    "DIMACS's graph format": r"(?:c\b[^\n\r]*+\s*+)*+p +(?:edge|col|sp|max) +\d+ +\d+",
}


class GraphFile(NamedTuple):
    """`edges` may still have to parse them, so that a size can be refused first. Matrix Market has no `names`."""

    shape: tuple[int, int]
    names: list[str] | None
    edges: Callable[[], NDArray[np.int32]]


def read(path: FilePath, columns: tuple[str, str] | None = None) -> GraphFile:
    file, text = source_name(path), decoded(read_bytes(path, MOST_BYTES))
    opening, flags = text[: 1 << 16], re.IGNORECASE | re.DOTALL
    kind = next(
        (kind for kind, start in _OPENINGS.items() if re.match(f"{_COMMENTS}(?:{start})", opening, flags)), None
    )
    if kind is None:
        network = _edge_lists.read(text, file, columns)
    elif kind not in ("Matrix Market", *_networkx.FORMATS.values()):
        raise accel.InputError(f"{kind} is not supported; save an edge list, GraphML, GML or Matrix Market", file)
    elif columns:
        raise accel.InputError(f"--columns is for edge lists, and this is {kind}", file)
    elif kind == "Matrix Market":
        reader = _market.Reader(text, file)
        return GraphFile(reader.shape, None, reader.edges)
    else:
        network = _networkx.read(text, file, kind)
    return GraphFile((len(network.names),) * 2, network.names, lambda: network.edges)


def _ending(path: FilePath) -> str:
    return suffix(os.path.splitext(path)[0]) if suffix(path) == ".gz" else suffix(path)


def check_output(path: FilePath, names: list[str] | None) -> None:
    """Refuse now what needs a library that is missing."""
    if names is not None and (kind := _networkx.FORMATS.get(_ending(path))):
        _networkx.library(kind)


def write(path: FilePath, closure: BitMatrix, names: list[str] | None, reflexive: bool, finished: bool) -> None:
    kind, ending = "reflexive transitive closure" if reflexive else "transitive closure", _ending(path)
    comment = kind if finished else f"part of a {kind}, interrupted; its own closure is the whole"
    if names is None or ending == ".mtx":
        _market.write(path, closure, comment, names)
    elif ending in _networkx.FORMATS:
        _networkx.write(path, _networkx.FORMATS[ending], closure, names, comment)
    else:
        write_table(path, ending, closure, names, "" if finished else comment)
