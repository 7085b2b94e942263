"""Forces, displacement and bounds, against known answers and a sum over all pairs."""

import numpy as np
import pytest

import accel
from accel.algorithms import cells
from tests.cells import oracle

SIZE = 64
PAIR = [(0, 0, 0), (0, 8, 0)]
# One step then moves a cell by its force.
BY_FORCE = {"mass": 1, "dt": 1, "max_displacement": 1e9}


def close(found, expected, dtype):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9 if dtype == "float64" else 1e-4)


def made(positions, diameters, dtype, **options):
    """Always with a tractor, so that all cases share their compiled kernels."""
    return cells.Simulation(positions, diameters, dtype=dtype, **{"tractor": 0, **options})


def moved(simulation):
    before = simulation.positions
    simulation.step()
    return simulation.positions - before


def along_y(*values):
    return [(0, value, 0) for value in values]


KNOWN = {
    "force": ([(1.1, 1, 0.9), (0, 0, 0)], [8, 5], BY_FORCE, [(7.142918406724, 6.493562187931, 5.844205969138)]),
    "out of reach": (along_y(0, 11.01), 8, {**BY_FORCE, "cutoff": 20}, along_y(0, 0)),
    "size of the force": (PAIR, 10, BY_FORCE, along_y(-5.968871125851, 5.968871125851)),
    "pair": (PAIR, 10, {"mass": [1.4, 1.1], "adherence": [0.3, 0.4]}, along_y(-0.042634793756, 0.054262464780)),
    "adherence and tractor": (
        PAIR,
        10,
        {"mass": [1.4, 1.1], "adherence": [7, 0.4], "tractor": [(1, 0, 0), (0, 0, 2)]},
        [(0.01, 0, 0), (0, 0.054262464780, 0.02)],
    ),
    "default density": (PAIR, 10, {}, along_y(-0.000113997041, 0.000113997041)),
    "clamp": (
        PAIR,
        10,
        {"mass": 0.01, "tractor": [(100, 0, 0), (0, 0, 0)]},
        [(0.495699037423, -2.958763671586, 0), (0, 3, 0)],
    ),
    "simultaneous": (
        along_y(0, 5),
        [9, 11],
        {"mass": [1.4, 1.1], "adherence": [0.3, 0.4]},
        along_y(-0.077972062326, 0.099237170233),
    ),
    "at the cutoff": (along_y(0, 10), 10, {"mass": 1}, along_y(0, 0)),
    "full cutoff": (along_y(0, 10), 10, {"mass": 1, "cutoff": "full"}, along_y(-0.028775010008, 0.028775010008)),
    # The overlap is 2, so the force is exactly 4.
    "force equal to adherence": (PAIR, 10, {"additional_radius": 0, "attraction": 0, "adherence": 4}, along_y(0, 0)),
    "clamp of nothing": (
        PAIR,
        10,
        {"additional_radius": 0, "attraction": 0, "mass": 1, "dt": 1, "tractor": along_y(4, 0)},
        along_y(0, 3),
    ),
    "no seam": ([(1, 5, 5), (97, 5, 5)], 10, {"mass": 1, "bounds": "torus", "across_seam": False}, along_y(0, 0)),
}


@pytest.mark.parametrize("case", KNOWN)
def test_known_displacements(case, dtype):
    positions, diameters, options, expected = KNOWN[case]
    close(moved(made(positions, diameters, dtype, **options))[: len(expected)], expected, dtype)


def test_the_tractor_is_not_clamped_and_lasts_one_step(dtype):
    simulation = made([(0, 0, 0)], 1, dtype, tractor=(1000, 0, 0))
    close([moved(simulation)[0], moved(simulation)[0]], [(10, 0, 0), (0, 0, 0)], dtype)
    assert not simulation.tractor.any()


def test_a_lattice_spreads(dtype):
    steps = np.indices((3, 3, 3)).reshape(3, -1).T - 1
    expected = steps * np.array([0, 0.246780912076, 0.224195290086, 0.201609668095])[abs(steps).sum(axis=1), None]
    close(moved(made(20 * steps, 30, dtype, mass=1, adherence=0.4)), expected, dtype)


@pytest.mark.slow(but_on=("numpy", "gpu"))
def test_forces_cross_the_seam(dtype, backend):
    found = moved(made([(1, 5, 5), (97, 5, 5)], 10, dtype, mass=1, bounds="torus"))
    close(found, [(0.125916730868, 0, 0), (-0.125916730868, 0, 0)], dtype)


@pytest.mark.slow(but_on=("numpy", "gpu"))
def test_a_torus_wraps(dtype, backend):
    simulation = made([(-15, 0, 50), (-200, 0, 150)], 1e-3, dtype, bounds="torus", lo=-10, hi=30)
    simulation.step()
    close(simulation.positions, [(25, 0, 10), (0, 0, -10)], dtype)
    simulation = made([(0, 1, 1)], 1, dtype, bounds="torus", tractor=(-1e-20, 0, 0))
    simulation.step()
    assert simulation.positions[0].tolist() == [0, 1, 1]


