"""`accel.record`: capture what a function queues, and run it again at the least cost."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from . import _capture, _faults
from ._errors import LaunchError
from .protocol import Backend, Step

# A step that needs the host, as a launch that prints or checks does. Its one argument is a function.
_ON_HOST = "on_host"


class Recorder:
    def __init__(self) -> None:
        self.backend: Backend | None = None
        self.steps: list[Step] = []
        self.notices: list[Callable[[], None]] = []

    def add(self, backend: Backend, method: str, *arguments: Any) -> None:
        if self.backend is not None and backend is not self.backend:
            raise LaunchError(
                f"A recording runs on one backend, but this one has work on {self.backend.name} and on {backend.name}."
            )
        self.backend = backend
        self.steps.append(Step(method, arguments))

    def launch(self, backend: Backend, compiled: Any, groups: Any, arguments: Any) -> None:
        self.add(backend, "launch", compiled, groups, tuple(arguments))

    def copy(self, backend: Backend, *arguments: Any) -> None:
        self.add(backend, "copy", *arguments)

    def _apply(self, backend: Backend, *arguments: Any) -> None:
        self.add(backend, "_apply", *arguments)

    def upload(self, backend: Backend, buffer: Any, offset: int, data: NDArray[Any]) -> None:
        """The data is frozen, as scalars are, and waits on the device."""
        frozen = backend.allocate(data.size, data.dtype)
        backend.upload(frozen, 0, data)
        self.copy(backend, buffer, offset, frozen, 0, data.nbytes)

    def download(self, backend: Backend, *arguments: Any) -> None:
        _capture.refuse("Reading an array's values")

    def native(self, backend: Backend, *arguments: Any) -> None:
        _capture.refuse("Handing an array to another library")

    def synchronize(self, backend: Backend) -> None:
        _capture.refuse("Waiting for the device")

    event = synchronize

    def capture(self, function: Callable[[], object]) -> None:
        thread = threading.get_ident()
        _capture.refuse("Another recording")
        _capture.recorders[thread] = self
        try:
            with _capture.watching(self):
                function()
        finally:
            del _capture.recorders[thread]


def run_on_host(backend: Backend, work: Callable[[], None]) -> None:
    if recorder := _capture.current():
        recorder.add(backend, _ON_HOST, work)
    else:
        work()


def when_run(notice: Callable[[], None]) -> None:
    """Call a function that goes with the work being queued: now, or at each replay if that work is being recorded."""
    if recorder := _capture.current():
        recorder.notices.append(notice)
    else:
        notice()


class Recording:
    """Work that `accel.record` captured. It keeps alive every buffer that it touches."""

    def __init__(self, backend: Backend | None, steps: list[Step], notices: list[Callable[[], None]]) -> None:
        self._backend, self._steps, self._notices, self._process = backend, steps, notices, os.getpid()
        self._whole: Callable[[int], None] | None = None
        launched = (argument for method, arguments in steps if method == "launch" for argument in arguments[-1])
        self._has_checks = backend is not None and any(map(_faults.of(backend).is_buffer, launched))
        if steps and hasattr(backend, "combine") and all(step.method != _ON_HOST for step in steps):
            self._whole = backend.combine(steps)  # type: ignore[union-attr]

    def replay(self, times: int = 1) -> None:
        """Queue the work so many times over."""
        if (times := operator.index(times)) < 0:
            raise ValueError(f"a recording cannot be replayed {times} times")
        backend = self._backend
        if backend is None or not times:
            return
        for notice in self._notices:
            when_run(notice)
        self._run(backend, times)
        if self._has_checks:
            _faults.of(backend).launched()

    def _run(self, backend: Backend, times: int) -> None:
        # A profile, or an outer recording, must see each step; and a backend that a fork has left behind must refuse.
        if self._whole and threading.get_ident() not in _capture.watchers and self._process == os.getpid():
            return self._whole(times)
        calls: list[tuple[Callable[..., None], Any]] = [
            (run_on_host, (backend, *arguments)) if method == _ON_HOST else (getattr(backend, method), arguments)
            for method, arguments in self._steps
        ]
        for _ in range(times):
            for call, arguments in calls:
                call(*arguments)

    def __repr__(self) -> str:
        return f"<accel recording of {len(self._steps)} steps>"


def record(function: Callable[[], object]) -> Recording:
    """Capture the launches, copies and primitives that `function()` queues in this thread, without running them.

    Scalars, grids and host data are frozen, so keep counters in arrays. Reading a value, waiting, and `xp`
    functions that compute are errors meanwhile.
    """
    recorder = Recorder()
    recorder.capture(function)
    return Recording(recorder.backend, recorder.steps, recorder.notices)
