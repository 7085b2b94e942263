"""The Python interface to a running model."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

import accel

from .._checks import whole
from .._devices import is_wide
from .._files import FilePath
from .._ranks import choose_backend, collect, together
from . import _lm_reader, _lm_writer, _operations, _placement
from ._batches import Requests, integers, species_ids
from ._checks import LARGEST_SIZE, unknown
from ._lattice import Lattice
from ._law import COUNTERS, SATURATED
from ._lm_reader import Frame
from ._model import Model, Names, Placement
from ._share import Share
from ._stepper import Stepper
from ._tables import Tables

_REPLICATES = 2**16
_FAULTS = {
    _operations.OVER_CAPACITY: "holds more than its capacity",
    _operations.UNKNOWN_ID: "holds an unknown species",
    _operations.GAP: "has a gap in its slots",
    _operations.STALE: "has a stale occupancy",
}


class Simulation:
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
        self._replicate = whole(replicate, "the replicate", 0, _REPLICATES - 1)
        self._batched = replicates is not None
        members = 1 if replicates is None else whole(replicates, "replicates", 1, _REPLICATES - self._replicate)
        device = choose_backend(backend, comm)
        self._share = Share(model, comm)
        with together(self._share.comm):
            self._lattice = Lattice(model, members, device, self._share)
        self._stepper = Stepper(self._lattice)
        self._inline = is_wide(self.backend.device)
        self._unchecked = self._warned = False
        self._adopt(copy.deepcopy(model))
        for name, size in zip(model._ids, model._sizes, strict=True):
            if size > max(model._capacities):
                warnings.warn(f"{name!r} has the size {size}, and so fits in no site", RuntimeWarning, stacklevel=2)
        if model._start is not None:
            self.set_slots(model._start)
            self._require_valid()
        for placement in model._placements:
            self._place(placement)

    @classmethod
    def load(cls, path: FilePath, *, backend: Any = None, comm: Any = None) -> Self:
        """The last frame of an .lm file that accel wrote. It goes on with the same bits, on any backend and ranks."""
        device = choose_backend(backend, comm)
        return cls._from_frame(_lm_reader.read_last_frame(path, comm), device, comm)

    def save(self, path: FilePath, *, append: bool = False) -> None:
        """Write the model and the present state as an .lm file, or `append` a frame to one that holds this run."""
        self._require_valid()
        counts = self._lattice.counts()
        if append:
            self._write(_lm_writer.append, path, [(self.steps, counts)])
        else:
            self._write(_lm_writer.create, path, counts)

    @property
    def backend(self) -> accel.Backend:
        """The backend that holds the lattice."""
        return self._lattice.backend

    @property
    def steps(self) -> int:
        """How many have been taken."""
        return self._stepper.steps

    @property
    def time(self) -> float:
        """In seconds."""
        return self.steps * self._model.dt

    @property
    def slots(self) -> NDArray[Any]:
        """A copy of the ids, site by slot. The site at (x, y, z) is x + nx * (y + ny * z)."""
        ids = self._share.joined(self._lattice.download())
        self._warn_if_saturated()
        return np.ascontiguousarray(self._each(ids))

    @property
    def occupancy(self) -> NDArray[np.uint32]:
        """A copy of each site's sum of sizes."""
        return np.asarray(self._each(self._share.joined(self._lattice.contents().occupancy.to_numpy())))

    @property
    def types(self) -> NDArray[np.uint8]:
        """A copy of each site's region id. All replicates share them."""
        return self._model._type_grid().flatten()

    @property
    def counters(self) -> dict[str, Any]:
        """The totals of `refused` hops, of `fired` and `blocked` reactions, and of `saturated` sites."""
        self._warn_if_saturated()
        return self._named(COUNTERS, self._lattice.read_counters())

    def counts(self) -> dict[str, Any]:
        """The number of particles of each species, counted on the device."""
        self._warn_if_saturated()
        return self._named(self._model._ids, self._lattice.counts())

    def step(self, n: int = 1, *, hook: Callable[[Self], object] | None = None, every: int = 1) -> None:
        """Queue `n` steps. `hook(simulation)` is called whenever `steps` has become a multiple of `every`."""
        n, every = whole(n, "the number of steps"), whole(every, "every", 1)
        while n:
            part = min(n, every - self.steps % every) if hook else n
            self._require_valid()
            self._stepper.advance(part)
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
        self._require_valid()
        self._stepper.react(form == "tables")

    def distribute(
        self, name: str, count: int | None = None, *, concentration: float | None = None, region: Names = None
    ) -> None:
        """Put each of `count` particles, or of a `concentration` in M, in a random site of `region` where it fits."""
        self._place(self._model._placement(name, count, concentration, region))

    def can_add(self, sites: ArrayLike, ids: Any, *, replicate: int | None = None) -> NDArray[np.bool_]:
        """Whether each would fit now, by itself. `ids` are ids or names, or one for all sites."""
        return self._answer(self._requests(sites, ids, replicate).can_add(), replicate)

    def add(self, sites: ArrayLike, ids: Any, *, replicate: int | None = None) -> NDArray[np.bool_]:
        """Append each in turn if it fits, in every replicate or in one. Returns which did."""
        return self._answer(self._requests(sites, ids, replicate, edits=True).edit(adds=True), replicate)

    def remove(self, sites: ArrayLike, ids: Any, *, replicate: int | None = None) -> NDArray[np.bool_]:
        """Delete each in turn from the lowest slot that holds it. Returns which were there."""
        return self._answer(self._requests(sites, ids, replicate, edits=True).edit(adds=False), replicate)

    def correct_overflows(
        self, sites: ArrayLike, ids: Any, radius: int = 4, *, replicate: int | None = None
    ) -> NDArray[np.int64]:
        """Put each in turn in the nearest site where it fits, at most `radius` hops away within the same region.

        Returns where each went, or -1 for one that found no place and is not in the lattice.
        """
        radius = whole(radius, "the radius")
        return self._answer(self._requests(sites, ids, replicate, edits=True).correct_overflows(radius), replicate)

    def set_slots(self, slots: ArrayLike, occupancy: ArrayLike | None = None) -> None:
        """Replace the particles with an array like `slots`, as it is. Until `validate` would pass, nothing can run."""
        lattice, sites, places = self._lattice, self._model._sites, self._model._slots
        ids = integers(slots, "ids", 0, 2**lattice.packing.bits - 1, f"uint{lattice.packing.bits}")
        if ids.shape not in ((sites, places), (lattice.members, sites, places)):
            raise accel.InputError(f"slots must have the shape {(sites, places)}, not {ids.shape}")
        stored = None if occupancy is None else integers(occupancy, "occupancies", 0, 2**32 - 1)
        if stored is not None and stored.shape != ids.shape[:-1]:
            raise accel.InputError(f"occupancy must have the shape {ids.shape[:-1]}, not {stored.shape}")
        own = self._share.sites
        self._upload(ids[..., own, :], None if stored is None else stored[..., own])

    def init_site_sizes(self) -> None:
        """Work out each site's occupancy anew from its slots."""
        self._lattice.recompute_occupancy()

    def validate(self) -> tuple[NDArray[np.uint32], Any]:
        """Each site's flags (1: over capacity, 2: unknown id, 4: gap, 8: stale occupancy), and how many have any."""
        flags, faulty = self._lattice.flags()
        return self._each(self._share.joined(flags.to_numpy())), self._each(faulty)

    def occupancy_histogram(self, max: int, *, particles: bool = False) -> NDArray[np.int64]:
        """How many sites have each occupancy, or number of `particles`, up to `max`. The last bin takes all above."""
        return np.asarray(self._each(self._lattice.histogram(whole(max, "max", 0, 2**24), bool(particles))))

    def size_of(self, ids: Any) -> Any:
        """The size of a name or an id, or an array of them for several. Id 0 has the size 0."""
        sizes = self._lattice.tables.sizes.to_numpy()[species_ids(self._model, ids, least=0)]
        return sizes if sizes.ndim else int(sizes)

    def site_occupancy(self, ids: Any, count: ArrayLike, max_count: int | None = None) -> Any:
        """The sum of the sizes of the first `count` ids, of one row or of each.

        It is 2^32 - 1 if it would be more, or if `count` is more than `max_count` or than the row is long.
        """
        rows, counts = species_ids(self._model, ids, least=0), integers(count, "counts", 0, 2**32 - 1)
        if rows.ndim not in (1, 2) or counts.shape not in ((), rows.shape[:-1]):
            raise accel.InputError(
                f"give rows of ids and a count for each; the shapes are {rows.shape}, {counts.shape}"
            )
        most = rows.shape[-1] if max_count is None else min(rows.shape[-1], whole(max_count, "max_count"))
        table = np.atleast_2d(rows)
        arrays = [accel.asarray(each, backend=self.backend) for each in (table, np.broadcast_to(counts, len(table)))]
        out = accel.xp.empty(len(table), dtype=accel.uint32, device=self.backend)
        _operations.site_occupancy.over(len(table))(self._lattice.tables.sizes, *arrays, most, out)
        return out.to_numpy() if rows.ndim == 2 else int(out[0])

    def set_sizes(self, sizes: Mapping[str, int] | ArrayLike) -> None:
        """Change some sizes by name, or all in order. It is refused if a site would then be over its capacity."""
        model = self._draft()
        if isinstance(sizes, Mapping):
            for name, size in sizes.items():
                model._sizes[model._id(name) - 1] = whole(size, f"the size of {name!r}", 1, LARGEST_SIZE)
        elif (table := integers(sizes, "sizes", 1, LARGEST_SIZE)).shape == (len(model._sizes),):
            model._sizes = table.tolist()
        else:
            raise accel.InputError(f"give {len(model._sizes)} sizes, one for each species, not the shape {table.shape}")
        self._adopt(model, "with these sizes")

    def set_region(self, name: str, mask: ArrayLike | None = None, *, capacity: int | None = None) -> None:
        """As `Model.region`, for a declared region. It is refused if a site would then be over its capacity."""
        model = self._draft()
        model._region(name)
        model.region(name, mask, capacity=capacity)
        self._adopt(model, f"with this change to {name!r}")

    def set_diffusion(self, species: str, coefficient: float, region: str, to: str | None = None) -> None:
        """As `Model.diffusion`."""
        model = self._draft()
        model.diffusion(species, coefficient, region, to)
        self._adopt(model)

    def set_rate(self, reaction: int, rate: float | None = None, *, propensity: float | None = None) -> None:
        """Change the reaction whose number `Model.reaction` returned."""
        model = self._draft()
        number = whole(reaction, "the reaction's number", 0, len(model._reactions) - 1)
        model._reactions[number] = model._with_rate(model._reactions[number], rate, propensity)
        self._adopt(model)

    @classmethod
    def _from_frame(cls, frame: Frame, backend: Any, comm: Any) -> Self:
        replicates = frame.members if frame.batched else None
        simulation = cls(
            frame.model, seed=frame.seed, replicate=frame.replicate, replicates=replicates, backend=backend, comm=comm
        )
        simulation._stepper.steps = frame.step
        simulation._lattice.set_counters(frame.counters)
        share, ids = simulation._share, []
        for z, slots in frame.bands:
            start, stop = (max(site - z * share.plane, 0) for site in (share.sites.start, share.sites.stop))
            ids.append(slots[:, start:stop].astype(f"uint{frame.model._id_bits}"))
        simulation._upload(np.concatenate(ids, 1), None)
        simulation._require_valid()
        return simulation

    def _upload(self, ids: NDArray[Any], occupancy: NDArray[Any] | None) -> None:
        self._lattice.upload(ids, occupancy)
        self._unchecked = True
        self._stepper.forget_density()

    def _write(self, write: Callable[..., None], path: FilePath, *more: Any) -> None:
        """Rank 0 calls `write(path, frame, *more)`, and the frame's bands reach it one at a time."""
        facts = self._model, self._seed, self._replicate, self._batched, self.steps, self._lattice.read_counters()
        collect(self._share.comm, self._lattice.bands(), lambda bands: write(path, Frame(*facts, bands), *more))

    def _draft(self) -> Model:
        """A copy of the model to edit. The array of types is never changed in place, and so is shared."""
        model = copy.copy(self._model)
        vars(model).update(
            {name: copy.copy(part) for name, part in vars(model).items() if isinstance(part, list | dict)}
        )
        return model

    def _adopt(self, model: Model, if_all_fit: str | None = None) -> None:
        tables = Tables(model, self._share, self.backend, self._seed, self._replicate, self._inline)
        if if_all_fit:
            self._require_valid()
            self._raise_for_faults(tables, f"{if_all_fit}, ", "remove particles first, or raise the capacity")
        self._model, self._lattice.tables = model, tables
        if if_all_fit:
            self._lattice.recompute_occupancy()
        self._stepper.forget_launches()

    def _raise_for_faults(self, tables: Tables | None, context: str, cure: str) -> None:
        flags, faulty = self._lattice.flags(tables)
        if faulty.any():
            row = flags[int(np.flatnonzero(faulty)[0])].to_numpy()
            first = [(self._share.sites.start + int(site), row[site]) for site in np.flatnonzero(row)[:1]]
            site, found = min(filter(None, self._share.everyone(first)))[0]
            faults = " and ".join(text for flag, text in _FAULTS.items() if found & flag)
            raise accel.InputError(f"{context}site {site} {faults} (faulty sites: {faulty.sum()}); {cure}")

    def _require_valid(self) -> None:
        if self._unchecked:
            self._raise_for_faults(None, "", "see validate(), and place what does not fit with correct_overflows()")
            self._unchecked = False

    def _sweep(self, axis: int) -> None:
        self._require_valid()
        self._stepper.sweep(axis)

    def _requests(self, sites: ArrayLike, ids: Any, replicate: int | None, edits: bool = False) -> Requests:
        members = range(self._lattice.members)
        if replicate is not None:
            member = whole(replicate, "the replicate", self._replicate, self._replicate + members[-1]) - self._replicate
            members = members[member : member + 1]
        requests = Requests(self._lattice, self._model, sites, ids, members)
        self._require_valid()
        if edits and 16 * np.size(sites) > self._model._sites:
            self._stepper.forget_density()
        return requests

    def _place(self, placement: Placement) -> None:
        self._require_valid()
        _placement.distribute(self._lattice, self._model, placement, self._seed, self._replicate, self.steps)
        self._stepper.forget_density()

    def _warn_if_saturated(self) -> None:
        if self._lattice.tables.may_saturate and not self._warned and self._lattice.read_counters()[:, SATURATED].any():
            self._warned = True
            message = "some sites would fire more than one reaction a step, so those run too slowly; shorten dt"
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def _each(self, rows: NDArray[Any]) -> Any:
        """A result with a row for each member, as the caller expects it."""
        return rows if self._batched else rows[0] if rows.ndim > 1 else int(rows[0])

    def _answer(self, rows: NDArray[Any], replicate: int | None) -> NDArray[Any]:
        return np.asarray(self._each(rows) if replicate is None else rows[0])

    def _named(self, names: Any, columns: NDArray[np.int64]) -> dict[str, Any]:
        return {name: self._each(column) for name, column in zip(names, columns.T, strict=True)}
