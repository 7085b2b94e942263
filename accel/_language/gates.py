"""The shortest formula in and, or, xor and not for each function of three bits."""

from __future__ import annotations

import functools
import itertools
from typing import Any

# An operand's position, or an operation and its operand formulas.
Formula = int | tuple[Any, ...]


@functools.cache
def formulas() -> dict[int, Formula]:
    found: dict[int, Formula] = {0xF0: 0, 0xCC: 1, 0xAA: 2}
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
