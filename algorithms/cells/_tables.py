"""Cells in CSV: the plain form with named columns, and both forms of PhysiCell's cells.csv."""

from __future__ import annotations

import math
import re
import warnings
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

import accel

from .._checks import float_dtype
from .._column_names import words
from .._columns import Columns
from .._csv import Table, csv_text, guarded
from .._files import FilePath, decoded, read_bytes, source_name
from . import _checks
from ._columns import Columns as State
from ._columns import volume

PHYSICELL_VOLUME = 2494
MAX_BYTES = 1 << 31

_SIZES = "diameter", "radius", "volume"
_ROLES = (*"xyz", *_SIZES, "area", "mass", "density", "adherence", "type", "id", "shape", "time")
# In a table without z, a column with one of these words may be the third coordinate under another name.
_LIKE_Z = words("z depth slice plane layer height elevation")
_SAVED = "id", *"xyz", "diameter", "mass", "adherence", "type"
_ROWS_AT_ONCE = 1 << 16


def _diameter(volumes: Any) -> Any:
    return np.cbrt(6 / math.pi * volumes)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", text))


class _Reader:
    def __init__(self, table: Table, dtype: str, chosen: str | None) -> None:
        self.table, self._dtype, self.columns = table, dtype, Columns(table)
        if table.header is None and not chosen:
            if table.width not in (2, 4):
                what = f"its rows have {table.width} fields" if len(table) else "it has no rows"
                raise table.error(f"a file needs a header with x and y, or rows of x,y or x,y,z,typeID; but {what}")
            chosen = "1,2,3,type=4" if table.width == 4 else "1,2"
        # In a file that `write` made, the later columns are fields, whatever their names seem to say.
        if tuple((table.header or ())[: len(_SAVED)]) == _SAVED and not chosen:
            self.columns.given |= {role: k for k, role in enumerate(_SAVED)}
        axes = iter("xyz")
        for role, _, name in (entry.rpartition("=") for entry in (chosen.split(",") if chosen else ())):
            if (role := role.strip() or next(axes, "")) not in _ROLES:
                raise table.error(f"--columns takes those of x, y and z, and ROLE=NAME for any of {', '.join(_ROLES)}")
            if (column := self.columns.named(name)) is None and name.strip() != "none":
                raise self.columns.error(f"there is no column {name!r}")
            self.columns.given[role] = column

    def find(self, role: str) -> int | None:
        """A column without any value counts as absent. Plain words are allowed only where they cannot mislead."""
        column = self.columns.find(role, int(role in (*_SIZES, "area", "mass", "type")))
        return column if column is not None and (self.table.texts(column) != "").any() else None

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

    def _axes(self) -> list[int]:
        """The columns of x and y, and of z unless the cells lie in a plane."""
        columns = self.columns
        if len(axes := columns.axes(*"xyz")) < 2:
            raise columns.error(f"the header has no column {'xy'[len(axes)]!r}; x and y are needed")
        for k in columns.unused() if len(axes) == 2 and "z" not in columns.given else ():
            if columns.names[k].words & _LIKE_Z and k not in columns.given.values():
                problem = f"the header has no column 'z', but column {self.table.label(k)} may give it"
                raise columns.error(problem, "--columns z=NAME, or z=none")
        return axes

    def _size(self, is_flat: bool) -> tuple[str, int | None]:
        """The role of the column that gives the cells' sizes, and its number. The user's choice comes first."""
        columns = self.columns
        # Beside three coordinates, an area may be of the surface or of a section.
        sizes = (*_SIZES, "area") if is_flat or "area" in columns.given else _SIZES
        for role in sorted(sizes, key=lambda role: role not in columns.given):
            if (column := self.find(role)) is not None:
                return role, column
        for k in columns.unused() if columns.given.keys().isdisjoint(sizes) else ():
            if min(map(columns.names[k].rank, sizes)) < 3 or columns.names[k].rank("size") < 2:
                options = "--columns diameter=NAME (or radius=, volume=, area=), or diameter=none"
                raise columns.error(f"column {self.table.label(k)} may give the cells' sizes", options)
        return "", None

    def spheres(self, is_physicell: bool) -> tuple[NDArray[Any], NDArray[Any]]:
        """The positions and the diameters, in the unit of x."""
        table, axes = self.table, self._axes()
        role, column = self._size(is_flat=len(axes) == 2)
        if column is not None and role == "area":
            # A unit of area stands for the side of its square.
            name = self.columns.names[column]
            unit = name.unit or next((word for word in name.words if re.fullmatch("[nucmk]?m2", word)), "")
            self.columns.names[column] = name._replace(unit=unit.removesuffix("2"))
        _, factors = self.columns.factors(axes if column is None else [*axes, column])
        with np.errstate(over="ignore"):
            positions = self.checked("position", self.columns.points(axes) * factors[: len(axes)])
            positions = np.pad(positions, ((0, 0), (0, 3 - len(axes))))
            diameters = np.full(len(table), _diameter(PHYSICELL_VOLUME) if is_physicell else 1.0)
            if column is not None:
                texts = np.strings.lower(table.texts(column))
                skipped = ((texts == "") | (texts == "s") | (texts == "skip")) & (is_physicell and role == "volume")
                sizes = self.checked(role, np.where(skipped, 1, table.numbers(column, absent=skipped)))
                sizes = np.sqrt(sizes / math.pi) if role == "area" else sizes
                sizes = _diameter(sizes) if role == "volume" else sizes * (1 + (role != "diameter"))
                diameters = np.where(skipped, diameters, sizes * factors[-1])
        return positions, self.checked("diameter", diameters)

    def masses(self, diameters: NDArray[Any]) -> NDArray[Any]:
        if (masses := self.numbers("mass")) is not None:
            return masses
        density = self.numbers("density")
        return self.checked("mass", volume(diameters.astype(self._dtype)) * (1 if density is None else density))

    def types(self) -> tuple[Any, tuple[str, ...]]:
        """The types, and their names if they have any. Names are numbered as they first appear."""
        if (column := self.find("type")) is None:
            return 0, ()
        if self.table.header is None or _is_number(self.table.texts(column)[0]):
            return self.whole_numbers(column, "type", -(2**31), 2**31 - 1), ()
        types, names = self.columns.labels(column, "type")
        for number, name in enumerate(names):
            if not name or _is_number(name):
                raise self.table.error(
                    f"the type {name!r} is not a name, as the others are", int(np.argmax(types == number))
                )
        return types, tuple(names)

    def ids(self) -> NDArray[np.int64]:
        if (column := self.find("id")) is None:
            if (time := self.find("time")) is not None and len(self.columns.labels(time)[1]) > 1:
                problem = f"column {self.table.label(time)} has several times, so a cell may be listed more than once"
                raise self.columns.error(f"{problem}; keep the rows of one time", "--columns time=none to read all")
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


