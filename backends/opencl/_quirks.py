"""What each OpenCL driver gets wrong or cannot do, in the versions where that was seen, and the way round it."""

from __future__ import annotations

import dataclasses
import re
import sys
from collections.abc import Callable
from typing import NamedTuple

from accel._compiler.emit.tables import Tables
from accel.protocol import Device, Dialect

from . import _spellings


class Quirk(NamedTuple):
    # A pattern for "platform | platform's version | device". It matches later versions too, until they are tested.
    driver: str
    seen_in: str
    reason: str
    passes: tuple[str, ...] = ()
    # For the driver's compiler.
    options: tuple[str, ...] = ()
    # Changes the C for some operations.
    respell: Callable[[Tables], None] | None = None
    # What the driver claims, but accel must not use.
    distrusts: str = ""
    # The share of a thread's stack that a group's private arrays may take.
    stack_share: float = 0
    max_loop_trips: int = 0


_POCL, _INTEL_CPU = r"^Portable Computing Language", r"^Intel\(R\) OpenCL \|"
_POCL_FROM_7 = _POCL + r"(?!.*PoCL [1-6]\.)"
QUIRKS = (
    Quirk(_POCL, "3.1", "It may vectorise across threads that share one private array.", ("volatile_private_arrays",)),
    Quirk(
        _POCL,
        "3.1",
        "Where a thread's own branch is joined to one with a barrier, all go one way.",
        ("fence_branches",),
    ),
    Quirk(
        _POCL,
        "3.1 and 7.1",
        "Where a thread's own branch ends a branch that has a barrier, all go the first thread's way.",
        ("unoptimised_conditional_barriers",),
    ),
    Quirk(
        _POCL,
        "3.1",
        "Private arrays past the end of a thread's stack end the process.",
        stack_share=1 / 2,
    ),
    Quirk(
        _POCL_FROM_7,
        "7.1",
        "It loads a value again after a barrier, unless it is volatile.",
        ("volatile_loads",),
    ),
    Quirk(
        _POCL_FROM_7,
        "7.1",
        "It adds barriers to a loop that all threads run, and then sends them all one way at the next branch.",
        ("hide_uniform_loops",),
    ),
    Quirk(
        _POCL + r".*\| (basic|cpu|pthread)-",
        "3.1 and 7.1",
        "Given a NaN or an infinity that it knows in advance, its library gives anything, or loses the next code.",
        respell=_spellings.hide_arguments,
    ),
    Quirk(_POCL, "7.1", "Its subgroups are made of barriers, as the portable ones are.", distrusts="subgroups"),
    Quirk(
        _INTEL_CPU,
        "2026.2",
        "It dies of SIGBUS on private arrays that are indexed at run time.",
        ("volatile_private_arrays",),
    ),
    Quirk(
        _INTEL_CPU,
        "2026.2",
        "Its optimiser gives all threads one thread's `-x` after a barrier, and gets some loops and signs wrong.",
        options=("-cl-opt-disable",),
    ),
    Quirk(
        r"\| llvmpipe",
        "Mesa 22.3",
        "It ends a thread's loops once they have made so many trips.",
        ("detect_cut_loops",),
        max_loop_trips=65535,
    ),
    Quirk(
        r"\| llvmpipe",
        "Mesa 22.3",
        "It gives 32 as the largest group of kernels that take more.",
        distrusts="group_limit",
    ),
    Quirk(
        r"\| llvmpipe", "Mesa 22.3", "Private arrays, a vector's worth at once, overflow the stack.", stack_share=1 / 16
    ),
    Quirk(
        r"\| llvmpipe",
        "Mesa 22.3",
        "It gives anything for `x / 0.0`, and zero for `0.0 * x`, where it knows the zero in advance.",
        respell=_spellings.hide_zeros,
    ),
    Quirk(
        r"\| llvmpipe",
        "Mesa 22.3",
        "It takes a float that has been an integer for a truncated one, whose zero may be negative.",
        respell=_spellings.keep_zeros_unsigned,
    ),
    Quirk(
        r"\| llvmpipe",
        "Mesa 22.3",
        "Its compiler crashes at `c ? x : 1`, where x is an int8.",
        respell=_spellings.select_bytes_by_call,
    ),
    Quirk(
        r"^rusticl",
        "Mesa 22.3",
        "Its `tgamma` is `exp(lgamma(x))`, which is 64 ulp out by 18.",
        respell=_spellings.reduce_gamma,
    ),
    Quirk(
        r"^NVIDIA CUDA",
        "CUDA 13.0",
        "It gives 256 as the largest group of kernels that take more.",
        distrusts="group_limit",
    ),
)


def quirks_of(platform: str, version: str, device: str) -> list[Quirk]:
    return [quirk for quirk in QUIRKS if re.search(quirk.driver, f"{platform} | {version} | {device}", re.IGNORECASE)]


def _stack_bytes() -> int:
    """Of a driver's threads: glibc gives them the main one's size, or 2 MiB if that has no limit."""
    if sys.platform != "linux":
        return 512 << 10
    import resource

    size = resource.getrlimit(resource.RLIMIT_STACK)[0]
    return 2 << 20 if size == resource.RLIM_INFINITY else min(size, 8 << 20)


def for_dialect(dialect: Dialect, quirks: list[Quirk]) -> Dialect:
    added = tuple(option for quirk in quirks for option in quirk.options)
    options = {mode: (*own, *added) for mode, own in dialect.options.items()}
    tables = Tables(dialect.syntax["helper"], dict(dialect.operations))
    for quirk in quirks:
        if quirk.respell:
            quirk.respell(tables)
    helpers, passes = {**dialect.helpers, **tables.helpers}, tuple(name for quirk in quirks for name in quirk.passes)
    return dataclasses.replace(dialect, operations=tables.operations, helpers=helpers, options=options, passes=passes)


def for_device(device: Device, quirks: list[Quirk]) -> Device:
    share = max((quirk.stack_share for quirk in quirks), default=0)
    trips = max((quirk.max_loop_trips for quirk in quirks), default=0)
    return dataclasses.replace(device, private_memory=int(_stack_bytes() * share), max_loop_trips=trips)
