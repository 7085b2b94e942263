"""A pattern as runs of live cells, and how it goes onto a board."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

import accel

from ._rules import RuleString

DEFAULT_MARGIN = 32
MAX_MARGIN = 2048
WIDTH_MULTIPLE = 128
BLOCK_CELLS = 1 << 24

Block = tuple[int, int, NDArray[np.uint8]]


@dataclass(frozen=True, eq=False)
class Pattern:
    """Live cells: run i covers `length[i]` cells rightwards from (`x[i]`, `y[i]`).

    (0, 0) is the middle of the board. Runs are in reading order; they may touch but never overlap.
    """

    x: NDArray[np.int64]
    y: NDArray[np.int64]
    length: NDArray[np.int64]
    rule: RuleString | None = None
    generation: int = 0
    file: str | None = None

    @cached_property
    def population(self) -> int:
        return int(self.length.sum())

    @cached_property
    def box(self) -> tuple[int, int, int, int]:
        """The left, top, width and height of the live cells, or of one cell at the origin if there are none."""
        if not self.x.size:
            return 0, 0, 1, 1
        left, top = int(self.x.min()), int(self.y[0])
        return left, top, _right_end(self.x, self.length) - left, int(self.y[-1]) + 1 - top

    @property
    def smallest_board(self) -> tuple[int, int]:
        """The least width and height on which every live cell is placed."""
        left, top, width, height = self.box
        return _side_holding(left, left + width), _side_holding(top, top + height)


def centre(
    x: NDArray[np.int64], y: NDArray[np.int64], length: NDArray[np.int64], width: int = 0, height: int = 0
) -> None:
    """Move runs that count from their own top left to the middle. A header's size counts where it is the larger."""
    if x.size:
        x -= max(width, _right_end(x, length)) // 2
        y -= max(height, int(y[-1]) + 1) // 2


def choose_size(
    pattern: Pattern, rule: RuleString, size: tuple[int, int] | None, generations: int | None
) -> tuple[int, int]:
    """The board's width and height: `size`, else the rule's suffix, else the pattern with room to grow."""
    if size is not None:
        _check_size(*size)
        return size
    if rule.width is not None and rule.height is not None:
        if not rule.width or not rule.height:
            raise accel.InputError(
                f"the rule's grid of {rule.width}x{rule.height} has an unbounded side (0); give a size",
                pattern.file if rule == pattern.rule else None,
            )
        return rule.width, rule.height
    # Nothing moves faster than one cell a generation; one cell more keeps the outermost ring dead.
    margin = DEFAULT_MARGIN if generations is None else min(max(generations, 0) + 1, MAX_MARGIN)
    width, height = (side + 2 * margin for side in pattern.smallest_board)
    return width + -width % WIDTH_MULTIPLE, height


def place(pattern: Pattern, width: int, height: int) -> Iterator[Block]:
    """Check now that the pattern fits; then yield (top, left, cells) blocks that hold all its live cells.

    Blocks come top to bottom and share no row. Each has at most BLOCK_CELLS cells, unless it is a single row.
    """
    _check_size(width, height)
    least_width, least_height = pattern.smallest_board
    if width < least_width or height < least_height:
        raise accel.InputError(
            f"the pattern does not fit on a {width}x{height} board: it needs at least {least_width}x{least_height}",
            pattern.file,
        )
    return ((top + height // 2, left + width // 2, cells) for top, left, cells in blocks(pattern))


def blocks(pattern: Pattern) -> Iterator[Block]:
    """As `place`, in the pattern's own coordinates."""
    band_rows = max(1, BLOCK_CELLS // pattern.box[2])
    first = 0
    while first < pattern.y.size:
        last = int(np.searchsorted(pattern.y, pattern.y[first] + band_rows))
        yield _paint(pattern.x[first:last], pattern.y[first:last], pattern.length[first:last])
        first = last


def _paint(x: NDArray[np.int64], y: NDArray[np.int64], length: NDArray[np.int64]) -> Block:
    top, left = int(y[0]), int(x.min())
    rows, columns = int(y[-1]) + 1 - top, _right_end(x, length) - left
    starts = (y - top) * columns + (x - left)
    # Mark where the state flips. The end of one run cancels the start of a run that touches it.
    flips = np.zeros(rows * columns + 1, np.uint8)
    flips[starts] = 1
    flips[starts + length] ^= 1
    return top, left, np.bitwise_xor.accumulate(flips[:-1]).reshape(rows, columns)


def _right_end(x: NDArray[np.int64], length: NDArray[np.int64]) -> int:
    step = 1 << 20  # The sum of the whole arrays could take a gigabyte.
    return max(int((x[i : i + step] + length[i : i + step]).max()) for i in range(0, x.size, step))


def _side_holding(start: int, end: int) -> int:
    """A side of n cells holds the coordinates from -(n // 2) up to, but not including, n - n // 2."""
    return max(-2 * start, 2 * end - 1)


def _check_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise accel.InputError(f"a board must be at least 1x1, not {width}x{height}")
