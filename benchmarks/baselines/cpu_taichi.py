"""The kernels of benchmarks/cpu.py, as Taichi's users would write them, with its default of fast math."""

import os

import numpy as np
import taichi as ti

import accel
from examples.gravity import SOFTENING

# Otherwise ti.init calls its makers' server.
os.environ["TI_SKIP_VERSION_CHECK"] = "ON"
ti.init(arch=ti.cpu, cpu_max_num_threads=accel.get_backend("cpu").device.compute_units)
# Fields are quicker than its ndarrays, and a loop over rows quicker than ti.ndrange.
Field = ti.template()


@ti.kernel
def saxpy(a: float, x: Field, y: Field):
    for i in range(x.shape[0]):
        # += would be atomic.
        y[i] = y[i] + a * x[i]


@ti.kernel
def stencil(u: Field, out: Field):
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            out[i, j] = 0.2 * (u[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@ti.kernel
def mandelbrot(step: float, limit: int, counts: Field):
    for i, j in counts:
        real, imaginary = j * step - 2, i * step - 1.5
        x, y, n = 0.0, 0.0, 0
        while n < limit and x * x + y * y <= 4:
            x, y = x * x - y * y + real, 2 * x * y + imaginary
            n += 1
        counts[i, j] = n


@ti.kernel
def gravity(bodies: Field, out: Field):
    for i in range(bodies.shape[0]):
        own, total = ti.Vector([bodies[i, 0], bodies[i, 1], bodies[i, 2]]), ti.Vector([0.0, 0.0, 0.0])
        for j in range(bodies.shape[0]):
            gap = ti.Vector([bodies[j, 0], bodies[j, 1], bodies[j, 2]]) - own
            squared = gap.dot(gap) + SOFTENING
            total += gap * (bodies[j, 3] / (squared * ti.sqrt(squared)))
        for k in ti.static(range(3)):
            out[i, k] = total[k]


def as_field(array):
    field = ti.field(ti.f32 if array.dtype == np.float32 else ti.i32, array.shape)
    field.from_numpy(array)
    return field


def prepare(name, grid, arguments):
    fields = [as_field(each) if isinstance(each, np.ndarray) else each for each in arguments]
    return lambda: (globals()[name](*fields), ti.sync()), fields[-1].to_numpy
