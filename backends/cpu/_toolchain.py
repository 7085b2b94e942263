"""Finds a C compiler, and turns C into a shared library for this processor."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from accel import BackendUnavailableError, CompileError
from accel.protocol import cached

from .. import _host

SUFFIX = ".dll" if sys.platform == "win32" else ".so"
_OPTIONS = ("-std=gnu11", "-O3", "-w", "-shared", "-fno-strict-aliasing", "-fopenmp-simd")
# Neither changes a result, and without them no loop with a square root or a branch is vectorised.
_OPTIONS_FOR_FLOATS = ("-fno-math-errno", "-fno-trapping-math")
# Clang does this unasked: it loads several vectors before it stores any, so that no load waits on a store.
_GCC_TUNING: tuple[str, ...] = ("-funroll-loops", "--param=max-unroll-times=4", "-fschedule-insns", "-fsched-pressure")
# It would jam two trips of a kernel's loop into the loop over lanes, and then fail to vectorise that.
_GCC_TUNING += ("-fno-loop-unroll-and-jam",)
# It would move loads into the sides of a choice. GCC 12 then masks them, and mixes up the elements of a row.
_GCC_TUNING += ("-fno-tree-sink",)
# The time of these passes grows with the square of the code. The first passes each load of an unrolled stencil on to
# the next lane.
_GCC_WHEN_LONG = ("-fno-predictive-commoning", "-fno-thread-jumps")
_MANY_LINES = 600
if sys.platform == "win32":
    # GCC's bug 54412: there it spills AVX registers with aligned moves, to a stack that it has not aligned.
    _GCC_TUNING += ("-Wa,-muse-unaligned-vector-move",)
# As the C library words these errors, and as Zig names them.
_NO_ROOM = "file ?too ?(large|big)|file size limit exceeded|no ?space ?left|disk ?quota"


class SetupError(BackendUnavailableError, LookupError):
    """A fault that no other compiler would cure. As a LookupError, it is shown without the advice to install one."""


class Compiler(NamedTuple):
    command: tuple[str, ...]
    version: str
    tuning: tuple[str, ...]


def _commands() -> list[list[str]]:
    """Best first. If the user names one, no other is tried."""
    if chosen := os.environ.get("CC", "").strip():
        try:
            # Windows' paths have backslashes, which escape nothing there.
            return [shlex.split(chosen.replace("\\", "\\\\") if sys.platform == "win32" else chosen)]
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


def libmvec() -> tuple[int, ...]:
    """The version of glibc, if the compiler can call its mathematical functions for vectors."""
    if sys.platform != "linux" or platform.machine() != "x86_64" or not compiler().tuning:
        return ()
    name, version = platform.libc_ver()
    return tuple(map(int, version.split(".")[:2])) if name == "glibc" else ()


@functools.cache
def instruction_set() -> str:
    """Part of the cache key: one home folder may serve unlike machines."""
    return " ".join((platform.machine(), _host.processor(), _host.processor("flags"), _host.processor("Features")))


def portable_options(system: str) -> tuple[str, ...]:
    """For any compiler and processor, given a value of `sys.platform`. They must follow the source's name."""
    # On Windows all code can move, and the C library has the threads and the mathematics.
    return *_OPTIONS, *_OPTIONS_FOR_FLOATS, *(() if system == "win32" else ("-fPIC", "-pthread", "-lm"))


def _target_options() -> tuple[str, ...]:
    if platform.machine().lower() in ("x86_64", "amd64"):
        return "-march=native", "-mprefer-vector-width=512"
    return ("-mcpu=native",)


@contextlib.contextmanager
def writing_temporary_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _cannot_write(str(error)) from None


def _cannot_write(cause: str) -> SetupError:
    cure = "Set TMPDIR to a folder that can be written and has room"
    if sys.platform != "win32":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) != resource.RLIM_INFINITY:
            cure = f"This process may write files of at most {limit:,} bytes: raise that limit, with `ulimit -f`"
    return SetupError(f"Compiled code cannot be written to a temporary file ({cause}). {cure}.")


def is_long(source: str) -> bool:
    return source.count("\n") > _MANY_LINES


def build(source: str, options: tuple[str, ...] = ()) -> bytes:
    """The contents of a shared library."""
    command, version, tuning = compiler()
    tuning += _GCC_WHEN_LONG if tuning and is_long(source) else ()
    options = (*portable_options(sys.platform), *tuning, *_target_options(), *options)

    def run() -> bytes:
        with writing_temporary_files(), tempfile.TemporaryDirectory(prefix="accel-") as folder:
            code, library = Path(folder, "kernel.c"), Path(folder, f"kernel{SUFFIX}")
            code.write_text(source, "utf-8")
            done = subprocess.run(
                [*command, code, "-o", library, *options],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                # The log is searched for English words.
                env=os.environ | {"LC_ALL": "C"},
                # Past a limit on file size the compiler then gets an error to report, and is not killed by SIGXFSZ.
                restore_signals=False,
            )
            if not done.returncode:
                return library.read_bytes()
        if found := re.search(_NO_ROOM, done.stderr, re.IGNORECASE):
            raise _cannot_write(f"the compiler says: {found[0]}")
        raise CompileError(done.stderr.strip() or f"{command[0]} ended with status {done.returncode}")

    return cached((source, *command, *options, version, instruction_set()), run)
