"""The distances, against known answers, plain oracles and their laws."""

import math

import numpy as np
import pytest

import accel
from accel.algorithms import frechet
from accel.algorithms.frechet import _closed, _open, _sweep
from tests.frechet import oracles
from tests.frechet.answers import IN_SPACE, KINDS, N, S, U, known
from tests.frechet.oracles import simple_polygon, walk

MAP = np.array([4_999_000.25, 5_001_000.75])


@pytest.fixture
def rng():
    return np.random.default_rng(9)


def random_pairs(rng, count, most, dims=2):
    return [[walk(rng, rng.integers(2, most + 1), dims) for _ in "pq"] for _ in range(count)]


def polygon_pairs(rng, count):
    """Half are random. In those the outlines nearly always decide, so the others are shaken pairs where they do not."""
    pairs = [[simple_polygon(rng, n, (1, 8)) for n in rng.integers(4, 9, 2)] for _ in range(count // 2)]
    hard = known("polygon")[0][-2:]
    return pairs + [
        [rng.uniform(-1, 1, np.shape(ring)) * [0.03, 0.4] + ring for ring in hard[k % 2]] for k in range(count // 2)
    ]


def assert_least(decide, pairs, distances):
    """The oracle agrees just above each distance, and not just below."""
    for (p, q), d in zip(pairs, distances, strict=True):
        assert decide(p, q, d * (1 + 1e-11)) and not decide(p, q, d * (1 - 1e-9))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow(but_on="cpu")
@pytest.mark.accel_requires("float64")
def test_known_answers(backend, kind):
    pairs, expected = known(kind)
    # One answer is given to ten digits.
    assert frechet.distances(pairs, kind) == pytest.approx(expected, rel=1e-9, abs=0)


# The closed kinds compile nearly the same kernels as the others.
@pytest.mark.parametrize(
    "kind",
    [pytest.param(kind, marks=[pytest.mark.slow(on=("jax", "opencl"))] * kind.endswith("closed")) for kind in KINDS],
)
@pytest.mark.accel_requires("float64")
def test_known_decisions(backend, kind):
    pairs, expected = known(kind)
    found = frechet.within_each(pairs * 2, np.outer([1 + 1e-6, 1 - 1e-6], expected).ravel(), kind)
    assert found.tolist() == [True] * len(pairs) + [d == 0 for d in expected]


@pytest.mark.slow(but_on="cpu")
@pytest.mark.accel_requires("float64")
def test_known_answer_in_space(backend):
    p, q, discrete, continuous = IN_SPACE
    assert frechet.distance(p, q, "discrete") == pytest.approx(discrete, rel=1e-15)
    assert frechet.distance(p, q) == pytest.approx(continuous, rel=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_single_pairs_and_exact_ties(quick_backend, kind):
    for (p, q), expected in zip(*known(kind), strict=True):
        found = frechet.distance(q, p, kind)
        assert type(found) is float and found == pytest.approx(expected, rel=1e-9, abs=0)
        assert frechet.within(p, q, found, kind) is True
        if expected == int(expected):
            assert found == expected


@pytest.mark.slow(but_on="cpu")
@pytest.mark.accel_requires("float64")
def test_discrete_tables_of_many_tiles(backend, rng):
    # A GPU's tile is 512 columns wide.
    wide = 2 if backend.device.supports("subgroups") or backend.device.supports("simd") else 0
    sizes = [(1, 1), (1, 40), (9, 1), (130, 70), (12, 1100), *[(2100, 1100), (513, 1025)][:wide]]
    pairs = [(walk(rng, n), walk(rng, m)) for n, m in sizes]
    expected = np.array([oracles.discrete(*pair) for pair in pairs])
    assert frechet.distances(pairs, "discrete") == pytest.approx(expected, rel=1e-14)
    sides = np.resize([1, -1], len(pairs))
    assert (frechet.within_each(pairs, expected * (1 + 1e-9 * sides), "discrete") == (sides > 0)).all()


@pytest.mark.slow(but_on="cpu")
@pytest.mark.accel_requires("float64")
def test_random_open_curves(backend, rng):
    pairs = random_pairs(rng, 24, 8)
    assert_least(oracles.continuous_within, pairs, frechet.distances(pairs))


def check_long_open_curves(rng, sizes):
    for n, m in sizes:
        # Few corners, so that the oracle is quick, and many vertices, which change no continuous distance.
        pair = walk(rng, 9), walk(rng, 8)
        p, q = (
            np.stack([np.interp(places, np.arange(len(curve)), axis) for axis in curve.T], axis=1)
            for curve, count in zip(pair, (n, m), strict=True)
            for places in [np.union1d(np.arange(len(curve)), rng.uniform(0, len(curve) - 1, count))]
        )
        found = frechet.distance(p, q)
        assert_least(oracles.continuous_within, [pair], [found])
        assert frechet.distance(p, q, "discrete") == pytest.approx(oracles.discrete(p, q), rel=1e-14)


@pytest.mark.slow(but_on="cpu")
def test_continuous_tables_of_many_tiles(fast_device, rng, monkeypatch):
    check_long_open_curves(rng, [(1100, 150), (1200, 1100)])
    monkeypatch.setattr(_open, "_LARGE_TABLE", 1)
    check_long_open_curves(rng, [(2100, 1100)])


@pytest.mark.parametrize("dims", [1, 7])
def test_other_dimensions(rng, dims):
    pairs = random_pairs(rng, 4, 5, dims)
    with accel.use("numpy"):
        assert frechet.distances(pairs, "discrete") == pytest.approx([oracles.discrete(*pair) for pair in pairs])
        assert_least(oracles.continuous_within, pairs, frechet.distances(pairs))
        p, shift = pairs[0][0], np.full(dims, 0.25)
        assert frechet.distance(p, np.roll(p, 1, 0) + shift, "closed") == pytest.approx(0.25 * dims**0.5, rel=1e-9)


@pytest.mark.slow(but_on="cpu")
@pytest.mark.accel_requires("float64")
def test_random_closed_curves(backend, rng):
    pairs = random_pairs(rng, 40, 7)
    found = frechet.distances(pairs, "closed")
    assert_least(oracles.closed_within, pairs, found)
    discrete = frechet.distances(pairs, "discrete-closed")
    assert discrete == pytest.approx([oracles.discrete_closed(*pair) for pair in pairs], rel=1e-14)


@pytest.mark.slow(but_on="cpu")
@pytest.mark.accel_requires("float64")
def test_random_polygons(backend, rng):
    shapely = pytest.importorskip("shapely", "2.1")
    pytest.importorskip("scipy")
    pairs = polygon_pairs(rng, 16)
    found = frechet.distances(pairs, "polygon")
    for pair, d in zip(pairs, found, strict=True):
        assert d * (1 - 1e-9) <= oracles.polygon(*pair, h=0.5) <= d + 0.25
    outlines = [[ring if shapely.LinearRing(ring).is_ccw else ring[::-1] for ring in pair] for pair in pairs]
    excess = found - frechet.distances(outlines, "closed")
    assert excess.min() > -1e-8
    # Else the oracle could not tell this kind from the closed one.
    assert (excess > 0.25).sum() >= 3


def test_refined_discrete_distances_bound_the_continuous_ones(quick_backend, rng):
    h = 0.1
    for p, q in random_pairs(rng, 3, 5):
        assert -1e-8 <= oracles.discrete(oracles.refined(p, h), oracles.refined(q, h)) - frechet.distance(p, q) <= h
        fine = [oracles.refined(oracles.shut(ring), h) for ring in (p, q)]
        assert -1e-8 <= frechet.distance(*fine, "discrete-closed") - frechet.distance(p, q, "closed") <= h


@pytest.mark.slow(but_on="cpu")
def test_graphs_of_many_nodes(fast_device, rng, monkeypatch):
    p, q = walk(rng, 5), walk(rng, 6)
    fine = [oracles.refined(oracles.shut(ring), 0.06) for ring in (p, q)]
    found = frechet.distance(p, q, "closed")
    assert_least(oracles.closed_within, [(p, q)], [found])
    # So that a level is also cut into several products.
    monkeypatch.setattr(_closed, "_BYTES_AT_ONCE", 1 << 20)
    assert frechet.within_each([fine] * 2, [found * (1 + 1e-7), found * (1 - 1e-7)], "closed").tolist() == [True, False]
    # A ripple too small to matter gives each polygon many diagonals.
    u, n = (oracles.refined(oracles.shut(np.array(ring, float)), 0.6)[:-1] for ring in (U, N))
    u, n = (ring + rng.normal(0, 1e-6, ring.shape) for ring in (u, n))
    assert frechet.within_each([(u, n)] * 2, [4.7725, 4.7727], "polygon").tolist() == [False, True]


def test_polygons_do_not_depend_on_order_start_or_winding(quick_backend, rng):
    pairs = [(simple_polygon(rng, 14, (1, 6)), simple_polygon(rng, 14, (1, 6))) for _ in range(6)]
    others = [(np.roll(q, 5, axis=0)[::-1], np.roll(p, 3, axis=0)) for p, q in pairs]
    assert frechet.distances(others, "polygon") == pytest.approx(frechet.distances(pairs, "polygon"), rel=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_is_as_far_as_it_was_moved(quick_backend, rng, kind):
    p = simple_polygon(rng, 12)
    assert frechet.distance(p, p.copy(), kind) == 0
    assert frechet.distance(p, p + np.array([0.03, 0.04]), kind) == pytest.approx(0.05, rel=1e-9)
    assert frechet.within(p, p + 1, math.inf, kind)


@pytest.mark.parametrize("kind", KINDS[:4])
def test_curves_of_one_point(quick_backend, kind):
    assert frechet.distances([([(1, 1)], [(4, 5)]), ([(1, 1)] * 3, S), ([(0, 0)], [(0, 0)])], kind) == pytest.approx(
        [5, math.sqrt(18), 0], rel=1e-9, abs=0
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow(but_on="cpu")
@pytest.mark.accel_requires("float64")
def test_map_coordinates(backend, kind):
    pairs, expected = known(kind)
    moved = [[np.divide(curve, 64) + MAP for curve in pair] for pair in pairs]
    for dtype, error in ((np.float64, 1e-9), (np.float32, 1e-5)):
        assert 64 * frechet.distances(moved, kind, dtype=dtype) == pytest.approx(expected, rel=error, abs=0)


@pytest.mark.slow(but_on="cpu")
def test_100_000_vertices(fast_device):
    line = np.column_stack([np.arange(100_000.0), np.zeros(100_000)])
    # This one runs 12 to the side, and half way it goes back by 10.
    x = np.concatenate([np.arange(50_001.0), np.arange(49_990.0, 100_000)])
    p, q = line + MAP, np.column_stack([x, np.full(len(x), 12)]) + MAP
    assert frechet.distance(p, q, "discrete") == 13
    assert frechet.distance(p, q, tolerance=1e-3) == pytest.approx(13, rel=1e-3)
    assert frechet.within_each([(p, q)] * 2, [13 - 1e-8, 13 + 1e-8]).tolist() == [False, True]


@pytest.mark.slow
def test_rings_of_100_000_vertices(fast_device):
    ring = (20_000 * np.exp(2j * np.pi * np.arange(100_000) / 100_000)).view(float).reshape(-1, 2)
    for kind in KINDS[2:]:
        assert frechet.distance(ring, np.roll(ring, 777, axis=0) + np.array([3, 4]), kind) == pytest.approx(5, rel=1e-9)


@pytest.mark.slow(but_on="cpu")
@pytest.mark.accel_requires("float64")
def test_stacks_are_used_where_they_lie(backend, rng):
    stack = np.array([[walk(rng, 12), walk(rng, 12)] for _ in range(37)], np.float32)
    expected = [oracles.discrete(*pair) for pair in stack]
    assert frechet.distances(accel.asarray(stack), "discrete", dtype="float32") == pytest.approx(expected, rel=1e-6)
    stack[20, 1, 3, 0] = np.nan
    with pytest.raises(accel.InputError, match="q of pair 20 has NaN at vertex 3"):
        frechet.distances(stack, "discrete", dtype="float32")
    with pytest.raises(accel.InputError, match="q of pair 20 has NaN at vertex 3"):
        frechet.distances(stack.astype(np.float64), "discrete")
    stack[2, 0, 0, 1] = 1e30
    with pytest.raises(accel.InputError, match="pair 2 has a coordinate that is too large for float32"):
        frechet.distances(stack, "discrete", dtype="float32")


@pytest.mark.slow(but_on="cpu")
@pytest.mark.parametrize(
    ("dtype", "tiny"),
    [
        ("float32", 1e-25),
        ("float32", 1e-12),
        pytest.param("float64", 1e-170, marks=pytest.mark.accel_requires("float64")),
    ],
)
def test_a_stack_too_small_for_its_squares_is_refused_as_a_list_is(backend, dtype, tiny):
    pair = np.array([[[0, 0], [1, 0]], [[0, 1], [1, 1]]])
    # Equal curves, and curves at the origin, have a true distance of 0.
    stack = np.array([pair, pair[[0, 0]], 0 * pair, tiny * pair], dtype)
    assert frechet.distances(stack[:3], "discrete", dtype=dtype).tolist() == [1, 0, 0]
    for pairs in (stack, list(stack)):
        with pytest.raises(accel.InputError, match=f"p of pair 3 and what it is compared with measure {tiny:g}"):
            frechet.distances(pairs, "discrete", dtype=dtype)


@pytest.mark.parametrize("kind", KINDS)
def test_all_pairs(quick_backend, rng, kind, monkeypatch):
    monkeypatch.setattr(_sweep, "_BORDER_VALUES", 40)
    curves = [simple_polygon(rng, n) for n in (3, 11, 5, 6)]
    matrix = frechet.distance_matrix(curves, kind)
    assert (matrix == matrix.T).all()
    expected = frechet.distances([(p, q) for p in curves for q in curves], kind)
    assert matrix.ravel() == pytest.approx(expected, rel=1e-9, abs=0)


def test_a_wider_tolerance_still_gives_an_upper_bound(quick_backend):
    exact = math.sqrt(205) / 3
    assert exact + 1e-6 < frechet.distance(U, N, "polygon", tolerance=0.01) < exact * 1.01
