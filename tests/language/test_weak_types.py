"""Weak values, the promotion of variables, default widths and stores."""

import numpy as np
import pytest

import accel


def zeros(shape, dtype):
    return accel.asarray(np.zeros(shape, dtype))


@accel.kernel
def weak_integers(n: int, flag: bool, big: accel.uint64, octets, words, longs, out):
    i = accel.global_id(0)
    count = 0
    for k in range(len(octets)):
        count += octets[k]
    grows = n
    early = grows * n
    grows += longs[0]
    out[0] = count, octets[0] + octets[1], octets[0] - 201, -octets[0], octets[0] << 8, flag + flag
    out[1] = n * longs[1], n + words[0], words[0] * 2, i - words[1], early, grows
    out[2] = words[0] << longs[2], longs[1] << words[1], words[0] + longs[1], big >> 40, accel.uint8(n) + 200, ~flag


def test_weak_integers_take_the_type_that_they_meet(backend):
    octets, words = np.full(5, 200, np.uint8), np.array([2**32 - 1, 1], np.uint32)
    out = zeros((3, 6), np.int64)
    arrays = map(accel.asarray, (octets, words, np.array([2**40, 2**31, 4])))
    weak_integers.over(1)(100_000, True, 2**64 - 1, *arrays, out)
    assert out.to_numpy().tolist() == [
        [1000, 400, -1, -200, 51200, 2],
        [100_000 * 2**31, 99_999, 2**32 - 2, 2**32 - 1, 10**10, 2**40 + 100_000],
        [2**32 - 16, 2**32, 2**32 - 1 + 2**31, 2**24 - 1, (100_000 + 200) % 256, -2],
    ]


@accel.kernel
def weak_floats(a: float, n: int, single, double, out):
    total = 0.0
    for k in range(len(single)):
        total += single[k]
    late = 0
    late += double[0] / 4
    i = accel.global_id(0) + 1
    out[0] = a * double[0], 0.1 * double[0], a * single[1], 0.1 * single[1], total, late
    out[1] = i / n, i * a, n * single[2], single[2] * double[1], single[2] == 0.1, accel.int64(n) / single[1]


@pytest.mark.accel_requires("float64")
def test_weak_floats_take_the_type_that_they_meet(backend):
    single, out = np.array([2**24, 1, 0.1], np.float32), zeros((2, 6), np.float64)
    weak_floats.over(1)(0.1, 3, accel.asarray(single), accel.asarray([1.0, 3.0]), out)
    tenth = float(single[2])
    assert out.to_numpy().tolist() == [
        [0.1, 0.1, tenth, tenth, 2**24, 0.25],
        [1 / 3, 0.1, float(3 * single[2]), 3 * tenth, 1, 3],
    ]


@accel.function
def default_widths(a, x, out):
    i = accel.global_id(0) + 1
    out[0], out[1] = (i * a).dtype.itemsize, (i / len(x)).dtype.itemsize
    out[2] = i.dtype.itemsize
    if out[3]:
        out[3] = accel.bitcast(a * accel.float64(i), accel.int64)


@accel.kernel
def by_default(a: float, x, out):
    default_widths(a, x, out)


@accel.kernel(float=accel.float32)
def overridden(a: float, x, out):
    default_widths(a, x, out)


@pytest.mark.accel_requires("float64")
@pytest.mark.parametrize(
    ("kernel", "dtype", "size"), [(by_default, np.float32, 8), (by_default, np.int32, 8), (overridden, np.float64, 4)]
)
def test_default_widths_do_not_cost_an_argument_its_precision(backend, kernel, dtype, size):
    out = accel.asarray(np.ones(4, np.int64))
    kernel.over(1)(0.1, zeros(3, dtype), out)
    assert out.to_numpy().tolist() == [size, size, 8, np.float64(0.1).view(np.int64)]


@accel.kernel
def keeps_precision(a: float, x, out):
    chosen = a if x[0] == 0 else 0.7
    branched = 0.7
    if x[0] == 0:
        x[1] = 1
        branched = a
    carried = 0.7
    for _ in range(len(x)):
        carried = a
    one = accel.float64(x[1])
    for k, value in enumerate((-a, abs(a), chosen, branched, carried, min(a, 0.7), (0.7, 0.1)[int(x[1])])):
        out[k] = accel.bitcast(value * one, accel.int64)


@pytest.mark.accel_requires("float64")
def test_a_weak_float_that_is_only_passed_on_stays_at_full_precision(backend):
    out = zeros(7, np.int64)
    keeps_precision.over(1)(0.1, zeros(2, np.float32), out)
    assert out.to_numpy().view(np.float64).tolist() == [-0.1] + [0.1] * 6


@accel.kernel
def square(n: int, out):
    out[0] = n * n


def test_an_int_argument_may_be_any_int64(backend):
    out = zeros(1, np.int64)
    for n in (-9, 2**31, -(2**31) - 1, 3_037_000_499):
        square.over(1)(n, out)
        assert out.to_numpy().tolist() == [n * n]
    for n, cure in ((2**63, r"int64\. Annotate it as accel\.uint64"), (-(2**63) - 1, r"int64\.$")):
        with pytest.raises(accel.LaunchError, match=f"does not fit {cure}"):
            square.over(1)(n, out)


@accel.kernel
def stores(longs, doubles, octets, words, singles, flags, truncated):
    i = accel.global_id(0)
    octets[i] = longs[i]
    words[i] = longs[i]
    singles[i] = longs[i], doubles[i], longs[i] > 0
    flags[i] = longs[i] > 0, bool(doubles[i]), not flags[i, 2]
    truncated[i] = accel.int64(doubles[i]), accel.int8(doubles[i] % 100), accel.uint32(abs(doubles[i]) % 4e9)


@pytest.mark.accel_requires("float64")
def test_stores_cast_within_a_kind_and_casts_truncate(backend):
    longs, doubles = np.array([-1, 200, 2**40 + 5, 0]), np.array([-2.7, 0.1, 3e9 + 0.5, 0.0])
    outs = zeros(4, np.int8), zeros(4, np.uint32), *(zeros((4, 3), dtype) for dtype in (np.float32, bool, np.int64))
    stores.over(4)(accel.asarray(longs), accel.asarray(doubles), *outs)
    expected = longs, longs, [longs, doubles, longs > 0], [longs > 0, doubles, [True] * 4]
    for out, values in zip(outs, (*expected, [doubles, doubles % 100, abs(doubles)]), strict=True):
        np.testing.assert_array_equal(out.to_numpy().T, np.array(values).astype(out.dtype))
