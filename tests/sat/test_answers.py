"""Statuses, models and counts, against known answers, brute force and PySAT."""

import csv
import random
import warnings
from unittest import mock

import pytest

import accel
from accel.algorithms import sat
from accel.algorithms._devices import is_lockstep
from accel.algorithms.sat import _search
from accel.algorithms.sat._engine import Goal
from accel.algorithms.sat._formula import as_formula
from accel.algorithms.sat._solver import Solver
from tests.sat.formulas import all_models, bits, declared, is_model, ksat, random_formula

slow = pytest.mark.slow
SMALL = [
    ((20, 60, 3, 1), 41, "10110001000101101010"),
    ((30, 100, 3, 1), 261, "110011010011000010110100011101"),
    ((32, 600, 5, 1), 37, "11111100110110010010011111011101"),
]
LARGE_FILES = {"dubois20.cnf", "pret60_25.cnf", "f600.cnf", "uf250-01.cnf", "uuf250-01.cnf", "hole8.cnf", "ii8a1.cnf"}


def require_speed(backend):
    if is_lockstep(backend.device):
        pytest.skip("too large for a device that runs its threads as array operations")


def test_the_generator():
    assert ksat(200, 852, 3, 1)[:2] == [[-33, -60, 96], [-118, -181, 25]]


@pytest.mark.parametrize("engine", ["search", "enumerate"])
def test_each_complete_engine(backend, engine):
    shape, count, first = SMALL[0]
    clauses = ksat(*shape)
    assert sat.count(clauses, engine=engine) == count
    assert bits(sat.solve(clauses, first=True, engine=engine).model) == first
    assert is_model(clauses, sat.solve(clauses, engine=engine).model)
    assert sat.solve(ksat(20, 150, 3, 1), engine=engine) == sat.Result("UNSAT", None)


@pytest.mark.slow(on="jax")
def test_local_search(backend):
    clauses = ksat(30, 100, 3, 1)
    assert is_model(clauses, sat.solve(clauses, engine="walk").model)


def check_trivial_formulas():
    assert (sat.solve([]), sat.count([])) == (sat.Result("SAT", []), 1)
    assert (sat.solve(declared([], 3)).model, sat.count(declared([], 3))) == ([1, 2, 3], 8)
    assert (sat.solve([[1, 2], []]).status, sat.count([[1, 2], []])) == ("UNSAT", 0)
    assert (sat.solve([[1], [-1]]).status, sat.count([[1], [-1]])) == ("UNSAT", 0)
    assert sat.count(declared([[1, 2]], 100)) == 3 * 2**98
    assert sat.count([[1, -1], [2, 2, 2], [3, -2, 3, -3]]) == 4


def check_counts():
    check_trivial_formulas()
    for shape, count, first in SMALL:
        assert sat.count(ksat(*shape)) == count
        assert bits(sat.solve(ksat(*shape), first=True).model) == first
    assert sat.count(ksat(40, 150, 3, 1)) == 40
    assert [sat.count(ksat(100, 426, 3, key)) for key in (1, 2, 3)] == [3216, 7364, 4890]


def check_statuses(n, m, satisfiable, unsatisfiable):
    for key in satisfiable:
        assert is_model(ksat(n, m, 3, key), sat.solve(ksat(n, m, 3, key)).model)
    for key in unsatisfiable:
        assert sat.solve(ksat(n, m, 3, key)).status == "UNSAT"


def test_known_answers(quick_backend):
    check_counts()
    check_statuses(200, 852, (1,), (5,))


@slow
def test_known_counts_everywhere(backend):
    check_counts()


@slow
def test_large_known_answers(backend):
    require_speed(backend)
    check_statuses(200, 852, (1, 2, 4, 6), (3, 5))
    check_statuses(250, 1065, (1, 2, 4, 5), (3, 6))
    check_statuses(300, 1278, (2,), (1,))
    for shape, count, first in SMALL[1:]:
        assert sat.count(ksat(*shape), engine="enumerate") == count
        assert bits(sat.solve(ksat(*shape), first=True, engine="enumerate").model) == first


