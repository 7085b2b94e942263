"""Work that is too long for one launch, or for one thread, is cut up and gives the same answers."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel import primitives, xp
from accel.algorithms import cells, frechet, life, rdme, sat
from accel.algorithms.reachability import BitMatrix, _products, matmul
from tests import test_small_examples as short
from tests.cells import oracle
from tests.cells.test_mechanics import BY_FORCE
from tests.frechet import oracles
from tests.life.test_evolution import noise, reference
from tests.limits.devices import Dry, limited
from tests.limits.test_libraries import whole_numbers
from tests.rdme.cases import assert_agree, random_case, scattered, simulation_like
from tests.rdme.test_forms import FORMS, require_fused_axes
from tests.rdme.test_operations import check_edits
from tests.sat.formulas import all_models, is_model, ksat, pigeons
from tests.shipped_kernels import example

pytestmark = [
    pytest.mark.slow(but_on="cpu"),
    pytest.mark.filterwarnings("ignore:some sites would fire", "ignore:.*can never fire"),
]


@contextlib.contextmanager
def launching(**least):
    """Each of these kernels is launched at least so often."""
    with accel.profile() as profile:
        yield
    counts = {name: min(profile.kernels[name].calls, count) for name, count in least.items()}
    assert counts == least


@pytest.mark.parametrize("threads", [64, pytest.param(256, marks=pytest.mark.slow)])
def test_matmul_is_cut_along_every_axis(watchdog, threads):
    a, b = whole_numbers(9, 2, 150, 40, dtype=np.float32), whole_numbers(9, 2, 40, 130, dtype=np.float32)
    kernel = "multiply_tiles" if threads == 256 else "multiply_plainly"
    with watchdog(operations=2**19, trips=24, max_group_size=threads), launching(**{kernel: 16}):
        assert_array_equal((accel.asarray(a) @ accel.asarray(b)).to_numpy(), a @ b)


def test_short_rows_are_sorted_some_at_a_time(watchdog):
    x = whole_numbers(50, 41, 30)
    with watchdog(operations=2**15), launching(rank_in_rows=4):
        assert_array_equal(xp.argsort(accel.asarray(x)).to_numpy(), np.argsort(x, kind="stable"))


@pytest.mark.parametrize("triangular", [False, True])
@pytest.mark.parametrize("method", ["plain", *(pytest.param(m, marks=pytest.mark.slow) for m in ("table", "tensor"))])
def test_bit_products_are_cut_into_bands(watchdog, monkeypatch, method, triangular):
    others = {
        "table": lambda given, out: _products._russians.multiply_in_groups(given, out, 1),
        "tensor": lambda given, out: _products._tensor.multiply(given, out, _products._tensor.Layout(1, 1, 0)),
    }
    if method in others:
        monkeypatch.setattr(_products, "_method", lambda operands, out: (others[method], 8))
    a, b = np.random.default_rng(0).random((2, 2, 600, 600)) < 0.03
    left, right = (np.triu(a), np.triu(b)) if triangular else (a, b)
    kernel = {"plain": "plain_product", "table": "shared_table_product", "tensor": "tensor_product"}[method]
    limits = {"max_group_size": 256, "shared_memory": 32 * 1024} if method == "table" else {}
    with watchdog(operations=2**23, **limits), launching(**{kernel: 4}):
        out = BitMatrix.from_dense(np.ones_like(a))
        matmul(BitMatrix.from_dense(a), BitMatrix.from_dense(b), triangular=triangular, out=out)
    assert_array_equal(out.to_dense(), left.astype(np.float32) @ right > 0)


def test_life_takes_some_generations_and_some_rows_at_a_time(watchdog):
    start, sparse = noise(40, 50), np.zeros((40, 50), np.uint8)
    sparse[[0, 19, 33], [49, 3, 25]] = 1
    with watchdog(trips=40), launching(resident=6, shrink=2):
        simulation = life.Simulation(start)
        simulation.step(30)
        picture = life.Simulation(sparse)._boards.shrunk(3, 2)
    assert_array_equal(simulation.cells, reference(start, 30))
    assert picture.tolist() == [[1, 0, 1], [0, 1, 0]]


def tall_tables(watchdog):
    rng = np.random.default_rng(0)
    pairs = [(oracles.walk(rng, 150), oracles.walk(rng, 5)) for _ in range(4)]
    with watchdog(operations=2**16, trips=100), launching(in_teams=6):
        found = frechet.distances(pairs, "discrete", dtype="float32")
    assert found == pytest.approx([oracles.discrete(*pair) for pair in pairs], rel=1e-5)


def rings_and_distance(watchdog, kind):
    p, q = (oracles.simple_polygon(np.random.default_rng(n), n) for n in (9, 8))
    with watchdog(operations=2**8, max_loop_trips=100), launching(nearest_edges=3, find_nodes=8, fill_columns=9):
        return p, q, frechet.distance(p, q, kind, dtype="float32", tolerance=1e-4)


def closed_curves(watchdog):
    p, q, found = rings_and_distance(watchdog, "closed")
    assert oracles.closed_within(p, q, found * 1.001) and not oracles.closed_within(p, q, found * 0.999)


def polygons(watchdog):
    p, q, found = rings_and_distance(watchdog, "polygon")
    assert -0.001 < oracles.polygon(p, q, 0.02) - found < 0.011


@pytest.mark.parametrize(
    "work", [tall_tables, *(pytest.param(w, marks=pytest.mark.slow) for w in (closed_curves, polygons))]
)
def test_frechet_takes_some_rows_pairs_and_lines_at_a_time(watchdog, work):
    work(watchdog)


def edits(watchdog):
    with watchdog(trips=20), launching(edit=4, correct_overflows=20):
        check_edits(random_case(3, (2, 2, 1), 5, 4), 1, 0)


def steps(watchdog):
    expected = scattered(random_case(0, (4, 2, 2), 2, 1, regions=1, reactions=0, tight=False), 0.5)
    with watchdog(operations=2 * expected.case.sites * rdme._forms._OPERATIONS_A_SITE), launching(sweeps=3):
        simulation = simulation_like([expected], FORMS["fused"])
        simulation.step(5)
    expected.step(5)
    assert_agree(simulation, [expected])


@pytest.mark.parametrize("work", [edits, pytest.param(steps, marks=pytest.mark.slow)])
def test_rdme_takes_some_edits_and_steps_at_a_time(backend, watchdog, work):
    if work is steps:
        require_fused_axes(backend)
    work(watchdog)


def clumps(bounds):
    """On a torus, one lies across the seams. In the open, each lies mostly in one box."""
    points = np.float32(oracle.clouds(150)["clustered"])
    return points % 100 if bounds == "torus" else points + 5


@pytest.mark.parametrize("bounds", ["torus", pytest.param("open", marks=pytest.mark.slow)])
def test_a_crowd_of_cells_takes_some_cells_and_some_neighbours_at_a_time(watchdog, bounds):
    start = clumps(bounds)
    with watchdog(operations=2**17, trips=32), launching(rank_in_part=2, add_forces=10):
        simulation = cells.Simulation(start, 10, bounds=bounds, **BY_FORCE)
        simulation.step()
    forces = oracle.forces(start, np.full(150, 10), period=100 if bounds == "torus" else None)
    error = simulation.positions - start - forces
    assert abs((error + 50) % 100 - 50 if bounds == "torus" else error).max() < 1e-5 * abs(forces).max()


@pytest.mark.slow
def test_cells_that_disperse_give_the_same_bits_whatever_is_a_crowd(watchdog):
    def run():
        start = 50 + oracle.clouds(600)["random"] / 12
        simulation = cells.Simulation(start, 1, additional_radius=0, bounds="closed", **BY_FORCE)
        simulation.add_substance("scent", diffusion=0.1, resolution=4)
        simulation.add_secretion("scent", 1)
        simulation.step(12)
        return simulation.positions, simulation.substances["scent"]

    with watchdog():
        whole = run()
    with watchdog(trips=2 * 27 * 5), accel.profile() as profile:
        in_parts = run()
    assert 0 < profile.kernels["move"].calls - 12 < 12
    assert_array_equal(in_parts[0], whole[0])
    assert_array_equal(in_parts[1], whole[1])


def test_a_crowd_that_forms_between_the_hosts_looks_loses_no_step(watchdog):
    """The tractor gathers the cells into one box in the first step, and they then push each other apart."""

    def run():
        start = oracle.clouds(600)["random"]
        tractor = 50 + start / 12 - start
        simulation = cells.Simulation(start, 1, additional_radius=0, bounds="closed", tractor=tractor, **BY_FORCE)
        simulation.step(14)
        return simulation.positions, simulation.steps

    with watchdog():
        whole = run()
    with watchdog(trips=2 * 27 * 5), accel.profile() as profile:
        in_parts = run()
    assert profile.kernels["rank_in_part"].calls > 0
    assert profile.kernels["tick"].calls > 14, "some steps were queued in vain"
    assert in_parts[1] == 14
    assert_array_equal(in_parts[0], whole[0])


@pytest.mark.slow
def test_a_grid_ranks_a_crowd_in_parts(watchdog):
    points = np.random.default_rng(0).random((300, 3), np.float32)
    with watchdog(operations=2**17, trips=100), launching(rank_in_part=6):
        assert_array_equal(cells.Grid(2).build(accel.asarray(points)).order.to_numpy(), np.arange(300))


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["walk", "search"])
def test_sat_with_few_trips(backend, engine):
    clauses = ksat(20, 70, 3, 1)
    with accel.use(limited(backend, "plain", max_loop_trips=2000)):
        assert is_model(clauses, sat.solve(clauses, engine=engine).model)
        if engine == "search":
            assert sat.count(clauses, engine=engine) == len(all_models(clauses, 20))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "budget"), [("gravity", "PAIRS"), ("mandelbrot", "ITERATIONS"), ("matmul", "TERMS")])
def test_examples_take_some_rows_at_a_time(backend, monkeypatch, name, budget):
    monkeypatch.setattr(example(name), budget, 1000 / backend.device.compute_units)
    with launching(**{{"gravity": "attract", "mandelbrot": "escape", "matmul": "multiply_tiles"}[name]: 2}):
        getattr(short, f"test_{name}")(backend)


def long_scan():
    x = whole_numbers(1000, 1_500_001)
    assert_array_equal(primitives.exclusive_scan(accel.asarray(x)).to_numpy(), np.cumsum(x) - x)


def long_sort():
    x = whole_numbers(256, 2_500_000)
    assert_array_equal(primitives.sort_by_key(accel.asarray(x), bits=8)[1].to_numpy(), np.argsort(x, kind="stable"))


def long_matmul():
    a, b = whole_numbers(3, 32, 70_000), whole_numbers(3, 70_000, 33)
    assert_array_equal((accel.asarray(a) @ accel.asarray(b)).to_numpy(), a.astype(float) @ b)


def long_bit_product():
    a, b = np.ones((2, 70_000), bool), np.eye(70_000, 3, -69_997, dtype=bool)
    assert (BitMatrix.from_dense(a) @ BitMatrix.from_dense(b)).to_dense().all()


def long_life():
    start = np.zeros((500, 100), np.uint8)
    start[:3, :3] = [[0, 1, 0], [0, 0, 1], [1, 1, 1]]
    simulation = life.Simulation(start)
    simulation.step(4 * 2001)
    assert_array_equal(simulation.cells, np.roll(start, (2001, 2001), (0, 1)))


def long_curves():
    for length, dims in ((70_000, 2), (1500, 40)):
        p = np.random.default_rng(0).random((length, dims))
        p[-2] = 3
        for kind in ("discrete", "continuous"):
            found = frechet.distance(p, np.zeros((2, dims)), kind, dtype="float32")
            assert found == pytest.approx(3 * dims**0.5, rel=1e-5)


def long_rings():
    ring = np.exp(2j * np.pi * np.arange(300) / 300).view(float).reshape(-1, 2)
    assert frechet.distance(ring, 2 * np.roll(ring, 7, 0), "closed", dtype="float32") == pytest.approx(1, rel=1e-3)


def long_crowd():
    start = np.zeros((40_000, 3), np.float32)
    start[1::2, 1] = 8
    simulation = cells.Simulation(start + np.arange(40_000)[:, None] * [1e-7, 0, 0], 10, dtype="float32", **BY_FORCE)
    simulation.step()
    pair = oracle.forces(start[:2], np.full(2, 10))[:, 1]
    assert np.allclose(simulation.positions[:, 1] - start[:, 1], 20_000 * np.tile(pair, 20_000), rtol=1e-3)


def long_search():
    assert sat.solve(pigeons(7), engine="search").status == "UNSAT"
    for variables, engine in ((150, "search"), (1000, "search"), (3000, "walk")):
        clauses = ksat(variables, (4 if variables < 1000 else 3) * variables, 3, 2)
        assert is_model(clauses, sat.solve(clauses, engine=engine).model)


@pytest.mark.slow
@pytest.mark.parametrize(
    "work",
    [long_scan, long_sort, long_matmul, long_bit_product, long_life, long_curves, long_rings, long_crowd, long_search],
)
def test_more_trips_than_mesa_allows_a_thread(backend, work):
    """Its llvmpipe has the limit itself. On other devices it is only declared."""
    with accel.use(backend if backend.device.max_loop_trips else limited(backend, "plain", max_loop_trips=65535)):
        work()


def empty(*shape, dtype=xp.float32):
    return xp.empty(shape, dtype=dtype)


# The benchmarks' sizes or more, by the start of the name of the kernel that does the work.
LARGE = {
    "multiply_tiles": lambda: empty(4096, 4096) @ empty(4096, 4096),
    "tensor_product": lambda: BitMatrix.empty((32768, 32768)) @ BitMatrix.empty((32768, 32768)),
    "attract": lambda: example("gravity").accelerate(empty(131072, 4), empty(131072, 3)),
    "escape": lambda: example("mandelbrot").count_iterations(256, empty(8192, 8192, dtype=xp.int32)),
    "transport": lambda: example("photon_transport").score_photons(example("photon_transport").Slab(), 10**8),
    "in_teams": lambda: frechet.distances(empty(8192, 2, 1024, 2), "discrete", dtype="float32"),
}


@pytest.mark.parametrize("kernel", LARGE)
@pytest.mark.slow(but_every=3)
def test_launches_go_by_the_compute_units(kernel, monkeypatch):
    monkeypatch.setattr(frechet._stacks, "_check_small_pairs", lambda *arguments: None)
    counts = []
    for units in (132, 1):
        with accel.use(dry := Dry(units, "bit_matmul", "independent_subgroups")):
            LARGE[kernel]()
        counts.append(sum(name.startswith(kernel) for name, _ in dry.launches))
    assert counts[0] == 1 < counts[1]
