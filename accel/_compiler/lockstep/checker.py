"""Checked mode: the mistakes that lockstep would otherwise hide, and that a GPU would not."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._base.dtypes import unsigned
from ..._base.errors import KernelFault
from ..._base.locations import Location
from .. import ir, problems
from .faults import FaultFinder
from .machine import Mask
from .races import Clock, History

_READ, _WRITE, _ATOMIC_READ, _ATOMIC_WRITE = "reads", "writes", "atomically reads", "atomically updates"
_CLASHES = {
    _READ: (_WRITE, _ATOMIC_WRITE),
    _WRITE: (_WRITE, _READ, _ATOMIC_READ, _ATOMIC_WRITE),
    _ATOMIC_READ: (_WRITE,),
    _ATOMIC_WRITE: (_WRITE, _READ),
}


def _kind(op: ir.Op) -> str:
    if op.name == "atomic":
        return _ATOMIC_WRITE if ir.writes(op) else _ATOMIC_READ
    return _WRITE if ir.writes(op) else _READ


class Past:
    """What is remembered from one batch of groups to the next, for one launch."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.sites = [op for op in kernel.ops() if op.name in ir.ACCESSES]
        self.numbers = {op: number for number, op in enumerate(self.sites)}
        self.kinds = {(op.attribute.memory, _kind(op)) for op in self.sites}
        self.histories: dict[tuple[ir.Memory, str], History] = {}


