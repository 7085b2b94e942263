"""Recognises mass action in an SBML kinetic law, however it is written, by multiplying it out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

# The coefficient of each sorted tuple of species.
Polynomial = dict[tuple[str, ...], float]
_HIGHEST_ORDER = 2


class NotMassAction(Exception):
    """The message completes "its law ..."."""


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    if len(a) * len(b) > 1000:
        raise NotMassAction("has too many terms")
    return _sum([{tuple(sorted(s + t)): x * y} for s, x in a.items() for t, y in b.items()])


def _sum(terms: list[Polynomial]) -> Polynomial:
    total: Polynomial = {}
    for term in terms:
        for species, coefficient in term.items():
            total[species] = total.get(species, 0.0) + coefficient
    return total


def _constant(value: Polynomial, otherwise: str) -> float:
    if value.keys() - {()}:
        raise NotMassAction(otherwise)
    return value.get((), 0.0)


def multiplied_out(
    sbml: Any, node: Any, value_of: Callable[[str], Polynomial], formula_of: Callable[[Any], Any]
) -> Polynomial:
    """`formula_of` takes any node that is no arithmetic, and gives a float if that is a constant."""
    kind = node.getType()
    if kind == sbml.AST_NAME:
        return value_of(node.getName())
    if node.isNumber() or kind in (sbml.AST_NAME_AVOGADRO, sbml.AST_CONSTANT_PI, sbml.AST_CONSTANT_E):
        return {(): node.getValue()}
    if kind not in (
        sbml.AST_PLUS,
        sbml.AST_MINUS,
        sbml.AST_TIMES,
        sbml.AST_DIVIDE,
        sbml.AST_POWER,
        sbml.AST_FUNCTION_POWER,
    ):
        if isinstance(value := formula_of(node), float):
            return {(): value}
        raise NotMassAction(f"uses {node.getName() or sbml.formulaToL3String(node)}")
    parts = [multiplied_out(sbml, node.getChild(k), value_of, formula_of) for k in range(node.getNumChildren())]
    if kind == sbml.AST_PLUS:
        return _sum(parts)
    if kind == sbml.AST_MINUS:
        return _sum([*parts[:-1], _product(parts[-1], {(): -1.0})])
    if kind == sbml.AST_DIVIDE:
        return _product(parts[0], {(): 1 / _constant(parts[1], "divides by a species")})
    if kind != sbml.AST_TIMES:
        power = _constant(parts[1], "has a species in an exponent")
        if parts[0].keys() <= {()}:
            return {(): math.pow(parts[0].get((), 0.0), power)}
        if power not in range(_HIGHEST_ORDER + 1):
            raise NotMassAction(f"raises a species to the power {power:g}")
        parts = parts[:1] * int(power)
    result: Polynomial = {(): 1.0}
    for part in parts:
        result = _product(result, part)
    return result


def mass_action(
    law: Polynomial, reactants: Counter[str], products: Counter[str]
) -> list[tuple[Counter[str], Counter[str], float]]:
    """The one or two reactions of a law in numbers of particles. Other species in a term are catalysts."""
    terms = {species: coefficient for species, coefficient in law.items() if coefficient}
    for species in [each for each in terms if len(each) == 2 and each[0] == each[1]]:
        # X (X - 1) and X^2 both mean the pairs of X.
        if math.isclose(terms.get(species[:1], 0.0), -terms[species], rel_tol=1e-9):
            del terms[species[:1]]
    found = []
    for sign, left, right in ((1, reactants, products), (-1, products, reactants)):
        same_way = [(Counter(species), abs(value)) for species, value in terms.items() if not value * sign < 0]
        if len(same_way) > 1:
            raise NotMassAction("is a sum of several terms in one direction")
        for needed, constant in same_way:
            if needed.total() > _HIGHEST_ORDER:
                raise NotMassAction(f"is of order {needed.total()}")
            if lacking := left - needed:
                raise NotMassAction(f"is not proportional to each {next(iter(lacking))!r} that it consumes")
            found.append((needed, right + (needed - left), constant))
    return found
