"""cg and bicgstab, against SciPy's and against direct solves."""

import functools
import inspect

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse import linalg

import accel
from accel import sparse, xp

N = 400
BOTH = pytest.mark.parametrize("name", ["cg", "bicgstab"])


def system(name, dtype=float):
    """Diffusion on a square with a sink that varies, and for bicgstab a wind."""
    draw = np.random.default_rng(0)
    wind = 0.3 * (name == "bicgstab") + 0.1j * (np.dtype(dtype).kind == "c")
    line = scipy.sparse.diags_array([-1 - wind, 2, -1 + wind], offsets=[-1, 0, 1], shape=(20, 20))
    a = scipy.sparse.kronsum(line, line) + scipy.sparse.diags_array(5 * draw.random(N) ** 4)
    a = a if np.dtype(dtype).kind == "c" else a.real
    return scipy.sparse.csr_array(a, dtype=dtype), draw.normal(size=N).astype(dtype)


def assert_solves(a, b, outcome, rtol=1e-5):
    x, info = outcome
    assert info == 0 and x.dtype == b.dtype
    assert np.linalg.norm(a @ x.to_numpy().astype(complex) - b) <= 1.2 * rtol * np.linalg.norm(b.astype(complex))


@BOTH
def test_the_signature_is_scipys(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters.values() for module in (sparse, linalg))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


@pytest.mark.slow(on=("jax", "opencl"))
@pytest.mark.parametrize("name", ["cg", pytest.param("bicgstab", marks=pytest.mark.slow(on=("cpu",)))])
@pytest.mark.parametrize("dtype", ["f4", pytest.param("c8", marks=pytest.mark.slow(on=("jax", "opencl", "cpu")))])
def test_a_solve(shaped, name, dtype):
    a, b = system(name, dtype)
    assert_solves(a, b, getattr(sparse, name)(sparse.csr_array(a), accel.asarray(b)))


@BOTH
@pytest.mark.parametrize("conditioned", [False, True])
def test_each_iterate_is_scipys(quick_backend, name, conditioned):
    (a, b), ours, theirs = system(name), [], []
    options = {"x0": np.ones(N), "M": scipy.sparse.diags_array(1 / a.diagonal()) if conditioned else None}
    x, info = getattr(sparse, name)(a, b, callback=lambda x: ours.append(x.to_numpy()), **options)
    expected, _ = getattr(linalg, name)(a, b, callback=lambda x: theirs.append(x.copy()), **options)
    assert info == 0 and len(ours) > 10
    np.testing.assert_allclose([*ours, x.to_numpy()], [*theirs, expected], atol=1e-7)
    # Iterations that were queued past the end change nothing.
    assert np.array_equal(getattr(sparse, name)(a, b, **options)[0], x)


@BOTH
def test_running_out_of_iterations(quick_backend, name):
    a, b = system(name)
    (x, info), (expected, their_info) = (getattr(module, name)(a, b, maxiter=7) for module in (sparse, linalg))
    assert info == their_info == 7
    np.testing.assert_allclose(x.to_numpy(), expected, atol=1e-10)


@BOTH
def test_functions_and_other_operators(quick_backend, name):
    (a, b), solve = system(name), getattr(sparse, name)
    ours = sparse.csr_array(a)
    diagonal, start = ours.diagonal(), xp.ones(N)
    assert_solves(a, b, solve(lambda v: ours @ v, accel.asarray(b), start, M=lambda v: v / diagonal))
    assert_solves(a, b, solve(a.toarray(), b[:, None], "Mb", M=lambda v: v, rtol=1e-9), 1e-9)
    assert_solves(a, b, solve(linalg.aslinearoperator(a), b, rtol=0, atol=1e-3 * np.linalg.norm(b)), 1e-3)
    assert xp.all(start == 1)


@pytest.mark.parametrize(("held", "given"), [("f8", "f4"), ("c16", "f8")])
def test_the_dtype_of_an_operator_counts(held, given):
    a, b = system("cg", held)[0], system("cg", given)[1]
    with accel.use("numpy"):
        assert_solves(a, b.astype(held), sparse.cg(linalg.aslinearoperator(a), b))


