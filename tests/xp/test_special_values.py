"""Every pair of zeros, infinities, NaN and numbers at the edges of the functions' domains."""

import itertools
import math
from math import inf, nan

import array_api_strict as strict
import numpy as np
import pytest

import accel
from accel import xp
from tests.xp.calls import Given
from tests.xp.comparing import assert_close, expected_of, flushes_subnormals, names

VALUES = [nan, *(sign * size for size in (0.0, 1e-30, 0.5, 1.0, 2.0, 3.0, 85.0, 1e30, inf) for sign in (1, -1))]
PAIRS = np.array(list(itertools.product(VALUES, repeat=2)))
ANALYTIC = names("acos acosh asin asinh atan atanh cos cosh exp log log2 log10 sin sinh sqrt tan tanh")
UNARY = ANALYTIC + names(
    "abs ceil expm1 floor isfinite isinf isnan log1p negative reciprocal round sign signbit square trunc"
)
BINARY = names(
    "add atan2 copysign divide equal floor_divide hypot less logaddexp maximum minimum multiply nextafter pow remainder"
)
CASES = [
    *((name, "unary") for name in UNARY),
    *((name, "binary") for name in BINARY),
    *((name, "complex") for name in [*ANALYTIC, "abs", "conj", "isfinite", "isinf", "isnan", "round", "sign"]),
]
# Where NumPy departs from the standard, or loses the digits.
LISTED = {
    "expm1": [
        (0j, 0j),
        (complex(-0.0, 0), 0j),
        (complex(inf, 0), complex(inf, 0)),
        (complex(-inf, inf), -1 + 0j),
        (complex(-inf, nan), -1 + 0j),
        (complex(inf, nan), complex(inf, nan)),
        (complex(nan, 0), complex(nan, 0)),
        (complex(1, inf), complex(nan, nan)),
        (1e-20 + 1e-20j, 1e-20 + 1e-20j),
    ],
    "log1p": [
        (-1 + 0j, complex(-inf, 0)),
        (complex(-inf, 1), complex(inf, math.pi)),
        (complex(nan, inf), complex(inf, nan)),
        (1e-20 + 1e-20j, 1e-20 + 1e-20j),
    ],
    "tanh": [(complex(inf, 2), 1 + 0j), (complex(0, inf), complex(0, nan)), (complex(0, nan), complex(0, nan))],
}


def check(name, form, dtype):
    pairs = PAIRS.astype(dtype)
    arrays = {"unary": [pairs[:, 0]], "binary": [*pairs.T], "complex": [pairs.view(f"c{2 * pairs.itemsize}")[:, 0]]}[
        form
    ]
    expected = expected_of(getattr(strict, name), [Given(array) for array in arrays], {})
    found = getattr(xp, name)(*map(accel.asarray, arrays)).to_numpy()
    if form != "complex" or expected.dtype.kind != "c":
        assert_close(name, found, expected)
        return
    finite = np.isfinite(pairs).all(axis=1)
    if name in ("tan", "tanh"):
        # C libraries from before 2017 give NaN for the zero in tanh(0 + inf j); see LISTED.
        kept = finite | (pairs != 0).all(axis=1)
        found, expected, finite = found[kept], expected[kept], finite[kept]
    for a, b in ((found.real, expected.real), (found.imag, expected.imag)):
        # Beside an infinity or a NaN, the standard leaves some signs open.
        open_sign = ~finite & (np.isnan(expected) | (b == 0))
        a[open_sign] = np.copysign(a, b)[open_sign]
        assert_close("exp", a, b, zeros=name != "sign")


@pytest.mark.parametrize(("name", "form"), CASES)
def test_by_the_cores_kernels(kernels, name, form):
    check(name, form, np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.accel_requires("float64"))])
@pytest.mark.parametrize(("name", "form"), CASES)
def test_on_each_backend(backend, name, form, dtype):
    check(name, form, dtype)


@pytest.mark.parametrize("name", ["expm1", *(pytest.param(name, marks=pytest.mark.slow) for name in ("log1p", "tanh"))])
@pytest.mark.accel_requires("float64")
def test_where_numpy_departs_from_the_standard(backend, name):
    given, expected = np.array(LISTED[name]).T
    found = getattr(xp, name)(accel.asarray(given)).to_numpy()
    assert_close(name, found, expected)
    assert not np.signbit(found.imag[0])


def test_subnormals_are_kept(backend):
    if flushes_subnormals():
        pytest.skip("this device flushes them")
    tiny = xp.asarray([3e-45, 0, 1.5e-45], dtype=xp.float32)
    assert (float(xp.max(tiny + tiny)), float(xp.sum(tiny))) == (4 * 2.0**-149, 3 * 2.0**-149)
    assert xp.argsort(tiny).to_numpy().tolist() == [1, 2, 0]


def test_integer_cases_that_the_standard_leaves_open_agree_everywhere(backend):
    a, b = xp.asarray([7, -128, -1, 2, 3], dtype=xp.int8), xp.asarray([0, -1, -3, -1, 65], dtype=xp.int8)
    assert (a // b).to_numpy().tolist() == [0, -128, 0, -2, 0]
    assert (a**b).to_numpy().tolist() == [1, 0, -1, 0, 3]


def test_division_by_a_number_is_not_a_multiplication(backend):
    numbers = xp.arange(1.0, 50.0) * 49
    assert (numbers / 49).to_numpy().tolist() == [*range(1, 50)]


def test_sorting_is_stable_for_the_two_zeros(kernels):
    for device in (kernels, "numpy"):
        x = xp.asarray([0.0, -1.0, -0.0, 0.0, -0.0], device=device)
        assert np.signbit(xp.sort(x).to_numpy()).tolist() == [True, False, True, False, True]
        assert np.signbit(xp.sort(x, descending=True).to_numpy()).tolist() == [False, True, False, True, True]


def test_a_power_of_one_half_is_not_a_square_root(backend):
    roots = (xp.asarray([-inf, -0.0, 4.0]) ** 0.5).to_numpy()
    assert roots.tolist() == [inf, 0, 2] and not np.signbit(roots[1])


def test_division_and_square_roots_are_correctly_rounded(backend):
    a, b = np.random.default_rng(0).random((2, 999), np.float32)
    x, y = accel.asarray(a), accel.asarray(b)
    np.testing.assert_array_equal((x / y).to_numpy(), a / b)
    np.testing.assert_array_equal(xp.sqrt(x).to_numpy(), np.sqrt(a))


def test_floats_that_do_not_fit_an_integer_convert_without_an_error(backend):
    data = np.float32([2.5, np.nan, -3.5, 1e30, 7, -np.inf])
    x, target = accel.asarray(data), xp.zeros(6, dtype=xp.int16)
    target[...] = x
    for found in (xp.astype(x, xp.int32), target, xp.sum(xp.stack([x, xp.zeros_like(x)]), axis=0, dtype=xp.int64)):
        assert found.to_numpy()[::2].tolist() == [2, -3, 7]


@pytest.mark.parametrize(("name", "x"), [("cosh", 650.3), ("sinh", -650.3), ("log1p", -0.4), ("atanh", 0.4)])
@pytest.mark.accel_requires("float64")
def test_functions_keep_their_digits_where_a_plain_formula_loses_them(backend, name, x):
    points = x * np.linspace(0.9, 1.08, 50)
    found = getattr(xp, name)(accel.asarray(points)).to_numpy()
    np.testing.assert_array_max_ulp(found, [getattr(math, name)(each) for each in points], 4)
