"""Exact counts, also projected and weighted: the host takes a formula apart, and the device counts the hard parts.

Units are propagated, and the parts that then share no variable are counted apart and multiplied. A part that is neither
tiny nor fit for the device is split on a variable, and both halves are taken apart again. Its count is remembered.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterable
from fractions import Fraction

import numpy as np

from ._engine import Goal
from ._formula import Formula, as_formula
from ._parts import Clauses, Part, elimination_order, occurrences, propagate, truth_table
from ._question import Question
from ._solver import Solver
from ._team import Reason
from ._weights import Cube, Weights, product

# In variables. The host has a truth table's answer, or decides a part, sooner than it could start the device.
_TABLE, _HOST_DECIDES = 16, 40
# With so few literals a variable, a part soon falls into pieces, which the device would not notice.
_SPARSE = 4
# The host follows an elimination order of up to the first width. Up to the second it keeps such a part from the device.
_WIDEST, _NARROW = 28, 14
# Branching on so few weighted variables leaves plain counts for the device.
_FEW_WEIGHTED = 8
# The device lists a part's models if, by a rough guess, it has fewer than 2 to this power.
_LISTED_BITS = 22.0
# In literals: what is remembered, and the work between two looks at the clock.
_MOST_REMEMBERED, _WORK_A_SPELL = 1 << 25, 1 << 15

# It yields the parts whose counts it needs, is sent each count, and returns its own.
_Sum = Generator[Part, int, int]


class _StoppedError(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class _Counter:
    """All ranks make the same choices, since none depends on a clock or a device that they have not compared."""

    def __init__(self, solver: Solver, weights: Weights) -> None:
        self._solver, self._weights = solver, weights
        self._known: dict[Clauses, int] = {}
        # Each variable's place in the elimination order of the whole part that is being counted, if that has one.
        self._rank: dict[int, int] = {}
        self._is_narrow = False
        self._remembered = self._work = 0
        self._listed_bits = _LISTED_BITS

    def count(self, clauses: Clauses, variables: set[int]) -> int:
        """Without recursion, as the splits may lie thousands deep."""
        units = [clause[0] for clause in clauses if len(clause) == 1]
        # No assignment with a literal that weighs nothing matters.
        units += [-literal for literal, weight in self._weights.of.items() if not weight and abs(literal) in variables]
        stack = [(clauses, self._assuming(Part(clauses, variables), occurrences(clauses), units))]
        value: int | None = None
        while True:
            clauses, sum_ = stack[-1]
            try:
                part = next(sum_) if value is None else sum_.send(value)
            except StopIteration as end:
                if len(stack) == 1:
                    return int(end.value)
                stack.pop()
                self._remember(clauses, value := end.value)
            else:
                if (value := self._known.get(part.clauses)) is None:
                    stack.append((part.clauses, self._of_part(part, is_whole=len(stack) == 1)))

    def _remember(self, clauses: Clauses, value: int) -> None:
        self._remembered += 16 + sum(map(len, clauses)) + value.bit_length() // 64
        if self._remembered > _MOST_REMEMBERED:
            self._known, self._remembered = {}, 0
        self._known[clauses] = value

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _WORK_A_SPELL:
            self._work = 0
            if reason := self._solver.reason_to_stop():
                raise _StoppedError(reason)

    def _assuming(self, part: Part, places: dict[int, list[int]], units: Iterable[int]) -> _Sum:
        if (outcome := propagate(part.clauses, places, units)) is None:
            return 0
        true, parts = outcome
        free = part.variables.difference(map(abs, true), *(each.variables for each in parts))
        factors = [self._weights.of_literals(true), self._weights.of_free(free)]
        # A small part may show cheaply that there is no model.
        for each in sorted(parts, key=lambda each: len(each.variables)):
            if not all(factors[-2:]):
                return 0
            factors.append((yield each))
        return product(factors)

    def _of_part(self, part: Part, is_whole: bool) -> _Sum:
        (clauses, variables), weights = part, self._weights
        self._spend(literals := sum(map(len, clauses)))
        shown = sorted(filter(weights.is_shown, variables), key=lambda variable: (variable in weights.of, variable))
        weighted = [variable for variable in shown if variable in weights.of]
        is_plain = len(shown) == len(variables) and not weighted
        if is_whole and is_plain and self._solver.is_told_its_engine:
            return self._on_device(part, Goal.COUNT)
        if len(variables) <= _TABLE:
            return weights.of_table(truth_table(clauses, shown, list(variables.difference(shown))), shown)
        if len(clauses) == 1:
            # One assignment makes it false, unless a hidden variable can make it true.
            false = weights.of_literals(-literal for literal in clauses[0]) if len(shown) == len(variables) else 0
            return weights.of_free(shown) - false
        if is_whole:
            order, width = elimination_order(part, min(_WIDEST, len(variables) // 3)) or ([], _WIDEST)
            self._rank, self._is_narrow = {variable: k for k, variable in enumerate(order)}, width <= _NARROW
        is_dense = not self._is_narrow and literals > _SPARSE * len(variables)
        if is_plain and is_dense:
            return self._on_device(part, Goal.COUNT)
        if len(variables) > _HOST_DECIDES:
            if not shown:
                return self._on_device(part, Goal.ANY)
            if is_dense and (value := self._by_listing(part, shown)) is not None:
                return value
        places = occurrences(clauses)
        # A hidden variable that has only one sign loses nothing by taking it.
        hidden = variables.difference(shown)
        if pure := [literal for each in hidden for literal in (each, -each) if not places[-literal]]:
            return (yield from self._assuming(part, places, pure))
        candidates = weighted if is_dense and 0 < len(weighted) <= _FEW_WEIGHTED else shown or sorted(variables)
        variable = max(candidates, key=self._rank.__getitem__) if self._rank else _busiest(clauses, places, candidates)
        value = yield from self._assuming(part, places, [variable])
        # With nothing shown, one model is enough.
        return value if value and not shown else value + (yield from self._assuming(part, places, [-variable]))

    def _on_device(self, part: Part, goal: Goal) -> int:
        outcome = self._solver.run(_renumbered(part.clauses, sorted(part.variables)), goal)
        if outcome.reason:
            raise _StoppedError(outcome.reason)
        return int(outcome.count or 0) if goal is Goal.COUNT else int(outcome.status == "SAT")

    def _by_listing(self, part: Part, shown: list[int]) -> int | None:
        """None if there are too many models. That also lowers the guess at which the next part is tried."""
        # Were the clauses independent, the models would be 2 to this power.
        bits = len(part.variables) + sum(math.log2(1 - 0.5 ** len(clause)) for clause in part.clauses)
        if bits > self._listed_bits:
            return None
        order = [*shown, *sorted(part.variables.difference(shown))]
        outcome = self._solver.run(_renumbered(part.clauses, order), Goal.COUNT, listing=True)
        if outcome.reason == "pool full":
            self._listed_bits = bits - 4
            return None
        if outcome.reason:
            raise _StoppedError(outcome.reason)
        cubes: set[Cube] = set()
        for nodes in outcome.cubes:
            # A node has a bit for each literal that is false, and variable 0 comes first.
            is_false = np.unpackbits(nodes.astype("<u4").view(np.uint8), axis=1, bitorder="little")
            sides = (np.packbits(is_false[:, k : 2 * len(shown) + 2 : 2], axis=1, bitorder="little") for k in (3, 2))
            true, false = ([int.from_bytes(row.tobytes(), "little") for row in side] for side in sides)
            cubes.update(zip(true, false, strict=True))
        return self._weights.of_cubes(cubes, shown, self._spend)


def _busiest(clauses: Clauses, places: dict[int, list[int]], candidates: list[int]) -> int:
    """The variable that stands in the most clauses. A short clause counts for more, as it is nearly a unit."""
    worth = [3 if len(clause) == 2 else 1 for clause in clauses]
    return max(candidates, key=lambda variable: sum(map(worth.__getitem__, places[variable] + places[-variable])))


def _renumbered(clauses: Clauses, order: list[int]) -> Formula:
    number = {sign * variable: sign * k for k, variable in enumerate(order, 1) for sign in (1, -1)}
    return as_formula([map(number.__getitem__, clause) for clause in clauses])


def count(solver: Solver, formula: Formula, question: Question) -> tuple[int | Fraction | None, Reason | None]:
    """The count, which is a Fraction if there are weights; or else why there is none."""
    solver.prepare(formula, Goal.COUNT, question)
    weights, value = Weights(question), 0
    if not formula._has_empty_clause:
        core, numbers = formula._core
        used, old = set(numbers.tolist()), np.append(0, numbers).astype(np.uint32)
        clauses = Formula(old[core._codes >> 1] << 1 | core._codes & 1, core._starts, formula.variables)
        try:
            value = _Counter(solver, weights).count(tuple(map(tuple, clauses)), used)
        except _StoppedError as stop:
            return None, stop.reason
        if question.shown is not None:
            value *= weights.of_free(question.shown - used)
        else:
            # There may be millions of unused variables, so only those with weights are listed.
            weighted = {literal for literal in weights.of if literal > 0} - used
            value = value * weights.of_free(weighted) << formula.variables - len(used) - len(weighted)
    return value if question.weights is None else value * weights.scale, None
