"""The functions that are written in terms of the factorisations."""

from __future__ import annotations

import math
import operator
from typing import Literal

from numpy.linalg import LinAlgError

from ..._arrays import views
from ..._arrays.array import Array
from ..._base.dtypes import DType, computing_dtype, part_dtype
from ..._copying import converted, duplicate
from ..._creation import default_complex, default_float
from ..._runtime.queues import Queue
from .. import _elementwise as elementwise
from .. import _statistics as statistics
from .._creation import empty, eye
from .._handing_over import raise_if
from .._linear_algebra import matmul
from .._operands import begin, in_float32
from .._searching import count_nonzero, where
from .._type_limits import finfo
from ._factorisations import adjoint, begin_matrices, inv, svd, svdvals
from ._vectors import as_floats, largest, vector_norm

# NumPy's cutoff grows with the longer side. In float32 it would soon drop real terms, such as the intercept of a line
# through 10,000 points, while the rounding errors stay below this many eps.
_MOST_SINGLE_EPS = 32


def _count(values: Array, x: Array, rtol: float | Array | None) -> Array:
    """Which of x's singular values count as more than zero."""
    if isinstance(rtol, Array):
        begin("linalg's rtol", x, rtol)
        rtol = rtol[..., None]
    rtol = max(x.shape[-2:]) * finfo(values).eps if rtol is None else rtol
    return elementwise.greater(values, values[..., :1] * rtol)


def rank_of(values: Array, kept: Array) -> Array:
    """How many singular values are kept. An integer cannot be NaN, so this waits, to raise where they are."""
    raise_if(statistics.any(elementwise.isnan(values)), "A matrix that holds an infinity or NaN has no rank")
    return count_nonzero(kept, axis=-1)


def matrix_rank(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    """How many singular values exceed `rtol` times the largest. By default that is the longer side times eps.

    It waits for the device, and raises `LinAlgError` for an infinity or NaN.
    """
    values = svdvals(converted(x, computing_dtype(begin_matrices("matrix_rank", x))))
    return rank_of(values, _count(values, x, rtol))


def widest(dtype: DType, backend: Queue) -> DType:
    """Double precision, if the device has it.

    NumPy's `lstsq` and `pinv` work in that whatever they are given, and by default keep all singular values above its
    rounding. In single precision, such a cutoff would keep noise.
    """
    return default_complex(backend) if dtype.kind == "c" else default_float(backend)


def rounding(x: Array) -> float:
    """The share of x's largest singular value below which the others are only rounding errors."""
    longest = max(x.shape[-2:])
    return (longest if finfo(x).bits == 64 else min(longest, _MOST_SINGLE_EPS)) * finfo(x).eps


def _divided(rows: Array, values: Array, kept: Array) -> Array:
    """Each row by its singular value, or zeros if that does not count."""
    return elementwise.divide(rows, where(kept, values, math.inf)[..., None])


def pinv(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    """The pseudo-inverse. Singular values count as zero where they do in `matrix_rank`."""
    dtype = begin_matrices("pinv", x)
    u, values, vh = svd(converted(x, computing_dtype(dtype)), full_matrices=False)
    return converted(matmul(adjoint(vh), _divided(adjoint(u), values, _count(values, x, rtol))), dtype)


def lstsq(a: Array, b: Array, /, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """The shortest x that makes `a @ x - b` least, the sums of squared residuals, a's rank and its singular values.

    As in NumPy, it computes in double precision, and gives residuals only if a is tall and has full rank. It waits for
    the device, and raises `LinAlgError` if a holds an infinity or NaN.
    """
    dtype = begin_matrices("lstsq", a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(f"a matrix of shape {a.shape} cannot be fitted to a right side of shape {b.shape}")
    a, columns = (converted(x, widest(dtype, a.backend)) for x in (a, b if b.ndim == 2 else b[:, None]))
    u, values, vh = svd(a, full_matrices=False)
    kept = _count(values, a, rounding(a) if rcond is None else finfo(values).eps if rcond < 0 else rcond)
    x, rank = adjoint(vh) @ _divided(adjoint(u) @ columns, values, kept), rank_of(values, kept)
    if len(a) > a.shape[1] and int(rank) == a.shape[1]:
        residuals = statistics.sum(elementwise.square(elementwise.abs(a @ x - columns)), axis=0)
    else:
        residuals = empty(0, dtype=values.dtype, device=a.backend)
    real = part_dtype(dtype)
    return converted(x if b.ndim == 2 else x[:, 0], dtype), converted(residuals, real), rank, converted(values, real)


@in_float32
def matrix_power(x: Array, n: int, /) -> Array:
    """The product of n copies of each matrix, or of its inverse for a negative n."""
    begin_matrices("matrix_power", x, square=True)
    if (n := operator.index(n)) in (0, 1):
        x = x if n else views.broadcast(eye(x.shape[-1], dtype=x.dtype, device=x.backend), x.shape)
        return duplicate(x, x.dtype)
    result = base = inv(x) if n < 0 else x
    for bit in f"{abs(n):b}"[1:]:
        result = matmul(result, result)
        result = matmul(result, base) if bit == "1" else result
    return result


@in_float32
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro") -> Array:
    """The greatest sum of a column for order 1, of a row for infinity, or singular value for 2; if negative, the least.

    "fro" is the root of the sum of squares, and "nuc" the sum of the singular values.
    """
    begin_matrices("matrix_norm", x)
    if ord == "fro":
        return vector_norm(x, axis=(-2, -1), keepdims=keepdims)
    if ord in ("nuc", 2, -2):
        sizes = svdvals(x)
    elif ord in (1, -1, math.inf, -math.inf):
        sizes = statistics.sum(elementwise.abs(as_floats(x)), axis=-2 if ord in (1, -1) else -1)
    else:
        raise ValueError(f"the order of a matrix's norm is 'fro', 'nuc', 1, 2, inf or a negative of these, not {ord!r}")
    if isinstance(ord, str):
        norms = statistics.sum(sizes, axis=-1)
    else:
        norms = largest(sizes, -1) if ord > 0 else statistics.min(sizes, axis=-1)
    return norms[..., None, None] if keepdims else norms
