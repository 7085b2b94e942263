"""What can be read of a simulation between steps."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import accel

from .._checks import whole
from . import _operations
from ._batches import integers, species_ids
from ._lattice import Lattice
from ._law import COUNTERS, SATURATED
from ._law_tables import Tables
from ._model import Model
from ._share import Share
from ._stepper import Stepper

_FAULTS = {
    _operations.OVER_CAPACITY: "holds more than its capacity",
    _operations.UNKNOWN_ID: "holds an unknown species",
    _operations.GAP: "has a gap in its slots",
    _operations.STALE: "has a stale occupancy",
}


class Readings:
    _model: Model
    _share: Share
    _lattice: Lattice
    _stepper: Stepper
    _seed: int
    _replicate: int
    # Whether results have a first axis for the replicates.
    _batched: bool
    # Whether the slots are as a user gave them, and may be faulty.
    _unchecked = False
    _warned = False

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

    def outputs(self) -> dict[str, Any]:
        """The values of an SBML model's assignment rules and boundary species. Those of species are in particles."""
        self._warn_if_saturated()
        columns = self._model._output_values(self.steps, self._lattice.counts()).T
        values = columns if self._batched else columns[:, 0].tolist()
        return dict(zip(self._model._outputs, values, strict=True))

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

    def _warn_if_saturated(self) -> None:
        if self._lattice.tables.may_saturate and not self._warned and self._lattice.read_counters()[:, SATURATED].any():
            self._warned = True
            message = "some sites would fire more than one reaction a step, so those run too slowly; shorten dt"
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def _each(self, rows: NDArray[Any]) -> Any:
        """A result with a row for each member, as the caller expects it."""
        return rows if self._batched else rows[0] if rows.ndim > 1 else int(rows[0])

    def _named(self, names: Any, columns: NDArray[np.int64]) -> dict[str, Any]:
        return {name: self._each(column) for name, column in zip(names, columns.T, strict=True)}
