"""Reaction-diffusion: on a GPU beside hand-written CUDA, and on the CPU beside E-Cell4."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from accel.algorithms import rdme

from . import _cuda
from ._measure import Bench, Bound, Call, Share, check, check_close, for_backend

BY_HAND = "rdme.cu"
SEED = 2024


class Input(NamedTuple):
    side: int
    particles: int
    species: int
    # Of one timed run.
    steps: int

    def __str__(self) -> str:
        return f"{self.side}³ with {self.particles:,} particles"


FULL = Input(64, 1000, 2, 2048), Input(256, 10**6, 3, 256), Input(256, 4 * 256**3, 3, 64)
QUICK = Input(64, 1000, 2, 8), Input(64, 4 * 64**3, 3, 4)


def same_model(by_hand: Any) -> rdme.Model:
    """With h = dt = 1, D is the hop probability and a propensity is a probability."""
    model = rdme.Model(by_hand.shape, 1.0, 1.0)
    for number, q in enumerate(by_hand.q[0][0], 1):
        model.species(f"S{number}", q)
    for reactants, products, (p,) in by_hand.reactions:
        model.reaction(" -> ".join(" + ".join(f"S{s}" for s in side) for side in (reactants, products)), propensity=p)
    return model


def baseline(bench: Bench, work: str, given: Input, model: Any, start: Any) -> tuple[Any, dict[str, int]]:
    """Times a step by graph replay, and gives the slots and the counters after the first run."""
    from .baselines.rdme_cuda import Lattice

    if given.particles > given.side**3:
        lattice = Lattice(model, start, (1, 2, 2))
    elif given.side == 64:
        lattice = Lattice(model, start, (16, 16, 16), 64)
    else:
        lattice = Lattice(model, start, (32, 32, 32), 256)
    graph = lattice.graph(given.steps)
    _cuda.synchronize()
    graph.launch()
    _cuda.synchronize()
    found = lattice.slots().get(), lattice.counts()
    bench.time(work, BY_HAND, graph.launch, _cuda.synchronize, unit="µs", count=given.steps)
    return found


def time_step(bench: Bench, work: str, name: str, simulation: rdme.Simulation, steps: int, **options: Any) -> None:
    step, sync = partial(simulation.step, steps), simulation.backend.synchronize
    bench.time(work, name, step, sync, unit="µs", count=steps, **options)


def bytes_a_site(side: int) -> float:
    """The growth of device memory on cupy, through placing, stepping, counting and validating."""
    kept, used = [], []
    for each in (32, side):
        model = rdme.Model((each,) * 3, 1.0, 1.0)
        model.species("A", 0.25)
        model.place("A", each**3 // 16)
        simulation = rdme.Simulation(model, backend="cupy")
        simulation.step(2)
        kept.append((simulation, simulation.counts(), simulation.validate()))
        used.append(_cuda.used_bytes())
    return (used[1] - used[0]) / side**3


def run(bench: Bench) -> None:
    from .baselines.rdme_cuda import workload

    # Memory comes first, while the pools are empty.
    memory = bytes_a_site(bench.size(256, 64)) if "cupy" in bench.backends else None
    for given in bench.size(FULL, QUICK):
        model, start = workload(given.side, given.particles, given.species)
        work, on_host = f"reaction-diffusion, {given}", start.get()
        slots, counters = baseline(bench, work, given, model, start)
        cupy, others = (Share(0.55, 1.0), []) if given.side == 64 else (Share(0.5, 1.0), [Share(0.6, 0.9, of="cupy")])
        for name in bench.backends:
            simulation = rdme.Simulation(same_model(model), seed=SEED, backend=name)
            simulation.set_slots(on_host)
            simulation.step(given.steps)
            check(simulation.counters == counters, f"{name} counts {simulation.counters}, and rdme.cu {counters}")
            check_close(simulation.slots, slots, f"the lattice of {name}")
            targets = for_backend(name, [cupy], others)
            time_step(bench, work, name, simulation, given.steps, baseline=BY_HAND, targets=targets)
    if memory is not None:
        bench.record("device memory", "cupy", [memory], "bytes a site", targets=[Bound(48)])


def with_many_species(side: int, particles: int, backend: str) -> rdme.Simulation:
    """300 species on an int lattice, with 250 conversions and 250 bindings, each both ways."""
    rng, model = np.random.default_rng(1), rdme.Model((side,) * 3, 1.0, 1.0)
    for number in range(300):
        model.species(f"S{number}", 0.05 + 0.2 * rng.random())
    for a, b, c, d, e in (rng.choice(300, 5, replace=False) for _ in range(250)):
        model.reaction(f"S{a} -> S{b}", propensity=0.005)
        model.reaction(f"S{b} -> S{a}", propensity=0.005)
        model.reaction(f"S{c} + S{d} -> S{e}", propensity=0.01)
        model.reaction(f"S{e} -> S{c} + S{d}", propensity=0.01 * particles / 300 / side**3)
    simulation = rdme.Simulation(model, backend=backend)
    simulation.add(rng.integers(side**3, size=particles, dtype=np.uint32), rng.integers(1, 301, particles, np.uint32))
    return simulation


def many_species(bench: Bench) -> None:
    """No baseline can hold this model. It is timed on the first backend alone."""
    name = bench.backends[0]
    for given in bench.size(FULL, QUICK[:1]):
        simulation = with_many_species(given.side, given.particles, name)
        simulation.step(given.steps)
        check(not simulation.validate()[1], f"the lattice is unsound on {name}")
        check(simulation.counters["fired"], f"nothing reacts on {name}")
        time_step(bench, f"300 species, {given}", name, simulation, given.steps, runs=3)


def on_cpu(bench: Bench) -> None:
    from .baselines.rdme_ecell4 import free_diffusion

    side, particles, steps = bench.size((64, 10**5, 500), (32, 1000, 20))
    diffusion, spacing, dt = 1e-14, 32e-9, 50e-6
    model = rdme.Model((side,) * 3, spacing, dt)
    model.species("A", diffusion)
    model.place("A", particles)
    peer, ours = free_diffusion(side, particles, diffusion, spacing), rdme.Simulation(model, backend="cpu")
    before = ours.occupancy
    peer.run(steps * dt), ours.step(steps)
    # A particle hops along each of six directions at the rate D / h².
    hops = 6 * diffusion / spacing**2 * steps * dt * particles
    check_close(peer.num_steps(), hops, "E-Cell4's number of hops", rtol=0.25)
    check(ours.occupancy.sum() == particles and (ours.occupancy != before).any(), "cpu loses particles, or moves none")
    work = f"free diffusion, a simulated second of {side}³"
    calls: dict[str, Call] = {"E-Cell4": partial(peer.run, steps * dt), "cpu": partial(ours.step, steps)}
    for who, times in bench.in_turns(calls, 15).items():
        bench.record(work, who, [each / (steps * dt) for each in times], "s", baseline="E-Cell4", targets=[Share(1)])
