"""One triangle against the origin. Callers move their point there, or look along their ray.

Rays follow Woop, Benthin and Wald, "Watertight Ray/Triangle Intersection" (2013). Each vertex is projected by itself,
so triangles that share it agree on where it is, and the side of each edge is then decided exactly.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import accel


@accel.function
def _sign(x: Any) -> Any:
    return accel.int32(1 if x > 0 else -1 if x < 0 else 0)


@accel.function
def _exact_side(p: Any, q: Any) -> Any:
    """The sign of `p.x q.y - p.y q.x`, where the two products round to the same float."""
    (a, ea), (b, eb), (c, ec), (d, ed) = [math.frexp(x) for x in (p.x, q.y, p.y, q.x)]
    shift = ea + eb - ec - ed
    if not a * b * c * d > 0:
        return _sign(a * b - c * d)
    if abs(shift) > 2:
        return _sign(a * b if shift > 0 else -c * d)
    # The significands' products may wrap, but their difference is small enough to come out right.
    whole, one = accel.int32 if p.x.dtype.itemsize == 4 else accel.int64, 1 << np.finfo(p.x.dtype).nmant
    i, j, k, m = [accel.int64(accel.bitcast(x, whole) & (one - 1) | one) for x in (a, b, c, d)]
    return _sign(a * b) * _sign((i * j << min(max(shift, 0), 2)) - (k * m << min(max(-shift, 0), 2)))


@accel.function
def covers_origin(a: Any, b: Any, c: Any, once: accel.Const[bool]) -> Any:
    """Whether a triangle in the plane does, edges included. With `once`, just one of two that share an edge does."""
    # The products are compared and not subtracted: a fused multiply-add would round only one of the two, and then an
    # edge's two triangles could both leave the origin out.
    products = [(p.x * q.y, p.y * q.x) for p, q in ((a, b), (b, c), (c, a))]
    left = sum(accel.int32(one > other) for one, other in products)
    right = sum(accel.int32(one < other) for one, other in products)
    if left + right < 3 and left * right == 0:
        for _ in range(3):
            if a.x * b.y == a.y * b.x:
                side = _exact_side(a, b)
                if once and side == 0:
                    # As if the origin lay a little to the right, and far less than that above.
                    side = _sign(a.y - b.y) if a.y != b.y else _sign(b.x - a.x)
                left, right = left + accel.int32(side > 0), right + accel.int32(side < 0)
            a, b, c = b, c, a
    return (left > 0) != (right > 0)


@accel.function
def _share(part: Any, whole: Any) -> Any:
    """A square below the normal floats counts as zero, since its inverse would overflow."""
    return part / whole if whole >= np.finfo(whole.dtype).tiny else whole.dtype.type(0)


@accel.function
def nearest_weights(a: Any, b: Any, c: Any, slack: Any) -> Any:
    """The barycentric coordinates of a triangle's point that is nearest to the origin, in 2 or 3 dimensions.

    It measures along the longest edge and across it, which stays accurate for a needle, a segment and a single point.
    The triangle counts as reaching `slack` past its edges.
    """
    ab, bc, ca = (b - a).dot(b - a), (c - b).dot(c - b), (a - c).dot(a - c)
    turn = 0 if ab >= bc and ab >= ca else 1 if bc >= ca else 2
    a, b, c = (a, b, c) if turn == 0 else (b, c, a) if turn == 1 else (c, a, b)
    base, zero = b - a, ab.dtype.type(0)
    inverse = _share(1, base.dot(base))
    foot, along = (c - a).dot(base) * inverse, -a.dot(base) * inverse
    height = c - a - base * foot
    w = _share(-(a + base * along).dot(height), height.dot(height))
    v = along - w * foot
    u = 1 - v - w
    if w < -slack:
        v = min(max(along, 0), 1)
        u, w = 1 - v, zero
    elif u < -slack or v < -slack:
        start = a if along < foot else b
        edge = c - start
        w = min(max(_share(-start.dot(edge), edge.dot(edge)), 0), 1)
        u, v = (1 - w, zero) if along < foot else (zero, 1 - w)
    return accel.vec(u, v, w) if turn == 0 else accel.vec(w, u, v) if turn == 1 else accel.vec(v, w, u)


@accel.function
def blend(weights: Any, a: Any, b: Any, c: Any) -> Any:
    """By differences, so that a coordinate which all three corners share comes out exactly."""
    return a + (b - a) * weights[1] + (c - a) * weights[2]


@accel.function
def largest(v: Any) -> Any:
    return max(abs(v.x), abs(v.y), abs(v.z))


@accel.function
def unit(v: Any) -> Any:
    """Zero stays zero."""
    if largest(v) > 0:
        v = v / largest(v)
        v = v / v.norm()
    return v
