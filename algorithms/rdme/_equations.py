"""Reactions as text, such as "2 A + B -> C"."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping

import accel

from ._checks import unknown

_COUNTED = re.compile(r"([1-9][0-9]{0,8})\s*+\*?\s*+([^0-9.\s].*)|([1-9][0-9]{0,8})\s+(.+)")
_NOTHING = ("", "0", "\N{EMPTY SET}")


def parse(equation: str, names: Collection[str]) -> tuple[Counter[str], Counter[str]]:
    """The reactants and the products."""
    if not isinstance(equation, str):
        raise accel.InputError(f"a reaction is text such as 'A + B -> C', not {equation!r}")
    if re.search("<[-=]+>|\N{RIGHTWARDS HARPOON OVER LEFTWARDS HARPOON}", equation):
        raise accel.InputError(f"{equation!r} goes both ways; write two reactions, each with its own rate")
    sides = re.split("->|\N{RIGHTWARDS ARROW}", equation)
    if len(sides) != 2:
        raise accel.InputError(f"the reaction {equation!r} needs one arrow, as in 'A + B -> C'")
    return _side(sides[0].strip(), equation, names), _side(sides[1].strip(), equation, names)


def _term(text: str, names: Collection[str]) -> tuple[str, int]:
    match = None if text in names else _COUNTED.fullmatch(text)
    return (match[2] or match[4], int(match[1] or match[3])) if match else (text, 1)


def _side(text: str, equation: str, names: Collection[str]) -> Counter[str]:
    found: Counter[str] = Counter()
    # A plus between spaces always parts two terms. Any other may belong to a name, as in Ca2+.
    for part in () if text in _NOTHING and text not in names else re.split(r"\s\+\s", text):
        for term in [part] if _term(part.strip(), names)[0] in names else part.split("+"):
            name, count = _term(term.strip(), names)
            if name not in names:
                raise accel.InputError(f"in the reaction {equation!r}: {unknown('species', name, names)}")
            found[name] += count
    return found


def write(reactants: Mapping[str, int], products: Mapping[str, int]) -> str:
    left, right = (
        " + ".join(f"{count} {name}" if count > 1 else name for name, count in side.items())
        for side in (reactants, products)
    )
    return f"{left} -> {right}".strip()
