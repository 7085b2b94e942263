"""What a launch costs, beside the raw CuPy and PyOpenCL calls; and what a replayed one does."""

from __future__ import annotations

import importlib.util
from functools import partial
from typing import Any

import numpy as np

import accel
from accel import xp

from ._measure import Added, Bench, Bound, Call, Share, check, check_close, for_backend

# The test keeps the compiler from dropping the arguments, and is never true.
BODY = "(float a, {0} const float* x, {0} float* y) {{ if (a < 0) y[0] = x[0]; }}"


@accel.kernel
def nothing(a: float, x: accel.Array, y: accel.Array) -> None:
    if a < 0:
        y[0] = x[0]


@accel.kernel
def tick(counter: accel.Array) -> None:
    counter[0] += 1


def raw_launches(name: str, x: accel.Array, y: accel.Array, count: int) -> Call | None:
    a, first, second = np.float32(2), x.native, y.native
    if name == "cupy":
        import cupy

        kernel: Any = cupy.RawKernel('extern "C" __global__ void nothing' + BODY.format(""), "nothing")

        def run() -> None:
            with x.backend.native_queue:
                for _ in range(count):
                    kernel((1,), (256,), (a, first, second))

        return run
    if name == "opencl":
        import pyopencl as cl

        queue, first, second = x.backend.native_queue, first.data, second.data
        kernel = cl.Kernel(
            cl.Program(queue.context, "__kernel void nothing" + BODY.format("__global")).build(), "nothing"
        )
        kernel.set_scalar_arg_dtypes([np.float32, None, None])

        def run() -> None:
            for _ in range(count):
                kernel(queue, (256,), (256,), a, first, second)

        return run
    return None


def time_launch(bench: Bench, name: str, count: int) -> None:
    backend = accel.get_backend(name)
    x, y = xp.ones(256, dtype=xp.float32, device=backend), xp.zeros(256, dtype=xp.float32, device=backend)
    nothing.over(256)(-1.0, x, y)
    check(y.to_numpy().sum() == 1, f"the launch is wrong on {name}")

    def launches() -> None:
        for _ in range(count):
            nothing.over(256)(2.0, x, y)

    time = partial(bench.time, sync=backend.synchronize, unit="µs", count=count, runs=9)
    if raw := raw_launches(name, x, y, count):
        time(f"on {name}", "the library's call", raw)
    targets = [Added(4, 0)] if backend.device.supports("gpu") else [Bound(6, 3)] if name == "cpu" else []
    time(f"on {name}", "a launch", launches, baseline="the library's call", targets=targets)


def time_replay(bench: Bench, name: str, count: int) -> None:
    counter = xp.zeros(1, dtype=xp.int32, device=accel.get_backend(name))
    replay = partial(accel.record(lambda: tick.over(1)(counter)).replay, count)
    replay()
    check(int(counter[0]) == count, f"the replay is wrong on {name}")
    sync, targets = counter.backend.synchronize, for_backend(name, [Bound(1.5)])
    bench.time(f"on {name}", "replayed", replay, sync, unit="µs", count=count, runs=3, targets=targets)


def time_tensors(bench: Bench, name: str, count: int) -> None:
    import torch

    backend = accel.get_backend(name)
    x, y = (torch.full((256,), value, device="cpu" if name == "cpu" else "cuda") for value in (1.0, 0.0))

    def launches(a: float = 2.0) -> None:
        with accel.use(backend):
            for _ in range(count):
                nothing.over(256)(a, x, y)

    launches(-1.0)
    check(float(y.sum()) == 1, f"the launch with tensors is wrong on {name}")
    time = partial(bench.time, sync=backend.synchronize, unit="µs", count=count, runs=9)
    time(f"on {name}", "with PyTorch's tensors", launches, baseline="a launch", targets=[Share(0.25, 0.5)])


def time_recorded_arrays(bench: Bench, name: str, count: int) -> None:
    backend, dt, energies = accel.get_backend(name), 2.0**-20, []
    x, v, f = (xp.full(1000, value, dtype=xp.float32, device=backend) for value in (0, 0, 2))

    def step(x: accel.Array, v: accel.Array) -> None:
        v += 0.5 * dt * f
        x += dt * v
        energies.append(xp.sum(v * v))

    recording = accel.record(partial(step, x, v))
    with accel.profile() as profile:
        recording.replay()
    check_close(float(energies[0]), 1000 * dt**2, f"the recorded step on {name}", rtol=1e-5)
    launches = sum(timing.calls for timing in profile.kernels.values())
    time = partial(bench.time, sync=backend.synchronize, unit="µs", count=count * launches, runs=3)
    time(f"on {name}", "replayed `xp`", partial(recording.replay, count), targets=for_backend(name, [Bound(1.5)]))


def run(bench: Bench) -> None:
    for name in bench.backends:
        # Plain XLA and numpy take ten times as long, and XLA would fold the replays into one addition.
        compiles_c = accel.get_backend(name).dialect is not None
        time_launch(bench, name, bench.size(5000 if compiles_c else 500, 20))
        if compiles_c:
            time_replay(bench, name, bench.size(20_000, 20))
            time_recorded_arrays(bench, name, bench.size(4000, 4))
        if name in ("cpu", "cupy") and importlib.util.find_spec("torch"):
            time_tensors(bench, name, bench.size(5000, 20))
