"""The host's side of the look-ahead search: it sizes the pool, queues rounds, and reads the tally between them."""

from __future__ import annotations

import math
import time

import numpy as np
from numpy.typing import NDArray

import accel
from accel import xp

from .._devices import fitted_group, is_lockstep, is_wide, items_a_thread, power_of_two
from .._memory import require_room
from . import _rounds
from ._clause_steps import LITERAL_BITS, UNIT, Clauses
from ._engine import CompleteEngine, Goal, Meter
from ._formula import Formula
from ._look_ahead import Tactics

_SHORTENING = 3.3
_WEIGHINGS = 4
_MOST_PASSES = 100
_GPU_THREADS, _GPU_GROUPS_A_UNIT, _GPU_WIDTH = 128, 10, 32768
# A compute unit expands so many nodes in under a second, in any formula of up to _LIGHT literals.
_GPU_NODES_A_UNIT = 256
_NODES_A_SLOT = 32
# With up to so many literals, it is safe to queue many wide rounds before any has been timed.
_LIGHT = 1 << 14
# With more literals than this, a node must be cut short and given the largest group, or a launch takes seconds.
_HUGE = 1 << 20
_LISTED_WORDS = 1 << 21
_FIRST_ROUNDS, _MOST_ROUNDS = 30, 256


def _shape_of_work(device: accel.protocol.Device) -> tuple[int, int, int]:
    """The threads of a group, the groups, and the nodes of a round."""
    if device.max_loop_trips:
        # A group for each node, so that no thread's trips add up over several.
        return 32, 32 * device.compute_units, 32 * device.compute_units
    if is_wide(device):
        width = min(_GPU_WIDTH, _GPU_NODES_A_UNIT * device.compute_units)
        return fitted_group(device, _GPU_THREADS), _GPU_GROUPS_A_UNIT * device.compute_units, width
    if is_lockstep(device):
        return 64, 32, 32
    # A lone thread sees each implication at once, so it needs the fewest passes.
    return 1, device.compute_units, 32 * device.compute_units


