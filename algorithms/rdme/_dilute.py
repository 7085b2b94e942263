"""The form of a step for dilute lattices, whose cost goes by particles rather than by sites.

A group keeps the heads of whole lines in shared memory, and lists the occupied sites. Lone particles hop there by
themselves. Wherever anything else may happen the site is marked, and then worked out by the full rule.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import accel
from accel import Array, Const

from ._chunks import Pass, enlist, index_of, my_chunk, number_of, take_occupied, transfer
from ._heads import MORE, Heads, code_in, encode, is_stored, most_held, side_of
from ._hopping import Line, after, before, gather, hop_rows, index_at, is_open, surely_fit
from ._law import Law, Run, at, begin, draw, region_of
from ._reacting import crowd_gate, gate_open, react
from ._sites import Site, count_held, count_in, get, new_cell, pack, start_of
from ._windows import is_inside, line_through, point_of

_OCCUPIED, _MARKED = 0, 1


class _Shared(NamedTuple):
    old: Array
    fresh: Array
    listed: Array
    # A bit for each site.
    marks: Array
    lengths: Array


@accel.function
def _mark(shared: _Shared, number: Any) -> None:
    accel.atomic_or(shared.marks, number >> 5, accel.uint32(1) << (number & 31))


@accel.function
def _put(plan: Pass, shared: _Shared, number: Any, code: Any) -> Any:
    """OR a code into `fresh`. Returns whether the site had one already, in which case it must be marked."""
    bits = plan.bits
    found = accel.atomic_or(shared.fresh, number // (32 // bits), accel.funnel_shift_left(0, code, number * bits))
    return accel.funnel_shift_right(found, 0, number * bits) & 2**bits - 1 != 0


@accel.function
def _clear(plan: Pass, shared: _Shared, number: Any) -> None:
    part = accel.funnel_shift_left(0, 2**plan.bits - 1, number * plan.bits)
    accel.atomic_and(shared.fresh, number // (32 // plan.bits), ~part)


@accel.function
def _births(run: Run, plan: Pass, chunk: Any) -> Any:
    """A bit for each of a chunk's 32 sites, set where a reaction of order 0 may fire."""
    found, law = accel.uint32(0), run.law
    for bit in accel.unroll(range(32), by=2):
        number = 32 * chunk + bit
        if number < plan.window.sites and is_inside(plan.window, point_of(plan.window, number)):
            index = index_of(plan, number)
            gate = at(law.chemistry.lone_gate, region_of(law, index) * law.ids)
            found |= accel.uint32(gate_open(run, index, gate)) << bit
    return found


@accel.function
def _may_hop(run: Run, words: Any, code: Any) -> Any:
    """Whether one of a stored site's particles might ask to go minus, and plus, given its first four words."""
    lowest, highest = min(words[:2]), max(words[:2])
    for k in (2, 3):
        word = words[k] if code & 3 >= k - 1 else words[0]
        lowest, highest = min(lowest, word), max(highest, word)
    return code & 3 == MORE or lowest < run.law.fastest, code & 3 == MORE or highest > ~run.law.fastest


@accel.function
def _hop(run: Run, plan: Pass, shared: _Shared, number: Any, axis: int, reacts: bool) -> None:
    law, bits, stride = run.law, plan.bits, plan.window.strides[axis]
    point = point_of(plan.window, number)
    line, place, code = line_through(plan.window, point, axis), point[axis], code_in(bits, shared.old, number)
    origin, low, high = number - place * stride, before(line, place), after(line, place)
    words = draw(run, index_at(line, place), axis)
    target, unsure = place, False
    if is_stored(bits, code):
        down, up = _may_hop(run, words, code)
        if down or up:
            _mark(shared, number)
            if down:
                _mark(shared, origin + low * stride)
            if up:
                _mark(shared, origin + high * stride)
            if plan.roomy and code & 3 == MORE:
                # This site may fill a neighbour, which would then refuse a lone particle from the other side.
                _mark(shared, origin + before(line, low) * stride)
                _mark(shared, origin + after(line, high) * stride)
            return
    else:
        (low_open, high_open), (low_row, high_row) = is_open(line, place), hop_rows(run, line, place)
        down = low_open and words[0] < at(law.hop, low_row + code)
        up = high_open and words[0] > ~at(law.hop, high_row + code)
        target = low if down else high if up else place
        if not plan.roomy and (down or up):
            beyond = before(line, low) if down else after(line, high)
            others = [code_in(bits, shared.old, origin + each * stride) for each in (target, beyond)]
            most = 1 + sum(most_held(bits, law.packing, other) for other in others)
            unsure = not surely_fit(run, index_at(line, target), most)
            if unsure:
                _mark(shared, number)
    if reacts:
        index = index_at(line, target)
        if is_stored(bits, code):
            gate = crowd_gate(law.chemistry, most_held(bits, law.packing, code))
        else:
            gate = at(law.chemistry.lone_gate, region_of(law, index) * law.ids + code)
        unsure |= gate_open(run, index, gate)
    if _put(plan, shared, origin + target * stride, code) or unsure:
        _mark(shared, origin + target * stride)


