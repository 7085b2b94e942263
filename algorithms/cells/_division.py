"""Growth and division."""

from __future__ import annotations

import math
from typing import NamedTuple

import accel
from accel import Array

from ._cells import Cells, Requests
from ._sorting import copy_row

EVERY_TYPE = -1


class Growth(NamedTuple):
    type: int
    threshold: float
    rate: float


@accel.function
def is_of(cells: Cells, i: int, type: int) -> bool:
    return i < cells.size and (type == EVERY_TYPE or cells.type[i] == type)


@accel.kernel
def grow_or_divide(cells: Cells, rule: Growth) -> None:
    i = accel.global_id(0)
    if is_of(cells, i, rule.type):
        if cells.diameter(i) <= rule.threshold:
            cells.grow(i, rule.rate * cells.dt)
        else:
            cells.divide(i)


@accel.kernel
def split(cells: Cells, requests: Requests, ranks: Array) -> None:
    """Append the daughters. `ranks` is the exclusive scan of the flags.

    With `requests.by_id`, a daughter's id is her row. Otherwise she has her mother's until the stepper numbers her.
    """
    i = accel.global_id(0)
    if i >= cells.size or not requests.flags[requests.place(cells, i)]:
        return
    j = cells.size + ranks[requests.place(cells, i)]
    q, phi, theta = accel.load(requests.details, 4 * i, 3)
    centre, diameter, mass = cells.position(i), cells.diameter(i), cells.mass[i]
    direction = accel.vec(math.cos(theta) * math.sin(phi), math.sin(theta) * math.sin(phi), math.cos(phi))
    apart = direction * (diameter / 8) ** 2
    kept, given = 1 / (1 + q), q / (1 + q)
    for column in cells._inherited():
        copy_row(column, i, column, j)
    accel.store(cells._spheres, 4 * i, accel.vec(*(centre - apart * given), diameter * math.cbrt(kept)))
    accel.store(cells._spheres, 4 * j, accel.vec(*(centre + apart * kept), diameter * math.cbrt(given)))
    cells.id[j] = j if requests.by_id else cells.id[i]
    cells.mass[i], cells.mass[j] = mass * kept, mass * given
    if cells.tractor is not None:
        accel.store(cells.tractor, (j, 0), accel.vec(0, 0, 0))


@accel.kernel
def list_mothers(ids: Array, first: int, count: int, mothers: Array) -> None:
    """The `count` daughters from the row `first` on hold their mothers' ids. Spare entries sort last."""
    k = accel.global_id(0)
    mothers[k] = ids[first + k] if k < count else 2**31 - 1


@accel.kernel
def number_daughters(order: Array, first: int, count: int, next_id: int, ids: Array) -> None:
    k = accel.global_id(0)
    if k < count:
        ids[first + order[k]] = next_id + k
