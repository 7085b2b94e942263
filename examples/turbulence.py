"""Decaying turbulence in a periodic square, by a pseudo-spectral method: python examples/turbulence.py --plot out.png

The vorticity w obeys dw/dt + u · grad w = viscosity * laplacian w. Derivatives are products in its spectrum, and the
product with the velocity is taken on the grid. In two dimensions, small vortices merge into ever larger ones.
"""

from __future__ import annotations

import argparse
import math
import sys
from importlib.util import find_spec
from typing import Any

import accel
from accel import Array, xp


class Flow:
    """On a square of side 2π, whose rows run along x. `spectrum` is the `rfftn` of the vorticity."""

    def __init__(self, vorticity: Array, viscosity: float) -> None:
        size, dtype = len(vorticity), vorticity.dtype
        kx, ky = xp.fft.rfftfreq(size, d=1 / size, dtype=dtype), xp.fft.fftfreq(size, d=1 / size, dtype=dtype)[:, None]
        squares = kx**2 + ky**2
        # A product's waves beyond the grid's would fold back. Without the upper third, none lands on one that is kept.
        self.kept = (kx < size / 3) & (abs(ky) < size / 3)
        self.damping = viscosity * squares
        to_stream = 1 / xp.maximum(squares, 1)
        # From the vorticity's spectrum to those of the velocity's two components, and of the gradient's.
        self.operators = 1j * xp.stack(xp.broadcast_arrays(ky * to_stream, -kx * to_stream, kx, ky))
        self.shape, self.spectrum = vorticity.shape, xp.fft.rfftn(vorticity) * self.kept

    def on_grid(self, spectra: Array) -> Array:
        return xp.fft.irfftn(spectra, s=self.shape, axes=(-2, -1))

    def advection(self, spectrum: Array) -> Any:
        u, v, along_x, along_y = self.on_grid(self.operators * spectrum)
        return xp.fft.rfftn(-u * along_x - v * along_y) * self.kept

    def advance(self, duration: float, steps: int) -> None:
        """By Runge and Kutta's method of order four, with the viscous decay as an exact integrating factor."""
        dt, w = duration / steps, self.spectrum
        half, whole = xp.exp(-dt / 2 * self.damping), xp.exp(-dt * self.damping)
        for _ in range(steps):
            a = self.advection(w)
            b = self.advection(half * (w + dt / 2 * a))
            c = self.advection(half * w + dt / 2 * b)
            d = self.advection(whole * w + dt * half * c)
            w = whole * (w + dt / 6 * a) + dt / 3 * half * (b + c) + dt / 6 * d
        self.spectrum = w

    def vorticity(self) -> Array:
        return self.on_grid(self.spectrum)

    def velocity(self) -> Array:
        return self.on_grid(self.operators[:2] * self.spectrum)

    def energy_and_enstrophy(self) -> tuple[float, float]:
        """Without viscosity, both stay as they are."""
        return float(xp.mean(self.velocity() ** 2)), float(xp.mean(self.vorticity() ** 2)) / 2


def random_flow(size: int, viscosity: float, seed: int = 0) -> Flow:
    """Noise in a band of wavelengths round 16 cells, with a mean square speed of 1."""
    flow = Flow(accel.random.default_rng(seed).standard_normal((size, size), xp.float32), viscosity)
    waves = xp.hypot(abs(flow.operators[2]), abs(flow.operators[3])) / (size / 16)
    flow.spectrum = flow.spectrum * waves**3 * xp.exp(-2 * waves**2)
    flow.spectrum = flow.spectrum / math.sqrt(2 * flow.energy_and_enstrophy()[0])
    return flow


def plot(frames: dict[float, Array], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.6 * len(frames), 3.9), layout="constrained")
    for axes, (time, vorticity) in zip(figure.subplots(1, len(frames)), frames.items(), strict=True):
        limit = float(xp.quantile(abs(vorticity), 0.997))
        axes.imshow(vorticity.to_numpy(), cmap="RdBu_r", vmin=-limit, vmax=limit, origin="lower")
        axes.set(title=f"Vorticity at t = {time:g}", xticks=[], yticks=[])
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--time", type=float, default=8.0)
    parser.add_argument("--plot", metavar="FILE", help="draw the vorticity")
    accel.add_backend_argument(parser)
    options = parser.parse_args()
    if options.plot and not find_spec("matplotlib"):
        sys.exit("--plot needs matplotlib, of accel's extra 'plots': run `pip install matplotlib`")
    flow, frames, now = random_flow(options.size, viscosity=36 / options.size**2), {}, 0.0
    for time in (0.0, options.time / 8, options.time):
        while now < time:
            # The fastest fluid crosses under one cell in a step.
            duration, speed = min(0.25, time - now), float(xp.max(abs(flow.velocity())))
            flow.advance(duration, math.ceil(duration * speed * options.size / (0.8 * math.tau)))
            now += duration
        frames[time] = flow.vorticity()
        print("t = {:g}: energy {:.4f}, enstrophy {:.2f}".format(time, *flow.energy_and_enstrophy()))
    if options.plot:
        plot(frames, options.plot)


if __name__ == "__main__":
    main()
