"""Curves in a table: which columns are coordinates, and which tell the curves apart."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import numpy as np

from .._column_names import AXES, LENGTHS, words
from .._columns import Columns
from .._csv import Table
from ._curves import Indices, Points
from ._shapes import WGS84, Contents, Shape

# What a curve may be of. The first that a table has is used.
_NOUNS = """curve trajectory traj track trip route path line shape polygon tid flight particle vehicle mmsi vessel
    ship icao24 taxi animal individual agent object user""".split()  # noqa: SIM905
_ID_WORDS = words("id fid uid identifier local no nr num number name label")
# What is measured or noted along a curve, and may well repeat.
_MEASURES = words("""speed velocity sog cog heading bearing course accuracy hdop vdop pdop satellites sats quality
    intensity temperature pressure hr heart cadence power distance dist radius area height alt altitude ele elevation
    depth x y z lat lon""")
_NOTES, _MISSING = words("note notes comment remark description"), words("na n/a nan null none")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?")
_BY = "--by NAME, or --by none for one curve"
# A column can name curves if at least a third of its values are repeats.
_MOST_DISTINCT = 2 / 3


class Choices(NamedTuple):
    """The command's options. A table takes the first of `columns`, and of `by`, that it has."""

    columns: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    heights: bool = False
    as_written: bool = False


def _first_fit(columns: Columns, options: tuple[str, ...]) -> tuple[str, list[tuple[str, int]]]:
    """The option, and the role (or "") and the column of each of its entries."""
    for option in options:
        entries = [
            (role.strip(), columns.named(name)) for role, _, name in (e.rpartition("=") for e in option.split(","))
        ]
        if option == "none" or all(column is not None for _, column in entries):
            return option, [(role, column) for role, column in entries if column is not None and option != "none"]
    return "", []


def _axes(columns: Columns, listed: list[tuple[str, int]], heights: bool) -> tuple[list[int], bool]:
    """The coordinates that have a name, and whether they are longitude, latitude and perhaps height."""
    if listed:
        roles = {
            role or next((r for r in ("lon", "lat") if columns.names[k].rank(r) < 3), "height"): k for role, k in listed
        }
        on_earth = {"lon", "lat"} <= roles.keys() <= {"lon", "lat", "height"} and len(roles) == len(listed)
        if any(role for role, _ in listed) and not on_earth:
            raise columns.error("only lon=, lat= and height= can stand before a name, and the first two go together")
        axes = (
            [roles[role] for role in ("lon", "lat", "height") if role in roles] if on_earth else [k for _, k in listed]
        )
        columns.given = {str(k): k for k in axes}
        columns.used.update(axes)
    else:
        on_earth = max(map(columns.rank, ("lon", "lat"))) < max(map(columns.rank, "xy"))
        axes = columns.axes("lon", "lat") if on_earth else columns.axes("x", "y", "z")
        if len(axes) < 2 and min(map(columns.rank, AXES.keys() - {"z"})) < 2:
            raise columns.error("the header must name both x and y, or both lon and lat")
        if len(axes) < 2:
            axes, columns.used = [], set()
    if heights and len(axes) == 2:
        if (height := columns.find("height" if columns.rank("height") < 3 else "z", 2)) is None:
            raise columns.error("--heights needs a column of heights")
        axes.append(height)
    return axes, on_earth and bool(axes)


def _curve_ids(columns: Columns) -> tuple[int | None, bool]:
    """The column that says which curve a row belongs to, and whether its name leaves no doubt of that."""
    table, ranked = columns.table, []
    for k in columns.unused():
        own, first = columns.names[k].words, table.texts(k)[:100].tolist()
        if (nouns := own - _ID_WORDS) and nouns <= set(_NOUNS) and not any(map(_FRACTION.fullmatch, first)):
            ranked.append((min(map(_NOUNS.index, nouns)), k))
        elif own in ({"id"}, {"name"}) or (not (k or own) and table.width > 2 and all(t[:1].isalpha() for t in first)):
            ranked.append((len(_NOUNS) + (own != {"id"}), k))
    columns.used.update(k for _, k in ranked if not table.header or table.width == 2 or not columns.names[k].words)
    for rank, k in sorted(ranked):
        # A column in which no value repeats numbers the vertices, and not the curves.
        if len(texts := columns.labels(k)[1]) < len(table) or ("" in texts and rank < len(_NOUNS)):
            if rank >= len(_NOUNS) and len(texts) > _MOST_DISTINCT * len(table):
                raise columns.error(f"column {table.label(k)} may name the curves, or their vertices", _BY)
            return k, rank < len(_NOUNS)
    return None, False


def _unnamed_axes(columns: Columns) -> list[int]:
    axes, header = columns.unused(), columns.table.header
    # pandas and R number the rows in a first column that has no name.
    numbered = bool(header and not header[0] and columns.table.width > 2)
    if not axes or (header and len(header) - numbered > 2):
        raise columns.error("the header does not say which columns are the coordinates", f"--columns X,Y and {_BY}")
    columns.used.update(axes)
    return [k for k in axes if k or not numbered]


def _steps(columns: Columns, column: int, rows: Indices) -> Points | None:
    """From each of these rows to the next, in a column of numbers or of ISO dates."""
    texts = np.strings.replace(columns.table.texts(column)[rows], ",", ".")
    try:
        is_date = re.match(r"\d{4}-\d\d-\d\d", texts[0])
        with np.errstate(all="ignore"):
            return np.diff(np.unique(texts, return_inverse=True)[1] if is_date else texts.astype(float)).astype(float)
    except ValueError:
        return None


