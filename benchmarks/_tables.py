"""Results as Markdown tables."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ._measure import more_is_better
from ._results import Results

Row = dict[str, Any]


class Headline(NamedTuple):
    """A row of the README's table."""

    title: str
    # Its place in docs/performance.md.
    section: str
    benchmarks: tuple[str, ...]
    peer: str
    # How the table names a peer that is hand-written code.
    shown_as: str = ""


BY_HAND = "hand-written CUDA"
HEADLINES = (
    Headline("The examples' kernels", "examples", ("examples", "simulations"), "CUDA C", BY_HAND),
    Headline("Life", "life", ("life",), "life.cu", BY_HAND),
    Headline("Reaction-diffusion", "reaction-diffusion", ("rdme",), "rdme.cu", BY_HAND),
    Headline("A step of the material point method", "rows-and-matrices", ("small-arrays",), "Warp"),
    Headline("Gradients of simulations", "gradients", ("gradients",), "Warp"),
    Headline("Neighbour and mesh searches", "neighbours-meshes-and-sparse-matrices", ("spatial",), "Warp"),
    Headline("Fused array programs", "fusion", ("fusion", "fusion-others"), "jax.jit"),
    Headline("Fused array programs", "fusion", ("fusion", "fusion-others"), "torch.compile"),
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


def _speeds(results: Results, line: Headline, backend: str) -> list[float]:
    """The backend's speed as a multiple of the peer's, on each work that both have run."""
    pairs = [
        (found.get(backend), found.get(line.peer)) for found in by_work(rows_of(results, *line.benchmarks)).values()
    ]
    return [
        (ours["median"] / theirs["median"]) ** (1 if more_is_better(ours["unit"]) else -1)
        for ours, theirs in pairs
        # Only a first call, which mostly compiles, has no baseline.
        if ours and theirs and ours["baseline"]
    ]


def headline(everything: Sequence[Results]) -> str:
    """Each row comes from the machine that has run the most of its cases."""
    lines = []
    for line in HEADLINES:
        results = max(everything, key=lambda results: len(_speeds(results, line, "cupy")))
        speeds = [_speeds(results, line, backend) for backend in GPU_BACKENDS]
        if cases := len(speeds[0]):
            cells = [
                share(statistics.geometric_mean(own)) + f" ({share(min(own))})" * (cases > 1)
                if len(own) == cases
                else ""
                for own in speeds
            ]
            work = f"[{line.title}](docs/performance.md#{line.section})" + f", {cases} cases" * (cases > 1)
            lines.append([work, line.shown_as or line.peer, *cells, title(results)])
    return markdown(["Work", "Against", *(f"On {name}" for name in GPU_BACKENDS.values()), "GPU"], lines)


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
