"""Reaction and diffusion under a real mpiexec."""

import json
import os
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from accel.algorithms import rdme
from tests.rdme.cases import TOML

pytestmark = pytest.mark.filterwarnings("ignore:some sites would fire")
SCRIPT = Path(__file__).parent / "on_ranks_rdme.py"


@pytest.fixture(autouse=True)
def _needs_hdf5():
    pytest.importorskip("h5py")


# A step's kernels take seconds to compile, and ranks that wait for that spin, so these jobs leave OpenCL out.
@pytest.mark.parametrize(
    ("backends", "extent"),
    [
        pytest.param("cpu", "steps", marks=pytest.mark.slow),
        pytest.param("numpy+numpy", "operations", marks=pytest.mark.slow),
        ("cpu+numpy+cpu", "steps"),
    ],
)
def test_slabs_give_the_single_process_bits(mpiexec, backends, extent, tmp_path):
    assert mpiexec(backends.split("+"), SCRIPT, tmp_path, extent).stdout == "all is well\n"


@pytest.mark.slow
def test_slabs_on_each_backend(mpiexec, ranks, tmp_path):
    extent = "steps" if len(ranks) == 1 or "numpy" in ranks else "everything"
    assert mpiexec(ranks, SCRIPT, tmp_path, extent).stdout == "all is well\n"


def test_the_command_goes_on_with_a_run_of_one_process(mpiexec, tmp_path):
    (path := tmp_path / "model.toml").write_text(TOML)
    single = rdme.Simulation(rdme.load_model(path), replicates=1, backend="numpy")
    single.step()
    single.save(out := tmp_path / "run.lm")
    options = "--out", out, "--resume", "--time=0.003", "--mpi", "--json"
    facts = json.loads(mpiexec(["numpy"] * 2, "-m", "accel", "rdme", *options).stdout)
    single.step(2)
    assert (facts["steps"], facts["ranks"]) == (3, 2)
    for name, found in (("counts", single.counts()), ("counters", single.counters)):
        assert facts[name] == {key: values.tolist() for key, values in found.items()}
    assert_array_equal(rdme.Simulation.load(out, backend="numpy").slots, single.slots)
    assert sorted(os.listdir(tmp_path)) == ["model.toml", "run.lm"]
