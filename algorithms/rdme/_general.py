"""The plain form of a step, which works out each site by itself. It takes any lattice on any device.

A thread takes a run of `span` sites. That is one, except on a CPU: there a group is one thread with a long run, as
these branches and short loops are many times slower in the lanes of vectors.
"""

from __future__ import annotations

from typing import Any

import accel
from accel import Array

from ._hopping import Line, gather, index_at
from ._law import Law, Run, begin
from ._reacting import react
from ._sites import new_cell, pack, start_of, stored, unpack


@accel.function
def _on_side(run: Run, side: Any) -> Any:
    """The run with that side of the slots as its side 0."""
    # A side's length is a multiple of four words. Written as one, it spares each vector load a check of its alignment.
    return run._replace(start=run.start + int(side) * (len(run.slots) >> 3) * 4)


@accel.function
def _look(run: Run, line: Line, place: Any, sites: Any) -> Any:
    # The clamp changes no index, but lets the compiler prove it in range and leave out the checks.
    return stored(run, 0, min(max(index_at(line, place), 0), sites - 1))


@accel.kernel
def sweep(
    slots: Array,
    counters: Array,
    clock: Array,
    tick: int,
    law: Law,
    side: bool,
    sites: int,
    span: accel.Const[int],
    shape: tuple[int, int, int],
    axis: int,
    walls: bool,
) -> None:
    """From one side of the slots to the other.

    The compiler's proofs lean on the values of integer arguments, and a launch that breaks one is compiled again. So
    the side is a bool and the stride is chosen here, and one proof covers all axes and both sides.
    """
    member, thread = accel.global_id()
    run, cell = begin(law, slots, counters, sites, member, clock[0] + tick), new_cell(law.packing)
    source, target = _on_side(run, side), _on_side(run, not side)
    nx, ny, nz = shape
    length, stride = (nx, 1) if axis == 0 else (ny, nx) if axis == 1 else (nz, nx * ny)
    for offset in range(min(span, sites - thread * span) if span > 1 else 1):
        index = thread * span + offset
        place = index // stride % length
        held = gather(source, Line(axis, length, walls, stride, index - place * stride), place, _look, sites, cell)
        pack(law.packing, slots, start_of(target, 0, index), cell, held)


@accel.kernel
def react_in_place(
    slots: Array, counters: Array, clock: Array, tick: int, law: Law, side: bool, sites: int, span: accel.Const[int]
) -> None:
    member, thread = accel.global_id()
    run, cell = _on_side(begin(law, slots, counters, sites, member, clock[0] + tick), side), new_cell(law.packing)
    for offset in range(min(span, sites - thread * span) if span > 1 else 1):
        site = stored(run, 0, thread * span + offset)
        unpack(law.packing, slots, site.start, cell, site.held)
        pack(law.packing, slots, site.start, cell, react(run, site.index, cell, site.held))


@accel.kernel
def advance_clock(clock: Array, steps: int) -> None:
    clock[0] += steps
