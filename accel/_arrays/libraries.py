"""Hands operations to a backend's own array library. What that declines is done by the core's kernels."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._base.dtypes import DType, is_half
from .._base.errors import OutOfMemoryError
from .._runtime import deferral, queues
from .._runtime.backend import Step
from .._runtime.queues import Queue
from .._runtime.taping import listener
from .array import Array

Operation = Callable[..., Array]
_tables: list[dict[Any, Any]] = []


def table() -> dict[Any, Any]:
    """A cache that a forked child starts without, as its backends may no longer work."""
    _tables.append({})
    return _tables[-1]


def _forget() -> None:
    for each in _tables:
        each.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)

# By the queue's id. Each entry holds its queue, so that the id is never another's.
_libraries, _found = table(), table()
_offered: dict[tuple[int, str, DType, str], Operation | None] = table()


def offered(queue: Queue, name: str, dtype: DType, method: str = "find") -> Operation | None:
    """The library's function, which no observer sees. Libraries round half floats in several ways, and get none."""
    if is_half(dtype):
        return None
    if (key := (id(queue), name, dtype, method)) in _offered:
        return _offered[key]
    if id(queue) not in _libraries:
        queue.require_usable()
        _libraries[id(queue)] = queue, queue.extensions.array_library and queue.extensions.array_library(queue)
    library = _libraries[id(queue)][1]
    _offered[key] = library and getattr(library, method)(name, dtype)
    return _offered[key]


def _buffers_in(values: Sequence[object]) -> Iterator[object]:
    for value in values:
        if type(value) is Array:
            yield value._buffer
        elif isinstance(value, tuple | list):
            yield from _buffers_in(value)


def no_room(queue: Queue, name: str, error: MemoryError) -> OutOfMemoryError:
    return OutOfMemoryError(f"No room for xp.{name} on {queue.device.name}: {error}")


def _as_step(queue: Queue, name: str, operation: Operation) -> Operation:
    def call(*args: object, **options: object) -> Array:
        try:
            if not queues.observers:
                return operation(*args, **options)
            work = functools.partial(operation, *args, **options)
            if deferral.deferrals:
                deferral.settle(written=_buffers_in((*args, *options.values())))
            result: Array = queue.submit(Step("call", (work, f"xp.{name}", (), ())))
            return result
        except MemoryError as error:
            raise no_room(queue, name, error) from None

    return call


def find(queue: Queue, name: str, dtype: DType, method: str = "find") -> Operation | None:
    """A library gives its result only by running, so it is not asked while work is being recorded.

    Nor is it where a tape listens, which must first be told of the operation.
    """
    if queues.observers and (queues.is_recording() or listener()):
        return None
    if (key := (id(queue), name, dtype, method)) not in _found:
        _found[key] = (operation := offered(queue, name, dtype, method)) and _as_step(queue, name, operation)
    found: Operation | None = _found[key]
    return found


def call_into(name: str, work: Callable[[], object], targets: Sequence[Array], sources: Sequence[Array]) -> None:
    """Queue a library's work that only writes to arrays which exist, and so can be recorded."""
    written, read = (tuple(deferral.real(array._buffer) for array in arrays) for arrays in (targets, sources))
    targets[0]._backend.submit(Step("call", (work, name, written, read)))
