"""Weak scaling on the CPU, with one thread a rank, beside as many independent runs; and the cost of a halo exchange."""

from __future__ import annotations

import time
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import accel
from accel import distributed, xp
from accel.algorithms import life, rdme

from . import _child
from ._measure import Bench, Share, check

GENERATIONS, STEPS = 112, 8
HALO_KIB = 64, 256, 1024, 4096
EXCHANGES = 20


class Work(NamedTuple):
    step: Callable[[], None]
    # A summary of the state, which must not depend on the number of ranks.
    result: Callable[[], Any]


def life_work(side: int, shares: int, comm: Any) -> Work:
    simulation = life.Simulation.random(side, side * shares, backend="cpu", comm=comm)
    return Work(lambda: simulation.step(GENERATIONS), lambda: simulation.population)


def rdme_work(side: int, shares: int, comm: Any) -> Work:
    """A + B ⇌ C with a hop probability of 1/6, at 0.06 particles a site."""
    model = rdme.Model((side, side, side * shares), 1.0, 1.0)
    for name in "ABC":
        model.species(name, diffusion=1 / 6)
        model.place(name, side**3 // 50 * shares)
    model.reaction("A + B -> C", propensity=0.001)
    model.reaction("C -> A + B", propensity=0.00002)
    simulation = rdme.Simulation(model, backend="cpu", comm=comm)
    return Work(lambda: simulation.step(STEPS), lambda: (zlib.crc32(simulation.slots), simulation.counters))


WORKS = {"Life": life_work, "Reaction-diffusion": rdme_work}


def slowest_seconds(work: Callable[[], None], comm: Any, runs: int) -> list[float]:
    """The times that the slowest rank takes, when all start together."""
    times = []
    for _ in range(runs):
        comm.Barrier()
        start = time.perf_counter()
        work()
        times.append(max(comm.allgather(time.perf_counter() - start)))
    return times


def scale(sides: list[int], runs: int) -> dict[str, Any] | None:
    """On each rank. The first gives the times of each work, as independent runs and then split."""
    comm, results = distributed.world(), {}
    for (name, make), side in zip(WORKS.items(), sides, strict=True):
        works = [make(side, 1, None), make(side, comm.size, comm)] if comm.size > 1 else [make(side, 1, None)]
        for work in works:
            work.step()
        if comm.size == 2:
            (whole := make(side, comm.size, None)).step()
            check(works[1].result() == whole.result(), f"{name} differs from a single process's")
        results[name] = [slowest_seconds(work.step, comm, runs) for work in works]
    return None if comm.rank else results


def ranks(bench: Bench) -> None:
    cores, sides = accel.get_backend("cpu").device.compute_units, bench.size((8192, 128), (256, 12))
    for count in [count for count in bench.size((1, 2, 4, 8), (1, 2)) if count <= cores]:
        found = _child.call(f"{__name__}:scale", sides, bench.repeats(7), ranks=count, ACCEL_NUM_THREADS="1")
        for name, (alone, *split) in found.items():
            if count == 1:
                bench.record(f"{name}, split", "1 process", alone, "s")
            else:
                bench.record(
                    f"{name}, split", f"{count} ranks", *split, "s", baseline="1 process", targets=[Share(0.8)]
                )
                bench.record(f"{name}, independent runs", f"{count} ranks", alone, "s")


def exchange(names: list[str], runs: int) -> list[tuple[str, int, list[float]]] | None:
    """On each of two ranks. The first gives the times of EXCHANGES exchanges, by backend and size."""
    comm, slabs, results = distributed.world(), distributed.Slabs(8, periodic=True), []
    for name in names:
        for size in HALO_KIB:
            slab = xp.full((slabs.rows, size << 10), comm.rank, dtype=xp.uint8, device=distributed.rank_backend(name))

            def several(slab: accel.Array = slab) -> None:
                for _ in range(EXCHANGES):
                    slabs.exchange(slab)
                slab.backend.synchronize()

            several()
            check((slab[0].to_numpy() == 1 - comm.rank).all(), f"a halo is wrong on {name}")
            results.append((name, size, slowest_seconds(several, comm, runs)))
    return None if comm.rank else results


def halos(bench: Bench) -> None:
    for name, size, times in _child.call(f"{__name__}:exchange", bench.backends, bench.repeats(5), ranks=2):
        bench.record(f"two halos of {size:,} KiB", name, [1e6 * each / EXCHANGES for each in times], "µs")
