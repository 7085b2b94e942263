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
# LAPACK and cuSOLVER answer an infinity or a NaN in these with an error, with rubbish or by never ending.
_ITERATIVE = ("eig", "eigh", "eigvals", "eigvalsh", "svd", "svdvals")


def _takes_a_thread_each(name: str, sources: Sequence[Array]) -> bool:
    backend, count = sources[0]._backend, len(sources[0])
    if backend.dialect is None or name in ("eig", "eigvals"):
        return False
    side = max(extent for x in sources for extent in x._shape[1:])
    enough = _ENOUGH_ON_GPU if backend.device.supports("gpu") else _ENOUGH_ON_CPU
    # The larger ones fit a thread's registers only in float32.
    longest = max(enough) if sources[0]._dtype == FLOAT32 else min(enough)
    return any(side <= limit <= longest and count >= least for limit, least in enough.items())


def _by_matrix(name: str, sources: Sequence[Array], forms: Forms, options: dict[str, Any]) -> Sequence[Array]:
    if found := by_library(f"linalg.{name}", sources, forms, options, waits=name in _MAY_FAIL):
        return found
    from .._kernels import factorising, rotating

    is_small = min(sources[0].shape[1:]) <= rotating.LONGEST_SIDE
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
