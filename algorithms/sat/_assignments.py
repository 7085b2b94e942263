"""Counts the clauses that assignments make false."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array, xp

from .._devices import power_of_two
from ._engine import Meter
from ._formula import as_formula, encode, flatten

# The most bytes of assignments, and the most threads, in one launch.
_MOST_AT_ONCE = 1 << 26


@accel.kernel
def count_false(codes: Array, starts: Array, total: int, true: Array, counts: Array) -> None:
    row, clause = accel.global_id()
    if clause < total:
        at, end = starts[clause], starts[clause + 1]
        while at < end and true[row, codes[at] ^ 1]:
            at += 1
        if at == end:
            accel.atomic_add(counts, row, 1)


def _literals(batch: Any, variables: int) -> tuple[NDArray[Any], NDArray[Any]]:
    if len(batch) and len(batch[0]) and isinstance(batch[0][0], bool | np.bool_):
        if any(np.shape(row) != (variables,) or np.asarray(row).dtype != np.bool_ for row in batch):
            raise accel.InputError(f"an assignment of booleans needs one for each of the {variables} variables")
        batch = np.where(batch, 1, -1) * np.arange(1, variables + 1)
    literals, starts = flatten(batch, "assignment")
    if (largest := int(np.abs(literals).max(initial=0))) > variables:
        raise accel.InputError(f"an assignment sets variable {largest}, but the formula has only {variables}")
    return literals, starts


def check(formula: Any, assignment: Any, *, backend: Any = None) -> Any:
    """How many clauses have only false literals: an int for one assignment, and an array for a batch of them.

    An assignment is signed literals in any order, among which 0 is ignored; or a boolean for each variable.
    """
    formula, meter = as_formula(formula), Meter(accel.get_backend(backend))
    try:
        is_one = isinstance(assignment[0], numbers.Number | np.bool_) if len(assignment) else np.ndim(assignment) == 1
        literals, starts = _literals([assignment] if is_one else assignment, formula.variables)
    except (TypeError, KeyError):
        raise accel.InputError("an assignment is a list of signed literals, such as [1, -2]") from None
    clauses = meter.upload(formula._codes, formula._starts)
    columns, threads = power_of_two(max(2 * formula.variables + 2, 256)), power_of_two(max(len(formula), 256))
    counts = np.zeros(len(starts) - 1, np.int64)
    rows = max(1, _MOST_AT_ONCE // max(columns, threads))
    for first in range(0, len(counts), rows):
        bounds = starts[first : first + rows + 1]
        lengths, given = np.diff(bounds), literals[bounds[0] : bounds[-1]]
        true = np.zeros((power_of_two(len(lengths)), columns), np.bool_)
        true[np.repeat(np.arange(len(lengths)), lengths), encode(given)] = True
        if np.count_nonzero(true[:, 2::2] | true[:, 3::2]) < np.count_nonzero(given):
            raise accel.InputError("an assignment sets a variable twice; give signed literals, such as [1, -2]")
        found = xp.zeros(len(true), dtype=accel.int32, device=meter.backend)
        count_false.over((len(true), threads))(
            *clauses, len(formula), accel.asarray(true, backend=meter.backend), found
        )
        counts[first : first + rows] = found.to_numpy()[: len(lengths)]
    return int(counts[0]) if is_one else counts
