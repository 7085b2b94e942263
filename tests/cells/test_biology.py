"""Growth, division, fields, users' kernels and substances."""

import numpy as np
import pytest

import accel
from accel.algorithms import cells
from tests.cells import oracle
from tests.cells.test_mechanics import SIZE, close, made

# No force moves a cell that adheres like this.
STUCK = 1e30


@accel.kernel
def divide_marked(cells: cells.Cells, q: float, phi: float, theta: float) -> None:
    i = accel.global_id(0)
    if cells.type[i] == 1 and cells.step() == 0:
        cells.divide(i, q, phi, theta)


@accel.kernel
def observe(cells: cells.Cells) -> None:
    i = accel.global_id(0)
    if i < cells.size:
        here, food = cells.position(i), cells.substances.food
        cells.fields.seen[i] = food.value(here), *food.gradient(here), cells.random(i).uniform(accel.float32)
        food.secrete(here, 2)
        cells.tractor[i, 0] = 100


@pytest.mark.slow(on="jax")
def test_a_known_division(dtype):
    simulation = made([(5, 6, 7)], 10, dtype, mass=5, adherence=STUCK, types=1)
    simulation.add_kernel(divide_marked, 0.75, 0.12, 0.34)
    simulation.step()
    expected = [(4.924424614771, 5.973266199172, 6.335172788491), (5.100767180306, 6.035645067770, 7.886436282012)]
    close(simulation.positions, expected, dtype)
    close(simulation.diameters, [8.298265333662, 7.539474411292], dtype)
    close(simulation.mass, [2.857142857143, 5 - 2.857142857143], dtype)
    assert simulation.types.tolist() == [1, 1] and (simulation.adherence == dtype.type(STUCK)).all()


def test_a_known_growth(dtype):
    simulation = made([(0, 0, -99), (0, 0, -200), (0, 0, -300)], [30, 30, 1], dtype, types=[0, 1, 2])
    simulation.add_growth(type=0)
    simulation.add_growth(type=2, rate=-300)
    simulation.step()
    close(simulation.diameters, [30.002121915820, 30, 0.01], dtype)
    np.testing.assert_allclose(simulation.mass[0], np.pi / 6 * 30**3 + 3, rtol=1e-6)


@pytest.mark.slow(but_on=("numpy", "gpu"))
@pytest.mark.accel_requires("float64")
def test_daughters_come_in_order_of_mother_and_inherit(backend):
    diameters = np.where(np.arange(SIZE) % 3, 5, 12.0)
    simulation = made(oracle.clouds(SIZE)["random"], diameters, "float64", adherence=STUCK)
    simulation.add_field("birth", np.arange(SIZE))
    simulation.add_field("axis", np.arange(SIZE)[:, None] * [1.0, -1.0])
    simulation.step()  # The rows are now out of id order.
    simulation.tractor = 0, 0, 100
    simulation.add_growth(threshold=11, rate=0)
    positions, mass = simulation.positions, simulation.mass
    simulation.step()
    mothers, daughters = np.arange(0, SIZE, 3), np.arange(SIZE, len(simulation))
    assert simulation.fields["birth"].tolist() == [*range(SIZE), *mothers]
    np.testing.assert_array_equal(simulation.fields["axis"], simulation.fields["birth"][:, None] * [1, -1])
    new_mass, new_positions = simulation.mass, simulation.positions
    new_positions[:SIZE, 2] -= 1  # Only the mothers had a tractor.
    ratio, turn, height = np.transpose([oracle.uniforms(4357, 1, id, 2**30) for id in mothers.tolist()])
    np.testing.assert_allclose(new_mass[daughters] / new_mass[mothers], 0.9 + 0.2 * ratio)
    np.testing.assert_allclose(new_mass, np.pi / 6 * simulation.diameters**3)
    np.testing.assert_allclose(new_mass[mothers] + new_mass[daughters], mass[mothers])
    moments = new_mass[:, None] * new_positions
    np.testing.assert_allclose((moments[mothers] + moments[daughters]) / mass[mothers, None], positions[mothers])
    ring = np.sqrt(1 - (2 * height - 1) ** 2) * np.exp(2j * np.pi * turn)
    directions = np.column_stack([ring.real, ring.imag, 2 * height - 1])
    close(new_positions[daughters] - new_positions[mothers], 2.25 * directions, "float64")


def empty_cube(dtype, **medium):
    simulation = cells.Simulation([], dt=1, bounds="closed", hi=10, dtype=dtype)
    simulation.add_substance("food", resolution=5, **medium)
    return simulation


@pytest.mark.parametrize(("voxel", "decay", "kept", "beside"), [((2, 2, 2), 0.1, 15, 6), ((0, 0, 0), 0, 62.5, 3)])
def test_known_diffusion(voxel, decay, kept, beside, dtype):
    simulation, values = empty_cube(dtype, diffusion=0.5, decay=decay), np.zeros((5, 5, 5))
    values[voxel] = 100
    simulation.substances["food"] = values
    simulation.step()
    steps = abs(np.indices((5, 5, 5)).T - voxel).sum(axis=3).T
    assert (steps == 1).sum() == beside
    close(simulation.substances["food"], np.where(steps == 0, kept, 12.5 * (steps == 1)), dtype)


