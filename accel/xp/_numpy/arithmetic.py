"""Reductions, products and the other functions that compute, under their names in NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._arrays.array import Array
from ..._base.dtypes import part_dtype
from ..._copying import converted
from .. import _elementwise as elementwise
from .. import _missing_values, _quantiles, _searching, linalg
from .. import _statistics as statistics
from .._data_types import astype, finfo
from .._einsum import einsum
from .._operands import FLOATS, Axes, in_float32, number_kind, require_array
from .dtypes import alike, held, only
from .shapes import along, copy, diagonal, ravel

Function = Callable[..., Any]


def _plain(function: Function) -> Function:
    return lambda a, axis=None, *, keepdims=False: function(a, axis=axis, keepdims=keepdims)


def _total(function: Function) -> Function:
    return lambda a, axis=None, dtype=None, *, keepdims=False: function(a, axis=axis, dtype=dtype, keepdims=keepdims)


def _running(function: Function, missing: float | None = None) -> Function:
    def run(a: Array, axis: int | None = None, dtype: Any = None) -> Any:
        a, axis = along(a if missing is None else _missing_values.without_nan("nancumsum", a, missing), axis)
        return function(a, axis=axis, dtype=dtype)

    return run


def _in_floats(a: Array, dtype: Any) -> Array:
    if dtype is not None:
        only(np.dtype(dtype).kind, *FLOATS)
    return a if dtype is None else astype(a, dtype, copy=False)


def _mean(a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    return statistics.mean(_in_floats(a, dtype), axis=axis, keepdims=keepdims)


def _spread(function: Function, join: Function) -> Function:
    """`join` makes a complex array's from those of its parts."""

    def spread(
        a: Array,
        axis: Axes = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        correction: float = 0,
    ) -> Any:
        of = functools.partial(function, axis=axis, correction=ddof or correction, keepdims=keepdims)
        a = _in_floats(a, dtype)
        return join(of(elementwise.real(a)), of(elementwise.imag(a))) if a.dtype.kind == "c" else of(a)

    return spread


def _average(a: Array, axis: Axes = None, weights: Array | None = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    a, weights, _ = alike(a, weights, 1.0)
    only(np.shape(weights), np.shape(a))
    weighted, total = (statistics.sum(x, axis=axis, keepdims=keepdims) for x in (a * weights, weights))
    if not statistics.all(total):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return weighted / total


def _quantile(name: str, whole: int) -> Function:
    def quantile(a: Array, q: Any, axis: Axes = None, *, method: str = "linear", keepdims: bool = False) -> Array:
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


def _clip(a: Array, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Array:
    bounds = a_min if min is None else min, a_max if max is None else max
    a = alike(a, *(bound for bound in bounds if bound is not None))[0]
    return elementwise.clip(a, *bounds)


@in_float32
def _round(a: Array, decimals: int = 0) -> Array:
    if not decimals or (a.dtype.kind not in FLOATS and decimals > 0):
        return elementwise.round(a)
    only(a.dtype.kind, "f")
    scale = 10.0 ** abs(decimals)
    rounded: Array = elementwise.round(a * scale) / scale if decimals > 0 else elementwise.round(a / scale) * scale
    return rounded


def _nan_to_num(x: Array, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Array:
    if x.dtype.kind not in FLOATS:
        return copy(x)
    only(x.dtype.kind, "f")
    result, most = _searching.where(x != x, nan, x), finfo(x).max
    result = _searching.where(x == np.inf, most if posinf is None else posinf, result)
    return _searching.where(x == -np.inf, -most if neginf is None else neginf, result)


def _contracting(last_axis_meets: int) -> Function:
    def contract(a: Any, b: Any) -> Any:
        # Here a Python number counts with its default dtype.
        a, b = alike(*(np.asarray(x)[()] if number_kind(type(x)) else x for x in (a, b)))
        if not (a.ndim and b.ndim):
            return elementwise.multiply(a, b)
        return linalg.tensordot(a, b, axes=((-1,), (max(last_axis_meets, -b.ndim),)))

    return contract


def _cross(a: Array, b: Array, *, axis: int = -1) -> Array:
    a, b = alike(a, b)
    only((a.shape[axis], b.shape[axis]), (3, 3))
    return linalg.cross(a, b, axis=axis)


def _array_equal(a1: Array, a2: Array) -> bool:
    a1, a2 = alike(a1, a2)
    return np.shape(a1) == np.shape(a2) and bool(statistics.all(elementwise.equal(a1, a2)))


def _comparing(function: Function) -> Function:
    return lambda a, b, *args, **options: function(*alike(a, b, 1.0)[:2], *args, **options)


def _angle(z: Array) -> Array:
    z = alike(z, 1.0)[0]
    return converted(elementwise.atan2(elementwise.imag(z), elementwise.real(z)), part_dtype(z.dtype))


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
    "cross": _cross,
    "cumprod": _running(statistics.cumulative_prod),
    "cumsum": _running(statistics.cumulative_sum),
    "diff": lambda a, n=1, axis=-1: statistics.diff(a, n=n, axis=axis),
    "dot": _contracting(-2),
    "einsum": lambda subscripts, *operands, optimize=None: einsum(subscripts, *alike(*operands)),
    "imag": elementwise.imag,
    "inner": _contracting(-1),
    "mean": _mean,
    "median": _quantiles.median,
    "nan_to_num": _nan_to_num,
    "nancumprod": _running(statistics.cumulative_prod, 1),
    "nancumsum": _running(statistics.cumulative_sum, 0),
    "nanmedian": _quantiles.nanmedian,
    "outer": lambda a, b: linalg.outer(*map(ravel, alike(a, b))),
    "prod": _total(statistics.prod),
    "ptp": _plain(lambda a, **options: statistics.max(a, **options) - statistics.min(a, **options)),
    "real": elementwise.real,
    "round": _round,
    "std": _spread(statistics.std, elementwise.hypot),
    "sum": _total(statistics.sum),
    "tensordot": lambda a, b, axes=2: linalg.tensordot(*alike(a, b), axes=axes),
    "trace": lambda a, offset=0, axis1=0, axis2=1: statistics.sum(diagonal(a, offset, axis1, axis2), axis=-1),
    "var": _spread(statistics.var, elementwise.add),
    "vdot": lambda a, b: linalg.vecdot(*map(ravel, alike(a, b))),
}
