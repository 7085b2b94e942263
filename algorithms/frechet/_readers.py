"""Reads curves from a file, whose format is told by its content."""

from __future__ import annotations

import json
import re

import numpy as np

import accel

from .._extras import require
from .._files import FilePath, decoded, named, read_bytes, source_name
from . import _gps, _layers
from ._drawings import read_drawing
from ._geometries import SRID, WKT_TYPE, parts_of, read_wkt, wkt_pieces
from ._plt import PLT, read_plt
from ._shapes import MAX_BYTES, WGS84, Contents, Shape
from ._tables import Choices, read_table
from ._wkt_tables import read_wkt_table

_WKT = re.compile(rf"\s*({SRID}|{WKT_TYPE})", re.I)
# What comes of JSON that has the wrong kind of value somewhere.
_WRONG_SHAPE = AttributeError, LookupError, TypeError, ValueError, OverflowError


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
        shapes += parts_of(geometry, what, name)
    if crs := document.get("crs"):
        # The older standard's member, which holds a name such as urn:ogc:def:crs:EPSG::4326, or a code.
        code = re.findall(r"CRS:?84|\d{4,6}", ascii(crs).upper()) or [ascii(crs)[:80]]
        return Contents(shapes, "geojson", WGS84 if code[-1] in ("CRS84", "CRS:84", "4979") else code[-1])
    # Many files break the standard, and hold projected coordinates.
    return Contents(shapes, "geojson", WGS84 * all((abs(shape.points[:, :2]) <= [360, 90]).all() for shape in shapes))


def _parse(path: FilePath, choices: Choices) -> Contents:
    if _layers.is_archive(path):
        return _layers.read_layers(_layers.unzipped(path), choices)
    if ending := _layers.ending_of(data := read_bytes(path, MAX_BYTES)):
        return _layers.read_layers({ending: data} | _layers.beside(path, ending), choices)
    text, file = decoded(data), source_name(path)
    first = text.lstrip()[:1]
    if first == "<" and (ending := _gps.xml_ending(text)):
        return _layers.read_layers({ending: data}, choices)
    if first == "<":
        return Contents(*read_drawing(data.lstrip()))
    if first == "{":
        return _read_geojson(text)
    if PLT.match(text):
        return read_plt(text, file, choices.heights)
    if _WKT.match(text):
        return read_wkt(wkt_pieces(text))
    return read_wkt_table(text, file, choices) or read_table(text, file, choices)


def read(path: FilePath, choices: Choices = Choices()) -> Contents:  # noqa: B008  It is immutable.
    """At least one curve."""
    with named(path):
        try:
            contents = _parse(path, choices)
        except RecursionError:
            raise accel.InputError("the file is nested too deeply") from None
        if not contents.shapes:
            raise accel.InputError("the file holds no curve")
    return contents
