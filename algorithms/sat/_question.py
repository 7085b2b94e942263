"""Which count a formula asks for: over which variables, and with which weights."""

from __future__ import annotations

import numbers
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import accel

from .._checks import whole

# The model counting competition's lines, ApproxMC's sampling set, and miniC2D's weights. Each follows a line break.
_LINE = re.compile(
    rb"\n[ \t]*+c[ \t]*+(p[ \t]+(?:show|weight)\b|t(?=[ \t]+[pwa]*mc\b)|(?:ind|weights)(?=[ \t]+[-+.0-9]))([^\n]*+)",
    re.IGNORECASE,
)
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
# The limits keep an exact weight to a few thousand bits.
_WEIGHT = re.compile(r"[-+]?(?:[0-9]+/0*[1-9][0-9]*|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?0*[0-9]{1,3})?)")
_LONGEST_WEIGHT = 1000
_KINDS = {"mc": "mc", "wmc": "wmc", "pmc": "pmc", "pwmc": "pwmc", "wpmc": "pwmc"}


class Question(NamedTuple):
    """The sum, over the assignments of the `shown` variables that some model extends, of their literals' product.

    With None for `shown`, all variables are. `weights` has both literals of a variable, or neither if they weigh 1.
    """

    shown: frozenset[int] | None = None
    weights: Mapping[int, Fraction] | None = None
    # Whether the source says anything of counting.
    is_stated: bool = False

    @property
    def kind(self) -> str:
        """The competition's name."""
        return "p" * (self.shown is not None) + "w" * (self.weights is not None) + "mc"


def _check_literal(literal: int, variables: int, signed: bool) -> int:
    if not 0 < (abs(literal) if signed else literal) <= variables:
        raise accel.InputError(f"{literal} is no {'literal' if signed else 'variable'} of a formula of {variables}")
    return literal


def _opposite_weight(literal: int, weight: Fraction) -> Fraction:
    if not 0 < weight < 1:
        raise accel.InputError(f"{literal} has a weight that is not between 0 and 1, so {-literal} needs one too")
    return 1 - weight


def _parse_weight(word: str) -> Fraction:
    if len(word) > _LONGEST_WEIGHT or not _WEIGHT.fullmatch(word):
        problem = "complex weights are not supported" if word[-1:] in ("i", "j") else "write it as 0.25, 2.5e-1 or 1/4"
        limits = f"a weight of up to {_LONGEST_WEIGHT:,} characters, with an exponent of up to 3 digits"
        raise accel.InputError(f"{word[:30]!r} is not {limits}; {problem}")
    return Fraction(word)


def _parse_literal(word: str, variables: int, signed: bool) -> int:
    if not _INTEGER.fullmatch(word):
        raise accel.InputError(f"{word[:30]!r} is not an integer")
    return _check_literal(int(word), variables, signed)


class _Comments:
    def __init__(self, variables: int) -> None:
        self._variables = variables
        self.kind: str | None = None
        self.shown: set[int] | None = None
        self.weights: dict[int, Fraction] = {}

    def take(self, keyword: str, words: list[str]) -> None:
        if keyword == "t":
            if (kind := _KINDS.get(words[0].lower())) is None:
                raise accel.InputError(f"a count of the type {words[0][:30]!r} is not supported")
            if self.kind not in (None, kind):
                raise accel.InputError(f"the type of the count is {kind} here, but was {self.kind}")
            self.kind = kind
        elif keyword == "weights":
            if len(words) != 2 * self._variables:
                raise accel.InputError(f"`c weights` needs two for each of {self._variables} variables")
            for place, word in enumerate(words):
                self._weigh((place // 2 + 1) * (-1) ** place, word)
        elif keyword == "weight":
            if words[2:] not in ([], ["0"]) or len(words) < 2:
                raise accel.InputError("expected `c p weight <literal> <weight> 0`, with a weight that is real")
            self._weigh(_parse_literal(words[0], self._variables, signed=True), words[1])
        else:
            self.shown = self.shown or set()
            listed = words[:-1] if words[-1:] == ["0"] else words
            self.shown.update(_parse_literal(word, self._variables, signed=False) for word in listed)

    def _weigh(self, literal: int, word: str) -> None:
        if self.weights.setdefault(literal, weight := _parse_weight(word)) != weight:
            raise accel.InputError(f"{literal} has been given another weight before")

    def question(self) -> Question:
        shown = None if self.shown is None else frozenset(self.shown)
        kind = self.kind or Question(shown, self.weights or None).kind
        if "p" in kind and shown is None:
            raise accel.InputError(f"`c t {kind}` asks for a projected count, but no line `c p show` lists variables")
        if "p" not in kind and shown is not None and len(shown) < self._variables:
            raise accel.InputError(f"`c t {kind}` asks for all variables, but others show only some; remove either")
        if "w" not in kind and set(self.weights.values()) - {1}:
            raise accel.InputError(f"`c t {kind}` asks for no weights, but other lines give some; remove either")
        return Question(shown if "p" in kind else None, self.weights if "w" in kind else None, is_stated=True)


def counting_lines(text: bytes) -> list[tuple[int, bytes, bytes]]:
    """The number, the keyword and the rest of each such comment. Each line of `text` follows a line break."""
    lines, number, offset = [], 0, 0
    for found in _LINE.finditer(text):
        number, offset = number + text.count(b"\n", offset, found.end()), found.end()
        lines.append((number, found[1].split()[-1].lower(), found[2]))
    return lines


def from_comments(lines: list[tuple[int, bytes, bytes]], variables: int, file: str | None) -> Question:
    comments, number, weighed_at = _Comments(variables), 0, list[int]()
    try:
        for number, keyword, rest in lines:
            comments.take(keyword.decode(), rest.decode(errors="replace").split())
            weighed_at += [number] * (len(comments.weights) - len(weighed_at))
        for number, (literal, weight) in zip(weighed_at, list(comments.weights.items()), strict=True):  # noqa: B007
            if -literal not in comments.weights:
                comments.weights[-literal] = _opposite_weight(literal, weight)
        number = next((line for line, keyword, _ in lines if keyword == b"t"), 0)
        return comments.question() if lines else Question()
    except accel.InputError as error:
        raise accel.InputError(error.message, file, number if file else None) from None


def checked_shown(show: Any, variables: int) -> frozenset[int]:
    if not isinstance(show, Iterable):
        raise accel.InputError(f"show must list variables, as [1, 2] does, not {show!r}")
    return frozenset(whole(variable, "a shown variable", 1, variables) for variable in show)


def checked_weights(weights: Any, variables: int) -> dict[int, Fraction]:
    if not isinstance(weights, Mapping):
        raise accel.InputError("weights must map literals to numbers, as {1: 0.25, -1: 0.75} does")
    exact = {}
    for key, weight in weights.items():
        literal = _check_literal(whole(key, "a weighted literal", -variables, variables), variables, signed=True)
        if isinstance(weight, numbers.Rational):
            exact[literal] = Fraction(int(weight.numerator), int(weight.denominator))
        elif isinstance(weight, numbers.Real | Decimal | str):
            # A float stands for the decimal that it prints as, so that 0.1 is the same here and in a file.
            exact[literal] = _parse_weight(str(weight))
        else:
            raise accel.InputError(f"the weight of {literal} must be a real number, not {weight!r}")
    return exact | {-k: _opposite_weight(k, weight) for k, weight in exact.items() if -k not in exact}
