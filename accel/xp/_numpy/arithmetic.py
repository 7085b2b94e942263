"""Reductions, products and the other functions that compute, under their names in NumPy."""

from __future__ import annotations

import functools

import numpy as np

from ..._arrays import views
from ..._arrays.array import Array, Guard
from ..._base.dtypes import DTypeLike
from ..._copying import converted, dense
from ..._creation import Data, held
from .. import _elementwise as elementwise
from .. import _missing_values, _quantiles, _searching, linalg
from .. import _statistics as statistics
from .._creation import asarray
from .._data_types import astype
from .._einsum import einsum
from .._manipulation import broadcast_to, expand_dims, squeeze
from .._operands import FLOATS, Axes, Operand, as_axes, as_axis, in_float32, require_array, require_kind
from .._shortcuts import repeatable
from .._type_limits import finfo
from .arguments import Function
from .dtypes import alike, alike_as_arrays, comparable, only
from .shapes import along, copy, diagonal, ravel


def _plain(function: Function) -> Function:
    return lambda a, axis=None, *, keepdims=False: function(a, axis=axis, keepdims=keepdims)


def _total(function: Function) -> Function:
    return lambda a, axis=None, dtype=None, *, keepdims=False: function(a, axis=axis, dtype=dtype, keepdims=keepdims)


@repeatable
def cumsum(a: Array, axis: int | None = None, dtype: DTypeLike = None) -> Array:
    """`cumulative_sum` under NumPy's name. With no axis, it runs over all elements in flat order."""
    a, axis = along(a, axis)
    return statistics.cumulative_sum(a, axis=axis, dtype=dtype)


@repeatable
def cumprod(a: Array, axis: int | None = None, dtype: DTypeLike = None) -> Array:
    """`cumulative_prod` under NumPy's name. With no axis, it runs over all elements in flat order."""
    a, axis = along(a, axis)
    return statistics.cumulative_prod(a, axis=axis, dtype=dtype)


def _with_nan_as(value: float, function: Function) -> Function:
    return lambda a, **options: function(_missing_values.without_nan(f"nan{function.__name__}", a, value), **options)


def _in_floats(a: Array, dtype: DTypeLike) -> Array:
    if dtype is not None:
        require_kind("mean's dtype", np.dtype(dtype), FLOATS)
    return a if dtype is None else astype(a, dtype, copy=False)


