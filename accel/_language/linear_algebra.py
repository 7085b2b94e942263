"""Linear algebra on one small matrix of floats, real or complex, in one thread.

Every index is a constant once the loops are unrolled, so that all stays in registers. Rows and columns change places
by choices, and not by branches, which the threads of a subgroup would take in turn.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy

from .helpers import function
from .intrinsics import Const, bitcast, unroll

# A type checker would take NumPy's functions for the host's.
np: Any = numpy
# Jacobi's method converges quadratically, and takes under ten sweeps for an 8 by 8 matrix.
_MOST_SWEEPS = 30


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class QRResult(NamedTuple):
    Q: Any
    R: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


@function
def _size(z: Any) -> Any:
    """A measure of a number that is near enough to its magnitude to choose pivots by, and cheaper."""
    return max(abs(z.real), abs(z.imag)) if z.dtype.kind == "c" else abs(z)


@function
def _squared(z: Any) -> Any:
    return z.real * z.real + z.imag * z.imag if z.dtype.kind == "c" else z * z


@function
def _scales(a: Any) -> Any:
    """A power of two that brings the largest element near 1, where squares neither overflow nor vanish; its inverse."""
    largest = max(_size(z) for z in np.ravel(a))
    facts, word = np.finfo(largest.dtype), np.uint32 if largest.dtype.itemsize == 4 else np.uint64
    bias = facts.maxexp - 1
    exponent = max(1, min(bitcast(largest, word) >> facts.nmant, 2 * bias - 1))
    return bitcast(2 * bias - exponent << facts.nmant, largest.dtype), bitcast(exponent << facts.nmant, largest.dtype)


@function
def _times(a: Any, factor: Any) -> Any:
    """Scale a matrix by a real number. A complex product would make NaN of an infinite part."""
    if a.dtype.kind != "c":
        return a * factor
    return np.reshape([complex(z.real * factor, z.imag * factor) for z in np.ravel(a)], a.shape)


@function
def length(a: Any) -> Any:
    """The square root of the sum of squares."""
    down, up = _scales(a)
    return math.sqrt(np.sum(_squared(_times(a, down)))) * up


@function
def _exchanged(condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, b, a), np.where(condition, a, b)


@function
def _eliminated(rows: Any) -> Any:
    """Gaussian elimination with partial pivoting, and whether its permutation is odd. Below the diagonal is junk."""
    m, is_odd = rows.copy(), False
    for k in unroll(range(len(m))):
        for i in unroll(range(k + 1, len(m))):
            is_larger = _size(m[i, k]) > _size(m[k, k])
            m[k, k:], m[i, k:] = _exchanged(is_larger, m[k, k:], m[i, k:])
            # Not a sign that changes: Mesa 22.3 takes minutes to compile a chain of 15 such choices.
            is_odd ^= is_larger
        # With a pivot of zero, there is nothing to eliminate.
        pivot = 1 if m[k, k] == 0 else m[k, k]
        for i in unroll(range(k + 1, len(m))):
            m[i, k + 1 :] -= m[i, k] / pivot * m[k, k + 1 :]
    return m, is_odd


@function
def det(a: Any) -> Any:
    m, is_odd = _eliminated(a)
    factors = np.diagonal(m).copy()
    product = -factors[0] if is_odd else factors[0]
    for k in unroll(range(1, len(a))):
        # A large product takes the smallest factor next, and a small one the largest, so that it stays in range.
        for i in unroll(range(k + 1, len(a))):
            is_better = (_size(factors[i]) < _size(factors[k])) == (_size(product) >= 1)
            factors[k], factors[i] = _exchanged(is_better, factors[k], factors[i])
        product *= factors[k]
    return product


@function
def solve(a: Any, b: Any) -> Any:
    """`b` is a matrix."""
    n = len(a)
    m, _ = _eliminated(np.concatenate((a, b), axis=1))
    x = m[:, n:].copy()
    for k in unroll(reversed(range(n))):
        if k < n - 1:
            x[k] -= m[k, k + 1 : n] @ x[k + 1 :]
        x[k] /= m[k, k]
    return x


@function
def inv(a: Any) -> Any:
    return solve(a, np.eye(len(a), dtype=a.dtype))


@function
def cholesky(a: Any) -> Any:
    """It reads only the lower triangle. A matrix that is not positive definite gives NaN or infinities."""
    lower = np.tril(a)
    for k in unroll(range(len(a))):
        if k:
            lower[k:, k] -= lower[k:, :k] @ np.conj(lower[k, :k])
        root = math.sqrt(lower[k, k].real)
        lower[k:, k] /= root
        lower[k, k] = root
    return lower


@function
def _reflector(column: Any) -> Any:
    """LAPACK's: `I - tau v vᴴ`, with v[0] = 1, takes (beta, 0, 0...) to the column, and beta is real."""
    down, up = _scales(column)
    x = _times(column, down)
    is_there = x[0].imag == 0 and (len(x) == 1 or np.all(x[1:] == 0))
    beta = -math.copysign(math.sqrt(np.sum(_squared(x))), x[0].real)
    v = x * (1 / (1 if is_there else x[0] - beta))
    v[0] = 1
    return v, 0 if is_there else (beta - x[0]) / beta, column[0].real if is_there else beta * up


