"""Repeats a call without the Python that leads to its launches, which on a GPU takes longer than they do.

Unless a function reads values, what it allocates and launches depends only on its arguments' layouts and numbers. So
a call that keeps coming is watched once, and from then on those steps are queued directly, on the new call's buffers.
An elementwise function that a library computes needs no watching: `_applying.py` goes straight to it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from .._arrays import libraries
from .._arrays.allocation import allocate
from .._arrays.array import Array, placed
from .._arrays.overlap import overlap
from .._base import checking
from .._base.dtypes import DType
from .._runtime import queues
from .._runtime.backend import Step
from .._runtime.queues import Observer, Queue
from .._runtime.steps import Steps

F = TypeVar("F", bound=Callable[..., Any])
# From a call's arrays to its result, or to None if this call must go the long way after all.
Shortcut = Callable[[list[Array]], Array | None]

# Watching a call costs as much as several of them.
CALLS_BEFORE = 8
_MOST_REMEMBERED = 4096
# A shortcut holds all its temporaries at once. Beyond this size, it would save nothing that shows.
_MOST_BYTES = 1 << 26
_NUMBERS = frozenset({bool, int, float})
_PLAIN = _NUMBERS | {complex}
_scoped_checks = checking.scoped.get

# For each call: how often it has come, its shortcut, or None if it can have none.
known: dict[Any, Any] = libraries.table()
_placeholders: dict[tuple[int, DType], Array] = libraries.table()


def placeholder(backend: Queue, dtype: DType) -> Array:
    """An array for a parameter that the kernel will not read. It is the only kind that a shortcut may keep."""
    if (key := (id(backend), dtype)) not in _placeholders:
        _placeholders[key] = allocate(backend, (2,), dtype)
    return _placeholders[key]


class Check(NamedTuple):
    """Waits for a flag, and raises if it is set. As a call's last step, it is a wait that a shortcut can repeat."""

    flag: Array
    error: Callable[[], Exception]

    def __call__(self) -> None:
        if self.flag:
            raise self.error()


class _Watcher(Observer):
    """Notes the steps of one call, as they run."""

    def __init__(self, arrays: list[Array]) -> None:
        # First the arguments' buffers, and then the new ones.
        self.steps, self.buffers = Steps(arrays[0]._backend), [x._buffer for x in arrays]
        self.allocations: list[tuple[int, DType]] = []
        self.last_result: object = None
        self.check: Check | None = None
        # A call's key says which arguments share the first one's buffer, but not which others share one.
        others = [id(buffer) for buffer in self.buffers if buffer is not self.buffers[0]]
        self.repeatable = len(set(others)) == len(others)

    def observe(self, queue: Queue, step: Step) -> object:
        self.last_result = result = queue.submit(step)
        self.repeatable &= self.check is None
        if step.method == "on_host" and type(step.arguments[0]) is Check:
            self.check = step.arguments[0]
            self.repeatable &= any(self.check.flag._buffer is each for each in self.buffers)
        elif step.method == "allocate":
            self.allocations.append(step.arguments)
            self.repeatable &= sum(count * dtype.itemsize for count, dtype in self.allocations) <= _MOST_BYTES
            self.buffers += [result] * self.repeatable
        elif step.method != "compiled":
            # A library's call is repeated only if it is all that happens.
            is_first_call = step.method == "call" and not self.steps.list
            self.repeatable &= queue is self.steps.queue and (step.method in ("launch", "copy") or is_first_call)
            self.steps.list += [step] * self.repeatable
        return result


def _by_library(watcher: _Watcher, arrays: list[Array], result: object) -> Shortcut | None:
    """For a call that did nothing but pass its arrays, or views of them, to one operation."""
    work, made, queue = watcher.steps.list[0].arguments[0], watcher.last_result, watcher.steps.queue
    if watcher.steps.list[1:] or watcher.check or type(made) is not Array or type(result) is not Array:
        return None
    operation, options, buffers = work.func, work.keywords, [id(x._buffer) for x in arrays]
    if made is result and [*map(id, work.args)] == [*map(id, arrays)]:
        return lambda arrays: operation(*arrays, **options)
    is_new = result._buffer is made._buffer and id(made._buffer) not in buffers
    if not (is_new and all(type(x) is Array and id(x._buffer) in buffers for x in work.args)):
        return None
    layouts = [(buffers.index(id(x._buffer)), x._offset, x._facts) for x in work.args]
    layout = result._offset, result._facts

    def repeat(arrays: list[Array]) -> Array:
        views = [placed(queue, arrays[k]._buffer, arrays[k]._address, offset, facts) for k, offset, facts in layouts]
        made = operation(*views, **options)
        return placed(queue, made._buffer, made._address, *layout)

    return repeat


def _by_launches(watcher: _Watcher, arrays: list[Array], result: Array) -> Shortcut | None:
    steps, places = watcher.steps, [*map(id, watcher.buffers)]
    in_place, own = result is arrays[0], id(getattr(result, "_buffer", None))
    if not (in_place or own in places[len(arrays) :]):
        return None
    allowed = {*places, *(id(x._buffer) for x in list(_placeholders.values()))}
    if not all(type(x) in _NUMBERS or id(x) in allowed or steps.queue.faults.is_buffer(x) for x in steps.operands()):
        return None
    run, made, offset, facts = steps.over(watcher.buffers), places.index(own), result._offset, result._facts
    queue, allocations = steps.queue, watcher.allocations
    allocate_buffer, address = queue.backend.allocate, queue.extensions.address
    error = watcher.check and watcher.check.error
    flag = watcher.check.flag if watcher.check else result
    flagged, flag_layout = places.index(id(flag._buffer)), (flag._offset, flag._facts)

    def repeat(arrays: list[Array]) -> Array | None:
        buffers = []
        for x in arrays:
            buffers.append(x._buffer)
            if in_place and x._buffer is not buffers[0] and overlap(x, arrays[0]):
                return None
        for count, dtype in allocations:
            buffers.append(allocate_buffer(count, dtype))
        run(buffers)
        if error:
            Check(placed(queue, buffers[flagged], address(buffers[flagged]), *flag_layout), error)()
        return arrays[0] if in_place else placed(queue, buffers[made], address(buffers[made]), offset, facts)

    return repeat


def repeatable(function: F) -> F:
    """For a function whose arrays are all positional, and whose keywords mean the same whenever they are equal."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if queues.observers:
            return function(*args, **options) if options else function(*args)
        key: tuple[Any, ...] = (function, *options.items()) if options else (function,)
        arrays: list[Array] = []
        for x in args:
            if type(x) is Array:
                arrays.append(x)
                key += (x._facts, x._offset, x._low & 15, x._buffer is arrays[0]._buffer)
            elif type(x) is str:
                key += (str, x)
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
        if state is None or not arrays or _scoped_checks(checking.default):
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
        with queues.observing(watcher := _Watcher(arrays)):
            result = function(*args, **options)
        if watcher.repeatable and (steps := watcher.steps.list):
            known[key] = (_by_library if steps[0].method == "call" else _by_launches)(watcher, arrays, result)
        return result

    return cast(F, call)
