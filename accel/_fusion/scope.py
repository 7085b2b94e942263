"""`accel.fuse`: the scope inside which `xp` only takes notes, and the running of those."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar, overload

from .._arrays import libraries
from .._arrays.allocation import allocate
from .._arrays.array import move, over_buffer
from .._arrays.notes import USUAL_NOTES, Entry, Notes
from .._base import checking
from .._base.errors import OutOfMemoryError
from .._runtime import queues
from .._runtime.deferral import Lost, Pending, deferrals
from .._runtime.queues import Queue
from . import plans, postponing
from .machines import Machine

F = TypeVar("F", bound=Callable[..., Any])
_MOST_NOTES, _MOST_PLANS = 4 * USUAL_NOTES, 512
# By the notes, the results that are alive and those that are wanted: a plan, and the notes that go on waiting.
_plans: dict[tuple[object, ...], tuple[plans.Plan, postponing.Cut]] = libraries.table()


def _label(lines: Sequence[tuple[str, int]]) -> str:
    files = {file: [line for other, line in lines if other == file] for file, _ in sorted(lines)}
    spans = [f"{file}:{min(own)}{f'-{max(own)}' * (min(own) < max(own))}" for file, own in files.items()]
    return f"fused {', '.join(spans)}"


class _Scope(Notes):
    # How many scopes its thread is inside, and whether that was observed before the first.
    depth, was_observed = 0, False

    def make_room(self) -> None:
        count = len(self.entries)
        if self.limit and count % USUAL_NOTES == 0 and count < _MOST_NOTES:
            # With no loop in sight, one with a longer body may yet show.
            self.limit = postponing.end_of_trip(self.entries) or count + USUAL_NOTES
        if count >= self.limit:
            self.run(())
            if len(self.entries) >= USUAL_NOTES // 2:
                self.run()

    def run(self, wanted: Collection[int] | None = None) -> None:
        with self.lock:
            if self.runner is not None or not self.entries:
                return
            self.runner, self.pauses = threading.get_ident(), self.pauses + 1
            try:
                self._run_observed(wanted)
            except BaseException:
                for buffer in self.buffers:
                    if type(buffer) is Pending and buffer.real is None:
                        buffer.__class__ = Lost
                self.clear()
                raise
            finally:
                self.runner, self.label, self.pauses = None, "", self.pauses - 1

    def _run_observed(self, wanted: Collection[int] | None) -> None:
        """As the thread that took the notes was observed. A NaN is no fault in an `xp` function."""
        thread = threading.get_ident()
        outer = queues.observers.get(thread)
        if is_foreign := tuple(outer or ()) != self.observers:
            queues.set_observers(thread, self.observers)
        try:
            if checking.current() is checking.Checks.NAN:
                with checking.checked():
                    self._run(wanted)
            else:
                self._run(wanted)
        finally:
            if is_foreign:
                queues.set_observers(thread, outer)

    def _run(self, wanted: Collection[int] | None) -> None:
        assert self.queue
        alive = []
        for slot, buffer in enumerate(self.buffers):
            if type(buffer) is Pending:
                for view in buffer.views:
                    if view() is not None:
                        alive.append(slot)
                        break
        slots = None if wanted is None else frozenset(self.slots[key] for key in wanted if key in self.slots)
        if (found := _plans.get(key := (tuple(self.entries), tuple(alive), slots, len(self.buffers)))) is None:
            cut = postponing.cut(self.entries, len(self.buffers), alive, slots)
            plan = plans.make([entry for _, entry in cut.now], cut.results, Machine.of(self.queue))
            if len(_plans) >= _MOST_PLANS:
                _plans.clear()
            found = _plans[key] = plan, cut
        plan, cut = found
        for dtype in cut.added:
            copy = Pending()
            copy.real, copy.views = None, []
            self.add_slot(copy, dtype)
        lines, self.lines = self.lines, [self.lines[place] for place, _ in cut.now] if self.lines else []
        self._launch(self.queue, plan)
        self._keep_only(cut.later, lines) if cut.later else self.clear()

    def _launch(self, queue: Queue, plan: plans.Plan) -> None:
        layouts, numbers = plan.layouts, self.numbers
        arrays: list[Any] = [None] * len(layouts)
        for place, slot in plan.inputs:
            arrays[place] = over_buffer(queue, self.buffers[slot], 0, (layouts[place][0],), (1,), layouts[place][1])
        for place, slot in plan.results:
            try:
                arrays[place] = allocate(queue, (layouts[place][0],), layouts[place][1])
            except OutOfMemoryError:
                # Nothing has run yet, so only this result need be lost.
                self.buffers[slot].__class__ = Lost
                arrays.clear()
                self._run(None)
                raise
        for launch, places, picked, integers, made, dropped, entries in plan.calls:
            for place in made:
                arrays[place] = allocate(queue, (layouts[place][0],), layouts[place][1])
            if self.lines:
                self.label = _label([self.lines[entry] for entry in entries])
            launch(*[arrays[place] for place in places], *[numbers[place] for place in picked], *integers)
            for place in dropped:
                arrays[place] = None
        for place, slot in plan.results:
            pending, stored = self.buffers[slot], arrays[place]
            pending.real = stored._buffer
            for view in pending.views:
                if (array := view()) is not None:
                    move(array, stored._buffer, stored._address)

    def _keep_only(self, later: Mapping[int, Entry], lines: list[tuple[str, int]]) -> None:
        """Take some notes again, on the buffers that their operands now have."""
        kept, numbers = _Scope(), iter(self.numbers)

        def slot_of(old: int) -> int:
            buffer = self.buffers[old]
            buffer = buffer.real if type(buffer) is Pending and buffer.real is not None else buffer
            return kept.slots[id(buffer)] if id(buffer) in kept.slots else kept.add_slot(buffer, self.dtypes[old])

        for place, entry in enumerate(self.entries):
            own = [next(numbers) for each in entry[2:] if each is None]
            if place in later:
                form, slot, *operands = later[place]
                operands = [each and (slot_of(each[0]), *each[1:]) for each in operands]
                kept.entries.append((form, slot_of(slot), *operands))
                kept.written.add(id(self.buffers[slot]))
                kept.numbers += own
                kept.lines += lines[place : place + 1]
        self.take_over(kept)


@contextlib.contextmanager
def _fused() -> Iterator[None]:
    thread = threading.get_ident()
    if not isinstance(scope := deferrals.get(thread), _Scope):
        scope = deferrals[thread] = _Scope()
        queues.set_observers(thread, stack := queues.observers.get(thread))
        queues.tell_observers(scope, stack or ())
        scope.was_observed = stack is not None
    scope.depth += 1
    try:
        yield
    finally:
        scope.depth -= 1
        if not scope.depth:
            try:
                scope.run()
            finally:
                del deferrals[thread]
                stack = queues.observers.get(thread)
                queues.set_observers(thread, stack if stack or scope.was_observed else None)


@overload
def fuse() -> contextlib.AbstractContextManager[None]: ...
@overload
def fuse(function: F, /) -> F: ...
def fuse(function: Callable[..., Any] | None = None, /) -> Any:
    """Run the array operations of a function, or of a `with` block, as a few generated kernels.

    The Python runs on every call, and gives what it gives without `fuse`, up to rounding. The operations wait until a
    value is needed or the outermost scope ends, and a result that nothing refers to by then is never stored.
    """
    if function is None:
        return _fused()
    if not callable(function):
        raise TypeError(f"accel.fuse takes a function, or nothing for a with block, not a {type(function).__name__}")
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise TypeError("accel.fuse would end before this function's body ran. Write `with accel.fuse():` inside it.")

    @functools.wraps(function)
    def fused(*args: Any, **keywords: Any) -> Any:
        with _fused():
            return function(*args, **keywords)

    return fused
