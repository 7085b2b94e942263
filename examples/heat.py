"""The heat equation on any number of ranks: mpiexec -n 4 python examples/heat.py"""

from __future__ import annotations

import argparse
import sys
from typing import Any

import numpy as np

import accel
from accel import distributed, xp


@accel.kernel
def diffuse(old: accel.Array, new: accel.Array, first: int) -> None:
    """One step of the rows from `first` on. The plate's left and right edges stay cold."""
    row, column = accel.global_id()
    y, x = first + row, column + 1
    new[y, x] = old[y, x] + 0.25 * (old[y - 1, x] + old[y + 1, x] + old[y, x - 1] + old[y, x + 1] - 4 * old[y, x])


def simulate(plate: Any, height: int, steps: int) -> accel.Array | None:
    """Rank 0 gives the plate, and gets the result. Beyond its top and bottom it is cold too."""
    slabs = distributed.Slabs(height, depth=1)
    old = slabs.scatter(plate)
    new, rows, columns = xp.zeros_like(old), slabs.stop - slabs.start, old.shape[1] - 2
    for _ in range(steps):
        with slabs.exchanging(old):
            diffuse.over((max(rows - 2, 0), columns))(old, new, 2)
        for edge in (1, rows):
            diffuse.over((1, columns))(old, new, edge)
        old, new = new, old
    return slabs.gather(old)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--backend")
    options = parser.parse_args()
    try:
        accel.use(distributed.rank_backend(options.backend))
    except accel.BackendUnavailableError as error:
        sys.exit(str(error))
    plate, size = None, options.size
    if distributed.world().rank == 0:
        plate = np.zeros((size, size), np.float32)
        plate[size // 3 : -size // 3, size // 3 : -size // 3] = 100
    if (result := simulate(plate, size, options.steps)) is not None:
        heat = result.to_numpy()
        print(f"after {options.steps} steps: hottest {heat.max():.4f}, mean {heat.mean(dtype=float):.4f}")


if __name__ == "__main__":
    main()
