"""Opens an SBML document with libSBML, and reads its units."""

from __future__ import annotations

import math
from typing import Any

import accel

from ._checks import amount
from ._model import AVOGADRO

# Each kind of unit, in particles, litres or seconds, with the exponent that it must have. The first is the default.
_UNITS = {
    "substance": {"mole": (AVOGADRO, 1), "item": (1.0, 1), "avogadro": (AVOGADRO, 1), "dimensionless": (1.0, 1)},
    "volume": {"litre": (1.0, 1), "liter": (1.0, 1), "metre": (1000.0, 3), "meter": (1000.0, 3)},
    "time": {"second": (1.0, 1)},
}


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


def parse(sbml: Any, text: str) -> Any:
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
        name = rule.getVariable()
        if not rule.isAssignment():
            what = f"rate rule for {name!r}" if rule.isRate() else "algebraic rule"
            raise accel.InputError(f"the {what} cannot be run; write it as reactions", line=rule.getLine())
        if all(find(name) is None for find in (source.getSpecies, source.getParameter, source.getCompartment)):
            raise accel.InputError(
                f"the rule for {name!r} sets no species, parameter or compartment", line=rule.getLine()
            )
    if source.getNumFunctionDefinitions() or source.getNumInitialAssignments():
        _expand(sbml, document)
    for assignment in document.getModel().getListOfInitialAssignments():
        # libSBML expands nothing in a model that breaks any of its rules.
        _require_valid(document)
        raise accel.InputError(f"the initial assignment to {assignment.getSymbol()!r} has no value; give a number")
    return document


class Units:
    """`assumed` gathers the units that the model leaves out."""

    def __init__(self, sbml: Any, source: Any) -> None:
        self._sbml, self._source = sbml, source
        self.assumed: set[str] = set()

    def of(self, quantity: str, name: str) -> float:
        known = _UNITS[quantity]
        definition = self._source.getUnitDefinition(name or quantity)
        if definition is None and name in ("", quantity):
            self.assumed.add(name := next(iter(known)))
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
