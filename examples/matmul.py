"""A matrix product in tiles. A group keeps its operands in shared memory, and a thread its 4 by 4 sums in registers."""

import argparse
import math

import numpy as np

import accel
from accel import Array, unroll, xp

# A square of threads, each with PATCH by PATCH sums, works out a square tile.
PATCH = 4
# The terms that a compute unit is given in one launch. A display's watchdog would end a launch that took seconds.
TERMS = 2**31


@accel.kernel
def multiply_tiles(a: Array, b: Array, out: Array) -> None:
    (rows, depth), columns = a.shape, b.shape[1]
    y, x = accel.local_id()
    side, tile = accel.group_size(0), accel.group_size(0) * PATCH
    top, left = accel.group_id(0) * tile + y, accel.group_id(1) * tile + x
    a_tile, b_tile = accel.shared((tile, side), out.dtype), accel.shared((side, tile), out.dtype)
    sums = accel.private((PATCH, PATCH), out.dtype)
    for i in unroll(range(PATCH)):
        sums[i] = (0,) * PATCH
    for start in range(0, depth, side):
        for k in range(0, tile, side):
            a_tile[y + k, x] = a[top + k, start + x] if top + k < rows and start + x < depth else 0
            b_tile[y, x + k] = b[start + y, left + k] if start + y < depth and left + k < columns else 0
        accel.barrier()
        for k in unroll(range(side), by=side):
            for i in unroll(range(PATCH)):
                for j in unroll(range(PATCH)):
                    sums[i, j] += a_tile[y + i * side, k] * b_tile[k, x + j * side]
        accel.barrier()
    for i in unroll(range(PATCH)):
        for j in unroll(range(PATCH)):
            if top + i * side < rows and left + j * side < columns:
                out[top + i * side, left + j * side] = sums[i, j]


def multiply(a: Array, b: Array, out: Array) -> None:
    device = out.backend.device
    side = 16 if device.max_group_size >= 256 else 8
    tile = side * PATCH
    rows = tile * math.ceil(TERMS * device.compute_units / (tile * max(b.size, 1)))
    for top in range(0, len(out), rows):
        left, band = a[top : top + rows], out[top : top + rows]
        tiles = tuple(math.ceil(extent / tile) for extent in band.shape)
        multiply_tiles.over(groups=tiles, group=(side, side))(left, b, band)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    accel.add_backend_argument(parser)
    parser.parse_args(arguments)
    fibonacci = accel.asarray(np.float32([[1, 1], [1, 0]]))
    for _ in range(4):
        square = xp.empty_like(fibonacci)
        multiply(fibonacci, fibonacci, square)
        fibonacci = square
    print(f"the 16th Fibonacci number is {fibonacci.to_numpy()[0, 1]:g}")


if __name__ == "__main__":
    main()
