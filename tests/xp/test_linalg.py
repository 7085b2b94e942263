"""xp.linalg against NumPy and LAPACK."""

import inspect

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel import xp
from accel.xp._kernels import factorising, products
from accel.xp.linalg import _routing
from tests.limits.devices import limited
from tests.xp.bare import Bare
from tests.xp.matrices import RESIDUALS, adjoint, check, check_function, normal

NAMES = sorted(strict.linalg.__all__)
LinAlgError = np.linalg.LinAlgError


@pytest.fixture
def a_thread_each(backend, monkeypatch):
    if backend.dialect is None:
        pytest.skip("this backend compiles no C, and leaves small matrices to its library")
    for name in ("_ENOUGH_ON_GPU", "_ENOUGH_ON_CPU"):
        monkeypatch.setattr(_routing, name, {4: 1})


@pytest.mark.parametrize("name", NAMES)
def test_signature(name):
    ours, theirs = (inspect.signature(getattr(ns.linalg, name)).parameters.values() for ns in (xp, strict))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


def definite(ns, a):
    return a @ ns.conj(a.mT) + ns.eye(a.shape[-1], dtype=a.dtype)


def product(u, values, vh):
    return (u[..., : values.shape[-1]] * values[..., None, :]) @ vh[..., : values.shape[-1], :]


def eigen_residual(ns, a):
    values, vectors = ns.linalg.eig(a)
    return abs(a @ vectors - vectors * values[..., None, :]), ns.linalg.vector_norm(vectors, axis=-2)


# Each takes the namespace, a stack of square matrices and one of tall ones. What is not unique is multiplied out.
CALLS = {
    "cholesky": lambda ns, a, b: ns.linalg.cholesky(ns.tril(definite(ns, a))),
    "upper": lambda ns, a, b: ns.linalg.cholesky(ns.triu(definite(ns, a)), upper=True),
    "inv": lambda ns, a, b: ns.linalg.inv(a),
    "solve": lambda ns, a, b: ns.linalg.solve(a, b),
    "solve for a vector": lambda ns, a, b: ns.linalg.solve(a, ns.ones(a.shape[-1], dtype=a.dtype)),
    "solve one": lambda ns, a, b: ns.linalg.solve(2 * ns.eye(a.shape[-1], dtype=a.dtype), b),
    "solve broadcast": lambda ns, a, b: ns.linalg.solve(a[:, None], b),
    "det": lambda ns, a, b: (ns.linalg.det(a), *ns.linalg.slogdet(a)),
    "qr": lambda ns, a, b: (*ns.linalg.qr(b), *ns.linalg.qr(b.mT), *ns.linalg.qr(b, mode="complete")),
    "eigh": lambda ns, a, b: (ns.linalg.eigvalsh(a), ns.linalg.eigh(a).eigenvalues, abs(ns.linalg.eigh(a)[1])),
    "eig": lambda ns, a, b: (*eigen_residual(ns, a), ns.sort(abs(ns.linalg.eigvals(a)))),
    "svd": lambda ns, a, b: (product(*ns.linalg.svd(b)), product(*ns.linalg.svd(b.mT, full_matrices=False))),
    "svdvals": lambda ns, a, b: (ns.linalg.svdvals(b), abs(ns.linalg.det(ns.linalg.svd(b).U))),
    "pinv": lambda ns, a, b: (ns.linalg.pinv(b), ns.linalg.pinv(b.mT, rtol=0.5)),
    "matrix_power": lambda ns, a, b: tuple(ns.linalg.matrix_power(a, n) for n in (-2, 0, 1, 5)),
    "matrix_norm": lambda ns, a, b: tuple(ns.linalg.matrix_norm(b, ord=n) for n in ("fro", "nuc", 1, 2, np.inf)),
    "vector_norm": lambda ns, a, b: tuple(ns.linalg.vector_norm(b, axis=(0, 2), ord=n) for n in (0, 1, 2, 3)),
    "diagonal": lambda ns, a, b: (ns.linalg.diagonal(b, offset=-1), ns.linalg.trace(b, offset=1)),
}
NOT_EMPTY = {
    "least norms": lambda ns, a, b: tuple(ns.linalg.matrix_norm(b, ord=n, keepdims=True) for n in (-1, -2, -np.inf)),
    "extremes": lambda ns, a, b: tuple(ns.linalg.vector_norm(b, ord=n, keepdims=True) for n in (np.inf, -np.inf, -1)),
    "matrix_rank": lambda ns, a, b: (ns.linalg.matrix_rank(b @ b.mT), ns.linalg.matrix_rank(a, rtol=abs(b[:, 0, 0]))),
    "cross": lambda ns, a, b: (ns.linalg.cross(b, b[0, :1]), ns.linalg.cross(b.mT, a[:, :3, :1], axis=-2)),
    "outer": lambda ns, a, b: ns.linalg.outer(a[0, 0], b[0, 0]),
    "lstsq": lambda ns, a, b: (*ns.linalg.lstsq(b[0], a[0])[:2], *ns.linalg.lstsq(b[0].mT, b[1, 0])[::3]),
    "lstsq without rank": lambda ns, a, b: ns.linalg.lstsq(ns.concat([b[0], b[0, :, :1]], axis=1), a[0, 0], 1e-4)[:2],
}


