"""Inside `fuse`, code gives what it gives outside."""

import contextlib
import copy
import gc
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel import Array, primitives, xp
from accel._runtime import deferral, queues
from accel.xp._applying import RULES
from tests.fusion import programs


def ramp(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


@accel.kernel
def double(x: Array, out: Array) -> None:
    i = accel.global_id(0)
    out[i] = 2 * x[i]


@pytest.mark.slow(but_on="numpy", but_every=16)
@pytest.mark.parametrize("seed", range(48))
def test_random_programs(backend, seed):
    programs.check(seed)


@pytest.mark.slow(on=["cpu", "jax", "opencl"], but_every=16)
@pytest.mark.parametrize("seed", range(100, 116))
def test_random_programs_in_the_kernels_of_a_gpu(backend, seed):
    with programs.shaped_for_a_gpu(shuffles=seed % 2 == 0):
        programs.check(seed)


def awkward(dtype):
    dtype = np.dtype(xp.bfloat16 if dtype == "bfloat16" else dtype)
    if dtype.kind == "b":
        return np.array([True, False, True])
    if dtype.kind in "iu":
        return np.array([0, 1, 2, 3, 7, 100, -1, -2, -128, np.iinfo(dtype).max]).astype(dtype)
    if dtype.kind == "c":
        return np.array([0.3 + 0.4j, -1.5 + 2j, 2 - 0.1j, -0.7 - 3j], dtype)
    return np.array([0.0, -0.0, 0.3, -0.7, 1, -1, 2, 2.5, 30, np.inf, -np.inf, np.nan], dtype)


@pytest.mark.slow(but_on="numpy")
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "complex64", "int8", "uint8", "int32", "bool"])
def test_each_elementwise_function(backend, dtype):
    data = awkward(dtype)
    x, y = (accel.asarray(each.ravel()) for each in np.meshgrid(data, data))
    calls = {}
    for name in sorted(RULES.keys() - {"where", "replace", "clip", "erf", "lgamma"}):
        for operands in ((x,), (x, y), (x, 2)):
            try:
                calls[name, len(calls)] = operands, getattr(xp, name)(*operands).to_numpy()
            except TypeError:
                continue
    with accel.fuse():
        found = {key: getattr(xp, key[0])(*operands) for key, (operands, _) in calls.items()}
    assert len(found) > 10
    for key, (_, expected) in calls.items():
        assert found[key].dtype == expected.dtype, key
        # Integers give float64, in which a kernel's math library and NumPy's may be 4 ulp apart.
        tolerances = {"float64": 4 * 2**-52, "float32": 1e-6, "complex64": 1e-5, "float16": 1e-3, "bfloat16": 1e-2}
        rtol = tolerances.get(expected.dtype.name, 0)
        assert_allclose(found[key].to_numpy().astype(complex), expected.astype(complex), rtol, err_msg=key[0])


def test_powers_keep_their_special_values(quick_backend):
    data, exponents = awkward("float32"), (-4, -1.5, -1, -0.5, 0.5, 1, 1.5, 2, 3, 8)
    x = accel.asarray(data)
    for exponent, found in zip(exponents, accel.fuse(lambda: [x**each for each in exponents])(), strict=True):
        with np.errstate(all="ignore"):
            expected = np.power(data, np.full_like(data, exponent))
        assert_allclose(found.to_numpy(), expected, rtol=1e-6)
        assert_array_equal(np.signbit(found.to_numpy()[:2]), np.signbit(expected[:2]))


@pytest.mark.slow(on="jax")
def test_a_product_has_one_value_in_all_its_uses(backend):
    """In NumPy each of these is exactly 0. A multiply-add would leave the product's rounding error."""

    def zeros(x, table, k):
        y, row, line = x * k, table[:, 0:1] * k, table[0] * k
        z = row + line
        below = xp.max(z, axis=1, keepdims=True) - z
        x *= k
        pairs = y[:, None] - y
        return xp.min(y - xp.min(y)), xp.min(abs(pairs), axis=1), xp.min(below, axis=1), x - xp.maximum(x, -k)

    for k in (0.37, 0.71, 1.93):
        x, table = accel.asarray(programs.noise(40)), accel.asarray(programs.noise(40, 40))
        for found in accel.fuse(zeros)(x, table, k):
            assert_array_equal(found.to_numpy(), 0)


