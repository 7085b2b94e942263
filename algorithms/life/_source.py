"""The text of a pattern file, with the limits and the error messages that all formats share."""

from __future__ import annotations

import re

import accel

from .._files import decoded
from ._rules import RuleString, parse_rule

# These two admit every 16384x16384 board, even a chequered one.
MAX_FILE_BYTES = 1 << 29
MAX_RUNS = 1 << 27
MAX_LINES = 1 << 24
MAX_DIGITS = 12
MAX_GENERATION_DIGITS = 18

# Text is decoded in pieces of this size, which keeps the temporary arrays in the processor's cache.
CHUNK_BYTES = 1 << 17


class Source:
    """A file's bytes, without a byte-order mark and with LF ending every line."""

    def __init__(self, data: bytes, file: str | None, ignore_rule: bool) -> None:
        text = decoded(data).replace("\r\n", "\n").replace("\r", "\n")
        # Text from a web page has no-break spaces. UTF-8's is two characters in a file that is not all UTF-8.
        self.data = text.replace("\xc2\xa0", " ").replace("\xa0", " ").encode()
        self.file = file
        self._ignore_rule = ignore_rule
        if self.data.count(b"\n") > MAX_LINES:
            raise self.error(f"the file has more than the limit of {MAX_LINES:,} lines")

    def error(self, message: str, offset: int | None = None) -> accel.InputError:
        """An error that names the file, and the line that holds the byte at `offset`."""
        line = None if offset is None else self.data.count(b"\n", 0, offset) + 1
        return accel.InputError(message, self.file, line)

    def character(self, offset: int) -> str:
        """The character at `offset`, quoted for a message."""
        return repr(self.data[offset : offset + 4].decode(errors="replace")[0])

    def integer(self, match: re.Match[bytes], group: int, digits: int = MAX_DIGITS) -> int:
        """The number that a group of `match` holds."""
        if len(match[group].lstrip(b"+-")) > digits:
            raise self.error(f"a number has more than the limit of {digits} digits", match.start(group))
        return int(match[group])

    def rule(self, text: str, offset: int) -> RuleString | None:
        """The rule written at `offset`; None if it is unsupported and the caller has a rule of their own."""
        try:
            return parse_rule(text.strip())
        except accel.InputError as error:
            if self._ignore_rule:
                return None
            raise self.error(error.message, offset) from None

    def check_runs(self, count: int, limit: int) -> None:
        if count > limit:
            raise self.error(f"the pattern has more than the limit of {limit:,} runs of live cells")
