"""A mesh of triangles, and the questions that a kernel can ask of it."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import accel
from accel import Array

from . import _tree
from ._coordinates import MOST_ROWS, as_vector, coordinates, replacement, within
from ._search import Point, aimed, candidates, corners_at, repeats_another
from ._triangles import blend, largest, unit


class Hit(NamedTuple):
    """A point on a mesh. If none was `found`, the distance is infinite, the triangle is -1, and the vectors are zero.

    `barycentric` has the weights of the triangle's three vertices in `point`. `normal` has unit length, and points to
    the side from which the vertices run anticlockwise; it is zero for a triangle with no area.
    """

    found: Any
    distance: Any
    triangle: Any
    barycentric: Any
    point: Any
    normal: Any


@accel.function
def _is_finite(v: Any) -> Any:
    return all(math.isfinite(x) for x in v)


@accel.function
def _limit(bound: Any) -> Any:
    """A search's bound, in an array so that the walk sees it fall. A box that is missed lies at infinity.

    A search makes it first, because on the host `accel.private` is what tells the user that a kernel is needed.
    """
    limit = accel.private(1, bound.dtype)
    limit[0] = min(bound, np.finfo(bound.dtype).max)
    return limit


@dataclasses.dataclass(frozen=True, init=False, eq=False, repr=False)
class Mesh:
    """Triangles, as a kernel's argument that finds what a ray hits, the closest point, and what lies inside.

    `vertices` has a row of three coordinates for each, and `triangles` a row of three indices into those. Both are
    checked, which waits for the device once.
    """

    _tree: _tree.Tree
    if TYPE_CHECKING:
        # These are not fields, so that a kernel can be given the mesh and also write to the user's vertices.
        # `_given` is what the user passed, and `_vertices` is that on the device: the same array, or a copy.
        _given: Any
        _vertices: Array
        _triangles: Array
        _ranges: Array

    def __init__(self, vertices: Any, triangles: Any, *, backend: Any = None) -> None:
        given, vertices = vertices, coordinates(vertices, "vertices", (3,), backend)
        triangles = accel.asarray(triangles, backend=vertices.backend, copy=True)
        if triangles.ndim != 2 or triangles.shape[1] != 3:
            raise accel.InputError(f"triangles must have the shape (n, 3), not {triangles.shape}")
        if not len(triangles):
            triangles = accel.xp.astype(triangles, accel.int32)
        if triangles.dtype.kind not in "iu":
            raise accel.InputError(f"triangles must be integers, not {triangles.dtype}")
        if len(triangles) > MOST_ROWS:
            raise accel.InputError(f"there are {len(triangles):,} triangles, and the limit is {MOST_ROWS:,}")
        tree, ranges = _tree.build(vertices, triangles)
        vars(self).update(_tree=tree, _given=given, _vertices=vertices, _triangles=triangles, _ranges=ranges)
        _tree.fit(tree, ranges, vertices, triangles)

    def __repr__(self) -> str:
        return f"<Mesh of {len(self._triangles):,} triangles, on {self._vertices.backend.name}>"

    def refit(self, vertices: Any = None, *, check: bool = True) -> None:
        """Follow the vertices, in place: those of the array that was given last, or as many others.

        With `check=False` this does not wait, and can be recorded. A triangle with a bad vertex is then left out.
        """
        given = self._given if vertices is None else vertices
        vertices = replacement(given, self._vertices, "vertices")
        if check:
            _tree.inspect(vertices, self._triangles)
        vars(self).update(_given=given, _vertices=vertices)
        _tree.fit(self._tree, self._ranges, vertices, self._triangles)

    @accel.function
    def _hit(self, probe: Any, place: Any) -> Any:
        """The search gives only a place. All else is worked out again from that one triangle, outside any loop."""
        real = self._tree.corners.dtype.type
        if place < 0:
            zero = accel.vec(real(0), real(0), real(0))
            return Hit(False, real(math.inf), accel.int32(-1), zero, zero, zero)
        a, b, c = corners_at(self._tree, place)
        distance, weights = probe.meet(a, b, c)
        row = self._tree.rows[within(place, self._tree.rows)]
        return Hit(True, distance, row, weights, blend(weights, a, b, c), unit((b - a).cross(c - a)))

    @accel.function
    def ray(self, origin: Any, direction: Any, max_distance: float = math.inf) -> Any:
        """In a kernel, the first `Hit` of a ray, on either side of a triangle. `direction` may have any length."""
        real = self._tree.corners.dtype.type
        limit, start, way = _limit(real(max_distance)), as_vector(origin, real), as_vector(direction, real)
        ray, best = aimed(start, way), accel.int32(-1)
        if _is_finite(start) and _is_finite(way) and largest(way) > 0:
            for place in candidates(self._tree, ray, limit):
                a, b, c = corners_at(self._tree, place)
                if ray.covers(a, b, c, False):
                    distance, _ = ray.meet(a, b, c)
                    if 0 <= distance <= limit[0]:
                        limit[0], best = distance, place
        return self._hit(ray, best)

    @accel.function
    def closest(self, p: Any, max_distance: float = math.inf) -> Any:
        """In a kernel, the `Hit` that is nearest to `p`."""
        real = self._tree.corners.dtype.type
        reach = real(max_distance)
        limit, point, best = _limit(reach * reach), Point(as_vector(p, real)), accel.int32(-1)
        if _is_finite(point.at) and reach >= 0:
            for place in candidates(self._tree, point, limit):
                a, b, c = corners_at(self._tree, place)
                if point.may_reach(a, b, c, limit[0]):
                    squared, _ = point.meet(a, b, c)
                    if squared <= limit[0]:
                        limit[0], best = squared, place
        hit = self._hit(point, best)
        return hit._replace(distance=math.sqrt(hit.distance))

    @accel.function
    def contains(self, p: Any) -> Any:
        """In a kernel, whether `p` is inside a closed mesh: whether a ray from it crosses the mesh an odd number of
        times. A triangle that is repeated counts once."""
        real = self._tree.corners.dtype.type
        limit, start = _limit(real(math.inf)), as_vector(p, real)
        ray, inside = aimed(start, accel.vec(real(0), real(0), real(1))), False
        if _is_finite(start):
            for place in candidates(self._tree, ray, limit):
                a, b, c = corners_at(self._tree, place)
                if ray.covers(a, b, c, True) and ray.meet(a, b, c)[0] > 0 and not repeats_another(self._tree, place):
                    inside = not inside
        return inside
