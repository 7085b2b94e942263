"""Projected and weighted counts, and formulas that fall into parts."""

import json
import math
import random
from fractions import Fraction
from pathlib import Path
from unittest import mock

import pytest

import accel
from accel.algorithms import sat
from accel.algorithms.sat import _counting, _search
from accel.algorithms.sat._solver import Solver
from tests.sat.formulas import brute_count, declared, ksat, random_question

# Small formulas take every way that large ones do, if the limits are lowered.
WAYS = {
    "as it is": {"_TABLE": _counting._TABLE},
    "splitting": {"_TABLE": 1, "_SPARSE": 1000, "_MOST_REMEMBERED": 200},
    "on the device": {"_TABLE": 2, "_SPARSE": 0, "_HOST_DECIDES": 2, "_NARROW": -1, "_LISTED_BITS": -math.inf},
    "listing": {"_TABLE": 2, "_SPARSE": 0, "_HOST_DECIDES": 2, "_NARROW": -1},
}


@pytest.mark.slow(but_every=10)
@pytest.mark.parametrize(("way", "first"), [(way, first) for way in WAYS for first in range(0, 1000, 100)])
def test_random_formulas_against_brute_force(quick_backend, way, first):
    with mock.patch.multiple(_counting, **WAYS[way]):
        for seed in range(first, first + 100):
            clauses, n, show, weights = random_question(random.Random(seed))
            found = sat.count(declared(clauses, n), show=show, weights=weights)
            assert found == brute_count(clauses, n, show, weights), seed
            assert type(found) is (int if weights is None else Fraction)


@pytest.mark.slow(on=("jax", "opencl"))
@pytest.mark.parametrize("room", [1 << 21, 32 * 8])
def test_listed_models_on_every_backend(backend, room):
    """With little room the first lists overflow, and the formula is split until they fit."""
    clauses, weights = ksat(16, 48, 3, 1), {sign * v: Fraction(v + sign, 7) for v in range(2, 17) for sign in (1, -1)}
    spy = mock.patch.object(Solver, "run", autospec=True, side_effect=Solver.run)
    with (
        mock.patch.multiple(_counting, **WAYS["listing"]),
        mock.patch.object(_search, "_LISTED_WORDS", room),
        spy as run,
    ):
        found = sat.count(clauses, show=range(1, 12), weights=weights)
    assert found == brute_count(clauses, 16, range(1, 12), weights) > 0
    assert run.call_args_list[0].kwargs == {"listing": True}


def test_larger_formulas_against_an_enumeration_by_pysat(quick_backend):
    solvers = pytest.importorskip("pysat.solvers")
    clauses, weights = ksat(100, 426, 3, 1), {v: Fraction(v, 101) for v in range(1, 101)}
    with solvers.Minisat22(bootstrap_with=clauses) as oracle:
        models = list(oracle.enum_models())

    def weight(model):
        return Fraction(math.prod(k if k > 0 else 101 + k for k in model), 101 ** len(model))

    halves = {tuple(model[:50]) for model in models}
    assert sat.count(clauses, weights=weights) == sum(map(weight, models))
    assert sat.count(clauses, show=range(1, 51)) == len(halves)
    assert sat.count(clauses, show=range(1, 51), weights=weights) == sum(map(weight, halves))


def test_independent_parts_are_counted_apart(quick_backend):
    triples = [[v, v + 1, v + 2] for v in range(1, 61, 3)]
    assert sat.count(triples, timeout=60) == sat.count(triples, engine="search", timeout=60) == 7**20
    # Ten hard parts, which hang together until a chain of units has been propagated.
    parts = [[k + 30 * p * (1 if k > 0 else -1) for k in clause] for p in range(10) for clause in ksat(30, 100, 3, 1)]
    joined = [[*clause, -302] for clause in parts] + [[301], [-301, 302]]
    assert sat.count(joined, timeout=60) == 261**10


def test_long_thin_formulas_fall_apart_as_they_are_split(quick_backend):
    fibonacci = [1, 2]
    while len(fibonacci) <= 2000:
        fibonacci.append(fibonacci[-1] + fibonacci[-2])
    assert sat.count([[v, v + 1] for v in range(1, 2000)], timeout=60) == fibonacci[2000]
    # The independent sets of a grid of 8 by 8, which is sequence A006506 of the OEIS.
    grid = [[-v, -v - 1] for v in range(1, 65) if v % 8] + [[-v, -v - 8] for v in range(1, 57)]
    assert sat.count(grid, timeout=60) == 660647962955
    assert sat.count([range(1, 5001)], weights={1: 0.25}) == 2**4999 - Fraction(3, 4)


def test_the_time_limit_holds_on_the_host(quick_backend):
    with pytest.raises(TimeoutError):
        sat.count(ksat(300, 380, 3, 1), show=range(1, 250), timeout=0.05)