def test_a_tolerance_may_be_worked_out_on_the_device(quick_backend):
    a, b = system("cg")
    assert_solves(a, b, sparse.cg(a, b, rtol=0, atol=1e-5 * xp.sqrt(xp.sum(accel.asarray(b) ** 2))))


@BOTH
def test_systems_that_need_no_work_or_one_step(quick_backend, name):
    solve, a = getattr(sparse, name), sparse.csr_array([[2, 0], [0, 2]])
    for b, x0, expected in ([0, 0], [1, 1], [0, 0]), ([2, 4], [1, 2], [1, 2]), ([1, 3], None, [0.5, 1.5]):
        x, info = solve(a, b, x0, rtol=0)
        assert (x.to_numpy().tolist(), info) == (expected, 0)
    assert solve(sparse.csr_array((0, 0)), xp.zeros(0))[0].shape == (0,)


@BOTH
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_a_right_side_whose_square_is_out_of_range(quick_backend, name, scale):
    a, b = system(name, "f4")
    assert_solves(a, b * np.float32(scale), getattr(sparse, name)(a, b * np.float32(scale)))


@BOTH
@pytest.mark.parametrize("a", [[[0.0, 0], [0, 0]], [[0.0, 1], [1, 0]], [[np.nan, 0], [0, 1]], [[1.0, 1], [1, 1]]])
def test_a_breakdown_is_reported(quick_backend, name, a):
    x, info = getattr(sparse, name)(sparse.csr_array(a), [1.0, 0])
    assert info < 0 and xp.all(xp.isfinite(x))


@BOTH
@pytest.mark.parametrize("guess", [1e3, 1e5, 1e9])
def test_a_distant_guess_costs_no_digits(quick_backend, name, guess):
    a, b = system(name, "f4")
    assert_solves(a, b, getattr(sparse, name)(a, b, np.full(N, guess)), rtol=2e-5)


@BOTH
def test_maxiter_counts_the_iterations_of_every_start(quick_backend, name):
    (a, b), calls = system(name, "f4"), []
    solve = functools.partial(getattr(sparse, name), a, b, np.full(N, 1e9), callback=calls.append)
    assert solve()[1] == 0
    most = len(calls) - 2
    calls.clear()
    assert solve(maxiter=most)[1] == len(calls) == most


@BOTH
def test_convergence_that_is_false_is_reported(quick_backend, name):
    a, b = system(name, "f4")
    matrix = sparse.csr_array(a)
    # Only the product with the solution itself is so large as to be clipped.
    x, info = getattr(sparse, name)(lambda v: xp.clip(matrix @ v, -100, 100), b * np.float32(1000))
    assert info == -12 and np.allclose(a @ x.to_numpy(), 1000 * b, atol=1)


def test_it_does_not_look_at_every_iteration(quick_backend):
    a, b = system("cg")
    a, b = sparse.csr_array(a), accel.asarray(b)

    def downloads(iterations):
        with accel.profile() as profile:
            assert sparse.cg(a, b, rtol=0, maxiter=iterations)[1] == iterations
        return profile.transfers["download"].calls

    assert downloads(84) - downloads(4) <= 20


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"b": np.ones(3)}, r"A must have the shape \(3, 3\)"),
        ({"b": np.ones((2, 2))}, "b must have the shape"),
        ({"b": [1, np.nan]}, "not finite"),
        ({"x0": np.ones(3)}, "x0 has 3"),
        ({"M": np.eye(3)}, "M must have the shape"),
        ({"M": lambda v: v[:1]}, "M was given"),
        ({"M": scipy.sparse.eye_array(2, dtype=complex)}, "A and b are real"),
        ({"A": lambda v: 1j * v}, "returned complex"),
        ({"A": lambda v: None}, "returned None"),
        ({"rtol": -1}, "0 or more"),
        ({"maxiter": 0}, "1 or more"),
    ],
)
def test_bad_input_is_refused(quick_backend, change, cause):
    with pytest.raises(accel.InputError, match=cause):
        sparse.cg(**{"A": np.eye(2), "b": np.ones(2)} | change)


def test_a_right_side_of_large_unsigned_integers_keeps_its_sign():
    x, info = sparse.cg(lambda v: 2 * v, accel.asarray([2**63 + 2**40, 2**62], xp.uint64, "numpy"))
    assert (x.to_numpy().tolist(), info) == ([2.0**62 + 2.0**39, 2.0**61], 0)
