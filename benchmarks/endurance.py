"""Many launches, each with a fresh temporary. Fails if the memory of the host or of the device grows."""

from __future__ import annotations

import gc
import os
import resource
import sys
from pathlib import Path
from typing import Any

import accel
from accel import Array, xp

from ._measure import Bench, check

MIB = 1 << 20
LENGTH = 256
# An allocator's slack. Over a million launches, a leak of ten bytes in each exceeds it.
HOST_SLACK, DEVICE_SLACK = 8 * MIB, MIB


@accel.kernel
def successor(source: Array, target: Array) -> None:
    i = accel.global_id(0)
    target[i] = source[i] + 1


def host_bytes() -> int:
    if sys.platform == "linux":
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    # The peak, which macOS gives in bytes.
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def device_bytes(backend: Any) -> int:
    """By this process's own allocator, which other users of the device do not disturb. Zero for host arrays."""
    match backend.name.partition(":")[0]:
        case "cupy":
            return sys.modules["cupy"].get_default_memory_pool().total_bytes()
        case "opencl":
            return backend._pool.managed_bytes
        case "jax":
            statistics = backend._device.memory_stats()
            return statistics["bytes_in_use"] if statistics else sum(a.nbytes for a in sys.modules["jax"].live_arrays())
    return 0


def growth(backend: Any, launches: int) -> tuple[int, int]:
    """The bytes by which the host's and the device's memory grow. Pools and queues fill during the first fifth."""
    values, samples = xp.zeros(LENGTH, dtype=xp.int64, device=backend), []
    for stop, count in ((launches // 5, launches // 5), (launches, launches - launches // 5)):
        for _ in range(count):
            values, source = xp.empty_like(values), values
            successor.over(LENGTH)(source, values)
        check((values.to_numpy() == stop).all(), f"{backend.name} has wrong values after {stop} launches")
        gc.collect()
        samples.append((host_bytes(), device_bytes(backend)))
    return samples[1][0] - samples[0][0], samples[1][1] - samples[0][1]


def run(bench: Bench) -> None:
    launches = bench.size(1_000_000, 500)
    for name in bench.backends:
        grown = growth(accel.get_backend(name), launches)
        for place, size, slack in zip(("host", "device"), grown, (HOST_SLACK, DEVICE_SLACK), strict=True):
            check(size <= slack, f"the {place}'s memory grows by {size / MIB:.1f} MiB on {name}")
            bench.record(f"the {place}'s growth, over {launches:,} launches", name, [size / MIB], "MiB")
