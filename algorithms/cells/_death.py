"""Death by a rule, and the kernels that take removed cells out of the columns."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Array, Const

from ._cells import DEATH, Cells, Requests
from ._division import is_of
from ._sorting import copy_row


class Death(NamedTuple):
    """The arguments of `Simulation.add_death`, as a checkpoint stores them."""

    rate: float | None
    substance: str | None
    below: float | None
    type: int | None
    becomes: int | None

    def chance(self, dt: float) -> np.uint64:
        """The chance of dying in one step, in units of 2^-63. A float32 draw would be too coarse for a slow rate."""
        return np.uint64(round(2**63 * (1.0 if self.rate is None else -math.expm1(-self.rate * dt))))


@accel.kernel
def die(
    cells: Cells,
    rule: int,
    type: int,
    chance: accel.uint64,
    substance: Any,
    below: float,
    removes: Const[bool],
    becomes: int,
) -> None:
    """`rule` is the index among the rules of death, so that each rule has random draws of its own."""
    i = accel.global_id(0)
    if not is_of(cells, i, type):
        return
    words = cells._words(DEATH + rule, cells.id[i])
    dies = (accel.uint64(words[0]) << 31 | accel.uint64(words[1] >> 1)) < chance
    if substance is not None:
        dies &= substance.value(cells.position(i)) < below
    if dies:
        if removes:
            cells.remove(i)
        else:
            cells.type[i] = becomes


@accel.kernel
def cancel_divisions(cells: Cells, requests: Requests) -> None:
    i = accel.global_id(0)
    if i < cells.size and requests.removed[i]:
        requests.flags[requests.place(cells, i)] = 0


@accel.kernel
def mark_survivors(removed: Array, size: int, flags: Array) -> None:
    """The columns may have grown since `removed` was made, and the daughters in the new rows all live."""
    i = accel.global_id(0)
    flags[i] = i < size and not (i < len(removed) and removed[i])


@accel.kernel
def pack(places: Array, sources: Any, targets: Any) -> None:
    """`places` is the scan of the flags of the rows that are wanted."""
    i = accel.global_id(0)
    if places[i] != places[i + 1]:
        for source, target in zip(sources, targets, strict=True):
            copy_row(source, i, target, places[i])