def _trips_a_pass(formula: Formula, threads: int) -> int:
    """One thread's loop trips in a pass. A vector's lanes wait for their longest clause, which may be read twice."""
    usual = min(formula._longest, 4 * len(formula._codes) // len(formula))
    return -(-len(formula) // threads) * (2 * usual + 3) + 2 * formula._longest + formula.variables // threads + 4


def _fits_in_shared(formula: Formula, device: accel.protocol.Device) -> bool:
    is_small = 2 * formula.variables + 2 <= _rounds.SHARED_LITERALS and len(formula) <= _rounds.SHARED_CLAUSES
    return is_small and device.shared_memory >= _rounds.SHARED_BYTES


def _pack(formula: Formula) -> NDArray[np.uint32]:
    lengths = np.diff(formula._starts)
    place = np.arange(len(formula._codes)) - np.repeat(formula._starts[:-1], lengths)
    return np.add.reduceat(formula._codes << (LITERAL_BITS * place).astype(np.uint32), formula._starts[:-1], dtype="u4")


class Search(CompleteEngine):
    """A parcel is nodes, in order. `width` is the most nodes of a round, and `capacity` the most on the stack.

    With `listing`, a count also gathers its satisfied nodes in `cubes`, and overflows if they are too many.
    """

    name = "search"

    def __init__(
        self,
        formula: Formula,
        goal: Goal,
        meter: Meter,
        width: int | None = None,
        capacity: int | None = None,
        listing: bool = False,
    ) -> None:
        super().__init__(formula, goal, meter)
        device, size = meter.backend.device, len(formula._codes)
        self._threads, groups, usual_width = _shape_of_work(device)
        if size > _HUGE and self._threads > 1:
            self._threads, groups = min(device.max_group_size, 1024), min(groups, device.compute_units)
        passes = max(2, min(_MOST_PASSES, 16 * _HUGE // size))
        if device.max_loop_trips:
            # Larger groups give each thread fewer clauses, and a node that runs out of passes is taken up again.
            self._threads = fitted_group(device, max(self._threads, power_of_two(size // 128)))
            passes = max(2, min(passes, items_a_thread(device, _trips_a_pass(formula, self._threads))))
        in_shared = _fits_in_shared(formula, device)
        self._words = words = max(power_of_two(formula.variables // 16 + 2), 32)
        # In words. The stack, the children and the desks may each take this much.
        room = min(device.memory // 8, device.max_allocation // 2) // 4
        desk = [] if in_shared else [(3, 32 * words), (power_of_two(len(formula)),)]
        self._groups = max(1, min(groups, room // max(sum(map(math.prod, desk)), 1)))
        self._width = width or max(1, min(usual_width, room // (8 * words)))
        if device.max_loop_trips:
            self._width = min(self._width, self._groups)
        self._slots, self._capacity = power_of_two(max(self._width, 32)), capacity
        self._rows = min(power_of_two(max(_NODES_A_SLOT * self._slots, 2 * formula.variables)), room // words)
        shapes = [(2, 2 * self._slots, words), *((self._groups, *shape) for shape in desk)]
        sizes = [self._rows * words + 4 * size, *map(math.prod, shapes)]
        require_room(meter.backend, "The search", [4 * size for size in sizes])
        self._children, *scratch = (xp.empty(shape, dtype=accel.uint32, device=meter.backend) for shape in shapes)
        self._scratch = tuple(scratch)
        self.cubes: list[NDArray[np.uint32]] = []
        shape = max(_LISTED_WORDS // words, 2), words
        self._listed: tuple[accel.Array, ...] = ()
        if listing:
            self._listed = (xp.zeros(shape, dtype=accel.uint32, device=meter.backend),)

        packed = in_shared and formula._longest <= 3
        self._arrays = _pack(formula) if packed else formula._codes, formula._starts
        self._facts = (
            len(formula),
            formula.variables,
            packed,
            round(UNIT * _SHORTENING),
            min(1 << 16, (1 << 31) // size),
        )
        self._tactics = Tactics(
            goal is Goal.FIRST,
            1 if goal is Goal.FIRST or size > _HUGE else _WEIGHINGS,
            passes,
            np.uint32(power_of_two(formula.variables // 64 + 1) - 1),
        )
        # Large formulas start gently, since nothing is known yet about how long their nodes take.
        is_light = in_shared and size <= _LIGHT
        self._batch = self._width if is_light else min(self._width, self._groups)
        self._rounds = _FIRST_ROUNDS if is_light and is_wide(device) else 1
        self.waiting = 0

    def restart(self, parcel: NDArray[np.uint32] | None = None) -> None:
        # The root has only variable 0, which is false.
        nodes = np.eye(1, self._words, dtype=np.uint32) if parcel is None else parcel
        self.model, self.waiting, self._phase = None, len(nodes), 0
        if 2 * len(nodes) > self._rows:
            self._rows = power_of_two(len(nodes) + self._variables)
        tally = np.zeros(_rounds.SATISFIED_WITH + (self._goal is Goal.COUNT) * (self._variables + 1), np.uint32)
        tally[_rounds.STACKED] = len(nodes)
        size, backend = self._rows * self._words, self._meter.backend
        literals, starts, counters, stack = self._meter.upload(
            *self._arrays, tally, nodes[::-1].ravel(), last_length=size
        )
        self._clauses = Clauses(literals, starts, *self._facts)
        self._seen = np.zeros(counters.shape, np.uint32)
        self._seen[: len(tally)] = tally
        trees = xp.zeros((3, 2 * self._slots), dtype=accel.int32, device=backend)
        stack = xp.reshape(stack, (-1, self._words))
        self._pool = _rounds.Pool(stack, self._children, trees, counters, self._capacity or len(stack), self._listed)

    def split(self, parts: int, better_than: NDArray[np.bool_] | None) -> list[NDArray[np.uint32]]:
        download, stacked = self._meter.download, int(self._seen[_rounds.STACKED + self._phase % 2])
        born = download(self._pool.trees[self._phase % 3, self._slots :])
        children = download(self._children[self._phase % 2])[(born[:, None] > np.arange(2)).ravel()]
        nodes = np.concatenate([children, download(self._pool.stack[: power_of_two(stacked)])[:stacked][::-1]])
        if better_than is not None:
            greatest = self._greatest(nodes)
            first_difference = np.argmax(greatest != better_than, axis=1)
            nodes = nodes[greatest[np.arange(len(nodes)), first_difference] > better_than[first_difference]]
        # Dealt like cards, since neighbours are about as hard as each other.
        return [nodes[part::parts] for part in range(parts)]

    def _greatest(self, nodes: NDArray[np.uint32]) -> NDArray[np.bool_]:
        """Each node's assignment, with its free variables true."""
        false = np.unpackbits(nodes.astype("<u4").view(np.uint8), axis=-1, bitorder="little")
        return np.equal(false[..., 2 : 2 * self._variables + 2 : 2], 0)

    def _queue_rounds(self) -> None:
        # A recording would cost more to make than it saves: the device is busy while the host queues.
        launch = _rounds.search_round.over(groups=self._groups, group=self._threads)
        fixed = self._clauses, self._pool, self._scratch, self._tactics, self._goal is Goal.COUNT, self._batch
        for phase in range(self._phase, self._phase + self._rounds):
            launch(*fixed, phase % _rounds.PHASES)

    def advance(self, seconds: float) -> None:
        start = time.perf_counter()
        tally = self._meter.run_and_download(self._queue_rounds, self._pool.tally)
        took = time.perf_counter() - start
        self._phase = (int(tally[_rounds.STOPPED]) or self._phase + self._rounds) % _rounds.PHASES
        # Counters wrap on the device, but not within one spell.
        growth, self._seen = tally - self._seen, tally
        self._account(growth)
        if self._listed and not self._gather_cubes(int(growth[_rounds.SATISFIED_WITH :].sum())):
            self.overflowed = True
            return
        if tally[_rounds.MODEL]:
            node = self._children[self._phase % 2, 2 * int(~tally[_rounds.MODEL])]
            self.model, self.waiting = self._greatest(self._meter.download(node)), 0
        elif tally[_rounds.STOPPED]:
            self.overflowed = True
        else:
            fresh, stacked = tally[_rounds.CHILDREN + self._phase % 3], tally[_rounds.STACKED + self._phase % 2]
            self.waiting = int(fresh) + int(stacked)
            self._pace(seconds / took, int(growth[_rounds.NODES]))

    def _account(self, growth: NDArray[np.uint32]) -> None:
        self.nodes += int(growth[_rounds.NODES])
        closed = growth[_rounds.CLOSED_AT : _rounds.SATISFIED_WITH]
        self.share_closed += float(closed @ 0.5 ** np.arange(_rounds.DEPTHS))
        satisfied = growth[_rounds.SATISFIED_WITH :]
        self.count += sum(int(satisfied[free]) << int(free) for free in np.flatnonzero(satisfied))

    def _gather_cubes(self, count: int) -> bool:
        """Download the `count` new cubes. Returns False if they did not fit in the device's list."""
        listed, first = self._listed[0], 1 + sum(map(len, self.cubes))
        if first + count > len(listed):
            return False
        if count:
            self.cubes.append(self._meter.download(listed[: power_of_two(first + count)])[first : first + count].copy())
        return True

    def _pace(self, scale: float, nodes: int) -> None:
        """Choose the next spell, given that it may last `scale` times as long as the last, which saw `nodes`."""
        affordable = scale * max(nodes, self._groups * self._rounds)
        self._batch = max(1, min(self._width, 4 * self._batch, max(int(affordable), self._groups)))
        # Rounds after the end do nothing, but each costs a launch.
        useful = _MOST_ROUNDS if self.waiting > self._batch else 8
        self._rounds = max(1, min(int(affordable / self._batch), int(scale * self._rounds), 2 * self._rounds, useful))
