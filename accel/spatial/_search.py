"""Walks a mesh's tree. A probe, which is a ray or a point, says how far away a box is and where a triangle is met."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import accel

from ._coordinates import within
from ._tree import DEEPEST, NOTHING, PADDING, Tree
from ._triangles import blend, covers_origin, largest, nearest_weights, unit


@accel.function
def corners_at(tree: Tree, place: Any) -> Any:
    k = within(place, tree.corners)
    row = *accel.load(tree.corners, (k, 0), 4), *accel.load(tree.corners, (k, 4), 4), tree.corners[k, 8]
    return accel.vec(row[:3]), accel.vec(row[3:6]), accel.vec(row[6:])


class Point(NamedTuple):
    """Its distances are squared."""

    at: Any

    @accel.function
    def to_box(self, low: Any, high: Any) -> Any:
        gap = accel.vec(max(low[k] - x, x - high[k], 0) for k, x in enumerate(self.at))
        return gap.dot(gap)

    @accel.function
    def may_reach(self, a: Any, b: Any, c: Any, limit: Any) -> Any:
        """Whether a triangle may lie within the limit. It is no nearer than its shadow on the line to one corner.

        That bound costs a fifth of `meet`, and is much tighter than a box for a triangle that is small and far away.
        """
        a, b, c = a - self.at, b - self.at, c - self.at
        shadow, floats = max(min(a.dot(a), a.dot(b), a.dot(c)), 0), np.finfo(limit.dtype)
        return shadow * shadow <= limit * a.dot(a) * (1 + 64 * floats.eps) + floats.tiny

    @accel.function
    def meet(self, a: Any, b: Any, c: Any) -> Any:
        a, b, c = a - self.at, b - self.at, c - self.at
        weights = nearest_weights(a, b, c, 0.0)
        gap = blend(weights, a, b, c)
        return gap.dot(gap), weights


@accel.function
def _turned(v: Any, axis: Any) -> Any:
    """With that axis last."""
    return accel.vec(v.y, v.z, v.x) if axis == 0 else accel.vec(v.z, v.x, v.y) if axis == 1 else v


class Ray(NamedTuple):
    origin: Any
    # The axis along which it runs fastest, and for a unit along that: how far it moves along the others, and in all.
    axis: Any
    slopes: Any
    stretch: Any
    # It reaches the coordinate x at the distance `x * inverse + offset`: a little early by one, and late by the other.
    inverse: Any
    early: Any
    late: Any

    @accel.function
    def to_box(self, low: Any, high: Any) -> Any:
        real = low[0].dtype.type
        enter, leave = real(0), real(math.inf)
        for k, inverse in enumerate(self.inverse):
            near, far = (high[k], low[k]) if inverse < 0 else (low[k], high[k])
            enter, leave = max(enter, near * inverse + self.early[k]), min(leave, far * inverse + self.late[k])
        return enter if enter <= leave else real(math.inf)

    @accel.function
    def _project(self, corner: Any) -> Any:
        """Where a corner appears to one who looks along the ray, and its depth."""
        x, y, z = _turned(corner - self.origin, self.axis)
        return accel.vec(x - self.slopes.x * z, y - self.slopes.y * z), z

    @accel.function
    def covers(self, a: Any, b: Any, c: Any, once: accel.Const[bool]) -> Any:
        """Whether the ray's line passes through a triangle."""
        return covers_origin(self._project(a)[0], self._project(b)[0], self._project(c)[0], once)

    @accel.function
    def meet(self, a: Any, b: Any, c: Any) -> Any:
        (p, dp), (q, dq), (r, dr) = self._project(a), self._project(b), self._project(c)
        # With no slack, rounding could pin a hit to an edge, and it would not follow the ray as that moves.
        weights = nearest_weights(p, q, r, 64 * np.finfo(dp.dtype).eps)
        return blend(weights, dp, dq, dr) * self.stretch, weights


@accel.function
def aimed(origin: Any, direction: Any) -> Any:
    size, real = abs(direction), origin.x.dtype.type
    axis = accel.int32(2 if size.z >= size.x and size.z >= size.y else 0 if size.x >= size.y else 1)
    x, y, z = _turned(direction, axis)
    slopes = accel.vec(x / z, y / z)
    stretch = math.sqrt(1 + slopes.dot(slopes))
    # A finite inverse keeps NaNs out of the boxes' test, and the padding covers the difference.
    inverse = accel.vec(1 / each if abs(each) > 1e-18 else real(1e18) for each in unit(direction))
    padding = abs(inverse) * (largest(origin) * (PADDING * np.finfo(real).eps) + np.finfo(real).tiny)
    offset = -origin * inverse
    return Ray(origin, axis, slopes, stretch if z > 0 else -stretch, inverse, offset - padding, offset + padding)


@accel.function
def candidates(tree: Tree, probe: Any, limit: Any) -> Any:
    """Yields the places of the triangles whose boxes lie within `limit[0]`, which is finite, and which the caller may
    lower meanwhile. Of two children, the nearer comes first."""
    real = tree.corners.dtype.type
    waiting, distances = accel.private(DEEPEST, accel.int32), accel.private(DEEPEST, real)
    node = count = accel.int32(0)
    while node != NOTHING:
        if node >= 0:
            k = within(node, tree.nodes)
            row = [accel.bitcast(x, real) for column in (0, 4, 8) for x in accel.load(tree.nodes, (k, column), 4)]
            first, second = [accel.int32(x) for x in accel.load(tree.nodes, (k, 12), 2)]
            near, far = probe.to_box(row[:3], row[3:6]), probe.to_box(row[6:9], row[9:])
            if far < near:
                first, second, near, far = second, first, far, near
            if far <= limit[0]:
                top = within(count, waiting)
                waiting[top], distances[top] = second, far
                count += 1
            node = first if near <= limit[0] else accel.int32(NOTHING)
        if node < 0:
            if node != NOTHING:
                yield ~node
            node = accel.int32(NOTHING)
            while count > 0 and node == NOTHING:
                count -= 1
                top = within(count, waiting)
                if distances[top] <= limit[0]:
                    node = waiting[top]


@accel.function
def repeats_another(tree: Tree, place: Any) -> Any:
    """Whether an earlier triangle has the same corners, and faces the same way. It would have the same key."""
    a, b, c = corners_at(tree, place)
    key = tree.keys[within(place, tree.keys)]
    while place > 0 and tree.keys[within(place - 1, tree.keys)] == key:
        place -= 1
        p, q, r = corners_at(tree, place)
        if (p == a and q == b and r == c) or (p == b and q == c and r == a) or (p == c and q == a and r == b):
            return True
    return False
