"""Life-like rules and the strings that name them."""

from __future__ import annotations

import re
from dataclasses import dataclass

import accel

from ._hensel import CENTRE, LETTERS, NAMES

MAX_RULE_LENGTH = 200


@dataclass(frozen=True)
class Rule:
    """The neighbours with which a dead cell is born and a live cell survives.

    An item is a count, which stands for every way in which so many can lie; or one of those ways, such as "2a".
    """

    birth: frozenset[int | str]
    survival: frozenset[int | str]

    @property
    def is_totalistic(self) -> bool:
        return all(isinstance(item, int) for item in self.birth | self.survival)

    def gives_life(self, block: int) -> bool:
        """Whether the centre of a 3x3 block, which has a bit for each cell, is live in the next generation."""
        items, neighbours = self.survival if block & CENTRE else self.birth, block & ~CENTRE
        return neighbours.bit_count() in items or NAMES[neighbours] in items

    def __str__(self) -> str:
        return f"B{_spelt(self.birth)}/S{_spelt(self.survival)}"


def _spelt(items: frozenset[int | str]) -> str:
    """As Golly writes it: with a minus sign only where that is shorter."""
    text = ""
    for count, letters in enumerate(LETTERS):
        present = "".join(letter for letter in letters if f"{count}{letter}" in items)
        absent = "".join(letter for letter in letters if letter not in present)
        if present or count in items:
            text += f"{count}{min(present, '-' + absent, key=len)}"
    return text


CONWAY = Rule(frozenset({3}), frozenset({2, 3}))


@dataclass(frozen=True)
class RuleString:
    """All that a rule string says. Without a suffix, `edge`, `width` and `height` are None."""

    rule: Rule
    edge: str | None = None  # "torus" or "dead"
    width: int | None = None  # 0 is unbounded
    height: int | None = None


# A count, and perhaps the letters that it is limited to, or after a minus sign those that it lacks.
_TERM = r"([0-8])(?:(-?)([aceijknqrtwyz]+))?"
_BIRTH, _SURVIVAL = (f"(?P<{name}>(?:{_TERM})*)" for name in ("birth", "survival"))
_NOTATIONS = (f"b{_BIRTH}(?:(?:/?s|/){_SURVIVAL})?", f"s{_SURVIVAL}(?:(?:/?b|/){_BIRTH})?", f"{_SURVIVAL}/{_BIRTH}")

# What to say of a rule that fits no notation. The first match is used.
_UNSUPPORTED_RULES = (
    (r"map.{6,}", "MAP rules are not supported"),
    (r"w[0-9]+", "Wolfram's one-dimensional rules are not supported"),
    (r".+(history|super|investigator)", "rules with more than two states, but for LifeHistory, are not supported"),
    (r"[bs0-9/]*[0-9/][-a-z0-9/]*h", "the hexagonal neighbourhood (ending H) is not supported"),
    (r"[bs0-9/]*[0-9/][-a-z0-9/]*v", "the von Neumann neighbourhood (ending V) is not supported"),
    (
        r"[^/]*/[^/]*/[cg]?[0-9]+[hv]?|g[0-9]+/?[bs].*|[bs0-9/]+(?:/c|g)[0-9]+",
        "Generations rules, which have more than two states, are not supported",
    ),
    (r"r[0-9]+,.*", "Larger than Life rules are not supported"),
    (r"(?=.*9)[bs0-9/]+", "the digit 9 is not a neighbour count: a cell has 8 neighbours"),
    (r"(?![bs][0-9/])[a-z].*", "named rules other than Life and LifeHistory are not supported; write it like B36/S23"),
)

_EDGES = {"t": "torus", "p": "dead"}
_UNSUPPORTED_GRIDS = (
    (r"t.*[0-9][-+][0-9].*", "a shifted torus is not supported"),
    (r"k.*", "a Klein bottle (:K) is not supported"),
    (r"c.*", "a cross-surface (:C) is not supported"),
    (r"s.*", "a sphere (:S) is not supported"),
)


def parse_rule(text: str) -> RuleString:
    """Read a rule such as `B3/S23`, `23/3`, `B2-a/S12` or `Life`, with an optional suffix such as `:T30,20`."""
    if len(text) > MAX_RULE_LENGTH:
        raise accel.InputError(f"the rule is longer than the limit of {MAX_RULE_LENGTH} characters")
    name, colon, suffix = re.sub(r"\s*([/:,])\s*", r"\1", text.strip().lower()).partition(":")
    rule = _parse_counts(name, text)
    if rule is None:
        raise _refusal(text, name, _UNSUPPORTED_RULES, "expected birth and survival counts, such as B3/S23")
    if not colon:
        return RuleString(rule)
    grid = re.fullmatch(r"([tp])([0-9]+)(?:,([0-9]+))?", suffix)
    if grid is None:
        raise _refusal(
            text, suffix, _UNSUPPORTED_GRIDS, "expected a suffix like :T30,20 (torus) or :P30,20 (dead edge)"
        )
    return RuleString(rule, _EDGES[grid[1]], int(grid[2]), int(grid[3] or grid[2]))


def is_history(text: str) -> bool:
    """Whether a rule string names LifeHistory, whose files have five states."""
    return text.partition(":")[0].strip().lower() == "lifehistory"


def _parse_counts(name: str, text: str) -> Rule | None:
    if name in ("life", "lifehistory"):
        return CONWAY
    for notation in _NOTATIONS:
        if match := re.fullmatch(notation, name.replace("_", "/")):
            return Rule(_items(match["birth"] or "", text), _items(match["survival"] or "", text))
    return None


def _items(terms: str, text: str) -> frozenset[int | str]:
    """A count that has all its letters becomes a plain count, so that equal rules compare equal."""
    items: set[int | str] = set()
    for digit, minus, given in re.findall(_TERM, terms):
        letters = LETTERS[int(digit)]
        if unknown := set(given) - set(letters):
            known = f"the letters of {digit} are {letters}" if letters else f"{digit} takes no letters"
            raise accel.InputError(f"rule {text.strip()!r}: there is no neighbourhood {digit}{min(unknown)}; {known}")
        # Golly does not take the union of such terms.
        if minus and terms.count(digit) > 1:
            raise accel.InputError(f"rule {text.strip()!r}: {digit} has a minus sign, and so must be listed only once")
        chosen = set(letters) - set(given) if minus else given
        items |= {digit + letter for letter in chosen} if given else {int(digit)}
    for count, letters in enumerate(LETTERS):
        ways = {f"{count}{letter}" for letter in letters}
        if count in items or (ways and ways <= items):
            items = items - ways | {count}
    return frozenset(items)


def _refusal(text: str, part: str, reasons: tuple[tuple[str, str], ...], otherwise: str) -> accel.InputError:
    reason = next((reason for shape, reason in reasons if re.fullmatch(shape, part)), otherwise)
    return accel.InputError(f"rule {text.strip()!r}: {reason}")
