"""Cells in CSV: the plain form with named columns, and both forms of PhysiCell's cells.csv."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
import warnings
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

import accel

from .._csv import Table, guarded, unguarded
from . import _checks
from ._columns import volume
from ._simulation import Simulation, dtype_name

PHYSICELL_VOLUME = 2494

_TYPE = ("type", "cell type", "cell_type", "typeid")
# A header with a type and none of these is PhysiCell's.
_PLAIN = ("id", "diameter", "radius", "mass", "density", "adherence")
_ROWS_AT_ONCE = 1 << 16


def _diameter(volumes: Any) -> Any:
    return np.cbrt(6 / math.pi * volumes)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", text))


class _Reader:
    def __init__(self, table: Table, dtype: str) -> None:
        self.table, self._dtype = table, dtype
        self.used: set[int] = set()

    def find(self, *names: str) -> int | None:
        """A column without any value counts as absent."""
        if (column := self.table.find(*names)) is None:
            return None
        self.used.add(column)
        return column if (self.table.texts(column) != "").any() else None

    def checked(self, name: str, values: NDArray[Any]) -> NDArray[Any]:
        if fault := _checks.cast_fault(name, values, self._dtype):
            raise self.table.error(fault[1], fault[0])
        return values

    def numbers(self, name: str) -> NDArray[Any] | None:
        column = self.find(name)
        return None if column is None else self.checked(name, self.table.numbers(column))

    def whole_numbers(self, column: int, name: str, least: int, most: int) -> NDArray[np.int64]:
        values = self.table.numbers(column)
        for row in np.flatnonzero((values % 1 != 0) | (values < least) | (values > most))[:1]:
            text = self.table.texts(column)[row]
            raise self.table.error(f"the {name} {text!r} is not a whole number from {least:,} to {most:,}", row)
        return values.astype(np.int64)

    def positions(self) -> NDArray[Any]:
        table = self.table
        if table.header is None and table.width != 4:
            what = f"its rows have {table.width} fields" if len(table) else "it has no rows"
            raise table.error(f"a file needs a header with x, y and z, or else rows of x,y,z,typeID; but {what}")
        columns = [table.find(name) for name in "xyz"] if table.header else [0, 1, 2]
        if missing := [name for name, column in zip("xyz", columns, strict=True) if column is None]:
            message = f"the header has no column {missing[0]!r}; x, y and z are needed"
            raise accel.InputError(message, table.file, table.header_line)
        self.used.update(found := [column for column in columns if column is not None])
        return self.checked("position", np.column_stack([table.numbers(column) for column in found]))

    def physicell_diameters(self) -> Any:
        if (column := self.find("volume")) is None:
            return _diameter(PHYSICELL_VOLUME)
        texts = np.strings.lower(self.table.texts(column))
        skipped = (texts == "") | np.strings.startswith(texts, "s")
        volumes = np.where(skipped, PHYSICELL_VOLUME, self.table.numbers(column, absent=skipped))
        return _diameter(self.checked("volume", volumes))

    def plain_diameters(self) -> Any:
        for name, convert in (("diameter", np.asarray), ("radius", lambda radii: 2 * radii), ("volume", _diameter)):
            if (values := self.numbers(name)) is not None:
                return convert(values)
        return 1

    def diameters(self, physicell: bool) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            found = self.physicell_diameters() if physicell else self.plain_diameters()
        return self.checked("diameter", np.broadcast_to(found, len(self.table)))

    def masses(self, diameters: NDArray[Any]) -> NDArray[Any]:
        if (masses := self.numbers("mass")) is not None:
            return masses
        density = self.numbers("density")
        return self.checked("mass", volume(diameters.astype(self._dtype)) * (1 if density is None else density))

    def types(self) -> tuple[Any, tuple[str, ...]]:
        """The types, and their names if they have any. Names are numbered as they first appear."""
        table = self.table
        if (column := self.find(*_TYPE) if table.header else 3) is None:
            return 0, ()
        texts = table.texts(column).tolist()
        if table.header is None or _is_number(texts[0]):
            return self.whole_numbers(column, "type", 0, 2**31 - 1), ()
        numbers, names = {}, dict[str, tuple[int, str]]()
        for text in dict.fromkeys(texts):
            name = unguarded(unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " "))
            key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
            numbers[text], first = names.setdefault(key, (len(names), name))
            if not text or _is_number(text):
                raise table.error(f"the type {text!r} is not a name, as the others are", texts.index(text))
            if name != first:
                raise table.error(f"the type {name!r} is also spelt {first!r}; use one spelling", texts.index(text))
        return np.array([numbers[text] for text in texts]), tuple(name for _, name in names.values())

    def ids(self) -> NDArray[np.int64]:
        if (column := self.find("id")) is None:
            return np.arange(len(self.table))
        ids = self.whole_numbers(column, "id", 1 - 2**53, 2**53 - 1)
        order = np.argsort(ids, kind="stable")
        for place in np.flatnonzero(np.diff(ids[order]) == 0)[:1]:
            first, again = order[place : place + 2]
            raise self.table.error(f"the id {ids[first]} is also on line {self.table.lines[first]}", again)
        return ids

    def refuse_other_shapes(self) -> None:
        if (column := self.find("shape")) is not None:
            for row, text in enumerate(self.table.texts(column).tolist()):
                if text.lower() not in ("", "sphere", "spherical"):
                    raise self.table.error(f"this cell's shape is {text!r}, but only spheres are modelled", row)


def read(data: bytes, file: str, options: dict[str, Any]) -> Simulation:
    """Options such as `mass` override the file's columns, and are in id order."""
    table = Table(data, file, ("x", "y", "z"))
    reader = _Reader(table, dtype_name(options.get("dtype"), accel.get_backend(options.get("backend"))))
    positions = reader.positions()
    reader.refuse_other_shapes()
    header = table.header
    physicell = header is None or (table.find(*_TYPE) is not None and not any(name in header for name in _PLAIN))
    diameters = reader.diameters(physicell)
    types, names = reader.types()
    adherence, ids = reader.numbers("adherence"), reader.ids()
    columns = {"diameters": diameters, "types": types, "adherence": 0 if adherence is None else adherence}
    if "diameters" not in options or reader.find("mass") is not None:
        columns["mass"] = reader.masses(diameters)
    if unused := [name or f"column {k + 1}" for k, name in enumerate(header or ()) if k not in reader.used]:
        warnings.warn(f"{file}: these columns are not used: {', '.join(map(repr, unused))}", stacklevel=5)
    order = np.argsort(ids)
    columns = {name: np.broadcast_to(values, len(table))[order] for name, values in columns.items()}
    simulation = Simulation(positions[order], **columns | options)
    simulation._labels, simulation._type_names = ids[order], names
    return simulation


