"""A seed is kept like a file. These answers come from the published generators and the manual, not from accel."""

import accel
from accel import primitives, xp
from accel.algorithms import life

# Philox4x32-10 of a zero counter and key, from kat_vectors of Random123.
WORDS = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
# SplitMix64 from the seed 1234567.
SPLITMIX = [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431, 16408922859458223821]


@accel.kernel
def first_words(seed: accel.uint64, id: accel.uint64, step: int, out):
    rng = accel.random.stream(seed, id, step)
    for k in range(len(out)):
        out[k] = rng.bits()


def test_a_stream_keeps_its_words():
    out = xp.zeros(6, dtype=xp.uint32)
    first_words.over(1)(0, 0, 0, out)
    assert out.to_numpy().tolist()[:4] == WORDS
    first_words.over(1)(0x0123456789ABCDEF, 0x1122334455667788, 9, out)
    assert out.to_numpy().tolist() == [0x82C849B8, 0xF684553A, 0xFF6BC01F, 0xA9AD590C, 0xA3484C12, 0xC7111791]


def test_random_arrays_keep_their_values():
    long = WORDS[0] << 32 | WORDS[1]
    assert float(primitives.random_uniform(1, seed=0, dtype=xp.float32)[0]) == (WORDS[0] >> 8 | 1) / 2**24
    assert float(primitives.random_uniform(1, seed=0, dtype=xp.float64)[0]) == (long >> 11 | 1) / 2**53
    assert int(primitives.random_integers(-5, 10**12, 1, seed=0)[0]) == -5 + (long * (10**12 + 5) >> 64)


def test_a_random_board_keeps_its_cells():
    assert life.Simulation.random(5, 1, seed=1234567).cells.tolist() == [[word >> 63 for word in SPLITMIX]]
