"""The small kernels in examples/, beside the same algorithms in CUDA C."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Array, primitives, xp
from examples import gravity, histogram, mandelbrot, matmul, reduction, saxpy, stencil, transpose

from . import _cuda
from ._measure import Bench, Share, check, sample

BASELINE = "CUDA C"
# The baselines that have no tiles are given the best of these.
BLOCKS = {
    1: [(64,), (128,), (256,), (512,), (1024,)],
    2: [(8, 8), (16, 8), (16, 16), (32, 4), (32, 8), (64, 4), (128, 1), (256, 1)],
    3: [(32, 4, 2), (32, 8, 1), (32, 4, 4), (64, 4, 1), (64, 2, 2), (128, 2, 1), (128, 1, 1), (256, 1, 1)],
}
# Groups and threads, the fastest axis first.
Launch = tuple[tuple[int, ...], tuple[int, ...]]


class Case(NamedTuple):
    work: str
    example: Callable[..., None]
    # Makes the example's arguments, of which the last gets the result.
    make: Callable[[], tuple[Any, ...]]
    kernel: str
    launches: list[Launch]
    # The baseline's further arguments.
    sizes: tuple[int, ...]
    # The share of the results that may differ: one rounding can change when a point near the set escapes.
    loose: float = 0.0


def noise(*shape: int, seed: int = 0) -> Array:
    return primitives.random_uniform(shape, seed=seed, dtype=xp.float32)


def zeros(*shape: int, dtype: Any = xp.float32) -> Array:
    return xp.zeros(shape, dtype=dtype)


def covering(*threads: int, blocks: Any = None) -> list[Launch]:
    return [
        (tuple(math.ceil(count / size) for count, size in zip(threads, block, strict=True)), block)
        for block in blocks or BLOCKS[len(threads)]
    ]


def cases(bench: Bench) -> Iterator[Case]:
    n, cube, side = bench.size(2**28, 5001), bench.size(512, 37), bench.size(16384, 100)
    order, pixels, bodies = bench.size(4096, 100), bench.size(8192, 100), bench.size(131072, 300)
    filling = [((8 * accel.get_backend("cupy").device.compute_units,), (256,))]
    yield Case(
        f"saxpy, {n:,} elements",
        saxpy.add_scaled,
        lambda: (0.5, noise(n), noise(n, seed=1)),
        "saxpy",
        covering(n),
        (n,),
    )
    yield Case(
        f"3-D stencil, {cube}³",
        stencil.step,
        lambda: (0.1, noise(cube, cube, cube), zeros(cube, cube, cube)),
        "stencil",
        covering(*[cube - 2] * 3),
        (cube,) * 3,
    )
    yield Case(
        f"transpose, {side}²",
        transpose.transpose,
        lambda: (noise(side, side), zeros(side, side)),
        "transpose",
        [((math.ceil(side / 32),) * 2, (32, 8))],
        (side,) * 2,
    )
    yield Case(
        f"matrix product, {order}³",
        matmul.multiply,
        lambda: (noise(order, order), noise(order, order, seed=1), zeros(order, order)),
        "matmul",
        [((math.ceil(order / 64),) * 2, (16, 16))],
        (order,) * 3,
    )
    yield Case(
        f"reduction, {n:,} elements", reduction.add_sum, lambda: (noise(n), zeros(1)), "reduction", filling, (n,)
    )
    yield Case(
        f"histogram, {4 * n:,} bytes",
        histogram.add_counts,
        lambda: (
            primitives.random_integers(0, 2**32, n, seed=0, dtype=xp.uint32).view(xp.uint8),
            zeros(256, dtype=xp.int32),
        ),
        "histogram",
        filling,
        (4 * n,),
    )
    yield Case(
        f"Mandelbrot, {pixels}², 256 iterations",
        lambda step, limit, counts: mandelbrot.count_iterations(limit, counts),
        lambda: (3 / pixels, 256, zeros(pixels, pixels, dtype=xp.int32)),
        "mandelbrot",
        covering(pixels, pixels),
        (pixels,) * 2,
        loose=0.01,
    )
    yield Case(
        f"gravity, {bodies:,} bodies",
        gravity.accelerate,
        lambda: (noise(bodies, 4), zeros(bodies, 3)),
        "gravity",
        covering(bodies),
        (bodies,),
    )


def some_of(result: Array) -> Any:
    """About a million elements, spread over all rows and columns."""
    return xp.reshape(result, (-1,))[:: result.size >> 20 | 1].to_numpy()


def time_by_hand(bench: Bench, case: Case) -> Any:
    """Returns the result of one call."""
    with accel.use("cupy"):
        arguments = case.make()
    kernel = _cuda.kernel("examples.cu", case.kernel)
    as_c = {float: np.float32, int: np.int32, Array: lambda array: array.native}
    values = tuple(as_c[type(value)](value) for value in (*arguments, *case.sizes))
    calls = [partial(kernel, (*groups, 1, 1)[:3], (*block, 1, 1)[:3], values) for groups, block in case.launches]
    calls[0]()
    _cuda.synchronize()
    expected = some_of(arguments[-1])
    best = min(calls, key=lambda call: min(sample(call, _cuda.synchronize, runs=3, calls=2)))
    bench.time(case.work, BASELINE, best, _cuda.synchronize, runs=5, calls=10)
    return expected


def run(bench: Bench) -> None:
    for case in cases(bench):
        expected = time_by_hand(bench, case)
        for name in bench.backends:
            with accel.use(name) as backend:
                arguments = case.make()
            case.example(*arguments)
            found, scale = some_of(arguments[-1]), 1e-5 * np.abs(expected).max() * (expected.dtype.kind == "f")
            wrong = np.mean(~np.isclose(found, expected, rtol=0, atol=scale))
            check(wrong <= case.loose, f"{case.work} on {name} differs from {BASELINE} in {wrong:.2%} of its results")
            call, targets = partial(case.example, *arguments), [Share(0.9, 1.0)]
            bench.time(case.work, name, call, backend.synchronize, runs=5, calls=10, baseline=BASELINE, targets=targets)
