"""A transpose by way of shared memory, so that both the reads and the writes run along rows."""

import argparse
import math

import numpy as np

import accel
from accel import Array, xp

# A group of a few rows of TILE threads moves a tile of TILE by TILE elements.
TILE = 32


@accel.kernel
def transpose_tiles(source: Array, target: Array) -> None:
    height, width = source.shape
    top, left = accel.group_id(0) * TILE, accel.group_id(1) * TILE
    row, column = accel.local_id()
    # With one more column, the elements of a column lie in different banks of shared memory.
    tile = accel.shared((TILE, TILE + 1), source.dtype)
    for k in range(0, TILE, accel.group_size(0)):
        if top + row + k < height and left + column < width:
            tile[row + k, column] = source[top + row + k, left + column]
    accel.barrier()
    for k in range(0, TILE, accel.group_size(0)):
        if left + row + k < width and top + column < height:
            target[left + row + k, top + column] = tile[column, row + k]


def transpose(source: Array, target: Array) -> None:
    tiles = tuple(math.ceil(extent / TILE) for extent in source.shape)
    rows = 8 if source.backend.device.max_group_size >= 8 * TILE else 2
    transpose_tiles.over(groups=tiles, group=(rows, TILE))(source, target)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    accel.add_backend_argument(parser)
    parser.parse_args(arguments)
    source, target = accel.asarray(np.arange(6, dtype=np.float32).reshape(2, 3)), xp.empty((3, 2), dtype=xp.float32)
    transpose(source, target)
    print(target.to_numpy().tolist())


if __name__ == "__main__":
    main()
