"""The Python interface to solving and counting."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import accel

from . import _counting
from ._engine import Goal
from ._formula import as_formula
from ._question import checked_shown, checked_weights
from ._solver import Solver, Status


@dataclass(frozen=True)
class Result:
    """`status` is "SAT", "UNSAT" or "UNKNOWN". If it is "SAT", `model` has a signed literal for each variable.

    `engine` is the one that answered: "search", "enumerate", "walk" or "cadical"; or None if none was needed or did.
    """

    status: Status
    model: list[int] | None = None
    engine: str | None = field(default=None, compare=False, repr=False)


class _TimeLimitError(accel.AccelError, TimeoutError):
    pass


def solve(
    formula: Any,
    *,
    first: bool = False,
    timeout: float | None = None,
    engine: str = "auto",
    backend: Any = None,
    comm: Any = None,
) -> Result:
    """Decide a formula. With `first`, the model is the greatest as a string of bits that starts with variable 1.

    A formula is a list of clauses of signed literals, a PySAT `CNF`, or what `read` returns. After `timeout` seconds
    the status is "UNKNOWN". `engine` is "auto", "search", "enumerate", or "walk", which can only find models. If
    PySAT is installed, "auto" also runs CaDiCaL on the host, and takes the first answer. With `comm`, an mpi4py
    communicator, the ranks share the search: all give the same formula, and all get the result.
    """
    solver = Solver(backend, engine, timeout, comm=comm)
    outcome = solver.run(as_formula(formula), Goal.FIRST if first else Goal.ANY)
    return Result(outcome.status, outcome.model, None if outcome.reason else solver.engine)


def count(
    formula: Any,
    *,
    show: Iterable[int] | None = None,
    weights: Mapping[int, Any] | None = None,
    timeout: float | None = None,
    engine: str = "auto",
    backend: Any = None,
    comm: Any = None,
) -> int | Fraction:
    """The exact number of models. Raises TimeoutError or MemoryError if it cannot finish.

    With `show`, it counts the assignments of those variables that some model extends. With `weights`, which maps
    literals to numbers, each counts as the product of its literals' weights, and the result is a Fraction. By default
    both are what the formula's comments say. The other arguments are those of `solve`.
    """
    solver, formula = Solver(backend, engine, timeout, comm=comm), as_formula(formula)
    question = formula._question
    if show is not None:
        question = question._replace(shown=checked_shown(show, formula.variables))
    if weights is not None:
        question = question._replace(weights=checked_weights(weights, formula.variables))
    value, reason = _counting.count(solver, formula, question)
    if reason == "time limit":
        raise _TimeLimitError(f"the models were not all counted within {timeout} seconds")
    if value is None:
        raise accel.OutOfMemoryError("the open nodes of the search do not fit in the device's memory")
    return value
