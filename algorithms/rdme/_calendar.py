"""Where few particles move in a step, a CPU spends nearly all its time on drawing, so it draws ahead in bulk.

A calendar is laid out like the heads, once for each axis. Bit k of a site's entry is clear only if, k steps from now,
none of its first four particles can hop along that axis, nor react after z. That holds whatever the site then holds.
"""

from __future__ import annotations

import accel
from accel import Array

from ._law import REACTION, Law, begin, draw
from ._reacting import crowd_gate

SITES_A_GROUP, THREADS = 4096, 32


@accel.kernel
def foresee(
    slots: Array,
    counters: Array,
    clock: Array,
    tick: int,
    law: Law,
    codes: Array,
    rows: accel.Const[tuple[int, int]],
    steps: int,
    reacts: accel.Const[bool],
    calendar: Array,
) -> None:
    """Empty sites are not drawn for, so `calendar` must start full. `rows` are the sites and the heads in a row."""
    member, me, first = accel.group_id(0), accel.local_id(1), accel.group_id(1) * SITES_A_GROUP
    run, (nx, pitch) = begin(law, slots, counters, 0, member, clock[0] + tick), rows
    positions = accel.shared(SITES_A_GROUP + THREADS, accel.uint16)
    length = accel.shared((), accel.int32)
    if me == 0:
        length[()] = 0
    accel.barrier()
    for position in range(first + me, min(first + SITES_A_GROUP, codes.shape[1]), THREADS):
        # A CPU would mispredict a branch here, so an empty site is written too, to a spare entry past the end.
        occupied = min(codes[member, position], 1)
        spare = SITES_A_GROUP + me
        positions[spare + occupied * (accel.atomic_add(length, (), occupied) - spare)] = position - first
    accel.barrier()
    count = length[()]
    positions[count + me] = 0
    accel.barrier()
    for turn in range((count + THREADS - 1) // THREADS):
        entry, due = turn * THREADS + me, accel.vec((accel.uint32(0),) * 3)
        position = first + positions[entry]
        index = position - position // pitch * (pitch - nx)
        # This loop has no branch, so a CPU runs it for many sites at once.
        for step in range(steps):
            then = run._replace(step=run.step + step)
            hops = [draw(then, index, axis) for axis in range(3)]
            x, y, z = [(min(words) < law.fastest) | (max(words) > ~law.fastest) for words in hops]
            if reacts:
                z |= draw(then, index, REACTION)[1] <= crowd_gate(law.chemistry, 4)
            due |= accel.vec(accel.uint32(flag) << step for flag in (x, y, z))
        if entry < count:
            for axis in accel.unroll(range(3)):
                calendar[axis, member, position] = due[axis]
