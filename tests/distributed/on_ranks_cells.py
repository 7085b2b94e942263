"""Runs on every rank: cells in slabs are the single process's, to rounding. The argument is a folder to write in."""

import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel.algorithms import cells
from accel.algorithms.cells import _slab

_slab._STEPS_BETWEEN_CUTS = 3
rng = np.random.default_rng(0)


def tissue(positions, comm, **options):
    diameters = np.linspace(6, 10.2, len(positions))
    simulation = cells.Simulation(positions, diameters, mass=1, tractor=0, comm=comm, **options)
    simulation.types = np.arange(len(positions)) % 2
    simulation.add_growth(threshold=10, rate=3000)
    if "bounds" in options:
        simulation.add_substance("food", diffusion=50, resolution=4)
        simulation.add_secretion("food", 0.3, type=0)
        simulation.add_chemotaxis("food", 2, type=1)
        simulation.add_uptake("food", 5000)
        simulation.add_death(8, substance="food", below=0.5)
    return simulation


def assert_agree(split, single):
    assert (len(split), split.steps) == (len(single), single.steps)
    assert_array_equal(split.ids, single.ids)
    assert_array_equal(split.types, single.types)
    for name in ("positions", "diameters", "mass"):
        assert_allclose(getattr(split, name), getattr(single, name), rtol=0, atol=1e-9)
    for name, values in single.substances.items():
        assert_allclose(split.substances[name], values, rtol=0, atol=1e-9)


# Ranks sleep until all have started MPI, and spin from then on, so they compile first.
tissue(np.eye(3), None).step()
comm, folder = accel.distributed.world(), Path(sys.argv[1])
# A torus has kernels of its own, and the other ranks spin while one compiles.
TORUS_BACKEND = None if accel.get_backend().device.supports("gpu") else "numpy"
CASES = [
    # The slabs are thinner than the cutoff, and ghosts cross the seam.
    (rng.uniform(0, 27, (40, 3)), {"bounds": "torus", "hi": 27, "backend": TORUS_BACKEND}),
    (rng.uniform(0, 1, (200, 3)) * (40, 400, 0), {}),
]
for positions, options in CASES:
    split, single = tissue(positions, comm, **options), tissue(positions, None, **options)
    jumps = rng.normal(0, 3000, positions.shape) * (rng.random((len(positions), 1)) < 0.2)
    for each in (split, single):
        each.tractor = jumps
        each.remove([3, 4])
        each.step(4)
    # Some have divided; and with a rule of death, more are gone than the two that were removed.
    assert single.ids[-1] >= len(positions)
    assert (single.ids[-1] + 1 - len(single) > 2) == bool(options)
    assert_agree(split, single)
    assert split._population.size < 1.3 * len(single) / comm.size + 5
    split.save(folder / "split.npz")
    assert_agree(cells.Simulation.load(folder / "split.npz"), single)
    resumed = cells.Simulation.load(folder / "split.npz", comm=comm, backend=split.backend)
    for each in (resumed, single):
        each.step()
        each.positions = each.positions[::-1]
        each.step()
    assert_agree(resumed, single)

# All cells are at one place, so all but one rank are left with none.
split, single = (cells.Simulation(np.ones((5, 3)), tractor=0, comm=each) for each in (comm, None))
for each in (split, single):
    each.step(2)
assert_agree(split, single)

dying = cells.Simulation(np.eye(3), tractor=0, comm=comm, backend=TORUS_BACKEND)
dying.add_death(type=0)
dying.step(2)
assert dying.positions.shape == (0, 3)

with pytest.raises(accel.InputError, match="does not exist"):
    split.save(folder / "absent" / "cells.csv")
broken = cells.Simulation(np.eye(3), dt=10, tractor=np.diag([0, 1e308, 0]), comm=comm)
for words in ("cell 1, by step 2: its force", "cell 1, by step 4: the position"):
    with pytest.raises(accel.InputError, match=words):
        broken.step(2)
if comm.size > 1:
    with pytest.raises(accel.InputError, match="cannot feed"):
        cells.Simulation([(0, 0, 0)], comm=comm)
if comm.rank == 0:
    print("all is well")
