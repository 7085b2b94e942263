"""GPX, KML, Shapefile and GeoPackage, which GDAL reads through pyogrio.

GDAL opens some two hundred formats, of which several refer to other files or to the network. So it is given only a
copy of what has been recognised here, in a folder of its own, and it runs in a child process without the other drivers.
"""

from __future__ import annotations

import os
import re
import tempfile
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import accel

from .. import _worker
from .._extras import require
from .._files import FilePath, decoded, read_bytes, suffix
from . import _gps
from ._curves import Points, checked_points
from ._geometries import parts_of
from ._shapes import MAX_BYTES, WGS84, Contents, Shape
from ._tables import Choices

SHAPEFILE_PARTS = ".shx", ".dbf", ".prj", ".cpg"
_MAGICS = {b"\0\0\x27\x0a": ".shp", b"SQLite format 3\0": ".gpkg"}
_ZIP = b"PK\3\4"
_FORMATS = {".gpx": "GPX", ".kml": "KML", ".shp": "a Shapefile", ".gpkg": "a GeoPackage"}
# GDAL would download a schema that a KML file names by its address. The second option forbids all downloads.
_GDAL_OPTIONS = {"GPX_ELE_AS_25D": True, "CPL_VSIL_CURL_ALLOWED_FILENAME": "none"}
# The frame of a picture on the ground is no curve.
_GDAL_OPTIONS |= {"LIBKML_READ_GROUND_OVERLAY": False}
_DRIVERS = {"GPX", "LIBKML", "KML", "ESRI Shapefile", "GPKG"}
_HARMLESS = "Measured|Non closed ring|winding order"

# The content of each file of a data set, by the ending of its name. The main one is first.
Files = dict[str, bytes]


def ending_of(data: bytes) -> str | None:
    """Of a binary file that is read here."""
    return next((ending for magic, ending in _MAGICS.items() if data.startswith(magic)), None)


def companions(path: FilePath, ending: str) -> dict[str, str]:
    """A Shapefile's other parts, or the log that has a GeoPackage's latest changes while a program has it open."""
    name = os.fspath(path)
    if ending == ".gpkg":
        names = {".gpkg-wal": [f"{name}-wal"]}
    else:
        stem = re.sub(r"(?i)(\.shp)?(\.(gz|xz|bz2|zst))?$", "", name, count=1)
        names = {each: [stem + each, stem + each.upper()] for each in SHAPEFILE_PARTS}
    return {each: one for each in names for one in names[each] if os.path.isfile(one)}


def beside(path: FilePath, ending: str) -> Files:
    return {each: read_bytes(name, MAX_BYTES) for each, name in companions(path, ending).items()}


def is_archive(path: FilePath) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(len(_ZIP)) == _ZIP


def unzipped(path: FilePath) -> Files:
    """The one data set in a KMZ or a ZIP archive."""
    try:
        with zipfile.ZipFile(path) as archive:
            # macOS adds a hidden twin of each file.
            entries = [each for each in archive.infolist() if not os.path.basename(each.filename).startswith(".")]
            if len(mains := [each for each in entries if suffix(each.filename) in _FORMATS]) != 1:
                raise accel.InputError(
                    f"this workbook or ZIP archive holds {len(mains)} KML, GPX, Shapefile or GeoPackage files, and "
                    "not one; save a table as CSV, or unpack the archive and give its folder"
                )
            stem = os.path.splitext(mains[0].filename)[0]
            mains += [each for each in entries if each.filename.lower() in {stem.lower() + e for e in SHAPEFILE_PARTS}]
            if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in mains):
                raise accel.InputError("the archive is neither stored nor deflated; unpack it")
            if sum(each.file_size for each in mains) > MAX_BYTES:
                raise accel.InputError(f"the archive unpacks to more than the limit of {MAX_BYTES:,} bytes")
            return {suffix(each.filename): archive.open(each).read(each.file_size) for each in mains}
    except accel.InputError:
        raise
    except Exception as error:  # zipfile and zlib each fail in several ways of their own.
        raise accel.InputError(f"the archive is damaged or cut short ({error})") from error


