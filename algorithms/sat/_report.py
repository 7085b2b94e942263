"""The answer as text: in the SAT competition's form, or as Stamatiou's solver prints it."""

from __future__ import annotations

import decimal
import re
from decimal import Decimal
from fractions import Fraction

from ._question import Question
from ._solver import Outcome

_VERDICTS = {"SAT": "SATISFIABLE", "UNSAT": "UNSATISFIABLE", "UNKNOWN": "UNKNOWN"}
# With its "v ", a line has at most 78 columns.
_LINE = re.compile(r"(.{1,76}) ")
_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX)
# As many digits as tell two floats apart, with a far wider range.
_ROUNDED = decimal.Context(prec=17, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)


def _as_decimal(count: int) -> Decimal:
    """`str` refuses more than 4300 digits, and unused variables easily give a count that many."""
    doublings = max((count & -count).bit_length() - 1, 0)
    return _EXACT.multiply(count >> doublings, _EXACT.power(2, doublings))


def digits(count: int | Fraction) -> str:
    """Exactly: an integer, or a Fraction as 1/4."""
    parts = [count] if isinstance(count, int) else count.as_integer_ratio()
    return "/".join(format(_as_decimal(part), "f") for part in parts)


def rounded(count: int | Fraction) -> Decimal:
    return _ROUNDED.divide(*map(_as_decimal, count.as_integer_ratio()))


def _count_lines(count: int | Fraction, question: Question) -> list[str]:
    """A formula that says which count it wants gets all the lines of the model counting competition."""
    lines = []
    if question.is_stated:
        logarithm = f"{float(_ROUNDED.log10(rounded(count).copy_abs())):.15g}"
        lines += [f"c s type {question.kind}", f"c s {'neg' * (count < 0)}log10-estimate {logarithm}"]
    if isinstance(count, int):
        return [*lines, f"c s exact arb int {digits(count)}"]
    return [*lines, f"c o as a decimal {rounded(count):g}", f"c s exact arb frac {digits(count)}"]


def competition(outcome: Outcome, question: Question) -> str:
    lines = [f"c no {'answer' if outcome.model is None else 'count'}: {outcome.reason}"] if outcome.reason else []
    lines.append(f"s {_VERDICTS[outcome.status]}")
    if outcome.model is not None:
        lines += ["v " + line for line in _LINE.findall(" ".join(map(str, [*outcome.model, "0 "])))]
    if outcome.count is not None:
        lines += _count_lines(outcome.count, question)
    return "\n".join(lines)


def classic(outcome: Outcome) -> str:
    if outcome.model is not None:
        values = "".join(f"P{abs(literal)}={'true' if literal > 0 else 'false'}  " for literal in outcome.model)
        lines = ["Solution found with depth-first!", "Solution vector propositions values:", values]
        lines += [f"No count: {outcome.reason}."] if outcome.reason else []
    elif outcome.reason:
        lines = [f"UNKNOWN. No answer: {outcome.reason}."]
    else:
        lines = ["NO SOLUTION EXISTS. Proved by depth-first!"]
    if outcome.count is not None:
        lines.append(f"Solutions = {digits(outcome.count)}")
    return "\n".join(lines)
