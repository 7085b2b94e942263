"""Runs each benchmark in a process of its own, and gathers what it found, however it ended."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ._catalogue import Benchmark
from ._child import ROOT, environment
from ._measure import Mode

# For mpiexec to end its ranks.
_GRACE_SECONDS = 2


class Job(NamedTuple):
    benchmark: Benchmark
    backends: list[str]


@dataclass
class Outcome:
    """`problem` is why the benchmark did not finish. It is stored, and `log`, which may hold paths, is not."""

    name: str
    seconds: float
    measurements: list[dict[str, Any]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    problem: str | None = None
    is_wrong: bool = False
    log: str = ""


class _Process:
    def __init__(self, job: Job, mode: Mode, folder: str) -> None:
        self._name, self.start = job.benchmark.name, time.monotonic()
        place = Path(tempfile.mkdtemp(dir=folder))
        self._events, self._log = place / "events", place / "log"
        self._events.touch()
        arguments = job.benchmark.function, ",".join(job.backends), mode, self._events
        with self._log.open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            command = [sys.executable, "-m", "benchmarks._worker", *arguments]
            # In a group of its own, so that the processes that it starts can be ended with it.
            self._process = subprocess.Popen(command, cwd=ROOT, env=environment(), process_group=0, **streams)

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def stop(self) -> None:
        for each in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                os.killpg(self._process.pid, each)
                self._process.wait(_GRACE_SECONDS)

    def finish(self) -> Outcome:
        outcome = Outcome(self._name, time.monotonic() - self.start)
        if not self.has_ended():
            self.stop()
            outcome.problem = f"cut off after {outcome.seconds:.0f} s"
        elif status := self._process.returncode:
            outcome.problem = f"failed with status {status}"
        outcome.log = self._log.read_text(errors="replace")
        # A line without an end was cut off.
        for event in map(json.loads, self._events.read_text("utf-8").split("\n")[:-1]):
            match event:
                case {"measurement": found}:
                    outcome.measurements.append(found)
                case {"skipped": part}:
                    outcome.skipped.append(part)
                case {"versions": versions}:
                    outcome.versions = versions
                case {"wrong": complaint}:
                    outcome.problem, outcome.is_wrong = f"wrong result: {complaint}", True
        return outcome


def run(jobs: Sequence[Job], mode: Mode, at_once: int, limit: float, deadline: float) -> Iterator[Outcome]:
    """In the order of their ends. Each gets `limit` seconds; none starts or goes on after the monotonic `deadline`."""
    waiting, running = list(jobs), []
    with tempfile.TemporaryDirectory() as folder:
        try:
            while running or (waiting and time.monotonic() < deadline):
                while waiting and len(running) < at_once and time.monotonic() < deadline:
                    running.append(_Process(waiting.pop(0), mode, folder))
                time.sleep(0.05)
                for process in list(running):
                    if process.has_ended() or time.monotonic() > min(process.start + limit, deadline):
                        running.remove(process)
                        yield process.finish()
        finally:
            for process in running:
                process.stop()
