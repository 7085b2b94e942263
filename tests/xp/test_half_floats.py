"""float16 and bfloat16 as storage: in kernels, in xp and through DLPack."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import accel
from accel import xp

pytestmark = pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16], ids=["float16", "bfloat16"])


@accel.kernel
def copy(source, target):
    i = accel.global_id(0)
    target[i] = source[i]


def every(half):
    return np.arange(2**16, dtype=np.uint16).view(half)


def copied(data, dtype):
    target = xp.empty(len(data), dtype=dtype)
    copy.over(len(data))(accel.asarray(data), target)
    return target.to_numpy()


def assert_same_bits(found, expected):
    assert found.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        is_nan = np.isnan(expected)
        assert np.array_equal(np.isnan(found), is_nan)
    assert found[~is_nan].tobytes() == expected[~is_nan].tobytes()


def ties(half, dtype):
    """Each positive finite number, and the point half way to the next. The last of those is where infinity begins."""
    values = every(half)[: np.array(np.inf, half).view(np.uint16)].astype(np.float64)
    middles = values + np.append(np.diff(values), values[-1] - values[-2]) / 2
    return values.astype(half), middles.astype(dtype)


def test_a_load_widens_every_value(backend, half):
    with np.errstate(invalid="ignore"):
        assert_same_bits(copied(every(half), np.float32), every(half).astype(np.float32))


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.accel_requires("float64"))])
def test_a_store_rounds_once_to_the_nearest_even(backend, half, dtype):
    below, middles = ties(half, dtype)
    if dtype is np.float64 and backend.name.startswith("jax"):
        # XLA flushes the float32 subnormals that bfloat16's smallest numbers pass through.
        below, middles = (each[middles >= np.finfo(np.float32).tiny] for each in (below, middles))
    above = (below.view(np.uint16) + 1).view(half)
    even = np.where(below.view(np.uint16) % 2, above, below)
    special = np.array([np.inf, np.nan, np.finfo(dtype).max, 0], dtype)
    given = np.concatenate([np.nextafter(middles, dtype(0)), middles, np.nextafter(middles, dtype(np.inf)), special])
    expected = np.concatenate([below, even, above, np.array([np.inf, np.nan, np.inf, 0], half)])
    assert_same_bits(copied(np.concatenate([given, -given]), half), np.concatenate([expected, -expected]))


def test_a_kernel_computes_in_float32(backend, half):
    @accel.kernel
    def work(a, rounded: half, x, out):
        i = accel.global_id(0)
        own = accel.private(4, x.dtype)
        own[:] = x[i] / 3
        out[i] = x[i, 0] * x[i, 1] * a, own[i % 4], x.dtype.type(x[i, 2] / 7), rounded, (x[i] * 1).dtype.itemsize

    x, out = np.linspace(300, 900, 12).reshape(3, 4).astype(half), xp.zeros((3, 5), dtype=xp.float32)
    work.over(3)(half(0.5), 0.1, accel.asarray(x), out)
    wide = x.astype(np.float32)
    columns = (
        wide[:, 0] * wide[:, 1] / 2,
        (wide.diagonal() / 3).astype(half),
        (wide[:, 2] / 7).astype(half),
        half(0.1),
        4,
    )
    assert np.array_equal(out.to_numpy().T, [np.broadcast_to(np.float32(each), 3) for each in columns])


@pytest.mark.parametrize("count", [1, 7, 4099, 40_000])
def test_saxpy(backend, half, count):
    @accel.kernel
    def saxpy(a: float, x, y):
        i = accel.global_id(0)
        y[i] += a * x[i]

    x, y = np.random.default_rng(0).normal(size=(2, count + 9)).astype(half)
    result = accel.asarray(y)
    saxpy.over(count)(2.0, accel.asarray(x), result)
    y[:count] = (y.astype(np.float32) + 2 * x.astype(np.float32))[:count]
    assert_same_bits(result.to_numpy(), y)


FORMULAS = {
    "arithmetic": lambda n, x: x * x[::-1],
    "a number": lambda n, x: 0.5 - x,
    "strided": lambda n, x: n.where(x.T > 1, x.T, 2),
    "sum": lambda n, x: n.sum(x, axis=0),
    "mean": lambda n, x: n.mean(x * 8192),
    "var": lambda n, x: n.var(x, axis=1),
    "max": lambda n, x: n.max(x, axis=1),
    "cumulative_sum": lambda n, x: n.cumulative_sum(x, axis=1),
    "sort": lambda n, x: n.sort(x, axis=1),
    "matmul": lambda n, x: x @ x.T,
    "mask": lambda n, x: n.concat([x[x > 2], n.flip(x[0])]),
    "unique": lambda n, x: n.unique_values(x),
    "making": lambda n, x: n.arange(x.shape[1], dtype=x.dtype) + n.ones_like(x),
}


@pytest.mark.slow(on=("jax", "opencl"), but_every=8)
@pytest.mark.parametrize("name", FORMULAS)
def test_xp_computes_in_float32_and_rounds_the_result(backend, half, name):
    x = np.random.default_rng(0).uniform(0, 4, (5, 40)).astype(half)
    found, expected = FORMULAS[name](xp, accel.asarray(x)), FORMULAS[name](np, x.astype(np.float32))
    assert found.dtype == half
    expected = np.sort(expected) if name == "unique" else expected
    eps = float(ml_dtypes.finfo(half).eps)
    np.testing.assert_allclose(found.to_numpy().astype(np.float32), expected, rtol=0.51 * eps)


def test_nextafter_takes_a_step_of_the_half_dtype(quick_backend, half):
    x = np.array([0, 0, 1, 1, -1, np.inf, np.nan, 2], half)
    goal = np.array([1, -1, 2, 0, 0, 0, 1, 2], half)
    assert_same_bits(xp.nextafter(accel.asarray(x), accel.asarray(goal)).to_numpy(), np.nextafter(x, goal))


def test_dtypes(quick_backend, half):
    other = xp.bfloat16 if half is np.float16 else accel.float16
    promoted = [xp.result_type(half, each) for each in (half, xp.int64, other, xp.float32, xp.complex64)]
    assert promoted == [half, half, xp.float32, xp.float32, xp.complex64]
    assert xp.isdtype(half, "real floating") and xp.can_cast(half, xp.float32) and not xp.can_cast(half, other)
    assert xp.finfo(half).eps == (2**-10 if half is np.float16 else 2**-7)
    x = xp.asarray([1.5, 3], dtype=half)
    assert (float(x[0]), int(xp.argmax(x)), xp.astype(x, xp.int32).to_numpy().tolist()) == (1.5, 1, [1, 3])
    assert repr(x).startswith("Array([1.5, 3") and pickle.loads(pickle.dumps(x)).dtype == half
    with pytest.raises(TypeError, match="only for storage"):
        accel.primitives.exclusive_scan(x)


def test_dlpack_in_both_directions(backend, half):
    jnp = pytest.importorskip("jax.numpy")
    data = np.array([1.5, -3, 1e-3], half)
    assert_same_bits(xp.from_dlpack(jnp.asarray(data)).to_numpy(), data)
    exported = accel.asarray(data).__dlpack__(dl_device=(1, 0))

    class Holder:
        def __dlpack__(self, **options):
            return exported

        def __dlpack_device__(self):
            return 1, 0

    assert_same_bits(np.asarray(jnp.from_dlpack(Holder())), data)


def test_tensors_are_shared(backend, half):
    torch = pytest.importorskip("torch")
    place = {"host": "cpu", "cuda": "cuda"}.get(backend.extensions.memory_kind)
    if not place or backend.name.startswith("jax"):
        pytest.skip("its memory is not a tensor's")
    tensor = torch.zeros(3, dtype=getattr(torch, np.dtype(half).name), device=place)
    copy.over(3)(xp.asarray([1.0, 2.5, 3.0]), tensor)
    assert tensor.tolist() == [1, 2.5, 3]
    shared = torch.from_dlpack(xp.from_dlpack(tensor))
    assert (shared.dtype, shared.data_ptr()) == (tensor.dtype, tensor.data_ptr())
