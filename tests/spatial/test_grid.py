"""PointGrid, against SciPy's KDTree and against all pairs."""

import math

import numpy as np
import pytest
from scipy.spatial import KDTree

import accel
from accel import xp
from accel.spatial import PointGrid

pytestmark = pytest.mark.slow(on=("jax",))
SLOW = pytest.mark.slow(but_on=("numpy",))


@accel.kernel
def visit(grid, places, counts, gaps, turns):
    i = accel.global_id(0)
    for turn, (j, gap) in enumerate(grid.near(places[i]), 1):
        counts[i, j] += 1
        gaps[i, j] = gap
        turns[i, j] = turn


def visits(grid, places):
    """For each place and point: how often the point came, its gap, and in which turn."""
    places, shape = accel.asarray(places), (len(places), len(grid.order))
    counts, turns = xp.zeros(shape, dtype=xp.int32), xp.zeros(shape, dtype=xp.int32)
    gaps = xp.zeros((*shape, places.shape[1]), dtype=places.dtype)
    visit.over(len(places))(grid, places, counts, gaps, turns)
    return counts.to_numpy(), gaps.to_numpy(), turns.to_numpy()


def assert_as_all_pairs(points, radius, box=None, places=None):
    places = points if places is None else places
    counts, gaps, _ = visits(PointGrid(points, radius, box), places)
    expected, error = points.astype(np.longdouble) - places[:, None], 4 * np.finfo(points.dtype).eps * radius
    for axis, length in enumerate(np.broadcast_to(box or math.inf, points.shape[1]).astype(points.dtype)):
        if length < math.inf:
            expected[..., axis] -= length * np.round(expected[..., axis] / length)
            error += 2 * np.finfo(points.dtype).eps * length
    distances = np.sqrt((expected**2).sum(axis=2))
    assert counts.max() == 1
    assert counts[distances < radius - error].all() and not counts[distances > radius + error].any()
    np.testing.assert_allclose(gaps[counts == 1], expected[counts == 1].astype(float), rtol=0, atol=error)


def cloud(count, dimensions=3, dtype=np.float32):
    return np.random.default_rng(count).uniform(-1, 1, (count, dimensions)).astype(dtype)


@pytest.mark.slow(on=("opencl",))
@pytest.mark.accel_requires("float64")
@pytest.mark.parametrize(("dimensions", "box"), [(2, 2.0), pytest.param(3, None, marks=SLOW)])
def test_it_agrees_with_a_kd_tree(backend, dimensions, box):
    points, places = 1 + cloud(300, dimensions, float), 1 + cloud(50, dimensions, float)
    counts, _, _ = visits(PointGrid(points, 0.4, box), places)
    expected = KDTree(points, boxsize=box).query_ball_point(places, 0.4, return_sorted=True)
    assert [np.repeat(np.arange(300), row).tolist() for row in counts] == list(expected)


