"""Reachability graphs: four blocks of edges between two kinds of node."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import accel

from ._checks import checked_dense, size_text
from ._matrix import BitMatrix, matmul

_BLOCKS = ("hh", "hv", "vh", "vv")


def _checked_range(nodes: Any, name: str) -> range:
    try:
        start, stop = (nodes.start, nodes.stop) if isinstance(nodes, range) else map(operator.index, nodes)
    except (TypeError, ValueError):
        start, stop = 0, -1
    if not 0 <= start <= stop or getattr(nodes, "step", 1) != 1:
        raise accel.InputError(f"{name} must be a range or (start, stop), with 0 <= start <= stop, not {nodes!r}")
    return range(start, stop)


class _Block:
    """A graph's attribute: a `BitMatrix`, or None for a block of zeros."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, graph: Graph | None, owner: type) -> BitMatrix | None:
        return None if graph is None else graph._blocks.get(self._name)

    def __set__(self, graph: Graph, value: Any) -> None:
        if (block := graph._checked_block(self._name, value)) is None:
            self.__delete__(graph)
        else:
            graph._blocks[self._name] = block

    def __delete__(self, graph: Graph) -> None:
        graph._blocks.pop(self._name, None)


class DiagonalQuery:
    """An answer that is on its way from the device."""

    def __init__(self, block: BitMatrix | None, first_node: int) -> None:
        self._download = None if block is None else block.first_diagonal().download()
        self._first_node = first_node

    def done(self) -> bool:
        """Whether `result` would return at once."""
        return self._download is None or self._download.done()

    def result(self) -> int:
        """The least H node with an edge to itself, or -1. The first call waits, but not for work queued later."""
        found = -1 if self._download is None else int(self._download.result())
        return found if found < 0 else self._first_node + found


class Graph:
    """Edges among the H nodes of `h_range` and the V nodes of `v_range`.

    The block `hv` has a row for each H node and a column for each V node, and so on; `vv` is upper triangular. A block
    is a `BitMatrix`, which is shared and not copied, or an array, or None for zeros. With a `period`, H nodes lie on a
    circle of so many.
    """

    hh, hv, vh, vv = _Block(), _Block(), _Block(), _Block()

    def __init__(
        self,
        h_range: range | tuple[int, int],
        v_range: range | tuple[int, int],
        *,
        hh: Any = None,
        hv: Any = None,
        vh: Any = None,
        vv: Any = None,
        period: int | None = None,
        backend: Any = None,
    ) -> None:
        self._h, self._v = _checked_range(h_range, "h_range"), _checked_range(v_range, "v_range")
        if period is not None and operator.index(period) < max(len(self._h), 1):
            raise accel.InputError(f"the H nodes {self._h} do not fit a period of {period}")
        if backend is None:
            backend = next((b.backend for b in (hh, hv, vh, vv) if isinstance(b, BitMatrix | accel.Array)), None)
        self._period, self._backend = period, accel.get_backend(backend)
        self._blocks: dict[str, BitMatrix] = {}
        self.hh, self.hv, self.vh, self.vv = hh, hv, vh, vv

    @property
    def h_range(self) -> range:
        """The numbers of the H nodes."""
        return self._h

    @property
    def v_range(self) -> range:
        """The numbers of the V nodes."""
        return self._v

    @property
    def period(self) -> int | None:
        """How many H nodes make a circle, or None if they lie on a line."""
        return self._period

    @property
    def backend(self) -> accel.Backend:
        """The backend that holds the blocks."""
        return self._backend

    def _checked_block(self, name: str, value: Any) -> BitMatrix | None:
        if value is None:
            return None
        if not isinstance(value, BitMatrix | accel.Array):
            value = checked_dense(value.toarray() if hasattr(value, "toarray") else value)
        shape = tuple(len(self._h if kind == "h" else self._v) for kind in name)
        if value.shape != shape:
            raise accel.InputError(f"the block {name} must be {size_text(shape)}, not {size_text(value.shape)}")
        if isinstance(value, np.ndarray):
            if name == "vv" and np.tril(value, -1).any():
                raise accel.InputError("the block vv must be upper triangular, but has entries below its diagonal")
            return BitMatrix.from_dense(value, self._backend) if value.any() else None
        if value.backend is not self._backend:
            raise accel.InputError(
                f"the block {name} is on {value.backend.name} and the graph on {self._backend.name}: "
                "move it with .to_device(...)"
            )
        return value if isinstance(value, BitMatrix) else BitMatrix.from_dense(value)

    def _check_partner(self, other: Graph) -> None:
        if not isinstance(other, Graph):
            raise TypeError(f"a Graph is needed, not a {type(other).__name__}")
        for what, mine, theirs in (("V nodes", self._v, other._v), ("periods", self._period, other._period)):
            if mine != theirs:
                raise accel.InputError(f"the graphs have different {what}: {mine} and {theirs}")
        if self._backend is not other._backend:
            raise accel.InputError(f"one graph is on {self._backend.name} and the other on {other._backend.name}")

    def _check_adjacent(self, other: Graph, period: int | None) -> None:
        gap = other._h.start - self._h.stop
        if gap % period if period else gap:
            raise accel.InputError(f"the graphs are not adjacent: {other._h} does not start where {self._h} ends")

    def _with(self, h_range: range, **blocks: BitMatrix | None) -> Graph:
        return Graph(h_range, self._v, period=self._period, backend=self._backend, **blocks)

    def combine(self, other: Graph) -> None:
        """Keep only the edges of `vv` that `other` has too."""
        self._check_partner(other)
        # A new matrix, as the old one may be a block of another graph as well.
        self.vv = None if self.vv is None or other.vv is None else self.vv & other.vv

    def merge2(self, other: Graph) -> Graph:
        """The paths through this graph and then `other`, which starts where this ends. The result has only `vv`."""
        self._check_partner(other)
        self._check_adjacent(other, self._period)
        h_range = range(self._h.start, self._h.stop + len(other._h))
        if self.vv is None or other.vv is None:
            return self._with(h_range)
        return self._with(h_range, vv=matmul(self.vv, other.vv, triangular=True))

    def merge3(self, other: Graph) -> Graph:
        """The paths out of this graph, through `other` and back, where the two make a circle. It has only `hh`."""
        self._check_partner(other)
        circle = len(self._h) + len(other._h)
        if self._period not in (None, circle):
            raise accel.InputError(f"{self._h} and {other._h} do not make a whole circle of {self._period}")
        self._check_adjacent(other, circle)
        if self.hv is None or other.vv is None or self.vh is None:
            return self._with(self._h)
        return self._with(self._h, hh=matmul(matmul(self.hv, other.vv), self.vh))

    def query_diagonal(self) -> DiagonalQuery:
        """Start looking for an H node with an edge to itself, without waiting."""
        return DiagonalQuery(self.hh, self._h.start)

    def finalize(self) -> None:
        """Wait for the device, and release the blocks that are all zeros."""
        self._blocks = {name: block for name, block in self._blocks.items() if block.count()}

    def copy(self) -> Graph:
        """A graph with its own copy of each block, as it will be once the queued work is done."""
        return self._with(self._h, **{name: block.copy() for name, block in self._blocks.items()})

    __copy__ = copy

    def __repr__(self) -> str:
        blocks = [name for name in _BLOCKS if name in self._blocks]
        return f"Graph({self._h}, {self._v}, blocks={blocks}, backend='{self._backend.name}')"
