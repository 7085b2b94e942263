"""The checks that GPX and KML need before GDAL reads them."""

from __future__ import annotations

import re
from xml.parsers import expat

import accel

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
