"""The public functions."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array

from .._checks import choice, float_dtype, number, whole
from .._devices import items_a_thread
from .._ranks import choose_backend, share_out, together
from ._curves import (
    MAX_COORDINATES,
    ONE_PAIR,
    PAIRS_AT_ONCE,
    Curves,
    Indices,
    Points,
    checked_points,
    has_holes,
    name_in_batch,
)
from ._kinds import KINDS, kind_named
from ._matches import Matches, Search
from ._rulers import Ruler
from ._stacks import stacked_distances
from ._tiles import LANES

MAX_MATRIX_SIDE = 1 << 15


def _checked_tolerance(tolerance: Any) -> float:
    if not isinstance(tolerance, numbers.Real) or not 0 <= float(tolerance) < 1:
        raise accel.InputError(f"the tolerance is relative, and must be at least 0 and below 1, not {tolerance!r}")
    return float(tolerance)


def _checked_eps(eps: Any, count: int) -> Points:
    values = np.asarray(eps)
    if values.dtype.kind not in "iuf" or values.shape not in ((), (count,)):
        raise accel.InputError("eps must be a number" + f", or one for each of the {count} pairs" * (count != 1))
    for k in np.flatnonzero(~(values >= 0))[:1]:
        raise accel.InputError(f"eps{f' of pair {k}' * values.ndim} is {values.flat[k]}, but must be 0 or more")
    return np.broadcast_to(values.astype(np.float64), count)


def pack(curves: list[Any], name: Callable[[int], str], group: int, kind: str, dtype: Any, backend: Any) -> Curves:
    """Check the curves, and put them on the device in the form that their kind works on."""
    stored = kind_named(kind).stored
    for k in (k for k, curve in enumerate(curves) if kind == "polygon" and has_holes(curve)):
        raise accel.InputError(f"{name(k)} has holes; to compare outlines, give its exterior or the kind 'closed'")
    points = [stored(checked_points(curve, name(k)), name(k)) for k, curve in enumerate(curves)]
    device = accel.get_backend(backend)
    return Curves(points, name, group, float_dtype(dtype, device), device)


def _backend_for(backend: Any, *given: Any) -> Any:
    return next((value.backend for value in given if isinstance(value, Array)), None) if backend is None else backend


def _listed(items: Any, what: str) -> list[Any]:
    items = items.to_numpy() if isinstance(items, Array) else getattr(items, "geoms", items)
    if isinstance(items, str | bytes) or not np.iterable(items):
        raise accel.InputError(f"a list of {what} is needed, not a {type(items).__name__}")
    return list(items)


def _pack_pairs(pairs: list[Any], kind: str, dtype: Any, backend: Any) -> tuple[Curves, Indices]:
    curves = []
    for k, pair in enumerate(pairs):
        try:
            p, q = pair
        except (TypeError, ValueError):
            raise accel.InputError(f"pair {k} must be two curves, (p, q)") from None
        curves += [p, q]
    return pack(curves, name_in_batch, 2, kind, dtype, backend), np.arange(len(curves)).reshape(-1, 2)


def _pack_pair(p: Any, q: Any, kind: str, dtype: Any, backend: Any) -> tuple[Curves, Indices]:
    return pack([p, q], "pq".__getitem__, 2, kind, dtype, _backend_for(backend, p, q)), ONE_PAIR


def distance(
    p: Any, q: Any, kind: str = "continuous", *, tolerance: float = 1e-9, dtype: Any = float, backend: Any = None
) -> float:
    """The Fréchet distance of two curves, each an array or a list with a row for each vertex, or a shapely geometry.

    `kind` is "discrete", "continuous", "closed", "discrete-closed" or "polygon". The discrete kinds are exact. The
    others may be too large by the relative `tolerance`. The device computes in `dtype`, float64 or float32.
    """
    tolerance = _checked_tolerance(tolerance)
    return float(kind_named(kind).distances(*_pack_pair(p, q, kind, dtype, backend), tolerance)[0])


def within(p: Any, q: Any, eps: float, kind: str = "continuous", *, dtype: Any = float, backend: Any = None) -> bool:
    """Whether `distance(p, q, kind)` is at most `eps`. This is one step of the search for a distance."""
    limits = _checked_eps(eps, 1)
    return bool(kind_named(kind).within(*_pack_pair(p, q, kind, dtype, backend), limits)[0])


def distances(
    pairs: Iterable[Any],
    kind: str = "continuous",
    *,
    tolerance: float = 1e-9,
    dtype: Any = float,
    backend: Any = None,
) -> NDArray[np.float64]:
    """The distance of each (p, q) in a list, or in an array of shape (pairs, 2, vertices, dimensions)."""
    method, tolerance, backend = kind_named(kind), _checked_tolerance(tolerance), _backend_for(backend, pairs)
    if kind == "discrete" and isinstance(pairs, Array | np.ndarray) and not np.ma.is_masked(pairs):
        device = accel.get_backend(backend)
        is_stack = pairs.ndim == 4 and pairs.shape[1] == 2 and 0 < pairs.size <= MAX_COORDINATES
        # A team checks each pair's coordinates, so very long curves are checked on the host.
        is_stack = is_stack and pairs.size // len(pairs) <= LANES * items_a_thread(device.device)
        if is_stack and pairs.dtype == float_dtype(dtype, device):
            return stacked_distances(accel.asarray(pairs, backend=device))
    listed = _listed(pairs, "pairs")
    return method.distances(*_pack_pairs(listed, kind, dtype, backend), tolerance) if listed else np.empty(0)


def within_each(
    pairs: Iterable[Any], eps: Any, kind: str = "continuous", *, dtype: Any = float, backend: Any = None
) -> NDArray[np.bool_]:
    """Whether each (p, q) is within `eps`, which is a number or has one for each pair."""
    method, backend, listed = kind_named(kind), _backend_for(backend, pairs), _listed(pairs, "pairs")
    limits = _checked_eps(eps, len(listed))
    return method.within(*_pack_pairs(listed, kind, dtype, backend), limits) if listed else np.empty(0, bool)


def matrix_pairs(first: int, end: int) -> Iterator[Indices]:
    """Those from `first` up to `end` of (1, 0), (2, 0), (2, 1), (3, 0)..., in parts of bounded size."""
    for start in range(first, end, PAIRS_AT_ONCE):
        places = np.arange(start, min(start + PAIRS_AT_ONCE, end))
        rows = ((1 + np.sqrt(1 + 8 * places)) // 2).astype(np.int64)
        yield np.stack([rows, places - rows * (rows - 1) // 2], axis=1)


def distance_matrix(
    curves: Iterable[Any],
    kind: str = "continuous",
    *,
    tolerance: float = 1e-9,
    dtype: Any = float,
    backend: Any = None,
    comm: Any = None,
) -> NDArray[np.float64]:
    """The symmetric matrix of the distances of all pairs. Each curve goes to the device once.

    With `comm`, an mpi4py communicator, the ranks share the pairs. All give the same curves, and all get the matrix.
    """
    method, tolerance = kind_named(kind), _checked_tolerance(tolerance)
    backend = choose_backend(_backend_for(backend, curves), comm)
    listed = _listed(curves, "curves")
    count = len(listed)
    if count > MAX_MATRIX_SIDE:
        raise accel.OutOfMemoryError(
            f"The matrix of {count:,} curves needs {8 * count**2 / 2**30:,.1f} GiB of the host's memory; "
            f"the limit is {MAX_MATRIX_SIDE:,} curves. Compare them in batches."
        )
    if comm is not None and len(set(comm.allgather((count, kind)))) > 1:
        raise accel.InputError("the ranks were given different numbers of curves, or different kinds")
    matrix = np.zeros((count, count))
    if listed:
        with together(comm):
            packed = pack(listed, "curve {}".format, count, kind, dtype, backend)
        for pairs in matrix_pairs(0, count * (count - 1) // 2):
            found = share_out(comm, pairs, lambda own: method.distances(packed, own, tolerance))
            matrix[*pairs.T] = matrix[*pairs.T[::-1]] = found
    return matrix


def matches(
    queries: Iterable[Any],
    curves: Iterable[Any] | None = None,
    kind: str = "continuous",
    *,
    nearest: int | None = None,
    within: float | None = None,
    tolerance: float = 1e-9,
    dtype: Any = float,
    backend: Any = None,
    comm: Any = None,
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """For each query, the `nearest` so many of the curves, or all that are `within` a distance, or both at once.

    Gives three arrays with an entry for each match: the query's index, the curve's index and their distance. They are
    in order of query, then of distance, then of curve. Without `curves`, each query is matched with the other queries.

    With `comm`, an mpi4py communicator, the ranks share the queries. All give the same curves, and all get the result.
    """
    if nearest is None and within is None:
        raise accel.InputError("give nearest=, within= or both")
    nearest = None if nearest is None else whole(nearest, "nearest", 1)
    within = None if within is None else number(within, "within", least=0)
    kind, tolerance = choice(kind, "the kind", KINDS), _checked_tolerance(tolerance)
    backend = choose_backend(_backend_for(backend, queries, curves), comm)
    asked, others = _listed(queries, "curves"), [] if curves is None else _listed(curves, "curves")
    count, total = len(asked), len(asked) + len(others)
    if comm is not None and len(set(comm.allgather((count, total, kind, nearest, within)))) > 1:
        raise accel.InputError("the ranks were given different numbers of curves, or different questions")
    if not count or not (candidates := range(0 if curves is None else count, total)):
        return Matches.joined([])[:]

    def name(k: int) -> str:
        return f"query {k}" if k < count else f"curve {k - count}"

    with together(comm):
        ruler = Ruler(asked + others, kind, lambda points: pack(points, name, total, kind, dtype, backend))
        search = Search(ruler, kind, candidates, nearest, within, tolerance)
    return search(np.arange(count), comm)[:]