def compare(call, a, b):
    # Reversed and transposed views, as the layout furthest from a contiguous one.
    found = call(xp, *(accel.asarray(x[::-1].mT.copy()).mT[::-1] for x in (a, b)))
    expected = call(np, a, b)
    for ours, theirs in zip(*(x if isinstance(x, tuple) else [x] for x in (found, expected)), strict=True):
        tolerance = 2000 * np.finfo(a.dtype).eps
        assert_allclose(ours.to_numpy(), np.asarray(theirs), rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.slow(on=("jax", "opencl"))
@pytest.mark.accel_requires("float64")
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("name", CALLS | NOT_EMPTY)
def test_as_numpy(backend, name, dtype):
    compare((CALLS | NOT_EMPTY)[name], normal((2, 5, 5), dtype), normal((2, 5, 3), dtype))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="NumPy had no norms of empty matrices")
@pytest.mark.parametrize(("count", "side", "columns"), [(0, 4, 3), (2, 0, 3), (2, 4, 0)])
@pytest.mark.parametrize("name", CALLS)
def test_empty(quick_backend, name, count, side, columns):
    compare(CALLS[name], normal((count, side, side), np.float64), normal((count, side, columns), np.float64))


@pytest.mark.slow(on=("opencl",))
@pytest.mark.parametrize("name", RESIDUALS)
def test_residuals(backend, name):
    check_function(name, 12, 7, np.float32)


@pytest.mark.slow(but_on="cpu")
@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.complex64, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", RESIDUALS)
def test_residuals_with_a_thread_each(a_thread_each, name, dtype):
    with accel.profile() as profile:
        check_function(name, 3, 2, dtype)
    assert "factorise_each" in profile.kernels


@pytest.mark.slow(but_on="cpu")
def test_the_other_functions_with_a_thread_each(a_thread_each):
    a = normal((5, 2, 2), np.float32)
    a[0] = 1
    compare(lambda ns, a, b: (*CALLS["det"](ns, a, b), ns.linalg.eigvalsh(a), ns.linalg.svdvals(a)), a, a)


@pytest.mark.slow(but_on="cpu")
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("inv", np.float32),
        *(pytest.param(name, np.complex64, marks=pytest.mark.slow) for name in ("inv", "svd", "eigh", "slogdet")),
    ],
)
def test_a_gpu_stores_the_results_of_a_group_together(backend, name, dtype):
    """The last group is not full, and a matrix has an even number of elements."""
    a = normal((300, 2, 2), dtype) + 8 * np.eye(2, dtype=dtype)
    with accel.use(limited(backend, "gpu")), accel.profile() as profile:
        found = getattr(xp.linalg, name)(accel.asarray(a))
    assert "factorise_each" in profile.kernels
    expected = getattr(np.linalg, name)(a)
    for ours, theirs in [(found, expected)] if name == "inv" else zip(found, expected, strict=True):
        # Each vector has a phase of its own.
        size = abs if name in ("svd", "eigh") else np.asarray
        assert_allclose(size(ours.to_numpy()), size(theirs), atol=1e-4)


def assert_failures(side):
    a = np.stack([np.eye(side, dtype=np.float32)] * 3)
    for value in (0, -1, np.nan):
        a[1, -1, -1] = value
        with pytest.raises(LinAlgError, match="Matrix is not positive definite"):
            xp.linalg.cholesky(accel.asarray(a))
    a[1] = 1
    for call in (xp.linalg.inv, lambda x: xp.linalg.solve(x, x[..., :2])):
        with pytest.raises(LinAlgError, match="Singular matrix"):
            call(accel.asarray(a))
    sign, logarithm = xp.linalg.slogdet(accel.asarray(a))
    assert (sign.to_numpy().tolist(), logarithm.to_numpy().tolist()) == ([1, 0, 1], [0, -np.inf, 0])
    assert xp.linalg.det(accel.asarray(a)).to_numpy().tolist() == [1, 0, 1]


@pytest.mark.slow(on=("opencl",))
def test_failures(backend):
    assert_failures(12)


