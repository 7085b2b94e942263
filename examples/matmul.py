"""A matrix product in tiles. A group keeps its operands in shared memory, and a thread its 4 by 4 sums in registers."""

import argparse
import math

import numpy as np

import accel
from accel import Array, unroll, xp

# SIDE by SIDE threads, each with PATCH by PATCH sums, work out a tile of TILE by TILE.
SIDE, PATCH = 16, 4
TILE = SIDE * PATCH


@accel.kernel
def multiply_tiles(a: Array, b: Array, out: Array) -> None:
    (rows, depth), columns = a.shape, b.shape[1]
    y, x = accel.local_id()
    top, left = accel.group_id(0) * TILE + y, accel.group_id(1) * TILE + x
    a_tile, b_tile = accel.shared((TILE, SIDE), out.dtype), accel.shared((SIDE, TILE), out.dtype)
    sums = accel.private((PATCH, PATCH), out.dtype)
    for i in unroll(range(PATCH)):
        sums[i] = (0,) * PATCH
    for start in range(0, depth, SIDE):
        for k in range(0, TILE, SIDE):
            a_tile[y + k, x] = a[top + k, start + x] if top + k < rows and start + x < depth else 0
            b_tile[y, x + k] = b[start + y, left + k] if start + y < depth and left + k < columns else 0
        accel.barrier()
        for k in unroll(range(SIDE), by=SIDE):
            for i in unroll(range(PATCH)):
                for j in unroll(range(PATCH)):
                    sums[i, j] += a_tile[y + i * SIDE, k] * b_tile[k, x + j * SIDE]
        accel.barrier()
    for i in unroll(range(PATCH)):
        for j in unroll(range(PATCH)):
            if top + i * SIDE < rows and left + j * SIDE < columns:
                out[top + i * SIDE, left + j * SIDE] = sums[i, j]


def multiply(a: Array, b: Array, out: Array) -> None:
    tiles = tuple(math.ceil(extent / TILE) for extent in out.shape)
    multiply_tiles.over(groups=tiles, group=(SIDE, SIDE))(a, b, out)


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
