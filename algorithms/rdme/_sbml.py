"""Reads an SBML model of mass action, with its rules, timed events and compartments, onto the user's lattice."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

import accel

from .. import _worker
from .._checks import choice
from .._extras import require
from . import _compartments, _masks, _sbml_events
from ._checks import about, amount, unknown
from ._formulas import Formula, checked_terms, values_at
from ._kinetics import NotMassAction, Polynomial, mass_action, multiplied_out
from ._model import Event, Model
from ._sbml_document import Units, parse
from ._sbml_events import Stage, label
from ._sbml_values import Values, formula_of

OPTIONS = "diffusion", "amounts", "regions"
_IN_MOLES = "The model's amounts are in moles; if they are meant as numbers of molecules, give --amounts molecules"
# What laying out the compartments takes for each site.
_LAYOUT_BYTES = 16


class _Step(NamedTuple):
    """One direction of a reaction. `constants` has an entry for each stage, in particles and the model's time."""

    reaction: Any
    left: Counter[str]
    right: Counter[str]
    constants: list[float]


class _Importer:
    def __init__(self, sbml: Any, source: Any, model: Model, settings: dict[str, Any]) -> None:
        self._sbml, self._source, self._model = sbml, source, model
        self._units, self._values = Units(sbml, source), Values(sbml, source)
        self._species = self._values.species
        for each in (source, *self._species.values()):
            if each.isSetConversionFactor():
                raise accel.InputError(f"the conversion factor of {label(each)} is not supported; use stoichiometry")
        self._add_species(settings["diffusion"])
        for name, each in self._species.items():
            if source.getCompartment(home := each.getCompartment()) is None:
                raise accel.InputError(f"the species {name!r} is in {home!r}, which is no declared compartment")
        for home in dict.fromkeys(each.getCompartment() for each in self._species.values()):
            amount(self._values.size(home), f"the size of {home!r}", positive=True)
        homes = {name: self._species[name].getCompartment() for name in model._ids}
        self._inhabited = [each.getId() for each in source.getListOfCompartments() if each.getId() in homes.values()]
        self._lay_out(settings.get("regions"))
        self._habitats = _compartments.Habitats(model, homes)
        self._read_units(choice(settings.get("amounts", "file"), "amounts", ("file", "molecules")) == "molecules")

    def _add_species(self, diffusion: float | Mapping[str, float]) -> None:
        """One that reactions do not change is a number in the laws, and is not put on the lattice."""
        names = [
            name
            for name, each in self._species.items()
            if not (each.getBoundaryCondition() or each.getConstant() or name in self._values.rules)
        ]
        if not names:
            raise accel.InputError("every species is constant or set by a rule, so there is nothing to simulate")
        for name in diffusion if isinstance(diffusion, Mapping) else ():
            if name not in (*names, "*"):
                raise unknown("species", name, names)
        for name in names:
            coefficient = diffusion.get(name, diffusion.get("*")) if isinstance(diffusion, Mapping) else diffusion
            if coefficient is None:
                raise accel.InputError(f"give a diffusion coefficient for {name!r}, or one for all species")
            self._values.counted[name] = self._model.species(name, coefficient)

    def _volumes(self) -> dict[str, float | None]:
        """In litres, of each compartment that has particles. Beside a volume, a surface has None."""
        compartments = [self._source.getCompartment(name) for name in self._inhabited]
        solid = [each.getId() for each in compartments if not each.getSpatialDimensionsAsDouble() < 3]
        volumes: dict[str, float | None] = dict.fromkeys(self._inhabited)
        for name in solid or self._inhabited:
            own = self._source.getCompartment(name).getUnits()
            unit = self._units.of("volume", own or self._source.getVolumeUnits())
            volumes[name] = amount(self._values.size(name) * unit, f"the volume of {name!r}", positive=True)
        return volumes

    def _lay_out(self, regions: Any) -> None:
        if regions is None and len(self._inhabited) == 1:
            return
        _masks.require_room_to_paint(self._model.shape, _LAYOUT_BYTES)
        _worker.allow(_LAYOUT_BYTES * self._model._sites)
        if regions is None:
            _compartments.lay_in_layers(self._model, self._volumes())
        else:
            declared = [each.getId() for each in self._source.getListOfCompartments()]
            _compartments.paint(self._model, regions, declared, self._inhabited)

    def _read_units(self, as_molecules: bool) -> None:
        source, model, units = self._source, self._model, self._units

        def substance(name: str) -> float:
            return 1.0 if as_molecules else units.of("substance", name or source.getSubstanceUnits())

        self._seconds, self._extent = units.of("time", source.getTimeUnits()), substance(source.getExtentUnits())
        self._particles = {name: substance(each.getSubstanceUnits()) for name, each in self._species.items()}
        # Molecules that are counted keep their numbers. Moles keep their concentration, in the lattice's volume.
        self._share = 1.0
        if self._extent != 1:
            volumes = {name: litres for name, litres in self._volumes().items() if litres}
            self._share = self._habitats.sites(volumes) * model.spacing**3 * 1000 / sum(volumes.values())
            amount(self._share / model._sites, "a site's share of the volume", positive=True)
        if {self._extent, *self._particles.values()} != {1}:
            model._advice = f". {_IN_MOLES}"
        self._values.particles = {
            name: amount(each * self._share, f"the unit of {name!r}", positive=True)
            for name, each in self._particles.items()
        }
        self._values = self._values.changed({})
        if units.assumed and source.getLevel() > 2:
            message = f"the SBML model leaves out units; these are assumed: {', '.join(sorted(units.assumed))}"
            warnings.warn(message, RuntimeWarning, stacklevel=4)

    def _polynomial(self, node: Any, values: Values, law: Any = None) -> Polynomial:
        """In numbers of particles in the whole compartment. A `law` has parameters of its own, and a rule has none."""

        def local(name: str) -> Formula | None:
            if (parameter := law and law.getParameter(name)) is None:
                return None
            if not parameter.isSetValue():
                raise NotMassAction(f"uses {name!r}, which has no value")
            return float(parameter.getValue())

        def formula(name: str) -> Formula:
            return values.value(name) if (own := local(name)) is None else own

        def value_of(name: str) -> Polynomial:
            if isinstance(value := formula(name), float):
                return {(): value}
            if name in values.rules:
                return self._polynomial(values.rules[name], values)
            return {(name,): values.per_amount(name) / self._particles[name]}

        return multiplied_out(self._sbml, node, value_of, lambda part: formula_of(self._sbml, part, formula, ["time"]))

    def _side(self, references: Any) -> Counter[str]:
        side: Counter[str] = Counter()
        for reference in references:
            name, count = reference.getSpecies(), reference.getStoichiometry()
            if name not in self._species:
                raise unknown("species", name, self._species)
            count = 1.0 if math.isnan(count) else count
            if reference.isSetStoichiometryMath() or not 0 <= count < 1e9 or count % 1:
                raise accel.InputError(f"the stoichiometry of {name!r} must be a whole number")
            if name in self._model._ids:
                if self._particles[name] != self._extent:
                    raise accel.InputError(f"{name!r} must have the same unit of substance as the model's extent")
                side[name] += int(count)
            elif name in self._values.rules and not self._species[name].getBoundaryCondition():
                raise accel.InputError(f"it changes {name!r}, which the rule for {name!r} sets too")
        return +side

    def _steps(self, reaction: Any, stages: list[Stage]) -> list[_Step]:
        law = reaction.getKineticLaw()
        if reaction.getFast() and reaction.isSetFast():
            raise accel.InputError("it is marked as fast; give it a rate")
        if law is None or not law.isSetMath():
            raise accel.InputError("it has no kinetic law")
        sides = self._side(reaction.getListOfReactants()), self._side(reaction.getListOfProducts())
        steps: list[_Step] = []
        for k, stage in enumerate(stages):
            if not k or stage.values.assigned != stages[k - 1].values.assigned:
                _worker.allow(0)
                try:
                    found = mass_action(self._polynomial(law.getMath(), stage.values, law), *sides)
                except (NotMassAction, ArithmeticError, ValueError, IndexError, RecursionError) as error:
                    cause = error if isinstance(error, NotMassAction) else "has no value"
                    raise accel.InputError(
                        f"its law, {self._sbml.formulaToL3String(law.getMath())}, {cause}. Only mass action of order "
                        "0, 1 or 2 can be run; split the reaction into such steps"
                    ) from None
            for left, right, constant in found:
                # A step whose rate is 0 at first may be switched on by an event.
                if (step := next((each for each in steps if each[1:3] == (left, right)), None)) is None:
                    steps.append(step := _Step(reaction, left, right, [0.0] * len(stages)))
                step.constants[k] += constant
        return steps

    def _add_reactions(self, stages: list[Stage]) -> list[list[float]]:
        """Gives each one's propensity in each stage."""
        model, steps, propensities = self._model, list[_Step](), []
        for reaction in self._source.getListOfReactions():
            with about(f"the reaction {label(reaction)}", reaction.getLine()):
                steps += self._steps(reaction, stages)
        _worker.allow(0 if model._types is None else _LAYOUT_BYTES * model._sites)
        self._habitats.let_meet([step[1:3] for step in steps])
        self._habitats.let_diffuse([step[1:3] for step in steps])
        for reaction, left, right, constants in steps:
            regions, sites = self._habitats.place_of(left, right)
            of_a_site = (self._share / sites) ** (1 - left.total())
            propensities.append([constant * self._extent / self._seconds * of_a_site for constant in constants])
            with about(f"the reaction {label(reaction)}", reaction.getLine(), model._advice):
                number = model._add_reaction(None, left, right, None, propensities[-1][0], regions)
                for later in propensities[-1][1:]:
                    model._with_rate(model._reactions[number], None, later)
        return propensities

    def _place(self, first: Stage) -> None:
        """Events at the time 0 only change how a run starts."""
        model, values = self._model, self._values
        amounts = {name: amount(values.initial_amount(name), f"the initial amount of {name!r}") for name in model._ids}
        counts = {name: min(each * self._particles[name] * self._share, 2.0**62) for name, each in amounts.items()}
        before = np.rint(list(counts.values()))
        for name, formula in first.species.items():
            count = float(values_at(values.in_particles(name, formula), 0, model.dt, before))
            counts[name] = min(amount(count, f"what the event {first.label} gives {name!r}"), 2.0**62)
        for name, count in counts.items():
            if count and not round(count):
                message = f"the lattice is so small that it holds {count:.2g} of {name!r}, and so starts with none"
                warnings.warn(message + model._advice, RuntimeWarning, stacklevel=4)
            model.place(name, round(count), region=self._habitats.of(name))

    def _add_outputs(self, values: Values) -> None:
        """Species are in particles, as the counts are. All else is in the model's own units."""
        for name in dict.fromkeys([*self._species, *values.rules]):
            if name in values.rules:
                formula = values.formula(values.rules[name], f"the rule for {name!r}")
            elif name in values.counted or not values.has_value(name):
                continue
            else:
                formula = values.value(name)
            formula = values.in_particles(name, formula) if name in self._species else formula
            self._model._check_new("output", name, self._model._ids)
            self._model._outputs[name] = self._bounded(formula, f"the rule for {name!r}")

    def _bounded(self, formula: Formula, what: str) -> Formula:
        with about(what):
            checked_terms(formula, len(self._model._ids))
        return formula

    def read(self) -> None:
        for each in self._source.getListOfCompartments():
            self._values.size(each.getId())
        stages = _sbml_events.stages(self._values)
        self._add_outputs(_sbml_events.over_time(stages, self._seconds))
        propensities = self._add_reactions(stages)
        self._place(stages[0])
        for k, (time, names, _, species) in enumerate(stages[1:], 1):
            counts = [
                (name, self._bounded(self._values.in_particles(name, formula), names), self._habitats.of(name))
                for name, formula in species.items()
            ]
            rates = [(number, each[k]) for number, each in enumerate(propensities) if each[k] != each[k - 1]]
            seconds = amount(time * self._seconds, f"the time of the event {names}", positive=True)
            self._model._events.append(Event(seconds, names, counts, rates))


def read_model(text: str, settings: dict[str, Any]) -> Model:
    sbml = require("libsbml", "SBML")
    # libSBML and its wrapper need far more time and memory for a byte than a reader of arrays does.
    _worker.allow(50 * len(text))
    # The model is valid only as long as its document lives.
    document = parse(sbml, text)
    if missing := [name for name in ("shape", "spacing", "dt", "diffusion") if name not in settings]:
        raise accel.InputError(f"SBML describes no lattice; give {', '.join(f'--{name}' for name in missing)}")
    model = Model(**{name: value for name, value in settings.items() if name not in OPTIONS})
    _Importer(sbml, document.getModel(), model, settings).read()
    return model
