"""CaDiCaL beside the device."""

import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from accel.algorithms import sat
from accel.algorithms.sat import _search, _solver
from accel.algorithms.sat._engine import Goal
from accel.algorithms.sat._formula import as_formula
from tests.sat.formulas import bits, dimacs, is_model, ksat, pigeons

pytest.importorskip("pysat")


@pytest.fixture(autouse=True)
def device_alone():
    """Not here."""


@pytest.fixture
def processes(monkeypatch):
    """Those that are started for CaDiCaL, which here never waits for its turn."""
    started, start = [], subprocess.Popen

    def noting(command, **options):
        process = start(command, **options)
        started.extend([process] * ("_cadical_process" in str(command)))
        return process

    monkeypatch.setattr(subprocess, "Popen", noting)
    monkeypatch.setattr(_solver, "_LARGE", 0)
    return started


def parity(length):
    """Two chains of XORs over the same inputs, which must differ. A search without learning tries all the inputs."""
    clauses = [[length + 1], [2 * length + 2], [2 * length + 1, 3 * length + 2], [-2 * length - 1, -3 * length - 2]]
    for first in (length + 1, 2 * length + 2):
        for a, b, c in ((k + 1, first + k, first + k + 1) for k in range(length)):
            clauses += [[-a, -b, -c], [a, b, -c], [a, -b, c], [-a, b, c]]
    return clauses


def test_a_formula_that_needs_learning_is_answered(quick_backend, run_accel):
    Path("parity.cnf").write_text(dimacs(parity(200), 602))
    status, output, _ = run_accel("sat", "parity.cnf", "--backend", quick_backend.name, "--json", "--timeout", 120)
    assert (status, json.loads(output)["engine"]) == (20, "cadical")


def test_its_models_and_refutations(quick_backend, processes, monkeypatch):
    monkeypatch.setattr(_search.Search, "advance", lambda self, seconds: processes[-1].wait())
    monkeypatch.setattr(_solver, "_suits_enumeration", lambda *_: False)
    clauses = ksat(30, 100, 3, 1)
    found, first = sat.solve(clauses), sat.solve(clauses, first=True)
    assert is_model(clauses, found.model) and bits(first.model) == "110011010011000010110100011101"
    assert found.engine == first.engine == "cadical"
    assert sat.count(ksat(60, 300, 3, 1)) == 0 and len(processes) == 3


def test_the_device_may_be_first_and_no_process_is_left(quick_backend, processes):
    assert sat.solve(pigeons(15), timeout=0.1) == sat.Result("UNKNOWN")
    with mock.patch.object(_search.Search, "advance", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        sat.solve(pigeons(15))
    assert sat.count(ksat(100, 426, 3, 1)) == 3216
    assert len(processes) == 3 and all(process.returncode is not None for process in processes)


def test_the_device_works_alone_if_asked_or_if_the_process_fails(quick_backend, processes, monkeypatch):
    clauses = ksat(60, 300, 3, 1)
    assert sat.solve(clauses, engine="search").engine == "search"
    assert _solver.Solver(device_only=True).run(as_formula(clauses), Goal.ANY).status == "UNSAT" and not processes
    monkeypatch.setattr(sys, "executable", str(Path(__file__).with_name("no-such-python")))
    result = sat.solve(clauses)
    assert (result.status, result.engine) == ("UNSAT", "search")
