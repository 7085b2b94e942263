"""Simple polygons on the host: checking them, and cutting them into triangles. Every test of a side is exact."""

from __future__ import annotations

import functools
import heapq
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel

from ._curves import Indices, Points

# The limit for a polygon that is not convex, since checking and cutting one takes quadratic time.
MAX_VERTICES = 20_000


def _turn(a: Any, b: Any, c: Any) -> int:
    """1 if a, b, c turn left, -1 if right, and 0 on a line."""
    left, right = (b[0] - a[0]) * (c[1] - a[1]), (b[1] - a[1]) * (c[0] - a[0])
    if abs(left - right) < 1e-15 * (abs(left) + abs(right)):
        ax, ay, bx, by, cx, cy = map(Fraction, (*a, *b, *c))
        left, right = (bx - ax) * (cy - ay), (by - ay) * (cx - ax)
    return int(left > right) - int(left < right)


def _turns(ring: Points) -> Indices:
    points = ring.tolist()
    return np.array([_turn(points[k - 1], b, points[(k + 1) % len(points)]) for k, b in enumerate(points)])


def without_repeats(ring: Points) -> Points:
    differs = (ring != np.roll(ring, -1, axis=0)).any(axis=1)
    return ring[differs] if differs.any() else ring[:1]


def is_convex(ring: Points) -> bool:
    """For a ring without straight vertices: it always turns one way, and goes round once."""
    rises = np.sign(np.roll(ring[:, 1], -1) - ring[:, 1])
    rises = rises[rises != 0]
    return bool(abs(_turns(ring).sum()) == len(ring) and (rises != np.roll(rises, 1)).sum() == 2)


def _touching_edges(ring: Points) -> tuple[int, int] | None:
    ends = np.roll(ring, -1, axis=0)
    (left, bottom), (right, top) = np.minimum(ring, ends).T.copy(), np.maximum(ring, ends).T.copy()
    edges = list(zip(ring.tolist(), ends.tolist(), strict=True))
    for k, (a, b) in enumerate(edges):
        rest = slice(k + 2, len(edges) - (k == 0))
        near = (left[rest] <= right[k]) & (right[rest] >= left[k]) & (bottom[rest] <= top[k]) & (top[rest] >= bottom[k])
        for other in (np.flatnonzero(near) + k + 2).tolist():
            c, d = edges[other]
            if _turn(a, b, c) * _turn(a, b, d) <= 0 and _turn(c, d, a) * _turn(c, d, b) <= 0:
                return k, other
    return None


def _place(point: Points) -> str:
    return f"({point[0]:.12g}, {point[1]:.12g})"


def checked_polygon(points: Points, name: str) -> Points:
    """Counter-clockwise, and without repeated or straight vertices."""
    if points.shape[1] != 2:
        raise accel.InputError(f"{name} has {points.shape[1]} dimensions, but a polygon is planar")
    ring = without_repeats(points)
    straight = _turns(ring) == 0
    if straight.all():
        raise accel.InputError(f"{name} has no area: its vertices lie on one line")
    backwards = ((ring - np.roll(ring, 1, axis=0)) * (np.roll(ring, -1, axis=0) - ring)).sum(axis=1) < 0
    for spike in ring[straight & backwards][:1]:
        raise accel.InputError(f"{name} is not simple: its boundary turns back on itself at {_place(spike)}")
    ring = ring[~straight]
    if not is_convex(ring):
        if len(ring) > MAX_VERTICES:
            raise accel.InputError(
                f"{name} has {len(ring):,} vertices; the limit for a polygon that is not convex is {MAX_VERTICES:,}"
            )
        if touching := _touching_edges(ring):
            edges = [f"{_place(ring[k])} to {_place(ring[(k + 1) % len(ring)])}" for k in touching]
            raise accel.InputError(f"{name} is not simple: its edge from {edges[0]} meets the one from {edges[1]}")
    corner = np.lexsort(ring.T)[0]
    winding = _turn(*ring[[corner - 1, corner, (corner + 1) % len(ring)]].tolist())
    return np.asarray(ring[::winding])


@functools.lru_cache(256)
def halving_merges(n: int) -> Indices:
    """Merges, as `ear_merges` gives them, that join n edges in the fewest levels and name no diagonal."""
    merges = [np.empty((0, 4), np.int64)]
    for level in range((n - 1).bit_length()):
        middle = np.arange(1 << level, n, 2 << level)
        merges.append(np.stack(np.broadcast_arrays(level, middle - (1 << level), middle, -1), axis=1))
    return np.concatenate(merges)


def ear_merges(ring: Points) -> Indices:
    """Rows (level, a, b, c): the boundary from a to b is joined to that from b to c, which cuts off the ear at b.

    A merge needs only those of lower levels. The last two make no diagonal, and their c is -1.
    """
    n, points, (x, y) = len(ring), ring.tolist(), ring.T.copy()
    before, after, levels = [n - 1, *range(n - 1)], [*range(1, n), 0], [0] * n
    # If a triangle holds any vertex, it holds one of these.
    dented = _turns(ring) <= 0
    merges: list[tuple[int, int, int, int]] = []

    def is_ear(a: int, b: int, c: int) -> bool:
        p, q, r = points[a], points[b], points[c]
        if _turn(p, q, r) <= 0:
            return False
        dented[b] = False
        xs, ys = zip(p, q, r, strict=True)
        near = np.flatnonzero(dented & (x >= min(xs)) & (x <= max(xs)) & (y >= min(ys)) & (y <= max(ys))).tolist()
        others = (points[k] for k in near if k != a and k != c)
        return not any(_turn(r, p, s) >= 0 and _turn(p, q, s) >= 0 and _turn(q, r, s) >= 0 for s in others)

    # The lowest levels go first, so that there are few.
    waiting = [(0, before[b], b, after[b]) for b in range(n)]
    heapq.heapify(waiting)
    while len(merges) < n - 1:
        level, a, b, c = heapq.heappop(waiting)
        cuts = len(merges) < n - 3
        if (before[b], after[b]) != (a, c) or (cuts and not is_ear(a, b, c)):
            continue
        merges.append((level, a, b, c if cuts else -1))
        after[a], before[c], before[b], levels[a] = c, a, -1, level + 1
        for k in {a, c}:
            heapq.heappush(waiting, (max(levels[before[k]], levels[k]), before[k], k, after[k]))
    return np.array(merges)


def gate_table(merges: Indices) -> NDArray[np.int32]:
    """Row k has gate k as (u, v, the next gate around it), and then the first gate around edge k. None is -1.

    The gates are the diagonals, and (u, v) is around the edges from u up to v.
    """
    table = np.full((len(merges) + 1, 4), -1, np.int32)
    gates = sorted((sorted((a, c)) for _, a, _, c in merges.tolist() if c >= 0), key=lambda gate: gate[0] - gate[1])
    for k, (u, v) in enumerate(gates):
        table[k, :3] = u, v, table[u, 3]
        table[u:v, 3] = k
    return table
