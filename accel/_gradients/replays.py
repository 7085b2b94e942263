"""A recording's replay under a tape, which makes again the calls that were recorded, so that the tape hears them."""

from __future__ import annotations

from collections.abc import Sequence

from .._copying import assign
from .._runtime.backend import Step
from .._runtime.queues import Queue
from .._runtime.replay import Call, record
from .._runtime.taping import heard
from .entries import as_list
from .refusals import refusal


def _require_same_kernel(call: Call) -> None:
    """A recording freezes the constants that a kernel captured."""
    steps = record(lambda: call.function(*call.args, **call.options))._steps
    again = [step.arguments[0] for step in (steps.list if steps else ()) if step.method == "launch"]
    if [*map(id, again)] != [id(step.arguments[0]) for step in call.steps if step.method == "launch"]:
        raise refusal(f"'{call.args[0]._kernel.__name__}' has changed since it was recorded.", "Record it again.")


def replay(queue: Queue, calls: Sequence[Call | Step], times: int) -> None:
    for call in calls:
        if isinstance(call, Call) and call.name == "launch":
            _require_same_kernel(call)
    for call in [*calls] * times:
        if not isinstance(call, Call):
            queue.on_host(*call.arguments) if call.method == "on_host" else queue.submit(call)
        elif (found := heard(call.name, call.function)(*call.args, **call.options)) is not None:
            for target, result in zip(as_list(call.result), as_list(found), strict=True):
                if target is not result:
                    assign(target, result)
