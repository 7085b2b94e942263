"""The kinds that multiply reachability graphs: closed and polygon."""

from __future__ import annotations

import itertools
import weakref
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array, xp

from .._devices import items_a_launch, items_a_thread, runs
from .._memory import require_room
from ..reachability import BitMatrix, matmul
from . import _blocks
from ._bisection import least_feasible, limits_for
from ._blocks import Nodes, Rings
from ._curves import Curves, Indices, Points, padded, positions, rounded_up, upload
from ._polygons import ear_merges, gate_table, halving_merges, is_convex
from ._space import trips, weight

# Twice this is a whole number of a bit matrix's 128-column units.
_NODE_UNIT = 64
_BUSY_THREADS = 1 << 16
# What the graphs of a batch, and the factors of one product, are meant to take at one time.
_BYTES_AT_ONCE = 1 << 28
# While its factors and products take up to about so many bytes, multiplying a stack costs no more than a launch.
_SMALL_STACK = 1 << 17
# The operations for a vertex and an edge, averaged over those that are skipped; and for passing a gate.
_EDGE_OPERATIONS, _GATE_OPERATIONS = 8, 4


def once_round(ring: Points) -> Points:
    return np.concatenate([ring, ring[:1]])


class Interiors:
    """The triangulations of those polygons that are not convex."""

    def __init__(self, curves: Curves) -> None:
        rings = (curves.given[k][:-1] for k in range(len(curves.starts)))
        self.merges = {k: ear_merges(ring) for k, ring in enumerate(rings) if not is_convex(ring)}
        gates = np.zeros((len(curves.points), 4), np.int32)
        for k, merges in self.merges.items():
            gates[curves.starts[k] :][: len(merges) + 1] = gate_table(merges)
        self.gates = upload(gates, np.int32, curves.backend)


# A table is computed in many calls, which share these.
_interiors: weakref.WeakKeyDictionary[Curves, Interiors] = weakref.WeakKeyDictionary()


def _rings(curves: Curves, pairs: Indices) -> tuple[Rings, Indices]:
    """The pairs as kernels take them; and an array of each pair's first line, ending with the number of lines."""
    spans, backend = curves.spans(pairs).table - np.array([0, 1, 0, 1], np.int64), curves.backend
    strides = upload(curves.longest_edges[pairs], curves.dtype, backend)
    lines = upload(np.stack(positions(spans[:, 1]), axis=1), np.int32, backend)
    return Rings(curves.space, upload(spans, np.int32, backend), strides, lines), np.cumsum([0, *spans[:, 1]])


def _runs_of_lines(rings: Rings, lines: int, edges: int) -> list[slice]:
    """Cut the lines into runs that are short enough for one launch, if each line is tested against so many edges."""
    return runs(lines, items_a_launch(rings.lines.backend.device, edges * _EDGE_OPERATIONS * weight(rings.space)))


def _from(table: Array, first: int) -> Array:
    """The rows from `first` on. They keep the table's padding, so that a first launch has the usual shapes."""
    return table[first:] if first else table


def _hausdorff_bounds(curves: Curves, pairs: Indices) -> Points:
    rings, firsts = _rings(curves, np.concatenate([pairs, pairs[:, ::-1]]))
    out = xp.empty(len(rings.lines), dtype=curves.dtype, device=curves.backend)
    for some in _runs_of_lines(rings, int(firsts[-1]), int(curves.lengths[pairs].max())):
        later = rings._replace(lines=_from(rings.lines, some.start))
        _blocks.nearest_edges.over(some.stop - some.start)(later, _from(out, some.start))
    farthest = np.maximum.reduceat(out[: firsts[-1]].to_numpy(), firsts[:-1])
    return np.asarray(np.sqrt(farthest.reshape(2, -1).max(axis=0), dtype=np.float64))


