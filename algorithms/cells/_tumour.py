"""A tumour that grows in passive tissue: a model with a kernel and a field of its own, as a user would write it."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._proliferation import TUMOUR, proliferate
from ._simulation import Simulation


def tumour(tissue: Any, **options: Any) -> Simulation:
    """One tumour cell, after the passive cells at the positions `tissue`."""
    malignant = np.arange(len(tissue) + 1) == len(tissue)
    positions = np.vstack([tissue, (20, 50, 50)])
    simulation = Simulation(positions, np.where(malignant, 6, 7.5), types=TUMOUR * malignant, **options)
    simulation.add_field("can_divide", malignant)
    simulation.add_kernel(proliferate)
    return simulation
