"""CSV, checkpoints, ParaView's files and the command."""

import json
import os
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import numpy as np
import pytest

import accel
from accel.algorithms import cells
from accel.algorithms.cells import _checkpoint
from tests.cells import oracle
from tests.cells.test_biology import in_food, observe
from tests.cells.test_mechanics import sticky

pytestmark = pytest.mark.usefixtures("quick_backend")
PLAIN = "id,x,y,z,diameter,mass,adherence,type\n40,0,8,0,10,1.1,0.4,T cell\n7,0,0,0.0,10,1.4,0.3,stroma\n"
COLUMNS = ("ids", "positions", "diameters", "mass", "adherence", "types", "type_names", "tractor")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pair.csv").write_text(PLAIN)
    return tmp_path


def loaded(text, **options):
    with open("in.csv", "w", encoding="utf-8", newline="") as file:
        file.write(text)
    return cells.Simulation.load("in.csv", **options)


def assert_same(one, other):
    for name in COLUMNS:
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), strict=True)
    for kind in ("fields", "substances"):
        np.testing.assert_equal(dict(getattr(one, kind)), dict(getattr(other, kind)))


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeffMy cells;;\r\n\r\n" + PLAIN.replace(",", ";").replace(".", ",").replace("x;y", "X;Y").strip(),
        "type,z,y,x,radius,mass,adherence,id,Shape\nT cell,0,8,0,5,1.1,.4,40,Sphere\n\nstroma,0,0,0,5,1.4,.3,7.0\n",
    ],
)
def test_plain_csv_is_read_in_id_order(text):
    simulation = loaded(text)
    assert simulation.ids.tolist() == [7, 40] and simulation.positions.tolist() == [[0, 0, 0], [0, 8, 0]]
    assert [simulation.type_names[kind] for kind in simulation.types] == ["stroma", "T cell"]
    assert (simulation.mass.tolist(), simulation.adherence.tolist()) == ([1.4, 1.1], [0.3, 0.4])
    assert simulation.diameters.tolist() == [10, 10] and loaded("x,y,z\n1,2,3").diameters == 1


def test_physicell_files():
    old = loaded("1,2,0,1.0e+00\n3,4,0,0\n")
    assert old.types.tolist() == [1, 0] and old.diameters == pytest.approx(16.825421, abs=1e-6)
    rows = "1,2,0,cancer cell\n3,4,0,CD8,1000,skip\n5,6,0,CD8,skip,1,2\n7,8,0,CD8,,\n"
    with pytest.warns(UserWarning, match="'cycle entry', 'custom:GFP'") as caught:
        new = loaded("X,y,z,type,volume,cycle entry,custom:GFP\n" + rows)
    assert len(caught) == 1 and new.type_names == ("cancer cell", "CD8") and new.types.tolist() == [0, 1, 1, 1]
    assert np.pi / 6 * new.diameters**3 == pytest.approx([2494, 1000, 2494, 2494])
    new.save("out.csv", physicell=True)
    again = cells.Simulation.load("out.csv")
    assert again.type_names == new.type_names and again.diameters == pytest.approx(new.diameters, rel=1e-15)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (PLAIN + "\n8,1,1,1,0,1,0,stroma", 5, "the diameter is 0.0"),
        (PLAIN + "8,1,1,1,1,1,-1,stroma", 4, "the adherence is -1.0"),
        (PLAIN + "8,1,1,1,,1,0,stroma", 4, "'diameter' has no value"),
        (PLAIN + "40,1,1,1,1,1,0,stroma", 4, "the id 40 is also on line 2"),
        (PLAIN + "8,1,1,1,1,1,0,Stroma", 4, "also spelt 'stroma'"),
        (PLAIN + "8,1,1,1,1,1,0", 4, "not a name"),
        (PLAIN + "Total,1,1,1,1,1,0,stroma", 4, "'Total' in column 'id'"),
        ("x,y,z,shape\n0,0,0,sphere\n1,1,1,cylinder", 3, "'cylinder', but only spheres"),
        ("x,y,z,type,volume\n0,0,0,a,-5", 2, "the volume is -5.0"),
        ("0,0,0,0\n0,0,0,0.5", 2, "the type '0.5' is not a whole number"),
        ("x,z,diameter\n1,2,3", 1, "no column 'y'"),
        ("1,2,3,4,5", None, "its rows have 5 fields"),
        ("", None, "no rows"),
    ],
)
def test_a_bad_row_names_its_line(text, line, words):
    with pytest.raises(accel.InputError) as caught:
        loaded(text)
    assert (caught.value.file, caught.value.line) == ("in.csv", line) and words in caught.value.message


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [0, 30])
def test_csv_keeps_every_bit(dtype, n):
    rng = np.random.default_rng(0)
    columns = rng.lognormal(0, 5, (3, n))
    options = {"mass": columns[1], "adherence": columns[2], "types": np.arange(n), "dtype": dtype}
    simulation = cells.Simulation(rng.normal(size=(n, 3)), columns[0], **options)
    simulation.save("out.csv")
    assert_same(cells.Simulation.load("out.csv", dtype=dtype), simulation)


