"""Raises the faults that kernels leave in their backend's fault buffer.

A launch is not waited for. The buffer is read along with the next download, event or `synchronize`, and only if a
kernel with checks has run since it was last read.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import functools
import os
import sys
import threading
import time
import traceback
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _capture
from ._errors import KernelFault
from .protocol import Backend, Event

# An endless kernel must not keep the process from ending.
_SECONDS_AT_EXIT = 2


class _Reading(NamedTuple):
    """A copy of the buffer that is on its way to the host."""

    words: NDArray[np.uint32]
    event: Event
    # How many faults had been raised when it was queued.
    raised: int


class _CheckedEvent:
    def __init__(self, event: Event, faults: Faults, reading: _Reading) -> None:
        self._event, self._faults, self._reading = event, faults, reading

    def wait(self) -> None:
        self._event.wait()
        self._faults.examine(self._reading)

    def done(self) -> bool:
        return self._event.done()


class Faults:
    """Takes the place of a backend's ways to wait, so that those of an outside backend raise faults too."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        # Whether a kernel with checks has been queued since the buffer was last read.
        self.pending = False
        # The latest reading that nobody has looked at.
        self._reading: _Reading | None = None
        # Those that each launch looks at, as soon as they have arrived.
        self.watched: collections.deque[_Reading] = collections.deque()
        # Whether a launch has ended when it returns, in memory that the host can read.
        self.is_immediate = getattr(backend, "_is_immediate", False)
        self._raised = 0
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._download, self._event, self._synchronize = backend.download, backend.event, backend.synchronize
        vars(backend).update(_faults=self, download=self.download, event=self.event, synchronize=self.synchronize)

    @functools.cached_property
    def buffer(self) -> Any:
        with self._lock, _capture.unwatched():
            if "buffer" not in vars(self):
                buffer = self.backend.allocate(len(self.zeros), self.zeros.dtype)
                self.backend.upload(buffer, 0, self.zeros)
                vars(self)["buffer"] = buffer
                # Registered this late, it runs before the backend's library shuts down.
                atexit.register(_at_exit, weakref.ref(self))
            return vars(self)["buffer"]

    @functools.cached_property
    def zeros(self) -> NDArray[np.uint32]:
        from ._compiler.reporting import FAULT_WORDS

        return np.zeros(FAULT_WORDS, np.uint32)

    def on_host(self) -> memoryview:
        """The buffer's bytes, on a backend that is immediate. The first is the flag."""
        return memoryview(self.buffer)

    def is_buffer(self, value: Any) -> bool:
        return value is vars(self).get("buffer", self)

    def _read(self) -> _Reading | None:
        """Queue a reading, if there may be anything new to see."""
        with self._lock:
            if self.pending:
                self.pending, self._reading, words = False, None, self.zeros.copy()
                with _capture.unwatched():
                    self._reading = _Reading(words, self._download(self.buffer, 0, words), self._raised)
            return self._reading

    def examine(self, reading: _Reading) -> None:
        from ._compiler.reporting import fault_in

        reading.event.wait()
        with self._lock:
            if self._reading is reading:
                self._reading = None
                self.watched.clear()
            if reading.raised != self._raised or not (fault := fault_in(reading.words)):
                return
            self._raised += 1
            with _capture.unwatched():
                self.backend.upload(self.buffer, 0, self.zeros)
        raise fault

    def download(self, buffer: Any, offset: int, out: NDArray[Any]) -> Event:
        reading = self._read()
        event = self._download(buffer, offset, out)
        return _CheckedEvent(event, self, reading) if reading else event

    def event(self) -> Event:
        reading = self._read()
        return _CheckedEvent(self._event(), self, reading) if reading else self._event()

    def synchronize(self) -> None:
        reading = self._read()
        self._synchronize()
        if reading:
            self.examine(reading)

    def launched(self) -> None:
        """After work with checks that did not come through a kernel's own launcher."""
        self.pending = True
        if self.is_immediate:
            self.hand_over()

    def hand_over(self) -> None:
        """Results go to another library, and accel may never wait again. A GPU is not held up for that."""
        if (self.pending or self._reading) and not _capture.current() and (reading := self._read()):
            if not self.backend.device.supports("gpu"):
                self.examine(reading)
            elif not (self.watched and self.watched[-1] is reading):
                self.watched.append(reading)

    def poll(self) -> None:
        with self._lock:
            while self.watched and not _capture.current() and self.watched[0].event.done():
                self.examine(self.watched.popleft())

    def print_unseen(self) -> None:
        if self._process != os.getpid() and not getattr(self.backend, "survives_fork", False):
            return
        reading, deadline = self._read(), time.monotonic() + _SECONDS_AT_EXIT
        while reading and not reading.event.done() and time.monotonic() < deadline:
            time.sleep(0.001)
        try:
            if reading and reading.event.done():
                self.examine(reading)
        except KernelFault as fault:
            text = "".join(traceback.format_exception_only(fault))
            print(f"A kernel faulted, and nothing waited for it:\n{text}", end="", file=sys.stderr)


_all: weakref.WeakSet[Faults] = weakref.WeakSet()


def of(backend: Backend) -> Faults:
    faults: Faults | None = vars(backend).get("_faults")
    if faults is None or faults.backend is not backend:
        _all.add(faults := Faults(backend))
    return faults


def _at_exit(reference: weakref.ref[Faults]) -> None:
    # A driver that has failed has nothing more to tell.
    with contextlib.suppress(Exception):
        if faults := reference():
            faults.print_unseen()


def _after_fork() -> None:
    for faults in _all:
        faults._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
