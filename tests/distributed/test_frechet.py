"""A table of Fréchet distances under a real mpiexec."""

import json
from pathlib import Path


def test_the_ranks_share_the_pairs(mpiexec, ranks):
    assert mpiexec(ranks, Path(__file__).with_name("on_ranks_frechet.py")).stdout == "all is well\n"


def test_the_command(mpiexec, tmp_path):
    rows = [f"{name},{x},{y}" for name, y in zip("abc", (0, 1, 4), strict=True) for x in (0, 5)]
    (tmp_path / "lines.csv").write_text("\n".join(["id,x,y", *rows]))
    options = "--kind", "discrete", "--eps", "3", "--out", tmp_path / "table.csv", "--json", "--mpi"
    facts = json.loads(mpiexec(["numpy"] * 2, "-m", "accel", "frechet", tmp_path / "lines.csv", *options).stdout)
    assert (facts["ranks"], facts["distances"]) == (2, [[0, 1, 4], [1, 0, 3], [4, 3, 0]])
    assert facts["within_each"] == [[True, True, False], [True, True, True], [False, True, True]]
    assert (tmp_path / "table.csv").read_text().splitlines()[-1] == "c,4.0,3.0,0.0"
    options = "--kind", "discrete", "--nearest", "1", "--json", "--mpi"
    facts = json.loads(mpiexec(["numpy"] * 2, "-m", "accel", "frechet", tmp_path / "lines.csv", *options).stdout)
    assert (facts["matches"], facts["match_distances"]) == ([[1], [0], [1]], [[1], [1], [3]])
