"""`cg` and `bicgstab`: their arguments, and what they make of a solve's outcome."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Array, InputError, xp

from ._assembly import rows_of, taken
from ._iteration import CONVERGED, RUNNING, Iteration
from ._matrix import csr_array
from ._methods import Operator, conjugate_gradients, stabilised_gradients
from ._product import Entries

# The residual that the method updates has met the tolerance, but the true one is nowhere near it.
FALSE_CONVERGENCE = -12


class Settings(NamedTuple):
    method: Callable[[Iteration, Operator, Operator | None, Array, Array], Callable[[], None]]
    rtol: float
    atol: float
    maxiter: int | None
    callback: Callable[[Array], object] | None


def _matrix_or_function(given: Any, name: str, b: Array) -> Any:
    if hasattr(given, "tocsr"):
        given = csr_array(given, backend=b.backend)
    elif isinstance(given, np.ndarray | list):
        given = accel.asarray(given, backend=b.backend)
    if not (isinstance(given, csr_array | Array) or callable(given) or hasattr(given, "matvec")):
        raise TypeError(f"{name} must be a matrix or a function, not {type(given).__name__}")
    if tuple(getattr(given, "shape", square := (len(b), len(b)))) != square:
        raise InputError(f"b has {len(b):,} elements, so {name} must have the shape {square}, not {given.shape}")
    return given


def _operator(given: Any, name: str) -> Operator:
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


def _vector(given: Any, name: str, backend: Any) -> Array:
    vector = accel.asarray(given, backend=backend)
    if vector.ndim == 0 or vector.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must have the shape (n,) or (n, 1), not {vector.shape}")
    return vector if vector.ndim == 1 else vector[:, 0]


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
    multiply, precondition = _operator(a, "A"), None if m is None else _operator(m, "M")

    def residual() -> Any:
        multiply(x, product := xp.empty_like(x))
        return (b - product) / unit

    x, r = xp.zeros_like(b) if x0 is None else xp.asarray(x0, copy=True), b / unit
    size = left = _norm(r)
    if x0 is not None:
        left = _norm(r := residual())
    if left <= (tolerance := max(settings.rtol * size, settings.atol / unit)):
        return x, 0
    iteration, most, callback = Iteration(x, tolerance**2, unit), settings.maxiter or 10 * len(b), settings.callback
    matrices = [each for each in (a, m) if each is not None]
    can_record = all(isinstance(each, csr_array) for each in matrices)
    work = 4 * len(b) + sum(each.nnz for each in matrices) if can_record else None
    step = settings.method(iteration, multiply, precondition, x, r)
    status = iteration.run(step, most, work, None if callback is None else lambda: callback(x))
    if status == CONVERGED:
        return x, 0 if _norm(residual()) <= max(2 * tolerance, size / 10) else FALSE_CONVERGENCE
    return x, most if status == RUNNING else status


@dataclasses.dataclass
class _Problem:
    """All of a solve but the matrix's values and the right side, which alone have gradients, and the start."""

    a: Any
    m: Any
    settings: Settings


def _with_values(matrix: Any, values: Array | None) -> Any:
    if not isinstance(matrix, csr_array):
        return matrix if values is None else values
    changed = copy.copy(matrix)
    vars(changed)["data"] = values
    return changed


def _constant(matrix: Any) -> Any:
    is_matrix = isinstance(matrix, csr_array | Array)
    values = matrix.data if isinstance(matrix, csr_array) else matrix
    return _with_values(matrix, accel.stop_gradient(values)) if is_matrix else matrix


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
    """By a solve with the transpose, so the iterations are neither kept nor gone through again."""
    values, x, info, transpose, preconditioner = residuals
    a, settings = _with_values(problem.a, values), problem.settings._replace(atol=0.0, callback=None)
    if not info:
        # An absolute tolerance says nothing of a gradient's size.
        settings = settings._replace(rtol=settings.rtol or math.sqrt(np.finfo(x.dtype).eps))
        by_b, info = solve(transpose or _transposed(a, x), given[0], None, preconditioner(x), settings)
    if info:
        raise accel.GradientError(f"A solve that does not converge has no gradient, and this one's info is {info}.")
    if isinstance(a, csr_array):
        by_values = -taken(by_b, rows_of(Entries(a.data, a.indices, a.indptr))) * taken(x, a.indices)
    elif values is None:
        return None, by_b, None
    else:
        by_values = -by_b[:, None] * x
    return by_values if values.dtype.kind == "c" else xp.real(by_values), by_b, None


_solve_for.defvjp(_solve_forward, _solve_backward)


def _checked_solve(a: Any, b: Any, x0: Any, m: Any, settings: Settings) -> tuple[Array, int]:
    if not (settings.rtol >= 0 and settings.atol >= 0):
        raise InputError(f"rtol and atol must be 0 or more, not {settings.rtol} and {settings.atol}")
    if settings.maxiter is not None and operator.index(settings.maxiter) < 1:
        raise InputError(f"maxiter must be 1 or more, not {settings.maxiter}")
    settings = settings._replace(rtol=float(settings.rtol), atol=float(settings.atol))
    b = _vector(b, "b", a.backend if isinstance(a, csr_array | Array) and not isinstance(b, Array) else None)
    a, m = _matrix_or_function(a, "A", b), None if m is None else _matrix_or_function(m, "M", b)
    dtype = b.dtype if getattr(a, "dtype", None) is None else xp.result_type(b, a.dtype)
    if isinstance(m, csr_array | Array) and m.dtype.kind == "c" and dtype.kind != "c":
        raise InputError(f"M holds {m.dtype}, but A and b are real")
    b = xp.astype(b, dtype, copy=False) if dtype.kind in "fc" else xp.astype(b, xp.int64) / 1
    if isinstance(x0, str) and x0 == "Mb":
        x0 = xp.asarray(b, copy=True)
        if m is not None:
            _operator(m, "M")(b, x0)
    elif x0 is not None:
        x0 = xp.astype(_vector(x0, "x0", b.backend), b.dtype, copy=False)
        if x0.shape != b.shape:
            raise InputError(f"b has {len(b):,} elements, but x0 has {len(x0):,}")
    values = a.data if isinstance(a, csr_array) else a if isinstance(a, Array) else None
    found: tuple[Array, int] = _solve_for(_Problem(a, m, settings), values, b, x0)
    return found


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], object] | None = None,
) -> tuple[Array, int]:
    """Solve `A @ x = b` by conjugate gradients, for a Hermitian, positive definite A. It gives `(x, info)`.

    `A`, and the preconditioner `M` that approximates its inverse, are matrices, or functions from a vector to their
    product with it. The solve ends when the residual's norm is at most `max(rtol * norm(b), atol)`, and `info` is
    then 0. It is `maxiter` if the iterations ran out, and negative if the method broke down. `callback(x)` is called
    after each iteration, which then waits for the device.
    """
    return _checked_solve(A, b, x0, M, Settings(conjugate_gradients, rtol, atol, maxiter, callback))


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], object] | None = None,
) -> tuple[Array, int]:
    """Solve `A @ x = b` by stabilised biconjugate gradients, for any square A. All else is as in `cg`."""
    return _checked_solve(A, b, x0, M, Settings(stabilised_gradients, rtol, atol, maxiter, callback))
