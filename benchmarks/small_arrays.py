"""The maths inside a kernel: MPM beside the same program in Warp, half floats, and factorisations of 3 by 3."""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import accel
from accel import Array, xp
from examples import mpm, saxpy

from ._measure import Bench, Bound, Share, check, check_close, for_backend

DT, STEPS = 5e-5, 10
FIRST_STEP = """
import time, accel
from examples import mpm
accel.use("cpu")
particles, grid = mpm.blocks(1000), accel.xp.zeros((32, 32, 32, 4), dtype=accel.float32)
start = time.perf_counter()
mpm.step(particles, grid, 1e-4)
print(time.perf_counter() - start)
"""


def strained(count: int, side: int) -> list[Any]:
    """Eight particles to a cell, in the order of the cells, and deformed enough for the snow to yield."""
    draw, edge = np.random.default_rng(0), (count / 8) ** (1 / 3)
    cells = (side - edge) / 2 + draw.uniform(0, edge, (count, 3))
    x = cells[np.lexsort(cells.astype(int).T[::-1])] / side
    gradient = np.eye(3) + 0.02 * draw.normal(size=(count, 3, 3))
    fields = x, draw.normal(size=(count, 3)), np.zeros((count, 3, 3)), gradient, x[:, 1] > 0.5
    return [each.astype(np.float32) for each in fields]


def time_mpm(bench: Bench, count: int, side: int, device: str) -> None:
    work, fields = f"an MPM step, {count:,} particles on {side}³", strained(count, side)
    expected = None
    if importlib.util.find_spec("warp"):
        from .baselines.mpm_warp import Simulation

        peer = Simulation(fields, side, device)
        peer.step(DT)
        expected = peer.fields[1].numpy().copy()
        bench.time(work, "Warp", partial(peer.step, DT), peer.synchronize, runs=5, calls=STEPS, baseline="Warp")
    else:
        bench.skip("Warp", "it is not installed")
    for name in bench.backends:
        with accel.use(name) as backend:
            particles, grid = mpm.Particles(*map(accel.asarray, fields)), xp.zeros((side,) * 3 + (4,), dtype=xp.float32)
        step = partial(mpm.step, particles, grid, DT)
        step()
        expected = particles.v.to_numpy() if expected is None else expected
        # Warp's svd stops early.
        check_close(particles.v.to_numpy(), expected, f"the velocities on {name}", atol=0.02)
        targets = [Share(1.5, 4)] if name == "cpu" else for_backend(name, [Share(1, 1.5)], [Share(0.85, 0.97, "cupy")])
        bench.time(work, name, step, backend.synchronize, runs=5, calls=STEPS, baseline="Warp", targets=targets)


def time_half_floats(bench: Bench, name: str) -> None:
    count = bench.size(2**28, 5001)
    work = f"saxpy on {name}, {count:,} elements"
    for dtype in map(np.dtype, (xp.float32, xp.float16, xp.bfloat16)):
        x, y = (xp.full(count, value, dtype=dtype, device=name) for value in (3, 1))
        call = partial(saxpy.add_scaled, 0.5, x, y)
        call()
        check(xp.all(y == 2.5), f"saxpy in {dtype} is wrong on {name}")
        targets = [Share(1.6, 1.95)] * (dtype == np.float16 and x.backend.device.supports("gpu"))
        options: Any = {"unit": "elements/s", "count": count, "baseline": "float32", "targets": targets}
        bench.time(work, dtype.name, call, x.backend.synchronize, runs=5, calls=10, **options)


@accel.kernel
def by_svd(a: Array, left: Array, values: Array, right: Array) -> None:
    p = accel.global_id(0)
    left[p], values[p], right[p] = np.linalg.svd(a[p])


@accel.kernel
def by_eigh(a: Array, left: Array, values: Array, right: Array) -> None:
    p = accel.global_id(0)
    values[p], vectors = np.linalg.eigh(a[p])
    left[p], right[p] = vectors, vectors.T


def measure_factorisations(bench: Bench, name: str) -> None:
    count = bench.size(10**6, 100)
    general = np.random.default_rng(0).normal(size=(count, 3, 3)).astype(np.float32)
    for kernel, a in ((by_svd, general), (by_eigh, general + general.mT)):
        arrays = [accel.asarray(each, backend=name) for each in (a, a, a[:, 0], a)]
        work = f"{count:,} {kernel.__name__.removeprefix('by_')} of 3 by 3"
        bench.time(work, name, partial(kernel.over(count), *arrays), arrays[0].backend.synchronize, runs=3)
        left, values, right = (each.to_numpy().astype(float) for each in arrays[1:])
        errors = np.linalg.matrix_norm(left * values[:, None] @ right - a) / np.linalg.matrix_norm(a)
        skew = max(abs(each @ each.mT - np.eye(3)).max() for each in (left, right))
        bench.record(f"{work}: the worst error", name, [1e6 * errors.max()], "millionths", targets=[Bound(10)])
        bench.record(f"{work}: the factors' worst skew", name, [1e6 * skew], "millionths", targets=[Bound(10)])


def run(bench: Bench) -> None:
    time_mpm(bench, *bench.size((2**20, 128), (1000, 16)), "cuda")
    for name in bench.backends:
        time_half_floats(bench, name)
        measure_factorisations(bench, name)


def on_cpu(bench: Bench) -> None:
    time_mpm(bench, *bench.size((2**16, 48), (1000, 16)), "cpu")
    seconds = []
    for _ in range(bench.repeats(3)):
        with tempfile.TemporaryDirectory() as cache:
            place, environment = Path(__file__).parents[1], os.environ | {"ACCEL_CACHE_DIR": cache}
            seconds.append(
                float(subprocess.check_output([sys.executable, "-c", FIRST_STEP], cwd=place, env=environment))
            )
    bench.record("the first MPM step, with nothing cached", "cpu", seconds, "s", targets=[Bound(3, 1)])
    measure_factorisations(bench, "cpu")
