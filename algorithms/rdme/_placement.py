"""Scatters particles over the sites that can take them, and takes some away at random."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

import accel
from accel import xp

from . import _operations
from ._lattice import Lattice
from ._law import PLACEMENT
from ._model import Model, Names, Placement
from ._share import Share

_DRAWS_AT_ONCE = 1 << 22
# The seed, the first replicate and the step.
Moment = tuple[int, int, int]


def _allowed(lattice: Lattice, model: Model, region: Names) -> NDArray[np.bool_]:
    share, regions = lattice.share, model._region_set(region)
    types = model._type_grid()[share.planes.start : share.planes.stop]
    return np.ones(share.own_sites, bool) if regions is None else np.isin(types.ravel(), list(regions))


def distribute(lattice: Lattice, model: Model, placement: Placement, seed: int, replicate: int, step: int) -> None:
    count = placement.number
    if count is None:
        sites = lattice.share.total(int(_allowed(lattice, model, placement.region).sum()))
        count = round(min((placement.concentration or 0) * model._omega * sites, 2.0**63))
    add(lattice, model, placement.species, [count] * lattice.members, placement.region, (seed, replicate, step))


def add(lattice: Lattice, model: Model, name: str, counts: Sequence[int], region: Names, moment: Moment) -> None:
    """So many for each member, at random sites of the region."""
    species, share = model._id(name), lattice.share
    copies = xp.empty((lattice.members, share.own_sites), dtype=accel.uint8, device=lattice.backend)
    _operations.vacancies.over(copies.shape)(lattice.contents(), species, copies)
    vacancies = copies.to_numpy() * _allowed(lattice, model, region)
    for count, room in zip(counts, share.total(vacancies.sum(1, np.int64)).tolist(), strict=True):
        if room < count:
            where = "the lattice" if region is None else " and ".join(map(repr, region))
            raise accel.InputError(
                f"{count} of {name!r} do not fit in {where}, which has room for {room}; "
                f"place fewer, or raise the slots or the capacity{model._advice}"
            )
    for member, bits in enumerate(_streams(lattice, species, moment)):
        vacancies[member] = _scatter(vacancies[member], counts[member], bits, share)
    copies[...] = vacancies
    _operations.add_copies.over(copies.shape)(lattice.contents(), species, copies)
    lattice.edited()


def remove(lattice: Lattice, species: int, counts: Sequence[int], moment: Moment) -> None:
    """So many from each member, which has at least those. Each particle is as likely to go as any other."""
    copies = xp.empty((lattice.members, lattice.share.own_sites), dtype=accel.uint8, device=lattice.backend)
    _operations.count_copies.over(copies.shape)(lattice.contents(), species, copies)
    held = copies.to_numpy().copy()
    for member, bits in enumerate(_streams(lattice, species, moment)):
        sites = np.repeat(occupied := np.flatnonzero(held[member]), held[member, occupied])
        chosen = _scatter(np.ones(len(sites), np.uint8), counts[member], bits, lattice.share)
        held[member] = np.bincount(sites[chosen > 0], minlength=held.shape[1])
    copies[...] = held
    _operations.remove_copies.over(copies.shape)(lattice.contents(), species, copies)
    lattice.edited()


def _streams(lattice: Lattice, species: int, moment: Moment) -> Iterator[np.random.Philox]:
    seed, replicate, step = moment
    for member, present in enumerate(lattice.counts().sum(1).tolist()):
        yield _stream(seed, replicate + member, step, species, present)


def _stream(seed: int, replicate: int, step: int, species: int, present: int) -> np.random.Philox:
    """A placement's random stream, which depends only on what a restart keeps.

    `present` is the number of particles so far. It gives two placements of one species in one step different draws.
    """
    counter = np.array([0, present, step, species << 32 | replicate << 16 | PLACEMENT << 8], np.uint64)
    return np.random.Philox(counter=counter, key=seed)


def _scatter(vacancies: NDArray[np.uint8], count: int, bits: np.random.Philox, share: Share) -> NDArray[np.uint8]:
    """How many go to each site, if each in turn picks uniformly among those with a vacancy left. All must fit.

    Drawing many at once, and drawing again for those that found their site full, has that same law. Only raw words
    are used, since NumPy may change how it makes other numbers from them. Every rank draws them all, and keeps those
    that fall in its slab.
    """
    left = vacancies.copy()
    while count:
        open_sites = np.flatnonzero(left)
        sizes = share.everyone(len(open_sites))
        size, first = np.uint64(sum(sizes)), np.uint64(sum(share.below(sizes)))
        draws, own = min(count, max(_DRAWS_AT_ONCE, sum(sizes))), []
        for done in range(0, draws, _DRAWS_AT_ONCE):
            words = bits.random_raw(min(_DRAWS_AT_ONCE, draws - done))
            # The upper half of words * size. Picks below this slab wrap round, to far above it.
            picks = (((words >> 32) * size + ((words & 0xFFFFFFFF) * size >> 32)) >> 32) - first
            own.append(picks[picks < len(open_sites)].astype(np.intp))
        taken = np.minimum(np.bincount(np.concatenate(own), minlength=len(open_sites)), left[open_sites])
        left[open_sites] -= taken.astype(np.uint8)
        count -= share.total(int(taken.sum()))
    return vacancies - left
