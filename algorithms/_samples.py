"""A small run of each algorithm on the default backend, for `accel check`. All devices have its float32."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from . import cells, frechet, life, rdme, sat
from .reachability import BitMatrix


def _life() -> list[ArrayLike]:
    return [life.run(np.random.default_rng(1).integers(0, 2, (90, 300), dtype=np.uint8), 40)]


def _cells() -> list[ArrayLike]:
    tissue = cells.Simulation(np.random.default_rng(2).uniform(0, 40, (200, 3)), diameters=10, dtype=np.float32)
    tissue.step(3)
    return [tissue.positions]


def _rdme() -> list[ArrayLike]:
    model = rdme.Model((8, 8, 8), spacing=32e-9, dt=50e-6, slots=5)
    model.species("A", diffusion=1e-12)
    model.species("B", diffusion=0.5e-12)
    model.reaction("2 A -> B", rate=1e6)
    simulation = rdme.Simulation(model, seed=1)
    simulation.distribute("A", 300)
    simulation.step(10)
    return [list(simulation.counts().values()), simulation.occupancy]


def _closure() -> list[ArrayLike]:
    return [BitMatrix.from_edges(np.random.default_rng(3).integers(0, 300, (330, 2))).closure().to_edges()]


def _frechet() -> list[ArrayLike]:
    p, q = np.random.default_rng(4).normal(size=(2, 70, 2)).cumsum(axis=1)
    return [frechet.distance(p, q, kind, tolerance=1e-5, dtype=np.float32) for kind in ("continuous", "discrete")]


def _sat() -> list[ArrayLike]:
    random = np.random.default_rng(5)
    clauses = (random.integers(1, 31, (105, 3)) * random.choice([-1, 1], (105, 3))).tolist()
    return [int(sat.count(clauses)), sat.solve(clauses, first=True, engine="search").model or []]


SAMPLES: dict[str, Callable[[], list[ArrayLike]]] = {
    each.__name__.strip("_"): each for each in (_life, _cells, _rdme, _closure, _frechet, _sat)
}
