"""TOML models, and runs in Lattice Microbes' layout."""

import os
import re
import sys

import numpy as np
import pytest

import accel
from accel.algorithms import _worker, rdme
from accel.algorithms.rdme import _journal
from tests.rdme.cases import TOML, assert_agree, exact_2, random_case, scattered, simulation_like
from tests.rdme.oracle import Case, Oracle

h5py = pytest.importorskip("h5py")
pytestmark = pytest.mark.filterwarnings("ignore:some sites would fire")


def loaded(tmp_path, text, **changes):
    (tmp_path / "model.toml").write_bytes(text.encode())
    return rdme.load_model(tmp_path / "model.toml", **changes)


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_toml_model_is_the_same_as_one_from_python(quick_backend, tmp_path, saved):
    model = rdme.Model((6, 5, 4), 1e-7, 1e-3, slots=5, capacity=7, boundary=["periodic", "reflecting", "periodic"])
    model.region("cell", cell := model.box((1, 1, 1), (3, 3, 2)))
    model.region("wall", model.dilate(cell) & ~cell, capacity=3)
    model.species("A", 2e-12)
    model.species("B", 1e-12, size=2)
    model.diffusion("A", 1e-12, "default", to="wall")
    model.reaction("2 A -> B", 1e7)
    model.reaction("B -> A + A", propensity=20, region=["cell", "wall"])
    model.place("A", 100)
    model.place("B", concentration=1e-6, region="wall")
    ours, theirs = rdme.Simulation(model), rdme.Simulation(loaded(tmp_path, saved(TOML)))
    ours.step(20)
    theirs.step(20)
    assert (ours.slots == theirs.slots).all() and ours.counters == theirs.counters and ours.counters["fired"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("spacing =", "spaceing =", r"line 3: in \[lattice\]: unknown key 'spaceing'; did you mean 'spacing'"),
        ("size = 2", "sise = 2", "line 24: .*'B'.*did you mean 'size'"),
        ("[[place]]", "[[places]]", "did you mean 'place'"),
        ("low =", "lo =", "region 1: unknown key 'lo'; did you mean 'low'"),
        ("dt = 1e-3", "", "the key 'dt' is missing"),
        ("dt = 1e-3", "dt = 1", "line 23: .*'A' diffuses too fast.*0.0025 s"),
        ("dt = 1e-3", 'dt = "1 ms"', "dt must be a finite number"),
        ("dt = 1e-3", "dt = 1,5", "not valid TOML.*line 4"),
        ("dt = 1e-3", "dt =\N{NO-BREAK SPACE}1e-3", "line 4.*NO-BREAK SPACE, is not ASCII"),
        ('"B -> A + A"', "\u201cB -> A + A\u201d", "LEFT DOUBLE QUOTATION MARK"),
        ('"B -> A + A"', '"B -> C"', "line 36: in reaction 2: .*unknown species 'C'"),
        ("[lattice]", "version = 2\n[lattice]", "version 2, and this accel reads 1"),
        ("count = 1e2", "count = 1.5", "count of 'A'"),
    ],
)
def test_faults_in_toml_are_named_with_their_line(tmp_path, old, new, cause):
    with pytest.raises(accel.InputError, match=f"model.toml.*{cause}"):
        loaded(tmp_path, TOML.replace(old, new))


def test_the_shipped_models_load():
    cell = rdme.load_model("crowded-cell")
    types = cell._type_grid().T
    assert not (cell.dilate(types == 1) & (types == 0)).any()
    assert rdme.load_model("bimolecular", dt=0.01).dt == 0.01
    with pytest.raises(accel.InputError, match="did you mean 'crowded-cell'"):
        rdme.load_model("crowded_cell")


def test_the_layout_is_that_of_lattice_microbes(quick_backend, tmp_path):
    oracle = scattered(exact_2(), 2, replicate=2)
    simulation, start = simulation_like([oracle]), oracle.slots
    simulation.save(tmp_path / "run.lm")
    simulation.step(3)
    simulation.save(tmp_path / "run.lm", append=True)
    oracle.step(3)
    with h5py.File(tmp_path / "run.lm") as file:
        assert (file.attrs["formatVersion"], file["accel"].attrs["formatVersion"]) == (4, 1)
        assert float(file["Parameters"].attrs["timestep"]) == 1
        assert file["Parameters/SpeciesNames"][()].tolist() == [[b"S1"], [b"S2"], [b"S3"]]
        reactions, run = file["Model/Reaction"], file["Simulations/0000003"]
        assert reactions["ReactionTypes"][()].tolist() == [2, 1, 3, 0, 1]
        assert reactions["ReactionRateConstants"][:, 0] == pytest.approx([1 / 960, 1 / 8, 1 / 1920, 60 / 64, 1 / 64])
        assert reactions["StoichiometricMatrix"][()].tolist() == [
            [-1, 1, -2, 1, 0],
            [-1, 1, 1, 0, -1],
            [1, -1, 0, 0, 0],
        ]
        assert reactions["DependencyMatrix"][()].tolist() == [[1, 0, 1, 0, 0], [1, 0, 0, 0, 1], [0, 1, 0, 0, 0]]
        assert file["Model/Diffusion/DiffusionMatrix"][()].tolist() == [[[1 / 4, 1 / 8, 1 / 16]]]
        assert run["LatticeTimes"][()].tolist() == run["SpeciesCountTimes"][()].tolist() == [0, 3]
        assert run["SpeciesCounts"][1].tolist() == np.bincount(oracle.slots.ravel())[1:].tolist()
        first, last = file["Model/Diffusion/Lattice"][()], run["Lattice/0000000001"][()]
        for x, y, z in np.ndindex(5, 4, 3):
            site = x + 5 * (y + 4 * z)
            assert (first[x, y, z] == start[site]).all() and (last[x, y, z] == oracle.slots[site]).all()


