"""The kernels of the blocked QR factorisation, which find Householder reflectors and apply them.

They work on `w[matrix, column, row]`, so that threads run down columns. Indices follow from the launch's arguments, so
only checked mode checks them.
"""

from __future__ import annotations

import math
from typing import Any

import numpy

from ..._arrays.array import Array
from ..._language.helpers import function
from ..._language.intrinsics import (
    Const,
    barrier,
    global_id,
    group_id,
    group_size,
    local_id,
    private,
    shared,
    unroll,
)
from ..._language.linear_algebra import _squared
from ..._launch.kernel import kernel

# A type checker would take NumPy's functions for the host's.
np: Any = numpy
# A group's sums take two steps, with so many partial results between them.
_PARTS = 8


@function
def _eliminate(w: Any, j: Any, first: Any, end: Any, divisor: Any, factors: Any) -> None:
    """Below the diagonal, divides column j, and takes its multiples from the panel's later columns."""
    matrix, threads, side, at_once = group_id(0), group_size(1), w.shape[2], 16 // w.dtype.itemsize
    for top in range(j + 1 + local_id(1), side, at_once * threads):
        rows = [top + k * threads for k in range(at_once)]
        # All loads come before any store, so that they are under way together.
        heads = [w[matrix, j, i] if i < side else 0 for i in rows]
        others = [
            [w[matrix, first + c, i] if j < first + c < end and i < side else 0 for c in range(1, len(factors))]
            for i in rows
        ]
        for i, head, other in zip(rows, heads, others, strict=True):
            if i < side:
                w[matrix, j, i] = x = head / divisor
                for c in unroll(range(1, len(factors))):
                    if j < first + c < end:
                        w[matrix, first + c, i] = other[c - 1] - x * factors[c]


@function
def _add_up(sums: Any, parts: Any) -> None:
    """Leaves in `parts[c]` what adds up to the group's total of `sums[c]`."""
    t, threads = local_id(1), group_size(1)
    # The padding puts the rows into different banks.
    terms = shared((len(sums), threads + _PARTS), sums.dtype)
    for c in unroll(range(len(sums))):
        terms[c, t] = sums[c]
    barrier()
    row, part = divmod(t, _PARTS)
    if row < len(sums):
        parts[row, part] = sum(terms[row, part + k] for k in range(0, threads, _PARTS))
    barrier()


@kernel(unchecked=True)
def qr_panel(width: Const[int], w: Array, grams: Array, stop: int, first: int) -> None:
    """One group finds LAPACK's reflectors for the columns from `first` on, whose squares must not overflow.

    `grams[matrix, j]` gets the product of reflector j with each earlier one of the panel, and then its own tau.
    """
    matrix, t, end, facts = group_id(0), local_id(1), min(first + width, stop), np.finfo(w.dtype)
    parts, factors, sums = shared((width, _PARTS), w.dtype), shared(width, w.dtype), private(width, w.dtype)
    for j in range(first, end):
        sums[:] = 0
        # One pass gives the column's length, and its product with every other.
        for i in unroll(range(j + 1 + t, w.shape[2], group_size(1)), by=4):
            x = np.conj(w[matrix, j, i])
            for c in unroll(range(width)):
                sums[c] += x * w[matrix, min(first + c, end - 1), i]
        alpha, head = w[matrix, j, j], w[matrix, min(first + t, end - 1), j]
        _add_up(sums, parts)
        tail = sum(parts[j - first]).real
        # What is too small to square is also far too small to matter.
        is_there = tail + alpha.imag * alpha.imag < facts.tiny / facts.eps**2
        beta = alpha.real if is_there else -math.copysign(math.sqrt(_squared(alpha) + tail), alpha.real)
        tau, divisor = (0, 1) if is_there else ((beta - alpha) / beta, alpha - beta)
        if first + t < end:
            product = head + sum(parts[t]) / np.conj(divisor)
            factors[t] = factor = np.conj(tau) * product
            grams[matrix, j, t] = tau if first + t == j else product
            if first + t >= j:
                w[matrix, first + t, j] = beta if first + t == j else head - factor
        barrier()
        _eliminate(w, j, first, end, divisor, factors)
        barrier()


@function
def _reflector(w: Any, matrix: Any, j: Any, i: Any) -> Any:
    stored = w[matrix, j, i]
    return stored if i > j else 1 if i == j else 0


@kernel(unchecked=True)
def qr_columns(width: Const[int], w: Array, grams: Array, first: int) -> None:
    """A group applies all the panel's reflectors to each of the columns after it, in two passes."""
    matrix, t, column = group_id(0), local_id(1), first + width + group_id(1)
    parts, sums = shared((width, _PARTS), w.dtype), private(width, w.dtype)
    sums[:] = 0
    for i in unroll(range(first + t, w.shape[2], group_size(1)), by=4):
        for c in unroll(range(width)):
            sums[c] += np.conj(_reflector(w, matrix, first + c, i)) * w[matrix, column, i]
    _add_up(sums, parts)
    for k in unroll(range(width)):
        earlier = sum(grams[matrix, first + k, c] * sums[c] for c in range(k))
        sums[k] = np.conj(grams[matrix, first + k, k]) * (sum(parts[k]) - earlier)
    for i in range(first + t, w.shape[2], group_size(1)):
        w[matrix, column, i] -= sum(_reflector(w, matrix, first + c, i) * sums[c] for c in range(width))


@kernel(unchecked=True)
def unpack_reflectors(w: Array, grams: Array, start: int, inverts: bool, plain: Array, scaled: Array) -> None:
    """A block's reflectors as rows, and their conjugates times tau, or times its conjugate for the inverse."""
    matrix, j, i = global_id()
    tau = grams[matrix, start + j, j % grams.shape[2]]
    plain[matrix, j, i] = v = _reflector(w, matrix, start + j, start + i)
    scaled[matrix, j, i] = (np.conj(tau) if inverts else tau) * np.conj(v)
