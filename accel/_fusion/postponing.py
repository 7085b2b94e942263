"""Where to cut the notes, when they must run before the scope ends."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from .._arrays.notes import Entry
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


def postponed(entries: Sequence[Entry], alive: Collection[int], wanted: Collection[int]) -> tuple[list[int], set[int]]:
    """The places of the notes that go on waiting, and the slots to store now.

    A broadcast, such as the differences of all pairs of points, is often still named when a total of it is needed.
    It can wait as long as nothing that it comes from is overwritten.
    """
    assigned = {entry[2][0] for entry in entries if entry[0].kind == "assign"} | {*wanted}
    # For each broadcast, its place in the notes and the size of the largest array that it comes from.
    broadcasts: dict[int, tuple[int, int]] = {}
    results = set()
    for place, (form, slot, *operands) in enumerate(entries):
        if form.kind == "assign":
            continue
        results.add(slot)
        arrays = [each for each in operands if each]
        if arrays and assigned.isdisjoint([slot, *(each[0] for each in arrays)]):
            source = max(
                broadcasts[own][1] if own in broadcasts else math.prod(facts.shape) for own, facts, _ in arrays
            )
            if math.prod(form.shape) > GROWTH * source:
                broadcasts[slot] = place, source
    needed, places = set(alive), []
    for slot, (place, _) in reversed(broadcasts.items()):
        if slot in needed:
            places.insert(0, place)
            needed.update(each[0] for each in entries[place][2:] if each)
    return places, (needed & results) - broadcasts.keys()
