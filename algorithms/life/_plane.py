"""The unbounded plane, as a board with dead edges that is replaced before any live cell can reach them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import accel

from .._memory import require_room
from .._ranks import together
from ._boards import Boards
from ._layout import QUAD
from ._patterns import Block, Pattern, blocks
from ._rules import Rule
from ._slab import Slab

# Live cells are located to within squares of this side, and a board's sides are multiples of it.
_SQUARE = 32
_LEAST_MARGIN = 2 * _SQUARE
# A margin in proportion to the pattern keeps the copying a small share of the work.
_MARGIN_SHARE = 1 / 8
# Rows on their way from one board to the next need memory too, and so does the system.
_BYTES_A_WORD = 5


class Plane:
    """`left` and `top` place the present board on the plane. It is exact up to the generation `safe_until`."""

    def __init__(self, rule: Rule, backend: accel.Backend, comm: Any) -> None:
        if 0 in rule.birth:
            raise accel.InputError(f"{rule} fills the whole unbounded plane in one generation; give a size or an edge")
        self._rule, self._backend, self._comm = rule, backend, comm
        self.left = self.top = self.width = self.height = self.safe_until = 0

    def start(self, pattern: Pattern) -> Boards:
        return self._around(*pattern.box, blocks(pattern), pattern.generation)

    def with_room(self, boards: Boards) -> Boards:
        """These boards or their successor, which can take at least one more generation."""
        if boards.generation < self.safe_until:
            return boards
        rows, columns = boards.occupied(_SQUARE)
        if not len(rows):
            self.safe_until = 2**127  # Nothing is ever born among dead cells.
            return boards
        left, right, top, bottom = (_SQUARE * int(k) for k in (columns[0], columns[-1] + 1, rows[0], rows[-1] + 1))
        # Nothing moves faster than one cell a generation.
        if margin := min(left, top, self.width - right, self.height - bottom):
            self.safe_until = boards.generation + margin
            return boards
        x, y = self.left, self.top
        live = (
            (y + max(row, top), x + left, cells[max(top - row, 0) : bottom - row, left:right])
            for row, cells in boards.all_bands()
        )
        return self._around(x + left, y + top, right - left, bottom - top, live, boards.generation)

    def _around(self, left: int, top: int, width: int, height: int, live: Iterable[Block], generation: int) -> Boards:
        """New boards for the live cells within a box, all in the plane's coordinates."""
        for share in (_MARGIN_SHARE, 0):
            across, down = (max(_LEAST_MARGIN, int(share * side)) for side in (width, height))
            size = -(-(width + 2 * across) // QUAD) * QUAD, -(-(height + 2 * down) // _SQUARE) * _SQUARE
            try:
                boards = self._empty(*size)
                break
            except MemoryError as error:
                if not share:
                    raise accel.OutOfMemoryError(
                        f"at generation {generation} the pattern spans {width}x{height} cells, and memory has run out. "
                        f"{error}"
                    ) from None
        x, y = left - (size[0] - width) // 2, top - (size[1] - height) // 2
        boards.load((row - y, column - x, cells) for row, column, cells in live)
        self.left, self.top, (self.width, self.height) = x, y, size
        boards.generation, self.safe_until = generation, generation + min(across, down)
        return boards

    def _empty(self, width: int, height: int) -> Boards:
        ranks = 1 if self._comm is None else self._comm.size
        sizes = [_BYTES_A_WORD * cells // (32 * ranks) for cells in (width * height, self.width * self.height)] * 2
        with together(self._comm):
            require_room(self._backend, f"Moving to a board of {width}x{height} cells", sizes)
        if self._comm is None:
            return Boards(1, width, height, self._rule, False, self._backend)
        return Slab(width, height, self._rule, False, self._backend, self._comm)
