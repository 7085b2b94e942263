"""What a device's capabilities mean for the shape of the work.

`algorithms/_devices.py` asks some of the same questions. Both use only the public API, so neither imports the other.
"""

from __future__ import annotations

from accel.protocol import Device


def _is_lockstep(device: Device) -> bool:
    """Whether threads are array elements, so that a trip of a loop costs as much for one of them as for many."""
    return device.supports("independent_subgroups") and not (device.supports("subgroups") or device.supports("simd"))


def has_few_cores(device: Device) -> bool:
    """Whether a few long, plain loops are quicker than many short threads."""
    return not device.supports("gpu") and not _is_lockstep(device)


def has_costly_launches(device: Device) -> bool:
    """Whether small kernels spend most of their time being launched, so that replaying a recording pays."""
    return device.supports("gpu") and not _is_lockstep(device)


def group_threads(device: Device) -> int:
    """A power of two, with room in shared memory for ten complex128 a thread."""
    return 1 << min(256, device.max_group_size, device.shared_memory // 160).bit_length() - 1
