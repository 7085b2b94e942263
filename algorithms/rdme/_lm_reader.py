"""Reads Lattice Microbes' HDF5 layout: a model, or the last frame of a run of ours.

Each function that takes a `file` runs in the child process, by way of `_lm_file.read`.
"""

from __future__ import annotations

import functools
import math
import warnings
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel

from .._checks import whole
from .._files import FilePath
from .._ranks import on_first
from . import _events
from ._lm_file import (
    REPLICATES,
    SELF_REACTION,
    Frame,
    checked_dataset,
    read,
    read_array,
    read_number,
    read_text,
    run_name,
    whole_volume_constant,
)
from ._model import BOUNDARIES, DEFAULT_REGION, Model, Schedule
from ._share import BAND_PLANES, Band


def _names(listed: list[str], count: int, what: str) -> list[str]:
    if len(listed) != count:
        raise accel.InputError(f"it has {count} {what}, but {len(listed)} names for them")
    return listed


def _species_names(file: Any, count: int) -> list[str]:
    if "Parameters/SpeciesNames" in file:
        is_column = getattr(file["Parameters/SpeciesNames"], "ndim", 1) > 1
        column = read_array(file, "Parameters/SpeciesNames", count, *[1] * is_column, kinds="OS")
        return _names([bytes.decode(name) for name in column.ravel()], count, "species")
    listed = read_text(file, "Parameters", "speciesNames")
    return _names(listed.split(","), count, "species") if listed else [f"S{k + 1}" for k in range(count)]


def _region_names(file: Any, count: int) -> list[str]:
    if listed := read_text(file, "Parameters", "siteTypeNames"):
        return _names(listed.split(","), count, "site types")
    return [DEFAULT_REGION, *(f"region{k}" for k in range(1, count))]


def _read_slots(file: Any, name: str, shape: tuple[int, ...], species: int, planes: slice | None) -> NDArray[Any]:
    """[site, slot], from a dataset whose shape is [x, y, z, slot]."""
    ids = read_array(file, name, *shape, planes=planes).transpose(2, 1, 0, 3).reshape(-1, shape[3])
    if not 0 <= (extreme := ids.min() if ids.min() < 0 else ids.max()) <= species:
        raise accel.InputError(f"/{name} holds the id {extreme}, which no species has")
    gaps = np.flatnonzero(((ids[:, :-1] == 0) & (ids[:, 1:] != 0)).any(1))
    ids[gaps] = np.take_along_axis(ids[gaps], np.argsort(ids[gaps] == 0, 1, kind="stable"), 1)
    return ids


def _read_types(file: Any, name: str, model: Model) -> None:
    types = read_array(file, name, *model.shape)
    if types.min() < 0 or types.max() >= len(model._regions):
        raise accel.InputError(f"/{name} has site types beyond the {len(model._regions)} that are declared")
    model._types = np.ascontiguousarray(types.T, np.uint8)


def _read_reactions(file: Any, model: Model, exact: str) -> None:
    count = whole(read_number(file, "Model/Reaction", "numberReactions", 0), "numberReactions")
    if not count:
        return
    names, regions = list(model._ids), list(model._regions)
    kinds = read_array(file, "Model/Reaction/ReactionTypes", count)
    constants = read_array(file, "Model/Reaction/ReactionRateConstants", count, None, kinds="f")[:, 0]
    net = read_array(file, "Model/Reaction/StoichiometricMatrix", len(names), count).T
    needs = read_array(file, "Model/Reaction/DependencyMatrix", len(names), count).T
    where = read_array(file, "Model/Diffusion/ReactionLocationMatrix", count, len(regions), kinds="iub")
    propensities = read_array(file, f"{exact}/propensities", count, kinds="f") if exact in file else None
    for j, kind in enumerate(kinds.tolist()):
        if not 0 <= kind <= SELF_REACTION:
            raise accel.InputError(f"reaction {j} is of type {kind}, but only mass action, types 0 to 3, can be run")
        left = Counter({names[s]: 2 if kind == SELF_REACTION else 1 for s in np.flatnonzero(needs[j])})
        right, order = left.copy(), min(kind, 2)
        right.update({names[s]: int(net[j, s]) for s in np.flatnonzero(net[j])})
        if left.total() != order or min(right.values(), default=0) < 0:
            raise accel.InputError(f"reaction {j} is of type {kind}, which its dependencies and stoichiometry belie")
        propensity = float(constants[j]) * float(model._sites) ** (order - 1)
        # The stored propensity is exact, and so is preferred, unless the constant has since been edited to differ.
        if propensities is not None:
            edited = whole_volume_constant(float(propensities[j]), order, model._sites) != float(constants[j])
            propensity = propensity if edited and exact == "accel" else float(propensities[j])
        model._add_reaction(None, left, +right, None, propensity, [regions[k] for k in np.flatnonzero(where[j])])


