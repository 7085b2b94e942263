"""What xp remembers of a call, and what it leaves to NumPy on the host, shows in no result and no error."""

import itertools
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel import xp
from accel.xp import _shortcuts

OFTEN = range(_shortcuts.CALLS_BEFORE + 3)


def same(found, expected):
    assert_array_equal(found.to_numpy(), expected, strict=True)


@accel.kernel
def copy_row(source, target):
    target[accel.global_id(0)] = source[accel.global_id(0)]


def test_a_kernel_finds_an_array_that_numpy_made(quick_backend):
    host = np.arange(12.0)
    x = xp.asarray(host)
    for work in (
        lambda ns, x: x[::-1] + x,
        lambda ns, x: -x[::-1],
        lambda ns, x: x[::-1].copy(),
        lambda ns, x: x.astype(ns.int8),
        lambda ns, x: ns.zeros(12, dtype=ns.int16),
        lambda ns, x: ns.ones(12, dtype=ns.bool),
        lambda ns, x: (x.reshape(3, 4).T * 2).reshape(12),
        lambda ns, x: x.reshape(3, 4).T.astype(ns.float32).reshape(12),
    ):
        made = work(xp, x)
        copy_row.over(12)(made, out := xp.empty_like(made))
        same(out, work(np, host))
        made[...] = 1
        same(x, host)


def test_each_call_takes_its_own_number(quick_backend):
    x = xp.ones(3, dtype=xp.int8)
    for number in range(-3, 3):
        same(x * number, np.full(3, number, np.int8))
    with pytest.raises(OverflowError):
        x * 128
    same(x * 1.0, np.ones(3))


def test_an_update_is_refused_though_another_array_of_its_layout_took_it(quick_backend):
    x, one = xp.zeros(()), xp.ones(())
    for _ in OFTEN:
        x += one
        x[...] = one
    value = xp.zeros(2)[0]
    view = value[...]
    for target in (view, xp.broadcast_to(x, (3,))):
        for _ in OFTEN:
            with pytest.raises(accel.LaunchError, match="cannot be written"):
                target[...] = one
    repeated = xp.broadcast_to(x, (3,))
    for _ in OFTEN:
        repeated + one
        with pytest.raises(accel.LaunchError, match="broadcast"):
            repeated += one
        with pytest.raises(ValueError, match="in place"):
            x += repeated
    assert (float(x), float(value)) == (1, 0)


def test_numpys_error_state_is_neither_used_nor_changed(quick_backend):
    x, results = xp.asarray([0.0, 1e300] * 1000), []

    def work():
        with np.errstate(all="raise"):
            found = [(1 / x, x.astype(xp.float32), xp.sum(x * x)) for _ in range(50)][-1]
            results.append((float(found[0][0]), float(found[1][1]), float(found[2]), np.geterr()["divide"]))

    threads = [threading.Thread(target=work) for _ in range(3)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert results == [(np.inf, np.inf, np.inf, "raise")] * 3


def test_slices_of_arrays_that_share_a_layout(quick_backend):
    host, bounds = np.arange(48.0).reshape(8, 6), (None, -9, -2, 0, 3, 9)
    whole = xp.asarray(host)
    for part in (np.s_[:4], np.s_[4:], np.s_[::-2]):
        x, expected = whole[part], host[part]
        for key in itertools.starmap(slice, itertools.product(bounds, bounds, (None, 2, -1))):
            for index in (key, (key, key), (None, 1, key), (..., key)):
                same(x[index], expected[index])


def test_a_bound_is_read_each_time(quick_backend):
    class Bound:
        value = 1

        def __index__(self):
            return self.value

    x, bound = xp.zeros((4, 4)), Bound()
    for bound.value in (1, 2):
        for each in (bound, bound.value, xp.asarray(bound.value)):
            assert (x[:each].shape, x[:, :each].shape) == ((bound.value, 4), (4, bound.value))
    for key in (np.s_[:2.0], np.s_[:, :2.0]):
        with pytest.raises(TypeError, match="slice indices"):
            x[key]
        with pytest.raises(TypeError, match="slice indices"):
            x[key] = 0


def test_assignments_that_numpy_would_treat_otherwise(quick_backend):
    x = xp.arange(8)
    x[::2] = x[:4]
    same(x, np.array([0, 1, 1, 3, 2, 5, 3, 7]))
    for key, shape in ((np.s_[:2], (1, 2)), (0, (1,)), (np.s_[:2], (3,))):
        with pytest.raises(ValueError, match="cannot be broadcast to"):
            x[key] = xp.zeros(shape, dtype=x.dtype)
    with pytest.raises(IndexError, match="out of range"):
        x[8] = 0
    with pytest.raises(OverflowError):
        x[:2] = 2**63
    same(x, np.array([0, 1, 1, 3, 2, 5, 3, 7]))


def test_products_of_vectors_in_other_places(backend):
    host = np.arange(40.0, dtype=np.float32)
    for start in (*(0 for _ in OFTEN), 8):
        x, y = xp.asarray(host), xp.asarray(host := host[::-1].copy())
        same(x[start : start + 4] @ y[4:8], host[::-1][start : start + 4] @ host[4:8])
        same(y[:4] @ y[start : start + 4], host[:4] @ host[start : start + 4])


def test_observers_see_calls_that_have_come_before(quick_backend):
    x, made = xp.ones(4), []

    def work(x):
        y = xp.zeros(4)
        y[1:] = x[1:].astype(xp.float32).astype(xp.float64)
        y += x.copy() * x
        made.append(y)
        return xp.sum(y)

    def profiled():
        with accel.profile() as profile:
            work(x)
        return {name: timing.calls for name, timing in profile.kernels.items()}

    first = profiled()
    for _ in OFTEN:
        work(x)
    assert profiled() == first and first["xp.multiply"] == 1
    same(accel.grad(work)(x), np.array([2.0, 3, 3, 3]))
    recording = accel.record(lambda: work(x))
    x[...] = 2
    recording.replay()
    same(made[-1], np.array([4.0, 6, 6, 6]))
    with accel.fuse():
        total = work(x)
        x[...] = 0
        assert float(total) == 22


def test_no_room_for_a_result(quick_backend):
    x = xp.broadcast_to(xp.ones(()), (2**56,))
    for _ in range(2):
        with pytest.raises(accel.OutOfMemoryError, match=r"No room for xp\.add"):
            x + x
