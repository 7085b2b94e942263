"""Weak numbers have Python's value, or the kernel faults. Python itself is the oracle wherever it can run the code."""

import math

import numpy as np
import pytest

import accel

MASK = 2**64 - 1


@accel.kernel
def apply(function: accel.Const[object], a: int, b: int, out):
    out[0] = function(a, b)


def on_device(function, a, b, dtype=np.int64):
    out = accel.asarray(np.zeros(1, dtype))
    apply.over(1)(function, a, b, out)
    return out.to_numpy()[0].item()


def in_python(function, *args):
    return function.__wrapped__(*args)


@accel.function
def collatz(n, _):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@accel.function
def powers(r, m):
    for _ in range(100):
        r = r * 7 % m
    return r


@accel.function
def fnv(h, n):
    for k in range(n):
        h = (h ^ k) * 0x100000001B3
    return h & 0xFFFFFFFF


@accel.function
def split_mix(z, n):
    for _ in range(n):
        z = (z + 0x9E3779B97F4A7C15) & MASK
        z = ((z ^ z >> 30) * 0xBF58476D1CE4E5B9) % 2**64
    return z >> 11


@accel.function
def shifts(a, count):
    return (a >> count) + (a << count) % 2**20 + (0 << count)


@accel.function
def product(a, b):
    return a * b


@accel.function
def total(a, b):
    return a + b


@accel.function
def difference(a, b):
    return a - b


@accel.function
def quotient(a, b):
    return a // b


@accel.function
def shifted(a, b):
    return a << b


@accel.function
def power(a, b):
    return a**b


@accel.function
def size(a, b):
    return abs(a) + b


@accel.function
def half_forgiven(a, b):
    h = a * b
    return (h & 255) + (h > 0)


@accel.function
def masked_too_late(a, b):
    return (a * b >> 8) & 255


@pytest.mark.parametrize(
    ("function", "a", "b"),
    [
        (collatz, 113383, 0),
        (powers, 1, 10**9 + 7),
        (fnv, 0x4BF29CE484222325, 50),
        (split_mix, 12345, 9),
        (shifts, -(2**40) - 1, 7),
        (shifts, -(2**40) - 1, 64),
        (shifts, 12345, 1000),
        (product, -(2**31), 2**32),
        (product, 3_037_000_499, -3_037_000_499),
        (total, 2**62, 2**62 - 1),
        (difference, -1, 2**63 - 1),
        (quotient, -(2**63), 3),
        (shifted, -1, 63),
        (power, 3, 39),
    ],
)
def test_a_weak_integer_has_pythons_value(backend, function, a, b):
    assert on_device(function, a, b) == in_python(function, a, b)


@pytest.mark.parametrize(
    ("function", "a", "b"),
    [
        (product, 2**31, 2**32),
        (product, 2**62 + 1, 4),
        (product, -1, -(2**63)),
        (total, 2**62, 2**62),
        (difference, -2, 2**63 - 1),
        (quotient, -(2**63), -1),
        (shifted, 1, 63),
        (shifted, 1, 64),
        (power, 3, 40),
        (size, -(2**63), 0),
        (half_forgiven, 2**40, 2**40),
        (masked_too_late, 2**40, 2**40),
    ],
)
def test_past_64_bits_it_is_a_fault(backend, function, a, b):
    with pytest.raises(accel.KernelFault, match="overflows 64 bits"):
        on_device(function, a, b)
    assert on_device(function, 3, 2) == in_python(function, 3, 2)


def test_a_negative_integer_cannot_share_a_variable_with_one_from_two_to_the_63(backend):
    with pytest.raises(accel.KernelFault, match="no 64 bits hold both, such as -7"):
        on_device(split_mix, -7, 3)


@accel.kernel
def squares(out):
    i = accel.global_id(0)
    out[i] = i * i


def test_an_id_times_itself(backend):
    out = accel.asarray(np.zeros(100_000, np.int64))
    for count in (1000, 100_000):
        squares.over(count)(out)
        assert out.to_numpy()[:count].tolist() == [i * i for i in range(count)]