@pytest.mark.slow(but_on="cpu")
def test_one_singular_matrix_among_many_on_a_gpu(backend):
    a = np.stack([np.eye(2, dtype=np.float32)] * 300)
    with accel.use(limited(backend, "gpu")):
        # Often enough for the call to get its shortcut.
        for place in (*range(0, 300, 29), 299):
            x = accel.asarray(a)
            assert_array_equal(xp.linalg.inv(x).to_numpy(), a)
            x[place] = 1
            with pytest.raises(LinAlgError, match="Singular matrix"):
                xp.linalg.inv(x)


@pytest.mark.slow(but_on="cpu")
def test_failures_with_a_thread_each(a_thread_each):
    assert_failures(3)


def test_failures_in_the_cores_kernels(kernels):
    assert_failures(3)


def assert_only_its_own_matrix_is_spoilt(name):
    a = np.stack([np.eye(3, dtype=np.float32)] * 3)
    a[0, 1, 0], a[1, 2, 2] = np.nan, np.inf
    results = getattr(xp.linalg, name)(accel.asarray(a))
    for found in map(np.asarray, results if isinstance(results, tuple) else [results]):
        assert np.isnan(found[:2]).all()
        assert_allclose(found[2] if found.ndim == 2 else np.linalg.norm(found[2], axis=0), 1, rtol=1e-6)


@pytest.mark.slow(on=("jax", "opencl"))
@pytest.mark.parametrize("name", ["eigvals", "eigh", "eigvalsh", "svd", "svdvals"])
def test_what_is_not_finite_spoils_only_its_own_matrix(backend, name):
    assert_only_its_own_matrix_is_spoilt(name)


@pytest.mark.slow(but_on="cpu")
@pytest.mark.parametrize("name", ["eigh", "svd"])
def test_what_is_not_finite_with_a_thread_each(a_thread_each, name):
    assert_only_its_own_matrix_is_spoilt(name)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: xp.linalg.inv(x), LinAlgError, r"square matrices, not an array of shape \(2, 3\)"),
        (lambda x: xp.linalg.svd(x[0]), LinAlgError, "takes matrices"),
        (lambda x: xp.linalg.det(np.eye(2)), TypeError, "xp.asarray"),
        (lambda x: xp.linalg.solve(x[:, :2], x[0]), ValueError, "right side"),
        (lambda x: xp.linalg.lstsq(x, x[0]), LinAlgError, "right side"),
        (lambda x: xp.linalg.qr(x, mode="r"), ValueError, "'reduced' or 'complete'"),
        (lambda x: xp.linalg.cross(x.T, x.T), ValueError, "vectors of three"),
        (lambda x: xp.linalg.outer(x, x), ValueError, "two vectors"),
        (lambda x: xp.linalg.matrix_norm(x, ord=3), ValueError, "'fro'"),
        (lambda x: xp.linalg.vector_norm(x, ord="fro"), ValueError, "a number"),
    ],
)
def test_bad_arguments(quick_backend, call, error, words):
    with pytest.raises(error, match=words):
        call(xp.ones((2, 3)))


@pytest.mark.parametrize("name", ["matrix_rank", "lstsq"])
def test_what_is_not_finite_has_no_rank(quick_backend, name):
    a = xp.asarray([[1, np.nan, 0], [0, 1, 0]])
    with pytest.raises(LinAlgError, match="no rank"):
        getattr(xp.linalg, name)(*[a] * (1 + (name == "lstsq")))


