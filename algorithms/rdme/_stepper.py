"""Takes steps: keeps the count, follows the density, and replays recorded steps to spare the cost of launching."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import accel

from . import _general
from ._forms import Advance, Choice, Launches, choose
from ._lattice import Lattice

# The steps in a long and a short recording. Both are even, so that the slots end on the side where they began.
_RECORDED = (64, 2)
# Recording is worth its cost only when the model has stayed the same for so many steps.
_RECORD_AFTER = 128
# The density is measured again after a number of steps that doubles from the first of these to the second.
_CENSUS_SOONEST, _CENSUS_LATEST = 256, 8192


class Stepper:
    def __init__(self, lattice: Lattice) -> None:
        self._lattice, self._launches = lattice, Launches(lattice)
        self.forced: Choice | None = None
        self.choice: Choice | None = None
        self.steps = self._clock = 0
        self._census_at, self._census_interval = 0, _CENSUS_SOONEST
        self.forget_launches()

    def forget_launches(self) -> None:
        """Call this when the tables have changed."""
        self._advance: Advance | None = None
        self._recordings: dict[tuple[int, int], Any] = {}
        self._unchanged = 0

    def forget_density(self) -> None:
        self._census_at, self._census_interval = self.steps, _CENSUS_SOONEST

    def sweep(self, axis: int) -> None:
        self._lattice.plain()
        if axis == 2 and self._launches.halos:
            self._launches.halos.fill_slots()
        self._launches.sweep(axis, self._tick())
        self._lattice.stepped(by_heads=False)

    def react(self, summed: bool) -> None:
        self._lattice.plain()
        self._launches.react(self._tick(), summed)
        self._lattice.stepped(by_heads=False)
        self.steps += 1

    def advance(self, steps: int) -> None:
        while steps:
            if self.choice is None or self.steps >= self._census_at:
                self._take_census()
            part = min(steps, self._census_at - self.steps)
            self._run(part)
            steps -= part

    def _take_census(self) -> None:
        lattice = self._lattice
        # A device with just one form needs no count.
        choice = self.forced or choose(lattice, 0.0)
        if not self.forced and choice.form == "dilute":
            choice = choose(lattice, int(lattice.own_counts().sum()) / (lattice.members * lattice.share.own_sites))
        # Halos travel as heads on all ranks or on none. Little is lost, as the most crowded slab sets the pace.
        if not all(lattice.share.everyone(choice.form == "dilute")) and choice.form == "dilute":
            choice = choose(lattice, math.inf)
        if choice != self.choice:
            self.choice = choice
            self.forget_launches()
        self._census_at = self.steps + self._census_interval
        self._census_interval = min(2 * self._census_interval, _CENSUS_LATEST)

    def _tick(self, most: int = 2**30) -> int:
        """The present step, less the device's clock. The clock is set if that would be more than `most`."""
        if not 0 <= self.steps - self._clock <= most:
            self._launches.clock[...] = np.uint64(self.steps)
            self._clock = self.steps
        return self.steps - self._clock

    def _run(self, steps: int) -> None:
        assert self.choice is not None
        lattice, by_heads = self._lattice, self.choice.form == "dilute"
        advance = self._advance = self._advance or self._launches.of(self.choice)
        lattice.heads() if by_heads else lattice.plain()
        lattice.stepped(by_heads)
        self._unchanged += steps
        pays = self.choice.form != "general" or lattice.backend.device.supports("gpu")
        # Messages cannot be recorded.
        if self._unchanged >= _RECORD_AFTER and pays and not self._launches.halos:
            for length in _RECORDED:
                times, steps = divmod(steps, length)
                if times:
                    self._tick(most=0)
                    self._recording(advance, length).replay(times)
                    self.steps = self._clock = self.steps + times * length
        if steps:
            advance(self._tick(), steps)
            self.steps += steps

    def _recording(self, advance: Advance, length: int) -> Any:
        def block() -> None:
            advance(0, length)
            _general.advance_clock.over(1)(self._launches.clock, length)

        key = length, self._lattice.side
        if key not in self._recordings:
            self._recordings[key] = accel.record(block)
        return self._recordings[key]
