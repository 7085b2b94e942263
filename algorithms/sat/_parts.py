"""Formulas as tuples on the host: unit propagation, independent parts, and the truth tables of small ones."""

from __future__ import annotations

import functools
import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# No clause is empty, or has a variable twice.
Clauses = tuple[tuple[int, ...], ...]


class Part(NamedTuple):
    """Clauses that hang together by their variables."""

    clauses: Clauses
    variables: set[int]


def occurrences(clauses: Clauses) -> dict[int, list[int]]:
    """The places of the clauses that hold each literal."""
    places = defaultdict(list)
    for place, clause in enumerate(clauses):
        for literal in clause:
            places[literal].append(place)
    return places


def propagate(
    clauses: Clauses, places: dict[int, list[int]], units: Iterable[int]
) -> tuple[set[int], list[Part]] | None:
    """The literals that these make true, and the parts that are left; or None if a clause becomes false."""
    true, waiting = set[int](), list(units)
    # For each clause, how many literals are not false; or 0 once it is true.
    left = list(map(len, clauses))
    while waiting:
        if (literal := waiting.pop()) in true:
            continue
        true.add(literal)
        for place in places[literal]:
            left[place] = 0
        for place in places[-literal]:
            if left[place] == 1:
                return None
            if left[place] == 2:
                waiting += (other for other in clauses[place] if -other not in true)
            left[place] -= left[place] > 0
        # Only given units can oppose each other without a clause that shows it.
        if -literal in true:
            return None
    return true, _parts(clauses, places, left, true)


def _parts(clauses: Clauses, places: dict[int, list[int]], left: list[int], true: set[int]) -> list[Part]:
    parts = []
    for first in itertools.compress(range(len(clauses)), left):
        members, variables, shortened = [first], set[int](), {}
        for place in members:
            if left[place]:
                clause = clauses[place]
                if left[place] < len(clause):
                    clause = tuple([literal for literal in clause if -literal not in true])
                # This also hides the clause from the outer loop, which reads `left` as it goes.
                shortened[place], left[place] = clause, 0
                for literal in clause:
                    if abs(literal) not in variables:
                        variables.add(abs(literal))
                        members += places[literal]
                        members += places[-literal]
        # In their old order and without repeats, so that a part that turns up again is known.
        parts.append(Part(tuple(dict.fromkeys(map(shortened.__getitem__, sorted(shortened)))), variables))
    return parts


def elimination_order(part: Part, widest: int) -> tuple[list[int], int] | None:
    """The variables by the least-degree rule, and the order's width; or None if that passes `widest`.

    Branching on the last variable first makes the part fall into pieces, some 2**width for each variable.
    """
    if max(map(len, part.clauses)) > widest + 1:
        return None
    neighbours = {variable: set[int]() for variable in part.variables}
    for clause in part.clauses:
        for variable in (members := set(map(abs, clause))):
            neighbours[variable] |= members
    # Degrees up to 2 count as equal, and among equals the one that has waited longest goes first. So a chain is cut
    # in halves, and not from its end.
    heap = sorted((max(len(near), 3), 0, variable) for variable, near in neighbours.items())
    order, width, changed = list[int](), 0, dict.fromkeys(neighbours, 0)
    while heap:
        _, time, variable = heapq.heappop(heap)
        if changed[variable] == time:
            if (width := max(width, len(neighbours[variable]) - 1)) > widest:
                return None
            order.append(variable)
            near = neighbours.pop(variable) - {variable}
            for other in near:
                neighbours[other] |= near
                neighbours[other].remove(variable)
                changed[other] = len(order)
                heapq.heappush(heap, (max(len(neighbours[other]), 3), len(order), other))
    return order, width


@functools.cache
def _columns(count: int) -> list[tuple[int, int]]:
    """For each of so many variables, the rows of a truth table in which it is true, and those in which it is false."""
    rows = (1 << (1 << count)) - 1
    false = [int(("0" * (1 << k) + "1" * (1 << k)) * (1 << count - k - 1), 2) for k in range(count)]
    return [(rows ^ column, column) for column in false]


def truth_table(clauses: Clauses, shown: Sequence[int], hidden: Sequence[int]) -> int:
    """A bit for each assignment of the shown variables that a model extends. The k-th of them is bit k of its place."""
    count, holds = len(shown) + len(hidden), {}
    for variable, (true, false) in zip((*shown, *hidden), _columns(count), strict=True):
        holds[variable], holds[-variable] = true, false
    table = -1
    for clause in clauses:
        rows = 0
        for literal in clause:
            rows |= holds[literal]
        table &= rows
    for k in reversed(range(len(shown), count)):
        table = table >> (1 << k) | table & (1 << (1 << k)) - 1
    return table
