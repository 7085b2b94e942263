"""Kernels on other libraries' arrays, and the functional form for JAX."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel import Array, Const


@accel.kernel
def saxpy(a: float, x: Array, y: Array) -> None:
    i = accel.global_id(0)
    y[i] += a * x[i]


@accel.kernel
def slow_count(x: Array, turns: int) -> None:
    """Takes long enough for work that did not wait for it to overtake it."""
    state = accel.uint32(1)
    for _ in range(turns):
        state = state * 1664525 + 1013904223
    x[accel.global_id(0)] += 1 if state else 2


class Pair(NamedTuple):
    x: Array
    y: Array
    table: Const[object]


@accel.kernel
def swap(pair: Pair, unused: Array) -> None:
    i = accel.global_id(0)
    pair.x[i], pair.y[i] = pair.y[i] + pair.table[i], pair.x[i]


TABLE = np.array([10, 20], np.float32)
TABLE.flags.writeable = False


def only(backend, *names):
    if backend.name.partition(":")[0] not in names:
        pytest.skip(f"these arrays do not live on {backend.name}")


def test_numpy_arrays_are_written_in_place(backend):
    only(backend, "numpy", "cpu")
    for _ in range(2):
        x, table = np.arange(8, dtype=np.float32), np.ones((4, 3), np.float32)
        saxpy.over(4)(2.0, x[::-2], table[:, 1])
        assert table.tolist() == [[1, 15, 1], [1, 11, 1], [1, 7, 1], [1, 3, 1]]
    saxpy.over(4)(1.0, accel.asarray(x)[::-2], table[:, 1])
    assert table[:, 1].tolist() == [22, 16, 10, 4]


def test_foreign_arrays_in_records(backend):
    only(backend, "numpy", "cpu")
    x, y = np.array([1, 2], np.float32), np.array([3, 4], np.float32)
    for _ in range(2):
        swap.over(2)(Pair(x, y, TABLE), np.empty((0, 3)))
    assert (x.tolist(), y.tolist()) == ([11, 22], [13, 24])


def test_what_cannot_be_written_in_place_is_refused():
    x, y = np.ones(2, np.float32), np.ones(2, np.float32)
    with accel.use("numpy"):
        saxpy.over(2)(1.0, TABLE, y)
        saxpy.over(2)(1.0, x, y)
        for wrong, words in [
            (TABLE, "read-only"),
            (x, "overlaps"),
            (y.astype(">f4"), "accel.asarray"),
            (y.astype("timedelta64[s]"), "no dtype timedelta64"),
            (np.ma.array(y), "mask"),
        ]:
            with pytest.raises(accel.LaunchError, match=words):
                saxpy.over(2)(1.0, x, wrong)
    assert (TABLE.tolist(), y.tolist()) == ([10, 20], [12, 22])


def test_a_host_array_is_not_sent_to_a_device(backend):
    only(backend, "cupy", "opencl", "jax")
    x = np.ones(4, np.float32)
    for y in (x.copy(), accel.asarray(x)):
        with pytest.raises(accel.LaunchError, match=r"(?s)'x' of 'saxpy' is an array in the host's.*accel\.asarray"):
            saxpy.over(4)(2.0, x, y)


def test_pyopencl_arrays_run_on_their_own_queue(backend):
    only(backend, "opencl")
    import pyopencl as cl
    from pyopencl.array import to_device

    queue = cl.CommandQueue(cl.Context([backend.native_queue.device]))
    x, y = (to_device(queue, np.arange(8, dtype=np.float32)) for _ in range(2))
    with accel.use("numpy"):
        saxpy.over(4)(2.0, x[::2], y[1::2])
    assert y.get().tolist() == [0, 1, 2, 7, 4, 13, 6, 19]


def test_pyopencl_arrays_on_another_queue_keep_their_order(backend):
    only(backend, "opencl")
    import pyopencl as cl
    from pyopencl.array import to_device

    queue = cl.CommandQueue(backend.native_queue.context)
    x, y = accel.asarray(np.ones(4, np.float32)), to_device(queue, np.zeros(4, np.float32))
    for _ in range(2):
        slow_count.over(4)(y, 1_000_000)
        slow_count.over(4)(x, 1_000_000)
        saxpy.over(4)(10.0, x, y)
    assert y.get().tolist() == [52] * 4


@pytest.mark.parametrize("side_stream", [False, True])
@pytest.mark.needs_gpu
def test_cupy_arrays_keep_their_streams_order(backend, side_stream):
    only(backend, "cupy")
    import cupy

    with cupy.cuda.Stream(non_blocking=True) if side_stream else cupy.cuda.Stream.null, accel.use("numpy"):
        table = cupy.zeros((1 << 22, 2), cupy.float32)
        for _ in range(3):
            table += 1
            slow_count.over(64)(table[:, 1][::-1], 2_000_000)
            table *= 2
        assert table[-1].tolist() == [14, 28]


@pytest.mark.parametrize("side_stream", [False, True])
@pytest.mark.needs_gpu
def test_torch_tensors_keep_their_streams_order(backend, side_stream):
    only(backend, "cupy")
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        table = torch.zeros(1 << 22, 2, device="cuda")
        for _ in range(3):
            table += 1
            slow_count.over(64)(table[-64:, 1], 2_000_000)
            table *= 2
        assert table[-1].tolist() == [14, 28]


def test_torch_tensors_on_the_host(backend):
    only(backend, "numpy", "cpu")
    torch = pytest.importorskip("torch")
    x, table = torch.arange(4.0), torch.ones(4, 3)
    saxpy.over(4)(2.0, x, table[:, 1])
    assert table[:, 1].tolist() == [1, 3, 5, 7]


@pytest.fixture
def jax(backend):
    only(backend, "jax")
    import jax

    return jax


def test_a_jax_array_can_only_be_read_by_a_plain_launch(jax):
    x, y = jax.numpy.arange(4.0), accel.asarray(np.ones(4, np.float32))
    saxpy.over(4)(2.0, x, y)
    assert y.to_numpy().tolist() == [1, 3, 5, 7]
    with pytest.raises(accel.LaunchError, match="functional"):
        saxpy.over(4)(2.0, y, x)


def test_the_functional_form_returns_what_was_written(jax):
    x, y = jax.numpy.array([1.0, 2]), jax.numpy.array([3.0, 4])
    for wrap in (lambda f: f, jax.jit):
        new_x, new_y = wrap(lambda x, y: swap.over(2).functional(Pair(x, y, TABLE), x[:0]))(x, y)
        assert (new_x.tolist(), new_y.tolist(), x.tolist(), y.tolist()) == ([13, 24], [1, 2], [1, 2], [3, 4])
    assert not jax.config.jax_enable_x64


def test_the_functional_form_in_a_scan_with_a_traced_number(jax):
    x = jax.numpy.arange(4.0)

    def step(y, a):
        (y,) = saxpy.over(4).functional(a, x, y)
        return y, y.sum()

    run = jax.jit(lambda y, factors: jax.lax.scan(step, y, factors))
    for _ in range(2):
        y, sums = run(jax.numpy.ones(4), jax.numpy.array([1.0, 2, 3]))
        assert (y.tolist(), sums.tolist()) == ([1, 7, 13, 19], [10, 22, 40])


@accel.kernel
def wide_total(x: Array, out: Array, scale: int) -> None:
    """Has shared memory, a loop, an atomic and 64-bit arithmetic, of which JAX knows nothing by default."""
    tile, t = accel.shared(4, x.dtype), accel.local_id(0)
    tile[t] = x[t]
    accel.barrier()
    total = accel.int64(0)
    for _ in range(tile[3 - t]):
        total += accel.int64(scale) << 33
    accel.atomic_add(out, 0, accel.int32(total >> 32))


@pytest.mark.parametrize("axes", [(0, 0, 0), (0, None, None)])
def test_the_functional_form_under_vmap(jax, axes):
    x, out, scale = np.arange(12, dtype=np.int32).reshape(3, 4), np.ones((3, 1), np.int32), np.full(3, 5, np.int32)
    args = [a if axis == 0 else jax.numpy.asarray(a[0]) for a, axis in zip((x, out, scale), axes, strict=True)]
    mapped = jax.vmap(wide_total.over(4, group=4).functional, axes)
    for function in (mapped, jax.jit(mapped), jax.vmap(jax.jit(wide_total.over(4, group=4).functional), axes)):
        assert_array_equal(function(*args)[0], 1 + 10 * x.sum(axis=1, keepdims=True))


def test_a_tensor_is_seen_anew_whenever_its_memory_or_layout_changes(quick_backend):
    torch = pytest.importorskip("torch")

    @accel.kernel
    def count(x):
        x[accel.global_id(0)] += 1 + accel.global_id(0)

    x = torch.zeros(6)
    for view in (x[:3], x[:3], x[::2], x[3:], x.view(torch.int32)[:0]):
        count.over(len(view))(view)
    assert x.tolist() == [3, 4, 8, 1, 5, 3]
    y = torch.zeros(6)
    y.untyped_storage().resize_(0)
    with pytest.raises(accel.LaunchError, match="storage has been freed"):
        count.over(6)(y)


def test_a_conjugated_tensor_is_not_taken_for_the_one_under_it(quick_backend):
    torch = pytest.importorskip("torch")

    @accel.kernel
    def first(x, out):
        out[0] = x[0]

    x, out = torch.tensor([1 + 2j]), torch.zeros(1, dtype=torch.complex64)
    for _ in range(2):
        first.over(1)(x, out)
    with pytest.raises(accel.LaunchError, match="conjugate"):
        first.over(1)(x.conj(), out)
