"""Lets one plan serve notes that differ only in where they start in a buffer, as those of `history[step] = x` do."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from .._arrays.array import _Facts
from .._arrays.notes import Entry
from .._base import layout
from .._runtime.backend import Buffer
from .._runtime.deferral import Pending
from .expressions import WIDTH


@functools.lru_cache(4096)
def _lowest(facts: _Facts) -> int:
    return layout.reach(facts.shape, facts.strides)[0]


def rebased(entries: Sequence[Entry], buffers: Sequence[Buffer]) -> tuple[tuple[Entry, ...], dict[int, int]]:
    """The notes with their offsets counted from the start of what they use of each buffer, and by slot those starts."""
    starts: dict[int, int] = {}
    for entry in entries:
        for slot, facts, offset in filter(None, entry[2:]):
            if type(buffers[slot]) is not Pending:
                # Each start is aligned as a buffer's is, so the kernels stay the same.
                low, unit = offset + _lowest(facts), max(WIDTH, 16 // facts.dtype.itemsize)
                starts[slot] = min(low - low % unit, starts.get(slot, low))
    moved = ((*e[:2], *[x and (x[0], x[1], x[2] - starts.get(x[0], 0)) for x in e[2:]]) for e in entries)
    return tuple(moved), starts
