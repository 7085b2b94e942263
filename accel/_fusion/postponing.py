"""Where to cut the notes, when they must run before the scope ends."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from .._arrays.array import _Facts, _facts_of
from .._arrays.notes import Entry, Form, form_of
from .._base import layout
from .._base.dtypes import DType
from .._base.layout import Shape
from .graph import GROWTH, View, assigned_slots, covers, target_of


def end_of_trip(entries: Sequence[Entry]) -> int:
    """How many notes there will be when a loop's trip next ends. Cut there, each run of the loop has the same plan."""
    forms, count = [entry[0] for entry in entries], len(entries)
    for period in range(1, count // 2 + 1):
        start = count // 2 - min(period, count // 4)
        if forms[start] is forms[start + period] and forms[start:-period] == forms[start + period :]:
            while start and forms[start - 1] is forms[start - 1 + period]:
                start -= 1
            return count + (start - count) % period
    return 0


class Cut(NamedTuple):
    """The notes to run now, and those that go on waiting. Each comes with its place in the notes that were cut."""

    now: list[tuple[int, Entry]]
    later: dict[int, Entry]
    # The slots to store.
    results: set[int]
    # The dtypes of new slots, which follow the others.
    added: list[DType]


def _without_repeats(facts: _Facts) -> Shape:
    return View(0, facts.shape, facts.strides).without_repeats.shape


def _broadcasts(entries: Sequence[Entry], alive: Collection[int], changing: Collection[int]) -> set[int]:
    """The slots whose values are much larger than any array that they come from."""
    # For each, its shape and the size of the largest such array.
    shapes: dict[int, Shape] = {}
    sources: dict[int, int] = {}
    for entry in entries:
        (form, _, *operands), slot = entry, target_of(entry)
        sizes = [sources.get(own) or math.prod(_without_repeats(facts)) for own, facts, _ in filter(None, operands)]
        can_wait = slot not in changing and form.kind != "ramp"
        if form.kind == "assign":
            can_wait &= slot in sources and covers(form.shape, operands[0][1].strides, shapes[slot])
        if can_wait and math.prod(form.shape) > GROWTH * (source := max(sizes, default=1)):
            shapes[slot], sources[slot] = form.shape, source
        else:
            sources.pop(slot, None)
    # A named array of one repeated number is most likely about to be filled in.
    return {slot for slot, source in sources.items() if source > 1 or slot not in alive}


def _copied(form: Form, operand: tuple[int, _Facts, int], new: int) -> tuple[Entry, tuple[int, _Facts, int]]:
    """A note that copies an operand to a new slot, and the operand that takes its place."""
    slot, facts, offset = operand
    queue, shape, dtype = id(form.queue), _without_repeats(facts), facts.dtype
    source = slot, _facts_of(queue, shape, facts.strides, dtype), offset
    strides = layout.broadcast_strides(shape, layout.row_strides(shape), facts.shape)
    copy = form_of(form.queue, "copy", None, shape, dtype), new, source
    return copy, (new, _facts_of(queue, facts.shape, strides, dtype), 0)


def cut(entries: Sequence[Entry], slots: int, alive: Collection[int], wanted: Collection[int] | None) -> Cut:
    """With no `wanted` slots, everything runs.

    A broadcast, such as the differences of all pairs of points, is often still named when a total of it is needed.
    It goes on waiting, with a copy of each operand that may be overwritten.
    """
    assigned, changing, broadcasts = assigned_slots(entries), {*(wanted or ())}, set[int]()
    while wanted is not None:
        # An assignment to a broadcast waits with it. Any other is done now, which may leave fewer broadcasts.
        broadcasts = _broadcasts(entries, alive, changing)
        if not (more := assigned - broadcasts - changing):
            break
        changing |= more
    needed, found = set(alive), Cut([], {}, set(), [])
    for place, entry in reversed(list(enumerate(entries))):
        found.now.append((place, entry))
        (form, _, *operands), slot = entry, target_of(entry)
        if slot not in needed:
            continue
        if slot not in broadcasts:
            found.results.update([slot] if form.kind != "assign" else [])
            continue
        for k, operand in enumerate(operands):
            if operand and operand[0] in changing:
                copy, operands[k] = _copied(form, operand, slots + len(found.added))
                found.now.append((place, copy))
                found.results.add(target_of(copy))
                found.added.append(operand[1].dtype)
            elif operand:
                needed.add(operand[0])
        found.later[place] = form, slot, *operands
    found.now.reverse()
    return found
