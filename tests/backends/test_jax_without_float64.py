"""An XLA device with no float64, such as a TPU. XLA's CPU plays it, and no program for it may compute in float64."""

import math
import re
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel import xp


@pytest.fixture
def jax(missing_tool):
    try:
        import jax
    except ImportError:
        missing_tool("JAX is missing")
    return jax


@pytest.fixture
def narrow(jax, monkeypatch, tmp_path):
    from accel.backends.jax import _backend

    monkeypatch.setattr(_backend, "_PLATFORMS_WITH_FLOAT64", ())
    before = jax.config.read("jax_dump_ir_to")
    jax.config.update("jax_dump_ir_to", str(tmp_path))
    try:
        with accel.use(_backend.JaxBackend(jax.devices("cpu")[0], "jax")) as backend:
            yield backend
    finally:
        jax.config.update("jax_dump_ir_to", before)
    programs = [path.read_text() for path in tmp_path.glob("*.mlir")]
    assert programs
    assert [line for text in programs for line in text.splitlines() if re.search(r"f64>", line)] == []


@pytest.mark.parametrize(("platform", "has_it"), [("cpu", True), ("gpu", True), ("tpu", False), ("METAL", False)])
def test_only_cpus_and_gpus_claim_float64(jax, platform, has_it):
    from accel.backends.jax import _backend

    backend = _backend.JaxBackend(jax.devices("cpu")[0], "jax")
    backend._device = SimpleNamespace(platform=platform, device_kind="Some chip")
    assert backend._describe(1 << 30).supports("float64") == has_it


def test_the_default_is_float32_and_float64_is_refused(narrow):
    assert xp.zeros(3).dtype == accel.asarray([0.5]).dtype == xp.float32
    with pytest.raises(TypeError, match="float64"):
        accel.asarray(np.ones(2))


def test_arguments_arrive_bit_for_bit(narrow):
    @accel.kernel
    def keep(floats: accel.Array, words: accel.Array, weak: float, own: accel.float32, word: accel.uint64) -> None:
        floats[0], floats[1], words[0] = weak, own, word

    floats, words = xp.zeros(2, dtype=xp.float32), xp.zeros(1, dtype=xp.uint64)
    for number in (0.1, -0.0, -3e38, 1e-40, math.inf, math.nan):
        keep.over(1)(floats, words, number, number, 2**64 - 3)
        assert floats.to_numpy().tobytes() == np.full(2, number, np.float32).tobytes()
    assert words.to_numpy().tolist() == [2**64 - 3]


def test_functions_that_are_elsewhere_computed_in_float64(narrow):
    @accel.function
    def functions(a, b):
        return a / b, math.sqrt(b), math.erfc(a), math.lgamma(b + 3), math.gamma(b), math.gamma(-a)

    @accel.kernel
    def tabulate(a: accel.Array, b: accel.Array, out: accel.Array) -> None:
        i = accel.global_id(0)
        out[i] = functions(a[i], b[i])

    a, b = np.linspace(0.01, 0.9, 40, dtype=np.float32), np.linspace(1.25, 34, 40, dtype=np.float32)
    out = xp.zeros((40, 6))
    tabulate.over(40)(accel.asarray(a), accel.asarray(b), out)
    expected = np.array([functions(*pair) for pair in zip(a.tolist(), b.tolist(), strict=True)], np.float32)
    assert_array_equal(out.to_numpy()[:, :2], expected[:, :2])
    # OpenCL's bound, as on the other backends.
    assert (abs(out.to_numpy() - expected) / np.spacing(abs(expected))).max() <= 16
    tabulate.over(2)(accel.asarray([60.5, 1.0]), accel.asarray([36.0, 1e30]), out)
    assert_array_equal(out.to_numpy()[:2, 4:], [[np.inf, 0], [np.inf, np.nan]])


def test_array_functions(narrow):
    host = np.linspace(1, 9, 5000, dtype=np.float32)
    x = accel.asarray(host)
    assert_allclose((xp.sqrt(x) / 3 + x % 2.5).to_numpy(), np.sqrt(host) / 3 + host % 2.5, rtol=1e-6)
    assert_allclose(xp.cumulative_sum(x).to_numpy(), host.cumsum(dtype=float), rtol=1e-5)
    assert_allclose([float(xp.mean(x)), float(xp.max(x)), float(xp.std(x))], [5, 9, host.std(dtype=float)], rtol=1e-5)
