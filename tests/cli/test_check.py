"""`accel check` passes a sound device, and reports a wrong answer, an error, a crash and a hang."""

import inspect
import json
import re
import subprocess
import sys

import pytest

import accel
from accel._language import intrinsics
from accel.testing import _samples

# The process that runs the checks imports this script too, and so gets the same flaw.
FLAWED = """
import dataclasses, os, sys, time
import accel
from accel import _cli
from accel._cli import check

{flaw}

if __name__ == "__main__":
    sys.argv[1:] = ["check", "--json", "--backend", {backend!r}, "--only", {only!r}]
    _cli.main()
"""
ON_CPU = """
from accel.backends import cpu
launch = cpu.CpuBackend.launch

def flawed(self, compiled, groups, arguments):
    launch(self, compiled, groups, arguments)
    # Only the first of the two samples has arrays of these sizes.
    if [hasattr(each, "data") and each.data.nbytes for each in arguments[:2]] == [1024, 8192]:
        {}

cpu.CpuBackend.launch = flawed
check._MOST_SECONDS = {}
"""


def checked(folder, backend, only, flaw=""):
    (folder / "flawed.py").write_text(FLAWED.format(flaw=flaw, backend=backend, only=only))
    done = subprocess.run([sys.executable, folder / "flawed.py"], capture_output=True, text=True, timeout=1200)
    report = json.loads(done.stdout)
    assert done.returncode == (report["failed"] > 0) and "Traceback" not in done.stderr
    assert report["device"]["name"] in done.stderr
    return {each["name"]: each for each in report["checks"]}


def test_every_intrinsic_and_primitive_has_a_sample():
    used = set(re.findall(r"(?:accel|primitives)\.(\w+)", inspect.getsource(_samples)))
    assert {*intrinsics.__all__, *accel.primitives.__all__} - used == {"Const"}


@pytest.mark.parametrize("only", ["core: subgroups", pytest.param("", marks=pytest.mark.slow)])
def test_a_sound_device_passes(backend, tmp_path, only):
    found = checked(tmp_path, backend.name, only)
    assert found and [each for each in found.values() if each["status"] == "failed"] == []


@pytest.mark.parametrize(
    ("flaw", "detail"),
    [
        ("arguments[1].data.reshape(-1).view('u1')[35] ^= 1", r"1 of 2048 values of result 1 differ; \(1, 0\) is"),
        ("raise RuntimeError('out of steam')", "RuntimeError: out of steam"),
        ("os._exit(7)", "the process ended, with the status 7"),
        pytest.param("time.sleep(999)", "no answer in 30 s", marks=pytest.mark.slow),
    ],
    ids=["wrong", "error", "crash", "hang"],
)
def test_a_flaw_is_reported_and_the_next_check_runs(tmp_path, flaw, detail):
    found = checked(tmp_path, "cpu", "core: float", ON_CPU.format(flaw, 30 if "sleep" in flaw else 600))
    assert [each["status"] for each in found.values()] == ["failed", "passed"]
    assert re.search(detail, found["core: float32"]["detail"])


def test_a_name_that_matches_nothing_is_an_error(run_accel):
    status, _, _ = run_accel("check", "--backend", "numpy", "--only", "nonsense")
    assert "No check has 'nonsense' in its name" in status


def test_the_fault_of_pocl_7_is_found_once_its_mend_is_taken_out(backend, tmp_path):
    if not backend.name.startswith("opencl"):
        pytest.skip("this is about the opencl backend")
    flaw = "from accel.backends.opencl import _quirks as q\n"
    flaw += "q.QUIRKS = [quirk for quirk in q.QUIRKS if 'volatile_loads' not in quirk.passes]"
    (found,) = checked(tmp_path, backend.name, "core: subgroups", flaw).values()
    assert found["status"] == ("failed" if "PoCL 7.1" in backend.native_queue.device.platform.version else "passed")