def _printable(values: NDArray[Any]) -> Any:
    """Python prints the shortest digits that read back as the same float64. NumPy does so for float32, but slower."""
    return (values.astype(np.dtypes.StringDType()) if values.dtype == np.float32 else values).tolist()


def write(simulation: Simulation, file: BinaryIO, physicell: bool) -> None:
    kinds, types = np.unique(simulation.types, return_inverse=True)
    names = [simulation._type_name(kind) for kind in kinds]
    if simulation.type_names:
        names = list(map(guarded, names))
    columns = dict(zip("xyz", simulation.positions.T, strict=True))
    labels = np.array(names, np.dtypes.StringDType())[types]
    if physicell:
        columns |= {"type": labels, "volume": volume(simulation.diameters)}
    else:
        sizes = {"diameter": simulation.diameters, "mass": simulation.mass, "adherence": simulation.adherence}
        columns = {"id": simulation.ids, **columns, **sizes, "type": labels}
        for name, values in simulation.fields.items():
            values = values.view(np.uint8) if values.dtype == bool else values
            columns |= {name: values} if values.ndim == 1 else {f"{name}:{k}": part for k, part in enumerate(values.T)}
    for first in range(0, max(len(simulation), 1), _ROWS_AT_ONCE):
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        if not first:
            writer.writerow(columns)
        parts = (_printable(values[first : first + _ROWS_AT_ONCE]) for values in columns.values())
        writer.writerows(zip(*parts, strict=True))
        file.write(text.getvalue().encode())
