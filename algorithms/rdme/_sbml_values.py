"""What the names in an SBML model stand for, as formulas in the counts of particles and the time."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

import accel

from ._formulas import OPERATIONS, Formula, applied
from ._kinetics import NotMassAction


def _operation(sbml: Any, node: Any) -> str:
    """MathML's name for it. libSBML names no operator, and a user's function may be called anything."""
    operators = {sbml.AST_PLUS: "plus", sbml.AST_MINUS: "minus", sbml.AST_TIMES: "times", sbml.AST_DIVIDE: "divide"}
    operators |= {sbml.AST_POWER: "power", sbml.AST_FUNCTION_POWER: "power", sbml.AST_FUNCTION_DELAY: "delay"}
    name = str(operators.get(node.getType()) or node.getName() or sbml.formulaToL3String(node))
    if name not in OPERATIONS or node.getType() == sbml.AST_FUNCTION:
        raise NotMassAction(f"uses {name}")
    return name


def formula_of(sbml: Any, node: Any, value_of: Callable[[str], Formula], time: Formula) -> Formula:
    if node is None:
        raise NotMassAction("is empty")
    kind = node.getType()
    if kind == sbml.AST_NAME:
        return value_of(node.getName())
    if kind == sbml.AST_NAME_TIME:
        return time
    if node.isNumber() or node.isConstant() or kind == sbml.AST_NAME_AVOGADRO:
        return float(node.getValue())
    name = _operation(sbml, node)
    operands = [formula_of(sbml, node.getChild(k), value_of, time) for k in range(node.getNumChildren())]
    if len(operands) == 1 and name in (implied := {"minus": 0.0, "root": 2.0, "log": 10.0}):
        operands.insert(0, implied[name])
    if OPERATIONS[name][1] not in (None, len(operands)):
        raise NotMassAction(f"gives {name} the wrong number of operands")
    return applied(name, *operands)


class Values:
    """The model at one moment. `assigned` has what events have changed, in the model's own units.

    `counted` gives each species on the lattice its id, and `particles` is what one unit of a species is there.
    """

    def __init__(self, sbml: Any, source: Any) -> None:
        self.sbml, self.source = sbml, source
        self.species = {each.getId(): each for each in source.getListOfSpecies()}
        self.rules = {each.getVariable(): each.getMath() for each in source.getListOfRules()}
        self.counted: dict[str, int] = {}
        self.particles: Mapping[str, float] = {}
        self.assigned: dict[str, Formula] = {}
        self.time: Formula = ["time"]
        self._known: dict[str, Formula | None] = {}

    def changed(self, assigned: Mapping[str, Formula], time: Formula | None = None) -> Values:
        values = copy.copy(self)
        values.assigned, values._known = {**self.assigned, **assigned}, {}
        values.time = self.time if time is None else time
        return values

    def formula(self, node: Any, what: str) -> Formula:
        try:
            return formula_of(self.sbml, node, self.value, self.time)
        except NotMassAction as error:
            raise accel.InputError(f"{what} {error}") from None
        except RecursionError:
            raise accel.InputError(f"{what} is nested too deeply") from None

    def size(self, compartment: str) -> float:
        if compartment in self.rules:
            if not isinstance(size := self.formula(self.rules[compartment], f"the rule for {compartment!r}"), float):
                raise accel.InputError(f"the rule for {compartment!r} changes a compartment's size, which is fixed")
            return size
        declared = self.source.getCompartment(compartment)
        return float(declared.getSize()) if declared.isSetSize() else 1.0

    def per_amount(self, name: str) -> float:
        """A species' name stands for its amount times this."""
        species = self.species[name]
        return 1.0 if species.getHasOnlySubstanceUnits() else 1 / self.size(species.getCompartment())

    def initial_amount(self, name: str) -> float:
        species = self.species[name]
        if species.isSetInitialAmount():
            return float(species.getInitialAmount())
        if not species.isSetInitialConcentration():
            raise accel.InputError(f"the species {name!r} has no initial amount or concentration")
        return float(species.getInitialConcentration()) * self.size(species.getCompartment())

    def has_value(self, name: str) -> bool:
        """Whether a species or a parameter has a number. One that nothing uses need not."""
        if name in self.assigned:
            return True
        if (species := self.species.get(name)) is None:
            return bool(self.source.getParameter(name).isSetValue())
        return bool(species.isSetInitialAmount() or species.isSetInitialConcentration())

    def in_particles(self, name: str, value: Formula) -> Formula:
        """From a value of a species' name."""
        return applied("times", value, self.particles[name] / self.per_amount(name))

    def value(self, name: str) -> Formula:
        if name in self.assigned:
            return self.assigned[name]
        if name in self.rules:
            if name not in self._known:
                self._known[name] = None
                try:
                    self._known[name] = formula_of(self.sbml, self.rules[name], self.value, self.time)
                except BaseException:
                    del self._known[name]
                    raise
            if self._known[name] is None:
                raise NotMassAction(f"uses {name!r}, whose rule depends on itself")
            return self._known[name]
        if name in self.counted:
            # Before the lattice is laid out, it matters only that this is no constant.
            return ["times", ["count", self.counted[name]], self.per_amount(name) / self.particles.get(name, 1.0)]
        if name in self.species:
            return self.initial_amount(name) * self.per_amount(name)
        if self.source.getCompartment(name) is not None:
            return self.size(name)
        if self.source.getReaction(name) is not None:
            raise NotMassAction(f"uses the rate of the reaction {name!r}; write out its law instead")
        if (parameter := self.source.getParameter(name)) is None or not parameter.isSetValue():
            raise NotMassAction(f"uses {name!r}, which has no value")
        return float(parameter.getValue())
