"""A non-totalistic rule as a circuit of three-input gates, whose inputs are the nine cells of a block, row by row.

The first gates find features of the block that no rotation or reflection changes. They leave about a hundred cases of
the 512, for which the rule's own gates are searched. A feature that the rule can do without is left out.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import accel

from ._rules import Rule
from ._synthesis import Gate, evaluate, synthesise

_NW, _N, _NE, _W, _CELL, _E, _SW, _S, _SE = range(9)
_INPUTS, _BLOCKS = 9, 512
_EXACTLY_ONE = 0x16

# Four bits in a ring are one of six kinds: by their number, and for two by whether they lie opposite. The last three
# gates of _KIND tell all six apart, and the last two of _ROUGH_KIND some. An exhaustive search found the tables.
_KIND = ((0x16, 0, 1, 2), (0x6C, 0, 1, 2), (0x7E, 1, 3, 4), (0xDA, 1, 3, 5), (0x1C, 3, 4, 5))
_ROUGH_KIND = ((0x7E, 0, 1, 2), (0x96, 0, 1, 2), (0x7A, 3, 4, 5), (0x9C, 3, 4, 5))

# A rule's own gates settle about so many cases each.
_CASES_A_GATE = 7
_SETS_TRIED, _MOST_GATES = 3, 40


def _features() -> tuple[list[Gate], list[int]]:
    """The gates, and the signals among them that are features."""
    gates: list[Gate] = []

    def add(part: Iterable[Gate], *inputs: int) -> list[int]:
        signals = list(inputs)
        for table, a, b, c in part:
            gates.append((table, signals[a], signals[b], signals[c]))
            signals.append(_INPUTS + len(gates) - 1)
        return signals[len(inputs) :]

    corners, edges = add(_KIND, _NW, _NE, _SE, _SW)[2:], add(_KIND, _N, _E, _S, _W)[2:]
    # How the corners lie among the edges shows in which sides of the block have exactly one live cell.
    rows_and_columns = (_NW, _N, _NE), (_NE, _E, _SE), (_SW, _S, _SE), (_NW, _W, _SW)
    sides = add(_ROUGH_KIND, *add([(_EXACTLY_ONE, *side) for side in rows_and_columns], *range(_INPUTS)))[2:]
    # Only 4n and 4y are still alike. This tells them apart, and is constant on nearly all other blocks.
    last = add(((0x69, 0, 1, 2), (0x01, 5, 3, 4)), _NW, _N, _W, corners[0], sides[0])[1:]
    return gates, [*corners, *edges, *sides, *last]


def _needed(gates: Sequence[Gate], outputs: Iterable[int]) -> list[int]:
    """The gates' signals on which these depend."""
    needed = set(outputs)
    for signal, (_, *operands) in reversed(list(enumerate(gates, _INPUTS))):
        needed.update(operands if signal in needed else ())
    return sorted(needed - set(range(_INPUTS)))


def _pruned(gates: Sequence[Gate]) -> tuple[Gate, ...]:
    kept = _needed(gates, [_INPUTS + len(gates) - 1])
    number = {old: new for new, old in enumerate([*range(_INPUTS), *kept])}
    return tuple((table, number[a], number[b], number[c]) for table, a, b, c in (gates[k - _INPUTS] for k in kept))


def _one_block_of_each_case(values: Sequence[int], alive: int) -> list[int] | None:
    """None if blocks that agree in all these signals can have different fates."""
    cases = [(1 << _BLOCKS) - 1]
    for value in values:
        cases = [part for case in cases for part in (case & value, case & ~value) if part]
    if any(case & alive and case & ~alive for case in cases):
        return None
    return [case.bit_length() - 1 for case in cases]


def _at(blocks: Sequence[int], value: int) -> int:
    return sum((value >> block & 1) << row for row, block in enumerate(blocks))


def circuit(rule: Rule) -> tuple[Gate, ...]:
    """The same on every run and machine."""
    gates, features = _features()
    values = [sum((block >> cell & 1) << block for block in range(_BLOCKS)) for cell in range(_INPUTS)]
    for table, a, b, c in gates:
        values.append(evaluate(table, values[a], values[b], values[c]))
    alive = sum(rule.gives_life(block) << block for block in range(_BLOCKS))

    options = []
    for size in range(2, len(features) + 1):
        for chosen in itertools.combinations(features, size):
            inputs = _CELL, *chosen
            if blocks := _one_block_of_each_case([values[signal] for signal in inputs], alive):
                options.append((len(_needed(gates, chosen)), inputs, blocks))
    options.sort(key=lambda option: option[0] + len(option[2]) / _CASES_A_GATE)

    best: tuple[Gate, ...] = ()
    for rank, (cost, inputs, blocks) in enumerate(options):
        if best and rank >= _SETS_TRIED:
            break
        cases = [_at(blocks, values[signal]) for signal in inputs], _at(blocks, alive), _at(blocks, ~alive)
        if own := synthesise(*cases, max(len(best) - cost - 1, 0) if best else _MOST_GATES):
            number = [*inputs, *range(len(values), len(values) + len(own))]
            best = _pruned(gates + [(truth, number[a], number[b], number[c]) for truth, a, b, c in own])
    if not best:
        raise accel.AccelError(f"no circuit of up to {_MOST_GATES} gates was found for the rule {rule}")
    return best
