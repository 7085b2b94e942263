"""What a device's capabilities mean for the shape of the work."""

from __future__ import annotations

from accel.protocol import Device


def is_lockstep(device: Device) -> bool:
    """Whether threads are array elements, so that a step costs much the same for few of them as for many."""
    return device.supports("independent_subgroups") and not (device.supports("subgroups") or device.supports("simd"))


def is_wide(device: Device) -> bool:
    """Whether it takes many thousands of threads to keep the device busy, and shared memory pays."""
    return device.supports("gpu") and not is_lockstep(device)


def power_of_two(at_least: int) -> int:
    """Some devices compile anew for each shape, so lengths that vary are rounded up to a few."""
    return 1 << max(at_least - 1, 0).bit_length()
