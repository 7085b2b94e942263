"""Reads DIMACS CNF and Stamatiou's table format."""

from __future__ import annotations

import functools
import re
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import accel

from .._files import FilePath, decoded, read_bytes, source_name
from ._formula import MOST_LITERALS, MOST_VARIABLES, Formula, encode, too_many_variables
from ._question import counting_lines

# A literal takes at least two bytes.
MOST_BYTES = 2 * MOST_LITERALS

# The text starts with a line break, so that each line follows one. That is far quicker to look for than `^`.
_COMMENT = re.compile(rb"\n *+c[^\n]*+")
_TRAILER = re.compile(rb"\n *+%")
_HEADER = re.compile(rb"\n *+p[^\n]*+")
_COUNT = re.compile(rb"[-+]?[0-9]{1,100}")
_BLANKS = bytes.maketrans(b"\t\v\f\r", b"   \n")
# Each byte becomes a blank, a digit, a sign, or a question mark.
_KINDS = bytes(
    ord(" " if b in b" \n" else "0" if b in b"0123456789" else "-" if b in b"+-" else "?") for b in range(256)
)
_DIALECTS = {b"a": "quantifiers", b"e": "quantifiers", b"x": "XOR clauses", b"w": "weights of literals on `w` lines"}
# MaxSAT has had no header since 2022. Each line is `h` or a weight, and then one clause.
_HARD_CLAUSE = re.compile(rb"\n *+h ")
_NOT_SOFT_CLAUSE = re.compile(rb"\n *+(?:[^0-9\n]|[^\n]*? 0 +\S|[0-9](?![^\n]* 0 *+(?:\n|$)))")


class _Header(NamedTuple):
    variables: int
    clauses: int
    line: int


