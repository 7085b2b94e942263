"""A large launch gets code that is made for its sizes. Here the bar is lowered, so that small arrays show it."""

import numpy as np
import pytest

import accel
from accel import xp
from accel._launch import grid
from tests import shipped_kernels


@pytest.fixture(autouse=True)
def low_bar(monkeypatch):
    monkeypatch.setattr(grid, "LARGE", 64)
    with accel.checked(False):
        yield


def numbers(*shape):
    return np.random.default_rng(0).integers(-99, 99, shape).astype(np.float32)


def zeros(*shape):
    return xp.zeros(shape, dtype=xp.float32, device="numpy")


def cuda(function, threads, *args, group=None):
    return accel.kernel(function).over(threads, group=group).code(*args, language="cuda")


def differences(x, out):
    i, j = accel.global_id()
    out[i, j] = x[i + 1, j] + x[i, j + 1] - 2 * x[i, j]


def sums_by_fours(x, out):
    i, total = accel.global_id(0), 0.0
    for start in range(0, x.shape[1], 4):
        for k in accel.unroll(range(4)):
            total += x[i, start + k] if start + k < x.shape[1] else 1000
    out[i] = total


def test_only_a_large_launch_has_its_rows_compiled_in():
    assert "shape" not in cuda(differences, (8, 8), zeros(9, 9), zeros(8, 8))
    assert "x_shape1" in cuda(differences, (7, 8), zeros(9, 9), zeros(8, 8))


def test_a_guard_goes_only_if_the_sizes_make_it_needless():
    assert [cuda(sums_by_fours, 64, zeros(64, n), zeros(64)).count("if (true)") for n in (8, 6)] == [4, 2]


@pytest.mark.slow(on=("jax",))
def test_rows_that_change_give_right_results_and_stop_compiling(backend):
    kernel = accel.kernel(sums_by_fours)
    with shipped_kernels.recording() as launches:
        for width in (8, 12, 16, 20, 6, 8, 7, 9, 24, 5):
            x, out = numbers(64, width), xp.zeros(64, dtype=xp.float32)
            kernel.over(64)(xp.asarray(x), out)
            np.testing.assert_array_equal(out.to_numpy(), x.sum(axis=1) + 1000 * (-width % 4))
    assert [launch[0] for launch in launches].count(kernel._compiler) <= 4


def group_ids(out):
    out[accel.global_id()] = 10 * accel.group_id(0) + accel.group_id(1)


def test_an_axis_that_had_one_group_may_get_more(backend):
    kernel = accel.kernel(group_ids)
    for rows in (1, 3, 1):
        kernel.over(groups=(rows, 2), group=(1, 32))(out := xp.zeros((rows, 64), dtype=xp.int32))
        np.testing.assert_array_equal(out.to_numpy(), 10 * np.arange(rows)[:, None] + np.arange(64) // 32)


def scaled(x, out):
    i = accel.global_id(0)
    out[i] += 3 * x[i]


def test_a_thread_of_a_large_launch_takes_four_elements():
    assert ["float4" in cuda(scaled, n, zeros(n), zeros(n)) for n in (63, 64)] == [False, True]
    stores = [cuda(differences, s, zeros(99, 99), zeros(*s)).count("out_0[") for s in ((16, 32), (15, 32), (16, 31))]
    # The fifth is for the rows that are left over.
    assert stores == [5, 1, 1]


def test_runs_of_elements_cover_the_grid_once(backend):
    kernel = accel.kernel(scaled)
    for count in (64, 1025, 66, 1027):
        x, out = numbers(1030), xp.ones(1030, dtype=xp.float32)
        kernel.over(count)(xp.asarray(x), out)
        np.testing.assert_array_equal(out.to_numpy(), 1 + 3 * x * (np.arange(1030) < count))


def marked(x, out):
    z, y, k = accel.global_id()
    if y != 1:
        out[z, y, k] += x[z + 1, y, k] - x[z, y, k] + accel.grid_size(0)


@pytest.mark.slow(on=("jax",))
def test_runs_of_planes_cover_the_grid_once(backend):
    kernel, x = accel.kernel(marked), numbers(24, 5, 70)
    for planes, rows, columns in ((16, 5, 70), (17, 3, 33), (23, 2, 64), (18, 1, 32), (3, 5, 70), (20, 5, 2)):
        out, expected = xp.ones(x.shape, dtype=xp.float32), np.ones_like(x)
        kernel.over((planes, rows, columns))(xp.asarray(x), out)
        expected[:planes, :rows, :columns] += np.diff(x, axis=0)[:planes, :rows, :columns] + planes
        expected[:, 1] = 1
        np.testing.assert_array_equal(out.to_numpy(), expected)


def mixed_draws(seed, count: int, out):
    i = accel.global_id(0)
    rng = accel.random.stream(seed, i)
    for _ in range(count):
        out[i] ^= rng.bits()


@pytest.mark.slow(on=("jax",))
@pytest.mark.parametrize("seed", [np.uint64(0xFEDCBA98_F6543210), -3])
def test_round_keys_from_the_host_give_the_same_words(backend, seed):
    out = xp.zeros(64, dtype=xp.uint32)
    assert "2654435769" not in cuda(mixed_draws, 64, seed, 6, out)
    assert "2654435769" in cuda(mixed_draws, 63, seed, 6, out)
    kernel = accel.kernel(mixed_draws)
    # The small launch works out its keys on the device, and so undoes all of the large one but the last thread's words.
    kernel.over(64)(seed, 6, out)
    assert out.to_numpy().all()
    kernel.over(63)(seed, 6, out)
    assert not out.to_numpy()[:63].any()
