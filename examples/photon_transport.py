"""Monte Carlo transport of light that falls straight on a scattering slab, whose refractive index matches outside.

For the default slab, van de Hulst's tables give a reflectance of 0.09739 and a total transmittance of 0.66096.
"""

from __future__ import annotations

import argparse
import math
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Array, xp

# A thread follows this many photons in turn, so that long and short walks even out among neighbouring threads.
BATCH = 64
GROUP = 128
# The threads that a compute unit is given in one launch. A display's watchdog would end a launch that took seconds.
THREADS = 2**14
# Russian roulette: a photon fainter than this goes on only by this chance, and is then brighter to match.
FAINT, CHANCE = 0.01, 0.1


class Slab(NamedTuple):
    albedo: float = 0.9
    # In mean free paths.
    thickness: float = 2.0
    # The mean cosine of the scattering angle.
    anisotropy: float = 0.75


class Estimate(NamedTuple):
    mean: float
    standard_error: float


@accel.function
def henyey_greenstein(g: float, draw: Any) -> Any:
    """The cosine of a scattering angle. This form of the inverse distribution also holds at g = 0."""
    u = 2 * draw - 1
    t = (u + g) / (1 + g * u)
    return t + 0.5 * g * (1 - t * t)


@accel.function
def deflected(direction: Any, cosine: Any, azimuth: Any) -> Any:
    # Two unit vectors at right angles to the direction and to each other, with no special case at the poles.
    x, y, z = direction
    sign = math.copysign(1.0, z)
    a = -1 / (sign + z)
    first = accel.vec(1 + sign * x * x * a, sign * x * y * a, -sign * x)
    second = direction.cross(first)
    sine = math.sqrt(max(1 - cosine * cosine, 0.0))
    return cosine * direction + sine * (math.cos(azimuth) * first + math.sin(azimuth) * second)


@accel.kernel(float=accel.float32)
def transport(tally: Array, slab: Slab, photons: accel.int64, seed: accel.uint64, first: accel.int64) -> None:
    """Add the weights that leave by the front and by the back to `tally[0]`, and their squares to `tally[1]`."""
    thread, real = first + accel.global_id(0), tally.dtype.type
    rng = accel.random.stream(seed, thread)
    remaining = accel.int32(min(photons - thread * BATCH, BATCH))
    sums = squares = accel.vec(real(0), real(0))
    depth, direction, weight = 0.0, accel.vec(0.0, 0.0, 1.0), 1.0
    # One loop over flights rather than one for each photon: a thread whose photon ends does not wait for the others.
    while remaining > 0:
        flight, polar, azimuth, roulette = [rng.uniform(accel.float32) for _ in range(4)]
        depth -= direction[2] * math.log(flight)
        if 0 <= depth <= slab.thickness:
            direction = deflected(direction, henyey_greenstein(slab.anisotropy, polar), math.tau * azimuth)
            weight *= slab.albedo
            if weight < FAINT:
                weight = weight * (1 / CHANCE) if roulette < CHANCE else 0.0
        else:
            escaped = real(weight)
            score = accel.vec(escaped if depth < 0 else 0.0, 0.0 if depth < 0 else escaped)
            sums += score
            squares += score * score
            weight = 0.0
        if weight == 0:
            depth, direction, weight = 0.0, accel.vec(0.0, 0.0, 1.0), 1.0
            remaining -= 1
    # Atomics on one address take turns, so each 32 threads add up first.
    for side in accel.unroll(range(2)):
        total, total_of_squares = accel.subgroup_sum(sums[side]), accel.subgroup_sum(squares[side])
        if accel.local_id(0) % 32 == 0:
            accel.atomic_add(tally, (0, side), total)
            accel.atomic_add(tally, (1, side), total_of_squares)


def score_photons(slab: Slab, photons: int, seed: int = 0) -> Array:
    """Queue the work, and return its tally, which is float64 if the device can add that atomically."""
    device = accel.get_backend().device
    has_wide_sums = device.supports("float64") and device.supports("int64_atomics")
    tally = xp.zeros((2, 2), dtype=xp.float64 if has_wide_sums else xp.float32)
    threads, step = math.ceil(photons / BATCH), THREADS * device.compute_units
    group = min(GROUP, device.max_group_size)
    for first in range(0, threads, step):
        groups = math.ceil(min(step, threads - first) / group)
        transport.over(groups=groups, group=group)(tally, slab, photons, seed, first)
    return tally


def simulate(slab: Slab, photons: int, seed: int = 0) -> tuple[Estimate, Estimate]:
    """The reflectance and the total transmittance."""
    means, mean_squares = score_photons(slab, photons, seed).to_numpy().astype(float) / photons
    errors = np.sqrt((mean_squares - means**2) / photons)
    return Estimate(means[0], errors[0]), Estimate(means[1], errors[1])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photons", type=int, default=1_000_000, help="(default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    for name, default in Slab()._asdict().items():
        parser.add_argument(f"--{name}", type=float, default=default, help="(default: %(default)s)")
    accel.add_backend_argument(parser)
    options = parser.parse_args(arguments)
    if options.photons < 1:
        parser.error("--photons must be at least 1")
    estimates = simulate(Slab(options.albedo, options.thickness, options.anisotropy), options.photons, options.seed)
    for name, (mean, error) in zip(("reflectance", "transmittance"), estimates, strict=True):
        print(f"{name:13} {mean:.5f} +- {error:.5f}")


if __name__ == "__main__":
    main()
