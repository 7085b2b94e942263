"""The Python interface to the cells."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import accel

from .. import _plots
from .._checks import float_dtype
from .._files import FilePath, named, replacing, replacing_packed, suffix
from .._ranks import choose_backend, on_first
from . import _checkpoint, _checks, _paraview, _plot, _tables
from ._biology import Biology
from ._columns import volume
from ._division import EVERY_TYPE
from ._mechanics import ALL_WELL, GRID_FAULT, sphere_force
from ._population import Population
from ._proliferation import proliferate
from ._settings import Settings
from ._slab import Slab, SlabStepper
from ._stepper import Stepper

DEFAULT_SEED = 4357
# Random streams count steps in 32 bits.
MAX_STEPS = 2**32 - 1


class Simulation(Biology):
    """Spherical cells that push and pull one another, and stay on the device between steps.

    Each column reads as a NumPy copy in id order. To change one, assign to it: `simulation.tractor = values`.

    - `positions`: N by 3. The other columns, down to `types`, have a value for each cell or one for all.
    - `diameters`: above 0.
    - `mass`: by default, each cell's volume.
    - `adherence`: the force that must be exceeded before forces move a cell.
    - `tractor`: N by 3: the velocity that each cell gives itself in the first step.
    - `types`: whole numbers, by which the rules of growth, death and substances choose their cells.
    - `dt`: the time step.
    - `max_displacement`: the most that forces move a cell in one step.
    - `bounds`: "open", "closed" or "torus".
    - `lo`: the lower bound on every axis.
    - `hi`: the upper bound.
    - `across_seam`: whether forces act across the seam of a torus.
    - `cutoff`: the distance within which cells interact. By default it is the largest diameter, and "full" adds
      twice `additional_radius` to that.
    - `additional_radius`: what `sphere_force` adds to each radius.
    - `repulsion`: the factor of its repulsive term.
    - `attraction`: the factor of its attractive term.
    - `force`: an `@accel.function` of `(cells, i, j, distance)` that is positive for a push apart.
    - `dtype`: float32 or float64. By default, float64 if the device has it.
    - `seed`: of every random draw; by default 4357.
    - `backend`: by default, `accel.get_backend()`.
    - `comm`: an mpi4py communicator, whose ranks each hold a slab of the cells. All must make the same calls.
    """

    __slots__ = ()

    def __init__(
        self,
        positions: ArrayLike,
        diameters: ArrayLike = 1,
        *,
        mass: ArrayLike | None = None,
        adherence: ArrayLike = 0,
        tractor: ArrayLike | None = None,
        types: ArrayLike = 0,
        dt: float = 0.01,
        max_displacement: float = 3,
        bounds: str = "open",
        lo: float = 0,
        hi: float = 100,
        across_seam: bool = True,
        cutoff: float | str | None = None,
        additional_radius: float = 1.5,
        repulsion: float = 2,
        attraction: float = 1,
        force: Any = sphere_force,
        dtype: Any = None,
        seed: int = DEFAULT_SEED,
        backend: Any = None,
        comm: Any = None,
    ) -> None:
        device = choose_backend(backend, comm)
        real = float_dtype(dtype, device).name
        law = cutoff, additional_radius, repulsion, attraction
        settings = Settings(dt, max_displacement, bounds, lo, hi, *law, across_seam, real, seed)
        if not isinstance(force, type(sphere_force)):
            raise accel.InputError("force must be an @accel.function of (cells, i, j, distance)")
        given = _checks.array(positions, "positions")
        if given.shape[1:] != (3,) and given.shape != (0,):
            raise accel.InputError(f"positions must have the shape (N, 3), not {given.shape}")
        if comm is None or comm.size == 1:
            super().__init__(Stepper(Population(len(given), settings, device), force))
        else:
            super().__init__(SlabStepper(Slab(given, settings, device, comm), force))

        sizes = self._checked(diameters, "diameter")
        if settings.torus and len(given):
            _checks.torus_fits(hi - lo, settings.radius[0] * float(sizes.max()) + settings.radius[1])
        self._population.write("sphere", np.column_stack([self._checked(given, "position", (3,)), sizes]))
        self.mass = volume(sizes) if mass is None else mass
        self.adherence, self.types = adherence, types
        if tractor is not None:
            self.tractor = tractor

    @staticmethod
    def load(path: FilePath, **options: Any) -> Simulation:
        """From a CSV file, with the constructor's options; or a checkpoint, with `backend`, `comm` and `force`.

        `columns` chooses a table's columns where their names do not tell, as in "u,v,w,diameter=size".
        """
        if (comm := options.get("comm")) is None:
            return _read(path, options)
        shared: dict[str, Any] = {name: options[name] for name in ("backend", "force", "comm") if name in options}
        device = choose_backend(options.get("backend"), comm)
        # Rank 0 loads all the cells on a host backend, only to pass them on to the ranks.
        on_host = options | {"backend": accel.distributed.host_backend(), "comm": None}
        if not _checkpoint.is_checkpoint(path):
            on_host["dtype"] = float_dtype(options.get("dtype"), device).name
        return _restore(on_first(comm, lambda: _checkpoint.state(_read(path, on_host))), shared)

    def save(self, path: FilePath, *, physicell: bool = False) -> None:
        """Write a checkpoint (.npz), a ParaView snapshot (.vtu), a plot (.png, .svg or .pdf), or else CSV.

        With `physicell`, the CSV is in PhysiCell's form. It is gzipped if the name ends in .gz.
        """
        with_whole(self, lambda whole: write(whole, path, suffix(path), physicell))

    def step(self, n: int = 1) -> None:
        """Take `n` steps, and wait for them. Raises InputError, naming a cell, if the run stopped being finite."""
        n = _checks.whole(n, "the number of steps", 0, MAX_STEPS - self.steps)
        if missing := self._awaited[len(self._stepper.kernels) :]:
            raise accel.InputError(
                f"the checkpoint was made with the kernel {missing[0]!r}; pass it to add_kernel again"
            )
        if not n:
            return
        self._stepper.advance(n)
        if (cell := self._stepper.outcome()) != ALL_WELL:
            raise self._failure(cell)

    def _failure(self, cell: int) -> accel.InputError:
        self._population.sorter.found_bad_point()
        faults = [_checks.first_fault("diameter", self.diameters), _checks.first_fault("mass", self.mass)]
        if cell == GRID_FAULT:
            faults.append(_checks.first_fault("position", self.positions))
            cell = 0
        problem = "its force or its position is no longer finite"
        if fault := next(filter(None, faults), None):
            cell, problem = self._population.living()[fault[0]], fault[1]
        return accel.InputError(f"cell {self._labelled(np.array([cell]))[0]}, by step {self.steps}: {problem}")

    def remove(self, ids: ArrayLike) -> None:
        """Take away the cells that have these `ids`. The others keep theirs."""
        given, present = _checks.array(ids, "ids").ravel(), self.ids
        if given.dtype.kind == "b":
            raise accel.InputError("remove takes ids; for a mask, give simulation.ids[mask]")
        for absent in given[~np.isin(given, present)][:1]:
            raise accel.InputError(f"no cell has the id {absent}")
        self._stepper.turnover.remove(self._population.living()[np.isin(present, given)])
        self._stepper.forget()


def _read(path: FilePath, options: dict[str, Any]) -> Simulation:
    if _checkpoint.is_checkpoint(path):
        return _checkpoint.read(path, options, _restore)
    with named(path):
        arguments, ids, type_names = _tables.read(path, options)
        simulation = Simulation(**arguments)
    simulation._labels, simulation._type_names = ids, type_names
    return simulation


def _restore(stored: Any, options: dict[str, Any]) -> Simulation:
    """From the arrays of a checkpoint."""
    facts = _checkpoint.checked_facts(stored)
    if facts["force"] and "force" not in options:
        raise accel.InputError(f"the checkpoint was made with the force law {facts['force']!r}; pass it as force=")
    columns = {name: stored[name] for name in _checkpoint.COLUMNS}
    simulation = Simulation(**columns, tractor=stored.get("tractor"), **facts["settings"], **options)
    _checkpoint.restore_ids(simulation, stored, facts)
    simulation._type_names, simulation._model = tuple(facts["type_names"]), facts["model"]
    simulation._awaited = list(facts["kernels"])
    simulation._population.clock[...] = simulation._stepper.steps = _checks.whole(facts["steps"], "steps", 0, MAX_STEPS)
    simulation._stepper.forget()
    for name in facts["fields"]:
        values = stored[f"field_{name}"]
        simulation.add_field(name, values, dtype=values.dtype)
    for name, medium in facts["substances"].items():
        if (values := stored[f"substance_{name}"]).shape != (medium["resolution"],) * 3:
            raise accel.InputError(f"the checkpoint is damaged: the voxels of {name!r} do not match its resolution")
        simulation.add_substance(name, **medium)
        simulation.substances[name] = values
    for kind, threshold, rate in facts["growth"]:
        simulation.add_growth(threshold=threshold, rate=rate, type=None if kind == EVERY_TYPE else kind)
    for key in ("secretion", "chemotaxis", "uptake"):
        for name, kind, amount in facts[key]:
            getattr(simulation, f"add_{key}")(name, amount, type=None if kind == EVERY_TYPE else kind)
    for rule in facts["death"]:
        simulation.add_death(**rule)
    if facts["model"] == "tumour":
        simulation.add_kernel(proliferate)
    return simulation


def with_whole(simulation: Simulation, work: Callable[[Simulation], None]) -> None:
    """On several ranks, only the first does the work, on a copy of all the cells."""
    if (comm := simulation._population.comm) is None:
        return work(simulation)
    state = _checkpoint.state(simulation)
    options = {"backend": accel.distributed.host_backend(), "force": simulation._stepper.law}
    on_first(comm, lambda: work(_restore(state, options)))


def write(simulation: Simulation, path: FilePath, ending: str, physicell: bool = False) -> None:
    if ending == ".vtu":
        _paraview.write_snapshot(simulation, path)
    elif ending in _plots.FORMATS:
        _plot.write(simulation, path)
    elif ending == ".npz":
        with replacing(path) as file:
            np.savez(file, **_checkpoint.state(simulation))
    else:
        with replacing_packed(path) as file:
            _tables.write(simulation, file, physicell)
