"""Writes a run in Lattice Microbes' HDF5 layout, a frame at a time. The file is sound after every frame."""

from __future__ import annotations

import io
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel

from .._files import FilePath, replacing
from . import _events, _journal, _lm_file, _lm_reader
from ._lm_file import SELF_REACTION, USER_BLOCK, VERSION, Frame, faults_named, hdf5, run_name, whole_volume_constant
from ._model import Model
from ._share import BAND_PLANES

_LM_VERSION = 4
# A step, and the counts [member, species] after it.
Sample = tuple[int, NDArray[np.int64]]


def _text(value: object) -> np.bytes_:
    """Lattice Microbes reads strings of fixed length."""
    return np.bytes_(str(value).encode())


def _store_grid(group: Any, name: str, model: Model, by_site: NDArray[Any], z: int = 0) -> None:
    """Some planes, from `z` up. Those from 0 make the dataset."""
    (nx, ny, _), rest = model.shape, by_site.shape[1:]
    if z == 0:
        chunks = (*(min(BAND_PLANES, side) for side in model.shape), *rest)
        group.create_dataset(
            name, (*model.shape, *rest), by_site.dtype, chunks=chunks, compression="gzip", compression_opts=1
        )
    planes = by_site.reshape(-1, ny, nx, *rest)
    group[name][:, :, z : z + len(planes)] = planes.swapaxes(0, 2)


