"""Files that once gave another error, a warning, a crash, a hang or a huge allocation."""

import json
import re
from pathlib import Path

import pytest

import accel
from accel.algorithms import cells, rdme
from accel.algorithms.frechet import _readers as curves

pytest.importorskip("h5py")

from . import edits, trial
from .targets import TARGETS

pytestmark = pytest.mark.filterwarnings("error")

SEEDS = Path(__file__).parent / "seeds"
TOML, SBML = ((SEEDS / "models" / name).read_text() for name in ("small.toml", "level3.xml"))
ZIP_DIRECTORY = edits.original("cells/tissue.npz").index(b"PK\1\2")
STRING_HEAP = edits.original("rdme/run.lm.gz").index(b"GCOL")
STRING_TYPE = edits.original("rdme/run.lm.gz").index(bytes.fromhex("1901010010000000"))
ASSIGNMENT = "<listOfInitialAssignments><initialAssignment/></listOfInitialAssignments>"
BLANKS = " " * 500_000


def edited(base, *changes):
    return "".join(f"{line}\n" for line in (f"edit {base}", *map(json.dumps, changes)))


def checkpoint(*changes):
    return "checkpoints", edited("cells/tissue.npz", *changes)


def run(*changes):
    return "runs", edited("rdme/run.lm.gz", *changes)


def journal(*changes):
    return "journal", edited("rdme/killed.lm.journal.gz", *changes)


def painted(shape, lattice="4, 4, 4"):
    return "models", TOML.replace("4, 4, 4", lattice) + f'[[region]]\nname = "a"\n{shape}\n'


def law(factor, functions=()):
    math = '<math xmlns="http://www.w3.org/1998/Math/MathML"><lambda><bvar><ci>a</ci></bvar>'
    more = "".join(
        f'<functionDefinition id="f{k}">{math}{body}</lambda></math></functionDefinition>'
        for k, body in enumerate(functions)
    )
    return "models", SBML.replace("<ci>F</ci>", factor).replace("<functionDefinition ", more + "<functionDefinition ")


def call(function, argument="<ci>a</ci>"):
    return f"<apply><ci>f{function}</ci>{argument}</apply>"


def copied(element, levels):
    groups = "".join(f'<g id="g{k + 1}">' + f'<use href="#g{k}"/>' * 9 + "</g>" for k in range(levels))
    return "drawings", f"<svg>{element}{groups}</svg>"


DOUBLINGS = ["<apply><plus/><ci>a</ci><ci>a</ci></apply>", *(call(k, call(k)) for k in range(7))]
REFUSED = {
    "long header": (("csv", "x,y,z" + ",a" * 5000 + "\n1" * 5000), "far short of the 5,003 columns"),
    "empty key among blanks": (("models", f'""=5\n{BLANKS}'), "unknown key ''"),
    "wide row": (("csv", "1;" * 150_000), "line 1: .*limit of 16,384 columns"),
    "long line": (("csv", "x,y\n10" + ";" * 2_000_000), "line 2: .*limit of 1,048,576 characters"),
    **{
        f"WKT error cut at byte {k} of a character": (("drawings", "POINT(" + "a" * k + "\u20ac" * 400), "not WKT")
        for k in range(3)
    },
    "blanks in WKT": (("drawings", f"POINT{BLANKS}x"), "holds no curve"),
    "copies of a line": (copied('<line id="g0" x2="1"/>', 5), "100 times its size"),
    "copies of a long path": (copied('<path id="g0" d="M0 0' + " 1 1" * 500 + '"/>', 3), "100 times its size"),
    "curve that overflows": (
        ("drawings", '<svg><path d="M0 0C1 2 3 2 1.7e308 0" transform="scale(2)"/></svg>'),
        "must be finite",
    ),
    "series encoding": (("series", "<?xml version='1.0' encoding='utf1'?><a/>"), "cannot add to this series"),
    "long key": (("models", "a" + ".a" * 500_000 + " = 1"), "line 1: .*nested deeper"),
    "deep array": (("models", TOML.replace("1e-3", "[" * 99 + "]" * 99)), "nested deeper"),
    "long integer": (("models", "version = 0x" + "f" * 5000), "more than 64 bits"),
    "blanks in an equation": (("models", TOML.replace("2 Ca2+", f"2{BLANKS}.")), "unknown species"),
    "huge radius": (painted("ellipsoid = { center = [0, 0, 0], radius = 1e100 }"), "a radius must be from"),
    "distant capsule": (painted("capsule = { start = [0, 0, 1e200], end = [1, 1, 1], radius = 1 }"), "start must be"),
    "deep formula": (law("<apply><minus/>" * 20_000 + "<cn>1</cn>" + "</apply>" * 20_000), "libSBML crashed"),
    "long formula": (law("<cn>1</cn>" * 50_000), "libSBML crashed"),
    "doubling functions": (law(call(7, "<ci>F</ci>"), DOUBLINGS), "libSBML crashed"),
    "circular functions": (law(call(0, "<ci>F</ci>"), [call(1), call(0)]), "line 3: .*Recursive function"),
    "huge unit": (("models", SBML.replace('scale="-6"', 'scale="400"')), "unit 'umol' must be a finite"),
    "unknown level": (("models", f'<sbml level="0"><model>{ASSIGNMENT}</model></sbml>'), "not valid SBML"),
    "no namespace": (("models", re.sub(' xmlns="[^"]*core"', "", SBML)), "line 1: this is not valid SBML"),
    "other namespace": (("models", re.sub('"http[^"]*core"', '"m"', SBML)), "line 1: this is not valid SBML"),
    "package for a namespace": (("models", SBML.replace("<sbml ", '<sbml xmlns:c="comp" ')), "libSBML crashed"),
    "assignment to nothing": (("models", re.sub(' symbol="[^"]*"', "", SBML)), "line [0-9]+: this is not valid SBML"),
    "broken rule": (law("<ci>undeclared</ci>"), "line [0-9]+: this is not valid SBML"),
    "number for names": (run(["set", "Parameters@siteTypeNames", 1.5]), "siteTypeNames of /Parameters must be text"),
    "list for a string type": (run(["poke", STRING_TYPE + 1, "d5"]), "HDF5 crashed"),
    "longer heap": (run(["poke", STRING_HEAP + 8, "ff"]), "HDF5 crashed"),
    "longer string": (run(["poke", STRING_HEAP + 24, "11"]), "HDF5 crashed"),
    "endless string": (run(["poke", STRING_HEAP + 24, "f0" + "ff" * 7]), "HDF5 crashed"),
    "unwritten lattice": (run(["axes", "", [5, 10**7]]), "only 0 bytes of it were written"),
    "group for a lattice": (
        ("runs", edited("rdme/changed.lm.gz", ["empty", "Model/Diffusion/Lattice", True])),
        "Lattice is missing",
    ),
    "countless replicates": (run(["set", "accel@replicates", 10**12]), "from 1 to 65,536"),
    "overfull sites": (run(["fill", "accel/capacities", 3]), "more than its capacity"),
    "list for substances": (checkpoint(["set", ["substances"], []]), "its 'substances' is"),
    "odd dtype": (checkpoint(["set", ["settings", "dtype"], "a,b"]), "dtype must be one of"),
    "backend as a setting": (checkpoint(["set", ["settings", "comm"], 1]), "damaged.*'comm'"),
    "huge array": (checkpoint(["declare", "mass", [10**12]]), "mass.npy has 0 values"),
    "huge resolution": (checkpoint(["set", ["substances", "oxygen", "resolution"], 1024]), "match its resolution"),
    "repeated ids": (checkpoint(["fill", "ids", 1]), "ids do not rise"),
    "other packing": (checkpoint(["link", "", "a"]), "neither stored nor deflated"),
    "newer zip": (checkpoint(["poke", ZIP_DIRECTORY + 6, "ff"]), "damaged.*zip file version"),
    "many empty lines": (("edges", "0," + "\n" * 100_000), "line 1: this row lacks an end"),
    "cut journal": (journal(["cut", 65, 0]), "journal is damaged"),
    "distant page": (journal(["poke", 71, "ff"]), "journal is damaged"),
}
READ = {
    "accent in an attribute's name": ("drawings", '<svg \xe9="1"><line x2="1"/></svg>'),
    "half a surrogate pair": ("drawings", '{"type": "Point", "id": "\\ud800", "coordinates": [1, 2]}'),
    "many layers": painted('around = { region = "default", layers = 2000000 }', "2000000, 1, 1"),
    "journal of a longer file": journal(["poke", 31, "7f"]),
}


