"""Finds the speed of a wave inside a square from recordings round its edge, by gradients through the simulation."""

import argparse
import sys
from importlib.util import find_spec
from typing import Any

import numpy as np

import accel
from accel import Array, xp

SHOTS, BACKGROUND = 8, 0.5  # The speed is in cells a step.


@accel.kernel
def step(before: Array, u: Array, speed: Array, after: Array) -> None:
    shot, i, j = accel.global_id()
    if 0 < i < u.shape[1] - 1 and 0 < j < u.shape[2] - 1:
        bend = u[shot, i - 1, j] + u[shot, i + 1, j] + u[shot, i, j - 1] + u[shot, i, j + 1] - 4 * u[shot, i, j]
        after[shot, i, j] = 2 * u[shot, i, j] - before[shot, i, j] + speed[i, j] ** 2 * bend


def bump(side: int, x: Any, y: Any, width: float) -> Any:
    rows, columns = np.mgrid[:side, :side] / (side - 1)
    return np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / width**2).astype(np.float32)


def recordings(speed: Array) -> Array:
    """What microphones near the four sides hear of each shot, at every fourth step."""
    side, angles = len(speed), np.linspace(0, 2 * np.pi, SHOTS, endpoint=False)[:, None, None]
    start = bump(side, 0.5 + 0.38 * np.cos(angles), 0.5 + 0.38 * np.sin(angles), 0.05)
    before, u, after = xp.asarray(start), xp.asarray(start), xp.zeros(start.shape, dtype=xp.float32)
    heard = xp.empty((side // 2, 2, SHOTS, 2, side), dtype=xp.float32)
    for moment in heard:
        for _ in range(4):
            step.over(u.shape)(before, u, speed, after)
            before, u, after = u, after, before
        moment[0], moment[1] = u[:, 3 :: side - 7], u.mT[:, 3 :: side - 7]
    return heard


def misfit(speed: Array, observed: Array) -> Array:
    total: Array = xp.sum((recordings(speed) - observed) ** 2)
    return total


def invert(observed: Array, iterations: int) -> Any:
    from scipy.optimize import minimize

    shape = (observed.shape[-1],) * 2

    def objective(flat: Any) -> tuple[float, Any]:
        value, gradient = accel.value_and_grad(misfit)(xp.asarray(flat.reshape(shape), dtype=xp.float32), observed)
        return float(value), gradient.to_numpy().ravel().astype(float)

    start = np.full(shape, BACKGROUND).ravel()
    options = {"bounds": [(0.3, 0.7)] * len(start), "options": {"maxiter": iterations}}
    return minimize(objective, start, jac=True, method="L-BFGS-B", **options).x.reshape(shape)


def hidden(side: int) -> Any:
    return BACKGROUND + 0.08 * bump(side, 0.4, 0.6, 0.13) - 0.08 * bump(side, 0.63, 0.4, 0.1)


def plot(path: str, truth: Any, found: Any) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3), layout="constrained")
    for axes, title, speed in zip(figure.subplots(1, 2), ("hidden", "found"), (truth, found), strict=True):
        picture = axes.imshow(speed, cmap="RdBu_r", vmin=0.42, vmax=0.58, origin="lower")
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(picture, label="speed")
    figure.savefig(path)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=64)
    parser.add_argument("--iterations", type=int, default=30)
    parser.add_argument("--plot", metavar="FILE", help="draw the hidden speed and the one that was found")
    accel.add_backend_argument(parser)
    options = parser.parse_args(arguments)
    if not find_spec("scipy"):
        sys.exit("The optimiser needs scipy: run `pip install scipy`")
    if options.plot and not find_spec("matplotlib"):
        sys.exit("--plot needs matplotlib, of accel's extra 'plots': run `pip install matplotlib`")
    truth = hidden(options.side)
    found = invert(recordings(xp.asarray(truth)), options.iterations)
    print(f"{np.linalg.norm(found - truth) / np.linalg.norm(BACKGROUND - truth):.1%} of the first error is left")
    if options.plot:
        plot(options.plot, truth, found)


if __name__ == "__main__":
    main()
