"""A list of one queue's work, kept so that it can be queued again without the Python that led to it."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence

from .backend import Buffer, Step
from .queues import Queue


class Steps:
    """Launches, copies, calls of a library, and functions that run on the host. They keep their buffers alive."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.list: list[Step] = []

    def operands(self) -> Iterator[object]:
        """The buffers and numbers that the launches and copies are given."""
        for step in self.list:
            yield from _operands(step) if step.method in ("launch", "copy") else ()

    @functools.cached_property
    def has_checks(self) -> bool:
        return any(map(self.queue.faults.is_buffer, self.operands()))

    def submit(self, times: int) -> None:
        """Queue the steps one by one, in sight of any observer."""
        for _ in range(times):
            for step in self.list:
                self.queue.on_host(*step.arguments) if step.method == "on_host" else self.queue.submit(step)

    def combined(self) -> Callable[[int], None]:
        """A function that queues the steps so many times as quickly as the backend can, and past any observer."""
        combine = self.queue.extensions.combine or self._one_by_one
        joined = ("launch", "copy", "call") if self.queue.extensions.combines_calls else ("launch", "copy")
        runs = itertools.groupby(self.list, lambda step: step.method in joined)
        parts = [(combine if is_joined else self._one_by_one)(list(run)) for is_joined, run in runs]
        return parts[0] if len(parts) == 1 else _repeated([functools.partial(part, 1) for part in parts])

    def _one_by_one(self, steps: Sequence[Step]) -> Callable[[int], None]:
        return _repeated([bound(step, self.queue.backend) for step in steps])

    def over(self, buffers: Sequence[Buffer]) -> Callable[[list[Buffer]], None]:
        """For launches and copies: a function that queues them with the buffers of a list in place of these."""
        places = {id(buffer): place for place, buffer in reversed(list(enumerate(buffers)))}
        constants = [operand for operand in self.operands() if id(operand) not in places]
        places |= {id(constant): place for place, constant in enumerate(constants, len(buffers))}
        steps = [
            (
                step.arguments[:2] if step.method == "launch" else None,
                operator.itemgetter(*(places[id(x)] for x in _operands(step))),
            )
            for step in self.list
        ]
        backend, faults, has_checks = self.queue.backend, self.queue.faults, self.has_checks

        def run(buffers: list[Buffer]) -> None:
            values = buffers + constants
            for kernel_and_groups, pick in steps:
                if kernel_and_groups is None:
                    backend.copy(*pick(values))
                else:
                    backend.launch(kernel_and_groups[0], kernel_and_groups[1], pick(values))
            if has_checks:
                faults.launched()

        return run


def bound(step: Step, backend: object) -> Callable[[], object]:
    """The function that carries a step out."""
    if step.method in ("launch", "copy"):
        return functools.partial(getattr(backend, step.method), *step.arguments)
    work: Callable[[], object] = step.arguments[0]
    return work


def _operands(step: Step) -> Sequence[object]:
    operands: Sequence[object] = step.arguments[-1] if step.method == "launch" else step.arguments
    return operands


def _repeated(calls: Sequence[Callable[[], object]]) -> Callable[[int], None]:
    def run(times: int) -> None:
        for _ in range(times):
            for call in calls:
                call()

    return run
