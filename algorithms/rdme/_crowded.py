"""The form of a step for crowded lattices: a thread for each site of a window.

Neighbours agree on who moves through sets of slots in shared memory. Each particle then goes straight to its new slot.
"""

from __future__ import annotations

from typing import Any

import accel
from accel import Array, Const

from ._hopping import Moves, index_at, propose, refuse, surely_fit
from ._law import REFUSED, Law, Packing, Run, begin, is_own, rolled, tally, weak
from ._reacting import crowd_gate, gate_open, react
from ._sites import Cell, Site, as_mask, count_held, first_slots, four_particles, put, start_of, word_at
from ._windows import HALO, Window, filled, is_inside, line_through, point_of, split


def choose_window(
    shape: tuple[int, ...], reflecting: tuple[bool, ...], axis: int, packing: Packing, sites: int
) -> Window:
    """Whole lines if they fit side by side, so that the group reads runs of 32 bytes."""
    extent = [1, 1, 1]
    extent[0] = max(1, min(shape[0], 8 // packing.words, sites // 8))
    most = sites // (extent[0] if axis else 1)
    if shape[axis] <= most:
        extent[axis] = shape[axis]
        return Window(shape, reflecting, filled(shape, extent, sites, (0, 1, 2)))
    pieces = -(-shape[axis] // (most - 2 * HALO))
    extent[axis] = -(-shape[axis] // pieces) + 2 * HALO
    return Window(shape, reflecting, tuple(extent), axis)


def shared_bytes_a_site(packing: Packing) -> int:
    return 4 * (packing.words | 1) + (8 if packing.places < 32 else 16) + 7


@accel.function
def _locate(window: Window, number: Any, axis: Any) -> Any:
    """A site's line, and its place on that."""
    point = point_of(window, number)
    place = (point[axis] + 2 * window.shape[axis]) % window.shape[axis] if window.cut == axis else point[axis]
    return line_through(window, point, axis), place


@accel.function
def _index(window: Window, number: Any, axis: Any) -> Any:
    return index_at(*_locate(window, number, axis))


@accel.function
def _beside(window: Window, number: Any, axis: Any, distance: Any) -> Any:
    """The site so far along the axis, wrapping round the window. In a cut window, that spoils only the halo."""
    length = window.extent[axis]
    if length * window.strides[axis] == window.sites:
        return (number + distance % length * window.strides[axis]) % window.sites
    place = split(number, window.extent)[axis]
    return number + ((place + distance % length) % length - place) * window.strides[axis]


@accel.function
def _scatter(run: Run, site: Site, moves: Moves, fresh: Array, targets: Any) -> None:
    """`targets` are the places in `fresh` for the first that stays, that goes minus, and that goes plus."""
    packing = run.law.packing
    stay, down, up = targets
    staying = first_slots(packing, site.held) ^ moves.minus ^ moves.plus
    for block in accel.unroll(range(-(-packing.places // 4))):
        if block and site.held <= 4 * block:
            return
        for slot, species in enumerate(four_particles(run, site, block), 4 * block):
            # Among 32 sites, one often has a ninth particle, but seldom an eleventh.
            if slot == 10 and site.held <= slot:
                return
            bit = as_mask(packing, 1) << slot
            if moves.minus & bit:
                fresh[down] = species
                down += 1
            if moves.plus & bit:
                fresh[up] = species
                up += 1
            if staying & bit:
                fresh[stay] = species
                stay += 1


@accel.function
def _write(run: Run, side: Any, index: Any, cell: Cell) -> None:
    """Store a cell in a site's slots. The cell's empty slots must be 0."""
    packing = run.law.packing
    width, per_word = min(packing.words, 4), 32 // packing.bits
    for first in accel.unroll(range(0, packing.words, width)):
        words = [word_at(cell, (first + k) * per_word) for k in range(width)]
        accel.store(run.slots, start_of(run, side, index) + first, words)


@accel.kernel(unchecked=True)
def sweep(
    slots: Array,
    counters: Array,
    clock: Array,
    tick: int,
    law: Law,
    side: int,
    window: Const[Window],
    axis: Const[int],
    reacts: Const[bool],
) -> None:
    """One sweep along `axis`, which reads `side` of the slots and writes the other side."""
    packing, me = law.packing, accel.local_id(1)
    per_word = 32 // packing.bits
    # An odd number of words spreads the sites over the banks.
    pitch = (packing.words | 1) * per_word
    fresh = accel.shared(window.sites * pitch, accel.uint8 if per_word == 4 else accel.int32)
    mask_type = accel.uint32 if packing.places < 32 else accel.uint64
    minus, plus = accel.shared(window.sites, mask_type), accel.shared(window.sites, mask_type)
    # The slots at which those from the low and the high neighbour start.
    starts = accel.shared((2, window.sites), accel.uint8)
    candidates = accel.shared(window.sites, accel.int32)
    any_unsure, candidate_count = accel.shared((), accel.int32), accel.shared((), accel.int32)

    run = begin(law, slots, counters, window.lattice_sites, accel.group_id(0), clock[0] + tick)
    line, place = _locate(window, me, axis)
    index, point = index_at(line, place), point_of(window, me)
    owned = inside = is_inside(window, point)
    if window.cut == axis:
        owned = inside and HALO <= split(me, window.extent)[axis] < window.extent[axis] - HALO
        owned = owned and point[axis] < line.length
    site = Site(index, start_of(run, side, index), 0, 0)
    moves = Moves(as_mask(packing, 0), as_mask(packing, 0))
    if packing.bits == 8 and packing.words <= 4:
        site = site._replace(words=accel.load(slots, site.start if inside else 0, packing.words))
    if inside:
        site = site._replace(held=count_held(packing, slots, site.start))
        moves = propose(run, line, place, site, min(4, packing.places // 4))
    minus[me], plus[me] = moves
    for word in accel.unroll(range(packing.words)):
        accel.store(fresh, me * pitch + word * per_word, (0,) * per_word)
    if me == 0:
        any_unsure[()] = candidate_count[()] = 0
    accel.barrier()

    low, high = _beside(window, me, axis, -1), _beside(window, me, axis, 1)
    applicants = Moves(minus[high], plus[low])
    from_low, from_high = accel.popcount(applicants.plus), accel.popcount(applicants.minus)
    is_unsure = inside and not surely_fit(run, index, site.held + from_low + from_high)
    if is_unsure:
        accel.atomic_exchange(any_unsure, (), 1)
    kept = site.held - accel.popcount(moves.minus | moves.plus)
    starts[0, me], starts[1, me] = kept, kept + from_low
    accel.barrier()

    # Few groups have a site that may be too full. Those settle its refusals, and then count again.
    if any_unsure[()]:
        if is_unsure:
            lower, upper = [Site(0, start_of(run, side, _index(window, each, axis)), 0, 0) for each in (low, high)]
            # Given just the two-word key, this rare draw makes its own round keys. If it shared those of the hops, a
            # GPU would keep them in registers until here.
            refused = refuse(run._replace(law=law._replace(key=law.key[:2])), axis, site, lower, upper, applicants)
            minus[high], plus[low] = applicants.minus ^ refused.minus, applicants.plus ^ refused.plus
            from_low, from_high = from_low - accel.popcount(refused.plus), from_high - accel.popcount(refused.minus)
            if refused.minus | refused.plus and is_own(law, index) and owned:
                tally(run.counters, REFUSED, accel.popcount(refused.minus) + accel.popcount(refused.plus))
        accel.barrier()
        moves = Moves(minus[me], plus[me])
        kept = site.held - accel.popcount(moves.minus | moves.plus)
        starts[0, me], starts[1, me] = kept, kept + from_low
        accel.barrier()
    _scatter(run, site, moves, fresh, (me * pitch, low * pitch + starts[1, low], high * pitch + starts[0, high]))
    held = kept + from_low + from_high
    may_react = reacts and owned and gate_open(run, index, crowd_gate(law.chemistry, held))
    if may_react:
        candidates[accel.atomic_add(candidate_count, (), 1)] = me << 8 | held
    accel.barrier()

    if owned and not may_react:
        _write(run, 1 - side, index, Cell(fresh, me * pitch))
    # Few sites may react, so they are handed to the first threads.
    if reacts and me < candidate_count[()]:
        number, held = weak(candidates[me] >> 8), candidates[me] & 255
        index, cell = _index(window, number, axis), Cell(fresh, number * pitch)
        for slot in rolled(react(run, index, cell, held), held):
            put(cell, slot, 0)
        _write(run, 1 - side, index, cell)
