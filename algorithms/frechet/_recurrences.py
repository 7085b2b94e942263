"""The three tables of a pair of open curves. A cell turns its left and bottom values into its right and top ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import accel

from ._space import FAR, Space, edge_between, free, gap, squared, vertex


@dataclass(frozen=True)
class Rule:
    """A cell pairs two vertices, or with `on_edges` two edges. With `decides`, its values are places, not squares."""

    on_edges: bool
    decides: bool


DISCRETE = Rule(on_edges=False, decides=False)
# A lower bound of the continuous distance, which it often equals.
VERTEX_EDGE = Rule(on_edges=True, decides=False)
DECISION = Rule(on_edges=True, decides=True)


@accel.function
def item(rule: Rule, space: Space, start: int, length: int, k: Any) -> Any:
    """Vertex or edge k of a curve. Outside the curve it is the last vertex, whose repetition changes no distance."""
    last = accel.uint32(length - 1)
    first = start + accel.int32(min(accel.uint32(k), last))
    if rule.on_edges:
        return edge_between(space, first, start + accel.int32(min(accel.uint32(k + 1), last)))
    return vertex(space, first)


@accel.function
def alive(rule: Rule, value: Any, limit: Any) -> Any:
    """Whether a path within the limit can have come here."""
    return value <= (1.0 if rule.decides else limit)


@accel.function
def _couple(space: Space, p: Any, strip: Any, left: Any, row: Any) -> Any:
    """Eiter and Mannila's step. The right value takes in the one below it, which is the next strip's diagonal."""
    # Squares order as their bits do, and a minimum of three 32-bit integers is one instruction on recent GPUs.
    dtype = space.coordinates.dtype
    order = accel.int32 if dtype == accel.float32 else dtype
    best, below = accel.bitcast(left, order), [accel.bitcast(value, order) for value in row]
    tops: Any = ()
    for k, q in enumerate(strip):
        lower = min(below[k - 1], below[k]) if k else below[0]
        best = max(accel.bitcast(squared(space, p, q), order), min(best, lower))
        tops = (*tops, accel.bitcast(best, dtype))
    return accel.bitcast(min(best, below[-1]), dtype), tops


@accel.function
def _cross(space: Space, p: Any, q: Any, left: Any, bottom: Any) -> Any:
    """Crosses each side at its best place, even if that means going back within an edge."""
    best = min(left, bottom)
    return max(best, gap(space, q.end, p)), max(best, gap(space, p.end, q))


@accel.function
def _reach(space: Space, p: Any, q: Any, left: Any, bottom: Any, limit: Any) -> Any:
    """Alt and Godau's step: the least place on each side that a monotone path reaches, or FAR."""
    right, top = FAR, FAR
    if min(left, bottom) < FAR:
        low, high = free(space, q.end, p, limit)
        low = low if bottom < FAR else max(low, left)
        right = low if low <= high else FAR
        low, high = free(space, p.end, q, limit)
        low = low if left < FAR else max(low, bottom)
        top = low if low <= high else FAR
    return right, top


@accel.function
def advance(rule: Rule, space: Space, p: Any, strip: Any, left: Any, row: Any, limit: Any) -> Any:
    """One row of a strip of cells: from its left value and its bottom ones, to its right value and its top ones."""
    if not rule.on_edges:
        return _couple(space, p, strip, left, row)
    tops: Any = ()
    for q, bottom in zip(strip, row, strict=True):
        left, top = _reach(space, p, q, left, bottom, limit) if rule.decides else _cross(space, p, q, left, bottom)
        tops = (*tops, top)
    return left, tops
