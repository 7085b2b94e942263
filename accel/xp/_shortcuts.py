"""Repeats a call without the Python that leads to its launches, which on a GPU takes longer than they do.

Unless a function reads values, what it allocates and launches depends only on its arguments' layouts and numbers. So
a call that keeps coming is watched once, and from then on those steps are queued directly, on the new call's buffers.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .. import _capture, _checking, _faults, _library
from .._allocation import allocate
from .._array import Array, maker_like
from .._dtypes import DType
from .._overlap import overlap
from ..protocol import Backend

F = TypeVar("F", bound=Callable[..., Any])
# From a call's arrays to its result, or to None if this call must go the long way after all.
Shortcut = Callable[[list[Array]], Array | None]

# Watching a call costs as much as several of them.
CALLS_BEFORE = 8
_MOST_REMEMBERED = 4096
# A shortcut holds all its temporaries at once. Beyond this size, it would save nothing that shows.
_MOST_BYTES = 1 << 26
_NUMBERS = frozenset({bool, int, float})
_PLAIN = _NUMBERS | {complex, str}
_scoped_checks = _checking.scoped.get

# For each call: how often it has come, its shortcut, or None if it can have none.
known: dict[Any, Any] = _library.table()
_stand_ins: dict[tuple[int, DType], Array] = _library.table()


def stand_in(backend: Backend, dtype: DType) -> Array:
    """An array for a parameter that the kernel will not read. It is the only kind that a shortcut may keep."""
    if (key := (id(backend), dtype)) not in _stand_ins:
        _stand_ins[key] = allocate(backend, (2,), dtype)
    return _stand_ins[key]


class _Watcher:
    """Notes the steps of one call."""

    def __init__(self, arrays: list[Array]) -> None:
        # First the arguments' buffers, and then the new ones.
        self.backend, self.buffers = arrays[0]._backend, [x._buffer for x in arrays]
        self.allocations: list[tuple[int, DType]] = []
        # A compiled kernel and its groups, or None for a copy; and the arguments.
        self.steps: list[tuple[Any, Any, Any]] = []
        # What the backend's library was asked for, as a `functools.partial`, and what it gave. Two are enough to tell.
        self.handed_over: list[Any] = []
        # Of the ways in which arguments can share a buffer, a call's key tells only sharing the first one's.
        others = [id(buffer) for buffer in self.buffers if buffer is not self.buffers[0]]
        self.repeatable = len(set(others)) == len(others)

    def _note(self, *step: Any) -> None:
        if self.repeatable:
            self.steps.append(step)

    def allocate(self, backend: Backend, count: int, dtype: DType) -> Any:
        buffer = backend.allocate(count, dtype)
        self.allocations.append((count, dtype))
        self.repeatable &= sum(count * dtype.itemsize for count, dtype in self.allocations) <= _MOST_BYTES
        if self.repeatable:
            self.buffers.append(buffer)
        return buffer

    def launch(self, backend: Backend, compiled: Any, groups: Any, arguments: Any) -> None:
        self._note(compiled, groups, arguments)
        backend.launch(compiled, groups, arguments)

    def copy(self, backend: Backend, *arguments: Any) -> None:
        self._note(None, None, arguments)
        backend.copy(*arguments)

    def compute(self, backend: Backend, name: str, work: Callable[[], Any]) -> Any:
        result = work()
        self.handed_over = [*self.handed_over[:1], (work, result)]
        return result

    def __getattr__(self, method: str) -> None:
        """Any other call to the backend goes its own way, and rules a shortcut out."""
        self.repeatable &= method not in _capture.METHODS


def _by_library(watcher: _Watcher, arrays: list[Array], result: Any) -> Shortcut | None:
    """For a call that did nothing but pass its arrays to one operation."""
    (work, given), *more = watcher.handed_over
    if more or watcher.steps or given is not result or [*map(id, work.args)] != [*map(id, arrays)]:
        return None
    operation = functools.partial(work.func, **work.keywords)
    return lambda arrays: operation(*arrays)


def _by_launches(watcher: _Watcher, arrays: list[Array], result: Any) -> Shortcut | None:
    numbers = {id(buffer): number for number, buffer in reversed(list(enumerate(watcher.buffers)))}
    in_place, made = result is arrays[0], numbers.get(id(getattr(result, "_buffer", None)), -1)
    if not watcher.steps or (made < len(arrays) and not in_place):
        return None
    constants = [x for _, _, arguments in watcher.steps for x in arguments if id(x) not in numbers]
    kept = {id(x._buffer) for x in list(_stand_ins.values())}
    faults = _faults.of(watcher.backend)
    has_checks = any(map(faults.is_buffer, constants))
    if not all(type(x) in _NUMBERS or id(x) in kept or faults.is_buffer(x) for x in constants):
        return None
    # A step picks its arguments from one list: the buffers, and then the constants.
    numbers |= {id(x): number for number, x in enumerate(constants, len(watcher.buffers))}
    steps = [
        (kernel, groups, operator.itemgetter(*(numbers[id(x)] for x in arguments)))
        for kernel, groups, arguments in watcher.steps
    ]
    backend, allocations, make = watcher.backend, watcher.allocations, maker_like(result)

    def repeat(arrays: list[Array]) -> Array | None:
        values = []
        for x in arrays:
            values.append(x._buffer)
            if in_place and x._buffer is not values[0] and overlap(x, arrays[0]):
                return None
        for count, dtype in allocations:
            values.append(backend.allocate(count, dtype))
        values += constants
        for kernel, groups, pick in steps:
            if groups is None:
                backend.copy(*pick(values))
            else:
                backend.launch(kernel, groups, pick(values))
        if has_checks:
            faults.launched()
        return arrays[0] if in_place else make(values[made])

    return repeat


def repeatable(function: F) -> F:
    """For a function whose arrays are all positional, and whose keywords mean the same whenever they are equal."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        key: tuple[Any, ...] = (function, *options.items()) if options else (function,)
        arrays: list[Array] = []
        for x in args:
            if type(x) is Array:
                arrays.append(x)
                key += (x._facts, x._offset, x._low & 15, x._buffer is arrays[0]._buffer)
            elif type(x) in _PLAIN:
                # Equality would confuse 1 with 1.0, and 0.0 with -0.0.
                key += (repr(x),)
            else:
                return function(*args, **options)
        try:
            state = known.get(key, 0)
        except TypeError:
            state = None
        # A shortcut's launches have none of checked mode's checks.
        if state is None or _capture.watchers or not arrays or _scoped_checks(_checking.default):
            return function(*args, **options)
        if type(state) is not int:
            try:
                result = state(arrays)
            except MemoryError:
                # The long way tries harder to make room, and says more if there is none.
                result = None
            return function(*args, **options) if result is None else result
        if len(known) >= _MOST_REMEMBERED:
            known.clear()
        known[key] = state + 1 if state < CALLS_BEFORE else None
        if state < CALLS_BEFORE:
            return function(*args, **options)
        with _capture.watching(watcher := _Watcher(arrays)):
            result = function(*args, **options)
        if watcher.repeatable:
            known[key] = (_by_library if watcher.handed_over else _by_launches)(watcher, arrays, result)
        return result

    return cast(F, call)
