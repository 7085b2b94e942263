"""Reads curves from a file, whose format is told by its content: WKT, GeoJSON, CSV, SVG or Ipe."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

import accel

from .._extras import require
from .._files import FilePath, decoded, named, read_bytes, source_name
from ._curves import checked_points
from ._drawings import read_drawing
from ._shapes import WGS84, Contents, Form, Shape
from ._tables import Choices, read_table

MAX_BYTES = 1 << 28
_MAX_NESTING = 32

_SRID = r"SRID\s*=\s*(-?\d+)\s*;"
_WKT = re.compile(
    rf"\s*({_SRID}|(MULTI)?(POINT|LINESTRING|LINEARRING|POLYGON|GEOMETRYCOLLECTION)\s*+(Z|M|ZM)?\s*(\(|EMPTY))", re.I
)
# What comes of JSON that has the wrong kind of value somewhere.
_WRONG_SHAPE = AttributeError, LookupError, TypeError, ValueError, OverflowError
_FORMS: dict[str, Form] = {"LinearRing": "ring", "Polygon": "polygon"}


def _parts(geometry: Any, what: str, name: str = "") -> Iterator[Shape]:
    parts = [] if geometry.is_empty else getattr(geometry, "geoms", [])
    for number, part in enumerate(parts, 1):
        several = len(parts) > 1
        yield from _parts(part, what + f", part {number}," * several, name and name + f" ({number})" * several)
    if not parts:
        yield Shape(checked_points(geometry, what), _FORMS.get(geometry.geom_type, "open"), name)


def _wkt_pieces(text: str) -> Iterator[tuple[int, str]]:
    """Each geometry and its line. shapely takes one at a time."""
    start = depth = counted = 0
    line, ends = 1, []
    for mark in re.finditer(r"[()]|\bEMPTY\b", text, re.I):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if depth > _MAX_NESTING:
            raise accel.InputError(f"the brackets are nested deeper than the limit of {_MAX_NESTING}")
        if depth <= 0:
            ends.append(mark.end())
    for end in [*ends, len(text)]:
        if piece := text[start:end].lstrip(" \t\r\n,;"):
            line, counted = line + text.count("\n", counted, end - len(piece)), end - len(piece)
            yield line, piece
        start = end


def _read_wkt(text: str) -> Contents:
    shapely, crs = require("shapely", "reading WKT"), ""
    shapes: list[Shape] = []
    for line, piece in _wkt_pieces(text):
        if prefix := re.match(_SRID, piece, re.I):
            if crs not in ("", prefix[1]):
                raise accel.InputError(
                    f"this geometry has the SRID {prefix[1][:20]}, but one before has {crs[:20]}", line=line
                )
            piece, crs = piece[prefix.end() :], prefix[1]
        try:
            with np.errstate(all="ignore"):
                shapes += _parts(shapely.from_wkt(piece), "the geometry")
        except (shapely.errors.ShapelyError, NotImplementedError) as error:
            raise accel.InputError(f"this is not WKT of straight lines ({str(error).strip()})", line=line) from None
        except UnicodeDecodeError:  # GEOS quotes the text in its error, and may cut that within a character.
            raise accel.InputError("this is not WKT: it has other text in place of a number", line=line) from None
        except accel.InputError as error:
            raise accel.InputError(error.message, line=line) from None
    return Contents(shapes, "wkt", "" if crs in ("0", "-1") else crs)


def _read_geojson(text: str) -> Contents:
    shapely = require("shapely", "reading GeoJSON")
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise accel.InputError(f"this is not JSON ({error.msg}, at column {error.colno})", line=error.lineno) from None
    except ValueError as error:
        raise accel.InputError(f"this is not JSON ({error})") from None
    features = document.get("features") if document.get("type") == "FeatureCollection" else [document]
    if not isinstance(features, list):
        raise accel.InputError("the FeatureCollection has no list of features")
    shapes: list[Shape] = []
    for number, feature in enumerate(features, 1):
        what = "the geometry" if feature is document else f"feature {number}"
        try:
            properties = feature.get("properties") or {}
            names = properties.get("name"), feature.get("id"), properties.get("id"), ""
            geometry = feature["geometry"] if feature["type"] == "Feature" else feature
            if geometry is None:
                raise ValueError("it has no geometry")
            if not isinstance(geometry["type"], str):
                raise ValueError("its type is not text")
            with np.errstate(all="ignore"):
                geometry = shapely.geometry.shape(geometry)
        except (shapely.errors.ShapelyError, *_WRONG_SHAPE) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else str(error).strip()
            if isinstance(error, TypeError) and "NoneType" in problem:
                problem = "it has null in place of a value"
            raise accel.InputError(f"{what} is not valid GeoJSON: {problem}") from None
        # JSON can spell half of a surrogate pair, which could be neither printed nor saved.
        name = str(next(name for name in names if name is not None)).encode(errors="replace").decode()
        shapes += _parts(geometry, what, name)
    if crs := document.get("crs"):
        # The older standard's member, which holds a name such as urn:ogc:def:crs:EPSG::4326, or a code.
        code = re.findall(r"CRS:?84|\d{4,6}", ascii(crs).upper()) or [ascii(crs)[:80]]
        return Contents(shapes, "geojson", WGS84 if code[-1] in ("CRS84", "CRS:84", "4979") else code[-1])
    # Many files break the standard, and hold projected coordinates.
    return Contents(shapes, "geojson", WGS84 * all((abs(shape.points[:, :2]) <= [360, 90]).all() for shape in shapes))


def _parse(data: bytes, file: str, choices: Choices) -> Contents:
    text = decoded(data)
    first = text.lstrip()[:1]
    if first == "<":
        return Contents(*read_drawing(data.lstrip()))
    if first == "{":
        return _read_geojson(text)
    return _read_wkt(text) if _WKT.match(text) else read_table(text, file, choices)


def read(path: FilePath, choices: Choices = Choices()) -> Contents:  # noqa: B008  It is immutable.
    """At least one curve."""
    with named(path):
        try:
            contents = _parse(read_bytes(path, MAX_BYTES), source_name(path), choices)
        except RecursionError:
            raise accel.InputError("the file is nested too deeply") from None
        if not contents.shapes:
            raise accel.InputError("the file holds no curve")
    return contents
