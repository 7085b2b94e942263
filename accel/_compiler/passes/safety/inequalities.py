"""Shows that a polynomial is not negative, from the facts that hold at one place in a kernel.

Each fact bounds its newest symbol by older ones. The search replaces the goal's newest symbol by one of its bounds, as
Fourier-Motzkin elimination does, until only numbers that the host knows are left. If the result is true of the
launches at hand, it becomes an assumption, which each later launch is tested for.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from ... import ir
from ...assumptions import Assumptions, Formula
from ...polynomials import Interval, Polynomial

# A search gives up after so many steps, which costs a check but never a wrong answer.
_MOST_STEPS = 120
# And these are spent on looking for a proof that assumes nothing, when there is one that does.
_STEPS_TO_DO_WITHOUT = 30
_ONE = Polynomial.of(1)
_HOST = "host"

# Something known, and the key under which it is found.
Fact = tuple[Hashable, Any]
# The assumptions on which a proof rests, or None if there is no proof.
Needs = list[Polynomial] | None


class Bound(NamedTuple):
    """What `scale` times a symbol is at least or at most. The scale is positive."""

    scale: Polynomial
    limit: Polynomial


class Case(NamedTuple):
    """One of the values that meet in a variable or a choice, and what is known if it is the one."""

    value: Any
    facts: Sequence[Fact]


class Solver:
    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions
        self._intervals: dict[int, Interval] = {}
        self._cases: dict[int, Sequence[Case]] = {}
        self._numbers = itertools.count()
        # The facts in the order learnt, so that those of a branch can be taken back.
        self._trail: list[Fact] = []
        self._known: dict[Hashable, list[Any]] = defaultdict(list)
        self._steps, self._may_assume = 0, True
        self._near_miss: Polynomial | None = None
        # Whether the assumptions of proofs are kept. A trial run of a loop leaves none.
        self.binding = True

    # Symbols

    def symbol(self, interval: Interval, cases: Sequence[Case] = ()) -> Polynomial:
        number = next(self._numbers)
        self._intervals[number], self._cases[number] = interval, cases
        return Polynomial({(number,): 1})

    def host_symbol(self, meaning: ir.Input | Formula, interval: Interval) -> Polynomial:
        self._intervals[number := self.assumptions.new_symbol(meaning)] = interval
        return Polynomial({(number,): 1})

    def restrict(self, symbol: Polynomial, interval: Interval) -> None:
        """Assume that a symbol of the host's lies in an interval, if it does."""
        sides = symbol - interval[0], -symbol + interval[1]
        if all(map(self.assumptions.is_witnessed, sides)):
            self._intervals[symbol.newest] = interval
            for side in sides:
                self.assumptions.need(side)

    def interval(self, value: Polynomial) -> Interval:
        """Where it lies, whatever the facts."""
        return value.interval(self._intervals)

    @staticmethod
    def on_host(*values: Polynomial) -> bool:
        return all(value.constant is not None or value.newest < 0 for value in values)

    # Facts

    def mark(self) -> int:
        return len(self._trail)

    def since(self, mark: int) -> list[Fact]:
        return self._trail[mark:]

    def forget(self, mark: int) -> list[Fact]:
        """Take back the facts that came after a mark, and return them."""
        facts, self._trail[mark:] = self._trail[mark:], []
        for key, _ in facts:
            self._known[key].pop()
        return facts

    def learn(self, *facts: Fact) -> None:
        self._trail += facts
        for key, item in facts:
            self._known[key].append(item)

    def recall(self, key: Hashable) -> Any:
        found = self._known.get(key)
        return found[-1] if found else None

    def bound(self, symbol: Polynomial, low: Any = None, high: Any = None, scale: Polynomial = _ONE) -> None:
        """Learn where a new symbol, times a positive scale, lies."""
        for is_upper, limit in enumerate((low, high)):
            if limit is not None:
                self.learn(((symbol.newest, bool(is_upper)), Bound(scale, Polynomial.of(limit))))

    def assume(self, fact: Polynomial, depth: int = 2) -> None:
        """Learn that a polynomial is not negative, and a little of what follows for older symbols."""
        if fact.constant is not None or self.interval(fact)[0] >= 0:
            return
        symbol, factor, rest = (fact := fact.divided(fact.stride)).split()
        if symbol < 0:
            self.learn((_HOST, fact))
        elif coefficient := factor.constant:
            is_upper = coefficient < 0
            self.learn(((symbol, is_upper), Bound(factor * (-1) ** is_upper, rest if is_upper else -rest)))
            for scale, limit in itertools.islice(self._bounds(symbol, not is_upper), 3 if depth else 0):
                self.assume(factor * limit + scale * rest, depth - 1)

    def _bounds(self, symbol: int, upper: bool) -> Iterator[Bound]:
        """The latest first, since a guard says more than a definition."""
        yield from self._known.get((symbol, upper), ())[::-1]
        yield Bound(_ONE, Polynomial.of(self._intervals[symbol][upper]))

    # Proofs

    def shows(self, *goals: Polynomial, matters: bool = False) -> bool:
        """Whether none of these is negative. If that `matters` to speed, a condition that would do is noted."""
        needs: list[Polynomial] = []
        misses: list[Polynomial] = []
        for goal in goals:
            if (found := self._prove(goal)) is not None:
                needs += found
            elif matters and self._near_miss:
                misses.append(self._near_miss)
            else:
                return False
        for condition in misses[:1] if self.binding else ():
            self.assumptions.miss(condition)
        for condition in needs if self.binding and not misses else ():
            self.assumptions.need(condition)
        return not misses

    def shows_by_sizes(self, goal: Polynomial) -> bool:
        """As `shows`, for a goal that is not worth an assumption about an argument."""
        needs = self._prove(goal)
        if needs is None or not all(map(self.assumptions.is_about_sizes, needs)):
            return False
        for condition in needs:
            self.assumptions.need(condition)
        return True

    def asks(self, goal: Polynomial) -> tuple[list[Polynomial], Polynomial | None]:
        """What a proof would assume; or else a condition that would do, but is false. Neither is noted."""
        found = self._prove(goal)
        return found or [], self._near_miss if found is None else None

    def within(self, value: Polynomial, low: Any, high: Any, matters: bool = False) -> bool:
        return self.shows(-value + high, value - low, matters=matters)

    def fits(self, value: Polynomial, limits: Interval) -> bool:
        """Whether it lies within the limits of a type.

        Many integers differ only by a small constant, so the first of them is tried with room to spare for the others.
        """
        low, high = self.interval(value)
        if limits[0] <= low and high <= limits[1]:
            return True
        room, varying = limits[1] >> 10, value - value.offset
        if limits[0] and abs(value.offset) <= room:
            if (has_room := self.recall(key := (varying.key, limits))) is None:
                has_room = self.within(varying, limits[0] + room, limits[1] - room)
                self.learn((key, has_room))
            if has_room:
                return True
        return self.within(value, *limits, matters=True)

    def _prove(self, goal: Polynomial) -> Needs:
        self._steps, self._may_assume, self._near_miss = _MOST_STEPS, True, None
        found = self._search(goal)
        # An assumption that a launch could break would have it compiled again. One that a size is not huge will hold.
        if found and self.binding and not all(c.offset > 2**30 or self.assumptions.has(c) for c in found):
            self._steps, self._may_assume = _STEPS_TO_DO_WITHOUT, False
            return found if self._search(goal) is None else []
        return found

    def _search(self, goal: Polynomial) -> Needs:
        low, high = self.interval(goal)
        self._steps -= low < 0
        if low >= 0 or high < 0 or self._steps < 0:
            return [] if low >= 0 else None
        # Among integers, `240 - 16 * t` and `255 - 16 * t` are both not negative exactly if `15 - t` is.
        symbol, factor, rest = (goal := goal.divided(goal.stride)).split()
        if symbol < 0:
            return self._ask_host(goal)
        found = self._by_bounds(symbol, factor, rest)
        return self._by_cases(symbol, factor, rest) if found is None and self._cases[symbol] else found

    def _ask_host(self, goal: Polynomial) -> Needs:
        if any(self.interval(goal - fact)[0] >= 0 for fact in self._known.get(_HOST, ())):
            return []
        # `x[i] + step` fits its type if step is 0, but such a proof would be void at the next step.
        if goal.terms == {(goal.newest,): -1} and self.assumptions.is_zero(goal.newest):
            return None
        if self.assumptions.is_witnessed(goal):
            return [goal] if self._may_assume else None
        self._near_miss = self._near_miss or goal
        return None

    def _by_bounds(self, symbol: int, factor: Polynomial, rest: Polynomial) -> Needs:
        """`factor * symbol + rest` is least at one end of the symbol's range, and the factor's sign says which."""
        if constant := factor.constant:
            return self._at_end(symbol, constant < 0, factor, rest)
        ends: Sequence[bool] = (False, True)
        needs: list[Polynomial] = []
        for upper in ends:
            if (sign := self._search(-factor if upper else factor)) is not None:
                ends, needs = (upper,), sign
                break
        for upper in ends:
            if (found := self._at_end(symbol, upper, factor, rest)) is None:
                return None
            needs += found
        return needs

    def _at_end(self, symbol: int, upper: bool, factor: Polynomial, rest: Polynomial) -> Needs:
        for scale, limit in self._bounds(symbol, upper):
            if scale.constant == 1:
                goal = factor * limit + rest
            elif factor.terms in (scale.terms, (-scale).terms):
                goal = (limit if factor.terms == scale.terms else -limit) + rest
            else:
                # An integer that is over -1 is not negative.
                goal = factor * limit + scale * (rest + 1) - 1
            if (found := self._search(goal)) is not None:
                return found
            if self._steps < 0:
                break
        return None

    def _by_cases(self, symbol: int, factor: Polynomial, rest: Polynomial) -> Needs:
        needs: list[Polynomial] = []
        for value, facts in self._cases[symbol]:
            mark = self.mark()
            self.learn(*facts)
            found = self._search(factor * value + rest)
            self.forget(mark)
            if found is None:
                return None
            needs += found
        return needs