def _may_name_curves(columns: Columns, k: int, curves: Indices, is_order: bool, is_sure: bool) -> bool:
    name, texts = columns.names[k], columns.table.texts(k)
    has_words = not is_order and any(text[:1].isalpha() and text.lower() not in _MISSING for text in texts[:100])
    # A whole word in brackets is seldom a unit, as in `bird (ring)`.
    has_unit = name.unit and not re.fullmatch("[a-z]{4,}(?<!inch)", name.unit)
    is_measure = (has_unit or name.words & _MEASURES) and not {name.unit, *name.words} & _ID_WORDS
    if name.words & _NOTES or (is_measure and not (is_order or has_words)):
        return False
    codes, values = columns.labels(k)
    groups, runs = len(np.unique(curves * len(values) + codes)), np.count_nonzero(np.diff(codes)) + 1
    most = len(codes) - 1 if has_words else _MOST_DISTINCT * len(codes)
    if groups == curves.max() + 1:
        return False
    # A measurement may repeat too, but then it comes back to earlier values.
    if not (is_order or name.words & {*_NOUNS, *_ID_WORDS}) and any(map(_FRACTION.fullmatch, values)):
        return bool(runs == groups <= most)
    # Numbers that count each curve's vertices, under a name such as `id`, cut across the runs of the curves' names.
    return bool(groups <= most or (runs <= most and not (is_sure or is_order)))


def _refuse_other_splits(columns: Columns, curves: Indices, rows: Indices, is_sure: bool) -> None:
    """No other column may suggest that what is read as one curve is several."""
    table, inside = columns.table, np.diff(curves[rows]) == 0
    for k in columns.unused():
        is_order = min(map(columns.names[k].rank, ("time", "sequence"))) < 2
        if _may_name_curves(columns, k, curves, is_order, is_sure):
            raise columns.error(f"column {table.label(k)} splits the rows into groups, as if it named curves", _BY)
        # Nothing is sorted by a name such as `stop_sequence`, which may be the order of something else.
        must_rise = is_order or columns.names[k].rank("sequence") < 3
        if must_rise and (steps := _steps(columns, k, rows)) is not None and (steps[inside] > 0).any():
            for place in np.flatnonzero((steps < 0) & inside)[:1]:
                cure = f"sort the rows by it, or say how to take them as they are: {_BY}"
                raise table.error(f"column {table.label(k)} goes back here; {cure}", rows[place + 1])


def _in_order(columns: Columns, curves: Indices) -> Indices:
    """The rows, curve after curve. GTFS numbers them, in any order; but the `seq` of a log may wrap round."""
    for k in (k for k in columns.unused() if columns.names[k].rank("sequence") < 2):
        if "seq" not in columns.names[k].words and (steps := _steps(columns, k, np.arange(len(curves)))) is not None:
            rows = np.lexsort((places := np.append(0, np.cumsum(steps)), curves))
            if (np.diff(places[rows]) > 0)[np.diff(curves[rows]) == 0].all():
                columns.used.add(k)
                return rows
    return np.argsort(curves, kind="stable")


def _unit(columns: Columns, axes: list[int], on_earth: bool) -> tuple[str, list[float]]:
    if not on_earth:
        return columns.factors(axes)
    units = [columns.names[k].unit for k in axes]
    if LENGTHS.keys() & units[:2] or not set(units[2:]) <= {*LENGTHS, ""}:
        raise columns.error("longitude and latitude must be angles, and a height a length", "--columns or --unit file")
    angles = [math.degrees(1) if unit == "rad" else 1.0 for unit in units[:2]]
    return "", angles + [LENGTHS[unit or "m"] / LENGTHS["m"] for unit in units[2:]]


def read_table(text: str, file: str, choices: Choices) -> Contents:
    if not len(table := Table(text, file)):
        return Contents([], "csv")
    columns = Columns(table)
    (chosen, listed), (by, keys) = _first_fit(columns, choices.columns), _first_fit(columns, choices.by)
    axes, on_earth = _axes(columns, listed, choices.heights)
    ids, is_sure = _curve_ids(columns) if not by else (None, True)
    columns.used.update(id_columns := [k for _, k in keys] if ids is None else [ids])
    is_named, axes = bool(axes), axes or _unnamed_axes(columns)
    # Two columns of other names need not be of one kind: they may be a time and a price.
    converts = not choices.as_written and (is_named or all(columns.names[k].unit in LENGTHS for k in axes))
    unit, factors = _unit(columns, axes, on_earth) if converts else ("", [1.0])
    with np.errstate(over="ignore"):
        points = columns.points(axes, id_columns) * factors
    curves, parts = np.zeros(len(table), np.int64), []
    for k in id_columns:
        for row in np.flatnonzero(table.texts(k) == "")[:1]:
            raise table.error(f"the row does not say which curve it belongs to, in column {table.label(k)}", row)
        parts.append(part := columns.labels(k, None if by else "curve"))
        curves = np.unique(curves * len(part[1]) + part[0], return_inverse=True)[1]
    rows = _in_order(columns, curves)
    if not by:
        _refuse_other_splits(columns, curves, rows, is_sure)
    shapes = []
    for own in np.split(rows, np.flatnonzero(np.diff(curves[rows])) + 1):
        is_ring = len(own) > 3 and (points[own[0]] == points[own[-1]]).all()
        name = " ".join(texts[codes[own[0]]] for codes, texts in parts)
        shapes.append(Shape(points[own], "ring" if is_ring else "open", name))
    unused = tuple(map(table.label, columns.unused()))
    return Contents(shapes, "csv", WGS84 if on_earth else "", unit, unused, (chosen, by))
