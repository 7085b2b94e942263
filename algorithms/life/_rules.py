"""Life-like rules and the strings that name them."""

from __future__ import annotations

import re
from dataclasses import dataclass

import accel

MAX_RULE_LENGTH = 200


@dataclass(frozen=True)
class Rule:
    """The neighbour counts at which a dead cell is born and a live cell survives."""

    birth: frozenset[int]
    survival: frozenset[int]

    def __str__(self) -> str:
        birth, survival = ("".join(map(str, sorted(counts))) for counts in (self.birth, self.survival))
        return f"B{birth}/S{survival}"


CONWAY = Rule(frozenset({3}), frozenset({2, 3}))


@dataclass(frozen=True)
class RuleString:
    """All that a rule string says. Without a suffix, `edge`, `width` and `height` are None."""

    rule: Rule
    edge: str | None = None  # "torus" or "dead"
    width: int | None = None  # 0 is unbounded
    height: int | None = None


_NOTATIONS = (
    r"b(?P<birth>[0-8]*)(?:/?s(?P<survival>[0-8]*)|/)?",
    r"s(?P<survival>[0-8]*)(?:/?b(?P<birth>[0-8]*)|/)?",
    r"(?P<survival>[0-8]*)/(?P<birth>[0-8]*)",
)

# What to say of a rule that fits no notation. The first match is used.
_UNSUPPORTED_RULES = (
    (r"[bs0-9/]*[0-9/][bs0-9/]*h", "the hexagonal neighbourhood (ending H) is not supported"),
    (r"[bs0-9/]*[0-9/][bs0-9/]*v", "the von Neumann neighbourhood (ending V) is not supported"),
    (
        r"[^/]*/[^/]*/[cg]?[0-9]+[hv]?|g[0-9]+/?[bs].*|[bs0-9/]+(?:/c|g)[0-9]+",
        "Generations rules, which have more than two states, are not supported",
    ),
    (r"r[0-9]+,.*", "Larger than Life rules are not supported"),
    (r"(?=.*9)[bs0-9/]+", "the digit 9 is not a neighbour count: a cell has 8 neighbours"),
    (
        r"(?=.*[0-9]-?[aceijknqrtwyz])[bs/]*[0-9][-bs0-9/aceijknqrtwyz]*[hv]?",
        "non-totalistic rules (letters after a count) are not supported",
    ),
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
    """Read a rule such as `B3/S23`, `23/3` or `Life`, with an optional suffix such as `:T30,20`."""
    if len(text) > MAX_RULE_LENGTH:
        raise accel.InputError(f"the rule is longer than the limit of {MAX_RULE_LENGTH} characters")
    name, colon, suffix = re.sub(r"\s*([/:,])\s*", r"\1", text.strip().lower()).partition(":")
    rule = _parse_counts(name)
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


def _parse_counts(name: str) -> Rule | None:
    if name in ("life", "lifehistory"):
        return CONWAY
    for notation in _NOTATIONS:
        if match := re.fullmatch(notation, name):
            return Rule(frozenset(map(int, match["birth"] or "")), frozenset(map(int, match["survival"] or "")))
    return None


def _refusal(text: str, part: str, reasons: tuple[tuple[str, str], ...], otherwise: str) -> accel.InputError:
    reason = next((reason for shape, reason in reasons if re.fullmatch(shape, part)), otherwise)
    return accel.InputError(f"rule {text.strip()!r}: {reason}")
