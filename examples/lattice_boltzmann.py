"""Two-dimensional flow by the lattice Boltzmann method (D2Q9, BGK): along a channel, or past a cylinder.

Everything is in lattice units: a cell is 1 wide and a step lasts 1. The picture needs Pillow.
"""

from __future__ import annotations

import argparse
import sys
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array, xp

# The nine velocities (x, y), their weights, and the index of each one's reverse.
VELOCITIES = ((0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1))
WEIGHTS = (4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36)
OPPOSITE = (0, 3, 4, 1, 2, 7, 8, 5, 6)


class Flow(NamedTuple):
    """The fluid and what drives it. New values do not compile the kernel again."""

    # Sets the viscosity, which is (relaxation_time - 1/2) / 3.
    relaxation_time: float
    # A body force along x.
    force: float = 0.0
    # Unless this is zero, the first column is held at this speed along x.
    inflow: float = 0.0


@accel.function
def project(velocity: Any, x: Any, y: Any) -> Any:
    """The dot product with a lattice velocity. Zero terms are left out here, as a compiler must keep `0 * x`."""
    cx, cy = velocity
    return cx * x + cy * y if cx and cy else cx * x if cx else cy * y if cy else 0.0


@accel.function
def equilibrium(excess: Any, ux: Any, uy: Any) -> Any:
    """The populations of a fluid of density 1 + excess, less those of the fluid at rest."""
    along = accel.vec(project(c, ux, uy) for c in VELOCITIES)
    motion = along * (3 + 4.5 * along) - 1.5 * (ux * ux + uy * uy)
    return accel.vec(WEIGHTS) * (excess + (1 + excess) * motion)


@accel.function
def moments(f: Any) -> Any:
    """The excess density and the momentum."""
    return sum(f), f[1] - f[3] + f[5] - f[6] - f[7] + f[8], f[2] - f[4] + f[5] + f[6] - f[7] - f[8]


@accel.kernel
def stream_and_collide(source: Array, target: Array, walls: Array, flow: Flow) -> None:
    """One step on a periodic lattice. The arrays hold populations less their weights, which saves float32's digits."""
    y, x = accel.global_id()
    height, width = walls.shape
    # Where a population comes from, for a velocity of 0, 1 and -1.
    rows = y, (y if y > 0 else height) - 1, y + 1 if y < height - 1 else 0
    columns = x, (x if x > 0 else width) - 1, x + 1 if x < width - 1 else 0
    f = accel.vec(source[k, rows[cy], columns[cx]] for k, (cx, cy) in enumerate(VELOCITIES))
    blocked = walls[y, x]
    if blocked:
        f = accel.vec(source[OPPOSITE[k], y, x] if k and blocked >> (k - 1) & 1 else f[k] for k in range(9))

    excess, jx, jy = moments(f)
    volume = 1 / (1 + excess)
    ux, uy = (jx + flow.force * flow.relaxation_time) * volume, jy * volume
    rate = 1 / flow.relaxation_time
    if x == 0 and flow.inflow != 0:
        excess, ux, uy, rate = 0.0, flow.inflow, 0.0, 1.0
    target[:, y, x] = f + rate * (equilibrium(excess, ux, uy) - f)