def _extend(group: Any, name: str, rows: NDArray[Any]) -> int:
    """Returns how many rows there were."""
    if name not in group:
        shape, chunks = rows.shape[1:], (max(1, 4096 // rows[0].nbytes), *rows.shape[1:])
        group.create_dataset(name, (0, *shape), rows.dtype, maxshape=(None, *shape), chunks=chunks)
    dataset = group[name]
    before = len(dataset)
    dataset.resize(before + len(rows), 0)
    dataset[before:] = rows
    return before


def _tables(model: Model) -> dict[str, NDArray[Any]]:
    """What a hook can change, apart from the lattice."""
    return {
        "sizes": np.array(model._sizes, np.uint32),
        "capacities": np.array(model._capacities, np.uint32),
        "propensities": np.array([reaction.propensity for reaction in model._reactions], np.float64),
        "diffusion": model._diffusion_matrix(),
    }


def _reaction_tables(model: Model) -> dict[str, NDArray[Any]]:
    species, count = len(model._ids), len(model._reactions)
    kinds, constants = np.zeros(count, np.uint32), np.zeros((count, 10))
    net, needs = np.zeros((species, count), np.int32), np.zeros((species, count), np.uint32)
    where = np.zeros((count, len(model._regions)), np.uint32)
    for j, reaction in enumerate(model._reactions):
        order = len(reaction.reactants)
        kinds[j] = SELF_REACTION if order > len(set(reaction.reactants)) else order
        constants[j, 0] = whole_volume_constant(reaction.propensity, order, model._sites)
        for s, number in reaction.products.items():
            net[s - 1, j] = number
        for s, number in Counter(reaction.reactants).items():
            net[s - 1, j], needs[s - 1, j] = net[s - 1, j] - number, 1
        where[j, slice(None) if reaction.regions is None else list(reaction.regions)] = 1
    return {
        "Reaction/ReactionTypes": kinds,
        "Reaction/ReactionRateConstants": constants,
        "Reaction/StoichiometricMatrix": net,
        "Reaction/DependencyMatrix": needs,
        "Diffusion/ReactionLocationMatrix": where,
    }


def _write_model(file: Any, frame: Frame, counts: NDArray[np.int64], origin: str) -> None:
    model = frame.model
    file.attrs["formatVersion"] = np.uint32(_LM_VERSION)
    parameters = file.create_group("Parameters")
    parameters.attrs.update(timestep=_text(model.dt), siteTypeNames=_text(",".join(model._regions)))
    parameters.create_dataset("SpeciesNames", data=[[name] for name in model._ids], dtype=hdf5().string_dtype())

    group = file.create_group("Model")
    group.attrs["name"] = _text(model._name)
    tables = _tables(model)
    group.update(_reaction_tables(model))
    group["Reaction/InitialSpeciesCounts"] = counts.astype(np.uint32 if counts.max() < 2**32 else np.uint64)
    group["Diffusion/DiffusionMatrix"] = tables.pop("diffusion")
    _store_grid(group, "Diffusion/LatticeSites", model, model._type_grid().ravel())
    numbers = {"numberSpecies": len(model._ids), "numberReactions": len(model._reactions)}
    group["Reaction"].attrs.update({name: np.uint32(value) for name, value in numbers.items()})
    numbers |= {f"lattice{axis}Size": side for axis, side in zip("XYZ", model.shape, strict=True)}
    numbers.update(
        numberSiteTypes=len(model._regions), particlesPerSite=model._slots, bytes_per_particle=model._id_bits // 8
    )
    group["Diffusion"].attrs.update({name: np.uint32(value) for name, value in numbers.items()})
    group["Diffusion"].attrs["latticeSpacing"] = model.spacing

    ours = file.create_group("accel")
    ours.update(tables, reflecting=np.array(model._reflecting, np.uint8), counters=frame.counters)
    if has_formulas := bool(model._events or model._outputs):
        ours["formulas"] = np.frombuffer(_events.to_json(model), np.uint8)
    if model._outputs:
        parameters.create_dataset("OutputNames", data=list(model._outputs), dtype=hdf5().string_dtype())
    ours.attrs.update(formatVersion=VERSION if has_formulas else 1, key=np.uint64(frame.seed), origin=_text(origin))
    ours.attrs.update(replicate=frame.replicate, replicates=frame.members, batched=int(frame.batched))


def _write_changes(file: Any, frame: Frame, runs: Sequence[Any]) -> None:
    """Whatever hooks have done to the model since the last frame."""
    model, tables = frame.model, _tables(frame.model)
    began = {name: file.get(f"accel/{name}", file["Model/Diffusion/DiffusionMatrix"]) for name in tables}
    if "accel/latest" in file:
        for name, table in tables.items():
            file["accel/latest"][name][...] = table
    elif not all(np.array_equal(table, began[name]) for name, table in tables.items()):
        file.create_group("accel/latest").update(tables)

    first = file["Model/Diffusion/LatticeSites"]
    last = runs[0][f"Sites/{len(runs[0]['SiteTimes']) - 1:010}"] if "SiteTimes" in runs[0] else first
    if not np.array_equal(last[()].T, model._type_grid()):
        for run in runs:
            if "SiteTimes" not in run:
                run[f"Sites/{_extend(run, 'SiteTimes', run['LatticeTimes'][:1]):010}"] = first
            number = _extend(run, "SiteTimes", np.array([frame.step * model.dt]))
            _store_grid(run, f"Sites/{number:010}", model, model._type_grid().ravel())


def _write_frame(file: Any, frame: Frame, samples: Sequence[Sample]) -> None:
    model, schedule = frame.model, frame.model._schedule
    runs = [file.require_group(run_name(frame.replicate + member)) for member in range(frame.members)]
    times, counts = np.array([step * model.dt for step, _ in samples]), np.array([each for _, each in samples])
    count_type = np.int32 if model._sites * model._slots < 2**31 else np.int64
    outputs = None
    if samples and "Parameters/OutputNames" in file:
        outputs = model._output_values(np.array([[step] for step, _ in samples]), counts)
    for member, run in enumerate(runs):
        if outputs is not None:
            _extend(run, "Outputs", outputs[:, member])
        if samples:
            _extend(run, "SpeciesCountTimes", times)
            _extend(run, "SpeciesCounts", counts[:, member].astype(count_type))
        number = _extend(run, "LatticeTimes", np.array([frame.step * model.dt]))
    for band in frame.bands:
        for run, slots in zip(runs, band.slots, strict=True):
            _store_grid(run, f"Lattice/{number:010}", model, slots, band.z)
    _write_changes(file, frame, runs)
    file["accel/counters"][...] = frame.counters
    file["accel"].attrs.modify("step", np.uint64(frame.step))
    end = frame.step * model.dt if schedule.time is None else schedule.time
    intervals = {"writeInterval": schedule.every, "latticeWriteInterval": schedule.lattice_every}
    for name, value in {"maxTime": end, **{name: steps or 0 for name, steps in intervals.items()}}.items():
        if file["Parameters"].attrs.get(name) != _text(value):
            file["Parameters"].attrs[name] = _text(value)


def create(path: FilePath, frame: Frame, counts: NDArray[np.int64], origin: str = "") -> None:
    """`origin` is a digest of the model as it was given."""
    if not frame.model._ids:
        raise accel.InputError("a model without species cannot be saved")
    content = io.BytesIO()
    with hdf5().File(content, "w", userblock_size=len(USER_BLOCK)) as file:
        _write_model(file, frame, counts[0], origin)
        _write_frame(file, frame, [(frame.step, counts)])
        file.copy(f"{run_name(frame.replicate)}/Lattice/{0:010}", "Model/Diffusion/Lattice")
    _journal.recover(path)
    with replacing(path) as stream:
        stream.writelines([USER_BLOCK, content.getbuffer()[len(USER_BLOCK) :]])


def append(path: FilePath, frame: Frame, samples: Sequence[Sample]) -> None:
    if not os.path.isfile(path):
        raise accel.InputError("cannot add a frame: there is no such file", path)
    model, (found, step) = frame.model, _lm_file.read(path, _lm_reader.read_identity)
    if found != (frame.seed, frame.replicate, frame.members, list(model._ids), (*model.shape, model._slots)):
        raise accel.InputError(
            "cannot add a frame: this is another run, by its seed, replicates, species or shape", path
        )
    if step >= (first := samples[0][0] if samples else frame.step):
        raise accel.InputError(f"cannot add step {first}: the file has reached step {step} already", path)
    with _journal.changing(path) as draft, faults_named(path), hdf5().File(draft, "r+") as file:
        _write_frame(file, frame, samples)
