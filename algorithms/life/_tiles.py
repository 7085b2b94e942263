"""Many generations in one pass on a CPU, whose cache holds a tile of the board meanwhile.

A tile is a flat run of blocks, `pitch` to a row of them. A block is a quad and the quad below it, and each of its eight
words lies in a plane of its own. So neighbouring threads take neighbouring words, and no thread minds an edge: what
is wrong round the tile's halo spreads by a cell a generation, and never reaches the part that is stored.
"""

from __future__ import annotations

from typing import Any

import accel
from accel import Array, Const

from ._evolve import Law, next_two_rows, summed_row
from ._layout import Size, columns

# The threads of a group, and the most quads that it owns in a row.
WIDTH = 32
# The blocks before and after a tile that its last threads may reach.
_MARGIN = 3 * WIDTH
# The rows round a block's two: which half of a block, and how many blocks down.
_FOUR_ROWS = (1, -1), (0, 0), (1, 0), (0, 1)


def blocks_within(shared_memory: int, torus: bool) -> int:
    """The blocks that fit in shared memory. Planes are an odd number of cache lines, to avoid cache conflicts."""
    lines = shared_memory // (64 * 8 * (2 if torus else 3))
    return 16 * (lines - 1 | 1)


def most_rows(blocks: int, size: Size, generations: int) -> int:
    """The most rows that a tile of so many blocks can own, beside its halo for so many generations."""
    return 2 * ((blocks - 2 * _MARGIN - WIDTH) // (min(size.quads, WIDTH) + 2) - generations)


@accel.function
def _summed_word(planes: Array, half: int, word: int, block: int, law: Law) -> Any:
    before, own, after = [planes[4 * half + k % 4, block + k // 4] for k in (word - 1, word, word + 1)]
    left = accel.funnel_shift_left(before, planes[4 * half + 3, block], 1) if word == 0 else before
    right = accel.funnel_shift_right(planes[4 * half, block], after, 1) if word == 3 else after
    return summed_row(law, (left,), (own,), (right,))


@accel.function
def _advance(old: Array, new: Array, inside: Array, start: int, stop: int, pitch: int, law: Law) -> None:
    """One generation of the whole runs of WIDTH blocks that cover `start` to `stop`."""
    for run in range(start // WIDTH, (stop + WIDTH - 1) // WIDTH):
        block = run * WIDTH + accel.local_id(2)
        # Word by word, or the sums would not fit in a CPU's registers.
        for word in (0, 1, 2, 3):
            rows = [_summed_word(old, half, word, block + down * pitch, law) for half, down in _FOUR_ROWS]
            for half, (cells,) in enumerate(next_two_rows(law, *rows)):
                plane = 4 * half + word
                new[plane, block] = cells if law.torus else cells & inside[plane, block]
    accel.barrier()


@accel.function
def _take(
    board: Array, position: int, keep: Any, planes: Array, inside: Array, half: int, block: int, law: Law
) -> None:
    """Copies a quad into the tile. With dead edges, only the bits in `keep` are cells of the board."""
    for word, cells in enumerate([board[4 * position + k] for k in range(4)]):
        planes[4 * half + word, block] = cells if law.torus else cells & keep[word]
        if not law.torus:
            inside[4 * half + word, block] = keep[word]


@accel.kernel
def tiled(source: Array, target: Array, size: Size, law: Law, generations: int, band: int, blocks: Const[int]) -> None:
    """An even number of generations. A group owns `band` rows, and has room for `blocks`."""
    board, down, across = accel.group_id()
    me, top, left = accel.local_id(2), down * band, across * WIDTH
    rows, quads = min(band, size.height - top), min(WIDTH, size.quads - left)
    pitch, pairs = quads + 2, (rows + 1) // 2 + generations
    even, odd = accel.shared((8, blocks), accel.uint32), accel.shared((8, blocks), accel.uint32)
    inside = accel.shared((8, 1 if law.torus else blocks), accel.uint32)
    for plane in range(8):
        for first in range(0, pairs * pitch + 2 * _MARGIN, WIDTH):
            even[plane, first + me] = odd[plane, first + me] = 0
            if not law.torus:
                inside[plane, first + me] = 0
    accel.barrier()

    own = columns(left + me, 0, size.width)
    for row in range(2 * pairs):
        y = top - generations + row
        if me < quads:
            position, block = y % size.height * size.quads + left + me, _MARGIN + row // 2 * pitch + 1 + me
            keep = own & accel.uint32(-(0 <= y < size.height))
            _take(source[board], position, keep, even, inside, row % 2, block, law)
    for place in (0, quads + 1):
        quad = left + place - 1
        halo = columns(quad, 0, size.width)
        for row in range(me, 2 * pairs, WIDTH):
            y = top - generations + row
            position, block = y % size.height * size.quads + quad % size.quads, _MARGIN + row // 2 * pitch + place
            keep = halo & accel.uint32(-(0 <= y < size.height))
            _take(source[board], position, keep, even, inside, row % 2, block, law)
    accel.barrier()

    for turn in range(generations // 2):
        start, stop = _MARGIN + turn * pitch, _MARGIN + (pairs - turn) * pitch
        _advance(even, odd, inside, start, stop, pitch, law)
        _advance(odd, even, inside, start + pitch, stop - pitch, pitch, law)

    for row in range(rows):
        if me < quads:
            position, block = (top + row) * size.quads + left + me, _MARGIN + (row + generations) // 2 * pitch + 1 + me
            for word, cells in enumerate([even[4 * (row % 2) + k, block] for k in range(4)]):
                target[board, 4 * position + word] = cells
