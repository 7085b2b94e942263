"""Checks on the numbers and names that users give."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Iterable, Iterator
from typing import Any

import accel

from .._checks import number

LARGEST_SIZE = 2**31 - 1


def amount(value: Any, what: str, positive: bool = False) -> float:
    """A finite number that is not negative."""
    return number(value, what, above=0) if positive else number(value, what, least=0)


def three(values: Any, what: str) -> tuple[Any, Any, Any]:
    """One value for each of x, y and z."""
    try:
        x, y, z = [] if isinstance(values, str | dict) else values
    except (TypeError, ValueError):
        raise accel.InputError(f"{what} must be three values, for x, y and z, not {values!r}") from None
    return x, y, z


def unknown(kind: str, name: Any, known: Iterable[str]) -> accel.InputError:
    names = list(known)
    by_lower_case = {each.lower()[:100]: each for each in names}
    if close := difflib.get_close_matches(str(name).lower()[:100], by_lower_case, 1):
        advice = f"did you mean {by_lower_case[close[0]]!r}?"
    elif names:
        advice = f"choose from {', '.join(names[:12])}{', ...' * (len(names) > 12)}"
    else:
        advice = "declare it first"
    return accel.InputError(f"unknown {kind} {name!r}; {advice}")


@contextlib.contextmanager
def about(what: str, line: int | None = None, advice: str = "") -> Iterator[None]:
    """An InputError of the block starts with `what`, and ends with the advice."""
    try:
        yield
    except accel.InputError as error:
        raise accel.InputError(f"{what}: {error.message}{advice}", line=line) from None
