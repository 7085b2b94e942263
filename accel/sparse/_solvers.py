"""`cg` and `bicgstab`, and the checks on their arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import accel
from accel import Array, InputError, xp

from ._gradients import differentiable_solve
from ._matrix import csr_array
from ._methods import conjugate_gradients, stabilised_gradients
from ._solve import Settings, as_operator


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


def _vector(given: Any, name: str, backend: Any) -> Array:
    vector = accel.asarray(given, backend=backend)
    if vector.ndim == 0 or vector.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must have the shape (n,) or (n, 1), not {vector.shape}")
    return vector if vector.ndim == 1 else vector[:, 0]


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
    if dtype.kind not in "fc":
        dtype = xp.float64 if b.backend.device.supports("float64") else xp.float32
    b = xp.astype(b, dtype, copy=False)
    if isinstance(x0, str) and x0 == "Mb":
        x0 = xp.asarray(b, copy=True)
        if m is not None:
            as_operator(m, "M")(b, x0)
    elif x0 is not None:
        x0 = xp.astype(_vector(x0, "x0", b.backend), b.dtype, copy=False)
        if x0.shape != b.shape:
            raise InputError(f"b has {len(b):,} elements, but x0 has {len(x0):,}")
    return differentiable_solve(a, b, x0, m, settings)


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
