"""The order of a step, and the queueing of many."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import accel
from accel import Array, primitives, xp

from .._memory import require_room
from . import _division, _mechanics, _substances
from ._cells import Requests, named
from ._division import Growth
from ._population import Population
from ._settings import Medium, Response
from ._substances import Diffusion, Substance

# The steps after which a recording repays its making. On a CPU launches are cheap, and XLA compiles it all again.
_UNRECORDED_ON_GPU, _UNRECORDED_ON_CPU = 2, 200
_GROUP = 256


class Volume(NamedTuple):
    medium: Medium
    rule: Diffusion
    substance: Substance
    scratch: Array


class UserKernel(NamedTuple):
    kernel: Any
    arguments: tuple[Any, ...]
    divides: bool


class Stepper:
    """Whoever changes the rules or the columns must call `forget`."""

    def __init__(self, population: Population, law: Any) -> None:
        self.population, self.law, self.steps = population, law, 0
        self.volumes: dict[str, Volume] = {}
        self.secretions: list[Response] = []
        self.climbs: list[Response] = []
        self.growth: list[Growth] = []
        self.kernels: list[UserKernel] = []
        self.may_be_outside = True
        self._walls = population.settings.walls
        self._bad = xp.full(1, _mechanics.ALL_WELL, dtype=xp.int32, device=population.backend)
        self._recording: Any = None
        self._changed_at = 0
        self._flags = self._ranks = population.zeros(0, xp.int32)

    def forget(self) -> None:
        self._recording, self._changed_at = None, self.steps

    def add_volume(self, name: str, medium: Medium) -> None:
        population, settings, shape = self.population, self.population.settings, (medium.resolution,) * 3
        rule = medium.rule(settings)
        size = medium.resolution**3 * np.dtype(settings.dtype).itemsize
        require_room(population.backend, f"A substance of {medium.resolution}^3 voxels", [size] * 3)
        values, added, scratch = (population.zeros(shape, settings.dtype) for _ in range(3))
        substance = Substance(values, added, settings.lo, medium.spacing(settings))
        self.volumes[name] = Volume(medium, rule, substance, scratch)

    @property
    def _divides(self) -> bool:
        return bool(self.growth) or any(each.divides for each in self.kernels)

    def _can_replay(self) -> bool:
        """With division, the host must learn the new size in every step."""
        return not self._divides

    def advance(self, steps: int) -> None:
        if steps and self.may_be_outside:
            self._confine()
            self.may_be_outside = False
        patience = _UNRECORDED_ON_GPU if self.population.backend.device.supports("gpu") else _UNRECORDED_ON_CPU
        if not self._can_replay() or self.steps + steps - self._changed_at <= patience:
            for _ in range(steps):
                self._step()
                self.steps += 1
            return
        if self._recording is None:
            self._recording = accel.record(self._step)
        self._recording.replay(steps)
        self.steps += steps

    def outcome(self) -> int:
        """Wait, and give ALL_WELL, GRID_FAULT or the id of a cell that went wrong since the last call."""
        if (found := int(self._bad.to_numpy()[0])) != _mechanics.ALL_WELL:
            self._bad[...] = _mechanics.ALL_WELL
        return found

    def _step(self) -> None:
        population = self.population
        if population.total:
            self._behave()
            self._move(population.settings.radius)
        self._diffuse()
        _mechanics.tick.over(1)(population.clock, population.sorter.neighbours._boxes.whole, self._bad)

    def _diffuse(self) -> None:
        for _, rule, substance, scratch in self.volumes.values():
            _substances.absorb.over(scratch.shape)(substance, scratch)
            _substances.diffuse.over(scratch.shape)(scratch, rule, substance._values)

    def _named_substances(self) -> Any:
        return named({name: volume.substance for name, volume in self.volumes.items()})

    def _behave(self) -> None:
        population, rows = self.population, self.population.capacity
        requests = self._requests() if self._divides else None
        cells = population.record()
        for name, kind, quantity in self.secretions:
            _substances.secrete.over(rows)(cells, self.volumes[name].substance, kind, quantity)
        if self.climbs:
            rules = tuple((self.volumes[name].substance, kind, speed) for name, kind, speed in self.climbs)
            _substances.climb.over(rows)(cells, rules)
        for purpose, (kernel, arguments, divides) in enumerate(self.kernels):
            own = population.record(
                substances=self._named_substances(), requests=requests if divides else None, purpose=purpose
            )
            kernel.over(rows)(own, *arguments)
        for rule in self.growth:
            _division.grow_or_divide.over(rows)(population.record(requests=requests), rule)
        if requests:
            self._divide(requests)
        if self.climbs or self.kernels or self.growth:
            self._confine()

    def _requests(self) -> Requests:
        population = self.population
        if len(self._flags) != population.capacity:
            self._flags, self._ranks = (population.zeros(population.capacity + more, xp.int32) for more in (0, 1))
        # The sorted spheres are idle until the grid is built.
        return Requests(self._flags, population.sorter.neighbours._points, by_id=population.comm is None)

    def _divide(self, requests: Requests) -> None:
        population = self.population
        primitives.exclusive_scan(requests.flags, out=self._ranks)
        if daughters := int(self._ranks[-1, ...]):
            population.reserve(population.size + daughters)
            _division.split.over(len(requests.flags))(population.record(), requests, self._ranks)
            requests.flags[...] = 0
            population.size += daughters
        self._number(daughters)

    def _number(self, daughters: int) -> None:
        self.population.total += daughters

    def _confine(self) -> None:
        population = self.population
        if population.settings.bounds != "open":
            _mechanics.confine.over(population.capacity)(population.spheres, population.size, self._walls)

    def _move(self, radius: tuple[float, float]) -> None:
        population = self.population
        population.sort(radius)
        substances = None if self.law is _mechanics.sphere_force else self._named_substances()
        group = min(_GROUP, population.backend.device.max_group_size)
        _mechanics.move.over(groups=-(-population.capacity // group), group=group)(
            population.record(in_box_order=True, substances=substances),
            population.sorter.neighbours,
            self.law,
            population.settings.max_displacement,
            self._walls,
            population.record(),
            self._bad,
        )
