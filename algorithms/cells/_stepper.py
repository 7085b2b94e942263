"""The order of a step, and the queueing of many."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

import accel
from accel import Array, xp

from .._memory import require_room
from . import _death, _division, _mechanics, _substances
from ._cells import Cells, Requests, named
from ._death import Death
from ._division import EVERY_TYPE, Growth
from ._population import Population
from ._settings import Medium, Response
from ._substances import Diffusion, Substance
from ._turnover import Turnover

# Steps are recorded only in a run of more than so many with the same rules. On a CPU a recording pays later: launches
# are cheap there, and the backend may have to compile the whole recording.
_UNRECORDED_ON_GPU, _UNRECORDED_ON_CPU = 2, 200
# The steps that are replayed between two looks for a crowd. Those queued after one has formed do nothing.
_UNWATCHED_STEPS = 64
_GROUP = 256
# The most substances that share a launch, since each adds to the kernel's parameters.
_MOST_IN_A_LAUNCH = 4
T = TypeVar("T")


class Volume(NamedTuple):
    medium: Medium
    rule: Diffusion
    substance: Substance
    scratch: Array


class UserKernel(NamedTuple):
    kernel: Any
    arguments: tuple[Any, ...]
    divides: bool


def _batched(items: Iterable[T], go_together: Callable[[T, T], bool]) -> list[list[T]]:
    """Group consecutive items that can share a launch."""
    batches: list[list[T]] = []
    for item in items:
        if batches and len(batches[-1]) < _MOST_IN_A_LAUNCH and all(go_together(item, each) for each in batches[-1]):
            batches[-1].append(item)
        else:
            batches.append([item])
    return batches


class Stepper:
    """Queues the steps. After a change to the rules or the set of columns, call `forget` to drop the recordings."""

    def __init__(self, population: Population, law: Any) -> None:
        self.population, self.law, self.steps = population, law, 0
        self.turnover = Turnover(population)
        self.volumes: dict[str, Volume] = {}
        self.secretions: list[Response] = []
        self.climbs: list[Response] = []
        self.uptakes: list[Response] = []
        self.deaths: list[Death] = []
        self.growth: list[Growth] = []
        self.kernels: list[UserKernel] = []
        self.may_be_outside = True
        self._walls = population.settings.walls
        self._bad = xp.full(1, _mechanics.ALL_WELL, dtype=xp.int32, device=population.backend)
        self._recordings: dict[str, Any] = {}
        self._changed_at, self._is_crowded = 0, False
        # For each substance that is taken up: how much of each voxel the cells clear in this step.
        self._cleared: dict[str, Array] = {}

    def forget(self) -> None:
        self._recordings, self._changed_at = {}, self.steps

    def add_volume(self, name: str, medium: Medium) -> None:
        population, settings, shape = self.population, self.population.settings, (medium.resolution,) * 3
        rule = medium.rule(settings)
        size = medium.resolution**3 * np.dtype(settings.dtype).itemsize
        require_room(population.backend, f"A substance of {medium.resolution}^3 voxels", [size] * 3)
        values, added, scratch = (population.zeros(shape, settings.dtype) for _ in range(3))
        substance = Substance(values, added, settings.lo, medium.spacing(settings))
        self.volumes[name] = Volume(medium, rule, substance, scratch)

    def add_uptake(self, rule: Response) -> None:
        if rule.substance not in self._cleared:
            values = self.volumes[rule.substance].scratch
            require_room(self.population.backend, "A substance with uptake", [values.size * values.dtype.itemsize] * 4)
            self._cleared[rule.substance] = xp.zeros_like(values)
        self.uptakes.append(rule)

    @property
    def _changes_size(self) -> bool:
        removes = any(each.becomes is None for each in self.deaths)
        return removes or bool(self.growth) or any(each.divides for each in self.kernels)

    def _can_replay(self) -> bool:
        """With division or removal, the host must learn the new size in every step."""
        return not self._changes_size

    def advance(self, steps: int) -> None:
        if self.kernels or self.law is not _mechanics.sphere_force:
            # A recording would keep the values that a user's code read from its globals.
            self.forget()
        if steps and self.may_be_outside:
            self._confine()
            self.may_be_outside = False
        patience = _UNRECORDED_ON_GPU if self.population.backend.device.supports("gpu") else _UNRECORDED_ON_CPU
        end = self.steps + steps
        if not self._can_replay() or end - self._changed_at <= patience:
            while self.steps < end:
                self._step()
                self.steps += 1
        elif not self.population.may_crowd:
            self._replay(self._step, steps)
            self.steps = end
        else:
            self._replay_with_crowds(end)

    def _replay(self, part: Callable[[], None], times: int = 1) -> None:
        if part.__name__ not in self._recordings:
            self._recordings[part.__name__] = accel.record(part)
        self._recordings[part.__name__].replay(times)

    def _replay_with_crowds(self, end: int) -> None:
        """With mechanics alone, a step that meets a crowd changes nothing, so the host need not watch each one."""
        only_moves = not (self.volumes or self.kernels or self.deaths)
        while self.steps < end:
            if only_moves and not self._is_crowded:
                goal = min(end, self.steps + _UNWATCHED_STEPS)
                self._replay(self._step_unless_crowded, goal - self.steps)
                self.steps = int(self.population.clock.to_numpy()[0])
                self._is_crowded = self.steps < goal
            else:
                self._replay(self._begin_step)
                self._move_with_crowds(lambda: self._replay(self._move))
                self._replay(self._end_step)
                self.steps += 1

    def outcome(self) -> int:
        """Wait, and give ALL_WELL, GRID_FAULT or the id of a cell that went wrong since the last call."""
        if (found := int(self._bad.to_numpy()[0])) != _mechanics.ALL_WELL:
            self._bad[...] = _mechanics.ALL_WELL
        return found

    def _step(self) -> None:
        population = self.population
        if population.total:
            self._behave()
        # The last cell may just have been removed.
        if population.total:
            self._interact(population.settings.radius)
        self._end_step()

    def _begin_step(self) -> None:
        self._behave()
        self.population.count(self.population.settings.radius)

    def _step_unless_crowded(self) -> None:
        self._begin_step()
        self._move()
        _mechanics.tick.over(1)(self._timekeeper(), self.population.sorter.crowd)

    def _timekeeper(self) -> _mechanics.Timekeeper:
        return _mechanics.Timekeeper(self.population.clock, self.population.sorter.neighbours._boxes.whole, self._bad)

    def _end_step(self) -> None:
        """Diffusion, and the clock's tick. Substances share launches, since launching dominates in a small model."""
        timekeeper = self._timekeeper()
        for name, cleared in self._cleared.items():
            _substances.deplete.over(cleared.shape)(cleared, self.volumes[name].substance._values)
        batches = _batched(self.volumes.values(), lambda one, other: one.scratch.shape == other.scratch.shape)
        for batch in batches:
            volumes, shape = tuple((each.substance, each.rule, each.scratch) for each in batch), batch[0].scratch.shape
            _substances.absorb.over(shape)(volumes, timekeeper if batch is batches[0] else None)
            _substances.diffuse.over(shape)(volumes)
        if not batches:
            _mechanics.tick.over(1)(timekeeper, None)

    def _named_substances(self) -> Any:
        return named({name: volume.substance for name, volume in self.volumes.items()})

    def _behave(self) -> None:
        population, rows = self.population, self.population.capacity
        requests = self.turnover.requests() if self._changes_size else None
        cells = population.record()
        for name, kind, rate in self.uptakes:
            substance = self.volumes[name].substance
            share = min(rate * population.settings.dt / substance._spacing**3, _substances.MOST)
            _substances.take_up.over(rows)(cells, substance, kind, share, self._cleared[name])
        is_last = not (self.kernels or self.deaths or self.growth)
        self._respond(cells, confines=is_last and population.settings.bounds != "open")
        for purpose, (kernel, arguments, divides) in enumerate(self.kernels):
            own = population.record(
                substances=self._named_substances(), requests=requests if divides else None, purpose=purpose
            )
            kernel.over(rows)(own, *arguments)
        for place, death in enumerate(self.deaths):
            self._apply_death(place, death, requests)
        for rule in self.growth:
            _division.grow_or_divide.over(rows)(population.record(requests=requests), rule)
        if requests:
            self.turnover.grant(requests)
        if (self.climbs and not is_last) or self.kernels or self.growth:
            self._confine()

    def _respond(self, cells: Cells, confines: bool) -> None:
        """Queue secretion and chemotaxis. The last batch of secretions shares a launch with the chemotaxis."""

        def rules(responses: Iterable[Response]) -> tuple[Any, ...]:
            return tuple((self.volumes[name].substance, kind, amount) for name, kind, amount in responses)

        *earlier, last = _batched(self.secretions, lambda one, other: one.substance != other.substance) or [[]]
        launch = _substances.respond.over(self.population.capacity)
        for batch in earlier:
            launch(cells, rules(batch), (), None)
        # A written array may not appear twice in a launch, so the substances to climb go without `_added`.
        climbs = tuple((dataclasses.replace(each, _added=None), *rest) for each, *rest in rules(self.climbs))
        if last or climbs:
            launch(cells, rules(last), climbs, self._walls if confines and climbs else None)

    def _apply_death(self, place: int, rule: Death, requests: Requests | None) -> None:
        population = self.population
        _death.die.over(population.capacity)(
            population.record(requests=requests),
            place,
            EVERY_TYPE if rule.type is None else rule.type,
            rule.chance(population.settings.dt),
            None if rule.substance is None else self.volumes[rule.substance].substance,
            rule.below or 0.0,
            rule.becomes is None,
            rule.becomes or 0,
        )

    def _confine(self) -> None:
        population = self.population
        if population.settings.bounds != "open":
            _mechanics.confine.over(population.capacity)(population.spheres, population.size, self._walls)

    def _interact(self, radius: tuple[float, float]) -> None:
        self.population.count(radius)
        self._move_with_crowds(self._move) if self.population.may_crowd else self._move()

    def _move_with_crowds(self, move: Callable[[], None]) -> None:
        """The usual move is queued before the host waits to hear of a crowd, so that the device is not left idle."""
        crowd = self.population.sorter.crowd.download()
        move()
        if fullest := int(crowd.result()[0]):
            self._move(fullest)
        self._is_crowded = fullest > 0

    def _move(self, fullest: int = 0) -> None:
        population, sorter, forces = self.population, self.population.sorter, None
        substances = None if self.law is _mechanics.sphere_force else self._named_substances()
        old = population.record(in_box_order=True, substances=substances), sorter.neighbours, self.law
        population.place(fullest)
        if fullest:
            forces = population.zeros((population.capacity, 3), population.settings.dtype)
            for threads, part in sorter.parts_of_sum(population.size, fullest):
                _mechanics.add_forces.over(threads)(*old, part, forces)
        group = min(_GROUP, population.backend.device.max_group_size)
        _mechanics.move.over(groups=-(-population.capacity // group), group=group)(
            *old,
            sorter.crowd,
            forces,
            population.settings.max_displacement,
            self._walls,
            population.record(),
            self._bad,
        )
