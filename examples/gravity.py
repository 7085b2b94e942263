"""The pull of all bodies on each other, with a thread for each body."""

import argparse
import math

import numpy as np

import accel
from accel import Array, xp

# Added to each squared distance. It keeps close encounters finite, and makes a body's pull on itself zero.
SOFTENING = 1e-4
# The pairs that a compute unit is given in one launch. A display's watchdog would end a launch that took seconds.
PAIRS = 2**28


@accel.kernel
def attract(bodies: Array, accelerations: Array, first: int = 0) -> None:
    i = first + accel.global_id(0)
    here, total = bodies[i, :3].copy(), xp.zeros(3)
    for j in range(len(bodies)):
        other = bodies[j].copy()
        gap = other[:3] - here
        squared = gap @ gap + SOFTENING
        total += gap * (other[3] / (squared * math.sqrt(squared)))
    accelerations[i] = total


def accelerate(bodies: Array, accelerations: Array) -> None:
    """A row of `bodies` is x, y, z and mass, in units in which G is 1."""
    count = len(bodies)
    step = math.ceil(PAIRS * bodies.backend.device.compute_units / max(count, 1))
    for first in range(0, count, step):
        attract.over(min(step, count - first))(bodies, accelerations, first)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    accel.add_backend_argument(parser)
    parser.parse_args(arguments)
    sun_and_planet = accel.asarray(np.float32([[0, 0, 0, 100], [5, 0, 0, 1]]))
    accelerations = xp.empty((2, 3), dtype=xp.float32)
    accelerate(sun_and_planet, accelerations)
    print(f"a mass of 100 at a distance of 5 pulls with {-accelerations.to_numpy()[1, 0]:.3f}")


if __name__ == "__main__":
    main()
