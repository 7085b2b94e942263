"""Fills a slab's halos from its neighbours. Plain slots travel as they are, and heads as a list of occupied sites."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array, Const, xp

from .._devices import power_of_two
from ._heads import Heads, encode, is_stored, side_of
from ._lattice import Lattice
from ._law import Packing, rolled
from ._sites import count_held, id_in
from ._windows import HALO

_TAG = 31200


class _Layout(NamedTuple):
    packing: Packing
    nx: Const[int]
    pitch: Const[int]
    ny: Const[int]
    nz: int


@accel.function
def _start_of(layout: _Layout, member: Any, z: Any, site: Any) -> Any:
    """The first word, on side 0, of a site that is counted from the plane `z`."""
    return ((accel.int64(member) * layout.nz + z) * (layout.nx * layout.ny) + site) * layout.packing.words


@accel.kernel
def pack_edges(
    slots: Array, heads: Heads, layout: _Layout, edges: Array, span: Const[int], records: Array, lengths: Array
) -> None:
    """List each edge's occupied sites, and empty the halo beside it. A row of `edges` has the first plane of both.

    A record is a site's number, which counts through the edges of all members, and then its words.
    """
    end, member, thread = accel.global_id()
    bits, per_word = heads.bits, 32 // heads.bits
    plane_words, (edge, halo) = layout.ny * layout.pitch // per_word, edges[end]
    for word in rolled(thread * span, min((thread + 1) * span, HALO * plane_words)):
        heads.words[member, halo * plane_words + word] = 0
        codes = heads.words[member, edge * plane_words + word]
        while codes:
            part = accel.trailing_zeros(codes) // bits
            code = codes >> part * bits & 2**bits - 1
            codes ^= code << part * bits
            row, x = divmod(word * per_word + part, layout.pitch)
            site = row * layout.nx + x
            start = side_of(code) * (len(slots) >> 1) + _start_of(layout, member, edge, site)
            record = records[end, accel.atomic_add(lengths, end, 1)]
            record[0] = member * (HALO * layout.nx * layout.ny) + site
            for k in range(layout.packing.words):
                record[1 + k] = slots[start + k] if is_stored(bits, code) else 0 if k else code


@accel.kernel
def unpack_halo(slots: Array, heads: Heads, layout: _Layout, halo: int, records: Array, length: int) -> None:
    packing, per_word = layout.packing, 32 // heads.bits
    if accel.global_id(0) < length:
        record = records[accel.global_id(0)]
        member, site = divmod(accel.int64(record[0]), HALO * layout.nx * layout.ny)
        start = _start_of(layout, member, halo, site)
        for k in range(packing.words):
            slots[start + k] = record[1 + k]
        code = encode(heads.bits, count_held(packing, slots, start), id_in(packing, slots, start, 0), 0)
        word, part = divmod((halo * layout.ny + site // layout.nx) * layout.pitch + site % layout.nx, per_word)
        accel.atomic_or(heads.words, (member, word), accel.uint32(code) << accel.int32(part) * heads.bits)


def _room_for(records: int) -> int:
    return power_of_two(max(records, 256))


class Parcels:
    """The records of a lattice's edges. `edges` has the first plane of each, and of the halo beside it."""

    def __init__(self, lattice: Lattice, edges: Sequence[tuple[int, int]]) -> None:
        (nx, ny, nz), backend = lattice.shape, lattice.backend
        self._lattice, self._halos = lattice, [halo for _, halo in edges]
        self._layout = _Layout(lattice.packing, nx, lattice.pitch, ny, nz)
        self._edges = accel.asarray(np.array(edges, np.int64), backend=backend)
        self._lengths = xp.zeros(len(edges), dtype=accel.uint32, device=backend)
        shape = len(edges), lattice.members * HALO * nx * ny, 1 + lattice.packing.words
        self._records = xp.zeros(shape, dtype=accel.uint32, device=backend)
        # As in the general form, a thread of a CPU is quickest alone, on a long run.
        self._span, group = (1024, (1, 1, 1)) if backend.device.supports("simd") else (1, None)
        words = HALO * ny * lattice.pitch * lattice.head_bits // 32
        self._pack = pack_edges.over((len(edges), lattice.members, -(-words // self._span)), group=group)

    def pack(self) -> list[NDArray[np.uint32]]:
        lattice, lengths = self._lattice, self._lengths
        lengths[...] = 0
        self._pack(lattice.slots, lattice.heads(), self._layout, self._edges, self._span, self._records, lengths)
        found = enumerate(lengths.to_numpy().tolist())
        return [self._records[end, : _room_for(length)].to_numpy()[:length] for end, length in found]

    def unpack(self, end: int, records: NDArray[np.uint32]) -> None:
        lattice = self._lattice
        padded = np.zeros((_room_for(len(records)), records.shape[1]), np.uint32)
        padded[: len(records)] = records
        arrived = accel.asarray(padded, backend=lattice.backend)
        unpack_halo.over(len(padded))(
            lattice.slots, lattice.heads(), self._layout, self._halos[end], arrived, len(records)
        )


class Halos:
    """A slab's halos. All ranks must fill theirs together, and all as slots or all as heads."""

    def __init__(self, lattice: Lattice) -> None:
        self._lattice, self._slabs = lattice, lattice.share.slabs
        comm, own = self._slabs.comm, self._slabs.own
        # By the direction of the neighbour.
        self._edges = {-1: (own.start, 0)} if own.start else {}
        self._edges |= {1: (own.stop - HALO, own.stop)} if own.stop < self._slabs.rows else {}
        self._neighbours = [((comm.rank + way) % comm.size, way) for way in self._edges]
        self._parcels: Parcels | None = None

    def fill_slots(self) -> None:
        lattice = self._lattice
        planes = xp.reshape(lattice.words(), (lattice.members, self._slabs.rows, -1))
        self._slabs.exchange(xp.permute_dims(planes, (1, 0, 2)))

    def fill_heads(self) -> None:
        comm = self._slabs.comm
        parcels = self._parcels = self._parcels or Parcels(self._lattice, list(self._edges.values()))
        leaving = zip(parcels.pack(), self._neighbours, strict=True)
        # With two ranks in a ring both neighbours are one, so the direction must be in the tag.
        requests = [comm.isend(records, rank, _TAG + way) for records, (rank, way) in leaving]
        arrived = [comm.recv(source=rank, tag=_TAG - way) for rank, way in self._neighbours]
        for request in requests:
            request.wait()
        for end, records in enumerate(arrived):
            parcels.unpack(end, records)
