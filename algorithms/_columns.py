"""Finds a table's columns by what they hold, and keeps account of those that were used."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ._column_names import one_unit, parse
from ._csv import Table, normalised, unguarded

_TOTAL = re.compile(r"((.* |sub-?)?totals?|totale|sum|summe|somme|suma|gesamt\w*|итого|合计|合計)( \(.*)?[ :.]*")
_STATISTIC = re.compile(r"(all|overall|mean|average|avg|median|mittelwert|moyenne|std ?dev|count)[ :.]*")


def _spelling(name: str) -> str:
    return re.sub(r"\s|(?<=\d)\.0+$", "", unicodedata.normalize("NFKC", name).casefold()).rstrip(".。")


class Columns:
    """`given` has the user's choices: by role, a column, or None to leave that role out."""

    def __init__(self, table: Table) -> None:
        self.table, self.names = table, [parse(text) for text in table.header or [""] * table.width]
        self.given: dict[str, int | None] = {}
        self.used: set[int] = set()
        for column in range(table.width):
            self._refuse_summaries(column)

    def error(self, problem: str, options: str = "--columns") -> Exception:
        listed = ", ".join(map(self.table.label, range(min(self.table.width, 40))))
        return self.table.header_error(f"{problem}. The columns are {listed}; choose with {options}")

    def unused(self) -> list[int]:
        return [column for column in range(self.table.width) if column not in self.used]

    def named(self, text: str) -> int | None:
        """The column that a user means: by its name, or by its number from 1."""
        header, text = self.table.header or [], text.strip()
        keys = header, [name.casefold() for name in header], [str(k + 1) for k in range(self.table.width)]
        return next((key.index(each) for key in keys for each in (text, text.casefold()) if each in key), None)

    def rank(self, role: str) -> int:
        return 0 if role in self.given else min((name.rank(role) for name in self.names), default=3)

    def find(self, role: str, worst: int = 1) -> int | None:
        """The column whose name fits the role best, if its rank is `worst` or better."""
        rank = min(self.rank(role), worst)
        found = [k for k, name in enumerate(self.names) if name.rank(role) == rank and k not in self.given.values()]
        if role not in self.given and len(found) > 1:
            raise self.error(f"columns {found[0] + 1} and {found[1] + 1} both give {role!r}")
        if (column := self.given.get(role, found[0] if found else None)) is not None:
            self.used.add(column)
        return column

    def axes(self, *roles: str) -> list[int]:
        """As many of these as there are in a row. They belong together, as `nose_x` and `tail_y` do not."""
        found: list[int] = []
        for role in roles:
            if found and self.rank(role) == 2:
                own = self.names[found[0]].others(roles[0])
                if not any(name.rank(role) == 2 and name.others(role) == own for name in self.names):
                    break
            if (column := self.find(role, 2)) is None:
                break
            found.append(column)
        return found

    def factors(self, columns: Sequence[int]) -> tuple[str, list[float]]:
        return one_unit([self.names[k].unit for k in columns], [f"column {self.table.label(k)}" for k in columns])

    def points(self, columns: Sequence[int], keys: Sequence[int] = ()) -> NDArray[np.float64]:
        """`keys` are the columns that group the rows.

        A last row that is the sum of the others may be chance. It is refused as a total if it also lies far from them,
        has a key of its own, or leaves empty a field that the row above fills.
        """
        table = self.table
        points = np.stack([table.numbers(column) for column in columns], axis=1)
        above, last = points[:-1], points[-1:]
        with np.errstate(all="ignore"):
            if len(above) > 1 and last.any() and np.allclose(above.sum(axis=0), last, 1e-6, 0) and not self.given:
                terms = np.count_nonzero(above.any(axis=1))
                is_far = terms > 3 and abs(last).max() > 2 * abs(above).max()
                is_alone = terms > 2 and any(table.texts(k)[-1] not in table.texts(k)[:-1] for k in keys)
                has_gap = any(table.texts(k)[-2] and not table.texts(k)[-1] for k in range(table.width))
                if is_far or is_alone or has_gap:
                    raise table.error("this row is the sum of those above; remove it, or give --columns", len(above))
        return points

    def labels(self, column: int, what: str | None = None) -> tuple[NDArray[np.int64], list[str]]:
        """A number for each row's text, as they first appear, and the texts. Each `what` must have one spelling."""
        texts = self.table.texts(column).tolist()
        numbers, names, spellings = {}, dict[str, int](), dict[str, str]()
        for text in dict.fromkeys(texts):
            numbers[text] = names.setdefault(name := unguarded(normalised(text)), len(names))
            if what and (first := spellings.setdefault(_spelling(name), name)) != name:
                problem = f"the {what} {name!r} is also spelt {first!r}; use one spelling"
                raise self.table.error(problem, texts.index(text))
        return np.array([numbers[text] for text in texts], np.int64), list(names)

    def _refuse_summaries(self, column: int) -> None:
        """A curve or a type may be called `mean`, but then it has more rows than one."""
        texts = self.table.texts(column)
        for text in dict.fromkeys(texts[(texts >= "A") | np.strings.endswith(texts, "otal")].tolist()):
            if (is_total := _TOTAL.fullmatch(text.lower())) or _STATISTIC.fullmatch(text.lower()):
                rows = np.flatnonzero(texts == text)
                if len(rows) == 1 or (is_total and np.diff(rows).min() > 1):
                    problem = "seems to sum up other rows; remove this one, or rename it"
                    raise self.table.error(f"{text[:40]!r} in column {self.table.label(column)} {problem}", rows[0])