def read_layers(files: Files, choices: Choices) -> Contents:
    (ending, data), notes = next(iter(files.items())), list[str]()
    for module in ("shapely", "pyproj", "pyogrio"):
        require(module, f"reading {_FORMATS[ending]}")
    if ending in (".gpx", ".kml"):
        checked, notes = _gps.checked_xml(decoded(data), ending[1:], choices.heights)
        files = {ending: checked}
    elif ending_of(data) != ending:
        raise accel.InputError(f"this is not {_FORMATS[ending]}")
    elif ending == ".shp" and len(data) < (stated := 2 * int.from_bytes(data[24:28], "big")):
        raise accel.InputError(f"the Shapefile is cut short: it has {len(data):,} of its {stated:,} bytes")
    with tempfile.TemporaryDirectory() as folder:
        for each, content in files.items():
            Path(folder, f"layer{each}").write_bytes(content)
        size = sum(map(len, files.values()))
        others = sorted(require("pyogrio", "reading maps").list_drivers().keys() - _DRIVERS)
        contents = _worker.call("GDAL", _read_in_child, os.path.join(folder, f"layer{ending}"), size, choices, others)
    return contents._replace(notes=(*notes, *contents.notes))


def _read_in_child(path: str, size: int, choices: Choices, other_drivers: list[str]) -> Contents:
    # Any driver may claim a file for a word near its start, as GML's does. GDAL reads this as pyogrio is imported.
    os.environ.update(GDAL_SKIP=",".join(other_drivers))
    ogr, shapely = (require(module, "reading maps") for module in ("pyogrio", "shapely"))
    _worker.allow(4 * size)
    # A Shapefile's index can be made again from the rest.
    lacks_index = not os.path.exists(os.path.splitext(path)[0] + ".shx")
    ogr.set_gdal_config_options(_GDAL_OPTIONS | {"SHAPE_RESTORE_SHX": lacks_index})
    faults = ogr.errors.DataSourceError, ogr.errors.DataLayerError, shapely.errors.ShapelyError
    with warnings.catch_warnings(record=True, action="always") as caught, np.errstate(all="ignore"):
        try:
            contents = _Reader(path, size, choices).read()
        except accel.InputError:
            raise
        except (*faults, ValueError, LookupError, TypeError, NotImplementedError, OverflowError) as error:
            problem = str(error).replace(os.path.dirname(path) + os.sep, "").split("; It might help")[0][:200]
            raise accel.InputError(f"this cannot be read as {_FORMATS[suffix(path)]} ({problem})") from None
    said = (str(each.message).replace(os.path.dirname(path) + os.sep, "")[:200] for each in caught)
    notes = [f"GDAL says: {text}" for text in dict.fromkeys(said) if not re.search(_HARMLESS, text)]
    return contents._replace(notes=(*contents.notes, *notes[:5]))