class Checker(FaultFinder):
    def __init__(self, past: Past, *args: Any) -> None:
        super().__init__(*args)
        self._past = past
        self._clock = Clock(self.schedule.threads, int(self._first), self.size // self.schedule.threads)
        self._lanes = np.arange(self.size, dtype=np.int64)
        scratch = [memory for memory in self.kernel.memories if memory.space in ("shared", "private")]
        self._initialised = {memory: np.zeros(len(self.data[memory]), bool) for memory in scratch}
        past.histories = {key: history for key, history in past.histories.items() if key[0].space == "global"}
        # The latest outcome of each branch and loop bound, oldest first, to say where two threads parted.
        self._choices: dict[ir.Statement, tuple[Location, Any, Mask]] = {}

    def _construct(self, node: ir.Statement, mask: Mask) -> None:
        deciding = node.counter if isinstance(node, ir.Loop) else getattr(node, "condition", None)
        if isinstance(deciding, ir.Op) and self.kernel.cooperation:
            values = [self.value(value) for value in ir.operands(node)]
            self._choices.pop(node, None)
            self._choices[node] = deciding.where, values[1] - values[0] if values[1:] else values[0], mask
        super()._construct(node, mask)

    def evaluate(self, op: ir.Op, args: list[Any], mask: Mask) -> Any:
        if op.name in ir.COLLECTIVES:
            self._check_attendance(op, mask)
        elif op.name in ir.ACCESSES:
            self._check_access(op, args, mask)
        return super().evaluate(op, args, mask)

    def _check_attendance(self, op: ir.Op, mask: Mask) -> None:
        active = self.spread(np.True_ if mask is None else mask)
        size = ir.SUBGROUP if op.name != "barrier" and self.kernel.independent_subgroups else self.schedule.threads
        teams = active.reshape(-1, size)
        if (split := teams.any(axis=1) & ~teams.all(axis=1)).any():
            team = int(np.argmax(split))
            present, absent = team * size + int(np.argmax(teams[team])), team * size + int(np.argmin(teams[team]))
            problem = (
                f"this {op.name.replace('_', ' ')} is reached, but not by thread {self.global_id(absent)}, although "
                f"all {size} threads of the {'group' if size == self.schedule.threads else 'subgroup'} must reach it"
            )
            for where, choice, among in reversed(self._choices.values()):
                both = among is None or self.spread(among)[[present, absent]].all()
                if both and self.spread(choice)[present] != self.spread(choice)[absent]:
                    problem += f". The two parted at\n{where.describe()}"
                    break
            raise self.fault(op, present, problem)
        if op.name.endswith("barrier"):
            self._clock.barrier(active, subgroup=op.name != "barrier")

    def _check_access(self, op: ir.Op, args: list[Any], mask: Mask) -> None:
        memory, kind = op.attribute.memory, _kind(op)
        indices, values = args[: len(memory.shape)], args[len(memory.shape) :]
        clashing = [other for other in _CLASHES[kind] if (memory, other) in self._past.kinds]
        if memory.leaf < 0 and memory.space in ("global", "constant"):
            return
        if not clashing and memory.space == "global" and not values:
            return

        def active(part: Any) -> Any:
            return self.spread(part)[mask] if mask is not None and mask.ndim else self.spread(part)

        positions, lanes = active(self.position(op, indices, mask)), active(self._lanes)

        def fault(which: int, problem: str) -> KernelFault:
            index = tuple(int(self.spread(part)[lanes[which]]) for part in indices[: memory.rank])
            return self.fault(
                op, int(lanes[which]), problem.replace("{}", problems.element(memory.name, index), 1), index
            )

        if memory in self._initialised:
            reads = kind != _WRITE and (op in self.schedule.used or op.attribute.operation not in ("store", "exchange"))
            if reads and not (known := self._initialised[memory][positions]).all():
                problem = f"{{}} is read, but was never written: {memory.space} arrays do not start zeroed"
                raise fault(int(np.argmin(known)), problem)
            self._initialised[memory][positions] = True
        if clashing and memory.space != "private":
            stored = active(values[0]) if kind == _WRITE else None
            if race := self._find_race(op, clashing, positions, lanes, stored, [active(index) for index in indices]):
                raise fault(*race)

    def _find_race(
        self, op: ir.Op, clashing: list[str], positions: Any, lanes: Any, stored: Any, indices: list[Any]
    ) -> tuple[int, str] | None:
        memory, kind, past, clock = op.attribute.memory, _kind(op), self._past, self._clock
        data = self.data[memory]
        elements, size = positions.astype(np.intp), len(data)
        if memory.space == "global":
            # By the array's own elements: a view may be a small part of its buffer.
            shape = [int(self.value(extent)) for extent in memory.shape]
            elements, size = np.ravel_multi_index(indices, shape) if shape else lanes * 0, math.prod(shape)
        bits = unsigned(memory.dtype)
        for other in clashing:
            if history := past.histories.get((memory, other)):
                # Threads may all store one value.
                differs = data[positions].view(bits) != stored.view(bits) if kind == other == _WRITE else True
                if clash := history.clash(clock, elements, lanes, differs):
                    return clash.which, self._race(kind, int(lanes[clash.which]), clash.thread, past.sites[clash.site])
        if (memory, kind) not in past.histories:
            past.histories[memory, kind] = History(size)
        past.histories[memory, kind].add(clock, elements, lanes, past.numbers[op])
        if stored is not None:
            data[positions] = stored
            if (lost := data[positions].view(bits) != stored.view(bits)).any():
                which = int(np.argmax(lost))
                winner = int(lanes[positions == positions[which]][-1])
                return which, self._race(kind, int(lanes[which]), winner + clock.first_thread, op)
        return None

    def _race(self, kind: str, lane: int, other: int, other_op: ir.Op) -> str:
        group, threads = self.kernel.group, self.schedule.threads
        places = (
            np.unravel_index(other // threads, tuple(map(int, self._groups))),
            np.unravel_index(other % threads, group),
        )
        thread = tuple(int(outer * size + inner) for outer, inner, size in zip(*places, group, strict=True))
        if not self.kernel.cooperation:
            between, cure = "in no fixed order", "Write to a second array, or use atomics"
        elif other // threads == (lane + self._clock.first_thread) // threads:
            between, cure = "with no barrier between", "Put accel.barrier() between the two, or use atomics"
        else:
            between, cure = "from another group, which no barrier can order", "Split the kernel in two, or use atomics"
        return (
            f"there is a race: it {kind} {{}}, which thread {thread} {_kind(other_op)} {between}. {cure}. "
            f"The other access is at\n{other_op.where.describe()}"
        )