def test_a_restart_keeps_the_bits_and_what_hooks_have_changed(quick_backend, tmp_path):
    case, path = random_case(5, (4, 3, 5), 5, 4, regions=3), tmp_path / "run.lm"
    oracles = [scattered(case, 2, 2**64 - 1, replicate) for replicate in (3, 4)]
    simulation = simulation_like(oracles)
    simulation.save(path)
    case.sizes[:], case.types[0], case.capacities = [1] * 4, 2, (*case.capacities[:2], 9)
    case.reactions[0], case.q[0][1][0] = (*case.reactions[0][:2], 1 / 3, case.reactions[0][3]), 0.3
    simulation.set_sizes(case.sizes)
    simulation.set_region("r2", simulation._model.box((0, 0, 0), (1, 1, 1)), capacity=9)
    simulation.set_rate(0, propensity=1 / 3)
    simulation.set_diffusion("S1", 0.3, "default", "r1")
    for _ in range(3):
        simulation.step(4)
        simulation.save(path, append=True)
        simulation = rdme.Simulation.load(path)
    for oracle in oracles:
        oracle.step(12)
    assert_agree(simulation, oracles)
    with h5py.File(path) as file:
        assert file["Simulations/0000005/SiteTimes"][()].tolist() == [0, 4]
    with pytest.raises(accel.InputError, match="has reached step 12 already"):
        simulation.save(path, append=True)
    with pytest.raises(accel.InputError, match="this is another run"):
        simulation_like(oracles[:1]).save(path, append=True)


@pytest.fixture
def foreign(tmp_path):
    """A model as an older Lattice Microbes lays it out: A + B -> 2 B in one of two site types."""
    lattice, sites = np.zeros((3, 2, 2, 5), np.uint8), np.zeros((3, 2, 2), np.uint8)
    lattice[2, 0, 1], lattice[0, 1, 0], sites[2] = [1, 0, 2, 1, 0], [1, 0, 0, 0, 0], 1
    with h5py.File(tmp_path / "foreign.lm", "w") as file:
        texts = {
            "timestep": "0.5",
            "maxTime": "10",
            "writeInterval": "1",
            "speciesNames": "A,B",
            "siteTypeNames": "out,in",
        }
        file.create_group("Parameters").attrs.update({name: np.bytes_(text) for name, text in texts.items()})
        reactions, diffusion = file.create_group("Model/Reaction"), file.create_group("Model/Diffusion")
        reactions.attrs.update(numberSpecies=2, numberReactions=1)
        reactions.update(
            InitialSpeciesCounts=[3, 1], ReactionTypes=[2], ReactionRateConstants=[[1 / 48, *[np.nan] * 9]]
        )
        reactions.update(StoichiometricMatrix=[[-1], [1]], DependencyMatrix=[[1], [1]])
        diffusion.attrs.update(numberSpecies=2, numberReactions=1, numberSiteTypes=2, particlesPerSite=5)
        diffusion.attrs.update(latticeSpacing=2.0, latticeXSize=3, latticeYSize=2, latticeZSize=2)
        diffusion.update(DiffusionMatrix=[[[2.0, 1], [1, 0]], [[0, 0], [2, 1]]], ReactionLocationMatrix=[[0, 1]])
        diffusion.update(Lattice=lattice, LatticeSites=sites)
    return tmp_path / "foreign.lm"


