"""Matrix products."""

from __future__ import annotations

import itertools
import math
from typing import Any

from ..._arrays import views
from ..._arrays.allocation import allocate
from ..._arrays.array import Array
from ..._base import layout
from ..._base.dtypes import INT32
from ..._copying import converted, is_small, reshaped
from ..._language.helpers import function
from ..._language.intrinsics import Const, barrier, global_id, group_id, load, local_id, private, shared, store, unroll
from ..._launch.kernel import kernel
from ...primitives import _limits
from .._applying import apply
from . import reducing

# A group of 256 threads makes a square tile of the result, each thread 8 by 8 of it, from 8 of the depth at a time.
_TILE, _DEPTH, _THREADS = 128, 8, 256
# With fewer results than this, a thread for each would leave most of a GPU idle.
_FEW_RESULTS = 1 << 14
# The operations for a term of float32 where each thread loads its own factors. In tiles it is one.
_PLAIN_COST = 8


@kernel
def multiply_plainly(a: Array, b: Array, out: Array) -> None:
    line, column = divmod(global_id(0), b.shape[2])
    matrix, row = divmod(line, a.shape[1])
    total = out.dtype.type(0)
    for k in unroll(range(a.shape[2]), by=4):
        total += a[matrix, row, k] * b[matrix, k, column]
    out[global_id(0)] = total


@kernel
def pad_matrices(source: Array, padded: Array) -> None:
    matrix, row, column = global_id()
    inside = row < source.shape[1] and column < source.shape[2]
    padded[matrix, row, column] = source[matrix, row, column] if inside else 0


