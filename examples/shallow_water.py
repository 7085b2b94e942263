"""Drops fall into a basin: the shallow-water equations in plain array code, fused into a few kernels."""

from __future__ import annotations

import argparse
import sys
import time
from importlib.util import find_spec
from typing import Any

import accel
from accel import Array, xp

# Lengths count cells, and the still water's depth and gravity are 1, so a wave crosses a cell in a time of 1.
STEP, VISCOSITY = 0.4, 0.02


def accelerate(u: Array, v: Array, h: Array) -> Any:
    """The change in `u`, the speed along the rows, at the inner faces. With transposes it serves for `v` too."""
    padded = xp.concat([u[:1], u, u[-1:]])
    here, left, right = u[:, 1:-1], u[:, :-2], u[:, 2:]
    above, below = padded[:-2, 1:-1], padded[2:, 1:-1]
    across = 0.25 * (v[:-1, :-1] + v[:-1, 1:] + v[1:, :-1] + v[1:, 1:])
    carried = 0.5 * (here * (right - left) + across * (below - above))
    friction = VISCOSITY * (left + right + above + below - 4 * here)
    return STEP * (friction - carried - (h[:, 1:] - h[:, :-1]))


def outflow(u: Array, h: Array) -> Any:
    """The water that leaves each cell along its row. A face carries the depth of the cell upstream."""
    padded = xp.concat([h[:, :1], h, h[:, -1:]], axis=1)
    flux = u * xp.where(u > 0, padded[:, :-1], padded[:, 1:])
    return flux[:, 1:] - flux[:, :-1]


@accel.fuse
def advance(h: Array, u: Array, v: Array, steps: int) -> None:
    """`h` is the depth in each cell, and `u` and `v` are the speeds at its faces. At the walls those stay 0."""
    for _ in range(steps):
        u[:, 1:-1] += accelerate(u, v, h)
        v[1:-1, :] += accelerate(v.T, u.T, h.T).T
        h -= STEP * (outflow(u, h) + outflow(v.T, h.T).T)


@accel.fuse
def drops(size: int) -> Any:
    x = xp.linspace(0, 1, size, dtype=xp.float32)
    places = (0.3, 0.35), (0.7, 0.55), (0.4, 0.8)
    return 1 + sum(0.2 * xp.exp(-((x - a) ** 2 + (x[:, None] - b) ** 2) / 0.015**2) for a, b in places)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--plot", metavar="FILE", help="draw the surface")
    accel.add_backend_argument(parser)
    options = parser.parse_args()
    if options.plot and not find_spec("matplotlib"):
        sys.exit("--plot needs matplotlib, of accel's extra 'plots': run `pip install matplotlib`")
    size = options.size
    h, u, v = drops(size), xp.zeros((size, size + 1), dtype=xp.float32), xp.zeros((size + 1, size), dtype=xp.float32)
    volume, start = float(xp.mean(h)), time.perf_counter()
    advance(h, u, v, options.steps)
    change = float(xp.mean(h)) / volume - 1
    print(f"{options.steps} steps in {time.perf_counter() - start:.2f} s; the volume changed by {change:.1e}")
    if options.plot:
        from matplotlib import image

        surface = h.to_numpy() - 1
        image.imsave(options.plot, surface, cmap="RdBu", vmin=-abs(surface).max(), vmax=abs(surface).max())


if __name__ == "__main__":
    main()
