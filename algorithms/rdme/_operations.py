"""The kernels that inspect and edit a lattice between steps. Each serves byte and int lattices alike."""

from __future__ import annotations

from typing import Any, NamedTuple

import accel
from accel import Array

from ._law import tally

OVER_CAPACITY, UNKNOWN_ID, GAP, STALE = 1, 2, 4, 8
TOO_MUCH = 2**32 - 1
_SHARED_BINS = 1024


class Contents(NamedTuple):
    ids: Array  # [member, site, slot]
    occupancy: Array  # [member, site]
    places: int
    sizes: Array
    types: Array
    capacities: Array


class Batch(NamedTuple):
    sites: Array
    ids: Array
    # The member of the lattice that row 0 of the grid, and of the results, stands for.
    first_member: int


@accel.function
def _held(contents: Contents, member: Any, site: Any) -> Any:
    held = 0
    while held < contents.places and contents.ids[member, site, held]:
        held += 1
    return held


@accel.function
def _size_sum(sizes: Array, ids: Array, count: Any) -> Any:
    """An unknown id adds nothing."""
    total = accel.uint64(0)
    for slot in range(count):
        total += sizes[ids[slot]] if ids[slot] < len(sizes) else 0
    return accel.uint32(min(total, TOO_MUCH))


@accel.function
def _capacity(contents: Contents, site: Any) -> Any:
    return contents.capacities[contents.types[site]]


@accel.function
def _fits(contents: Contents, member: Any, site: Any, species: Any) -> Any:
    room = _capacity(contents, site) - contents.occupancy[member, site]
    return contents.sizes[species] <= room and not contents.ids[member, site, contents.places - 1]


@accel.function
def _append(contents: Contents, member: Any, site: Any, species: Any) -> None:
    contents.ids[member, site, _held(contents, member, site)] = species
    contents.occupancy[member, site] += contents.sizes[species]


@accel.function
def _delete(contents: Contents, member: Any, site: Any, species: Any) -> Any:
    row, found = contents.ids[member, site], False
    for slot in range(contents.places):
        found |= row[slot] == species
        if found:
            row[slot] = row[slot + 1] if slot + 1 < contents.places else 0
    if found:
        contents.occupancy[member, site] -= contents.sizes[species]
    return found


@accel.kernel
def site_occupancy(sizes: Array, ids: Array, counts: Array, max_count: int, out: Array) -> None:
    i = accel.global_id(0)
    out[i] = TOO_MUCH if counts[i] > max_count else _size_sum(sizes, ids[i], counts[i])


@accel.kernel
def init_site_sizes(contents: Contents) -> None:
    member, site = accel.global_id()
    contents.occupancy[member, site] = _size_sum(contents.sizes, contents.ids[member, site], contents.places)


@accel.kernel
def validate(contents: Contents, with_stored: bool, flags: Array, faulty: Array) -> None:
    member, site = accel.global_id()
    row = contents.ids[member, site]
    actual = _size_sum(contents.sizes, row, contents.places)
    found = OVER_CAPACITY if actual > _capacity(contents, site) else 0
    for slot in range(contents.places):
        found |= UNKNOWN_ID if row[slot] >= len(contents.sizes) else 0
        found |= GAP if slot and row[slot] and not row[slot - 1] else 0
    found |= STALE if with_stored and contents.occupancy[member, site] != actual else 0
    flags[member, site] = found
    if found:
        tally(faulty[member], 0, 1)


@accel.kernel
def can_add(contents: Contents, batch: Batch, out: Array) -> None:
    row, i = accel.global_id()
    out[row, i] = _fits(contents, batch.first_member + row, batch.sites[i], batch.ids[i])


@accel.kernel
def edit(contents: Contents, batch: Batch, order: Array, adds: bool, out: Array) -> None:
    """Add or remove. `batch.sites` is sorted, stably, from the positions `order`; one thread takes each site's run."""
    row, i = accel.global_id()
    member, site = batch.first_member + row, batch.sites[i]
    if i and batch.sites[i - 1] == site:
        return
    while i < len(order) and batch.sites[i] == site:
        species = batch.ids[order[i]]
        if not adds:
            out[row, order[i]] = _delete(contents, member, site, species)
        else:
            out[row, order[i]] = fits = _fits(contents, member, site, species)
            if fits:
                _append(contents, member, site, species)
        i += 1


@accel.kernel
def vacancies(contents: Contents, species: int, out: Array) -> None:
    """How many more of one species each site can take."""
    member, site = accel.global_id()
    by_size = (_capacity(contents, site) - contents.occupancy[member, site]) // contents.sizes[species]
    out[member, site] = min(by_size, contents.places - _held(contents, member, site))


