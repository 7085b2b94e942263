"""Read run-length encoded patterns."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ._patterns import Pattern, centre
from ._rules import is_history
from ._source import CHUNK_BYTES, MAX_DIGITS, MAX_GENERATION_DIGITS, MAX_RUNS, Source

MAX_EXTENT = 10**MAX_DIGITS

_ANY_LINE = re.MULTILINE | re.IGNORECASE
_BLANKS = b" \t\n\v\f"
_CONTENT = re.compile(rb"^[^\S\n]*([^#\s])", re.MULTILINE)
_HEADER_LINE = re.compile(rb"x[ \t]*=.*", re.IGNORECASE)
_HEADER = re.compile(rb"x\s*=\s*(-?\d+)[\s,]*y\s*=\s*(-?\d+)[\s,]*(?:rule\s*=(.*))?", re.IGNORECASE)
_OLD_RULE = re.compile(rb"^[ \t]*#r(?![a-z])(.*)", re.MULTILINE)
_POSITION = re.compile(rb"^[ \t]*#CXRLE.*?Pos[ \t]*=(?:[ \t]*([-+]?\d+)[ \t]*,[ \t]*([-+]?\d+)(?!\S))?", _ANY_LINE)
_GENERATION = re.compile(rb"^[ \t]*#CXRLE.*?Gen[ \t]*=(?:[ \t]*(\d+)(?!\S))?", _ANY_LINE)

# The body is translated to one code a byte: 0 to 9 for the digits, and these for the tags.
_DEAD, _LIVE, _END_ROW, _UNKNOWN = range(10, 14)
_DIGIT_CODES = bytes(range(10))

# Golly takes these for live cells, and some collections mark a part with them. With a capital they are a state past 24.
_MARKED = b"pqrstuvwxy"
_HIGH_STATE = re.compile(rb"[p-y][A-X]")

_LONG_COUNT = f"a count has more than the limit of {MAX_DIGITS} digits"


def content_start(data: bytes, offset: int) -> int:
    """Skip blank lines and `#` comments, from the first line that starts at or after `offset`."""
    match = _CONTENT.search(data, offset)
    return match.start(1) if match else len(data)


def read_rle(source: Source) -> Pattern:
    data = source.data
    body = content_start(data, 0)
    width = height = 0
    rule_text, rule_offset = None, 0
    if line := _HEADER_LINE.match(data, body):
        header = _HEADER.fullmatch(data, *line.span())
        if header is None:
            raise source.error("expected a header like 'x = 3, y = 3, rule = B3/S23'", body)
        width, height = source.integer(header, 1), source.integer(header, 2)
        if header[3] is not None:
            rule_text, rule_offset = header[3].decode(errors="replace"), body
        body = content_start(data, line.end())
    if rule_text is None and (old := _OLD_RULE.search(data, 0, body)):
        rule_text, rule_offset = old[1].decode(errors="replace"), old.start()
    rule = None if rule_text is None else source.rule(rule_text, rule_offset)
    position, generation = _read_position(source, body), _read_generation(source, body)

    x, y, length = _read_body(source, body, history=is_history(rule_text or ""))
    if position is None:
        centre(x, y, length, width, height)
    else:
        x += position[0]
        y += position[1]
    return Pattern(x, y, length, rule, generation, source.file)


def _read_position(source: Source, body: int) -> tuple[int, int] | None:
    match = _POSITION.search(source.data, 0, body)
    if match is None:
        return None
    if match[1] is None:
        raise source.error("expected a position like Pos=-2,-9", match.start())
    return source.integer(match, 1), source.integer(match, 2)


def _read_generation(source: Source, body: int) -> int:
    match = _GENERATION.search(source.data, 0, body)
    if match is None:
        return 0
    if match[1] is None:
        raise source.error("expected a generation like Gen=120", match.start())
    return source.integer(match, 1, MAX_GENERATION_DIGITS)


def _read_body(source: Source, start: int, history: bool) -> NDArray[np.int64]:
    """The runs as three rows, x, y and length, counted from the body's top left."""
    dead, live = (b"b.BD", b"oACE") if history else (b"b.", b"oA")
    end = source.data.find(b"!", start)
    if end < 0:
        end = len(source.data)
    if marked := bytes(tag for tag in _MARKED if source.data.find(tag, start, end) >= 0):
        if state := _HIGH_STATE.search(source.data, start, end):
            raise source.error(f"{state[0].decode()!r} is a state that this rule does not have", state.start())
        live += marked
    total = sum(source.data.count(tag, start, end) for tag in live)
    source.check_runs(total, MAX_RUNS)
    runs = np.empty((3, total), np.int64)

    filled = column = row = 0
    for chunk in _chunks(source, start, end, dead, live):
        tags, counts = chunk.decode()
        row_ends, lives = np.flatnonzero(tags == _END_ROW), np.flatnonzero(tags == _LIVE)
        # `passed` counts cells as if the chunk were one long row; each row's origin is then taken off.
        passed = np.cumsum(np.where(tags == _END_ROW, 0, counts))
        origins = np.concatenate(([-column], passed[row_ends]))
        rows = np.cumsum(np.concatenate(([row], counts[row_ends])))
        which_row = np.searchsorted(row_ends, lives)
        right, y, length = passed[lives] - origins[which_row], rows[which_row], counts[lives]
        chunk.refuse(
            lives[(right > MAX_EXTENT) | (y >= MAX_EXTENT)],
            f"the pattern is wider or higher than the limit of {MAX_EXTENT:,} cells",
        )
        runs[:, filled : filled + lives.size] = right - length, y, length
        filled += lives.size
        # Beyond the limit any live cell is an error, so stopping there only keeps the sums from overflowing.
        column, row = min(int(passed[-1] - origins[-1]), MAX_EXTENT), min(int(rows[-1]), MAX_EXTENT)
    return runs


