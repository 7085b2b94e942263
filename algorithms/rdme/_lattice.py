"""A batch of lattices on a device, and the changes between its two layouts."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel
from accel import xp

from .._devices import fitted_group
from .._memory import require_room
from . import _heads, _operations
from ._law import COUNTERS
from ._law_tables import Tables, packing_of
from ._model import Model
from ._share import BAND_PLANES, Band, Share

_COUNTING_THREADS = 128
_SITES_A_COUNTING_THREAD = 128


def zero_counts(backend: accel.Backend, *shape: int) -> accel.Array:
    """Counts of 64 bits for `_law.tally`."""
    if backend.device.supports("int64_atomics"):
        return xp.zeros(shape, dtype=accel.uint64, device=backend)
    return xp.zeros((*shape[:-1], 2 * shape[-1]), dtype=accel.uint32, device=backend)


def read_counts(counts: accel.Array) -> NDArray[np.int64]:
    return counts.to_numpy().view(np.int64)


class Lattice:
    """The slots have two sides, for a sweep to read one and write the other.

    The state is either *plain*, all on one side, or described by heads, or both. Steps do not keep the occupancy.
    Whichever of the three is asked for is brought up to date then.

    On several ranks, `shape` and `sites` are those of the slab with its halos, which only steps look at. The other
    arrays are of the rank's own sites, and counts are of the whole lattice unless they say so.
    """

    tables: Tables

    def __init__(self, model: Model, members: int, backend: accel.Backend, share: Share) -> None:
        self.backend, self.members, self.share = backend, members, share
        self.shape, self.sites = share.shape, math.prod(share.shape)
        self.packing, self.species = packing_of(model), len(model._sizes)
        self.pitch = -(-self.shape[0] // _heads.ROW_MULTIPLE) * _heads.ROW_MULTIPLE
        self._side_words = -(-members * self.sites * self.packing.words // 4) * 4
        self.head_bits = head_bits = _heads.head_bits(self.species)
        head_words = self.pitch * (self.sites // self.shape[0]) * head_bits // 32
        hop_bytes = 4 * len(model._regions) ** 2 * (self.species + 1)
        require_room(
            backend,
            f"A {'lattice' if share.comm is None else 'slab'} of {' x '.join(map(str, self.shape))} sites"
            + f", {members} times over," * (members > 1),
            [8 * self._side_words, 4 * members * self.sites, 4 * members * head_words, self.sites, hop_bytes],
        )
        self.slots = xp.zeros(2 * self._side_words, dtype=accel.uint32, device=backend)
        self._occupancy = xp.zeros((members, share.own_sites), dtype=accel.uint32, device=backend)
        self._heads = _heads.Heads(xp.zeros((members, head_words), dtype=accel.uint32, device=backend), head_bits)
        rows = 1 << min(8, (self.sites // 1024).bit_length())
        self.counters = zero_counts(backend, members, rows, len(COUNTERS))
        self.side = 0
        self._is_plain = self._has_heads = self._has_occupancy = True

    def plain(self) -> int:
        """The side that holds every particle."""
        if not self._is_plain:
            grid = self.members, self.sites // self.shape[0], self.shape[0]
            _heads.expand.over(grid)(self.slots, self._heads, self.packing, self.pitch)
            self.side, self._is_plain = 0, True
        return self.side

    def heads(self) -> _heads.Heads:
        if not self._has_heads:
            grid = self.members, self.sites // self.shape[0], -(-self.shape[0] * self._heads.bits // 32)
            _heads.condense.over(grid)(self.slots, self._heads, self.packing, self.side, self.shape[0], self.pitch)
            self._has_heads = True
        return self._heads

    def stepped(self, by_heads: bool) -> None:
        self._is_plain, self._has_heads, self._has_occupancy = not by_heads, by_heads, False

    def edited(self) -> None:
        """Say that the plain slots and the occupancy were changed together."""
        self._has_heads = False

    def words(self) -> accel.Array:
        """A view of the plain side."""
        start = self.plain() * self._side_words
        words: accel.Array = self.slots[start : start + self.members * self.sites * self.packing.words]
        return words

    def ids(self) -> accel.Array:
        """A view [member, site, slot] of the plain side. It may have a few slots of padding, which stay empty."""
        ids = self.words().view(accel.uint8) if self.packing.bits == 8 else self.words()
        own: accel.Array = xp.reshape(ids, (self.members, self.sites, -1))[:, self.share.own]
        return own

    def download(self) -> NDArray[Any]:
        return self.ids().to_numpy()[:, :, : self.packing.places]

    def bands(self) -> Iterator[Band]:
        ids, planes, plane = self.download(), self.share.planes, self.share.plane
        for z in range(planes.start - planes.start % BAND_PLANES, planes.stop, BAND_PLANES):
            low = max(z - planes.start, 0)
            yield Band(planes.start + low, ids[:, low * plane : (z + BAND_PLANES - planes.start) * plane])

    def contents(self) -> _operations.Contents:
        if not self._has_occupancy:
            self.recompute_occupancy()
        return self._contents(self.tables)

    def _contents(self, tables: Tables) -> _operations.Contents:
        return _operations.Contents(
            self.ids(), self._occupancy, self.packing.places, tables.sizes, tables.types, tables.capacities
        )

    def recompute_occupancy(self) -> None:
        _operations.init_site_sizes.over(self._occupancy.shape)(self._contents(self.tables))
        self._has_occupancy = True

    def flags(self, tables: Tables | None = None) -> tuple[accel.Array, NDArray[np.int64]]:
        """Each site's faults, and the number of faulty sites in each member. Other `tables` are only tried out."""
        contents = self.contents() if tables is None else self._contents(tables)
        flags = xp.empty(self._occupancy.shape, dtype=accel.uint32, device=self.backend)
        faulty = zero_counts(self.backend, self.members, 1)
        _operations.validate.over(flags.shape)(contents, tables is None, flags, faulty)
        return flags, self.share.total(read_counts(faulty)[:, 0])

    def upload(self, ids: NDArray[Any], occupancy: NDArray[Any] | None) -> None:
        self._is_plain = True
        target = self.ids()
        if ids.shape[-1] < target.shape[-1]:
            ids = np.pad(ids, [(0, 0)] * (ids.ndim - 1) + [(0, target.shape[-1] - ids.shape[-1])])
        target[...] = ids
        self._has_heads, self._has_occupancy = False, occupancy is not None
        if occupancy is not None:
            self._occupancy[...] = np.broadcast_to(occupancy, self._occupancy.shape).astype(np.uint32)

    def read_counters(self) -> NDArray[np.int64]:
        """[member, counter]"""
        return np.asarray(self.share.total(read_counts(self.counters).sum(1)))

    def set_counters(self, totals: NDArray[np.int64]) -> None:
        rows = np.zeros((*self.counters.shape[:2], len(COUNTERS)), np.int64)
        if self.share.planes.start == 0:
            rows[:, 0] = totals
        self.counters[...] = rows.view(self.counters.dtype)

    def _counted(self, kernel: Any, bins: int, *arguments: Any) -> NDArray[np.int64]:
        counts = zero_counts(self.backend, self.members, bins)
        threads = fitted_group(self.backend.device, _COUNTING_THREADS)
        groups = self.members, -(-self.share.own_sites // (threads * _SITES_A_COUNTING_THREAD))
        kernel.over(groups=groups, group=(1, threads))(*arguments, counts)
        return read_counts(counts)

    def own_counts(self) -> NDArray[np.int64]:
        """[member, id - 1]"""
        return self._counted(_operations.count_species, self.species + 1, self.ids(), self.species)[:, 1:]

    def counts(self) -> NDArray[np.int64]:
        return np.asarray(self.share.total(self.own_counts()))

    def histogram(self, most: int, of_particles: bool) -> NDArray[np.int64]:
        own = self._counted(_operations.occupancy_histogram, most + 1, self.contents(), most, of_particles)
        return np.asarray(self.share.total(own))
