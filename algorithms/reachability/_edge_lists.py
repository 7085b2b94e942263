"""Edge lists, as SNAP, NetworkX and spreadsheets write them: a line for each edge, with the names of its two ends."""

from __future__ import annotations

import array
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

import accel

from .._csv import normalised, unguarded
from ._network import Network
from ._node_names import doubt, is_number, known_ends, words_of

_LONGEST_LINE = 1 << 16
# The separator is chosen by so many rows, from among so many lines.
_SAMPLE_ROWS, _SAMPLE_LINES = 200, 10_000
# In order of preference. A blank stands for any run of white space.
_DELIMITERS = "\t;, "

_WHOLE = re.compile(r"-?[0-9]{1,18}")
# NetworkX ends a line with the edge's attributes.
_ATTRIBUTES = re.compile(r"""[\s,;]\{(?:['"0-9].*)?\}\s*$""")
# The first comments of SNAP's files and of KONECT's.
_UNDIRECTED = re.compile(r"#\s*undirected graph\b|%\s*sym\s", re.IGNORECASE)
_BIPARTITE = re.compile(r"%\s*bip\s")
# Headings in unknown words are the ends if there are just two, or a third for the weight.
_PLAIN_HEADERS = [False, False], [False, False, True]
_CHOOSE = "give the two columns by name, or by number if there is no header, as in --columns 1,2"

Row = tuple[int, list[str]]


