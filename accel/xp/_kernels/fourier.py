"""Plans Fourier transforms of any length, as few passes over the array as a group's shared memory allows."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from ..._arrays import libraries, views
from ..._arrays.allocation import allocate
from ..._arrays.array import Array
from ..._base.dtypes import DType, HostArray, complex_dtype, part_dtype
from ..._base.layout import Shape
from ..._copying import converted, dense, filled, is_small, reshaped
from ..._creation import asarray
from ..._launch.kernel import Kernel
from ..._runtime import queues
from ..._runtime.queues import Queue
from ...primitives import _limits
from .._elementwise import conj, multiply, real
from .._manipulation import concat
from .butterflies import FINE_STEPS, LARGEST_RADIX, Pass, Stage, transform_lines, transform_plainly
from .mapping import separate

# Up to this length, a small array is transformed by the definition, which compiles nothing for a new length.
LONGEST_PLAIN = 64
# Where a line's points lie apart, a group takes at least so many lines, to read whole sectors of memory.
_LEAST_LINES = 8
# Most GPUs allow this much for a group, and can then still run several groups on a unit.
_MOST_SHARED = 48 << 10
_MOST_TABLES = 64
# A leg of a transform's route, with all worked out but its array. It takes a dense array of any shape, and gives one.
Leg = Callable[[Array], Array]
_tables: dict[Hashable, Array] = libraries.table()
_routes: dict[Hashable, tuple[list[Leg], Shape]] = libraries.table()


@functools.lru_cache(1024)
def _split(length: int, limit: int) -> tuple[int, ...]:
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


def _padded_length(length: int) -> int:
    """For Bluestein's algorithm, which makes a transform a convolution."""
    least = 2 * length - 1
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5))


def _capacity(backend: Queue, dtype: DType) -> int:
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
    is_smooth = bool(_split(lengths[0], LARGEST_RADIX))
    points = lengths[0] if is_smooth else _padded_length(lengths[0])
    radices = _split(points, LARGEST_RADIX)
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


def _all_roots(length: int) -> HostArray:
    return _roots(np.arange(length), length)


def _stage_roots(stages: tuple[Stage, ...]) -> HostArray:
    each = [_roots(np.outer(range(1, s.radix), range(s.done)).astype(int).ravel(), s.done * s.radix) for s in stages]
    return np.concatenate([*each, [1]])


def _pass_roots(length: int) -> HostArray:
    return _roots(np.concatenate([np.arange(FINE_STEPS), np.arange(0, length, FINE_STEPS)]), length)


def _chirp(length: int) -> HostArray:
    """Bluestein's chirp, padded with zeros, and then the spectrum of its conjugate, with the inverse's scale."""
    chirp = np.zeros(_padded_length(length), complex)
    chirp[:length] = _roots(np.arange(length) ** 2, 2 * length)
    both_ways = chirp.conj()
    both_ways[:-length:-1] = both_ways[1:length]
    return np.concatenate([chirp, np.fft.fft(both_ways, norm="forward")])


def _table(backend: Queue, dtype: DType, make: Callable[..., HostArray], argument: Hashable) -> Array:
    """Worked out once on the host, in float64."""
    if (table := _tables.get(key := (id(backend), dtype, make, argument))) is None:
        # A recording would put the upload off, and later calls would find the table empty.
        with queues.observed_by():
            table = asarray(make(argument).astype(dtype), backend=backend)
        libraries.remember(_tables, key, table, _MOST_TABLES)
    return table


@functools.lru_cache(_MOST_TABLES)
def _kernel_for(plan: Pass) -> Kernel:
    """A launch compares its constants with those of the kernel's latest few, which for unequal plans takes long."""
    return separate(transform_lines)


