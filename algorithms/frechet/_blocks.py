"""The kernels that build and merge the reachability graphs of closed curves.

A ring is stored with its first vertex again at the end. In the free-space diagram, each vertex of P is a vertical
*line*, and each edge of Q a *row*. A path can be pushed down until it crosses each line at the low end of a free
interval, of that line or of an earlier one: those places are the line's *nodes*. A *block* has a row for each node of
one line, and two columns for each node of a later one. Column t says that a monotone path leads to node t, and column
`size + t` that one does so after passing the end of Q, and starting on it again.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import accel
from accel import Array, Const

from ._space import FAR, Edge, Space, edge_between, free, gap, squared, vertex

_COARSE_STEP = 64


class Rings(NamedTuple):
    """`spans` counts edges, `strides` has the longest of P and of Q, and `lines` each line's pair and vertex."""

    space: Space
    spans: Array
    strides: Array
    lines: Array


class Nodes(NamedTuple):
    """A row for each line. `counts` may exceed the room in the others. A node's source is the line that it is from."""

    counts: Array
    rows: Array
    sources: Array
    places: Array


class Inside(NamedTuple):
    """What polygons add: the nodes' rows, Q's `gate_table`, and the results of `find_passages`."""

    rings: Rings
    rows: Array
    gates: Array
    passages: Array


@accel.function
def _line(rings: Rings, line: int) -> Any:
    pair, i = accel.load(rings.lines, (line, 0), 2)
    return pair, i, *accel.load(rings.spans, (pair, 0), 4)


@accel.function
def _steps(margin: Any, stride: Any) -> Any:
    """How many steps of at most `stride` stay inside a margin, and 1 if none does."""
    return max(1, accel.int32(min(0.999 * margin / stride, 2.0**29))) if 0 < stride < margin else 1


@accel.function
def _edges_beyond(space: Space, point: Any, edge: Edge, limit: Any, stride: Any) -> Any:
    """How many edges, from this one on, are surely farther from the point than the limit."""
    return _steps(math.sqrt(squared(space, point, edge.start)) - math.sqrt(limit), stride)


@accel.function
def _vertices_within(space: Space, point: Any, edge: Edge, limit: Any, stride: Any) -> Any:
    """How many vertices, from this one on, surely have all of the edge within the limit."""
    farthest = max(squared(space, point, edge.start), squared(space, point, edge.end))
    return _steps(math.sqrt(limit) - math.sqrt(farthest), stride)


@accel.kernel
def nearest_edges(rings: Rings, out: Array) -> None:
    """The squared distance from each vertex of P to Q."""
    line, space = accel.global_id(0), rings.space
    pair, i, p, _, q, m = _line(rings, line)
    point, best = vertex(space, p + i), FAR
    for coarse in range(0, m, _COARSE_STEP):
        best = min(best, squared(space, point, vertex(space, q + coarse)))
    j = 0
    while j < m:
        edge = edge_between(space, q + j, q + j + 1)
        best = min(best, gap(space, point, edge))
        j += _edges_beyond(space, point, edge, best, rings.strides[pair, 1])
    out[line] = best


@accel.kernel
def find_nodes(rings: Rings, limits: Array, rows_each: int, nodes: Nodes) -> None:
    part, line = accel.global_id()
    space = rings.space
    pair, i, p, n, q, m = _line(rings, line)
    limit, j = limits[pair], part * rows_each
    end = min(j + rows_each, m) if limit >= 0 else 0
    while j < end:
        edge = edge_between(space, q + j, q + j + 1)
        # Going back, each low end above all before it is a node, while a level path from there stays free.
        floor, ceiling, back = -1.0, 1.0, 0
        while back < n:
            source = i - back if back <= i else i - back + n
            point = vertex(space, p + source)
            low, high = free(space, point, edge, limit)
            ceiling = min(ceiling, high)
            if max(low, floor) > ceiling:
                break
            if low > floor:
                floor = low
                k = accel.atomic_add(nodes.counts, line, 1)
                if k < nodes.rows.shape[1]:
                    nodes.rows[line, k], nodes.sources[line, k], nodes.places[line, k] = j, source, low
            back += _vertices_within(space, point, edge, limit, rings.strides[pair, 0])
        j += _edges_beyond(space, vertex(space, p + i), edge, limit, rings.strides[pair, 1])


