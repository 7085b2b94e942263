"""A process that runs cases, so that a driver which crashes or hangs costs one case and not the whole run."""

import gc
import multiprocessing
import signal
import time

import accel
from accel._launch import grid

from .compare import REQUIRED, Failure, failures, report
from .row_cases import RowCase

# Drivers keep the code of every kernel that they have built, so a process is replaced after so many runs. A GPU's code
# is small, and opening a GPU takes seconds.
_MOST_RUNS, _MOST_RUNS_ON_A_GPU = 150, 1500
_PATIENCE_SECONDS = 180


class UnusableError(Exception):
    """A backend cannot run these kernels at all."""


class ExpiredError(Exception):
    """The run's time is up."""


class _LostError(Exception):
    """The process died, or did not answer."""


def _run(case, name):
    """The failures, and the share of the process's life that this has used."""
    try:
        backend = accel.get_backend(name)
    except accel.AccelError as error:
        raise UnusableError(str(error)) from None
    if lacking := [capability for capability in REQUIRED if not backend.device.supports(capability)]:
        raise UnusableError(f"{name} lacks {', '.join(lacking)}")
    on_gpu = backend.dialect and backend.device.supports("gpu")
    return failures(case, backend), 1 / (_MOST_RUNS_ON_A_GPU if on_gpu else _MOST_RUNS)


def _serve(connection, large):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # By default a tenth of the time goes into searching the IR for garbage.
    gc.set_threshold(100_000)
    if large:
        grid.LARGE = 1
    while True:
        function, arguments = connection.recv()
        try:
            connection.send(function(*arguments))
        except UnusableError as error:
            connection.send(error)


class Worker:
    def __init__(self, large, expired):
        self._process, self._large, self._expired = None, large, expired

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process, self._wear = context.Process(target=_serve, args=(theirs, self._large), daemon=True), 0
        self._process.start()
        theirs.close()

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None

    def _call(self, function, *arguments):
        if not self._process or self._wear >= 1:
            self.stop()
            self._start()
        self._connection.send((function, arguments))
        patience = time.monotonic() + _PATIENCE_SECONDS
        while not self._connection.poll(0.2):
            if self._expired():
                raise ExpiredError
            if time.monotonic() > patience:
                raise _LostError(f"no answer in {_PATIENCE_SECONDS} s")
        try:
            answer = self._connection.recv()
        except (EOFError, OSError):
            self._process.join()
            raise _LostError(f"the process died with status {self._process.exitcode}") from None
        if isinstance(answer, UnusableError):
            raise answer
        return answer

    def is_worth_running(self, case):
        try:
            return self._call(RowCase.is_worth_running, case)
        except _LostError:
            # Running it will report what is wrong.
            self.stop()
            return True

    def run(self, case, backend):
        """The case's failures."""
        try:
            found, wear = self._call(_run, case, backend)
        except _LostError as error:
            self.stop()
            return [
                Failure(tuple(range(len(case.programs))), report(case, case.prefers_strict, [f"{backend}: {error}"]))
            ]
        # After a stray access, CUDA fails every later call of the process.
        self._wear += 1 if found else wear
        return found
