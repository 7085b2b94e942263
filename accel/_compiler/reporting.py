"""Lets a kernel report a check that fails, on any backend.

A thread keeps its first fault in variables, and goes on. At its next barrier or subgroup call, or at its end, it hands
that in to the backend's fault buffer, if no other thread has. Now and then a long loop looks whether there has been a
fault, and ends if so: on a false value it might run for ever.

The buffer holds 32-bit words: a flag, a word that the first thread claims, and then its record. That is the number of
the kernel's `Report`, the number of the check, the thread's id, the inputs that any check shows, and the other values
that this one shows.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._dtypes import BOOL, INT32, UINT32, DType
from .._errors import KernelFault
from . import ir, problems
from .frontend.builder import Target
from .rewriting import Rewriter, constant

# Room for the inputs, and for the most values that the front end lets a check show, at two words each.
FAULT_WORDS, _MOST_INPUTS = 288, 32
FLAG, _CLAIMED, RECORD = 0, 1, 2
_TRIPS_BETWEEN_LOOKS = 1024


class Site(NamedTuple):
    """A check."""

    where: ir.Location
    problem: problems.Problem
    dtypes: tuple[DType, ...]
    # For each value that it shows: None if the thread keeps it, its place among the inputs, or a constant's bytes.
    sources: tuple[int | bytes | None, ...]


@dataclasses.dataclass(frozen=True)
class Report:
    """What the host needs to turn a kernel's record into an error."""

    kernel: str
    rank: int
    # Of the thread's id, and of the inputs that any check shows.
    dtypes: tuple[DType, ...]
    sites: tuple[Site, ...]

    def fault(self, buffer: NDArray[np.uint32]) -> KernelFault:
        where, problem, dtypes, sources = self.sites[buffer[RECORD + 1] - 1]
        kept = [dtype for dtype, source in zip(dtypes, sources, strict=True) if source is None]
        numbers = _numbers(buffer[RECORD + 2 :], [*self.dtypes, *kept])
        thread = tuple(int(next(numbers)) for _ in range(self.rank))
        inputs = [next(numbers) for _ in self.dtypes[self.rank :]]
        shown = [
            next(numbers) if at is None else inputs[at] if isinstance(at, int) else np.frombuffer(at, dtype)[0]
            for dtype, at in zip(dtypes, sources, strict=True)
        ]
        return problems.failed(self.kernel, where, thread, problem, shown)


# A kernel is given its report's number at each launch, so that its code does not depend on it.
_numbers_of_reports: dict[Report, int] = {}
_reports: dict[int, Report] = {}
_new_number = itertools.count()


def number_of(report: Report) -> int:
    number = _numbers_of_reports.setdefault(report, next(_new_number))
    _reports[number] = report
    return number


def fault_in(buffer: NDArray[np.uint32]) -> KernelFault | None:
    return _reports[int(buffer[RECORD])].fault(buffer) if buffer[_CLAIMED] else None


