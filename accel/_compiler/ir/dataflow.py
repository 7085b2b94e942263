"""Where values come from, and where they go."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeAlias

from .nodes import Assign, Body, Op, Statement, Value, operands, walk

Assignments: TypeAlias = dict[object, list[Value]]


def assignments(body: Body) -> Assignments:
    """Every value that each variable is given."""
    assigned: Assignments = {}
    for node in walk(body):
        if isinstance(node, Assign):
            assigned.setdefault(node.variable, []).append(node.value)
    return assigned


def users_of_values(body: Body) -> dict[Value, list[Statement]]:
    """The statements that take each value as an operand, each once."""
    users: dict[Value, list[Statement]] = defaultdict(list)
    for node in walk(body):
        for value in set(operands(node)):
            users[value].append(node)
    return users


def origins(values: Iterable[object], assigned: Assignments, sources: Callable[[Op], Iterable[object]]) -> set[object]:
    """These values and all that they come from, by way of variables and of each op's sources."""
    pending = list(values)
    found: set[object] = set()
    while pending:
        if (item := pending.pop()) not in found:
            found.add(item)
            if isinstance(item, Op):
                pending += [item.attribute] if item.name == "read" else sources(item)
            else:
                pending += assigned.get(item, ())
    return found


def dependencies(body: Body, is_root: Callable[[Op], bool], sources: Callable[[Op], Iterable[object]]) -> set[object]:
    """The origins of the branches, the loops and the root operations."""
    roots: list[object] = []
    for node in walk(body):
        roots += [node] * is_root(node) if isinstance(node, Op) else () if isinstance(node, Assign) else operands(node)
    return origins(roots, assignments(body), sources)


def dependents(body: Body, is_root: Callable[[Op], bool], passes_on: Callable[[Op], bool]) -> set[object]:
    """The roots, and the ops and variables that take their values from them further down the body."""
    found: set[object] = set()
    for node in walk(body):
        if isinstance(node, Assign) and node.value in found:
            found.add(node.variable)
        elif isinstance(node, Op):
            sources = [node.attribute] if node.name == "read" else node.args
            if passes_on(node) and (is_root(node) or not found.isdisjoint(sources)):
                found.add(node)
    return found
