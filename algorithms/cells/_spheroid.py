"""A ball of cells that outgrows its oxygen, and so dies at its centre. It is made of rules alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._simulation import Simulation

LIVING, NECROTIC = 0, 1
_SIDE, _RADIUS, _SPACING = 400.0, 45.0, 11.0


def spheroid(options: dict[str, Any]) -> Simulation:
    own: dict[str, Any] = {"mass": 1, "dt": 0.1, "bounds": "closed", "lo": 0.0, "hi": _SIDE} | options
    offsets = _SPACING * (np.indices((9, 9, 9)).reshape(3, -1).T - 4)
    offsets = offsets[np.linalg.norm(offsets, axis=1) <= _RADIUS]
    # Sizes are spread over the cell cycle by the golden ratio, so that the cells do not all divide in one step.
    diameters = 9.5 + 2.5 * (0.618034 * np.arange(len(offsets)) % 1)
    simulation = Simulation(offsets + (own["lo"] + own["hi"]) / 2, diameters, **own)
    simulation.add_substance("oxygen", diffusion=600, resolution=20, edges="dirichlet", edge_value=1)
    simulation.substances["oxygen"] = 1
    simulation.add_uptake("oxygen", 300, type=LIVING)
    simulation.add_growth(threshold=12, rate=30, type=LIVING)
    simulation.add_death(1, substance="oxygen", below=0.35, type=LIVING, becomes=NECROTIC)
    simulation.add_death(0.02, type=NECROTIC)
    return simulation
