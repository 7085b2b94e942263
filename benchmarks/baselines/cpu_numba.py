"""The kernels of benchmarks/cpu.py, as Numba's users would write them."""

import math
from functools import partial

import numba
import numpy as np

from examples.gravity import SOFTENING

f32 = np.float32


@numba.njit(parallel=True)
def saxpy(a, x, y):
    for i in numba.prange(len(x)):
        y[i] += f32(a) * x[i]


@numba.njit(parallel=True)
def stencil(u, out):
    for i in numba.prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            out[i, j] = f32(0.2) * (u[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@numba.njit(parallel=True)
def mandelbrot(step, limit, counts):
    for i in numba.prange(counts.shape[0]):
        for j in range(counts.shape[1]):
            real, imaginary = f32(j) * f32(step) - f32(2), f32(i) * f32(step) - f32(1.5)
            x, y, n = f32(0), f32(0), 0
            while n < limit and x * x + y * y <= f32(4):
                x, y = x * x - y * y + real, f32(2) * x * y + imaginary
                n += 1
            counts[i, j] = n


@numba.njit(parallel=True, error_model="numpy")
def gravity(bodies, out):
    for i in numba.prange(len(bodies)):
        ax, ay, az = f32(0), f32(0), f32(0)
        for j in range(len(bodies)):
            dx, dy, dz = bodies[j, 0] - bodies[i, 0], bodies[j, 1] - bodies[i, 1], bodies[j, 2] - bodies[i, 2]
            squared = dx * dx + dy * dy + dz * dz + f32(SOFTENING)
            pull = bodies[j, 3] / (squared * math.sqrt(squared))
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


def prepare(name, grid, arguments):
    return partial(globals()[name], *arguments), arguments[-1].copy
