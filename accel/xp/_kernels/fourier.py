"""Routes Fourier transforms of any length through as few passes over the array as a group's shared memory allows."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

from ..._arrays import libraries
from ..._arrays.allocation import allocate
from ..._arrays.array import Array
from ..._base.dtypes import DType, complex_dtype, part_dtype
from ..._base.layout import Shape
from ..._copying import converted, dense, filled, is_small, reshaped
from ..._runtime.queues import Queue
from .._elementwise import conj, multiply, real
from .._manipulation import concat
from .butterflies import LARGEST_RADIX, transform_plainly
from .fourier_passes import (
    MOST_TABLES,
    Leg,
    all_roots,
    chirp_table,
    group_capacity,
    inverse_chirp_table,
    one_pass,
    padded_length,
    split,
    table,
)

# Up to this length, a small array is transformed by the definition, which compiles nothing for a new length.
LONGEST_PLAIN = 64
# Where a line's points lie apart, a group takes at least so many lines, to read whole sectors of memory.
_LEAST_LINES = 8
_routes: dict[Hashable, tuple[list[Leg], Shape]] = libraries.table()


def _through(legs: Sequence[Leg], x: Array, shape: Shape) -> Array:
    for leg in legs:
        x = leg(x)
    return reshaped(x, shape)


def _by_definition(backend: Queue, shape: Shape, dtype: DType, sign: float, scale: float) -> Leg:
    roots, launch = table(backend, dtype, all_roots, shape[1]), transform_plainly.over(shape)
    scales = tuple(map(part_dtype(dtype).type, (sign, scale, sign * scale)))

    def run(x: Array) -> Array:
        out = allocate(backend, shape, dtype)
        launch(reshaped(x, shape), out, roots, scales)
        return out

    return run


def _by_convolution(backend: Queue, shape: Shape, dtype: DType, sign: float, scale: float) -> Leg:
    """Bluestein's algorithm, for lines that have a large prime factor and do not fit one group."""
    outer, length, inner = shape
    points = padded_length(length)
    chirps = table(backend, dtype, inverse_chirp_table if sign < 0 else chirp_table, length)
    long = outer, points, inner
    there, back = _in_full(backend, long, dtype, 1, 1), _in_full(backend, long, dtype, -1, scale)

    def run(x: Array) -> Array:
        chirp, spectrum = chirps[:length, None], chirps[points:, None]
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
    if not (factors := split(length, group_capacity(backend, dtype) // _LEAST_LINES)):
        return [_by_convolution(backend, shape, dtype, sign, scale)]
    passes = []
    for k, factor in enumerate(factors):
        scales = 1 if k else sign, *((scale, sign * scale) if k == len(factors) - 1 else (1, 1))
        passes.append(one_pass(backend, shape, length, dtype, factor, math.prod(factors[:k]), scales))
    return passes


def _along(
    backend: Queue, shape: Shape, given: DType, length: int, kept: int, result: DType, sign: float, scale: float
) -> list[Leg]:
    """The first `kept` terms of a transform along the second of three axes, which may hold only the lower half."""
    (outer, taken, inner), working = shape, complex_dtype(part_dtype(result))
    capacity, full = group_capacity(backend, working), (outer, length, inner)
    if not split(length, LARGEST_RADIX):
        fits = padded_length(length) <= capacity
    else:
        fits = length <= (capacity if inner == 1 else capacity // _LEAST_LINES)
    if fits and not _is_plain(shape, length):
        return [one_pass(backend, shape, kept, result, length, 1, (sign, scale, sign * scale))]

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
    legs, shape = _routes.get(key) or libraries.remember(_routes, key, _route(name, x, s, axes, norm), MOST_TABLES)
    return _through(legs, x, shape)
