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
import weakref
from typing import NamedTuple

import numpy as np

from .._base.dtypes import HostArray
from .._base.errors import KernelFault
from .backend import Backend, Buffer, Event, Extensions

# An endless kernel must not keep the process from ending.
_SECONDS_AT_EXIT = 2


class _Reading(NamedTuple):
    """A copy of the buffer that is on its way to the host."""

    words: HostArray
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
    """A backend's fault buffer, and its ways to wait with a look at that buffer added."""

    def __init__(self, backend: Backend, extensions: Extensions) -> None:
        self._backend, self._extensions = backend, extensions
        # Whether a kernel with checks has been queued since the buffer was last read.
        self.pending = False
        # The latest reading that nobody has looked at.
        self._reading: _Reading | None = None
        # Those that each launch looks at, as soon as they have arrived.
        self.watched: collections.deque[_Reading] = collections.deque()
        self._raised = 0
        self.lock = threading.RLock()
        self._process = os.getpid()

    @functools.cached_property
    def buffer(self) -> Buffer:
        with self.lock:
            if "buffer" not in vars(self):
                buffer = self._backend.allocate(len(self.zeros), self.zeros.dtype)
                self._backend.upload(buffer, 0, self.zeros)
                vars(self)["buffer"] = buffer
                # Registered this late, it runs before the backend's library shuts down.
                atexit.register(_at_exit, weakref.ref(self))
            return vars(self)["buffer"]

    @functools.cached_property
    def zeros(self) -> HostArray:
        from .._compiler.reports import FAULT_WORDS

        return np.zeros(FAULT_WORDS, np.uint32)

    def on_host(self) -> memoryview:
        """The buffer's first word, which is its flag, on a backend that is immediate."""
        native = self._extensions.native
        assert native, "an immediate backend must have `native`"
        return memoryview(native(self.buffer, 0, (1,), (1,), self.zeros.dtype))

    def is_buffer(self, value: object) -> bool:
        return value is vars(self).get("buffer", self)

    def _read(self) -> _Reading | None:
        """Queue a reading, if there may be anything new to see."""
        with self.lock:
            if self.pending:
                self.pending, self._reading, words = False, None, self.zeros.copy()
                self._reading = _Reading(words, self._backend.download(self.buffer, 0, words), self._raised)
            return self._reading

    def examine(self, reading: _Reading) -> None:
        from .._compiler.reports import fault_in

        reading.event.wait()
        with self.lock:
            if self._reading is reading:
                self._reading = None
                self.watched.clear()
            if reading.raised != self._raised or not (fault := fault_in(reading.words)):
                return
            self._raised += 1
            self._backend.upload(self.buffer, 0, self.zeros)
        raise fault

    def download(self, buffer: Buffer, offset: int, out: HostArray) -> Event:
        reading = self._read()
        event = self._backend.download(buffer, offset, out)
        return _CheckedEvent(event, self, reading) if reading else event

    def event(self) -> Event:
        reading = self._read()
        return _CheckedEvent(self._backend.event(), self, reading) if reading else self._backend.event()

    def synchronize(self) -> None:
        reading = self._read()
        self._backend.synchronize()
        if reading:
            self.examine(reading)

    def launched(self) -> None:
        """After work with checks that did not come through a kernel's own launcher."""
        self.pending = True
        if self._extensions.is_immediate:
            self.hand_over()

    def hand_over(self) -> None:
        """Results go to another library, and accel may never wait again. A GPU is not held up for that."""
        if (self.pending or self._reading) and (reading := self._read()):
            if not self._backend.device.supports("gpu"):
                self.examine(reading)
            elif not (self.watched and self.watched[-1] is reading):
                self.watched.append(reading)

    def poll(self) -> None:
        with self.lock:
            while self.watched and self.watched[0].event.done():
                self.examine(self.watched.popleft())

    def print_unseen(self) -> None:
        if self._process != os.getpid() and not self._extensions.survives_fork:
            return
        reading, deadline = self._read(), time.monotonic() + _SECONDS_AT_EXIT
        while reading and not reading.event.done() and time.monotonic() < deadline:
            time.sleep(0.001)
        try:
            if reading and reading.event.done():
                self.examine(reading)
        except KernelFault as fault:
            import traceback

            text = "".join(traceback.format_exception_only(fault))
            print(f"A kernel faulted, and nothing waited for it:\n{text}", end="", file=sys.stderr)


def _at_exit(reference: weakref.ref[Faults]) -> None:
    # A driver that has failed has nothing more to tell.
    with contextlib.suppress(Exception):
        if faults := reference():
            faults.print_unseen()