class Graphs:
    """Decides, for any limits, whether these pairs of rings are within them. P should be the one with more edges."""

    def __init__(self, curves: Curves, pairs: Indices, filled: bool) -> None:
        if filled and curves not in _interiors:
            _interiors[curves] = Interiors(curves)
        interiors = _interiors[curves] if filled else None
        self._backend, self._dtype = curves.backend, curves.dtype
        self._rings, self._firsts = _rings(curves, pairs)
        self._lines, self._most_rows = int(self._firsts[-1]), int(curves.lengths[pairs[:, 1]].max()) - 1
        # From each row, `find_nodes` may go back through all the lines of its pair.
        self._most_lines = int(np.diff(self._firsts).max())
        self._limits, self._found = (self._empty((padded(len(pairs)),), dtype) for dtype in (self._dtype, xp.int32))
        self._make_nodes(_NODE_UNIT)
        # If either polygon is convex, the boundaries decide.
        cut = interiors.merges if interiors else {}
        each = [
            cut[p] if p in cut and q in cut else halving_merges(int(curves.lengths[p]) - 1) for p, q in pairs.tolist()
        ]
        roots = self._firsts[:-1] + [merges[-1, 1] if len(merges) else 0 for merges in each]
        merges, offsets = np.concatenate(each), np.repeat(self._firsts[:-1], [len(merges) for merges in each])
        order = np.argsort(merges[:, 0], kind="stable")
        self._merges = np.where(merges[:, 1:] < 0, -1, merges[:, 1:] + offsets[:, None])[order]
        self._levels = np.cumsum([0, *np.bincount(merges[:, 0])]).tolist()
        self._merge_table, self._roots = (upload(table, np.int32, self._backend) for table in (self._merges, roots))
        self._root_lines = roots
        self._gates = interiors.gates if interiors and (self._merges[:, 2] >= 0).any() else None

    def _empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return xp.empty(shape, dtype=dtype, device=self._backend)

    def _require_room(self, size: int) -> None:
        lines, block, width = padded(self._lines), size * size // 4, self._dtype.itemsize
        sizes = [lines * block, lines * size * (8 + width), 4 * min(lines * block, max(block, _BYTES_AT_ONCE // 4))]
        if self._gates is not None:
            sizes.append(lines * self._most_rows * 2 * width)
        require_room(self._backend, f"Multiplying {self._lines:,} reachability graphs of {size:,} nodes", sizes)

    def _make_nodes(self, room: int) -> None:
        shape = padded(self._lines), room
        columns = (self._empty(shape, dtype) for dtype in (xp.int32, xp.int32, self._dtype))
        self._nodes = Nodes(self._empty(shape[:1], xp.int32), *columns)
        # For each launch of `find_nodes`: how many lines it takes, and the tables from the first of those on.
        self._searches = [
            (
                some.stop - some.start,
                self._rings._replace(lines=_from(self._rings.lines, some.start)),
                Nodes(*(_from(table, some.start) for table in self._nodes)),
            )
            for some in _runs_of_lines(self._rings, self._lines, (self._most_lines + 1) * self._most_rows)
        ]
        # By the size of a block: how often it has come up, and the launches for it.
        self._uses: Counter[int] = Counter()
        self._recordings: dict[int, Any] = {}

    def _find_nodes(self) -> int:
        """Gives the size of a block, which is 0 if every pair has a line that no path can cross."""
        device = self._backend.device
        parts = min(self._most_rows, -(-_BUSY_THREADS // self._lines) if device.supports("gpu") else 1)
        most_each = items_a_thread(device, (self._most_lines + 2) * trips(self._rings.space, 6))
        parts = max(parts, -(-self._most_rows // most_each))
        while True:
            nodes, rows_each = self._nodes, -(-self._most_rows // parts)
            nodes.counts[...] = 0
            for lines, rings, tables in self._searches:
                _blocks.find_nodes.over((parts, lines))(rings, self._limits, rows_each, tables)
            found, firsts = nodes.counts.to_numpy()[: self._lines], self._firsts[:-1]
            most = (np.maximum.reduceat(found, firsts) * (np.minimum.reduceat(found, firsts) > 0)).max()
            size = int(most and rounded_up(-(-most // _NODE_UNIT))) * _NODE_UNIT
            self._require_room(size)
            if size <= nodes.rows.shape[1]:
                return size
            self._make_nodes(size)

    def _batches(self, size: int) -> Iterator[tuple[int, int, int]]:
        """Ranges of merges, and the stack that each takes. Small stacks share a length, and so a compilation."""
        device, most = self._backend.device, max(1, _BYTES_AT_ONCE // size**2)
        if self._gates is not None:
            # Each entry of a product may follow a chain of gates that is as long as Q.
            most = min(most, items_a_launch(device, 2 * size**2 * self._most_rows * _GATE_OPERATIONS))
        least = 1 if device.supports("simd") else _SMALL_STACK * (16 if device.supports("subgroups") else 1) // size**2
        for start, end in itertools.pairwise(self._levels):
            for first in range(start, end, most):
                count = min(most, end - first)
                yield first, count, min(most, max(least, int(rounded_up(count))))

    def _multiply(self, size: int, history: list[Any] | None = None) -> None:
        """Queues all the work from the nodes to the answers. `history` gets each merge's factors."""
        rings, merges, words, backend = self._rings, self._merge_table, size // 16, self._backend
        blocks = self._empty((padded(self._lines), size, words), xp.uint32)
        # Each node is compared with those of the next line.
        for some in _runs_of_lines(rings, self._lines, size * size + self._most_rows):
            _blocks.fill_columns.over((some.stop - some.start, size))(
                rings, self._limits, self._nodes, some.start, blocks
            )
        inside = None
        # Following gates is a long chain of loads, so a GPU takes each column in a thread of its own.
        is_long = items_a_thread(backend.device, self._most_rows + 3) < 32
        columns_each = 1 if backend.device.supports("subgroups") or is_long else 32
        if self._gates is not None:
            passages = self._empty((len(merges), self._most_rows, 2), self._dtype)
            grid = len(self._merges), self._most_rows
            _blocks.find_passages.over(grid)(rings, self._limits, merges, self._gates, passages)
            inside = _blocks.Inside(rings, self._nodes.rows, self._gates, passages)
        for length, batches in itertools.groupby(self._batches(size), key=lambda batch: batch[2]):
            left, right, product = (BitMatrix.empty((length, k * size, 2 * size), backend) for k in (1, 2, 1))
            for first, count, _ in batches:
                grid = length, size * words
                _blocks.gather_factors.over(grid)(blocks, merges, first, count, left.words, right.words)
                merged = matmul(left, right, out=product).words, merges, first, count, blocks
                _blocks.keep_products.over(grid)(*merged)
                if inside:
                    _blocks.drop_invalid.over((length, 2 * size * size // columns_each))(*merged, inside, columns_each)
                if history is not None:
                    factors = (factor.words[:count].to_numpy() for factor in (left, right))
                    history += zip(self._merges[first : first + count], *factors, strict=True)
        self._found[...] = 0
        _blocks.find_cycles.over((len(self._root_lines), size))(blocks, self._roots, self._found)

    def _pays_to_record(self, size: int) -> bool:
        """Small products cost a GPU less than their launches. A recording keeps all their temporaries."""
        if self._uses[size] != 2 or not self._backend.device.supports("subgroups"):
            return False
        return sum(length for _, _, length in self._batches(size)) * size**2 <= _BYTES_AT_ONCE

    def _cycles(self, limits: Points, history: list[Any] | None = None) -> Indices:
        """For each pair, a node of its root line on a feasible path, or -1."""
        self._limits[...] = np.resize(limits.astype(self._dtype), self._limits.shape)
        if not (size := self._find_nodes()):
            return np.full(len(limits), -1)
        self._uses[size] += 1
        if history is None and self._pays_to_record(size):
            self._recordings[size] = accel.record(lambda: self._multiply(size))
        if history is None and size in self._recordings:
            self._recordings[size].replay(1)
        else:
            self._multiply(size, history)
        return self._found.to_numpy()[: len(limits)].astype(np.int64) - 1

    def __call__(self, limits: Points) -> NDArray[np.bool_]:
        return self._cycles(limits) >= 0

    def crossings(self, limit: float) -> Points | None:
        """Of the only pair: the row and the place at which a feasible path crosses each line, and the first again."""
        history: list[Any] = []
        (cycle,) = self._cycles(np.array([limit]), history)
        if cycle < 0:
            return None
        # Undo the merges. Each block holds the row and the column of the path's part in it.
        size = len(history[0][1]) if history else _NODE_UNIT
        entries = {int(self._root_lines[0]): (cycle, size + cycle)}
        for (a, b, _), left, right in reversed(history):
            s, column = entries[a]
            reached = np.unpackbits(left[s].view(np.uint8), bitorder="little")
            middle = int(np.argmax(reached & right[:, column >> 5] >> (column & 31) & 1))
            entries[a], entries[b] = (s, middle), (middle % size, column - middle // size * size)
        lines = [*range(self._lines), 0]
        chosen, columns = np.array([entries[line] for line in lines]).T
        laps = np.cumsum([0, *(columns[:-1] // size)])
        rows, places = (table.to_numpy()[lines, chosen] for table in (self._nodes.rows, self._nodes.places))
        return np.stack([rows + laps * self._most_rows, places], axis=1)


def longer_first(curves: Curves, pairs: Indices) -> Indices:
    """A block's size grows with Q, and the work with the cube of that."""
    n, m = curves.lengths[pairs.T]
    return np.where((n < m)[:, None], pairs[:, ::-1], pairs)


def _parts(curves: Curves, pairs: Indices) -> Iterator[Indices]:
    """Groups of pairs whose blocks are of like size, and likely to fit together."""
    n, m = curves.lengths[pairs.T]
    sizes = _NODE_UNIT * rounded_up(-(-2 * m // _NODE_UNIT))
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)
        yield from np.split(alike, np.flatnonzero(np.diff(np.cumsum(n[alike]) // (_BYTES_AT_ONCE // size**2 + 1))) + 1)


def rounding_scale(curves: Curves, pairs: Indices, filled: bool) -> Points:
    """The longest segment that is measured against, which in a polygon may be a diagonal."""
    return curves.extent(pairs) if filled else curves.longest_edge(pairs)


def closed_distances(curves: Curves, pairs: Indices, tolerance: float, filled: bool = False) -> Points:
    pairs = longer_first(curves, pairs)

    def search(some: Indices) -> Points:
        bounds, scale = _hausdorff_bounds(curves, some), rounding_scale(curves, some, filled)
        return least_feasible(lambda k: Graphs(curves, some[k], filled), bounds, scale, tolerance, curves.dtype)

    values = np.empty(len(pairs))
    for part in _parts(curves, pairs):
        values[part] = search(pairs[part])
    return values


def closed_within(curves: Curves, pairs: Indices, eps: Points, filled: bool = False) -> NDArray[np.bool_]:
    pairs = longer_first(curves, pairs)
    limits = limits_for(eps, rounding_scale(curves, pairs, filled), curves.dtype)
    # Where all is free the graphs would be at their largest, and are not needed.
    holds = eps >= curves.extent(pairs)
    for part in _parts(curves, pairs):
        if len(part := part[~holds[part]]):
            holds[part] = Graphs(curves, pairs[part], filled)(limits[part])
    return holds
