"""What the algorithms' commands must do alike."""

import gzip
import io
import json
import sys

import pytest

INPUTS = {
    "life": ("x = 3, y = 1\n3o!\n", "--generations 0"),
    "cells": ("x,y,z,type\n0,0,0,$a^$\n", "--steps 0"),
    "rdme": ("[lattice]\nshape = [2, 2, 2]\nspacing = 1\ndt = 1\n[species]\n'$a^$' = {}\n", "--time 0"),
    "closure": ("%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n", ""),
    "frechet": ("id,x,y\n$a^$,0,0\n$a^$,1,0\nb,0,1\nb,1,1\n", "--kind discrete"),
    "sat": ("p cnf 1 1\n0\n", ""),
}
PLOTTING = "cells", "rdme", "frechet"


@pytest.fixture
def command(run_accel, tmp_path):
    def run(name, *options, source="input"):
        (tmp_path / "input").write_text(INPUTS[name][0])
        return run_accel(name, source, *INPUTS[name][1].split(), "--backend", "numpy", *options)

    return run


@pytest.mark.parametrize("name", INPUTS)
def test_a_dash_is_standard_input(name, command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(INPUTS[name][0].encode())))
    piped, named = (json.loads(command(name, "--json", source=source)[1]) for source in ("-", "input"))
    assert [key for key in named if piped[key] != named[key] and "seconds" not in key] == []


@pytest.mark.parametrize("name", [name for name in INPUTS if name != "rdme"])
def test_text_is_gzipped_if_its_name_says_so(name, command, tmp_path):
    command(name, "--out", "out")
    command(name, "--out", "out.GZ")
    assert gzip.decompress((tmp_path / "out.GZ").read_bytes()) == (tmp_path / "out").read_bytes() != b""


@pytest.mark.parametrize("name", PLOTTING)
def test_a_plot_has_the_format_of_its_name_and_takes_no_name_for_a_formula(name, command, tmp_path):
    pytest.importorskip("matplotlib")
    assert command(name, "--plot", "plot.svg")[0] == 0
    drawing = (tmp_path / "plot.svg").read_text(encoding="utf-8")
    assert "<svg" in drawing and "$a^$" in drawing


@pytest.mark.parametrize("name", PLOTTING)
def test_bad_outputs_are_refused_before_any_is_written(name, command, tmp_path):
    pytest.importorskip("matplotlib")
    assert "must end in .png or .svg or .pdf" in command(name, "--plot", "plot.jpg")[0]
    status, _, errors = command(name, "--plot", "same.png", "--out", "./same.png")
    assert status == 2 and "different files" in errors
    assert [path.name for path in tmp_path.iterdir()] == ["input"]
