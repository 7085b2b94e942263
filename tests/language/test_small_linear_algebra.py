"""Factorisations inside a kernel, on awkward matrices too. The references are LAPACK's, in double precision."""

import numpy as np
import pytest

from tests.language.in_python import by_accel

LARGE = pytest.mark.slow(but_on=("numpy",))
SQUARES = [("f4", 3), ("f8", 2), ("c8", 3), ("f4", 1), pytest.param("f4", 8, marks=LARGE), ("c16", 4)]
SHAPES = [("f4", 3, 3), ("f8", 4, 2), ("c8", 2, 3), ("f4", 1, 1), pytest.param("f4", 8, 8, marks=LARGE), ("f4", 3, 1)]


@pytest.fixture(autouse=True)
def _needs_its_dtype(request, backend):
    if request.node.callspec.params.get("dtype") in ("f8", "c16") and not backend.device.supports("float64"):
        pytest.skip("no float64")


def plain(dtype, m, n, count=40):
    real, imag = np.random.default_rng(m * n).normal(size=(2, count, m, n))
    return (real + 1j * imag if dtype[0] == "c" else real).astype(dtype)


def awkward(dtype, m, n):
    """Singular, repeated, reflected, graded, huge and tiny ones, beside plain ones."""
    a, size, facts = plain(dtype, m, n), min(m, n), np.finfo(dtype)
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    ones, ramp = np.ones(size), np.arange(size)
    spectra = [ones, -ones, ramp == 0, ramp > 0, 1 + facts.eps * ramp, 1e-4**ramp, 1 + ramp // 2]
    made = [u * spectrum @ vh for spectrum in spectra]
    exact = [np.zeros((m, n)), np.eye(m, n), -np.eye(m, n)[::-1], np.ones((m, n)), np.eye(m, n, 1), np.eye(m, n, -1)]
    return np.concatenate([a, *made, exact, a * (facts.max / 100), a * (facts.tiny * 1e10)]).astype(dtype)


def wide(a):
    return a.astype(np.result_type(a, np.float64))


def adjoint(a):
    return a.conj().mT


def scales(a):
    return np.maximum(abs(wide(a)).max(axis=(1, 2), keepdims=True), np.finfo(float).tiny)


def assert_small(errors, dtype, units=25):
    assert abs(errors).max() <= units * np.finfo(dtype).eps


def assert_orthonormal(columns):
    assert_small(adjoint(wide(columns)) @ columns - np.eye(columns.shape[-1]), columns.dtype)


def blank(a, *shape, real=False):
    return np.zeros((len(a), *shape), a.real.dtype if real else a.dtype)


@pytest.mark.parametrize(("dtype", "m", "n"), SHAPES)
def test_svd(backend, tmp_path, dtype, m, n):
    a, size = awkward(dtype, m, n), min(m, n)
    outputs = {"u": blank(a, m, m), "s": blank(a, size, real=True), "vh": blank(a, n, n)}
    _, u, s, vh = by_accel(tmp_path, "u[p], s[p], vh[p] = np.linalg.svd(a[p])", len(a), a=a, **outputs).values()
    assert_orthonormal(u)
    assert_orthonormal(vh)
    assert (s >= 0).all() and (np.diff(s) <= 0).all()
    s = s[:, None] / scales(a)
    assert_small(u[..., :size] * s @ vh[:, :size] - a / scales(a), dtype, 25 * size)
    assert_small(s[:, 0] - np.linalg.svdvals(a / scales(a)), dtype, 25 * size)


@pytest.mark.parametrize(("dtype", "n"), SQUARES)
def test_eigh(backend, tmp_path, dtype, n):
    a = awkward(dtype, n, n)
    q = np.linalg.qr(plain(dtype, n, n)).Q
    a = np.concatenate([a / 2 + adjoint(a) / 2, q * (np.arange(n) // 2 - 1) @ adjoint(q)]).astype(dtype)
    outputs = {"w": blank(a, n, real=True), "v": blank(a, n, n)}
    _, w, v = by_accel(tmp_path, "w[p], v[p] = np.linalg.eigh(a[p])", len(a), a=np.tril(a), **outputs).values()
    assert_orthonormal(v)
    w = w[:, None] / scales(a)
    assert_small(v * w @ adjoint(v) - a / scales(a), dtype, 25 * n)
    assert_small(w[:, 0] - np.linalg.eigvalsh(a / scales(a)), dtype, 25 * n)


@pytest.mark.parametrize(("dtype", "m", "n"), SHAPES)
def test_qr(backend, tmp_path, dtype, m, n):
    a, size = awkward(dtype, m, n), min(m, n)
    outputs = {"q": blank(a, m, size), "r": blank(a, size, n)}
    _, q, r = by_accel(tmp_path, "q[p], r[p] = np.linalg.qr(a[p])", len(a), a=a, **outputs).values()
    assert_orthonormal(q)
    assert np.array_equal(r, np.triu(r))
    assert_small(q @ (r / scales(a)) - a / scales(a), dtype, 25 * size)
    np.testing.assert_allclose(r[:40], np.linalg.qr(a[:40]).R, atol=1e-3)


@pytest.mark.parametrize(("dtype", "n"), SQUARES)
def test_solving(backend, tmp_path, dtype, n):
    a = np.concatenate([plain(dtype, n, n), [np.eye(n)[::-1]]]).astype(dtype)
    b, positive = a[::-1, 0].copy(), (a @ adjoint(a) + np.eye(n)).astype(dtype)
    body = """
    inverse[p], x[p], d[p] = np.linalg.inv(a[p]), np.linalg.solve(a[p], b[p]), np.linalg.det(a[p])
    lower[p], upper[p] = np.linalg.cholesky(positive[p]), np.linalg.cholesky(positive[p], upper=True)
    """
    outputs = {name: blank(a, n, n) for name in ("inverse", "lower", "upper")} | {"x": blank(a, n), "d": blank(a)}
    found = by_accel(tmp_path, body, len(a), a=a, b=b, positive=positive, **outputs)
    condition = np.linalg.cond(wide(a))
    assert_small((wide(a) @ found["inverse"] - np.eye(n)) / condition[:, None, None], dtype)
    assert_small(((wide(a) @ found["x"][..., None])[..., 0] - b) / condition[:, None], dtype)
    assert_small((found["d"] / np.linalg.det(wide(a)) - 1) / condition, dtype)
    assert_small(found["lower"] - np.linalg.cholesky(wide(positive)), dtype, 25 * n)
    assert_small(found["upper"] - np.linalg.cholesky(wide(positive), upper=True), dtype, 25 * n)


def test_singular_huge_and_tiny_matrices(backend, tmp_path):
    singular = [np.zeros((3, 3)), np.ones((3, 3)) * 1e30, [[1, 2, 3], [2, 4, 6], [0, 1, 0]]]
    diagonals = [(1e30, 1e30, 1e-30), (1e-30, -1e-30, 1e30), (1e30, 1e-25, 1e-25), (1e-30, 1e-30, 1e-30)]
    a = np.float32([*singular, *map(np.diag, diagonals)])
    body = "inverse[p], d[p], size[p] = np.linalg.inv(a[p]), np.linalg.det(a[p]), np.linalg.vector_norm(a[p])"
    _, inverse, d, size = by_accel(tmp_path, body, len(a), a=a, inverse=0 * a, d=blank(a), size=blank(a)).values()
    assert not np.isfinite(inverse[:3]).all(axis=(1, 2)).any()
    np.testing.assert_allclose(inverse[3:], np.linalg.inv(wide(a[3:])), rtol=1e-6)
    np.testing.assert_allclose(d, [0, 0, 0, 1e30, -1e-30, 1e-20, 0], rtol=1e-6)
    np.testing.assert_allclose(size, np.linalg.matrix_norm(wide(a)), rtol=1e-6)


def test_what_is_not_finite_gives_nan(backend, tmp_path):
    a = np.float32([[[1, 0], [np.nan, 1]], [[np.inf, 0], [0, 1]], [[1, 2], [2, 1]]])
    body = "s[p], w[p], root[p] = np.linalg.svdvals(a[p]), np.linalg.eigvalsh(a[p]), np.linalg.cholesky(a[p])[1, 1]"
    _, s, w, root = by_accel(tmp_path, body, len(a), a=a, s=blank(a, 2), w=blank(a, 2), root=blank(a)).values()
    assert np.isnan(s[:2]).all() and np.isnan(w[:2]).all() and np.isnan(root[[0, 2]]).all()
