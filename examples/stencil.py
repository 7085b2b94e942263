"""Heat spreading through a cube, by a seven-point stencil. The cube's faces keep their temperature."""

import argparse

import numpy as np

import accel
from accel import Array


@accel.kernel
def diffuse(rate: float, old: Array, new: Array) -> None:
    z, y, x = (k + 1 for k in accel.global_id())
    here = old[z, y, x]
    around = old[z - 1, y, x] + old[z + 1, y, x] + old[z, y - 1, x] + old[z, y + 1, x]
    around += old[z, y, x - 1] + old[z, y, x + 1]
    new[z, y, x] = here + rate * (around - 6 * here)


def step(rate: float, old: Array, new: Array) -> None:
    """Write the inside of `new`. The scheme is stable up to a rate of 1/6."""
    diffuse.over(tuple(extent - 2 for extent in old.shape))(rate, old, new)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    accel.add_backend_argument(parser)
    parser.parse_args(arguments)
    cube = np.zeros((41, 41, 41), np.float32)
    cube[20, 20, 20] = 1
    old, new = accel.asarray(cube), accel.asarray(cube)
    for _ in range(20):
        step(0.1, old, new)
        old, new = new, old
    along_x = old.to_numpy().sum((0, 1))
    print(f"the variance along x, in theory 2 * 0.1 * 20, is {along_x @ np.arange(-20, 21) ** 2:.3f}")


if __name__ == "__main__":
    main()
