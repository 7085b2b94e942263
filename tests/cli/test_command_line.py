import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import accel
from accel.algorithms import life

COMMAND = [sys.executable, "-m", "accel"]
ON_NUMPY = os.environ | {"ACCEL_BACKEND": "numpy", "PYTHONIOENCODING": "utf-8"}


def accel_command(*args):
    done = subprocess.run([*COMMAND, *map(str, args)], capture_output=True, encoding="utf-8", env=ON_NUMPY)
    assert "Traceback" not in done.stderr
    return done


def facts(*args):
    done = accel_command(*args, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def glider(tmp_path):
    path = tmp_path / "glider.rle"
    path.write_text("x = 3, y = 3\nbo$2bo$3o!\n")
    return path


def test_version():
    assert accel_command("--version").stdout == f"accel {accel.__version__}\n"


def test_devices_lists_every_backend_with_facts_or_a_cure():
    entries = facts("devices")["devices"]
    assert {entry["backend"].partition(":")[0] for entry in entries} >= {"cupy", "opencl", "jax", "numpy"}
    assert {entry["backend"] for entry in entries if entry["works"]} >= set(accel.available_backends())
    assert all(entry["memory"] and entry["vendor"] if entry["works"] else entry["problem"] for entry in entries)


def test_demo_shows_agreement():
    done = accel_command("demo")
    assert done.returncode == 0
    assert done.stdout.count("identical") == len(accel.available_backends()) - 1


def test_life_runs_the_classic_demo(backend, tmp_path):
    result = facts("life", "--generations", 32, "--backend", backend.name, "--out", tmp_path / "end.rle")
    assert (result["population"], result["generation"], result["backend"]) == (1280, 32, backend.name)
    assert result["seconds"] >= result["device_seconds"] > 0
    expected = np.tile(np.pad([[1, 0, 1], [0, 1, 1], [0, 1, 0]], (0, 5)), (16, 16))
    np.testing.assert_array_equal(life.Simulation.load(tmp_path / "end.rle", backend="numpy").cells, expected)


def test_life_takes_its_options_and_names_the_backend_last(glider):
    lines = accel_command("life", glider, "--size", "16x16", "--edge", "dead", "--generations", 100).stdout.splitlines()
    assert "population 4" in lines[0]
    assert lines[-1].startswith("numpy") and all(word in lines[-1] for word in ("device", "transfer", "total"))
    assert facts("life", glider, "--rule", "B/S", "--generations", 1)["population"] == 0
    # With no size, the glider has room to fly.
    assert facts("life", glider, "--edge", "dead", "--generations", 100)["population"] == 5


def test_life_writes_pictures(glider, tmp_path):
    image = pytest.importorskip("PIL.Image")
    for name, frames in (("end.png", 1), ("film.gif", 4)):
        facts("life", glider, "--size", "32x16", "--generations", 10, "--every", 4, "--out", tmp_path / name)
        with image.open(tmp_path / name) as picture:
            assert (picture.width / picture.height, getattr(picture, "n_frames", 1)) == (2, frames)
            picture.seek(frames - 1)
            assert (np.asarray(picture.convert("L")) > 0).mean() == 5 / (32 * 16)


def test_life_watch_draws_each_frame_and_restores_the_cursor(glider):
    text = accel_command(
        "life", glider, "--size", "6x5", "--generations", 4, "--every", 2, "--watch", "--delay", 0
    ).stdout
    frames = [frame.splitlines() for frame in text.split("\x1b[H")[-3:]]
    assert frames[0][:4] == ["   ▄  ", "  ▄▄█ ", "      ", "0"]
    assert [frame[3] for frame in frames] == ["0", "2", "4"]
    assert text.rindex("\x1b[?25h") > text.rindex("\x1b[?25l")


@pytest.mark.parametrize(
    ("text", "options", "status", "message"),
    [
        ("#C fine\nx = 3, y = 3\nbo$\n2bz!", [], 1, "line 4"),
        ("x = 1, y = 1, rule = B2-q/S12\no!", [], 1, "B2-q"),
        ("o!", ["--rule", "B3/S23:K40*,20"], 1, "Klein"),
        ("o!", ["--size", "9000000x9000000"], 1, "GiB"),
        ("9o!", ["--size", "4x4"], 1, "9x1"),
        ("o!", ["--backend", "opnecl"], 1, "These work here"),
        ("o!", ["--size", "wide"], 2, "WIDTHxHEIGHT"),
        ("o!", ["--generations", "-1"], 2, "generations"),
    ],
)
def test_life_refuses_clearly_and_keeps_the_old_file(tmp_path, text, options, status, message):
    (tmp_path / "in.rle").write_text(text)
    (tmp_path / "out.rle").write_text("old")
    done = accel_command("life", tmp_path / "in.rle", "--out", tmp_path / "out.rle", *options)
    assert done.returncode == status
    assert message in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"in.rle": text, "out.rle": "old"}


def test_ctrl_c_keeps_what_was_computed(glider, tmp_path):
    options = ["--size", "16x16", "--generations", str(10**12), "--watch", "--delay", "0", "--json"]
    command = [*COMMAND, "life", glider, *options, "--out", tmp_path / "out.rle"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=ON_NUMPY) as process:
        next(line for line in process.stderr if line.strip() == b"3")
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 130 and result["interrupted"]
    saved, fresh = (
        life.Simulation.load(path, size=(16, 16), backend="numpy") for path in (tmp_path / "out.rle", glider)
    )
    fresh.step(result["generation"])
    assert saved.generation == result["generation"] >= 3
    np.testing.assert_array_equal(saved.cells, fresh.cells)
