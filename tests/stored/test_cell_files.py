"""The cells' tables, checkpoints and series. The later states are those of runs that were never interrupted."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

import accel
from accel.algorithms import cells


@pytest.mark.parametrize("name", ["tissue.csv", "physicell.csv"])
def test_a_table_opens_whole(name):
    tissue = cells.Simulation.load(f"cells/{name}")
    assert tissue.positions.tolist() == [[10, 10, 10], [16, 10, 10], [30, 30.5, 30]]
    assert (tissue.types.tolist(), tissue.type_names) == ([0, 0, 1], ("stroma", "=tumour"))
    assert_allclose(tissue.diameters, [8, 8, 9.75], 1e-14)
    if name == "tissue.csv":
        assert tissue.ids.tolist() == [3, 7, 12]
        assert (tissue.mass.tolist(), tissue.adherence.tolist()) == ([2, 1.5, 4], [0, 0.25, 0.5])


def test_a_checkpoint_opens_whole():
    tissue = cells.Simulation.load("cells/tissue.npz")
    assert (tissue.steps, tissue.time, tissue.dtype, tissue.ids.tolist()) == (2, 0.25, np.float64, [3, 7, 12])
    assert (tissue.types.tolist(), tissue.type_names) == ([0, 0, 1], ("stroma", "=tumour"))
    places = [[9.089070918724, 10, 10], [17.214572108369, 10, 10], [30.235864088262, 30.578621362754, 30.026207120918]]
    assert_allclose(tissue.positions, places, 1e-12)
    assert_allclose([tissue.diameters, tissue.mass], [[8, 8, 10.151770201962], [2, 1.5, 4.515142687396]], 1e-12)
    assert (tissue.adherence.tolist(), tissue.tractor.tolist()) == ([0, 0.25, 0.5], [[0, 1, 0], [0, 0, 0], [0, 0, -2]])
    assert {name: (values.dtype.name, values.tolist()) for name, values in tissue.fields.items()} == {
        "age": ("int32", [1, 2, 3]),
        "colour": ("float64", [[0.5, 1], [1.5, 2], [2.5, 3]]),
    }
    assert (tissue.substances["oxygen"].shape, tissue.substances["oxygen"].sum()) == ((3, 3, 3), 63.306396484375)


def test_a_checkpoint_goes_on_with_its_settings_its_rules_and_its_random_numbers():
    tissue = cells.Simulation.load("cells/tissue.npz")
    tissue.step(3)
    assert (tissue.ids.tolist(), tissue.fields["age"].tolist()) == ([3, 7, 12, 13], [1, 2, 3, 3])
    places = [
        [8.533251277163, 10.129327655798, 10],
        [17.955664963783, 9.994229792269, 10],
        [28.285256842736, 30.277148617161, 28.352256426533],
        [32.350664413194, 30.905470687137, 31.320019386599],
    ]
    assert_allclose(tissue.positions, places, 1e-10)
    assert_allclose(tissue.diameters, [8, 8, 8.597923312948, 8.385687822974], 1e-10)
    assert_allclose(tissue.substances["oxygen"].sum(), 61.03639860385738, 1e-10)


def test_a_checkpoint_of_a_standard_model_goes_on_with_its_kernel():
    tumour = cells.Simulation.load("cells/tumour.npz")
    assert (tumour.steps, tumour.dtype, tumour.fields["can_divide"].tolist()) == (36, np.float32, [False, True])
    assert_allclose(tumour.positions, [[60, 50, 50], [26.987473, 55.63548, 59.05079]], 1e-7)
    tumour.step(6)
    places = [[60, 50, 50], [29.35342, 51.87025, 59.998028], [25.183525, 50.68795, 57.037605]]
    assert_allclose(tumour.positions, places, 1e-5)


def test_a_newer_checkpoint_is_refused_whatever_else_it_holds():
    np.savez("newer.npz", accel_cells=np.frombuffer(json.dumps({"version": 1000}).encode(), np.uint8))
    with pytest.raises(accel.InputError, match=r"newer\.npz: .*format version 1000, and this accel reads"):
        cells.Simulation.load("newer.npz")


def elements(data):
    return [(each.tag, each.attrib, (each.text or "").strip()) for each in ElementTree.fromstring(data).iter()]


def test_snapshots_keep_their_form(command):
    stored = {path: path.read_bytes() for path in Path("cells").glob("series_000002*")}
    assert command("cells cells/tissue.npz --steps 0 --out cells/series.pvd") == 0
    assert len(stored) == 2
    for path, data in stored.items():
        assert [each for each in elements(data) if each not in elements(path.read_bytes())] == []


def test_a_series_keeps_its_earlier_snapshots(command):
    assert command("cells cells/tissue.npz --steps 2 --checkpoint later.npz") == 0
    assert command("cells later.npz --steps 0 --out cells/series.pvd") == 0
    listed = [
        (each.get("timestep"), each.get("file")) for each in ElementTree.parse("cells/series.pvd").iter("DataSet")
    ]
    assert listed == [
        (str(step / 8), f"series_{step:06}{ending}") for step in (2, 3, 4) for ending in (".vtu", "_oxygen.vti")
    ]


def test_a_flat_table_opens_whole():
    tissue = cells.Simulation.load("cells/flat.csv")
    assert tissue.positions.tolist() == [[10, 10, 0], [16, 10, 0], [30, 30, 0], [35, 10, 0]]


def test_a_checkpoint_with_gaps_in_its_ids_goes_on_with_uptake_and_death():
    tissue = cells.Simulation.load("cells/thinned.npz")
    assert (tissue.steps, tissue.ids.tolist()) == (2, [3, 7, 12, 41, 42, 43])
    assert_allclose(tissue.substances["oxygen"].sum(), 7.293679462216034, 1e-12)
    tissue.step(3)
    assert (tissue.ids.tolist(), tissue.types.tolist()) == ([7, 45], [1, 1])
    assert_allclose(tissue.positions[1], [16.437989539022393, 10.299064452930294, 0], 1e-10)
    assert_allclose(tissue.substances["oxygen"].sum(), 6.390549427476647, 1e-10)
