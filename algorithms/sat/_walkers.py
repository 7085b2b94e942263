"""probSAT, with a walker for each thread. It finds models, and never proves that there is none."""

from __future__ import annotations

import sys
import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array, float32, int32, xp

from .._devices import is_lockstep, is_wide, items_a_thread, power_of_two
from .._memory import require_room
from ._engine import Engine, Goal, Meter
from ._formula import Formula

_MOST_BREAKS = 31
_BASES = {4: 2.85, 5: 3.7, 6: 5.1, 7: 5.4}
_MOST_BYTES = 1 << 28

# The columns of `Walks.clauses`. While one literal is true, the XOR of the true variables names it.
_TRUE, _XOR, _PLACE, _FALSE_LIST = range(4)


class Graph(NamedTuple):
    """The literals of each clause, and the clauses of each literal."""

    codes: Array
    starts: Array
    occurrences: Array
    occurrence_starts: Array


class Walks(NamedTuple):
    """Each array has a row for each walker."""

    # 1 where a variable is false, so that this is the low bit of the true literal's code.
    signs: Array
    # How many clauses a flip of each variable would make false.
    breaks: Array
    clauses: Array
    false_count: Array


@accel.kernel
def start_walks(graph: Graph, total: int, walks: Walks) -> None:
    walker, clause = accel.global_id()
    if clause < total:
        true, xor = 0, int32(0)
        for at in range(graph.starts[clause], graph.starts[clause + 1]):
            code = graph.codes[at]
            if walks.signs[walker, code >> 1] == code & 1:
                true, xor = true + 1, xor ^ code >> 1
        walks.clauses[walker, clause, _TRUE], walks.clauses[walker, clause, _XOR] = true, xor
        if true == 1:
            accel.atomic_add(walks.breaks, (walker, xor), 1)
        elif true == 0:
            place = accel.atomic_add(walks.false_count, walker, 1)
            walks.clauses[walker, clause, _PLACE], walks.clauses[walker, place, _FALSE_LIST] = place, clause


@accel.function
def _choose(graph: Graph, clause: int, breaks: Array, chances: Array, draw: Any) -> Any:
    at, end = graph.starts[clause], graph.starts[clause + 1]
    total = float32(0)
    for other in range(at, end):
        total += chances[min(breaks[graph.codes[other] >> 1], _MOST_BREAKS)]
    left = draw * total
    while at < end - 1 and (left := left - chances[min(breaks[graph.codes[at] >> 1], _MOST_BREAKS)]) > 0:
        at += 1
    return graph.codes[at]


@accel.function
def _make_true(graph: Graph, code: int, breaks: Array, clauses: Array, false_count: int) -> Any:
    variable = code >> 1
    for gained in (1, 0):
        literal = code if gained else code ^ 1
        for at in range(graph.occurrence_starts[literal], graph.occurrence_starts[literal + 1]):
            clause = graph.occurrences[at]
            true, xor = accel.load(clauses, (clause, _TRUE), 2)
            accel.store(clauses, (clause, _TRUE), (true + 1 if gained else true - 1, xor ^ variable))
            if gained and true == 0:
                false_count -= 1
                place, last = clauses[clause, _PLACE], clauses[false_count, _FALSE_LIST]
                clauses[place, _FALSE_LIST], clauses[last, _PLACE] = last, place
                breaks[variable] += 1
            elif gained and true == 1:
                breaks[xor] -= 1
            elif not gained and true == 1:
                clauses[false_count, _FALSE_LIST], clauses[clause, _PLACE] = clause, false_count
                false_count += 1
                breaks[variable] -= 1
            elif not gained and true == 2:
                breaks[xor ^ variable] += 1
    return false_count


@accel.kernel
def walk(graph: Graph, chances: Array, walks: Walks, flips: int, seed: int, spell: int) -> None:
    walker = accel.global_id(0)
    breaks, clauses, false_count = walks.breaks[walker], walks.clauses[walker], walks.false_count[walker]
    stream = accel.random.stream(seed, walker, spell)
    while flips > 0 and false_count > 0:
        clause = clauses[int32(accel.multiply_high(stream.bits(), accel.uint32(false_count))), _FALSE_LIST]
        code = _choose(graph, clause, breaks, chances, stream.uniform(float32))
        walks.signs[walker, code >> 1] = code & 1
        false_count = _make_true(graph, code, breaks, clauses, false_count)
        flips -= 1
    walks.false_count[walker] = false_count


def _chances(length: int) -> NDArray[np.float32]:
    breaks = np.arange(_MOST_BREAKS + 1.0)
    return np.asarray((0.9 + breaks) ** -2.06 if length <= 3 else _BASES[min(length, 7)] ** -breaks, np.float32)


class Walkers(Engine):
    name = "walk"

    def __init__(self, formula: Formula, meter: Meter, seed: int) -> None:
        super().__init__(formula, Goal.ANY, meter)
        backend, device = meter.backend, meter.backend.device
        variables, clauses = power_of_two(max(formula.variables + 1, 256)), power_of_two(max(len(formula), 256))
        each = 5 * variables + 16 * clauses
        usual = 32 * device.compute_units if is_wide(device) else 64 if is_lockstep(device) else device.compute_units
        walkers = max(1, min(usual, min(_MOST_BYTES, device.memory // 8) // each))
        require_room(backend, "Local search", [5 * variables * walkers, 16 * clauses * walkers])

        codes = formula._codes.view(np.int32)
        owners = np.repeat(np.arange(len(formula), dtype=np.int64), np.diff(formula._starts))
        occurrences = np.sort(codes.astype(np.int64) << 32 | owners).astype(np.int32)
        starts = np.append(0, np.cumsum(np.bincount(codes, minlength=2 * formula.variables + 2))).astype(np.int32)
        chances = _chances(round(len(codes) / len(formula)))
        *graph, self._chances = meter.upload(codes, formula._starts, occurrences, starts, chances)
        self._graph = Graph(*graph)
        with meter.timing("transfer"):
            signs = accel.asarray(
                np.random.default_rng(seed).integers(0, 2, (walkers, variables), "u1"), backend=backend
            )
        with meter.timing("device"):
            shapes = (walkers, variables), (walkers, clauses, 4), (walkers,)
            self._walks = Walks(signs, *(xp.zeros(shape, dtype=int32, device=backend) for shape in shapes))
            start_walks.over((walkers, clauses))(self._graph, len(formula), self._walks)
        # Walkers branch apart at once, so they are spread as thinly as the device allows.
        self._launch = walk.over(walkers, group=32 if is_wide(device) or is_lockstep(device) else 1)
        # `advance` keeps launches short by timing them, but a driver may also limit loop trips. A flip goes twice
        # through a clause, and once through the clauses of a variable.
        self._most_flips = sys.maxsize
        if device.max_loop_trips:
            self._most_flips = items_a_thread(device, 2 * formula._longest + 2 * int(np.diff(starts).max()) + 5)
        self._flips, self._seed, self._spell = min(8, self._most_flips), seed, 0

    def advance(self, seconds: float) -> None:
        start = time.perf_counter()
        arguments = self._graph, self._chances, self._walks, self._flips, self._seed, self._spell
        false_counts = self._meter.run_and_download(lambda: self._launch(*arguments), self._walks.false_count)
        if not false_counts.all():
            signs = self._meter.download(self._walks.signs[int(false_counts.argmin())])
            self.model = signs[1 : self._variables + 1] == 0
        self._spell += 1
        affordable = int(self._flips * min(8, seconds / (time.perf_counter() - start)))
        self._flips = max(1, min(affordable, self._most_flips))
