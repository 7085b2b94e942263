"""Scans, sorts and compaction, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel import primitives, xp
from accel.primitives import _scan, _sort
from accel.primitives._radix import Pairs

DTYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
rng = np.random.default_rng(6)


def hard_keys(dtype, count):
    """Every bit pattern is likely, and so are ties."""
    if dtype == "bool":
        return rng.random(count) < 0.5
    keys = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype).copy()
    if keys.dtype.kind == "f":
        edges = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, np.finfo(dtype).smallest_subnormal, 1, -1]
    else:
        edges = [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max]
    keys[::3] = rng.choice(np.array(edges, dtype), len(keys[::3]))
    return keys


def assert_sorted(result, keys, ranks=None, values=None):
    order = np.argsort(keys if ranks is None else ranks, stable=True)
    assert result[0].to_numpy().tobytes() == keys[order].tobytes()
    assert_array_equal(result[1].to_numpy(), order if values is None else values[order])


@pytest.mark.parametrize("count", [0, 1, 2049, 150_001])
def test_a_scan_sums_what_came_before(backend, count):
    x = rng.integers(-(2**31), 2**31, count, dtype=np.int32)
    expected = np.cumulative_sum(x, dtype=np.int32, include_initial=True)
    on_device = accel.asarray(x)
    assert_array_equal(primitives.exclusive_scan(on_device, out=xp.empty(count + 1, dtype=xp.int32)), expected)
    assert primitives.exclusive_scan(on_device, out=on_device) is on_device
    assert_array_equal(on_device, expected[:-1])


def test_a_scan_may_overlap_its_input(backend):
    x = accel.asarray([3, 1, 4, 1, 5], dtype=xp.int32)
    assert primitives.exclusive_scan(x[:4], out=x).to_numpy().tolist() == [0, 3, 4, 8, 9]


def test_narrow_elements_are_summed_in_int32(backend):
    result = primitives.exclusive_scan(accel.asarray(np.full(300, 255, np.uint8))[::-1])
    assert result.dtype == xp.int32
    assert_array_equal(result, np.arange(300) * 255)


@pytest.mark.parametrize("count", [0, 1, 70_001])
def test_a_sort_is_stable(backend, count):
    keys = hard_keys("float32", count)
    assert_sorted(primitives.sort_by_key(accel.asarray(keys)), keys)


@pytest.mark.parametrize("bits", [0, 5, 11, 17])
def test_a_sort_in_place_by_the_lowest_bits(backend, bits):
    keys, values = hard_keys("int32", 5000), rng.random(5000, np.float32)
    pair = accel.asarray(keys), accel.asarray(values)
    primitives.sort_by_key(*pair, bits=bits, out=pair)
    assert_sorted(pair, keys, keys & (1 << bits) - 1, values)


@pytest.mark.parametrize(
    "dtype", [pytest.param(each, marks=[pytest.mark.slow(but_on="numpy")] * (each != "int64")) for each in DTYPES]
)
def test_keys_of_every_dtype(backend, dtype):
    if dtype == "float64" and not backend.device.supports("float64"):
        pytest.skip("this case needs float64")
    keys, values = hard_keys(dtype, 2 * 4200), hard_keys(dtype, 4200)
    assert_sorted(primitives.sort_by_key(accel.asarray(keys)[::-2], accel.asarray(values)), keys[::-2], values=values)


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("dtype", ["int8", "uint16", "float32", "float64"])
def test_both_forms_of_the_sort_in_the_reference(together, dtype):
    keys = hard_keys(dtype, 4200 if together else 40)
    with accel.use("numpy"):
        target = Pairs(xp.empty(len(keys), dtype=dtype), xp.empty(len(keys), dtype=xp.int64))
        _sort.sort_by_kernels(Pairs(accel.asarray(keys), None), target, _sort.Order(descending=True), together)
    assert_sorted(target, keys, -np.unique(keys, return_inverse=True)[1])


@pytest.mark.slow(but_on=("gpu", "numpy"))
@pytest.mark.parametrize("count", [4096 - 31, 4095, 4096, 4097, 4096 + 481, 2 * 4096])
def test_a_sort_in_groups_that_ends_about_the_edge_of_a_tile(backend, count):
    """The largest key has the digit that stands for what lies past the end."""
    keys, values = rng.integers(250, 256, count, dtype=np.uint8), rng.random(count, np.float32)
    target = Pairs(xp.empty(count, dtype=xp.uint8), xp.empty(count, dtype=xp.float32))
    _sort.sort_by_kernels(Pairs(accel.asarray(keys), accel.asarray(values)), target, _sort.Order(), True)
    assert_sorted(target, keys, values=values)


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(("operation", "expected"), [("sum", np.cumsum), ("product", np.cumprod)])
def test_both_forms_of_the_scan_in_the_reference(together, operation, expected):
    x = 1 + rng.normal(size=(3, 11_003 if together else 50)) / 100
    with accel.use("numpy"):
        out = xp.empty(x.shape)
        _scan.scan_by_kernels(_scan.Scan(operation, np.float64, True, False), accel.asarray(x), out, together)
    assert_allclose(out, expected(x, axis=1), rtol=1e-12)


@pytest.mark.slow
def test_twenty_million_elements(backend):
    keys = rng.integers(0, 1 << 23, 20_000_003, dtype=np.uint32)
    on_device = accel.asarray(keys)
    assert_sorted(primitives.sort_by_key(on_device, bits=23), keys)
    sums = primitives.exclusive_scan(on_device, out=xp.empty(len(keys) + 1, dtype=xp.uint64))
    assert_array_equal(sums, np.cumulative_sum(keys, include_initial=True))


@pytest.mark.parametrize("count", [0, 3000])
def test_compaction_keeps_the_flagged_in_order(backend, count):
    values, flags = rng.random(count, np.float32), rng.integers(-1, 2, count, dtype=np.int32) * 7
    kept, found = primitives.compact(accel.asarray(values), accel.asarray(flags))
    assert found.shape == ()
    assert_array_equal(kept.to_numpy()[: int(found)], values[flags != 0])


def test_compaction_into_a_short_buffer_still_counts_all(backend):
    values, flags = accel.asarray([1, 2, 3, 4, 5], dtype=xp.int32), accel.asarray([1, 0, 1, 1, 1], dtype=xp.int32)
    count = xp.empty(1, dtype=xp.int32)
    primitives.compact(values, flags, out=values[:3], count=count)
    assert (values.to_numpy().tolist(), int(count[0])) == ([1, 3, 4, 4, 5], 4)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda i, f: primitives.exclusive_scan([1, 2]), TypeError, "accel.asarray"),
        (lambda i, f: primitives.exclusive_scan(i[None]), ValueError, "one axis"),
        (lambda i, f: primitives.exclusive_scan(i, out=i[:2]), ValueError, "4 or 5 elements"),
        (lambda i, f: primitives.exclusive_scan(f, out=i), TypeError, "real floats"),
        (lambda i, f: primitives.sort_by_key(f, bits=8), TypeError, "integer keys"),
        (lambda i, f: primitives.sort_by_key(i, bits=65), ValueError, "from 0 to 64"),
        (lambda i, f: primitives.sort_by_key(i, f[:3]), ValueError, "values must have 4"),
        (lambda i, f: primitives.sort_by_key(i, f, out=(f, i)), TypeError, "must hold int64 and float64"),
        (lambda i, f: primitives.sort_by_key(i, out=(i, i)), ValueError, "overlap"),
        (lambda i, f: primitives.sort_by_key(i, out=i), TypeError, "a pair"),
        (lambda i, f: primitives.compact(i, f), TypeError, "bools or integers"),
        (lambda i, f: primitives.compact(i, i, count=i), ValueError, "one element"),
        (lambda i, f: primitives.histogram(f, 4), TypeError, "range="),
        (lambda i, f: primitives.histogram(f, 4, range=(1, 1)), ValueError, "the lower first"),
        (lambda i, f: primitives.histogram(i, 0), ValueError, "bins"),
        (lambda i, f: primitives.reduce_segments(f, i, "mean"), ValueError, "'sum', 'min' or 'max'"),
        (lambda i, f: primitives.reduce_segments(f, i[:0]), ValueError, "at least one"),
        (lambda i, f: primitives.random_uniform(seed=1), TypeError, "shape"),
        (lambda i, f: primitives.random_uniform(seed=1, out=i), TypeError, "real floats"),
        (lambda i, f: primitives.random_integers(0, 300, 4, seed=1, dtype=xp.uint8), ValueError, "uint8"),
    ],
)
def test_wrong_arguments_are_named(call, error, words):
    with accel.use("numpy"), pytest.raises(error, match=words):
        call(accel.asarray([1, 2, 3, 4]), accel.asarray([1.0, 2, 3, 4]))