def read(path: FilePath, options: dict[str, Any]) -> tuple[dict[str, Any], NDArray[np.int64], tuple[str, ...]]:
    """The arguments of a Simulation, its ids, and the names of its types.

    The option `columns` is as --columns. Those such as `mass` override the file's columns, and are in id order.
    """
    table = Table(decoded(read_bytes(path, MAX_BYTES)), file := source_name(path))
    dtype = float_dtype(options.get("dtype"), accel.get_backend(options.get("backend"))).name
    reader = _Reader(table, dtype, options.get("columns"))
    reader.refuse_other_shapes()
    positions, diameters = reader.spheres(is_physicell=reader.columns.find("type") is not None)
    types, names = reader.types()
    adherence, ids = reader.numbers("adherence"), reader.ids()
    columns = {"diameters": diameters, "types": types, "adherence": 0 if adherence is None else adherence}
    if "diameters" not in options or reader.find("mass") is not None:
        columns["mass"] = reader.masses(diameters)
    if unused := reader.columns.unused():
        warnings.warn(f"{file}: these columns are not used: {', '.join(map(table.label, unused))}", stacklevel=4)
    order = np.argsort(ids)
    columns = {name: np.broadcast_to(values, len(table))[order] for name, values in columns.items()}
    settings = {name: value for name, value in options.items() if name != "columns"}
    return {"positions": positions[order]} | columns | settings, ids[order], names


def _printable(values: NDArray[Any]) -> Any:
    """Python prints the shortest digits that read back as the same float64. NumPy does so for float32, but slower."""
    return (values.astype(np.dtypes.StringDType()) if values.dtype == np.float32 else values).tolist()


def write(simulation: State, file: BinaryIO, physicell: bool) -> None:
    kinds, types = np.unique(simulation.types, return_inverse=True)
    names = [simulation._type_name(kind) for kind in kinds]
    if simulation.type_names:
        names = list(map(guarded, names))
    axes, labels = simulation.positions.T, np.array(names, np.dtypes.StringDType())[types]
    if physicell:
        columns = {**dict(zip("xyz", axes, strict=True)), "type": labels, "volume": volume(simulation.diameters)}
    else:
        saved = simulation.ids, *axes, simulation.diameters, simulation.mass, simulation.adherence, labels
        columns = dict(zip(_SAVED, saved, strict=True))
        for name, values in simulation.fields.items():
            values = values.view(np.uint8) if values.dtype == bool else values
            columns |= {name: values} if values.ndim == 1 else {f"{name}:{k}": part for k, part in enumerate(values.T)}
    file.write(csv_text([columns]).encode())
    for first in range(0, len(simulation), _ROWS_AT_ONCE):
        parts = (_printable(values[first : first + _ROWS_AT_ONCE]) for values in columns.values())
        file.write(csv_text(zip(*parts, strict=True)).encode())
