"""The rule of a sweep: propose, admit, write."""

from __future__ import annotations

from typing import Any, NamedTuple

import accel

from ._law import COIN, REFUSED, Run, at, draw, is_own, region_of, rolled, tally
from ._sites import Cell, Site, as_mask, bulk, first_slots, four_particles, particle, put


class Line(NamedTuple):
    """The sites along an axis. The one at `place` has the index origin + place * stride."""

    axis: Any
    length: Any
    walls: Any
    stride: Any
    origin: Any


class Moves(NamedTuple):
    """Sets of slots."""

    minus: Any
    plus: Any


@accel.function
def before(line: Line, place: Any) -> Any:
    """The previous place, wrapping round even at a wall. That is harmless, as no particle asks to cross one."""
    return line.length - 1 if place == 0 else place - 1


@accel.function
def after(line: Line, place: Any) -> Any:
    return 0 if place == line.length - 1 else place + 1


@accel.function
def index_at(line: Line, place: Any) -> Any:
    return line.origin + place * line.stride


@accel.function
def hop_rows(run: Run, line: Line, place: Any) -> Any:
    """Where the thresholds for going minus, and plus, start in their table."""
    law = run.law
    own = region_of(law, index_at(line, place)) * law.regions
    others = before(line, place), after(line, place)
    return [(own + region_of(law, index_at(line, other))) * law.ids for other in others]


@accel.function
def is_open(line: Line, place: Any) -> Any:
    """Whether no wall is in the way of a hop towards minus, and towards plus."""
    return not (line.walls and place == 0), not (line.walls and place == line.length - 1)


@accel.function
def _propose_four(run: Run, axis: Any, site: Site, rows: Any, block: Any, moves: Moves) -> Any:
    law, (minus, plus) = run.law, moves
    words = draw(run, site.index, axis, block)
    ids = (0, 0, 0, 0) if law.hop.same else four_particles(run, site, block)
    bit = as_mask(law.packing, 1) << 4 * block
    for k in accel.unroll(range(4)):
        if words[k] < at(law.hop, rows[0] + ids[k]):
            minus |= bit << k
        if words[k] > ~at(law.hop, rows[1] + ids[k]):
            plus |= bit << k
    return Moves(minus, plus)


@accel.function
def propose(run: Run, line: Line, place: Any, site: Site, unrolled: int = 0) -> Any:
    """The first `unrolled` blocks of four slots get code of their own, which is quicker and longer."""
    packing, rows = run.law.packing, hop_rows(run, line, place)
    moves = Moves(as_mask(packing, 0), as_mask(packing, 0))
    for first in accel.unroll(range(unrolled)):
        # The first block is drawn even for an empty site, so that it need not wait for the site to be loaded.
        if first and site.held <= 4 * first:
            break
        moves = _propose_four(run, line.axis, site, rows, first, moves)
    if packing.places > 4 * unrolled:
        for block in rolled(unrolled, site.held + 3 >> 2):
            moves = _propose_four(run, line.axis, site, rows, block, moves)
    present = first_slots(packing, site.held)
    low_open, high_open = is_open(line, place)
    return Moves(moves.minus & present if low_open else 0, moves.plus & present if high_open else 0)


@accel.function
def surely_fit(run: Run, index: Any, count: Any) -> Any:
    return count <= at(run.law.sure, region_of(run.law, index))


@accel.function
def refuse(run: Run, axis: Any, here: Site, low: Site, high: Site, applicants: Moves) -> Any:
    """The applicants that do not fit in `here`. As in `applicants`, those from the low neighbour are in `plus`."""
    law = run.law
    minus = plus = as_mask(law.packing, 0)
    region, count = region_of(law, here.index), accel.popcount(applicants.minus) + accel.popcount(applicants.plus)
    if law.size.same:
        free, room, all_fit = accel.int32(at(law.sure, region) - here.held), 0, True
    else:
        free = accel.int32(law.packing.places - here.held)
        room = at(law.capacity, region) - bulk(run, here, first_slots(law.packing, here.held))
        all_fit = bulk(run, low, applicants.plus) + bulk(run, high, applicants.minus) <= room
    if count > free or not all_fit:
        coin = draw(run, here.index, COIN + axis)[0]
        for turn in rolled(0, 2):
            from_high = (coin ^ turn) & 1 != 0
            source, rest = (high, applicants.minus) if from_high else (low, applicants.plus)
            refused = rest
            while rest and free:
                slot = accel.trailing_zeros(rest)
                size = 0 if law.size.same else at(law.size, particle(run, source, slot))
                if size <= room:
                    free, room, refused = free - 1, room - size, refused ^ as_mask(law.packing, 1) << slot
                rest &= rest - 1
            minus, plus = (refused, plus) if from_high else (minus, refused)
    return Moves(minus, plus)


@accel.function
def _append(run: Run, cell: Cell, held: Any, source: Site, which: Any) -> Any:
    while which:
        put(cell, held, particle(run, source, accel.trailing_zeros(which)))
        held += 1
        which &= which - 1
    return held


@accel.function
def gather(run: Run, line: Line, place: Any, look: Any, view: Any, cell: Cell) -> Any:
    """Put into `cell` what a site holds after the sweep, and return how many that is.

    `look(run, line, place, view)` gives a site as it was before the sweep.
    """
    places = before(line, place), place, after(line, place)
    low, here, high = [look(run, line, each, view) for each in places]
    arriving_up = propose(run, line, places[0], low).plus
    leaving_down, leaving_up = propose(run, line, place, here)
    arriving_down = propose(run, line, places[2], high).minus

    # Bit k is set if the site at places[k] might refuse a move that matters here.
    arrivals = accel.popcount(arriving_up) + accel.popcount(arriving_down)
    unsure = 0 if surely_fit(run, here.index, here.held + arrivals) else 2
    for bit, target, leaving, far in (
        (1, low, leaving_down, before(line, places[0])),
        (4, high, leaving_up, after(line, places[2])),
    ):
        if leaving:
            most = target.held + accel.popcount(leaving) + look(run, line, far, view).held
            unsure |= 0 if surely_fit(run, target.index, most) else bit
    while unsure:
        k = accel.trailing_zeros(unsure)
        unsure &= unsure - 1
        middle = places[k]
        below, above = before(line, middle), after(line, middle)
        lower, target, upper = [look(run, line, each, view) for each in (below, middle, above)]
        applicants = Moves(propose(run, line, above, upper).minus, propose(run, line, below, lower).plus)
        refused = refuse(run, line.axis, target, lower, upper, applicants)
        if k == 0:
            leaving_down ^= refused.minus
        elif k == 2:
            leaving_up ^= refused.plus
        elif refused.minus | refused.plus:
            arriving_down, arriving_up = arriving_down ^ refused.minus, arriving_up ^ refused.plus
            if is_own(run.law, here.index):
                tally(run.counters, REFUSED, accel.popcount(refused.minus) + accel.popcount(refused.plus))

    held = _append(run, cell, accel.int32(0), here, first_slots(run.law.packing, here.held) ^ leaving_down ^ leaving_up)
    held = _append(run, cell, held, low, arriving_up)
    return _append(run, cell, held, high, arriving_down)