def _read_schedule(file: Any) -> Schedule:
    dt = read_number(file, "Parameters", "timestep")

    def steps(name: str) -> int | None:
        value = read_number(file, "Parameters", name, 0)
        in_seconds = "Parameters/SpeciesNames" not in file or value % 1
        count = value / dt if in_seconds and dt > 0 else value
        return max(1, round(count)) if 0 < count < 2**63 and dt > 0 else None

    time = read_number(file, "Parameters", "maxTime", 0)
    return Schedule(time if 0 < time < math.inf else None, steps("writeInterval"), steps("latticeWriteInterval"))


def _read_model(file: Any, changes: dict[str, Any], latest: bool) -> Model:
    """Without its particles. `latest` takes the tables that a run had last, in place of those that it began with."""
    ours = "accel/latest" if latest and "accel/latest" in file else "accel"
    if "Model/Diffusion" not in file:
        raise accel.InputError("it has no /Model/Diffusion, and so no lattice")

    def fact(name: str, default: Any = None) -> Any:
        return read_number(file, "Model/Diffusion", name, default)

    width = fact("bytes_per_particle", 1)
    if width not in (1, 4):
        raise accel.InputError(f"bytes_per_particle must be 1 or 4, not {width}")
    walls = read_array(file, "accel/reflecting", 3) if "accel" in file else (0, 0, 0)
    settings = {
        "shape": [fact(f"lattice{axis}Size") for axis in "XYZ"],
        "spacing": fact("latticeSpacing"),
        "dt": changes.get("dt") or read_number(file, "Parameters", "timestep"),
        "slots": fact("particlesPerSite"),
        "boundary": [BOUNDARIES[bool(each)] for each in walls],
        "lattice": "byte" if width == 1 else "int",
    }
    model = Model(**settings | changes)
    species, regions = whole(fact("numberSpecies"), "numberSpecies"), whole(fact("numberSiteTypes"), "types", 1, 256)
    matrix_name = "Model/Diffusion/DiffusionMatrix" if ours == "accel" else f"{ours}/diffusion"
    matrix = read_array(file, matrix_name, regions, regions, species, kinds="f")
    sizes = read_array(file, f"{ours}/sizes", species).tolist() if ours in file else [1] * species
    for name, size in zip(_species_names(file, species), sizes, strict=True):
        model.species(name, size=size)
    has_capacities = ours in file and "capacity" not in changes
    capacities = read_array(file, f"{ours}/capacities", regions).tolist() if has_capacities else [None] * regions
    region_names, names = _region_names(file, regions), list(model._ids)
    model._regions, model._capacities = {}, []
    for name, capacity in zip(region_names, capacities, strict=True):
        model._check_new("region", name, model._regions)
        model.region(name, capacity=capacity)
    for a, b, s in np.argwhere(matrix != 0):
        model.diffusion(names[s], float(matrix[a, b, s]), region_names[a], region_names[b])
    _read_types(file, "Model/Diffusion/LatticeSites", model)
    _read_reactions(file, model, ours)
    if "accel" in file and read_number(file, "accel", "formatVersion") > 1:
        _events.add_from_json(model, read_array(file, "accel/formulas", None).tobytes())
    model._schedule = _read_schedule(file)
    return model


def read_model(file: Any, changes: dict[str, Any]) -> Model:
    if fixed := sorted(changes.keys() - {"dt", "capacity", "boundary"}):
        raise accel.InputError(f"an .lm file fixes its own {' and '.join(fixed)}")
    model = _read_model(file, changes, latest=False)
    shape = *model.shape, model._slots
    model._start = start = _read_slots(file, "Model/Diffusion/Lattice", shape, len(model._ids), None)
    if "Model/Reaction/InitialSpeciesCounts" in file:
        stated = read_array(file, "Model/Reaction/InitialSpeciesCounts", len(model._ids))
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
        return whole(read_number(file, "accel", name), name, least, most)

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
    counters = read_array(file, "accel/counters", len(replicates), 4)
    number = len(file[f"{first}/LatticeTimes"]) - 1
    names = [f"{run_name(each)}/Lattice/{number:010}" for each in replicates]
    # Before the device is asked for room for them all.
    for name in names:
        checked_dataset(file, name, *model.shape, model._slots)
    batched = bool(read_number(file, "accel", "batched")) or len(names) > 1
    return Frame(model, seed, replicates.start, batched, step, counters, ()), names


def read_counts(file: Any) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The times, and the counts [time, member, species], of a run of ours."""
    runs = [run_name(each) for each in _require_run(file)[1]]
    times = read_array(file, f"{runs[0]}/SpeciesCountTimes", None, kinds="f")
    if not len(times):
        raise accel.InputError(f"/{runs[0]}/SpeciesCountTimes is empty")
    species = read_number(file, "Model/Diffusion", "numberSpecies")
    return times, np.stack([read_array(file, f"{run}/SpeciesCounts", len(times), species) for run in runs], 1)


def read_origin(file: Any) -> str:
    return read_text(file, "accel", "origin")


def is_unfinished(file: Any) -> bool:
    """Whether a run of ours stopped short of its time."""
    time, dt = (read_number(file, "Parameters", name) for name in ("maxTime", "timestep"))
    return bool((_require_run(file)[2] + 0.5) * dt < time)
