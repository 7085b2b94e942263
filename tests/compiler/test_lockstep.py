"""The numpy backend drops finished threads from loops, and works through a grid in chunks."""

import tracemalloc

import numpy as np
import pytest

import accel
from accel import xp
from accel._compiler.lockstep import Interpreter

THREADS = 1000


@pytest.fixture(autouse=True)
def on_numpy():
    with accel.use("numpy"), accel.checked(False):
        yield


def uneven(count=THREADS, longest=300):
    """Most are tiny, and a few are huge, so that a loop is shortened several times over."""
    return np.minimum(np.random.default_rng(1).pareto(0.8, count), longest).astype(np.int32)


# Each of these runs both as plain Python and in a kernel.


def counted(i, n):
    total = before = i
    for k in range(i % 3, n):
        total = (total * 3 + k) % 1009
    return total * 1000 + before


def nested(i, n):
    total = 0
    for j in range(n % 7):
        k = 0
        while k < n:
            k += 1
            if (i + k) % 5 == 0:
                continue
            if k * j > 200:
                break
            total += j + k
        else:
            total += 1000
        if total % 11 == 3:
            break
    return total


def returning(i, n):
    for j in range(4):
        for k in range(n):
            if (i + j * k) % 97 == 96:
                return -k - 1000 * j
    return i


def swapping(i, n):
    a, b, seen = i, 1, False
    while n > 0:
        a, b, n = b, (a + b) % 10007, n - 1
        seen = seen or a % 50 == 0
    return a - b if seen else a + b


def in_a_rare_branch(i, n):
    if n > 10:
        # The same in every thread that comes here.
        step = 1
        for _ in range(5):
            step *= 2
            i += step
        return i * step
    return -1


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("plain", [counted, nested, returning, swapping, in_a_rare_branch])
def test_uneven_loops_give_what_python_gives(plain, checked):
    helper = accel.function(plain)

    @accel.kernel
    def apply(trips: accel.Array, out: accel.Array) -> None:
        i = accel.global_id(0)
        out[i] = helper(i, trips[i])

    trips, out = uneven(), xp.zeros(THREADS, dtype=xp.int32)
    with accel.checked(checked):
        apply.over(THREADS)(accel.asarray(trips), out)
    assert out.to_numpy().tolist() == [plain(i, n) for i, n in enumerate(trips.tolist())]


def test_a_thread_that_returns_in_a_loop_stays_gone():
    @accel.kernel
    def search(trips: accel.Array, out: accel.Array) -> None:
        i = accel.global_id(0)
        pair = accel.load(trips, i & ~1, 2)
        for k in range(trips[i]):
            if k == 20 + i % 50:
                out[i] = -pair[0] - pair[1]
                return
        out[i] = 1

    trips, out = uneven(), xp.zeros(THREADS, dtype=xp.int32)
    search.over(THREADS)(accel.asarray(trips), out)
    pairs = trips.reshape(-1, 2).sum(axis=1).repeat(2)
    np.testing.assert_array_equal(out.to_numpy(), np.where(trips > 20 + np.arange(THREADS) % 50, -pairs, 1))


