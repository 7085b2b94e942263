"""What the kernels know of a model, and the helpers that all of them share."""

from __future__ import annotations

from typing import Any, NamedTuple

import accel
from accel import Array, Const

REFUSED, FIRED, BLOCKED, SATURATED = range(4)
COUNTERS = ("refused", "fired", "blocked", "saturated")
# Phases of the random stream. A hop's is its axis, and a coin's is COIN plus its axis.
REACTION, COIN, PLACEMENT = 3, 4, 7


class Table(NamedTuple):
    """An array; or a few numbers, which a GPU has at hand without a load; or one number for all entries."""

    values: Any
    same: Const[bool]


class Packing(NamedTuple):
    """A site is `words` words of 32 bits. They hold `places` ids of `bits` bits each, the first in the lowest bits."""

    bits: Const[int]
    places: Const[int]
    words: Const[int]


class Chemistry(NamedTuple):
    """Weights are in units of 2^-48 a step. Id 0 stands for an absent reactant, and `reactions` for none."""

    reactions: int
    weight: Table  # [region, reaction]
    first: Table  # [reaction]: the reactants
    second: Table
    first_lost: Table  # [reaction]: what is consumed, net
    second_lost: Table
    made_start: Table  # [reaction + 1]: a range of `made`
    made: Table
    growth: Table  # [reaction]: the change in occupancy
    # Whether to visit only the reactions whose first reactant is present, through lists in model order.
    linked: Const[bool]
    earliest: Table  # [id]
    following: Table  # [reaction]
    # Whether a site's total comes from the tables below, and not from a walk through the reactions.
    summed: Const[bool]
    single: Table  # [region, id]: id 0 has the reactions of order 0
    # [region, id, id]; or if sparse, [region, entry], where `row` gives an id's range of sorted `partner` entries.
    pair: Table
    pairs: int
    sparse: Const[bool]
    row: Table
    partner: Table
    # [region, id]: the gate of a site that holds just that particle; see _reacting.gate_open.
    lone_gate: Table
    # The largest gates of order 0, 1 and 2.
    gates: tuple[accel.uint64, accel.uint64, accel.uint64]


class Part(NamedTuple):
    """Where the sites that one rank holds lie in the whole lattice, and which of them are no halo."""

    offset: accel.uint32
    # The first of the rank's sites that wraps round to the start of the whole lattice.
    wrap: accel.uint32
    first_own: accel.uint32
    own_sites: accel.uint32


class Law(NamedTuple):
    packing: Packing
    key: Any  # the two words of each round
    replicate: accel.uint32
    ids: int  # the number of species, plus one
    regions: int
    types: Table  # [site]
    size: Table  # [id]
    capacity: Table  # [region]
    sure: Table  # [region]: so many particles fit, whatever their sizes
    hop: Table  # [region, region, id]
    fastest: accel.uint32
    chemistry: Chemistry
    part: Any  # a Part, or () for the whole lattice


class Run(NamedTuple):
    """One replicate, in one step."""

    law: Law
    slots: Array
    # The word at which this replicate starts, in the first of the two buffers.
    start: Any
    step: Any
    tag: Any
    counters: Array


@accel.function
def begin(law: Law, slots: Array, counters: Array, sites: int, member: int, step: Any) -> Any:
    """`counters` has several rows for each member of the batch, so that groups seldom meet in one."""
    row = counters[member, accel.group_id(1) & (counters.shape[1] - 1)]
    tag = (law.replicate + accel.uint32(member)) << 16
    return Run(law, slots, member * sites * law.packing.words, step, tag, row)


@accel.function
def weak(value: Any) -> Any:
    """A number below 2^16 as a weak integer, so that an index made from it is as wide as the launch needs."""
    return int(accel.uint16(value))


@accel.function
def rolled(start: Any, stop: Any) -> Any:
    """A range of a few trips, which it only hurts to unroll."""
    return accel.unroll(range(start, stop), by=1)


@accel.function
def at(table: Table, index: Any) -> Any:
    return table.values[0] if table.same else table.values[index]


@accel.function
def region_of(law: Law, site: Any) -> Any:
    return 0 if law.types.same else law.types.values[site]


@accel.function
def is_own(law: Law, site: Any) -> Any:
    """What happens in a halo is another rank's to count."""
    return accel.uint32(site) - law.part.first_own < law.part.own_sites if len(law.part) else True


@accel.function
def _in_whole(part: Part, site: Any) -> Any:
    return site + part.offset if site < part.wrap else site - part.wrap


@accel.function
def draw(run: Run, site: Any, phase: Any, block: Any = 0) -> Any:
    label = run.tag | accel.uint32(phase << 8 | block)
    index = _in_whole(run.law.part, accel.uint32(site)) if len(run.law.part) else site
    return accel.philox((index, accel.uint32(run.step), accel.uint32(run.step >> 32), label), run.law.key)


@accel.function
def tally(counts: Array, which: Any, number: Any) -> None:
    """Add to a count of 64 bits. Where the device has no such atomics, `counts` holds each as two halves."""
    if counts.dtype == accel.uint64:
        accel.atomic_add(counts, which, accel.uint64(number))
    elif accel.atomic_add(counts, 2 * which, accel.uint32(number)) > ~accel.uint32(number):
        accel.atomic_add(counts, 2 * which + 1, 1)
