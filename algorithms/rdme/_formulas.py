"""Formulas in the counts of species and the time. They are plain lists, so that a run's file can keep them as JSON.

A formula is a float, or a list of an operation's name and its operands. Three lists are leaves: ["count", id],
["time"] in seconds, and ["reached", seconds], which is 1 from the first step at or after that time.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel

Formula = Any

MOST_TERMS, _DEEPEST = 10_000, 100
_LEAVES = "count", "time", "reached"


def steps_in(time: float, dt: float) -> int:
    """Enough to reach the time, which rounding may have put just past a whole step."""
    if not time / dt < 2**62:
        raise accel.InputError(f"{time:g} s is too many steps of {dt:g} s")
    return math.ceil(time / dt * (1 - 1e-13))


def step_at(time: float, dt: float) -> int:
    """As `steps_in`, for a time that a run need not reach."""
    return steps_in(min(time, 2**61 * dt), dt)


def _folding(operation: Any, start: float) -> Callable[..., Any]:
    return lambda *values: functools.reduce(operation, values, start)


def _chained(relation: Any) -> Callable[..., Any]:
    return lambda *values: functools.reduce(np.logical_and, map(relation, values, values[1:]), True)


def _piecewise(*parts: Any) -> Any:
    """Values and their conditions in turn, and then perhaps the value otherwise."""
    result = parts[-1] if len(parts) % 2 else math.nan
    for value, condition in reversed(list(zip(parts[::2], parts[1::2], strict=False))):
        result = np.where(condition, value, result)
    return result


# By MathML's name: the function, and its number of operands if that is fixed.
OPERATIONS: dict[str, tuple[Callable[..., Any], int | None]] = {
    "plus": (_folding(np.add, 0.0), None),
    "times": (_folding(np.multiply, 1.0), None),
    "min": (_folding(np.minimum, math.inf), None),
    "max": (_folding(np.maximum, -math.inf), None),
    "and": (_folding(np.logical_and, 1.0), None),
    "or": (_folding(np.logical_or, 0.0), None),
    "xor": (_folding(np.logical_xor, 0.0), None),
    "piecewise": (_piecewise, None),
    "minus": (np.subtract, 2),
    "divide": (np.divide, 2),
    "power": (np.power, 2),
    "rem": (np.fmod, 2),
    "root": (lambda degree, value: np.power(value, np.divide(1, degree)), 2),
    "log": (lambda base, value: np.log10(value) / np.log10(base), 2),
    "ln": (np.log, 1),
    "ceiling": (np.ceil, 1),
    "not": (np.logical_not, 1),
}
OPERATIONS |= {
    name: (getattr(np, name), 1)
    for name in ("abs", "exp", "floor", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan")
}
RELATIONS = {"eq": np.equal, "neq": np.not_equal, "lt": np.less, "gt": np.greater}
RELATIONS |= {"leq": np.less_equal, "geq": np.greater_equal}
OPERATIONS |= {name: (_chained(relation), None) for name, relation in RELATIONS.items()}


def _computed(name: str, operands: list[Any]) -> NDArray[np.float64]:
    with np.errstate(all="ignore"):
        return np.asarray(OPERATIONS[name][0](*operands), np.float64)


def applied(name: str, *operands: Formula) -> Formula:
    """An operation on numbers alone is worked out now."""
    if all(isinstance(each, float) for each in operands):
        return float(_computed(name, list(operands)))
    return [name, *operands]


def evaluate(formula: Formula, leaf: Callable[..., Any]) -> Any:
    """`leaf(name, *operands)` gives a leaf's value, which may be an array."""
    if isinstance(formula, float):
        return formula
    name, *operands = formula
    return leaf(name, *operands) if name in _LEAVES else _computed(name, [evaluate(each, leaf) for each in operands])


def values_at(formula: Formula, steps: Any, dt: float, counts: NDArray[Any]) -> NDArray[np.float64]:
    """`counts` has the species on its last axis, and `steps` broadcasts against the others."""

    def leaf(name: str, operand: Any = None) -> Any:
        if name == "count":
            return counts[..., operand - 1].astype(np.float64)
        return steps * dt if name == "time" else steps >= step_at(operand, dt)

    return np.broadcast_to(evaluate(formula, leaf), counts.shape[:-1]).astype(np.float64)


def checked_terms(formula: Formula, species: int) -> list[Formula]:
    """All parts of a formula that are not numbers. Rules that use one another may multiply out without bound."""
    waiting, terms = [(formula, 0)], list[Formula]()
    while waiting:
        term, depth = waiting.pop()
        if isinstance(term, float):
            continue
        if len(terms) + len(waiting) > MOST_TERMS or depth > _DEEPEST:
            raise accel.InputError(f"the formula is past the limit of {MOST_TERMS:,} terms, nested {_DEEPEST} deep")
        terms.append(term)
        match term:
            case ["count", int(number)] if 1 <= number <= species:
                pass
            case ["reached", float(time)] if time >= 0:
                pass
            case ["time"]:
                pass
            case [str(name), *operands] if name in OPERATIONS and OPERATIONS[name][1] in (None, len(operands)):
                waiting += [(each, depth + 1) for each in operands]
            case _:
                raise accel.InputError(f"{str(term)[:60]} is not a formula")
    return terms
