"""What every reader gives."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ._curves import Points

Form = Literal["open", "ring", "polygon", "outline"]


class Shape(NamedTuple):
    """A curve from a file. One that is not open ends with its first vertex. An outline is a polygon if it is simple.

    `name` is the file's own name for it, or empty.
    """

    points: Points
    form: Form
    name: str = ""
