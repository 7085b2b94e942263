"""Arrays long enough for several groups, passes and tiles, compared with NumPy."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel import xp
from tests.xp.bare import Bare


def drawn(*shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    rng = np.random.default_rng(shape)
    data = rng.integers(-3, 4, shape).astype(dtype)
    return data + 1j * rng.integers(-3, 4, shape).astype(dtype) if data.dtype.kind == "c" else data


def updated(ns, x, y):
    x = x + 0
    x *= y
    x[::2] -= y[::2]
    x[1:] += x[:-1]
    return x


def assigned(ns, x):
    x = x + 0
    x[x > 2] = 9
    x[x < 0] = ns.flip(x[x < 0])
    return x


def with_nans(data):
    data[[len(data) // 3, -1]] = np.nan
    return data


WORK = {
    "dense": (lambda ns, x, y: (x * y + 1) < x[7], [drawn(20_003), drawn(20_003)[::-1]]),
    "broadcast": (lambda ns, x, y: ns.where(x.T > 0, y, 2), [drawn(131, 150), drawn(131)]),
    "complex": (lambda ns, x: abs(x[:, 1:] * x[:, :1] - 1j) > 2.5, [drawn(131, 150, dtype=np.complex64)]),
    "in place": (updated, [drawn(40_001), drawn(40_001)[::-1]]),
    "sum": (lambda ns, x: ns.sum(x), [drawn(40_001)]),
    "sum of bytes": (lambda ns, x: ns.sum(x, axis=1), [drawn(1100, 70, dtype=np.int8)]),
    "sum of columns": (lambda ns, x: ns.sum(x, axis=1), [drawn(2, 3001, 3)]),
    "complex sum": (lambda ns, x: ns.sum(x, axis=(0, 2)), [drawn(9, 2, 2000, dtype=np.complex128)]),
    "argmax": (lambda ns, x: ns.argmax(x, axis=1), [drawn(2, 20_001)]),
    "first NaN": (lambda ns, x: ns.argmin(x), [with_nans(drawn(40_001))]),
    "max of NaN": (lambda ns, x: ns.max(x), [with_nans(drawn(40_001, dtype=np.float64))]),
    "clip of NaN": (lambda ns, x: ns.clip(x, -1, 2), [with_nans(drawn(40_001))]),
    "any": (lambda ns, x: ns.any(x, axis=0), [drawn(3, 6000)]),
    "cumulative sum": (lambda ns, x: ns.cumulative_sum(x), [drawn(20_001)]),
    "down columns": (lambda ns, x: ns.cumulative_sum(x, axis=0), [drawn(3, 8200)]),
    "sort": (lambda ns, x: ns.sort(x), [with_nans(drawn(17_001))]),
    "sort of short rows": (lambda ns, x: ns.sort(x, axis=0), [with_nans(drawn(40, 130))]),
    "argsort of short rows": (lambda ns, x: ns.argsort(x, stable=True), [with_nans(drawn(2, 300))]),
    "argsort of middling rows": (lambda ns, x: ns.argsort(x, stable=True), [drawn(2, 2100, dtype=np.int8)]),
    "selection": (lambda ns, x: x.T[x.T > 0], [with_nans(drawn(130, 131))]),
    "masks": (assigned, [drawn(130, 130)]),
    "matmul": (lambda ns, x, y: x @ y, [drawn(131, 19), drawn(19, 140)]),
    "stacks": (lambda ns, x, y: x.mT @ y, [drawn(2, 16, 128, dtype=np.int32), drawn(2, 16, 128, dtype=np.int32)]),
    "dot": (lambda ns, x, y: x @ y, [drawn(20_000), drawn(20_000, 2)]),
}
SLOW_WORK = {
    "long sum": (lambda ns, x: ns.sum(x), [lambda: drawn(5_000_001)]),
    "long argmin": (lambda ns, x: ns.argmin(x, axis=0), [lambda: drawn(1_000_001, 3, dtype=np.int16)]),
    "long scan": (lambda ns, x: ns.cumulative_sum(x), [lambda: drawn(3_000_001, dtype=np.int32)]),
    "argsort of rows": (lambda ns, x: ns.argsort(x, stable=True), [lambda: drawn(30, 10_001)]),
    "unique": (lambda ns, x: ns.unique_inverse(x).inverse_indices, [lambda: drawn(300, 1001, dtype=np.int64)]),
    "deep matmul": (lambda ns, x, y: x @ y.T, [lambda: drawn(300, 1001, dtype=np.float64)] * 2),
    "complex matmul": (lambda ns, x, y: x @ y.T, [lambda: drawn(200, 77, dtype=np.complex64)] * 2),
}


def check(function, arrays):
    assert_array_equal(function(xp, *map(accel.asarray, arrays)).to_numpy(), function(np, *arrays), strict=True)


@pytest.mark.parametrize("name", WORK)
def test_by_the_cores_kernels(kernels, name):
    check(*WORK[name])


def test_a_few_long_rows_are_sorted_by_subgroups(backend):
    bare = Bare(backend, gpu=True)
    capabilities = bare.device.capabilities | {"subgroups"}
    bare.device = dataclasses.replace(bare.device, capabilities=capabilities, compute_units=20)
    launch, launched = bare.launch, []
    bare.launch = lambda compiled, groups, arguments: launched.append(groups[0]) or launch(compiled, groups, arguments)
    with accel.use(bare):
        check(lambda ns, x: ns.argsort(x, stable=True), [with_nans(drawn(3, 131))])
    assert launched == [3 * 131]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*WORK, *SLOW_WORK])
def test_on_each_backend(backend, name):
    function, arrays = (WORK | SLOW_WORK)[name]
    arrays = [array() if callable(array) else array for array in arrays]
    if any(array.dtype.char in "dD" for array in arrays) and not backend.device.supports("float64"):
        pytest.skip("this case needs float64")
    check(function, arrays)


def test_a_long_float32_sum_keeps_its_precision(backend):
    assert float(xp.mean(xp.full(3_000_000, 0.1, dtype=xp.float32))) == pytest.approx(0.1, rel=1e-5)
