"""One run of an algorithm's command: its outputs, pacing, Ctrl-C, the progress bar and the last line."""

from __future__ import annotations

import contextlib
import functools
import io
import json
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import typer

import accel

from ._files import check_writable
from ._plots import check_plot
from ._ranks import choose_backend, on_first
from ._timing import Stopwatch

# Long enough that waiting for the device costs nothing, and short enough for Ctrl-C.
_SECONDS_PER_BATCH = 0.25
# Windows has no SIGHUP.
_HANGUP = getattr(signal, "SIGHUP", signal.SIGTERM)


@contextlib.contextmanager
def plain_warnings() -> Iterator[None]:
    """Each warning is a line on standard error, without the place in the source."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: print(f"accel: warning: {message}", file=sys.stderr)
        yield


class Costs(NamedTuple):
    """Where a run took place and how long it took: the keys that every command's JSON has, and its last line."""

    facts: dict[str, Any]
    line: str


class Run:
    # Set by `choose`, or by a command whose algorithm keeps its own.
    stopwatch: Stopwatch

    def __init__(self, as_json: bool, mpi: bool = False) -> None:
        self.comm: Any = accel.distributed.world() if mpi else None
        # Ranks must stop at the same step, so a signal counts only once `agree` has told them all.
        self._agreed_signal = 0
        self._json, self._started = as_json, time.perf_counter()
        self._batch, self._signal = 1, 0
        self._on_progress: Callable[[int], None] = lambda steps: None
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Names from a file may have any letters. Output that is redirected is UTF-8, as files are.
            sys.stdout.reconfigure(encoding=sys.stdout.encoding if sys.stdout.isatty() else "utf-8", errors="replace")

    def choose(self, spec: str | None) -> accel.Backend:
        self.stopwatch = Stopwatch(choose_backend(spec, self.comm))
        return self.backend

    @property
    def backend(self) -> accel.Backend:
        return self.stopwatch.backend

    def check_outputs(self, **paths: Path | None) -> None:
        """Refuse now what could not be written at the end. The keywords are the options' names."""
        flags: dict[str, str] = {}
        if plot := paths.get("plot"):
            on_first(self.comm, lambda: check_plot(plot))
        for name, path in paths.items():
            if path is not None:
                on_first(self.comm, functools.partial(check_writable, path))
                if (other := flags.setdefault(os.path.realpath(path), name)) != name:
                    raise typer.BadParameter(f"--{other} and --{name} must name different files")

    @property
    def interrupted(self) -> bool:
        return (self._signal if self.comm is None else self._agreed_signal) != 0

    def agree(self, seconds: float = 0.0) -> float:
        """All ranks learn of a signal that any has had, and of the longest of their times."""
        if self.comm is not None:
            self._agreed_signal, seconds = map(max, zip(*self.comm.allgather((self._signal, seconds)), strict=True))
        return seconds

    def transferring(self) -> contextlib.AbstractContextManager[None]:
        return self.stopwatch.timing("transfer")

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        """Ctrl-C, SIGTERM or SIGHUP only sets `interrupted`, so that the work is kept. A second one stops at once."""
        terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]

        def note(number: int, frame: Any) -> None:
            # A terminal that closes sends SIGHUP more than once, and every later write to it fails.
            if number == _HANGUP != signal.SIGTERM:
                with open(os.devnull, "wb") as nowhere:
                    for descriptor in terminals:
                        os.dup2(nowhere.fileno(), descriptor)
            elif self._signal:
                raise KeyboardInterrupt
            self._signal = self._signal or number

        numbers = {signal.SIGINT, signal.SIGTERM} if threading.current_thread() is threading.main_thread() else set()
        if numbers and signal.getsignal(_HANGUP) is not signal.SIG_IGN:  # Under nohup the run is meant to go on.
            numbers.add(_HANGUP)
        previous = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    @contextlib.contextmanager
    def progress(self, label: str, total: int | None) -> Iterator[Callable[[float], None]]:
        """`advance` moves the bar, and so does the function that this gives, which takes how much is done."""
        if not sys.stderr.isatty():
            yield lambda done: None
            return
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=total)
            self._on_progress = lambda steps: bar.advance(task, steps)
            yield lambda done: bar.update(task, completed=done)

    def advance(self, step: Callable[[int], None], steps: int, after_batch: Callable[[], None] = lambda: None) -> None:
        """Take so many steps, or fewer if interrupted, in batches whose size follows the device's speed."""
        while steps and not self.interrupted:
            batch, before = min(self._batch, steps), self.stopwatch.seconds["device"]
            with self.stopwatch.timing("device"):
                step(batch)
            took = self.agree(self.stopwatch.seconds["device"] - before)
            if took > 2 * _SECONDS_PER_BATCH:
                self._batch = max(1, self._batch // 2)
            elif took < _SECONDS_PER_BATCH / 2 and batch == self._batch:
                self._batch *= 8 if took < _SECONDS_PER_BATCH / 16 else 2
            steps -= batch
            self._on_progress(batch)
            after_batch()

    def pause(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        while not self._signal and (left := end - time.perf_counter()) > 0:
            time.sleep(min(left, 0.05))
        self.agree()

    def costs(self, interrupted: bool) -> Costs:
        """All ranks must ask."""
        device, transfer, total = *self.stopwatch.seconds.values(), time.perf_counter() - self._started
        times = {"seconds": total, "device_seconds": device, "transfer_seconds": transfer}
        facts = {"backend": self.backend.name, **times, "interrupted": interrupted}
        own = f"{self.backend.name} on {self.backend.device.name}"
        if self.comm is None:
            where = own
        else:
            facts["ranks"] = ranks = self.comm.size
            where = ", ".join([f"{ranks} rank{'s' * (ranks > 1)}", *dict.fromkeys(self.comm.allgather(own))])
        return Costs(facts, f"{where}: device {device:.3f} s, transfer {transfer:.3f} s, total {total:.3f} s")

    def finish(self, summary: str, facts: dict[str, Any], open_ended: bool = False, caution: str = "") -> None:
        """Report, and exit as a shell expects if a signal cut the run short. An open-ended run is meant to end so."""
        cut_short = self.interrupted and not open_ended
        costs = self.costs(cut_short)
        print(json.dumps(facts | costs.facts) if self._json else f"{'interrupted at ' * cut_short}{summary}")
        print(*filter(None, [caution]), costs.line, sep="\n", file=sys.stderr if self._json else sys.stdout)
        if cut_short:
            raise typer.Exit(128 + (self._agreed_signal or self._signal))