@accel.kernel
def add_copies(contents: Contents, species: int, copies: Array) -> None:
    member, site = accel.global_id()
    for _ in range(copies[member, site]):
        _append(contents, member, site, species)


@accel.kernel
def count_copies(contents: Contents, species: int, out: Array) -> None:
    member, site = accel.global_id()
    copies = 0
    for slot in range(contents.places):
        copies += contents.ids[member, site, slot] == species
    out[member, site] = copies


@accel.kernel
def remove_copies(contents: Contents, species: int, copies: Array) -> None:
    member, site = accel.global_id()
    for _ in range(copies[member, site]):
        _delete(contents, member, site, species)


class Search(NamedTuple):
    """A breadth-first search for each member. `seen` starts false and ends so, and `progress` starts at 0.

    A row of `axes` is a length, a stride, and whether there are walls.
    """

    axes: Array
    radius: int
    seen: Array
    queue: Array
    progress: Array


@accel.function
def _queue_neighbours(contents: Contents, search: Search, row: int, site: Any, end: Any) -> Any:
    """Those of the same type that are new. Gives the queue's new end."""
    for face in range(6):
        length, stride, walls = search.axes[face >> 1]
        place = site // stride % length
        beside = place + 2 * (face & 1) - 1
        other = site + (beside % length - place) * stride
        reachable = not walls or 0 <= beside < length
        if reachable and not search.seen[row, other] and contents.types[other] == contents.types[site]:
            search.queue[row, end], search.seen[row, other] = other, True
            end += 1
    return end


@accel.kernel
def correct_overflows(contents: Contents, batch: Batch, search: Search, visits: int, out: Array) -> None:
    """A thread for each member, as each particle depends on those before it. It stops after so many visits to sites."""
    row, seen, queue = accel.global_id(0), search.seen, search.queue
    member = batch.first_member + row
    i, head, level_end, end, hops, best = search.progress[row]
    for _ in range(visits):
        if i == len(batch.sites):
            break
        if hops < 0:
            # This particle is settled, and its marks are taken back.
            end -= 1
            seen[row, queue[row, end]] = False
            if not end:
                i, hops = i + 1, 0
            continue
        if not end:
            queue[row, 0], seen[row, batch.sites[i]] = batch.sites[i], True
            head, level_end, end, best = 0, 1, 1, -1
        site, head = queue[row, head], head + 1
        if (best < 0 or site < best) and _fits(contents, member, site, batch.ids[i]):
            best = site
        if best < 0 and hops < search.radius:
            end = _queue_neighbours(contents, search, row, site, end)
        if head == level_end and best < 0 and head < end:
            level_end, hops = end, hops + 1
        elif head == level_end:
            out[row, i], hops = best, -1
            if best >= 0:
                _append(contents, member, best, batch.ids[i])
    search.progress[row] = i, head, level_end, end, hops, best


@accel.function
def _new_bins() -> Any:
    """The low bins of a histogram, which a group fills in shared memory."""
    bins = accel.shared(_SHARED_BINS, accel.int32)
    for k in range(accel.local_id(1), _SHARED_BINS, accel.group_size(1)):
        bins[k] = 0
    accel.barrier()
    return bins


@accel.function
def _count(bins: Array, counts: Array, value: Any) -> None:
    if value < _SHARED_BINS:
        accel.atomic_add(bins, value, 1)
    else:
        tally(counts, value, 1)


@accel.function
def _flush(bins: Array, counts: Array) -> None:
    accel.barrier()
    for k in range(accel.local_id(1), _SHARED_BINS, accel.group_size(1)):
        if bins[k]:
            tally(counts, k, bins[k])


@accel.kernel
def count_species(ids: Array, species: int, counts: Array) -> None:
    member, first = accel.global_id()
    bins = _new_bins()
    for site in range(first, ids.shape[1], accel.grid_size(1)):
        for slot in range(ids.shape[2]):
            if not 0 < ids[member, site, slot] <= species:
                break
            _count(bins, counts[member], ids[member, site, slot])
    _flush(bins, counts[member])


@accel.kernel
def occupancy_histogram(contents: Contents, most: int, of_particles: bool, counts: Array) -> None:
    member, first = accel.global_id()
    bins = _new_bins()
    for site in range(first, contents.ids.shape[1], accel.grid_size(1)):
        value = _held(contents, member, site) if of_particles else contents.occupancy[member, site]
        _count(bins, counts[member], min(value, most))
    _flush(bins, counts[member])
