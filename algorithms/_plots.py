"""What every plot shares: the formats, the figure and safe writing. matplotlib is optional, so it is imported late."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import accel

from ._extras import require
from ._files import FilePath, replacing, suffix

FORMATS = ".png", ".svg", ".pdf"
_DOTS_AN_INCH = 150


def check_plot(path: FilePath) -> None:
    """Refuse now what could not be drawn at the end of a long run."""
    if suffix(path) not in FORMATS:
        raise accel.InputError(f"a plot's name must end in {' or '.join(FORMATS)}", path)
    require("matplotlib", "a plot")


@contextlib.contextmanager
def plotting(path: FilePath, inches: tuple[float, float]) -> Iterator[Any]:
    """A figure, which is saved when the block ends. Users' names stay text in it, and are not read as formulas."""
    check_plot(path)
    with require("matplotlib", "a plot").rc_context({"text.parse_math": False}):
        figure = require("matplotlib.figure", "a plot").Figure(figsize=inches, layout="constrained")
        yield figure
        with replacing(path) as file:
            figure.savefig(file, format=suffix(path)[1:], dpi=_DOTS_AN_INCH)
