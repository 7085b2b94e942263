"""Atomics under contention. No test here depends on the order in which threads take their turns."""

import operator
from collections import Counter

import numpy as np
import pytest

import accel

THREADS, GROUP, BINS = 128, 64, 3
ON_FLOATS = {accel.atomic_add: operator.add, accel.atomic_min: min, accel.atomic_max: max}
ON_FLOATS[accel.atomic_exchange] = lambda old, new: new
BITWISE = {accel.atomic_and: operator.and_, accel.atomic_or: operator.or_, accel.atomic_xor: operator.xor}
DTYPES = [
    np.int32,
    np.uint32,
    np.float32,
    *(pytest.param(dtype, marks=pytest.mark.accel_requires("int64_atomics")) for dtype in (np.int64, np.uint64)),
    pytest.param(np.float64, marks=pytest.mark.accel_requires("int64_atomics", "float64")),
]


@accel.function
def contend(atomics, cells, value, old):
    """Row 0 of the cells has its results used, and row 1 has not. Every fifth thread stays out."""
    me = accel.local_id(0)
    if me % 5:
        for k, atomic in enumerate(atomics):
            old[k] = atomic(cells, (0, k, me % BINS), value)
            atomic(cells[1, k], me % BINS, value)


@accel.kernel
def in_both_spaces(atomics: accel.Const[tuple], values, cells, olds):
    i, me, group = accel.global_id(0), accel.local_id(0), accel.group_id(0)
    local = accel.shared((2, len(atomics), BINS), values.dtype)
    row, k, slot = me // BINS // len(atomics), me // BINS % len(atomics), me % BINS
    if row < 2:
        local[row, k, slot] = cells[1, group, row, k, slot]
    accel.barrier()
    contend(atomics, cells[0, 0], values[i], olds[0, i])
    contend(atomics, local, values[i], olds[1, i])
    accel.barrier()
    if row < 2:
        cells[1, group, row, k, slot] = local[row, k, slot]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_atomic_on_global_and_shared_arrays(backend, dtype):
    is_float, rng = np.dtype(dtype).kind == "f", np.random.default_rng(4)
    meanings = ON_FLOATS if is_float else ON_FLOATS | BITWISE
    # Whole floats, whose sums are exact in any order.
    values = rng.integers(*((-999, 999) if is_float else (-(2**63), 2**63)), THREADS).astype(dtype)
    start = dtype(77)
    cells = accel.asarray(np.full((2, THREADS // GROUP, 2, len(meanings), BINS), start))
    olds = accel.asarray(np.zeros((2, THREADS, len(meanings)), dtype))
    in_both_spaces.over(THREADS, group=GROUP)(tuple(meanings), accel.asarray(values), cells, olds)
    cells, olds = cells.to_numpy(), olds.to_numpy()
    for (space, group), threads in {
        (0, 0): range(THREADS),
        (1, 0): range(GROUP),
        (1, 1): range(GROUP, THREADS),
    }.items():
        for slot in range(BINS):
            rivals = [i for i in threads if i % GROUP % 5 and i % GROUP % BINS == slot]
            for k, (atomic, meaning) in enumerate(meanings.items()):
                used, unused = cells[space, group, :, k, slot]
                found, total = olds[space, rivals, k], start
                with np.errstate(over="ignore"):
                    left = list(map(meaning, found, values[rivals]))
                    for value in values[rivals]:
                        total = meaning(total, value)
                # Each value that was left in the element was found by one later thread, or is there still.
                assert Counter([start, *left]) == Counter([*found, used]), atomic.__name__
                if atomic is accel.atomic_exchange:
                    assert unused in values[rivals]
                else:
                    assert used == unused == total, atomic.__name__


@accel.function
def claim_and_count(cells, old):
    me = accel.local_id(0)
    old[0] = accel.atomic_compare_exchange(cells, 0, 0, me + 1)
    old[1] = accel.atomic_compare_exchange(cells, 1, 9, me + 1)
    accel.atomic_compare_exchange(cells, 2, 0, 5)
    guess = cells.dtype.type(0)
    while (seen := accel.atomic_compare_exchange(cells, 3, guess, guess + me)) != guess:
        guess = seen


@accel.kernel
def compare_exchange(cells, olds):
    me = accel.local_id(0)
    local = accel.shared(4, cells.dtype)
    if me < 4:
        local[me] = 0
    accel.barrier()
    claim_and_count(cells[0], olds[0, me])
    claim_and_count(local, olds[1, me])
    accel.barrier()
    if me < 4:
        cells[1, me] = local[me]


@pytest.mark.parametrize(
    "dtype", [np.uint32, pytest.param(np.int64, marks=pytest.mark.accel_requires("int64_atomics"))]
)
def test_compare_exchange_has_one_winner(backend, dtype):
    cells, olds = accel.asarray(np.zeros((2, 4), dtype)), accel.asarray(np.ones((2, GROUP, 2), dtype))
    compare_exchange.over(GROUP, group=GROUP)(cells, olds)
    for (winner, *rest), old in zip(cells.to_numpy().tolist(), olds.to_numpy(), strict=True):
        assert rest == [0, 5, sum(range(GROUP))]
        assert old.tolist() == [[0 if me + 1 == winner else winner, 0] for me in range(GROUP)]


@accel.kernel
def publish(arrays, seen):
    i = accel.global_id(0)
    for k, cells in enumerate(arrays):
        accel.atomic_store(cells, i % 2, cells.dtype.type(1))
        seen[i, k] = accel.atomic_load(cells, i % 2), accel.atomic_load(cells, 2)


def test_atomic_load_and_store_take_any_narrow_dtype(backend):
    arrays = tuple(accel.asarray(np.zeros(3, dtype)) for dtype in (bool, np.int8, np.uint16, np.int32, np.float32))
    seen = accel.asarray(np.full((100, 5, 2), 9, np.float32))
    publish.over(100)(arrays, seen)
    assert (seen.to_numpy() == [1, 0]).all()
    assert [cells.to_numpy().tolist() for cells in arrays] == [[1, 1, 0]] * 5


@pytest.mark.accel_requires("int64_atomics")
def test_atomic_and_in_both_arms_of_a_branch_in_a_loop(backend):
    @accel.kernel
    def clear(words, flags, seen):
        i = accel.global_id(0)
        for k in range(3):
            seen[k, i] = accel.atomic_and(words, i, 0xF0F) if flags[i] else accel.atomic_and(words, i, 1 << 24)

    words, seen = accel.asarray(np.full(2, 2**40 - 1, np.uint64)), accel.asarray(np.zeros((3, 2), np.uint64))
    clear.over(2)(words, accel.asarray([True, False]), seen)
    assert seen.to_numpy().tolist() == [[2**40 - 1] * 2, [0xF0F, 1 << 24], [0xF0F, 1 << 24]]
