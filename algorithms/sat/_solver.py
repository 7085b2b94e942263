"""Chooses the engines, shares the time among them, and checks what they find."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import numbers
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import accel

from .._checks import choice
from .._ranks import choose_backend, on_first
from . import _cadical
from ._cadical import Cadical
from ._engine import CompleteEngine, Engine, Goal, Meter
from ._enumeration import Enumeration, quick_work
from ._formula import Formula
from ._question import Question
from ._search import Search
from ._team import Reason, Report, Team
from ._walkers import Walkers

ENGINES = ("auto", "search", "enumerate", "walk")
# Long enough that waiting for the device costs nothing, and short enough for time limits and Ctrl-C.
_SPELL_SECONDS = 0.05
_WALK_ALONE_SECONDS = 10.0
_MOST_TO_ENUMERATE = 40
# With more literals than this, the search's first spell may be long, so CaDiCaL starts at once.
_LARGE = 1 << 14

Status = Literal["SAT", "UNSAT", "UNKNOWN"]


@dataclass(frozen=True)
class Outcome:
    status: Status
    model: list[int] | None = None
    count: int | Fraction | None = None
    reason: Reason | None = None
    # If the models were listed: arrays of the search's satisfied nodes.
    cubes: tuple[NDArray[np.uint32], ...] = ()


def _suits_enumeration(formula: Formula, goal: Goal, device: accel.protocol.Device) -> bool:
    if formula.variables > _MOST_TO_ENUMERATE:
        return False
    words = 2.0 ** (formula.variables - 5)
    if words * len(formula) <= quick_work(device):
        return True
    lengths = np.diff(formula._starts)
    # Were the clauses independent, so many would be tried on a word, and the models would be so many.
    falsified = float(np.mean(0.5**lengths))
    work = words * min(len(formula), 4 / falsified)
    models = 2.0**formula.variables * (1 - falsified) ** len(formula)
    # Looking ahead learns little from long clauses, and counts a few models at a time.
    return falsified < 2**-8.5 or (goal is Goal.COUNT and 16 * models * len(formula._codes) > work)


class Solver:
    """Holds the settings and the limits of one or more runs, and adds up what they cost.

    `watch` is told the share of the search space that is closed, and interrupts the run by returning true. With
    `device_only`, CaDiCaL is left out.
    """

    def __init__(
        self,
        backend: Any = None,
        engine: str = "auto",
        timeout: float | None = None,
        work_items: int | None = None,
        capacity: int | None = None,
        watch: Callable[[float], bool] = lambda share: False,
        comm: Any = None,
        device_only: bool = False,
    ) -> None:
        engine = choice(engine, "the engine", ENGINES)
        if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) >= 0):
            raise accel.InputError(f"the timeout must be a number of seconds, and not {timeout!r}")
        self.meter, self._team = Meter(choose_backend(backend, comm)), Team(comm)
        self._choice, self._work_items, self._capacity, self._watch = engine, work_items, capacity, watch
        self._deadline = math.inf if timeout is None else time.perf_counter() + timeout
        self.is_told_its_engine = engine != "auto"
        self._asks_cadical = not (device_only or self.is_told_its_engine or self._team.rank)
        self.nodes = 0
        # The one that gave the last answer, if any was needed.
        self.engine: str | None = None

    def prepare(self, formula: Formula, goal: Goal, question: Question | None = None) -> None:
        """Refuse what cannot be done. All ranks must ask."""
        if self._choice == "walk" and goal is not Goal.ANY:
            raise accel.InputError("local search can neither count nor find the first model; choose another engine")
        self._team.require_same(formula, question)

    def reason_to_stop(self) -> Reason | None:
        """For long work on the host. All ranks must ask."""
        if self._watch(0):
            return "interrupted"
        return "time limit" if any(self._team.meet(time.perf_counter() >= self._deadline)) else None

    def run(self, formula: Formula, goal: Goal, listing: bool = False) -> Outcome:
        """A count is that of all models. With `listing` they are also given, as cubes, unless the pool is too small."""
        self.prepare(formula, goal)
        if formula._has_empty_clause:
            return Outcome("UNSAT", count=0)
        if not len(core := formula._core.formula):
            return _answer(formula, goal, np.zeros(0, np.bool_), 1)
        with contextlib.closing(Cadical(core, goal)) as cadical:
            engine = self._start(core, goal, listing)
            if isinstance(engine, Search) and len(core._codes) > _LARGE:
                self._start_cadical(cadical)
            outcome = self._work(formula, goal, engine, cadical)
        if listing and outcome.count and isinstance(engine, Search):
            cubes = itertools.chain.from_iterable(self._team.meet(engine.cubes))
            return dataclasses.replace(outcome, cubes=tuple(cubes))
        return outcome

    def _start_cadical(self, cadical: Cadical) -> None:
        if self._asks_cadical and _cadical.is_installed():
            cadical.start()

    def _start(self, formula: Formula, goal: Goal, listing: bool) -> Engine:
        if self._choice == "walk":
            return Walkers(formula, self.meter, self._team.rank)
        enumerates = self._choice == "enumerate" or (
            self._choice == "auto"
            and on_first(self._team.comm, lambda: _suits_enumeration(formula, goal, self.meter.backend.device))
        )
        engine: CompleteEngine
        if enumerates and not listing:
            engine = Enumeration(formula, goal, self.meter)
        else:
            engine = Search(formula, goal, self.meter, self._work_items, self._capacity, listing)
        if self._team.rank == 0:
            engine.restart()
        return engine

    def _spell(self, engine: Engine, seconds: float) -> float:
        start = time.perf_counter()
        engine.advance(min(seconds, _SPELL_SECONDS, self._deadline - start))
        return time.perf_counter() - start

    def _spells(self, main: Engine, walked: Formula | None) -> Iterator[Engine]:
        """Gives each engine that has just worked. First spells are not charged, since they may be all compilation."""
        self._spell(main, _SPELL_SECONDS)
        yield main
        # A search that ends within its first spells never pays for the walkers' start.
        walkers, worked, owed = None, 0.0, -_SPELL_SECONDS
        while not (isinstance(main, Walkers) and self._deadline == math.inf and worked > _WALK_ALONE_SECONDS):
            before = main.share_closed
            took = self._spell(main, _SPELL_SECONDS)
            yield main
            worked += took
            # Walkers cannot refute, so they get little time while the search has its end in sight.
            is_hopeful = (main.share_closed - before) / took * 100 * worked > 1 - main.share_closed
            owed += took * (0.05 if is_hopeful else 1)
            while walked and owed > 0:
                if walkers is None:
                    walkers = Walkers(walked, self.meter, self._team.rank)
                    self._spell(walkers, owed)
                else:
                    owed -= self._spell(walkers, owed)
                yield walkers

    def _shift(self, main: Engine, spells: Iterator[Engine], cadical: Cadical, seconds: float) -> Report:
        """Work until the next meeting of the ranks: for one spell, and then until so many seconds have passed."""
        end = time.perf_counter() + seconds
        engine: Engine = main
        reason: Reason | None = None
        while main.waiting and engine.model is None and not reason:
            if time.perf_counter() >= self._deadline:
                reason = "time limit"
            elif (worker := next(spells, None)) is None:
                reason = "local search gave up"
            else:
                engine, reason = worker, "pool full" if worker.overflowed else None
            if time.perf_counter() >= end:
                break
        report = Report(engine.name, engine.model, reason, main.waiting, main.count, main.nodes, main.share_closed)
        if engine.model is None and cadical.wait():
            return report._replace(engine=cadical.name, model=cadical.model, is_final=True)
        return report

    def _work(self, formula: Formula, goal: Goal, main: Engine, cadical: Cadical) -> Outcome:
        with_walkers = self._choice == "auto" and goal is Goal.ANY and isinstance(main, Search)
        spells = self._spells(main, formula._core.formula if with_walkers else None)
        best, nodes_before, seconds, self.engine = None, self.nodes, 0.0, main.name
        began = math.inf
        while True:
            reports = self._team.meet(self._shift(main, spells, cadical, seconds))
            self.nodes = nodes_before + sum(report.nodes for report in reports)
            if reports[0].is_final:
                self.engine = reports[0].engine
                return _answer(formula, goal, reports[0].model, 0)
            improved = False
            for report in reports:
                if report.model is not None and (best is None or report.model.tobytes() > best.tobytes()):
                    best, improved, self.engine = report.model, True, report.engine
            if (best is not None and goal is Goal.ANY) or not any(report.waiting for report in reports):
                return _answer(formula, goal, best, sum(report.models for report in reports))
            if self._watch(sum(report.share_closed for report in reports)):
                return Outcome("UNKNOWN", reason="interrupted")
            if reason := next((report.reason for report in reports if report.reason), None):
                return Outcome("UNKNOWN", reason=reason)
            # As with the walkers, a search that ends within its first spells never pays for the start.
            began = min(began, time.perf_counter())
            if time.perf_counter() - began >= _SPELL_SECONDS:
                self._start_cadical(cadical)
            if isinstance(main, CompleteEngine):
                self._team.share(main, reports, best if improved else None)
            # Ranks meet often while one of them is idle.
            seconds = _SPELL_SECONDS if len(reports) > 1 and all(report.waiting for report in reports) else 0.0


def _answer(formula: Formula, goal: Goal, found: NDArray[np.bool_] | None, count: int) -> Outcome:
    used = formula._core.variables
    if goal is Goal.COUNT:
        return Outcome("SAT" if count else "UNSAT", count=count << formula.variables - len(used))
    if found is None:
        return Outcome("UNSAT", count=0)
    values = np.ones(formula.variables, np.bool_)
    values[used - 1] = found
    if not formula._is_satisfied_by(values):
        raise accel.AccelError("a model was found that leaves a clause false; try another backend or engine")
    return Outcome("SAT", (np.where(values, 1, -1) * np.arange(1, len(values) + 1)).tolist())
