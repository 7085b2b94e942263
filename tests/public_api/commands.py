"""Each command's flags, and the JSON keys and exit codes of real runs, as lines of text.

The runs send signals and may start MPI, so they get a process of their own: python -m tests.public_api.commands [--mpi]
"""

import contextlib
import enum
import inspect
import io
import json
import os
import signal
import sys
import tempfile
import typing
from pathlib import Path
from unittest import mock

import typer

from accel import _cli
from accel._runtime import selection
from accel.algorithms._run import Run

_FILES = {
    "cells.csv": "x,y,z\n0,0,0\n",
    "model.toml": "[lattice]\nshape = [2, 2, 2]\nspacing = 1\ndt = 1\n[species]\nA = {}\n",
    "graph.mtx": "%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n",
    "one.csv": "x,y\n0,0\n1,0\n",
    "three.csv": "id,x,y\na,0,0\na,1,0\nb,0,1\nb,1,1\nc,0,2\nc,1,2\n",
    "sat.cnf": "p cnf 2 1\n1 2 0\n",
    "unsat.cnf": "p cnf 1 1\n0\n",
    "bad": "?",
}
# The arguments of each algorithm's plainest run, and of one with work to interrupt.
_RUNS = {
    "life": ("--size 8 --generations 0", "--size 8"),
    "cells": ("cells.csv --steps 0", "cells.csv"),
    "rdme": ("model.toml --time 0", "model.toml --time 9"),
    "closure": ("graph.mtx", "graph.mtx"),
    "frechet": ("one.csv one.csv --kind discrete --eps 1", "three.csv --kind discrete --eps 1"),
    "sat": ("sat.cnf --count", "sat.cnf --timeout 0"),
}
# Objects whose keys are the user's own names.
_NAMED = {"counts"}
_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "list", dict: "object"}


def _kind(hint):
    hint = next((each for each in typing.get_args(hint) if each is not type(None)), hint)
    if typing.get_origin(hint) is list:
        return f"{_kind(hint)}, repeated"
    return "|".join(hint) if issubclass(hint, enum.Enum) else {int: "INTEGER", float: "NUMBER"}.get(hint, "TEXT")


def _parameters(path, command):
    function = inspect.unwrap(command.callback)
    hints, defaults = typing.get_type_hints(function), inspect.signature(function).parameters
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        hint, default = hints[parameter.name], defaults[parameter.name].default
        if parameter in arguments:
            yield f"{path} argument {arguments.index(parameter) + 1}{'' if parameter.required else ', optional'}"
            continue
        value = "" if hint is bool else f" {_kind(hint)}" + ("" if default is None else f", by default {default}")
        yield from (f"{path} {flag}{value}" for flag in (*parameter.opts, *parameter.secondary_opts))


def flags():
    group = typer.main.get_command(_cli.make_app())
    yield from _parameters("accel", group)
    for name, command in group.commands.items():
        yield f"accel {name}"
        yield from _parameters(f"accel {name}", command)


def _run(line):
    """The exit code that a shell would see, and standard output."""
    out = io.StringIO()
    with mock.patch.object(sys, "argv", ["accel", *line.split()]), contextlib.redirect_stdout(out):
        try:
            _cli.main()
        except SystemExit as end:
            return (1 if isinstance(end.code, str) else end.code or 0), out.getvalue()


def _keys(value, path=""):
    if path:
        yield f"{path} {_JSON_TYPES.get(type(value), 'null')}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _keys(item, f"{path}.{'NAME' if path in _NAMED else key}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")


def _outcome(name, arguments, when):
    status, out = _run(f"{name} {arguments}")
    yield f"accel {name} exits with {status} {when}"
    if out and "--json" in arguments:
        yield from (f"accel {name} --json has {key}" for key in _keys(json.loads(out)))


def _signalled(number):
    """The signal arrives as the work begins."""
    interruptible = Run.interruptible

    @contextlib.contextmanager
    def interrupted(run):
        with interruptible(run):
            signal.raise_signal(number)
            yield

    return mock.patch.object(Run, "interruptible", interrupted)


def runs():
    for name, (plain, longer) in _RUNS.items():
        yield from _outcome(name, f"{plain} --json", "if satisfiable" if name == "sat" else "on success")
        yield from _outcome(name, "bad", "on bad input")
        yield from _outcome(name, "--no-such-flag", "on wrong usage")
        for number in (signal.SIGINT, signal.SIGTERM):
            with _signalled(number):
                yield from _outcome(name, f"{longer} --json", f"on {number.name}")
    yield from _outcome("sat", "unsat.cnf --json", "if unsatisfiable")
    yield from _outcome("sat", "sat.cnf --timeout 0 --json", "if unknown")
    yield from _outcome("frechet", "three.csv --kind discrete --nearest 1 --json", "on success")
    yield from _outcome("cache", "", "on success")
    yield from _outcome("check", "--only events --json", "on success")
    # One that works and one that does not, on every machine.
    with mock.patch.object(selection, "names", lambda: ["numpy", "missing"]):
        for default in ("numpy", "missing"):
            with mock.patch.dict(os.environ, ACCEL_BACKEND=default):
                yield from _outcome("devices", "--json", "on success")


def runs_on_ranks():
    """Only what --mpi adds."""
    for name, (plain, _) in _RUNS.items():
        if f"accel {name} --mpi" in flags():
            alone, together = (set(_outcome(name, f"{plain} --json {more}", "")) for more in ("", "--mpi"))
            yield from (line.replace("--json", "--mpi --json") for line in together - alone)
            yield from (f"with --mpi, no longer: {line}" for line in alone - together)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ.update(ACCEL_BACKEND="numpy", ACCEL_CACHE_DIR=folder)
        for file, text in _FILES.items():
            Path(file).write_text(text)
        print(*sorted(set(runs_on_ranks() if "--mpi" in sys.argv else runs())), sep="\n")
