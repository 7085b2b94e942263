"""The functions that factorise each matrix. They check their arguments, and settle shapes, dtypes and empty stacks."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from numpy.linalg import LinAlgError

from ..._arrays import views
from ..._arrays.allocation import allocate
from ..._arrays.array import Array
from ..._base import layout
from ..._base.dtypes import DType, complex_dtype, computing_dtype, part_dtype
from ..._base.layout import Shape
from ..._copying import converted, dense, duplicate, filled, reshaped
from ..._creation import default_float
from ..._language.linear_algebra import EighResult, QRResult, SVDResult
from ..._runtime.taping import heard
from .._creation import eye
from .._elementwise import conj
from .._handing_over import NOT_DEFINITE, SINGULAR
from .._manipulation import moveaxis, squeeze
from .._operands import FLOATS, begin, promote
from .._shortcuts import repeatable
from ._routing import factorised


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def begin_matrices(name: str, x: Array, *others: Array, square: bool = False) -> DType:
    """The checks of a function of matrices. It gives their floating-point dtype."""
    begin(f"linalg.{name}", x, *others)
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise LinAlgError(f"xp.linalg.{name} takes {'square ' * square}matrices, not an array of shape {x.shape}")
    floats = [each._dtype for each in (x, *others) if each._dtype.kind in FLOATS]
    return functools.reduce(promote, floats) if floats else default_float(x.backend)


def adjoint(x: Array) -> Array:
    return conj(x.mT) if x.dtype.kind == "c" else x.mT


def _each(name: str, sources: Sequence[Array], *forms: tuple[Shape, DType], **options: Any) -> list[Array]:
    """For stacks of one shape. `forms` are one matrix's results, and the first's parts give the precision."""
    stack, is_complex = sources[0].shape[:-2], any(x.dtype.kind == "c" for x in sources)
    count, part = math.prod(stack), part_dtype(computing_dtype(forms[0][1]))
    dtype = complex_dtype(part) if is_complex else part
    stacks = [reshaped(converted(x, dtype), (count, *x.shape[-2:])) for x in sources]
    if all(x.size for x in sources):
        wanted = [((count, *shape), computing_dtype(of)) for shape, of in forms]
        results = heard(f"linalg.{name}", lambda *stacks: factorised(name, stacks, wanted, **options))(*stacks)
        return [converted(reshaped(x, stack + shape), of) for x, (shape, of) in zip(results, forms, strict=True)]
    return [_of_nothing(sources[0], stack, *form) for form in forms]


def _of_nothing(like: Array, stack: Shape, shape: Shape, dtype: DType) -> Array:
    """What is left of an empty matrix's factors is identity matrices, and determinants of 1."""
    if 0 in stack + shape:
        return allocate(like.backend, stack + shape, dtype)
    if not shape:
        return filled(like.backend, stack, dtype.type(1))
    return duplicate(views.broadcast(eye(*shape, dtype=dtype, device=like.backend), stack + shape), dtype)


@repeatable
def _one_result(name: str, *sources: Array, dtype: DType) -> Array:
    return _each(name, sources, (sources[-1].shape[-2:], dtype))[0]


def _unless(failure: str, name: str, sources: Sequence[Array], dtype: DType) -> Array:
    """The one result of a function that can fail, with the same words on every backend."""
    try:
        return _one_result(name, *sources, dtype=dtype)
    except LinAlgError:
        raise LinAlgError(failure) from None


def cholesky(x: Array, /, *, upper: bool = False) -> Array:
    """The lower L with x = L Lᴴ, from x's lower triangle; with `upper`, the upper factor from the upper triangle.

    It waits for the device, and raises `LinAlgError` unless each matrix is positive definite.
    """
    dtype = begin_matrices("cholesky", x, square=True)
    factor = _unless(NOT_DEFINITE, "cholesky", [x.mT if upper else x], dtype)
    return dense(factor.mT) if upper else factor


def inv(x: Array, /) -> Array:
    """The inverse. It waits for the device, and raises `LinAlgError` if a pivot is exactly zero."""
    return _unless(SINGULAR, "inv", [x], begin_matrices("inv", x, square=True))