def test_threads_keep_their_ids_and_their_private_and_shared_arrays():
    @accel.kernel
    def tally(trips: accel.Array, out: accel.Array) -> None:
        i = accel.global_id(0)
        mine, ours = accel.private(4, accel.int32), accel.shared(50, accel.int32)
        ours[accel.local_id(0)] = i
        for k in range(4):
            mine[k] = i
        accel.barrier()
        for k in range(trips[i]):
            mine[k % 4] += ours[k % 50] + accel.local_id(0) * accel.group_id(0)
        for k in range(4):
            out[i, k] = mine[k]

    trips, out = uneven(), xp.zeros((THREADS, 4), dtype=xp.int32)
    tally.over(THREADS, group=50)(accel.asarray(trips), out)
    expected = [
        [i + sum(i // 50 * 50 + k % 50 + i % 50 * (i // 50) for k in range(place, n, 4)) for place in range(4)]
        for i, n in enumerate(trips.tolist())
    ]
    assert out.to_numpy().tolist() == expected


def test_atomics_count_only_the_threads_that_are_left():
    @accel.kernel
    def queue(trips: accel.Array, counts: accel.Array, visits: accel.Array, owners: accel.Array) -> None:
        i = accel.global_id(0)
        for k in range(trips[i]):
            accel.atomic_add(visits, k, 1)
            owners[accel.atomic_add(counts, 0, 1)] = i

    trips = uneven()
    counts, visits, owners = (xp.zeros(int(size), dtype=xp.int32) for size in (1, trips.max(), trips.sum()))
    queue.over(THREADS)(accel.asarray(trips), counts, visits, owners)
    assert int(counts) == trips.sum()
    assert visits.to_numpy().tolist() == [(trips > k).sum() for k in range(trips.max())]
    np.testing.assert_array_equal(np.bincount(owners.to_numpy(), minlength=THREADS), trips)


def test_a_loop_with_collectives_keeps_its_subgroups_whole():
    @accel.kernel
    def rotate(trips: accel.Array, out: accel.Array) -> None:
        i = value = accel.global_id(0)
        for _ in range(trips[accel.group_id(0)]):
            value = accel.shuffle(value, (accel.local_id(0) + 1) % 32)
            for _ in range(20 if value % 32 == 0 else 0):
                value += 32
        out[i] = value

    trips, out = uneven(32, longest=40), xp.zeros(1024, dtype=xp.int32)
    rotate.over(1024, group=32)(accel.asarray(trips), out)
    start = np.arange(1024).reshape(32, 32)
    expected = [np.roll(row + 640 * n * (row % 32 == 0), -n) for row, n in zip(start, trips, strict=True)]
    np.testing.assert_array_equal(out.to_numpy().reshape(32, 32), expected)


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize(("size", "pole", "message"), [(90, -1, r"\[90\] is out of range"), (200, 95, "by zero")])
def test_a_late_fault_names_its_thread(size, pole, message, checked):
    @accel.kernel
    def walk(trips: accel.Array, table: accel.Array, pole: int) -> None:
        y, x = accel.global_id()
        for k in range(trips[y, x]):
            trips[y, x] = table[k] // (k - pole)

    trips = uneven(300 * 200, longest=50).reshape(300, 200)
    trips[287, 123] = 100
    with accel.checked(checked), pytest.raises(accel.KernelFault, match=message) as caught:
        walk.over(trips.shape)(accel.asarray(trips), xp.ones(size, dtype=xp.int32), pole)
    assert caught.value.thread == (287, 123)


@accel.kernel
def churn(trips: accel.Array, out: accel.Array) -> None:
    i = accel.global_id(0)
    value = accel.uint32(i)
    for _ in range(trips[i]):
        value = value * 5 ^ 1
    out[i] = value


def test_the_work_follows_the_trips_that_are_made(monkeypatch):
    elements, evaluate = [], Interpreter.evaluate

    def counting(self, op, args, mask):
        result = evaluate(self, op, args, mask)
        if op.name == "xor":
            elements.append(np.size(result))
        return result

    monkeypatch.setattr(Interpreter, "evaluate", counting)
    trips = uneven(20_000, longest=1000)
    churn.over(len(trips))(accel.asarray(trips), xp.zeros(len(trips), dtype=xp.uint32))
    assert trips.sum() <= sum(elements) <= 3 * trips.sum() < len(trips) * trips.max() / 10


def test_memory_does_not_grow_with_the_grid():
    def peak(threads):
        trips, out = accel.asarray(uneven(threads, longest=8)), xp.zeros(threads, dtype=xp.uint32)
        churn.over(1)(trips, out)
        tracemalloc.start()
        try:
            churn.over(threads)(trips, out)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1 << 20) < 1.25 * peak(1 << 16)
