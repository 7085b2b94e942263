"""Which of a table's columns give the cells' places and sizes."""

import math

import pytest

import accel
from accel.algorithms import cells

pytestmark = pytest.mark.filterwarnings("ignore:.*columns are not used")
PHYSICELL_DIAMETER = (6 * 2494 / math.pi) ** (1 / 3)


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "in.csv").write_text(text, encoding="utf-8")
        return cells.Simulation.load(tmp_path / "in.csv", backend="numpy", **options)

    return load


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z,diameter_um,type\n0,0,0,10,a\n12,0,0,10,a\n",
        "POSITION_X,POSITION_Y,POSITION_Z,Cell Radius\n0,0,0,5\n12,0,0,5",
        "x_um,y_um,z_um,diameter_nm\n0,0,0,1e4\n12,0,0,1e4",
        "x (µm),y (mm),z (µm),cellDiameter (mm)\n0,0,0,.01\n12,0,0,.01",
        f"x_um,y_um,z_um,volume (mm³)\n0,0,0,{math.pi / 6e6}\n12,0,0,{math.pi / 6e6}",
        "x,y,z,radii\n0,0,0,5\n12,0,0,5",
        "x,y,z,diameters\n0,0,0,10\n12,0,0,10",
        "X,Y,Z,CELLDIAMETER\n0,0,0,10\n12,0,0,10",
        "x_um,y_um,z_um,nm_diameter\n0,0,0,1e4\n12,0,0,1e4",
        "x,y,z,nucleus_diameter,diameter,velocity_x\n0,0,0,3,10,1\n12,0,0,3,10,1",
    ],
)
def test_sizes_are_known_by_their_words_and_units(load, text):
    simulation = load(text)
    assert simulation.diameters == pytest.approx([10, 10]) and simulation.positions.tolist() == [[0, 0, 0], [12, 0, 0]]


@pytest.mark.parametrize("name", ["mass_pg", "Cell mass (ng)", "mass_kg"])
def test_a_mass_is_known_with_its_unit(load, name):
    assert load(f"x,y,z,{name}\n0,0,0,3").mass.tolist() == [3]


@pytest.mark.parametrize("more", ["id", "mass", "adherence", "density", "parent_id", "custom:volume"])
def test_one_more_column_changes_no_size(load, more):
    assert load(f"x,y,z,type,{more}\n0,0,0,a,1\n7,0,0,a,2\n").diameters == pytest.approx([PHYSICELL_DIAMETER] * 2)
    assert load(f"x,y,z,{more}\n0,0,0,1\n7,0,0,2\n").diameters.tolist() == [1, 1]
    assert load(f"x,y,z,type,volume,{more}\n0,0,0,a,skip,1\n").diameters == pytest.approx(PHYSICELL_DIAMETER)


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("x,y,z,nucleus_diameter\n0,0,0,3", None, "'nucleus_diameter' may give the cells' sizes.*--columns diameter="),
        ("x,y,z,size\n0,0,0,3", None, "'size' may give"),
        ("x,y,z,diameter1\n0,0,0,3", None, "'diameter1' may give"),
        ("x,y,z,meanradius\n0,0,0,3", None, "'meanradius' may give"),
        ("x_px,y_px,z_px,diameter_um\n0,0,0,3", None, "cannot be converted"),
        ("x,y,z,diameter_px,diameter_um\n0,0,0,3,4", None, "columns 4 and 5 both give 'diameter'"),
        ("frame,x,y,z\n0,0,0,0\n1,1,0,0", None, "'frame' has several times"),
        ("x,y,z,type\n0,0,0,a\n7,0,0,a\n7,0,0,Total", None, "line 4: 'Total' in column 'type'"),
        ("x,y,z,label\n0,0,0,a\n7,0,0,b\n3.5,0,0,Average", None, "line 4: 'Average'"),
        ("u,v,w\n0,0,0", None, "no column 'x'.*'u', 'v', 'w'; choose with --columns"),
        ("u,v,w\n0,0,0", "u,v,q", "no column 'q'"),
        ("x,y,z\n0,0,0", "colour=x", "ROLE=NAME"),
    ],
)
def test_a_doubtful_table_is_refused(load, text, columns, message):
    with pytest.raises(accel.InputError, match=f"in.csv.*{message}"):
        load(text, columns=columns)


def test_columns_can_be_chosen(load, run_accel):
    assert load("x,y,z,size\n0,0,0,3", columns="diameter=none").diameters.tolist() == [1]
    assert len(load("frame,x,y,z\n0,0,0,0\n1,1,0,0", columns="time=none")) == 2
    assert load("5,1,2,3", columns="2,3,4,radius=1").diameters.tolist() == [10]
    load("w,v,u,size,diameter\n3,2,1,4,9", columns="u,v,w")
    options = "--columns", "u,v,w,radius=size", "--steps", 0, "--backend", "numpy"
    assert run_accel("cells", "in.csv", "--out", "out.csv", *options)[0] == 0
    saved = cells.Simulation.load("out.csv", backend="numpy")
    assert (saved.positions.tolist(), saved.diameters.tolist()) == ([[1, 2, 3]], [8])