def check_files(public_data, large):
    folder = public_data / "sat"
    rows = list(csv.DictReader((folder / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert {row["file"] for row in rows} > LARGE_FILES
    for row in (row for row in rows if (row["file"] in LARGE_FILES) == large):
        with warnings.catch_warnings(record=True, action="always") as repairs:
            formula = sat.read(folder / row["file"])
        assert (formula.variables, len(formula)) == (int(row["variables"]), int(row["clauses"]))
        assert len(repairs) == (row["quirk"] in ("line reading", "surplus final 0"))
        if row["file"] == "dubois100.cnf":
            assert sat.solve(formula, timeout=0.2).status != "SAT"
            continue
        result = sat.solve(formula)
        assert result.status == row["status"], row
        if result.status == "SAT":
            assert is_model(formula, result.model) and len(result.model) == formula.variables
            assert row["models"] == "-" or sat.count(formula) == int(row["models"]), row
    for name, first in (("stamatiou-20-12000-10.txt", "11110011010101001000"), ("uf20-01.cnf", "10010100010011101001")):
        assert bits(sat.solve(sat.read(folder / name), first=True).model) == first


def test_public_files(quick_backend, public_data):
    check_files(public_data, large=False)


@slow
def test_public_files_everywhere(backend, public_data):
    check_files(public_data, large=False)


@slow
def test_large_public_files(backend, public_data):
    require_speed(backend)
    check_files(public_data, large=True)


def check_random_formulas(seeds):
    """Every third has a tiny pool, which is just enough for a depth-first search; and a few have too little."""
    solvers = pytest.importorskip("pysat.solvers")
    for seed in seeds:
        draws = random.Random(seed)
        clauses, n = random_formula(draws)
        formula, models = as_formula(declared(clauses, n)), all_models(clauses, n)
        with solvers.Minisat22(bootstrap_with=clauses) as oracle:
            status = "SAT" if oracle.solve() else "UNSAT"
        engine = ("search", "search", "search", "enumerate")[seed % 4]
        pool = {"work_items": draws.randint(1, 5), "capacity": draws.choice((1, n + 1, n + 4))} if seed % 3 == 0 else {}
        decided, first, counted = (Solver(engine=engine, **pool).run(formula, goal) for goal in Goal)
        for outcome in (decided, first, counted):
            assert outcome.status == status or (outcome.reason == "pool full" and pool["capacity"] == 1), seed
        assert counted.count == (None if counted.reason else len(models)), seed
        assert decided.status != "SAT" or int(bits(decided.model), 2) in models, seed
        assert first.status != "SAT" or int(bits(first.model), 2) == models[-1], seed


def test_random_formulas(quick_backend):
    check_random_formulas(range(250))


@slow
def test_random_formulas_everywhere(backend):
    check_random_formulas(range(60 if is_lockstep(backend.device) else 2000))


def check_large_formulas():
    # Too many variables for shared memory: a chain of equal values, which takes more passes than a launch allows.
    chain = [clause for v in range(31, 700) for clause in ([v, -v - 1], [-v, v + 1])]
    clauses = ksat(30, 100, 3, 1) + chain
    assert sat.count(clauses) == sat.count(clauses, engine="search") == 261 * 2
    assert bits(sat.solve([*clauses, [-700]], first=True).model) == SMALL[1][2] + "0" * 670
    assert sat.solve([*clauses, [31], [-700]]).status == "UNSAT"
    # Too many clauses, and one that is very long.
    assert sat.count(ksat(20, 60, 3, 1) * 40, engine="search") == 41
    assert sat.count([list(range(1, 601))], engine="search") == 2**600 - 1


def test_formulas_beyond_shared_memory(quick_backend):
    check_large_formulas()


@slow
def test_formulas_beyond_shared_memory_everywhere(backend):
    require_speed(backend)
    check_large_formulas()


def test_nodes_that_run_out_of_passes_lose_nothing(quick_backend):
    with mock.patch.object(_search, "_MOST_PASSES", 1):
        check_counts()
        check_random_formulas(range(100))


def test_enumeration_crosses_pages(quick_backend):
    # Variable 1 chooses the page, so the models are all on the second.
    clauses = [[-1], *([v if v % 3 else -v] for v in range(2, 31)), [31, 32]]
    assert sat.count(clauses, engine="enumerate") == 3
    assert sat.solve([[v] for v in range(1, 200)], engine="enumerate").model == list(range(1, 200))


def test_the_search_repeats_itself_on_every_backend(backend):
    formula = as_formula(ksat(60, 300, 3, 1))
    solvers = [Solver(each, device_only=True) for each in (backend, accel.get_backend("numpy"))]
    assert [solver.run(formula, Goal.ANY).status for solver in solvers] == ["UNSAT"] * 2
    assert solvers[0].nodes == solvers[1].nodes > 1
