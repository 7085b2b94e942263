"""Asks a backend's own array library for an operation. What it declines is done by the core's kernels.

`backend._array_library()` is optional. Its result has two methods, each of which returns a function or None:

- `elementwise(name, dtype)` gives `run(shape, operands, out)`. The operands are arrays that broadcast to the shape and
  NumPy scalars, all of the dtype, but for the condition of `where`. `out` is None or the first operand, and is only an
  offer: the result is whatever `run` returns.
- `find(name, dtype)` gives one of the operations in `backends/_libraries/_operations.py`, for an input of that dtype.

Arguments have been checked, no result is empty, and a new array is contiguous.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from . import _capture
from ._array import Array
from ._dtypes import DType
from ._errors import OutOfMemoryError
from .protocol import Backend

Operation = Callable[..., Array]

# By the backend's id. Each entry holds its backend, so that the id is never another's.
_libraries: dict[int, tuple[Backend, Any]] = {}
_tables: list[dict[Any, Any]] = [_libraries]


def table() -> dict[Any, Any]:
    """A cache of operations. A forked child starts without them, as its backends may no longer work."""
    _tables.append({})
    return _tables[-1]


def _forget() -> None:
    for each in _tables:
        each.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)

_found = table()


def _ask(backend: Backend, method: str, name: str, dtype: DType) -> Operation | None:
    if id(backend) not in _libraries:
        _libraries[id(backend)] = backend, backend._array_library() if hasattr(backend, "_array_library") else None
    library = _libraries[id(backend)][1]
    if (operation := library and getattr(library, method)(name, dtype)) is None:
        return None

    def watched(*args: Any, **options: Any) -> Any:
        try:
            if _capture.watchers:
                return _capture.compute(f"xp.{name}", backend, functools.partial(operation, *args, **options))
            return operation(*args, **options)
        except MemoryError as error:
            raise OutOfMemoryError(f"No room for xp.{name} on {backend.device.name}: {error}") from None

    return watched


def elementwise(backend: Backend, name: str, dtype: DType) -> Operation | None:
    return _ask(backend, "elementwise", name, dtype)


def find(backend: Backend, name: str, dtype: DType) -> Operation | None:
    key = id(backend), name, dtype
    try:
        operation: Operation | None = _found[key]
    except KeyError:
        operation = _found[key] = _ask(backend, "find", name, dtype)
    return operation
