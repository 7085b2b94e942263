"""The kernel of the tumour model, as a user would write it. Loading that model's checkpoint adds it again."""

from __future__ import annotations

import accel

from ._cells import Cells

TUMOUR = 1


@accel.kernel
def proliferate(cells: Cells) -> None:
    i = accel.global_id(0)
    if i < cells.size and cells.type[i] == TUMOUR:
        rng = cells.random(i)
        if cells.diameter(i) < 8:
            cells.grow(i, 400 * cells.dt)
            cells.move(i, accel.vec(4 * rng.uniform(accel.float32) - 2 for _ in range(3)))
        elif cells.fields.can_divide[i] and rng.uniform(accel.float32) < 0.8:
            cells.divide(i)
        else:
            cells.fields.can_divide[i] = False
