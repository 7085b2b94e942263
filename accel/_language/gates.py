"""The shortest formula in and, or, xor and not for each function of three bits."""

from __future__ import annotations

import functools
import itertools
from typing import Any, NamedTuple

from .helpers import function

# An operand's position alone, or an operation and its operand formulas.
Formula = tuple[Any, ...]


@functools.cache
def _formulas() -> dict[int, Formula]:
    found: dict[int, Formula] = {0xF0: (0,), 0xCC: (1,), 0xAA: (2,)}
    by_cost = [list(found)]
    while len(found) < 256:
        candidates: list[tuple[int, Formula]] = [(table ^ 0xFF, ("not", found[table])) for table in by_cost[-1]]
        for first, second in zip(by_cost, reversed(by_cost), strict=True):
            for a, b in itertools.product(first, second):
                for name, table in (("and", a & b), ("or", a | b), ("xor", a ^ b)):
                    if table not in found:
                        candidates.append((table, (name, found[a], found[b])))
        by_cost.append([])
        for table, formula in candidates:
            if table not in found:
                found[table] = formula
                by_cost[-1].append(table)
    return found


class Truth(NamedTuple):
    """A truth table of eight bits, not all alike."""

    table: int

    @property
    def formula(self) -> Formula:
        return _formulas()[self.table]


@function
def _value(formula: Formula, inputs: Any) -> Any:
    if len(formula) == 1:
        return inputs[formula[0]]
    a = _value(formula[1], inputs)
    if formula[0] == "not":
        return a ^ True if a.dtype.kind == "b" else ~a
    b = _value(formula[2], inputs)
    return a & b if formula[0] == "and" else a | b if formula[0] == "or" else a ^ b


@function
def gate(a: Any, b: Any, c: Any, truth: Truth) -> Any:
    return _value(truth.formula, (a, b, c))
