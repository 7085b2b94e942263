"""Reads an SBML model of one compartment, with mass action of order up to two, onto a lattice that the user gives."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any

import accel

from .._extras import require
from . import _worker
from ._checks import amount, unknown
from ._kinetics import NotMassAction, Polynomial, mass_action, multiplied_out
from ._model import AVOGADRO, Model

# Each kind of unit, in particles, litres or seconds, with the exponent that it must have. The first is the default.
_UNITS = {
    "substance": {"mole": (AVOGADRO, 1), "item": (1.0, 1), "avogadro": (AVOGADRO, 1), "dimensionless": (1.0, 1)},
    "volume": {"litre": (1.0, 1), "liter": (1.0, 1), "metre": (1000.0, 3), "meter": (1000.0, 3)},
    "time": {"second": (1.0, 1)},
}


def _label(item: Any) -> str:
    return repr(item.getId() or item.getName() or "(unnamed)")


def _invalid(error: Any) -> accel.InputError:
    return accel.InputError(f"this is not valid SBML: {error.getShortMessage()}", line=error.getLine() or None)


def _require_valid(document: Any) -> None:
    for error in map(document.getError, range(document.getNumErrors())):
        if error.isError():
            raise _invalid(error)


def _expand(sbml: Any, document: Any) -> None:
    # libSBML reads on past a wrong namespace or a missing attribute, and then crashes as it expands the model.
    _require_valid(document)
    for conversion in ("expandFunctionDefinitions", "expandInitialAssignments"):
        properties = sbml.ConversionProperties()
        properties.addOption(conversion, True)
        document.convert(properties)


def _parse(sbml: Any, text: str) -> Any:
    # libSBML would add a missing declaration on a line of its own, and so count every line as the next.
    text = text.lstrip() if text.lstrip().startswith("<?xml") else '<?xml version="1.0" encoding="UTF-8"?>' + text
    if "<!DOCTYPE" in text:  # Its entities could bring in other files.
        raise accel.InputError("SBML has no DOCTYPE; remove it")
    document = sbml.readSBMLFromString(text)
    for error in map(document.getError, range(document.getNumErrors())):
        if error.isFatal() or (error.isError() and error.isXML()) or document.getModel() is None:
            raise _invalid(error)
    if (source := document.getModel()) is None:
        raise accel.InputError("this SBML file has no model")
    for name in (document.getPlugin(k).getPackageName() for k in range(document.getNumPlugins())):
        if document.getLevel() > 2 and name != "l3v2extendedmath" and document.getPackageRequired(name):
            raise accel.InputError(f"the SBML package {name!r} is not supported; flatten the model, or remove its use")
    for rule in source.getListOfRules():
        raise accel.InputError(f"the rule for {rule.getVariable() or '(algebraic)'!r} cannot be run; remove it")
    for event in source.getListOfEvents():
        raise accel.InputError(f"the event {_label(event)} cannot be run; remove it, and use a hook in Python")
    if source.getNumFunctionDefinitions() or source.getNumInitialAssignments():
        _expand(sbml, document)
    for assignment in document.getModel().getListOfInitialAssignments():
        # libSBML expands nothing in a model that breaks any of its rules.
        _require_valid(document)
        raise accel.InputError(f"the initial assignment to {assignment.getSymbol()!r} has no value; give a number")
    return document


class _Importer:
    def __init__(self, sbml: Any, source: Any, model: Model) -> None:
        self._sbml, self._source, self._model = sbml, source, model
        self._assumed: set[str] = set()
        self._species = {each.getId(): each for each in source.getListOfSpecies()}
        compartments = sorted({each.getCompartment() for each in self._species.values()})
        if len(compartments) != 1 or (compartment := source.getCompartment(compartments[0])) is None:
            raise accel.InputError(f"the species must be in one declared compartment, not in {compartments}")
        self._size = amount(compartment.getSize() if compartment.isSetSize() else 1.0, "the volume", positive=True)
        for each in (source, *self._species.values()):
            if each.isSetConversionFactor():
                raise accel.InputError(f"the conversion factor of {_label(each)} is not supported; use stoichiometry")
        self._seconds = self._unit("time", source.getTimeUnits())
        self._particles = {
            name: self._unit("substance", each.getSubstanceUnits() or source.getSubstanceUnits())
            for name, each in self._species.items()
        }
        self._extent = self._unit("substance", source.getExtentUnits() or source.getSubstanceUnits())
        # Molecules that are counted keep their numbers. Moles keep their concentration, in the lattice's volume.
        self._share = 1.0
        if self._extent != 1:
            litres = self._size * self._unit("volume", compartment.getUnits() or source.getVolumeUnits())
            self._share = model._sites * model.spacing**3 * 1000 / amount(litres, "the volume", positive=True)
            amount(self._share / model._sites, "a site's share of the volume", positive=True)
        if self._assumed and source.getLevel() > 2:
            assumed = ", ".join(sorted(self._assumed))
            warnings.warn(
                f"the SBML model leaves out units; these are assumed: {assumed}", RuntimeWarning, stacklevel=4
            )

    def _unit(self, quantity: str, name: str) -> float:
        known = _UNITS[quantity]
        definition = self._source.getUnitDefinition(name or quantity)
        if definition is None and name in ("", quantity):
            self._assumed.add(name := next(iter(known)))
        parts = [(name, 1.0, 1.0)]
        if definition is not None:
            parts = [
                (
                    self._sbml.UnitKind_toString(u.getKind()),
                    u.getMultiplier() * float(f"1e{u.getScale()}"),
                    u.getExponentAsDouble(),
                )
                for u in definition.getListOfUnits()
            ]
        if len(parts) != 1 or parts[0][0] not in known or parts[0][2] != known[parts[0][0]][1]:
            raise accel.InputError(
                f"{name or quantity!r} is not a unit of {quantity}; use a multiple of {next(iter(known))}"
            )
        kind, factor, exponent = parts[0]
        # Unlike a power, a product overflows without an exception.
        return amount(
            math.prod([known[kind][0], *[factor] * int(exponent)]), f"the unit {name or quantity!r}", positive=True
        )

    def _is_fixed(self, name: str) -> bool:
        """Such a species is a constant in the laws, and is not put on the lattice."""
        return bool(self._species[name].getBoundaryCondition() or self._species[name].getConstant())

    def _amount(self, name: str) -> float:
        species = self._species[name]
        if not species.isSetInitialAmount() and not species.isSetInitialConcentration():
            raise accel.InputError(f"the species {name!r} has no initial amount or concentration")
        value = (
            species.getInitialAmount()
            if species.isSetInitialAmount()
            else species.getInitialConcentration() * self._size
        )
        return amount(value, f"the initial amount of {name!r}")

    def add_species(self, diffusion: float | Mapping[str, float]) -> None:
        names = [name for name in self._species if not self._is_fixed(name)]
        for name in diffusion if isinstance(diffusion, Mapping) else ():
            if name not in (*names, "*"):
                raise unknown("species", name, names)
        for name in names:
            coefficient = diffusion.get(name, diffusion.get("*")) if isinstance(diffusion, Mapping) else diffusion
            if coefficient is None:
                raise accel.InputError(f"give a diffusion coefficient for {name!r}, or one for all species")
            self._model.species(name, coefficient)
            count = min(self._amount(name) * self._particles[name] * self._share, 2.0**62)
            if count and not round(count):
                message = f"the lattice is so small that it holds {count:.2g} of {name!r}, and so starts with none"
                warnings.warn(message, RuntimeWarning, stacklevel=4)
            self._model.place(name, round(count))

    def _value(self, law: Any, name: str) -> Polynomial:
        """What a name in a law stands for, in numbers of particles in the whole compartment."""
        parameter = law.getParameter(name)
        if parameter is None and name in self._species:
            per_amount = 1.0 if self._species[name].getHasOnlySubstanceUnits() else 1 / self._size
            if self._is_fixed(name):
                return {(): self._amount(name) * per_amount}
            return {(name,): per_amount / self._particles[name]}
        if parameter is None and (compartment := self._source.getCompartment(name)) is not None:
            return {(): compartment.getSize() if compartment.isSetSize() else 1.0}
        parameter = self._source.getParameter(name) if parameter is None else parameter
        if parameter is None or not parameter.isSetValue():
            raise NotMassAction(f"uses {name!r}, which has no value")
        return {(): parameter.getValue()}

    def _side(self, references: Any) -> Counter[str]:
        side: Counter[str] = Counter()
        for reference in references:
            name, count = reference.getSpecies(), reference.getStoichiometry()
            if name not in self._species:
                raise unknown("species", name, self._species)
            count = 1.0 if math.isnan(count) else count
            if reference.isSetStoichiometryMath() or not 0 <= count < 1e9 or count % 1:
                raise accel.InputError(f"the stoichiometry of {name!r} must be a whole number")
            if not self._is_fixed(name):
                if self._particles[name] != self._extent:
                    raise accel.InputError(f"{name!r} must have the same unit of substance as the model's extent")
                side[name] += int(count)
        return +side

    def add_reaction(self, reaction: Any) -> None:
        law = reaction.getKineticLaw()
        if reaction.getFast() and reaction.isSetFast():
            raise accel.InputError("it is marked as fast; give it a rate")
        if law is None or not law.isSetMath():
            raise accel.InputError("it has no kinetic law")
        sides = self._side(reaction.getListOfReactants()), self._side(reaction.getListOfProducts())
        try:
            steps = mass_action(multiplied_out(self._sbml, law.getMath(), lambda name: self._value(law, name)), *sides)
        except (NotMassAction, ArithmeticError, ValueError, IndexError, RecursionError) as error:
            cause = error if isinstance(error, NotMassAction) else "has no value"
            raise accel.InputError(
                f"its law, {self._sbml.formulaToL3String(law.getMath())}, {cause}. Only mass action of order 0, 1 or "
                "2 can be run; split the reaction into such steps"
            ) from None
        for left, right, constant in steps:
            of_a_site = (self._share / self._model._sites) ** (1 - left.total())
            self._model._add_reaction(
                None, left, right, None, constant * self._extent / self._seconds * of_a_site, None
            )


def read_model(text: str, settings: dict[str, Any]) -> Model:
    sbml = require("libsbml", "SBML")
    # libSBML and its wrapper need far more time and memory for a byte than a reader of arrays does.
    _worker.allow(50 * len(text))
    # The model is valid only as long as its document lives.
    document = _parse(sbml, text)
    if missing := [name for name in ("shape", "spacing", "dt", "diffusion") if name not in settings]:
        raise accel.InputError(f"SBML describes no lattice; give {', '.join(f'--{name}' for name in missing)}")
    model = Model(**{name: value for name, value in settings.items() if name != "diffusion"})
    importer = _Importer(sbml, document.getModel(), model)
    importer.add_species(settings["diffusion"])
    if not model._ids:
        raise accel.InputError("every species is constant, so there is nothing to simulate")
    for reaction in document.getModel().getListOfReactions():
        try:
            importer.add_reaction(reaction)
        except accel.InputError as error:
            raise accel.InputError(
                f"the reaction {_label(reaction)}: {error.message}", line=reaction.getLine()
            ) from None
    return model
