"""Tables of numbers as people and spreadsheets save them. Every row is kept, or named in an error."""

from __future__ import annotations

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel

from ._column_names import AXES, parse

MAX_FIELDS = 1 << 27
# As many as a spreadsheet has.
MAX_COLUMNS = 1 << 14
MAX_LINE = 1 << 20

# In order of preference: a file with semicolons often has commas too, in its numbers.
_DELIMITERS = (";", "\t", ",", " ")
_SAMPLE_LINES = 200
_CHUNK_FIELDS = 1 << 18
# Short rows are filled up, so a long header could make a huge table of a small file.
_MOST_FIELDS_A_BYTE = 32
_NUMBER = re.compile(r"[-+\u2212]?(\d+([.,]\d+|\.)?|\.\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+\u2212]?[1-9]\d{0,2},\d{3}")
_FORMULA = re.compile(r"'*[-=+@\t\r]")

Row = tuple[int, list[str]]


class Table:
    """The fields of a CSV file, by column. Blank rows, comments and the titles above the table are left out.

    `header` is None, or the columns' names. `lines` gives each row's line in the file.
    """

    def __init__(self, text: str, file: str | None) -> None:
        self.file, data = file, text.encode()
        sample = list(itertools.islice(self._text(data), _SAMPLE_LINES))
        self._delimiter = max(_DELIMITERS, key=lambda delimiter: _fit(sample, delimiter))
        rows = self._rows(self._text(data))
        self.header, self._header_line, first = _head(rows, self._delimiter)
        self.width = len(self.header or (first[0][1] if first else ()))
        self._fields, self.lines = self._body(itertools.chain(first, rows), len(data))
        self._decimal_comma = self._find_decimal_comma()
        self._check_column_numbers()

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, message: str, row: int | None = None) -> accel.InputError:
        """An error that names the file, and the line of a row."""
        return accel.InputError(message, self.file, None if row is None else int(self.lines[row]))

    def header_error(self, message: str) -> accel.InputError:
        return accel.InputError(message, self.file, self._header_line)

    def label(self, column: int) -> str:
        """What messages call a column."""
        return repr(self.header[column][:60]) if self.header and self.header[column] else str(column + 1)

    def texts(self, column: int) -> NDArray[Any]:
        """A column as NumPy strings, without blanks around them. A row that ends early has empty ones."""
        return self._fields[:, column]

    def numbers(self, column: int, *, absent: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
        """A column of finite numbers. The rows that `absent` marks are not read, and give NaN."""
        rows = np.arange(len(self)) if absent is None else np.flatnonzero(~absent)
        texts = self._fields[:, column] if absent is None else self._fields[rows, column]
        if (example := self._decimal_comma) is not None:
            for row in rows[np.strings.find(texts, ".") >= 0][:1]:
                raise self._bad(row, column, f"has a point, but {example} has a comma; use one decimal mark throughout")
            texts = np.strings.replace(texts, ",", ".")
        values = np.full(len(self), np.nan)
        try:
            values[rows] = texts.astype(np.float64)
        except ValueError:
            for row, text in zip(rows.tolist(), texts, strict=True):
                values[row] = self._number(row, column, text)
        for row in rows[~np.isfinite(values[rows]) | (np.strings.find(texts, "_") >= 0)][:1]:
            raise self._bad(row, column, "is not a finite number")
        return values

    def _number(self, row: int, column: int, text: str) -> float:
        try:
            return float(text.replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            if not text:
                raise self.error(f"column {self.label(column)} has no value", row) from None
            grouped = re.fullmatch(r"[-+]?\d{1,3}([,.'\s]\d{3})+([.,]\d+)?", text)
            raise self._bad(row, column, "is not a number" + "; leave out thousands marks" * bool(grouped)) from None

    def _bad(self, row: int, column: int, problem: str) -> accel.InputError:
        return self.error(f"{self._fields[row, column][:40]!r} in column {self.label(column)} {problem}", row)

    def _check_column_numbers(self) -> None:
        """pandas heads unnamed columns with 0, 1 and so on, which could also be a row of data."""
        if self.header is not None or len(self) < 2 or self.width < 2:
            return
        first, second = self._fields[:2].tolist()
        numbers = [str(column) for column in range(self.width)]
        has_decimals = all("." in text or "," in text for text in second[:2])
        if (self.width > 2 and first == ["", *numbers[:-1]]) or (first == numbers and has_decimals):
            advice = "replace it by their names; if it is data, put the names above it"
            raise self.error(f"if this row only numbers the columns, as pandas does, {advice}", 0)

    def _find_decimal_comma(self) -> str | None:
        """A number that shows the decimal mark to be a comma, for messages. "1,234" shows it only among semicolons."""
        for row, column in zip(*np.nonzero(np.strings.find(self._fields, ",") >= 0), strict=True):
            text = self._fields[row, column]
            if _NUMBER.fullmatch(text) and (self._delimiter == ";" or not _GROUPED.fullmatch(text)):
                return f"{text!r} on line {self.lines[row]}"
        return None

    def _text(self, data: bytes) -> Iterator[str]:
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8"), 1):
            if "\0" in line:
                raise accel.InputError("this is not UTF-8 text; save the file as CSV in UTF-8", self.file, number)
            if len(line) > MAX_LINE:
                raise accel.InputError(f"the line is past the limit of {MAX_LINE:,} characters", self.file, number)
            yield line

    def _rows(self, lines: Iterable[str]) -> Iterator[Row]:
        reader, line = _reader(lines, self._delimiter), 1
        try:
            for fields in reader:
                if len(fields) > MAX_COLUMNS:
                    problem = f"the row has {len(fields):,} fields, past the limit of {MAX_COLUMNS:,} columns"
                    raise accel.InputError(problem, self.file, line)
                fields = [field.strip() for field in fields]
                while fields and not fields[-1]:
                    fields.pop()
                if fields:
                    yield line, fields
                line = reader.line_num + 1
        except csv.Error as error:
            raise accel.InputError(f"check the quotes and the length of this row ({error})", self.file, line) from None

    def _body(self, rows: Iterator[Row], size: int) -> tuple[NDArray[Any], NDArray[np.int64]]:
        width, text = self.width, np.dtypes.StringDType()
        chunks, lines, pending = [], [], []
        # A first column that is no coordinate may hold names such as #1.
        has_names = self.header and min(map(parse(self.header[0]).rank, AXES)) == 3
        for line, fields in rows:
            # A spreadsheet's #N/A starts as a comment does, but stands among numbers.
            if fields[0].startswith("#") and not re.match(r"#[A-Z]", fields[0]):
                if has_names and len(fields) == width and re.match(r"#\w", fields[0]) and _count_numbers(fields) > 1:
                    problem = f"{fields[0][:40]!r} may start a comment, or a row of data"
                    raise accel.InputError(f"{problem}; put a blank after the #, or remove the #", self.file, line)
                continue
            if len(fields) > width:
                where = "the header" if self.header else "the first row"
                hint = "; with decimal commas, separate the fields by semicolons" * (self._delimiter == ",")
                raise accel.InputError(
                    f"the row has {len(fields)} fields, but {where} has {width}{hint}", self.file, line
                )
            lines.append(line)
            pending += fields + [""] * (width - len(fields))
            if len(pending) >= _CHUNK_FIELDS:
                if len(lines) * width > MAX_FIELDS:
                    raise self.error(f"the table has more than the limit of {MAX_FIELDS:,} fields")
                if len(lines) * width > _CHUNK_FIELDS + _MOST_FIELDS_A_BYTE * size:
                    raise accel.InputError(f"nearly all rows end far short of the {width:,} columns", self.file, line)
                chunks.append(np.array(pending, text))
                pending = []
        return np.concatenate([*chunks, np.array(pending, text)]).reshape(len(lines), width), np.array(lines, np.int64)


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


def guarded(name: str) -> str:
    """A spreadsheet would run some names as formulas, unless an apostrophe comes before them."""
    return f"'{name}" if _FORMULA.match(name) else name


def unguarded(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text


def normalised(name: str) -> str:
    """Accents and blanks that look alike have several codes, and programs differ in which they write."""
    return unicodedata.normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ")


def _reader(lines: Iterable[str], delimiter: str, strict: bool = True) -> Any:
    if delimiter == " ":
        lines = (" ".join(line.split()).replace(" (", "(").replace(" [", "[") for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=strict)


def _count_numbers(fields: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(field.strip())) for field in fields)


def _names(fields: list[str]) -> list[str]:
    """NumPy's savetxt puts # before a header."""
    return [field.lstrip("#").strip() for field in fields[fields[:1] == ["#"] :]]


def _count_axes(fields: list[str]) -> int:
    """Up to two. A name with other words counts only beside a second, as a title may have one too."""
    ranks = [min(map(parse(field).rank, AXES)) for field in fields[:1000] if not _NUMBER.fullmatch(field)]
    return 2 if sum(rank < 3 for rank in ranks) > 1 else int(min(ranks, default=3) < 2)


def _fit(sample: list[str], delimiter: str) -> tuple[int, int]:
    """How many rows look like a header or like numbers, when they are cut at this delimiter; and how many have one."""
    try:
        rows = [row[:1000] for row in _reader(sample, delimiter, strict=False) if len(row) > 1]
    except csv.Error:
        return 0, 0
    counts = list(map(_count_numbers, rows))
    start = next((k for k, count in enumerate(counts) if count > 1), len(rows))
    return sum(count > 1 for count in counts) + any(map(_count_axes, rows[:start][-20:])), sum(map(bool, counts))


def _head(rows: Iterator[Row], delimiter: str) -> tuple[list[str] | None, int | None, list[Row]]:
    """The header, its line, and the rows of data that had to be read to find it."""
    above: list[Row] = []
    for line, fields in itertools.islice(rows, _SAMPLE_LINES):
        above.append((line, fields))
        if _count_numbers(fields) > 1 and not fields[0].startswith("#") and _count_axes(fields) < 2:
            break
    # A title may name the axes too, but is seldom as wide as the table.
    scores = [
        (_count_axes(fields) - bool(_count_numbers(fields)), len(_names(fields)) == len(above[-1][1]), -k)
        for k, (_, fields) in enumerate(above)
        if len(fields) > 1
    ]
    if scores and max(scores)[:2] > (1, False):
        line, fields = above[start := -max(scores)[2]]
        return _names(fields), line, above[start + 1 :]
    above = [row for row in above if not row[1][0].startswith("# ")]
    # Without a header to end the titles, a row with even one number may be damaged data, and is kept.
    start = next((k for k, (_, fields) in enumerate(above) if _count_numbers(fields)), 0)
    names, width = (_names(above[start - 1][1]), len(above[start][1])) if start else ([], 1)
    # The first row may lack its last values; but cut at blanks, any title is wide.
    if width > 1 and (len(names) == width or (len(names) > width and delimiter != " ")):
        return names, above[start - 1][0], above[start:]
    return None, None, above[start:]
