"""Compares a function's derivatives with central differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays.array import Array
from .._base.dtypes import HostArray, computing_dtype, float_limits
from .._creation import asarray

_DIRECTIONS = 2


def _is_varied(x: object) -> bool:
    return isinstance(x, float | complex | np.inexact) or (type(x) is Array and x.dtype.kind in "fcV")


def _on_host(x: object) -> HostArray:
    data = x.to_numpy() if type(x) is Array else np.asarray(x)
    return data.astype(np.promote_types(computing_dtype(data.dtype), np.float64))


def _norm(data: HostArray) -> float:
    """It squares nothing, since an overflow would make the tolerance infinite."""
    return float(np.hypot.reduce(np.abs(data).ravel(), initial=0))


def _like(x: Any, data: HostArray) -> object:
    return asarray(np.asarray(data).astype(x.dtype), backend=x.backend) if type(x) is Array else type(x)(data)


def check_gradients(
    function: Callable[..., object],
    *args: object,
    step: float | None = None,
    rtol: float | None = None,
    modes: tuple[str, ...] = ("reverse",),
) -> None:
    """Raise an AssertionError unless the derivatives by each float argument agree with central differences.

    It tries two random directions, the same each time, and gives the function copies of the arrays. `step` is
    relative to an argument's size. By default it and `rtol` suit the least precise dtype, so float64 tells most.
    `modes` may hold "reverse" and "forward".
    """
    from .._gradients import trees
    from .._gradients.api import jvp, vjp

    if not modes or not {"reverse", "forward"}.issuperset(modes):
        raise ValueError(f"modes holds 'reverse', 'forward' or both, not {modes!r}")
    leaves, random = trees.leaves(args), np.random.default_rng(0)
    if not (varied := {k: _on_host(x) for k, x in enumerate(leaves) if _is_varied(x)}):
        raise ValueError("check_gradients needs an argument that is a float or an array of floats")

    def given(changed: dict[int, HostArray]) -> Any:
        fresh = (
            _like(x, changed.get(k, varied[k])) if k in varied else asarray(x, copy=True) if type(x) is Array else x
            for k, x in enumerate(leaves)
        )
        return trees.refilled(args, fresh)

    def noise(like: Array | HostArray) -> HostArray:
        return random.standard_normal(like.shape) + (
            1j * random.standard_normal(like.shape) if like.dtype.kind == "c" else 0
        )

    def results(tree: object) -> list[HostArray]:
        pairs = zip(trees.leaves(value), trees.leaves(tree), strict=True)
        return [_on_host(x) for like, x in pairs if type(like) is Array and _is_varied(like)]

    value, pullback = vjp(function, *given({}))
    if not results(value):
        raise ValueError("check_gradients needs a function that returns an array of floats, or several")
    arrays = [x for x in (*leaves, *trees.leaves(value)) if type(x) is Array and _is_varied(x)]
    eps = max((float(float_limits(x.dtype).eps) for x in arrays), default=np.finfo(float).eps)
    step, rtol = eps ** (1 / 3) if step is None else step, eps ** (1 / 3) * 4 if rtol is None else rtol
    for _ in range(_DIRECTIONS):
        cotangent = trees.mapped(lambda x: _like(x, noise(x)) if type(x) is Array and _is_varied(x) else None, value)
        weights, gradients = results(cotangent), trees.matched(args, pullback(cotangent)) if "reverse" in modes else []
        for k, point in varied.items():
            size = step * (float(np.abs(point).mean()) if point.any() else 1)
            # The difference of the points as they are stored, so that their rounding does not count.
            ends = [_on_host(_like(leaves[k], point + sign * way)) for way in [size * noise(point)] for sign in (1, -1)]
            direction, (upper, lower) = (ends[0] - ends[1]) / size, (results(function(*given({k: x}))) for x in ends)
            terms = [(a - b) / size * weight for a, b, weight in zip(upper, lower, weights, strict=True)]
            expected, found = sum(term.sum().real for term in terms), {}
            rounding = sum(_norm(a * weight) for a, weight in zip(upper, weights, strict=True)) * eps / size
            allowed = rtol * max(abs(expected), sum(map(_norm, terms))) + 8 * rounding
            if "reverse" in modes:
                found["reverse"] = (_on_host(gradients[k]) * direction).sum().real
            if "forward" in modes:
                tangents = (_like(x, direction) if j == k else None for j, x in enumerate(leaves))
                changes = results(jvp(function, given({}), trees.refilled(args, tangents))[1])
                found["forward"] = sum((a * weight).sum().real for a, weight in zip(changes, weights, strict=True))
            for mode, slope in found.items():
                if not abs(slope - expected) <= allowed < np.inf:
                    raise AssertionError(
                        f"By value {k} of the arguments, along a random direction, {mode} mode gives {slope:.8g} and "
                        f"central differences give {expected:.8g}."
                    )
