"""A rule as a circuit of three-input gates.

The nine cells round and including a cell add up to `ones + 2 * carry + 2 * twos + 4 * fours`. A circuit takes those
four bits and the cell itself, in that order. That of a non-totalistic rule takes the nine cells instead. Each gate
appends one signal, and the last signal is the next cell.
"""

from __future__ import annotations

import functools

from . import _isotropic
from ._rules import CONWAY, Rule
from ._synthesis import Gate

Circuit = tuple[Gate, ...]

_ONES, _CARRY, _TWOS, _FOURS, _CELL = range(5)
_FIRST_GATE = 5
_CHOOSE = 0xCA  # the second input where the first is set, and else the third
CONWAY_GATES: Circuit = (
    (0x16, _ONES, _CARRY, _FOURS),
    (0xD6, _TWOS, _FOURS, _FIRST_GATE),
    (0x54, _ONES, _CELL, _FIRST_GATE + 1),
)

# Two cells, one above the other, have two rows of their neighbourhoods in common. CONWAY_SHARED turns the low and high
# bits of those two rows' sums into four signals. From these, the third row's low and high bit and the cell itself,
# CONWAY_REST gives each cell. That is six gates a cell instead of seven. A SAT solver found the tables.
CONWAY_SHARED: Circuit = ((0x6C, 0, 1, 2), (0xBE, 1, 3, 4), (0xD6, 3, 4, 5), (0x7C, 0, 2, 5))
CONWAY_REST: Circuit = ((0xBC, 3, 4, 6), (0x92, 1, 2, 5), (0xE4, 2, 6, 8), (0x42, 7, 8, 9))


@functools.cache
def circuit(rule: Rule) -> Circuit:
    """Three gates for Conway's rule, at most seven for any other that is totalistic, and about 30 for the rest."""
    if not rule.is_totalistic:
        return _isotropic.circuit(rule)
    if rule == CONWAY:
        return CONWAY_GATES
    gates: list[Gate] = []

    def signal(gate: Gate) -> int:
        if gate not in gates:
            gates.append(gate)
        return _FIRST_GATE + gates.index(gate)

    def outcome(cell: int, ones: int) -> int:
        counts = rule.survival if cell else rule.birth
        totals = [ones + 2 * (bits >> 2) + 2 * (bits >> 1 & 1) + 4 * (bits & 1) for bits in range(8)]
        return signal(
            (sum((total - cell in counts) << bits for bits, total in enumerate(totals)), _CARRY, _TWOS, _FOURS)
        )

    def choose(selector: int, when_set: int, when_clear: int) -> int:
        return when_set if when_set == when_clear else signal((_CHOOSE, selector, when_set, when_clear))

    choose(_CELL, *(choose(_ONES, outcome(cell, 1), outcome(cell, 0)) for cell in (1, 0)))
    return tuple(gates)
