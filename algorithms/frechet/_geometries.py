"""Turns shapely's geometries into curves, and reads WKT."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

import accel

from .._extras import require
from ._curves import checked_points, has_holes
from ._shapes import Contents, Form, Shape

MAX_NESTING = 32
SRID = r"SRID\s*=\s*(-?\d+)\s*;"
WKT_TYPE = r"(?:MULTI)?(?:POINT|LINESTRING|LINEARRING|POLYGON|GEOMETRYCOLLECTION)\s*+(?:ZM?|M)?\s*(?:\(|EMPTY)"
WKT_START = rf"(?:{SRID}\s*+)?{WKT_TYPE}"
_FORMS: dict[str, Form] = {"LinearRing": "ring", "Polygon": "polygon"}


def _simple(geometry: Any, what: str, name: str, skips_points: bool) -> Iterator[tuple[Any, str, str]]:
    parts = [] if geometry.is_empty else list(getattr(geometry, "geoms", []))
    kept = [part for part in parts if not (skips_points and part.geom_type == "Point")]
    for number, part in enumerate(kept, 1):
        several = len(kept) > 1
        own = what + f", part {number}," * several, name and name + f" ({number})" * several
        yield from _simple(part, *own, skips_points)
    if not parts and not (skips_points and geometry.geom_type == "Point"):
        yield geometry, what, name


def parts_of(geometry: Any, what: str, name: str = "", skips_points: bool = False) -> Iterator[Shape]:
    """On a map, single points are markers beside the lines."""
    for part, label, own in _simple(geometry, what, name, skips_points):
        yield Shape(checked_points(part, label), _FORMS.get(part.geom_type, "open"), own, has_holes(part))


def wkt_pieces(text: str) -> Iterator[tuple[int, str]]:
    """Each geometry and its line. shapely takes one at a time."""
    start = depth = counted = 0
    line, ends = 1, []
    for mark in re.finditer(r"[()]|\bEMPTY\b", text, re.I):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if depth > MAX_NESTING:
            raise accel.InputError(f"the brackets are nested deeper than the limit of {MAX_NESTING}")
        if depth <= 0:
            ends.append(mark.end())
    for end in [*ends, len(text)]:
        if piece := text[start:end].lstrip(" \t\r\n,;"):
            line, counted = line + text.count("\n", counted, end - len(piece)), end - len(piece)
            yield line, piece
        start = end


def read_wkt(pieces: Iterable[tuple[int, str]], names: Sequence[str] = ()) -> Contents:
    """Each piece is a line's number and one geometry."""
    shapely, crs = require("shapely", "reading WKT"), ""
    shapes: list[Shape] = []
    for k, (line, piece) in enumerate(pieces):
        if prefix := re.match(SRID, piece, re.I):
            if crs not in ("", prefix[1]):
                raise accel.InputError(
                    f"this geometry has the SRID {prefix[1][:20]}, but one before has {crs[:20]}", line=line
                )
            piece, crs = piece[prefix.end() :], prefix[1]
        try:
            with np.errstate(all="ignore"):
                shapes += parts_of(shapely.from_wkt(piece), "the geometry", names[k] if names else "")
        except (shapely.errors.ShapelyError, NotImplementedError) as error:
            raise accel.InputError(f"this is not WKT of straight lines ({str(error).strip()})", line=line) from None
        except UnicodeDecodeError:  # GEOS quotes the text in its error, and may cut that within a character.
            raise accel.InputError("this is not WKT: it has other text in place of a number", line=line) from None
        except accel.InputError as error:
            raise accel.InputError(error.message, line=line) from None
    return Contents(shapes, "wkt", "" if crs in ("0", "-1") else crs)
