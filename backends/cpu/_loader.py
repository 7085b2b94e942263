"""Loads compiled code into this process, by way of a temporary file."""

from __future__ import annotations

import _ctypes
import contextlib
import ctypes
import functools
import os
import sys
import tempfile
import weakref
from pathlib import Path

from . import _toolchain

_PREFIX = "accel-kernel-"

_loaded: weakref.WeakValueDictionary[tuple[str, ...], ctypes.CDLL] = weakref.WeakValueDictionary()


def _remove(path: str | Path) -> None:
    """Windows refuses while any process has the file open or loaded."""
    with contextlib.suppress(OSError):
        os.unlink(path)


@functools.cache
def _remove_leftovers() -> None:
    """On Windows a process leaves the files of the code that it has loaded when it ends."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*.dll"):
        _remove(path)


def _open(path: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        if sys.platform == "linux" and os.statvfs(path).f_flag & os.ST_NOEXEC:
            raise _toolchain.SetupError(
                f"Compiled code cannot be loaded from the temporary folder {os.path.dirname(path)}, which is mounted "
                "noexec. Set TMPDIR to a folder where programs may run."
            ) from None
        raise _toolchain.SetupError(f"The system refuses to load compiled code: {error}") from None


def load(code: bytes) -> ctypes.CDLL:
    with contextlib.ExitStack() as stack:
        with _toolchain.writing_temporary_files():
            if sys.platform == "win32":
                _remove_leftovers()
            handle, path = tempfile.mkstemp(_toolchain.SUFFIX, _PREFIX)
            stack.callback(_remove, path)
            with open(handle, "wb") as file:
                file.write(code)
                # Windows loads no file that is open for writing. A reader keeps others from removing it as a leftover.
                stack.enter_context(open(path, "rb"))
        return _open(path)


def _unload(handle: int, path: str) -> None:
    if sys.platform == "win32":
        _ctypes.FreeLibrary(handle)
        _remove(path)
    else:
        _ctypes.dlclose(handle)


def load_shared(source: str, options: tuple[str, ...]) -> ctypes.CDLL:
    """One library for all that hold the same code, unloaded with the last of them.

    ctypes never unloads one. Each takes five mappings, of which Linux allows a process 65,530.
    """
    if (library := _loaded.get((source, *options))) is None:
        library = _loaded[source, *options] = load(_toolchain.build(source, options))
        weakref.finalize(library, _unload, library._handle, library._name).atexit = False
    return library
