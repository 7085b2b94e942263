"""Choosing a file's format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import accel

from .. import _plots
from .._files import FilePath, decoded, named, read_bytes, replacing, replacing_packed, source_name, suffix
from .._ranks import choose_backend, on_first
from . import _checkpoint, _paraview, _plot, _tables
from ._simulation import Simulation, dtype_name

MAX_CSV_BYTES = 1 << 31


def _read(path: FilePath, options: dict[str, Any]) -> Simulation:
    if _checkpoint.is_checkpoint(path):
        return _checkpoint.read(path, options)
    settings = {name: value for name, value in options.items() if name != "columns"}
    with named(path):
        return _tables.read(
            decoded(read_bytes(path, MAX_CSV_BYTES)), source_name(path), options.get("columns"), settings
        )


def load(path: FilePath, options: dict[str, Any]) -> Simulation:
    if (comm := options.get("comm")) is None:
        return _read(path, options)
    shared: dict[str, Any] = {name: options[name] for name in ("backend", "force", "comm") if name in options}
    device = choose_backend(options.get("backend"), comm)
    # All the cells are held there on their way between a file and the ranks, and take no step.
    on_host = options | {"backend": accel.distributed.host_backend(), "comm": None}
    if not _checkpoint.is_checkpoint(path):
        on_host["dtype"] = dtype_name(options.get("dtype"), device)
    return _checkpoint.restore(on_first(comm, lambda: _checkpoint.state(_read(path, on_host))), shared)


def with_whole(simulation: Simulation, work: Callable[[Simulation], None]) -> None:
    """On several ranks, only the first does the work, on a copy of all the cells."""
    if (comm := simulation._population.comm) is None:
        return work(simulation)
    state = _checkpoint.state(simulation)
    options = {"backend": accel.distributed.host_backend(), "force": simulation._stepper.law}
    on_first(comm, lambda: work(_checkpoint.restore(state, options)))


def _write(simulation: Simulation, path: FilePath, ending: str, physicell: bool) -> None:
    if ending == ".vtu":
        _paraview.write_snapshot(simulation, path)
    elif ending in _plots.FORMATS:
        _plot.write(simulation, path)
    elif ending == ".npz":
        with replacing(path) as file:
            _checkpoint.write(simulation, file)
    else:
        with replacing_packed(path) as file:
            _tables.write(simulation, file, physicell)


def save(simulation: Simulation, path: FilePath, ending: str | None = None, physicell: bool = False) -> None:
    with_whole(simulation, lambda whole: _write(whole, path, ending or suffix(path), physicell))
