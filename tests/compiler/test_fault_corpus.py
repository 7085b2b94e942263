"""Faulty kernels that checked mode must catch on numpy, each with a corrected twin that it must let pass.

A kernel holds both: `bug` is a constant, so only one of the two is compiled. The comment `# fault` marks the line that
the report must point at, and `# other` the second line that it must show.
"""

import inspect
import math
import re
from typing import Any, NamedTuple

import numpy as np
import pytest

import accel
from accel import Array, Const, barrier, global_id, group_id, local_id, shared

N = 64
X = (np.arange(N, dtype=np.int32) * 37 + 11) % 101
ZEROS = np.zeros(N, np.int32)
# More threads than numpy runs at once.
MANY = 1 << 17


class Case(NamedTuple):
    kernel: Any
    message: str
    expected: Any
    x: Any
    grid: Any
    group: Any


CASES = {}


def case(message, expected, *, x=X, grid=N, group=N, **options):
    def register(python):
        CASES[python.__name__] = Case(accel.kernel(**options)(python), message, np.asarray(expected), x, grid, group)

    return register


def race(thread, verb, element, other, other_verb, why):
    return f"In thread ({thread}), there is a race: it {verb} {element}, which thread ({other}) {other_verb} {why}"


NO_BARRIER, OTHER_GROUP, NO_ORDER = "with no barrier between", "from another group", "in no fixed order"


# Races on shared memory


@case(race("0,", "reads", "tile[63]", "63,", "writes", NO_BARRIER), X[::-1])
def reversal_without_a_barrier(bug: Const[bool], x: Array, out: Array):
    t, tile = local_id(0), shared(N, x.dtype)
    tile[t] = x[t]  # other
    if not bug:
        barrier()
    out[t] = tile[N - 1 - t]  # fault


@case(
    race("0, 1", "reads", "tile[1, 0]", "1, 0", "writes", NO_BARRIER),
    X.reshape(8, 8).T,
    x=X.reshape(8, 8),
    grid=(8, 8),
    group=(4, 4),
)
def transpose_without_a_barrier(bug: Const[bool], x: Array, out: Array):
    (row, column), (down, across) = local_id(), group_id()
    tile = shared((4, 5), x.dtype)
    tile[row, column] = x[global_id()]  # other
    if not bug:
        barrier()
    out[4 * across + row, 4 * down + column] = tile[column, row]  # fault


@case(race("0,", "reads", "tile[16]", "16,", "writes", NO_BARRIER), [X.sum()])
def reduction_without_a_barrier_in_its_loop(bug: Const[bool], x: Array, out: Array):
    t, tile = local_id(0), shared(N, x.dtype)
    tile[t] = x[t]
    barrier()
    for level in range(6):
        if t < 32 >> level:
            tile[t] += tile[t + (32 >> level)]  # fault # other
        if not bug:
            barrier()
    if t == 0:
        out[0] = tile[0]


@case(race("1,", "writes", "tile[1]", "2,", "reads", NO_BARRIER), X.cumsum())
def scan_in_place(bug: Const[bool], x: Array, out: Array):
    t, tile = local_id(0), shared(N, x.dtype)
    tile[t] = x[t]
    for level in range(6):
        barrier()
        left = tile[t - (1 << level)] if t >= 1 << level else 0  # other
        if not bug:
            barrier()
        if t >= 1 << level:
            tile[t] += left  # fault
    out[t] = tile[t]


@case(race("1,", "writes", "tile[1]", "0,", "reads", NO_BARRIER), np.full(16, X.sum()), grid=16, group=16)
def tiles_without_a_barrier_at_the_end_of_the_loop(bug: Const[bool], x: Array, out: Array):
    t, tile, total = local_id(0), shared(16, x.dtype), 0
    for start in range(0, len(x), 16):
        tile[t] = x[start + t]  # fault
        barrier()
        for k in range(16):
            total += tile[k]  # other
        if not bug:
            barrier()
    out[t] = total


