"""The planes of a lattice that one rank has, and how the ranks' results are put together."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import accel

from ._law import Part
from ._model import Model
from ._windows import HALO

# Frames pass between a file and the ranks by so many planes, which is also the side of the file's chunks.
BAND_PLANES = 32


class Band(NamedTuple):
    """Some planes, from the plane `z` up."""

    z: int
    slots: NDArray[Any]  # [member, site, slot]


class Share:
    """A rank owns a slab along z. It holds that between halos, and steps the three as a lattice with walls along z.

    Those walls spoil only the halos, which are filled anew before each step. A lone process owns and holds everything.
    """

    def __init__(self, model: Model, comm: Any) -> None:
        nx, ny, nz = model.shape
        self.comm = comm if comm is not None and comm.size > 1 else None
        self.plane, self.reflecting = nx * ny, model._reflecting
        self.slabs: Any = None
        self.part: Part | tuple[()] = ()
        # The z of the planes that it owns, and their places among those that it holds.
        self.planes = own = range(nz)
        held = nz
        if self.comm is not None:
            if nz < HALO * comm.size:
                raise accel.InputError(
                    f"{nz} planes along z cannot feed {comm.size} ranks, as each needs at least {HALO}; "
                    f"use at most {max(1, nz // HALO)}, or lay the lattice's longest side along z"
                )
            slabs = accel.distributed.Slabs(
                nz, depth=HALO, periodic=not self.reflecting[2], outer_halos=False, comm=comm
            )
            self.slabs, self.reflecting, held = slabs, (*self.reflecting[:2], True), slabs.rows
            self.planes, own = range(slabs.start, slabs.stop), range(held)[slabs.own]
        self.shape, self._first_held = (nx, ny, held), (self.planes.start - own.start) % nz
        # The sites that it owns, in the whole lattice and among those that it holds.
        self.sites, self.own = (slice(each.start * self.plane, each.stop * self.plane) for each in (self.planes, own))
        self.own_sites = len(own) * self.plane
        if self.comm is not None:
            planes = self._first_held, nz - self._first_held, own.start, len(own)
            self.part = Part._make(np.uint32(each * self.plane) for each in planes)

    def held_types(self, model: Model) -> NDArray[np.uint8]:
        grid = model._type_grid()
        return grid if self.comm is None else grid[(self._first_held + np.arange(self.shape[2])) % len(grid)]

    def everyone(self, value: Any) -> list[Any]:
        """The value of each rank, from the lowest z up."""
        return [value] if self.comm is None else self.comm.allgather(value)

    def below(self, values: list[Any]) -> list[Any]:
        """Of the ranks' values, those of the ranks under this one."""
        return [] if self.comm is None else values[: self.comm.rank]

    def total(self, counts: Any) -> Any:
        return counts if self.comm is None else self.comm.allreduce(counts)

    def joined(self, rows: NDArray[Any]) -> NDArray[Any]:
        """From [member, site, ...] of each slab, that of them all."""
        return rows if self.comm is None else np.concatenate(self.everyone(rows), 1)
