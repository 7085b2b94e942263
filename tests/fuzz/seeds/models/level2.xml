<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"><model>
<notes><p xmlns="http://www.w3.org/1999/xhtml">Dimers</p></notes>
<listOfUnitDefinitions><unitDefinition id="substance"><listOfUnits><unit kind="item"/></listOfUnits></unitDefinition>
</listOfUnitDefinitions><listOfCompartments><compartment id="cell"/></listOfCompartments>
<listOfSpecies><species id="A" compartment="cell" initialAmount="10"/><species id="B" compartment="cell" initialAmount="0"/>
</listOfSpecies><listOfReactions><reaction id="r">
<listOfReactants><speciesReference species="A" stoichiometry="2"/></listOfReactants>
<listOfProducts><speciesReference species="B"/></listOfProducts>
<kineticLaw><math xmlns="http://www.w3.org/1998/Math/MathML"><apply><times/><apply><plus/><ci>k</ci><pi/><cn type="e-notation">1<sep/>-2</cn></apply>
<apply><power/><ci>A</ci><cn>2</cn></apply></apply></math>
<listOfParameters><parameter id="k" value="0.5"/></listOfParameters></kineticLaw>
</reaction></listOfReactions></model></sbml>
