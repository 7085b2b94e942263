"""Runs an iterative method whose numbers all stay on the device.

A method alternates sweeps, which update vectors and add up dot products, with decisions, in which one thread turns
those sums into the next step's coefficients. Once a decision has ended the solve, later ones and sweeps do nothing.
So the host can queue iterations ahead, and the result is still that of the iteration which met the tolerance.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import accel
from accel import Array, Const, xp

from ._devices import group_threads, has_costly_launches, has_few_cores

# The places in `State.progress`, and its statuses. The failures have SciPy's numbers.
STATUS, ITERATIONS = 0, 1
RUNNING, CONVERGED, RHO_BREAKDOWN, STEP_BREAKDOWN = 0, 1, -10, -11
# The places in `State.numbers`.
RHO, ALPHA, BETA, OMEGA = range(4)

_MOST_GROUPS = 4096
# The host reads the status once a batch of iterations. A batch touches about `_BATCH_WORK` elements.
_BATCH_WORK, _LEAST_BATCH, _MOST_BATCH = 1 << 25, 4, 32


class State(NamedTuple):
    progress: Array
    numbers: Array
    # The square of the residual's norm that ends the solve.
    goal: float
    # What turns a step into one of x. The other vectors are scaled to about 1, so that their squares do not overflow.
    unit: float

    @accel.function
    def judge(self, squared: Any) -> None:
        if abs(squared) <= self.goal:
            self.progress[STATUS] = CONVERGED

    @accel.function
    def require(self, holds: Any, failure: int) -> None:
        if self.progress[STATUS] == RUNNING and not holds:
            self.progress[STATUS] = failure


@accel.function
def _group_sum(value: Any) -> Any:
    """The sum of the values of a group. Only its first thread gets the result."""
    thread, threads = accel.local_id(0), accel.group_size(0)
    values, runs = accel.shared(threads, value.dtype), accel.shared(16, value.dtype)
    values[thread] = value
    accel.barrier()
    if thread < 16:
        runs[thread] = sum(values[thread + k] for k in range(0, threads, 16))
    accel.barrier()
    if thread == 0:
        value = sum(runs[k] for k in range(16))
    return value


@accel.kernel
def sweep(update: Const[Any], state: State, vectors: Any) -> None:
    if state.progress[STATUS] == RUNNING:
        update(accel.global_id(0), accel.vec(state.numbers[k] for k in range(4)), state.unit, *vectors)


@accel.kernel
def sweep_and_add(update: Const[Any], sums: Const[int], state: State, vectors: Any, span: int, partials: Array) -> None:
    """`update` returns `sums` terms for each element. A group adds up those of its span, into `partials`."""
    thread, group = accel.local_id(0), accel.group_id(0)
    numbers = accel.vec(state.numbers[k] for k in range(4))
    totals = accel.vec(partials.dtype.type(0) for _ in range(sums))
    if state.progress[STATUS] == RUNNING:
        # The last elements are taken apart, so that a CPU needs no masks in the loop.
        stop, threads = min((group + 1) * span, len(vectors[0])), accel.group_size(0)
        for first in range(group * span, stop - threads + 1, threads):
            totals += accel.vec(update(first + thread, numbers, state.unit, *vectors))
        if thread < stop % threads:
            totals += accel.vec(update(stop - stop % threads + thread, numbers, state.unit, *vectors))
    for k, total in enumerate([_group_sum(each) for each in totals]):
        if thread == 0:
            partials[k, group] = total


@accel.kernel
def decide(decision: Const[Any], sums: Const[int], state: State, partials: Array) -> None:
    totals = accel.vec(partials.dtype.type(0) for _ in range(sums))
    for group in range(accel.local_id(0), partials.shape[1], accel.group_size(0)):
        totals += accel.vec(partials[k, group] for k in range(sums))
    totals = [_group_sum(each) for each in totals]
    if accel.local_id(0) == 0 and state.progress[STATUS] == RUNNING:
        decision(state, *totals)


class Iteration:
    """The state of one solve, for vectors like `x`."""

    def __init__(self, x: Array, goal: float, unit: float) -> None:
        backend, device, self._length = x.backend, x.backend.device, len(x)
        numbers = xp.zeros(4, dtype=x.dtype, device=backend)
        self._state = State(xp.zeros(2, dtype=xp.int32, device=backend), numbers, goal, unit)
        self._threads = threads = group_threads(device)
        most = min(len(x) // 8192 + 1, 8 * device.compute_units) if has_few_cores(device) else _MOST_GROUPS
        self._span = -(-len(x) // (most * threads)) * threads
        self._groups = -(-len(x) // self._span)
        self._partials = xp.empty((2, self._groups), dtype=x.dtype, device=backend)
        self._replay_pays = has_costly_launches(device)

    def sweep(self, update: Any, *vectors: Array | None) -> None:
        sweep.over(self._length)(update, self._state, vectors)

    def sweep_and_decide(self, update: Any, decision: Any, *vectors: Array | None, sums: int = 1) -> None:
        state, partials, threads = self._state, self._partials, self._threads
        sweep_and_add.over(groups=self._groups, group=threads)(update, sums, state, vectors, self._span, partials)
        decide.over(groups=1, group=threads)(decision, sums, state, partials)

    def count(self) -> int:
        """The iterations so far. This waits for the device."""
        return int(self._state.progress.to_numpy()[ITERATIONS])

    def run(self, step: Callable[[], None], most: int, work: int | None, after: Callable[[], object] | None) -> int:
        """Repeats `step` until the solve ends, and gives its status.

        `work` is the elements that a step touches, or None if it calls the user's code and so cannot be recorded.
        """
        progress = self._state.progress
        if after is not None:
            status = RUNNING
            for done in range(most):
                step()
                status, iterations = progress.to_numpy().tolist()
                if iterations > done:
                    after()
                if status != RUNNING:
                    break
            return status
        batch = min(max(_BATCH_WORK // work, _LEAST_BATCH), _MOST_BATCH) if work else _LEAST_BATCH
        done, earlier, recording = 0, None, None
        while done < most:
            # Recording costs more than a short solve would gain.
            if done and work and self._replay_pays and batch > _LEAST_BATCH and recording is None:
                recording = accel.record(step)
            count = min(batch if recording else _LEAST_BATCH, most - done)
            if recording:
                recording.replay(count)
            else:
                for _ in range(count):
                    step()
            done, latest = done + count, progress.download()
            # Unless the device has caught up, look at the batch before, so that it has work while the host waits.
            known, earlier = latest if latest.done() else earlier, latest
            if known is not None and known.result()[STATUS] != RUNNING:
                break
        return int(progress.to_numpy()[STATUS])