class _Reader:
    def __init__(self, data: bytes, name: str, strict: bool) -> None:
        self._name, self._strict = name, strict
        self.repairs: list[str] = []
        text = b"\n" + decoded(data).encode().replace(b"\r\n", b"\n").translate(_BLANKS)
        self.counting_lines = counting_lines(text) if b"c" in text else []
        text = _COMMENT.sub(b"\n", text) if b"c" in text else text
        trailer = _TRAILER.search(text) if b"%" in text else None
        self._text = text[: trailer.start()] if trailer else text
        if trailer and not self._text.strip():
            problem = "a line that starts with % ends the file, and no formula comes before it; comments start with c"
            raise self._error(problem, self._text.count(b"\n") + 1)

    def _error(self, problem: str, line: int | None) -> accel.InputError:
        return accel.InputError(problem, self._name, line)

    def _repair(self, problem: str, remedy: str, line: int | None) -> None:
        if self._strict:
            raise self._error(problem, line)
        self.repairs.append(str(self._error(f"{problem}; {remedy}", line)))

    def _line_at(self, offset: int) -> int:
        return self._text.count(b"\n", 0, offset + 1)

    @functools.cached_property
    def _lines(self) -> NDArray[np.intp]:
        """The line of each number. A sound file never needs these."""
        text = np.frombuffer(self._text, np.uint8)
        blank = text <= ord(" ")
        return np.searchsorted(np.flatnonzero(text == ord("\n")), np.flatnonzero(blank[:-1] & ~blank[1:]), "right")

    def _take_header(self) -> _Header | None:
        found = _HEADER.search(self._text)
        if not found:
            return None
        words, line = found[0].split(maxsplit=4), self._line_at(found.start())
        if words[0] == b"p" and len(words) > 1 and words[1] != b"cnf":
            other = _shown(b"p " + words[1]) + ", which is MaxSAT" * (words[1] == b"wcnf")
            raise self._error(f"only `p cnf` files are read, and not {other}", line)
        # The counting competition's header may end with the number of shown variables.
        if self.counting_lines and len(words) == 5 and _COUNT.fullmatch(words[4].strip()):
            words.pop()
        if len(words) != 4 or words[0] != b"p" or not all(map(_COUNT.fullmatch, words[2:])):
            raise self._error("the header must be `p cnf <variables> <clauses>`", line)
        header = _Header(int(words[2]), int(words[3]), line)
        if min(header) < 0:
            raise self._error("the header has a negative count", line)
        if header.variables > MOST_VARIABLES:
            raise self._error(too_many_variables(header.variables), line)
        if second := _HEADER.search(self._text, found.end()):
            raise self._error(f"a second header; the first is on line {line}", self._line_at(second.start()))
        self._text = self._text[: found.start() + 1] + self._text[found.end() :]
        return header

    def _numbers(self) -> NDArray[np.int64]:
        kinds = self._text.translate(_KINDS) + b" "
        if faults := [offset for fault in (b"?", b"0-", b"--", b"- ") if (offset := kinds.find(fault)) >= 0]:
            start = kinds.rfind(b" ", 0, min(faults)) + 1
            token = self._text[start : start + 30].split(b" ")[0].split(b"\n")[0]
            starts_line = not self._text[self._text.rfind(b"\n", 0, start) : start].strip()
            if starts_line and (dialect := _DIALECTS.get(token.rstrip(b"-0123456789"))):
                raise self._error(f"{dialect} are not supported, only plain clauses", self._line_at(start))
            raise self._error(f"{_shown(token)} is not an integer", self._line_at(start))
        # NumPy reads blanks alone as a zero. It saturates a number that is too long.
        numbers = np.fromstring(self._text, np.int64, sep=" ") if b"0" in kinds else np.zeros(0, np.int64)
        if (at := _first_beyond(numbers, 2**31 - 1)) is not None:
            raise self._error("a number lies beyond 2^31 - 1", int(self._lines[at]))
        return numbers

    def read(self) -> Formula:
        header = self._take_header()
        if hard := b"h" in self._text and _HARD_CLAUSE.search(self._text):
            raise self._error("`h` starts a hard clause of MaxSAT, which is not supported", self._line_at(hard.start()))
        if header is None and self._text.strip() and not _NOT_SOFT_CLAUSE.search(self._text):
            problem = "with no header, and a weight or a literal first on each line, this may be MaxSAT"
            raise self._error(f"{problem}, which is not supported; if it is CNF, add a `p cnf` header", None)
        numbers = self._numbers()
        if header is None and not len(numbers):
            raise self._error("the file is empty, or holds only comments", None)
        if header is None and numbers.all():
            return self._table(numbers)
        if (at := _first_beyond(numbers, MOST_VARIABLES)) is not None:
            raise self._error(too_many_variables(abs(int(numbers[at]))), int(self._lines[at]))
        codes = encode(numbers[numbers != 0])
        variables = int(codes.max(initial=0)) >> 1
        if header is None:
            self._repair("there is no `p cnf` header", f"taking {variables} variables", int(self._lines[0]))
        elif (at := _first_beyond(numbers, header.variables)) is not None:
            problem = f"variable {abs(numbers[at])} is above the declared {header.variables}"
            self._repair(problem, f"taking {variables} variables", int(self._lines[at]))
        return Formula(codes, self._clause_starts(numbers, header), max(variables, header.variables if header else 0))

    def _table(self, numbers: NDArray[np.int64]) -> Formula:
        what = "there is no `p cnf` header and no 0, so this is taken for a table"
        if len(numbers) < 3 or numbers[:3].min() < 1 or numbers[2] < 2:
            raise self._error(f"{what}, which starts with N >= 1, K >= 1 and M >= 2", int(self._lines[0]))
        (variables, clauses, length), literals = numbers[:3].tolist(), numbers[3:]
        if len(literals) != clauses * length:
            problem = f"{what} of {clauses} clauses of {length} literals; but it has {len(literals)} literals"
            raise self._error(problem + ", and may be cut short" * (len(literals) < clauses * length), self._last_line)
        if variables > MOST_VARIABLES:
            raise self._error(too_many_variables(variables), int(self._lines[0]))
        if (at := _first_beyond(literals, variables)) is not None:
            problem = f"variable {abs(literals[at])} is above the table's {variables}"
            raise self._error(problem, int(self._lines[at + 3]))
        return Formula(encode(literals), np.arange(clauses + 1) * length, variables)

    @property
    def _last_line(self) -> int:
        return self._text.rstrip().count(b"\n")

    def _clause_starts(self, numbers: NDArray[np.int64], header: _Header | None) -> NDArray[Any]:
        zeros = np.flatnonzero(numbers == 0)
        starts = np.append(0, zeros - np.arange(len(zeros)))
        unclosed = bool(len(numbers) and numbers[-1])
        found = len(zeros) + unclosed
        if header and 0 < found < header.clauses:
            ends_line = np.append(np.diff(self._lines) != 0, True)
            if np.count_nonzero(ends_line) == header.clauses and ends_line[zeros].all():
                line = int(self._lines[np.argmax(ends_line & (numbers != 0))])
                self._repair("some clauses lack their closing 0", "reading one clause a line", line)
                return np.append(0, np.cumsum(numbers != 0)[ends_line])
        if unclosed:
            self._repair("the last clause lacks its closing 0", "keeping it", self._last_line)
            starts = np.append(starts, len(numbers) - len(zeros))
        if header and found == header.clauses + 1 and starts[-1] == starts[-2]:
            self._repair("there is a surplus 0 after the last clause", "dropping it", self._last_line)
            return starts[:-1]
        if header and found != header.clauses:
            problem = f"the header declares {header.clauses} clauses, but there are {found}"
            self._repair(
                problem + ", so the file may be cut short" * (found < header.clauses), "using these", header.line
            )
        return starts


def _first_beyond(numbers: NDArray[np.int64], limit: int) -> int | None:
    if numbers.max(initial=0) <= limit and numbers.min(initial=0) >= -limit:
        return None
    return int(np.argmax((numbers > limit) | (numbers < -limit)))


def _shown(token: bytes) -> str:
    return repr(token[:30].decode(errors="replace"))


def read_and_repair(path: FilePath, strict: bool) -> tuple[Formula, list[str]]:
    reader = _Reader(read_bytes(path, MOST_BYTES), source_name(path), strict)
    formula = reader.read()
    formula._counting_lines, formula._file = reader.counting_lines, source_name(path)
    formula._core  # noqa: B018  Simplified now, so that time limits are spent on the search.
    return formula, reader.repairs


def read(path: FilePath, *, strict: bool = False) -> Formula:
    """Read DIMACS or a table, perhaps compressed; "-" is standard input. A repair warns, or if `strict` raises."""
    formula, repairs = read_and_repair(path, strict)
    for repair in repairs:
        warnings.warn(repair, stacklevel=2)
    return formula
