"""Shuffles, ballots and reductions among each 32 consecutive threads."""

import numpy as np
import pytest

import accel


@accel.kernel
def shuffles(sources, targets, lanes):
    i = accel.global_id(0)
    moved = accel.shuffle(tuple(x[i] for x in sources), lanes[i])
    for out, value in zip(targets, moved, strict=True):
        out[i] = value


@pytest.mark.accel_requires("float64")
def test_shuffle_moves_every_dtype_and_counts_lanes_modulo_32(backend):
    rng = np.random.default_rng(1)
    lanes, bits = rng.integers(-70, 70, 128, np.int32), rng.integers(-(2**63), 2**63, 128)
    hosts = [bits > 0, *(bits.astype(dtype) for dtype in (np.int8, np.uint32, np.int64, np.float32, np.float64))]
    outs = tuple(accel.asarray(np.zeros_like(host)) for host in hosts)
    shuffles.over(128, group=64)(tuple(map(accel.asarray, hosts)), outs, accel.asarray(lanes))
    for host, out in zip(hosts, outs, strict=True):
        np.testing.assert_array_equal(out.to_numpy(), host[np.arange(128) // 32 * 32 + lanes % 32])


@accel.kernel
def votes(flags, out):
    place = accel.global_id()
    out[place] = accel.ballot(flags[place]), accel.subgroup_any(flags[place]), accel.subgroup_all(flags[place])


def test_votes_count_threads_along_the_last_axis_first(backend):
    flags = np.random.default_rng(2).random((4, 32)) < np.array([[0.5], [0], [1], [0.1]])
    out = accel.asarray(np.zeros((16, 8, 3), np.int64))
    votes.over((16, 8), group=(8, 8))(accel.asarray(flags.reshape(16, 8)), out)
    expected = np.stack([flags @ 2 ** np.arange(32), flags.any(axis=1), flags.all(axis=1)], axis=1)
    np.testing.assert_array_equal(out.to_numpy().reshape(128, 3), expected.repeat(32, axis=0))


@accel.kernel
def reductions(x, out):
    i = accel.global_id(0)
    out[i] = accel.subgroup_sum(x[i]), accel.subgroup_min(x[i]), accel.subgroup_max(x[i])


@pytest.mark.parametrize("dtype", [np.int32, np.uint64, np.float32])
def test_reductions_reach_every_lane_and_add_floats_in_one_order(backend, dtype):
    x = np.random.default_rng(3).integers(-(2**40), 2**40, (4, 32)).astype(dtype)
    out = accel.asarray(np.zeros((128, 3), dtype))
    reductions.over(128, group=64)(accel.asarray(x.ravel()), out)
    total = x
    for half in (16, 8, 4, 2, 1):
        total = total[:, :half] + total[:, half:]
    expected = np.stack([total[:, 0], x.min(axis=1), x.max(axis=1)], axis=1)
    np.testing.assert_array_equal(out.to_numpy(), expected.repeat(32, axis=0))


@accel.kernel(independent_subgroups=True)
def rotate_apart(out):
    i, me = accel.global_id(0), accel.local_id(0)
    cells = accel.shared(accel.group_size(0), accel.int32)
    if i // 32 == 2:
        return
    value = i
    for _ in range(i // 32):
        cells[me] = accel.shuffle(value, me + 1)
        accel.subgroup_barrier()
        value = cells[me // 32 * 32 + (me + 1) % 32]
        accel.subgroup_barrier()
    out[i] = value


@pytest.mark.parametrize("group", [32, 128])
def test_independent_subgroups_take_their_own_paths(backend, group):
    group = min(group, backend.device.max_group_size)
    out = accel.asarray(np.zeros(128, np.int32))
    if group > 32 and not backend.device.supports("independent_subgroups"):
        with pytest.raises(accel.LaunchError, match="only in groups of 32"):
            rotate_apart.over(128, group=group)(out)
    else:
        rotate_apart.over(128, group=group)(out)
        expected = [np.roll(np.arange(32) + 32 * k, -2 * k) * (k != 2) for k in range(4)]
        np.testing.assert_array_equal(out.to_numpy().reshape(4, 32), expected)
