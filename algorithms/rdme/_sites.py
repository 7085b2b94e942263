"""Reading and writing the packed slots of one site."""

from __future__ import annotations

from typing import Any, NamedTuple

import accel
from accel import Array

from ._law import Packing, Run, at, rolled


class Site(NamedTuple):
    index: Any
    # Its first word in the slots.
    start: Any
    held: Any
    # The id of its only particle if the slots do not have that, and else 0.
    lone: Any
    # Its words, if the thread keeps them in registers.
    words: Any = ()


class Cell(NamedTuple):
    """The ids of one site, unpacked: slot k is `ids[first + k]`. If they are bytes, the empty slots are 0."""

    ids: Array
    first: Any


@accel.function
def new_cell(packing: Packing) -> Any:
    return Cell(accel.private(packing.places, accel.int32), 0)


@accel.function
def get(cell: Cell, slot: Any) -> Any:
    return cell.ids[cell.first + slot]


@accel.function
def put(cell: Cell, slot: Any, species: Any) -> None:
    cell.ids[cell.first + slot] = species


@accel.function
def word_at(cell: Cell, slot: Any) -> Any:
    """The word that starts at a slot, if the ids are as wide as those of the lattice."""
    if cell.ids.dtype != accel.uint8:
        return accel.uint32(get(cell, slot))
    a, b, c, d = accel.load(cell.ids, cell.first + slot, 4)
    return accel.uint32(a) | accel.uint32(b) << 8 | accel.uint32(c) << 16 | accel.uint32(d) << 24


@accel.function
def not_zero(bits: int, word: Any) -> Any:
    """The top bit of each part of a word that is not zero."""
    rest = 0x7F7F7F7F if bits == 8 else 0x7FFF7FFF
    return ((word & rest) + rest | word) & ~rest


@accel.function
def count_two(cell: Cell, held: Any, first: Any, second: Any) -> Any:
    """How many there are of each of two ids."""
    firsts = seconds = 0
    if cell.ids.dtype == accel.uint8:
        for block in rolled(0, held + 3 >> 2):
            word = word_at(cell, 4 * block)
            firsts += 4 - accel.popcount(not_zero(8, word ^ accel.uint32(first) * 0x01010101))
            seconds += 4 - accel.popcount(not_zero(8, word ^ accel.uint32(second) * 0x01010101))
    else:
        for slot in rolled(0, held):
            firsts += get(cell, slot) == first
            seconds += get(cell, slot) == second
    return firsts, seconds


@accel.function
def start_of(run: Run, side: Any, site: Any) -> Any:
    return side * (len(run.slots) >> 1) + run.start + site * run.law.packing.words


@accel.function
def count_in(packing: Packing, words: Any) -> Any:
    """The particles in some adjacent words of a site."""
    last, whole = words[0], 0
    for k in accel.unroll(range(1, len(words))):
        last, whole = (words[k], k) if words[k] else (last, whole)
    return 4 * whole + 4 - (accel.leading_zeros(last) >> 3) if packing.bits == 8 else whole + (last != 0)


@accel.function
def count_held(packing: Packing, slots: Array, start: Any) -> Any:
    width = min(packing.words, 4)
    held = 0
    for first in range(0, packing.words, width):
        held = first * (32 // packing.bits) + count_in(packing, accel.load(slots, start + first, width))
        if held < (first + width) * (32 // packing.bits):
            break
    return held


@accel.function
def stored(run: Run, side: Any, index: Any) -> Any:
    start = start_of(run, side, index)
    return Site(index, start, count_held(run.law.packing, run.slots, start), 0)


@accel.function
def id_in(packing: Packing, slots: Array, start: Any, slot: Any) -> Any:
    if packing.bits == 8:
        return accel.int32(slots[start + (slot >> 2)] >> 8 * (slot & 3) & 255)
    return accel.int32(slots[start + slot])


@accel.function
def particle(run: Run, site: Site, slot: Any) -> Any:
    return site.lone if site.lone else id_in(run.law.packing, run.slots, site.start, slot)


@accel.function
def four_particles(run: Run, site: Site, block: Any) -> Any:
    """The ids in the four slots from `4 * block` on."""
    if run.law.packing.bits == 8:
        if len(site.words):
            word = site.words[block]
        else:
            word = accel.uint32(site.lone) if site.lone else run.slots[site.start + block]
        return [accel.int32(word >> 8 * k & 255) for k in range(4)]
    words = accel.vec(accel.uint32(k == 0) * accel.uint32(site.lone) for k in range(4))
    if not site.lone:
        words = accel.load(run.slots, site.start + 4 * block, 4)
    return [accel.int32(word) for word in words]


@accel.function
def as_mask(packing: Packing, bits: Any) -> Any:
    """A set of slots has a bit for each."""
    return accel.uint32(bits) if packing.places < 32 else accel.uint64(bits)


@accel.function
def first_slots(packing: Packing, count: Any) -> Any:
    if packing.places == 64:
        return (accel.uint64(1) << (count >> 1) << (count + 1 >> 1)) - 1
    return (as_mask(packing, 1) << count) - 1


@accel.function
def bulk(run: Run, site: Site, which: Any) -> Any:
    """The sum of the sizes in some slots. It is below 2^31, like any capacity."""
    total = accel.uint32(0)
    while which:
        total += at(run.law.size, particle(run, site, accel.trailing_zeros(which)))
        which &= which - 1
    return total


@accel.function
def unpack(packing: Packing, slots: Array, start: Any, cell: Cell, held: Any) -> None:
    for slot in rolled(0, held):
        put(cell, slot, id_in(packing, slots, start, slot))


@accel.function
def pack(packing: Packing, slots: Array, start: Any, cell: Cell, held: Any) -> None:
    """Write a whole site from the first `held` ids of `cell`."""
    width, per_word = min(packing.words, 4), 32 // packing.bits
    for first in range(0, packing.words, width):
        words = accel.private(width, accel.uint32)
        for k in accel.unroll(range(width)):
            words[k] = 0
            if (first + k) * per_word < held:
                for part in accel.unroll(range(per_word)):
                    slot = (first + k) * per_word + part
                    words[k] |= accel.uint32(get(cell, slot) if slot < held else 0) << packing.bits * part
        accel.store(slots, start + first, [words[k] for k in range(width)])
