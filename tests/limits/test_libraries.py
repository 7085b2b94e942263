"""xp, the primitives and the examples on the smallest devices, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel import primitives, xp
from tests import test_small_examples as short
from tests.limits.devices import limited
from tests.shipped_kernels import example

pytestmark = pytest.mark.slow(but_on="cpu")


def whole_numbers(high, *shape, dtype=np.int32):
    return np.random.default_rng(shape).integers(0, high, shape).astype(dtype)


def test_the_limits_are_enforced(small):
    @accel.kernel
    def count(total: accel.Array, words: accel.Const[int]) -> None:
        room = accel.shared(words, accel.int32)
        room[accel.local_id(0)] = 1
        accel.atomic_add(total, 0, room[accel.local_id(0)])

    total = xp.zeros(1, dtype=xp.int32)
    with pytest.raises(accel.LaunchError, match="is 64"):
        count.over(128, group=128)(total, 128)
    with pytest.raises(accel.LaunchError, match="is 16384"):
        count.over(64, group=64)(total, 4097)
    with pytest.raises(accel.AccelError, match="atomic"):
        count.over(64, group=64)(xp.zeros(1, dtype=xp.int64), 64)
    assert xp.zeros(1).dtype == xp.float32


def test_scan_histogram_and_sum(small):
    x = whole_numbers(2000, 150_001)
    on_device = accel.asarray(x)
    assert_array_equal(primitives.exclusive_scan(on_device).to_numpy(), np.cumsum(x) - x)
    for bins in (2000, 4096):
        assert_array_equal(primitives.histogram(on_device, bins).to_numpy(), np.bincount(x, minlength=bins))
    assert int(xp.argmax(on_device)) == x.argmax()


def test_a_long_running_sum_of_float32_keeps_its_small_terms(small):
    x = np.ones(50_000, np.float32)
    x[0] = 2**24
    # Term by term, the total would never leave 2**24.
    assert_allclose(xp.cumulative_sum(accel.asarray(x)).to_numpy(), np.cumsum(x, dtype=float), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.int32, pytest.param(np.int64, marks=pytest.mark.slow)])
@pytest.mark.parametrize("threads", [64, *(pytest.param(n, marks=pytest.mark.slow) for n in (96, 256))])
@pytest.mark.parametrize("kind", ["gpu", pytest.param("plain", marks=pytest.mark.slow)])
def test_sort(backend, kind, threads, dtype):
    keys = whole_numbers(2**31, 5003, dtype=dtype) // 9**5 * 9**5 - 2**30
    with accel.use(limited(backend, kind, max_group_size=threads)):
        found = primitives.sort_by_key(accel.asarray(keys), xp.arange(len(keys), dtype=dtype))
    assert_array_equal(found[0].to_numpy(), np.sort(keys))
    assert_array_equal(found[1].to_numpy(), np.argsort(keys, kind="stable"))


def test_matmul(small):
    a, b = whole_numbers(9, 150, 40, dtype=np.float32), whole_numbers(9, 40, 130, dtype=np.float32)
    assert_array_equal((accel.asarray(a) @ accel.asarray(b)).to_numpy(), a @ b)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["matmul", "transpose", "reduction", "histogram", "stencil", "gravity"])
def test_short_examples(small, name):
    getattr(short, f"test_{name}")(small)


def test_photons_match_van_de_hulst(small, monkeypatch):
    light = example("photon_transport")
    monkeypatch.setattr(light, "THREADS", light.GROUP)
    for (mean, error), published in zip(light.simulate(light.Slab(), 300_000), (0.09739, 0.66096), strict=True):
        assert 0 < error < 0.001
        assert abs(mean - published) < 4 * error
    weights, _ = light.score_photons(light.Slab(albedo=1.0, anisotropy=0.0), 100_001).to_numpy()
    assert weights.sum() == 100_001


@pytest.mark.slow
@pytest.mark.parametrize("name", ["half_ported", "lattice_boltzmann"])
def test_examples_that_choose_their_groups(small, name):
    def simulate():
        if name == "half_ported":
            start = whole_numbers(2, 20, 40, dtype=np.float32)
            return example(name).with_accel_alone(start, 3, example(name).new_diffuse)
        fluid = example(name).Lattice(np.eye(4, 1024, dtype=bool), example(name).Flow(0.7, inflow=0.05))
        fluid.advance(3)
        return fluid.velocity()

    with accel.use("numpy"):
        expected = simulate()
    assert_allclose(simulate(), expected, atol=1e-6)
