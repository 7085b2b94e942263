"""One round of the search, in one launch.

The open nodes form a list: the children of the last round, in order, and then the stack from its top. A round expands
the head of that list, and moves the children that it does not reach to the stack. So no round both pushes and pops.
Children are not compacted. A binary tree of their counts is a prefix sum that leads to the k-th of them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import accel
from accel import Array, int32, uint32

from ._clause_steps import LITERAL_BITS, Clauses
from ._look_ahead import CLOSED, EVERY_PROBE, NOTES, SATISFIED, SPLIT, Desk, Tactics, expand

SHARED_LITERALS, SHARED_CLAUSES = 1 << LITERAL_BITS, 2304
SHARED_BYTES = 4 * (3 * SHARED_LITERALS + SHARED_CLAUSES + NOTES + 1)
# Rounds are counted modulo this, since some buffers rotate in twos and others in threes.
PHASES = 6
DEPTHS = 64

# Places in the tally. CHILDREN and _TICKETS have three words, and STACKED has two.
STOPPED, MODEL, NODES, CHILDREN, _TICKETS, STACKED = 0, 1, 2, 3, 6, 9
# How many nodes were closed at each depth; and how many were satisfied, by their number of free variables.
CLOSED_AT = 11
SATISFIED_WITH = CLOSED_AT + DEPTHS


class Pool(NamedTuple):
    """A node is a bit for each literal that is false. Its last word is the number of splits that led to it."""

    stack: Array  # capacity, words
    children: Array  # 2 turns, 2 * width, words
    trees: Array  # 3 turns, 2 * width
    tally: Array
    capacity: int
    # An empty tuple, or one array that lists the satisfied nodes from row 1 on. Its element [0, 0] counts them.
    cubes: Any


@accel.function
def _find_child(tree: Array, rank: int) -> Any:
    width, at = len(tree) // 2, int32(1)
    while at < width:
        left = tree[2 * at]
        at, rank = 2 * at + (rank >= left), rank - left if rank >= left else rank
    return 2 * (at - width) + rank


@accel.function
def _store_child(child: Array, false: Array, words: int, probes: Any, depth: Any) -> None:
    thread, threads = accel.local_id(0), accel.group_size(0)
    for word in range(thread, words, threads):
        bits = uint32(0)
        for step in accel.unroll(range(32), by=8):
            # Each thread starts in another bank.
            bit = (word + step) & 31
            bits |= uint32(false[32 * word + bit] & probes == probes) << bit
        child[word] = bits
    if thread == 0:
        child[-1] = depth


@accel.function
def _list_cube(cubes: Array, false: Array, words: int) -> None:
    row = 1 + int32(accel.atomic_add(cubes, (0, 0), 1))
    for word in range(words if 0 < row < len(cubes) else 0):
        bits = uint32(0)
        for bit in range(32):
            bits |= uint32(false[32 * word + bit] == EVERY_PROBE) << bit
        cubes[row, word] = bits


@accel.function
def _visit(clauses: Clauses, pool: Pool, desk: Desk, tactics: Tactics, counting: bool, turn: Any, entry: int) -> Any:
    """Expand one entry of the list, and store its children. Returns whether it is a model that ends the search."""
    thread, threads = accel.local_id(0), accel.group_size(0)
    phase, fresh, stacked = turn
    words = clauses.variables // 16 + 1
    slot = _find_child(pool.trees[phase % 3], entry) if entry < fresh else stacked - 1 - (entry - fresh)
    for literal in range(thread, 32 * words, threads):
        bits = pool.children[phase % 2, slot, literal // 32] if entry < fresh else pool.stack[slot, literal // 32]
        desk.false[literal] = uint32(EVERY_PROBE) * (bits >> literal % 32 & 1)
    depth = pool.children[phase % 2, slot, -1] if entry < fresh else pool.stack[slot, -1]
    fate, free, probe = expand(clauses, desk, tactics)

    # A model stays in the list, where it waits for the nodes ahead of it if the order matters.
    born = 2 if fate == SPLIT else 0 if fate == CLOSED or (fate == SATISFIED and counting) else 1
    for child in range(born):
        probes = uint32(1) << (probe ^ child) if fate == SPLIT else uint32(EVERY_PROBE)
        _store_child(pool.children[1 - phase % 2, 2 * entry + child], desk.false, words, probes, depth + born - 1)
    if born:
        leaf = pool.trees.shape[1] // 2 + entry
        for level in range(thread, 31 - int32(accel.leading_zeros(uint32(leaf))), threads):
            accel.atomic_add(pool.trees, ((phase + 1) % 3, leaf >> level), born)
    if thread == 0:
        if born:
            accel.atomic_add(pool.tally, CHILDREN + (phase + 1) % 3, born)
        else:
            accel.atomic_add(pool.tally, CLOSED_AT + min(depth, DEPTHS - 1), 1)
            if fate == SATISFIED:
                accel.atomic_add(pool.tally, SATISFIED_WITH + free, 1)
                if len(pool.cubes) > 0:
                    _list_cube(pool.cubes[0], desk.false, words)
    return fate == SATISFIED and not counting and (entry == 0 or not tactics.in_order)


@accel.kernel(float=accel.float32, unchecked=True)
def search_round(
    clauses: Clauses, pool: Pool, scratch: Any, tactics: Tactics, counting: bool, batch: int, phase: int
) -> None:
    """Rounds after a model or an overflow do nothing.

    `scratch` is empty if a desk fits in shared memory. Otherwise it is two arrays with a row for each group.
    """
    thread, group = accel.local_id(0), accel.group_id(0)
    if len(scratch) == 0:
        tables = accel.shared((3, SHARED_LITERALS), uint32)
        open_clauses = accel.shared(SHARED_CLAUSES, uint32)
    else:
        tables, open_clauses = scratch[0][group], scratch[1][group]
    desk = Desk(tables[0], tables[1], tables[2], open_clauses, accel.shared(NOTES, uint32))
    ticket = accel.shared(1, int32)
    tally = pool.tally

    fresh, stacked = int32(tally[CHILDREN + phase % 3]), int32(tally[STACKED + phase % 2])
    # As the pool fills, fewer nodes are taken, down to one. That is a depth-first search, which needs room for only one
    # more node for each variable.
    taken = min(fresh + stacked, batch, max(1, pool.capacity - clauses.variables - fresh - stacked))
    left = fresh + stacked - taken
    # A round that stops the search stores its phase + 1, so that its own groups still finish. The next round adds
    # PHASES to that, or the round six later would take the value for its own and go on.
    stopped = accel.atomic_load(tally, STOPPED)
    if stopped != 0 and stopped != phase + 1:
        accel.atomic_store(tally, STOPPED, (stopped - 1) % PHASES + 1 + PHASES)
        taken = 0
    elif left > pool.capacity:
        accel.atomic_store(tally, STOPPED, phase + 1)
        taken = 0
    else:
        if accel.global_id(0) == 0:
            tally[STACKED + 1 - phase % 2] = left
            tally[CHILDREN + (phase + 2) % 3] = 0
            tally[_TICKETS + (phase + 1) % 3] = 0
            tally[NODES] += uint32(taken)
        for place in range(accel.global_id(0), pool.trees.shape[1], accel.grid_size(0)):
            pool.trees[(phase + 2) % 3, place] = 0
        for rank in range(taken + accel.global_id(0), fresh, accel.grid_size(0)):
            slot = _find_child(pool.trees[phase % 3], rank)
            for word in range(pool.stack.shape[1]):
                pool.stack[stacked + fresh - 1 - rank, word] = pool.children[phase % 2, slot, word]

    entry = group
    while entry < taken:
        found = _visit(clauses, pool, desk, tactics, counting, (phase, fresh, stacked), entry)
        if thread == 0:
            if found:
                accel.atomic_max(tally, MODEL, ~uint32(entry))
                accel.atomic_store(tally, STOPPED, phase + 1)
            ticket[0] = accel.group_count(0) + int32(accel.atomic_add(tally, _TICKETS + phase % 3, 1))
        accel.barrier()
        entry = ticket[0]