AWKWARD = {
    "random": (cloud(200), 0.4),
    "all in one place": (np.ones((200, 3), np.float32), 0.1),
    "one cell": (cloud(200), 50),
    "clusters far apart": (cloud(200) + np.float32(10.0 ** (np.arange(200) % 10 * 3))[:, None], 0.7),
    "where floats grow coarse": (3 * cloud(200) + np.float32((-2.0) ** (np.arange(200) % 5 + 21))[:, None], 1.3),
    "a tiny radius": (np.tile(cloud(100), (2, 1)), 1e-12),
    "cells that share slots": (cloud(200) + np.float32([[4096, 0, 0]]) * np.float32(np.arange(200) % 4)[:, None], 1),
    "a line": (cloud(200) * np.float32([0, 30, 0]), 1),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_each_point_comes_once(backend, name):
    assert_as_all_pairs(*AWKWARD[name])


@SLOW
@pytest.mark.parametrize(
    "box", [5, (0.3, 0.9, 1.3), (1.6, 2.1, 0.51), (2, math.inf, 1.1), (math.inf, 0.7, 3), 300, (2048.7, 2049.2, 9)]
)
def test_the_nearest_image_comes_once(backend, box):
    assert_as_all_pairs(2 * cloud(200), 0.5, box)


def test_a_long_box_keeps_the_digits_of_points_near_the_origin(quick_backend):
    counts, gaps, _ = visits(PointGrid(cloud(200), 0.4, (10, 1e9, 1e4)), cloud(200))
    expected = cloud(200) - cloud(200)[:, None]
    assert np.array_equal(counts, np.linalg.norm(expected, axis=2) <= 0.4)
    assert np.array_equal(gaps[counts == 1], expected[counts == 1])


def test_long_boxes_of_every_length_have_a_layout(quick_backend):
    for cells in [*range(4093, 4101), *range(2047, 2052), 8193, 10**6]:
        assert_as_all_pairs(2 * cloud(60, 2, float), 1, (cells + 0.5, cells + 0.5))


def test_a_point_just_at_the_radius_counts(backend):
    lattice = np.float32(np.indices((8, 5, 5)).reshape(3, -1).T - 2)
    counts, _, _ = visits(PointGrid(lattice, 1), lattice)
    assert np.array_equal(counts, abs(lattice - lattice[:, None]).sum(axis=2) <= 1)


@pytest.mark.parametrize("box", [None, pytest.param(3, marks=SLOW)])
def test_what_is_not_finite_is_near_nothing(backend, box):
    points = cloud(200)
    points[:3, 1] = np.nan, np.inf, -np.inf
    counts, _, _ = visits(PointGrid(points, 0.5, box), points)
    assert not counts[:3].any() and not counts[:, :3].any() and counts.diagonal()[3:].all()


def test_the_order_is_the_same_on_every_backend(backend):
    def orders():
        grid = PointGrid(cloud(200), 0.4)
        return grid.order.to_numpy(), visits(grid, cloud(200))[2]

    order, turns = orders()
    with accel.use("numpy"):
        assert all(map(np.array_equal, orders(), (order, turns)))
    assert sorted(order) == list(range(200))


def test_the_order_keeps_neighbours_together(quick_backend):
    points = cloud(5000)
    steps = np.diff(points[PointGrid(points, 0.2).order.to_numpy()], axis=0)
    assert np.median(np.linalg.norm(steps, axis=1)) < 0.2


def test_a_rebuild_can_be_recorded(backend):
    points = accel.asarray(cloud(200))
    grid = PointGrid(points, 0.4)
    recording = accel.record(grid.rebuild)
    points[...] = moved = cloud(200)[::-1] * 0.8
    recording.replay()
    assert np.array_equal(visits(grid, moved)[0], np.linalg.norm(moved - moved[:, None], axis=2) <= 0.4)


def test_a_kernel_may_move_the_points_and_leave_early(quick_backend):
    @accel.kernel
    def join_another(grid, points):
        i = grid.order[accel.global_id(0)]
        for j, gap in grid.near(points[i]):
            if j != i:
                points[i] += gap
                break

    points = accel.asarray([[0.0, 0], [0.5, 0], [9, 9]])
    join_another.over(3)(PointGrid(points, 1), points)
    assert points.to_numpy().tolist() == [[0.5, 0], [0, 0], [9, 9]]


def test_no_points_and_other_points(quick_backend):
    assert visits(PointGrid(np.zeros((0, 3), np.float32), 1), cloud(4))[0].shape == (4, 0)
    grid = PointGrid([[0, 0], [5, 5]], 1)
    grid.rebuild([[5, 5], [0, 0]])
    assert visits(grid, [[0.0, 0.5]])[0].tolist() == [[0, 1]]
    with pytest.raises(accel.InputError, match="were 2 rows of float64, and these are 3"):
        grid.rebuild(np.zeros((3, 2)))


@pytest.mark.parametrize("make", [np.float64, accel.asarray], ids=["host floats", "device integers"])
def test_a_rebuild_follows_an_array_that_had_to_be_copied(quick_backend, make):
    points = make([[0, 0], [5, 5]])
    grid = PointGrid(points, 1)
    points[1] = 0
    grid.rebuild()
    assert visits(grid, [[0.0, 0.5]])[0].tolist() == [[1, 1]]


def test_a_rebuild_takes_points_from_another_backend(quick_backend):
    grid = PointGrid([[0.0, 0], [5, 5]], 1)
    grid.rebuild(accel.asarray([[5.0, 5], [0, 0]], backend="numpy"))
    assert visits(grid, [[0.0, 0.5]])[0].tolist() == [[0, 1]]


def test_memory_does_not_depend_on_the_extent(quick_backend):
    def peak(scale):
        with accel.profile() as profile:
            PointGrid(cloud(10_000) * scale, 1)
        return profile.peak_memory

    assert peak(1) == peak(1e12) < 100 * 10_000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.zeros((3, 4)), 1), r"shape \(n, 2\) or \(n, 3\)"),
        ((np.zeros((3, 3), complex), 1), "float32 or float64"),
        *(((cloud(3), radius), "radius must be") for radius in (0, -1, math.nan, math.inf, "1", 1e30)),
        *(((cloud(3), 1, box), "box") for box in (0, (1, 2), (1, math.nan, 1), "wide")),
    ],
)
def test_bad_input_is_refused(quick_backend, arguments, cause):
    with pytest.raises(accel.InputError, match=cause):
        PointGrid(*arguments)
