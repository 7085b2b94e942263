"""Assigning between steps, and the refusal of bad values."""

import dataclasses

import numpy as np
import pytest

import accel
from accel.algorithms import cells
from tests.cells import oracle

pytestmark = pytest.mark.usefixtures("quick_backend")
PAIR = [(0, 0, 0), (0, 8, 0)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"positions": [(0, 0, 0), (1, np.nan, 0)]}, "cell 1: the position is [1.0, nan, 0.0]"),
        ({"positions": [(0, 0), (1, 1)]}, "shape (N, 3)"),
        ({"positions": [(0, 0, 0), (1, 1)]}, "one length"),
        ({"positions": [(0, 0, 0), (1e39, 0, 0)], "dtype": "float32"}, "which float32 cannot hold"),
        ({"diameters": [1, 0]}, "cell 1: the diameter is 0"),
        ({"diameters": [1, 2, 3]}, "shape (2,)"),
        ({"diameters": "10"}, "must be numbers"),
        ({"mass": [-1, 1]}, "cell 0: the mass is -1"),
        ({"adherence": [0, -1]}, "cell 1: the adherence"),
        ({"tractor": (0, np.inf, 0)}, "cell 0: the tractor"),
        ({"types": [0, 1.5]}, "cell 1: the type is 1.5"),
        ({"dt": 0}, "dt must be above 0"),
        ({"dt": np.nan}, "dt must be a finite number"),
        ({"max_displacement": -1}, "max_displacement"),
        ({"lo": 5, "hi": 5}, "hi must be above lo"),
        ({"bounds": "periodic"}, "'open', 'closed', 'torus'"),
        ({"bounds": "torus", "hi": 19}, "less than twice the cutoff of 10"),
        ({"cutoff": "all"}, "'full'"),
        ({"dtype": "int32"}, "dtype"),
        ({"seed": -1}, "seed"),
        ({"force": abs}, "@accel.function"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(accel.InputError) as caught:
        cells.Simulation(**{"positions": PAIR, "diameters": 10, **options})
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("act", "words"),
    [
        (lambda s: s.step(-1), "steps"),
        (lambda s: s.add_field("mass"), "taken"),
        (lambda s: s.add_field("a b"), "Python name"),
        (lambda s: s.add_kernel(print), "@accel.kernel"),
        (lambda s: s.add_secretion("food"), "add_substance first"),
        (lambda s: s.add_substance("food", diffusion=1e4, decay=400), "the largest dt is 0.001"),
        (lambda s: s.add_substance("food", edge_value=1), "dirichlet"),
        (lambda s: s.add_substance("food") or s.substances.__setitem__("food", -1), "from 0 to"),
        (lambda s: cells.Simulation(PAIR).add_substance("food"), "bounds='closed'"),
    ],
)
def test_bad_biology_is_named(act, words):
    with pytest.raises(accel.InputError, match=words):
        act(cells.Simulation(PAIR, 10, bounds="closed"))


def test_columns_can_be_assigned_once_the_cells_are_sorted(early_recording):
    positions, rng = oracle.clouds(64)["random"], np.random.default_rng(0)
    simulation = cells.Simulation(positions[::-1], 5, mass=2, tractor=0)
    simulation.step(3)
    simulation.diameters = 10
    np.testing.assert_allclose(simulation.mass, 16)
    columns = {"mass": rng.uniform(1, 2, 64), "adherence": rng.uniform(0, 9, 64), "tractor": rng.normal(size=(64, 3))}
    columns |= {"positions": positions, "diameters": 10, "types": np.arange(64)}
    fresh = cells.Simulation(**columns)
    for name, values in columns.items():
        setattr(simulation, name, values)
    with pytest.raises(accel.InputError, match="cell 0"):
        simulation.diameters = -1
    with pytest.raises(AttributeError):
        simulation.dt = 1
    for each in (simulation, fresh):
        each.step()
    for name in columns:
        np.testing.assert_array_equal(getattr(simulation, name), getattr(fresh, name))


def test_a_run_that_blows_up_names_the_cell_and_can_be_mended():
    simulation = cells.Simulation([*PAIR, (50, 0, 0)], 10, dt=10, tractor=[(0, 0, 0), (0, 0, 0), (1e308, 0, 0)])
    with pytest.raises(accel.InputError, match=r"cell 2, by step 3: .* no longer finite"):
        simulation.step(3)
    with pytest.raises(accel.InputError, match=r"cell 2, by step 4: the position is \[inf"):
        simulation.step()
    simulation.positions = [*PAIR, (50, 0, 0)]
    simulation.step()
    assert simulation.positions[0, 1] < 0


def test_cells_that_outgrow_their_torus_are_an_error():
    simulation = cells.Simulation(PAIR, 10, bounds="torus", hi=21, tractor=0, backend="numpy")
    simulation.diameters = 11
    with pytest.raises(accel.InputError, match="twice the cutoff of 11"):
        simulation.step()


def test_what_cannot_fit_is_refused_at_once(quick_backend, monkeypatch):
    with pytest.raises(accel.InputError, match="limit of 500,000,000"):
        cells.Simulation(np.broadcast_to(0.0, (10**9, 3)))
    monkeypatch.setattr(quick_backend, "device", dataclasses.replace(quick_backend.device, memory=1 << 30))
    with pytest.raises(accel.OutOfMemoryError, match="100,000,000 cells"):
        cells.Simulation(np.broadcast_to(0.0, (10**8, 3)))


def test_float64_is_the_default_where_the_device_has_it(quick_backend, monkeypatch):
    assert cells.Simulation(PAIR).positions.dtype == np.float64
    monkeypatch.setattr(quick_backend, "device", dataclasses.replace(quick_backend.device, capabilities=frozenset()))
    assert cells.Simulation(PAIR).positions.dtype == np.float32
    with pytest.raises(accel.InputError, match="no float64"):
        cells.Simulation(PAIR, dtype=np.float64)
