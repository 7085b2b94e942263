"""On cpu, mathematical functions and indices that are clamped or wrapped run as vectors, and stay right."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel import Array, Const
from accel._compiler.passes.lanes.prepare import VECTOR_FUNCTIONS

SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, 10.0, 1e-40, 88.0, -104.0, 1e30, -1e30, math.inf, -math.inf, math.nan]
NUMPY_NAMES = {"pow": "power", "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2"}


@pytest.fixture
def cpu():
    if "cpu" not in accel.available_backends():
        pytest.skip("there is no C compiler")
    with accel.use("cpu") as backend:
        yield backend


@accel.kernel
def evaluate(x: Array, y: Array, out: Array) -> None:
    i = accel.global_id(0)
    for k, name in enumerate(VECTOR_FUNCTIONS):
        out[k, i] = FUNCTIONS[k](x[i], y[i]) if name in ("pow", "atan2") else FUNCTIONS[k](x[i])


FUNCTIONS = tuple(getattr(math, name) for name in VECTOR_FUNCTIONS)


def evaluated(x, y):
    out = np.empty((len(FUNCTIONS), len(x)), x.dtype)
    evaluate.over(len(x))(x, y, out)
    return out


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_within_4_ulp(cpu, dtype):
    rng = np.random.default_rng(0)
    x, y = (
        np.concatenate([special.ravel(), rng.normal(size=20_000) * 10 ** rng.uniform(-3, 3, 20_000)]).astype(dtype)
        for special in np.meshgrid(SPECIAL, SPECIAL)
    )
    for name, found in zip(VECTOR_FUNCTIONS, evaluated(x, y), strict=True):
        operands = [each.astype(np.longdouble) for each in (x, y)[: 1 + (name in ("pow", "atan2"))]]
        function = np.vectorize(getattr(math, name)) if "erf" in name else getattr(np, NUMPY_NAMES.get(name, name))
        with np.errstate(all="ignore"):
            expected = function(*operands).astype(dtype)
            finite = np.isfinite(expected)
            assert (abs(found - expected)[finite] <= 4 * np.spacing(abs(expected[finite]))).all(), name
        assert_array_equal(found[~finite], expected[~finite], name)
        assert_array_equal(np.signbit(found[expected == 0]), np.signbit(expected[expected == 0]), name)


def test_a_result_does_not_depend_on_its_place(cpu):
    for number in np.random.default_rng(0).random(40, np.float32):
        out = evaluated(x := np.full(63, number), x + 1)
        assert (out == out[:, :1]).all()


def test_whole_powers_are_exact(cpu):
    x, y = (each.ravel() for each in np.meshgrid(np.arange(-12.0, 13), np.arange(14.0)))
    exact = [int(a) ** int(b) for a, b in zip(x, y, strict=True)]
    assert_array_equal(evaluated(x, y)[VECTOR_FUNCTIONS.index("pow")], exact)


def test_strict_math_stays_with_the_scalar_library(cpu):
    x = np.zeros(8, np.float32)
    strict = accel.kernel(math="strict")(evaluate._definition.python)
    assert "_ZGV" not in strict.over(8).code(x, x + 1, np.zeros((len(FUNCTIONS), 8), np.float32))


@accel.kernel
def shifted(wraps: Const[bool], shift: int, x: Array, out: Array) -> None:
    i, n = accel.global_id(0), len(x)
    total = 0
    for k in (-2, 0, 1):
        total += x[(i + shift + k) % n] if wraps else x[min(max(i + shift + k, 0), n - 1)]
    out[i] = total


@pytest.mark.parametrize("wraps", [False, True])
def test_edges_are_right_for_any_shift_and_size(cpu, wraps):
    for n, threads in ((1, 5), (3, 70), (100, 100), (5000, 9000)):
        x, out = np.arange(n, dtype=np.int32) ** 2, np.zeros(threads, np.int32)
        for shift in (0, 1, -1, n - 1, n // 2, -3 * n, 2**31 - 50, -(2**40), 2**62):
            shifted.over(threads)(wraps, shift, x, out)
            places = [np.arange(threads) + shift + k for k in (-2, 0, 1)]
            assert_array_equal(out, sum(x[p % n if wraps else p.clip(0, n - 1)] for p in places))


@pytest.mark.parametrize("wraps", [False, True])
def test_the_interior_has_no_clamp(cpu, wraps):
    x = np.zeros(100, np.float32)
    code = accel.kernel(_neighbours).over(100).code(wraps, x, x.copy())
    interior = code.partition("#pragma omp simd")[2].partition("}")[0]
    assert "x_0[" in interior
    assert not any(word in interior for word in ("%", "accel_mod", "accel_min", "accel_max"))


def _neighbours(wraps: Const[bool], x: Array, out: Array) -> None:
    i, n = accel.global_id(0), len(x)
    out[i] = x[(i + n - 1) % n] + x[(i + 1) % n] if wraps else x[max(i - 1, 0)] + x[min(i + 1, n - 1)]
