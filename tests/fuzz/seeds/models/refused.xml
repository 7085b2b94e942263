<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2"
xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="false"><model conversionFactor="k">
<listOfRules><rateRule variable="A"><math xmlns="http://www.w3.org/1998/Math/MathML"><cn>1</cn></math></rateRule></listOfRules>
<listOfEvents><event id="e" useValuesFromTriggerTime="true"/></listOfEvents></model></sbml>
