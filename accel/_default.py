"""The default backend that `accel.use` sets.

`use(...)` cannot know whether a `with` is about to enter its result, and a block's choice must never show in other
threads. So a choice holds at once for its own thread, and for the others when it is clear that no block follows:
its result has been dropped, or has lain unentered for a while.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from contextvars import ContextVar
from typing import NamedTuple

from .protocol import Backend

_SETTLING_SECONDS = 0.25


class _Call(NamedTuple):
    backend: Backend
    choice: weakref.ref[Choice]
    thread: int
    time: float

    def is_settled(self) -> bool:
        return self.choice() is None or time.monotonic() - self.time > _SETTLING_SECONDS


_scoped: ContextVar[Backend | None] = ContextVar("accel.use", default=None)
_calls: tuple[_Call, ...] = ()
_lock = threading.Lock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def current() -> Backend | None:
    if scoped := _scoped.get():
        return scoped
    for call in reversed(_calls):
        # A block may have entered this choice and dropped it since the loop began; it is then no longer listed.
        if call.thread == threading.get_ident() or (call.is_settled() and any(call is other for other in _calls)):
            return call.backend
    return None


class Choice:
    """What `accel.use` gives. In a `with` statement it gives the backend, and ends the choice with the block."""

    def __init__(self, backend: Backend) -> None:
        global _calls
        self._backend, self._outer = backend, _scoped.get()
        if self._outer:
            # Inside a block, a choice lasts until that block ends.
            _scoped.set(backend)
            return
        with _lock:
            final = [position for position, call in enumerate(_calls) if call.choice() is None]
            call = _Call(backend, weakref.ref(self), threading.get_ident(), time.monotonic())
            _calls = (*_calls[max(final, default=0) :], call)

    def __enter__(self) -> Backend:
        global _calls
        with _lock:
            _calls = tuple(call for call in _calls if call.choice() is not self)
        _scoped.set(self._backend)
        return self._backend

    def __exit__(self, *exception: object) -> None:
        _scoped.set(self._outer)

    def __repr__(self) -> str:
        return f"<using the {self._backend.name} backend, on {self._backend.device.name}>"
