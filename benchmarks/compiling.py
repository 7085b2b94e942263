"""How the time to compile grows with the length of a kernel."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time

import numpy as np

import accel
from accel import Array

from ._child import environment
from ._measure import Bench, Bound, check_close

THREADS = 1000


@accel.kernel
def stencil(trips: accel.Const[int], x: Array, out: Array) -> None:
    i, total = accel.global_id(0), 0.0
    for k in accel.unroll(range(trips)):
        total += x[i + k]
    out[i] = total


@accel.kernel
def gather(trips: accel.Const[int], x: Array, out: Array) -> None:
    """Each trip has checks that no launch can prove needless."""
    i, total = accel.global_id(0), 0.0
    for k in accel.unroll(range(trips)):
        total += x[int(x[i]) + k]
    out[i] = total


def first_launch(name: str, trips: int) -> float:
    data = np.arange(THREADS + trips, dtype=np.float64)
    x, out = accel.asarray(data), accel.xp.zeros(THREADS)
    launch = globals()[name].over(THREADS)
    # This starts the backend.
    launch(1, x, out)
    start = time.perf_counter()
    launch(trips, x, out)
    found, seconds = out.to_numpy(), time.perf_counter() - start
    check_close(found, np.convolve(data, np.ones(trips), "valid")[:THREADS], name)
    return seconds


def on_cpu(bench: Bench) -> None:
    few = bench.size(100, 2)
    for name in ("stencil", "gather"):
        medians = []
        for trips in (few, 10 * few):
            times = []
            for _ in range(bench.repeats(3)):
                with tempfile.TemporaryDirectory() as cache:
                    command = [sys.executable, "-m", __name__, name, str(trips)]
                    settings = environment(ACCEL_BACKEND="cpu", ACCEL_CACHE_DIR=cache)
                    times.append(float(subprocess.check_output(command, env=settings)))
            medians.append(bench.record(f"a {name} of {trips:,} unrolled trips", "cpu", times, "s").median)
        ratio = [medians[1] / medians[0]]
        bench.record(f"a {name}, for ten times the trips", "cpu", ratio, "times as long", targets=[Bound(15, 10)])


if __name__ == "__main__":
    print(first_launch(sys.argv[1], int(sys.argv[2])))
