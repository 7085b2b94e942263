"""A Lennard-Jones crystal melts in a periodic box, and keeps its energy. The units are sigma and epsilon."""

import argparse
import math
import sys
from importlib.util import find_spec
from typing import Any

import numpy as np

import accel
from accel import Array, xp
from accel.spatial import PointGrid

CUTOFF, DT = 2.5, 0.004
# The potential is raised by this, so that it has no step at the cutoff.
SHIFT = 4 * (CUTOFF**-6 - CUTOFF**-12)


@accel.kernel
def find_forces(grid: PointGrid, x: Array, forces: Array, potential: Array) -> None:
    i = grid.order[accel.global_id(0)]
    force, energy = accel.vec(0.0, 0.0, 0.0), 0.0
    for j, gap in grid.near(x[i]):
        if j != i:
            inverse = 1 / gap.dot(gap)
            sixth = inverse**3
            force += gap * (24 * inverse * sixth * (1 - 2 * sixth))
            energy += 4 * sixth * (sixth - 1) + SHIFT
    forces[i], potential[i] = force, energy / 2


@accel.kernel
def push(x: Array, rate: Array, dt: float) -> None:
    i = accel.global_id(0)
    x[i] += dt * rate[i]


@accel.kernel
def count_pairs(grid: PointGrid, x: Array, counts: Array) -> None:
    i = grid.order[accel.global_id(0)]
    for j, gap in grid.near(x[i]):
        if j != i:
            accel.atomic_add(counts, min(int(gap.norm() / grid.radius * len(counts)), len(counts) - 1), 1)


class Fluid:
    """`4 * cells**3` atoms of unit mass, which start on a face-centred cubic lattice."""

    def __init__(self, cells: int, density: float = 0.8442, temperature: float = 1.44) -> None:
        sites = np.argwhere(np.indices((2 * cells,) * 3).sum(axis=0) % 2 == 0)
        self.count, self.box = len(sites), (len(sites) / density) ** (1 / 3)
        velocities = np.random.default_rng(0).normal(size=sites.shape)
        velocities -= velocities.mean(axis=0)
        self.v = accel.asarray(velocities * math.sqrt(temperature / velocities.var()), xp.float32)
        self.x = accel.asarray(sites * self.box / (2 * cells), xp.float32)
        self.forces, self.potential = xp.empty_like(self.x), xp.empty_like(self.x[:, 0])
        self.grid = PointGrid(self.x, CUTOFF, self.box)
        find_forces.over(self.count)(self.grid, self.x, self.forces, self.potential)
        self.advance = accel.record(self._step).replay

    def _step(self) -> None:
        """Velocity Verlet. Atoms may leave the box, since the grid wraps them."""
        push.over(self.count)(self.v, self.forces, DT / 2)
        push.over(self.count)(self.x, self.v, DT)
        self.grid.rebuild()
        find_forces.over(self.count)(self.grid, self.x, self.forces, self.potential)
        push.over(self.count)(self.v, self.forces, DT / 2)

    def energies(self) -> tuple[float, float]:
        """The kinetic and the potential one, of an average atom."""
        return float(xp.sum(self.v**2)) / 2 / self.count, float(xp.mean(self.potential))

    def radial_distribution(self, bins: int = 80) -> tuple[Any, Any]:
        """Distances, and the density there as a multiple of the mean."""
        edges, counts = np.linspace(0, min(4, self.box / 2), bins + 1), xp.zeros(bins, dtype=xp.int32)
        count_pairs.over(self.count)(PointGrid(self.x, edges[-1], self.box), self.x, counts)
        shells = np.diff(4 / 3 * math.pi * edges**3)
        return (edges[1:] + edges[:-1]) / 2, counts.to_numpy() / shells * self.box**3 / self.count**2


def plot(path: str, times: Any, energies: Any, fluid: Fluid) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(times, np.column_stack([energies, energies.sum(axis=1)]), label=["kinetic", "potential", "total"])
    left.set(xlabel="time", ylabel="energy of an atom", title=f"{fluid.count:,} atoms melt")
    left.legend()
    right.plot(*fluid.radial_distribution())
    right.set(xlabel="distance", ylabel="g(r)", title="The liquid's shells")
    figure.savefig(path, dpi=110)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=8, help="unit cells along an edge of the box")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--plot", metavar="FILE", help="draw the energies and the radial distribution")
    accel.add_backend_argument(parser)
    options = parser.parse_args(arguments)
    if options.plot and not find_spec("matplotlib"):
        sys.exit("--plot needs matplotlib, of accel's extra 'plots': run `pip install matplotlib`")
    if options.cells < 3 or options.steps < 0:
        # In a narrower box, an atom would be within the cutoff of two images of another.
        parser.error("--cells must be at least 3, and --steps at least 0")
    fluid, marks = Fluid(options.cells), [*range(0, options.steps, 5), options.steps]
    history = []
    for steps in np.diff(marks, prepend=0):
        fluid.advance(steps)
        history.append(fluid.energies())
    energies = np.array(history)
    total = energies.sum(axis=1)
    print(f"the energy of an atom is {total[0]:.4f}, and changed by at most {abs(total - total[0]).max():.5f}")
    if options.plot:
        plot(options.plot, DT * np.array(marks), energies, fluid)


if __name__ == "__main__":
    main()
