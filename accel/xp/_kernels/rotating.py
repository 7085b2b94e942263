"""`eigh` and `svd` by Jacobi's rotations, a group for each matrix. One compilation serves every shape."""

from __future__ import annotations

import math
from typing import Any

import numpy

from ..._arrays import views
from ..._arrays.allocation import allocate
from ..._arrays.array import Array
from ..._base.dtypes import INT32, part_dtype
from ..._language.helpers import function
from ..._language.intrinsics import Const, atomic_store, barrier, group_id, local_id, shared
from ..._language.linear_algebra import _MOST_SWEEPS, _overlap, _rotated, _rotation, _scales, _size, _squared
from ..._launch.kernel import kernel
from ...primitives import _limits
from .._elementwise import conj, real
from .._searching import where
from ..linalg._vectors import diagonal
from . import factorising, products

# A type checker would take NumPy's functions for the host's.
np: Any = numpy
# The threads of a group, and so the most columns.
LONGEST_SIDE = 32


@function
def _pair(turn: Any, columns: Any) -> Any:
    """This thread's two columns in a round of a tournament, in which all meet all, and whether it has any."""
    t, circle = local_id(0), (columns - 1) // 2 * 2 + 1
    p, q = circle if t == 0 else (turn + t) % circle, (turn + circle - t % circle) % circle
    return p, q, 2 * t < circle and p < columns


@function
def _products(w: Any, rows: Any, p: Any, q: Any) -> Any:
    first = second = _squared(w.dtype.type(0))
    between = w.dtype.type(0)
    for i in range(rows):
        x, y = w[i, p], w[i, q]
        first, second, between = first + _squared(x), second + _squared(y), between + np.conj(x) * y
    return first, second, between


@function
def _turn(is_hermitian: Const[bool], w: Any, rows: Any, turn: Any, latest: Any, sweep: Any) -> None:
    p, q, is_rotated = _pair(turn, w.shape[1])
    p, q = (p, q) if is_rotated else (0, 0)
    first = second = _squared(w.dtype.type(0))
    between = w.dtype.type(0)
    if is_rotated:
        first, second, between = (w[p, p].real, w[q, q].real, w[p, q]) if is_hermitian else _products(w, rows, p, q)
    is_rotated = _size(between) > np.finfo(w.dtype).eps / 4 if is_hermitian else _overlap(first, second, between)
    cosine, sine, shift = _rotation(first, second, between)
    if is_rotated:
        atomic_store(latest, 0, sweep)
        for i in range(len(w)):
            w[i, p], w[i, q] = _rotated(w[i, p], w[i, q], cosine, sine)
    barrier()
    if is_hermitian:
        if is_rotated:
            for i in range(rows):
                w[p, i], w[q, i] = _rotated(w[p, i], w[q, i], cosine, np.conj(sine))
            w[p, p], w[q, q], w[p, q], w[q, p] = first - shift, second + shift, 0, 0
        barrier()


@kernel(unchecked=True)
def rotate(is_hermitian: Const[bool], a: Array, work: Array, values: Array, vectors: Array) -> None:
    """Finds a V that makes Vᴴ a V diagonal, or else the columns of a V orthogonal. `work` holds that above V."""
    matrix, t, (rows, columns) = group_id(0), local_id(0), a.shape[1:]
    w, keys, latest = work[matrix], shared(LONGEST_SIDE, values.dtype), shared(1, INT32)
    largest = values.dtype.type(0)
    for i, j in np.ndindex(rows, columns):
        largest = max(largest, _size(a[matrix, i, j]))
    down, up = _scales(largest)
    if t < columns:
        for i in range(rows):
            x = np.conj(a[matrix, t, i]) if is_hermitian and i < t else a[matrix, i, t]
            w[i, t] = x * down
        for i in range(columns):
            w[rows + i, t] = 1 if i == t else 0
    if t == 0:
        latest[0] = -1
    barrier()
    sweep = 0
    while sweep < _MOST_SWEEPS:
        for turn in range((columns - 1) // 2 * 2 + 1):
            _turn(is_hermitian, w, rows, turn, latest, sweep)
        sweep = sweep + 1 if latest[0] == sweep else _MOST_SWEEPS
        barrier()
    own = min(t, columns - 1)
    length = values.dtype.type(0)
    for i in range(columns):
        length += _squared(w[rows + i, own])
    keys[t] = key = w[own, own].real if is_hermitian else -math.sqrt(_products(w, rows, own, own)[0] / length)
    barrier()
    if t < columns:
        place = 0
        for k in range(columns):
            place += keys[k] < key or (keys[k] == key and k < t)
        values[matrix, place] = (key if is_hermitian else abs(key)) * up
        for i in range(columns):
            vectors[matrix, i, place] = w[rows + i, t] / math.sqrt(length)


def _by_rotations(a: Array, is_hermitian: bool) -> tuple[Array, Array]:
    count, rows, columns = a.shape
    work = allocate(a.backend, (count, rows + columns, columns), a.dtype)
    values = allocate(a.backend, (count, columns), part_dtype(a.dtype))
    vectors = allocate(a.backend, (count, columns, columns), a.dtype)
    # Ten sweeps are usual, and small GPUs have few units for 64-bit arithmetic.
    cost = 10 * LONGEST_SIDE * columns * (rows + columns) * a.dtype.itemsize**2
    at_once = max(1, _limits.most_operations(a.backend) // cost)
    for first in range(0, count, at_once):
        arrays = [views.loose(x[first : first + at_once]) for x in (a, work, values, vectors)]
        rotate.over(groups=len(arrays[0]), group=LONGEST_SIDE)(is_hermitian, *arrays)
    return values, vectors


def _values_and_right_vectors(tall: Array) -> tuple[Array, Array]:
    return _by_rotations(factorising.qr(tall, "r")[0] if tall.shape[1] > LONGEST_SIDE else tall, False)


def svd(a: Array, full_matrices: bool) -> tuple[Array, Array, Array]:
    if a.shape[1] < a.shape[2]:
        u, values, vh = svd(a.mT, full_matrices)
        return vh.mT, values, u.mT
    values, v = _values_and_right_vectors(a)
    # Unlike dividing each column by its length, this gives an orthonormal U at any rank.
    u, r = factorising.qr(products.matmul(a, v), "complete" if full_matrices else "reduced")
    leading = u[..., : a.shape[2]]
    leading[...] = where(real(diagonal(r))[:, None] < 0, -leading, leading)
    return u, values, conj(v.mT)


OPERATIONS: factorising.Operations = {
    "eigh": lambda a: _by_rotations(a, True),
    "eigvalsh": lambda a: _by_rotations(a, True)[:1],
    "svd": svd,
    "svdvals": lambda a: _values_and_right_vectors(a.mT if a.shape[1] < a.shape[2] else a)[:1],
}
