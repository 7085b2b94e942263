"""Models, runs and a journal of the reaction-diffusion. The states are those of runs that were never interrupted."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

import accel
from accel.algorithms import rdme

h5py = pytest.importorskip("h5py")

# By step: the counts of A, B and C, the reactions that fired, and the start of the slots' SHA-256.
BATCH = {
    0: ([[60, 60], [51, 51], [11, 11]], [0, 0], "2f2b5db4d33d7774"),
    4: ([[55, 56], [52, 50], [12, 13]], [3, 7], "b180b520c4d60498"),
    8: ([[54, 56], [51, 50], [13, 13]], [6, 9], "7fe8bea65da04792"),
}
CHANGED = {4: ([56, 50, 13], 5, "c61207bd94fa60dc"), 8: ([53, 47, 16], 12, "97c4068fcb628413")}


def state(simulation):
    counts = np.array([simulation.counts()[name] for name in "ABC"]).tolist()
    digest = hashlib.sha256(simulation.slots.tobytes()).hexdigest()[:16]
    return counts, np.array(simulation.counters["fired"]).tolist(), digest


def test_a_model_and_a_seed_keep_their_meaning():
    model = rdme.load_model("rdme/model.toml")
    assert (model.shape, model.spacing, model.dt) == ((5, 6, 7), 1e-7, 1e-3)
    simulation = rdme.Simulation(model, seed=77, replicates=2)
    assert (state(simulation), np.bincount(simulation.types).tolist()) == (BATCH[0], [43, 35, 132])
    simulation.step(4)
    assert state(simulation) == BATCH[4]


def test_a_run_opens_whole_and_serves_as_a_model():
    simulation = rdme.Simulation.load("rdme/run.lm")
    assert (simulation.steps, state(simulation), np.bincount(simulation.types).tolist()) == (4, BATCH[4], [43, 35, 132])
    assert rdme.Simulation(rdme.load_model("rdme/run.lm")).counts() == {"A": 60, "B": 51, "C": 11}


def test_the_command_knows_a_run_by_its_model_and_adds_to_it(command):
    assert command("rdme rdme/model.toml --out rdme/run.lm --resume") == 0
    simulation = rdme.Simulation.load("rdme/run.lm")
    assert (simulation.steps, state(simulation)) == (8, BATCH[8])
    with h5py.File("rdme/run.lm") as file:
        assert file["Simulations/0000002/SpeciesCountTimes"][()] == pytest.approx([0, 0.002, 0.004, 0.006, 0.008])
        assert file["Simulations/0000002/SpeciesCounts"][:, 0].tolist() == [60, 57, 56, 55, 56]


@pytest.mark.parametrize("name", ["killed", "changed"])
def test_a_run_goes_on_with_what_its_hooks_changed_even_after_a_kill(name):
    simulation = rdme.Simulation.load(f"rdme/{name}.lm")
    assert Path("rdme", f"{name}.lm").read_bytes() == Path("rdme/changed.lm").read_bytes()
    assert not Path("rdme", f"{name}.lm.journal").exists()
    assert (state(simulation), np.bincount(simulation.types).tolist()) == (CHANGED[4], [22, 35, 153])
    simulation.step(4)
    assert state(simulation) == CHANGED[8]


def test_newer_versions_are_refused_and_left_alone():
    model, journal = Path("rdme/model.toml"), Path("rdme/killed.lm.journal")
    model.write_text(model.read_text().replace("version = 1", "version = 1000\nnovelty = true"))
    journal.write_bytes(journal.read_bytes().replace(b"journal 1\n", b"journal 1000\n"))
    with h5py.File("rdme/run.lm", "r+") as file:
        file["accel"].attrs["formatVersion"] = 1000
    before = {path: path.read_bytes() for path in Path("rdme").iterdir()}
    for load, name in ((rdme.load_model, model), *((rdme.Simulation.load, f"rdme/{n}.lm") for n in ("run", "killed"))):
        with pytest.raises(accel.InputError, match="version 1000, and this accel reads"):
            load(name)
    assert before == {path: path.read_bytes() for path in Path("rdme").iterdir()}


@pytest.mark.filterwarnings("ignore:some sites would fire")
def test_a_run_goes_on_with_its_events_its_outputs_and_its_compartments(command):
    def facts(simulation):
        values = {name: each.item() for name, each in (simulation.counts() | simulation.outputs()).items()}
        return values, hashlib.sha256(simulation.slots.tobytes()).hexdigest()[:16]

    end = {"A": 18, "B": 23, "F": 2, "total": 41}, "aaa3bb3b850b355c"
    simulation = rdme.Simulation.load("rdme/events.lm")
    assert facts(simulation) == ({"A": 21, "B": 11, "F": 2, "total": 32}, "8f962b593f6c9198")
    simulation.step(4)
    assert facts(simulation) == end
    pytest.importorskip("libsbml")
    lattice = "--regions rdme/regions.toml --shape 4 --spacing 1 --dt 0.5 --diffusion 0.2 --slots 8"
    assert command(f"rdme rdme/events.xml {lattice} --out rdme/events.lm --resume --time 4") == 0
    assert facts(rdme.Simulation.load("rdme/events.lm")) == end
