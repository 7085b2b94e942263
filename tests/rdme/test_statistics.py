"""Runs whose statistics are known from theory or from published suites. Tolerances are about four deviations."""

import numpy as np
import pytest

from accel.algorithms import rdme
from accel.algorithms.rdme._forms import Choice


def unit_model(side, **options):
    """With h = dt = 1, D is the hop probability and a propensity is a probability."""
    return rdme.Model((side,) * 3, 1.0, 1.0, **options)


def one_a_site(simulation, sites, copies=1):
    slots = np.zeros_like(simulation.slots)
    slots[sites, :copies] = 1
    simulation.set_slots(slots)


def mean_square_displacement(start):
    model = unit_model(64)
    for name in "XYZ":
        model.species(name, 0.25)
    simulation, coordinates = start(model), np.unravel_index(np.arange(64**3), (64,) * 3)[::-1]
    for name, coordinate in zip("XYZ", coordinates, strict=True):
        assert simulation.add(np.flatnonzero(coordinate == 32).repeat(2), name).all()
    simulation.step(100)
    slots = simulation.slots
    total = sum(np.average((c - 32) ** 2, weights=(slots == s).sum(1)) for s, c in enumerate(coordinates, 1))
    assert total == pytest.approx(150, rel=0.04)


def decay(start):
    model = unit_model(32)
    model.species("A", 0.25)
    model.reaction("A ->", propensity=0.01)
    simulation = start(model)
    one_a_site(simulation, slice(None))
    simulation.step(100)
    assert simulation.counts()["A"] == pytest.approx(11994, abs=350)


def birth_and_death(start):
    model = unit_model(16)
    model.species("A", 0.25)
    model.reaction("-> A", propensity=0.02)
    model.reaction("A ->", propensity=0.02)
    simulation = start(model)
    simulation.step(500)
    held = simulation.occupancy
    assert held.mean() == pytest.approx(1, abs=0.07)
    assert held.var() / held.mean() == pytest.approx(1, abs=0.09)


def capped_birth_and_death(start):
    model = unit_model(32, capacity=6)
    model.species("A", size=2)
    model.reaction("-> A", propensity=0.1)
    model.reaction("A ->", propensity=0.05)
    simulation = start(model)
    simulation.step(300)
    shares = simulation.occupancy_histogram(4, particles=True) / 32**3
    assert shares == pytest.approx(np.array([3, 6, 6, 4, 0]) / 19, abs=0.011) and not shares[4]


def crowded(start):
    model = unit_model(12, slots=8, capacity=4)
    model.species("A", 0.01)
    simulation, seen = start(model), []
    one_a_site(simulation, slice(None), copies=3)
    simulation.step(330)
    simulation.step(600, hook=lambda now: seen.append(now.occupancy_histogram(4)))
    assert len(seen) == 600 and (np.array(seen) @ np.arange(5) == 3 * 12**3).all()
    assert abs(np.mean(seen, 0) / 12**3 - [0.0157, 0.0777, 0.1927, 0.3187, 0.3952]).sum() / 2 < 0.01


def bimolecular_tutorial(start):
    simulation, seen = start(rdme.load_model("bimolecular")), []
    simulation.step(500)
    simulation.step(10000, hook=lambda now: seen.append(now.counts()), every=5)
    a, b, c = np.array([list(counts.values()) for counts in seen]).T
    assert (a + c == 1000).all() and (a == b).all()
    assert c.mean() == pytest.approx(269.9, abs=6.4)
    assert c.std() == pytest.approx(12.46, abs=3.2)


def dsmts(start, count, reactions, expected):
    """A case of the Discrete Stochastic Model Test Suite: the mean and deviation of X at 10, 25 and 50 s."""
    model, replicates = rdme.Model((4, 4, 4), 1.0, 0.05), 200
    model.species("X", 5.0)
    model.species("Y", 5.0)
    for equation, order, constant in reactions:
        model.reaction(equation, propensity=constant * 64.0 ** (order - 1))
    model.place("X", count)
    simulation = start(model, replicates=replicates)
    for steps, (mean, deviation) in zip((200, 300, 500), expected, strict=True):
        simulation.step(steps)
        z = (simulation.counts()["X"] - mean) / deviation
        assert abs(np.sqrt(replicates) * z.mean()) < 4
        assert abs(np.sqrt(replicates / 2) * ((z**2).mean() - 1)) < 5


def dsmts_001_01(start):
    expected = (90.484, 13.447), (77.880, 19.020), (60.653, 22.387)
    dsmts(start, 100, [("X -> 2 X", 1, 0.1), ("X ->", 1, 0.11)], expected)


def dsmts_002_01(start):
    dsmts(start, 0, [("-> X", 0, 1.0), ("X ->", 1, 0.1)], [(6.3212, 2.5142), (9.1792, 3.0297), (9.9326, 3.1516)])


def dsmts_003_01(start):
    expected = (52.214, 5.512), (34.887, 4.965), (28.542, 4.789)
    dsmts(start, 100, [("2 X -> Y", 2, 0.0005), ("Y -> 2 X", 1, 0.01)], expected)


QUICK = [decay, birth_and_death]
LONG = [
    crowded,
    mean_square_displacement,
    capped_birth_and_death,
    bimolecular_tutorial,
    dsmts_001_01,
    dsmts_002_01,
    dsmts_003_01,
]


@pytest.mark.parametrize("case", QUICK)
def test_the_quick_cases(quick_backend, case):
    def start(model):
        simulation = rdme.Simulation(model)
        # This form compiles once for all shapes.
        simulation._stepper.forced = Choice("general")
        return simulation

    case(start)


@pytest.mark.slow
@pytest.mark.parametrize("case", [*QUICK, *LONG])
def test_every_case_in_its_fastest_form(backend, case):
    if not (backend.device.supports("gpu") or backend.device.supports("simd")):
        pytest.skip("takes too long without a GPU or vectors")
    case(rdme.Simulation)