@function
def _eight(tile: Any, k: Any, first: Any) -> Any:
    """Four from each half, so that neighbouring threads read neighbouring words."""
    return (*load(tile, (k, first), 4), *load(tile, (k, first + _TILE // 2), 4))


@kernel
def multiply_tiles(a: Array, b: Array, out: Array, subtracts: Const[bool], only_upper: Const[bool]) -> None:
    """`a` is transposed, and both are padded to whole tiles. The next slices are fetched while these are used."""
    (matrix, tile_row, tile_column), thread = group_id(), local_id(2)
    if only_upper and tile_column < tile_row:
        return
    top, left = tile_row * _TILE, tile_column * _TILE
    subgroup, lane = divmod(thread, 32)
    # A subgroup is 4 by 8 threads, and so shares most of what it reads.
    row, column = 4 * (subgroup // 2 * 4 + lane // 8), 4 * (subgroup % 2 * 8 + lane % 8)
    a_tiles, b_tiles = shared((2, _DEPTH, _TILE), a.dtype), shared((2, _DEPTH, _TILE), a.dtype)
    totals = private((8, 8), a.dtype)
    for i in unroll(range(8)):
        totals[i] = (0,) * 8
    a_next, b_next = load(a, (matrix, subgroup, top + 4 * lane), 4), load(b, (matrix, subgroup, left + 4 * lane), 4)
    steps = a.shape[1] // _DEPTH
    for step in range(steps):
        a_tile, b_tile = a_tiles[step & 1], b_tiles[step & 1]
        store(a_tile, (subgroup, 4 * lane), a_next)
        store(b_tile, (subgroup, 4 * lane), b_next)
        barrier()
        ahead = min(step + 1, steps - 1) * _DEPTH + subgroup
        a_next, b_next = load(a, (matrix, ahead, top + 4 * lane), 4), load(b, (matrix, ahead, left + 4 * lane), 4)
        for k in unroll(range(_DEPTH)):
            left_factors, right_factors = _eight(a_tile, k, row), _eight(b_tile, k, column)
            for i, x in enumerate(left_factors):
                for j, y in enumerate(right_factors):
                    totals[i, j] += x * y
    downs, acrosses = [[first + k % 4 + k // 4 * _TILE // 2 for k in range(8)] for first in (top + row, left + column)]
    for i, down in enumerate(downs):
        inside = [down < out.shape[1] and across < out.shape[2] for across in acrosses]
        if subtracts:
            for j, across in enumerate(acrosses):
                totals[i, j] = (out[matrix, down, across] if inside[j] else 0) - totals[i, j]
        for j, across in enumerate(acrosses):
            if inside[j]:
                out[matrix, down, across] = totals[i, j]


def _padded(x: Array) -> Array:
    shape = (x.shape[0], -(-x.shape[1] // _DEPTH) * _DEPTH, -(-x.shape[2] // _TILE) * _TILE)
    if shape == x.shape and x._kind.is_dense:
        return x
    padded = allocate(x.backend, shape, x.dtype)
    # A group is as deep as a sector of memory is long, so that even a transposed source is read in whole ones.
    pad_matrices.over(shape, group=(1, _DEPTH, 32))(views.loose(x), padded)
    return padded


def _in_tiles(a: Array, b: Array, out: Array, subtracts: bool = False, only_upper: bool = False) -> None:
    tiles = len(out), *(-(-extent // _TILE) for extent in out.shape[1:])
    multiply_tiles.over(groups=tiles, group=(1, 1, _THREADS))(_padded(a.mT), _padded(b), out, subtracts, only_upper)


def _suits_tiles(whole: layout.Shape, like: Array) -> bool:
    (count, rows, columns, depth), device, size = whole, like.backend.device, like.dtype.itemsize
    fits = device.max_group_size >= _THREADS and 4 * _DEPTH * _TILE * size <= device.shared_memory and size <= 8
    pays = min(rows, columns) >= 32 and depth >= _DEPTH and not is_small(count * rows * columns)
    return fits and pays and device.supports("gpu")


def _multiply_at_once(a: Array, b: Array, in_tiles: bool) -> Array:
    out = allocate(a.backend, (*a.shape[:2], b.shape[2]), a.dtype)
    if in_tiles:
        _in_tiles(a, b, out)
    else:
        multiply_plainly.over(out.size)(views.loose(a), views.loose(b), views.flat(out))
    return out


def _piece(whole: layout.Shape, in_tiles: bool, like: Array) -> layout.Shape:
    """The matrices, rows, columns and depth of a product that is short enough for one launch."""
    count, rows, columns, depth = whole
    depth = min(depth, _limits.most_trips(like.backend))
    unit, cost = (_TILE, 1) if in_tiles else (1, _PLAIN_COST)
    # Small GPUs have few units for 64-bit arithmetic, and a complex product is four real ones.
    cost *= max(depth, 1) * unit * unit * (like.dtype.itemsize // 4) ** 2
    most, down, across = max(1, _limits.most_operations(like.backend) // cost), -(-rows // unit), -(-columns // unit)
    while down * across > most:
        down, across = (-(-down // 2), across) if down >= across else (down, -(-across // 2))
    return min(count, most // (down * across)), min(rows, down * unit), min(columns, across * unit), depth


def _multiply_stacks(a: Array, b: Array) -> Array:
    (count, rows, depth), columns = a.shape, b.shape[2]
    results = count * rows * columns
    if (
        not is_small(results * depth)
        and depth > 64
        and ((results < _FEW_RESULTS and min(rows, columns) < 32) or columns == 1)
    ):
        return reducing.reduce("sum", a[:, :, None] * b.mT[:, None], axes=(3,), dtype=a.dtype)
    whole = count, rows, columns, depth
    in_tiles = _suits_tiles(whole, a)
    piece = _piece(whole, in_tiles, a)
    if piece == whole:
        return _multiply_at_once(a, b, in_tiles)
    out = allocate(a.backend, (count, rows, columns), a.dtype)
    cuts = ([slice(k, min(k + step, end)) for k in range(0, end, step)] for end, step in zip(whole, piece, strict=True))
    for items, down, across, inner in itertools.product(*cuts):
        part = _multiply_at_once(a[items, down, inner], b[items, inner, across], in_tiles)
        out[items, down, across] = out[items, down, across] + part if inner.start else part
    return out


def matmul(a: Array, b: Array) -> Array:
    stack = layout.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*stack, a.shape[-2], b.shape[-1])
    if a.dtype.itemsize < 4:
        return converted(matmul(converted(a, INT32), converted(b, INT32)), a.dtype)
    if math.prod(b.shape[:-2]) == 1:
        # A stack that meets one matrix is one tall matrix.
        a, b = reshaped(a, (1, a.size // a.shape[-1], a.shape[-1])), reshaped(b, (1, *b.shape[-2:]))
    else:
        a, b = (reshaped(views.broadcast(x, stack + x.shape[-2:]), (math.prod(stack), *x.shape[-2:])) for x in (a, b))
    return reshaped(_multiply_stacks(a, b), shape)


def subtract_product(c: Array, a: Array, b: Array, only_upper: bool = False) -> None:
    """`c -= a @ b`, for stacks with three axes. With `only_upper`, what lies below the diagonal may be left out."""
    if abs(c._strides[1]) < abs(c._strides[2]):
        # The product is made by rows, so the subtraction should run along them too.
        c, a, b, only_upper = c.mT, b.mT, a.mT, False
    whole = *c.shape, a.shape[2]
    if _suits_tiles(whole, c) and _piece(whole, True, c) == whole:
        _in_tiles(a, b, views.loose(c), True, only_upper)
    else:
        apply("subtract", (c, matmul(a, b)), c)