@case(race("0,", "writes", "leader[0]", "63,", "writes", NO_BARRIER), np.full(N, X[0]))
def every_thread_sets_the_leader(bug: Const[bool], x: Array, out: Array):
    t, leader = local_id(0), shared(1, x.dtype)
    if bug or t == 0:
        leader[0] = x[t]  # fault # other
    barrier()
    out[t] = leader[0]


@case(race("0,", "writes", "tile[63]", "63,", "writes", NO_BARRIER), X[::-1])
def clearing_overtakes_filling(bug: Const[bool], x: Array, out: Array):
    t, tile = local_id(0), shared(N, x.dtype)
    tile[t] = 0  # other
    if not bug:
        barrier()
    tile[N - 1 - t] = x[t]  # fault
    barrier()
    out[t] = tile[t]


@case(race("0,", "atomically updates", "bins[3]", "3,", "writes", NO_BARRIER), np.bincount(X % 8))
def histogram_counts_before_it_is_cleared(bug: Const[bool], x: Array, out: Array):
    t, bins = local_id(0), shared(8, accel.int32)
    if t < 8:
        bins[t] = 0  # other
    if not bug:
        barrier()
    accel.atomic_add(bins, x[t] % 8, 1)  # fault
    barrier()
    if t < 8:
        out[t] = bins[t]


@case(race("0,", "reads", "count[0]", "63,", "atomically updates", NO_BARRIER), [X.sum()])
def total_is_read_before_all_have_added(bug: Const[bool], x: Array, out: Array):
    t, count = local_id(0), shared(1, accel.int32)
    count[0] = 0
    barrier()
    accel.atomic_add(count, 0, x[t])  # other
    if not bug:
        barrier()
    if t == 0:
        out[0] = count[0]  # fault


@case(race("0,", "reads", "tile[32]", "32,", "writes", NO_BARRIER), np.roll(X, 32))
def subgroup_barrier_between_two_subgroups(bug: Const[bool], x: Array, out: Array):
    t, tile = local_id(0), shared(N, x.dtype)
    tile[t] = x[t]  # other
    accel.subgroup_barrier() if bug else barrier()
    out[t] = tile[t ^ 32]  # fault


@case(race("0,", "reads", "tile[1]", "1,", "writes", NO_BARRIER), X[np.arange(N) ^ 1])
def a_ballot_orders_no_memory(bug: Const[bool], x: Array, out: Array):
    t, tile = local_id(0), shared(N, x.dtype)
    tile[t] = x[t]  # other
    accel.ballot(True) if bug else accel.subgroup_barrier()
    out[t] = tile[t ^ 1]  # fault


@case(race("63,", "writes", "value[0]", "0,", "reads", NO_BARRIER), np.full(N, X[0] + X[1]))
def the_last_reader_reuses_a_broadcast(bug: Const[bool], x: Array, out: Array):
    t, value = local_id(0), shared(1, x.dtype)
    value[0] = x[0]
    barrier()
    first = value[0]  # other
    if not bug:
        barrier()
    if t == N - 1:
        value[0] = x[1]  # fault
    barrier()
    out[t] = first + value[0]


@accel.function
def rotated(tile, value, bug):
    t = local_id(0)
    tile[t] = value  # fault
    barrier()
    result = tile[(t + 1) % N]  # other
    if not bug:
        barrier()
    return result


@case(race("0,", "writes", "tile[0]", "63,", "reads", NO_BARRIER), np.roll(X, -2))
def a_helper_reuses_its_tile(bug: Const[bool], x: Array, out: Array):
    t, tile = local_id(0), shared(N, x.dtype)
    out[t] = rotated(tile, rotated(tile, x[t], bug), bug)


# Races on global memory


@case(race("1,", "writes", "out[0]", "0,", "reads", NO_ORDER), [X.sum()], group=None)
def sum_without_atomics(bug: Const[bool], x: Array, out: Array):
    if bug:
        out[0] += x[global_id(0)]  # fault # other
    else:
        accel.atomic_add(out, 0, x[global_id(0)])


