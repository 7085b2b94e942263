"""The names in an edge list: which headings stand for an edge's ends, and which names of nodes are doubtful."""

from __future__ import annotations

import itertools
import re
import unicodedata
from decimal import Decimal

_END_WORDS = "source:target source:destination src:dst src:dest src:tgt src:target from:to origin:destination start:end"
_END_WORDS += " parent:child tail:head u:v 1:2 a:b sender:receiver sender:recipient citing:cited quelle:ziel von:nach"
_ENDS = [pair.split(":") for pair in _END_WORDS.split()]
_NODE_WORDS = {"node", "id", "vertex", "numeric", "name", "protein", "gene", "interactor"}

_NUMBER = re.compile(r"[-+]?([0-9]+([.,][0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")
# What R, pandas, databases and spreadsheets write where a value is missing.
_MISSING = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "-"}


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def words_of(heading: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:100]).lower()))


def known_ends(fields: list[str]) -> list[tuple[int, int]]:
    """The pairs of columns whose headings differ only as `source id` and `target id` do, if they may be the ends.

    Of pairs that have the same two words, the plainest is. Others may be anything: `start` and `end` are often dates.
    """
    words, found = [words_of(field) for field in fields[:100]], []
    for (first, second), (column, own) in itertools.product(_ENDS, enumerate(words)):
        rest = own - {first}
        # Nodes are often called a and b, or n1 and n2.
        is_telling = len(first) > 1 or (first == "u" and not rest) or (rest and rest <= _NODE_WORDS)
        if first in own and is_telling and rest | {second} in words:
            if first == "source" and second == "target" and not rest:
                return [(column, words.index(frozenset({second})))]
            found.append((len(rest - _NODE_WORDS), len(rest), (column, words.index(rest | {second})), first))
    # `source id` and `source name` give one graph, but `source ip` and `source port` do not.
    best: dict[str, int] = {}
    pairs = []
    for others, _, pair, first in sorted(found):
        if first not in best or best[first] == others > 0:
            pairs.append(pair)
        best.setdefault(first, others)
    return list(dict.fromkeys(pairs))


def _spelling(name: str, is_typed: bool) -> str | Decimal:
    """Equal for names that are likely to mean one node. Ids such as 007 and 7 are left apart."""
    name = name.removesuffix(":")  # As a makefile's rows have it.
    if is_typed:
        name = "".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
    is_value = is_number(name) and "," not in name and not re.match("0[0-9]", name)
    return Decimal(name) if is_value else name


def doubt(names: list[str], is_typed: bool) -> str | None:
    """What may be wrong with these distinct names. `is_typed` says that they come from a table, which people edit."""
    spellings: dict[str | Decimal, str] = {}
    for name in names:
        if (first := spellings.setdefault(_spelling(name, is_typed), name)) != name:
            return f"the node {name[:40]!r} is also spelt {first[:40]!r}; if they are two nodes"
    texts = [name for name in names if not is_number(name)] if is_typed else []
    if missing := _MISSING.intersection(texts):
        return f"{min(missing)!r} may stand for a missing value; if it is a node"
    if 0 < 4 * len(texts) <= len(names):
        return f"{texts[0][:40]!r} is no number, as most nodes are; if it is a node"
    return None
