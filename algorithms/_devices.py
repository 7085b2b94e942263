"""What a device's capabilities and limits mean for the shape of the work."""

from __future__ import annotations

import sys

from accel.protocol import Device

# A display's watchdog ends a launch after about two seconds. In one, a compute unit of a small GPU does at least this
# many simple operations, and a thread makes at least this many trips that each wait for memory.
OPERATIONS_A_UNIT, GPU_TRIPS = 1 << 32, 1 << 18


def is_lockstep(device: Device) -> bool:
    """Whether threads are array elements, so that a step costs much the same for few of them as for many."""
    return device.supports("independent_subgroups") and not (device.supports("subgroups") or device.supports("simd"))


def is_wide(device: Device) -> bool:
    """Whether it takes many thousands of threads to keep the device busy, and shared memory pays."""
    return device.supports("gpu") and not is_lockstep(device)


def fitted_group(device: Device, threads: int) -> int:
    """So many threads, which are a power of two, or the largest such group that the device allows."""
    return 1 << min(threads, device.max_group_size).bit_length() - 1


def items_a_launch(device: Device, operations: int) -> int:
    """How many items of so many operations each one launch may take. It is at least 1."""
    return max(1, OPERATIONS_A_UNIT * device.compute_units // max(operations, 1)) if is_wide(device) else sys.maxsize


def items_a_thread(device: Device, trips: int = 1) -> int:
    """How many items of so many loop trips each one thread may take in turn. It is at least 1.

    A driver with a limit also counts a trip for each loop that the thread comes to, even in a branch that it skips.
    Half of that limit is left for what a caller does not count.
    """
    most = device.max_loop_trips // 2 or (GPU_TRIPS if is_wide(device) else 0)
    return max(1, most // trips) if most else sys.maxsize


def runs(count: int, most: int) -> list[slice]:
    """Runs of equal length but for the last, and as few as cover `count` items with at most `most` in each."""
    step = -(-count // -(-count // most)) if count else 1
    return [slice(first, min(first + step, count)) for first in range(0, count, step)]


def power_of_two(at_least: int) -> int:
    """Some devices compile anew for each shape, so lengths that vary are rounded up to a few."""
    return 1 << max(at_least - 1, 0).bit_length()
