"""accel.random.default_rng"""

import collections
import copy
import pickle

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel import xp
from accel.random import default_rng


@accel.kernel
def from_streams(seed: int, out: accel.Array) -> None:
    draw, i = accel.global_id()
    out[draw, i] = accel.random.stream(seed, i, draw).uniform(accel.float32)


def test_each_draw_is_the_next_step_of_the_streams_also_in_a_replay(backend):
    rng, drawn, expected = default_rng(7), [], xp.empty((3, 5), dtype=xp.float32)
    from_streams.over(expected.shape)(7, expected)
    assert_array_equal(rng.random(5, xp.float32).to_numpy(), expected[0].to_numpy())
    recording = accel.record(lambda: drawn.append(rng.random(5, xp.float32)))
    for row in expected[1:]:
        recording.replay()
        assert_array_equal(drawn[0].to_numpy(), row.to_numpy())


def test_distributions(quick_backend):
    rng = default_rng(0)
    for sample, law in (
        (rng.random(5000), scipy.stats.uniform()),
        (rng.uniform(-2, 3, 5000), scipy.stats.uniform(-2, 5)),
        (rng.standard_normal(5000), scipy.stats.norm()),
        (rng.normal(4, 0.5, 5000), scipy.stats.norm(4, 0.5)),
    ):
        assert sample.dtype == xp.float64
        assert scipy.stats.kstest(sample.to_numpy(), law.cdf).pvalue > 0.001
    assert set(rng.integers(3, size=99).tolist()) == {0, 1, 2}
    assert set(rng.integers(-1, 1, 99, xp.int8, endpoint=True).tolist()) == {-1, 0, 1}
    assert {*map(repr, rng.integers(2, size=99, dtype=bool).tolist())} == {"False", "True"}
    orders = collections.Counter(tuple(rng.permutation(3).tolist()) for _ in range(300))
    assert len(orders) == 6 and scipy.stats.chisquare([*orders.values()]).pvalue > 0.001


def test_permutations_are_the_same_everywhere(backend):
    order = default_rng(1, "numpy").permutation(50).to_numpy()
    assert sorted(order) == [*range(50)]
    table = np.arange(100, dtype=np.int32).reshape(2, 50)
    assert_array_equal(default_rng(1).permutation(table, axis=1).to_numpy(), table[:, order], strict=True)


def test_numpys_kinds_of_seed(quick_backend):
    seeds = 1, 2**64 + 1, [1, 2], [2, 1], *np.random.SeedSequence(1).spawn(2)
    first, again = ([float(default_rng(seed).random()) for seed in seeds] for _ in range(2))
    assert first == again and len(set(first)) == len(seeds)


def test_a_copy_or_a_pickle_goes_on_from_the_same_draw(quick_backend):
    rng = default_rng(3)
    rng.random()
    others = copy.deepcopy(rng), pickle.loads(pickle.dumps(rng))
    assert [other.random(2).tolist() for other in others] == [rng.random(2).tolist()] * 2


def test_shapes_and_parameters(quick_backend):
    rng = default_rng()
    assert default_rng(rng) is rng and default_rng().random(2).tolist() != default_rng().random(2).tolist()
    assert [x.shape for x in (rng.random(), rng.integers(5), rng.permutation(0), rng.random((0, 2)))] == [
        (),
        (),
        (0,),
        (0, 2),
    ]
    assert_allclose(rng.normal([1, 2], 0, (3, 2)).to_numpy(), [[1, 2]] * 3)
    assert_allclose(rng.uniform(xp.asarray([[1], [5]]), [[1], [5]], dtype=xp.float32).to_numpy(), [[1], [5]])
    with pytest.raises(OverflowError, match="finite"):
        rng.uniform(-1e308, 1e308)
    for call, words in (
        (lambda: rng.normal(0, -1), "negative"),
        (lambda: rng.normal(0, [1, -1]), "negative"),
        (lambda: rng.uniform([[0, 1]], 2, 2), "do not fit"),
        (lambda: rng.integers(3, 3), "low must be below"),
        (lambda: default_rng(-1), "a seed"),
        (lambda: rng.integers(3, dtype=bool), "0 or 1"),
    ):
        with pytest.raises(ValueError, match=words):
            call()
