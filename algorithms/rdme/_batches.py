"""Operations on lists of sites and ids: the checks on them, and their launches."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import accel
from accel import primitives, xp

from .._checks import as_array
from .._devices import items_a_launch, items_a_thread, runs
from . import _operations
from ._lattice import Lattice
from ._model import Model
from ._operations import Batch, Contents


def integers(values: ArrayLike, what: str, least: int, most: int, dtype: Any = np.uint32) -> NDArray[Any]:
    array = as_array(values, what)
    if array.size and array.dtype.kind not in "iu":
        raise accel.InputError(f"{what} must be whole numbers, not {array.dtype}")
    if array.size and (array.min() < least or array.max() > most):
        wrong = int(np.flatnonzero((array < least) | (array > most))[0])
        raise accel.InputError(f"{what} must be from {least} to {most}, but entry {wrong} is {array.flat[wrong]}")
    return array.astype(dtype, copy=False)


def species_ids(model: Model, ids: Any, least: int = 1) -> NDArray[np.uint32]:
    """Names stand for their ids."""
    if isinstance(ids, str):
        ids = model._id(ids)
    elif isinstance(ids, list | tuple) or (isinstance(ids, np.ndarray) and ids.dtype.kind == "U"):
        ids = [model._id(each) if isinstance(each, str) else each for each in ids]
    return integers(ids, "species ids", least, len(model._sizes))


class Requests:
    """Checked sites and ids, for the `members` of a lattice. Each result has a row for each of those."""

    def __init__(self, lattice: Lattice, model: Model, sites: ArrayLike, ids: Any, members: range) -> None:
        where, what = integers(sites, "sites", 0, model._sites - 1), species_ids(model, ids)
        if where.ndim != 1 or what.shape not in ((), where.shape):
            raise accel.InputError(
                f"give a list of sites, and one id or as many ids; the shapes are {where.shape} and {what.shape}"
            )
        self._lattice, self._model, self._members = lattice, model, members
        self._where, self._what = np.broadcast_arrays(where, what)

    def _array(self, values: NDArray[Any]) -> accel.Array:
        return accel.asarray(values, backend=self._lattice.backend)

    def _batch(self, where: NDArray[np.uint32], what: NDArray[np.uint32]) -> Batch:
        return Batch(self._array(where), self._array(what), self._members.start)

    def _answered(self, launch: Callable[[Batch, accel.Array], None]) -> NDArray[np.bool_]:
        """Each rank answers for its own sites."""
        share, where, what = self._lattice.share, self._where, self._what
        if share.comm is not None:
            mine = (share.sites.start <= where) & (where < share.sites.stop)
            where, what = where[mine] - np.uint32(share.sites.start), what[mine]
        out = xp.empty((len(self._members), len(where)), dtype=accel.bool, device=self._lattice.backend)
        if out.size:
            launch(self._batch(where, what), out)
        if share.comm is None:
            return out.to_numpy()
        answers = np.zeros((len(self._members), len(mine)), bool)
        answers[:, mine] = out.to_numpy()
        return np.asarray(share.total(answers))

    def can_add(self) -> NDArray[np.bool_]:
        return self._answered(
            lambda batch, out: _operations.can_add.over(out.shape)(self._lattice.contents(), batch, out)
        )

    def edit(self, adds: bool) -> NDArray[np.bool_]:
        lattice = self._lattice

        def launch(batch: Batch, out: accel.Array) -> None:
            sites, order = primitives.sort_by_key(batch.sites, bits=lattice.sites.bit_length())
            # A thread takes all of a site's requests. If those are too many, each launch takes a run of the list.
            most = items_a_thread(lattice.backend.device, lattice.packing.places + 5)
            is_long = len(sites) > most and bool(xp.any(sites[most:] == sites[:-most]))
            for some in runs(len(sites), most if is_long else len(sites)):
                edit = _operations.edit.over((len(out), some.stop - some.start))
                edit(lattice.contents(), batch._replace(sites=sites[some]), order[some], adds, out)
            lattice.edited()

        return self._answered(launch)

    def correct_overflows(self, radius: int) -> NDArray[np.int64]:
        lattice = self._lattice
        if not len(self._where):
            return np.empty((len(self._members), 0), np.int64)
        alone = lattice.share.comm is None
        found = self._search(lattice.contents(), self._where, radius) if alone else self._search_together(radius)
        lattice.edited()
        return found

    def _search(self, contents: Contents, where: NDArray[np.uint32], radius: int) -> NDArray[np.int64]:
        backend, members, sites = self._lattice.backend, len(self._members), len(contents.types)
        nx, ny, _ = self._model.shape
        axes = np.array([(nx, ny, sites // (nx * ny)), (1, nx, nx * ny), self._model._reflecting], np.int64).T
        radius = min(radius, sites)
        within_reach = min(sites, (2 * radius + 1) * (2 * radius * radius + 2 * radius + 3) // 3)
        out = xp.empty((members, len(where)), dtype=accel.int64, device=backend)
        seen = xp.zeros((members, sites), dtype=accel.bool, device=backend)
        queue = xp.empty((members, within_reach), dtype=accel.int64, device=backend)
        progress = xp.zeros((members, 6), dtype=accel.int64, device=backend)
        batch = self._batch(where, self._what)
        search = _operations.Search(self._array(axes), radius, seen, queue, progress)
        # A visit looks at a site's particles and at its six faces, each with some 64-bit divisions.
        trips = 10 + 2 * contents.places
        visits = min(items_a_thread(backend.device, trips), items_a_launch(backend.device, 64 * trips * members))
        while progress.to_numpy()[:, 0].min() < len(where):
            _operations.correct_overflows.over(members)(contents, batch, search, visits, out)
        return out.to_numpy()

    def _search_together(self, radius: int) -> NDArray[np.int64]:
        """Each particle depends on those before it, in any slab. So all ranks search a copy of the planes within reach.

        Those are stacked in order, which keeps the ties. No search goes far enough to cross a gap in the stack.
        """
        share, contents, nz = self._lattice.share, self._lattice.contents(), self._model.shape[2]
        homes, within = np.divmod(self._where.astype(np.int64), share.plane)
        planes = _planes_near(np.unique(homes), radius, nz, self._model._reflecting[2])
        own = planes[(share.planes.start <= planes) & (planes < share.planes.stop)] - share.planes.start
        adjacent = np.split(own * share.plane, np.flatnonzero(np.diff(own) > 1) + 1)
        pieces = [slice(run[0], run[-1] + share.plane) if len(run) else slice(0, 0) for run in adjacent]
        arrays = contents.ids, contents.occupancy
        parts = [np.concatenate([array[:, piece].to_numpy() for piece in pieces], 1) for array in arrays]
        copies = [self._array(share.joined(part)) for part in parts]
        types = self._array(self._model._type_grid()[planes].ravel())
        where = (np.searchsorted(planes, homes) * share.plane + within).astype(np.uint32)
        found = self._search(contents._replace(ids=copies[0], occupancy=copies[1], types=types), where, radius)
        first = int(np.searchsorted(planes, share.planes.start)) * share.plane
        for piece in pieces:
            last = first + piece.stop - piece.start
            for array, copy in zip(arrays, copies, strict=True):
                array[:, piece] = copy[:, first:last]
            first = last
        return np.where(found < 0, -1, planes[found // share.plane] * share.plane + found % share.plane)


def _planes_near(homes: NDArray[np.int64], radius: int, nz: int, walls: bool) -> NDArray[np.int64]:
    """The z that are at most `radius` from any of the sorted `homes`."""
    centres = homes if walls else np.concatenate([homes - nz, homes, homes + nz])
    z, radius = np.arange(nz), min(radius, nz)
    return z[np.searchsorted(centres, z - radius) < np.searchsorted(centres, z + radius, "right")]
