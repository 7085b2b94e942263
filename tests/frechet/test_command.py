"""`accel frechet`, and the path that it plots."""

import csv
import json
import math
import os
import signal

import numpy as np
import pytest

from accel.algorithms import frechet
from accel.algorithms.frechet import _api, _kinds, _paths, _plot
from tests.frechet.answers import KINDS, N, U, known
from tests.frechet.oracles import simple_polygon


def wkt(kind, points):
    text = ", ".join(" ".join(map(str, point)) for point in points)
    return f"POLYGON (({text}))" if kind == "POLYGON" else f"{kind} ({text})"


@pytest.mark.parametrize(
    ("geometry", "kind", "distance"),
    [("POLYGON", "polygon", math.sqrt(205) / 3), ("LINEARRING", "closed", 2), ("LINESTRING", "continuous", 2)],
)
def test_the_kind_goes_by_the_geometry(run, geometry, kind, distance):
    pytest.importorskip("shapely")
    code, out, err = run("--json", a=wkt(geometry, U + U[:1]), b=wkt(geometry, N + N[:1]))
    facts = json.loads(out)
    assert (code, facts["kind"], facts["distance"]) == (0, kind, pytest.approx(distance, rel=1e-9))
    assert f"chose the kind {kind}" in err


def test_a_drawn_outline_is_a_polygon_if_it_is_simple(run):
    square = "<path>0 0 m 4 0 l 4 4 l 0 4 l h</path>"
    for other, kind in ((square, "polygon"), ("<path>0 0 m 4 4 l 4 0 l 0 4 l h</path>", "closed")):
        assert json.loads(run("--json", a=f"<ipe><page>{square}{other}</page></ipe>")[1])["kind"] == kind


def test_a_pair_with_eps(run):
    files = {"a": "0,0\n10,0", "b": "0,0\n7,0\n3,0\n10,0"}
    code, out, _ = run("--kind", "discrete", "--eps", 6.5, **files)
    assert (code, out.splitlines()[0]) == (0, "discrete distance 7, not within 6.5")
    assert "device" in out.splitlines()[1]
    facts = json.loads(run("--eps", 2, "--json", "--dtype", "float32", **files)[1])
    assert (facts["distance"], facts["within"]) == (pytest.approx(2, rel=1e-5), True)


def test_heights(run):
    assert "distance 5\n" in run(a="0,0,0\n1,0,0", b="0,3,4\n1,3,4")[1]
    assert "distance 3\n" in run("--planar", a="0,0,0\n1,0,0", b="0,3,4\n1,3,4")[1]
    assert "distance 3\n" in run(a="0,0,0\n1,0,0", b="x,y\n0,3\n1,3")[1]


MANY = "curve,x,y\n" + "".join(f"{name},{x},{y}\n" for name, y in (("a", 0), ("=b", 1), ("c", 5)) for x in (0, 9))


def test_tables(run):
    assert "curve,a,'=b,c\na,0.0,1.0,5.0\n" in run(many=MANY)[1]
    facts = json.loads(run("--json", "--eps", 4, "--out", "table.csv", many=MANY)[1])
    assert facts["rows"] == facts["columns"] == ["a", "=b", "c"]
    assert facts["distances"] == [[0, 1, 5], [1, 0, 4], [5, 4, 0]]
    assert facts["within_each"] == (np.array(facts["distances"]) <= 4).tolist()
    with open("table.csv", newline="") as stream:
        assert list(csv.reader(stream))[2] == ["'=b", "1.0", "0.0", "4.0"]
    assert json.loads(run("--json", one="0,2\n9,2", many=MANY)[1])["distances"] == [[2, 1, 3]]


def test_ctrl_c_keeps_the_pairs_that_are_done(run, monkeypatch):
    method = _kinds.KINDS["continuous"]

    def interrupted(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        return method.distances(*arguments)

    monkeypatch.setitem(_kinds.KINDS, "continuous", method._replace(distances=interrupted))
    code, out, _ = run("--json", many=MANY)
    assert (code, json.loads(out)["distances"]) == (130, [[0, 1, None], [1, 0, None], [None, None, 0]])


def test_errors_name_the_curve(run, monkeypatch):
    assert "curve a of many has no area" in run("--kind", "polygon", many=MANY)[0]
    assert "b has 3 dimensions, but a has 2" in run(a="0,0\n1,1", b="0,0,1\n1,1,1")[0]
    assert "give a second file" in run(a="0,0\n1,1")[0]
    assert "cannot read" in run("absent", a="0,0\n1,1")[0]
    assert "must end in .png" in run("--plot", "x.doc", many=MANY)[0]
    assert [run(*flags, many=MANY)[0] for flags in (["--eps", -1], ["--eps", "nan"], ["--kind", "weak"])] == [2] * 3


@pytest.mark.parametrize(("kind", "eps"), [("polygon", 5), ("discrete-closed", 1)])
def test_plots(run, kind, eps):
    image = pytest.importorskip("matplotlib.image")
    files = {name: "\n".join(f"{x},{y}" for x, y in ring) for name, ring in (("_u", U), ("$n_$", N))}
    assert run("--kind", kind, "--eps", eps, "--plot", "plot.png", **files)[0] == 0
    pixels = (image.imread("plot.png")[..., :3] * 255).round()
    diagram = pixels[:, pixels.shape[1] // 2 :]
    blocked, path = (
        (diagram == list(bytes.fromhex(colour[1:]))).all(2).sum() for colour in (_plot._BLOCKED, _plot._PATH)
    )
    assert blocked > 10_000 and (path > 500) == (eps == 5)
    assert "shows two curves" in run("--plot", "plot.png", many=MANY)[0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow(but_on="cpu")
@pytest.mark.accel_requires("float64")
def test_the_path_is_monotone_and_free(backend, kind):
    rng = np.random.default_rng(3)
    pairs = known(kind)[0] + [[simple_polygon(rng, n) for n in rng.integers(3, 14, 2)] for _ in range(12)]
    closed = kind not in ("discrete", "continuous")
    for pair, eps in zip(pairs, frechet.distances(pairs, kind), strict=True):
        curves = _api.pack(list(pair), str, 2, kind, float, None)
        path = _paths.feasible_path(curves, kind, eps)
        drawn = [curve[: len(curve) // 2 + 1] if kind == "discrete-closed" else curve for curve in curves.given]
        steps = np.diff(path, axis=0)
        assert steps.min() >= -1e-7 and steps.max() <= 1 + 1e-12
        assert path[-1] - path[0] == pytest.approx([len(curve) - 1 for curve in drawn])
        assert closed or not path[0].any()
        if not kind.startswith("discrete"):
            path = np.concatenate([path, path[:-1] + steps / 2])
        p, q = (_plot.points_at(curve, places, closed) for curve, places in zip(drawn, path.T, strict=True))
        assert np.linalg.norm(p - q, axis=1).max() <= eps + 1e-9
