"""A plot of the counts of species against time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._files import FilePath
from .._plots import plotting

# As many as there are colours.
_MOST_SPECIES = 10


def write(path: FilePath, names: Sequence[str], times: NDArray[np.float64], counts: NDArray[Any]) -> None:
    """`counts` is [time, replicate, species]. Several replicates show as their mean, in a band of one deviation."""
    with plotting(path, (8, 4.5)) as figure:
        _draw(figure, names, times, counts)


def _draw(figure: Any, names: Sequence[str], times: NDArray[np.float64], counts: NDArray[Any]) -> None:
    axes, mean, deviation = figure.subplots(), counts.mean(1), counts.std(1)
    shown = np.sort(np.argsort(-mean.max(0), kind="stable")[:_MOST_SPECIES])
    lines = []
    for s in shown:
        lines += axes.plot(times, mean[:, s])
        low, high = mean[:, s] - deviation[:, s], mean[:, s] + deviation[:, s]
        axes.fill_between(times, low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    notes = [f"mean ± standard deviation of {counts.shape[1]} replicates"] * (counts.shape[1] > 1)
    notes += [f"the {len(shown)} most abundant of {len(names)} species"] * (len(shown) < len(names))
    axes.set(xlabel="time (s)", ylabel="particles", title="; ".join(notes))
    axes.set_ylim(bottom=0)
    axes.margins(x=0)
    figure.legend(lines, [names[s] for s in shown], loc="outside right upper")
