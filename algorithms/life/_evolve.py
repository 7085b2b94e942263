"""The kernels that advance boards. Each takes a stack of boards, one to a row of its arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

import accel
from accel import Array, Const

from ._circuits import CONWAY_GATES, CONWAY_REST, CONWAY_SHARED, Circuit
from ._layout import GHOSTS, QUAD, Size, bits_below, columns

_XOR, _MAJORITY, _AND, _CHOOSE = 0x96, 0xE8, 0x80, 0xCA
# Of each 32 threads that stream a strip, all but one own a quad.
OWNERS = 31
# The spare words before and after the stack that `banded` takes. They are whole cache lines.
MARGIN = 32


class Law(NamedTuple):
    circuit: Const[Circuit]
    totalistic: Const[bool]
    torus: Const[bool]


class Row(NamedTuple):
    """A quad, and the two bits of each cell's sum with its left and right neighbours."""

    cells: Any
    low: Any
    high: Any


class PlainRow(NamedTuple):
    """What stands for a Row if the rule is not totalistic: a quad, and each cell's left and right neighbour."""

    left: Any
    cells: Any
    right: Any


@accel.function
def _gates(table: int, a: Any, b: Any, c: Any) -> Any:
    return accel.vec(accel.gate(table, *words) for words in zip(a, b, c, strict=True))


@accel.function
def _summed(law: Law, cells: Any, before: Any, after: Any) -> Any:
    """`before` is the last word of the quad on the left, and `after` the first word of the one on the right."""
    left = (accel.funnel_shift_left(before, cells[3], 1), *cells[:3])
    right = (*cells[1:], accel.funnel_shift_right(cells[0], after, 1))
    return summed_row(law, left, cells, right)


@accel.function
def summed_row(law: Law, left: Any, cells: Any, right: Any) -> Any:
    if not law.totalistic:
        return PlainRow(accel.vec(left), cells, accel.vec(right))
    return Row(cells, _gates(_XOR, left, cells, right), _gates(_MAJORITY, left, cells, right))


@accel.function
def _signals(circuit: Circuit, *signals: Any) -> Any:
    for table, a, b, c in circuit:
        signals = (*signals, _gates(table, signals[a], signals[b], signals[c]))
    return signals


@accel.function
def _next_cells(law: Law, up: Any, middle: Any, down: Any) -> Any:
    if not law.totalistic:
        return _signals(law.circuit, *up, *middle, *down)[-1]
    lows, highs = (up.low, middle.low, down.low), (up.high, middle.high, down.high)
    sums = _gates(_XOR, *lows), _gates(_MAJORITY, *lows), _gates(_XOR, *highs), _gates(_MAJORITY, *highs)
    return _signals(law.circuit, *sums, middle.cells)[-1]


@accel.function
def next_two_rows(law: Law, up: Any, first: Any, second: Any, down: Any) -> Any:
    if not law.totalistic or law.circuit != CONWAY_GATES:
        return _next_cells(law, up, first, second), _next_cells(law, first, second, down)
    common = _signals(CONWAY_SHARED, first.low, first.high, second.low, second.high)[4:]
    pairs = (up, first), (down, second)
    return [_signals(CONWAY_REST, *common, third.low, third.high, own.cells)[-1] for third, own in pairs]


@accel.function
def _next_quad(board: Array, position: int, size: Size, law: Law) -> Any:
    y, quad = divmod(position, size.quads)
    left = size.quads - 1 if quad == 0 else quad - 1
    right = 0 if quad == size.quads - 1 else quad + 1
    above = size.height - 1 if y == 0 else y - 1
    below = 0 if y == size.height - 1 else y + 1
    rows: Any = ()
    for row, inside in ((above, y > 0), (y, True), (below, y < size.height - 1)):
        start = row * size.quads
        cells = accel.load(board, 4 * (start + quad), 4)
        before, after = board[4 * (start + left) + 3], board[4 * (start + right)]
        if not law.torus:
            cells = cells if inside else cells & 0
            before = before if inside and quad > 0 else 0
            after = after if inside and right > 0 else 0
        rows = (*rows, _summed(law, cells, before, after))
    cells = _next_cells(law, *rows)
    return cells if law.torus else cells & columns(quad, 0, size.width)


