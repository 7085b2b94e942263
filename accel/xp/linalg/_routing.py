"""Chooses who factorises a stack of matrices: a thread for each, the backend's library, our kernels, or the host."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arrays.array import Array
from ..._base.dtypes import FLOAT32
from .._creation import tril
from .._elementwise import isfinite
from .._handing_over import Forms, by_library, on_host
from .._searching import where
from .._statistics import all as every

# By the longest side: how many matrices it takes for a thread each to be worth a compilation for their shape.
_ENOUGH_ON_GPU, _ENOUGH_ON_CPU = {4: 256, 8: 4096}, {4: 16384}
_MAY_FAIL = ("cholesky", "inv", "solve")
_BY_LU, _BY_ROTATIONS = ("det", "inv", "slogdet", "solve"), ("eigh", "eigvalsh", "svd", "svdvals")
# LAPACK and cuSOLVER answer an infinity or a NaN in these with an error, with rubbish or by never ending.
_ITERATIVE = ("eig", "eigvals", *_BY_ROTATIONS)


def _takes_a_thread_each(name: str, sources: Sequence[Array]) -> bool:
    backend, count = sources[0]._backend, len(sources[0])
    if backend.dialect is None or name in ("eig", "eigvals"):
        return False
    side = max(extent for x in sources for extent in x._shape[1:])
    enough = _ENOUGH_ON_GPU if backend.device.supports("gpu") else _ENOUGH_ON_CPU
    # The larger ones fit a thread's registers only in float32.
    longest = max(enough) if sources[0]._dtype == FLOAT32 else min(enough)
    return any(side <= limit <= longest and count >= least for limit, least in enough.items())


def _suits_a_library(name: str, a: Array, is_small: bool) -> bool:
    if not a._backend.device.supports("gpu"):
        return True
    # cuBLAS's routines for stacks square the elements, and so fail on a huge or a tiny matrix.
    overflows = len(a) > 1 and (name == "qr" or (name in _BY_LU and a._dtype.kind == "c"))
    # cuSOLVER's rotations for small matrices have over ten times LAPACK's residuals.
    return not overflows and not (is_small and name in _BY_ROTATIONS)


def _by_matrix(name: str, sources: Sequence[Array], forms: Forms, options: dict[str, Any]) -> Sequence[Array]:
    from .._kernels import factorising, rotating

    is_small, waits = min(sources[0].shape[1:]) <= rotating.LONGEST_SIDE, name in _MAY_FAIL
    if _suits_a_library(name, sources[0], is_small) and (
        found := by_library(f"linalg.{name}", sources, forms, options, waits=waits)
    ):
        return found
    if own := (factorising.OPERATIONS | (rotating.OPERATIONS if is_small else {})).get(name):
        return own(*sources, **options)
    return on_host(f"linalg.{name}", functools.partial(getattr(np.linalg, name), **options), sources, forms)


def factorised(name: str, sources: Sequence[Array], forms: Forms, **options: Any) -> Sequence[Array]:
    """NumPy's function of this name, with its options, on stacks of one floating-point dtype that have three axes."""
    if _takes_a_thread_each(name, sources):
        from .._kernels import small_matrices

        return small_matrices.factorised(name, sources, forms, *options.values())
    if name not in _ITERATIVE:
        return _by_matrix(name, sources, forms, options)
    x = tril(sources[0]) if name in ("eigh", "eigvalsh") else sources[0]
    is_finite = every(isfinite(x), axis=(1, 2), keepdims=True)
    results = _by_matrix(name, [where(is_finite, x, 0)], forms, options)
    return [where(is_finite if each.ndim == 3 else is_finite[:, 0], each, np.nan) for each in results]