@pytest.mark.filterwarnings("ignore:.*columns are not used")
def test_a_saved_table_loads_whatever_its_fields_are_called():
    simulation = cells.Simulation([(1, 2, 3), (9, 8, 7)], mass=[5, 6], types=[-1, 2])
    for name in ("X", "Mass", "ID", "Type", "Radius", "east"):
        simulation.add_field(name, [30.0, 40.0])
    simulation.save("out.csv")
    found = cells.Simulation.load("out.csv")
    assert (found.positions.tolist(), found.mass.tolist()) == ([[1, 2, 3], [9, 8, 7]], [5, 6])
    assert (found.ids.tolist(), found.types.tolist(), found.diameters.tolist()) == ([0, 1], [-1, 2], [1, 1])


def test_names_stay_text(folder):
    simulation = loaded('x,y,z,type\n0,0,0,=1+1\n1,1,1,"a,""b"" <c> $^$"\n')
    simulation.save("out.csv")
    assert ",'=1+1\n" in (folder / "out.csv").read_text()
    assert cells.Simulation.load("out.csv").type_names == ("=1+1", 'a,"b" <c> $^$')
    pytest.importorskip("matplotlib")
    simulation.save("out.png")


@pytest.mark.slow(but_on=("cpu", "gpu"))
@pytest.mark.accel_requires("float64")
def test_a_checkpoint_goes_on_with_the_same_bits(backend):
    simulation = in_food("float64")[0]
    simulation.adherence, simulation.diameters = 0, np.linspace(8, 10.5, 64)
    simulation.add_secretion("food", 0.1, type=0)
    simulation.add_chemotaxis("food", 0.75, type=1)
    simulation.add_growth(threshold=10, rate=20000)
    simulation.step(4)
    simulation.tractor = 1
    simulation.save("run.npz")
    again = cells.Simulation.load("run.npz", backend=simulation.backend)
    for each in (simulation, again):
        each.step(3)
    assert again.steps == 7 and len(again) > 256 > len(cells.Simulation.load("run.npz")) > 64
    assert_same(again, simulation)


def test_a_checkpoint_asks_for_the_code_that_it_cannot_hold():
    simulation = cells.Simulation(oracle.clouds(64)["random"], force=sticky)
    simulation.add_kernel(observe)
    simulation.save("run.npz")
    with pytest.raises(accel.InputError, match="force law 'sticky'"):
        cells.Simulation.load("run.npz")
    with pytest.raises(accel.InputError, match="kernel 'observe'"):
        cells.Simulation.load("run.npz", force=sticky).step()


def test_bad_checkpoints(folder, monkeypatch):
    cells.Simulation.load("pair.csv").save("run.npz")
    (folder / "cut.npz").write_bytes((folder / "run.npz").read_bytes()[:-40])
    np.savez("other.npz", a=1)
    monkeypatch.setattr(_checkpoint, "VERSION", 3)
    for name, words in (("cut", "damaged or cut short"), ("other", "not a checkpoint"), ("run", "format version 2")):
        with pytest.raises(accel.InputError, match=f"{name}.npz: .*{words}"):
            cells.Simulation.load(f"{name}.npz")
    with pytest.raises(accel.InputError, match="leave out dt"):
        cells.Simulation.load("run.npz", dt=1)


def read_vtk(name):
    readers = pytest.importorskip("vtkmodules.vtkIOXML")
    reader = readers.vtkXMLImageDataReader() if name.endswith("vti") else readers.vtkXMLUnstructuredGridReader()
    reader.SetFileName(name)
    reader.Update()
    return reader.GetOutput()


def test_vtk_reads_a_snapshot():
    simulation, values, *_ = in_food("float64")
    simulation.add_field("axis", np.arange(128).reshape(64, 2))
    simulation.add_field("half", np.arange(64) / 4, dtype="float16")
    simulation.save("now.vtu")
    grid, image = read_vtk("now.vtu"), read_vtk("now_food.vti")
    np.testing.assert_array_equal(grid.GetPoints().GetData(), simulation.positions)
    expected = {"id": simulation.ids, "diameter": simulation.diameters, "type": simulation.types, **simulation.fields}
    np.testing.assert_equal({name: np.asarray(grid.GetPointData().GetArray(name)) for name in expected}, expected)
    assert [(grid.GetCellType(k), grid.GetCell(k).GetPointId(0)) for k in range(64)] == [(1, k) for k in range(64)]
    assert image.GetBounds() == (-20, 30) * 3
    assert image.GetCellData().GetArray("food").GetValue(image.ComputeCellId((1, 2, 4))) == values[1, 2, 4]


@pytest.fixture
def command(run_accel):
    return lambda line: run_accel("cells", *line.split())


