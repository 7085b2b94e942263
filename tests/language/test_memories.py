"""Shared and private arrays, rows, and moving adjacent elements."""

import numpy as np
import pytest

import accel


def zeros(shape, dtype=np.int32):
    return accel.asarray(np.zeros(shape, dtype))


@accel.kernel
def transpose(x, out):
    size = accel.group_size(0)
    tile = accel.shared((size, size + 1), x.dtype)
    (i, j), (row, column) = accel.local_id(), accel.group_id()
    tile[i][j] = x[accel.global_id()]
    accel.barrier()
    out[column * size + i, row * size + j] = tile[j, i]


def test_each_group_has_its_own_shared_tile(backend):
    x, out = np.arange(16 * 24, dtype=np.int16).reshape(16, 24), zeros((24, 16), np.int16)
    transpose.over(x.shape, group=(8, 8))(accel.asarray(x), out)
    np.testing.assert_array_equal(out.to_numpy(), x.T)


def test_working_together_needs_a_group_and_whole_groups(backend):
    x, out = zeros((16, 24), np.int16), zeros((24, 16), np.int16)
    with pytest.raises(accel.LaunchError, match="group="):
        transpose.over((16, 32))(x, out)
    with pytest.raises(accel.LaunchError, match="multiple"):
        transpose.over((15, 24), group=(8, 8))(x, out)


@accel.function
def scan(cells, me):
    distance = 1
    while distance < len(cells):
        other = cells[me - distance] if me >= distance else 0
        accel.barrier()
        cells[me] += other
        accel.barrier()
        distance *= 2


@accel.kernel
def repeated_scans(x, out):
    me, group = accel.local_id(0), accel.group_id(0)
    if group == 2:
        return
    cells = accel.shared(accel.group_size(0), accel.int32)
    cells[me] = x[group, me]
    accel.barrier()
    for _ in range(group):
        scan(cells, me)
    x[group, me] = cells[me]
    accel.barrier()
    out[group, me] = x[group, len(cells) - 1 - me]


def test_barriers_in_loops_whose_length_differs_between_groups(backend):
    x, out = np.arange(4 * 48, dtype=np.int32).reshape(4, 48) % 7, zeros((4, 48))
    repeated_scans.over(groups=4, group=48)(accel.asarray(x), out)
    expected = [x[0], x[1].cumsum(), 0 * x[2], x[3].cumsum().cumsum().cumsum()]
    np.testing.assert_array_equal(out.to_numpy()[:, ::-1], expected)


@accel.function
def insert(row, length, value):
    while length > 0 and row[length - 1] > value:
        row[length] = row[length - 1]
        length -= 1
    row[length] = value


@accel.kernel
def sort_rows(x, out, ends):
    i = accel.global_id(0)
    kept, parity = accel.private((2, 6), x.dtype), accel.private(2, accel.int32)
    parity[0] = parity[-1] = 0
    for k in range(x.shape[1]):
        insert(kept[i % 2], k, x[i][k])
        if x[i, k] % 2:
            parity[1] += 1
        else:
            parity[0] += 1
    for k, value in enumerate(kept[i % 2]):
        out[i, k] = value
    row = x[i] if i % 2 else x[0]
    ends[i] = x[i, -1], x[-1][-2], kept[i % 2, -1], (4, 5, 6)[-1], row[0], x.size, *parity


def test_private_arrays_rows_and_negative_literal_indices(backend):
    x = np.random.default_rng(0).integers(0, 99, (300, 6), np.int32)
    out, ends = zeros(x.shape), zeros((300, 8))
    sort_rows.over(300)(accel.asarray(x), out, ends)
    np.testing.assert_array_equal(out.to_numpy(), np.sort(x))
    expected = [
        [row[-1], x[-1, -2], row.max(), 6, x[i * (i % 2), 0], x.size, sum(row % 2 == 0), sum(row % 2)]
        for i, row in enumerate(x)
    ]
    np.testing.assert_array_equal(ends.to_numpy(), expected)


@accel.kernel
def reverse_runs(sources, targets):
    i = accel.global_id(0)
    for x, out in zip(sources, targets, strict=True):
        staged = accel.shared((3, 4), x.dtype)
        accel.store(staged, (i, 0), accel.load(x, (i, 0), 4))
        accel.store(out, (i, 0), accel.load(staged[i], 0, 4)[::-1])
        accel.store(out[i], 4, accel.load(x[i], 4, 2)[::-1])
        accel.store(out, (i, 6), accel.load(x, (i, 6), 3)[::-1])


@pytest.mark.parametrize(("length", "start", "step"), [(12, 0, 1), (9, 0, 1), (12, 1, 1), (12, 0, 2)])
def test_load_and_store_on_aligned_odd_misaligned_and_strided_rows(backend, length, start, step):
    def view(flat, xp=np):
        return xp.reshape(flat[start : start + 3 * length * step], (3, length * step), copy=False)[:, ::step]

    hosts = [np.arange(80).astype(dtype) for dtype in (np.uint8, np.int16, np.float32, np.int64)]
    outs = [zeros(80, host.dtype) for host in hosts]
    sources, targets = (tuple(view(flat, accel.xp) for flat in flats) for flats in (map(accel.asarray, hosts), outs))
    reverse_runs.over(3, group=3)(sources, targets)
    for host, out in zip(hosts, outs, strict=True):
        expected = np.zeros_like(host)
        view(expected)[:, :9] = view(host)[:, [3, 2, 1, 0, 5, 4, 8, 7, 6]]
        np.testing.assert_array_equal(out.to_numpy(), expected)


@accel.kernel
def private_across_barriers(picks, out):
    i = accel.global_id(0)
    place = picks[1, i] % 4
    own = accel.private(4, accel.int32)
    own[0], own[1], own[2], own[3] = picks[2, i], picks[2, i], picks[2, i], picks[3, i]
    own[picks[0, i] & 3] = 9
    own[2] = picks[2, i] >= picks[3, i]
    tile = accel.shared(64, accel.int32)
    tile[accel.local_id(0)] = i
    accel.barrier()
    out[1, i] = tile[i]
    accel.barrier()
    out[0, i] = own[place]


def test_threads_keep_their_own_private_arrays_across_barriers(backend):
    picks, out = np.random.default_rng(0).integers(0, 4, (4, 64), np.int32), accel.xp.empty((2, 64), dtype=accel.int32)
    private_across_barriers.over(64, group=64)(accel.asarray(picks), out)
    own = np.where(picks[0] == np.arange(4)[:, None], 9, picks[[2, 2, 2, 3]])
    own[2] = picks[2] >= picks[3]
    assert out.to_numpy().tolist() == [own[picks[1], np.arange(64)].tolist(), list(range(64))]


@pytest.mark.parametrize("start", [0, 64])
def test_a_views_offset_is_added_to_the_whole_index(backend, start):
    @accel.function
    def lookups(x, i):
        return x[i & 3], x[i >> 1], x[i << 1], x[i ^ 1], x[i | 2], x[i % 4], x[i // 2], x[1 if i > 2 else 5]

    @accel.kernel
    def gather(x, out):
        out[accel.global_id(0)] = lookups(x, accel.global_id(0))

    values, out = np.arange(1000, dtype=np.int32), zeros((8, 8))
    gather.over(8)(accel.asarray(values)[start:], out)
    np.testing.assert_array_equal(out.to_numpy(), [lookups(values[start:], i) for i in range(8)])
