"""Snow falls on jelly in a unit box, by the moving least squares material point method (Hu et al., 2018)."""

import argparse
import sys
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Array, xp

MU, LAMBDA = 400.0, 280.0  # Lamé's constants, at a density of 1


class Particles(NamedTuple):
    x: Array
    v: Array
    C: Array  # the gradient of the velocity
    F: Array  # the elastic part of the deformation gradient
    packing: Array  # of snow, the share of its volume that plastic flow has left; 0 marks jelly


@accel.function
def nearby(x: Any) -> Any:
    """The 27 nodes round a point, with their quadratic B-spline weights and the way to each. All is in cells."""
    corner = xp.astype(x - 0.5, xp.int32)
    f = x - corner
    w = accel.mat([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2])
    for i, j, k in np.ndindex(3, 3, 3):
        yield corner + accel.vec(i, j, k), w[i, 0] * w[j, 1] * w[k, 2], accel.vec(i, j, k) - f


@accel.kernel(float=accel.float32)
def to_grid(particles: Particles, grid: Array, dt: float) -> None:
    (x, v, C, F, packing), p, n, stiffness = particles, accel.global_id(0), len(grid), 0.3
    F[p] += dt * C[p] @ F[p]
    U, stretches, Vh = xp.linalg.svd(F[p])
    if packing[p] > 0:  # Snow gives way beyond a small strain, and hardens as it is packed.
        elastic = xp.clip(stretches, 0.975, 1.0045)
        packing[p] *= xp.prod(stretches) / xp.prod(elastic)
        F[p], stretches, stiffness = U * elastic @ Vh, elastic, xp.clip(xp.exp(10 * (1 - packing[p])), 0.1, 5)
    J = xp.prod(stretches)
    stress = U * (stiffness * (2 * MU * (stretches - 1) * stretches + LAMBDA * J * (J - 1))) @ U.T
    affine, velocity = C[p] / n - 4 * n * dt * stress, v[p].copy()
    for node, weight, gap in nearby(x[p] * n):
        accel.atomic_add(grid, node, weight * xp.concat([velocity + affine @ gap, [1]]))  # momentum and mass


@accel.kernel(float=accel.float32)
def on_grid(grid: Array, dt: float, gravity: float) -> None:
    node = accel.vec(accel.global_id())
    if (mass := grid[node][3]) > 0:
        v = grid[node][:3] / mass - (0, dt * gravity, 0)
        grid[node][:3] = xp.where((node < 3) & (v < 0) | (node > len(grid) - 4) & (v > 0), 0, v)  # walls


@accel.kernel(float=accel.float32)
def to_particles(particles: Particles, grid: Array, dt: float) -> None:
    p, n, v, C = accel.global_id(0), len(grid), xp.zeros(3), xp.zeros((3, 3))
    for node, weight, gap in nearby(particles.x[p] * n):
        share = weight * grid[node][:3]
        v, C = v + share, C + xp.linalg.outer(share, gap)
    particles.x[p], particles.v[p], particles.C[p] = particles.x[p] + dt * v, v, 4 * n * C


def step(particles: Particles, grid: Array, dt: float, gravity: float = 9.8) -> None:
    grid[...] = 0
    to_grid.over(len(particles.x))(particles, grid, dt)
    on_grid.over(grid.shape[:3])(grid, dt, gravity)
    to_particles.over(len(particles.x))(particles, grid, dt)


def blocks(count: int) -> Particles:
    snow = np.arange(count) < count / 2
    x = np.random.default_rng(0).uniform(0.1, 0.35, (count, 3)) + np.where(snow[:, None], (0.35, 0.55, 0), (0.2, 0, 0))
    fields = x, 0 * x, np.zeros((count, 3, 3)), np.tile(np.eye(3), (count, 1, 1)), snow
    return Particles(*(accel.asarray(each, xp.float32) for each in fields))


def plot(path: str, frames: list[Any], is_snow: Any) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 3), layout="tight")
    for axes, x in zip(figure.subplots(1, 4, subplot_kw={"xlim": (0, 1), "ylim": (0, 1)}), frames, strict=True):
        axes.scatter(*x.T[:2], s=1, c=np.where(is_snow, "steelblue", "crimson"))
    figure.savefig(path)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=800, help="between two of the four frames")
    parser.add_argument("--plot", metavar="FILE", help="draw the frames")
    accel.add_backend_argument(parser)
    options = parser.parse_args(arguments)
    if options.plot and not find_spec("matplotlib"):
        sys.exit("--plot needs matplotlib, of accel's extra 'plots': run `pip install matplotlib`")
    particles, grid = blocks(8000), xp.zeros((32, 32, 32, 4), dtype=xp.float32)
    frames, is_snow = [particles.x.to_numpy()], particles.packing.to_numpy() > 0
    for _ in range(3):
        for _ in range(options.steps):
            step(particles, grid, 2e-4)
        frames.append(particles.x.to_numpy())
    print("the snow's mean height in each frame:", *(f"{x[is_snow, 1].mean():.3f}" for x in frames))
    if options.plot:
        plot(options.plot, frames, is_snow)


if __name__ == "__main__":
    main()
