"""Builds a bounding volume hierarchy on the device.

Triangles are sorted along a Morton curve, and each node finds its own range of them, as in Karras, "Maximizing
Parallelism in the Construction of BVHs, Octrees, and k-d Trees" (2012). Threads cannot wait for each other, so a node
does not take its box from its children, but from a pyramid of the boxes round 1, 8, 64, ... consecutive triangles.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Array, primitives, xp

from ._coordinates import as_vector
from ._triangles import largest

# A child is a node's number, or `~k` for the triangle at place k, or this.
NOTHING = -(2**31)
_AXIS_BITS = 21
# Each level of the tree parts its triangles by a later bit of their keys, or of their places where keys are equal.
DEEPEST = 3 * _AXIS_BITS + 30
# Boxes, and the origins of rays, are widened by so many roundings. No triangle is then hit whose box is missed.
PADDING = 8
_FAN = 8
_SURVEY_GROUP, _MOST_SURVEY_GROUPS = 64, 1024


class Tree(NamedTuple):
    # A node is sixteen integers as wide as a coordinate, so that a search reads one line of the cache for it. Twelve
    # are the bits of its children's boxes, the low corner and the high one of each. The children follow.
    nodes: Array
    # In sorted order: each triangle's three corners, padded to twelve floats; its row in the user's array; its key.
    corners: Array
    rows: Array
    keys: Array


@accel.function
def farthest(dtype: accel.Const[Any]) -> Any:
    """Squares of distances between such coordinates are finite."""
    return 1e18 if np.finfo(dtype).bits == 32 else 1e150


@accel.function
def _is_sound(p: Any) -> Any:
    return all(abs(x) <= farthest(p.x.dtype.type) for x in p)


@accel.function
def _corners(vertices: Array, triangles: Array, i: Any) -> Any:
    return [as_vector(vertices[triangles[i, k]], vertices.dtype.type) for k in range(3)]


@accel.function
def _least(u: Any, v: Any) -> Any:
    return accel.vec(min(x, y) for x, y in zip(u, v, strict=True))


@accel.function
def _box(a: Any, b: Any, c: Any) -> Any:
    return _least(_least(a, b), c), -_least(_least(-a, -b), -c)


@accel.kernel
def survey(vertices: Array, triangles: Array, facts: Array) -> None:
    """A column of `facts` has, for one subgroup: the least of the triangles' centres, and of minus those; the sum of
    the logarithms of their sizes, and its number of terms; and the number of bad vertices and indices."""
    thread, threads, real = accel.global_id(0), accel.grid_size(0), vertices.dtype.type
    least = accel.vec(real(math.inf) for _ in range(6))
    logarithms = sized = bad = real(0)
    for i in range(thread, len(vertices), threads):
        bad += real(not _is_sound(as_vector(vertices[i], real)))
    for i in range(thread, len(triangles), threads):
        if all(0 <= triangles[i, k] < len(vertices) for k in range(3)):
            low, high = accel.stop_gradient(_box(*_corners(vertices, triangles, i)))
            centre, size = (low + high) / 2, largest(high - low)
            least = _least(least, (*centre, *-centre))
            if size > 0:
                logarithms, sized = logarithms + math.log2(size), sized + 1
        else:
            bad += 1
    found = *[accel.subgroup_min(x) for x in least], *[accel.subgroup_sum(x) for x in (logarithms, sized, bad)]
    if thread % 32 == 0:
        for row, value in enumerate(found):
            facts[row, thread // 32] = value


def inspect(vertices: Array, triangles: Array) -> Any:
    """Waits for a survey, and raises if it met bad input."""
    groups = min(max(len(vertices), len(triangles)) // _SURVEY_GROUP + 1, _MOST_SURVEY_GROUPS)
    on_device = xp.empty((9, groups * _SURVEY_GROUP // 32), dtype=vertices.dtype, device=vertices.backend)
    survey.over(groups=groups, group=_SURVEY_GROUP)(vertices, triangles, on_device)
    facts = on_device.to_numpy()
    if not facts[8].any():
        return facts
    points, indices, limit = accel.stop_gradient(vertices).to_numpy(), triangles.to_numpy(), farthest(vertices.dtype)
    if len(bad := np.flatnonzero(~(abs(points) <= limit).all(axis=1))):
        raise accel.InputError(
            f"vertex {bad[0]} is at {points[bad[0]].tolist()}, but coordinates must be finite and within {limit:g}"
        )
    row = np.argmax(((indices < 0) | (indices >= len(points))).any(axis=1))
    raise accel.InputError(f"triangle {row} is {indices[row].tolist()}, but there are {len(points):,} vertices")


@accel.function
def _spread(x: Any) -> Any:
    """Puts two zeros before each of 21 bits."""
    x = (x | x << 32) & 0x1F00000000FFFF
    x = (x | x << 16) & 0x1F0000FF0000FF
    x = (x | x << 8) & 0x100F00F00F00F00F
    x = (x | x << 4) & 0x10C30C30C30C30C3
    return (x | x << 2) & 0x1249249249249249


@accel.kernel
def find_keys(vertices: Array, triangles: Array, origin: Any, extent: Any, cells: Any, keys: Array) -> None:
    i = accel.global_id(0)
    low, high = _box(*_corners(vertices, triangles, i))
    place = ((low + high) / 2 - origin) / extent * cells
    x, y, z = [_spread(accel.int64(min(max(0, each), cells - 1))) for each in place]
    keys[i] = x << 2 | y << 1 | z


@accel.function
def _common_bits(keys: Array, i: Any, key: Any, j: Any) -> Any:
    """How many leading bits triangles i and j share, of their keys and then of their places."""
    if j < 0 or j >= len(keys):
        return accel.int32(-1)
    if keys[j] == key:
        return 64 + accel.int32(accel.leading_zeros(accel.uint32(i) ^ accel.uint32(j)))
    return accel.int32(accel.leading_zeros(keys[j] ^ key))


@accel.kernel
def link(keys: Array, children: Array, ranges: Array) -> None:
    """Node i has the triangle i at one end. `ranges` gets where its children's triangles start, meet and stop."""
    i = accel.global_id(0)
    key = keys[i]
    before, after = _common_bits(keys, i, key, i - 1), _common_bits(keys, i, key, i + 1)
    way, outside = (1, before) if after > before else (-1, after)
    bound = accel.int64(2)
    while _common_bits(keys, i, key, i + way * bound) > outside:
        bound *= 2
    length = split = accel.int64(0)
    step = bound >> 1
    while step:
        length += step if _common_bits(keys, i, key, i + way * (length + step)) > outside else 0
        step >>= 1
    shared, step = _common_bits(keys, i, key, i + way * length), bound >> 1
    while step:
        split += step if _common_bits(keys, i, key, i + way * (split + step)) > shared else 0
        step >>= 1
    first, last = accel.int32(min(i, i + way * length)), accel.int32(max(i, i + way * length))
    middle = accel.int32(i + way * split + max(way, 0))
    children[i] = ~first if middle - 1 == first else middle - 1, ~last if middle == last else middle
    ranges[i] = first, middle, last + 1


