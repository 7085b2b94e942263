<sbml xmlns="http://www.sbml.org/sbml/level3/version1/core" level="3" version="1">
<model id="m" substanceUnits="umol" extentUnits="umol" volumeUnits="litre" timeUnits="second">
<listOfFunctionDefinitions><functionDefinition id="product"><math xmlns="http://www.w3.org/1998/Math/MathML">
<lambda><bvar><ci>a</ci></bvar><bvar><ci>b</ci></bvar><apply><times/><ci>a</ci><ci>b</ci></apply></lambda></math>
</functionDefinition></listOfFunctionDefinitions>
<listOfUnitDefinitions><unitDefinition id="umol"><listOfUnits>
<unit kind="mole" exponent="1" scale="-6" multiplier="1"/></listOfUnits></unitDefinition></listOfUnitDefinitions>
<listOfCompartments><compartment id="cell" size="2" spatialDimensions="3" constant="true"/></listOfCompartments>
<listOfSpecies>
<species id="A" compartment="cell" initialConcentration="1" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
<species id="B" compartment="cell" initialAmount="0" hasOnlySubstanceUnits="true" boundaryCondition="false" constant="false"/>
<species id="F" compartment="cell" initialAmount="3" hasOnlySubstanceUnits="false" boundaryCondition="true" constant="false"/>
</listOfSpecies>
<listOfParameters><parameter id="k" constant="true"/></listOfParameters>
<listOfInitialAssignments><initialAssignment symbol="k"><math xmlns="http://www.w3.org/1998/Math/MathML">
<apply><divide/><cn type="integer">1</cn><cn>4</cn></apply></math></initialAssignment></listOfInitialAssignments>
<listOfReactions><reaction id="r" reversible="true" fast="false">
<listOfReactants><speciesReference species="A" stoichiometry="1" constant="true"/></listOfReactants>
<listOfProducts><speciesReference species="B" stoichiometry="1" constant="true"/></listOfProducts>
<listOfModifiers><modifierSpeciesReference species="F"/></listOfModifiers>
<kineticLaw><math xmlns="http://www.w3.org/1998/Math/MathML"><apply><minus/>
<apply><times/><apply><ci>product</ci><ci>k</ci><ci>A</ci></apply><ci>F</ci><ci>cell</ci></apply>
<apply><times/><ci>back</ci><ci>B</ci></apply></apply></math>
<listOfLocalParameters><localParameter id="back" value="2"/></listOfLocalParameters></kineticLaw>
</reaction></listOfReactions></model></sbml>
