"""A formula as flat arrays, however it was given."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import accel

from ._question import Question, counting_lines, from_comments

MOST_VARIABLES = 1 << 24
MOST_LITERALS = 1 << 28


def too_many_variables(count: int) -> str:
    return f"{count:,} variables are more than the limit of {MOST_VARIABLES:,}"


def _as_integer(bits: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")


class Formula:
    """Clauses over the variables 1 to `variables`. Iterating gives each clause as a list of signed literals.

    `sat.read` makes these. To give clauses of your own, pass the functions a list of them.
    """

    # The comments that say which count is wanted, and their file. A fault in them matters only to a count.
    _counting_lines: list[tuple[int, bytes, bytes]]
    _file: str | None = None

    def __init__(self, codes: NDArray[np.uint32], starts: NDArray[Any], variables: int) -> None:
        # The code of a literal is twice its variable, plus 1 if it is negated.
        self._codes, self._starts, self._variables = codes, starts.astype(np.int32, copy=False), variables
        self._counting_lines = []

    @property
    def variables(self) -> int:
        """The number of variables, among them any that a header declares and no clause uses."""
        return self._variables

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __iter__(self) -> Iterator[list[int]]:
        literals = decode(self._codes).tolist()
        return (literals[start:end] for start, end in itertools.pairwise(self._starts.tolist()))

    def __repr__(self) -> str:
        return f"<Formula of {self.variables} variables and {len(self)} clauses>"

    @functools.cached_property
    def _question(self) -> Question:
        return from_comments(self._counting_lines, self.variables, self._file)

    @functools.cached_property
    def _longest(self) -> int:
        return int(np.diff(self._starts).max(initial=0))

    @functools.cached_property
    def _has_empty_clause(self) -> bool:
        return bool((self._starts[1:] == self._starts[:-1]).any())

    @functools.cached_property
    def _core(self) -> Core:
        return _simplify(self)

    @functools.cached_property
    def _ends(self) -> tuple[int, int]:
        """A bit for each literal that is the first of its clause, and for each that is the last."""
        bounds = np.zeros(len(self._codes) + 1, np.bool_)
        bounds[self._starts] = True
        return _as_integer(bounds[:-1]), _as_integer(bounds[1:])

    def _is_satisfied_by(self, values: NDArray[np.bool_]) -> bool:
        if self._has_empty_clause or not len(self):
            return not len(self)
        true = np.concatenate([[False, False], np.stack([values, ~values], axis=1).ravel()])
        false, (firsts, lasts) = _as_integer(~true.take(self._codes)), self._ends
        # Adding 1 at a clause's first literal carries to its last only if all before that are false.
        return not ((false & ~lasts) + firsts) & false & lasts


class Core(NamedTuple):
    """What the engines work on. Its variable k is the whole formula's `variables[k - 1]`; the order is the same."""

    formula: Formula
    variables: NDArray[np.intp]


def encode(literals: NDArray[Any]) -> NDArray[np.uint32]:
    return np.abs(literals).astype(np.uint32) << np.uint32(1) | (literals < 0)  # type: ignore[no-any-return]


def decode(codes: NDArray[np.uint32]) -> NDArray[np.int32]:
    variables = (codes >> 1).astype(np.int32)
    return np.where(codes & 1, -variables, variables)


def _simplify(formula: Formula) -> Core:
    """Merge repeated literals, and drop clauses that are always true, and variables that are not used."""
    keys = np.repeat(np.arange(len(formula), dtype=np.int64) << 32, np.diff(formula._starts))
    keys |= formula._codes
    keys.sort(kind="stable")  # They are nearly in order, which this kind makes use of.
    differences = keys[1:] ^ keys[:-1]
    needed = np.ones(len(formula), np.bool_)
    needed[keys[1:][differences == 1] >> 32] = False
    if not (needed.all() and differences.all()):
        keys = keys[needed[keys >> 32] & np.append(True, differences != 0)]
    lengths = np.bincount(keys >> 32, minlength=len(formula))[needed]
    codes = keys.astype(np.uint32)
    used = np.zeros(formula.variables + 1, np.bool_)
    used[codes >> 1] = True
    variables = np.flatnonzero(used)
    if len(variables) < formula.variables:
        codes = np.cumsum(used, dtype=np.uint32)[codes >> 1] << 1 | codes & 1
    return Core(Formula(codes, np.append(0, np.cumsum(lengths)), len(variables)), variables)


def flatten(rows: Any, what: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """The integers of a list of lists, and where each row starts. `what` is the word for a row."""
    try:
        if isinstance(rows, np.ndarray) and rows.ndim == 2:
            items, starts = rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1]
        else:
            rows = list(map(tuple, rows))
            items = np.array(list(itertools.chain.from_iterable(rows)))
            starts = np.cumsum([0, *map(len, rows)])
    except (TypeError, ValueError):
        raise accel.InputError(f"each {what} must be a list of signed integers, such as [1, -2]") from None
    if not items.size:
        return np.zeros(0, np.int64), starts
    if items.ndim != 1 or items.dtype.kind not in "iu":
        raise accel.InputError(f"each {what} must be a list of signed integers, such as [1, -2], of at most 64 bits")
    if (largest := max(int(items.max()), -int(items.min()))) > MOST_VARIABLES:
        raise accel.InputError(too_many_variables(largest))
    return items.astype(np.int64, copy=False), starts


def as_formula(given: Any) -> Formula:
    """From a list of clauses, or from a PySAT CNF, which is known by its attributes."""
    if isinstance(given, Formula):
        return given
    if isinstance(given, str | bytes) or hasattr(given, "__fspath__"):
        raise accel.InputError("a formula is a list of clauses; to read a file, pass sat.read(path)")
    if getattr(given, "atmosts", None) or hasattr(given, "soft"):
        raise accel.InputError("weights and cardinality constraints are not supported; encode them as clauses")
    literals, starts = flatten(given.clauses if hasattr(given, "nv") else given, "clause")
    if len(literals) > MOST_LITERALS:
        raise accel.InputError(f"{len(literals):,} literals are more than the limit of {MOST_LITERALS:,}")
    if not literals.all():
        clause = np.searchsorted(starts, np.argmin(literals != 0), side="right") - 1
        raise accel.InputError(f"the clause at index {clause} holds 0, which is no literal; leave out closing zeros")
    codes = encode(literals)
    variables = max(int(codes.max(initial=0)) >> 1, getattr(given, "nv", 0))
    if variables > MOST_VARIABLES:
        raise accel.InputError(too_many_variables(variables))
    formula = Formula(codes, starts, variables)
    formula._counting_lines = counting_lines("\n".join(["", *getattr(given, "comments", ())]).encode(errors="replace"))
    return formula
