"""The cells' columns on the device."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array, primitives, xp

from .._memory import require_room
from . import _checks, _death, _grid
from ._cells import Cells, named
from ._settings import Settings

# What each cell has: a dtype, and the shape of its value.
Kinds = dict[str, tuple[Any, tuple[int, ...]]]

_OWN = ("type", "mass", "adherence", "tractor")
# Some devices compile anew for each shape, so all small populations share this capacity.
_LEAST_CAPACITY = 256


class Population:
    """Each column exists twice. A step sorts `columns` into `sorted`, and the mechanics write them back.

    There are `total` cells, of which `size` are here. Their ids are below `next_id`, with a gap for each that was
    removed. The tractor takes no room until it is used.
    """

    comm: Any = None

    def __init__(self, size: int, settings: Settings, backend: accel.Backend) -> None:
        self.size, self.settings, self.backend = _checks.population(size), settings, backend
        self.total = self.next_id = size
        self._places = self.zeros(0, xp.int32)
        self._kinds: Kinds = {"type": (xp.int32, ()), "mass": (settings.dtype, ()), "adherence": (settings.dtype, ())}
        self.clock = self.zeros(1, xp.uint32)
        self._allocate(max(size, _LEAST_CAPACITY))
        self.ids[:size] = np.arange(size, dtype=np.int32)

    def zeros(self, shape: Any, dtype: Any) -> Array:
        return xp.zeros(shape, dtype=np.dtype(dtype), device=self.backend)

    def _require_room(self, capacity: int, kinds: Kinds) -> None:
        columns = [capacity * np.dtype(dtype).itemsize * math.prod(shape) for dtype, shape in kinds.values()]
        sorter = _grid.sizes(capacity, self.settings.dtype)
        require_room(self.backend, f"Room for {capacity:,} cells", [*sorter, *sorter[:2], *columns, *columns])

    def _allocate(self, capacity: int) -> None:
        self._require_room(capacity, self._kinds)
        # All is allocated before anything is replaced, so that running out of memory loses no cell.
        spheres, ids = self.zeros(4 * capacity, self.settings.dtype), self.zeros(capacity, xp.int32)
        sorter = _grid.Sorter(capacity, self.settings.dtype, self.settings.torus, self.backend)
        self.columns, self.sorted = (
            {name: self.zeros((capacity, *shape), dtype) for name, (dtype, shape) in self._kinds.items()}
            for _ in range(2)
        )
        self.spheres, self.ids, self.sorter, self.capacity = spheres, ids, sorter, capacity

    def reserve(self, size: int) -> None:
        """Capacity grows by half at least, so that shapes seldom change."""
        if _checks.population(size) > self.capacity:
            old = self.spheres, self.ids, *self.columns.values()
            self._allocate(min(max(size, self.capacity * 3 // 2), _checks.MAX_CELLS))
            for source, target in zip(old, (self.spheres, self.ids, *self.columns.values()), strict=True):
                target[: len(source)] = source

    def add_column(self, name: str, dtype: Any, shape: tuple[int, ...]) -> None:
        if name not in self.columns:
            kinds = {**self._kinds, name: (dtype, shape)}
            self._require_room(self.capacity, kinds)
            self.columns[name], self.sorted[name] = (self.zeros((self.capacity, *shape), dtype) for _ in range(2))
            self._kinds = kinds

    @property
    def fields(self) -> list[str]:
        return [name for name in self.columns if name not in _OWN]

    def _array(self, name: str) -> Array:
        return xp.reshape(self.spheres, (-1, 4)) if name == "sphere" else self.columns[name]

    @property
    def has_gaps(self) -> bool:
        return self.total != self.next_id

    def own_ids(self) -> NDArray[Any]:
        """The ids of the cells that this rank holds, by row."""
        return self.ids.to_numpy()[: self.size]

    def living(self) -> NDArray[np.int64]:
        """The ids of all cells, in order."""
        return np.sort(self._all_ids()).astype(np.int64) if self.has_gaps else np.arange(self.total, dtype=np.int64)

    def _all_ids(self) -> NDArray[Any]:
        return self.own_ids()

    def _order(self) -> NDArray[Any]:
        """Each row's place among all cells in id order."""
        return np.searchsorted(self.living(), self.own_ids()) if self.has_gaps else self.own_ids()

    def renumber(self, ids: NDArray[Any], next_id: int) -> None:
        """Give the cell whose id is k the id `ids[k]`. `ids` must rise, so that the cells keep their order."""
        if self.size:
            self.ids[: self.size] = ids[self.own_ids()].astype(np.int32)
        self.next_id = next_id

    def tables(self) -> tuple[Array, ...]:
        return self._array("sphere"), self.ids, *self.columns.values()

    def row_flags(self) -> Array:
        """An array for a kernel to mark the rows that `pack` is to take. It is one longer than the columns."""
        if len(self._places) != self.capacity + 1:
            self._places = self.zeros(self.capacity + 1, xp.int32)
        return self._places

    def pack(self) -> tuple[int, tuple[Array, ...]]:
        """Copy the marked rows, in order, into the idle sorted columns. Gives their number, and those columns."""
        near = self.sorter.neighbours
        primitives.exclusive_scan(self._places, out=self._places)
        packed = xp.reshape(near._points, (-1, 4))[: self.capacity], near.order, *self.sorted.values()
        _death.pack.over(self.capacity)(self._places, self.tables(), packed)
        return int(self._places[-1]), packed

    def keep(self, size: int, packed: tuple[Array, ...]) -> None:
        """Go on with only the rows that `pack` gave."""
        for target, source in zip(self.tables(), packed, strict=True):
            target[...] = source
        self.size = size

    def drop(self, removed: Array) -> int:
        """Take out the rows that are flagged, and say how many those were. `total` is left to the caller."""
        before, flags = self.size, self.row_flags()
        _death.mark_survivors.over(len(flags))(removed, self.size, flags)
        self.keep(*self.pack())
        return before - self.size

    def read(self, name: str) -> NDArray[Any]:
        """A column, or "sphere", in id order."""
        rows = self._array(name).to_numpy()[: self.size]
        values = np.empty_like(rows)
        values[self._order()] = rows
        return values

    def write(self, name: str, values: NDArray[Any]) -> None:
        self._array(name)[: self.size] = values[self._order()]

    def record(
        self, *, in_box_order: bool = False, substances: Any = None, requests: Any = None, purpose: int = 0
    ) -> Cells:
        settings, near = self.settings, self.sorter.neighbours
        columns = self.sorted if in_box_order else self.columns
        return Cells(
            size=self.size,
            id=near.order if in_box_order else self.ids,
            type=columns["type"],
            mass=columns["mass"],
            adherence=columns["adherence"],
            tractor=columns.get("tractor"),
            fields=named({name: columns[name] for name in self.fields}),
            substances=substances,
            dt=settings.dt,
            additional_radius=settings.additional_radius,
            repulsion=settings.repulsion,
            attraction=settings.attraction,
            _spheres=near._points if in_box_order else self.spheres,
            _clock=self.clock,
            _seed=settings.seed,
            _purpose=purpose,
            _requests=requests,
        )

    @property
    def may_crowd(self) -> bool:
        return self.sorter.most_in_a_box(self.size) < self.size

    def count(self, radius: tuple[float, float]) -> None:
        self.sorter.count(self.spheres, self.ids, self.size, radius, self.sorter.most_in_a_box(self.size))

    def place(self, fullest: int) -> None:
        columns, targets = list(self.columns.values()), list(self.sorted.values())
        self.sorter.place(self.spheres, self.ids, self.size, fullest, columns, targets)
