"""A model's events and outputs, as the JSON that a run's file keeps."""

from __future__ import annotations

import json

import accel

from .._checks import whole
from ._checks import amount
from ._formulas import checked_terms
from ._model import Event, Model


def to_json(model: Model) -> bytes:
    return json.dumps({"events": [each._asdict() for each in model._events], "outputs": model._outputs}).encode()


def add_from_json(model: Model, data: bytes) -> None:
    stored, species = json.loads(data), len(model._ids)
    for name, formula in stored["outputs"].items():
        model._check_new("output", name, model._ids)
        checked_terms(formula, species)
        model._outputs[name] = formula
    for event in (Event(**each) for each in stored["events"]):
        time = amount(event.time, "an event's time", positive=True)
        if model._events and time < model._events[-1].time:
            raise accel.InputError("its events are not in order of time")
        for name, formula, regions in event.counts:
            model._placement(name, 0, None, regions)
            checked_terms(formula, species)
        for number, propensity in event.propensities:
            reaction = model._reactions[whole(number, "an event's reaction", 0, len(model._reactions) - 1)]
            model._with_rate(reaction, None, propensity)
        model._events.append(event._replace(time=time))
