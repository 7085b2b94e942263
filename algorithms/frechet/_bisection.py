"""Turns a decision procedure into distances, for many pairs at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._curves import Indices, Points

# Takes a limit for each pair. A negative one marks a pair whose answer is not needed.
Decider = Callable[[Points], NDArray[np.bool_]]

_ROUNDINGS = 8
# Fewer pairs than this are not worth preparing anew without those that are done.
_MANY = 32


def limits_for(eps: Points, longest_edge: Any, dtype: Any) -> Points:
    """Squares, widened by what rounding can cost: a distance that equals eps is within it."""
    with np.errstate(over="ignore"):
        wider = eps + _ROUNDINGS * float(np.finfo(dtype).eps) * (eps + longest_edge)
        return np.asarray(np.minimum(wider**2, float(np.finfo(dtype).max) / 4))


def _next_guess(low: Points, high: Points, longest_edge: Points) -> Points:
    """Grows slowly until a guess holds, since decisions cost more as free space grows. Then it bisects."""
    guess = np.maximum(1.5 * low, longest_edge / 64)
    known = np.isfinite(high)
    # A round number near the middle, so that a round distance comes out exactly.
    step = np.ldexp(0.25, np.frexp(high[known] - low[known])[1])
    guess[known] = np.round((low[known] + high[known]) / (2 * step)) * step
    return guess


def least_feasible(
    prepare: Callable[[Indices], Decider], bounds: Points, longest_edge: Points, tolerance: float, dtype: Any
) -> Points:
    """Search upwards from lower bounds, which are tried first. `prepare` makes a decider for some of the pairs."""
    precision = float(np.finfo(dtype).eps)
    floor, tolerance = _ROUNDINGS * precision * longest_edge, max(tolerance / 2, 4 * precision)
    low = np.where(bounds <= floor / 2, 0.0, bounds)
    high, guess = np.full(len(low), np.inf), low.copy()
    taken = np.arange(len(low))
    decide, open_ = prepare(taken), np.ones(len(low), bool)
    while open_.any():
        if len(taken) >= _MANY and 2 * open_.sum() <= len(taken):
            taken = np.flatnonzero(open_)
            decide = prepare(taken)
        holds = np.zeros(len(low), bool)
        holds[taken] = decide(np.where(open_, limits_for(guess, longest_edge, dtype), -1.0)[taken])
        low, high = np.where(open_ & ~holds, guess, low), np.where(open_ & holds, guess, high)
        open_ = high - low > np.maximum(tolerance * low, floor)
        guess = _next_guess(low, high, longest_edge)
    return high
