"""Finds the variables that a loop only adds to."""

from __future__ import annotations

from collections import defaultdict

from .. import ir


def sums_of(loop: ir.Loop) -> list[ir.Variable]:
    """Those that each trip leaves as their old value plus terms that do not depend on it, and uses in no other way."""
    users: dict[object, list[ir.Statement]] = defaultdict(list)
    values: dict[ir.Variable, list[ir.Value]] = defaultdict(list)
    own: set[ir.Variable] = set()
    for node in ir.walk(loop.body):
        for source in [node.attribute] if isinstance(node, ir.Op) and node.name == "read" else ir.operands(node):
            users[source].append(node)
        if isinstance(node, ir.Declare):
            own.add(node.variable)
        elif isinstance(node, ir.Assign):
            values[node.variable].append(node.value)

    def is_sum(total: ir.Variable) -> bool:
        # All that the total flows into must be a running total too.
        chain: set[object] = set()
        pending: list[object] = [total]
        while pending:
            if (item := pending.pop()) not in chain:
                chain.add(item)
                pending += [user.variable if isinstance(user, ir.Assign) else user for user in users[item]]
        for item in chain:
            if isinstance(item, ir.Variable):
                if (item is not total and item not in own) or not chain.issuperset(values[item]):
                    return False
            elif not isinstance(item, ir.Op) or (item.name, *(arg in chain for arg in item.args)) not in _LINKS:
                return False
        return True

    return [variable for variable in values if variable not in own and is_sum(variable)]


# An operation, and which of its operands are running totals.
_LINKS = {("read",), ("add", True, False), ("add", False, True), ("sub", True, False), ("select", False, True, True)}
