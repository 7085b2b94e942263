"""Lines of the user's source, for errors to point at."""

from __future__ import annotations

from typing import NamedTuple

from .errors import CompileError


class Location(NamedTuple):
    file: str
    line: int
    text: str
    function: str
    caller: Location | None = None

    def describe(self) -> str:
        text = f"{self.file}:{self.line}, in {self.function}\n    {self.text}"
        return f"{self.caller.describe()}\n{text}" if self.caller else text


def error_at(where: Location, message: str) -> CompileError:
    return CompileError(f"{where.describe()}\n{message}", where.file, where.line, where.text)
