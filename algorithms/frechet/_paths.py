"""A feasible path through the free-space diagram of one pair. Its points are (place on P, place on Q), in vertices."""

from __future__ import annotations

from typing import Any

import numpy as np

import accel
from accel import Array, Const, xp

from .._memory import require_room
from . import _closed, _open
from ._bisection import limits_for
from ._curves import ONE_PAIR, Curves, Points, Spans, padded, upload
from ._recurrences import DECISION, DISCRETE, Rule, advance, alive, item
from ._space import FAR, Space

# A path of open curves is found from a byte for each cell.
MAX_CELLS = 1 << 28
_RIGHT, _TOP = 1, 2


@accel.kernel
def trace_diagonal(
    rule: Const[Rule], space: Space, span: Any, limit: float, diagonal: int, borders: Array, reached: Array
) -> None:
    """Notes which sides of each cell on an anti-diagonal are reached."""
    p, n, q, m = span
    rows, columns = max(n - rule.on_edges, 1), max(m - rule.on_edges, 1)
    i = accel.global_id(0) + max(0, diagonal - columns + 1)
    j = diagonal - i
    left, bottom = borders[i], borders[rows + j]
    current, own = item(rule, space, p, n, i), item(rule, space, q, m, j)
    right, (top,) = advance(rule, space, current, (own,), left, (bottom,), limit)
    borders[i], borders[rows + j] = right, top
    reached[i * columns + j] = _RIGHT * alive(rule, right, limit) + _TOP * alive(rule, top, limit)


def check_size(kind: str, n: int, m: int) -> None:
    if kind not in ("closed", "polygon") and n * m > MAX_CELLS:
        raise accel.InputError(f"a plot of {n:,} by {m:,} vertices is past the limit of {MAX_CELLS:,} cells")


def _reached(rule: Rule, curves: Curves, spans: Spans, limit: float) -> Any:
    span = tuple(spans.table[0].tolist())
    rows, columns = (max(length - rule.on_edges, 1) for length in span[1::2])
    require_room(curves.backend, "The plot's table", [rows * columns])
    borders = upload(np.array([0] + [FAR] * (rows + columns - 1)), curves.dtype, curves.backend)
    reached = xp.zeros(padded(rows * columns), dtype=xp.uint8, device=curves.backend)
    for diagonal in range(rows + columns - 1):
        cells = min(diagonal + 1, rows) - max(0, diagonal + 1 - columns)
        trace_diagonal.over(cells)(rule, curves.space, span, limit, diagonal, borders, reached)
    return reached.to_numpy()[: rows * columns].reshape(rows, columns)


def _coupling(curves: Curves, spans: Spans, eps: float) -> Points:
    reached = _reached(DISCRETE, curves, spans, limits_for(np.array([eps]), 0, curves.dtype).item()) & _TOP
    path = [(reached.shape[0] - 1, reached.shape[1] - 1)]
    while any(path[-1]):
        i, j = path[-1]
        path.append(next(cell for cell in ((i - 1, j - 1), (i - 1, j), (i, j - 1)) if min(cell) >= 0 and reached[cell]))
    return np.array(path[::-1], np.float64)


def _low_end(point: Points, edge: Points, limit: float) -> float:
    """The first place on an edge that is within the limit of a point. There must be such a place."""
    start, end = edge[0] - point, edge[-1] - point
    if start @ start <= limit or not (length := (end - start) @ (end - start)):
        return 0.0
    t = -start @ (end - start) / length
    miss = start + t * (end - start)
    return float(np.clip(t - np.sqrt(max(limit - miss @ miss, 0) / length), 0, 1))


def _through(p: Points, q: Points, crossings: Points, limit: float) -> Points:
    """Completes a path from the row and the place at which it crosses the line of each vertex of P."""
    path = [(0.0, crossings[0].sum())]
    for i in range(len(crossings) - 1):
        x = 0.0
        for row in range(int(crossings[i, 0]) + 1, int(crossings[i + 1, 0]) + 1):
            x = max(x, _low_end(q[row % (len(q) - 1)], p[i : i + 2], limit))
            path.append((i + x, row))
        path.append((i + 1, crossings[i + 1].sum()))
    return np.array(path)


def _open_path(curves: Curves, eps: float) -> Points:
    limit = limits_for(np.array([eps]), curves.longest_edge(ONE_PAIR), curves.dtype).item()
    reached, (p, q) = _reached(DECISION, curves, curves.spans(ONE_PAIR), limit), curves.given
    crossings = np.zeros((len(reached) + 1, 2))
    crossings[-1] = reached.shape[1] - 1, 1
    # Going back, a side that lies across the way out is preferred: from there, all of the way out can be reached.
    i, j, leaves_by_top = reached.shape[0] - 1, reached.shape[1] - 1, True
    while i:
        from_left, from_below = j and reached[i, j - 1] & _RIGHT, reached[i - 1, j] & _TOP
        if leaves_by_top := not from_left or (from_below and not leaves_by_top):
            crossings[i, 0], i = j, i - 1
        else:
            j -= 1
    for i in range(1, len(reached)):
        row, before = int(crossings[i, 0]), crossings[i - 1]
        crossings[i, 1] = max(_low_end(p[i], q[row : row + 2], limit), before[1] if before[0] == row else 0)
    return np.asarray(np.minimum(_through(p, q, crossings, limit), [len(p) - 1, len(q) - 1]))


def _closed_path(curves: Curves, eps: float, filled: bool) -> Points | None:
    pair = _closed.longer_first(curves, ONE_PAIR)
    limit = limits_for(np.array([eps]), _closed.rounding_scale(curves, pair, filled), curves.dtype).item()
    crossings = _closed.Graphs(curves, pair, filled).crossings(limit)
    if crossings is None:
        return None
    p, q = pair[0].tolist()
    return np.asarray(_through(curves.given[p], curves.given[q], crossings, limit)[:, [p, q]])


def feasible_path(curves: Curves, kind: str, eps: float) -> Points | None:
    """For two curves that are within `eps`. On a ring, places go on past its end."""
    if kind == "discrete":
        return _coupling(curves, curves.spans(ONE_PAIR), eps)
    if kind == "discrete-closed":
        (shift,), (n, m) = _open.best_rotations(curves, ONE_PAIR)[1], curves.lengths // 2
        return _coupling(curves, Spans.of(0, n + 1, [2 * n + shift], m + 1), eps) + np.array([0, shift], np.float64)
    return _open_path(curves, eps) if kind == "continuous" else _closed_path(curves, eps, kind == "polygon")
