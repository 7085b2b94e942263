"""What a kernel sees of the cells."""

from __future__ import annotations

import collections
import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import accel
from accel import Array

SMALLEST_VOLUME = 5.2359877e-7
# The upper 32 bits of a random stream's id are its purpose: the index of a user's kernel, or one of these.
DEATH = 1 << 29
_DIVISION = 1 << 30
COINCIDENCE = 1 << 31


@functools.cache
def _record_type(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("Named", names)


def named(values: Mapping[str, Any]) -> Any:
    """A record with these attributes. Equal names give one type, and so one compilation."""
    return _record_type(tuple(values))(*values.values())


class Requests(NamedTuple):
    """What was asked for in this step: a flag for each division, its q, phi and theta by row, and removals by row.

    Flags are by id where ids have no gaps. A scan of them then numbers the daughters in order of their mothers.
    One more flag, the last, says that some cell is removed, so that the host learns of both from one read.
    """

    flags: Array
    details: Array
    removed: Array
    by_id: accel.Const[bool]

    @accel.function
    def place(self, cells: Any, i: int) -> Any:
        return cells.id[i] if self.by_id else i


@dataclasses.dataclass(frozen=True)
class Cells:
    """The cells, as a kernel's first parameter. Their rows change in each step, and those from `size` on are spare.

    `id`, `type`, `mass` and `adherence` are arrays with a number for each row, and `tractor` has three. `fields.NAME`
    is an array from `Simulation.add_field`. `substances.NAME` has the methods `value(position)`, `gradient(position)`
    and `secrete(position, quantity)`. `dt`, `additional_radius`, `repulsion` and `attraction` are the settings.
    """

    size: int
    id: Array
    type: Array
    mass: Array
    adherence: Array
    tractor: Any
    fields: Any
    substances: Any
    dt: float
    additional_radius: float
    repulsion: float
    attraction: float
    # `_spheres` is flat: x, y, z and diameter are one load.
    _spheres: Array
    _clock: Array
    _seed: accel.uint64
    _purpose: int
    _requests: Any

    @accel.function
    def step(self) -> Any:
        """The number of steps that have ended."""
        return self._clock[0]

    @accel.function
    def position(self, i: int) -> Any:
        """The centre of cell `i`, as a vector."""
        x, y, z, _ = accel.load(self._spheres, 4 * i, 4)
        return accel.vec(x, y, z)

    @accel.function
    def diameter(self, i: int) -> Any:
        """The diameter of cell `i`."""
        return accel.load(self._spheres, 4 * i, 4)[3]

    @accel.function
    def volume(self, i: int) -> Any:
        """The volume of cell `i`."""
        return math.pi / 6 * self.diameter(i) ** 3

    @accel.function
    def move(self, i: int, by: Any) -> None:
        """Shift cell `i` by a vector, within the bounds, before the forces act."""
        for axis in accel.unroll(range(3)):
            self._spheres[4 * i + axis] += by[axis]

    @accel.function
    def grow(self, i: int, by: float) -> None:
        """Add to the volume, at the same density."""
        old = self.diameter(i)
        new = math.cbrt(6 / math.pi * max(self.volume(i) + by, SMALLEST_VOLUME))
        self._spheres[4 * i + 3] = new
        self.mass[i] *= (new / old) ** 3

    @accel.function
    def _words(self, purpose: Any, id: Any) -> Any:
        """The first block of a random stream."""
        key = accel.uint32(self._seed), accel.uint32(self._seed >> 32)
        return accel.philox((accel.uint32(0), self._clock[0], accel.uint32(id), accel.uint32(purpose)), key)

    @accel.function
    def _draws(self, purpose: Any, id: Any) -> Any:
        """A stream's first three float32 uniforms, in either dtype. One Philox block is less code than a stream."""
        words = self._words(purpose, id)
        return accel.vec(self._spheres.dtype.type(words[k] >> 8 | 1) * 2.0**-24 for k in range(3))

    @accel.function
    def random(self, i: int) -> Any:
        """The random stream of this cell, step and kernel. Take it once, and draw from it as often as needed."""
        return accel.random.stream(self._seed, accel.int64(self._purpose) << 32 | self.id[i], self._clock[0])

    @accel.function
    def divide(self, i: int, q: Any = None, phi: Any = None, theta: Any = None) -> None:
        """Divide once this step's kernels have run. The ratio of volumes and the angles are random unless given."""
        if i < self.size:
            ratio, turn, height = self._draws(_DIVISION, self.id[i])
            self._requests.flags[self._requests.place(self, i)] = 1
            self._requests.details[4 * i] = 0.9 + 0.2 * ratio if q is None else q
            self._requests.details[4 * i + 1] = math.acos(2 * height - 1) if phi is None else phi
            self._requests.details[4 * i + 2] = math.tau * turn if theta is None else theta

    @accel.function
    def remove(self, i: int) -> None:
        """Take cell `i` away once this step's kernels have run. It does not divide, and its id is not used again."""
        if i < self.size:
            self._requests.removed[i] = 1
            accel.atomic_store(self._requests.flags, len(self._requests.flags) - 1, 1)

    @accel.function
    def _inherited(self) -> Any:
        return self.type, self.mass, self.adherence, *self.fields
