"""Runs a simulation to its end for the command: samples its counts, and writes its frames."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel

from .._ranks import on_first
from .._run import Run
from . import _events, _lm_file, _lm_reader, _lm_writer
from ._formulas import steps_in
from ._model import Model, Schedule
from ._simulation import Simulation

_DEFAULT_SAMPLES, _DEFAULT_FRAMES = 200, 10


def complete(given: Schedule, model: Model) -> Schedule:
    """What is not given comes from the model's file, or else from the length of the run."""
    time, every, lattice_every = (a if a is not None else b for a, b in zip(given, model._schedule, strict=True))
    if time is None:
        raise accel.InputError("the model does not say how long to run; give --time, in seconds")
    steps = steps_in(time, model.dt)
    return Schedule(
        time, int(every or max(1, steps // _DEFAULT_SAMPLES)), int(lattice_every or max(1, steps // _DEFAULT_FRAMES))
    )


def origin_of(model: Model) -> str:
    """A digest of all that decides a run's bits. Files keep it, so it must stay the same in later versions."""
    reactions = [
        (each.reactants, sorted(each.products.items()), each.propensity, each.regions and sorted(each.regions))
        for each in model._reactions
    ]
    lattice = model.shape, model.spacing, model.dt, model._slots, model._reflecting, model._capacities
    facts = lattice, list(model._ids), model._sizes, reactions, [tuple(each) for each in model._placements]
    digest = hashlib.sha256(repr(facts).encode())
    for array in (model._type_grid(), model._diffusion_matrix(), *[model._start] * (model._start is not None)):
        digest.update(np.ascontiguousarray(array).data)
    if model._events:
        digest.update(_events.to_json(model))
    return digest.hexdigest()


class Recorder:
    """The counts of a run so far. With a file, those since its last frame go out with the next."""

    def __init__(self, simulation: Simulation, out: Path | None) -> None:
        self._simulation, self._out = simulation, out
        self._times: list[float] = []
        self._counts: list[NDArray[Any]] = []
        self._unwritten: list[_lm_writer.Sample] = []

    def start(self) -> None:
        self._sample()
        if self._out:
            origin = on_first(self._simulation._share.comm, lambda: origin_of(self._simulation._model))
            self._simulation._write(_lm_writer.create, self._out, self._unwritten.pop()[1], origin)

    def resume(self, path: Path) -> None:
        times, counts = on_first(self._simulation._share.comm, lambda: _lm_file.read(path, _lm_reader.read_counts))
        self._times, self._counts = times.tolist(), list(counts)

    def history(self) -> tuple[NDArray[np.float64], NDArray[Any]]:
        """The times, and the counts [time, replicate, species]."""
        return np.array(self._times), np.array(self._counts)

    def _sample(self) -> None:
        self._times.append(self._simulation.time)
        self._counts.append(self._simulation._lattice.counts())
        if self._out:
            self._unwritten.append((self._simulation.steps, self._counts[-1]))

    def play(self, run: Run, end: int, every: int, lattice_every: int) -> None:
        """Counts and a frame are also taken at the end, or wherever a signal stops the run."""
        simulation = self._simulation
        intervals = (every, lattice_every) if self._out else (every,)
        last, written = False, simulation.steps
        while simulation.steps < end and not last:
            start = simulation.steps
            run.advance(simulation.step, min(end - start, *(each - start % each for each in intervals)))
            last = run.interrupted or simulation.steps == end
            with run.transferring():
                if simulation.time > self._times[-1] and (last or simulation.steps % every == 0):
                    self._sample()
                if self._out and simulation.steps > written and (last or simulation.steps % lattice_every == 0):
                    simulation._write(_lm_writer.append, self._out, self._unwritten)
                    self._unwritten, written = [], simulation.steps
            simulation._warn_if_saturated()
