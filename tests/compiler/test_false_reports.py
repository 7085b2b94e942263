"""Sound kernels that look faulty, which checked mode must let pass."""

import math

import numpy as np
import pytest

import accel
from accel import Array, global_id, local_id

N = 64
X = (np.arange(N, dtype=np.int32) * 37 + 11) % 101
ZEROS = np.zeros(N, np.int32)
# More threads than numpy runs at once.
MANY = 1 << 17


@pytest.fixture
def checked_numpy():
    with accel.use("numpy"), accel.checked():
        yield


@pytest.mark.parametrize("value", [True, 7, math.nan])
def test_threads_may_all_store_one_value(checked_numpy, value):
    @accel.kernel
    def raise_flag(changed: Array):
        if global_id(0) % 3:
            changed[0] = value
        if global_id(0) % 5:
            changed[0] = value

    changed = accel.asarray(np.zeros(1, type(value)))
    raise_flag.over(MANY)(changed)
    np.testing.assert_array_equal(changed.to_numpy(), [value])


def test_atomic_loads_and_stores_do_not_race(checked_numpy):
    @accel.kernel
    def spread(marks: Array):
        i = global_id(0)
        if i == 0 or accel.atomic_load(marks, i - 1):
            accel.atomic_store(marks, i, 1)

    marks = accel.asarray(ZEROS)
    for _ in range(N):
        spread.over(N)(marks)
    assert marks.to_numpy().all()


def test_independent_subgroups_may_pass_different_numbers_of_barriers(checked_numpy):
    @accel.kernel(independent_subgroups=True)
    def rotate(x: Array):
        team, lane = divmod(local_id(0), 32)
        for _ in range(1 + 2 * team):
            value = x[team, (lane + 1) % 32]
            accel.subgroup_barrier()
            x[team, lane] = value
            accel.subgroup_barrier()

    x = accel.asarray(X.reshape(2, 32))
    rotate.over(N, group=N)(x)
    np.testing.assert_array_equal(x.to_numpy(), [np.roll(X[:32], -1), np.roll(X[32:], -3)])


def test_interleaved_views_of_one_array_do_not_race(checked_numpy):
    @accel.kernel
    def add_mirrored(source: Array, target: Array):
        i = global_id(0)
        target[i] += source[len(source) - 1 - i]

    x = accel.asarray(X)
    add_mirrored.over(N // 2)(x[::2], x[1::2])
    np.testing.assert_array_equal(x.to_numpy()[1::2], X[1::2] + X[::2][::-1])


def test_a_negative_integer_may_meet_an_unsigned_one_where_wrapping_is_right(checked_numpy):
    @accel.kernel
    def mix(n: int, x: Array, out: Array):
        u = x[0]
        out[0] = (u + n, u - n, u * n, u & n, u | n, u ^ n, accel.uint32(n), n % 2**32)
        out[1] = (max(u, n), max(n, u), u if n < 0 else n, n if n > 0 else u, (n, n, u)[-n - 1], u > n, n < 0, u // -n)

    out = accel.asarray(np.zeros((2, 8), np.uint32))
    mix.over(1)(-3, accel.asarray(X.astype(np.uint32)), out)
    wrapped = [value % 2**32 for value in (8, 14, -33, 11 & -3, 11 | -3, 11 ^ -3, -3, -3)]
    assert out.to_numpy().tolist() == [wrapped, [11, 11, 11, 11, 11, 1, 1, 3]]


def test_a_lanes_mask_may_reach_the_sign_bit(checked_numpy):
    @accel.kernel
    def masks(out: Array):
        lane, everyone = local_id(0), accel.ballot(True)
        out[lane] = (everyone & ((1 << lane) - 1), 1 << lane if lane else everyone, everyone % (1 << lane))

    out = accel.asarray(np.zeros((32, 3), np.uint32))
    masks.over(32, group=32)(out)
    assert out.to_numpy().tolist() == [[2**k - 1, 2**k if k else 2**32 - 1, 2**k - 1] for k in range(32)]


def test_built_in_functions_take_negative_integers_beside_unsigned_ones(checked_numpy):
    @accel.kernel
    def mix(n: int, x: Array, out: Array):
        rng = accel.random.stream(n, n, n)
        out[0] = (math.gcd(x[0], n), math.gcd(n, x[0]), math.lcm(x[0], n), rng.integers(n, n + 1))

    out = accel.asarray(np.zeros((1, 4), np.int64))
    mix.over(1)(-6, accel.asarray(np.uint32([9])), out)
    assert out.to_numpy().tolist() == [[3, 3, 18, -6]]
