"""The functions of xp and NumPy inside a kernel, against NumPy on the host."""

import numpy as np
import pytest

import accel
from tests.language.in_python import assert_as_python, by_accel

THREADS = 6
UNARY = (
    "abs acos asin asinh atan atanh ceil conj cos cosh exp expm1 floor imag isfinite isinf isnan log1p negative "
    "positive real reciprocal round sign signbit sin sinh square tan tanh trunc"
)
BINARY = (
    "add atan2 copysign divide equal floor_divide greater greater_equal hypot less less_equal logaddexp logical_and "
    "logical_or logical_xor maximum minimum multiply nextafter not_equal remainder subtract"
)
FORMULAS = {
    "unary": [f"xp.{name}(u)" for name in UNARY.split()],
    "positive": [f"xp.{name}(2 + u)" for name in ("acosh", "log", "log2", "log10", "sqrt")] + ["xp.pow(2 + u, w)"],
    "binary": [f"xp.{name}(u, w)" for name in BINARY.split()],
    "integers": [
        *(f"xp.bitwise_{name}(k, k[::-1] + 1)" for name in ("and", "or", "xor", "left_shift", "right_shift")),
        *(
            "xp.bitwise_invert(k)",
            "xp.floor(k)",
            "xp.sqrt(k)",
            "xp.divide(k, 2)",
            "xp.sign(k - 2)",
            "xp.sum(k * 2**28)",
        ),
        *("xp.logical_not(k)", "xp.mean(k)", "xp.astype(u * 9, xp.int32)", "accel.int32(u * 9)", "k.astype(float) / 4"),
    ],
    "choices": [
        *("xp.where(u > 0, u, 2)", "xp.where(p > 2, u, w)", "xp.clip(u, -0.2, 0.3)", "xp.clip(u, min=w)"),
        *("u.clip(max=0)", "xp.maximum(u, xp.nan)", "xp.minimum(u[0], 0)", "xp.floor(u[0] * 9)", "xp.sort(u)"),
    ],
    "reductions": [
        *(f"xp.{name}(m, axis=1)" for name in ("sum", "prod", "max", "min", "mean", "std", "var", "argmax", "argmin")),
        *("xp.sum(m)", "xp.max(m, axis=(0, 1))", "m.sum(0)", "xp.sum(m, axis=-1, keepdims=True)[:, 0]", "u.mean()"),
        *("xp.all(m > -0.7, axis=0)", "xp.any(u > 0.5)", "xp.count_nonzero(m > 0, axis=0)", "xp.sum(u > 0)"),
        *("xp.cumulative_sum(u)", "xp.cumulative_prod(m, axis=0)[2]", "xp.var(u, correction=1)", "xp.argmax(m)"),
        "xp.argmin(xp.where(u > 0, xp.nan, u))",
    ],
    "making": [
        *("xp.zeros(3)", "xp.ones((2, 3))[1]", "xp.full(3, u[0])", "xp.eye(3, k=1) @ u", "xp.arange(1, 7, 2)"),
        *("xp.asarray([u[0], 1, p])", "xp.zeros_like(u)", "xp.ones_like(k) / 2", "xp.full_like(m, 2)[0]"),
        *("xp.stack([u, w], axis=1)[:, 1]", "xp.concat([u[1:], w[:1]])", "xp.eye(len(m), dtype=m.dtype)[1]"),
    ],
    "moving": [
        *("xp.reshape(m, (-1,))[2:5]", "m.reshape(1, 9)[0, ::3]", "xp.permute_dims(m, (1, 0))[0]", "xp.flip(u)"),
        *("xp.roll(m, 1, axis=1)[0]", "xp.tril(m)[1]", "xp.triu(m, k=1)[1]", "xp.matrix_transpose(m * 2)[2]"),
        *("xp.unstack(m, axis=1)[1]", "xp.broadcast_to(u, (2, 3))[1]", "xp.squeeze(xp.expand_dims(u, axis=0), 0)"),
    ],
    "products": [
        *("np.linalg.cross(u, w)", "np.cross(m, u)[1]", "np.linalg.outer(u, w)[1]", "np.linalg.trace(m)", "u.dot(w)"),
        *("np.linalg.diagonal(m)", "xp.vecdot(m, u)", "xp.matmul(m, m)[0]", "np.dot(m, u)", "np.linalg.norm(m)"),
        *(f"np.linalg.vector_norm(m, axis=0, ord={order})" for order in (2, 1, 0, 3, "xp.inf")),
        "(xp.stack([m, m.T]) @ u)[1] + (u @ xp.stack([m, m.T]))[1] + (xp.stack([m, m.T]) @ m)[1, 2]",
    ],
    "numpy's names": [
        *("np.arctan2(u, w)", "np.power(u, 2)", "np.absolute(u)", "np.concatenate((u[:1], w[1:]))", "np.amax(m, 0)"),
        *("np.array([1, 2, u[0]])", "np.diag(u) @ w", "np.identity(3)[0]", "np.transpose(m)[0]", "np.cumsum(u)"),
        *("np.rint(u * 5)", "np.cbrt(u)", "np.sqrt(p)", "np.std(u, ddof=1)", "np.clip(u, 0, 0.5)"),
    ],
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_function_gives_what_numpys_does(backend, tmp_path, name):
    draw = np.random.default_rng(1)
    x, matrices = (draw.uniform(-0.9, 0.9, (THREADS, n, 3)).astype(np.float32) for n in (2, 3))
    lines = [f"out[p, {place}] = {formula}" for place, formula in enumerate(FORMULAS[name])]
    body = "\n".join(["u, w = x[p]", "m, k = matrices[p], counts[p]", *lines])
    counts, out = draw.integers(0, 8, (THREADS, 3), np.int32), np.zeros((THREADS, len(lines), 3), np.float32)
    assert_as_python(tmp_path, body, THREADS, x=x, matrices=matrices, counts=counts, out=out)


@pytest.mark.accel_requires("float64")
def test_what_is_made_without_a_dtype_keeps_float32_work_in_float32(backend, tmp_path):
    made = ["xp.zeros(2)", "xp.ones(2)", "xp.eye(2)[0]", "xp.sqrt(xp.full(2, 2.0))", "np.linalg.inv(xp.eye(2))[0]"]
    typed = ["xp.zeros(2, dtype=xp.float64)", "xp.astype(x[p], xp.float64)"]
    lines = [f"sizes[{k}] = ({formula} + x[p]).dtype.itemsize" for k, formula in enumerate(made + typed)]
    found = by_accel(tmp_path, "\n".join(lines), 1, x=np.ones((1, 2), np.float32), sizes=np.zeros(len(lines), np.int32))
    assert found["sizes"].tolist() == [4] * len(made) + [8] * len(typed)


def test_a_vector_stays_a_vector(backend, tmp_path):
    body = "u = xp.maximum(accel.vec(x[p]), 0)\nout[p] = u == accel.vec(0, 2), u.norm(), u.sum()"
    found = by_accel(tmp_path, body, 1, x=np.float32([[-1, 2]]), out=np.zeros((1, 3), np.float32))
    assert found["out"].tolist() == [[1, 2, 2]]


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("xp.unique_values(x[p])", "only some functions"),
        ("xp.sum(x[p], axis=2)", "out of bounds"),
        ("xp.zeros(p)", "constant integer"),
        ("xp.zeros((20, 20))", "1 to 256"),
        ("xp.stack([x[p], x[p, :1]])", "same shape"),
        ("np.sqrt(x[p], out=x[p])", "do not fit 'sqrt'"),
        ("np.linalg.inv(x)", "square matrix"),
        ("np.linalg.svd(xp.eye(11))", "10 by 10"),
        ("accel.mat([1, 2])", "rows of numbers"),
        ("xp.floor(1j * p)", "takes real numbers"),
    ],
)
def test_a_call_that_cannot_work_is_refused(tmp_path, body, advice):
    with accel.use("numpy"), pytest.raises(accel.CompileError, match=advice):
        by_accel(tmp_path, body, 1, x=np.ones((1, 2)))
