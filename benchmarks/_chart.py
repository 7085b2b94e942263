"""The chart: each backend's speed beside hand-written CUDA, and the cpu backend's beside its peers'."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from ._results import Results
from ._tables import by_work, rows_of, share, title

KERNELS, ALGORITHMS = ("examples", "simulations"), ("life", "cells", "rdme", "bit-matrices", "frechet", "sat")
ON_GPU, ON_CPU = KERNELS + ALGORITHMS, ("cpu",)
# After Okabe and Ito, for colour-blind readers. The peers are grey.
COLOURS = {
    "cupy": "#009E73",
    "opencl": "#D55E00",
    "jax": "#0072B2",
    "cpu": "#B0508A",
    "Taichi": "#555555",
    "Warp": "#888888",
}


class Panel(NamedTuple):
    title: str
    baseline: str
    # By work and code, the speed as a multiple of the baseline's.
    shares: dict[str, dict[str, float]]


def best_known(everything: Sequence[Results], names: Sequence[str]) -> Results | None:
    """The machine that has the most figures of these benchmarks."""
    having = [results for results in everything if rows_of(results, *names)]
    return max(having, key=lambda results: len(rows_of(results, *names)), default=None)


def panels(everything: Sequence[Results]) -> list[Panel]:
    gpu, cpu, found = best_known(everything, ON_GPU), best_known(everything, ON_CPU), []
    for results, names, heading, baseline in (
        (gpu, KERNELS, "The examples", "the same algorithm in CUDA C"),
        (gpu, ALGORITHMS, "The algorithms", "hand-written CUDA"),
        (cpu, ON_CPU, "On a CPU", "parallel Numba"),
    ):
        rows = [row for row in rows_of(results, *names) if row["share"] and row["who"] in COLOURS] if results else []
        # The lines on which no target rests only explain the others.
        works = {work: codes for work, codes in by_work(rows).items() if any(row["targets"] for row in codes.values())}
        if works:
            shares = {work: {who: row["share"] for who, row in codes.items()} for work, codes in works.items()}
            found.append(Panel(f"{heading}: {title(results, names != ON_CPU)}", baseline, shares))
    return found


def stamp(everything: Sequence[Results]) -> str:
    """It goes into the file, which shows whether the chart is of these results."""
    return hashlib.sha256(repr(panels(everything)).encode()).hexdigest()


def _draw(axes: Any, panel: Panel) -> None:
    codes = [who for who in COLOURS if any(who in found for found in panel.shares.values())]
    height = 0.78 / len(codes)
    longest = max(1.0, *(value for found in panel.shares.values() for value in found.values()))
    # One very long bar would dwarf the rest, so it is cut short.
    end = min(longest, 2.2) if "cpu" not in codes else longest
    for place, who in enumerate(codes):
        shown = {line: found[who] for line, found in enumerate(panel.shares.values()) if who in found}
        lines = [line + (place - (len(codes) - 1) / 2) * height for line in shown]
        lengths, label = [min(value, end) for value in shown.values()], "accel" if who == "cpu" else who
        axes.barh(lines, lengths, 0.94 * height, color=COLOURS[who], label=label)
        for line, value in zip(lines, shown.values(), strict=True):
            # At the foot of its bar, where the line at 1 does not cross it, if there is room.
            x, colour = (0, "white") if value > 0.055 * end else (value, "black")
            text = share(value) + " (cut short)" * (value > end)
            axes.text(x + 0.006 * end, line, text, color=colour, fontsize=7, fontweight="bold", va="center_baseline")
    axes.axvline(1, color="black", linewidth=0.9, zorder=2)
    axes.set(xlim=(0, end * 1.04), ylim=(len(panel.shares) - 0.5, -0.5))
    axes.set_yticks(range(len(panel.shares)), list(panel.shares))
    axes.set_xlabel(f"speed, where that of {panel.baseline} is 1")
    axes.set_title(panel.title, loc="left", fontweight="bold", fontsize=10, pad=20)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(
        ncols=len(codes), loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderaxespad=0, borderpad=0.2
    )


def write(everything: Sequence[Results], path: Path) -> None:
    shown = panels(everything)
    if not shown or (path.exists() and stamp(everything) in path.read_text("utf-8")):
        return
    if not find_spec("matplotlib"):
        return print("The chart is left as it was: it needs matplotlib.", file=sys.stderr)
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # Text stays text, and the same figures give the same file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "accel", "font.size": 9}):
        lines = [len(panel.shares) for panel in shown]
        figure = Figure(figsize=(8.5, 0.44 * sum(lines) + 1.2 * len(lines)), layout="constrained")
        figure.get_layout_engine().set(h_pad=0.12, w_pad=0.12)
        for axes, panel in zip(
            figure.subplots(len(shown), height_ratios=lines, squeeze=False).flat, shown, strict=True
        ):
            _draw(axes, panel)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, metadata={"Date": None, "Creator": None, "Identifier": stamp(everything)})
