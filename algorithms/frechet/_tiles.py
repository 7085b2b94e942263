"""The kernels that fill tables, with a row for each item of P and a column for each of Q.

A table is cut into tiles, and a launch takes one anti-diagonal of them. A thread keeps a strip of columns in registers.
Where all that comes in is past the limit, nothing is computed: any value past it serves as well as the true one.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Array, Const

from ._recurrences import DISCRETE, Rule, advance, alive, item
from ._space import FAR, Space, edge_of

LANES = 32
TILE_ROWS = 1024


class Launch(NamedTuple):
    """Pairs of like size, which are so many rows of the table of spans from `first` on.

    A tile is `band` columns wide and `height` rows high. If `tiled`, each pair has borders: the left value of each row,
    and then the bottom value of each column. A tile replaces its part of them by its right and top values.
    """

    first: int
    pairs: int
    rows: int
    columns: int
    band: int
    team_bits: int
    strip: Const[int]
    tiled: Const[bool]
    height: Const[int]


@accel.kernel
def reset_borders(limits: Array, launch: Launch, borders: Array) -> None:
    pair, k = accel.global_id()
    borders[pair, k] = 0.0 if k == 0 and limits[launch.first + pair] >= 0 else FAR


@accel.function
def _corner(launch: Launch, wave: int, tile: int) -> Any:
    """The first row and column of a tile on an anti-diagonal, and its height."""
    across = tile + max(0, wave - (launch.rows - 1) // launch.height)
    first_row = (wave - across) * launch.height
    return first_row, across * launch.band, min(launch.height, launch.rows - first_row)


@accel.kernel(unchecked=True)
def in_teams(
    rule: Const[Rule], space: Space, spans: Array, limits: Array, launch: Launch, wave: int, borders: Array, out: Array
) -> None:
    """Up to 32 threads take a tile. Each keeps one strip, and runs one row behind the thread before it."""
    tile, group = accel.group_id()
    lane = accel.local_id(1)
    team = LANES if launch.tiled else 1 << launch.team_bits
    pair = group if launch.tiled else (group * LANES + lane) >> launch.team_bits
    member = lane & team - 1
    slot = launch.first + min(pair, launch.pairs - 1)
    p, n, q, m = accel.load(spans, (slot, 0), 4)
    limit, dtype = limits[slot], out.dtype.type

    first_row, first_column, height = _corner(launch, wave, tile) if launch.tiled else (0, 0, launch.rows)
    column = first_column + member * launch.strip
    mine = [item(rule, space, q, m, column + k) for k in range(launch.strip)]
    row = [borders[pair, launch.rows + column + k] if launch.tiled else dtype(FAR) for k in range(launch.strip)]
    lefts = accel.shared(LANES, out.dtype)
    right, entry = dtype(FAR), dtype(0.0 if limit >= 0 and not launch.tiled else FAR)

    for start in range(0, height + team - 1, LANES):
        # The previous `entry` counts too: the last lane lags, and has yet to overwrite those values in the border.
        best = min(entry, right, *row) if limit < np.finfo(out.dtype).max else 0.0
        if launch.tiled:
            accel.barrier()
            lefts[lane] = entry = borders[pair, first_row + start + lane] if start + lane < height else FAR
            best = min(best, entry)
            accel.barrier()
        if not accel.subgroup_any(alive(rule, best, limit)):
            continue
        coming = item(rule, space, p, n, first_row + start - member)
        for step in accel.unroll(range(start, min(start + LANES, height + team - 1)), by=2):
            # The next item is asked for now, and arrives while this one is worked on.
            current, coming = coming, item(rule, space, p, n, first_row + step + 1 - member)
            left = accel.shuffle(right, lane - 1)
            if launch.tiled:
                outer = lefts[step - start]
            else:
                outer, entry = entry, FAR
            left = left if member else outer
            # In a whole table, FAR stays FAR before the first row, and the last row may be repeated.
            if not launch.tiled or accel.uint32(step - member) < accel.uint32(height):
                right, row = advance(rule, space, current, mine, left, row, limit)
                if launch.tiled and lane == LANES - 1:
                    borders[pair, first_row + step - lane] = right

    if launch.tiled:
        for k, top in enumerate(row):
            borders[pair, launch.rows + column + k] = top
    if pair < launch.pairs and column + launch.strip == launch.columns:
        out[slot] = row[-1]


def vector_bytes(space: Space, strip: int, height: int) -> int:
    """The shared memory of `in_vectors`."""
    values = (space.held + 1) * (height + 2 * LANES) + (2 * strip + 1) * LANES
    return values * int(space.coordinates.dtype.itemsize)


@accel.kernel
def in_vectors(
    rule: Const[Rule], space: Space, spans: Array, limits: Array, launch: Launch, wave: int, borders: Array, out: Array
) -> None:
    """As `in_teams`, but all that changes is in shared memory, where neighbouring lanes touch neighbouring elements.

    The last lane leads, so that lane k is at row `step + k` of arrays that begin with LANES - 1 unused rows.
    """
    tile, pair = accel.group_id()
    lane, slot = accel.local_id(1), launch.first + pair
    p, n, q, m = accel.load(spans, (slot, 0), 4)
    limit, border = limits[slot], borders[pair]
    first_row, first_column, height = _corner(launch, wave, tile)
    column = first_column + (LANES - 1 - lane) * launch.strip
    points = accel.shared((space.held, launch.height + 2 * LANES), out.dtype)
    lefts = accel.shared(launch.height + 2 * LANES, out.dtype)
    # Two copies take turns. In place, keeping a value would become a masked store, which is slow on many processors.
    copies = accel.shared((2, launch.strip, LANES), out.dtype)
    rows = copies[0]
    best = FAR
    for k in accel.unroll(range(launch.strip)):
        rows[k, lane] = border[launch.rows + column + k]
        best = min(best, rows[k, lane])
    for start in range(0, height + 2 * LANES - 1, LANES):
        i = start + lane - (LANES - 1)
        lefts[start + lane] = border[first_row + i] if 0 <= i < height else FAR
        best = min(best, lefts[start + lane])
    # Read from shared memory, the answer is known to be the whole group's, and the lanes below need no mask.
    bests = accel.shared(LANES, out.dtype)
    bests[lane] = best
    accel.barrier()

    if alive(rule, min(bests), limit):
        for k in range(lane, height + 2 * LANES, LANES):
            for axis, value in enumerate(item(DISCRETE, space, p, n, first_row + k - (LANES - 1))):
                points[axis, k] = value
        mine = [item(rule, space, q, m, column + k) for k in range(launch.strip)]
        accel.barrier()
        for step in range((height + LANES) & ~1):
            here, there = [accel.vec(points[axis, step + lane + k] for axis in range(space.held)) for k in range(2)]
            current = edge_of(space, here, there) if rule.on_edges else here
            row = [copies[step & 1, k, lane] for k in range(launch.strip)]
            lefts[step + lane], tops = advance(rule, space, current, mine, lefts[step + lane], row, limit)
            inside = accel.uint32(step + lane - (LANES - 1)) < accel.uint32(height)
            for k, top in enumerate(tops):
                copies[~step & 1, k, lane] = top if inside else row[k]
            accel.barrier()
        for k in range(lane, height, LANES):
            border[first_row + k] = lefts[k + LANES - 1]
        for k in accel.unroll(range(launch.strip)):
            border[launch.rows + column + k] = rows[k, lane]
    if column + launch.strip == launch.columns:
        out[slot] = rows[-1, lane]


@accel.kernel
def singly(
    rule: Const[Rule], space: Space, spans: Array, limits: Array, launch: Launch, wave: int, borders: Array, out: Array
) -> None:
    """One thread takes a tile, strip by strip, and visits only the rows that a path can reach."""
    tile, pair = accel.group_id()
    slot = launch.first + pair
    p, n, q, m = accel.load(spans, (slot, 0), 4)
    limit, border = limits[slot], borders[pair]
    first_row, first_column, height = _corner(launch, wave, tile)
    end = first_row + height
    # Outside these rows, nothing comes in from the left.
    low, high = first_row, end
    for column in range(first_column, min(first_column + launch.band, launch.columns), launch.strip):
        while low < high and not alive(rule, border[low], limit):
            low += 1
        while low < high and not alive(rule, border[high - 1], limit):
            high -= 1
        row = [border[launch.rows + column + k] for k in range(launch.strip)]
        from_below = alive(rule, min(row), limit)
        if from_below or low < high:
            mine = [item(rule, space, q, m, column + k) for k in range(launch.strip)]
            low, high = first_row if from_below else low, high if low < high else first_row
            for i in range(low, end):
                if i >= high and not alive(rule, min(row), limit):
                    high = i
                    break
                border[i], row = advance(rule, space, item(rule, space, p, n, i), mine, border[i], row, limit)
            else:
                high = end
            for k, top in enumerate(row):
                border[launch.rows + column + k] = top
        if column + launch.strip == launch.columns:
            out[slot] = row[-1]
