<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level3/version1/core" level="3" version="1">
<model substanceUnits="item" timeUnits="second" volumeUnits="litre" extentUnits="item">
<listOfCompartments>
<compartment id="outside" spatialDimensions="3" size="5" constant="true"/>
<compartment id="membrane" spatialDimensions="2" size="1" constant="true"/>
</listOfCompartments>
<listOfSpecies>
<species id="L" compartment="outside" initialConcentration="4" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
<species id="R" compartment="membrane" initialAmount="3" hasOnlySubstanceUnits="true" boundaryCondition="false" constant="false"/>
<species id="y" compartment="membrane" initialAmount="0" hasOnlySubstanceUnits="true" boundaryCondition="false" constant="false"/>
</listOfSpecies>
<listOfParameters>
<parameter id="k" constant="false"/>
<parameter id="p" value="1" constant="false"/>
</listOfParameters>
<listOfRules>
<assignmentRule variable="k">
<math xmlns="http://www.w3.org/1998/Math/MathML">
<apply>
<exp/>
<apply>
<minus/>
<ci> p </ci>
</apply>
</apply>
</math>
</assignmentRule>
<assignmentRule variable="y">
<math xmlns="http://www.w3.org/1998/Math/MathML">
<piecewise>
<piece>
<apply>
<times/>
<cn type="integer"> 2 </cn>
<ci> R </ci>
</apply>
<apply>
<gt/>
<csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
<cn type="integer"> 1 </cn>
</apply>
</piece>
<otherwise>
<apply>
<log/>
<logbase>
<cn type="integer"> 10 </cn>
</logbase>
<ci> R </ci>
</apply>
</otherwise>
</piecewise>
</math>
</assignmentRule>
</listOfRules>
<listOfReactions>
<reaction id="r0" reversible="false" fast="false">
<listOfReactants>
<speciesReference species="L" stoichiometry="1" constant="true"/>
<speciesReference species="R" stoichiometry="1" constant="true"/>
</listOfReactants>
<listOfProducts>
<speciesReference species="R" stoichiometry="1" constant="true"/>
</listOfProducts>
<kineticLaw>
<math xmlns="http://www.w3.org/1998/Math/MathML">
<apply>
<times/>
<ci> k </ci>
<ci> L </ci>
<ci> R </ci>
</apply>
</math>
</kineticLaw>
</reaction>
</listOfReactions>
<listOfEvents>
<event id="e0" useValuesFromTriggerTime="true">
<trigger initialValue="false" persistent="false">
<math xmlns="http://www.w3.org/1998/Math/MathML">
<apply>
<and/>
<apply>
<gt/>
<csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
<cn type="integer"> 1 </cn>
</apply>
<apply>
<lt/>
<csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
<cn type="integer"> 2 </cn>
</apply>
</apply>
</math>
</trigger>
<delay>
<math xmlns="http://www.w3.org/1998/Math/MathML">
<cn> 0.5 </cn>
</math>
</delay>
<priority>
<math xmlns="http://www.w3.org/1998/Math/MathML">
<cn type="integer"> 1 </cn>
</math>
</priority>
<listOfEventAssignments>
<eventAssignment variable="p">
<math xmlns="http://www.w3.org/1998/Math/MathML">
<csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
</math>
</eventAssignment>
<eventAssignment variable="R">
<math xmlns="http://www.w3.org/1998/Math/MathML">
<cn type="integer"> 2 </cn>
</math>
</eventAssignment>
</listOfEventAssignments>
</event>
<event id="e1" useValuesFromTriggerTime="false">
<trigger initialValue="false" persistent="true">
<math xmlns="http://www.w3.org/1998/Math/MathML">
<apply>
<geq/>
<csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time"> time </csymbol>
<cn type="integer"> 0 </cn>
</apply>
</math>
</trigger>
<listOfEventAssignments>
<eventAssignment variable="L">
<math xmlns="http://www.w3.org/1998/Math/MathML">
<apply>
<divide/>
<ci> L </ci>
<cn type="integer"> 2 </cn>
</apply>
</math>
</eventAssignment>
</listOfEventAssignments>
</event>
</listOfEvents>
</model>
</sbml>
