"""Checks on the numbers and names that users give."""

from __future__ import annotations

import difflib
import numbers
import operator
import sys
from collections.abc import Iterable
from typing import Any

import accel

LARGEST_SIZE = 2**31 - 1


def whole(value: Any, what: str, least: int = 0, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        limits = f"at least {least}" if most == 2**63 - 1 else f"from {least} to {most}"
        raise accel.InputError(f"{what} must be a whole number, {limits}, not {value!r}")
    return operator.index(value)


def amount(value: Any, what: str, positive: bool = False) -> float:
    """A finite number that is not negative."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not 0 <= value <= sys.float_info.max:
        raise accel.InputError(
            f"{what} must be a finite number, {'above' if positive else 'at least'} 0, not {value!r}"
        )
    if positive and not value:
        raise accel.InputError(f"{what} must be above 0")
    return float(value)


def three(values: Any, what: str) -> tuple[Any, Any, Any]:
    """One value for each of x, y and z."""
    try:
        x, y, z = [] if isinstance(values, str | dict) else values
    except (TypeError, ValueError):
        raise accel.InputError(f"{what} must be three values, for x, y and z, not {values!r}") from None
    return x, y, z


def unknown(kind: str, name: Any, known: Iterable[str]) -> accel.InputError:
    names = list(known)
    by_lower_case = {each.lower(): each for each in names}
    if close := difflib.get_close_matches(str(name).lower(), by_lower_case, 1):
        advice = f"did you mean {by_lower_case[close[0]]!r}?"
    elif names:
        advice = f"choose from {', '.join(names[:12])}{', ...' * (len(names) > 12)}"
    else:
        advice = "declare it first"
    return accel.InputError(f"unknown {kind} {name!r}; {advice}")
