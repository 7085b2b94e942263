"""The `accel` command."""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import sys
from collections.abc import Callable, Iterable
from typing import Annotated

import typer

from .. import __version__
from .._base.errors import AccelError

# Each module has a function `command`.
_COMMANDS = {
    "devices": "accel._cli.devices",
    "demo": "accel._cli.demo",
    "check": "accel._cli.check",
    "cache": "accel._cli.cache",
    "life": "accel.algorithms.life._command",
    "cells": "accel.algorithms.cells._command",
    "rdme": "accel.algorithms.rdme._command",
    "closure": "accel.algorithms.reachability._command",
    "frechet": "accel.algorithms.frechet._command",
    "sat": "accel.algorithms.sat._command",
}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"accel {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Write a parallel kernel once in Python; run it on CUDA, OpenCL, JAX or the CPU."""


def _message(error: BaseException) -> str:
    return f"accel: error: {str(error) or 'the host is out of memory'}"


def _run_on_ranks(run: Callable[[], None]) -> None:
    """Only the first rank prints, unless another fails alone."""
    from ..distributed import _failure, world

    if world().size == 1:
        return run()
    unheard = io.StringIO()
    try:
        with contextlib.ExitStack() as stack:
            if world().rank:
                stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
                stack.enter_context(contextlib.redirect_stderr(unheard))
            run()
    except (AccelError, MemoryError) as error:
        _failure.end_job(_message(error), 1)
    except SystemExit as ending:
        # Wrong usage or an interrupt, which may be this rank's alone. An answer's exit code is every rank's.
        if isinstance(ending.code, int) and (ending.code == 2 or ending.code > 128):
            _failure.end_job("", ending.code, if_alone=unheard.getvalue())
        raise


def make_app(names: Iterable[str] = _COMMANDS) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_options)
    for name in names:
        app.command(name)(importlib.import_module(_COMMANDS[name]).command)
    return app


def main() -> None:
    # Only the command that was asked for is imported.
    app = make_app([name for name in sys.argv[1:2] if name in _COMMANDS] or _COMMANDS)
    run = functools.partial(app, prog_name="accel")
    try:
        _run_on_ranks(run) if "--mpi" in sys.argv else run()
    except (AccelError, MemoryError) as error:
        sys.exit(_message(error))
