"""VTK's XML files for ParaView: the cells, each substance, and the collection that makes a series of them."""

from __future__ import annotations

import base64
import os
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

import accel

from .._files import FilePath, read_bytes, replacing
from ._columns import Columns

_VERTEX = 1
_MAX_COLLECTION_BYTES = 1 << 28


def _document(kind: str, **attributes: str) -> tuple[Element, Element]:
    root = Element("VTKFile", type=kind, version="1.0", byte_order="LittleEndian", header_type="UInt64")
    return root, SubElement(root, kind, attributes)


def _add_arrays(parent: Element, arrays: dict[str, Any]) -> None:
    for name, values in arrays.items():
        # VTK has no half floats.
        values = values.astype(np.float32) if values.dtype == np.float16 else values
        kind = {"f": "Float", "i": "Int"}.get(values.dtype.kind, "UInt") + str(8 * values.itemsize)
        components = str(values.shape[1] if values.ndim > 1 else 1)
        array = SubElement(parent, "DataArray", type=kind, Name=name, NumberOfComponents=components, format="binary")
        data = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
        array.text = base64.b64encode(len(data).to_bytes(8, "little") + data).decode()


def _write(root: Element, path: FilePath) -> None:
    ElementTree.indent(root)
    with replacing(path) as file:
        ElementTree.ElementTree(root).write(file, "utf-8", xml_declaration=True)


def _cells(simulation: Columns) -> Element:
    root, grid = _document("UnstructuredGrid")
    n = len(simulation)
    piece = SubElement(grid, "Piece", NumberOfPoints=str(n), NumberOfCells=str(n))
    data = {"id": simulation.ids, "diameter": simulation.diameters, "type": simulation.types, **simulation.fields}
    _add_arrays(SubElement(piece, "PointData", Scalars="diameter"), data)
    _add_arrays(SubElement(piece, "Points"), {"position": simulation.positions})
    places = np.arange(n + 1, dtype=np.int32)
    vertices = {"connectivity": places[:-1], "offsets": places[1:], "types": np.full(n, _VERTEX, np.uint8)}
    _add_arrays(SubElement(piece, "Cells"), vertices)
    return root


def _substance(simulation: Columns, name: str) -> Element:
    values, substance = simulation.substances[name], simulation._stepper.volumes[name].substance
    parts = f"0 {len(values)}", substance._lo, substance._spacing
    extent, origin, spacing = (" ".join([str(part)] * 3) for part in parts)
    root, image = _document("ImageData", WholeExtent=extent, Origin=origin, Spacing=spacing)
    piece = SubElement(image, "Piece", Extent=extent)
    _add_arrays(SubElement(piece, "CellData", Scalars=name), {name: values.ravel("F")})
    return root


def write_snapshot(simulation: Columns, path: FilePath) -> dict[str, str]:
    """Write the cells to `path` and each substance beside it. Gives each file's name, and what it holds."""
    _write(_cells(simulation), path)
    written = {os.path.basename(path): "cells"}
    for name in simulation.substances:
        beside = f"{os.path.splitext(path)[0]}_{name}.vti"
        _write(_substance(simulation, name), beside)
        written[os.path.basename(beside)] = name
    return written


class Series:
    """A .pvd file, which is valid after every snapshot. A run that goes on from a checkpoint keeps its earlier ones."""

    def __init__(self, path: Path, start: float) -> None:
        self._path = path
        self._root, self._collection = _document("Collection")
        if start and path.is_file():
            try:
                entries = ElementTree.fromstring(read_bytes(path, _MAX_COLLECTION_BYTES)).iter("DataSet")
                self._collection.extend([each for each in entries if float(each.get("timestep", "")) < start])
            except (ElementTree.ParseError, ValueError, LookupError) as error:
                raise accel.InputError(f"cannot add to this series ({error}); choose another name", path) from None

    def add(self, simulation: Columns) -> None:
        files = write_snapshot(simulation, self._path.with_name(f"{self._path.stem}_{simulation.steps:06}.vtu"))
        for part, (file, name) in enumerate(files.items()):
            SubElement(self._collection, "DataSet", timestep=str(simulation.time), part=str(part), name=name, file=file)
        _write(self._root, self._path)
