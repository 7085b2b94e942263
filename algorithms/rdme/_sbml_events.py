"""Works out, before a run, when each SBML event fires and what it sets. Times are in the model's own unit."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import accel

from ._checks import about
from ._formulas import RELATIONS, Formula, checked_terms, evaluate
from ._sbml_values import Values

MOST_FIRINGS = 1000
_CURE = "only events at fixed times can be run; for others, use a hook in Python"


class Stage(NamedTuple):
    """What the events at one time do together: the constants from then on, and the new values of counted species.

    Those are formulas in the counts from just before. `label` names the events.
    """

    time: float
    label: str
    values: Values
    species: dict[str, Formula]


class _Firing(NamedTuple):
    time: float
    rank: float
    triggered: float
    event: Any


def label(item: Any) -> str:
    return repr(item.getId() or item.getName() or "(unnamed)")


def _triggered(trigger: Any, values: Values) -> Iterator[tuple[float, float]]:
    """Each time at which the trigger turns true, and the next at which it turns false."""
    formula = values.formula(trigger and trigger.getMath(), "its trigger")
    terms, bounds = checked_terms(formula, len(values.counted)), {0.0}
    if any(term[0] in ("count", "reached") for term in terms):
        raise accel.InputError(f"its trigger depends on a species, or on what an event sets; {_CURE}")
    for name, *operands in terms:
        if name in RELATIONS and all(each == ["time"] or isinstance(each, float) for each in operands):
            bounds |= {each for each in operands if isinstance(each, float) and 0 < each < math.inf}
        elif ["time"] in operands or name == formula[0] == "time":
            raise accel.InputError(f"its trigger must compare the time itself with constants; {_CURE}")
    # The truth can change only at a bound, or just after one.
    times = np.repeat(sorted(bounds), 2)
    probes = np.where(np.arange(len(times)) % 2, np.nextafter(times, math.inf), times)
    holds = np.broadcast_to(evaluate(formula, lambda _: probes), len(times)) != 0
    changes = np.diff(np.array([trigger.getInitialValue(), *holds], int))
    for k in np.flatnonzero(changes > 0):
        yield float(times[k]), float(times[k:][changes[k:] < 0].min(initial=math.inf))


def _constant(part: Any, what: str, values: Values) -> float:
    if part is None or not part.isSetMath():
        return 0.0
    if not isinstance(value := values.formula(part.getMath(), what), float) or math.isnan(value):
        raise accel.InputError(f"{what} is not a constant; {_CURE}")
    return value


def _firings(event: Any, values: Values) -> Iterator[_Firing]:
    if (delay := _constant(event.getDelay(), "its delay", values)) < 0:
        raise accel.InputError("its delay is negative")
    rank = -_constant(event.getPriority(), "its priority", values)
    for start, end in _triggered(event.getTrigger(), values):
        if start + delay < math.inf and (event.getTrigger().getPersistent() or not delay or start + delay < end):
            yield _Firing(start + delay, rank, start, event)


def _assignments(firing: _Firing, values: Values) -> Iterator[tuple[str, Formula]]:
    for assignment in firing.event.getListOfEventAssignments():
        if not assignment.isSetMath():
            continue
        name, source = assignment.getVariable(), values.source
        if name in values.rules or (name not in values.species and source.getParameter(name) is None):
            raise accel.InputError(f"it sets {name!r}, but only species and parameters without a rule can be set")
        formula = values.formula(assignment.getMath(), f"its formula for {name!r}")
        checked_terms(formula, len(values.counted))
        if not isinstance(formula, float):
            if name not in values.counted:
                raise accel.InputError(f"it sets {name!r} from a species' count, but replicates share their constants")
            if firing.triggered < firing.time and firing.event.getUseValuesFromTriggerTime():
                raise accel.InputError(f"it sets {name!r} from counts that are taken before its delay")
        yield name, formula


def stages(start: Values) -> list[Stage]:
    """In order of time. The first is at 0, even if no event is."""
    events = list(start.source.getListOfEvents())
    targets = {each.getVariable() for event in events for each in event.getListOfEventAssignments()}
    # What an event sets is no constant for a trigger, and this leaf marks it as such.
    unsettled = start.changed({name: ["reached", 0.0] for name in targets}, ["time"])
    firings: list[_Firing] = []
    for event in events:
        with about(f"the event {label(event)}", event.getLine()):
            firings += _firings(event, unsettled)
        if len(firings) > MOST_FIRINGS:
            raise accel.InputError(f"the events fire more often than the limit of {MOST_FIRINGS:,} times")
    found = [Stage(0.0, "", start, {})]
    firings.sort(key=lambda firing: firing[:2])
    for time, group in itertools.groupby(firings, lambda firing: firing.time):
        together, changes = list(group), dict[str, Formula]()
        for firing in together:
            values = found[-1].values.changed(changes, time)
            if firing.event.getUseValuesFromTriggerTime():
                earlier = [stage.values for stage in found if stage.time < firing.triggered]
                values = (earlier[-1] if earlier else start).changed({}, firing.triggered)
            with about(f"the event {label(firing.event)}", firing.event.getLine()):
                changes |= _assignments(firing, values)
        species = {name: changes.pop(name) for name in list(changes) if name in start.counted}
        names = " and ".join(dict.fromkeys(label(firing.event) for firing in together))
        found[len(found) if time else 0 :] = [Stage(time, names, found[-1].values.changed(changes), species)]
    return found


def over_time(found: list[Stage], seconds: float) -> Values:
    """The values for any time of a run, in which each constant that events set steps from one number to the next."""
    first, stepped = found[0].values, {}
    for name in found[-1].values.assigned:
        parts: list[Formula] = []
        for before, stage in reversed(list(itertools.pairwise(found))):
            if (value := stage.values.assigned.get(name)) != before.values.assigned.get(name):
                parts += [value, ["reached", stage.time * seconds]]
        stepped[name] = ["piecewise", *parts, first.value(name) if first.has_value(name) else math.nan]
    return first.changed(stepped, ["divide", ["time"], seconds])
