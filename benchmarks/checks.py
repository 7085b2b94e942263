"""What safety costs: the ten examples, each beside a twin whose kernel has `unchecked=True`."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np

import accel
from accel import primitives, xp
from accel._launch.kernel import Kernel
from examples import (
    gravity,
    histogram,
    lattice_boltzmann,
    mandelbrot,
    matmul,
    photon_transport,
    reduction,
    saxpy,
    stencil,
    transpose,
)

from ._measure import Bench, Bound, Call, check, sample
from .examples import noise, some_of, zeros
from .simulations import SEED, SLAB, make_lattice

# The call, and what gives its result.
Prepared = tuple[Call, Callable[[], accel.Array]]
_SECONDS_A_TURN = 0.03


def twins(module: ModuleType) -> dict[str, Kernel]:
    return {
        name: Kernel(each._definition.python, each._options._replace(unchecked=True))
        for name, each in vars(module).items()
        if isinstance(each, Kernel)
    }


def of_arrays(example: Callable[..., None], *arguments: Any) -> Prepared:
    return partial(example, *arguments), lambda: arguments[-1]


def of_lattice(side: int) -> Prepared:
    lattice = make_lattice(side, side)
    return partial(lattice.advance, 2), lambda: lattice.populations


def of_photons(count: int) -> Prepared:
    score = partial(photon_transport.score_photons, SLAB, count, SEED)
    return score, score


def cases(bench: Bench, on_gpu: bool) -> Iterator[tuple[str, ModuleType, Callable[[], Prepared]]]:
    full = (2**28, 512, 16384, 4096, 8192, 131072, 10**7) if on_gpu else (2**24, 256, 4096, 512, 2048, 8192, 10**5)
    n, cube, side, order, pixels, bodies, photons = bench.size(full, (5001, 37, 100, 100, 128, 300, 10**3))
    yield "saxpy", saxpy, lambda: of_arrays(saxpy.add_scaled, 0.5, noise(n), noise(n, seed=1))
    yield "3-D stencil", stencil, lambda: of_arrays(stencil.step, 0.1, noise(*[cube] * 3), zeros(*[cube] * 3))
    yield "transpose", transpose, lambda: of_arrays(transpose.transpose, noise(side, side), zeros(side, side))
    square = order, order
    yield "matrix product", matmul, lambda: of_arrays(matmul.multiply, noise(*square), noise(*square), zeros(*square))
    yield "reduction", reduction, lambda: of_arrays(reduction.add_sum, noise(n), zeros(1))
    data = partial(primitives.random_integers, 0, 2**32, n, seed=0, dtype=xp.uint32)
    counts = partial(zeros, dtype=xp.int32)
    yield "histogram", histogram, lambda: of_arrays(histogram.add_counts, data().view(xp.uint8), counts(256))
    yield "Mandelbrot", mandelbrot, lambda: of_arrays(mandelbrot.count_iterations, 256, counts(pixels, pixels))
    yield "gravity", gravity, lambda: of_arrays(gravity.accelerate, noise(bodies, 4), zeros(bodies, 3))
    yield "lattice Boltzmann", lattice_boltzmann, partial(of_lattice, pixels)
    yield "photon transport", photon_transport, partial(of_photons, photons)


def speed_of_twin(bench: Bench, work: str, module: ModuleType, prepare: Callable[[], Prepared]) -> list[float]:
    """In turns on the same arrays, so that a change in the machine's load or clock falls on both."""
    unchecked, wait = twins(module), accel.get_backend().synchronize
    sides: list[Callable[[], Any]] = [contextlib.nullcontext, lambda: mock.patch.multiple(module, **unchecked)]
    results = []
    for side in sides:
        with side():
            call, result = prepare()
            call()
            results.append(some_of(result()))
    check(np.allclose(*results, rtol=1e-4, atol=0), f"{work} differs from its twin")
    calls = bench.repeats(max(1, round(_SECONDS_A_TURN / min(sample(call, wait, runs=2)))))
    shares = []
    for turn in range(bench.repeats(10)):
        seconds = [0.0, 0.0]
        for which in (turn % 2, 1 - turn % 2):
            with sides[which]():
                (seconds[which],) = sample(call, wait, runs=1, calls=calls, warm=True)
        shares.append(seconds[1] / seconds[0])
    return shares


def run(bench: Bench) -> None:
    for name in bench.backends:
        with accel.use(name) as backend:
            shares = [
                bench.record(f"{work}, of its twin", name, speed_of_twin(bench, work, *rest), "times").median
                for work, *rest in cases(bench, backend.device.supports("gpu"))
            ]
        mean = statistics.geometric_mean(shares)
        bench.record("the geometric mean", name, [mean], "times", targets=[Bound(0.96, 0.995)])
        bench.record("the worst", name, [min(shares)], "times", targets=[Bound(0.88, 0.97)])
