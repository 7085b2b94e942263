"""A whole simulation in NumPy's .npz, from which a run goes on with the same bits. It holds no code."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import json
import math
import os
import zipfile
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import accel

from .._files import FilePath, named, suffix
from . import _checks
from ._columns import Columns
from ._mechanics import sphere_force
from ._settings import Settings

Restored = TypeVar("Restored")

VERSION = 2
_MARK = "accel_cells"
# The longest axis allowed in an empty array, whose shape is not bounded by the bytes in the file.
_WIDEST_EMPTY = 1 << 12
COLUMNS = ("positions", "diameters", "mass", "adherence", "types")


def is_checkpoint(path: FilePath) -> bool:
    """Tells by the name's ending or the archive's first entry. A pipe gives False, as reading consumes it."""
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            start = file.read(64)
            return suffix(path) == ".npz" or (start.startswith(b"PK") and _MARK.encode() in start)
    return False


def state(simulation: Columns) -> dict[str, Any]:
    stepper, population = simulation._stepper, simulation._population
    kernels = [each.kernel.__name__ for each in stepper.kernels]
    facts = {
        "version": VERSION,
        "settings": dataclasses.asdict(population.settings),
        "steps": simulation.steps,
        "model": simulation._model,
        "type_names": simulation.type_names,
        "force": None if stepper.law is sphere_force else stepper.law.__name__,
        "kernels": kernels + simulation._awaited[len(kernels) :],
        "fields": population.fields,
        "substances": {name: volume.medium._asdict() for name, volume in stepper.volumes.items()},
        "growth": stepper.growth,
        "secretion": stepper.secretions,
        "chemotaxis": stepper.climbs,
        "uptake": stepper.uptakes,
        "death": [rule._asdict() for rule in stepper.deaths],
        "next_id": population.next_id,
    }
    names = [*COLUMNS, "ids", *["tractor"] * ("tractor" in population.columns)]
    arrays: dict[str, Any] = {_MARK: np.frombuffer(json.dumps(facts).encode(), np.uint8)}
    arrays |= {name: getattr(simulation, name) for name in names}
    if population.has_gaps:
        # Random draws go by the ids that kernels see, and the first cells' labels tell what daughters are called.
        labels = simulation._labels
        arrays |= {"kernel_ids": population.living(), "labels": np.empty(0, np.int64) if labels is None else labels}
    arrays |= {f"field_{name}": values for name, values in simulation.fields.items()}
    arrays |= {f"substance_{name}": values for name, values in simulation.substances.items()}
    return arrays


def checked_facts(stored: Any) -> dict[str, Any]:
    facts: dict[str, Any] = json.loads(stored[_MARK].tobytes())
    if facts["version"] not in (1, VERSION):
        raise accel.InputError(
            f"the checkpoint has format version {facts['version']}, and this accel reads 1 to {VERSION}"
        )
    if facts["version"] == 1:
        facts |= {"uptake": [], "death": [], "next_id": len(stored["ids"])}
    is_sound = {
        "model": isinstance(facts["model"], str | None),
        "substances": isinstance(facts["substances"], dict),
    }
    for key in ("type_names", "kernels", "fields"):
        is_sound[key] = isinstance(facts[key], list) and all(isinstance(name, str) for name in facts[key])
    for key in (key for key, sound in is_sound.items() if not sound):
        raise accel.InputError(f"the checkpoint is damaged: its {key!r} is {str(facts[key])[:80]}")
    # Refuse keys that are not settings: the Simulation's constructor would accept others, such as `backend`.
    Settings(**facts["settings"])
    return facts


def _rising(values: Any, name: str, count: int) -> NDArray[np.int64]:
    ids = _checks.column(values, name, (count,), np.int64)
    if (ids[1:] <= ids[:-1]).any():
        raise accel.InputError("the checkpoint is damaged: its ids do not rise")
    return ids


def restore_ids(simulation: Columns, stored: Any, facts: dict[str, Any]) -> None:
    count = len(simulation)
    simulation._labels = ids = _rising(stored["ids"], "id", count)
    if (next_id := _checks.whole(facts["next_id"], "next_id", count, _checks.MAX_IDS)) > count:
        own = _rising(stored["kernel_ids"], "id", count)
        simulation._labels = _rising(stored["labels"], "id", len(stored["labels"]))
        if ((own < 0) | (own >= next_id)).any() or (simulation._labelled(own) != ids).any():
            raise accel.InputError("the checkpoint is damaged: its lists of ids disagree")
        simulation._population.renumber(own, next_id)


def _array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> NDArray[Any]:
    """`np.load` would allocate whatever shape the header states, and unpack other methods without a bound."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{entry.filename} is neither stored nor deflated")
    with archive.open(entry) as packed:
        data = packed.read(entry.file_size)
    stream, npy = io.BytesIO(data), np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(stream)
    values = np.frombuffer(data, dtype, offset=stream.tell())
    if values.size != math.prod(shape) or max(shape, default=0) > max(values.size, _WIDEST_EMPTY):
        raise ValueError(f"{entry.filename} has {values.size:,} values, and the shape {shape}")
    return values.reshape(shape, order="F" if is_fortran else "C")


def read(path: FilePath, options: dict[str, Any], restore: Callable[[Any, dict[str, Any]], Restored]) -> Restored:
    if fixed := sorted(options.keys() - {"backend", "force", "comm"}):
        raise accel.InputError(f"a checkpoint brings its own settings; leave out {', '.join(fixed)}", path)
    try:
        with named(path), zipfile.ZipFile(path) as archive:
            if f"{_MARK}.npy" not in archive.namelist():
                raise accel.InputError("this is not a checkpoint of the cells")
            # Checkpoints are not compressed, but someone may have repacked one.
            if sum(entry.file_size for entry in archive.infolist()) > max(1 << 28, 20 * os.path.getsize(path)):
                raise accel.InputError("the checkpoint unpacks to more than the limit of 20 times its size")
            stored = {entry.filename.removesuffix(".npy"): _array(archive, entry) for entry in archive.infolist()}
            return restore(stored, options)
    except (accel.AccelError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib, NumPy's header and JSON each fail in several ways of their own.
        raise accel.InputError(f"the checkpoint is damaged or cut short ({error})", path) from error
