<sbml xmlns="http://www.sbml.org/sbml/level1" level="1" version="2"><model name="m">
<listOfCompartments><compartment name="cell" volume="1"/></listOfCompartments>
<listOfSpecies><species name="A" compartment="cell" initialAmount="1e-6"/></listOfSpecies>
<listOfReactions><reaction name="r"><listOfReactants><speciesReference species="A"/></listOfReactants>
<kineticLaw formula="(2 + 1) * A"/></reaction></listOfReactions></model></sbml>