class _Chunk:
    """A stretch of the body as codes, without white space. It ends in a tag."""

    def __init__(self, source: Source, codes: bytes, start: int, carried: int) -> None:
        self._source, self._start, self._carried = source, start, carried
        self._codes = np.frombuffer(codes, np.uint8)
        self._tag_places = np.flatnonzero(self._codes >= _DEAD)

    def decode(self) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """Each tag and its count."""
        codes, places = self._codes, self._tag_places
        tags = codes[places]
        if (unknown := np.flatnonzero(tags == _UNKNOWN)).size:
            offset = self._offset(unknown[0])
            found = self._source.character(offset)
            raise self._source.error(
                f"unexpected {found} in RLE: expected b or . (dead), o, A or p to y (live), $ or !", offset
            )
        digits = np.diff(places, prepend=-1) - 1
        self.refuse(np.flatnonzero(digits > MAX_DIGITS), _LONG_COUNT)
        counts = np.where(digits > 0, codes[places - 1], 1).astype(np.int64)
        for power in range(1, int(digits.max())):
            longer = np.flatnonzero(digits > power)
            counts[longer] += codes[places[longer] - 1 - power].astype(np.int64) * 10**power
        # Some programs read a count of 0 as none, others as one.
        self.refuse(np.flatnonzero(counts == 0), "a count must be at least 1")
        return tags, counts

    def refuse(self, tag_numbers: NDArray[np.intp], message: str) -> None:
        """Raise at the first of these tags, if there is one."""
        if tag_numbers.size:
            raise self._source.error(message, self._offset(tag_numbers[0]))

    def _offset(self, tag_number: int) -> int:
        text = np.frombuffer(self._source.data[self._start : self._start + CHUNK_BYTES], np.uint8)
        kept = np.flatnonzero(~np.isin(text, list(_BLANKS)))
        return self._start + int(kept[self._tag_places[tag_number] - self._carried])


def _chunks(source: Source, start: int, end: int, dead: bytes, live: bytes) -> Iterator[_Chunk]:
    meaning = {ord("0") + digit: digit for digit in range(10)}
    meaning |= dict.fromkeys(dead, _DEAD) | dict.fromkeys(live, _LIVE) | {ord("$"): _END_ROW}
    table = bytes(meaning.get(byte, _UNKNOWN) for byte in range(256))

    carry = b""  # The digits of a count whose tag lies in a later chunk.
    last_digit = start
    for offset in range(start, end, CHUNK_BYTES):
        text = source.data[offset : min(offset + CHUNK_BYTES, end)]
        codes = carry + text.translate(table, _BLANKS)
        if whole := codes.rstrip(_DIGIT_CODES):
            yield _Chunk(source, whole, offset, len(carry))
        carry = codes[len(whole) :]
        if carry and (stripped := text.rstrip()):
            last_digit = offset + len(stripped) - 1
        if len(carry) > MAX_DIGITS:
            raise source.error(_LONG_COUNT, last_digit)
    if carry and end == len(source.data):
        raise source.error("the last count has no tag: the file may be cut short", last_digit)
