"""A plot of the cells from above, true to scale and coloured by type."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._files import FilePath
from .._plots import plotting
from ._columns import Columns

# More would take minutes to draw, and be hidden or smaller than a pixel.
MOST_DRAWN = 200_000
_MOST_AS_SHAPES = 5000
_MOST_IN_LEGEND = 20


def write(simulation: Columns, path: FilePath) -> None:
    with plotting(path, (8, 7)) as figure:
        _draw(simulation, figure)


def _draw(simulation: Columns, figure: Any) -> None:
    from matplotlib import colormaps
    from matplotlib.collections import EllipseCollection
    from matplotlib.patches import Patch

    positions, diameters, n = simulation.positions.astype(float), simulation.diameters, len(simulation)
    kinds, types = np.unique(simulation.types, return_inverse=True)
    palette = colormaps["tab10" if len(kinds) <= 10 else "tab20"]
    # Shuffled first, so that a flat sheet is thinned evenly.
    shuffled = np.random.default_rng(0).permutation(n)
    drawn = shuffled[np.argsort(positions[shuffled, 2], kind="stable")[-MOST_DRAWN:]]
    centres, sizes, colours = positions[drawn, :2], diameters[drawn], palette(types[drawn] % palette.N)

    axes = figure.subplots()
    rims = {"facecolors": colours, "edgecolors": colours * (0.6, 0.6, 0.6, 1), "linewidths": 0.3}
    # In SVG and PDF, so many shapes of their own would be too slow to view.
    rims["rasterized"] = len(drawn) > _MOST_AS_SHAPES
    axes.add_collection(
        EllipseCollection(sizes, sizes, 0, units="xy", offsets=centres, offset_transform=axes.transData, **rims)
    )
    axes.update_datalim(np.vstack([centres - sizes[:, None] / 2, centres + sizes[:, None] / 2]))
    axes.autoscale_view()
    shown = f", of which the top {len(drawn):,} are drawn" * (len(drawn) < n)
    axes.set(aspect="equal", adjustable="datalim", xlabel="x", ylabel="y")
    axes.set_title(f"Step {simulation.steps:,}: {n:,} cells{shown}")
    if n:
        names = [simulation._type_name(kind)[:30] for kind in kinds[:_MOST_IN_LEGEND]]
        patches = [Patch(color=palette(k)) for k in range(len(names))]
        figure.legend(patches, names, title="type", loc="outside right upper")
