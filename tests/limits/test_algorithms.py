"""The six algorithms on the smallest devices, against the oracles of their own tests."""

import importlib.util
import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel.algorithms import cells, frechet, life, sat
from accel.algorithms.reachability import BitMatrix
from tests.cells.oracle import forces
from tests.frechet import oracles
from tests.life.test_evolution import noise, reference
from tests.limits.devices import limited
from tests.rdme.test_forms import case_named, check
from tests.sat.formulas import all_models, ksat
from tests.shipped_kernels import ROOT

pytestmark = [
    pytest.mark.slow(but_on="cpu"),
    pytest.mark.filterwarnings("ignore:some sites would fire", "ignore:.*can never fire"),
]
SAMPLES = ROOT / "docs" / "samples"
# The README's commands, and the keys of their answers.
COMMANDS = {
    "closure": (["graph.mtx"], ["entries"]),
    "life": (["gun.rle", "--generations", "120"], ["population", "width", "height"]),
    "cells": (["tissue.csv", "--steps", "10"], ["cells", "steps"]),
    "rdme": (["bimolecular", "--time", "0.1"], ["counts", "counters"]),
    "frechet": (["route.csv", "walk.csv"], ["kind", "distance"]),
    "sat": (["formula.cnf", "--count"], ["status", "count"]),
}


def command_line(name, table):
    given = [str(SAMPLES / word) if (SAMPLES / word).is_file() else word for word in COMMANDS[name][0]]
    return [name, *given, "--json", *["--out", str(table)] * (name == "cells")]


def assert_as_on(backend, name, run_accel, status, printed, table):
    other = table.with_name("expected.csv")
    with accel.use(backend):
        expected_status, expected, _ = run_accel(*command_line(name, other))
    assert status == expected_status
    for key in COMMANDS[name][1]:
        value = json.loads(expected)[key]
        assert json.loads(printed)[key] == (pytest.approx(value, rel=1e-6) if key == "distance" else value)
    if name == "cells":
        assert_allclose(
            *(np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(7)) for path in (table, other)),
            rtol=1e-5,
            atol=1e-6,
        )


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name == "rdme")) for name in COMMANDS])
def test_the_readmes_commands(quick_backend, small, name, run_accel, tmp_path):
    with accel.use(small):
        status, printed, _ = run_accel(*command_line(name, tmp_path / "found.csv"))
    assert json.loads(printed).get("dtype", "float32") == "float32"
    assert_as_on(quick_backend, name, run_accel, status, printed, tmp_path / "found.csv")


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_the_readmes_commands_on_an_opencl_driver(quick_backend, name, run_accel, tmp_path, missing_tool):
    """With no limit imposed by accel. `make test-drivers` runs this on each driver."""
    if not importlib.util.find_spec("pyopencl"):
        missing_tool("PyOpenCL is missing")
    command = [sys.executable, "-m", "accel", *command_line(name, tmp_path / "found.csv"), "--backend", "opencl"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert result.stdout, result.stderr
    assert_as_on(quick_backend, name, run_accel, result.returncode, result.stdout, tmp_path / "found.csv")


def test_a_command_that_is_asked_for_float64_does_not_take_float32(small, run_accel):
    status, _, _ = run_accel("frechet", SAMPLES / "route.csv", SAMPLES / "walk.csv", "--dtype", "float64")
    assert "has no float64" in status


# The first board fits in 32 KiB of shared memory but not in 16, and the second is worth tiles on a CPU.
@pytest.mark.parametrize("shape", [(300, 200), pytest.param((512, 1024), marks=pytest.mark.slow)])
def test_life(small, shape, monkeypatch):
    monkeypatch.setattr(life._boards, "_WORK_THAT_REPAYS_TILES", 1 << 18)
    start = noise(*shape)
    simulation = life.Simulation(start)
    simulation.step(20)
    assert_array_equal(simulation.cells, reference(start, 20))


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["enumerate", "search"])
def test_sat(small, engine):
    clauses = ksat(18, 400, 6, 1)
    assert sat.count(clauses, engine=engine) == len(all_models(clauses, 18)) > 0


@pytest.mark.slow
@pytest.mark.parametrize("dims", [2, 4, 7])
def test_frechet(small, dims):
    p, q = (oracles.walk(np.random.default_rng(length), length, dims) for length in (1100, 70))
    assert frechet.distance(p, q, "discrete", dtype="float32") == pytest.approx(oracles.discrete(p, q), rel=1e-5)


def test_closure(small):
    edges = np.random.default_rng(0).random((200, 200)) < 0.006
    expected = edges.copy()
    for k in range(len(edges)):
        expected |= expected[:, k, None] & expected[k]
    assert_array_equal(BitMatrix.from_dense(edges).closure().to_dense(), expected)


@pytest.mark.parametrize(
    "dtype", ["float32", pytest.param("float64", marks=[pytest.mark.slow, pytest.mark.accel_requires("float64")])]
)
def test_cells(backend, dtype):
    positions, diameters = np.random.default_rng(0).uniform(0, 60, (500, 3)), np.full(500, 8.0)
    # Groups of 256 would need just over 16 KiB in float64.
    options = {"max_group_size": 256, "keep": "float64"} if dtype == "float64" else {}
    simulation = cells.Simulation(
        positions,
        diameters,
        mass=1,
        dt=1,
        max_displacement=1e9,
        adherence=0,
        dtype=dtype,
        backend=limited(backend, "gpu", **options),
    )
    simulation.step()
    assert_allclose(simulation.positions - positions, forces(positions, diameters), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shape", "density"),
    [("one-slot", (1, 1, 150), 0.8), ("roomy", (32, 16, 16), 0.1), ("64-slots", (32, 16, 16), 2.5)],
)
def test_rdme(small, name, shape, density):
    check(case_named(name, shape), None, density, steps=2, inline=None)