def test_the_command_steps_a_file(command, quick_backend):
    status, out, _ = command("pair.csv --steps 1 --out end.csv --json")
    facts = json.loads(out)
    assert (status, facts["cells"], facts["steps"], facts["backend"]) == (0, 2, 1, quick_backend.name)
    end = cells.Simulation.load("end.csv")
    assert end.ids.tolist() == [7, 40] and end.positions[:, 1] == pytest.approx([-0.042634793756, 8.054262464780])
    command("pair.csv --steps 1 --dt 0.02 --bounds closed --cutoff full --repulsion 0 --attraction 0 --out end.csv")
    assert cells.Simulation.load("end.csv").positions[:, 1].tolist() == [0, 8]


def test_a_series_goes_on_from_a_checkpoint(command, folder):
    assert command("--model tumour --steps 38 --out run.pvd --every 20 --checkpoint saved")[0] == 0
    assert command("saved --steps 4 --out run.pvd --checkpoint end.npz")[1].startswith("step 42, time 0.42, 2402 cells")
    whole = cells.model("tumour")
    whole.step(42)
    assert_same(cells.Simulation.load("end.npz"), whole)
    entries = [each.attrib for each in ElementTree.parse("run.pvd").iter("DataSet")]
    assert [float(each["timestep"]) for each in entries] == pytest.approx([0, 0.2, 0.38, 0.42])
    assert [read_vtk(each["file"]).GetNumberOfPoints() for each in entries] == [2401] * 3 + [2402]


def test_the_plot_shows_each_type(command):
    image = pytest.importorskip("matplotlib.image")
    assert command("pair.csv --steps 0 --plot cells.png")[0] == 0
    pixels = (255 * image.imread("cells.png")[..., :3]).round()
    assert all((pixels == colour).all(axis=2).mean() > 0.1 for colour in ((31, 119, 180), (255, 127, 14)))


@pytest.mark.parametrize(
    "line",
    ["", "pair.csv --model soma", "pair.csv --every 2", "pair.csv --cutoff x", "pair.csv --out a --checkpoint ./a"],
)
def test_wrong_usage(command, line):
    assert command(line)[0] == 2


def test_errors_come_before_the_run(command):
    assert "absent.csv: cannot read" in command("absent.csv")[0]
    assert "does not exist" in command("--model soma --out absent/end.csv")[0]
    assert "dt must be above 0" in command("pair.csv --dt 0")[0]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_ctrl_c_keeps_what_was_computed(folder, quick_backend):
    line = f"cells pair.csv --steps 1000000000 --out run.pvd --checkpoint end.npz --backend {quick_backend.name}"
    with subprocess.Popen([sys.executable, "-m", "accel", *line.split()], stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (folder / "run.pvd").exists():
            time.sleep(0.05)
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        out = process.communicate(timeout=60)[0]
    steps = cells.Simulation.load("end.npz").steps
    assert process.returncode == 130 and out.startswith(f"interrupted at step {steps},")
    assert (folder / f"run_{steps:06}.vtu").exists()


ENDLESS = [sys.executable, "-m", "accel", "cells", "pair.csv", "--steps", "1000000000", "--checkpoint", "end.npz"]


def wait_for(process, path):
    while process.poll() is None and not path.exists():
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("options", "awaited", "least"), [("--out run.pvd --every 5", "run_000020.vtu", 20), ("", "end.npz", 1)]
)
def test_a_killed_run_goes_on_from_its_checkpoint(folder, quick_backend, options, awaited, least):
    with subprocess.Popen([*ENDLESS, *options.split(), "--backend", quick_backend.name]) as process:
        wait_for(process, folder / awaited)
        process.kill()
    kept, whole = cells.Simulation.load("end.npz"), cells.Simulation.load("pair.csv")
    assert process.returncode != 0 and kept.steps >= least
    whole.step(kept.steps)
    assert_same(kept, whole)


@pytest.mark.skipif(sys.platform == "win32", reason="closes a terminal")
def test_a_terminal_that_closes_loses_nothing(folder, quick_backend):
    screen, terminal = os.openpty()
    arguments = [*ENDLESS, "--out", "end.csv", "--backend", quick_backend.name]
    with subprocess.Popen(arguments, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        while shown.count(b"steps") < 3:
            shown += os.read(screen, 4096)
        for _ in range(2):
            process.send_signal(signal.SIGHUP)
        os.close(screen)
    assert process.returncode == 128 + signal.SIGHUP
    np.testing.assert_array_equal(*(cells.Simulation.load(name).positions for name in ("end.npz", "end.csv")))


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_a_run_under_nohup_goes_on(command, monkeypatch):
    step, before = cells.Simulation.step, signal.signal(signal.SIGHUP, signal.SIG_IGN)
    monkeypatch.setattr(cells.Simulation, "step", lambda *given: (signal.raise_signal(signal.SIGHUP), step(*given)))
    try:
        assert command("pair.csv --steps 30")[1].startswith("step 30,")
    finally:
        signal.signal(signal.SIGHUP, before)
