"""The kinds that need only tables: discrete, continuous and discrete-closed."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._bisection import Decider, least_feasible, limits_for
from ._curves import Curves, Indices, Points, Spans, positions
from ._recurrences import DECISION, DISCRETE, VERTEX_EDGE, Rule
from ._sweep import Sweep

# From this many cells on, it pays to fill a table several times under growing limits, which skip most of it.
_LARGE_TABLE = 1 << 26
_ROTATIONS_AT_ONCE = 1 << 20


def _end_distance(curves: Curves, spans: Spans) -> Points:
    p, n, q, m = spans.table.T
    gaps = curves.points[[p, p + n - 1]] - curves.points[[q, q + m - 1]]
    return np.asarray(np.linalg.norm(gaps, axis=2).max(axis=0))


def _bottlenecks(rule: Rule, curves: Curves, pairs: Indices, spans: Spans) -> Points:
    large = spans.n * spans.m >= _LARGE_TABLE
    if not large.any():
        return np.sqrt(Sweep(rule, curves.space, spans)(np.full(len(pairs), np.inf)))
    start = np.maximum(_end_distance(curves, spans), 4 * curves.longest_edge(pairs))
    limits = np.where(large & (start > 0), 4 * start**2, np.inf)
    values, left = np.empty(len(limits)), np.arange(len(limits))
    while len(left):
        values[left] = Sweep(rule, curves.space, spans.only(left))(limits[left])
        left = left[values[left] > limits[left]]
        limits *= 64
    return np.sqrt(values)


def discrete_distances(curves: Curves, pairs: Indices, tolerance: float) -> Points:
    return _bottlenecks(DISCRETE, curves, pairs, curves.spans(pairs))


def discrete_within(curves: Curves, pairs: Indices, eps: Points) -> NDArray[np.bool_]:
    limits = limits_for(eps, 0, curves.dtype)
    return np.sqrt(Sweep(DISCRETE, curves.space, curves.spans(pairs))(limits)) <= eps


def _decider(curves: Curves, spans: Spans) -> Decider:
    tables, ends = Sweep(DECISION, curves.space, spans), _end_distance(curves, spans) ** 2
    return lambda limits: tables(np.where(ends <= limits, limits, -1.0)) <= 1


def continuous_distances(curves: Curves, pairs: Indices, tolerance: float) -> Points:
    spans = curves.spans(pairs)
    bounds = np.maximum(_bottlenecks(VERTEX_EDGE, curves, pairs, spans), _end_distance(curves, spans))
    longest = curves.longest_edge(pairs)
    return least_feasible(lambda some: _decider(curves, spans.only(some)), bounds, longest, tolerance, curves.dtype)


def continuous_within(curves: Curves, pairs: Indices, eps: Points) -> NDArray[np.bool_]:
    limits = limits_for(eps, curves.longest_edge(pairs), curves.dtype)
    return _decider(curves, curves.spans(pairs))(limits)


def twice_round(ring: Points) -> Points:
    """How discrete-closed stores a ring: each of its rotations, with the first vertex again, is then a slice."""
    return np.concatenate([ring, ring])


def best_rotations(curves: Curves, pairs: Indices, eps: Points | None = None) -> tuple[Points, Indices]:
    """Each pair's distance, and the vertex of Q that goes with the first of P. With `eps`, any answer within it."""
    p, n, q, m = (curves.spans(pairs).table // [1, 2, 1, 2]).T
    owners, shifts = positions(m)
    gaps = np.linalg.norm(curves.points[q[owners] + shifts] - curves.points[p[owners]], axis=1)
    # The nearest starts go first, and their distance rules out most others.
    order = np.lexsort((gaps, owners))
    ranks, shifts, gaps = shifts, shifts[order], gaps[order]
    best, chosen, done = np.full(len(pairs), np.inf), np.zeros(len(pairs), np.int64), 0
    while True:
        limits = limits_for(best if eps is None else eps, 0, curves.dtype)
        wanted = (ranks >= done) & (gaps**2 <= limits[owners]) & (best > (0 if eps is None else eps))[owners]
        done = 8 * done + 1
        if not len(now := np.flatnonzero(wanted & (ranks < done))):
            return best, chosen
        who = owners[now]
        spans = Spans.of(p[who], n[who] + 1, q[who] + shifts[now], m[who] + 1)
        if done == 1 and eps is None:
            values = _bottlenecks(DISCRETE, curves, pairs, spans)
        else:
            values = np.sqrt(Sweep(DISCRETE, curves.space, spans)(limits[who]))
        np.minimum.at(best, who, values)
        won = values == best[who]
        chosen[who[won]] = shifts[now[won]]


def _rotated_in_parts(curves: Curves, pairs: Indices, eps: Any) -> Points:
    size = max(1, 2 * _ROTATIONS_AT_ONCE // int(curves.lengths.max()))
    parts = [slice(first, first + size) for first in range(0, len(pairs), size)]
    return np.concatenate(
        [best_rotations(curves, pairs[part], None if eps is None else eps[part])[0] for part in parts]
    )


def discrete_closed_distances(curves: Curves, pairs: Indices, tolerance: float) -> Points:
    return _rotated_in_parts(curves, pairs, None)


def discrete_closed_within(curves: Curves, pairs: Indices, eps: Points) -> NDArray[np.bool_]:
    return _rotated_in_parts(curves, pairs, eps) <= eps
