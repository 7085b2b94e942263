"""Tracks in GeoLife's .plt format."""

from __future__ import annotations

import re

import numpy as np

import accel

from .._column_names import LENGTHS
from .._csv import Table
from ._shapes import WGS84, Contents, Shape

# GeoLife writes OziExplorer's format, with its own first line.
PLT = re.compile(r'\s*"?(Geolife\W+trajectory|OziExplorer\W+Track)', re.I)
_HEADER_LINES, _NO_HEIGHT = 6, -777


def read_plt(text: str, file: str, heights: bool) -> Contents:
    """After six lines, each row has the latitude, the longitude, a flag, the height in feet, and the time."""
    lines = re.split(r"\r\n?|\n", text)
    header = [k for k, line in enumerate(lines[:100]) if line.strip(' \t,;"')][:_HEADER_LINES]
    if len(header) < _HEADER_LINES or not re.fullmatch(r'[\s"]*[0-9]+[\s,;"]*', lines[header[-1]]):
        raise accel.InputError("a .plt file starts with six lines, the last of which is one whole number")
    if not re.match(r'[\s"]*WGS\W*84', datum := lines[header[1]], re.I):
        raise accel.InputError(f"the datum is {datum.strip()[:40]!r}, but only WGS 84 is read", line=header[1] + 1)
    rows = [(k + 1, line) for k, line in enumerate(lines) if k > header[-1] and line.strip(' \t,;"')]
    if not len(table := Table("\n" * (header[-1] + 1) + "\n".join(lines[header[-1] + 1 :]), file)) and not rows:
        return Contents([], "plt")
    if not len(table) or table.width < 4 or (table.lines[0] != rows[0][0] and not rows[0][1].startswith("#")):
        raise accel.InputError("a row must have a latitude, a longitude, a flag and a height", line=rows[0][0])
    # A row that is cut short may have lost digits, and one with decimal commas has its values in other columns.
    for row in np.flatnonzero(~np.isin(table.numbers(2), (0, 1)))[:1]:
        raise table.error("the third value of a row must be 0 or 1", row)
    points = np.stack([table.numbers(column) for column in (1, 0, 3)[: 2 + heights]], axis=1)
    if heights:
        for row in np.flatnonzero(points[:, 2] == _NO_HEIGHT)[:1]:
            raise table.error("--heights was given, but this point has none", row)
        points[:, 2] *= LENGTHS["ft"] / LENGTHS["m"]
    return Contents([Shape(points, "open")], "plt", WGS84)
