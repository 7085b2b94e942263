"""Forces, displacement and bounds."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import accel
from accel import Array, Const

from ._cells import COINCIDENCE, Cells
from ._neighbours import FAULT, LIVE, Neighbours, Part, wrapped
from ._sorting import copy_row

BOUNDS = ("open", "closed", "torus")
_CLOSED, _TORUS = 1, 2
# What `bad` holds, unless it is the lowest id whose force or motion was not finite.
ALL_WELL, GRID_FAULT = 2**31 - 1, 2**31 - 2


class Walls(NamedTuple):
    """`kind` is a place in BOUNDS, and `top` is where a closed wall puts a cell that reaches `hi`."""

    kind: int
    lo: float
    hi: float
    top: float

    @accel.function
    def confined(self, x: Any) -> Any:
        if self.kind == _CLOSED:
            return self.lo if x < self.lo else self.top if x >= self.hi else x
        return wrapped(x, self.lo, self.hi) if self.kind == _TORUS else x

    @accel.function
    def confine(self, spheres: Array, i: int) -> None:
        x, y, z, diameter = accel.load(spheres, 4 * i, 4)
        accel.store(spheres, 4 * i, accel.vec(self.confined(x), self.confined(y), self.confined(z), diameter))


class Timekeeper(NamedTuple):
    clock: Array
    grid: Array
    bad: Array

    @accel.function
    def tick(self) -> None:
        """Count a step. A fault of the grid is copied into `bad`, so that the host has only one word to read."""
        self.clock[0] += 1
        if self.grid[FAULT]:
            self.bad[0] = min(self.bad[0], GRID_FAULT)


@accel.function
def sphere_force(cells: Cells, i: int, j: int, distance: float) -> Any:
    """BioDynaMo's force between two spheres. Positive is apart, and a small overlap attracts."""
    own = cells.diameter(i) / 2 + cells.additional_radius
    other = cells.diameter(j) / 2 + cells.additional_radius
    overlap = own + other - distance
    if overlap <= 0:
        return 0
    return cells.repulsion * overlap - cells.attraction * math.sqrt(overlap * own * other / (own + other))


@accel.function
def _pair_force(context: Any, i: int, j: int, gap: Any) -> Any:
    cells, law = context
    distance = gap.norm()
    if distance >= 1e-8:
        return gap * gap[0].dtype.type(law(cells, i, j, distance) / distance)
    own, other = cells.id[i], cells.id[j]
    draws = cells._draws(COINCIDENCE | accel.uint32(max(own, other)), min(own, other))
    return (6 * draws - 3) * (1 if own < other else -1)


@accel.kernel
def add_forces(old: Cells, near: Neighbours, law: Const[Any], part: Part, forces: Array) -> None:
    i = part.first + accel.global_id(0)
    accel.store(forces, (i, 0), near._sum(i, _pair_force, accel.load(forces, (i, 0), 3), (old, law), part))


@accel.kernel(unchecked=True)
def move(
    old: Cells,
    near: Neighbours,
    law: Const[Any],
    crowd: Array,
    forces: Any,
    limit: float,
    walls: Walls,
    new: Cells,
    bad: Array,
) -> None:
    """`old` is in box order. Writing every column back keeps each array in one role, so a step can be recorded.

    If there is a crowd (see Sorter), this does nothing unless it is given the `forces` from `add_forces`.
    """
    i = accel.global_id(0)
    if (i >= near._boxes.whole[LIVE]) | (forces is None and crowd[0] != 0):
        return
    zero = accel.vec(old._spheres.dtype.type(0) for _ in range(3))
    force = near.sum(i, _pair_force, zero, (old, law)) if forces is None else accel.load(forces, (i, 0), 3)
    shift = zero
    if old.tractor is not None:
        shift = old.dt * accel.load(old.tractor, (i, 0), 3)
        accel.store(new.tractor, (i, 0), zero)
    strength, mobility = force.norm(), old.dt / old.mass[i]
    if strength > old.adherence[i]:
        shift += force * mobility
        if strength * mobility > limit and shift.norm() > 0:
            shift *= limit / shift.norm()
    position = old.position(i) + shift
    if not (math.isfinite(strength) and math.isfinite(sum(position)) and 0 < old.mass[i] < math.inf):
        accel.atomic_min(bad, 0, old.id[i])
    accel.store(new._spheres, 4 * i, accel.vec(*[walls.confined(x) for x in position], old.diameter(i)))
    new.id[i] = old.id[i]
    for source, target in zip(old._inherited(), new._inherited(), strict=True):
        copy_row(source, i, target, i)


@accel.kernel
def confine(spheres: Array, size: int, walls: Walls) -> None:
    i = accel.global_id(0)
    if i < size:
        walls.confine(spheres, i)


@accel.kernel
def tick(timekeeper: Timekeeper, crowd: Any) -> None:
    """Count a step, unless `crowd` is given and says that a crowd kept the cells from moving."""
    if crowd is None or crowd[0] == 0:
        timekeeper.tick()
