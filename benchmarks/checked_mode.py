"""What checked mode costs on the numpy backend, in time and memory, for a tiled transpose."""

from __future__ import annotations

import tracemalloc
from functools import partial

import numpy as np

import accel

from ._measure import Bench, Call, Share, check_close

TILE = 32


@accel.kernel
def transpose(source: accel.Array, target: accel.Array) -> None:
    row, column = accel.local_id()
    down, across = accel.group_id()
    tile = accel.shared((TILE, TILE + 1), source.dtype)
    tile[row, column] = source[down * TILE + row, across * TILE + column]
    accel.barrier()
    target[across * TILE + row, down * TILE + column] = tile[column, row]


def peak_bytes(work: Call) -> int:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run(bench: Bench) -> None:
    for side in bench.size((1024, 2048), (64,)):
        data = np.random.default_rng(0).random((side, side), np.float32)
        for who in ("unchecked", "checked"):
            source, target = (accel.asarray(each, backend="numpy") for each in (data, np.zeros_like(data)))
            launch = partial(transpose.over((side, side), group=(TILE, TILE)), source, target)
            with accel.checked(who == "checked"):
                launch()
                check_close(target.to_numpy(), data.T, f"the {who} transpose")
                work, targets = f"a transpose of {side}²", [Share(0.1)] * (side == 1024)
                bench.time(work, who, launch, runs=3, warm=True, baseline="unchecked", targets=targets)
                bench.record(f"its peak memory, {side}²", who, [peak_bytes(launch) / 2**20], "MiB")
