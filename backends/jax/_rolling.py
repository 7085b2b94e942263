"""Rolls the steps that a recording repeats into loops, since XLA would compile each repeat anew."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from accel._launch.arguments import Traced
from accel.protocol import Step

# A few repeats run quicker unrolled, and compile soon enough. The search takes time in proportion to the longest body.
_FEWEST_TRIPS, _LONGEST_BODY = 8, 256
# A step of the body, and one of its arguments.
Place = tuple[int, int]


class Loop(NamedTuple):
    """`body` is the first trip. `numbers` has each trip's value of those arguments that differ between trips."""

    body: Sequence[Step]
    trips: int
    numbers: dict[Place, NDArray[Any]]

    def trip(self, numbers: dict[Place, Any]) -> list[Step]:
        """The body, with these traced values for the numbers that differ."""
        steps = list(self.body)
        for (index, k), value in numbers.items():
            *head, arguments = steps[index].arguments
            steps[index] = Step("launch", (*head, (*arguments[:k], Traced.of(value), *arguments[k + 1 :])))
        return steps


def _pattern(step: Step) -> Hashable:
    """What a step has in common with its repeats: all but a launch's numbers."""
    if step.method != "launch":
        return step.arguments if step.method == "copy" else object()
    (kernel, declared), groups, arguments = step.arguments
    return kernel, groups, *(each for (_, kind), each in zip(declared, arguments, strict=True) if kind != "number")


def _varying_numbers(steps: Sequence[Step], length: int) -> Iterator[tuple[Place, NDArray[Any]]]:
    for index, step in enumerate(steps[:length]):
        for k, (dtype, kind) in enumerate(step.arguments[0][1] if step.method == "launch" else ()):
            if kind == "number":
                with np.errstate(over="ignore"):
                    values = np.array([each.arguments[2][k] for each in steps[index::length]], dtype)
                # By their bytes, so that 0.0 is not taken for -0.0.
                if values[1:].tobytes() != values[:-1].tobytes():
                    yield (index, k), values


def _best_loop(patterns: Sequence[Hashable], start: int) -> tuple[int, int]:
    """The length and the trips of the loop from `start` that leaves the fewest steps to compile."""
    found = [(1, 1)]
    for length in range(1, min(_LONGEST_BODY, (len(patterns) - start) // _FEWEST_TRIPS) + 1):
        end = start + length
        while end < len(patterns) and patterns[end] == patterns[end - length]:
            end += 1
        if (trips := (end - start) // length) >= _FEWEST_TRIPS:
            found.append((length, trips))
    return max(found, key=lambda loop: loop[0] * (loop[1] - 1))


def rolled(steps: Sequence[Step]) -> Iterator[Loop]:
    """Loops that do the same as the steps. A step that is not repeated is a loop of one trip."""
    patterns, start = [*map(_pattern, steps)], 0
    while start < len(steps):
        length, trips = _best_loop(patterns, start)
        covered = steps[start : start + length * trips]
        yield Loop(covered[:length], trips, dict(_varying_numbers(covered, length)) if trips > 1 else {})
        start += len(covered)
