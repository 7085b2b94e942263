"""Runs a reader in a child process with limits on time and memory, as damaged files crash or hang C libraries.

The child is a new interpreter, since forking is unsafe beside the threads of MPI and of drivers.
It serves one call after another.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

import accel

Result = TypeVar("Result")

_SECONDS, _BYTES = 3, 2 << 30
# By the id of their parent, so that a fork starts a child of its own.
_idle: dict[int, Any] = {}
_lock = threading.Lock()
# In the child: the bytes of memory that the present call may use.
_allowed = 0


def _start() -> Any:
    # Each of OpenBLAS's threads would take memory from the limit. In a session of its own, the child misses Ctrl-C.
    variables = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=nowhere, env=variables, start_new_session=True)


def call(library: str, reader: Callable[..., Result], *arguments: Any) -> Result:
    """The result of `reader(*arguments)`, with its warnings and errors."""
    with _lock:
        child = _idle.pop(os.getpid(), None)
        child = child if child and child.poll() is None else _start()
        try:
            pickle.dump((reader, arguments), child.stdin)
            child.stdin.flush()
            outcome, notes = pickle.load(child.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            outcome, notes = MemoryError(), []
        except BaseException:
            child.kill()
            raise
        if isinstance(outcome, MemoryError):
            child.communicate()
            raise accel.InputError(
                f"{library} crashed or ran out of time or memory: the file is damaged or too complex"
            )
        _idle[os.getpid()] = child
    for note in notes:
        warnings.warn(note, stacklevel=3)
    if isinstance(outcome, Exception):
        raise outcome
    return cast(Result, outcome)


def allow(size: int) -> None:
    """In the child: start the CPU time anew, and add to it and to the memory what so many bytes of data need."""
    global _allowed
    _allowed += 16 * size
    if sys.platform == "linux":
        import resource

        signal.setitimer(signal.ITIMER_PROF, _SECONDS + size / 1e6)  # Its signal ends the process.
        most = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (min(_allowed, most % 2**63), most))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _serve() -> None:
    global _allowed
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The libraries may print.
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        reader, arguments = pickle.load(sys.stdin.buffer)
        _allowed = _BYTES
        allow(0)
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                outcome = reader(*arguments)
            except Exception as error:
                outcome = error
        pickle.dump((outcome, [each.message for each in caught]), answers, protocol=5)
        answers.flush()
        del outcome, arguments
