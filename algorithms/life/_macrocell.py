"""Read Golly's macrocell format: a quadtree in which equal squares are written once.

A line is a node, and nodes are numbered from 1; node 0 is any empty square. A node of level k is 2**k cells a side.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._patterns import Pattern
from ._rules import is_history
from ._source import MAX_DIGITS, MAX_GENERATION_DIGITS, MAX_RUNS, Source

MAX_NODES = 1 << 22
# Coordinates are reckoned in 64 bits.
MAX_LEVEL = 62

_LINE = re.compile(rb"\S.*")
_RULE = re.compile(rb"^[ \t]*#R(?![A-Za-z]{2})(.*)", re.MULTILINE)
_GENERATION = re.compile(rb"^[ \t]*#G(?![A-Za-z])(?:[ \t]*(\d+)[ \t]*$)?", re.MULTILINE)
_LEAF = re.compile(rb"(?:[.*]{0,8}\$){0,7}[.*]{0,8}\$?\s*")
_NUMBERS = re.compile(rb"(?:\d{1,9}\s+){4}\d{1,9}\s*")
_AS_BITS = bytes.maketrans(b".*", b"01")
# Squares are unfolded in batches of about so many runs, which keeps the temporary arrays small.
_BATCH_RUNS = 1 << 18


class _Tree:
    def __init__(self, source: Source, history: bool) -> None:
        self._source, self._history = source, history
        # A leaf has a bit for each of its cells, in a byte for each of 8 rows. Any other node has four children.
        self._cells, self._children = [0], [(0, 0, 0, 0)]
        self.levels, self.runs = [0], [0]
        self._leaf_level = 0

    def add(self, line: re.Match[bytes]) -> None:
        error, text, offset = self._source.error, line[0], line.start()
        if len(self.levels) > MAX_NODES:
            raise error(f"the file has more than the limit of {MAX_NODES:,} nodes", offset)
        if _LEAF.fullmatch(text):
            rows = text.rstrip().translate(_AS_BITS).split(b"$")
            return self._add_leaf(3, sum(int(row[::-1] or b"0", 2) << 8 * y for y, row in enumerate(rows)), offset)
        if not _NUMBERS.fullmatch(text):
            raise error("expected a leaf of 8x8 cells like '.*$..*$***$', or a node like '4 0 1 0 2'", offset)
        level, nw, ne, sw, se = map(int, text.split())
        if level == 1:
            if (state := max(nw, ne, sw, se)) > (5 if self._history else 1):
                raise error(f"a cell has the state {state}, which this rule does not have", offset)
            # The odd states of LifeHistory are the live ones.
            return self._add_leaf(1, nw % 2 | ne % 2 << 1 | sw % 2 << 8 | se % 2 << 9, offset)
        if not 1 < level <= MAX_LEVEL:
            raise error(f"a node's level is from 1 to the limit of {MAX_LEVEL}, not {level}", offset)
        for child in filter(None, (nw, ne, sw, se)):
            if child >= len(self.levels):
                raise error(f"node {child} is used before it is defined", offset)
            if self.levels[child] != level - 1:
                raise error(f"node {child} has level {self.levels[child]}, but {level - 1} is needed here", offset)
        self._append(level, 0, (nw, ne, sw, se), self.runs[nw] + self.runs[ne] + self.runs[sw] + self.runs[se])

    def _add_leaf(self, level: int, cells: int, offset: int) -> None:
        if self._leaf_level not in (0, level):
            raise self._source.error("leaves of 8x8 cells and of 2x2 cannot be in one file", offset)
        self._leaf_level = level
        self._append(level, cells, (0, 0, 0, 0), (cells & ~(cells << 1 & 0xFEFEFEFEFEFEFEFE)).bit_count())

    def _append(self, level: int, cells: int, children: tuple[int, int, int, int], runs: int) -> None:
        self.levels.append(level)
        self._cells.append(cells)
        self._children.append(children)
        self.runs.append(min(runs, MAX_RUNS + 1))

    def unfold(self) -> Iterator[NDArray[np.int64]]:
        """The last node's runs in reading order, a batch at a time, as three rows: x, y and length."""
        cells, children, runs = np.array(self._cells, "<u8"), np.array(self._children), np.array(self.runs)
        level = self.levels[-1]
        # Golly puts the top left cell of the root's south-east quarter at (0, 1).
        corner = -(1 << level - 1)
        # Each batch is squares of one level in reading order, as three rows: x, y and node.
        batches = [(level, np.array([[corner], [corner + 1], [len(runs) - 1]]))]
        while batches:
            level, squares = batches.pop()
            x, y, node = squares
            if y[0] != y[-1] and runs[node].sum() > _BATCH_RUNS:
                cut = np.searchsorted(y, max(y[len(y) // 2], y[0] + 1))
                batches += [(level, squares[:, cut:]), (level, squares[:, :cut])]
            elif level == self._leaf_level:
                yield _runs_of_leaves(x, y, cells[node])
            else:
                parent, quarter = np.nonzero(runs[children[node]])
                across, down = quarter % 2 << level - 1, quarter // 2 << level - 1
                parts = x[parent] + across, y[parent] + down, children[node[parent], quarter]
                batches.append((level - 1, _in_reading_order(*parts)))


def _in_reading_order(x: NDArray[Any], y: NDArray[Any], rest: NDArray[Any]) -> NDArray[np.int64]:
    """Items of one y are already in the order of x."""
    return np.stack([x, y, rest])[:, np.argsort(y, kind="stable")]


def _runs_of_leaves(x: NDArray[Any], y: NDArray[Any], cells: NDArray[Any]) -> NDArray[np.int64]:
    rows: NDArray[Any] = cells.view(np.uint8)
    first, last = (
        np.flatnonzero(np.unpackbits(rows & ~beside, bitorder="little")) for beside in (rows << 1, rows >> 1)
    )
    leaf = first // 64
    return _in_reading_order(x[leaf] + first % 8, y[leaf] + first // 8 % 8, last + 1 - first)


def read_macrocell(source: Source) -> Pattern:
    rule, rule_text, generation = None, "", 0
    if found := _RULE.search(source.data):
        rule_text = found[1].decode(errors="replace")
        rule = source.rule(rule_text, found.start())
    if found := _GENERATION.search(source.data):
        if found[1] is None:
            raise source.error("expected a generation like '#G 120'", found.start())
        generation = source.integer(found, 1, MAX_GENERATION_DIGITS)

    tree, lines = _Tree(source, is_history(rule_text)), _LINE.finditer(source.data)
    next(lines)
    for line in lines:
        if line[0].startswith(b"#FRAME"):
            raise source.error("a timeline of several frames is not supported; save one of them", line.start())
        if not line[0].startswith(b"#"):
            tree.add(line)
    if max(tree.levels[:-1], default=-1) >= tree.levels[-1]:
        raise source.error("the last node is not the one largest, so it is not the root: the file may be cut short")

    source.check_runs(tree.runs[-1], MAX_RUNS)
    runs, filled = np.empty((3, tree.runs[-1]), np.int64), 0
    for batch in tree.unfold() if runs.size else ():
        if abs(batch).max() >= 10**MAX_DIGITS:
            raise source.error(f"a live cell's coordinate has more than the limit of {MAX_DIGITS} digits")
        runs[:, filled : filled + batch.shape[1]] = batch
        filled += batch.shape[1]
    x, y, length = runs
    return Pattern(x, y, length, rule, generation, source.file)
