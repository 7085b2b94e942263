"""The standard models: four of BioDynaMo's, and a spheroid."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _checks, _tumour
from ._simulation import DEFAULT_SEED, Simulation
from ._spheroid import spheroid

# How long each model runs.
STEPS = {"growth": 111, "division": 5, "soma": 6000, "tumour": 500, "spheroid": 800}


def _lattice(side: int) -> NDArray[Any]:
    return 20.0 * np.indices((side,) * 3).reshape(3, -1).T


def _scattered(count: int, lo: float, hi: float, options: dict[str, Any]) -> NDArray[np.float64]:
    # NumPy promises the same stream in every release only of its bit generators.
    seed = _checks.whole(options.get("seed", DEFAULT_SEED), "seed", 0, 2**64 - 1)
    bits = np.random.Philox(key=seed).random_raw((count, 3))
    return np.asarray(lo + (hi - lo) * 2.0**-53 * (bits >> np.uint64(11)))


def _growth(options: dict[str, Any]) -> Simulation:
    simulation = Simulation(_lattice(4), 5, **{"dt": 0.1, "max_displacement": 12.3, **options})
    simulation.add_growth(threshold=10, rate=50)
    return simulation


def _division(options: dict[str, Any]) -> Simulation:
    simulation = Simulation(_lattice(64), 30, **{"adherence": 0.4, "mass": 1, **options})
    simulation.add_growth(threshold=30.05, rate=5000)
    return simulation


def _soma(options: dict[str, Any]) -> Simulation:
    own: dict[str, Any] = {"mass": 0.1, "types": np.repeat([0, 1], 16000), "bounds": "closed", "hi": 800}
    simulation = Simulation(_scattered(32000, 275, 525, options), 10, **own | options)
    for kind in (0, 1):
        name = f"substance_{kind}"
        simulation.add_substance(name, diffusion=0.05, decay=0.001, resolution=40)
        simulation.add_secretion(name, type=kind)
        simulation.add_chemotaxis(name, 0.75, type=kind)
    return simulation


def _tissue_with_tumour(options: dict[str, Any]) -> Simulation:
    return _tumour.tumour(_scattered(2400, 0, 100, options), **{"bounds": "closed", **options})


def model(name: str, **options: Any) -> Simulation:
    """The model "growth", "division", "soma", "tumour" or "spheroid".

    `options` are Simulation's, and override the model's.
    """
    builders = {"growth": _growth, "division": _division, "soma": _soma, "tumour": _tissue_with_tumour}
    builders["spheroid"] = spheroid
    simulation = builders[_checks.choice(name, "the model", builders)](options)
    simulation._model = name
    return simulation
