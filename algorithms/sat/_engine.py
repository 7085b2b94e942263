"""What the three engines share: the goal, the state that the solver reads, and the clock."""

from __future__ import annotations

import abc
import enum
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel
from accel import xp

from .._devices import power_of_two
from .._timing import Stopwatch
from ._formula import Formula


class Goal(enum.Enum):
    ANY = enum.auto()
    FIRST = enum.auto()
    COUNT = enum.auto()


class Meter(Stopwatch):
    """Moves arrays, and keeps the time that this takes apart from the time of the kernels."""

    def upload(self, *arrays: NDArray[Any], last_length: int = 0) -> list[accel.Array]:
        """Flat arrays of 32-bit items, in one transfer. The last gets room for `last_length` items.

        Each is padded with zeros to one of a few lengths, because some devices compile anew for each shape.
        """
        bounds = [0, *itertools.accumulate(max(power_of_two(len(array)), 1024) for array in arrays)]
        joined = np.zeros(bounds[-1], np.uint32)
        for start, array in zip(bounds, arrays, strict=False):
            joined[start : start + len(array)] = array.view(np.uint32)
        bounds[-1] = max(bounds[-1], bounds[-2] + last_length)
        whole = xp.empty(bounds[-1], dtype=accel.uint32, device=self.backend)
        with self.timing("transfer"):
            whole[: len(joined)] = joined
        spans = zip(itertools.pairwise(bounds), arrays, strict=True)
        return [whole[start:end].view(array.dtype) for (start, end), array in spans]

    def run_and_download(self, queue: Callable[[], None], array: accel.Array) -> NDArray[Any]:
        """The copy is queued behind the kernels, so that the host waits only once."""
        start = time.perf_counter()
        queue()
        kernels, copy = self.backend.event(), array.download()
        kernels.wait()
        self.seconds["device"] += time.perf_counter() - start
        with self.timing("transfer"):
            return copy.result()

    def download(self, array: accel.Array) -> NDArray[Any]:
        with self.timing("transfer"):
            return array.to_numpy()


class Engine(abc.ABC):
    """Works on a formula in short spells. `model` has a value for each variable, from variable 1."""

    name: str

    def __init__(self, formula: Formula, goal: Goal, meter: Meter) -> None:
        self._variables, self._goal, self._meter = formula.variables, goal, meter
        self.model: NDArray[np.bool_] | None = None
        # The pieces of work that are left. With 0 the engine has ended, and with 2 or more it can share them.
        self.waiting = 1
        self.overflowed = False
        self.count = self.nodes = 0
        self.share_closed = 0.0

    @abc.abstractmethod
    def advance(self, seconds: float) -> None:
        """Work for about so long, or less."""


class CompleteEngine(Engine):
    """One that looks at every assignment, and so can hand some of them to another rank."""

    @abc.abstractmethod
    def split(self, parts: int, better_than: NDArray[np.bool_] | None) -> list[Any]:
        """The work that is left, as so many parcels, less what can only hold models after `better_than`."""

    @abc.abstractmethod
    def restart(self, parcel: Any = None) -> None:
        """Work on this parcel instead, or on the whole formula. The counts go on."""
