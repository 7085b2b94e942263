"""The command's two kinds of result, a table and a list of matches: made in batches, and written as text."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .._csv import csv_text, guarded
from .._run import Run
from ._api import matrix_pairs
from ._curves import Indices, Points
from ._matches import Matches, Search


def table_csv(rows: list[str], columns: list[str], table: Points) -> str:
    body = (
        [guarded(name), *("" if value != value else repr(value) for value in values.tolist())]
        for name, values in zip(rows, table, strict=True)
    )
    return csv_text([["curve", *map(guarded, columns)]]) + csv_text(body)


def fill_table(
    run: Run, shape: tuple[int, int], one_set: bool, measure: Callable[[Indices], tuple[Points, Any]]
) -> tuple[Points, Any]:
    """The distances, which are NaN where Ctrl-C came first, and which of them are within eps."""
    (rows, columns), done = shape, 0
    table, within = np.full(shape, np.nan), np.eye(*shape, dtype=bool) & one_set
    table[within] = 0

    def step(count: int) -> None:
        nonlocal done
        if one_set:
            pairs = np.concatenate(list(matrix_pairs(done, done + count)))
            places = [pairs.T, pairs.T[::-1]]
        else:
            places = [np.stack(np.divmod(np.arange(done, done + count), columns))]
            pairs = places[0].T + np.array([0, rows])
        results, done = measure(pairs), done + count
        for place in places:
            table[*place], within[*place] = results

    total = rows * (rows - 1) // 2 if one_set else rows * columns
    # A single pair has nothing to keep, so Ctrl-C ends it at once.
    with run.interruptible() if total > 1 else contextlib.nullcontext(), run.progress("pairs", total):
        run.advance(step, total)
    return table, within


def find_all(run: Run, search: Search, queries: int) -> tuple[Matches, int]:
    """The matches, and how many queries were done before any Ctrl-C."""
    parts, done = [], 0

    def step(count: int) -> None:
        nonlocal done
        parts.append(search(np.arange(done, done + count), run.comm))
        done += count

    with run.interruptible(), run.progress("curves", queries):
        run.advance(step, queries)
    return Matches.joined(parts), done


def matches_csv(rows: list[str], columns: list[str], found: Matches) -> str:
    entries = zip(*(each.tolist() for each in (found.ranks(), *found)), strict=True)
    body = ([guarded(rows[p]), rank + 1, guarded(columns[q]), repr(distance)] for rank, p, q, distance in entries)
    return csv_text([["curve", "rank", "match", "distance"]]) + csv_text(body)


def matches_json(rows: list[str], columns: list[str], found: Matches, done: int) -> dict[str, Any]:
    """A row that was not reached has None."""
    cuts, facts = np.searchsorted(found.queries, np.arange(1, done + 1)), {"rows": rows, "columns": columns}
    return facts | {
        key: [part.tolist() for part in np.split(values, cuts)[:done]] + [None] * (len(rows) - done)
        for key, values in (("matches", found.curves), ("match_distances", found.distances))
    }
