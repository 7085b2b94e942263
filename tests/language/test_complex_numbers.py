"""Complex numbers in kernels, against Python's and NumPy's."""

import numpy as np
import pytest

import accel
from accel import xp
from tests.language.in_python import assert_as_python, by_accel, kernel

THREADS = 8
CMATH = "acos acosh asin asinh atan atanh cos cosh exp isfinite isinf isnan log log10 phase sin sinh sqrt tan tanh"
FORMULAS = {
    "operators": [
        *("a + b", "a - b", "a * b", "a / b", "a**b", "-a", "+a", "abs(a)", "a == b", "a != a", "a == a.real"),
        *("2 - a", "a * x[p]", "a / x[p]", "p / a", "a**2", "a**-3", "a**0", "a**p", "a**0.5", "2**a", "1j * p"),
        *("a.real + a.imag", "a.conjugate()", "complex(x[p], p)", "complex(p)", "w * a", "bool(a)"),
        *("sum((a, b, 1))", "x[p].real - x[p].imag", "(1j, 2, a)[p % 3]", "accel.complex64(x[p])", "a in (b, 1j)"),
    ],
    "cmath": [
        *(f"cmath.{name}(a)" for name in CMATH.split()),
        *("cmath.log(a, 3)", "cmath.rect(*cmath.polar(a))", "cmath.isclose(a, b, rel_tol=0.9)", "cmath.sqrt(-p)"),
        "cmath.exp(2j * cmath.pi * p / 8)",
    ],
    "the signs of zeros": ["cmath.sqrt(1 - complex(p + 2))", "cmath.sqrt(-1 * complex(p))", "cmath.sqrt(-complex(p))"],
    "xp": [
        *("xp.exp(a)", "xp.conj(a)", "xp.real(a)", "xp.imag(a)", "xp.sign(a)", "xp.where(p > 3, a, 1)", "np.angle(a)"),
        *("xp.sum(z[:3] * a)", "xp.vecdot(z[:3], z[1:4])", "z[:3] @ z[1:4]", "xp.mean(abs(z[:3]) + z[:3].imag)"),
    ],
}


def numbers():
    real, imag = np.random.default_rng(2).normal(size=(2, THREADS + 1)).astype(np.float32)
    return real + 1j * imag


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_gives_pythons_result(backend, tmp_path, name):
    lines = [f"out[p, {place}] = {formula}" for place, formula in enumerate(FORMULAS[name])]
    z, out = numbers(), np.zeros((THREADS, len(lines)), np.complex64)
    body = "\n".join(["a, b = z[p], z[p + 1]", *lines])
    assert_as_python(tmp_path, body, THREADS, z=z, x=z.imag.copy(), w=0.5 - 2j, out=out)


@pytest.mark.parametrize(
    "body",
    [
        "total = 0\nfor k in range(p):\n    total += z[k] * TURNS[k % 4]\nout[p] = total",
        "a = z[p].real\nif p % 2:\n    a = a * 1j\nout[p] = a if a else 5",
        "a, n = 0j, 0\nwhile abs(a) < 2 and n < 9:\n    a, n = a * a + z[p], n + 1\nout[p] = n",
        "pair = z[:2]\nfor k in range(p):\n    pair = pair + z[k : k + 2]\nout[p] = pair[0] - pair[1]",
        "own = accel.private(3, z.dtype)\nown[:] = z[p]\nown[p % 3] *= 1j\nout[p] = own[1] + TABLE[p % 2]",
        "accel.atomic_add(out, p % 2, z[p])",
    ],
)
def test_complex_numbers_go_through_branches_loops_and_memory(backend, tmp_path, body):
    helpers = "TURNS = (1, 1j, -1, -1j)\nTABLE = np.complex64([2j, 3])\nTABLE.flags.writeable = False"
    assert_as_python(tmp_path, body, THREADS, helpers, z=numbers(), out=np.zeros(THREADS, np.complex64))


def test_a_complex_argument_takes_any_number(backend):
    @accel.kernel
    def scale(weak: complex, typed: accel.complex64, own, z):
        z[accel.global_id(0)] *= weak * typed * own

    for factors in ((2, 1j, 3j), (1j, 2.5, np.complex64(1 + 1j)), (np.float32(3), 1, 2)):
        z = accel.asarray(numbers())
        scale.over(len(z))(*factors, z)
        np.testing.assert_allclose(z.to_numpy(), numbers() * np.prod(factors), rtol=1e-6)
    with pytest.raises(accel.LaunchError, match="must be a complex number, not str"):
        scale.over(1)("1j", 1, 1, z)


def test_views_of_complex_arrays(backend, tmp_path):
    z = (np.arange(24) * (1 - 2j)).astype(np.complex64).reshape(4, 6)
    given, out = accel.asarray(z), xp.zeros((4, 6), dtype=xp.complex64)
    kernel(tmp_path, "out[p] = z[p] * 1j", ["z", "out"]).over(3)(given[1:, ::-2], out[:3, 1:4])
    assert np.array_equal(out.to_numpy(), np.pad(z[1:, ::-2] * 1j, ((0, 1), (1, 2))))


def test_a_fault_shows_the_index_and_shape_of_the_complex_array(backend, tmp_path):
    with pytest.raises(accel.KernelFault, match=r"index \[9\] is out of range for 'z', whose shape is \(9,\)"):
        by_accel(tmp_path, "z[p] = 1j", 10, z=numbers())


@pytest.mark.parametrize(
    ("body", "advice"),
    [("x[p] = z[p]", "is complex"), ("z[p] < 1", "no order"), ("math.sqrt(z[p])", "cmath"), ("z[p] // 2", "only")],
)
def test_what_has_no_meaning_is_refused(tmp_path, body, advice):
    with accel.use("numpy"), pytest.raises(accel.CompileError, match=advice):
        by_accel(tmp_path, body, 1, z=numbers(), x=np.zeros(1))
