"""How a benchmark checks, times and states a measurement. A benchmark is a function that takes a `Bench`."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")
Call = Callable[[], object]
Mode = Literal["full", "quick", "rehearsal"]
PER_SECOND = {"s": 1.0, "ms": 1e3, "µs": 1e6}
_TURN_SECONDS = 0.15


class WrongResult(Exception):
    """A code gave a wrong answer, so its speed means nothing."""


class Share(NamedTuple):
    """A target for the speed, as a multiple of the baseline's, or of that of `of`."""

    must: float | None
    aim: float | None = None
    of: str | None = None


class Added(NamedTuple):
    """A target for how far the figure may lie above the baseline's, in their unit."""

    must: float | None
    aim: float | None = None


class Bound(NamedTuple):
    """A target for the figure itself: a floor for a rate or a ratio, and a ceiling for a cost."""

    must: float | None
    aim: float | None = None


Target = Share | Added | Bound


@dataclass
class Measurement:
    """One figure. `spread` is (greatest - least) / median, and `share` the speed as a multiple of the baseline's."""

    work: str
    who: str
    unit: str
    median: float
    spread: float | None = None
    baseline: str | None = None
    share: float | None = None
    targets: list[dict[str, Any]] = field(default_factory=list)


def more_is_better(unit: str) -> bool:
    return unit.endswith("/s") or unit == "times"


def check(right: object, complaint: str) -> None:
    if not right:
        raise WrongResult(complaint)


def check_close(found: Any, expected: Any, what: str, rtol: float = 0, atol: float = 0) -> None:
    """Exact unless a tolerance is given. Shapes must be equal, and a NaN agrees with nothing."""
    found, expected = np.asarray(found), np.asarray(expected)
    check(found.shape == expected.shape, f"{what} has the shape {found.shape}, not {expected.shape}")
    right = np.isclose(found, expected, rtol, atol) if rtol or atol else found == expected
    check(right.all(), f"{what} is wrong in {right.size - np.count_nonzero(right)} of {right.size} places")


def no_wait() -> None:
    """The `sync` of work that has ended when its call returns."""


def sample(call: Call, sync: Call = no_wait, runs: int = 7, calls: int = 1, warm: bool = False) -> list[float]:
    """The seconds a call in each of `runs` runs, which queue `calls` calls and then wait for the device."""
    for _ in range(0 if warm else calls):
        call()
    times = []
    for _ in range(runs):
        sync()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        sync()
        times.append((time.perf_counter() - start) / calls)
    return times


def _one_turn(call: Call) -> float:
    """The seconds a call, once the threads of the code before have gone to sleep, and its own have found cores."""
    time.sleep(0.05)
    times: list[float] = []
    while sum(times) < _TURN_SECONDS:
        times += sample(call, runs=1, warm=True)
    return statistics.median(times[len(times) // 2 :])


def for_backend(name: str, cupy: Sequence[Target], others: Sequence[Target] = ()) -> Sequence[Target]:
    """The targets of cupy, or those of opencl and jax. No other backend has any on a GPU's work."""
    return {"cupy": cupy, "opencl": others, "jax": others}.get(name, ())


class Bench:
    """What a benchmark is given: the backends to time, whether to use tiny sizes, and where its figures go.

    A rehearsal has the full sizes and one run of everything. It only fills the caches of compiled kernels.
    """

    def __init__(self, backends: Sequence[str], mode: Mode, emit: Callable[[dict[str, Any]], None]) -> None:
        self.backends, self.quick, self._mode, self._emit = list(backends), mode == "quick", mode, emit
        self._found: dict[tuple[str, str], Measurement] = {}

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def repeats(self, count: int) -> int:
        return count if self._mode == "full" else 1

    def skip(self, part: str, reason: str) -> None:
        """Say that this machine cannot run a part of the benchmark."""
        self._emit({"skipped": f"{part}: {reason}"})

    def sample(
        self, call: Call, sync: Call = no_wait, runs: int = 7, calls: int = 1, warm: bool = False
    ) -> list[float]:
        return sample(call, sync, self.repeats(runs), self.repeats(calls), warm)

    def in_turns(self, calls: dict[str, Call], turns: int = 5) -> dict[str, list[float]]:
        """The seconds a call of each warm code on the CPU. In turns, a change in the machine's load falls on all."""
        times: dict[str, list[float]] = {who: [] for who in calls}
        for _ in range(self.repeats(turns)):
            for who, call in calls.items():
                times[who].append(_one_turn(call))
        return times

    def time(
        self,
        work: str,
        who: str,
        call: Call,
        sync: Call = no_wait,
        *,
        unit: str = "ms",
        count: float = 1,
        runs: int = 7,
        calls: int = 1,
        warm: bool = False,
        baseline: str | None = None,
        targets: Sequence[Target] = (),
    ) -> Measurement:
        """Warm up, unless the check has done so (`warm`), then time `call` and record it.

        A call does `count` things. The unit is the time for one ("s", "ms", "µs"), or a rate such as "cells/s".
        """
        times = self.sample(call, sync, runs, calls, warm)
        values = [count / each if more_is_better(unit) else each / count * PER_SECOND[unit] for each in times]
        return self.record(work, who, values, unit, baseline=baseline, targets=targets)

    def record(
        self,
        work: str,
        who: str,
        values: Sequence[float],
        unit: str,
        *,
        baseline: str | None = None,
        targets: Sequence[Target] = (),
    ) -> Measurement:
        """State the median of `values`. A comparison is left out unless this run has measured the other side."""
        median = float(statistics.median(values))
        spread = float(max(values) - min(values)) / abs(median) if len(values) > 1 and median else None
        found = Measurement(work, who, unit, median, spread)
        if (share := self._share(found, baseline)) is not None:
            found.baseline, found.share = baseline, share
        found.targets = [judged for target in targets if (judged := self._judge(found, target))]
        self._found[work, who] = found
        self._emit({"measurement": vars(found)})
        return found

    def _share(self, found: Measurement, other: str | None) -> float | None:
        if other is None or other == found.who or not (theirs := self._found.get((found.work, other))):
            return None
        return found.median / theirs.median if more_is_better(found.unit) else theirs.median / found.median

    def _judge(self, found: Measurement, target: Target) -> dict[str, Any] | None:
        if isinstance(target, Share):
            other = target.of or found.baseline
            what, measured, floor = f"speed, of {other}", self._share(found, other), True
        elif isinstance(target, Added):
            measured = found.median - self._found[found.work, found.baseline].median if found.baseline else None
            what, floor = f"{found.unit} more than {found.baseline}", False
        else:
            what, measured, floor = found.unit, found.median, more_is_better(found.unit)
        if measured is None:
            return None
        return {"what": what, "must": target.must, "aim": target.aim, "measured": measured, "floor": floor}
