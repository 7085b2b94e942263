"""The product on tensor cores.

A first kernel cuts both operands into tiles of 64 rows of A, or columns of B, by 256 along the inner axis. It stores
each in the order in which `bit_matmul` wants it. A panel is the tiles of the same 64 rows or columns, and then a flag
for each; a tile whose flag is zero is empty, and was not written. The panels of A come first. In the second kernel a
subgroup multiplies two panels, straight from the cache into its registers, with no shared memory and no barrier.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import accel
from accel import Array, Const, xp

from ._operands import Operands, chosen, wanted
from ._words import transpose_square

_TILE_WORDS = 512
# The operands of a long stack are tiled a part at a time.
_MOST_PANEL_BYTES = 1 << 27


class Layout(NamedTuple):
    """The subgroups of a group, down and across; the tiles loaded ahead; and the rows of groups that run together."""

    down: Const[int] = 2
    across: Const[int] = 2
    ahead: Const[int] = 2
    band: Const[int] = 16


@accel.function
def _depth(operands: Any) -> Any:
    """The tiles in a panel."""
    return (operands.b.shape[1] + 255) // 256


@accel.function
def _tile_a(operands: Any, item: Any, panel: Any, step: Any, panels: Any) -> None:
    left, _, present = chosen(operands, item)
    a, lane = operands.a, accel.local_id(1) % 32
    word, zero = 8 * step + 2 * (lane % 4), accel.uint32(0)
    words: Any = ()
    for i in accel.unroll(range(8)):
        row, low, high = 64 * panel + 8 * i + lane // 4, zero, zero
        if present and row < a.shape[1] and word < a.shape[2] and wanted(operands, row, word + 1):
            low, high = accel.load(a, (left, row, word), 2)
        words = (*words, (low & wanted(operands, row, word), high & wanted(operands, row, word + 1)))
    anything = accel.subgroup_any(any(low | high for low, high in words))
    if lane == 0:
        panels[item, panel, _TILE_WORDS * _depth(operands) + step] = anything
    if anything:
        for i in accel.unroll(range(4)):
            upper, lower = words[2 * i], words[2 * i + 1]
            place = _TILE_WORDS * step + 128 * i + 4 * lane
            accel.store(panels, (item, panel, place), (upper[0], lower[0], upper[1], lower[1]))


@accel.function
def _tile_b(operands: Any, item: Any, four: Any, step: Any, first_panel: Any, panels: Any) -> None:
    """Four panels at once, so that whole sectors are read. A thread transposes 64 rows of one word."""
    _, right, present = chosen(operands, item)
    b, lane = operands.b, accel.local_id(1) % 32
    word, top = 8 * four + lane // 4, 256 * step + 64 * (lane % 4)
    present = present and word < b.shape[2] and wanted(operands, top, word) != 0
    low, high, union = accel.private(32, accel.uint32), accel.private(32, accel.uint32), accel.uint32(0)
    for square, first in ((low, top), (high, top + 32)):
        for i in accel.unroll(range(32), by=32):
            square[i] = b[right, first + i, word] if present and first + i < b.shape[1] else 0
        for i in accel.unroll(range(32), by=32):
            square[i] &= wanted(operands, first + i, word)
            union |= square[i]
    anything = accel.ballot(union) >> (lane & 24) & 255 != 0
    panel = first_panel + word // 2
    if word < b.shape[2] and lane % 8 == 0:
        panels[item, panel, _TILE_WORDS * _depth(operands) + step] = anything
    if anything:
        transpose_square(low)
        transpose_square(high)
        # Column 16q + 2j + e is column 2q + e of product j, so that a lane ends up with 16 neighbouring columns.
        for column in accel.unroll(c for c in range(32) if not c & 2):
            r = word % 2 * 4 + column // 16 * 2 + column % 2
            place = _TILE_WORDS * step + 128 * (column % 16 // 4) + 16 * r + 4 * (lane % 4)
            accel.store(panels, (item, panel, place), (low[column], high[column], low[column + 2], high[column + 2]))


@accel.kernel(independent_subgroups=True)
def make_tiles(operands: Operands, panels: Array) -> None:
    item, thread = accel.global_id()
    part, step = divmod(thread // 32, _depth(operands))
    rows = (operands.a.shape[1] + 63) // 64
    # B's take longer, so they start first.
    fours = (operands.b.shape[2] + 7) // 8
    if part < fours:
        _tile_b(operands, item, part, step, rows, panels)
    elif part < fours + rows:
        _tile_a(operands, item, part - fours, step, panels)


@accel.function
def _next_tiles(a: Any, b: Any, start: Any, steps: Any) -> Any:
    """Load this lane's share of the tiles at the lowest set bit of `steps`, and give `steps` without that bit.

    The last bit is never cleared, so that loading ahead past the end reads the last tiles again.
    """
    place = _TILE_WORDS * (start + accel.trailing_zeros(steps)) + 4 * (accel.local_id(1) % 32)
    loaded = [[accel.load(panel, place + 128 * i, 4) for i in range(4)] for panel in (a, b)]
    return loaded, steps & steps - 1 or steps


@accel.function
def _multiply_tiles(loaded: Any, counts: Any) -> Any:
    a, b = loaded
    return [
        [accel.bit_matmul(a[i], (b[j // 2][j % 2 * 2], b[j // 2][j % 2 * 2 + 1]), counts[i][j]) for j in range(8)]
        for i in range(4)
    ]


@accel.function
def _multiply_steps(a: Any, b: Any, start: Any, steps: Any, counts: Any, ahead: Any) -> Any:
    """Add the products of the tiles `start + k`, for each bit k of `steps`."""
    remaining = accel.popcount(steps)
    ring: Any = ()
    for _ in accel.unroll(range(ahead)):
        loaded, steps = _next_tiles(a, b, start, steps)
        ring = (*ring, loaded)
    while remaining > ahead:
        # A whole turn of the ring, so that nothing has to move between registers. A branch in here would let the
        # compiler put off the loads until they are needed.
        for _ in accel.unroll(range(ahead + 1)):
            loaded, steps = _next_tiles(a, b, start, steps)
            ring = (*ring, loaded)
            counts, ring = _multiply_tiles(ring[0], counts), ring[1:]
        remaining -= ahead + 1
    for turn, loaded in enumerate(ring):
        if turn < remaining:
            counts = _multiply_tiles(loaded, counts)
    return counts


@accel.function
def _store_bits(counts: Any, top: Any, word: Any, out: Any) -> None:
    lane = accel.local_id(1) % 32
    for i in accel.unroll(range(4)):
        upper, lower = [
            sum(min(accel.uint32(counts[i][c // 2][half + c % 2]), 1) << c for c in range(16)) for half in (0, 2)
        ]
        # Of two neighbouring lanes, one finishes the upper row's word and the other the lower's.
        odd = lane % 2
        other = accel.shuffle(upper if odd else lower, lane ^ 1)
        row = top + 16 * i + 8 * odd + lane // 4
        if row < len(out):
            out[row, word + lane // 2 % 2] = other | lower << 16 if odd else upper | other << 16


@accel.kernel(independent_subgroups=True, unchecked=True)
def tensor_product(layout: Layout, operands: Operands, panels: Array, out: Array) -> None:
    """Only the sizes of `operands` are used. They are passed whole so that an output that overlaps them is refused."""
    item, group = accel.group_id()
    subgroup, lane = divmod(accel.local_id(1), 32)
    rows, columns, depth = (operands.a.shape[1] + 63) // 64, operands.b.shape[2] // 2, _depth(operands)
    # Groups go down the short columns of a band, so that those running at one time share their tiles in the cache.
    band, group = divmod(group, layout.band * ((columns + layout.across - 1) // layout.across))
    across, down = divmod(group, min(layout.band, (rows + layout.down - 1) // layout.down - band * layout.band))
    row = (band * layout.band + down) * layout.down + subgroup // layout.across
    column = across * layout.across + subgroup % layout.across
    if row >= rows or column >= columns:
        return
    a, b, flags = panels[item, row], panels[item, rows + column], _TILE_WORDS * depth
    counts = [[accel.vec(accel.int32(0) for _ in range(4)) for _ in range(8)] for _ in range(4)]
    for start in range(0, depth, 64):
        low, high = [
            accel.ballot(step < depth and a[flags + step] & b[flags + step] != 0)
            for step in (start + lane, start + 32 + lane)
        ]
        if steps := accel.uint64(high) << 32 | low:
            counts = _multiply_steps(a, b, start, steps, counts, layout.ahead)
    _store_bits(counts, 64 * row, 2 * column, out[item])


def multiply(operands: Operands, out: Array, layout: Layout) -> None:
    rows, columns, depth = -(-out.shape[1] // 64), out.shape[2] // 2, -(-operands.b.shape[1] // 256)
    # Panels start on cache lines.
    words = _TILE_WORDS * depth + -(-depth // 32) * 32
    at_once = min(len(out), max(1, _MOST_PANEL_BYTES // (4 * words * (rows + columns))))
    panels = xp.empty((at_once, rows + columns, words), dtype=xp.uint32, device=out.backend)
    subgroups = layout.down * layout.across
    tiling = -(-(rows + -(-columns // 4)) * depth // subgroups)
    multiplying, group = -(-rows // layout.down) * -(-columns // layout.across), (1, 32 * subgroups)
    for first in range(0, len(out), at_once):
        part = out if at_once == len(out) else out[first : first + at_once]
        make_tiles.over(groups=(len(part), tiling), group=group)(
            operands._replace(first=operands.first + first), panels
        )
        tensor_product.over(groups=(len(part), multiplying), group=group)(layout, operands, panels, part)
