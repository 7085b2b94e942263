"""What every reader gives."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ._curves import Points

Form = Literal["open", "ring", "polygon", "outline"]
# Longitude and latitude, by its EPSG code.
WGS84 = "4326"
MAX_BYTES = 1 << 28


class Shape(NamedTuple):
    """A curve from a file. One that is not open ends with its first vertex. An outline is a polygon if it is simple.

    `name` is the file's own name for it, or empty. Of a polygon with `holes`, the points are the outer ring.
    """

    points: Points
    form: Form
    name: str = ""
    holes: bool = False


class Contents(NamedTuple):
    """`crs` and `unit` are empty if the file does not tell. `taken` is a table's --columns and --by.

    `notes` tell the user what was left out.
    """

    shapes: list[Shape]
    format: str
    crs: str = ""
    unit: str = ""
    unused: tuple[str, ...] = ()
    taken: tuple[str, str] = ("", "")
    notes: tuple[str, ...] = ()
