"""The kernels that fill boards and look at them, so that a large board is never unpacked."""

from __future__ import annotations

from typing import Any

import accel
from accel import Array

from ._layout import QUAD, Size, columns


@accel.function
def _splitmix_top_bit(seed: Any, draw: Any) -> Any:
    z = seed + (draw + 1) * 0x9E3779B97F4A7C15
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    # The generator's last step leaves the top bit as it is.
    return accel.uint32((z ^ z >> 27) * 0x94D049BB133111EB >> 63)


@accel.kernel
def fill_with_soup(board: Array, size: Size, seed: accel.uint64, first_row: int) -> None:
    position = accel.global_id(0)
    y, word = divmod(position, 4 * size.quads)
    first = accel.uint64(first_row + y) * size.width + (word // 4 * QUAD + word % 4)
    cells = accel.uint32(0)
    for bit in range(32):
        cells |= _splitmix_top_bit(seed, first + 4 * bit) << bit
    board[position] = cells & columns(word // 4, 0, size.width)[word % 4]


@accel.kernel
def count_cells(board: Array, size: Size, counts: Array) -> None:
    """Each thread stores a partial count, so that no 64-bit atomics are needed."""
    me = accel.global_id(0)
    total = accel.int64(0)
    for position in range(me, size.height * size.quads, len(counts)):
        cells = accel.load(board, 4 * position, 4) & columns(position % size.quads, 0, size.width)
        total += sum(accel.popcount(word) for word in cells)
    counts[me] = total


@accel.kernel
def shrink(board: Array, size: Size, factor: int, above: int, rows: tuple[int, int], picture: Array) -> None:
    """A pixel is set if any cell of its square is live. The first squares start `above` rows above the board.

    A launch looks at a range of `rows` of each square, and keeps what those for the earlier rows have found.
    """
    row, column = accel.global_id()
    start, stop = column * factor, min((column + 1) * factor, size.width)
    found, top = accel.uint32(picture[row, column] if rows[0] else 0), row * factor - above
    for y in range(max(top + rows[0], 0), min(top + rows[1], size.height)):
        for quad in range(start // QUAD, (stop - 1) // QUAD + 1):
            for word in accel.load(board, 4 * (y * size.quads + quad), 4) & columns(quad, start, stop):
                found |= word
        if found:
            break
    picture[row, column] = found != 0
