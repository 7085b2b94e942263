"""Plans one pass of a Fourier transform over an array, and makes the tables of roots that it reads."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable

import numpy as np

from ..._arrays import libraries, views
from ..._arrays.allocation import allocate
from ..._arrays.array import Array
from ..._base.dtypes import DType, HostArray, complex_dtype, part_dtype
from ..._base.layout import Shape
from ..._creation import asarray
from ..._launch.kernel import Kernel
from ..._runtime import queues
from ..._runtime.queues import Queue
from ...primitives import _limits
from .butterflies import FINE_STEPS, LARGEST_RADIX, Pass, Stage, transform_lines
from .mapping import separate

# Most GPUs allow this much for a group, and can then still run several groups on a unit.
_MOST_SHARED = 48 << 10
MOST_TABLES = 64
# A leg of a transform's route, with all worked out but its array. It takes a dense array of any shape, and gives one.
Leg = Callable[[Array], Array]
_tables: dict[Hashable, Array] = libraries.table()


@functools.lru_cache(1024)
def split(length: int, limit: int) -> tuple[int, ...]:
    """As few factors up to `limit` as will do, evenly sized and falling. There are none if a prime exceeds a radix."""
    primes = []
    for p in range(2, LARGEST_RADIX):
        while length % p == 0:
            primes.append(p)
            length //= p
    if length > 1:
        return ()
    for count in range(1, len(primes) + 2):
        factors = [1] * count
        for p in reversed(primes):
            factors[factors.index(min(factors))] *= p
        if max(factors) <= limit:
            break
    return tuple(sorted(factors, reverse=True))


def padded_length(length: int) -> int:
    """For Bluestein's algorithm, which makes a transform a convolution."""
    least = 2 * length - 1
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5))


def group_capacity(backend: Queue, dtype: DType) -> int:
    """The points that a group holds, in registers and, with their gaps, in shared memory."""
    room = min(backend.device.shared_memory, _MOST_SHARED) // dtype.itemsize * 3 // 4
    return min(room, LARGEST_RADIX * _limits.group_threads(backend))


def _stages(radices: tuple[int, ...], first_root: int, is_across: bool, ends_across: bool) -> tuple[Stage, ...]:
    stages = []
    for s, radix in enumerate(radices):
        done, across = math.prod(radices[:s]), ends_across if 0 < s == len(radices) - 1 else is_across
        stages.append(Stage(radix, done, math.prod(radices) // radix, first_root, across))
        first_root += (radix - 1) * done
    return tuple(stages)


@functools.lru_cache(1024)
def _plan(lengths: tuple[int, int, int], across: tuple[bool, bool], continues: bool, most: int, capacity: int) -> Pass:
    """`lengths` are as in a `Pass`, `across` says whether lines are interleaved in the source and in the target."""
    is_smooth = bool(split(lengths[0], LARGEST_RADIX))
    points = lengths[0] if is_smooth else padded_length(lengths[0])
    radices = split(points, LARGEST_RADIX)
    # The first stage back takes over the registers of the last one there.
    back = () if is_smooth else _stages(radices[::-1], points - 1, *across)
    butterflies = points // radices[0]
    trips = max(LARGEST_RADIX // radices[0] if across[0] else 1, -(-butterflies // most))
    threads = -(-butterflies // trips)
    # An odd pitch puts the same point of neighbouring lines into different banks.
    pitch = (points + points // LARGEST_RADIX) | 1
    lines = max(1, min(most // threads, capacity // points))
    return Pass(_stages(radices, 0, *across), back, lines, threads, pitch, *lengths, continues)


def _roots(exponents: HostArray, length: int) -> HostArray:
    """exp(-2πi k / length). Whole quarter turns are taken out first, so that those are exact."""
    quarters, rest = np.divmod(4 * (exponents % length), length)
    roots: HostArray = np.exp(-0.5j * np.pi * rest / length) * np.array([1, -1j, -1, 1j])[quarters]
    return roots


def all_roots(length: int) -> HostArray:
    return _roots(np.arange(length), length)


def _stage_roots(stages: tuple[Stage, ...]) -> HostArray:
    each = [_roots(np.outer(range(1, s.radix), range(s.done)).astype(int).ravel(), s.done * s.radix) for s in stages]
    return np.concatenate([*each, [1]])


def _pass_roots(length: int) -> HostArray:
    return _roots(np.concatenate([np.arange(FINE_STEPS), np.arange(0, length, FINE_STEPS)]), length)


def chirp_table(length: int) -> HostArray:
    """Bluestein's chirp, padded with zeros, and then the spectrum of its conjugate, with the inverse's scale."""
    chirp = np.zeros(padded_length(length), complex)
    chirp[:length] = _roots(np.arange(length) ** 2, 2 * length)
    both_ways = chirp.conj()
    both_ways[:-length:-1] = both_ways[1:length]
    return np.concatenate([chirp, np.fft.fft(both_ways, norm="forward")])


def inverse_chirp_table(length: int) -> HostArray:
    return chirp_table(length).conj()


def table(backend: Queue, dtype: DType, make: Callable[..., HostArray], argument: Hashable) -> Array:
    """Worked out once on the host, in float64."""
    if (found := _tables.get(key := (id(backend), dtype, make, argument))) is None:
        # A recording would put the upload off, and later calls would find the table empty.
        with queues.observed_by():
            found = asarray(make(argument).astype(dtype), backend=backend)
        libraries.remember(_tables, key, found, MOST_TABLES)
    return found


@functools.lru_cache(MOST_TABLES)
def _kernel_for(plan: Pass) -> Kernel:
    """A launch compares its constants with those of the kernel's latest few, which for unequal plans takes long."""
    return separate(transform_lines)


def one_pass(
    backend: Queue, shape: Shape, kept: int, result: DType, length: int, done: int, scales: tuple[float, ...]
) -> Leg:
    """Transforms along the second of three axes, where earlier passes have finished the length `done`.

    If this is the only pass, the axis may hold the lower half of `length`, and the result its first `kept` terms.
    """
    dtype, (outer, taken, inner) = complex_dtype(part_dtype(result)), shape
    is_whole = length >= taken
    steps = (inner, inner, inner) if is_whole else (taken // length * inner, done * inner, inner)
    lengths = (length, taken, kept) if is_whole else (length, length, length)
    across = steps[0] > 1, steps[1] > 1
    plan = _plan(lengths, across, done > 1, _limits.group_threads(backend), group_capacity(backend, dtype))
    factors = roots = table(backend, dtype, _stage_roots, plan.stages + plan.stages_back)
    if plan.continues or plan.stages_back:
        factors = table(backend, dtype, *((_pass_roots, done * length) if plan.continues else (chirp_table, length)))
    groups = -(-math.prod(shape) // (plan.taken * plan.lines))
    launch = _kernel_for(plan).over(groups=groups, group=plan.lines * plan.threads)
    numbers = tuple(map(part_dtype(dtype).type, scales))

    def run(x: Array) -> Array:
        out = allocate(backend, (outer * kept * inner,), result)
        launch(plan, views.flat(x), out, roots, factors, steps, numbers)
        return out

    return run