def _numbers(words: NDArray[np.uint32], dtypes: Sequence[DType]) -> Iterator[Any]:
    for dtype in dtypes:
        count = max(dtype.itemsize // 4, 1)
        yield words[:count].copy().view(dtype)[0]
        words = words[count:]


class _Reporter(Rewriter):
    def __init__(self, kernel: ir.Kernel, target: Target) -> None:
        super().__init__()
        self._kernel, self._target = kernel, target
        self._memory = ir.own_buffer(kernel, "faults", ir.FAULTS, FAULT_WORDS)
        self._end = kernel.label
        self.sites: list[Site] = []
        # Inputs, such as shapes, are still there at the thread's end, and need no variables.
        self.inputs: dict[ir.Value, int] = {}
        self._site = ir.Variable(INT32, "fault")
        self._kept: list[ir.Variable] = []
        # Where faults are handed in, and whether a check may have come since the last such place.
        self._hand_ins: list[ir.Body] = []
        self._checked_since = False
        self._long_loops = [n for n in ir.walk(kernel.body) if isinstance(n, ir.Loop) and self._may_be_endless(n)]

    @staticmethod
    def _may_be_endless(loop: ir.Loop) -> bool:
        return not loop.counter or loop.counter.dtype.itemsize == 8

    def _word(self, place: int, operation: str, *values: Any) -> ir.Op:
        index, access = constant(place, self._kernel.index_dtype), ir.Access(self._memory, operation=operation)
        words = [constant(value, UINT32) if isinstance(value, int) else value for value in values]
        return self.op("atomic" if operation else "store", UINT32, index, *words, attribute=access)

    def _faulted(self) -> ir.Op:
        return self.test("ne", self.read(self._site), 0)

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Op) and node.name == "check":
            self._check(node)
        elif isinstance(node, ir.Op) and node.name == "print":
            with self.when(self.test("not", self._faulted())):
                self.body.append(node)
        elif isinstance(node, ir.Declare) and self._long_loops:
            # A loop that is stopped may not have assigned it.
            self.body += [node, ir.Assign(node.variable, constant(0, node.variable.dtype))]
        elif isinstance(node, ir.Op) and node.name in ir.COLLECTIVES and self._checked_since:
            # A false value may now reach other threads, whose faults must not be taken for the first.
            self._leave_room_to_hand_in()
            self.body.append(node)
        elif isinstance(node, ir.Op) or not ir.bodies(node):
            self.body.append(node)
        else:
            self._construct(node)

    def _construct(self, node: ir.Statement) -> None:
        has_checks = any(isinstance(part, ir.Op) and part.name == "check" for part in ir.walk([node]))
        before = self._checked_since
        for inner in ir.bodies(node):
            self._checked_since = before or (has_checks and isinstance(node, ir.Loop))
            self.rewrite(inner)
        self._checked_since = before or has_checks
        if isinstance(node, ir.Loop) and node in self._long_loops:
            trips = self.variable(UINT32, "trips")
            with self.into([]) as head:
                self._look(node, trips)
            node.body[:0] = head
        self.body.append(node)

    def _check(self, op: ir.Op) -> None:
        fine, *values = op.args
        for value in values:
            if isinstance(value, ir.Input) and len(self.inputs) < _MOST_INPUTS:
                self.inputs.setdefault(value, len(self.inputs))
        kept = [value for value in values if not (isinstance(value, ir.Constant) or value in self.inputs)]
        sources = (v.value.tobytes() if isinstance(v, ir.Constant) else self.inputs.get(v) for v in values)
        self.sites.append(Site(op.where, op.attribute, tuple(value.dtype for value in values), tuple(sources)))
        with self.when(self.test("not", self.test("or", fine, self._faulted()))):
            self.body.append(ir.Assign(self._site, constant(len(self.sites), INT32)))
            words = [word for value in kept for word in self.words(value)]
            self._kept += [ir.Variable(UINT32, "fault_value") for _ in words[len(self._kept) :]]
            self.body += map(ir.Assign, self._kept, words)
        self._checked_since = True

    def _look(self, loop: ir.Loop, trips: ir.Variable) -> None:
        self.body.append(ir.Assign(trips, count := self.op("add", UINT32, self.read(trips), 1)))
        with self.when(self.test("eq", self.op("and", UINT32, count, _TRIPS_BETWEEN_LOOKS - 1), 0)):
            stop = self.test("ne", self._word(FLAG, "load"), 0)
            if not ir.has_collectives(loop.body):
                stop = self.test("or", stop, self._faulted())
            elif self._kernel.uses_subgroups and self._target.subgroups:
                # The flag may go up while a subgroup reads it, whose threads must not part.
                (votes := self.op("ballot", UINT32, stop)).pinned = True
                stop = self.test("ne", votes, 0)
            with self.when(stop):
                # Only the loop is left. A jump to the kernel's end would keep a GPU's threads from joining up again.
                self.body.append(ir.Jump(loop.label))

    def _leave_room_to_hand_in(self) -> None:
        """The code comes later, when all that a record holds is known."""
        if self._target.lanes:
            # What comes before a barrier is a loop of its own, which the atomic then does not keep from vectors.
            self.op("barrier", BOOL).pinned = True
        with self.when(self._faulted()) as body:
            self._hand_ins.append(body)
        self._checked_since = False

    def _hand_in(self, report: ir.Input) -> None:
        kernel = self._kernel
        thread = [self.op("global_id", kernel.index_dtype, attribute=axis) for axis in range(len(kernel.group))]
        numbers: list[ir.Value] = [report, self.read(self._site), *thread, *self.inputs]
        record = [word for number in numbers for word in self.words(number)] + [*map(self.read, self._kept)]
        if self._target.lockstep:
            # There an atomic whose result is used costs a sort of all threads.
            self._word(FLAG, "claim", 1, 1, *record)
            return
        self._word(FLAG, "store", 1)
        with self.when(self.test("eq", self._word(_CLAIMED, "exchange", 1), 0)):
            for place, word in enumerate(record, RECORD):
                self._word(place, "", word)

    def run(self) -> None:
        kernel = self._kernel
        self.rewrite(kernel.body)
        for variable in (self._site, *self._kept):
            self.body += [ir.Declare(variable), ir.Assign(variable, constant(0, variable.dtype))]
        # Every return now goes by way of the code that hands in the fault.
        self._end.kind = "block"
        self.body.append(ir.Block(self._end, list(kernel.body)))
        self._leave_room_to_hand_in()
        report = ir.Input(INT32, "report", name="report")
        for body in self._hand_ins:
            with self.into(body):
                self._hand_in(report)
        kernel.body[:], kernel.label = self.body, ir.Label("return")


def add_report(kernel: ir.Kernel, target: Target) -> Report | None:
    """Rewrite a kernel that has checks, unless its backend carries them out itself."""
    if target.finds_faults or not any(op.name == "check" for op in kernel.ops()):
        return None
    reporter = _Reporter(kernel, target)
    reporter.run()
    first = (kernel.index_dtype,) * len(kernel.group) + tuple(value.dtype for value in reporter.inputs)
    return Report(kernel.name, len(kernel.group), first, tuple(reporter.sites))
