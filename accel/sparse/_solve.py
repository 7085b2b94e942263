"""One solve: it scales the system, runs a method, and tests what that found."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Array, InputError, xp

from ._iteration import CONVERGED, RUNNING, Iteration
from ._matrix import csr_array
from ._methods import Operator

# The residual that the method updates has met the tolerance, but the true one is nowhere near it.
FALSE_CONVERGENCE = -12


class Settings(NamedTuple):
    method: Callable[[Iteration, Operator, Operator | None, Array, Array], Callable[[], None]]
    rtol: float
    atol: float
    maxiter: int | None
    callback: Callable[[Array], object] | None


def as_operator(given: Any, name: str) -> Operator:
    if isinstance(given, csr_array):
        return given._multiply
    function = given.__matmul__ if isinstance(given, Array) else getattr(given, "matvec", given)

    def apply(x: Array, out: Array) -> None:
        if (result := function(x)) is None:
            raise InputError(f"{name} must return its product, but it returned None")
        result = accel.asarray(result, backend=out.backend)
        if result.shape != out.shape or (result.dtype.kind == "c" and out.dtype.kind != "c"):
            raise InputError(
                f"{name} was given {out.dtype} of the shape {out.shape}, and returned {result.dtype} of {result.shape}"
            )
        out[...] = result

    return apply


def _norm(v: Array) -> float:
    return math.sqrt(abs(complex(xp.vecdot(v, v))))


def solve(a: Any, b: Array, x0: Array | None, m: Any, settings: Settings) -> tuple[Array, int]:
    """The x for which `a @ x` is b, and SciPy's `info`. The vectors have one axis and the solution's dtype."""
    if not len(b) or (largest := float(xp.max(xp.abs(b)))) == 0:
        return xp.zeros_like(b), 0
    if not math.isfinite(largest):
        raise InputError("b holds a value that is not finite")
    # Dividing by a power of two changes no digit.
    limit = np.finfo(b.dtype).maxexp - 2
    unit = 2.0 ** min(max(math.frexp(largest)[1], -limit), limit)
    multiply, precondition = as_operator(a, "A"), None if m is None else as_operator(m, "M")

    def residual() -> Any:
        multiply(x, product := xp.empty_like(x))
        return (b - product) / unit

    x, r = xp.zeros_like(b) if x0 is None else xp.asarray(x0, copy=True), b / unit
    size = left = _norm(r)
    if x0 is not None:
        left = _norm(r := residual())
    if left <= (tolerance := max(settings.rtol * size, settings.atol / unit)):
        return x, 0
    most, callback = settings.maxiter or 10 * len(b), settings.callback
    matrices = [each for each in (a, m) if each is not None]
    can_record = all(isinstance(each, csr_array) for each in matrices)
    work = 4 * len(b) + sum(each.nnz for each in matrices) if can_record else None
    remaining = most
    while remaining:
        iteration = Iteration(x, tolerance**2, unit)
        step = settings.method(iteration, multiply, precondition, x, r)
        status = iteration.run(step, remaining, work, None if callback is None else lambda: callback(x))
        if status != CONVERGED:
            return x, most if status == RUNNING else status
        started, left = left, _norm(r := residual())
        # Rounding errors grow with the residual at the start. So a distant guess is followed by a start from this x.
        if not (2 * tolerance < left < started / 2 and started > 2 * size):
            return x, 0 if left <= max(2 * tolerance, size / 10) else FALSE_CONVERGENCE
        remaining -= iteration.count()
    return x, most
