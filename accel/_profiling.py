"""`accel.profile`: where the device's time and memory go."""

from __future__ import annotations

import contextlib
import io
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _capture
from ._allocation import size_text
from ._array import Array
from .protocol import Backend, Event

_IN_FLOAT64 = (
    "'{}' spends its time in float64, although its arrays are float32. "
    "If float32 is precise enough, write @accel.kernel(float=accel.float32)."
)


class Timing(NamedTuple):
    """So many calls, which took so many seconds in all."""

    calls: int = 0
    seconds: float = 0.0


class Profile:
    """What a `with accel.profile()` block spent. Printing it gives a table.

    `kernels` has a `Timing` for each name; an `xp` function that a backend's library runs counts as a kernel.
    `transfers` has one for each of "upload", "download" and "copy" that took place, and `compilation` is one.
    `peak_memory` is the most bytes at one time in arrays that were made inside the block.
    """

    def __init__(self) -> None:
        self.kernels: dict[str, Timing] = {}
        self.transfers: dict[str, Timing] = {}
        self.compilation = Timing()
        self.peak_memory = 0
        self._moved: dict[str, int] = {}
        self._in_float64: dict[str, None] = {}

    def __repr__(self) -> str:
        from rich.console import Console
        from rich.table import Column, Table

        total = sum(timing.seconds for timing in self.kernels.values()) or 1.0
        figures = (Column(name, justify="right") for name in ("calls", "total", "each", "share"))
        table = Table("kernel", *figures, box=None, pad_edge=False)
        for name, timing in sorted(self.kernels.items(), key=lambda item: -item[1].seconds):
            table.add_row(*_row(name, timing, f"{timing.seconds / total:.0%}"))
        for name, timing in self.transfers.items():
            table.add_row(*_row(f"({name})", timing, size_text(self._moved[name])))
        if self.compilation.calls:
            table.add_row(*_row("(compilation)", self.compilation, ""))
        # Plain text, whatever the terminal or the notebook, in which no kernel's name is cut or read as markup.
        text = io.StringIO()
        console = Console(file=text, width=10_000, markup=False, emoji=False, force_terminal=False, force_jupyter=False)
        console.print(table)
        notes = [_IN_FLOAT64.format(name) for name in self._in_float64]
        return "\n".join([f"{text.getvalue()}peak memory in new arrays: {size_text(self.peak_memory)}", *notes])


def _row(name: str, timing: Timing, remark: str) -> tuple[str, str, str, str, str]:
    return name, str(timing.calls), _time_text(timing.seconds), _time_text(timing.seconds / timing.calls), remark


def _time_text(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.2f} {unit}"


def _plus(timing: Timing, seconds: float) -> Timing:
    return Timing(timing.calls + 1, timing.seconds + seconds)


class _Profiler:
    """Each piece of work is waited for, so that no other's time counts as its own."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        # Few libraries' buffers take weak references. These are let go of as soon as nothing else holds them.
        self._buffers: dict[int, tuple[Any, int]] = {}

    def _timed(self, backend: Backend, work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
        backend.synchronize()
        start = time.perf_counter()
        with backend._compilations() if hasattr(backend, "_compilations") else contextlib.nullcontext([]) as ends:
            result = work(*arguments)
        if ends:
            self.compiled(backend, max(ends) - start)
        backend.synchronize()
        return result, time.perf_counter() - max([start, *ends])

    def _add_kernel(self, name: str, seconds: float) -> None:
        self._profile.kernels[name] = _plus(self._profile.kernels.get(name, Timing()), seconds)

    def _transfer(self, name: str, size: int, backend: Backend, work: Callable[..., Any], *arguments: Any) -> Any:
        (result, seconds), profile = self._timed(backend, work, *arguments), self._profile
        profile.transfers[name] = _plus(profile.transfers.get(name, Timing()), seconds)
        profile._moved[name] = profile._moved.get(name, 0) + size
        return result

    def compiled(self, backend: Backend, seconds: float) -> None:
        self._profile.compilation = _plus(self._profile.compilation, seconds)

    def launch(self, backend: Backend, compiled: Any, *arguments: Any) -> None:
        launch = getattr(backend, "timed_launch", backend.launch)
        on_device, on_host = self._timed(backend, launch, compiled, *arguments)
        name = _capture.kernel_names.get(id(compiled), "?")
        self._add_kernel(name, on_host if on_device is None else on_device)
        if id(compiled) in _capture.in_float64:
            self._profile._in_float64[name] = None

    def _apply(self, backend: Any, function: Callable[..., Any], *arguments: Any) -> None:
        self._add_kernel(function.__name__.strip("_"), self._timed(backend, backend._apply, function, *arguments)[1])

    def compute(self, backend: Backend, name: str, work: Callable[[], Any]) -> Any:
        self._forget_dropped()
        result, seconds = self._timed(backend, work)
        self._add_kernel(name, seconds)
        for array in result if isinstance(result, tuple | list) else [result]:
            if isinstance(array, Array):
                self._hold(array._buffer, array.size * array.dtype.itemsize)
        return result

    def upload(self, backend: Backend, buffer: Any, offset: int, data: NDArray[Any]) -> None:
        self._transfer("upload", data.nbytes, backend, backend.upload, buffer, offset, data)

    def download(self, backend: Backend, buffer: Any, offset: int, out: NDArray[Any]) -> Event:
        self._transfer("download", out.nbytes, backend, lambda: backend.download(buffer, offset, out).wait())
        return backend.event()

    def copy(self, backend: Backend, *arguments: Any) -> None:
        self._transfer("copy", arguments[-1], backend, backend.copy, *arguments)

    def allocate(self, backend: Backend, count: int, dtype: np.dtype[Any]) -> Any:
        self._forget_dropped()
        buffer = backend.allocate(count, dtype)
        self._hold(buffer, count * dtype.itemsize)
        return buffer

    def _hold(self, buffer: Any, size: int) -> None:
        self._buffers.setdefault(id(buffer), (buffer, size))
        self._profile.peak_memory = max(self._profile.peak_memory, sum(size for _, size in self._buffers.values()))

    def _forget_dropped(self) -> None:
        alone = (object(), 0)
        least = sys.getrefcount(alone[0])
        self._buffers = {key: held for key, held in self._buffers.items() if sys.getrefcount(held[0]) > least}


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Time each kernel, transfer and compilation of this thread inside the block. Print the result for a table.

    Each launch is waited for, so the block itself runs slower than it otherwise would.
    """
    _capture.refuse("accel.profile")
    result = Profile()
    with _capture.watching(_Profiler(result)):
        yield result
