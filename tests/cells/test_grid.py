"""The neighbour grid by itself."""

import numpy as np
import pytest

import accel
from accel import Array, xp
from accel.algorithms import cells
from accel.algorithms.cells._neighbours import LIVE
from tests.cells import oracle


@accel.function
def count_and_add(order, i, j, gap):
    return accel.vec(1, order[j])


@accel.kernel
def survey(near: cells.Neighbours, out: Array) -> None:
    i = accel.global_id(0)
    out[near.order[i]] = near.sum(i, count_and_add, accel.vec(0, 0), near.order)


def surveyed(points, radius, **options):
    """For each point, the number of its neighbours and the sum of their rows."""
    out = xp.empty((len(points), 2), dtype=xp.int32)
    survey.over(len(points))(cells.Grid(radius, **options).build(accel.asarray(points)), out)
    return out.to_numpy()


def expected(points, radius, period=None):
    near = (np.linalg.norm(oracle.gaps(points, period), axis=2) < radius) & ~np.eye(len(points), dtype=bool)
    return np.column_stack([near.sum(axis=1), near @ np.arange(len(points))])


@pytest.mark.parametrize("cloud", oracle.clouds(64))
@pytest.mark.slow(but_on=("cpu", "gpu"))
def test_it_finds_every_pair(cloud, backend):
    points = oracle.clouds(700)[cloud].astype(np.float32)
    np.testing.assert_array_equal(surveyed(points, 10), expected(points, 10))


@pytest.mark.slow(but_on=("numpy", "gpu"))
def test_points_outside_a_torus_are_wrapped(backend):
    points = np.random.default_rng(0).uniform(-100, 100, (300, 3)).astype(np.float32)
    np.testing.assert_array_equal(surveyed(points, 7, torus=(-5, 35)), expected(points, 7, 40))


@pytest.mark.parametrize("radius", [1.7, 2.9, 3.7])
def test_rounding_never_parts_a_pair(radius, quick_backend):
    """Pairs that are barely near, with one point a few floats below a power of two of box edges."""
    first = np.float32(radius * np.outer(2.0 ** np.arange(1, 22), 1 + 2.0**-24 * np.arange(-12, 40)).ravel())
    second = first + np.float32(radius)
    second = np.where(second - first < np.float32(radius), second, np.nextafter(second, np.float32(0)))
    points = np.float32([np.r_[first, second], 9 * np.tile(np.arange(len(first)), 2), np.zeros(2 * len(first))]).T
    near = np.tile((second - first) ** 2 < np.float32(radius) ** 2, 2)
    assert near.mean() > 0.9 and (surveyed(points, radius)[:, 0] == near).all()


def test_an_outlier_leaves_the_boxes_small(quick_backend):
    near = cells.Grid(10).build(accel.asarray(oracle.clouds(2000)["outliers"], accel.float32))
    assert near._boxes.whole.to_numpy()[LIVE] == 2000 and np.diff(near._starts.to_numpy()).max() < 12


def test_bad_points_are_named(quick_backend):
    grid = cells.Grid(1)
    with pytest.raises(accel.InputError, match=r"point 1 is at \[0.0, nan, 0.0\]"):
        grid.build(accel.asarray([[0.0, 0, 0], [0, np.nan, 0]], accel.float32))
    with pytest.raises(accel.InputError, match=r"shape \(N, 3\)"):
        grid.build(xp.zeros((4, 2)))
    with pytest.raises(accel.InputError, match="twice the cutoff"):
        cells.Grid(6, torus=(0, 10))
    assert grid.build(xp.ones((2, 3), dtype=xp.float32)).order.to_numpy().tolist() == [0, 1]