def find_walls(solid: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """A byte for each cell, whose bit k - 1 says that population k bounces back instead of arriving."""
    walls = np.zeros(solid.shape, np.uint8)
    for bit, (cx, cy) in enumerate(VELOCITIES[1:]):
        walls |= (solid | np.roll(solid, (cy, cx), (0, 1))).view(np.uint8) << bit
    return walls


class Lattice:
    """A fluid round the cells where `solid` is true. It starts at the inflow's speed, and stays on the device."""

    def __init__(self, solid: NDArray[np.bool_], flow: Flow, dtype: Any = accel.float32) -> None:
        self.solid, self.flow = solid, flow
        self.walls = accel.asarray(find_walls(solid))
        self.populations = xp.empty((9, *solid.shape), dtype=dtype)
        self.spare = xp.empty_like(self.populations)
        for k, value in enumerate(equilibrium(0.0, flow.inflow, 0.0)):
            self.populations[k] = value

    def advance(self, steps: int) -> None:
        # Groups that lie along a row read the longest runs of memory.
        row = 1, min(256, self.walls.backend.device.max_group_size)
        step = stream_and_collide.over(self.solid.shape, group=row if self.solid.shape[1] >= 1024 else None)
        for _ in range(steps):
            step(self.populations, self.spare, self.walls, self.flow)
            self.populations, self.spare = self.spare, self.populations

    def velocity(self) -> NDArray[Any]:
        """The x and y components, with the shape (2, height, width)."""
        excess, jx, jy = moments(self.populations.to_numpy())
        # The populations have had a whole step's push, and the fluid's velocity is that of half a step.
        return np.where(self.solid, 0, np.stack([jx - self.flow.force / 2, jy]) / (1 + excess))


def channel(width: int = 16, dtype: Any = accel.float32) -> tuple[NDArray[Any], NDArray[Any]]:
    """The steady speed across a channel that is `width` cells wide, and the parabola that theory gives."""
    relaxation_time, peak = 0.9, 0.05
    viscosity = (relaxation_time - 0.5) / 3
    solid = np.zeros((width + 2, 4), bool)
    solid[[0, -1]] = True
    lattice = Lattice(solid, Flow(relaxation_time, force=8 * viscosity * peak / width**2), dtype)
    # Eight lifetimes of the slowest transient.
    lattice.advance(round(8 * width**2 / (np.pi**2 * viscosity)))
    # A wall lies halfway between a solid cell and a fluid one.
    y = (np.arange(width) + 0.5) / width
    return lattice.velocity()[0, 1:-1, 0], 4 * peak * y * (1 - y)


def cylinder(height: int = 96, reynolds: float = 100.0) -> Lattice:
    """A stream that meets a cylinder."""
    diameter, speed = height / 6, 0.1
    y, x = np.ogrid[:height, : 3 * height]
    # Off the lattice's lines of symmetry, so that the wake starts to swing sooner.
    solid = np.hypot(x - 0.6 * height, y - height / 2 - 0.3) < diameter / 2
    return Lattice(solid, Flow(0.5 + 3 * speed * diameter / reynolds, inflow=speed))


def draw_vorticity(lattice: Lattice, path: str) -> None:
    """Red and blue turn opposite ways, and obstacles are grey."""
    from PIL import Image

    ux, uy = lattice.velocity()
    vorticity = np.gradient(uy, axis=1) - np.gradient(ux, axis=0)
    strength = np.clip(vorticity / np.quantile(abs(vorticity), 0.98), -1, 1)
    colours = 1 - np.stack([np.maximum(-strength, 0), 0.8 * abs(strength), np.maximum(strength, 0)], axis=-1)
    colours[lattice.solid] = 0.3
    Image.fromarray((255 * colours[::-1]).astype(np.uint8)).save(path)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", choices=("channel", "cylinder"), default="channel")
    parser.add_argument("--height", type=int, help="cells across the flow (default: 16, or 96 for the cylinder)")
    parser.add_argument("--steps", type=int, default=8000, help="for the cylinder (default: %(default)s)")
    parser.add_argument("--plot", "--output", default="cylinder.png", metavar="FILE", help="(default: %(default)s)")
    accel.add_backend_argument(parser)
    options = parser.parse_args(arguments)
    if options.case == "channel":
        speed, parabola = channel(options.height or 16)
        print(f"The speed is within {abs(speed / parabola - 1).max():.2%} of the parabola in every cell.")
    elif not find_spec("PIL"):
        sys.exit("The cylinder's picture needs pillow, of accel's extra 'images': run `pip install pillow`")
    else:
        lattice = cylinder(options.height or 96)
        lattice.advance(options.steps)
        draw_vorticity(lattice, options.plot)
        print(f"Wrote the vorticity after {options.steps} steps to {options.plot}.")


if __name__ == "__main__":
    main()
