"""Stacks of small matrices, a thread each, by the kernel language's own routines."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy

from ..._arrays.allocation import allocate
from ..._arrays.array import Array
from ..._base.dtypes import INT32
from ..._copying import dense, filled
from ..._language import linear_algebra as routines
from ..._language.helpers import function
from ..._language.intrinsics import Const, atomic_store, global_id
from ..._launch.kernel import kernel
from .._handing_over import NOT_DEFINITE, SINGULAR, Forms, raise_if
from .._shortcuts import placeholder

# A type checker would take NumPy's functions for the host's.
np: Any = numpy
_FAILURES = {"cholesky": NOT_DEFINITE, "inv": SINGULAR, "solve": SINGULAR}


@function
def _slogdet(a: Any) -> Any:
    eliminated, sign = routines._eliminated(a)
    pivots = np.diagonal(eliminated)
    return sign * np.prod(np.sign(pivots)), np.sum(np.log(abs(pivots)))


@function
def _results(name: Const[str], option: Const[Any], a: Any, b: Any) -> Any:
    if name == "cholesky":
        return (np.linalg.cholesky(a),)
    if name == "inv":
        return (np.linalg.inv(a),)
    if name == "solve":
        return (np.linalg.solve(a, b),)
    if name == "det":
        return (np.linalg.det(a),)
    if name == "slogdet":
        return _slogdet(a)
    if name == "qr":
        return np.linalg.qr(a, option)
    if name == "eigh" or name == "eigvalsh":
        return np.linalg.eigh(a)
    return np.linalg.svd(a, option) if name == "svd" else (np.linalg.svdvals(a),)


@kernel
def factorise_each(name: Const[str], option: Const[Any], sources: Any, targets: Any, failed: Array) -> None:
    p = global_id(0)
    a = sources[0][p].copy()
    results = _results(name, option, a, sources[-1][p])
    for k, target in enumerate(targets):
        if name == "eigh" or name == "svd":
            # An infinity or NaN always reaches the values, but may leave the vectors looking valid.
            target[p] = np.where(math.isnan(results[1 if name == "svd" else 0][0]), math.nan, results[k])
        else:
            target[p] = results[k]
    if name == "cholesky" and not math.isfinite(np.sum(1 / np.diagonal(results[0]).real)):
        atomic_store(failed, 0, 1)
    if (name == "inv" or name == "solve") and np.any(np.diagonal(routines._eliminated(a)[0]) == 0):
        atomic_store(failed, 0, 1)


def factorised(name: str, sources: Sequence[Array], forms: Forms, option: object = None) -> Sequence[Array]:
    backend, failure = sources[0].backend, _FAILURES.get(name)
    targets = tuple(allocate(backend, *form) for form in forms)
    failed = filled(backend, (1,), INT32.type(0)) if failure else placeholder(backend, INT32)
    factorise_each.over(len(targets[0]))(name, option, tuple(map(dense, sources)), targets, failed)
    if failure:
        raise_if(failed, failure)
    return targets
