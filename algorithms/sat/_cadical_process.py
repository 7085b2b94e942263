"""The script that runs CaDiCaL. It exits with 20 if there is no model, or with 10 and a byte for each variable.

Its argument is its parent's process id. Standard input has C ints: the variables, the clauses, whether the first model
is wanted, where each clause starts and the last ends, and the literals.
"""

from __future__ import annotations

import itertools
import os
import sys
from typing import Any

# Between two looks at whether the parent has been killed.
_CONFLICTS = 100_000


def _model(solver: Any, assumptions: list[int]) -> set[int] | None:
    """The literals that are true."""
    # On Windows a launcher may stand between the two, and an orphan keeps its parent's id.
    while os.name == "nt" or os.getppid() == int(sys.argv[1]):
        solver.conf_budget(_CONFLICTS)
        if (is_satisfiable := solver.solve_limited(assumptions)) is not None:
            return set(solver.get_model()) if is_satisfiable else None
    sys.exit(1)


def main() -> int:
    from pysat.solvers import Cadical195

    numbers = memoryview(sys.stdin.buffer.read()).cast("i")
    (variables, clauses, first), solver = numbers[:3], Cadical195()
    literals = numbers[4 + clauses :]
    for start, end in itertools.pairwise(numbers[3 : 4 + clauses]):
        solver.add_clause(literals[start:end].tolist())
    if (model := _model(solver, [])) is None:
        return 20
    for variable in range(1, variables + 1) if first else ():
        if variable not in model:
            model = _model(solver, [variable]) or model
        solver.add_clause([variable if variable in model else -variable])
    sys.stdout.buffer.write(bytes(variable in model for variable in range(1, variables + 1)))
    return 10


if __name__ == "__main__":
    sys.exit(main())
