"""Two shapes, beside their free-space diagram and a path through it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._extras import require
from .._plots import plotting
from ._curves import Points

_PIXELS = 900
_LEASHES = 60
# Beyond this many, vertices and cells are not marked.
_MARKED = 60
_COLOURS = "#0072b2", "#d55e00"
_PATH, _BLOCKED = "#009e73", "#b8bec6"


def points_at(curve: Points, places: Any, closed: bool) -> Points:
    places = places % (len(curve) - 1) if closed else places
    return np.stack([np.interp(places, np.arange(len(curve)), axis) for axis in curve.T], axis=1)


def _planar(points: Points) -> Points:
    return np.column_stack([points, np.zeros(len(points))])[:, :2]


def _draw_shapes(axes: Any, curves: Sequence[Points], names: Sequence[str], path: Points | None, kind: str) -> None:
    for curve, name, colour in zip(map(_planar, curves), names, _COLOURS, strict=True):
        axes.plot(*curve.T, color=colour, marker="." if len(curve) <= _MARKED else "", label=name)
        axes.plot(*curve[0], color=colour, marker="o", fillstyle="none", markersize=9)
        if kind == "polygon":
            axes.fill(*curve.T, color=colour, alpha=0.12)
    if path is not None:
        closed = kind not in ("discrete", "continuous")
        ends = [points_at(curve, places, closed) for curve, places in zip(curves, path.T, strict=True)]
        leashes = np.stack([_planar(end) for end in ends]).T
        axes.plot(*leashes[:, :: -(-len(path) // _LEASHES)].swapaxes(1, 2), color="grey", linewidth=0.5, zorder=1)
        longest = np.linalg.norm(ends[0] - ends[1], axis=1).argmax()
        axes.plot(*leashes[:, longest], color=_PATH, linewidth=2, label="longest link")
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_title("The first two coordinates" if curves[0].shape[1] > 2 else "The shapes")
    # Given as a list, since matplotlib leaves out a label that starts with an underscore.
    labelled = [line for line in axes.lines if not line.get_label().startswith("_child")]
    axes.legend(labelled, [line.get_label() for line in labelled], loc="upper center", bbox_to_anchor=(0.5, -0.06))


def _draw_diagram(axes: Any, curves: Sequence[Points], path: Points | None, kind: str, eps: float) -> None:
    discrete, closed = kind.startswith("discrete"), kind not in ("discrete", "continuous")
    edges = [len(curve) - 1 for curve in curves]
    bounds = [(-0.5, count + 0.5) if discrete or not count else (0, count) for count in edges]
    places = [np.linspace(low, high, 2 * _PIXELS + 1)[1::2] for low, high in bounds]
    p, q = (points_at(curve, at.round() if discrete else at, closed) for curve, at in zip(curves, places, strict=True))
    squares = sum((q[:, axis, None] - p[:, axis]) ** 2 for axis in range(p.shape[1]))
    colours = require("matplotlib.colors", "a plot").ListedColormap([_BLOCKED, "white"])
    free = np.sqrt(squares) <= eps * (1 + 1e-12)
    axes.imshow(free, colours, vmin=0, vmax=1, origin="lower", extent=[*bounds[0], *bounds[1]], aspect="auto")
    for count, rule, axis in zip(edges, (axes.axvline, axes.axhline), (axes.xaxis, axes.yaxis), strict=True):
        axis.get_major_locator().set_params(integer=True)
        for place in range(count + 1 if count <= _MARKED else 0):
            rule(place + 0.5 * discrete, color="black", linewidth=0.3, alpha=0.4)
    if path is not None:
        # A closed path leaves by one side of the diagram, and comes in by the opposite one.
        for laps in itertools.product(range(1 + closed), repeat=2):
            marker = "o" if discrete and max(edges) <= _MARKED else ""
            axes.plot(*(path - np.multiply(laps, edges)).T, color=_PATH, linewidth=2, marker=marker)
    axes.set(xlim=bounds[0], ylim=bounds[1])
    axes.set_title(f"Free space (white) at {eps:.6g}, with {'no' if path is None else 'a'} feasible path")


def plot(
    file: Path,
    curves: Sequence[Points],
    names: Sequence[str],
    kind: str,
    distance: float,
    eps: float,
    path: Points | None,
    y_down: bool,
) -> None:
    """A closed curve ends with its first vertex."""
    with plotting(file, (12, 6)) as figure:
        shapes, diagram = figure.subplots(1, 2)
        _draw_shapes(shapes, curves, names, path, kind)
        shapes.yaxis.set_inverted(y_down)
        _draw_diagram(diagram, curves, path, kind, eps)
        for label, name, colour in zip((diagram.set_xlabel, diagram.set_ylabel), names, _COLOURS, strict=True):
            label(f"vertex of {name}", color=colour)
        figure.suptitle(f"Fréchet distance ({kind}): {distance:.9g}")