@accel.kernel
def copy_corners(vertices: Array, triangles: Array, rows: Array, corners: Array, pyramid: Array) -> None:
    """A row of the pyramid is a low corner and minus a high one, so that boxes join by their least items."""
    k, real = accel.global_id(0), vertices.dtype.type
    a, b, c = _corners(vertices, triangles, rows[k])
    corners[k] = accel.vec(*a, *b, *c, real(0), real(0), real(0))
    low, high = accel.stop_gradient(_box(a, b, c))
    box = accel.vec(*low, *-high, real(0), real(0)) - max(largest(low), largest(high)) * (PADDING * np.finfo(real).eps)
    pyramid[k] = box if _is_sound(a) and _is_sound(b) and _is_sound(c) else accel.vec(real(math.inf) for _ in box)


@accel.function
def _row(pyramid: Array, k: Any) -> Any:
    return accel.vec(*accel.load(pyramid, (k, 0), 4), *accel.load(pyramid, (k, 4), 4))


@accel.kernel
def join_boxes(pyramid: Array, lower: int, upper: int) -> None:
    block = accel.global_id(0)
    first = lower + _FAN * block
    box = _row(pyramid, first)
    for k in accel.unroll(range(first + 1, first + _FAN), by=_FAN - 1):
        box = _least(box, _row(pyramid, k))
    pyramid[upper + block] = box