@accel.kernel
def statistics(n: int, octets, times, wide, narrow):
    count = 0
    for k in range(len(octets)):
        count += octets[k]
    wide[0], wide[1] = count, int(times[0] * 1000) // 1000
    narrow[0] = 1.0 / (n * (n - 1))


@pytest.mark.accel_requires("float64")
def test_sums_products_and_conversions_pass_32_bits(backend):
    # In lockstep, one thread takes minutes over twelve million elements.
    count = 12_000_000 if backend.dialect else 1000
    wide, narrow = accel.asarray(np.zeros(2, np.int64)), accel.asarray(np.zeros(1, np.float32))
    statistics.over(1)(50_000, accel.asarray(np.full(count, 200, np.uint8)), accel.asarray([1.7e9]), wide, narrow)
    assert wide.to_numpy().tolist() == [200 * count, 1_700_000_000]
    assert narrow.to_numpy()[0] == np.float32(1.0 / (50_000 * 49_999))


@accel.kernel
def fitting(case: accel.Const[str], n: int, words, octets, out):
    if case == "store":
        octets[0] = n
    elif case == "constant":
        words[0] = -1 if n else 0
    elif case == "other width":
        octets[0] = accel.uint8(0) + n if n < 200 else int(octets[1]) + n
    elif case == "meets":
        out[0] = accel.int32(1) + n
    elif case == "divides":
        out[0] = words[0] // n
    elif case == "least":
        out[0] = min(words[0], n)
    elif case == "merges":
        best = n
        if words[0] == 0:
            best = words[1]
        out[0] = best
    elif case == "atomic":
        accel.atomic_max(words, 0, n)


@pytest.mark.parametrize(
    ("case", "n", "dtype"),
    [
        ("store", 256, "uint8"),
        ("store", -1, "uint8"),
        ("constant", -1, "uint32"),
        ("other width", 255, "uint8"),
        ("meets", 2**31, "int32"),
        ("divides", -2, "uint32"),
        ("least", -2, "uint32"),
        ("merges", -2, "uint32"),
        ("atomic", -2, "uint32"),
    ],
)
def test_a_weak_integer_that_does_not_fit_is_a_fault_that_names_the_cast(backend, case, n, dtype):
    arrays = [accel.asarray(np.array([7, 9], each)) for each in (np.uint32, np.uint8, np.int64)]
    with pytest.raises(accel.KernelFault, match=rf"does not fit {dtype}: .* accel\.{dtype}\("):
        fitting.over(1)(case, n, *arrays)
        backend.synchronize()


@accel.kernel
def wrapping(n: int, words, octets, signed, out):
    brighter = octets[0]
    for _ in range(3):
        brighter += 100
    octets[0], octets[1] = brighter, -octets[1]
    signed[0] = signed[0] * n
    words[1] = (words[0] + n) * n ^ ~n
    accel.atomic_and(words, 2, ~(1 << 3))
    best = -1
    for k in range(n, 3):
        if words[k] > best:
            best = words[k]
    out[0] = best, max(words[0], -1), min(words[0], -1), words[0] // -2, max(words[0], -n), words[0] if n else -1


