"""xp.fft against NumPy's in float64."""

import inspect

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel import xp
from tests.xp.matrices import normal, wide


def check(name, shape, dtype=np.complex64, **options):
    x = normal(shape, np.finfo(dtype).dtype if name in ("rfft", "rfftn", "ihfft") else dtype)
    found = getattr(xp.fft, name)(accel.asarray(x[::-1].copy())[::-1], **options).to_numpy()
    expected = getattr(np.fft, name)(wide(x), **options)
    assert found.dtype == (dtype if expected.dtype.kind == "c" else np.finfo(dtype).dtype)
    assert found.shape == expected.shape
    # pocketfft's own error is up to 3 eps in this norm.
    assert np.linalg.norm(found - expected) <= 6 * np.finfo(dtype).eps * np.linalg.norm(expected)


@pytest.mark.parametrize("name", sorted(strict.fft.__all__))
def test_signature(name):
    ours, theirs = (inspect.signature(getattr(ns.fft, name)).parameters.values() for ns in (xp, strict))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


ONE_AXIS = [{}, {"n": 4, "axis": 0, "norm": "ortho"}, {"n": 9, "norm": "forward"}, {"n": 1}]
SEVERAL = [{}, {"s": (7, 2), "axes": (2, 0), "norm": "ortho"}, {"s": (-1, 5), "axes": (0, 1), "norm": "forward"}]
CASES = [
    *((name, options) for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft") for options in ONE_AXIS),
    *((name, options) for name in ("fftn", "ifftn", "rfftn", "irfftn") for options in SEVERAL),
]


@pytest.mark.slow(on=("jax",))
@pytest.mark.parametrize(("name", "options"), CASES)
def test_as_numpy(backend, name, options):
    check(name, (3, 2, 5, 6), **options)


@pytest.mark.accel_requires("float64")
@pytest.mark.parametrize("name", ["rfftn", "irfftn"])
def test_in_float64(backend, name):
    check(name, (3, 2, 5, 6), np.complex128)


# Between them: every radix, groups that are not full, lines along and across, several passes, and Bluestein's
# algorithm within a group and over several passes.
PLANS = [
    ("fft", (5, 1024), {}),
    ("ifft", (3, 1000), {}),
    ("fft", (3, 7 * 11 * 13), {}),
    ("ifft", (2, 9 * 15 * 14), {}),
    ("fft", (2, 72, 37), {"axis": 1}),
    ("ifft", (4096, 3), {"axis": 0}),
    ("fft", (2, 3 * 2**12), {}),
    ("fft", (3, 1009), {}),
    ("ifft", (67, 5), {"axis": 0}),
    ("ifft", (2, 2053), {}),
    ("fft", (6000, 3), {}),
    ("rfft", (3, 100), {}),
    ("rfft", (101, 3), {"axis": 0}),
    ("rfft", (5000,), {}),
    ("irfft", (3, 51), {}),
    ("irfft", (3, 51), {"n": 101}),
    ("irfft", (2501,), {}),
    ("irfft", (20_000, 2), {}),
]


@pytest.mark.parametrize(("name", "shape", "options"), PLANS)
def test_the_cores_kernels(kernels, name, shape, options):
    check(name, shape, **options)


def test_calls_that_differ_in_one_thing_take_their_own_routes(kernels):
    for _ in range(2):
        check("fftn", (6, 6), axes=(0,))
        check("fftn", (6, 6), axes=(1,))
        check("fftn", (6, 6), axes=(1,), norm="ortho")
        check("ifftn", (6, 6), axes=(1,), norm="ortho")
        check("ifftn", (5, 6), axes=(1,), norm="ortho")
        check("irfftn", (5, 4), axes=(1,), s=(6,))
        check("irfftn", (5, 4), axes=(1,), s=(7,))


@pytest.mark.slow(but_on="gpu")
@pytest.mark.accel_requires("float64")
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(("name", "shape", "options"), PLANS)
def test_long_transforms(backend, name, shape, options, dtype):
    check(name, shape, dtype, **options)


def test_frequencies_and_shifts(backend):
    for n in (1, 6, 7):
        for name in ("fftfreq", "rfftfreq"):
            found = getattr(xp.fft, name)(n, d=0.3, dtype=xp.float32).to_numpy()
            assert_allclose(found, getattr(np.fft, name)(n, 0.3).astype(np.float32), rtol=1e-6, strict=True)
    x = normal((3, 4), np.float32)
    for name in ("fftshift", "ifftshift"):
        for axes in (None, 0, [1]):
            assert_array_equal(getattr(xp.fft, name)(accel.asarray(x), axes=axes), getattr(np.fft, name)(x, axes))


def test_empty_stacks_and_other_dtypes(quick_backend):
    assert xp.fft.rfft(xp.ones((0, 8), dtype=xp.float32)).shape == (0, 5)
    assert xp.fft.fft(xp.ones(0), n=2).to_numpy().tolist() == [0, 0]
    assert_array_equal(xp.fft.fft(xp.asarray([1, 2])).to_numpy(), [3 + 0j, -1], strict=True)
    assert_array_equal(xp.fft.rfft(xp.ones(2, dtype=xp.float16)).to_numpy(), np.complex64([2, 0]), strict=True)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: xp.fft.fft(x, n=0), ValueError, "at least one point"),
        (lambda x: xp.fft.fft(x[:, :0]), ValueError, "at least one point"),
        (lambda x: xp.fft.irfft(x[:, :1]), ValueError, "at least one point"),
        (lambda x: xp.fft.fftfreq(0), ValueError, "at least one point"),
        (lambda x: xp.fft.fft(x, axis=2), IndexError, "axis 2"),
        (lambda x: xp.fft.fft(x, norm="none"), ValueError, "'ortho'"),
        (lambda x: xp.fft.fftn(x, s=(2,), axes=(0, 1)), ValueError, "differ in number"),
        (lambda x: xp.fft.fftn(x, axes=(0, 0)), ValueError, "repeated"),
        (lambda x: xp.fft.rfft(x * 1j), TypeError, "not complex"),
    ],
)
def test_bad_arguments(quick_backend, call, error, words):
    with pytest.raises(error, match=words):
        call(xp.ones((2, 3)))


def test_a_transform_can_be_recorded_before_its_first_use(backend):
    x, results = xp.zeros(47, dtype=xp.complex64), []
    recording = accel.record(lambda: results.append(xp.fft.fft(x)))
    x[0] = 2
    assert_allclose(xp.fft.fft(x).to_numpy(), 2, rtol=1e-5)
    recording.replay()
    assert_allclose(results[0].to_numpy(), 2, rtol=1e-5)
