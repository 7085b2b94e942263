"""Each curve's nearest among many, against the whole table."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import accel
from accel.algorithms import frechet
from accel.algorithms.frechet import _bounds, _kinds, _matches
from tests.frechet.answers import KINDS
from tests.frechet.oracles import simple_polygon


def from_table(table, nearest, within):
    rows = [[(q, row[q]) for q in np.argsort(row, kind="stable") if row[q] <= within][:nearest] for row in table]
    return [(p, q, distance) for p, row in enumerate(rows) for q, distance in row]


def check(found, table, nearest=None, within=None, rtol=1e-8):
    expected = from_table(table, nearest, 1e300 if within is None else within)
    assert list(zip(*found[:2], strict=True)) == [each[:2] for each in expected]
    assert_allclose(found[2], [each[2] for each in expected], rtol=rtol)


def plain_discrete(p, q):
    gaps = np.linalg.norm(p[:, None] - q, axis=2)
    table = np.full((len(p) + 1, len(q) + 1), np.inf)
    table[0, 0] = 0
    for i, j in np.ndindex(gaps.shape):
        table[i + 1, j + 1] = max(gaps[i, j], min(table[i, j], table[i + 1, j], table[i, j + 1]))
    return table[-1, -1]


@pytest.mark.parametrize("dims", [2, pytest.param(1, marks=pytest.mark.slow), pytest.param(5, marks=pytest.mark.slow)])
@pytest.mark.slow(on=("jax", "opencl"))
@pytest.mark.accel_requires("float64")
def test_the_matches_are_those_of_the_plain_recurrence(backend, dims, monkeypatch):
    # Whole coordinates give many ties, and small limits give several blocks and rounds.
    monkeypatch.setattr(_matches, "_FEW_PAIRS", 0)
    for name in ("_PAIRS_AT_ONCE", "_PAIRS_IN_LOCKSTEP"):
        monkeypatch.setattr(_bounds, name, 600)
    rng = np.random.default_rng(dims)
    queries, curves = ([rng.integers(0, 6, (rng.integers(1, 7), dims)) for _ in range(n)] for n in (12, 100))
    table = np.array([[plain_discrete(p, q) for q in curves] for p in queries])
    for question in ({"nearest": 1}, {"nearest": 7, "within": 3}, {"within": 2}, {"nearest": 500}):
        check(frechet.matches(queries, curves, "discrete", **question), table, **question)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow(but_every=4)
def test_every_kind_among_one_set(quick_backend, kind):
    rng = np.random.default_rng(1)
    shapes = [np.asarray(simple_polygon(rng, 6)) + rng.normal(0, 1, 2) for _ in range(14)]
    table = frechet.distance_matrix(shapes, kind) + np.diag([np.inf] * 14)
    for question in ({"nearest": 2}, {"within": 1.001 * np.median(table)}, {"nearest": 13}):
        check(frechet.matches(shapes, kind=kind, **question), table, **question)


def test_few_pairs_are_measured(quick_backend, monkeypatch):
    rng, method, pairs = np.random.default_rng(2), _kinds.KINDS["continuous"], []
    tracks = 5e6 + rng.normal(0, 10, (2000, 1, 2)) + rng.normal(size=(2000, 8, 2)).cumsum(axis=1)

    def counted(work):
        return lambda curves, some, limit: pairs.append(len(some)) or work(curves, some, limit)

    spy = method._replace(distances=counted(method.distances), within=counted(method.within))
    monkeypatch.setitem(_kinds.KINDS, "continuous", spy)
    _, found, distances = frechet.matches(tracks[::40] + np.array([0.03, 0.04]), tracks, nearest=1)
    assert found.tolist() == list(range(0, 2000, 40)) and sum(pairs) < 50 * 5
    assert_allclose(distances, 0.05, rtol=1e-6)


def test_more_pairs_than_the_first_list_holds(quick_backend):
    points = np.arange(300.0)[:, None, None] * [1, 0]
    queries, curves, distances = frechet.matches(points, kind="discrete", within=1000)
    assert len(queries) == 300 * 299 and (distances == abs(queries - curves)).all()


def test_bad_questions(quick_backend, monkeypatch):
    line = [(0, 0), (1, 0)]
    assert [len(each) for each in frechet.matches([line], [], nearest=1)] == [0, 0, 0]
    assert [len(each) for each in frechet.matches([line], nearest=1)] == [0, 0, 0]
    monkeypatch.setattr(_matches, "MAX_MATCHES", 5)
    for curves, question, words in (
        ([line], {}, "give nearest=, within= or both"),
        ([line], {"nearest": 0}, "nearest must be"),
        ([line], {"within": -1}, "within must be"),
        ([line, []], {"within": 1}, "curve 1 is empty"),
        ([line] * 6, {"within": 1}, "more matches than the limit of 5"),
    ):
        with pytest.raises(accel.InputError, match=words):
            frechet.matches([line], curves, **question)


MANY = "curve,x,y\n" + "".join(f"{name},{x},{y}\n" for name, y in (("a", 0), ("=b", 1), ("c", 5)) for x in (0, 9))


def test_the_command_lists_matches(run, facts):
    assert "curve,rank,match,distance\na,1,'=b,1.0\n'=b,1,a,1.0\nc,1,'=b,4.0\n" in run("--nearest", 1, many=MANY)[1]
    found = facts("--within", 2, "--out", "found.csv", many=MANY)
    assert (found["matches"], found["match_distances"]) == ([[1], [0], []], [[1], [1], []])
    assert Path("found.csv").read_text().count("\n") == 3
    assert facts("--nearest", 2, one="0,4\n9,4", many=MANY)["matches"] == [[2, 1]]
    assert [run("--nearest", 1, *more, many=MANY)[0] for more in (["--eps", 1], ["--within", "nan"])] == [2, 2]


def test_matches_on_earth_are_those_of_its_table(facts):
    pytest.importorskip("pyproj")
    places = [(179.99, 0), (-179.99, 0), (179.9, 0.1), (10, 50), (0, -1), (-60, -80)]
    text = "curve,lon,lat\n" + "".join(f"c{k},{x},{y + d}\n" for k, (x, y) in enumerate(places) for d in (0, 0.01))
    table = np.array(facts(world=text)["distances"]) + np.diag([np.inf] * 6)
    for question in ({"nearest": 4}, {"within": 5000}, {"within": 15e6}):
        found = facts(*(f"--{name}={value}" for name, value in question.items()), world=text)
        rows = [p for p, row in enumerate(found["matches"]) for _ in row]
        check((rows, *(np.concatenate(found[key]) for key in ("matches", "match_distances"))), table, **question)


def test_ctrl_c_keeps_the_curves_that_are_done(run, monkeypatch):
    method = _kinds.KINDS["continuous"]

    def interrupted(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        return method.distances(*arguments)

    monkeypatch.setitem(_kinds.KINDS, "continuous", method._replace(distances=interrupted))
    code, out, _ = run("--json", "--nearest", 1, many=MANY)
    assert (code, json.loads(out)["matches"]) == (130, [[1], None, None])
