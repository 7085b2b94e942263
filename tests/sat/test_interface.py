"""Limits, cubes, `check`, and what the functions refuse."""

import random
import types
from unittest import mock

import numpy as np
import pytest

import accel
from accel.algorithms import sat
from accel.algorithms.sat import _search, _solver
from accel.algorithms.sat._engine import Goal, Meter
from accel.algorithms.sat._enumeration import Enumeration
from accel.algorithms.sat._formula import as_formula
from accel.algorithms.sat._solver import Outcome, Solver
from tests.sat.formulas import all_models, declared, is_model, ksat, pigeons, random_formula


def test_a_time_limit_gives_no_answer_and_no_count(quick_backend):
    for engine in ("auto", "enumerate", "walk"):
        assert sat.solve(pigeons(15), timeout=0.05, engine=engine) == sat.Result("UNKNOWN", None)
    # This has models in plenty, so a short count would be there to give.
    with pytest.raises(TimeoutError, match="not all counted") as caught:
        sat.count(ksat(200, 400, 3, 1), timeout=0.05)
    assert isinstance(caught.value, accel.AccelError)


def test_local_search_gives_up(quick_backend):
    with mock.patch.object(_solver, "_WALK_ALONE_SECONDS", 0.01):
        assert Solver(engine="walk").run(as_formula(pigeons(3)), Goal.ANY).reason == "local search gave up"


def test_walkers_help_a_search_that_gets_nowhere(quick_backend):
    clauses, solver = ksat(2000, 7000, 3, 1), Solver(timeout=60)
    assert is_model(clauses, solver.run(as_formula(clauses), Goal.ANY).model)
    assert solver.engine == "walk"


@pytest.mark.parametrize(("length", "ratio"), [(4, 7), (5, 14), (7, 40)])
def test_walkers_with_longer_clauses(quick_backend, length, ratio):
    clauses = ksat(100, 100 * ratio, length, 1)
    assert is_model(clauses, sat.solve(clauses, engine="walk").model)


def test_a_full_pool_narrows_the_search_or_gives_no_answer(backend):
    formula = as_formula(ksat(20, 60, 3, 1))
    assert Solver(engine="search", work_items=3, capacity=24).run(formula, Goal.COUNT).count == 41
    assert Solver(engine="search", capacity=1).run(formula, Goal.COUNT) == Outcome("UNKNOWN", reason="pool full")


def test_a_wrong_model_is_never_returned(quick_backend):
    spoiled = mock.patch.object(_search.Search, "_greatest", lambda self, node: np.ones(2, bool))
    with spoiled, pytest.raises(accel.AccelError, match="leaves a clause false"):
        sat.solve([[-1, -2]], engine="search")


def test_the_check_of_models_on_the_host():
    for seed in range(100):
        clauses, n = random_formula(random.Random(seed))
        for size in (1, 2, 4, len(clauses)):
            values = np.random.default_rng(seed).random(n) < 0.5
            model = [v if value else -v for v, value in enumerate(values, 1)]
            assert as_formula(clauses[:size])._is_satisfied_by(values) == is_model(clauses[:size], model)


def test_the_closed_share_grows_to_one(quick_backend):
    search, shares = _search.Search(as_formula(pigeons(6)), Goal.ANY, Meter(quick_backend), width=8), []
    search.restart()
    while search.waiting:
        search.advance(0.05)
        shares.append(search.share_closed)
    assert shares == sorted(shares) and len(set(shares)) > 2 and shares[-1] == pytest.approx(1)


@pytest.mark.parametrize("kind", [_search.Search, Enumeration])
def test_parcels_divide_the_models(quick_backend, kind):
    clauses = ksat(20, 40, 3, 2)
    formula, models = as_formula(clauses), all_models(clauses, 20)
    middle = np.array([bit == "1" for bit in format(models[len(models) // 2], "020b")])

    def count(parcel):
        engine = kind(formula, Goal.COUNT, Meter(quick_backend))
        engine.restart(parcel)
        while engine.waiting:
            engine.advance(0.05)
        return engine.count

    # The search is left with nodes both on its stack and among the last round's children.
    engine = kind(formula, Goal.COUNT, Meter(quick_backend), *[3] * (kind is _search.Search))
    engine.restart()
    for _ in range(4 * (kind is _search.Search)):
        engine.advance(0)
    counts = [count(parcel) for parcel in engine.split(3, None)]
    assert engine.count + sum(counts) == len(models) and max(counts) < len(models)
    assert 0 < sum(map(count, engine.split(2, middle))) < sum(counts)


def test_check(backend):
    clauses, draws = [*ksat(12, 50, 3, 1), [], [3, -3], [5, 5]], random.Random(1)
    batch = [[v * draws.choice((1, -1)) for v in draws.sample(range(1, 13), size)] for size in range(13)]
    expected = [sum(all(-literal in given for literal in clause) for clause in clauses) for given in batch]
    assert len(set(expected)) > 3
    assert sat.check(clauses, batch).tolist() == expected
    assert sat.check(clauses, np.array([given + [0] * (12 - len(given)) for given in batch])).tolist() == expected
    assert sat.check(clauses, batch[-1]) == expected[-1]
    assert sat.check(clauses, np.array(sorted(batch[-1], key=abs)) > 0) == expected[-1]
    assert sat.check(clauses, []) == 1


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ([1, -1], "twice"),
        ([1, 1], "twice"),
        ([3], "variable 3"),
        ([True], "each of the 2"),
        ([0.5], "int"),
        (7, "list"),
    ],
)
def test_bad_assignments(assignment, message):
    with pytest.raises(accel.InputError, match=message):
        sat.check([[1, 2]], assignment, backend="numpy")


def test_other_kinds_of_formula(quick_backend):
    assert sat.count(np.array([[1, 2], [-1, -2]], np.int8)) == sat.count(iter([{1, 2}, range(-2, 0)])) == 2
    cnf = pytest.importorskip("pysat.formula").CNF(from_clauses=[[1, 2], [-1, 4]])
    assert sat.count(cnf) == 8


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ([[1], [2, 0]], "index 1 holds 0"),
        ([1, 2], "each clause"),
        ([[1.5]], "each clause"),
        ([["1"]], "each clause"),
        ([[[1], [2]]], "each clause"),
        ([[2**31]], "limit"),
        (declared([], 2**31), "limit"),
        ("a.cnf", r"sat\.read"),
        (types.SimpleNamespace(clauses=[[1]], nv=2, atmosts=[[[1, 2], 1]]), "cardinality"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(accel.InputError, match=message):
        sat.solve(formula, backend="numpy")


@pytest.mark.parametrize(
    "options", [{"timeout": -1}, {"timeout": float("nan")}, {"engine": "cdcl"}, {"engine": "walk", "first": True}]
)
def test_bad_options(options):
    with pytest.raises(accel.InputError):
        sat.solve([[1]], backend="numpy", **options)