@pytest.mark.parametrize("n", [3, 2**30])
def test_what_wraps_in_numpy_wraps_and_minus_one_stays_beside_a_uint32(backend, n):
    words, octets, signed = np.uint32([2**32 - 5, 0, 255]), np.uint8([200, 1]), np.int32([2**31 - 1])
    arrays = [accel.asarray(each) for each in (words, octets, signed, np.zeros((1, 6), np.int64))]
    wrapping.over(1)(n, *arrays)
    word = int(words[0])
    assert [each.to_numpy().tolist() for each in arrays] == [
        [word, ((word + n) * n ^ ~n) % 2**32, 247],
        [500 % 256, 255],
        (signed * n).tolist(),
        [[-1, word, -1, word // -2, word, word]],
    ]


@accel.kernel
def picked(first: int, x, out):
    i = accel.global_id(0)
    out[i] = x[int((first + i) * 1.0) - first]


@accel.kernel
def attraction(big: float, small: float, r: float, out):
    out[0] = 6.674e-11 * big * small / r**2
    out[1] = 1 if big * small > 1e50 else 0


@pytest.mark.accel_requires("float64")
def test_weak_floats_are_float64_beside_float32_arrays(backend):
    x, out = accel.asarray(np.arange(100, dtype=np.float32)), accel.asarray(np.zeros(100, np.float32))
    picked.over(100)(19_999_900, x, out)
    assert out.to_numpy().tolist() == list(range(100))
    attraction.over(1)(2e30, 6e24, 1.5e11, out)
    assert out.to_numpy()[:2].tolist() == [np.float32(6.674e-11 * 2e30 * 6e24 / 1.5e11**2), 1]


@accel.kernel
def formulas(a: float, b: float, n: int, out):
    out[0] = a * b / 1e40, math.exp(a / b * 200) / 1e80, 1.0 / (n * (n - 1)), max(a * a, b) / a
    out[1] = a / (b - b), math.sqrt(-a), int(a / 1e20) % 7, 1 if a + 1e20 > a else 0


@pytest.mark.parametrize("float64", [True, False])
def test_arguments_and_constants_are_worked_out_in_float64_on_any_device(quick_backend, float64):
    from tests.xp.bare import Bare

    a, b, n = 1e30, 1.01e30, 100_000
    with accel.use(Bare(quick_backend, without=["float64"] * (not float64))):
        out = accel.asarray(np.zeros((2, 4), np.float32))
        formulas.over(1)(a, b, n, out)
        code = formulas.over(1).code(a, b, n, out, language="opencl")
    expected = [
        a * b / 1e40,
        math.exp(a / b * 200) / 1e80,
        1 / (n * (n - 1)),
        a,
        math.inf,
        math.nan,
        int(a / 1e20) % 7,
        1,
    ]
    np.testing.assert_array_equal(out.to_numpy().ravel(), np.float32(expected))
    assert float64 or "f64" not in code.partition("_kernel(")[2]


def wave(x):
    i = accel.global_id(0)
    x[i] = math.sin(i * 0.001) * math.exp(i * -0.01)


def test_a_profile_points_out_float64_beside_float32_arrays(quick_backend):
    def noted(kernel, dtype):
        with accel.profile() as profile:
            kernel.over(4)(accel.asarray(np.zeros(4, dtype)))
        return "'wave' spends its time in float64" in str(profile)

    assert noted(accel.kernel(wave), np.float32)
    assert not noted(accel.kernel(wave), np.float64)
    assert not noted(accel.kernel(float=accel.float32)(wave), np.float32)


@accel.kernel
def reaching(n: int, x, words, out):
    v = n
    a = v % 10
    v = x[0]
    out[0] = a
    for k in accel.unroll(range(2)):
        w = n if k == 0 else v
        for _ in range(3):
            w += 1
        out[1 + k] = w if k == 0 else int(w)
    # The two types never meet at a use.
    u = accel.int32(1)
    for k in range(2):
        u = words[k]
        out[3] += u
    while True:
        v = n
        if out[3]:
            break
        v = x[0]
    out[4] = v % 10


def test_a_variables_type_comes_from_the_assignments_that_reach_the_use(backend):
    n, out = 2**53 + 1, accel.asarray(np.zeros(5, np.int64))
    reaching.over(1)(n, accel.asarray(np.float32([2.5])), accel.asarray(np.uint32([3, 4])), out)
    assert out.to_numpy().tolist() == [n % 10, n + 3, 5, 7, n % 10]


@accel.kernel
def row_squares(starts, out):
    for k in range(starts[0], starts[1]):
        out[0] = k * k


def test_the_variable_of_a_range_is_weak_whatever_its_bounds(backend):
    out = accel.asarray(np.zeros(1, np.int64))
    row_squares.over(1)(accel.asarray(np.int32([99_998, 100_000])), out)
    assert out.to_numpy().tolist() == [99_999**2]
