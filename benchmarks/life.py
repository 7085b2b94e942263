"""Life on a large torus: accel on each backend, beside hand-written CUDA; and non-totalistic rules."""

from __future__ import annotations

import itertools
from functools import partial
from statistics import median

import numpy as np

import accel
from accel.algorithms import life

from . import _cuda
from ._measure import Bench, Bound, Share, check, check_close, for_backend

# A whole number of passes for both codes.
GENERATIONS = 280
DEPTH = 8
# The baseline is given the best of these.
STRIPS = (256, 376, 565, 745, 1130)
BY_HAND, UNIT = "life.cu", "updates/s"
# With each rule, bgolly's population after ten generations of the 131x67 soup of seed 4.
NON_TOTALISTIC = {
    "B2-a/S12": ("B2-a/S12", 822),
    "B3/S2-i34q": ("B3/S2-i34q", 1759),
    "a rule of 41 letters": ("B1c2ak3ceqy4aikqtz5jnr6ci7e/S01e2ein3aknr4cjnqwz5aeky6akn7c8", 3718),
}


def check_against_the_rule(name: str) -> None:
    simulation = life.Simulation.random(1024, 256, backend=name)
    cells, generations = simulation.cells.astype(np.uint8), 2 * DEPTH + 1
    for _ in range(generations):
        block = sum(np.roll(cells, (down, across), (0, 1)) for down in (-1, 0, 1) for across in (-1, 0, 1))
        cells = (block == 3) | (block == 4) & cells
    simulation.step(generations)
    check_close(simulation.cells, cells, f"Life on {name}")
    check(simulation.population == cells.sum(), f"{name} miscounts the population")


def by_hand(bench: Bench, work: str, side: int) -> int:
    """Times life.cu, and gives its population after GENERATIONS."""
    import cupy

    kernel = _cuda.raw_kernel("life.cu", "life", f"-DG={DEPTH}")
    # Both pack a board in the same way, so the baseline can start from accel's soup.
    boards = [life.Simulation.random(side, side, backend="cupy")._boards._front.native.copy()]
    boards.append(cupy.empty_like(boards[0]))
    quads = side // 128

    def advance(strip: int) -> None:
        for _ in range(GENERATIONS // DEPTH):
            kernel((-(-quads // 30), -(-side // strip)), (32,), (*boards, *np.int32([quads, side, strip])))
            boards.reverse()

    advance(STRIPS[0])
    population = int(np.bitwise_count(boards[0].get()).sum(dtype=np.int64))
    times = min((bench.sample(partial(advance, strip), _cuda.synchronize) for strip in STRIPS), key=median)
    bench.record(work, BY_HAND, [side**2 * GENERATIONS / each for each in times], UNIT)
    return population


def through_xla(bench: Bench) -> None:
    side, generations = bench.size(16384, 1024), 64
    ours, other = (life.Simulation.random(side, side, backend=name) for name in ("jax:xla", "jax"))
    ours.step(generations), other.step(generations)
    check(ours.population == other.population, "jax:xla and jax give different populations")
    step, count = partial(ours.step, generations), side**2 * generations
    bench.time(f"Life, {side}²", "jax:xla", step, ours.backend.synchronize, unit=UNIT, count=count, runs=3, warm=True)


def check_non_totalistic(name: str, rule: str, population: int) -> None:
    """A small board against Golly, and then the kernel of large boards against that of small ones."""
    small = life.Simulation.random(131, 67, seed=4, rule=rule, backend=name)
    large = life.Simulation(np.tile(small.cells, (32, 128)), rule=rule, backend=name)
    small.step(10), large.step(10)
    check(small.population == population, f"{name} gives {rule} the population {small.population}, not {population}")
    check_close(large.cells, np.tile(small.cells, (32, 128)), f"{rule} on {name}")


def non_totalistic(bench: Bench) -> None:
    # A whole number of passes for both kinds of rule.
    side, generations, rules = bench.size(65536, 2048), 84, {"B3/S23": ("B3/S23", None), **NON_TOTALISTIC}
    for name, (who, (rule, population)) in itertools.product(bench.backends, rules.items()):
        if population:
            check_non_totalistic(name, rule, population)
        simulation = life.Simulation.random(side, side, rule=rule, backend=name)
        step, sync = partial(simulation.step, generations), simulation.backend.synchronize
        options = {"baseline": "B3/S23", "targets": [Share(0.08, 0.25)]}
        bench.time(f"{side}² on {name}", who, step, sync, unit=UNIT, count=side**2 * generations, **options)


def run(bench: Bench) -> None:
    side, has_cuda = bench.size(65536, 4096), _cuda.is_here(bench)
    work, simulations, populations, grown = f"Life, {side}²", {}, {}, {}
    # Memory comes first, while the pools are empty.
    for name in bench.backends:
        check_against_the_rule(name)
        before = has_cuda and _cuda.used_bytes()
        simulations[name] = life.Simulation.random(side, side, backend=name)
        simulations[name].step(GENERATIONS)
        populations[name] = simulations[name].population
        if has_cuda and accel.get_backend(name).device.supports("gpu"):
            grown[name] = _cuda.used_bytes() - before
    expected = by_hand(bench, work, side) if has_cuda else populations[bench.backends[0]]
    for name, simulation in simulations.items():
        check(populations[name] == expected, f"{name} gives the population {populations[name]}, not {expected}")
        step, sync = partial(simulation.step, GENERATIONS), simulation.backend.synchronize
        targets = for_backend(name, [Share(0.85), Bound(None, 4.5e13)], [Share(0.8, 0.95, of="cupy")])
        bench.time(work, name, step, sync, unit=UNIT, count=side**2 * GENERATIONS, baseline=BY_HAND, targets=targets)
    for name, size in grown.items():
        bench.record("device memory", name, [size / (side**2 / 8)], "boards", targets=[Bound(2.2)])
    if "jax" in bench.backends and has_cuda:
        through_xla(bench)