def test_closed_walls(dtype):
    simulation = made([(-4, 100, 3), (1, 99, 30)], 1, dtype, bounds="closed", tractor=[(0, 0, 0), (-900, 900, 0)])
    simulation.step()
    top = 100 - 1e-10 if dtype == "float64" else np.nextafter(np.float32(100), np.float32(0))
    assert simulation.positions.tolist() == [[0, top, 3], [0, top, 30]]


def test_coincident_cells_part_by_opposite_draws_of_philox(dtype):
    def shifts(**options):
        return moved(made([(0, 0, 0)] * 2, 10, dtype, **BY_FORCE, **options))

    for seed in (1, 2**40 + 5):
        # The stream of the ids 0 and 1.
        expected = 6 * oracle.uniforms(seed, step=0, id=0, purpose=2**31 + 1) - 3
        close(shifts(seed=seed), [expected, -expected], dtype)


def check_against_all_pairs(positions, dtype, period=None, **options):
    diameters = np.random.default_rng(2).uniform(4, 10, len(positions))
    simulation = cells.Simulation(positions, diameters, tractor=0, dtype=dtype, **BY_FORCE, **options)
    positions, diameters = simulation.positions, simulation.diameters
    cutoff = diameters.max() + 3 if options.get("cutoff") else None
    expected = oracle.forces(positions, diameters, cutoff=cutoff, period=period)
    assert expected.any()
    simulation.step()
    error = simulation.positions - (positions + expected)
    if period:
        error -= period * np.round(error / period)
    twins = (positions[:, None] == positions).all(axis=2).sum(axis=1, keepdims=True) - 1
    allowed = 100 * np.finfo(dtype).eps * (abs(expected).max() + abs(positions)) + 3 * twins
    assert (abs(error) <= allowed).all()
    # The random forces cancel among the cells at one place.
    if twins.any():
        assert abs((positions[:, None] == positions).all(axis=2) @ error).max() < 1e4 * np.finfo(dtype).eps


@pytest.mark.parametrize("cloud", oracle.clouds(SIZE))
def test_the_grid_gives_the_sum_over_all_pairs(cloud, dtype):
    check_against_all_pairs(oracle.clouds(SIZE)[cloud], dtype)


@pytest.mark.parametrize("cloud", oracle.clouds(SIZE))
@pytest.mark.slow(but_on=("cpu", "gpu"))
def test_more_cells_and_the_full_cutoff(cloud, dtype, backend):
    check_against_all_pairs(oracle.clouds(400)[cloud], dtype, cutoff="full")


@pytest.mark.parametrize("period", [20, 25, 31, 45, 1000])
@pytest.mark.slow(but_on=("numpy", "gpu"))
def test_tori_of_any_number_of_boxes(period, dtype, backend):
    positions = np.random.default_rng(3).uniform(-22, 22, (SIZE, 3)) % period - 7
    check_against_all_pairs(positions, dtype, period, bounds="torus", lo=-7, hi=period - 7)


@pytest.mark.parametrize("n", [0, 1])
def test_hardly_any_cells(n, quick_backend):
    simulation = made([(1, 2, 3)] * n, 1, "float64")
    simulation.step(9)
    assert simulation.positions.tolist() == [[1, 2, 3]] * n and simulation.steps == 9


@pytest.mark.slow(but_on=("cpu", "gpu"))
def test_a_run_gives_the_same_bits_however_it_is_cut_up(backend, early_recording):
    def after(*batches):
        simulation = cells.Simulation(oracle.clouds(300)["coincident"], 10, mass=0.1, tractor=0)
        for steps in batches:
            simulation.step(steps)
        return simulation.positions

    # The second run starts with plain launches, and the first is replayed throughout.
    np.testing.assert_array_equal(after(9, 1), after(1, 1, 8))


@accel.function
def sticky(cells, i, j, distance):
    return -cells.fields.glue[i] * cells.fields.glue[j] * distance if cells.type[i] == cells.type[j] else 0


@pytest.mark.slow(but_on=("numpy", "gpu"))
def test_a_force_law_of_ones_own(backend):
    positions, types, glue = oracle.clouds(SIZE)["random"], np.arange(SIZE) % 2, np.linspace(0, 1, SIZE)
    simulation = cells.Simulation(positions, 10, types=types, force=sticky, **BY_FORCE)
    simulation.add_field("glue", glue)
    gap = oracle.gaps(positions)
    weight = (np.linalg.norm(gap, axis=2) < 10) * (types[:, None] == types) * np.outer(glue, glue)
    close(moved(simulation), -(weight[..., None] * gap).sum(axis=1), simulation.dtype)