@accel.function
def _copy_ends(board: Array, y: int, size: Size) -> None:
    row = 4 * y * size.quads
    for k in range(2 * GHOSTS):
        beyond = k if k < GHOSTS else GHOSTS - 1 - k
        source, ghost = beyond % size.width, size.width + beyond if k < GHOSTS else size.quads * QUAD + beyond
        alive = board[row + source // QUAD * 4 + source % 4] >> (source % QUAD // 4) & 1
        word, bit = row + ghost // QUAD * 4 + ghost % 4, ghost % QUAD // 4
        board[word] = board[word] & ~(1 << bit) | alive << bit


@accel.kernel
def renew_ghosts(boards: Array, size: Size) -> None:
    board, y = accel.global_id()
    _copy_ends(boards[board], y, size)


@accel.kernel
def single(source: Array, target: Array, size: Size, law: Law) -> None:
    """One generation, with a thread for each quad."""
    board, position = accel.global_id()
    accel.store(target[board], 4 * position, _next_quad(source[board], position, size, law))


@accel.function
def _summed_word(boards: Array, origin: int, y: int, word: int, size: Size, law: Law) -> Any:
    """Every thread loads the same five neighbours, and chooses afterwards. MARGIN keeps all of them in range."""
    pitch = 4 * size.quads
    start = origin + pitch * (size.height - 1 if y < 0 else 0 if y == size.height else y)
    first, last = (boards[start], boards[start + pitch - 1]) if law.torus else (0, 0)
    far_left, before, own, after, far_right = [boards[start + word + k] for k in (-3, -1, 0, 1, 3)]
    before, after = before if word > 0 else last, after if word < pitch - 1 else first
    left, right = far_right << 1 | before >> 31, far_left >> 1 | after << 31
    words = accel.vec(left if word & 3 == 0 else before, own, right if word & 3 == 3 else after)
    left, own, right = words & accel.uint32(-(law.torus or 0 <= y < size.height))
    return summed_row(law, (left,), (own,), (right,))


@accel.kernel(unchecked=True)
def banded(source: Array, target: Array, size: Size, law: Law, band: int) -> None:
    """One generation. A thread takes one word of an even number of rows, so that neighbours fill a CPU's vectors.

    Its arrays are flat, with MARGIN words before and after the stack.
    """
    board, number, word = accel.global_id()
    # The last band may overlap the one before it, and stores the same words there.
    top, pitch = min(number * band, size.height - band), 4 * size.quads
    origin = MARGIN + board * size.height * pitch
    inside = 0xFFFFFFFF if law.torus else bits_below(size.width - (word >> 2) * QUAD, word & 3)
    earlier = [_summed_word(source, origin, top + k, word, size, law) for k in (-1, 0)]
    for y in range(top, top + band, 2):
        later = [_summed_word(source, origin, y + k, word, size, law) for k in (1, 2)]
        for row, (cells,) in enumerate(next_two_rows(law, *earlier, *later), y):
            target[origin + row * pitch + word] = cells & inside
        earlier = later


def resident_words(shared_memory: int) -> int:
    """The words in the largest board for `resident`, whose two copies must fit in shared memory and in 32 KiB."""
    return min(shared_memory, 32 * 1024) // 32 * 4 - 16


@accel.kernel
def resident(source: Array, target: Array, size: Size, law: Law, generations: int, room: Const[int]) -> None:
    """Any number of generations of a small board, which one group keeps in shared memory."""
    board, me, threads = accel.group_id(0), accel.local_id(0), accel.group_size(0)
    count = size.height * size.quads
    rounds = (count + threads - 1) // threads
    pair = accel.shared((2, room), accel.uint32)
    for position in range(me, count, threads):
        accel.store(pair[0], 4 * position, accel.load(source[board], 4 * position, 4))
    accel.barrier()
    for generation in range(generations):
        old, new = pair[generation & 1], pair[~generation & 1]
        if law.torus and size.width % QUAD and generation % GHOSTS == 0:
            for y in range(me, size.height, threads):
                _copy_ends(old, y, size)
        accel.barrier()
        for turn in range(rounds):
            position = turn * threads + me
            if position < count:
                accel.store(new, 4 * position, _next_quad(old, position, size, law))
        accel.barrier()
    for position in range(me, count, threads):
        accel.store(target[board], 4 * position, accel.load(pair[generations & 1], 4 * position, 4))


@accel.function
def _unless_outside(cells: Any, inside: Any, y: int, size: Size) -> Any:
    keep = accel.uint32(-(0 <= y < size.height))
    return _gates(_AND, cells, inside, (keep,) * 4)


@accel.function
def _fetch(board: Array, y: int, size: Size, places: Any) -> Any:
    """The quads at two places in each of two rows, and the row after those."""
    rows: Any = ()
    for _ in accel.unroll(range(2)):
        rows = (*rows, [accel.load(board, 4 * (y * size.quads + place), 4) for place in places])
        y = 0 if y == size.height - 1 else y + 1
    return rows, y


@accel.kernel(unchecked=True)
def streaming(source: Array, target: Array, size: Size, law: Law, strip: int, depth: Const[int]) -> None:
    """`depth` generations in one pass: 32 threads run down a strip, two rows at a time, with a pipeline in registers.

    The threads form a ring. Thread 0 is the halo of both sides: its low bits are the cells right of thread 31, and
    its high bits the cells left of thread 1. Wrong cells spread from its middle, one a generation, and never get out.
    """
    board, band, column = accel.group_id()
    lane = accel.local_id(2)
    quad = column * OWNERS + lane - 1
    far_quad = quad + 32 if lane == 0 else quad
    places = far_quad % size.quads, quad % size.quads
    low_half = (accel.uint32(0xFFFF),) * 4
    inside = _gates(_CHOOSE, low_half, columns(far_quad, 0, size.width), columns(quad, 0, size.width))
    top = band * strip
    bottom = min(top + strip, size.height)
    # The rows that this thread writes: none, unless it owns a quad.
    owned = accel.uint32(bottom - top if lane > 0 and quad < size.quads else 0)
    nothing = accel.vec((accel.uint32(0),) * 4)
    blank = Row(nothing, nothing, nothing) if law.totalistic else PlainRow(nothing, nothing, nothing)
    history = ((blank,) * 2,) * depth
    fetched, y = _fetch(source[board], (top - depth) % size.height, size, places)
    for row in accel.unroll(range(top - depth, bottom + depth, 2), by=2):
        front = [_gates(_CHOOSE, low_half, far, near) for far, near in fetched]
        # The next rows are asked for now, and arrive while these are worked on.
        fetched, y = _fetch(source[board], y, size, places)
        latest: Any = ()
        for stage, earlier in enumerate(history):
            if not law.torus:
                front = [_unless_outside(front[k], inside, row - stage + k, size) for k in range(2)]
            sums = [_summed(law, c, accel.shuffle(c[3], lane - 1), accel.shuffle(c[0], lane + 1)) for c in front]
            front = next_two_rows(law, *earlier, *sums)
            latest = (*latest, sums)
        history = latest
        for finished, cells in enumerate(front, row - depth):
            if accel.uint32(finished - top) < owned:
                accel.store(target[board], 4 * (finished * size.quads + quad), cells if law.torus else cells & inside)
