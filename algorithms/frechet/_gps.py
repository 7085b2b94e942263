"""Tracks from GPS devices: GeoLife's .plt, and the checks that GPX and KML need before GDAL reads them."""

from __future__ import annotations

import re
from xml.parsers import expat

import numpy as np

import accel

from .._column_names import LENGTHS
from .._csv import Table
from ._shapes import WGS84, Contents, Shape

# GeoLife writes OziExplorer's format, with its own first line.
PLT = re.compile(r'\s*"?(Geolife\W+trajectory|OziExplorer\W+Track)', re.I)
_PLT_HEADER_LINES, _PLT_NO_HEIGHT = 6, -777
_ROOT = re.compile(r"\s*+(?:(?:<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>]*+>)\s*+)*+<(?:\w+:)?(gpx|kml)[\s>/]", re.S)
_NUMBER = r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+"
_PLACE = rf"{_NUMBER}\s*+,\s*+{_NUMBER}(?:\s*+,\s*+{_NUMBER})?+"
# By KML's element: what its text must be.
_TEXTS = {
    "coordinates": re.compile(rf"\s*+(?:{_PLACE}(?:\s++|$))*+"),
    "coord": re.compile(rf"\s*+(?:{_NUMBER}(?:\s++{_NUMBER}){{1,2}}\s*+)?+"),
}


def xml_ending(text: str) -> str | None:
    return f".{root[1]}" if (root := _ROOT.match(text)) else None


def checked_xml(text: str, root: str, heights: bool) -> tuple[bytes, list[str]]:
    """As UTF-8, with notes. GDAL takes a bad number for 0 or for its first digits, and may stop at damage silently."""
    if xml_ending(text) != f".{root}":
        raise accel.InputError(f"this is not {root.upper()}")
    data = re.sub(r"^\s*<\?xml.*?\?>", lambda found: "\n" * found[0].count("\n"), text, count=1, flags=re.S).encode()
    parser, pieces, has_height = expat.ParserCreate("utf-8"), list[str](), False
    links = 0

    def refuse(problem: str) -> None:
        raise accel.InputError(problem, line=parser.CurrentLineNumber)

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal has_height, links
        pieces.clear()
        links += tag.rpartition(":")[2] == "NetworkLink"
        if tag.rpartition(":")[2] in ("trkpt", "rtept"):
            has_height = False
            for name in ("lat", "lon"):
                if not re.fullmatch(_NUMBER, (value := attributes.get(name, "")).strip()):
                    refuse(f"this point's {name} is {value[:40]!r}, which is not a number with a decimal point")

    def end(tag: str) -> None:
        nonlocal has_height
        tag = tag.rpartition(":")[2]
        if root == "kml" and tag in _TEXTS and not _TEXTS[tag].fullmatch(found := "".join(pieces)):
            bad = found[good.end() if (good := _TEXTS[tag].match(found)) else 0 :][:40]
            refuse(f"the coordinates {bad!r} are not a longitude, a latitude and perhaps a height")
        elif heights and tag == "ele":
            has_height = bool(re.fullmatch(_NUMBER, "".join(pieces).strip()))
        elif heights and tag in ("trkpt", "rtept") and not has_height:
            refuse("--heights was given, but this point has none")

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, pieces.append
    parser.StartDoctypeDeclHandler = lambda *_: refuse(f"{root.upper()} has no DOCTYPE; remove it")
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise accel.InputError(f"this is not XML ({expat.ErrorString(error.code)})", line=error.lineno) from None
    if links and b"coord" not in data:
        raise accel.InputError("the file only links to others, which are not opened; give those instead")
    # GDAL looks for the root only near the start, where long comments would hide it.
    opening = _ROOT.match(text := data.decode())
    body = text[text.rindex("<", 0, opening.end() if opening else 1) :].encode()
    notes = [f"links to other files are left out: {links:,}"] if links else []
    return b'<?xml version="1.0" encoding="UTF-8"?>\n' + body, notes


def read_plt(text: str, file: str, heights: bool) -> Contents:
    """After six lines, each row has the latitude, the longitude, a flag, the height in feet, and the time."""
    lines = re.split(r"\r\n?|\n", text)
    header = [k for k, line in enumerate(lines[:100]) if line.strip(' \t,;"')][:_PLT_HEADER_LINES]
    if len(header) < _PLT_HEADER_LINES or not re.fullmatch(r'[\s"]*[0-9]+[\s,;"]*', lines[header[-1]]):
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
        for row in np.flatnonzero(points[:, 2] == _PLT_NO_HEIGHT)[:1]:
            raise table.error("--heights was given, but this point has none", row)
        points[:, 2] *= LENGTHS["ft"] / LENGTHS["m"]
    return Contents([Shape(points, "open")], "plt", WGS84)
