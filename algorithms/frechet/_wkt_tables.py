"""A table with a column of WKT, as GIS programs and databases export them."""

from __future__ import annotations

import csv
import io
import re

import accel

from .._column_names import AXES, parse
from .._csv import csv_text, unguarded
from ._geometries import MAX_NESTING, WKT_START, read_wkt
from ._shapes import Contents
from ._tables import Choices, read_table

# A geometry at the start of a field. Its commas and blanks would mislead any guess at the table's delimiter.
_FIELD = re.compile(rf'(?:^|(?<=[,;|\t\r]))[ "]{{0,8}}+({WKT_START})', re.I | re.M)
_IS_POINT = re.compile(r"(SRID[^;]*;\s*)?POINT", re.I)
# What stands in for a geometry while the table is cut into fields, on both sides of its number.
_MARK = "\ue000"
_GEOMETRY_NAME = re.compile(r"\w*(wkt|geom|geometry|shape)", re.I)
_SAMPLE = 1 << 16
_MISSING = "", "null", "none", "nan", "na"

Row = tuple[int, list[str]]


def _lifted(text: str) -> tuple[str, list[str]]:
    """The text with a marked number in place of each geometry, and those geometries."""
    pieces, geometries, done, brackets = [], list[str](), 0, re.compile(r'[()"]')
    while found := _FIELD.search(text, done):
        end, depth = found.end(), int(found[0].endswith("("))
        while depth:
            if not (mark := brackets.search(text, end)) or mark[0] == '"':
                raise accel.InputError(
                    "the geometry's brackets do not close", line=text.count("\n", 0, found.end()) + 1
                )
            end, depth = mark.end(), depth + (1 if mark[0] == "(" else -1)
            if depth > MAX_NESTING:
                raise accel.InputError(f"the brackets are nested deeper than the limit of {MAX_NESTING}")
        geometry = text[found.start(1) : end].replace("\N{NO-BREAK SPACE}", " ")
        # Line breaks in a geometry are counted, so that later rows keep their numbers.
        pieces += [text[done : found.start(1)], f"{_MARK}{len(geometries)}{_MARK}", "\v" * geometry.count("\n")]
        geometries.append(geometry)
        done = end
    return "".join([*pieces, text[done:]]), geometries


def _rows(text: str) -> list[Row]:
    start = text.rfind("\n", 0, text.index(_MARK)) + 1
    unquoted = re.sub(r'"[^"]*"', "", text[start : start + _SAMPLE].partition("\n")[0])
    delimiter = next((each for each in "\t;|" if each in unquoted), ",")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line, hidden = [], 1, 0
    try:
        for fields in reader:
            if any(each.strip() for each in fields) and not fields[0].startswith("# "):
                rows.append((line, [each.strip() for each in fields]))
            hidden += sum(each.count("\v") for each in fields)
            line = reader.line_num + hidden + 1
    except csv.Error as error:
        raise accel.InputError(f"check the quotes and the length of this row ({error})", line=line) from None
    return rows


def _names_axes(fields: list[str]) -> bool:
    ranks = {role: min(parse(field).rank(role) for field in fields[:1000]) for role in AXES}
    return max(ranks["x"], ranks["y"]) < 3 or max(ranks["lon"], ranks["lat"]) < 3