def _pass(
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
    plan = _plan(lengths, across, done > 1, _limits.group_threads(backend), _capacity(backend, dtype))
    factors = roots = _table(backend, dtype, _stage_roots, plan.stages + plan.stages_back)
    if plan.continues or plan.stages_back:
        factors = _table(backend, dtype, *((_pass_roots, done * length) if plan.continues else (_chirp, length)))
    groups = -(-math.prod(shape) // (plan.taken * plan.lines))
    launch = _kernel_for(plan).over(groups=groups, group=plan.lines * plan.threads)
    numbers = tuple(map(part_dtype(dtype).type, scales))

    def run(x: Array) -> Array:
        out = allocate(backend, (outer * kept * inner,), result)
        launch(plan, views.flat(x), out, roots, factors, steps, numbers)
        return out

    return run


def _through(legs: Sequence[Leg], x: Array, shape: Shape) -> Array:
    for leg in legs:
        x = leg(x)
    return reshaped(x, shape)


def _by_definition(backend: Queue, shape: Shape, dtype: DType, sign: float, scale: float) -> Leg:
    roots, launch = _table(backend, dtype, _all_roots, shape[1]), transform_plainly.over(shape)
    scales = tuple(map(part_dtype(dtype).type, (sign, scale, sign * scale)))

    def run(x: Array) -> Array:
        out = allocate(backend, shape, dtype)
        launch(reshaped(x, shape), out, roots, scales)
        return out

    return run


def _by_convolution(backend: Queue, shape: Shape, dtype: DType, sign: float, scale: float) -> Leg:
    """Bluestein's algorithm, for lines that have a large prime factor and do not fit one group."""
    outer, length, inner = shape
    points, table = _padded_length(length), _table(backend, dtype, _chirp, length)
    long = outer, points, inner
    there, back = _in_full(backend, long, dtype, 1, 1), _in_full(backend, long, dtype, -1, scale)

    def run(x: Array) -> Array:
        chirp, spectrum = (conj(each) if sign < 0 else each for each in (table[:length, None], table[points:, None]))
        zeros = filled(backend, (outer, points - length, inner), dtype.type(0))
        padded = concat([reshaped(x, shape) * chirp, zeros], axis=1)
        convolved = _through(back, _through(there, padded, long) * spectrum, long)
        return multiply(convolved[:, :length], chirp)

    return run


def _is_plain(shape: Shape, length: int) -> bool:
    return is_small(math.prod(shape)) and length <= LONGEST_PLAIN


def _in_full(backend: Queue, shape: Shape, dtype: DType, sign: float, scale: float) -> list[Leg]:
    """All terms of complex lines that are too long for one group, or small enough for the definition."""
    if _is_plain(shape, length := shape[1]):
        return [_by_definition(backend, shape, dtype, sign, scale)]
    if not (factors := _split(length, _capacity(backend, dtype) // _LEAST_LINES)):
        return [_by_convolution(backend, shape, dtype, sign, scale)]
    passes = []
    for k, factor in enumerate(factors):
        scales = 1 if k else sign, *((scale, sign * scale) if k == len(factors) - 1 else (1, 1))
        passes.append(_pass(backend, shape, length, dtype, factor, math.prod(factors[:k]), scales))
    return passes


def _along(
    backend: Queue, shape: Shape, given: DType, length: int, kept: int, result: DType, sign: float, scale: float
) -> list[Leg]:
    """The first `kept` terms of a transform along the second of three axes, which may hold only the lower half."""
    (outer, taken, inner), working = shape, complex_dtype(part_dtype(result))
    capacity, full = _capacity(backend, working), (outer, length, inner)
    if not _split(length, LARGEST_RADIX):
        fits = _padded_length(length) <= capacity
    else:
        fits = length <= (capacity if inner == 1 else capacity // _LEAST_LINES)
    if fits and not _is_plain(shape, length):
        return [_pass(backend, shape, kept, result, length, 1, (sign, scale, sign * scale))]

    def complete(x: Array) -> Array:
        x = reshaped(x, shape)
        return converted(concat([x, conj(x[:, length - taken : 0 : -1])], axis=1) if taken < length else x, working)

    def cut(x: Array) -> Array:
        terms = reshaped(x, full)[:, :kept]
        return dense(terms if result == working else real(terms))

    before = [complete] if (taken, given) != (length, working) else []
    after = [cut] if (kept, result) != (length, working) else []
    return [*before, *_in_full(backend, full, working, sign, scale), *after]


def _route(name: str, x: Array, s: Shape, axes: Shape, norm: str) -> tuple[list[Leg], Shape]:
    """What takes an array like x to its transform, and that transform's shape."""
    sign, dtype = -1 if name.startswith("i") else 1, complex_dtype(part_dtype(x.dtype))
    power = 0.5 if norm == "ortho" else float((norm == "backward") == (sign < 0))
    shape, given, legs = [*x.shape], x.dtype, []
    # The real signal lies along the last of the axes, so that one comes first or last.
    for axis, length in [*zip(axes, s, strict=True)][:: 1 if name == "irfftn" else -1]:
        kept = length // 2 + 1 if name == "rfftn" and axis == axes[-1] else length
        result = part_dtype(dtype) if name == "irfftn" and axis == axes[-1] else dtype
        lines = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
        legs += _along(x.backend, lines, given, length, kept, result, sign, length**-power)
        shape[axis], given = kept, result
    return legs, tuple(shape)


def transform(name: str, x: Array, s: Shape, axes: Shape, norm: str) -> Array:
    """NumPy's `fftn`, `ifftn`, `rfftn` or `irfftn` of a dense array.

    The route is remembered, since finding it takes the host as long as a GPU takes for millions of points.
    """
    key = id(x.backend), name, x.shape, x.dtype, s, axes, norm, is_small(x.size)
    legs, shape = _routes.get(key) or libraries.remember(_routes, key, _route(name, x, s, axes, norm), _MOST_TABLES)
    return _through(legs, x, shape)