def test_a_half_float_is_rounded_after_each_operation(backend):
    x = accel.asarray(np.float16([2048, 1000, 60000]))
    assert_array_equal(accel.fuse(lambda: (x + 1) - x)().to_numpy(), [0, 1, 0])
    assert accel.fuse(lambda: x * 2 / 2)().to_numpy()[2] == np.inf


@pytest.mark.slow(on=["jax", "opencl"])
@pytest.mark.parametrize("length", [5, 300])
def test_reductions_find_nans_and_first_places(backend, length):
    data = np.random.default_rng(0).integers(0, 3, (6, length)).astype(np.float32)
    data[1, [2, 4]], data[2], data[3] = np.nan, np.inf, -np.inf
    names = "max", "min", "argmax", "argmin", "any", "all", "sum"
    x = accel.asarray(data)
    for name, found in zip(names, accel.fuse(lambda: [getattr(xp, n)(x, axis=1) for n in names])(), strict=True):
        assert_array_equal(found.to_numpy(), getattr(np, name)(data, axis=1), name, strict=True)


@pytest.mark.slow(but_on="numpy")
@pytest.mark.parametrize("dtype", ["complex64", "float16", "int8"])
def test_statistics_of_other_dtypes(backend, dtype):
    x = accel.asarray((ramp(3, 50) % 7 + (1j if dtype == "complex64" else 0)).astype(dtype))

    def statistics():
        return xp.mean(x * x, axis=1), xp.sum(x, axis=1), xp.std(abs(x), axis=1), xp.real(x + 1) + xp.imag(x * 2)

    for found, expected in zip(accel.fuse(statistics)(), statistics(), strict=True):
        assert_allclose(found.to_numpy(), expected.to_numpy(), 1e-3, strict=True)


def test_a_long_float32_sum_does_not_absorb_its_terms(quick_backend):
    tenth = xp.full((1, 300), 0.1, dtype=xp.float32)
    totals = accel.fuse(lambda: xp.sum(xp.broadcast_to(tenth, (200_000, 300)), axis=0))()
    assert_allclose(totals.to_numpy(), 20_000, rtol=1e-5)


def test_kernels_primitives_and_libraries_see_and_spoil_nothing(backend):
    x, out = accel.asarray(ramp(8)), xp.zeros(8, dtype=xp.float32)
    with accel.fuse():
        before = out + 1
        double.over(7)((x + 1)[1:], out[1:])
        x[1:] += 1
        double.over(4)(x[4:], x[:4])
        scanned, product = primitives.exclusive_scan(out * 1), (x + 0) @ (out * 0 + 1)
    assert_array_equal(before.to_numpy(), 1)
    assert_array_equal(out.to_numpy(), [0, 4, 6, 8, 10, 12, 14, 16])
    assert_array_equal(x.to_numpy(), [10, 12, 14, 16, 5, 6, 7, 8])
    assert_array_equal(scanned.to_numpy(), [0, 0, 4, 10, 18, 28, 40, 54])
    assert float(product) == 78


def test_python_runs_on_every_call(quick_backend):
    calls = []

    @accel.fuse
    def shrink(x):
        calls.append(repr(x[:1] + 0))
        while xp.max(x) > len(calls):
            x = x / 2
        return x

    x = accel.asarray(ramp(9))
    assert [float(shrink(x)[-1]), float(shrink(x)[-1])] == [1, 2]
    assert calls == [repr(x[:1])] * 2


def test_copies_pickles_and_other_views_of_a_deferred_result(quick_backend):
    x = accel.asarray(ramp(4))
    with accel.fuse():
        y = x + 1
        kept, pickled, value = copy.deepcopy(y), pickle.dumps(y * 2), y[1]
        y.view(xp.int32)[:2] = 0
        moved = (y + 1).to_device("numpy")
    assert_array_equal(kept.to_numpy(), [1, 2, 3, 4])
    assert_array_equal(pickle.loads(pickled).to_numpy(), [2, 4, 6, 8])
    assert_array_equal(moved.to_numpy(), [1, 1, 4, 5])
    assert float(value) == 2