@case(race("0,", "writes", "out[0]", "1,", "writes", NO_ORDER), X[::2], group=None)
def downsampling_writes_twice(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    if bug or i % 2 == 0:
        out[i // 2] = x[i]  # fault # other


@case(race("0,", "reads", "out[1]", "1,", "writes", NO_ORDER), X + np.roll(X, -1), group=None)
def stencil_in_place(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    out[i] = x[i]  # other
    out[i] += (out if bug else x)[(i + 1) % N]  # fault


@case(race("15,", "writes", "out[60]", "14,", "writes", NO_ORDER), np.arange(N) // 4, grid=16, group=None)
def chunks_overlap_by_one(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    for k in reversed(range(4 * i, min(4 * i + 4 + bug, N))):
        out[k] = i  # fault # other


@case(race("0,", "writes", "out[0]", "63,", "atomically updates", NO_ORDER), [X.sum() + 5], group=None)
def a_plain_store_among_atomics(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    accel.atomic_add(out, 0, x[i])  # other
    if i == 0 and bug:
        out[0] = 5  # fault
    elif i == 0:
        accel.atomic_add(out, 0, 5)


@case(race("1,", "atomically updates", "out[0]", "0,", "reads", NO_ORDER), [X.max()], group=None)
def a_plain_peek_before_an_atomic(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    if x[i] > (out[0] if bug else accel.atomic_load(out, 0)):  # other
        accel.atomic_max(out, 0, x[i])  # fault


@case(race("0,", "reads", "out[0, 63]", "63,", "writes", NO_BARRIER), [X, X[::-1]])
def global_scratch_without_a_barrier(bug: Const[bool], x: Array, out: Array):
    t = local_id(0)
    barrier()
    out[0, t] = x[t]  # other
    if not bug:
        barrier()
    out[1, t] = out[0, N - 1 - t]  # fault


@case(race("0,", "reads", "out[0, 32]", "32,", "writes", OTHER_GROUP), [X, np.roll(X, 32)], group=32)
def a_barrier_does_not_span_the_grid(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    out[0, i] = x[i]  # other
    barrier()
    out[1, i] = out[0, i ^ 32] if bug else x[i ^ 32]  # fault


@case(race("0,", "writes", "out[0]", "32,", "writes", OTHER_GROUP), X.reshape(2, 32).sum(axis=1), group=32)
def every_group_writes_the_first_result(bug: Const[bool], x: Array, out: Array):
    total = accel.subgroup_sum(x[global_id(0)])
    if local_id(0) == 0:
        out[0 if bug else group_id(0)] = total  # fault # other


@case(race(f"{MANY - 1},", "writes", "out[0]", "0,", "writes", NO_ORDER), np.arange(MANY), grid=MANY, group=None)
def the_last_thread_wraps_round_to_the_first(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    out[i % (MANY - bug)] = i  # fault # other


@case(race(f"{MANY - N},", "reads", "out[0]", "0,", "writes", OTHER_GROUP), [X[0], X[0]], grid=MANY)
def the_last_group_reads_what_the_first_wrote(bug: Const[bool], x: Array, out: Array):
    if global_id(0) == 0:
        out[0] = x[0]  # other
    barrier()
    if global_id(0) == MANY - N:
        out[1] = out[0] if bug else x[0]  # fault


@case(race(f"{MANY - 1},", "writes", "out[0]", "0,", "reads", NO_ORDER), [7, 1], grid=MANY, group=None)
def the_last_thread_overwrites_what_the_first_read(bug: Const[bool], x: Array, out: Array):
    if global_id(0) == 0:
        out[1] = out[0 if bug else 1] + 1  # other
    if global_id(0) == MANY - 1:
        out[0] = 7  # fault


# Barriers, shuffles and ballots that some threads miss


@case("In thread (0,), this barrier is reached, but not by thread (50,)", X[:50])
def early_return_before_a_barrier(bug: Const[bool], x: Array, out: Array):
    t, tile = local_id(0), shared(N, x.dtype)
    if bug and t >= len(out):  # other
        return
    tile[t] = x[t]
    barrier()  # fault
    if t < len(out):
        out[t] = tile[t]


@case("In thread (0,), this barrier is reached, but not by thread (32,)", X)
def a_barrier_on_each_side_of_a_branch(bug: Const[bool], x: Array, out: Array):
    t = local_id(0)
    if (t if bug else group_id(0)) < 32:  # other
        barrier()  # fault
    else:
        barrier()
    out[t] = x[t]


@case("In thread (0,), this barrier is reached, but not by thread (36,)", np.arange(100))
def a_strided_loop_with_a_ragged_end(bug: Const[bool], x: Array, out: Array):
    t = local_id(0)
    for start in range(t if bug else 0, len(out), N):  # other
        k = start if bug else start + t
        if k < len(out):
            out[k] = k
        barrier()  # fault


@case("In thread (1,), this ballot is reached, but not by thread (0,)", np.arange(N) % 4)
def a_while_loop_that_votes(bug: Const[bool], x: Array, out: Array):
    t, trips = local_id(0), 0
    while trips < (t % 4 if bug else 3):  # other
        out[t] += accel.ballot(trips < t % 4) >> t % 32 & 1  # fault
        trips += 1


@case("In thread (0,), this shuffle is reached, but not by thread (16,)", X[16:32], grid=32, group=32)
def only_the_receivers_shuffle(bug: Const[bool], x: Array, out: Array):
    t, value = local_id(0), 0
    if not bug or t < 16:  # other
        value = accel.shuffle(x[t], t + 16)  # fault
    if t < 16:
        out[t] = value


@case("not by thread (32,), although all 64 threads of the group", [X[:32].sum()])
def one_subgroup_finishes_a_reduction(bug: Const[bool], x: Array, out: Array):
    t = local_id(0)
    if bug and t >= 32:  # other
        return
    total = accel.subgroup_sum(x[t])  # fault
    if t == 0:
        out[0] = total


@case("not by thread (48,), although all 32 threads of the subgroup", np.full(32, X[0]), independent_subgroups=True)
def an_independent_subgroup_is_split(bug: Const[bool], x: Array, out: Array):
    t = local_id(0)
    if t < (48 if bug else 32):  # other
        out[t % 32] = accel.shuffle(x[t], 0)  # fault


# Memory that was never written


@case("In thread (0,), bins[3] is read, but was never written", np.bincount(X % 8))
def histogram_is_never_cleared(bug: Const[bool], x: Array, out: Array):
    t, bins = local_id(0), shared(8, accel.int32)
    if not bug:
        bins[t % 8] = 0
    barrier()
    accel.atomic_add(bins, x[t] % 8, 1)  # fault
    barrier()
    out[t % 8] = bins[t % 8]


@case("In thread (63,), tile[64] is read, but was never written", np.diff(X, append=0))
def the_halo_is_not_loaded(bug: Const[bool], x: Array, out: Array):
    t, tile = local_id(0), shared(N + 1, x.dtype)
    tile[t] = x[t]
    if t == 0 and not bug:
        tile[N] = 0
    barrier()
    out[t] = tile[t + 1] - tile[t]  # fault


@case("In thread (32,), scale[0] is read, but was never written", X * X[0], group=32)
def only_the_first_group_fills_its_tile(bug: Const[bool], x: Array, out: Array):
    i, scale = global_id(0), shared(1, x.dtype)
    if (i if bug else local_id(0)) == 0:
        scale[0] = x[0]
    barrier()
    out[i] = x[i] * scale[0]  # fault


@case("In thread (0,), sums[0] is read, but was never written: private", X + 2, group=None)
def private_sums_start_unset(bug: Const[bool], x: Array, out: Array):
    i, sums = global_id(0), accel.private(2, x.dtype)
    if not bug:
        sums[0] = sums[1] = 0
    for k in accel.unroll(range(2)):
        sums[k] += x[i] * k + 1  # fault
    out[i] = sums[0] + sums[1]


@case("In thread (0,), stack[1] is read, but was never written: private", np.arange(N) % 3, group=None)
def a_stack_is_read_above_its_top(bug: Const[bool], x: Array, out: Array):
    i, stack, top = global_id(0), accel.private(4, accel.int32), 0
    while top <= i % 3:
        stack[top] = top
        top += 1
    out[i] = stack[top if bug else top - 1]  # fault


# Numbers


@case(f"In thread (10,), 10 * {10**18} overflows 64 bits", [i * 10**18 % 1024 for i in range(N)], group=None)
def a_product_overflows(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    out[i] = i * 10**18 % (1000 if bug else 1024)  # fault


@case(f"In thread (0,), {2**62} + {2**62} overflows 64 bits", np.arange(N) + 2**62, group=None)
def a_midpoint_overflows(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    low, high = 2**62, 2**62 + 2 * i
    out[i] = (low + high) // 2 if bug else low + (high - low) // 2  # fault


@case("In thread (8,), 8 << 60 overflows 64 bits", np.arange(N, dtype=np.int64) << 60, group=None)
def a_packed_key_overflows(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    out[i] = (i if bug else accel.int64(i)) << 60  # fault


WORDS, OFFSETS = X.astype(np.uint32), np.arange(N) - 100


@case("In thread (0,), the integer -100 does not fit uint32", X // OFFSETS, x=WORDS)
def unsigned_over_negative(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    out[i] = (x[i] if bug else int(x[i])) // (i - 100)  # fault


@case("In thread (0,), the integer -1 does not fit uint32", (np.arange(N) - 1) % X[0], x=WORDS)
def the_left_neighbour_modulo_an_unsigned_size(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    out[i] = (i - 1) % (x[0] if bug else int(x[0]))  # fault


@case("In thread (0,), the integer -100 does not fit uint32", OFFSETS, x=WORDS)
def the_least_of_unsigned_and_negative(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    out[i] = min(x[i] if bug else int(x[i]), i - 100)  # fault


@case("In thread (9,), the integer -9 does not fit uint32", np.r_[X[:9], -np.arange(9, N)], x=WORDS)
def a_negative_mark_beside_unsigned_values(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    value, mark = x[i] if bug else int(x[i]), -i
    out[i] = value if i < 9 else mark  # fault


@case("In thread (0,), the integer -100 does not fit uint32", np.where(X > 50, X, OFFSETS), x=WORDS)
def a_variable_holds_both(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    best = i - 100
    if x[i] > 50:  # fault
        best = x[i] if bug else int(x[i])
    out[i] = best


@case("In thread (2,), a NaN is stored in out[2]", [1.0, -1.0, 0.0], x=np.array([3.0, -2.0, 0.0]), grid=3, group=None)
def normalising_a_zero(bug: Const[bool], x: Array, out: Array):
    i = global_id(0)
    out[i] = x[i] / abs(x[i]) if bug or x[i] else 0  # fault


@case("In thread (1,), a NaN is stored in out[0]", [2.0], x=np.array([4.0, -1e-17]), grid=2, group=None)
def the_root_of_a_rounded_variance(bug: Const[bool], x: Array, out: Array):
    variance = x[global_id(0)]
    accel.atomic_add(out, 0, math.sqrt(variance if bug else max(variance, 0)))  # fault


def run(case, bug):
    out = accel.asarray(np.zeros_like(case.expected), backend="numpy")
    with accel.checked(nan=True):
        case.kernel.over(case.grid, group=case.group)(bug, accel.asarray(case.x, backend="numpy"), out)
    return out.to_numpy()


def marked_lines(case, mark):
    python = case.kernel.__wrapped__
    lines, first = inspect.getsourcelines(rotated.__wrapped__ if "rotated" in python.__code__.co_names else python)
    return [number for number, text in enumerate(lines, first) if f"# {mark}" in text]


@pytest.mark.parametrize("name", CASES)
def test_a_faulty_kernel_is_caught_at_its_line(name):
    case = CASES[name]
    with pytest.raises(accel.KernelFault, match=re.escape(case.message)) as caught:
        run(case, True)
    assert (caught.value.kernel, [caught.value.line]) == (name, marked_lines(case, "fault"))
    shown = re.findall(r"\.py:(\d+), in ", str(caught.value).partition("In thread")[2])
    assert [int(line) for line in shown[-1:]] == marked_lines(case, "other")


@pytest.mark.parametrize("name", CASES)
def test_its_twin_is_not_reported_and_is_right(name):
    np.testing.assert_array_equal(run(CASES[name], False), CASES[name].expected)