class _Reader:
    """`left_out` counts what is no curve, and `by` is the --by that some layer took."""

    def __init__(self, path: str, size: int, choices: Choices) -> None:
        self._ogr, self._shapely = (require(module, "reading maps") for module in ("pyogrio", "shapely"))
        self._path, self._size, self._choices = path, size, choices
        self._left_out, self._by = Counter[str](), ""

    def _layer(self, name: str, **options: Any) -> tuple[str | None, Any, list[str]]:
        """Its system of coordinates, and its features' geometries and names."""
        # GDAL may parse the whole file again for each layer.
        _worker.allow(4 * self._size)
        facts, ids, geometries, fields = self._ogr.raw.read(
            self._path, layer=name, return_fids=True, datetime_as_string=True, **options
        )
        option, names = _names(list(facts["fields"]), fields, len(ids), self._choices)
        self._by = self._by or option
        return facts["crs"], geometries, names

    def _journeys(self, kind: str) -> Iterator[Shape]:
        """GPX's routes or tracks, with the segments of each joined. As lines, a segment of one point is invalid."""
        if not (names := self._layer(f"{kind}s", read_geometry=False)[2]):
            return
        _, _, vertices, (owners,) = self._ogr.raw.read(self._path, layer=f"{kind}_points", columns=[f"{kind}_fid"])
        points = self._shapely.get_coordinates(self._shapely.from_wkb(vertices), include_z=self._choices.heights)
        parts = np.split(points, np.searchsorted(owners, np.arange(1, len(names))))
        for number, (name, own) in enumerate(zip(names, parts, strict=True), 1):
            self._left_out[f"empty {kind}s"] += not len(own)
            if len(own):
                yield Shape(checked_points(own, f"{kind} {number}"), "open", name)

    def _features(self, layer: str, where: str) -> tuple[list[Shape], str]:
        (crs, geometries, names), shapes = self._layer(layer), list[Shape]()
        for number, (data, name) in enumerate(zip(geometries, names, strict=True), 1):
            what = f"feature {number}{where}"
            if data is not None and (geometry := self._shapely.from_wkb(data, on_invalid="fix")) is None:
                raise accel.InputError(f"{what} has a line or a ring with too few vertices")
            if data is None or geometry.is_empty:
                self._left_out["features without a geometry"] += 1
            else:
                shapes += (parts := list(parts_of(geometry, what, name, skips_points=True)))
                self._left_out["points"] += not parts
        return (shapes, "") if self._choices.as_written or not shapes else _on_earth(shapes, crs)

    def read(self) -> Contents:
        if (ending := suffix(self._path)) == ".gpx":
            layers = [([*self._journeys("route"), *self._journeys("track")], WGS84)]
        else:
            names = [name for name, kind in self._ogr.list_layers(self._path) if kind]
            layers = [self._features(name, f" of the layer {name!r}" * (len(names) > 1)) for name in names]
        if len(systems := {crs for shapes, crs in layers if shapes}) > 1:
            raise accel.InputError("only some of its layers say where on Earth they are; give --unit file")
        if not systems:
            raise accel.InputError("the file holds no track or line; to join single points, save them as a table")
        notes = tuple(f"{what} are left out: {count:,}" for what, count in self._left_out.items() if count)
        shapes = [shape for own, _ in layers for shape in own]
        return Contents(shapes, ending[1:], systems.pop(), taken=("", self._by), notes=notes)


def _names(header: list[str], fields: list[Any], count: int, choices: Choices) -> tuple[str, list[str]]:
    """The --by that was taken, and each feature's name."""
    columns = {name.casefold(): values for name, values in zip(header, fields, strict=True)}
    for option in (*choices.by, "name", "id"):
        keys = [each.strip().casefold() for each in option.split(",")]
        if set(keys) <= columns.keys():
            rows = zip(*(columns[key].tolist() for key in keys), strict=True)
            names = [" ".join(str(each).strip() for each in row if each is not None and each == each) for row in rows]
            if option in choices.by or any(names):
                return option * (option in choices.by), names
    return "", [""] * count


def _on_earth(shapes: list[Shape], crs: str | None) -> tuple[list[Shape], str]:
    """In longitude and latitude, if the system tells. A map's own metres may be far from those on the ground."""
    if crs in (None, "EPSG:4326", "EPSG:4979"):
        return shapes, WGS84 if crs else ""
    pyproj = require("pyproj", "reading maps")
    try:
        system = pyproj.CRS(crs)
        if not (system.is_geographic or system.is_projected) or system.name.lower().startswith("undefined"):
            return shapes, ""
        transform = pyproj.Transformer.from_crs(system.to_2d(), "EPSG:4326", always_xy=True).transform
    except pyproj.exceptions.ProjError as error:
        raise accel.InputError(f"its coordinate system is unknown ({str(error)[:200]}); give --unit file") from None
    metres = system.axis_info[2].unit_conversion_factor if len(system.axis_info) > 2 else 1.0

    def moved(points: Points) -> Points:
        places = np.column_stack([*transform(*points[:, :2].T.tolist()), points[:, 2:] * metres])
        if not np.isfinite(places).all():
            raise accel.InputError(f"some of its coordinates are no place in {system.name[:80]}; give --unit file")
        return places

    return [shape._replace(points=moved(shape.points)) for shape in shapes], WGS84
