"""Tries every assignment, 32 in a word.

A counter runs through the assignments. Variable 1 is its highest bit and a set bit means false, so the lowest value
that satisfies the formula is the first model. Five bits choose the place in a word, and the next 26 the word of a page.
"""

from __future__ import annotations

import itertools
import time

import numpy as np
from numpy.typing import NDArray

import accel
from accel import Array, uint32, uint64, xp

from .._devices import fitted_group, is_lockstep, is_wide, items_a_launch, power_of_two
from ._engine import CompleteEngine, Goal, Meter
from ._formula import Formula

_WORD_BITS, _PAGE_BITS = 5, 31
_SET_IN_WORD = tuple(map(np.uint32, (0xAAAAAAAA, 0xCCCCCCCC, 0xF0F0F0F0, 0xFF00FF00, 0xFFFF0000)))
_ALL = 0xFFFFFFFF
_GROUP, _CLAUSES_A_TRIP = 256, 16
_OPERATIONS_A_CLAUSE = 4


@accel.kernel
def make_masks(codes: Array, starts: Array, total: int, variables: int, page: uint64, masks: Array) -> None:
    """A clause holds in a whole word unless `index & care == falsifying`. Then it holds where `true_in_word` is set."""
    clause = accel.global_id(0)
    care, falsifying, true_in_word = uint32(0), uint32(0), uint32(0 if clause < total else _ALL)
    if clause < total:
        for at in range(starts[clause], starts[clause + 1]):
            bit, negated = variables - accel.int32(codes[at] >> 1), codes[at] & 1
            if bit < _WORD_BITS:
                true_in_word |= _SET_IN_WORD[bit] if negated else ~_SET_IN_WORD[bit]
            elif bit < _PAGE_BITS:
                care |= uint32(1) << bit - _WORD_BITS
                falsifying |= (1 - negated) << bit - _WORD_BITS
            elif (page >> bit - _PAGE_BITS & 1 if bit < _PAGE_BITS + 64 else 0) == negated:
                true_in_word = uint32(_ALL)
    accel.store(masks, (clause, 0), (care, falsifying, true_in_word, uint32(0)))


@accel.kernel
def try_words(masks: Array, total: int, start: uint32, words: int, valid: uint32, tally: Array) -> None:
    """Adds the models to `tally[0]`, and keeps the complement of the first one's place in `tally[1]`."""
    thread, threads, index = accel.local_id(0), accel.group_size(0), start + uint32(accel.global_id(0))
    tile, last_alive = accel.shared((threads, 4), uint32), accel.shared(1, accel.int32)
    models = valid if accel.global_id(0) < words else uint32(0)
    if thread == 0:
        last_alive[0] = 0
    done, alive = 0, True
    while alive and done < total:
        accel.store(tile, (thread, 0), accel.load(masks, (done + thread, 0), 4))
        accel.barrier()
        for first in range(0, min(threads, total - done), _CLAUSES_A_TRIP):
            if models == 0:
                break
            for offset in accel.unroll(range(_CLAUSES_A_TRIP)):
                care, falsifying, true_in_word, _ = accel.load(tile, (first + offset, 0), 4)
                models &= true_in_word if index & care == falsifying else _ALL
        done += threads
        if models != 0:
            accel.atomic_store(last_alive, 0, done)
        accel.barrier()
        alive = last_alive[0] == done
    if models != 0:
        accel.atomic_add(tally, 0, accel.popcount(models))
        accel.atomic_max(tally, 1, ~(index << _WORD_BITS | accel.trailing_zeros(models)))


def quick_work(device: accel.protocol.Device) -> int:
    """How many clauses the device tries on a word in a few milliseconds."""
    if is_wide(device):
        return min(device.compute_units, 128) << 25
    return 1 << (22 if is_lockstep(device) else 25)


class Enumeration(CompleteEngine):
    """A parcel is the first word and the one after the last."""

    name = "enumerate"

    def __init__(self, formula: Formula, goal: Goal, meter: Meter) -> None:
        super().__init__(formula, goal, meter)
        self._total = len(formula)
        *self._clauses, self._tally = meter.upload(formula._codes, formula._starts, np.zeros(2, np.uint32))
        rows = power_of_two(max(self._total, 1024))
        self._masks, self._page = xp.empty((rows, 4), dtype=uint32, device=meter.backend), -1
        self._words = 1 << max(formula.variables - _WORD_BITS, 0)
        self._batch = power_of_two(max(quick_work(meter.backend.device) // self._total, _GROUP))
        # Words that die at once can be followed by words that meet every clause, so the batch cannot grow at will.
        most = items_a_launch(meter.backend.device, _OPERATIONS_A_CLAUSE * self._total)
        self._largest_batch = min(128 * self._batch, 1 << _PAGE_BITS - _WORD_BITS, max(most, 1024))
        self._group = fitted_group(meter.backend.device, _GROUP)
        self.waiting = 0

    def restart(self, parcel: tuple[int, int] | None = None) -> None:
        self._next, self._end = parcel or (0, self._words)
        self.waiting = -((self._next - self._end) // self._batch)
        if self.model is not None:
            self.model, self._tally[1] = None, 0

    def split(self, parts: int, better_than: NDArray[np.bool_] | None) -> list[tuple[int, int]]:
        # A page's number has 64 bits. No run gets further, so whatever lies beyond is left in the last parcel.
        end = self._end
        if better_than is not None:
            counter = int("".join(np.where(better_than, "0", "1")), 2)
            end = max(self._next, min(end, counter >> _WORD_BITS))
        span = min(end - self._next, 1 << 64)
        return list(itertools.pairwise([*(self._next + span * part // parts for part in range(parts)), end]))

    def advance(self, seconds: float) -> None:
        start, page_words = time.perf_counter(), 1 << _PAGE_BITS - _WORD_BITS
        page, first = divmod(self._next, page_words)
        words = min(self._batch, self._end - self._next, page_words - first)
        valid = (1 << (1 << min(self._variables, _WORD_BITS))) - 1

        def queue() -> None:
            if page != self._page:
                make_masks.over(len(self._masks))(*self._clauses, self._total, self._variables, page, self._masks)
                self._page = page
            launch = try_words.over(max(power_of_two(words), 1024), group=self._group)
            launch(self._masks, self._total, first, words, valid, self._tally)

        models, earliest = self._meter.run_and_download(queue, self._tally)[:2].tolist()
        # The device's count wraps, but not within one page.
        self.count += (models - self.count) % 2**32
        self.share_closed += words / self._words
        scale = seconds / (time.perf_counter() - start)
        if scale > 2 or scale < 0.5:
            self._batch = min(self._batch * 2, self._largest_batch) if scale > 1 else max(self._batch // 2, 1024)
        self.restart((self._next + words, self._end))
        if earliest and self._goal is not Goal.COUNT:
            counter = format(page << _PAGE_BITS | earliest ^ _ALL, f"0{self._variables}b")
            self.model, self.waiting = np.frombuffer(counter.encode(), np.uint8) == ord("0"), 0
