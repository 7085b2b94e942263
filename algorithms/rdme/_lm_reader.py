"""Reads Lattice Microbes' HDF5 layout: a model, or the last frame of a run of ours."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

import accel

from .. import _worker
from .._checks import whole
from .._extras import require
from .._files import FilePath, file_errors, named
from .._ranks import on_first
from . import _events, _journal
from ._model import BOUNDARIES, DEFAULT_REGION, Model, Schedule
from ._share import BAND_PLANES, Band

# Version 2 adds events and outputs. A run that has neither is still of version 1.
VERSION = 2
# Lattice Microbes opens only files that begin with this block, which HDF5 leaves to its user.
USER_BLOCK = b"LMH5".ljust(512, b"\0")
MAGICS = USER_BLOCK[:4], b"\x89HDF\r\n\x1a\n"
SELF_REACTION = 3
REPLICATES = 2**16
_MOST_BYTES = 1 << 34
# HDF5 makes up the values that were never written. Deflate packs 1,032 bytes into one at best.
_MOST_PACKING, _FREE_BYTES = 1100, 1 << 22


class Frame(NamedTuple):
    """All that a restart needs."""

    model: Model
    seed: int
    replicate: int
    batched: bool
    step: int
    counters: NDArray[np.int64]  # [member, counter]
    # In order, and to be gone through once.
    bands: Iterable[Band]

    @property
    def members(self) -> int:
        return len(self.counters)


def hdf5() -> Any:
    return require("h5py", "an .lm file")


def run_name(replicate: int) -> str:
    return f"Simulations/{replicate + 1:07}"


def whole_volume_constant(propensity: float, order: int, sites: int) -> float:
    return propensity * float(sites) ** (1 - order)


@contextlib.contextmanager
def faults_named(path: FilePath) -> Iterator[None]:
    try:
        with named(path):
            yield
    except accel.InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, IndexError, AttributeError) as error:
        raise accel.InputError(f"this is not a sound .lm file: {error}", path) from error


def read(path: FilePath, reader: Callable[..., _worker.Result], *arguments: Any) -> _worker.Result:
    """What `reader(file, *arguments)` gives in the child process. All this module's readers run there."""
    hdf5()
    _journal.recover(path)
    with named(path):
        # The child has another working folder, and another /dev/stdin.
        names = os.path.realpath(path), os.fspath(path)
        return cast(_worker.Result, _worker.call("HDF5", _with_file, *names, reader, arguments))


