"""A recording as one call of XLA: a jitted loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
from jax import lax

from accel._runtime.steps import bound
from accel.protocol import Step

from ._buffers import Buffer, Window
from ._rolling import Loop, Place, rolled
from ._sequencer import Sequencer
from ._xla import looking_costly


def swapped(value: Any, swap: Callable[[Buffer, int], Any]) -> Any:
    """Arguments with something else in place of each buffer."""
    if isinstance(value, Buffer | Window):
        return swap(*value) if isinstance(value, Window) else swap(value, 0)
    return tuple(swapped(item, swap) for item in value) if type(value) is tuple else value


def _written(step: Step) -> Iterator[Buffer]:
    if step.method == "launch":
        (_, declared), _, arguments = step.arguments
        for (_, kind), argument in zip(declared, arguments, strict=True):
            if kind == "written":
                yield argument.buffer if isinstance(argument, Window) else argument
    elif step.method == "copy":
        yield step.arguments[0]
    else:
        yield from step.arguments[2]


def buffers_of(steps: Sequence[Step]) -> tuple[list[Buffer], list[Buffer]]:
    """Those that are written, and the others."""
    places = dict.fromkeys(buffer for step in steps for buffer in _written(step))
    count = len(places)
    swapped(tuple(step.arguments for step in steps), lambda buffer, offset: places.setdefault(buffer))
    return list(places)[:count], list(places)[count:]


class Replay:
    def __init__(self, backend: Sequencer, steps: Sequence[Step]) -> None:
        self._backend, self._loops = backend, list(rolled(steps))
        self._written, self._read = buffers_of(steps)
        self._call = jax.jit(self._loop, donate_argnums=1)

    def __call__(self, times: int) -> None:
        self._backend._run_loops(lambda: self._replay(times))

    def _replay(self, times: int) -> None:
        backend = self._backend
        with backend._working():
            donated = [buffer.for_donating() for buffer in self._written]
            results, backend._token = self._call(times, donated, [b.value for b in self._read], backend._token)
            for buffer, result in zip(self._written, results, strict=True):
                buffer.value = result

    def _loop(
        self, times: jax.Array, written: list[jax.Array], read: list[jax.Array], token: jax.Array
    ) -> tuple[list[jax.Array], jax.Array]:
        def once(_: object, values: list[jax.Array]) -> list[jax.Array]:
            with self._backend._traced(zip([*self._written, *self._read], [*values, *read], strict=True)):
                for loop in self._loops:
                    self._trace_loop(loop) if loop.trips > 1 else self._trace(loop.body)
                return [buffer.value for buffer in self._written]

        return lax.fori_loop(0, times, once, written), (looking_costly(token) if self._backend._on_host else token) + 1

    def _trace(self, steps: Iterable[Step]) -> None:
        for step in steps:
            bound(step, self._backend)()

    def _trace_loop(self, loop: Loop) -> None:
        written, _ = buffers_of(loop.body)

        def trip(values: list[jax.Array], numbers: dict[Place, jax.Array]) -> tuple[list[jax.Array], None]:
            with self._backend._traced(zip(written, values, strict=True)):
                self._trace(loop.trip(numbers))
                return [buffer.value for buffer in written], None

        results, _ = lax.scan(trip, [buffer.value for buffer in written], loop.numbers, loop.trips)
        for buffer, result in zip(written, results, strict=True):
            buffer.value = result
