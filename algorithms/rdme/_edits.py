"""What can be changed in a simulation between steps: its particles, and its model."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import accel

from .._checks import whole
from . import _placement
from ._batches import Requests, integers
from ._checks import LARGEST_SIZE, about
from ._formulas import values_at
from ._law_tables import Tables
from ._model import Event, Model, Names, Placement
from ._readings import Readings


class Edits(Readings):
    # Whether small tables are passed to kernels as numbers; see Tables.
    _inline: bool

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

    def _upload(self, ids: NDArray[Any], occupancy: NDArray[Any] | None) -> None:
        self._lattice.upload(ids, occupancy)
        self._unchecked = True
        self._stepper.forget_density()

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

    def _fire(self, event: Event) -> None:
        """An event that fails changes nothing."""
        if event.counts:
            with about(f"the event {event.name}, at {event.time:g} s"):
                self._set_counts(event)
        if event.propensities:
            model = self._draft()
            for number, propensity in event.propensities:
                model._reactions[number] = model._with_rate(model._reactions[number], None, propensity)
            self._adopt(model)

    def _set_counts(self, event: Event) -> None:
        """Only the difference is added or removed, so the other particles stay where they are."""
        lattice, model, changes = self._lattice, self._model, []
        counts, moment = lattice.counts(), (self._seed, self._replicate, self.steps)
        for name, formula, _ in event.counts:
            wanted = np.rint(values_at(formula, self.steps, model.dt, counts))
            for wrong in wanted[~(wanted >= 0)][:1]:
                raise accel.InputError(f"it would leave {wrong:g} particles of {name!r}")
            changes.append(np.minimum(wanted, 2.0**62).astype(np.int64) - counts[:, model._id(name) - 1])
        before = lattice.download().copy()
        try:
            # Removals come first, as they make room.
            for (name, _, _), change in zip(event.counts, changes, strict=True):
                if change.min() < 0:
                    _placement.remove(lattice, model._id(name), np.maximum(-change, 0).tolist(), moment)
            for (name, _, region), change in zip(event.counts, changes, strict=True):
                if change.max() > 0:
                    _placement.add(lattice, model, name, np.maximum(change, 0).tolist(), region, moment)
        except accel.InputError:
            lattice.upload(before, None)
            raise
        self._stepper.forget_density()

    def _answer(self, rows: NDArray[Any], replicate: int | None) -> NDArray[Any]:
        return np.asarray(self._each(rows) if replicate is None else rows[0])