class _Sheet:
    def __init__(self, text: str) -> None:
        lifted, self._geometries = _lifted(text)
        rows = _rows(lifted)
        start = next((k for k, (_, fields) in enumerate(rows) if any(map(self.geometry, fields))), len(rows))
        self.columns = [k for _, fields in rows[start:][:1] for k, field in enumerate(fields) if self.geometry(field)]
        # A table of coordinates may have a geometry in a title, or something like one in a comment.
        self.is_other = not self.columns or any(_names_axes(fields) for _, fields in rows[start + 1 : start + 20])
        top = None if self.is_other else self._find_header(rows[:start], rows[start])
        self.header, self.rows = ([], rows) if top is None else (rows[top][1], rows[top + 1 :])

    def _find_header(self, above: list[Row], first: Row) -> int | None:
        """The highest row that can be one, since a later one may be a row of data whose geometry is damaged."""
        titles = {k: self.field(row, self.columns[0]) for k, row in enumerate(above)}
        fit = [k for k, title in titles.items() if title.lower() not in _MISSING and _MARK not in title]
        named = [k for k in fit if _GEOMETRY_NAME.fullmatch(titles[k])]
        wide = [k for k in fit if len(above[k][1]) >= len(first[1]) and above[k][1][len(first[1]) - 1]]
        return next(iter(named + wide + fit), None)

    @staticmethod
    def field(row: Row, column: int) -> str:
        return row[1][column] if column < len(row[1]) else ""

    def geometry(self, field: str) -> str:
        number = re.fullmatch(rf"{_MARK}([0-9]+){_MARK}", field)
        return self._geometries[int(number[1])] if number else ""

    def text(self, field: str) -> str:
        """As the file has it."""
        return re.sub(rf"{_MARK}[0-9]+{_MARK}", lambda mark: self.geometry(mark[0]), field)

    def find(self, option: str) -> list[int]:
        """The columns of a list of names or numbers, or none unless all are there."""
        width = max(len(self.header), len(self.rows[0][1]))
        known = {str(k + 1): k for k in range(width)} | {name.casefold(): k for k, name in enumerate(self.header)}
        keys = [each.strip().casefold() for each in option.split(",")]
        return [known[key] for key in keys] if set(keys) <= known.keys() else []

    def holds_points(self, column: int) -> bool:
        return all(_IS_POINT.match(text) for row in self.rows if (text := self.geometry(self.field(row, column))))

    def checked(self, column: int) -> list[tuple[int, str]]:
        """Each row's line and geometry."""
        for row in self.rows:
            if self.header and any(row[1][len(self.header) :]):
                raise accel.InputError(f"the row has more fields than the header's {len(self.header)}", line=row[0])
            if not self.geometry(field := self.field(row, column)):
                problem = f"{self.text(field)[:40]!r} is not WKT" if field else "the row has no geometry"
                raise accel.InputError(problem, line=row[0])
        return [(row[0], self.geometry(row[1][column])) for row in self.rows]

    def names(self, by: tuple[str, ...]) -> tuple[str, list[str]]:
        """The --by that was taken, and each row's name."""
        option = next((each for each in by if self.find(each)), "")
        words = [parse(name).words for name in self.header]
        known = [k for word in ("name", "id") for k, each in enumerate(words) if each == {word}]
        known += [k for k, each in enumerate(words) if each & {"name", "id", "label"}]
        columns = self.find(option) if option else known[:1]
        return option, [" ".join(unguarded(self.text(self.field(row, k))) for k in columns) for row in self.rows]


def _points_as_columns(sheet: _Sheet, column: int, file: str, choices: Choices) -> Contents:
    """A column of points has a vertex in each row, and so is a table like any other."""
    found = read_wkt(geometries := sheet.checked(column))
    if len({shape.points.shape for shape in found.shapes}) > 1:
        raise accel.InputError("only some of the points have heights")
    axes = (["lon", "lat", "height"] if found.crs == "4326" else ["x", "y", "z"])[: found.shapes[0].points.shape[1]]
    width = max(len(sheet.header), *(len(fields) for _, fields in sheet.rows))
    others = [k for k in range(width) if k != column]
    # The rows stay on their lines, for the sake of errors.
    lines: list[list[object]] = [[] for _ in range(geometries[-1][0] + (not sheet.header))]
    lines[0] = [*(sheet.field((0, sheet.header), k) for k in others), *axes]
    for row, shape in zip(sheet.rows, found.shapes, strict=True):
        fields = (" ".join(sheet.text(sheet.field(row, k)).split()) for k in others)
        lines[row[0] - bool(sheet.header)] = [*fields, *shape.points[0].tolist()]
    return read_table(csv_text(lines), file, choices._replace(columns=()))._replace(crs=found.crs)


def read_wkt_table(text: str, file: str, choices: Choices) -> Contents | None:
    """None if the table's curves are not in a column of WKT."""
    if not _FIELD.search(text, 0, _SAMPLE) or _MARK in text:
        return None
    if (sheet := _Sheet(re.sub(r"\r\n?", "\n", text))).is_other:
        return None
    if chosen := next((each for each in choices.columns if sheet.find(re.sub(r"\w+=", "", each))), ""):
        if len(columns := sheet.find(chosen)) != 1 or columns[0] not in sheet.columns:
            return None
    else:
        columns = [k for k in sheet.columns if not sheet.holds_points(k)] or sheet.columns
        has_axes = bool(sheet.header) and _names_axes(sheet.header)
        if has_axes and sheet.holds_points(columns[0]):
            return None
        if has_axes or len(columns) > 1:
            other = "other columns name coordinates" if has_axes else f"so does column {columns[1] + 1}"
            raise accel.InputError(f"column {columns[0] + 1} holds WKT, and {other}; choose with --columns")
    if sheet.holds_points(columns[0]):
        contents = _points_as_columns(sheet, columns[0], file, choices)
        return contents._replace(taken=(chosen, contents.taken[1]))
    by, names = sheet.names(choices.by)
    return read_wkt(sheet.checked(columns[0]), names)._replace(taken=(chosen, by))
