import gzip
import json
import math
import os
import pty
import re
import signal
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from accel.algorithms.sat._command import command
from accel.algorithms.sat._engine import Goal
from accel.algorithms.sat._solver import Solver
from tests.sat.formulas import dimacs, is_model, ksat, pigeons

COMMAND = [sys.executable, "-m", "accel", "sat"]


@pytest.fixture
def run(quick_backend):
    app = typer.Typer()
    app.command()(command)
    return lambda text, *options: CliRunner().invoke(app, ["-", *map(str, options)], input=text)


def answer(result):
    return [line for line in result.stdout.splitlines() if not line.startswith("c ")], result.exit_code


def test_competition_output(run):
    assert answer(run("p cnf 0 0")) == (["s SATISFIABLE", "v 0"], 10)
    assert answer(run("p cnf 1 2\n1 0\n-1 0")) == (["s UNSATISFIABLE"], 20)
    clauses = ksat(100, 426, 3, 1)
    result = run(dimacs(clauses, 120), "--count", "--work-items", 5)
    (verdict, *lines), code = answer(result)
    assert (verdict, code) == ("s SATISFIABLE", 10)
    assert all(line.startswith("v ") for line in lines) and 74 <= max(map(len, lines)) <= 78
    *model, zero = (int(word) for line in lines for word in line.split()[1:])
    assert is_model(clauses, model) and (len(model), zero) == (120, 0)
    assert f"\nc s exact arb int {3216 << 20}\n" in result.stdout
    assert re.search(r"\nc \d+ nodes, engine search\nc cpu on .*: device .* transfer .* total .* s\n$", result.stdout)


def test_classic_output(run):
    times = r"Time spent = [\d.]+\nGPU execution time = [\d.]+\nCommunication time = [\d.]+\n"
    found = "Solution found with depth-first!\nSolution vector propositions values:\nP1=true  P2=false  P3=true  \n"
    assert re.fullmatch(found + times, run("3 2 2  -1 -2  2 3", "--classic").stdout)
    refuted = re.escape("NO SOLUTION EXISTS. Proved by depth-first!\n")
    assert re.fullmatch(refuted + times, run("1 2 2  1 1  -1 -1", "--classic").stdout)


def test_json_and_the_output_file(run, tmp_path):
    facts = json.loads(run("p cnf 2 1\n-1 -2", "--json", "--count", "--first", "--out", tmp_path / "out").stdout)
    assert (facts["status"], facts["model"], facts["count"]) == ("SAT", [1, -2], 3)
    assert facts["seconds"] > facts["device_seconds"] > 0
    assert (tmp_path / "out").read_text() == "s SATISFIABLE\nv 1 -2 0\nc s exact arb int 3\n"
    facts = json.loads(run("p cnf 1 1\n0", "--json", "--count").stdout)
    assert (facts["status"], facts["model"], facts["count"]) == ("UNSAT", None, 0)


def test_a_count_of_many_digits(run):
    count = json.loads(run("p cnf 20000 1\n1 2 0", "--json", "--count").stdout, parse_int=str)["count"]
    assert (int(count[:-3000]), int(count[-3000:])) == divmod(3 * 2**19998, 10**3000)


def test_a_model_is_given_even_if_its_count_runs_out_of_time(run, monkeypatch):
    work = Solver._work

    def counting_too_late(solver, formula, goal, *engines):
        solver._deadline = 0 if goal is Goal.COUNT else math.inf
        return work(solver, formula, goal, *engines)

    monkeypatch.setattr(Solver, "_work", counting_too_late)
    text = dimacs(clauses := ksat(200, 700, 3, 1), 200)
    result = run(text, "--count", "--timeout", 1, "--json")
    facts = json.loads(result.stdout)
    assert (facts["status"], facts["count"], facts["reason"], result.exit_code) == ("SAT", None, "time limit", 10)
    assert is_model(clauses, facts["model"])
    assert run(text, "--count", "--timeout", 1).stdout.startswith("c no count: time limit\ns SATISFIABLE\nv ")
    assert "\nNo count: time limit.\n" in run(text, "--count", "--timeout", 1, "--classic").stdout


def test_a_time_limit_gives_unknown_and_no_count(run):
    result = run(dimacs(pigeons(15), 240), "--count", "--timeout", 0.3, "--json")
    facts = json.loads(result.stdout)
    assert (facts["status"], facts["count"], facts["reason"], result.exit_code) == ("UNKNOWN", None, "time limit", 0)


@pytest.mark.parametrize("options", [("--engine", "walk", "--count"), ("--timeout", "nan"), ("--work-items", 0)])
def test_wrong_usage(run, options):
    assert run("p cnf 1 0", *options).exit_code == 2


def test_repairs_and_errors():
    data, options = gzip.compress(b"p cnf 1 1\n1"), ["-", "--backend", "numpy"]
    done = subprocess.run([*COMMAND, *options], input=data, capture_output=True)
    assert done.returncode == 10 and b"warning: standard input, line 2" in done.stderr
    done = subprocess.run([*COMMAND, *options, "--strict"], input=data, capture_output=True)
    assert (done.returncode, done.stdout) == (1, b"") and done.stderr.startswith(
        b"accel: error: standard input, line 2"
    )


def test_ctrl_c_under_the_progress_bar_gives_unknown(quick_backend, tmp_path):
    (tmp_path / "hard.cnf").write_text(dimacs(pigeons(15), 240))
    screen, terminal = pty.openpty()
    arguments = [*COMMAND, tmp_path / "hard.cnf", "--backend", quick_backend.name, "--timeout", "60"]
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as child:
        os.close(terminal)
        shown = b""
        while shown.count(b"search space closed") < 3:
            shown += os.read(screen, 4096)
        child.send_signal(signal.SIGINT)
        output = child.communicate()[0].decode()
    os.close(screen)
    assert child.returncode == 0 and output.startswith("c no answer: interrupted\ns UNKNOWN\n")


def test_the_answer_does_not_replace_the_formula(run_accel, tmp_path):
    (path := tmp_path / "formula.cnf").write_text(text := "p cnf 2 1\n1 2 0\n")
    assert "would replace this input" in run_accel("sat", path, "--out", path.name)[0] and path.read_text() == text