def _with_file(path: str, name: str, reader: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    with file_errors("read", name), open(path, "rb") as stream, faults_named(name), hdf5().File(stream, "r") as file:
        if "accel" in file and (version := _number(file, "accel", "formatVersion")) not in (1, VERSION):
            raise accel.InputError(f"its /accel has the format version {version}, and this accel reads 1 to {VERSION}")
        return reader(file, *arguments)


def _attribute(file: Any, group: str, name: str, default: Any = None) -> Any:
    value = file[group].attrs.get(name, default) if group in file else default
    if value is None:
        raise accel.InputError(f"the attribute {name} of /{group} is missing")
    value = np.asarray(value).item()
    return value.decode() if isinstance(value, bytes) else value


def _number(file: Any, group: str, name: str, default: Any = None) -> Any:
    value = _attribute(file, group, name, default)
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        raise accel.InputError(f"the attribute {name} of /{group} must be a number, not {value!r}") from None


def _text(file: Any, group: str, name: str) -> str:
    if not isinstance(value := _attribute(file, group, name, ""), str):
        raise accel.InputError(f"the attribute {name} of /{group} must be text, not {value!r}")
    return value


def _dataset(file: Any, name: str, *shape: int | None, kinds: str = "iu") -> Any:
    """None in `shape` takes any length."""
    if getattr(dataset := file.get(name), "shape", None) is None:
        raise accel.InputError(f"the dataset /{name} is missing")
    if len(dataset.shape) != len(shape) or any(a not in (b, None) for a, b in zip(shape, dataset.shape, strict=True)):
        wanted = " x ".join("any" if length is None else str(length) for length in shape)
        raise accel.InputError(f"/{name} has the shape {dataset.shape}, but the model needs {wanted}")
    if dataset.dtype.kind not in kinds:
        raise accel.InputError(f"/{name} cannot hold values of the type {dataset.dtype}")
    if dataset.external or dataset.is_virtual:
        raise accel.InputError(f"/{name} keeps its values in other files; copy them in with h5repack")
    if dataset.nbytes > max(_FREE_BYTES, _MOST_PACKING * (stored := dataset.id.get_storage_size())):
        raise accel.InputError(f"/{name} has the shape {dataset.shape}, but only {stored:,} bytes of it were written")
    _worker.allow(0)
    return dataset


def _array(file: Any, name: str, *shape: int | None, kinds: str = "iu", planes: slice | None = None) -> NDArray[Any]:
    """`planes` takes only some of the third axis."""
    dataset = _dataset(file, name, *shape, kinds=kinds)
    size = dataset.nbytes if planes is None else dataset.nbytes // dataset.shape[2] * (planes.stop - planes.start)
    if size > _MOST_BYTES:
        raise accel.InputError(f"/{name} unpacks to more than the limit of {_MOST_BYTES:,} bytes")
    _worker.allow(size)
    return np.asarray(dataset[()] if planes is None else dataset[:, :, planes])


def _names(listed: list[str], count: int, what: str) -> list[str]:
    if len(listed) != count:
        raise accel.InputError(f"it has {count} {what}, but {len(listed)} names for them")
    return listed


def _species_names(file: Any, count: int) -> list[str]:
    if "Parameters/SpeciesNames" in file:
        is_column = getattr(file["Parameters/SpeciesNames"], "ndim", 1) > 1
        column = _array(file, "Parameters/SpeciesNames", count, *[1] * is_column, kinds="OS")
        return _names([bytes.decode(name) for name in column.ravel()], count, "species")
    listed = _text(file, "Parameters", "speciesNames")
    return _names(listed.split(","), count, "species") if listed else [f"S{k + 1}" for k in range(count)]


def _region_names(file: Any, count: int) -> list[str]:
    if listed := _text(file, "Parameters", "siteTypeNames"):
        return _names(listed.split(","), count, "site types")
    return [DEFAULT_REGION, *(f"region{k}" for k in range(1, count))]


def _read_slots(file: Any, name: str, shape: tuple[int, ...], species: int, planes: slice | None) -> NDArray[Any]:
    """[site, slot], from a dataset whose shape is [x, y, z, slot]."""
    ids = _array(file, name, *shape, planes=planes).transpose(2, 1, 0, 3).reshape(-1, shape[3])
    if not 0 <= (extreme := ids.min() if ids.min() < 0 else ids.max()) <= species:
        raise accel.InputError(f"/{name} holds the id {extreme}, which no species has")
    gaps = np.flatnonzero(((ids[:, :-1] == 0) & (ids[:, 1:] != 0)).any(1))
    ids[gaps] = np.take_along_axis(ids[gaps], np.argsort(ids[gaps] == 0, 1, kind="stable"), 1)
    return ids


def _read_types(file: Any, name: str, model: Model) -> None:
    types = _array(file, name, *model.shape)
    if types.min() < 0 or types.max() >= len(model._regions):
        raise accel.InputError(f"/{name} has site types beyond the {len(model._regions)} that are declared")
    model._types = np.ascontiguousarray(types.T, np.uint8)


def _read_reactions(file: Any, model: Model, exact: str) -> None:
    count = whole(_number(file, "Model/Reaction", "numberReactions", 0), "numberReactions")
    if not count:
        return
    names, regions = list(model._ids), list(model._regions)
    kinds = _array(file, "Model/Reaction/ReactionTypes", count)
    constants = _array(file, "Model/Reaction/ReactionRateConstants", count, None, kinds="f")[:, 0]
    net = _array(file, "Model/Reaction/StoichiometricMatrix", len(names), count).T
    needs = _array(file, "Model/Reaction/DependencyMatrix", len(names), count).T
    where = _array(file, "Model/Diffusion/ReactionLocationMatrix", count, len(regions), kinds="iub")
    propensities = _array(file, f"{exact}/propensities", count, kinds="f") if exact in file else None
    for j, kind in enumerate(kinds.tolist()):
        if not 0 <= kind <= SELF_REACTION:
            raise accel.InputError(f"reaction {j} is of type {kind}, but only mass action, types 0 to 3, can be run")
        left = Counter({names[s]: 2 if kind == SELF_REACTION else 1 for s in np.flatnonzero(needs[j])})
        right, order = left.copy(), min(kind, 2)
        right.update({names[s]: int(net[j, s]) for s in np.flatnonzero(net[j])})
        if left.total() != order or min(right.values(), default=0) < 0:
            raise accel.InputError(f"reaction {j} is of type {kind}, which its dependencies and stoichiometry belie")
        propensity = float(constants[j]) * float(model._sites) ** (order - 1)
        # Ours has every bit. But if the constant does not follow from it, someone has edited the constant.
        if propensities is not None:
            edited = whole_volume_constant(float(propensities[j]), order, model._sites) != float(constants[j])
            propensity = propensity if edited and exact == "accel" else float(propensities[j])
        model._add_reaction(None, left, +right, None, propensity, [regions[k] for k in np.flatnonzero(where[j])])


def _read_schedule(file: Any) -> Schedule:
    dt = _number(file, "Parameters", "timestep")

    def steps(name: str) -> int | None:
        value = _number(file, "Parameters", name, 0)
        in_seconds = "Parameters/SpeciesNames" not in file or value % 1
        count = value / dt if in_seconds and dt > 0 else value
        return max(1, round(count)) if 0 < count < 2**63 and dt > 0 else None

    time = _number(file, "Parameters", "maxTime", 0)
    return Schedule(time if 0 < time < math.inf else None, steps("writeInterval"), steps("latticeWriteInterval"))


def _read_model(file: Any, changes: dict[str, Any], latest: bool) -> Model:
    """Without its particles. `latest` takes the tables that a run had last, in place of those that it began with."""
    ours = "accel/latest" if latest and "accel/latest" in file else "accel"
    if "Model/Diffusion" not in file:
        raise accel.InputError("it has no /Model/Diffusion, and so no lattice")

    def fact(name: str, default: Any = None) -> Any:
        return _number(file, "Model/Diffusion", name, default)

    width = fact("bytes_per_particle", 1)
    if width not in (1, 4):
        raise accel.InputError(f"bytes_per_particle must be 1 or 4, not {width}")
    walls = _array(file, "accel/reflecting", 3) if "accel" in file else (0, 0, 0)
    settings = {
        "shape": [fact(f"lattice{axis}Size") for axis in "XYZ"],
        "spacing": fact("latticeSpacing"),
        "dt": changes.get("dt") or _number(file, "Parameters", "timestep"),
        "slots": fact("particlesPerSite"),
        "boundary": [BOUNDARIES[bool(each)] for each in walls],
        "lattice": "byte" if width == 1 else "int",
    }
    model = Model(**settings | changes)
    species, regions = whole(fact("numberSpecies"), "numberSpecies"), whole(fact("numberSiteTypes"), "types", 1, 256)
    matrix_name = "Model/Diffusion/DiffusionMatrix" if ours == "accel" else f"{ours}/diffusion"
    matrix = _array(file, matrix_name, regions, regions, species, kinds="f")
    sizes = _array(file, f"{ours}/sizes", species).tolist() if ours in file else [1] * species
    for name, size in zip(_species_names(file, species), sizes, strict=True):
        model.species(name, size=size)
    has_capacities = ours in file and "capacity" not in changes
    capacities = _array(file, f"{ours}/capacities", regions).tolist() if has_capacities else [None] * regions
    region_names, names = _region_names(file, regions), list(model._ids)
    model._regions, model._capacities = {}, []
    for name, capacity in zip(region_names, capacities, strict=True):
        model._check_new("region", name, model._regions)
        model.region(name, capacity=capacity)
    for a, b, s in np.argwhere(matrix != 0):
        model.diffusion(names[s], float(matrix[a, b, s]), region_names[a], region_names[b])
    _read_types(file, "Model/Diffusion/LatticeSites", model)
    _read_reactions(file, model, ours)
    if "accel" in file and _number(file, "accel", "formatVersion") > 1:
        _events.add_from_json(model, _array(file, "accel/formulas", None).tobytes())
    model._schedule = _read_schedule(file)
    return model


def read_model(file: Any, changes: dict[str, Any]) -> Model:
    if fixed := sorted(changes.keys() - {"dt", "capacity", "boundary"}):
        raise accel.InputError(f"an .lm file fixes its own {' and '.join(fixed)}")
    model = _read_model(file, changes, latest=False)
    shape = *model.shape, model._slots
    model._start = start = _read_slots(file, "Model/Diffusion/Lattice", shape, len(model._ids), None)
    if "Model/Reaction/InitialSpeciesCounts" in file:
        stated = _array(file, "Model/Reaction/InitialSpeciesCounts", len(model._ids))
        found = np.bincount(start[start != 0], minlength=len(stated) + 1)[1:]
        for s in np.flatnonzero(stated != found)[:10]:
            message = f"the .lm file states {stated[s]} of {list(model._ids)[s]!r}, but its lattice has {found[s]}"
            warnings.warn(f"{message}; the lattice is used", RuntimeWarning, stacklevel=1)
    return model


def _require_run(file: Any) -> tuple[int, range, int]:
    """The seed, the replicates and the last step of a run of ours."""
    if "accel" not in file:
        raise accel.InputError("accel did not write this file, so it has no state to go on from; give it as a model")

    def fact(name: str, least: int, most: int) -> int:
        return whole(_number(file, "accel", name), name, least, most)

    first = fact("replicate", 0, REPLICATES - 1)
    return (
        fact("key", 0, 2**64 - 1),
        range(first, first + fact("replicates", 1, REPLICATES - first)),
        fact("step", 0, 2**63 - 1),
    )


def read_identity(file: Any) -> tuple[tuple[Any, ...], int]:
    """What a frame must agree with to be added to this run, and the step of its last one."""
    seed, replicates, step = _require_run(file)
    names = _species_names(file, len(file["Parameters/SpeciesNames"]))
    return (seed, replicates.start, len(replicates), names, file["Model/Diffusion/Lattice"].shape), step


def last_frame(path: FilePath, comm: Any) -> Frame:
    """Rank 0 reads it, and all ranks get it. Its bands are read as they are asked for."""
    frame, names = on_first(comm, lambda: read(path, _read_last_facts))
    shape = *frame.model.shape, frame.model._slots
    band = functools.partial(read, path, _read_band, names, shape, len(frame.model._ids))
    return frame._replace(bands=(on_first(comm, functools.partial(band, z)) for z in range(0, shape[2], BAND_PLANES)))


def _read_band(file: Any, names: list[str], shape: tuple[int, ...], species: int, z: int) -> Band:
    planes = slice(z, min(z + BAND_PLANES, shape[2]))
    return Band(z, np.stack([_read_slots(file, name, shape, species, planes) for name in names]))


def _read_last_facts(file: Any) -> tuple[Frame, list[str]]:
    """The frame without its bands, and the dataset of each member."""
    seed, replicates, step = _require_run(file)
    model, first = _read_model(file, {}, latest=True), run_name(replicates.start)
    if f"{first}/SiteTimes" in file:
        _read_types(file, f"{first}/Sites/{len(file[f'{first}/SiteTimes']) - 1:010}", model)
    counters = _array(file, "accel/counters", len(replicates), 4)
    number = len(file[f"{first}/LatticeTimes"]) - 1
    names = [f"{run_name(each)}/Lattice/{number:010}" for each in replicates]
    # Before the device is asked for room for them all.
    for name in names:
        _dataset(file, name, *model.shape, model._slots)
    batched = bool(_number(file, "accel", "batched")) or len(names) > 1
    return Frame(model, seed, replicates.start, batched, step, counters, ()), names


def read_counts(file: Any) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The times, and the counts [time, member, species], of a run of ours."""
    runs = [run_name(each) for each in _require_run(file)[1]]
    times = _array(file, f"{runs[0]}/SpeciesCountTimes", None, kinds="f")
    if not len(times):
        raise accel.InputError(f"/{runs[0]}/SpeciesCountTimes is empty")
    species = _number(file, "Model/Diffusion", "numberSpecies")
    return times, np.stack([_array(file, f"{run}/SpeciesCounts", len(times), species) for run in runs], 1)


def read_origin(file: Any) -> str:
    return _text(file, "accel", "origin")


def is_unfinished(file: Any) -> bool:
    """Whether a run of ours stopped short of its time."""
    time, dt = (_number(file, "Parameters", name) for name in ("maxTime", "timestep"))
    return bool((_require_run(file)[2] + 0.5) * dt < time)
