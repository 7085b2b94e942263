"""A port half done: a population spreads by an old C kernel, and grows by a new accel kernel.

The program keeps its own OpenCL queue or CUDA stream, and its own arrays. accel joins in without copying them.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array, xp

CUDA_SOURCE = """
extern "C" __global__ void diffuse(const float* u, float* out, float rate, int height, int width) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float around = u[y * width + max(x - 1, 0)] + u[y * width + min(x + 1, width - 1)]
                 + u[max(y - 1, 0) * width + x] + u[min(y + 1, height - 1) * width + x];
    out[y * width + x] = u[y * width + x] + rate * (around - 4 * u[y * width + x]);
}
"""

OPENCL_SOURCE = """
__kernel void diffuse(__global const float* u, __global float* out, float rate, int height, int width) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    float around = u[y * width + max(x - 1, 0)] + u[y * width + min(x + 1, width - 1)]
                 + u[max(y - 1, 0) * width + x] + u[min(y + 1, height - 1) * width + x];
    out[y * width + x] = u[y * width + x] + rate * (around - 4 * u[y * width + x]);
}
"""


@accel.kernel
def new_diffuse(u: Array, out: Array, rate: float, height: int, width: int) -> None:
    """The replacement for both. Its ids come in the array's order, and it needs no test against the grid's edge."""
    y, x = accel.global_id()
    around = u[y, max(x - 1, 0)] + u[y, min(x + 1, width - 1)] + u[max(y - 1, 0), x] + u[min(y + 1, height - 1), x]
    out[y, x] = u[y, x] + rate * (around - 4 * u[y, x])


old_diffuse = accel.raw_kernel(
    "diffuse",
    "const float* u, float* out, float rate, int height, int width",
    cuda=CUDA_SOURCE,
    opencl=OPENCL_SOURCE,
    fallback=new_diffuse,
)


@accel.kernel
def grow(u: Array, out: Array, rate: float) -> None:
    y, x = accel.global_id()
    out[y, x] = u[y, x] + rate * u[y, x] * (1 - u[y, x])


def advance(u: Array, steps: int, diffuse: Any) -> None:
    spread, rows = xp.empty_like(u), min(8, u.backend.device.max_group_size // 32)
    for _ in range(steps):
        diffuse.over(u.shape, group=(rows, 32))(u, spread, 0.2, *u.shape)
        grow.over(u.shape)(spread, u, 0.1)


def with_pyopencl(start: NDArray[np.float32], steps: int, diffuse: Any) -> NDArray[np.float32]:
    import pyopencl
    import pyopencl.array

    queue = pyopencl.CommandQueue(pyopencl.Context([accel.get_backend().native_queue.device]))
    u = pyopencl.array.to_device(queue, start)
    advance(accel.asarray(u, backend=queue, copy=False), steps, diffuse)
    # All of the work is on one queue, so nothing needs to wait in between.
    return u.get()


def with_cupy(start: NDArray[np.float32], steps: int, diffuse: Any) -> NDArray[np.float32]:
    import cupy

    with cupy.cuda.Stream(non_blocking=True) as stream:
        u = cupy.asarray(start)
        advance(accel.asarray(u, backend=stream, copy=False), steps, diffuse)
        return u.get()


def with_accel_alone(start: NDArray[np.float32], steps: int, diffuse: Any) -> NDArray[np.float32]:
    """What is left of the host code once the port is done."""
    u = accel.asarray(start)
    advance(u, steps, diffuse)
    return u.to_numpy()


def simulate(shape: tuple[int, int], steps: int, diffuse: Any) -> NDArray[np.float32]:
    """The population that comes of one full cell, with the host code that suits the default backend."""
    start = np.zeros(shape, np.float32)
    start[shape[0] // 3, shape[1] // 4] = 1
    hosts: dict[str, Callable[..., NDArray[np.float32]]] = {"opencl": with_pyopencl, "cupy": with_cupy}
    return hosts.get(accel.get_backend().name.partition(":")[0], with_accel_alone)(start, steps, diffuse)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200, help="(default: %(default)s)")
    accel.add_backend_argument(parser)
    options = parser.parse_args(arguments)
    old, new = (simulate((100, 150), options.steps, diffuse) for diffuse in (old_diffuse, new_diffuse))
    print(f"The population fills {old.mean():.1%} of the field.")
    if accel.get_backend().dialect:
        print(f"The old kernel and its replacement differ by at most {abs(old - new).max():.1e}.")
    else:
        print("This backend runs no C source, so the replacement stood in for the old kernel.")


if __name__ == "__main__":
    main()
