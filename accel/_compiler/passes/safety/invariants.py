"""Guesses at what stays true of a loop's integers, which are weakened until a trip through the loop keeps them all."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ... import ir
from ...polynomials import Polynomial

# From a variable's value, the values that the variables had before the loop, and the trips made so far: what is not
# negative if the guess is right.
Claim = Callable[[Polynomial, dict[ir.Variable, Polynomial], Polynomial], Polynomial]

# How far a variable may move in a trip: not at all, or by a flag, a count of bits, a byte, or a 32-bit number.
_PACES = (0, 1, 2**6, 2**8, 2**16, 2**32)
_FLOORS, _CEILINGS = (1, 0, -1, -(2**31)), (2**31 - 1, 2**32 - 1)
# A variable that doubles would pass each pace in turn, at a trial each.
_MOST_RETREATS = 2
_MOST_COMPARED = 4


@dataclass(eq=False)
class Guess:
    """Claims about a variable, of which each implies the next. The first is the one in force."""

    variable: ir.Variable
    claims: list[Claim]
    retreats: int = 0

    def keep_if(self, holds: Callable[[Claim], bool]) -> bool:
        """Drop the claims that fail. Returns whether the one in force held."""
        before = len(self.claims)
        while self.claims and not holds(self.claims[0]):
            del self.claims[0]
        return len(self.claims) == before

    def retreat(self) -> None:
        self.retreats += 1
        if self.retreats > _MOST_RETREATS:
            del self.claims[:-1]


def _near(start: ir.Variable, sign: int, pace: int) -> Claim:
    return lambda value, first, trips: (first[start] - value) * sign + trips * pace


def _beyond(limit: int, sign: int) -> Claim:
    return lambda value, first, trips: (value - limit) * sign


def guesses(variables: list[ir.Variable], counted: bool) -> Iterator[Guess]:
    for variable in variables:
        yield Guess(variable, [_beyond(limit, 1) for limit in _FLOORS])
        yield Guess(variable, [_beyond(limit, -1) for limit in _CEILINGS])
        for sign in (1, -1):
            # The ends of a binary search stay between where they began.
            for other in variables if len(variables) <= _MOST_COMPARED and not counted else ():
                if other is not variable:
                    yield Guess(variable, [_near(other, sign, 0)])
            yield Guess(variable, [_near(variable, sign, pace) for pace in _PACES[: None if counted else 1]])
