"""Reading and assigning a simulation's state from the host, in id order."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import accel

from . import _checks
from ._stepper import Stepper
from ._substances import MOST


def volume(diameters: NDArray[Any]) -> NDArray[np.float64]:
    with np.errstate(all="ignore"):
        return math.pi / 6 * diameters.astype(np.float64) ** 3


class _Named(Mapping[str, NDArray[Any]]):
    """Arrays on the device, which are read as copies and can be assigned."""

    def __init__(self, names: Sequence[str], read: Callable[[str], Any], write: Callable[[str, Any], None]) -> None:
        self._names, self._read, self._write = names, read, write

    def _known(self, name: str) -> str:
        if name not in self._names:
            raise KeyError(f"{name!r} has not been added; there are {list(self._names)}")
        return name

    def __getitem__(self, name: str) -> Any:
        return self._read(self._known(name))

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        self._write(self._known(name), values)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class Columns:
    # Slots make an error of assigning to a misspelt column, or to a setting such as dt.
    __slots__ = ("__weakref__", "_awaited", "_labels", "_model", "_population", "_stepper", "_type_names")

    def __init__(self, stepper: Stepper) -> None:
        self._population, self._stepper = stepper.population, stepper
        # From a file: the first cells' own ids, and what the types are called.
        self._labels: NDArray[np.int64] | None = None
        self._type_names: tuple[str, ...] = ()
        # The names of the kernels that a checkpoint was made with.
        self._awaited: list[str] = []
        self._model: str | None = None

    def _checked(self, values: Any, name: str, shape: tuple[int, ...] = (), dtype: Any = None) -> NDArray[Any]:
        ids = self.ids if self._labels is not None or self._population.has_gaps else None
        return _checks.column(values, name, (len(self), *shape), self.dtype if dtype is None else dtype, ids)

    def __len__(self) -> int:
        return self._population.total

    @property
    def steps(self) -> int:
        """The number of steps taken."""
        return self._stepper.steps

    @property
    def time(self) -> float:
        """`steps` times `dt`."""
        return self.steps * self._population.settings.dt

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32 or float64, which all positions, sizes and forces have."""
        return np.dtype(self._population.settings.dtype)

    @property
    def backend(self) -> accel.Backend:
        """The backend that holds the cells."""
        return self._population.backend

    @property
    def ids(self) -> NDArray[np.int64]:
        """0, 1, 2 and so on, unless a file gave others. Daughters count on from the highest that any cell has had."""
        return self._labelled(self._population.living())

    def _labelled(self, ids: NDArray[np.int64]) -> NDArray[np.int64]:
        """From the ids that kernels see to those that files have."""
        if self._labels is None or not len(self._labels):
            return ids
        known = np.minimum(ids, len(self._labels) - 1)
        return np.asarray(self._labels[known] + (ids - known))

    @property
    def type_names(self) -> tuple[str, ...]:
        """What a file called the types 0, 1, 2 and so on. Empty if it gave numbers."""
        return self._type_names

    def _type_name(self, type: int) -> str:
        if 0 <= type < len(self._type_names):
            return self._type_names[type]
        # A rule may give cells a type that their table did not name, and a table cannot mix names and numbers.
        name = f"type {type}" if self._type_names else str(type)
        while name in self._type_names:
            name += "+"
        return name

    @property
    def positions(self) -> NDArray[Any]:
        """The cells' centres, N by 3."""
        return self._population.read("sphere")[:, :3].copy()

    @positions.setter
    def positions(self, values: ArrayLike) -> None:
        self._population.write("sphere", np.column_stack([self._checked(values, "position", (3,)), self.diameters]))
        self._stepper.may_be_outside = True

    @property
    def diameters(self) -> NDArray[Any]:
        """Assigning keeps each cell's density, so its mass follows."""
        return self._population.read("sphere")[:, 3].copy()

    @diameters.setter
    def diameters(self, values: ArrayLike) -> None:
        spheres, sizes = self._population.read("sphere"), self._checked(values, "diameter")
        self.mass = self.mass * (volume(sizes) / volume(spheres[:, 3]))
        spheres[:, 3] = sizes
        self._population.write("sphere", spheres)

    @property
    def mass(self) -> NDArray[Any]:
        """Each cell's mass."""
        return self._population.read("mass")

    @mass.setter
    def mass(self, values: ArrayLike) -> None:
        self._population.write("mass", self._checked(values, "mass"))

    @property
    def adherence(self) -> NDArray[Any]:
        """The force that must be exceeded before forces move a cell."""
        return self._population.read("adherence")

    @adherence.setter
    def adherence(self, values: ArrayLike) -> None:
        self._population.write("adherence", self._checked(values, "adherence"))

    @property
    def types(self) -> NDArray[Any]:
        """Each cell's type, as an int32."""
        return self._population.read("type")

    @types.setter
    def types(self, values: ArrayLike) -> None:
        self._population.write("type", self._checked(values, "type", dtype=np.int32))

    @property
    def tractor(self) -> NDArray[Any]:
        """The velocity that each cell gives itself in the next step, which then sets it to zero."""
        if "tractor" not in self._population.columns:
            return np.zeros((len(self), 3), self.dtype)
        return self._population.read("tractor")

    @tractor.setter
    def tractor(self, values: ArrayLike) -> None:
        checked = self._checked(values, "tractor", (3,))
        self._add_column("tractor", self.dtype, (3,))
        self._population.write("tractor", checked)

    def _add_column(self, name: str, dtype: Any, shape: tuple[int, ...]) -> None:
        if name not in self._population.columns:
            self._population.add_column(name, dtype, shape)
            self._stepper.forget()

    @property
    def fields(self) -> _Named:
        """The columns from `add_field`, by name."""

        def write(name: str, values: Any) -> None:
            column = self._population.columns[name]
            self._population.write(name, self._checked(values, name, column.shape[1:], column.dtype))

        return _Named(self._population.fields, self._population.read, write)

    @property
    def substances(self) -> _Named:
        """The voxels of each substance, indexed [x, y, z], by name."""
        volumes = self._stepper.volumes

        def write(name: str, values: Any) -> None:
            given, target = _checks.array(values, f"values of {name}"), volumes[name].substance._values
            if given.shape not in (target.shape, ()) or not ((given >= 0) & (given <= self.dtype.type(MOST))).all():
                raise accel.InputError(f"{name} takes values from 0 to {MOST:g}, in the shape {target.shape}")
            target[...] = np.broadcast_to(given.astype(self.dtype), target.shape)

        return _Named(list(volumes), lambda name: volumes[name].substance._values.to_numpy(), write)
