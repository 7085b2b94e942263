"""Waits that Ctrl-C can end, and the exit of a process whose device is still busy.

Python acts on a signal only between its own instructions, so it cannot leave a driver's blocking call. The main thread
therefore polls until that call would return at once. No driver can stop a kernel: the work goes on, abandoned.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator

# A sleep lasts this share of the wait so far, which bounds how late the end is noticed.
_SLEEP_SHARE, _LONGEST_SLEEP = 1 / 256, 0.005
# The shortest sleep takes some 60 microseconds. A CPU device needs the core, so its waits spin for less time.
_GPU_SPIN, _CPU_SPIN = 0.02, 0.0005
_LONGEST_WAIT_AT_EXIT = 0.5
# Their destructors free memory or code, and wait for the device to do so.
_DEVICE_PACKAGES = "cupy", "cupy_backends", "jax", "jaxlib", "pyopencl"

_yield = getattr(os, "sched_yield", lambda: time.sleep(0))
# For each interrupted wait, its process and its test. That also keeps alive the memory which the work will fill.
_abandoned: list[tuple[int, Callable[[], bool]]] = []
_is_leaving = False


def poll(done: Callable[[], bool], gpu: bool = True) -> None:
    """Call this before a blocking wait. `done` tells whether that would return at once."""
    if threading.current_thread() is not threading.main_thread() or done():
        return
    start, spin = time.perf_counter(), _GPU_SPIN if gpu else _CPU_SPIN
    with abandoning(done):
        while not done():
            if (waited := time.perf_counter() - start) < spin:
                _yield()
            elif _is_leaving and waited > _LONGEST_WAIT_AT_EXIT:
                raise KeyboardInterrupt
            else:
                time.sleep(min(waited * _SLEEP_SHARE, _LONGEST_SLEEP))


def run_aside(work: Callable[[], None]) -> None:
    """Make a blocking call that has no test, on another thread if this is the main one."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    ended, errors = threading.Event(), []

    def run() -> None:
        try:
            work()
        except BaseException as error:
            errors.append(error)
        ended.set()

    with abandoning(ended.is_set):
        threading.Thread(target=run, daemon=True).start()
        ended.wait()
    if errors:
        raise errors.pop()


@contextlib.contextmanager
def abandoning(done: Callable[[], bool]) -> Iterator[None]:
    """Round a wait that a signal's handler may end, by any exception."""
    try:
        yield
    except BaseException:
        _abandoned.append((os.getpid(), done))
        # Exit handlers run last to first, and this one must come before any that waits.
        atexit.unregister(_leave)
        atexit.register(_leave)
        raise


def has_abandoned_work() -> bool:
    """Whether work still runs whose wait was interrupted. It may never end."""
    for process, done in _abandoned:
        # A device that has failed is not busy.
        with contextlib.suppress(Exception):
            if process == os.getpid() and not done():
                return True
    return False


def _leave() -> None:
    """Python's shutdown goes on as usual, and closes files, but nothing in it may wait for the device."""
    global _is_leaving
    if not has_abandoned_work():
        return
    _is_leaving = True
    tracked = gc.get_objects()
    held = [x for x in (*tracked, *gc.get_referents(*tracked)) if _package(type(x)) in _DEVICE_PACKAGES]
    # These may refer to the program's globals, which Python clears only if their module is alive too.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object([held, *sys.modules.values()]))
    # The drivers' own exit handlers come after Python's. Where the C library can skip them, the status stays the same.
    with contextlib.suppress(AttributeError, OSError, TypeError):
        library = ctypes.CDLL(None)
        library.fflush(None)
        library.on_exit(library._exit, None)


def _package(cls: type) -> str:
    return str(getattr(cls, "__module__", "")).partition(".")[0]