class _Reader:
    def __init__(self, text: str, file: str, columns: tuple[str, str] | None) -> None:
        self._data, self._file, self._columns = text.encode(), file, columns
        self._undirected = self._has_attributes = self._has_heading_comment = False
        self._header: list[str] | None = None
        self._numbered_columns = None
        if columns and all(map(_WHOLE.fullmatch, columns)):
            self._numbered_columns = int(columns[0]) - 1, int(columns[1]) - 1
        self._delimiter = max(_DELIMITERS, key=self._fit)

    def _error(self, message: str, line: int | None = None) -> accel.InputError:
        return accel.InputError(message, self._file, line)

    def _take_comment(self, comment: str, line: int) -> None:
        """One above the first row."""
        self._undirected |= bool(_UNDIRECTED.match(comment))
        self._has_heading_comment |= line < 20 and "\t" in comment and bool(known_ends(comment.split("\t")))
        if _BIPARTITE.match(comment) and not self._columns:
            problem = "a bipartite graph numbers each side from 1, so two nodes would become one"
            raise self._error(f"{problem}; rename one side's, and remove this line", line)

    def _lines(self, delimiter: str) -> Iterator[str]:
        """A comment becomes an empty line, so that the lines keep their numbers."""
        started = quoted = False
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(self._data), "utf-8"), 1):
            if line == "\n":
                yield line
                continue
            if len(line) > _LONGEST_LINE or "\0" in line:
                problem = "is not text" if "\0" in line else f"is past the limit of {_LONGEST_LINE:,} characters"
                raise self._error(f"the line {problem}", number)
            # Below a header, a row may well start with a name such as #python.
            mark = line.lstrip()[:2]
            if not quoted and mark[:1] in ("#", "%") and not (self._header and mark[1:].strip() and delimiter in line):
                if not started:
                    self._take_comment(line, number)
                line = ""
            elif "{" in line and (self._has_attributes or not started) and (attributes := _ATTRIBUTES.search(line)):
                line, self._has_attributes = line[: attributes.start()], True
            started |= bool(line.strip())
            quoted ^= bool(self._header) and line.count('"') % 2 == 1
            yield " ".join(line.partition(" #")[0].split()) if delimiter == " " else line

    def _rows(self, delimiter: str, most_lines: int | None = None) -> Iterator[Row]:
        lines = itertools.islice(self._lines(delimiter), most_lines)
        reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), 1
        try:
            for fields in reader:
                if fields and any(fields := [field.strip() for field in fields]):
                    yield line, fields
                line = reader.line_num + 1
        except csv.Error as error:
            raise self._error(f"check the quotes of this row ({error})", line) from None

    def _fit(self, delimiter: str) -> tuple[bool, bool]:
        """Whether it cuts most rows, and whether it then shows a header. A title may have a separator of its own."""
        rows: list[list[str]] = []
        with contextlib.suppress(accel.InputError):  # It is reported if this delimiter is chosen.
            rows += (fields for _, fields in itertools.islice(self._rows(delimiter, _SAMPLE_LINES), _SAMPLE_ROWS))
        cut = [fields for fields in rows if len(fields) > 1]
        # In `1 2 0,5` the comma is a decimal mark.
        if delimiter == "," and cut and all(re.fullmatch(r"\d+ +\d+ +\S+", fields[0]) for fields in cut):
            return False, False
        return 2 * len(cut) >= len(rows) > 0, any(map(self._named_ends, cut[:20]))

    def _named_ends(self, fields: list[str]) -> list[tuple[int, int]]:
        """The pairs of columns that may be the ends, if the user's choice or the usual words head them in this row."""
        if self._columns is None or self._numbered_columns:
            return known_ends(fields)
        headings = [field.casefold() for field in fields]
        if not all(column.casefold() in headings for column in self._columns):
            return []
        source, target = (headings.index(column.casefold()) for column in self._columns)
        return [(source, target)]

    def _head(self, sample: list[Row]) -> tuple[int, tuple[int, int]]:
        """How many rows come before the edges, and the two columns. A header is noted."""
        chosen, width = self._numbered_columns, max(len(fields) for _, fields in sample)
        filled = [sum(map(bool, fields)) for _, fields in sample]
        for k, (line, fields) in enumerate(sample[:20] if not self._has_attributes else ()):
            # Rows above a header are titles, if a gap or their number of fields sets them apart.
            is_apart = filled[k] not in filled[:k] or line > sample[k - 1][0] + 1
            if is_apart and (ends := self._named_ends(fields)):
                self._header = fields
                if len(ends) > 1 and not chosen:
                    choices = " or ".join(repr(f"{fields[source]},{fields[target]}") for source, target in ends[:5])
                    raise self._error(f"an edge's ends may be {choices}; choose with --columns", line)
                return k + 1, chosen or ends[0]
        line, first = sample[0]
        if self._columns and not chosen:
            raise self._error(f"no header has the columns {self._columns[0]!r} and {self._columns[1]!r}", line)
        # Words above a column of numbers are headings too.
        below = [[fields[k] for _, fields in sample[1:] if k < len(fields)] for k in range(len(first))]
        is_header = not any(map(is_number, first)) and any(texts and all(map(is_number, texts)) for texts in below)
        if is_header and len(first) == width > 1:
            self._header = first
            if not chosen and ["weight" in words_of(heading) for heading in first] not in _PLAIN_HEADERS:
                raise self._error(f"which of {', '.join(map(repr, first[:20]))} are an edge's ends? {_CHOOSE}", line)
        return bool(self._header), chosen or (0, 1)

    def _check_plain(self, sample: list[Row]) -> None:
        """With no header and no choice, what follows the two names must not be able to be a name too."""
        rows = [fields for _, fields in sample]
        kinds = [tuple(bool(field) and not is_number(field) for field in fields[:3]) for fields in rows]
        # As in `1 -> 2` and `e 1 2`.
        has_two_numbers = set(kinds) in ({(False, True, False)}, {(True, False, False)})
        for (line, fields), is_text in zip(sample, kinds, strict=True):
            if len(fields) > 2 and (self._has_attributes or has_two_numbers or (is_text[2] and any(is_text[:2]))):
                hint = "a name with a blank needs quotes, or commas between the names; or " * (self._delimiter == " ")
                raise self._error(f"which two of these {len(fields)} fields are the edge? {hint}{_CHOOSE}", line)
        if len(rows) == len(rows[0]) > 2 and {field for fields in rows for field in fields} <= {"0", "1", "0.0", "1.0"}:
            raise self._error(f"this seems to be an adjacency matrix, which is not supported; or {_CHOOSE}")

    def read(self, may_have_header: bool = True) -> Network:
        if not (sample := list(itertools.islice(self._rows(self._delimiter), _SAMPLE_ROWS))):
            raise self._error("this file is empty, or holds only comments")
        skipped, (source, target) = self._head(sample) if may_have_header else (0, self._numbered_columns or (0, 1))
        header, is_plain = self._header, not (self._header or self._columns)
        # From now on the reader may know of a header, which changes what is a comment.
        rows = (row for row in self._rows(self._delimiter) if not skipped or row[0] > sample[skipped - 1][0])
        width = len(header or sample[0][1])
        if not 0 <= min(source, target) <= max(source, target) < width:
            wanted = "an edge needs two names" if self._columns is None else "--columns counts from 1"
            raise self._error(f"{wanted}, and this row has {width} field{'s' * (width > 1)}", sample[0][0])
        if is_plain:
            self._check_plain(sample)
        # Gephi says of each edge whether it is directed.
        kind = next((k for k, heading in enumerate(header or ()) if heading.lower() == "type"), width)
        numbers, ends, lone = dict[str, int](), array.array("i"), dict[str, int]()
        # Files that were joined end to end repeat their header.
        for line, fields in (row for row in rows if row[1] != header):
            if len(fields) != width:
                fields = self._fitted(fields, width, max(source, target), line)
            if not (fields[source] and fields[target]):
                lone.setdefault(fields[source] or fields[target], line)
                continue
            pair = numbers.setdefault(fields[source], len(numbers)), numbers.setdefault(fields[target], len(numbers))
            ends.extend(pair)
            if self._undirected or (kind < width and fields[kind].lower() in ("undirected", "mutual")):
                ends.extend(pair[::-1])
        if header and (header[source] in numbers or header[target] in numbers):
            if self._numbered_columns:
                self._header = None
                return self.read(may_have_header=False)
            if not self._columns:
                problem = "this row may be a header or an edge, as other rows name a node like one of its fields"
                raise self._error(f"{problem}; {_CHOOSE}", sample[skipped - 1][0])
        # The root of a hierarchy has a row with no parent, and is named in other rows.
        may_have_roots = self._columns or (header and "parent" in words_of(header[source]))
        if lines := [line for name, line in lone.items() if name not in numbers or not may_have_roots]:
            raise self._error("this row lacks an end of its edge; fill it in, or remove the row", lines[0])
        edges = np.frombuffer(ends, np.int32).reshape(-1, 2)
        if is_plain and not self._has_heading_comment:
            self._check_first_row(*sample[0], edges, list(numbers))
        return self._numbered(list(numbers), edges)

    def _fitted(self, fields: list[str], width: int, last_needed: int, line: int) -> list[str]:
        """Spreadsheets add and drop empty fields at the end of a row."""
        may_be_short = self._header or self._columns or (self._delimiter != " " and len(fields) > 1)
        if any(fields[width:]) and not (self._columns and not self._header):
            problem = "; is it an adjacency list, or has a name a separator in it?"
        elif len(fields) < width and not (may_be_short and len(fields) > last_needed):
            problem = "; Matrix Market needs its banner" * (width == 3 and len(fields) == 2 and not self._header)
        else:
            return (fields + [""] * width)[:width]
        where = "the header" if self._header else "the first row"
        raise self._error(f"the row has {len(fields)} fields, but {where} has {width}{problem}", line)

    def _check_first_row(self, line: int, fields: list[str], edges: Any, names: list[str]) -> None:
        """It must not be a header in unknown words, or the sizes of a matrix or a graph."""
        rest = edges[1 + self._undirected :]
        if len(fields) == 3 and fields[0] == fields[1] and fields[2] == str(len(rest)) and len(rest):
            raise self._error(f"if this row has a matrix's sizes, Matrix Market needs its banner; or {_CHOOSE}", line)
        counts_edges = fields[1:] == [str(len(rest))] and len(rest) > 1 and not self._has_attributes
        is_numbered = counts_edges and all(map(_WHOLE.fullmatch, names))
        if is_numbered and int(fields[0]) >= max(int(names[k]) for k in np.unique(rest)):
            problem = "if this row has the numbers of nodes and edges, remove it"
            raise self._error(f"{problem}; if it is an edge, give --columns 1,2", line)
        is_table = self._delimiter != " " and not self._has_attributes
        # pandas heads columns that have no names with 0 and 1.
        is_unlike = not any(map(is_number, names[2:] if fields == ["0", "1"] else fields))
        if is_table and len(rest) and is_unlike and not np.isin(edges[0], rest).any():
            problem = f"{fields[0][:40]!r} and {fields[1][:40]!r} may be headings or nodes, as no other row has them"
            raise self._error(f"{problem}; {_CHOOSE}", line)

    def _numbered(self, texts: list[str], edges: Any) -> Network:
        """Nodes are in the order of their numbers if all have one, and else as they first appear."""
        names = list(map(normalised, texts))
        names = list(map(unguarded, names)) if self._header else names
        distinct = list(dict.fromkeys(names))
        if problem := not self._columns and doubt(distinct, is_typed=bool(self._header)):
            raise self._error(f"{problem}, give --columns")
        if all(map(_WHOLE.fullmatch, distinct)):
            distinct.sort(key=int)
        number = {name: k for k, name in enumerate(distinct)}
        return Network(distinct, np.array([number[name] for name in names], np.int32)[edges])


def read(text: str, file: str, columns: tuple[str, str] | None = None) -> Network:
    """`columns` are the headings, or the numbers from 1, of an edge's source and target."""
    return _Reader(text, file, columns).read()
