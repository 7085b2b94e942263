"""A process that runs cases, so that a driver which crashes or hangs costs one case and not the whole run."""

import multiprocessing
import signal
import time

import accel
from accel._launch import grid

from .compare import REQUIRED, Failure, failures, report

# Drivers keep the code of every kernel that they have built.
_MOST_RUNS = 150
_PATIENCE_SECONDS = 180


def _serve(connection, large):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if large:
        grid.LARGE = 1
    while request := connection.recv():
        case, name = request
        try:
            backend = accel.get_backend(name)
        except accel.AccelError as error:
            connection.send(str(error))
            continue
        lacking = [capability for capability in REQUIRED if not backend.device.supports(capability)]
        connection.send(f"{name} lacks {', '.join(lacking)}" if lacking else failures(case, backend))


class UnusableError(Exception):
    """A backend cannot run these kernels at all."""


class Worker:
    def __init__(self, large=False):
        self._process, self._large = None, large

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process, self._runs = context.Process(target=_serve, args=(theirs, self._large), daemon=True), 0
        self._process.start()
        theirs.close()

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None

    def run(self, case, backend, expired):
        """The case's failures, or None if `expired()` came true first."""
        if not self._process or self._runs >= _MOST_RUNS:
            self.stop()
            self._start()
        self._runs += 1
        self._connection.send((case, backend))
        patience = time.monotonic() + _PATIENCE_SECONDS
        while not self._connection.poll(0.2):
            if expired():
                self.stop()
                return None
            if time.monotonic() > patience:
                return self._lost(case, f"{backend}: no answer in {_PATIENCE_SECONDS} s")
        try:
            answer = self._connection.recv()
        except (EOFError, OSError):
            self._process.join()
            return self._lost(case, f"{backend}: the process died with status {self._process.exitcode}")
        if isinstance(answer, str):
            raise UnusableError(answer)
        return answer

    def _lost(self, case, problem):
        self.stop()
        return [Failure(tuple(range(len(case.programs))), report(case, case.prefers_strict, [problem]))]