@pytest.mark.parametrize("edges", ["no-flux", "periodic", "open", "dirichlet"])
def test_edges(edges, dtype):
    edge_value = 7 * (edges == "dirichlet")
    simulation = empty_cube(dtype, diffusion=0.5, decay=0.1, edges=edges, edge_value=edge_value)
    simulation.substances["food"] = values = np.random.default_rng(0).uniform(0, 9, (5, 5, 5))
    simulation.step(2)
    for _ in range(2):
        values = oracle.diffused(values, 0.9, 0.125, edges, edge_value)
    close(simulation.substances["food"], values, dtype)


def in_food(dtype):
    """Cells in a random substance, with their voxels and the gradients there."""
    rng = np.random.default_rng(4)
    options = {"types": np.arange(SIZE) % 2, "adherence": STUCK, "bounds": "closed", "lo": -20, "hi": 30}
    simulation = cells.Simulation(rng.uniform(-18, 28, (SIZE, 3)), tractor=0, dtype=dtype, **options)
    simulation.add_substance("food", resolution=5)
    simulation.substances["food"] = values = rng.uniform(0, 9, (5, 5, 5))
    voxels = tuple(((simulation.positions + 20) // 10).astype(int).T)
    return simulation, values, voxels, np.stack(np.gradient(values, 10), axis=3)[voxels]


def test_secretion_and_chemotaxis(dtype):
    simulation, values, voxels, gradients = in_food(dtype)
    simulation.add_secretion("food", -3, type=0)
    simulation.add_chemotaxis("food", 0.75, type=1)
    expected = simulation.positions
    expected[1::2] += (0.75 * gradients / np.linalg.norm(gradients, axis=1, keepdims=True))[1::2]
    simulation.step()
    np.add.at(values, voxels, -3 * (simulation.types == 0))
    assert values.min() < 0
    close(simulation.substances["food"], np.maximum(values, 0), dtype)
    close(simulation.positions, expected, dtype)


@pytest.mark.slow(but_on=("numpy", "gpu"))
@pytest.mark.accel_requires("float64")
def test_many_substances_that_share_launches(backend):
    simulation, values, _, _ = in_food("float64")
    positions, expected = simulation.positions, {"food": values}
    for k, resolution in enumerate((5, 5, 5, 5, 2, 5)):
        simulation.add_substance(f"s{k}", resolution=resolution, decay=10 * k)
        expected[f"s{k}"] = np.zeros((resolution,) * 3)
    for name, quantity in (("s0", 1), ("s0", 0.25), *((f"s{k}", k) for k in range(1, 6)), ("food", 7)):
        simulation.add_secretion(name, quantity)
        np.add.at(expected[name], tuple(((positions + 20) * len(expected[name]) // 50).astype(int).T), quantity)
    simulation.step()
    for k, name in enumerate(expected, -1):
        close(simulation.substances[name], expected[name] * (1 - 10 * max(k, 0) * simulation.time), "float64")


def test_a_flat_substance_moves_nothing_and_has_a_ceiling(quick_backend):
    simulation = made([(50, 50, 50)], 1, "float64", bounds="closed")
    simulation.add_substance("food")
    simulation.add_secretion("food", 3e15)
    simulation.add_chemotaxis("food", 1)
    simulation.step(2)
    assert simulation.positions.tolist() == [[50, 50, 50]] and simulation.substances["food"].sum() == 1e15


@pytest.mark.slow(but_on=("numpy", "gpu"))
@pytest.mark.accel_requires("float64")
def test_a_kernel_of_ones_own_reads_and_writes(backend, early_recording):
    simulation, values, voxels, gradients = in_food("float64")
    simulation.add_field("seen", np.zeros((SIZE, 5)))
    simulation.add_kernel(observe, divides=False)
    before = simulation.positions
    simulation.step()
    seen = simulation.fields["seen"]
    close(seen[:, :4], np.column_stack([values[voxels], gradients]), "float64")
    np.add.at(values, voxels, 2)
    close(simulation.substances["food"], values, "float64")
    close(simulation.positions - before, [(1, 0, 0)] * SIZE, "float64")
    # A replayed step must draw new numbers.
    simulation.step(4)
    assert simulation.fields["seen"][:, 4].tolist() == [oracle.uniforms(4357, 4, id, 0)[0] for id in range(SIZE)]


AGEING = 1.0


@accel.kernel
def age(cells: cells.Cells) -> None:
    i = accel.global_id(0)
    if i < cells.size:
        cells.fields.age[i] += AGEING


@accel.function
def push(cells: cells.Cells, i: int, j: int, distance: float) -> float:
    return AGEING - 1


@pytest.mark.slow(but_on="cpu")
def test_a_rebound_global_reaches_a_kernel_and_a_law_after_a_long_run(backend, monkeypatch):
    ageing, pushed = cells.Simulation([(0, 0, 0)]), cells.Simulation([(0, 0, 0), (0.5, 0, 0)], mass=1, force=push)
    ageing.add_field("age")
    ageing.add_kernel(age, divides=False)
    ageing.step(210), pushed.step(210)
    monkeypatch.setitem(globals(), "AGEING", 5.0)
    ageing.step(), pushed.step()
    assert ageing.fields["age"].tolist() == [215]
    assert pushed.positions[0, 0] == pytest.approx(-4 * pushed.time / pushed.steps)
