"""Blocked Cholesky, LU and QR factorisations of stacks with three axes.

A block of columns is factorised in narrow panels. What it does to the rest of the matrix is then one matrix product,
which is nearly all of the arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..._arrays import views
from ..._arrays.allocation import allocate
from ..._arrays.array import Array
from ..._base.dtypes import INT32, unsigned
from ..._copying import assign, dense, duplicate, filled, reshaped
from ...primitives import _limits
from .. import _elementwise as elementwise
from .. import _statistics as statistics
from .._applying import apply
from .._creation import arange, eye, triu
from .._handing_over import NOT_DEFINITE, SINGULAR, raise_if
from .._searching import count_nonzero, where
from ..linalg._vectors import diagonal
from . import pivoting, products, reflectors, triangles

Operations = dict[str, Callable[..., tuple[Array, ...]]]

# A multiple of every panel's width.
BLOCK = 256
# The first is bounded by a thread's registers, and the second by the sums that a group's shared memory holds.
_LU_WIDTH, _QR_WIDTH = 16, 8
# The columns that a group takes in a substitution, and in exchanging rows. It divides the width of a panel.
_COLUMNS = 8
# A product of few tiles is cut along its depth, into pieces of this length, to give a GPU enough groups.
_PIECE = 512


def _tile_width(x: Array) -> int:
    """As many values as a thread keeps in registers."""
    return 32 if x.dtype.itemsize <= 8 else 16


def _panel_group(w: Array) -> tuple[int, int]:
    """Short columns leave most of a large group idle."""
    device, threads = w.backend.device, _limits.group_threads(w.backend)
    fits = 2 * _QR_WIDTH * threads * w.dtype.itemsize <= device.shared_memory
    return 1, threads if fits and device.supports("gpu") and w.shape[2] > threads else _limits.LEAST_GROUP


def _deep_product(a: Array, b: Array) -> Array:
    (count, rows, depth), columns = a.shape, b.shape[2]
    if (pieces := depth // _PIECE) < 3:
        return products.matmul(a, b)
    whole = pieces * _PIECE
    left = views.permuted(reshaped(a[..., :whole], (count, rows, pieces, _PIECE)), (0, 2, 1, 3))
    total = statistics.sum(products.matmul(left, reshaped(b[:, :whole], (count, pieces, _PIECE, columns))), axis=1)
    return total if whole == depth else apply("add", (total, products.matmul(a[..., whole:], b[:, whole:])), total)


def solve_triangular(triangle: Array, b: Array, *, is_upper: bool = False, is_unit: bool = False) -> None:
    """Overwrites b with the solution. The other triangle does not count, nor the diagonal of a unit one."""
    if is_upper:
        triangle, b = triangle[:, ::-1, ::-1], b[:, ::-1]
    count, side, columns = b.shape
    in_groups = _limits.works_in_groups(b.backend)
    # Wide groups pass fewer barriers for each column, which pays once there are enough of them to fill a GPU.
    is_full = in_groups and count * (columns // _tile_width(b)) >= 2 * b.backend.device.compute_units
    width = _tile_width(b) if is_full else _COLUMNS
    groups = count, -(-columns // width)
    if in_groups:
        threads = _limits.group_threads(b.backend) if side > _limits.LEAST_GROUP else _limits.LEAST_GROUP
        launch, step = triangles.substitute.over(groups=groups, group=(1, threads)), min(BLOCK, threads)
    else:
        launch = triangles.substitute_serially.over(groups=groups, group=(1, 1))
        step = min(BLOCK, math.isqrt(_limits.most_trips(b.backend)))
    for start in range(0, side, step):
        block, rest = slice(start, start + step), slice(start + step, None)
        tile = triangle[:, block, block]
        if count > 1 and tile._buffer is b._buffer:
            # The two are interleaved, and a launch may give up on proving that they do not overlap.
            tile = duplicate(tile, tile.dtype)
        launch(width, views.loose(tile), views.loose(b[:, block]), is_unit)
        if rest.start < side:
            products.subtract_product(b[:, rest], triangle[:, rest, block], b[:, block])


def cholesky(a: Array) -> tuple[Array]:
    """By way of the transpose and its upper factor, whose rows lie side by side in memory."""
    (count, side, _), backend, width = a.shape, a.backend, _tile_width(a)
    rest, upper = duplicate(a.mT, a.dtype), filled(backend, a.shape, a.dtype.type(0))
    failed, threads = filled(backend, (1,), INT32.type(0)), min(128, _limits.group_threads(backend))
    for start in range(0, side, BLOCK):
        stop = min(start + BLOCK, side)
        # One grid for the whole block spares each launch some work on the host.
        groups = count, max(1, -(-(side - start - width) // (threads - width)))
        launch = triangles.cholesky_panel.over(groups=groups, group=(1, threads))
        for first in range(start, stop, width):
            launch(width, rest, upper, failed, start, first)
        if stop < side:
            rows = upper[:, start:stop, stop:]
            conjugates = elementwise.conj(rows) if a.dtype.kind == "c" else rows
            products.subtract_product(rest[:, stop:, stop:], conjugates.mT, rows, only_upper=True)
    lower = dense(upper.mT)
    raise_if(failed, NOT_DEFINITE)
    return (lower,)


def _eliminated(a: Array, b: Array | None = None) -> tuple[Array, Array]:
    """[a | b] after Gaussian elimination with partial pivoting, and each pivot's row. Below the diagonal is rubbish."""
    count, side, _ = a.shape
    w = allocate(a.backend, (count, side + (0 if b is None else b.shape[2]), side), a.dtype)
    pivots, both = allocate(a.backend, (count, side), INT32), w.mT
    assign(both[..., :side], a)
    if b is not None:
        assign(both[..., side:], b)
    panel_group = _panel_group(w)
    eliminate = pivoting.lu_panel.over(groups=(count, 1), group=panel_group)
    group = panel_group if _limits.works_in_groups(a.backend) else (1, 1)
    for start in range(0, side, BLOCK):
        stop = min(start + BLOCK, side)
        for first in range(start, stop, _LU_WIDTH):
            eliminate(_LU_WIDTH, w, pivots, first)
            if (later := stop - first - _LU_WIDTH) > 0:
                pivoting.lu_columns.over(groups=(count, later), group=group)(_LU_WIDTH, w, pivots, first)
        if stop < w.shape[1]:
            before_last = (stop - start - 1) // _LU_WIDTH * _LU_WIDTH
            columns = before_last + w.shape[1] - stop
            exchange = pivoting.exchange_rows.over(groups=(count, -(-columns // _COLUMNS)), group=group)
            exchange(_COLUMNS, _LU_WIDTH, w, pivots, start, stop, before_last)
            solve_triangular(both[:, start:stop, start:stop], both[:, start:stop, stop:], is_unit=True)
        if stop < side:
            products.subtract_product(both[:, stop:, stop:], both[:, stop:, start:stop], both[:, start:stop, stop:])
    return both, pivots


def solve(a: Array, b: Array) -> tuple[Array]:
    both, side = _eliminated(a, b)[0], a.shape[1]
    x = duplicate(both[..., side:], a.dtype)
    solve_triangular(both[..., :side], x, is_upper=True)
    raise_if(statistics.any(diagonal(both) == 0), SINGULAR)
    return (x,)


def _identities(like: Array, columns: int) -> Array:
    count, rows, _ = like.shape
    return views.broadcast(eye(rows, columns, dtype=like.dtype, device=like.backend), (count, rows, columns))


def inv(a: Array) -> tuple[Array]:
    return solve(a, _identities(a, a.shape[1]))


def slogdet(a: Array) -> tuple[Array, Array]:
    upper, pivots = _eliminated(a)
    exchanges = count_nonzero(pivots != arange(a.shape[1], dtype=INT32, device=a.backend), axis=1)
    sign = statistics.prod(elementwise.sign(diagonal(upper)), axis=1) * (1 - 2 * (exchanges % 2))
    return sign, statistics.sum(elementwise.log(elementwise.abs(diagonal(upper))), axis=1)


def det(a: Array) -> tuple[Array]:
    """By logarithms, as in NumPy, since the product of the pivots can overflow on its way."""
    sign, logarithm = slogdet(a)
    return (sign * elementwise.exp(logarithm),)


def _reflect(w: Array, grams: Array, start: int, stop: int, c: Array, inverts: bool) -> None:
    """Multiplies c by the product of a block's reflections, or by its inverse.

    With the reflectors as the columns of V, and S = diag(tau) Vᴴ, that product is I - V (I + U)⁻¹ S, where U is the
    part of S V above the diagonal. The inverse has the part below it, and the conjugate of tau.
    """
    plain, scaled = (allocate(w.backend, (len(w), stop - start, c.shape[1]), w.dtype) for _ in range(2))
    reflectors.unpack_reflectors.over(plain.shape)(w, grams, start, inverts, plain, scaled)
    weights = _deep_product(scaled, c)
    solve_triangular(_deep_product(scaled, plain.mT), weights, is_upper=not inverts, is_unit=True)
    products.subtract_product(c, plain.mT, weights)


def _column_scales(a: Array) -> Array:
    """The power of two that is next below each column's largest element."""
    largest = statistics.max(elementwise.abs(a), axis=1, keepdims=True)
    word = unsigned(largest.dtype)
    powers = (largest.view(word) & int(np.array(math.inf, largest.dtype).view(word))).view(largest.dtype)
    return where(powers == 0, float(np.finfo(a.dtype).tiny), powers)


def qr(a: Array, mode: str) -> tuple[Array, ...]:
    """With the mode "r", only R."""
    (count, rows, columns), scales = a.shape, _column_scales(a)
    w, least = dense((a / scales).mT), min(rows, columns)
    grams, group = allocate(a.backend, (count, least, _QR_WIDTH), a.dtype), _panel_group(w)
    blocks = [(start, min(start + BLOCK, least)) for start in range(0, least, BLOCK)]
    find_reflectors = reflectors.qr_panel.over(groups=(count, 1), group=group)
    for start, stop in blocks:
        for first in range(start, stop, _QR_WIDTH):
            find_reflectors(_QR_WIDTH, w, grams, stop, first)
            if (later := stop - first - _QR_WIDTH) > 0:
                reflectors.qr_columns.over(groups=(count, later), group=group)(_QR_WIDTH, w, grams, first)
        if stop < columns:
            _reflect(w, grams, start, stop, w.mT[:, start:, stop:], inverts=True)
    inner = rows if mode == "complete" else least
    r = triu(w.mT[:, :inner] * scales)
    if mode == "r":
        return (r,)
    q = duplicate(_identities(a, inner), a.dtype)
    for start, stop in reversed(blocks):
        _reflect(w, grams, start, stop, q[:, start:, start:], inverts=False)
    return q, r


OPERATIONS: Operations = {"cholesky": cholesky, "det": det, "inv": inv, "qr": qr, "slogdet": slogdet, "solve": solve}
