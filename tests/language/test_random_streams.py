"""Philox and the streams on top of it. Their bits are promised for every backend and every release."""

import itertools
import math

import numpy as np
import pytest

import accel

SEED = 0x0123456789ABCDEF
FLOATS = [np.float32, pytest.param(np.float64, marks=pytest.mark.accel_requires("float64"))]
# From kat_vectors of Random123: the counter, the key and the result.
KNOWN_ANSWERS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]


def philox(counter, key):
    for _ in range(10):
        high0, low0 = divmod(0xD2511F53 * counter[0], 2**32)
        high1, low1 = divmod(0xCD9E8D57 * counter[2], 2**32)
        counter = [high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0]
        key = (key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32
    return counter


def words(seed, id, step=0):
    for block in itertools.count():
        yield from philox((block, step, id % 2**32, id >> 32), (seed % 2**32, seed >> 32))


@accel.kernel
def blocks(inputs, out):
    i = accel.global_id(0)
    out[i] = accel.philox(accel.load(inputs[i], 0, 4), (inputs[i, 4], inputs[i, 5]))


def test_philox_gives_its_known_answers(backend):
    rows = [[int(word, 16) for word in line.split()] for line in KNOWN_ANSWERS]
    out = accel.asarray(np.zeros((3, 4), np.uint32))
    blocks.over(3)(accel.asarray(np.array(rows, np.uint32)), out)
    assert out.to_numpy().tolist() == [row[6:] for row in rows] == [philox(row[:4], row[4:6]) for row in rows]


@accel.function
def draw_until_even(rng):
    while True:
        word = rng.bits()
        if word % 2 == 0:
            return word


@accel.function
def wander(rng, i):
    first = rng.bits() if i % 2 else 0
    mixed = 0
    for _ in range(i % 7):
        mixed ^= draw_until_even(rng)
    return first, mixed, rng.bits()


@accel.kernel
def draw(seed: accel.uint64, step: int, ids, out):
    i = 0
    for place, extent in zip(accel.global_id(), accel.grid_size(), strict=True):
        i = i * extent + place
    out[i] = wander(accel.random.stream(seed, ids[i], step), i)


class HostStream:
    def __init__(self, *place):
        self.bits = words(*place).__next__


@pytest.mark.parametrize(("grid", "group"), [(60, None), ((6, 10), (4, 2))])
def test_streams_advance_in_helpers_loops_and_branches_whatever_the_launch(backend, grid, group):
    ids, out = np.arange(60) * (2**31 + 1), accel.asarray(np.zeros((60, 3), np.uint32))
    for step in (0, 9):
        draw.over(grid, group=group)(SEED, step, accel.asarray(ids), out)
        expected = [list(wander(HostStream(SEED, id, step), i)) for i, id in enumerate(ids.tolist())]
        assert out.to_numpy().tolist() == expected


@accel.kernel
def integers(bounds, out):
    i = accel.global_id(0)
    rng = accel.random.stream(7, i)
    out[i] = rng.integers(-3, 4), rng.integers(bounds[0], bounds[1])


def test_integers_scale_two_words_to_the_range(backend):
    out = accel.asarray(np.zeros((200, 2), np.int64))
    integers.over(200)(accel.asarray([-(2**63), 2**63 - 1]), out)
    for i, row in enumerate(out.to_numpy().tolist()):
        a, b, c, d = itertools.islice(words(7, i), 4)
        assert row == [-3 + ((a << 32 | b) * 7 >> 64), -(2**63) + ((c << 32 | d) * (2**64 - 1) >> 64)]
    assert set(out.to_numpy()[:, 0]) == set(range(-3, 4))


@accel.kernel
def floats(forced, out):
    i = accel.global_id(0)
    rng = accel.random.stream(SEED, i)
    if i < len(forced):
        # The rest of a block, as if Philox had given these words.
        rng._state[0] = rng._state[1] = rng._state[2] = rng._state[3] = forced[i]
        rng._state[4] = 4
    out[i] = rng.uniform(out.dtype), rng.normal(out.dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_is_open_at_both_ends_and_normal_has_its_moments(backend, dtype):
    count, places = 100_000, np.finfo(dtype).nmant + 1
    out = accel.asarray(np.zeros((count, 2), dtype))
    floats.over(count)(accel.asarray(np.array([0, 2**32 - 1], np.uint32)), out)
    uniform, normal = out.to_numpy().astype(float).T
    assert uniform[:2].tolist() == [2.0**-places, 1 - 2.0**-places]
    for i in range(2, 50):
        a, b = itertools.islice(words(SEED, i), 2)
        assert uniform[i] == ((a << 32 | b) >> 64 - places | 1) / 2**places
    # The variances of these powers of a standard normal number are 1, 2, 15 and 96.
    for power, mean, variance in ((1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)):
        assert abs(np.mean(normal**power) - mean) < 4 * math.sqrt(variance / count)
