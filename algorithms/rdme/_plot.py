"""A plot of the counts of species against time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._files import FilePath
from .._plots import plotting
from ._model import Model

# As many as there are colours.
_MOST_LINES = 10


def write(path: FilePath, model: Model, times: NDArray[np.float64], counts: NDArray[Any]) -> None:
    """`counts` is [time, replicate, species]. Several replicates show as their mean, in a band of one deviation."""
    rows = 2 if model._outputs else 1
    with plotting(path, (8, 1.5 + 3 * rows)) as figure:
        above, *below = figure.subplots(rows, sharex=True, squeeze=False)[:, 0]
        _draw(above, list(model._ids), times, counts, "species")
        above.set_ylabel("particles")
        above.set_ylim(bottom=0)
        for axes in below:
            values = model._output_values(np.rint(times / model.dt)[:, None], counts)
            _draw(axes, list(model._outputs), times, np.where(np.isfinite(values), values, np.nan), "outputs")
            axes.set_ylabel("outputs")
        figure.axes[-1].set_xlabel("time (s)")


def _draw(axes: Any, names: Sequence[str], times: NDArray[np.float64], values: NDArray[Any], what: str) -> None:
    mean, deviation = values.mean(1), values.std(1)
    shown = np.sort(np.argsort(-np.nan_to_num(abs(mean)).max(0), kind="stable")[:_MOST_LINES])
    lines = []
    for s in shown:
        lines += axes.plot(times, mean[:, s])
        low, high = mean[:, s] - deviation[:, s], mean[:, s] + deviation[:, s]
        axes.fill_between(times, low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    notes = [f"mean ± standard deviation of {values.shape[1]} replicates"] * (values.shape[1] > 1)
    notes += [f"the {len(shown)} highest of {len(names)} {what}"] * (len(shown) < len(names))
    axes.set_title("; ".join(notes))
    axes.margins(x=0)
    axes.legend(lines, [names[s] for s in shown], loc="upper left", bbox_to_anchor=(1.01, 1))
