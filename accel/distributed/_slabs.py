"""A grid that is split along its first axis, a slab to a rank."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.array import Array
from .._base.errors import InputError
from .._creation import asarray
from .._runtime import queues
from ..xp import zeros
from . import _transport
from ._job import communicator

# Clear of the small numbers that users' own messages tend to have, and within the least limit that MPI promises.
_TAG = 32000


class _Side(NamedTuple):
    rank: int
    edge: slice
    halo: slice
    # With two ranks in a ring both neighbours are one, so the direction must be in the tag.
    outgoing: int
    incoming: int


def _split(length: int, ranks: int, sizes: Sequence[int] | None, least: int) -> tuple[int, ...]:
    if sizes is None:
        if length < ranks * least:
            each = f", as each needs at least {least}" * (least > 1)
            most = f"Use at most {length // least}" if length >= least else "Use a larger grid"
            raise InputError(f"{length} rows cannot feed {ranks} ranks{each}. {most}.")
        return tuple(length // ranks + (rank < length % ranks) for rank in range(ranks))
    sizes = tuple(map(operator.index, sizes))
    if len(sizes) != ranks or sum(sizes) != length or min(sizes) < least:
        raise InputError(f"sizes must be {ranks} numbers of at least {least} that add up to {length}, not {sizes}")
    return sizes


class Slabs:
    """`length` rows, shared out evenly or by `sizes`. This rank owns those from `start` up to `stop`.

    Its array has `rows` rows: the owned ones, which are `array[slabs.own]`, between two halos of `depth` rows. If the
    grid is not periodic, the halos beyond its two ends are never touched, and can hold a boundary's values; with
    `outer_halos=False` they are left out. `length`, `depth`, `periodic`, `sizes` and `comm` can be read back.
    """

    def __init__(
        self,
        length: int,
        *,
        depth: int = 1,
        periodic: bool = False,
        sizes: Sequence[int] | None = None,
        outer_halos: bool = True,
        comm: Any = None,
    ) -> None:
        self.comm = comm = communicator(comm)
        self.length, self.depth, self.periodic = operator.index(length), operator.index(depth), bool(periodic)
        if self.depth < 0:
            raise ValueError(f"the depth of a halo cannot be {depth}")
        self.sizes = _split(self.length, comm.size, sizes, max(self.depth, 1))
        if len(set(comm.allgather((self.sizes, self.depth, self.periodic)))) > 1:
            raise InputError("the ranks disagree on the length, the sizes, the depth or the ends of a grid")
        self._starts = (0, *itertools.accumulate(self.sizes))
        self.start, self.stop = self._starts[comm.rank : comm.rank + 2]
        inner = [self.periodic or comm.rank > 0, self.periodic or comm.rank < comm.size - 1]
        before, after = (self.depth * (outer_halos or has_neighbour) for has_neighbour in inner)
        end = before + self.stop - self.start
        self.own, self.rows = slice(before, end), end + after
        sides = [
            _Side((comm.rank - 1) % comm.size, slice(before, before + self.depth), slice(0, before), 0, 1),
            _Side((comm.rank + 1) % comm.size, slice(end - self.depth, end), slice(end, self.rows), 1, 0),
        ]
        self._sides = list(itertools.compress(sides, inner)) if self.depth else []
        self._staging = _transport.Staging()

    def _check(self, array: Any) -> None:
        if not isinstance(array, Array):
            raise TypeError(f"a slab is an accel.Array, not a {type(array).__name__}")
        if array.shape[:1] != (self.rows,):
            raise ValueError(f"this rank's slab has {self.rows} rows with its halos, not the shape {array.shape}")

    @contextlib.contextmanager
    def exchanging(self, *arrays: Array) -> Iterator[None]:
        """Fill the arrays' halos from the neighbours, while the block queues work on the interior.

        That work must not touch the halos, nor write to the rows that are being sent: the first and last `depth`.
        """
        queues.refuse_while_recording("An exchange of halos")
        comm, requests, outgoing, arrivals = self.comm, [], [], []
        for array in arrays:
            self._check(array)
        for number, array in enumerate(array for array in arrays if array.size):
            direct = _transport.is_direct(array.backend) and array._contiguous
            # Earlier work may still be writing the edges, or reading the halos.
            ready = array.backend.event() if direct else None
            for side in self._sides:
                edge, halo = array[side.edge], array[side.halo]
                tags = _TAG + 2 * number + side.outgoing, _TAG + 2 * number + side.incoming
                if ready:
                    outgoing.append((ready, edge.native, halo.native, side.rank, tags))
                else:
                    leaving, arriving = (self._staging.room(edge, (way, tags)) for way in range(2))
                    outgoing.append((_transport.start_download(edge, leaving), leaving, arriving, side.rank, tags))
                    arrivals.append((halo, arriving))

        def post(ready: Any, leaving: Any, arriving: Any, rank: int, tags: tuple[int, int]) -> None:
            ready.wait()
            requests.extend(_transport.receive(comm, arriving, rank, tags[1]))
            requests.extend(_transport.send(comm, leaving, rank, tags[0]))

        # A CPU computes while the block runs, so its messages start now. A GPU is given its work first.
        while outgoing and outgoing[0][0].done():
            post(*outgoing.pop(0))
        yield
        for transfer in outgoing:
            post(*transfer)
        _transport.wait(requests)
        for halo, data in arrivals:
            halo[...] = data.reshape(halo.shape)

    def exchange(self, *arrays: Array) -> None:
        """Fill the arrays' halos from the neighbours."""
        with self.exchanging(*arrays):
            pass

    def scatter(self, whole: Any, *, root: int = 0, backend: Any = None) -> Array:
        """This rank's slab of the array that `root` gives; the others give None. Outer halos start as zeros."""
        comm, facts = self.comm, None
        if comm.rank == root:
            whole = whole if isinstance(whole, Array) else np.asarray(whole)
            facts = whole.shape, whole.dtype
        shape, dtype = comm.bcast(facts, root)
        if shape[:1] != (self.length,):
            raise ValueError(f"the grid has {self.length} rows, and this array has the shape {shape}")
        slab = zeros((self.rows, *shape[1:]), dtype=dtype, device=backend)
        if comm.rank == root:
            for rank, (start, stop) in enumerate(itertools.pairwise(self._starts)):
                part = np.ascontiguousarray(whole[start:stop], slab.dtype)
                if rank == root:
                    slab[self.own] = part
                else:
                    _transport.wait(_transport.send(comm, part, rank, _TAG - 1))
        else:
            part = np.empty((self.stop - self.start, *shape[1:]), slab.dtype)
            _transport.wait(_transport.receive(comm, part, root, _TAG - 1))
            slab[self.own] = part
        self.exchange(slab)
        return slab

    def gather(self, slab: Array, *, root: int = 0, backend: Any = None) -> Array | None:
        """On `root`, the whole grid, by default on the slab's backend; elsewhere None."""
        self._check(slab)
        comm, part = self.comm, slab[self.own].to_numpy()
        if len(set(comm.allgather((part.shape[1:], part.dtype)))) > 1:
            raise ValueError("the ranks' slabs differ in their dtype, or in the shape of a row")
        if comm.rank != root:
            _transport.wait(_transport.send(comm, part, root, _TAG - 1))
            return None
        whole = np.empty((self.length, *part.shape[1:]), part.dtype)
        whole[self.start : self.stop] = part
        for rank, (start, stop) in enumerate(itertools.pairwise(self._starts)):
            if rank != root:
                _transport.wait(_transport.receive(comm, whole[start:stop], rank, _TAG - 1))
        return asarray(whole, backend=slab.backend if backend is None else backend)

    def __repr__(self) -> str:
        return f"<rows {self.start} to {self.stop} of {self.length}, on rank {self.comm.rank} of {self.comm.size}>"