def assert_cutoffs():
    """A cutoff that is too high drops the line's intercept, and one that is too low inverts rounding errors."""
    x = np.linspace(0, 10_000, 1000, dtype=np.float32)
    line, low_rank = np.stack([x, np.ones_like(x)], axis=1), np.arange(12, dtype=np.float32).reshape(4, 3)
    fit, _, rank, _ = np.linalg.lstsq(accel.asarray(line), accel.asarray(2 * x + 500))
    assert_allclose(fit.to_numpy(), np.float32([2, 500]), rtol=1e-3, strict=True)
    assert int(rank) == 2
    for call in (np.linalg.pinv, lambda a: np.linalg.lstsq(a, a * a)[0]):
        assert_allclose(call(accel.asarray(low_rank)).to_numpy(), call(low_rank), rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.slow(on=("jax", "opencl"))
def test_numpys_cutoffs_in_float32(backend):
    assert_cutoffs()


def test_numpys_cutoffs_without_float64():
    with accel.use(Bare(accel.get_backend("numpy"), without=["float64"])):
        assert_cutoffs()


def test_integers_become_floats_and_half_floats_stay(quick_backend):
    a = np.array([[2, 1], [1, 3]])
    assert_allclose(xp.linalg.inv(accel.asarray(a)).to_numpy(), np.linalg.inv(a), strict=True)
    assert_array_equal(xp.linalg.matrix_power(accel.asarray(a), 3).to_numpy(), a @ a @ a, strict=True)
    values, vectors = xp.linalg.eigh(accel.asarray(a, dtype=xp.float16))
    assert_array_equal(values.to_numpy(), np.linalg.eigvalsh(a).astype(np.float16), strict=True)
    assert vectors.dtype == xp.float16


@pytest.mark.slow(on=("opencl",))
def test_a_recording_factorises_and_raises_at_each_replay(backend):
    a, results = xp.eye(12, dtype=xp.float32), []
    recording = accel.record(lambda: results.extend([xp.linalg.inv(a), xp.linalg.svdvals(a)]))
    a *= 4
    recording.replay()
    assert_allclose(results[0].to_numpy(), np.eye(12) / 4)
    assert_allclose(results[1].to_numpy(), 4, rtol=1e-6)
    a *= 0
    with pytest.raises(LinAlgError):
        recording.replay()


def test_a_profile_shows_what_goes_through_the_host(kernels):
    a = normal((1, 40, 40), np.float32)
    with accel.profile() as profile:
        check("eigh", a + adjoint(a))
    assert profile.kernels["xp.linalg.eigh (on the host)"].calls == 1


def test_a_kernel_takes_the_same_functions(quick_backend):
    @accel.kernel
    def invert(a: accel.Array, out: accel.Array) -> None:
        p = accel.global_id(0)
        out[p] = xp.linalg.inv(a[p]) * xp.linalg.vector_norm(a[p, 0])

    a, out = normal((3, 2, 2), np.float32), xp.empty((3, 2, 2), dtype=xp.float32)
    invert.over(3)(accel.asarray(a), out)
    assert_allclose(out.to_numpy(), np.linalg.inv(a) * np.linalg.norm(a[:, :1], axis=2, keepdims=True), rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("name", RESIDUALS)
def test_residuals_of_the_cores_kernels(kernels, monkeypatch, name, dtype):
    """With blocks so narrow that a small matrix has several."""
    monkeypatch.setattr(factorising, "BLOCK", 32)
    monkeypatch.setattr(factorising, "_PIECE", 12)
    check_function(name, *{"eigh": (7, 7), "svd": (35, 6)}.get(name, (41, 35)), dtype)


@pytest.mark.slow(but_on="cpu")
@pytest.mark.parametrize(("kind", "columns"), [("gpu", 11), ("gpu", 43), ("plain", 11)])
def test_rows_that_are_exchanged_again_and_again(backend, kind, columns):
    """The side is over a block, and that over a group. Shifts take the same row as the pivot many times."""
    side, rng = 300, np.random.default_rng(0)
    orders = [*(np.roll(np.arange(side), by) for by in (1, -1, 5, -70)), np.arange(side)[::-1], rng.permutation(side)]
    a = np.eye(side, dtype=np.float32)[orders] + normal((len(orders), side, side), np.float32) / side
    b = normal((len(orders), side, columns), np.float32)
    with accel.use(limited(backend, kind, compute_units=1)):
        x, (signs, _) = xp.linalg.solve(accel.asarray(a), accel.asarray(b)), xp.linalg.slogdet(accel.asarray(a))
    assert_allclose(x.to_numpy(), np.linalg.solve(a, b), atol=1e-4)
    assert_array_equal(signs.to_numpy(), np.linalg.slogdet(a).sign)


@pytest.mark.parametrize("only_upper", [False, True])
@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_a_product_is_subtracted_in_tiles(kernels, axes, only_upper):
    """From a part of a matrix that is stored by rows or by columns, and has tiles on both sides of the diagonal."""
    rng = np.random.default_rng(0)
    whole, a, b = (rng.integers(-9, 9, shape).astype(np.float32) for shape in [(2, 200, 200), (2, 190, 9), (2, 9, 190)])
    found, expected = xp.permute_dims(accel.asarray(whole), axes), whole.transpose(axes).copy()
    with accel.profile() as profile:
        products.subtract_product(found[:, 3:193, 3:193], accel.asarray(a), accel.asarray(b), only_upper)
    expected[:, 3:193, 3:193] -= a @ b
    part = np.triu if only_upper else np.asarray
    assert_array_equal(part(found.to_numpy()), part(expected))
    assert profile.kernels["multiply_tiles"].calls == 1


@pytest.mark.parametrize("name", ["det", "qr", "svd", "svdvals", "eigh", "solve broadcast", "upper"])
def test_the_cores_kernels_as_numpy(kernels, name):
    compare(CALLS[name], normal((2, 4, 4), np.complex64), normal((2, 4, 3), np.complex64))


@pytest.mark.slow(but_on="gpu")
@pytest.mark.accel_requires("float64")
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("name", RESIDUALS)
def test_residuals_of_larger_matrices(backend, name, dtype):
    check_function(name, *{"eigh": (32, 32), "svd": (300, 32)}.get(name, (530, 290)), dtype)
