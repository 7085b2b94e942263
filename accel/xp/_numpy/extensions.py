"""The functions of NumPy's modules for linear algebra and for Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arrays.array import Array
from ..._base.dtypes import INT32
from ..._copying import converted
from .. import _elementwise as elementwise
from .. import _statistics as statistics
from .. import fft, linalg
from .._manipulation import expand_dims, moveaxis
from .._operands import Axes, Operand, as_axes, require_array
from .._type_limits import finfo
from ..linalg._derived import rank_of, rounding, widest
from ..linalg._factorisations import EigResult, adjoint
from ..linalg._vectors import as_floats
from .arguments import NO_VALUE, Function
from .dtypes import alike, only

# NumPy's default, as a share of the largest singular value.
_PINV_CUTOFF = 1e-15


def _floats(*arrays: Array) -> list[Array]:
    for x in arrays:
        require_array("linalg", x)
    return alike(*map(as_floats, arrays))


def _hermitian(function: Function) -> Function:
    def of_triangle(a: Array, UPLO: str = "L") -> object:
        only(UPLO, "L", "U")
        return function(a if UPLO == "L" or a.ndim < 2 else adjoint(a))

    return of_triangle


def _is_real(a: Array, eigenvalues: Array) -> bool:
    """Whether this version of NumPy would give real eigenvalues."""
    may_be = a.dtype.kind != "c" and np.linalg.eigvals(np.eye(1)).dtype.kind != "c"
    return may_be and not statistics.any(elementwise.imag(eigenvalues))


def _eig(a: Array) -> EigResult:
    found = linalg.eig(a)
    return EigResult(*map(elementwise.real, found)) if _is_real(a, found.eigenvalues) else found


def _eigvals(a: Array) -> Array:
    return elementwise.real(found) if _is_real(a, found := linalg.eigvals(a)) else found


def _lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, ...]:
    a, b = _floats(a, b)
    x, residuals, rank, values = linalg.lstsq(a, b, rcond)
    return x, residuals, converted(rank, INT32), values


def _matrix_rank(A: Array, tol: float | None = None, *, rtol: float | None = None) -> Array:
    only(A.ndim > 1 and (tol is None or rtol is None), True)
    if tol is None:
        return linalg.matrix_rank(A, rtol=rtol)
    values = linalg.svdvals(A)
    return rank_of(values, values > float(tol))


def _norm(x: Array, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Array:
    axes = as_axes(axis, x.ndim)
    if len(axes) == 1 or (ord is None and (axis is None or len(axes) == 2)):
        return linalg.vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    only(len(axes), 2)
    norms = linalg.matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(norms, axes) if keepdims else norms


def _pinv(a: Array, rcond: Operand = None, *, rtol: Operand = NO_VALUE) -> Array:
    only(a.ndim > 1 and (rcond is None or rtol is NO_VALUE), True)
    (a,) = _floats(a)
    wide = converted(a, widest(a.dtype, a.backend))
    if rcond is None and rtol is NO_VALUE:
        rcond = _PINV_CUTOFF if finfo(wide).bits == 64 else rounding(wide)
    elif rcond is None:
        rcond = max(a.shape[-2:]) * finfo(a).eps if rtol is None else rtol
    return converted(linalg.pinv(wide, rtol=rcond), a.dtype)


def _qr(a: Array, mode: Any = "reduced") -> object:
    only(mode, "reduced", "complete", "r")
    return linalg.qr(a).R if mode == "r" else linalg.qr(a, mode=mode)


def _svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> object:
    return linalg.svd(a, full_matrices=full_matrices) if compute_uv else linalg.svdvals(a)


def _on_alike(function: Function) -> Function:
    return lambda x1, x2, /, **options: function(*alike(x1, x2), **options)


def _several_axes(function: Function, default: tuple[int, ...] | None) -> Function:
    def transform(
        a: Array, s: Sequence[int] | None = None, axes: Sequence[int] | None = default, norm: str | None = None
    ) -> object:
        if axes is not None and len({axis % max(a.ndim, 1) for axis in axes}) < len(axes):
            raise TypeError("only NumPy transforms an axis twice")
        return function(a, s=s, axes=axes, norm=norm or "backward")

    return transform


_SAME = "cholesky det diagonal inv matrix_norm matrix_power matrix_transpose slogdet svdvals trace vector_norm"
LINEAR_ALGEBRA: dict[str, Function] = {
    **{name: getattr(linalg, name) for name in _SAME.split()},
    **{name: _on_alike(getattr(linalg, name)) for name in ("cross", "matmul", "outer", "tensordot", "vecdot")},
    "eig": _eig,
    "eigh": _hermitian(linalg.eigh),
    "eigvals": _eigvals,
    "eigvalsh": _hermitian(linalg.eigvalsh),
    "lstsq": _lstsq,
    "matrix_rank": _matrix_rank,
    "norm": _norm,
    "pinv": _pinv,
    "qr": _qr,
    "solve": lambda a, b: linalg.solve(*_floats(a, b)),
    "svd": _svd,
}
TRANSFORMS: dict[str, Function] = {
    **{name: getattr(fft, name) for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "fftshift", "ifftshift")},
    **{
        f"{name}{suffix}": _several_axes(getattr(fft, f"{name}n"), axes)
        for name in ("fft", "ifft", "rfft", "irfft")
        for suffix, axes in (("n", None), ("2", (-2, -1)))
    },
}
