"""Finds a C compiler, and turns C into a loaded library for this processor."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path
from typing import NamedTuple

from accel import BackendUnavailableError, CompileError
from accel.protocol import cached

from .. import _host

_OPTIONS = ("-std=gnu11", "-O3", "-w", "-shared", "-fPIC", "-pthread", "-fno-strict-aliasing", "-fopenmp-simd")
# Neither changes a result, and without them no loop with a square root or a branch is vectorised.
_OPTIONS_FOR_FLOATS = ("-fno-math-errno", "-fno-trapping-math")
# Clang does this unasked: it loads several vectors before it stores any, so that no load waits on a store.
_GCC_TUNING = ("-funroll-loops", "--param=max-unroll-times=4", "-fschedule-insns", "-fsched-pressure")

_loaded: weakref.WeakValueDictionary[tuple[str, ...], ctypes.CDLL] = weakref.WeakValueDictionary()


class Compiler(NamedTuple):
    command: tuple[str, ...]
    version: str
    tuning: tuple[str, ...]


def _commands() -> list[list[str]]:
    """Best first. If the user names one, no other is tried."""
    if chosen := os.environ.get("CC", "").strip():
        try:
            return [shlex.split(chosen)]
        except ValueError as error:
            raise BackendUnavailableError(f"CC is not a command: {error}") from None
    commands = [[found] for found in map(shutil.which, ("cc", "gcc", "clang")) if found]
    if importlib.util.find_spec("ziglang"):
        commands.append([sys.executable, "-m", "ziglang", "cc"])
    return commands


@functools.cache
def compiler() -> Compiler:
    problems = []
    # macOS has a `cc` that only fails, until its developer tools are installed.
    for command in _commands():
        try:
            answer = subprocess.run(
                [*command, "--version"], capture_output=True, text=True, errors="replace", check=True
            )
        except (OSError, subprocess.CalledProcessError) as error:
            problems.append(f"The C compiler {shlex.join(command)} does not run: {error}")
        else:
            return Compiler(
                tuple(command), answer.stdout.partition("\n")[0], _GCC_TUNING * ("Free Software" in answer.stdout)
            )
    raise BackendUnavailableError(problems[0] if problems else "No C compiler was found")


@functools.cache
def instruction_set() -> str:
    """Part of the cache key: one home folder may serve unlike machines."""
    return " ".join((platform.machine(), _host.processor(), _host.processor("flags"), _host.processor("Features")))


def _target_options() -> tuple[str, ...]:
    if platform.machine().lower() in ("x86_64", "amd64"):
        return "-march=native", "-mprefer-vector-width=512"
    return ("-mcpu=native",)


def load(source: str, options: tuple[str, ...] = ()) -> ctypes.CDLL:
    command = (*compiler().command, *_OPTIONS, *_OPTIONS_FOR_FLOATS, *compiler().tuning, *_target_options(), *options)
    with tempfile.TemporaryDirectory(prefix="accel-") as folder:
        code, library = Path(folder, "kernel.c"), Path(folder, "kernel.so")

        def build() -> bytes:
            code.write_text(source)
            done = subprocess.run(
                [*command, code, "-o", library, "-lm"], capture_output=True, text=True, errors="replace"
            )
            if done.returncode:
                raise CompileError(done.stderr.strip() or f"{command[0]} ended with status {done.returncode}")
            return library.read_bytes()

        library.write_bytes(cached((source, *command, compiler().version, instruction_set()), build))
        return ctypes.CDLL(str(library))


def load_shared(source: str, options: tuple[str, ...]) -> ctypes.CDLL:
    """One library for all that hold the same code, unloaded with the last of them.

    ctypes never unloads one. Each takes five mappings, of which Linux allows a process 65,530.
    """
    if (library := _loaded.get((source, *options))) is None:
        library = _loaded[source, *options] = load(source, options)
        weakref.finalize(library, ctypes.CDLL(None).dlclose, ctypes.c_void_p(library._handle)).atexit = False
    return library
