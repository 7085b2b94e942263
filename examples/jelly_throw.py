"""Finds the velocity that bounces a jelly onto a target, with a PyTorch optimiser through the simulation of mpm.py."""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import accel
from accel import Array, xp

# Python finds mpm.py by itself only if this file is run as a script.
sys.path.append(str(Path(__file__).parent))
from mpm import Particles, step

CELLS, DT, TARGET = 16, 1e-3, (0.7, 0.35, 0.5)


def jelly(velocity: Array) -> Particles:
    cube = np.mgrid[:6, :6, :6].reshape(3, -1).T / 32 + (0.2, 0.3, 0.42)
    fields = cube, np.zeros((len(cube), 3, 3)), np.tile(np.eye(3), (len(cube), 1, 1)), np.zeros(len(cube))
    x, C, F, packing = (accel.asarray(each, xp.float32) for each in fields)
    return Particles(x, xp.zeros_like(x) + velocity, C, F, packing)


def flight(velocity: Array, steps: int) -> Array:
    """Where the particles are at the start, and after each of five equal times."""
    particles, grid = jelly(velocity), xp.zeros((CELLS, CELLS, CELLS, 4), dtype=xp.float32)
    frames = [xp.asarray(particles.x, copy=True)]
    for _ in range(5):
        for _ in range(steps // 5):
            step(particles, grid, DT)
        frames.append(xp.asarray(particles.x, copy=True))
    stacked: Array = xp.stack(frames)
    return stacked


def aim(steps: int, iterations: int) -> tuple[Any, list[Any]]:
    """The velocity of the last try, and the flight of each."""
    import torch

    velocity, simulate, flights = torch.tensor([0.3, -1.0, 0.0], requires_grad=True), accel.differentiable(flight), []
    optimiser = torch.optim.Rprop([velocity], lr=0.2, step_sizes=(1e-4, 0.4))
    for _ in range(iterations):
        optimiser.zero_grad()
        frames = simulate(velocity, steps)
        (frames[-1].mean(dim=0) - torch.tensor(TARGET)).square().sum().backward()
        tried = velocity.detach().numpy().copy()
        optimiser.step()
        flights.append(frames.detach().numpy())
    return tried, flights


def plot(path: str, first: Any, last: Any) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 2.8), layout="constrained")
    both = figure.subplots(1, 2, subplot_kw={"xlim": (0.1, 0.9), "ylim": (0.1, 0.6), "aspect": 1})
    for axes, title, frames in zip(both, ("the first try", "the last"), (first, last), strict=True):
        axes.scatter(*frames[..., :2].reshape(-1, 2).T, s=4, c=np.arange(6).repeat(frames.shape[1]), cmap="plasma_r")
        axes.plot(*TARGET[:2], "k+", markersize=20)
        axes.set(title=title)
    figure.savefig(path)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--iterations", type=int, default=16)
    parser.add_argument("--plot", metavar="FILE", help="draw the first flight and the last")
    accel.add_backend_argument(parser)
    options = parser.parse_args(arguments)
    if not find_spec("torch"):
        sys.exit("The optimiser needs torch: run `pip install torch`")
    if options.plot and not find_spec("matplotlib"):
        sys.exit("--plot needs matplotlib, of accel's extra 'plots': run `pip install matplotlib`")
    velocity, flights = aim(options.steps, options.iterations)
    print(f"velocity {velocity.round(2)}, which misses by {np.linalg.norm(flights[-1][-1].mean(axis=0) - TARGET):.3f}")
    if options.plot:
        plot(options.plot, flights[0], flights[-1])


if __name__ == "__main__":
    main()
