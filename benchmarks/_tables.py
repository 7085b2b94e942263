"""Results as Markdown tables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ._results import Results

Row = dict[str, Any]
# The README's rows: a benchmark, how the title of its work begins, and its section of docs/performance.md.
HEADLINE = (
    ("life", "Life", "life"),
    ("cells", "cells, a step", "cells"),
    ("rdme", "reaction-diffusion, 256³ with 1,000,000", "reaction-diffusion"),
    ("bit-matrices", "Boolean product", "bit-matrices"),
    ("sat", "random 3-SAT, 350", "sat"),
    ("examples", "matrix product", "examples"),
    ("simulations", "lattice Boltzmann", "examples"),
    ("simulations", "photon transport", "examples"),
)
GPU_BACKENDS = {"cupy": "CUDA", "opencl": "OpenCL", "jax": "JAX"}


def number(value: float) -> str:
    """Three significant digits, without an exponent below a million."""
    digits, exponent = f"{value:.2e}".split("e")
    if not -5 < int(exponent) < 6:
        return f"{digits}e{int(exponent)}"
    return f"{float(f'{value:.2e}'):,.{max(2 - int(exponent), 0)}f}" if value else "0"


def share(value: float) -> str:
    return f"{value:.2f}" if value < 10 else number(value)


def markdown(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def title(results: Results, on_gpu: bool = True) -> str:
    hardware = results["hardware"]
    return (on_gpu and hardware["gpu"]) or f"{hardware['cpu']}, {hardware['cores']} cores"


def rows_of(results: Results, *names: str) -> list[Row]:
    return [row for name in names for row in results["benchmarks"].get(name, {}).get("measurements", [])]


def by_work(rows: Iterable[Row]) -> dict[str, dict[str, Row]]:
    works: dict[str, dict[str, Row]] = {}
    for row in rows:
        works.setdefault(row["work"], {})[row["who"]] = row
    return works


def _cell(row: Row | None) -> str:
    if row is None:
        return ""
    return number(row["median"]) + (f" ({share(row['share'])})" if row["share"] else "")


def figures(heading: str, rows: Sequence[Row]) -> str:
    """A line for each work and a column for each code, with the line's widest spread."""
    baselines = [row["baseline"] for row in rows if row["baseline"]]
    codes, lines = list(dict.fromkeys([*baselines, *(row["who"] for row in rows)])), []
    for work, found in by_work(rows).items():
        spreads = [row["spread"] for row in found.values() if row["spread"] is not None]
        unit, spread = next(iter(found.values()))["unit"], f"{max(spreads):.0%}" if spreads else ""
        lines.append([work, unit, *(_cell(found.get(code)) for code in codes), spread])
    return markdown([heading, "Unit", *codes, "Spread"], lines)


def machines(everything: Sequence[Results]) -> str:
    lines = []
    for results in everything:
        hardware = filter(None, [results["hardware"]["gpu"], title(results, on_gpu=False)])
        lines.append(["; ".join(hardware), ", ".join(map(" ".join, results["versions"].items()))])
    return markdown(["Machine", "Software"], lines)


def headline(results: Results) -> str:
    lines = []
    for name, beginning, section in HEADLINE:
        for work, found in by_work(rows_of(results, name)).items():
            if work.startswith(beginning) and (ours := found.get("cupy")) and ours["baseline"]:
                rows = [found.get(who) for who in (ours["baseline"], *GPU_BACKENDS)]
                cells = [number(row["median"]) if row else "" for row in rows]
                lines.append([f"[{work}](docs/performance.md#{section}), in {ours['unit']}", *cells])
    return markdown([title(results), "By hand", *GPU_BACKENDS.values()], lines)


def verdict(target: Row) -> str:
    def misses(level: str) -> bool:
        limit, measured = target[level], target["measured"]
        return limit is not None and (measured < limit if target["floor"] else measured > limit)

    return "MUST MISSED" if misses("must") else "aim missed" if misses("aim") else "met"


def targets(results: Results) -> str:
    lines = []
    for name in results["benchmarks"]:
        for row in rows_of(results, name):
            for target in row["targets"]:
                sign = "≥" if target["floor"] else "≤"
                levels = ["" if target[level] is None else f"{sign} {target[level]:g}" for level in ("must", "aim")]
                what = name, row["work"], row["who"], target["what"]
                lines.append([*what, *levels, number(target["measured"]), verdict(target)])
    return markdown([title(results), "Work", "Code", "Figure", "Must", "Aim", "Measured", "Verdict"], lines)
