"""Where to cut the notes, when they must run before the scope ends."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from .._arrays.notes import Entry, form_of
from .._base.dtypes import DType
from .storing import GROWTH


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


def _broadcasts(entries: Sequence[Entry], changing: Collection[int]) -> dict[int, int]:
    """By slot, the places of the notes whose results are much larger than any array that they come from."""
    places: dict[int, int] = {}
    sources: dict[int, int] = {}
    for place, (form, slot, *operands) in enumerate(entries):
        sizes = [sources.get(own, math.prod(facts.shape)) for own, facts, _ in filter(None, operands)]
        if sizes and form.kind != "assign" and slot not in changing and math.prod(form.shape) > GROWTH * max(sizes):
            places[slot], sources[slot] = place, max(sizes)
    return places


def cut(entries: Sequence[Entry], slots: int, alive: Collection[int], wanted: Collection[int] | None) -> Cut:
    """With no `wanted` slots, everything runs.

    A broadcast, such as the differences of all pairs of points, is often still named when a total of it is needed.
    It goes on waiting, with a copy of each operand that may be overwritten.
    """
    changing = {entry[2][0] for entry in entries if entry[0].kind == "assign"} | {*(wanted or ())}
    broadcasts = {} if wanted is None else _broadcasts(entries, changing)
    needed, found = set(alive), Cut([], {}, set(), [])
    for place, entry in reversed(list(enumerate(entries))):
        found.now.append((place, entry))
        form, slot, *operands = entry
        if form.kind == "assign" or slot not in needed:
            continue
        if slot not in broadcasts:
            found.results.add(slot)
            continue
        for k, operand in enumerate(operands):
            if operand and operand[0] in changing:
                copy, new = (
                    form_of(form.queue, "copy", None, operand[1].shape, operand[1].dtype),
                    slots + len(found.added),
                )
                found.now.append((place, (copy, new, operand)))
                found.results.add(new)
                found.added.append(copy.dtype)
                operands[k] = new, copy.facts, 0
            elif operand:
                needed.add(operand[0])
        found.later[place] = form, slot, *operands
    found.now.reverse()
    return found
