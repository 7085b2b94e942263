"""The errors that accel raises. Each also derives from the built-in that a caller would catch."""

from __future__ import annotations

import os


class AccelError(Exception):
    """The base of every error that accel raises."""


class BackendUnavailableError(AccelError, RuntimeError):
    """A backend is unknown or does not work here. The message gives the cause and the cure."""


class CompileError(AccelError, TypeError):
    """A kernel cannot be compiled. `file`, `line` and `text` point at the source, where it is known."""

    def __init__(self, message: str, file: str | None = None, line: int | None = None, text: str = "") -> None:
        super().__init__(message)
        self.file, self.line, self.text = file, line, text


class LaunchError(AccelError, ValueError, TypeError):
    """The grid or the arguments of a launch are wrong. Nothing has run."""


class KernelFault(AccelError, IndexError, ArithmeticError, RuntimeError):
    """A running kernel broke a rule of the language. `thread` is a global id; `index` is the element, if any."""

    def __init__(
        self,
        message: str,
        kernel: str = "",
        line: int = 0,
        thread: tuple[int, ...] = (),
        index: tuple[int, ...] | None = None,
    ) -> None:
        super().__init__(message)
        self.kernel, self.line, self.thread, self.index = kernel, line, thread, index


class GradientError(AccelError, TypeError):
    """A derivative is asked for that does not exist, or that accel cannot give. The message has the line."""


class OutOfMemoryError(AccelError, MemoryError):
    """The device cannot hold what was asked for."""


class InputError(AccelError, ValueError):
    """A file or a value from the user is wrong. `file` and `line` say where, if it came from a file."""

    def __init__(self, message: str, file: str | os.PathLike[str] | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.file = None if file is None else os.fspath(file)
        self.line = line

    def __str__(self) -> str:
        place = [part for part in (self.file, None if self.line is None else f"line {self.line}") if part]
        return f"{', '.join(place)}: {self.message}" if place else self.message


# Tracebacks and pickles then show the name that users can import.
for _error in (AccelError, *AccelError.__subclasses__()):
    _error.__module__ = "accel"
