"""SBML: units, the ways to write mass action, and what is refused."""

import pytest

import accel
from accel.algorithms import rdme

libsbml = pytest.importorskip("libsbml")

AVOGADRO = 6.02214076e23
LATTICE = {"shape": (4, 4, 4), "spacing": 1e-7, "dt": 1e-3, "diffusion": 1e-12}
# The particles in one of its sites at 1 M.
OMEGA = AVOGADRO * 1e-18


def math(formula):
    return libsbml.writeMathMLToString(libsbml.parseL3Formula(formula)).partition("?>")[2]


def document(law, reactants="A B", products="C", units='substanceUnits="item" extentUnits="item"', more="", size=1):
    counted = "item" in units
    species = "".join(
        f'<species id="{name}" compartment="cell" {"initialAmount" if counted else "initialConcentration"}="{start}" '
        f'hasOnlySubstanceUnits="{str(counted).lower()}" boundaryCondition="{str(name == "F").lower()}" '
        'constant="false"/>'
        for name, start in {"A": 10, "B": 0, "C": 0, "F": 3}.items()
    )
    sides = "".join(
        f"<listOf{side}>"
        + "".join(f'<speciesReference species="{name}" stoichiometry="1" constant="true"/>' for name in names.split())
        + f"</listOf{side}>"
        for side, names in (("Reactants", reactants), ("Products", products))
        if names
    )
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level3/version1/core" level="3" version="1">
<model {units} volumeUnits="litre" timeUnits="second">
<listOfFunctionDefinitions><functionDefinition id="times_of">{math("lambda(a, b, a * b)")}</functionDefinition>
</listOfFunctionDefinitions>
<listOfUnitDefinitions><unitDefinition id="umol"><listOfUnits>
<unit kind="mole" exponent="1" scale="-6" multiplier="1"/></listOfUnits></unitDefinition></listOfUnitDefinitions>
<listOfCompartments><compartment id="cell" size="{size}" spatialDimensions="3" constant="true"/></listOfCompartments>
<listOfSpecies>{species}</listOfSpecies>
<listOfParameters><parameter id="k" value="0.5" constant="true"/></listOfParameters>
<listOfReactions><reaction id="binding" reversible="true" fast="false">{sides}<kineticLaw>{math(law)}
<listOfLocalParameters><localParameter id="back" value="2"/></listOfLocalParameters></kineticLaw></reaction>
</listOfReactions>{more}</model></sbml>"""


@pytest.fixture
def load(tmp_path):
    def read(text, **changes):
        (tmp_path / "model.xml").write_text(text)
        return rdme.load_model(tmp_path / "model.xml", **LATTICE | changes)

    return read


@pytest.mark.parametrize(
    ("law", "reactants", "products", "expected"),
    [
        ("k * A * B - back * C", "A B", "C", {"A + B -> C": 32, "C -> A + B": 2}),
        ("times_of(k, A) * (A - 1) / 2", "A A", "B", {"2 A -> B": 16}),
        ("k * A^2", "A A", "B", {"2 A -> B": 32}),
        ("k", "", "A", {"-> A": 0.5 / 64}),
        ("k * A", "A", "A A", {"A -> 2 A": 0.5}),
        ("k * B * A", "A", "C", {"A + B -> C + B": 32}),
        ("k * F * A", "F A", "", {"A ->": 1.5}),
    ],
)
def test_counted_molecules_fill_the_lattice(load, law, reactants, products, expected):
    model = load(document(law, reactants, products))
    assert {each.equation: each.propensity for each in model._reactions} == pytest.approx(expected)
    assert [(each.species, each.number) for each in model._placements] == [("A", 10), ("B", 0), ("C", 0)]


@pytest.mark.parametrize("level", [2, 3])
def test_moles_keep_their_concentration(load, level):
    units = 'substanceUnits="umol" extentUnits="umol"'
    parsed = libsbml.readSBMLFromString(document("cell * (k * A * B - back * C)", units=units, size=2.5))
    assert level == 3 or parsed.setLevelAndVersion(2, 4, False)
    model = load(libsbml.writeSBMLToString(parsed), diffusion={"B": 0.0, "*": 1e-12})
    assert [each.propensity for each in model._reactions] == pytest.approx([0.5e6 / OMEGA, 2])
    assert model._placements[0].number == round(10e-6 * OMEGA * 64)
    assert model._diffusion == [1e-12, 0, 1e-12]


EVENT = f"""<listOfEvents><event id="pulse" useValuesFromTriggerTime="true">
<trigger initialValue="true" persistent="true">{math("A > 1")}</trigger></event></listOfEvents>"""
RULE = f'<listOfRules><assignmentRule variable="C">{math("2 * A")}</assignmentRule></listOfRules>'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (document("k * A * B / (1 + A)"), "'binding': its law.*divides by a species"),
        (document("k * A * B * C"), "'binding'.*is of order 3"),
        (document("k * A"), "not proportional to each 'B'"),
        (document("k * A * B * exp(time)"), "uses exp"),
        (document("k * A * B / 0"), "has no value"),
        (document("k * A * B", more=EVENT), "the event 'pulse'"),
        (document("k * A * B", more=RULE), "the rule for 'C'"),
        (
            document("k * A * B").replace('"B" compartment="cell"', '"B" compartment="nucleus"'),
            "no declared compartment",
        ),
        (document("k * A * B").replace('stoichiometry="1"', 'stoichiometry="0.5"'), "stoichiometry of 'A'"),
        (document("k * A * B")[:900], "not valid SBML"),
        ("<html></html>", "SBML"),
    ],
    ids=lambda value: value[:30] if len(value) < 100 else "",
)
def test_the_rest_is_refused_by_name(load, text, cause):
    with pytest.raises(accel.InputError, match=f"model.xml.*{cause}"):
        load(text)


def test_a_missing_lattice_and_missing_units_are_told(load):
    with pytest.raises(accel.InputError, match="give --spacing, --diffusion"):
        load(document("k * A * B"), spacing=None, diffusion=None)
    with pytest.warns(RuntimeWarning, match="assumed: mole"):
        load(document("k * A * B", units=""))
