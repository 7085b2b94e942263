"""Writes small SBML models, with libSBML."""

import libsbml


def _math(text):
    return libsbml.parseL3Formula(text)


def sbml(species, reactions=(), parameters=None, rules=None, events=(), compartments=None, unit="item", starts=None):
    """A species is `name`, or `name@compartment`; `$` before it makes a boundary, and `[` a concentration.

    A reaction is (reactants, products, law), and an event (trigger, assignments), perhaps with a dict of options.
    """
    document = libsbml.SBMLDocument(3, 1)
    model = document.createModel()
    model.setSubstanceUnits(unit), model.setExtentUnits(unit)
    model.setTimeUnits("second"), model.setVolumeUnits("litre")
    for name, size in (compartments or {"cell": 1}).items():
        each = model.createCompartment()
        each.setId(name), each.setSize(abs(size)), each.setConstant(True)
        each.setSpatialDimensions(3 if size > 0 else 2)
    for text, start in species.items():
        name, _, home = text.strip("$[").partition("@")
        each = model.createSpecies()
        each.setId(name), each.setCompartment(home or "cell"), each.setConstant(False)
        each.setBoundaryCondition("$" in text), each.setHasOnlySubstanceUnits("[" not in text)
        (each.setInitialConcentration if "[" in text else each.setInitialAmount)(start)
    for name in {**(rules or {}), **(parameters or {})}:
        if model.getSpecies(name) is None and model.getCompartment(name) is None:
            each = model.createParameter()
            each.setId(name), each.setConstant(False)
            if name in (parameters or {}):
                each.setValue(parameters[name])
    for name, formula in (starts or {}).items():
        each = model.createInitialAssignment()
        each.setSymbol(name), each.setMath(_math(formula))
    for name, formula in (rules or {}).items():
        each = model.createAssignmentRule()
        each.setVariable(name), each.setMath(_math(formula))
    for number, (left, right, law) in enumerate(reactions):
        each = model.createReaction()
        each.setId(f"r{number}"), each.setReversible(False), each.setFast(False)
        for names, create in ((left, each.createReactant), (right, each.createProduct)):
            for name in names.split():
                reference = create()
                reference.setSpecies(name), reference.setStoichiometry(1), reference.setConstant(True)
        for name in sorted(set(law.split()) - {*left.split(), *right.split()}):
            if model.getSpecies(name) is not None:
                each.createModifier().setSpecies(name)
        each.createKineticLaw().setMath(_math(law))
    for number, (trigger, assignments, *more) in enumerate(events):
        options, each = more[0] if more else {}, model.createEvent()
        each.setId(f"e{number}"), each.setUseValuesFromTriggerTime(options.get("early", True))
        part = each.createTrigger()
        part.setMath(_math(trigger))
        part.setInitialValue(options.get("initial", False)), part.setPersistent(options.get("persistent", True))
        for key, create in (("delay", each.createDelay), ("priority", each.createPriority)):
            if key in options:
                create().setMath(_math(options[key]))
        for name, formula in assignments.items():
            part = each.createEventAssignment()
            part.setVariable(name), part.setMath(_math(formula))
    return libsbml.writeSBMLToString(document)
