"""The ranks of an MPI job, which meet between spells. One that has run out of work is dealt some of another's."""

from __future__ import annotations

import zlib
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

import accel

from ._engine import CompleteEngine
from ._formula import Formula
from ._question import Question

# Why there is no answer.
Reason = Literal["time limit", "interrupted", "pool full", "local search gave up"]

_TAG = 31100
_Told = TypeVar("_Told")


class Report(NamedTuple):
    """What a rank tells the others. `models`, `nodes` and `share_closed` are its totals so far."""

    engine: str
    model: NDArray[np.bool_] | None
    reason: Reason | None
    waiting: int
    models: int
    nodes: int
    share_closed: float
    # The model, or that there is none, answers for the whole formula, whatever work is left.
    is_final: bool = False


class Team:
    """With a `comm` of None, a team of one."""

    def __init__(self, comm: Any) -> None:
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.rank

    def require_same(self, formula: Formula, question: Question | None) -> None:
        if self.comm is not None:
            digest = formula.variables, zlib.crc32(formula._codes.data), zlib.crc32(formula._starts.data)
            if any(other != (digest, question) for other in self.comm.allgather((digest, question))):
                raise accel.InputError("the ranks were given different formulas; each needs the whole of the same one")

    def meet(self, report: _Told) -> list[_Told]:
        return [report] if self.comm is None else list(self.comm.allgather(report))

    def share(self, engine: CompleteEngine, reports: list[Report], better_than: NDArray[np.bool_] | None) -> None:
        """The idle ranks go to the busiest. A new first model, `better_than`, makes all drop what comes after it."""
        idle = [rank for rank, report in enumerate(reports) if not report.waiting]
        donors = [rank for rank, report in enumerate(reports) if report.waiting > 1]
        donors.sort(key=lambda rank: -reports[rank].waiting)
        if self.rank not in idle:
            takers = idle[donors.index(self.rank) :: len(donors)] if self.rank in donors else []
            if takers or better_than is not None:
                kept, *given = engine.split(1 + len(takers), better_than)
                for taker, parcel in zip(takers, given, strict=True):
                    self.comm.send(parcel, taker, _TAG)
                engine.restart(kept)
        elif donors:
            engine.restart(self.comm.recv(source=donors[idle.index(self.rank) % len(donors)], tag=_TAG))
