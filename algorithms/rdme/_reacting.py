"""The rule of a reaction, on the ids of one site in `cell`."""

from __future__ import annotations

from typing import Any

import accel

from ._law import BLOCKED, FIRED, REACTION, SATURATED, Chemistry, Law, Run, at, draw, is_own, region_of, rolled, tally
from ._model import CERTAIN
from ._sites import Cell, count_two, get, put


@accel.function
def gate_open(run: Run, index: Any, gate: Any) -> Any:
    """False only if nothing fires at this site. A gate is at least the site's weight / 2^16, or else 2^32 - 1."""
    return gate != 0 and draw(run, index, REACTION)[1] <= gate


@accel.function
def crowd_gate(chemistry: Chemistry, held: Any) -> Any:
    """A gate for any `held` particles."""
    none, one, two = [accel.uint64(accel.uint32(gate)) for gate in chemistry.gates]
    count = accel.uint32(held)
    return accel.uint32(min(none + one * count + two * (count * (count - 1) >> 1), 0xFFFFFFFF))


@accel.function
def _next_reaction(chemistry: Chemistry, cell: Cell, held: Any, last: Any) -> Any:
    """The reaction after `last`. With `chemistry.linked`, those whose first reactant is absent are skipped."""
    if not chemistry.linked:
        return last + 1
    nearest = chemistry.reactions
    for slot in rolled(-1, held):
        reaction = at(chemistry.earliest, get(cell, slot) if slot >= 0 else 0)
        while reaction <= last:
            reaction = at(chemistry.following, reaction)
        nearest = min(nearest, reaction)
    return nearest


@accel.function
def _walk(chemistry: Chemistry, region: Any, cell: Cell, held: Any, limit: Any) -> Any:
    """The first reaction whose running sum of weights exceeds `limit`, and that sum."""
    total, reaction = accel.uint64(0), accel.int32(-1)
    while total <= limit:
        reaction = _next_reaction(chemistry, cell, held, reaction)
        if reaction == chemistry.reactions:
            break
        first, second = at(chemistry.first, reaction), at(chemistry.second, reaction)
        firsts, seconds = count_two(cell, held, first, second)
        firsts, seconds = firsts if first else 1, seconds - (first == second) if second else 1
        total += at(chemistry.weight, region * chemistry.reactions + reaction) * accel.uint32(firsts * seconds)
    return reaction, total


@accel.function
def _pair_weight(law: Law, region: Any, first: Any, second: Any) -> Any:
    chemistry = law.chemistry
    if not chemistry.sparse:
        return at(chemistry.pair, region * chemistry.pairs + first * law.ids + second)
    low, high = at(chemistry.row, first), at(chemistry.row, first + 1)
    while low < high:
        middle = low + high >> 1
        partner = at(chemistry.partner, middle)
        if partner == second:
            return at(chemistry.pair, region * chemistry.pairs + middle)
        low, high = (middle + 1, high) if partner < second else (low, middle)
    return accel.uint64(0)


@accel.function
def _total_weight(law: Law, region: Any, cell: Cell, held: Any) -> Any:
    chemistry = law.chemistry
    if not chemistry.summed:
        return _walk(chemistry, region, cell, held, ~accel.uint64(0))[1]
    total = at(chemistry.single, region * law.ids)
    for slot in rolled(0, held):
        total += at(chemistry.single, region * law.ids + get(cell, slot))
        for other in rolled(0, slot):
            total += _pair_weight(law, region, get(cell, slot), get(cell, other))
    return total


@accel.function
def _fire(run: Run, region: Any, cell: Cell, held: Any, reaction: Any) -> Any:
    law, chemistry = run.law, run.law.chemistry
    first, second = at(chemistry.first_lost, reaction), at(chemistry.second_lost, reaction)
    start, end = at(chemistry.made_start, reaction), at(chemistry.made_start, reaction + 1)
    result = held - (first != 0) - (second != 0) + end - start
    fits = result <= at(law.sure, region)
    if not law.size.same and not fits and result <= law.packing.places:
        occupancy = at(chemistry.growth, reaction)
        for slot in rolled(0, held):
            occupancy += at(law.size, get(cell, slot))
        fits = occupancy <= at(law.capacity, region)
    tally(run.counters, FIRED if fits else BLOCKED, 1)
    if not fits:
        return held
    kept = 0
    for slot in rolled(0, held):
        species = get(cell, slot)
        if species == first:
            first = 0
        elif species == second:
            second = 0
        else:
            put(cell, kept, species)
            kept += 1
    for made in rolled(start, end):
        put(cell, kept + made - start, at(chemistry.made, made))
    return result


@accel.function
def react(run: Run, index: Any, cell: Cell, held: Any) -> Any:
    """Fire at most one reaction, and return how many particles are left."""
    chemistry, region = run.law.chemistry, region_of(run.law, index)
    # Short of saturation, one walk tells both whether a reaction fires and which.
    total = accel.uint64(CERTAIN)
    if chemistry.summed or crowd_gate(chemistry, held) == 0xFFFFFFFF:
        total = _total_weight(run.law, region, cell, held)
    if is_own(run.law, index) and total:
        words = draw(run, index, REACTION)
        value = accel.uint64(words[1]) << 32 | words[0]
        point = value >> 16
        if total > CERTAIN:
            point = accel.multiply_high(value, total)
            tally(run.counters, SATURATED, 1)
        reaction = _walk(chemistry, region, cell, held, point)[0] if point < total else chemistry.reactions
        if reaction < chemistry.reactions:
            held = _fire(run, region, cell, held, reaction)
    return held