def read(target, data, folder):
    for module in TARGETS[target].needs:
        pytest.importorskip(module)
    for reader in TARGETS[target].readers:
        reader(trial.write(data.encode(), folder))


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_with_the_file_and_the_cause(name, tmp_path):
    case, cause = REFUSED[name]
    with pytest.raises(accel.InputError, match=cause) as caught:
        read(*case, tmp_path)
    assert Path(caught.value.file).parent == tmp_path


@pytest.mark.parametrize("name", READ)
def test_it_is_read(name, tmp_path):
    """Each target checks its own result."""
    read(*READ[name], tmp_path)


def test_a_curve_of_no_length_is_not_divided_down_to_rounding(tmp_path):
    pytest.importorskip("svgelements")
    (tmp_path / "dot.svg").write_text('<svg><path d="M0.1 0.3 t0 0"/></svg>')
    assert len(curves.read(tmp_path / "dot.svg").shapes[0].points) < 10


@pytest.mark.parametrize(
    ("column", "value"), [("radius", 1.7e308), ("radius", 1e200), ("volume", 1.7e308), ("type,volume", "0,1.7e308")]
)
def test_a_size_that_overflows_in_float64_is_refused_at_its_line(column, value, tmp_path):
    (tmp_path / "cells.csv").write_text(f"x,y,z,{column}\n0,0,0,{value}")
    with pytest.raises(accel.InputError, match=r"line 2: the (diameter|mass)"):
        cells.Simulation.load(tmp_path / "cells.csv", backend="numpy", dtype="float64")


@pytest.mark.parametrize("offset", [STRING_HEAP + 8, STRING_TYPE + 1])
def test_a_run_whose_strings_are_damaged_is_not_added_to(offset, tmp_path):
    (path := tmp_path / "run.lm").write_bytes(content := edits.original("rdme/run.lm.gz"))
    simulation = rdme.Simulation.load(path, backend="numpy")
    path.write_bytes(damaged := content[:offset] + b"\xff" + content[offset + 1 :])
    with pytest.raises(accel.InputError, match="HDF5 crashed"):
        simulation.save(path, append=True)
    assert path.read_bytes() == damaged


def test_a_name_is_one_curve_however_its_accent_is_stored(tmp_path):
    (tmp_path / "tracks.csv").write_bytes("track,x,y\ncaf\xe9,0,0\ncafe\u0301,1,0\nb,2,0\nb,3,0\n".encode())
    shapes = curves.read(tmp_path / "tracks.csv").shapes
    assert [(shape.name, shape.points[:, 0].tolist()) for shape in shapes] == [("caf\xe9", [0, 1]), ("b", [2, 3])]
