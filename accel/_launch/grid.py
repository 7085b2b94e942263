"""The grid of a launch: what `.over` is given, checked and counted in groups."""

from __future__ import annotations

import itertools
import math
import operator
from typing import Any

from .._arrays.array import WIDE
from .._base.errors import LaunchError
from .._base.layout import Shape
from .._base.programs import Device

# For a kernel that can see its groups. Any other gets as many threads, in a shape that fits its grid.
_DEFAULT_GROUPS: dict[int, Shape] = {1: (256,), 2: (8, 32), 3: (2, 4, 32)}
# CUDA's limit on its two slower axes.
MOST_GROUPS = 65535


def _extents(value: Any, what: str, least: int) -> Shape:
    try:
        extents = tuple(map(operator.index, value if isinstance(value, tuple | list) else (value,)))
    except TypeError:
        raise LaunchError(f"The {what} must be an integer or a tuple of integers, not {value!r}.") from None
    if not 1 <= len(extents) <= 3:
        raise LaunchError(f"The {what} must have one, two or three axes, not {len(extents)}.")
    if min(extents) < least:
        raise LaunchError(f"The {what} cannot be {extents}: each axis is at least {least}.")
    return extents


def c_order(extents: tuple[Any, ...]) -> Any:
    """Three axes, the fastest first."""
    return (*extents[::-1], 1, 1)[:3]


def _fitted_group(threads: Shape, count: int, widest: int) -> Shape:
    """Powers of two that multiply to `count`, the last as large as leaves few threads outside the grid."""
    group: list[int] = []
    for axis in reversed(range(1, len(threads))):
        extent, left = threads[axis], count // math.prod(group)
        # An axis gets more than `widest` only if the slower ones have no use for the threads.
        size = min(left, _power_of_two(extent), max(widest, left // math.prod(map(_power_of_two, threads[:axis]))))
        # A row of 32 threads reads whole cache lines.
        while size * math.prod(group) > 32 and -extent % size > extent // 8:
            size //= 2
        group.append(size)
    return count // math.prod(group), *reversed(group)


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


class Grid:
    __slots__ = ("explicit_group", "fitted", "group", "groups", "pieces", "shifts", "size", "threads", "wide")

    def __init__(self, threads: Any, group: Any, groups: Any) -> None:
        if (threads is None) == (groups is None) or (groups is not None and group is None):
            raise LaunchError("Give .over either a grid of threads, or groups= together with group=.")
        counted = _extents(groups, "number of groups", 0) if threads is None else _extents(threads, "grid", 0)
        self.explicit_group = group is not None
        self.group = _DEFAULT_GROUPS[len(counted)] if group is None else _extents(group, "group", 1)
        if len(self.group) != len(counted):
            raise LaunchError(f"The grid {counted} and the group {self.group} must have the same number of axes.")
        self.threads: Shape = tuple(map(operator.mul, counted, self.group)) if threads is None else counted
        self.groups = tuple(-(-count // size) for count, size in zip(self.threads, self.group, strict=True))
        padded = max(map(operator.mul, self.groups, self.group))
        self.size = math.prod(self.threads)
        self.wide = max(self.size, padded) >= WIDE
        if self.size >= 2**48:
            raise LaunchError(f"The grid {self.threads} is too large: the limit is 2**48 threads.")
        # Launches that no device refuses: the groups of each in C's order, and its first group in ours.
        limits = (*(MOST_GROUPS,) * (len(counted) - 1), WIDE // self.group[-1])
        starts = itertools.product(*(range(0, count, limit) for count, limit in zip(self.groups, limits, strict=True)))
        self.pieces = [
            (c_order(tuple(map(min, map(operator.sub, self.groups, start), limits))), start) for start in starts
        ]
        self.fitted: dict[int, Grid] = {}
        # In groups of powers of two, where each axis's id starts among the bits of a thread's index.
        self.shifts = tuple(math.prod(self.group[axis + 1 :]).bit_length() - 1 for axis in range(len(counted)))

    def fit(self, widest: int) -> Grid:
        """The same threads, in groups of a shape that suits them."""
        group = _fitted_group(self.threads, math.prod(self.group), widest)
        return self.fitted.setdefault(widest, Grid(self.threads, group, None))


def check_group(name: str, group: tuple[int, ...], device: Device) -> None:
    if math.prod(group) > device.max_group_size:
        raise LaunchError(
            f"'{name}' is launched in groups of {math.prod(group)} threads, but the limit on {device.name} is "
            f"{device.max_group_size}. Pass a smaller group=."
        )
