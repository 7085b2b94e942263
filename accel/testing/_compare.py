"""Comparing backends with each other."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._arrays.array import Array
from .._base import records
from .._creation import asarray
from .._runtime.selection import available_backends, get_backend, use
from ..protocol import Backend

# The backends of a pytest run that narrowed them; the plugin sets this.
narrowed: list[str] | None = None


def _copied(value: object, backend: Backend, seen: dict[int, Array]) -> Any:
    if isinstance(value, Array | np.ndarray):
        if id(value) not in seen:
            seen[id(value)] = asarray(value, backend=backend, copy=True)
        return seen[id(value)]
    if isinstance(value, dict):
        return {key: _copied(item, backend, seen) for key, item in value.items()}
    if isinstance(value, list):
        return [_copied(item, backend, seen) for item in value]
    if records.is_record(value):
        # A read-only NumPy array in a record is a constant table.
        parts = [(item, isinstance(item, np.ndarray) and not item.flags.writeable) for item in records.items(value)]
        copy = records.build(type(value), [item if table else _copied(item, backend, seen) for item, table in parts])
        # A dataclass may keep more data beside its fields, as a mesh keeps the vertices that it follows.
        for name, item in getattr(value, "__dict__", {}).items():
            if isinstance(item, Array | np.ndarray | list) and name not in vars(copy):
                vars(copy)[name] = _copied(item, backend, seen)
        return copy
    return value


def _leaves(value: object, name: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{name}[{key!r}]")
    elif isinstance(value, list) or records.is_record(value):
        for position, item in enumerate(value if isinstance(value, list) else records.items(value)):
            yield from _leaves(item, f"{name}[{position}]")
    else:
        yield name, value.to_numpy() if isinstance(value, Array) else value


def _outcome(function: Callable[..., object], args: tuple[object, ...], backend: Backend) -> dict[str, object]:
    with use(backend):
        copies = _copied(list(args), backend, {})
        result = function(*copies)
        return dict(_leaves(result, "the result")) | dict(_leaves(copies, "args"))


def _compare(actual: Any, expected: Any, rtol: float, atol: float, label: str) -> None:
    is_numeric = isinstance(expected, np.ndarray | np.generic | float | complex)
    if not is_numeric:
        if actual is not expected and actual != expected:
            raise AssertionError(f"{label}: {actual!r} is not {expected!r}")
    elif rtol or atol:
        np.testing.assert_allclose(actual, expected, rtol, atol, err_msg=label, strict=True)
    else:
        # Not through floats, which cannot tell large integers apart.
        np.testing.assert_array_equal(actual, expected, err_msg=label, strict=True)


def assert_same(
    function: Callable[..., object], *args: object, rtol: float = 0, atol: float = 0, reference: object = "numpy"
) -> None:
    """Call `function(*args)` on each backend, and compare what it returns and what it writes with the reference's.

    Each call gets its own copies of the arrays, and has its backend as the default. A launch such as
    `kernel.over(n)` will do as the function. Fails if there is no second backend to compare.
    """
    __tracebackhide__ = True
    standard = get_backend(reference)
    others = [backend for backend in map(get_backend, narrowed or available_backends()) if backend is not standard]
    if not others:
        raise AssertionError(f"only one backend ran, {standard.name}, so nothing was compared; see `accel devices`")
    expected = _outcome(function, args, standard)
    for backend in others:
        actual = _outcome(function, args, backend)
        if actual.keys() != expected.keys():
            raise AssertionError(f"the result has another form on {backend.name} than on {standard.name}")
        for name, value in expected.items():
            _compare(actual[name], value, rtol, atol, f"{name} differs between {backend.name} and {standard.name}")
