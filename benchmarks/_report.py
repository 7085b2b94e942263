"""Rewrites what the docs have between markers, such as `<!-- figures: life -->` and `<!-- /figures -->`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from . import _chart, _tables
from ._catalogue import BENCHMARKS
from ._results import Results

PAGES = "README.md", "docs/performance.md"
CHART = "docs/images/performance.svg"
MARKED = re.compile(r"^(<!-- (figures|machines|headline)(?:: (.*?))? -->\n)(?s:.*?)(^<!-- /\2 -->)", re.MULTILINE)


def _figures(everything: Sequence[Results], names: list[str]) -> str:
    """A table for each machine that has run any of these benchmarks."""
    known, parts = {benchmark.name: benchmark for benchmark in BENCHMARKS}, []
    on_gpu = any(known[name].on in ("gpu", "all") for name in names)
    for results in everything:
        if rows := _tables.rows_of(results, *names):
            parts.append(_tables.figures(_tables.title(results, on_gpu), rows))
        for name in names:
            if problem := results["benchmarks"].get(name, {}).get("problem"):
                parts.append(f"The last run of `{name}` on the {_tables.title(results)} did not finish: {problem}.")
    return "\n\n".join(parts) or "No machine has run this yet."


def filled(page: str, everything: Sequence[Results]) -> str:
    def fill(found: re.Match[str]) -> str:
        if found[2] == "figures":
            text = _figures(everything, found[3].split())
        elif found[2] == "machines":
            text = _tables.machines(everything)
        else:
            text = _tables.headline(everything)
        return f"{found[1]}\n{text}\n\n{found[4]}"

    return MARKED.sub(fill, page)


def write(everything: Sequence[Results], root: Path) -> None:
    for page in (root / name for name in PAGES):
        page.write_text(filled(page.read_text("utf-8"), everything), "utf-8")
    _chart.write(everything, root / CHART)
