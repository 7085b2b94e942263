"""Gradients through neighbours, meshes, sparse products and solves."""

import math

import numpy as np
import pytest

import accel
from accel import sparse, spatial, xp
from accel.testing import check_gradients

from .test_kernels import BOTH, normal

pytestmark = [pytest.mark.accel_requires("float64"), pytest.mark.slow(on=("jax", "opencl", "cpu"))]


@accel.kernel
def density(grid, points, out):
    i, total = accel.global_id(0), 0.0
    for _, gap in grid.near(points[i]):
        total += (1 - gap.dot(gap)) ** 3
    out[i] = total


@pytest.mark.parametrize("box", [None, pytest.param(2.5, marks=pytest.mark.slow)])
def test_the_gaps_between_neighbours(backend, box):
    def loss(points):
        density.over(len(points))(spatial.PointGrid(points, 1.0, box), points, out := xp.empty(len(points)))
        return xp.sum(out)

    points = normal(12, 2)
    gaps = points.to_numpy()[None] - points.to_numpy()[:, None]
    gaps -= 0 if box is None else box * np.round(gaps / box)
    expected = 12 * (np.maximum(1 - (gaps**2).sum(-1, keepdims=True), 0) ** 2 * gaps).sum(axis=1)
    np.testing.assert_allclose(accel.grad(loss)(points).to_numpy(), expected, atol=1e-12)


@accel.kernel
def distances(mesh, places, out):
    i = accel.global_id(0)
    out[i] = mesh.ray(places[i, 0], places[i, 1]).distance, mesh.closest(places[i, 0]).distance


def test_the_distance_of_a_hit(backend):
    def run(vertices, places):
        mesh = spatial.Mesh(vertices, [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]])
        distances.over(3)(mesh, places, out := xp.empty((3, 2)))
        return out

    check_gradients(run, xp.asarray([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]), normal(3, 2, 3) / 8)


ROWS, COLUMNS = np.nonzero(abs(np.subtract.outer(range(5), range(5))) < 2)


@pytest.mark.parametrize("long_row", [False, True])
def test_a_sparse_product(backend, long_row):
    rows, columns = (np.zeros(13, int), np.arange(13) % 12) if long_row else (ROWS, COLUMNS)

    def run(data, x):
        a = sparse.csr_array((data, (rows, columns)), shape=(5, 12))
        return a.T @ (a @ x)

    check_gradients(run, normal(13), normal(12, seed=1), modes=BOTH)


@pytest.mark.parametrize(
    "form", ["sparse", *(pytest.param(form, marks=pytest.mark.slow) for form in ("dense", "function", "complex"))]
)
def test_a_solve(backend, form):
    def run(data, b):
        a = sparse.csr_array((data + xp.asarray(5.0 * (ROWS == COLUMNS)), (ROWS, COLUMNS)))
        if form == "dense":
            dense = a @ xp.eye(5)
            return sparse.cg(dense @ dense.T, b, rtol=1e-13)[0]
        if form == "function":
            return sparse.bicgstab(lambda v: 3 * v + xp.roll(v, 1), b, rtol=1e-13)[0] * data[0]
        return sparse.bicgstab(a, b, b, rtol=1e-13, M=xp.eye(5) / a.diagonal())[0]

    dtype = complex if form == "complex" else float
    check_gradients(run, normal(13, dtype=dtype), normal(5, seed=1, dtype=dtype))


def test_a_solve_that_fails_or_hides_an_active_array_is_refused(backend):
    weights = xp.asarray([1.0, 2, math.pi])
    with pytest.raises(accel.GradientError, match="does not converge"):
        accel.grad(lambda b: xp.sum(sparse.cg(xp.eye(3) * weights, b, maxiter=1)[0]))(xp.ones(3))
    with pytest.raises(accel.GradientError, match="custom_vjp"):
        accel.grad(lambda w: xp.sum(sparse.cg(lambda v: v * w, w)[0]))(weights)
    # One iteration solves this, and the derivative of that iteration is not the solution's.
    with pytest.raises(accel.GradientError, match=r"(?s)custom_vjp.*such as a solver"):
        accel.grad(lambda w: sparse.cg(lambda v: v * w, xp.ones(3))[0][0])(xp.ones(3))


def test_an_operator_is_differentiated_as_it_was_at_its_solve(backend):
    def loss(u):
        for rate in (2.0, 5.0):
            u, _ = sparse.cg(lambda v: rate * v, u)  # noqa: B023
        return xp.sum(u)

    np.testing.assert_allclose(accel.grad(loss)(xp.ones(2)).to_numpy(), [0.1, 0.1])


def test_a_start_has_no_gradient_and_a_correction_gives_that_by_an_operator(backend):
    def loss(w):
        fixed, b = accel.stop_gradient(w), xp.ones(2)
        x = accel.stop_gradient(sparse.cg(lambda v: v * fixed, b, w, rtol=1e-12)[0])
        return xp.sum(x + sparse.cg(lambda v: v * fixed, b - x * w, rtol=1e-12)[0])

    np.testing.assert_allclose(accel.grad(loss)(xp.asarray([2.0, 4.0])).to_numpy(), [-1 / 4, -1 / 16])


def test_a_sparse_matrix_as_an_argument(backend):
    a, x = sparse.csr_array(([2.0, 3.0], ([0, 1], [1, 1]))), xp.asarray([5.0, 7.0])
    found = accel.grad(lambda a: xp.sum(a @ (accel.stop_gradient(a) @ x)))(a)
    assert found.data.to_numpy().tolist() == [21, 21]
    assert "21." in repr(found)
    with pytest.raises(accel.GradientError, match="leaves out the zeros"):
        accel.grad(lambda dense: xp.sum(sparse.csr_array(dense) @ x))(xp.eye(2))
