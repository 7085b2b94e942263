"""The cpu backend beside Numba, Taichi and Warp's CPU path; and, by its number of threads, beside plain C."""

from __future__ import annotations

import importlib
import os
import subprocess
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import accel
from accel.algorithms import life
from examples import gravity, mandelbrot, saxpy

from . import _child
from ._cuda import BASELINES
from ._measure import Bench, Bound, Call, Share, check, sample
from .life import check_against_the_rule

PEERS = "Numba", "Taichi", "Warp"
# As in life.c.
LIFE_SIDE, LIFE_GENERATIONS = 8192, 200


@accel.kernel
def stencil(u: accel.Array, out: accel.Array) -> None:
    i, j = accel.global_id(0) + 1, accel.global_id(1) + 1
    out[i, j] = 0.2 * (u[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


# Each with its title, its full size and its target against Numba.
KERNELS = {
    "saxpy": (saxpy.saxpy, "saxpy, {:,} elements", 10**7, Share(0.9, 1.0)),
    "stencil": (stencil, "5-point stencil, {}²", 4096, Share(0.9, 1.0)),
    "mandelbrot": (mandelbrot.escape, "Mandelbrot, {}², 256 iterations", 2048, Share(1.5, 4.0)),
    "gravity": (gravity.attract, "gravity, {:,} bodies", 8192, Share(1.5, 4.0)),
}


def case(name: str, n: int) -> tuple[Any, tuple[Any, ...]]:
    """The grid and fresh arguments, of which the last is the result."""
    noise = partial(np.random.default_rng(0).random, dtype=np.float32)
    if name == "saxpy":
        return n, (2.0, noise(n), noise(n))
    if name == "stencil":
        return (n - 2, n - 2), (noise((n, n)), noise((n, n)))
    if name == "mandelbrot":
        return (n, n), (3 / n, 256, np.zeros((n, n), np.int32))
    return n, (noise((n, 4)), noise((n, 3)))


def prepare(name: str, grid: Any, arguments: tuple[Any, ...]) -> tuple[Call, Call]:
    """The launch, and what gives a copy of its result. Each peer's module has the same function."""
    shared = [accel.asarray(x, backend="cpu", copy=False) if isinstance(x, np.ndarray) else x for x in arguments]
    return partial(KERNELS[name][0].over(grid), *shared), arguments[-1].copy


def checked_calls(codes: dict[str, Any], name: str, size: int) -> dict[str, Call]:
    calls, expected = {}, None
    for who, make in codes.items():
        calls[who], result = make(name, *case(name, size))
        calls[who]()
        expected = result() if expected is None else expected
        agreeing = np.isclose(result(), expected, rtol=1e-4, atol=1e-5 * abs(expected).max()).mean()
        # Fused multiply-add moves a few of Mandelbrot's counts.
        check(agreeing >= (0.995 if name == "mandelbrot" else 1), f"{who} agrees on only {agreeing:.4%} of {name}")
    return calls


def beside_peers(bench: Bench) -> None:
    os.environ["NUMBA_NUM_THREADS"] = str(accel.get_backend("cpu").device.compute_units)
    codes = {}
    for who in PEERS:
        if find_spec(who.lower()):
            codes[who] = importlib.import_module(f"benchmarks.baselines.cpu_{who.lower()}").prepare
        else:
            bench.skip(who, "is not installed")
    for name, (_, title, size, target) in KERNELS.items():
        size = bench.size(size, 200)
        calls = checked_calls(codes | {"cpu": prepare}, name, size)
        for who, times in bench.in_turns(calls).items():
            targets = [target, Share(1, of="Warp")] if who == "cpu" else []
            bench.record(
                title.format(size), who, [1e3 * each for each in times], "ms", baseline="Numba", targets=targets
            )


def life_rates(side: int, runs: int) -> list[float]:
    check_against_the_rule("cpu")
    step = partial(life.Simulation.random(side, side, backend="cpu").step, LIFE_GENERATIONS)
    return [side**2 * LIFE_GENERATIONS / seconds for seconds in sample(step, runs=runs)]


def mandelbrot_seconds(size: int) -> float:
    launch, result = prepare("mandelbrot", *case("mandelbrot", size))
    seconds = median(sample(launch, runs=5))
    # Of the square's area of 9, the set has 1.51, and points that take long to escape a little more.
    check(1.5 < 9 * (result() == 256).mean() < 1.6, "the Mandelbrot set has the wrong area")
    return seconds


def life_in_c(runs: int) -> list[float]:
    """With the compiler's own vector width and with the widest, whichever is faster."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for width in ([], ["-mprefer-vector-width=512"]):
            program = Path(folder, "life")
            build = ["cc", "-O3", "-march=native", *width, BASELINES / "life.c", "-o", program]
            # Only x86 has the second option.
            if not subprocess.run(build, check=not width).returncode:
                lines = [subprocess.check_output([program]).split() for _ in range(runs)]
                check(all(0.06 < float(line[-1]) < 0.09 for line in lines), "life.c's soup ends at a wrong density")
                found.append([float(line[0]) for line in lines])
    return max(found, key=median)


def threads(bench: Bench) -> None:
    def on(count: int, function: str, *arguments: int) -> Any:
        return _child.call(f"{__name__}:{function}", *arguments, ACCEL_NUM_THREADS=str(count))

    cores, side = accel.get_backend("cpu").device.compute_units, bench.size(LIFE_SIDE, 512)
    work, unit = f"Life, {side}², for each thread", "updates/s"
    bench.record(work, "life.c", life_in_c(bench.repeats(3)), unit)
    for count in [1 << power for power in range(cores.bit_length())]:
        rates = [rate / count for rate in on(count, "life_rates", side, bench.repeats(3))]
        who, targets = f"{count} thread{'s' * (count > 1)}", [Share(0.5, 1.0)] * (count <= 2)
        bench.record(work, who, rates, unit, baseline="life.c", targets=targets)
    if cores > 1:
        size = bench.size(2048, 200)
        gains = [on(1, "mandelbrot_seconds", size) / on(2, "mandelbrot_seconds", size) for _ in range(bench.repeats(3))]
        bench.record("Mandelbrot, against one thread", "2 threads", gains, "times", targets=[Bound(1.7, 1.95)])