@function
def qr(a: Any, complete: Const[bool]) -> QRResult:
    """By Householder's reflections, with LAPACK's signs."""
    m, n = a.shape
    q, r = np.eye(m, dtype=a.dtype), a.copy()
    for k in unroll(range(min(n, m - (a.dtype.kind != "c")))):
        v, tau, beta = _reflector(r[k:, k])
        r[k, k] = beta
        if k + 1 < n:
            r[k:, k + 1 :] -= np.outer(v * np.conj(tau), np.conj(v) @ r[k:, k + 1 :])
        q[:, k:] -= np.outer((q[:, k:] @ v if k else v) * tau, np.conj(v))
    size = m if complete else min(m, n)
    return QRResult(q[:, :size], np.triu(r[:size]))


@function
def _rotation(first: Any, second: Any, between: Any) -> Any:
    """The cosine and sine that make a Hermitian 2 by 2 matrix diagonal, and what moves from one entry to the other."""
    half_gap, coupling = (second - first) / 2, _squared(between)
    # The last term keeps the divisor from zero, and is too small to matter beside any other.
    root = math.sqrt(half_gap * half_gap + coupling + np.finfo(coupling.dtype).tiny)
    ratio = 1 / (half_gap + math.copysign(root, half_gap))
    tangent = ratio * between
    cosine = 1 / math.sqrt(1 + _squared(tangent))
    return cosine, cosine * tangent, ratio * coupling


@function
def _rotated(p: Any, q: Any, cosine: Any, sine: Any) -> Any:
    return cosine * p - np.conj(sine) * q, sine * p + cosine * q


@function
def _in_order(keys: Any, columns: Any) -> Any:
    """The keys in rising order, and the columns in the same order."""
    keys, columns = keys.copy(), columns.copy()
    for end in unroll(reversed(range(len(keys)))):
        for k in unroll(range(end)):
            is_larger = keys[k] > keys[k + 1]
            keys[k], keys[k + 1] = _exchanged(is_larger, keys[k], keys[k + 1])
            columns[:, k], columns[:, k + 1] = _exchanged(is_larger, columns[:, k], columns[:, k + 1])
    return keys, columns


@function
def _pairs(n: Const[int]) -> Any:
    return [(p, q) for p in range(n) for q in range(p + 1, n)]


@function
def eigh(a: Any) -> EighResult:
    """By Jacobi's rotations. It reads only the lower triangle, and gives the eigenvalues in rising order."""
    n = len(a)
    down, up = _scales(np.tril(a))
    below = _times(np.tril(a, -1), down)
    off, values = below + np.conj(below.T), np.diagonal(a).real * down
    # What is not finite spoils every result.
    values += np.sum(below * 0).real + np.sum(values * 0)
    vectors, tolerance = np.eye(n, dtype=a.dtype), np.finfo(a.dtype).eps / 4
    for _ in range(_MOST_SWEEPS):
        if n == 1 or not max([_size(off[p, q]) for p, q in _pairs(n)]) > tolerance:
            break
        for p, q in _pairs(n):
            cosine, sine, shift = _rotation(values[p], values[q], off[p, q])
            values[p] -= shift
            values[q] += shift
            off[p, q] = off[q, p] = 0
            for k in unroll(range(n)):
                if k != p and k != q:
                    off[k, p], off[k, q] = _rotated(off[k, p], off[k, q], cosine, sine)
                    off[p, k], off[q, k] = np.conj(off[k, p]), np.conj(off[k, q])
            vectors[:, p], vectors[:, q] = _rotated(vectors[:, p], vectors[:, q], cosine, sine)
    values, vectors = _in_order(values, vectors)
    return EighResult(values * up, vectors)


@function
def _products(columns: Any, p: Const[int], q: Const[int]) -> Any:
    first, second = columns[:, p], columns[:, q]
    return np.sum(_squared(first)), np.sum(_squared(second)), np.conj(first) @ second


@function
def _overlap(first: Any, second: Any, between: Any) -> Any:
    """Positive if two columns are further from orthogonal than rounding explains, and by enough to matter."""
    allowed = 4 * np.finfo(first.dtype).eps ** 2 * max(first, second) * max(min(first, second), 1)
    return _squared(between) - allowed


@function
def svd(a: Any, full: Const[bool]) -> SVDResult:
    """Rotations make the columns orthogonal. A QR factorisation then finds U, which is orthonormal at any rank."""
    m, n = a.shape
    if m < n:
        u, values, vh = svd(np.conj(a.T), full)
        return SVDResult(np.conj(vh.T), values, np.conj(u.T))
    down, up = _scales(a)
    # The columns of A V, over those of V.
    both = np.concatenate((_times(a, down), np.eye(n, dtype=a.dtype)))
    # What is not finite spoils every result.
    spoilt = np.sum(both[:m] * 0).real
    for _ in range(_MOST_SWEEPS):
        if n == 1 or not max([_overlap(*_products(both[:m], p, q)) for p, q in _pairs(n)]) > 0:
            break
        for p, q in _pairs(n):
            cosine, sine, _ = _rotation(*_products(both[:m], p, q))
            both[:, p], both[:, q] = _rotated(both[:, p], both[:, q], cosine, sine)
    _, both = _in_order(-np.sum(_squared(both[:m]), axis=0), both)
    u, r = qr(both[:m], full)
    values = abs(np.diagonal(r).real) + spoilt
    u[:, :n] *= np.copysign(1, np.diagonal(r).real)
    for k in unroll(range(1, n)):
        # Rounding may have put equal values out of order.
        values[k] = min(values[k], values[k - 1])
    return SVDResult(u, values * up, np.conj(both[m:].T))
