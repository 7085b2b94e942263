"""Stacks of small matrices, a thread each, by the kernel language's own routines."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy

from ..._arrays.allocation import allocate
from ..._arrays.array import Array
from ..._base.dtypes import BOOL, INT32
from ..._copying import dense, filled, reshaped
from ..._language import linear_algebra as routines
from ..._language.helpers import function
from ..._language.intrinsics import (
    Const,
    atomic_store,
    barrier,
    global_id,
    group_id,
    group_size,
    local_id,
    shared,
    unroll,
)
from ..._launch.kernel import kernel
from ...primitives._limits import works_in_groups
from .._handing_over import NOT_DEFINITE, SINGULAR, Forms, raise_if
from .._shortcuts import placeholder

# A type checker would take NumPy's functions for the host's.
np: Any = numpy
_FAILURES = {"cholesky": NOT_DEFINITE, "inv": SINGULAR, "solve": SINGULAR}
_SMALLEST_GROUP, _LARGEST_GROUP = 32, 128
# Every device has this much, with room to spare for its driver.
_SHARED_BYTES = 15 << 10


@function
def _slogdet(a: Any) -> Any:
    eliminated, is_odd = routines._eliminated(a)
    pivots = np.diagonal(eliminated)
    sign = np.prod(np.sign(pivots))
    return -sign if is_odd else sign, np.sum(np.log(abs(pivots)))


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


@function
def _store_together(flat: Array, result: Any) -> None:
    """Each thread's result, by way of shared memory, so that neighbouring threads store neighbouring elements."""
    values, me, threads = np.ravel(result), local_id(0), group_size(0)
    # An odd pitch puts the threads' rows in different banks.
    size, pitch = len(values), len(values) | 1
    tile = shared(threads * pitch, flat.dtype)
    for k in unroll(range(size)):
        tile[me * pitch + k] = values[k]
    barrier()
    first = group_id(0) * threads * size
    for k in unroll(range(size)):
        row, column = divmod(k * threads + me, size)
        if first + k * threads + me < len(flat):
            flat[first + k * threads + me] = tile[row * pitch + column]


@function
def _report(failed: Array, has_failed: Any, together: Const[bool]) -> None:
    """Threads that work `together` write a flag for their group, set or not, which saves the launch that clears it."""
    flag = shared(1, np.int32) if together else failed
    if together:
        if local_id(0) == 0:
            flag[0] = 0
        barrier()
    if has_failed:
        atomic_store(flag, 0, 1)
    if together:
        barrier()
        if local_id(0) == 0:
            failed[group_id(0)] = flag[0] != 0


@kernel
def factorise_each(
    name: Const[str], option: Const[Any], sources: Any, targets: Any, failed: Array, together: Const[bool]
) -> None:
    """If the threads store `together`, the targets are flat, and those beyond the stack repeat its last matrix."""
    p = min(global_id(0), len(sources[0]) - 1) if together else global_id(0)
    a = sources[0][p].copy()
    results = _results(name, option, a, sources[-1][p])
    for k, target in enumerate(targets):
        result = results[k]
        if name == "eigh" or name == "svd":
            # An infinity or NaN always reaches the values, but may leave the vectors looking valid.
            result = np.where(math.isnan(results[1 if name == "svd" else 0][0]), math.nan, result)
        if together:
            _store_together(target, result)
        else:
            target[p] = result
    if name == "cholesky":
        _report(failed, not math.isfinite(np.sum(1 / np.diagonal(results[0]).real)), together)
    if name == "inv" or name == "solve":
        _report(failed, np.any(np.diagonal(routines._eliminated(a)[0]) == 0), together)


def _group_that_stores_together(targets: Sequence[Array]) -> int:
    """Or 0. A GPU takes five times as long over stores that are a matrix apart."""
    backend = targets[0].backend
    if not works_in_groups(backend) or all(target.ndim == 1 for target in targets):
        return 0
    bytes_a_thread = sum((target.size // len(target) | 1) * target.dtype.itemsize for target in targets)
    fitting = min(_LARGEST_GROUP, backend.device.max_group_size, _SHARED_BYTES // bytes_a_thread)
    return 1 << fitting.bit_length() - 1 if fitting >= _SMALLEST_GROUP else 0


def factorised(name: str, sources: Sequence[Array], forms: Forms, option: object = None) -> Sequence[Array]:
    backend, failure = sources[0].backend, _FAILURES.get(name)
    targets = tuple(allocate(backend, *form) for form in forms)
    count, given = len(targets[0]), (name, option, tuple(map(dense, sources)))
    if group := _group_that_stores_together(targets):
        groups, flat = -(-count // group), tuple(reshaped(target, (target.size,)) for target in targets)
        failed = allocate(backend, (groups,), BOOL) if failure else placeholder(backend, BOOL)
        factorise_each.over(groups=groups, group=group)(*given, flat, failed, True)
    else:
        failed = filled(backend, (1,), INT32.type(0)) if failure else placeholder(backend, INT32)
        factorise_each.over(count)(*given, targets, failed, False)
    if failure:
        raise_if(failed, failure)
    return targets
