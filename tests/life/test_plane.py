"""The unbounded plane, against a set of coordinates."""

import dataclasses
import json
from collections import Counter

import numpy as np
import pytest

from accel.algorithms import life
from accel.algorithms.life import _boards, _pictures, _plane
from tests.life.patterns import parse

SHIP_AND_BLOCK = "x = 14, y = 4, rule = B3/S23\nbo2bo$o11b2o$o3bo7b2o$4o!"
# The last grows at the speed of light in all four directions.
PATTERNS = {
    "glider far away": ("#CXRLE Pos=900000000000,-70 Gen=5\nx = 3, y = 3\nbo$2bo$3o!", 700),
    "gliders that part": ("x = 9, y = 9\n3o$o$bo4$7bo$8bo$6b3o!", 500),
    "rising ship": ("x = 4, y = 5\n3o$o2bo$o$o$bobo!", 400),
    "dies": ("o!", 300),
    "replicator": ("x = 1, y = 1, rule = B1357/S1357\no!", 130),
}


def cells_of(data):
    pattern = parse(data)
    return {
        (x + k, y) for x, y, length in zip(pattern.x, pattern.y, pattern.length, strict=True) for k in range(length)
    }


def evolved(text, generations):
    live, (birth, survival) = cells_of(text.encode()), ({1, 3, 5, 7},) * 2 if "B1357" in text else ({3}, {2, 3})
    for _ in range(generations):
        counts = Counter((x + i, y + j) for x, y in live for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
        live = {cell for cell, count in counts.items() if count in (survival if cell in live else birth)}
    return live


@pytest.fixture
def command(run_accel, tmp_path, quick_backend):
    def run(text, *options):
        (tmp_path / "in.rle").write_text(text)
        return run_accel("life", "in.rle", "--json", *options)

    return run


@pytest.mark.slow(on=("jax", "opencl"))
@pytest.mark.parametrize("name", PATTERNS)
def test_the_board_follows_the_pattern_and_a_saved_one_goes_on(backend, tmp_path, monkeypatch, name):
    monkeypatch.setattr(_boards, "_CELLS_PER_BAND", 5000)
    (text, generations), path = PATTERNS[name], tmp_path / "plane.rle"
    path.write_text(text)
    for part in (generations - 30, 30):
        simulation = life.Simulation.load(path)
        simulation.step(part)
        simulation.save(path)
    assert cells_of(path.read_bytes()) == evolved(text, generations)
    assert (simulation.edge, simulation.generation) == ("unbounded", parse(text.encode()).generation + generations)
    assert simulation.cells.sum() == simulation.population and max(simulation.shape) <= 640


@pytest.mark.parametrize(
    ("text", "population"),
    [(SHIP_AND_BLOCK, 13), ("3o$o2bo$o$o$bobo8$b2o$b2o!", 13), ("9bo2bo$3o10bo$9bo3bo$10b4o!", 12)],
    ids=["left", "up", "right"],
)
def test_a_ship_never_comes_back(command, text, population):
    facts = json.loads(command(text, "--generations", 9000)[1])
    assert (facts["population"], facts["edge"]) == (population, "unbounded")
    assert len(evolved(text, 9000)) == population


def test_a_run_that_outgrows_memory_keeps_what_it_has(command, quick_backend, monkeypatch, tmp_path):
    monkeypatch.setattr(quick_backend, "device", dataclasses.replace(quick_backend.device, memory=100_000))
    message, out, _ = command(SHIP_AND_BLOCK, "--generations", 9000, "--out", "out.rle")
    reached = json.loads(out)["generation"]
    assert 500 < reached < 9000 and f"at generation {reached} " in message and "memory has run out" in message
    assert cells_of((tmp_path / "out.rle").read_bytes()) == evolved(SHIP_AND_BLOCK, reached)


def test_a_narrower_margin_is_tried_before_giving_up(command, quick_backend, monkeypatch):
    monkeypatch.setattr(_plane, "_MARGIN_SHARE", 1000)
    monkeypatch.setattr(quick_backend, "device", dataclasses.replace(quick_backend.device, memory=1_000_000))
    assert json.loads(command(SHIP_AND_BLOCK, "--generations", 600)[1])["population"] == 13


def test_a_film_covers_all_of_its_frames(command):
    image = pytest.importorskip("PIL.Image")
    assert command(SHIP_AND_BLOCK, "--generations", 600, "--every", 300, "--out", "film.gif")[0] == 0
    with image.open("film.gif") as film:
        shown = [film.seek(k) or {(x, y) for y, x in np.argwhere(np.array(film.convert("L")))} for k in range(3)]
    x, y = np.subtract(min(shown[0]), min(evolved(SHIP_AND_BLOCK, 0)))
    assert shown == [{(i + x, j + y) for i, j in evolved(SHIP_AND_BLOCK, 300 * k)} for k in range(3)]


@pytest.mark.parametrize("out", ["out.gif", "out.png"])
def test_a_pattern_that_outgrows_its_picture_is_still_reported(command, monkeypatch, tmp_path, out):
    pytest.importorskip("PIL")
    monkeypatch.setattr(_pictures, "MAX_SIDE", 400)
    message, report, _ = command(SHIP_AND_BLOCK, "--generations", 2000, "--every", 100, "--out", out)
    assert "too large for a picture" in message and json.loads(report)["population"] == 13
    assert (tmp_path / out).exists() == (out == "out.gif")


def test_a_rule_that_fills_the_plane_needs_a_board(command):
    assert "give a size or an edge" in command("o!", "--rule", "B0/S8")[0]
    assert json.loads(command("o!", "--rule", "B0/S8", "--size", 5, "--generations", 1)[1])["population"] == 16
