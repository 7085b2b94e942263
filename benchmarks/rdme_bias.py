"""How far refused hops move a crowded lattice from the ideal equilibrium. Sites hold four particles of size 1."""

from __future__ import annotations

import math

import numpy as np

import accel
from accel.algorithms import rdme

from ._measure import Bench

CAPACITY, SHAPE = 4, (48, 24, 24)
HOPS = {"0.01": 0.01, "0.05": 0.05, "1/6": 1 / 6, "0.5": 0.5}
# The steps to equilibrium, and between samples, times q.
SETTLING, APART, SAMPLES = 20, 2, 20


def ideal(mean: float) -> np.ndarray:
    """The Poisson law cut off at the capacity that has this mean."""
    low, high, held = 0.0, 100.0, np.arange(CAPACITY + 1)
    for _ in range(60):
        middle = (low + high) / 2
        weights = middle**held / [math.factorial(n) for n in held]
        law = weights / weights.sum()
        low, high = (middle, high) if law @ held < mean else (low, middle)
    return law


def crowd(q: float) -> rdme.Model:
    model = rdme.Model(SHAPE, 1.0, 1.0, slots=CAPACITY)
    model.species("A", q)
    model.species("tracer", q)
    return model


def settled(model: rdme.Model, mean: int, steps: float) -> rdme.Simulation:
    simulation = rdme.Simulation(model, replicates=8)
    simulation.set_slots(np.tile(np.arange(CAPACITY) < mean, (math.prod(SHAPE), 1)).astype(np.uint8))
    simulation.step(round(steps))
    return simulation


def distance(simulation: rdme.Simulation, q: float, mean: int) -> float:
    seen, apart = [], round(APART / q)
    simulation.step(SAMPLES * apart, hook=lambda now: seen.append(now.occupancy_histogram(CAPACITY)), every=apart)
    return float(abs(np.mean(seen, (0, 1)) / math.prod(SHAPE) - ideal(mean)).sum() / 2)


def tracer_speed(simulation: rdme.Simulation, q: float) -> float:
    """Marks those in one plane, and compares their spread with that of free particles."""
    offsets, steps = np.arange(math.prod(SHAPE)) % SHAPE[0] - SHAPE[0] // 2, round(SETTLING / q)
    slots = simulation.slots
    slots[:, offsets == 0] *= 2
    simulation.set_slots(slots)
    simulation.step(steps)
    return float(np.average(offsets**2, weights=(simulation.slots == 2).sum((0, 2))) / (2 * q * steps))


def two_regions(fast: float, slow: float) -> np.ndarray:
    """Particles a site in two slabs, between which they cross at the slower rate."""
    model = crowd(fast)
    model.region("slow", model.box((0, 0, 0), (SHAPE[0], SHAPE[1] // 2, SHAPE[2])))
    for region, to in (("slow", "slow"), ("slow", "default"), ("default", "slow")):
        model.diffusion("A", slow, region, to)
    simulation = settled(model, 3, 10 * SETTLING / slow)
    return np.array([simulation.occupancy[:, simulation.types == region].mean() for region in (0, 1)])


def run(bench: Bench) -> None:
    accel.use(bench.backends[0])
    for label, q in bench.size(HOPS, {"0.5": 0.5}).items():
        sparse, dense = (settled(crowd(q), mean, SETTLING / q) for mean in (1, 3))
        bench.record("25% full", f"q = {label}", [distance(sparse, q, 1)], "distance from ideal")
        bench.record("75% full", f"q = {label}", [distance(dense, q, 3)], "distance from ideal")
        bench.record("a tracer, 75% full", f"q = {label}", [tracer_speed(dense, q)], "of free D")
    for fast, slow in bench.size([(0.25, 0.025), (0.05, 0.005)], []):
        for region, found in zip(("fast region", "slow region"), two_regions(fast, slow), strict=True):
            bench.record(f"q = {fast} and {slow}, 75% full", region, [found], "particles a site")
