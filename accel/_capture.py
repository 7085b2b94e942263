"""The point at which `accel.record` and `accel.profile` see a thread's calls to the backends.

While any thread watches, each backend's methods are shadowed by ones that hand a call to the calling thread's
innermost watcher. At other times nothing stands in the way, and a launch pays nothing.
"""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from ._errors import LaunchError
from .protocol import Backend

METHODS = "allocate", "upload", "download", "copy", "launch", "event", "synchronize", "native", "_apply"

# By thread, the innermost last. A watcher has some of the methods above, each of which takes the backend first.
watchers: dict[int, list[Any]] = {}
# By thread. Both are nearly always empty, which is the quick test.
recorders: dict[int, Any] = {}
# The kernels' names, by the id of what `Backend.compile` gave.
kernel_names: dict[int, str] = {}
# The ids of those that compute weak floats in float64 beside float32 arrays.
in_float64: set[int] = set()

_backends: weakref.WeakValueDictionary[int, Backend] = weakref.WeakValueDictionary()
_lock = threading.RLock()


class _Shadow:
    def __init__(self, backend: Backend, name: str) -> None:
        self._backend, self._name, self._method = backend, name, getattr(backend, name)
        self._was_own = name in vars(backend)
        setattr(backend, name, self)

    def __call__(self, *args: Any) -> Any:
        return delegate(self._name, self._method, self._backend, *args)

    def remove(self) -> None:
        if self._was_own:
            setattr(self._backend, self._name, self._method)
        else:
            delattr(self._backend, self._name)


def delegate(name: str, otherwise: Callable[..., Any], backend: Backend, *args: Any) -> Any:
    """Call the innermost watcher that has this method. What it does in turn is seen only by those outside it."""
    stack = watchers.get(threading.get_ident(), [])
    for depth in reversed(range(len(stack))):
        if method := getattr(stack[depth], name, None):
            inner, stack[depth:] = stack[depth:], []
            try:
                return method(backend, *args)
            finally:
                stack += inner
    return otherwise(*args)


def _shadow(backend: Backend) -> None:
    for name in METHODS:
        if hasattr(backend, name) and not isinstance(getattr(backend, name), _Shadow):
            _Shadow(backend, name)


def register(backend: Backend) -> Backend:
    if id(backend) not in _backends:
        with _lock:
            _backends[id(backend)] = backend
            if watchers:
                _shadow(backend)
    return backend


@contextlib.contextmanager
def watching(watcher: Any) -> Iterator[None]:
    thread = threading.get_ident()
    with _lock:
        watchers.setdefault(thread, []).append(watcher)
        for backend in _backends.values():
            _shadow(backend)
    try:
        yield
    finally:
        with _lock:
            watchers[thread].remove(watcher)
            if not watchers[thread]:
                del watchers[thread]
            for backend in () if watchers else list(_backends.values()):
                for method in [value for value in vars(backend).values() if isinstance(value, _Shadow)]:
                    method.remove()


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """For work that is no part of the user's program, such as proving a backend."""
    thread = threading.get_ident()
    stack, recorder = watchers.get(thread, []), recorders.pop(thread, None)
    hidden, stack[:] = stack[:], []
    try:
        yield
    finally:
        stack += hidden
        if recorder:
            recorders[thread] = recorder


def current() -> Any:
    """This thread's recorder, if it is inside `accel.record`."""
    return recorders.get(threading.get_ident()) if recorders else None


def refuse(action: str) -> None:
    """Raise if this thread is recording. `action` is the subject of a sentence, such as "xp.add"."""
    if current() is not None:
        raise LaunchError(
            f"{action} cannot be recorded: accel.record takes only launches, copies and primitives, and runs none of "
            "them yet. Do this before or after the recording, or write it as a kernel."
        )


def compute(name: str, backend: Backend, work: Callable[[], Any]) -> Any:
    """Work that a backend's own library does, out of the protocol's sight. Needed only `if watchers`."""
    refuse(name)
    return delegate("compute", lambda name, work: work(), backend, name, work)


def note_compilation(backend: Backend, compiled: Any, name: str, seconds: float) -> None:
    kernel_names[id(compiled)] = name
    delegate("compiled", lambda seconds: None, backend, seconds)
