"""The answer as text: in the SAT competition's form, or as Stamatiou's solver prints it."""

from __future__ import annotations

import decimal
import re

from ._solver import Outcome

_VERDICTS = {"SAT": "SATISFIABLE", "UNSAT": "UNSATISFIABLE", "UNKNOWN": "UNKNOWN"}
# With its "v ", a line has at most 78 columns.
_LINE = re.compile(r"(.{1,76}) ")


def digits(count: int) -> str:
    """`str` refuses more than 4300 digits, and unused variables easily give a count that many."""
    exact = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX)
    doublings = max((count & -count).bit_length() - 1, 0)
    return format(exact.multiply(count >> doublings, exact.power(2, doublings)), "f")


def competition(outcome: Outcome) -> str:
    lines = [f"c no {'answer' if outcome.model is None else 'count'}: {outcome.reason}"] if outcome.reason else []
    lines.append(f"s {_VERDICTS[outcome.status]}")
    if outcome.model is not None:
        lines += ["v " + line for line in _LINE.findall(" ".join(map(str, [*outcome.model, "0 "])))]
    if outcome.count is not None:
        lines.append(f"c s exact arb int {digits(outcome.count)}")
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
