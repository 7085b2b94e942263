"""Substances: diffusion, decay, secretion, uptake and chemotaxis."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple

import accel
from accel import Array

from ._cells import Cells
from ._division import is_of

EDGES = ("no-flux", "periodic", "open", "dirichlet")
_PERIODIC, _OPEN, _DIRICHLET = 1, 2, 3
MOST = 1e15


@dataclasses.dataclass(frozen=True)
class Substance:
    """A cube of voxels, indexed [x, y, z]. Secretions wait in `_added`, so that all cells read the same values."""

    _values: Array
    _added: Any
    _lo: float
    _spacing: float

    @accel.function
    def _voxel(self, position: Any) -> Any:
        scaled = (position - self._lo) / self._spacing
        return tuple(accel.int32(min(x, len(self._values) - 1)) if x > 0 else 0 for x in scaled)

    @accel.function
    def value(self, position: Any) -> Any:
        """What the voxel at this position held when the step began."""
        return self._values[self._voxel(position)]

    @accel.function
    def _slope(self, voxel: Any, axis: accel.Const[int]) -> Any:
        below, above = max(voxel[axis] - 1, 0), min(voxel[axis] + 1, len(self._values) - 1)
        rise = self._values[_moved(voxel, axis, above)] - self._values[_moved(voxel, axis, below)]
        return rise / (rise.dtype.type(max(above - below, 1)) * self._spacing)

    @accel.function
    def gradient(self, position: Any) -> Any:
        """The gradient there, by central differences, as a vector."""
        voxel = self._voxel(position)
        return accel.vec(self._slope(voxel, axis) for axis in range(3))

    @accel.function
    def secrete(self, position: Any, quantity: float) -> None:
        """Add to the voxel at this position, once the step's kernels have run. A negative quantity takes it up."""
        accel.atomic_add(self._added, self._voxel(position), quantity)


class Diffusion(NamedTuple):
    """`kept` is 1 - mu dt, `spread` is D dt / h², and `edges` is a place in EDGES."""

    kept: float
    spread: float
    edges: int
    edge_value: float


@accel.function
def _moved(voxel: Any, axis: accel.Const[int], to: int) -> Any:
    return tuple(to if other == axis else voxel[other] for other in range(3))


@accel.kernel
def take_up(cells: Cells, substance: Substance, type: int, share: float, cleared: Array) -> None:
    """`share` is the part of a voxel that a cell clears in a step. All add the same, so their order cannot matter."""
    i = accel.global_id(0)
    if is_of(cells, i, type):
        accel.atomic_add(cleared, substance._voxel(cells.position(i)), share)


@accel.kernel
def deplete(cleared: Array, values: Array) -> None:
    """The exact solution over a step, so that no crowd of cells takes more than there is."""
    voxel = accel.global_id()
    values[voxel] *= math.exp(-cleared[voxel])
    cleared[voxel] = 0


@accel.kernel
def respond(cells: Cells, secretions: Any, climbs: Any, walls: Any) -> None:
    """Each rule is a substance, a type, and a quantity or a speed. All apply where the cell began.

    No two secretions are of one substance. So all threads add the same quantity to it, and the order of the atomics
    cannot change the sums. With `walls`, the cell is then confined.
    """
    i = accel.global_id(0)
    position = cells.position(i)
    for substance, type, quantity in secretions:
        if is_of(cells, i, type):
            substance.secrete(position, quantity)
    for substance, type, speed in climbs:
        if is_of(cells, i, type):
            gradient = substance.gradient(position)
            length = gradient.norm()
            cells.move(i, speed * (gradient / length if length > 1e-10 else gradient))
    if walls is not None and i < cells.size:
        walls.confine(cells._spheres, i)


@accel.kernel
def absorb(volumes: Any, timekeeper: Any) -> None:
    """The volumes have one resolution. A `timekeeper` ticks here, which saves it a launch of its own."""
    voxel = accel.global_id()
    for substance, _, before in volumes:
        before[voxel] = max(0, min(substance._values[voxel] + substance._added[voxel], MOST))
        substance._added[voxel] = 0
    if timekeeper is not None and voxel == (0, 0, 0):
        timekeeper.tick()


@accel.function
def _diffused(before: Array, rule: Diffusion, voxel: Any) -> Any:
    own, n = before[voxel], len(before)
    # Differences, not a sum less six times the centre: an even field then stays exactly even.
    flow = 0.0
    for axis in accel.unroll(range(3)):
        for offset, across in ((-1, n - 1), (1, 0)):
            place = voxel[axis] + offset
            inside = 0 <= place < n
            other = before[_moved(voxel, axis, place if inside else across)]
            flow += other - own if inside or rule.edges == _PERIODIC else -own if rule.edges == _OPEN else 0
    fixed = rule.edges == _DIRICHLET and (min(voxel) == 0 or max(voxel) == n - 1)
    return rule.edge_value if fixed else own * rule.kept + rule.spread * flow


@accel.kernel
def diffuse(volumes: Any) -> None:
    voxel = accel.global_id()
    for substance, rule, before in volumes:
        substance._values[voxel] = _diffused(before, rule, voxel)