@accel.kernel
def fill_columns(rings: Rings, limits: Array, nodes: Nodes, first: int, blocks: Array) -> None:
    """The block from each line to the next, for the lines from `first` on."""
    line, s = first + accel.global_id(0), accel.global_id(1)
    space, size = rings.space, blocks.shape[1]
    pair, i, p, n, q, m = _line(rings, line)
    following = line + 1 if i + 1 < n else line - i
    row, source, place, top, targets = 0, 0, 0.0, 0, 0
    if s < nodes.counts[line]:
        row, source, place = nodes.rows[line, s], nodes.sources[line, s], nodes.places[line, s]
        edge, x, top, targets = edge_between(space, p + i, p + i + 1), 0.0, row, min(nodes.counts[following], size)
        # Climb the column as far as a monotone path can, and at most once round.
        while top < row + m:
            point = vertex(space, q + (top + 1 if top < m else top + 1 - m))
            low, high = free(space, point, edge, limits[pair])
            x = max(x, low)
            if x > high:
                break
            top = min(top + _vertices_within(space, point, edge, limits[pair], rings.strides[pair, 1]), row + m)
    for word in range(size // 32):
        direct, wrapped = accel.uint32(0), accel.uint32(0)
        for t in range(32 * word, min(32 * word + 32, targets)):
            goal, bit = nodes.rows[following, t], accel.uint32(1) << (t & 31)
            # Nodes with one source are at one place, though rounding may differ between the two computations of it.
            level = goal == row and (nodes.places[following, t] >= place or nodes.sources[following, t] == source)
            direct |= bit if level or row < goal <= top else 0
            wrapped |= bit if goal + m <= top else 0
        blocks[line, s, word], blocks[line, s, size // 32 + word] = direct, wrapped


@accel.kernel
def gather_factors(blocks: Array, merges: Array, first: int, count: int, left: Array, right: Array) -> None:
    """Copy the two blocks of each merge into the factors of a product. Items past `count` are zeros.

    The right factor gets a second set of rows, for paths that have passed the end of Q and must not do so again.
    """
    k, place = accel.global_id()
    size, words = blocks.shape[1], blocks.shape[2]
    s, word = divmod(place, words)
    a, b = [merges[first + min(k, count - 1), side] for side in range(2)]
    mask = accel.uint32(-(k < count))
    left[k, s, word], right[k, s, word] = blocks[a, s, word] & mask, blocks[b, s, word] & mask
    right[k, size + s, word] = blocks[b, s, word - words // 2] & mask if word >= words // 2 else 0


@accel.kernel
def keep_products(products: Array, merges: Array, first: int, count: int, blocks: Array) -> None:
    k, place = accel.global_id()
    s, word = divmod(place, blocks.shape[2])
    if k < count:
        blocks[merges[first + k, 0], s, word] = products[k, s, word]


@accel.kernel
def find_cycles(blocks: Array, roots: Array, found: Array) -> None:
    """The greatest node, counted from 1, that a path leaves and reaches again after going once round."""
    pair, s = accel.global_id()
    column = blocks.shape[1] + s
    if blocks[roots[pair], s, column >> 5] >> (column & 31) & 1:
        accel.atomic_max(found, pair, accel.int32(s + 1))


@accel.function
def _clipped(low: Any, high: Any, first: Any, last: Any, least: Any, most: Any) -> Any:
    """The part of [low, high] where a value that goes from `first` at 0 to `last` at 1 is within bounds."""
    if first == last:
        return (low, high) if least <= first <= most else (FAR, -FAR)
    one, other = (least - first) / (last - first), (most - first) / (last - first)
    return max(low, min(one, other)), min(high, max(one, other))


@accel.kernel
def find_passages(rings: Rings, limits: Array, merges: Array, gates: Array, passages: Array) -> None:
    """The part of each diagonal of P that is near each gate of Q."""
    merge, g = accel.global_id()
    space, start, end = rings.space, merges[merge, 0], merges[merge, 2]
    pair, i, p, _, q, m = _line(rings, start)
    if end < 0 or g >= m - 3 or limits[pair] < 0:
        return
    diagonal = edge_between(space, p + i, p + i + end - start)
    gate, limit = edge_between(space, q + gates[q + g, 0], q + gates[q + g, 1]), limits[pair]
    along, a, b = gate.end - gate.start, diagonal.start - gate.start, diagonal.end - gate.start
    across, width = accel.vec(-along[1], along[0]), math.sqrt(limit * along.dot(along))
    low, high = _clipped(0.0, 1.0, along.dot(a), along.dot(b), 0.0, along.dot(along))
    low, high = _clipped(low, high, across.dot(a), across.dot(b), -width, width)
    if low > high or gate.inverse == 0:
        low, high = FAR, -FAR
    for corner in (gate.start, gate.end):
        near = free(space, corner, diagonal, limit)
        low, high = min(low, near[0]), max(high, near[1])
    passages[merge, g] = low, high


@accel.function
def _can_follow(gates: Array, q: int, passages: Array, start: int, goal: int) -> Any:
    """Whether a diagonal passes, in order, the gates between two edges of Q. The two halves meet in the middle."""
    x, g = 0.0, gates[q + start, 3]
    while g >= 0 and not gates[q + g, 0] <= goal < gates[q + g, 1]:
        x = max(x, passages[g, 0])
        if x > passages[g, 1]:
            return False
        g = gates[q + g, 2]
    y, h = 1.0, gates[q + goal, 3]
    while h != g:
        y = min(y, passages[h, 1])
        if max(x, passages[h, 0]) > y:
            return False
        h = gates[q + h, 2]
    return True


@accel.kernel
def drop_invalid(
    products: Array, merges: Array, first: int, count: int, blocks: Array, inside: Inside, columns_each: Const[int]
) -> None:
    """Keeps only the paths whose ends put the merge's diagonal near the shortest path between them inside Q."""
    k, place = accel.global_id()
    if k >= count or merges[first + k, 2] < 0:
        return
    size, (rings, rows, gates, passages) = blocks.shape[1], inside
    s, part = divmod(place, 2 * size // columns_each)
    word, shift = divmod(part * columns_each, 32)
    unseen = products[k, s, word] & accel.uint32((1 << columns_each) - 1) << shift
    start, end, dropped = merges[first + k, 0], merges[first + k, 2], accel.uint32(0)
    q = rings.spans[rings.lines[start, 0], 2]
    # Neighbouring nodes often share a row, and so the answer.
    tested, valid = -1, False
    while unseen:
        bit = accel.trailing_zeros(unseen)
        unseen &= unseen - 1
        goal = rows[end, (32 * word + accel.int32(bit)) % size]
        if goal != tested:
            tested, valid = goal, _can_follow(gates, q, passages[first + k], rows[start, s], goal)
        if not valid:
            dropped |= accel.uint32(1) << bit
    if dropped:
        accel.atomic_and(blocks, (start, s, word), ~dropped)