def _mean(a: Array, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Array:
    return statistics.mean(_in_floats(a, dtype), axis=axis, keepdims=keepdims)


def _spread(function: Function, join: Function) -> Function:
    """`join` makes a complex array's from those of its parts."""

    def spread(
        a: Array,
        axis: Axes = None,
        dtype: DTypeLike = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        correction: float = 0,
    ) -> object:
        of = functools.partial(function, axis=axis, correction=correction, ddof=ddof, keepdims=keepdims)
        a = _in_floats(a, dtype)
        return join(of(elementwise.real(a)), of(elementwise.imag(a))) if a.dtype.kind == "c" else of(a)

    return spread


def _average(a: Array, axis: Axes = None, weights: Array | None = None, *, keepdims: bool = False) -> object:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    for x in (a, weights):
        require_array("average", x)
    a, weights, _ = alike(a, weights, 1.0 if a.dtype.kind in FLOATS else np.float64(1))
    if weights.shape != a.shape:
        # The weights lie along the one axis.
        (along_axis,) = as_axes(axis, a.ndim)
        only(weights.shape, (a.shape[along_axis],))
        weights = broadcast_to(expand_dims(weights, tuple(k for k in range(a.ndim) if k != along_axis)), a.shape)
    weighted, total = (statistics.sum(x, axis=axis, keepdims=keepdims) for x in (a * weights, weights))
    if not statistics.all(total):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return weighted / total


def _quantile(name: str, whole: int) -> Function:
    def quantile(a: Array, q: Data, axis: Axes = None, *, method: str = "linear", keepdims: bool = False) -> Array:
        require_array(name, a)
        only(method, *_quantiles.METHODS)
        q = q.to_numpy() if type(q) is Array else q
        # The dtype depends on the method, on q's type and on NumPy's version.
        dtype = held(getattr(np, name)(np.zeros(1, a.dtype), q, method=method).dtype, a.backend)
        # Floats would not hold every large integer.
        only(dtype.kind, *FLOATS)
        function = _quantiles.nanquantile if name.startswith("nan") else _quantiles.quantile
        return converted(
            function(converted(a, dtype), np.divide(q, whole), axis, method=method, keepdims=keepdims), dtype
        )

    return quantile


def _clip(a: Array, a_min: Operand = None, a_max: Operand = None, *, min: Operand = None, max: Operand = None) -> Array:
    bounds = a_min if min is None else min, a_max if max is None else max
    a = alike(a, *(bound for bound in bounds if bound is not None))[0]
    return elementwise.clip(a, *bounds)


@in_float32
def _round(a: Array, decimals: int = 0) -> Array:
    if not decimals or (a.dtype.kind not in FLOATS and decimals > 0):
        return elementwise.round(a)
    if a.dtype.kind == "c":
        return squeeze(dense(_round(views.pairs(a), decimals)).view(a.dtype), -1)
    scale = 10.0 ** abs(decimals)
    rounded: Array = elementwise.round(a * scale) / scale if decimals > 0 else elementwise.round(a / scale) * scale
    return converted(rounded, a.dtype)


def _nan_to_num(x: Array, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Array:
    if x.dtype.kind not in FLOATS:
        return copy(x)
    only(x.dtype.kind, "f")
    result, most = _searching.where(x != x, nan, x), finfo(x).max
    result = _searching.where(x == np.inf, most if posinf is None else posinf, result)
    return converted(_searching.where(x == -np.inf, -most if neginf is None else neginf, result), x.dtype)


def _contracting(last_axis_meets: int) -> Function:
    def contract(a: Operand, b: Operand) -> object:
        a, b = alike_as_arrays(a, b)
        if not (a.ndim and b.ndim):
            return elementwise.multiply(a, b)
        if a.ndim == b.ndim == 1:
            return linalg.matmul(a, b)
        return linalg.tensordot(a, b, axes=((-1,), (max(last_axis_meets, -b.ndim),)))

    return contract


def _diff(a: Array, n: int = 1, axis: int = -1, **ends: Operand) -> Array:
    """`ends` are `prepend` and `append`, where a number stands for a slice that is full of it."""
    if not n:
        return a
    a, *given = alike_as_arrays(a, *ends.values())
    shape = [*a.shape]
    shape[as_axis(axis, a.ndim)] = 1
    pieces = (x if np.ndim(x) else broadcast_to(asarray(x, dtype=a.dtype, device=a.backend), (*shape,)) for x in given)
    return statistics.diff(a, n=n, axis=axis, **dict(zip(ends, pieces, strict=True)))


def _trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike = None) -> Array:
    return statistics.sum(diagonal(a, offset, axis1, axis2), axis=-1, dtype=dtype)


def _array_equal(a1: Array, a2: Array) -> bool:
    a1, a2 = comparable(a1, a2)
    return np.shape(a1) == np.shape(a2) and bool(statistics.all(elementwise.equal(a1, a2)))


def _comparing(function: Function) -> Function:
    return lambda a, b, *args, **options: function(*alike(a, b, 1.0)[:2], *args, **options)


def _imag(a: Array) -> Array:
    """A real array's is not writable, as the write would be lost."""
    part = elementwise.imag(a)
    return part if a.dtype.kind == "c" else part._guarded(Guard("the imaginary part of a real array"))


def _angle(z: Array) -> object:
    return np.arctan2(*((elementwise.imag(z), elementwise.real(z)) if z.dtype.kind == "c" else (0, z)))


FUNCTIONS: dict[str, Function] = {
    **{name: _plain(getattr(statistics, name)) for name in ("all", "any", "max", "min")},
    **{name: _plain(getattr(_searching, name)) for name in ("argmax", "argmin", "count_nonzero")},
    **{name: getattr(_missing_values, name) for name in _missing_values.__all__ if name.startswith("nan")},
    **{name: _comparing(getattr(_missing_values, name)) for name in ("allclose", "isclose")},
    **{name: _quantile(name, 1) for name in ("quantile", "nanquantile")},
    **{name: _quantile(name, 100) for name in ("percentile", "nanpercentile")},
    **{name: getattr(statistics, name) for name in ("cumulative_prod", "cumulative_sum")},
    "amax": _plain(statistics.max),
    "amin": _plain(statistics.min),
    "angle": _angle,
    "around": _round,
    "array_equal": _array_equal,
    "average": _average,
    "clip": _clip,
    "cross": lambda a, b, axis=-1: linalg.cross(*alike(a, b), axis=axis),
    "cumprod": cumprod,
    "cumsum": cumsum,
    "diff": _diff,
    "dot": _contracting(-2),
    "einsum": lambda subscripts, *operands, optimize=None: einsum(subscripts, *alike(*operands)),
    "imag": _imag,
    "inner": _contracting(-1),
    "mean": _mean,
    "median": _quantiles.median,
    "nan_to_num": _nan_to_num,
    "nancumprod": _with_nan_as(1, cumprod),
    "nancumsum": _with_nan_as(0, cumsum),
    "nanmedian": _quantiles.nanmedian,
    "outer": lambda a, b: linalg.outer(*map(ravel, alike(a, b))),
    "prod": _total(statistics.prod),
    "ptp": _plain(lambda a, **options: statistics.max(a, **options) - statistics.min(a, **options)),
    "real": elementwise.real,
    "round": _round,
    "std": _spread(statistics.std, elementwise.hypot),
    "sum": _total(statistics.sum),
    "tensordot": lambda a, b, axes=2: linalg.tensordot(*alike(a, b), axes=axes),
    "trace": _trace,
    "var": _spread(statistics.var, elementwise.add),
    "vdot": lambda a, b: linalg.vecdot(*map(ravel, alike(a, b))),
}
