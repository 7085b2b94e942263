"""The eight short examples agree with NumPy on sizes that fill no tile, and print what they should."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from tests.shipped_kernels import example


def noise(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


def result(function, *arguments):
    """What the function leaves in its last argument."""
    arguments = [accel.asarray(x) if isinstance(x, np.ndarray) else x for x in arguments]
    function(*arguments)
    return arguments[-1].to_numpy()


def test_saxpy(backend):
    x = noise(300)
    assert_allclose(result(example("saxpy").add_scaled, 3.0, x, x[::-1].copy()), 3 * x + x[::-1], rtol=1e-6)


def test_stencil(backend):
    old = noise(5, 8, 37)
    expected = np.full_like(old, -1)
    laplacian = sum(np.roll(old, shift, axis) - old for axis in range(3) for shift in (-1, 1))
    expected[1:-1, 1:-1, 1:-1] = (old + 0.1 * laplacian)[1:-1, 1:-1, 1:-1]
    assert_allclose(result(example("stencil").step, 0.1, old, np.full_like(old, -1)), expected, rtol=1e-5)


def test_transpose(backend):
    source = noise(37, 70)
    assert_array_equal(result(example("transpose").transpose, source, noise(70, 37)), source.T)


def test_matmul(backend):
    a, b = noise(70, 19), noise(19, 67)
    assert_allclose(result(example("matmul").multiply, a, b, noise(70, 67)), a.astype(float) @ b, rtol=1e-5)


def test_reduction(backend):
    x = np.floor(3 * noise(600_011))
    assert result(example("reduction").add_sum, x, np.float32([7]))[0] == 7 + x.sum(dtype=float)


def test_histogram(backend):
    data = (256 * noise(600_011) ** 2).astype(np.uint8)
    assert_array_equal(result(example("histogram").add_counts, data, np.zeros(256, np.int32)), np.bincount(data))


def test_mandelbrot(backend):
    def escape(c):
        z = 0
        return next((n + 1 for n in range(11) if abs(z := z * z + c) > 2), 12)

    # The step is exact, and twelve iterations are too few for rounding to decide a pixel.
    expected = [[escape(complex(j / 8 - 2, i / 8 - 1.5)) for j in range(24)] for i in range(24)]
    assert_array_equal(result(example("mandelbrot").count_iterations, 12, np.zeros((24, 24), np.int32)), expected)


def test_gravity(backend):
    bodies = noise(50, 4)
    gaps = bodies[None, :, :3].astype(float) - bodies[:, None, :3]
    weights = bodies[:, 3] / ((gaps**2).sum(2) + example("gravity").SOFTENING) ** 1.5
    expected = np.einsum("ij,ijk->ik", weights, gaps)
    assert_allclose(result(example("gravity").accelerate, bodies, noise(50, 3)), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("saxpy", "= 1999\n"),
        ("stencil", "is 4.000\n"),
        ("transpose", "[[0.0, 3.0], [1.0, 4.0], [2.0, 5.0]]\n"),
        ("matmul", "is 987\n"),
        ("reduction", "= 500500\n"),
        ("histogram", "{'a': 5, 'b': 2, 'c': 1, 'd': 1, 'r': 2}\n"),
        # The real axis, which is in the set up to 0.25.
        ("mandelbrot", "\n" + "#" * 49 + "="),
        ("gravity", "with 4.000\n"),
    ],
)
def test_main(name, line, capsys):
    with accel.use("numpy"):
        example(name).main([])
    assert line in capsys.readouterr().out
