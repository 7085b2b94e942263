"""The gradient of a solve, by the adjoint method: one more solve, with the transpose."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

import numpy as np

import accel
from accel import Array, xp

from ._assembly import rows_of, taken
from ._matrix import csr_array
from ._solve import Settings, solve


@dataclasses.dataclass
class _Problem:
    """The parts of a solve that have no gradient. The values of `a` are passed beside it, since they have one."""

    a: Any
    m: Any
    settings: Settings


def _values(matrix: Any) -> Array | None:
    """Those of a sparse or a dense matrix. A function has none."""
    return matrix.data if isinstance(matrix, csr_array) else matrix if isinstance(matrix, Array) else None


def _with_values(matrix: Any, values: Array | None) -> Any:
    if values is None:
        return matrix
    return matrix._with_data(values) if isinstance(matrix, csr_array) else values


def _constant(matrix: Any) -> Any:
    return matrix if (values := _values(matrix)) is None else _with_values(matrix, accel.stop_gradient(values))


def _transposed(given: Any, like: Array) -> Any:
    if given is None or isinstance(given, csr_array | Array):
        return given if given is None else given.T
    _, pullback = accel.vjp(getattr(given, "matvec", given), xp.zeros_like(like))
    return lambda v: pullback(v)[0]


@functools.partial(accel.custom_vjp, nondiff_argnums=(0,))
def _solve_for(problem: _Problem, values: Array | None, b: Array, x0: Array | None) -> tuple[Array, int]:
    return solve(problem.a, b, x0, problem.m, problem.settings)


def _solve_forward(problem: _Problem, values: Array | None, b: Array, x0: Array | None) -> tuple[Any, Any]:
    a, m = _with_values(problem.a, values), _constant(problem.m)
    x, info = solve(a, b, x0, m, problem.settings)
    # What a function captures may have changed by the time of the backward rule, as in a loop over time steps.
    transpose = _transposed(a, x) if values is None else None
    return (x, info), (values, x, info, transpose, functools.partial(_transposed, m))


def _solve_backward(problem: _Problem, residuals: Any, given: tuple[Array, None]) -> tuple[Array | None, Array, None]:
    """The forward solve's iterations are neither kept nor gone through again."""
    values, x, info, transpose, preconditioner = residuals
    a, settings = _with_values(problem.a, values), problem.settings._replace(atol=0.0, callback=None)
    if not info:
        # An absolute tolerance says nothing of a gradient's size.
        settings = settings._replace(rtol=settings.rtol or math.sqrt(np.finfo(x.dtype).eps))
        by_b, info = solve(transpose or _transposed(a, x), given[0], None, preconditioner(x), settings)
    if info:
        raise accel.GradientError(f"A solve that does not converge has no gradient, and this one's info is {info}.")
    if isinstance(a, csr_array):
        by_values = -taken(by_b, rows_of(a._entries)) * taken(x, a.indices)
    elif values is None:
        return None, by_b, None
    else:
        by_values = -by_b[:, None] * x
    return by_values if values.dtype.kind == "c" else xp.real(by_values), by_b, None


_solve_for.defvjp(_solve_forward, _solve_backward)


def differentiable_solve(a: Any, b: Array, x0: Array | None, m: Any, settings: Settings) -> tuple[Array, int]:
    """As `solve`, with gradients by the matrix's values and by `b`."""
    found: tuple[Array, int] = _solve_for(_Problem(a, m, settings), _values(a), b, x0)
    return found
