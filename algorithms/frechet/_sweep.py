"""Fills the tables of many pairs of open curves: which pairs share a launch, and how their tables are cut."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel import Array, xp

from .._devices import items_a_launch, items_a_thread
from . import _tiles
from ._curves import Spans, rounded_up, upload
from ._recurrences import Rule
from ._space import Space, trips, weight
from ._tiles import LANES, TILE_ROWS, Launch

# The most that the borders of tiles take at one time, unless one pair needs more.
_BORDER_VALUES = 1 << 25
# Lengths up to this count as alike.
_SMALL = 8
# The operations for a cell that pairs two vertices, and for one that pairs two edges.
_VERTEX_OPERATIONS, _EDGE_OPERATIONS = 8, 64


def method_for(rule: Rule, space: Space, columns: int) -> tuple[Any, int]:
    """The kernel for tables of this width, and how many columns a thread keeps."""
    device = space.coordinates.backend.device
    if device.supports("simd") and not device.max_loop_trips:
        # A decision skips most cells, which only a single thread gains from.
        return (_tiles.in_vectors, 4) if space.held and columns > 64 and not rule.decides else (_tiles.singly, 4)
    if not space.held or not device.supports("subgroups"):
        return _tiles.in_teams, 2
    registers = (space.held + 1) * space.coordinates.dtype.itemsize // 4
    return _tiles.in_teams, 4 if rule.on_edges else 32 if registers <= 3 else 16 if registers <= 6 else 8


def plan(rule: Rule, space: Space, first: int, end: int, rows: int, columns: int) -> Iterator[tuple[Any, Launch]]:
    """For a range of pairs: launches that are short enough for Ctrl-C, and whose borders are small."""
    kernel, strip = method_for(rule, space, columns)
    device = space.coordinates.backend.device
    # A driver counts each trip over the coordinates, but a GPU's thread does not wait for them one by one.
    a_row = trips(space, 8 * strip + 1 if rule.on_edges else strip) if device.max_loop_trips else weight(space)
    most_rows = items_a_thread(device, a_row)
    height = min(TILE_ROWS, max(LANES, most_rows // LANES * LANES - LANES))
    if kernel is _tiles.in_vectors:
        while height > LANES and _tiles.vector_bytes(space, strip, height) > device.shared_memory:
            height //= 2
    # A table that is too tall for one thread is cut into tiles however narrow it is, and a tile takes a whole team.
    is_tall = rows > max(most_rows, height)
    team_bits = ((LANES if is_tall else min(-(-columns // strip), LANES)) - 1).bit_length()
    band = TILE_ROWS if kernel is _tiles.singly else strip << team_bits
    columns += -columns % (strip if kernel is _tiles.singly else band)
    tiled = kernel is not _tiles.in_teams or columns > band or is_tall
    cells = 1 << (36 if device.supports("subgroups") else 28)
    count = max(LANES, cells // (rows * columns))
    if tiled:
        count = max(1, min(count, _BORDER_VALUES // (rows + columns)))
    # A launch takes whole tables, or one anti-diagonal of the tiles of each.
    at_once = min(-(-rows // height), -(-columns // band)) * min(rows, height) * band if tiled else rows * columns
    operations = (_EDGE_OPERATIONS if rule.on_edges else _VERTEX_OPERATIONS) * weight(space)
    count = min(count, items_a_launch(device, at_once * operations))
    for start in range(first, end, count):
        yield kernel, Launch(start, min(count, end - start), rows, columns, band, team_bits, strip, tiled, height)


def fill(rule: Rule, space: Space, launches: Iterable[tuple[Any, Launch]], spans: Array, limits: Array) -> Array:
    """Queues the launches, and gives the array that gets each table's last value."""
    out, inputs = xp.empty_like(limits), (rule, space, spans, limits)
    for kernel, launch in launches:
        group = 1, 1 if kernel is _tiles.singly else LANES
        if not launch.tiled:
            groups = -(-(launch.pairs << launch.team_bits) // LANES)
            kernel.over(groups=(1, groups), group=group)(*inputs, launch, 0, limits, out)
            continue
        shape = launch.pairs, launch.rows + launch.columns
        borders = xp.empty(shape, dtype=out.dtype, device=out.backend)
        _tiles.reset_borders.over(shape)(limits, launch, borders)
        levels, bands = -(-launch.rows // launch.height), -(-launch.columns // launch.band)
        for wave in range(levels + bands - 1):
            tiles = min(wave + 1, bands) - max(0, wave + 1 - levels)
            kernel.over(groups=(tiles, launch.pairs), group=group)(*inputs, launch, wave, borders, out)
    return out


class Sweep:
    """The tables of these pairs under one rule, to be filled for any limits."""

    def __init__(self, rule: Rule, space: Space, spans: Spans) -> None:
        self._rule, self._space, self._backend = rule, space, space.coordinates.backend
        spans = spans.longer_first()
        sizes = np.maximum(spans.table[:, 1::2] - rule.on_edges, 1)
        self._order: Any = slice(None)
        cuts: Any = ()
        if (sizes != sizes[0]).any():
            classes = rounded_up(np.maximum(sizes, _SMALL)) @ [1 << 32, 1]
            self._order = np.argsort(classes, kind="stable")
            cuts = (np.flatnonzero(np.diff(classes[self._order])) + 1).tolist()
        largest = np.maximum.reduceat(sizes[self._order], [0, *cuts]).tolist()
        self._launches = [
            launch
            for first, end, shape in zip([0, *cuts], [*cuts, len(sizes)], largest, strict=True)
            for launch in plan(rule, space, first, end, *shape)
        ]
        self._spans = upload(spans.table[self._order], np.int32, self._backend)

    def __call__(self, limits: NDArray[Any]) -> NDArray[np.float64]:
        """Each table's last value. One that is past its limit is only known to be so. A negative limit costs little."""
        dtype, backend = self._space.coordinates.dtype, self._backend
        on_device = upload(np.minimum(limits, np.finfo(dtype).max)[self._order], dtype, backend)
        out = fill(self._rule, self._space, self._launches, self._spans, on_device)
        values = np.empty(len(limits))
        values[self._order] = out.to_numpy()[: len(limits)]
        return values
