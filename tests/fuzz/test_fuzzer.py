"""A short run of every target, and proof that the fuzzer sees each kind of fault."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the limits need Linux")
for module in ("h5py", "libsbml", "networkx", "pyogrio", "pyproj", "shapely", "svgelements"):
    pytest.importorskip(module)

from . import text  # noqa: E402
from .targets import TARGETS  # noqa: E402
from .test_found import painted  # noqa: E402

# Sound or not by the memory that there is, so only a run with a cap can try these.
TOO_LARGE = {
    "life": text.xz_with_a_huge_window(b"3o!"),
    "models": painted("box = { low = [0, 0, 0], high = [1, 1, 1] }", "1500, 1500, 1500")[1].encode(),
}

PLANTED = """
import os, signal, sys, warnings
from tests.fuzz import __main__, targets

def reader(path):
    data = path.read_bytes()
    if b"raise" in data: raise KeyError
    if b"warn" in data: warnings.warn("stray")
    if b"grow" in data: bytes(2**30)
    if b"crash" in data: os.kill(os.getpid(), signal.SIGSEGV)
    while b"hang" in data: pass

targets.TARGETS["life"] = targets.Target([], [reader])
targets.TARGETS["life"].seeds.extend(b"1 %s 2" % word for word in (b"raise", b"warn", b"grow", b"crash", b"hang"))
sys.exit(__main__.main())
"""


def fuzz(start, folder, *options):
    command = [sys.executable, *start, "--blind", "--out", str(folder), "--minutes", "10", *options]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])


def test_no_reader_fails_in_a_short_run(tmp_path):
    for name, data in TOO_LARGE.items():
        (tmp_path / name / "faults").mkdir(parents=True)
        (tmp_path / name / "faults" / "too-large.input").write_bytes(data)
    done = fuzz(["-m", "tests.fuzz"], tmp_path, "--inputs", "100", "--seconds", "30")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(": 100 inputs") == len(TARGETS)
    assert done.stdout.count("passes now: too-large") == len(TOO_LARGE)


def test_each_kind_of_fault_is_saved_and_shrunk_and_the_run_goes_on(tmp_path):
    done = fuzz(["-c", PLANTED], tmp_path, "life", "--inputs", "30", "--seconds", "0.05")
    assert done.returncode == 1 and "life: 30 inputs" in done.stdout, done.stdout + done.stderr
    found = {path.stem.partition("-")[0]: path.read_bytes() for path in tmp_path.glob("life/faults/*.input")}
    words = {"KeyError": b"raise", "UserWarning": b"warn", "MemoryError": b"grow", "died": b"crash", "TooSlow": b"hang"}
    assert found.keys() == words.keys() and all(word in found[kind] for kind, word in words.items())
    assert found["KeyError"] == b"raise"