def test_a_file_of_lattice_microbes_runs_as_it_says(quick_backend, foreign):
    q = [[[1 / 4, 1 / 8], [1 / 8, 0]], [[0, 0], [1 / 4, 1 / 8]]]
    oracle = Oracle(Case((3, 2, 2), [1, 1], q, [((1, 2), (2, 2), 1 / 8, [1])], 5, (5, 5), types=[0, 0, 1] * 4))
    oracle.cells[8], oracle.cells[3] = [1, 2, 1], [1]
    model = rdme.load_model(foreign)
    simulation = rdme.Simulation(model, replicates=1)
    simulation.step(40)
    oracle.step(40)
    assert_agree(simulation, [oracle])
    assert oracle.counters["fired"] and model._schedule == (10, 2, None)
    with pytest.raises(accel.InputError, match="give it as a model"):
        rdme.Simulation.load(foreign)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("Model/Reaction/ReactionTypes", [8], "reaction 0 is of type 8, but only mass action"),
        ("Model/Reaction/DependencyMatrix", [[1], [0]], "dependencies and stoichiometry belie"),
        ("Model/Diffusion/Lattice", np.full((3, 2, 2, 5), 7), "holds the id 7"),
        ("Model/Diffusion/Lattice", np.zeros((2, 2, 3, 5), int), "the model needs 3 x 2 x 2 x 5"),
        ("Model/Diffusion/LatticeSites", None, "/Model/Diffusion/LatticeSites is missing"),
        ("Model/Diffusion", None, "no lattice"),
    ],
)
def test_faults_in_an_lm_file_are_named(foreign, name, value, cause):
    with h5py.File(foreign, "r+") as file:
        del file[name]
        if value is not None:
            file[name] = value
    with pytest.raises(accel.InputError, match=f"foreign.lm: .*{re.escape(cause)}"):
        rdme.load_model(foreign)


def test_counts_that_differ_from_the_lattice_newer_versions_and_cut_files(foreign):
    with h5py.File(foreign, "r+") as file:
        file["Model/Reaction/InitialSpeciesCounts"][0] = 9
    with pytest.warns(RuntimeWarning, match="states 9 of 'A', but its lattice has 3"):
        rdme.load_model(foreign)
    with h5py.File(foreign, "r+") as file:
        file.create_group("accel").attrs["formatVersion"] = 3
    with pytest.raises(accel.InputError, match="format version 3"):
        rdme.load_model(foreign)
    os.truncate(foreign, 3000)
    with pytest.raises(accel.InputError, match=r"not a sound \.lm file"):
        rdme.load_model(foreign)


class Killed(BaseException):
    pass


def test_a_write_cut_at_any_page_leaves_the_old_frame_or_the_new(quick_backend, tmp_path, monkeypatch):
    path, simulation = tmp_path / "run.lm", simulation_like([scattered(exact_2(), 2, replicate=k) for k in range(3)])
    simulation.save(path)
    original, frames = path.read_bytes(), {0: simulation.slots}
    simulation.step(5)
    frames[5], write_pages, found = simulation.slots, _journal._write_pages, []

    def until_killed(file, pages, length):
        nonlocal left
        for number, page in pages.items():
            left -= 1
            write_pages(file, {number: page if left else page[:1000]}, length)
            if not left:
                raise Killed

    left = 0
    while not left:
        path.write_bytes(original)
        left = len(found) + 1
        with monkeypatch.context() as patch:
            patch.setattr(_journal, "_write_pages", until_killed)
            try:
                simulation.save(path, append=True)
            except Killed:
                assert not left
        again = rdme.Simulation.load(path)
        found.append(again.steps)
        assert (again.slots == frames[again.steps]).all()
        again.step(7 - again.steps)
        again.save(path, append=True)
        assert rdme.Simulation.load(path).steps == 7 and os.listdir(tmp_path) == ["run.lm"]
    assert found == sorted(found) and found.count(0) > 1 and found.count(5) > 2


def test_a_file_begins_with_the_user_block_and_is_read_under_any_name(quick_backend, tmp_path):
    simulation, path = simulation_like([scattered(exact_2(), 2)]), tmp_path / "run.data"
    for append in (False, True):
        simulation.step(3)
        simulation.save(path, append=append)
        assert path.read_bytes()[:520] == b"LMH5" + bytes(508) + b"\x89HDF\r\n\x1a\n"
    with h5py.File(path) as file:
        assert file.userblock_size == 512 and file["Simulations/0000001/LatticeTimes"][()].tolist() == [3, 6]
    assert (rdme.Simulation.load(path).slots == simulation.slots).all() and rdme.load_model(path).shape == (5, 4, 3)


@pytest.mark.parametrize("name", ["model.h5", "model"])
def test_the_user_block_of_lattice_microbes_is_read_under_any_name(foreign, name):
    with h5py.File(foreign) as source, h5py.File(path := foreign.with_name(name), "w", userblock_size=512) as target:
        for group in source:
            source.copy(group, target)
    path.write_bytes(b"LMH5" + path.read_bytes()[4:])
    assert list(rdme.load_model(path)._ids) == ["A", "B"]


def test_the_reading_process_follows_the_folder_and_is_replaced_when_it_dies(foreign, monkeypatch):
    assert rdme.load_model(foreign).shape == (3, 2, 2)
    monkeypatch.chdir(foreign.parent)
    assert rdme.load_model("foreign.lm").shape == (3, 2, 2)
    (child := _worker._idle[os.getpid()]).kill()
    child.wait()
    assert rdme.load_model("foreign.lm").shape == (3, 2, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")
def test_the_reading_process_has_a_limit_on_memory():
    assert len(_worker.call("bytes", bytes, 1 << 20)) == 1 << 20
    with pytest.raises(accel.InputError, match="ran out of time or memory"):
        _worker.call("NumPy", np.empty, 3 << 30, np.uint8)
