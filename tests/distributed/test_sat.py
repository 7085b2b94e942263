import json
from pathlib import Path

from tests.sat.formulas import dimacs, is_model, ksat


def test_sat_gives_the_known_answers(mpiexec, ranks):
    assert mpiexec(ranks, Path(__file__).parent / "on_ranks_sat.py").stdout == "all is well\n"


def test_the_command(mpiexec, tmp_path):
    clauses = ksat(100, 426, 3, 1)
    (tmp_path / "in.cnf").write_text(dimacs(clauses, 100))
    options = tmp_path / "in.cnf", "--mpi", "--count", "--json", "--out", tmp_path / "out"
    facts = json.loads(mpiexec(("cpu", "cpu"), "-m", "accel", "sat", *options, status=10).stdout)
    assert (facts["status"], facts["count"], facts["ranks"]) == ("SAT", 3216, 2) and is_model(clauses, facts["model"])
    assert (tmp_path / "out").read_text().endswith(" 3216\n")
