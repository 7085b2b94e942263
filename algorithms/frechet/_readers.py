"""Reads curves from a file, whose format is told by its content: WKT, GeoJSON, CSV, SVG or Ipe."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import accel

from .._csv import Table
from .._extras import require
from .._files import FilePath, decoded, read_bytes, source_name
from ._curves import checked_points
from ._drawings import read_drawing
from ._shapes import Form, Shape

MAX_BYTES = 1 << 28
_MAX_NESTING = 32

_SRID = r"SRID\s*=\s*(-?\d+)\s*;"
_WKT = re.compile(
    rf"\s*({_SRID}|(MULTI)?(POINT|LINESTRING|LINEARRING|POLYGON|GEOMETRYCOLLECTION)\s*+(Z|M|ZM)?\s*(\(|EMPTY))", re.I
)
_FORMS: dict[str, Form] = {"LinearRing": "ring", "Polygon": "polygon"}
_LONGITUDES, _LATITUDES = ("lon", "lng", "long", "longitude"), ("lat", "latitude")
_AXES = ("x", "easting"), ("y", "northing"), ("z",)
# The first that a table has is used.
_NOUNS = "curve", "trajectory", "traj", "track", "trip", "route", "path", "line", "shape", "polygon"
_IDS = (*(noun + ending for noun in _NOUNS for ending in ("_id", "-id", " id", "id", "")), "id", "name")
_NOT_AXES = "t", "time", "timestamp", "frame", "step", "index"
_SUMMARIES = "total", "totals", "grand total", "sum", "mean", "average"


class Contents(NamedTuple):
    shapes: list[Shape]
    format: str
    in_degrees: bool = False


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
    shapely, in_degrees = require("shapely", "reading WKT"), False
    shapes: list[Shape] = []
    for line, piece in _wkt_pieces(text):
        if prefix := re.match(_SRID, piece, re.I):
            piece, in_degrees = piece[prefix.end() :], in_degrees or prefix[1] == "4326"
        try:
            with np.errstate(all="ignore"):
                shapes += _parts(shapely.from_wkt(piece), "the geometry")
        except (shapely.errors.ShapelyError, NotImplementedError) as error:
            raise accel.InputError(f"this is not WKT of straight lines ({str(error).strip()})", line=line) from None
        except UnicodeDecodeError:  # GEOS quotes the text in its error, and may cut that within a character.
            raise accel.InputError("this is not WKT: it has other text in place of a number", line=line) from None
        except accel.InputError as error:
            raise accel.InputError(error.message, line=line) from None
    return Contents(shapes, "wkt", in_degrees)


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
        except (
            shapely.errors.ShapelyError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
            OverflowError,
        ) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else str(error).strip()
            if isinstance(error, TypeError) and "NoneType" in problem:
                problem = "it has null in place of a value"
            raise accel.InputError(f"{what} is not valid GeoJSON: {problem}") from None
        # JSON can spell half of a surrogate pair, which could be neither printed nor saved.
        name = str(next(name for name in names if name is not None)).encode(errors="replace").decode()
        shapes += _parts(geometry, what, name)
    # Many files break the standard, and hold projected coordinates.
    return Contents(shapes, "geojson", all((abs(shape.points[:, :2]) <= [360, 90]).all() for shape in shapes))


def _columns(table: Table) -> tuple[list[int], int | None, bool]:
    """Those of the coordinates, that of the curves' names, and whether the coordinates are degrees."""
    ids = next((column for name in _IDS if (column := table.find(name)) is not None), None)
    x, y, z = (table.find(*names) for names in _AXES)
    longitude, latitude = table.find(*_LONGITUDES), table.find(*_LATITUDES)
    if x is not None and y is not None:
        return [x, y] if z is None else [x, y, z], ids, False
    if longitude is not None and latitude is not None:
        return [longitude, latitude], ids, True
    if any(column is not None for column in (x, y, longitude, latitude)):
        raise accel.InputError("the header must name both x and y, or both lon and lat", line=table.header_line)
    if ids is None and table.width > 2 and all(text[:1].isalpha() for text in table.texts(0)[:100]):
        ids = 0
    axes = [column for column in range(table.width) if column != ids]
    # pandas and R number the rows in a first column that has no name.
    if table.header and not table.header[0] and ids != 0 and len(axes) > 1:
        del axes[0]
    for name in [table.header[column] for column in axes] if table.header and len(axes) > 2 else []:
        if name in _NOT_AXES:
            table.warn(f"the column {name!r} is read as a coordinate; to leave it out, name the coordinates x and y")
    return axes, ids, False


def _check_spellings(table: Table, rows: dict[str, list[int]]) -> None:
    firsts: dict[str, str] = {}
    for name, own in rows.items():
        first = firsts.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if name != first:
            table.warn(f"{name!r} and {first!r} are read as two curves; if they are one, use one spelling", own[0])
            return


def _check_summaries(table: Table, rows: dict[str, list[int]]) -> None:
    for name, own in rows.items():
        if len(own) == 1 and name.lower().rstrip(": ") in _SUMMARIES:
            what = "a vertex" if len(rows) == len(table) else "a curve"
            table.warn(f"{name!r} is read as {what}; if the row sums up the others, remove it", own[0])
            return


def _read_csv(data: bytes, file: str) -> Contents:
    table = Table(data, file, (*_AXES[0], *_AXES[1], *_LONGITUDES, *_LATITUDES, *_IDS))
    if not len(table):
        return Contents([], "csv")
    axes, ids, in_degrees = _columns(table)
    points = np.stack([table.numbers(column) for column in axes], axis=1)
    rows: dict[str, Any] = {}
    for row, name in enumerate([] if ids is None else table.texts(ids).tolist()):
        if not name:
            raise table.error("the row does not say which curve it belongs to", row)
        rows.setdefault(unicodedata.normalize("NFC", name), []).append(row)
    _check_summaries(table, rows)
    # A column in which no value repeats numbers the vertices, and not the curves.
    if len(rows) in (0, len(points)):
        rows = {"": slice(None)}
    else:
        _check_spellings(table, rows)
    curves = {name: points[own] for name, own in rows.items()}
    shapes = [
        Shape(curve, "ring" if len(curve) > 3 and (curve[0] == curve[-1]).all() else "open", name)
        for name, curve in curves.items()
    ]
    return Contents(shapes, "csv", in_degrees)


def _parse(data: bytes, file: str) -> Contents:
    text = decoded(data)
    first = text.lstrip()[:1]
    if first == "<":
        return Contents(*read_drawing(data.lstrip()))
    if first == "{":
        return _read_geojson(text)
    return _read_wkt(text) if _WKT.match(text) else _read_csv(data, file)


def read(path: FilePath) -> Contents:
    """At least one curve."""
    data = read_bytes(path, MAX_BYTES)
    try:
        contents = _parse(data, source_name(path))
    except accel.InputError as error:
        raise accel.InputError(error.message, source_name(path), error.line) from None
    except RecursionError:
        raise accel.InputError("the file is nested too deeply", source_name(path)) from None
    if not contents.shapes:
        raise accel.InputError("the file holds no curve", source_name(path))
    return contents