@pytest.mark.parametrize("how", ["wrapped", "native", "dlpack"])
def test_shared_memory_is_read_and_written_at_once(quick_backend, how):
    host = ramp(4)
    x = accel.asarray(host, copy=False if how == "wrapped" else None)
    with accel.fuse():
        earlier = x + 1
        host = {"wrapped": lambda: host, "native": lambda: x[:].native, "dlpack": lambda: np.from_dlpack(x)}[how]()
        y = x * 2
        host[:] = 0
        x += 5
        assert_array_equal(host, 5)
    assert_array_equal(earlier.to_numpy(), [1, 2, 3, 4])
    assert_array_equal(y.to_numpy(), [0, 2, 4, 6])


def test_a_shared_buffer_is_forgotten_with_its_last_array(backend):
    x = xp.zeros(4)
    assert x.native is not None
    key = id(x._buffer)
    assert key in deferral.shared
    del x
    gc.collect()
    assert key not in deferral.shared


@pytest.mark.parametrize("is_fused", [False, True])
def test_another_thread_runs_the_work_that_it_needs(backend, is_fused):
    x, seen = accel.asarray(ramp(4)), []

    def other():
        seen.append((y + z).to_numpy())
        x[...] = 0

    with accel.fuse():
        y = x + 1
        z = x * x
        thread = threading.Thread(target=accel.fuse(other) if is_fused else other)
        thread.start()
        thread.join()
        after = x + y
    assert_array_equal(seen, [[1, 3, 7, 13]])
    assert_array_equal(after.to_numpy(), [1, 2, 3, 4])


def test_threads_fuse_side_by_side(quick_backend):
    x, results = accel.asarray(ramp(50)), {}

    def work(k):
        total = x
        for _ in range(40):
            total = accel.fuse(lambda total=total: total + x * k)()
        results[k] = total.to_numpy()

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_array_equal([results[k] for k in range(4)], [ramp(50) * (1 + 40 * k) for k in range(4)])
    assert not queues.observers


def test_a_scope_in_a_generator_may_end_inside_a_profile_or_begin_there(quick_backend):
    def doubles(x):
        with accel.fuse():
            yield (y := x * 2)
            yield y * 2

    x = accel.asarray(ramp(4))
    for profiled in (0, 1):
        results, steps = doubles(x), (next, list)
        for place, step in enumerate(steps):
            with accel.profile() if place == profiled else contextlib.nullcontext():
                found = step(results)
        assert_array_equal(found[0].to_numpy(), [0, 4, 8, 12])
        assert not queues.observers


def test_another_threads_scope_leaves_a_recording_its_gradient(quick_backend):
    u, made = xp.zeros(2, dtype=xp.float32), []
    with accel.fuse():
        thread = threading.Thread(target=lambda: made.append(accel.record(lambda: u.__imul__(u + 0))))
        thread.start()
        thread.join()

    def fourth_powers(x):
        u[...] = x
        made[0].replay(2)
        return xp.sum(u)

    assert_array_equal(accel.grad(fourth_powers)(accel.asarray(np.float32([1, 2]))).to_numpy(), [4, 32])


def test_recording_round_fuse_and_inside_it(backend):
    x = accel.asarray(ramp(4))

    def step():
        x[...] = xp.roll(x, 1) + 1

    outside = accel.record(accel.fuse(step))
    with accel.fuse():
        x *= 2
        inside = accel.record(step)
        old = x + 0
        outside.replay(3)
        x *= 2
        inside.replay()
    assert_array_equal(old.to_numpy(), [0, 2, 4, 6])
    assert_array_equal(x.to_numpy(), [7, 11, 15, 19])


def test_an_observer_can_turn_fusion_off(quick_backend):
    class Tape(queues.Observer):
        prevents_fusion, steps = True, 0

        def observe(self, queue, step):
            self.steps += step.method == "call"
            return queue.submit(step)

    x = accel.asarray(ramp(4))
    with accel.fuse():
        with queues.observing(tape := Tape()):
            accel.fuse(lambda: x * 2 + 1)()
        assert deferral.deferrals[threading.get_ident()].pauses == 0
    assert tape.steps == 2


def test_scipy_runs_inside():
    pytest.importorskip("scipy")
    code = (
        "import accel, numpy as np; from scipy import special, stats\n"
        "data = np.random.default_rng(0).random((5, 40)); x = accel.asarray(data, backend='numpy')\n"
        "for f in (special.logsumexp, special.softmax, stats.zscore, stats.skew):\n"
        "    np.testing.assert_allclose(accel.fuse(f)(x, axis=1).to_numpy(), f(data, axis=1))"
    )
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True)
