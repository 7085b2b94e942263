"""The Python interface to a running model: starting, stepping and saving it."""

from __future__ import annotations

import bisect
import copy
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np

import accel

from .._checks import whole
from .._devices import is_wide
from .._files import FilePath, named
from .._ranks import choose_backend, collect, together
from . import _lm_reader, _lm_writer
from ._checks import unknown
from ._edits import Edits
from ._formulas import step_at
from ._lattice import Lattice
from ._lm_file import REPLICATES, Frame
from ._model import Model
from ._share import Share
from ._stepper import Stepper


class Simulation(Edits):
    """A model's lattice, which stays on the device. Later changes to `model` do not reach it.

    With `replicates=R`, the replicates `replicate` to `replicate + R - 1` run as one batch, and every result gains a
    first axis of length R. Each gives the same bits as it would alone.

    With `comm`, an mpi4py communicator, each rank holds a slab along z. All ranks must then make the same calls.
    """

    def __init__(
        self,
        model: Model,
        *,
        seed: int = 0,
        replicate: int = 0,
        replicates: int | None = None,
        backend: Any = None,
        comm: Any = None,
    ) -> None:
        if not isinstance(model, Model):
            raise accel.InputError(f"a simulation needs an rdme.Model, not {model!r}")
        self._seed = whole(seed, "the seed", 0, 2**64 - 1)
        self._replicate = whole(replicate, "the replicate", 0, REPLICATES - 1)
        self._batched = replicates is not None
        members = 1 if replicates is None else whole(replicates, "replicates", 1, REPLICATES - self._replicate)
        device = choose_backend(backend, comm)
        self._share = Share(model, comm)
        with together(self._share.comm):
            self._lattice = Lattice(model, members, device, self._share)
        self._stepper = Stepper(self._lattice)
        self._inline = is_wide(device.device)
        self._adopt(copy.deepcopy(model))
        # The step of each event, and how many have fired.
        self._event_steps, self._fired = [step_at(each.time, model.dt) for each in model._events], 0
        for name, size in zip(model._ids, model._sizes, strict=True):
            if size > max(model._capacities):
                warnings.warn(f"{name!r} has the size {size}, and so fits in no site", RuntimeWarning, stacklevel=2)
        # Unlike a file's model, which is refused, this one may yet get room from `set_sizes` or `set_region`.
        if problem := model._reaction_without_room():
            warnings.warn(problem, RuntimeWarning, stacklevel=2)
        if model._start is not None:
            self.set_slots(model._start)
            self._require_valid()
        for placement in model._placements:
            self._place(placement)

    @classmethod
    def load(cls, path: FilePath, *, backend: Any = None, comm: Any = None) -> Self:
        """The last frame of an .lm file that accel wrote. It goes on with the same bits, on any backend and ranks."""
        device = choose_backend(backend, comm)
        with named(path):
            return cls._from_frame(_lm_reader.last_frame(path, comm), device, comm)

    def save(self, path: FilePath, *, append: bool = False) -> None:
        """Write the model and the present state as an .lm file, or `append` a frame to one that holds this run."""
        self._catch_up()
        counts = self._lattice.counts()
        if append:
            self._write(_lm_writer.append, path, [(self.steps, counts)])
        else:
            self._write(_lm_writer.create, path, counts)

    def step(self, n: int = 1, *, hook: Callable[[Self], object] | None = None, every: int = 1) -> None:
        """Queue `n` steps. `hook(simulation)` is called whenever `steps` has become a multiple of `every`."""
        n, every = whole(n, "the number of steps"), whole(every, "every", 1)
        while n:
            part = min(n, every - self.steps % every) if hook else n
            self._catch_up()
            if self._fired < len(self._event_steps):
                part = min(part, self._event_steps[self._fired] - self.steps)
            self._stepper.advance(part)
            self._catch_up()
            n -= part
            if hook and self.steps % every == 0:
                hook(self)

    def diffuse_x(self) -> None:
        """The present step's sweep along x. Only `react` ends the step, and so renews the random numbers."""
        self._sweep(0)

    def diffuse_y(self) -> None:
        """The present step's sweep along y."""
        self._sweep(1)

    def diffuse_z(self) -> None:
        """The present step's sweep along z."""
        self._sweep(2)

    def diffuse(self) -> None:
        """All three sweeps. `diffuse()` and then `react()` are one step."""
        for axis in range(3):
            self._sweep(axis)

    def react(self, form: str = "tables") -> None:
        """The present step's reactions, which end it. The forms "tables" and "direct" give the same bits."""
        if form not in ("tables", "direct"):
            raise unknown("form", form, ("tables", "direct"))
        self._catch_up()
        self._stepper.react(form == "tables")
        self._catch_up()

    def _catch_up(self) -> None:
        """Fire the events whose step has come. One that has failed is tried again, so that none is skipped."""
        self._require_valid()
        while self._fired < len(self._event_steps) and self._event_steps[self._fired] <= self.steps:
            self._fire(self._model._events[self._fired])
            self._fired += 1

    @classmethod
    def _from_frame(cls, frame: Frame, backend: Any, comm: Any) -> Self:
        replicates = frame.members if frame.batched else None
        simulation = cls(
            frame.model, seed=frame.seed, replicate=frame.replicate, replicates=replicates, backend=backend, comm=comm
        )
        simulation._stepper.steps = frame.step
        simulation._fired = bisect.bisect_right(simulation._event_steps, frame.step)
        simulation._lattice.set_counters(frame.counters)
        share, ids = simulation._share, []
        for z, slots in frame.bands:
            start, stop = (max(site - z * share.plane, 0) for site in (share.sites.start, share.sites.stop))
            ids.append(slots[:, start:stop].astype(f"uint{frame.model._id_bits}"))
        simulation._upload(np.concatenate(ids, 1), None)
        simulation._require_valid()
        return simulation

    def _write(self, write: Callable[..., None], path: FilePath, *more: Any) -> None:
        """Rank 0 calls `write(path, frame, *more)`, and the frame's bands reach it one at a time."""
        facts = self._model, self._seed, self._replicate, self._batched, self.steps, self._lattice.read_counters()
        collect(self._share.comm, self._lattice.bands(), lambda bands: write(path, Frame(*facts, bands), *more))

    def _sweep(self, axis: int) -> None:
        self._catch_up()
        self._stepper.sweep(axis)
