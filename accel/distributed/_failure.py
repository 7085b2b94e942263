"""Ending a job in which a rank has failed. The others may be waiting for it, and so would MPI's own shutdown."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import traceback
from typing import Any, NoReturn

# How long a rank that has failed waits to learn whether all have.
_SECONDS_FOR_OTHERS = 1.0

# The communicator on which ranks that have failed wait for each other.
_failed: Any = None


def watch(world: Any) -> None:
    global _failed
    if world.size > 1:
        # The barrier of those that failed must not meet any other message.
        _failed = world.Dup()
        sys.excepthook = _on_exception


def _on_exception(kind: Any, error: BaseException, trace: Any) -> None:
    end_job("".join(traceback.format_exception(error)), 130 if isinstance(error, KeyboardInterrupt) else 1)


def _within(seconds: float, request: Any) -> bool:
    deadline = time.monotonic() + seconds
    while not request.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def end_job(message: str, status: int, if_alone: str = "") -> NoReturn:
    """If all ranks fail in one way, as with a bad input, the first alone says so."""
    together = _within(_SECONDS_FOR_OTHERS, _failed.Ibarrier())
    # Another rank may have given up waiting; it then aborts this one, wherever it is.
    causes = _failed.allgather(cause := message.strip().rpartition("\n")[2]) if together else []
    message = message if together else message or if_alone
    if message and (not together or causes.index(cause) == _failed.rank):
        label = "" if len(set(causes)) == 1 else f"rank {_failed.rank}: "
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            os.write(2, f"{label}{message.rstrip()}\n".encode(errors="backslashreplace"))
    if not together:
        # Launchers drop output that they have not yet passed on.
        time.sleep(0.2)
        _failed.Abort(status)
    raise SystemExit(status)