def solve(x1: Array, x2: Array, /) -> Array:
    """The x with x1 @ x = x2, where x2 is one vector, or matrices. It waits and raises as `inv` does."""
    dtype = begin_matrices("solve", x1, x2, square=True)
    if x2.shape[-2:][:1] != x1.shape[-1:]:
        raise ValueError(f"matrices of shape {x1.shape} cannot be solved for a right side of shape {x2.shape}")
    if x2.ndim == 1:
        return squeeze(solve(x1, x2[:, None]), -1)
    stack, (side, columns) = layout.broadcast_shapes(x1.shape[:-2], x2.shape[:-2]), x2.shape[-2:]
    b = views.broadcast(x2, (*stack, side, columns))
    if stack and math.prod(x1.shape[:-2]) == 1:
        # One matrix is factorised once, for all the columns.
        wide = reshaped(moveaxis(b, -2, 0), (side, math.prod(stack) * columns))
        return dense(moveaxis(reshaped(solve(reshaped(x1, (side, side)), wide), (side, *stack, columns)), 0, -2))
    return _unless(SINGULAR, "solve", [views.broadcast(x1, (*stack, side, side)), b], dtype)


def det(x: Array, /) -> Array:
    """The determinant."""
    return _each("det", [x], ((), begin_matrices("det", x, square=True)))[0]


def slogdet(x: Array, /) -> SlogdetResult:
    """The sign of the determinant and the logarithm of its magnitude: 0 and minus infinity for a singular matrix."""
    dtype = begin_matrices("slogdet", x, square=True)
    sign, logarithm = _each("slogdet", [x], ((), dtype), ((), part_dtype(dtype)))
    return SlogdetResult(sign, logarithm if x.shape[-1] else logarithm - 1)


def qr(x: Array, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """An orthonormal Q and an upper triangular R with x = Q R, by Householder's reflections."""
    dtype, (rows, columns) = begin_matrices("qr", x), x.shape[-2:]
    if mode not in ("reduced", "complete"):
        raise ValueError(f"mode is 'reduced' or 'complete', not {mode!r}")
    inner = rows if mode == "complete" else min(rows, columns)
    return QRResult(*_each("qr", [x], ((rows, inner), dtype), ((inner, columns), dtype), mode=mode))


def eigh(x: Array, /) -> EighResult:
    """The rising eigenvalues of a Hermitian matrix, and its eigenvectors as columns, from its lower triangle."""
    dtype = begin_matrices("eigh", x, square=True)
    return EighResult(*_each("eigh", [x], (x.shape[-1:], part_dtype(dtype)), (x.shape[-2:], dtype)))


def eigvalsh(x: Array, /) -> Array:
    """The eigenvalues of `eigh`."""
    dtype = begin_matrices("eigvalsh", x, square=True)
    return _each("eigvalsh", [x], (x.shape[-1:], part_dtype(dtype)))[0]


def eig(x: Array, /) -> EigResult:
    """The eigenvalues of any square matrix, in no set order, and its eigenvectors as columns. Both are complex."""
    dtype = complex_dtype(part_dtype(begin_matrices("eig", x, square=True)))
    return EigResult(*_each("eig", [x], (x.shape[-1:], dtype), (x.shape[-2:], dtype)))


def eigvals(x: Array, /) -> Array:
    """The eigenvalues of `eig`."""
    dtype = complex_dtype(part_dtype(begin_matrices("eigvals", x, square=True)))
    return _each("eigvals", [x], (x.shape[-1:], dtype))[0]


def svd(x: Array, /, *, full_matrices: bool = True) -> SVDResult:
    """Orthonormal U and Vh, and falling singular values S, with x = U diag(S) Vh."""
    dtype, (rows, columns) = begin_matrices("svd", x), x.shape[-2:]
    least = min(rows, columns)
    left, right = (rows, columns) if full_matrices else (least, least)
    forms = ((rows, left), dtype), ((least,), part_dtype(dtype)), ((right, columns), dtype)
    return SVDResult(*_each("svd", [x], *forms, full_matrices=bool(full_matrices)))


def svdvals(x: Array, /) -> Array:
    """The singular values of `svd`."""
    dtype = begin_matrices("svdvals", x)
    return _each("svdvals", [x], ((min(x.shape[-2:]),), part_dtype(dtype)))[0]