def test_weights_from_python():
    def count(weights):
        return sat.count([[1, 2]], weights=weights, backend="numpy")

    assert count({1: 0.1}) == count({-1: "9/10"}) == count({1: Fraction(1, 10), -1: 0.9}) == Fraction(11, 10)
    for weights in ({1: 2}, {3: 0.5}, {0: 0.5}, {1: math.nan}, {1: 1j}, {1.5: 0.5}, [0.5]):
        with pytest.raises(accel.InputError):
            count(weights)
    for show in ([3], [-1], 1):
        with pytest.raises(accel.InputError):
            sat.count([[1, 2]], show=show, backend="numpy")


OR = b"p cnf 4 1\n1 2 0\n"


@pytest.fixture
def run(run_accel):
    def run(data, *options):
        Path("f.cnf").write_bytes(data)
        return run_accel("sat", "f.cnf", "--backend", "numpy", *options)[:2]

    return run


@pytest.mark.parametrize(
    ("data", "kind", "count"),
    [
        (b"c t mc\n" + OR, "mc", "int 12"),
        (b"c t pmc\np cnf 4 1 2\nc p show 1 2 0\n1 2 0\n", "pmc", "int 3"),
        (b"c ind 1 0\n" + OR + b"%\n0\n c\tind 3\n", "pmc", "int 4"),
        (OR + b"c p show 0", "pmc", "int 1"),
        (b"c t wmc\np cnf 1 1\nc p weight 1 0.25 0\nc p weight -1 0.75 0\n1 0\n", "wmc", "frac 1/4"),
        (b"c t wmc\nc p show 1 2 3 4 0\n" + OR, "wmc", "frac 12/1"),
        (b"p cnf 2 1\rc  p  weight -2 3/10 0\r1 2 0\r", "wmc", "frac 17/10"),
        (b"c weights 0.1 0.9 1 1 1 1 2.5E+1 -3e1\n" + OR, "wmc", "frac -11/1"),
        (
            (b"c t pwmc\r\nc p show 1 0\r\nc p weight 1 .5 0\r\nc p weight 2 .5 0\n" + OR).decode().encode("utf-16"),
            "pwmc",
            "frac 1/1",
        ),
        (b"c t wmc\np cnf 1 2\n1 0\n-1 0\n", "wmc", "frac 0/1"),
    ],
    ids=range(10),
)
def test_the_competitions_forms(run, data, kind, count):
    status, output = run(data, "--count")
    value, lines = Fraction(count.split()[1]), [line for line in output.splitlines() if line.startswith("c s ")]
    assert status == (10 if value else 20) and lines[::2] == [f"c s type {kind}", f"c s exact arb {count}"]
    name, logarithm = lines[1].split()[2:]
    assert name == "neg" * (value < 0) + "log10-estimate" and 10 ** float(logarithm) == pytest.approx(abs(value))
    assert sat.count(sat.read("f.cnf"), backend="numpy") == value


def test_a_tiny_weight_in_json(run):
    output = run(b"p cnf 1 1\nc p weight 1 1e-999 0\n1 0\n", "--count", "--json")[1]
    facts = json.loads(output, parse_float=Fraction)
    assert facts["count"] == Fraction(facts["fraction"]) == Fraction(1, 10**999)


@pytest.mark.parametrize(
    ("comments", "line", "message"),
    [
        (b"c p show 1 5 0", 3, "5 is no variable"),
        (b"c p show 1 0 2 0", 3, "0 is no variable"),
        (b"c ind 1 x 0", 3, "'x' is not an integer"),
        (b"c p weight 1 0,5 0", 3, "write it as 0.25"),
        (b"c p weight 1 1/0 0", 3, "write it as 0.25"),
        (b"c p weight 1 1e99999 0", 3, "up to 3 digits"),
        (b"c p weight 1 0.4+0.2i 0", 3, "complex"),
        (b"c p weight 1", 3, "expected"),
        (b"c p weight 2 0.5 0\nc p weight 1 2 0\nc p weight 3 0.5 0", 4, "-1 needs one too"),
        (b"c p weight 1 0.5 0\nc p weight 1 0.4 0", 4, "another weight"),
        (b"c weights 1 1", 3, "two for each"),
        (b"c t amc-complex", 3, "not supported"),
        (b"c t mc\nc t wmc", 4, "but was mc"),
        (b"c t pmc", 3, "no line"),
        (b"c p show 1 0\nc t mc", 4, "show only some"),
        (b"c t mc\nc p weight 1 0.5 0", 3, "asks for no weights"),
    ],
    ids=range(16),
)
def test_a_doubtful_question_is_decided_but_not_counted(run, comments, line, message):
    error, output = run(OR + comments, "--count")
    assert f"f.cnf, line {line}: " in error and message in error and not output
    assert run(OR + comments)[0] == 10


def test_the_comments_of_a_pysat_formula_count_too():
    formula = pytest.importorskip("pysat.formula").CNF(from_string="p cnf 4 1\nc ind 1 0\n1 2 0\n")
    assert (sat.count(formula, backend="numpy"), sat.count(formula, show=[1, 2], backend="numpy")) == (2, 3)