@accel.function
def _look(run: Run, line: Line, place: Any, view: Any) -> Any:
    old, plan, origin, stride = view
    bits, packing = plan.bits, run.law.packing
    code, index = code_in(bits, old, origin + place * stride), index_at(line, place)
    start = start_of(run, side_of(code), index)
    if plan.piece > 1 and packing.words <= 4:
        # Only the load is under the branch, so that a GPU asks for three sites' words before it waits for any.
        words = accel.vec(accel.uint32(code if k == 0 else 0) for k in range(packing.words))
        if is_stored(bits, code):
            words = accel.load(run.slots, start, packing.words)
        return Site(index, start, count_in(packing, words), 0 if is_stored(bits, code) else code)
    if is_stored(bits, code):
        return Site(index, start, count_held(packing, run.slots, start), 0)
    return Site(index, start, min(code, 1), code)


@accel.function
def _settle(run: Run, plan: Pass, shared: _Shared, number: Any, axis: int, reacts: bool) -> None:
    bits, stride = plan.bits, plan.window.strides[axis]
    point = point_of(plan.window, number)
    line, place = line_through(plan.window, point, axis), point[axis]
    index = index_at(line, place)
    cell = new_cell(run.law.packing)
    held = gather(run, line, place, _look, (shared.old, plan, number - place * stride, stride), cell)
    if reacts:
        held = react(run, index, cell, held)
    # Neighbours may still be reading this site's slots, so the new ones go to the other side.
    code = code_in(bits, shared.old, number)
    side = 1 - side_of(code) if is_stored(bits, code) else 0
    code = encode(bits, held, get(cell, 0) if held else 0, side)
    if is_stored(bits, code):
        pack(run.law.packing, run.slots, start_of(run, side, index), cell, held)
    _clear(plan, shared, number)
    _put(plan, shared, number, code)


@accel.function
def _sweep(run: Run, plan: Pass, shared: _Shared, axis: int, day: Any) -> None:
    """One sweep of the heads in `fresh`, which ends with the result there. `old` holds the heads from before it."""
    me, threads = accel.local_id(1), accel.group_size(1)
    turns, reacts = -(-plan.chunks // threads), plan.reacts and axis == 2
    for turn in range(turns):
        chunk, exists = my_chunk(plan, turn)
        if exists:
            shared.marks[chunk] = _births(run, plan, chunk) if reacts and plan.births else 0
            found = take_occupied(plan, shared.fresh, shared.old, chunk, day)
            enlist(shared.listed, shared.lengths, _OCCUPIED, chunk, found)
    if me == 0:
        shared.lengths[_MARKED] = 0
    accel.barrier()

    overflowed = plan.sparseness > 1 and shared.lengths[_OCCUPIED] > plan.room
    for k in accel.unroll(range(me, 32 * plan.chunks if overflowed else shared.lengths[_OCCUPIED], threads), by=1):
        if not overflowed or code_in(plan.bits, shared.old, k):
            _hop(run, plan, shared, k if overflowed else number_of(plan, shared.listed[k]), axis, reacts)
    accel.barrier()

    for turn in range(turns):
        chunk, exists = my_chunk(plan, turn)
        if exists:
            enlist(shared.listed, shared.lengths, _MARKED, chunk, shared.marks[chunk])
    if me == 0:
        shared.lengths[_OCCUPIED] = 0
    accel.barrier()

    overflowed = plan.sparseness > 1 and shared.lengths[_MARKED] > plan.room
    for k in range(me, 32 * plan.chunks if overflowed else shared.lengths[_MARKED], threads):
        if not overflowed or shared.marks[k >> 5] >> (k & 31) & 1:
            _settle(run, plan, shared, k if overflowed else shared.listed[k], axis, reacts)
    accel.barrier()


@accel.kernel(unchecked=True)
def sweeps(
    slots: Array,
    counters: Array,
    clock: Array,
    tick: int,
    law: Law,
    heads: Heads,
    plan: Const[Pass],
    steps: int,
    calendar: Array,
    day: int,
) -> None:
    """The sweeps along `plan.axes`, in place. If those are all three, it takes `steps` steps.

    If `plan.foresees`, this step is bit `day` of `calendar`, which has the words of the one axis.
    """
    shared = _Shared(
        accel.shared(plan.chunks * plan.bits, accel.uint32),
        accel.shared(plan.chunks * plan.bits, accel.uint32),
        accel.shared(plan.room, accel.uint16),
        accel.shared(plan.chunks, accel.uint32),
        accel.shared(2, accel.int32),
    )
    member = accel.group_id(0)
    run = begin(law, slots, counters, plan.window.lattice_sites, member, clock[0] + tick)
    transfer(plan, heads.words[member], shared.fresh, True)
    if plan.foresees:
        transfer(plan, calendar[member], shared.old, True)
    if accel.local_id(1) == 0:
        shared.lengths[_OCCUPIED] = 0
    accel.barrier()
    for step in range(steps if len(plan.axes) == 3 else 1):
        for axis in plan.axes:
            _sweep(run._replace(step=run.step + step), plan, shared, axis, day)
    transfer(plan, heads.words[member], shared.fresh, False)
