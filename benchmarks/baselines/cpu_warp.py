"""The kernels of benchmarks/cpu.py, as Warp's users would write them."""

import numpy as np
import warp as wp

from examples.gravity import SOFTENING

wp.config.log_level = wp.LOG_WARNING


@wp.kernel
def saxpy(a: float, x: wp.array(dtype=float), y: wp.array(dtype=float)):
    i = wp.tid()
    y[i] = y[i] + a * x[i]


@wp.kernel
def stencil(u: wp.array2d(dtype=float), out: wp.array2d(dtype=float)):
    row, column = wp.tid()
    i, j = row + 1, column + 1
    out[i, j] = 0.2 * (u[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@wp.kernel
def mandelbrot(step: float, limit: int, counts: wp.array2d(dtype=int)):
    i, j = wp.tid()
    real, imaginary = float(j) * step - 2.0, float(i) * step - 1.5
    # Warp takes a bare literal for a constant.
    x, y, n = float(0), float(0), int(0)  # noqa: RUF046, UP018
    while n < limit and x * x + y * y <= 4.0:
        new_x = x * x - y * y + real
        y = 2.0 * x * y + imaginary
        x = new_x
        n += 1
    counts[i, j] = n


@wp.kernel
def gravity(bodies: wp.array2d(dtype=float), out: wp.array2d(dtype=float)):
    i = wp.tid()
    own, total = wp.vec3(bodies[i, 0], bodies[i, 1], bodies[i, 2]), wp.vec3()
    for j in range(bodies.shape[0]):
        gap = wp.vec3(bodies[j, 0], bodies[j, 1], bodies[j, 2]) - own
        squared = wp.dot(gap, gap) + SOFTENING
        total += gap * (bodies[j, 3] / (squared * wp.sqrt(squared)))
    for k in range(3):
        out[i, k] = total[k]


def prepare(name, grid, arguments):
    shared = [wp.array(each, device="cpu", copy=False) if isinstance(each, np.ndarray) else each for each in arguments]
    return lambda: wp.launch(globals()[name], grid, shared, device="cpu"), arguments[-1].copy
