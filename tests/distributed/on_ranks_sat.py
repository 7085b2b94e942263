"""Runs on every rank: a shared search gives the known statuses, counts and first models."""

from unittest import mock

import pytest

import accel
from accel.algorithms import sat
from accel.algorithms.sat import _counting, _enumeration, _search, _solver
from accel.algorithms.sat._engine import Goal
from accel.algorithms.sat._formula import as_formula
from accel.algorithms.sat._solver import Solver
from tests.sat.formulas import all_models, bits, brute_count, is_model, ksat, pigeons

comm = accel.distributed.world()


def shared(kind, clauses, goal):
    """In spells so short that even a small formula is dealt out, which this checks."""
    short = mock.patch.object(_solver, "_SPELL_SECONDS", 0), mock.patch.object(_search, "_FIRST_ROUNDS", 1)
    slow = mock.patch.object(_enumeration, "quick_work", lambda device: 1)
    spied = mock.patch.object(kind, "advance", autospec=True, side_effect=kind.advance)
    with short[0], short[1], slow, spied as advance:
        outcome = Solver(engine=kind.name, work_items=4, comm=comm).run(as_formula(clauses), goal)
    assert all(comm.allgather(advance.called)) or goal is not Goal.COUNT
    assert comm.allgather(outcome) == [outcome] * comm.size
    return outcome


for kind in (_search.Search, _enumeration.Enumeration):
    for key in (1, 2):
        clauses = ksat(18, 50, 3, key) + [[-1, -2], [-1, 2]] * (key > 1)
        models = all_models(clauses, 18)
        assert shared(kind, clauses, Goal.COUNT).count == len(models) > 0
        assert int(bits(shared(kind, clauses, Goal.FIRST).model), 2) == models[-1]
        assert is_model(clauses, shared(kind, clauses, Goal.ANY).model)
assert shared(_search.Search, ksat(60, 300, 3, 1), Goal.ANY).status == "UNSAT"

assert sat.count(ksat(20, 60, 3, 1), comm=comm) == 41
# The ranks list the models between them.
with (
    mock.patch.multiple(_counting, _TABLE=2, _HOST_DECIDES=2, _SPARSE=0),
    mock.patch.object(_solver, "_SPELL_SECONDS", 0),
):
    question = {"show": range(1, 13), "weights": {1: 2, -1: 3}}
    assert sat.count(ksat(18, 50, 3, 1), comm=comm, **question) == brute_count(ksat(18, 50, 3, 1), 18, **question)
assert sat.solve([[1], []], comm=comm).status == "UNSAT"
# One rank's limit stops all.
assert sat.solve(pigeons(15), timeout=None if comm.rank else 0, comm=comm).status == "UNKNOWN"
if comm.size > 1:
    with pytest.raises(accel.InputError, match="different formulas"):
        sat.solve([[1 + comm.rank]], comm=comm)
if comm.rank == 0:
    print("all is well")