@accel.kernel
def fit_boxes(pyramid: Array, count: int, ranges: Array, nodes: Array) -> None:
    node, side = divmod(accel.global_id(0), 2)
    first, stop = ranges[node, side], ranges[node, side + 1]
    box = accel.vec(pyramid.dtype.type(math.inf) for _ in range(8))
    level, size = accel.int32(0), accel.int32(count)
    while first < stop:
        # The rows at either end that fill no whole block. The next level has the rest.
        inner = min((first + _FAN - 1) & -_FAN, stop)
        outer = max(stop & -_FAN, inner)
        for k in range(first, stop - (outer - inner)):
            box = _least(box, _row(pyramid, level + (k if k < inner else k + outer - inner)))
        first, stop, level, size = inner // _FAN, outer // _FAN, level + size, size // _FAN
    for axis in accel.unroll(range(3)):
        nodes[node, 6 * side + axis] = accel.bitcast(box[axis], nodes.dtype.type)
        nodes[node, 6 * side + 3 + axis] = accel.bitcast(-box[3 + axis], nodes.dtype.type)


def build(vertices: Array, triangles: Array) -> tuple[Tree, Array]:
    """A tree whose boxes and corners `fit` has yet to fill, and its nodes' ranges."""
    facts, count, real = inspect(vertices, triangles), len(triangles), vertices.dtype.type

    def empty(shape: Any, dtype: Any) -> Array:
        return xp.empty(shape, dtype=dtype, device=vertices.backend)

    nodes = empty((max(count - 1, 1), 16), f"int{8 * vertices.dtype.itemsize}")
    children, ranges = nodes[:, 12:14], empty((len(nodes), 3), xp.int32)
    if count < 2:
        # There is always a root, and always a triangle's worth of memory.
        children[0], ranges[0] = [~0 if count else NOTHING, NOTHING], [0, count, count]
        keys, rows = (xp.zeros(1, dtype=dtype, device=vertices.backend) for dtype in (xp.int64, xp.int32))
    else:
        least, (logarithms, sized) = facts[:6].min(axis=1), facts[6:8].sum(axis=1).tolist()
        extent = float((-least[3:] - least[:3]).max()) or 1.0
        # Cells of half a typical triangle's size are fine enough, and fewer bits sort faster.
        bits = min(max(math.ceil(math.log2(extent) - logarithms / sized) + 1, 10), _AXIS_BITS) if sized else _AXIS_BITS
        keys = empty(count, xp.int64)
        find_keys.over(count)(vertices, triangles, accel.vec(least[:3]), real(extent), real(2**bits), keys)
        keys, rows = primitives.sort_by_key(keys, bits=3 * bits)
        link.over(len(nodes))(keys, children, ranges)
    corners = empty((count, 12), real) if count else xp.zeros((1, 12), dtype=real, device=vertices.backend)
    return Tree(nodes, corners, rows, keys), ranges


def fit(tree: Tree, ranges: Array, vertices: Array, triangles: Array) -> None:
    count = len(triangles)
    pyramid = xp.empty((count + count // (_FAN - 1) + 1, 8), dtype=vertices.dtype, device=vertices.backend)
    copy_corners.over(count)(vertices, triangles, tree.rows, tree.corners, pyramid)
    level, size = 0, count
    while size >= _FAN:
        join_boxes.over(size // _FAN)(pyramid, level, level + size)
        level, size = level + size, size // _FAN
    fit_boxes.over(2 * len(ranges))(pyramid, count, ranges, tree.nodes)
