"""accel.distributed and Life under a real mpiexec, and how a job ends when a rank fails."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from accel.algorithms import life

HERE = Path(__file__).parent
LIFE = "-m", "accel", "life", "--mpi"
TWO = "numpy", "numpy"


def test_slabs(mpiexec, ranks):
    assert mpiexec(ranks, HERE / "on_ranks_slabs.py").stdout == "all is well\n"


def test_slabs_that_pass_through_the_host(mpiexec):
    pytest.importorskip("pyopencl")
    assert mpiexec(("opencl", "numpy"), HERE / "on_ranks_slabs.py").stdout == "all is well\n"


def test_life_gives_the_single_processs_bits(mpiexec, ranks, tmp_path):
    assert mpiexec(ranks, HERE / "on_ranks_life.py", tmp_path).stdout == "all is well\n"


def test_only_the_first_rank_prints_and_writes(mpiexec, tmp_path):
    start = life.Simulation.random(40, 30, backend="numpy")
    start.save(tmp_path / "start.rle")
    result = mpiexec(TWO, *LIFE, tmp_path / "start.rle", "--generations=3", "--out", tmp_path / "end.rle", "--json")
    start.step(3)
    facts = json.loads(result.stdout)
    assert (facts["population"], facts["ranks"]) == (start.population, 2)
    assert result.stderr.startswith("2 ranks, numpy on") and result.stderr.count("\n") == 1
    assert (life.Simulation.load(tmp_path / "end.rle", backend="numpy").cells == start.cells).all()
    assert sorted(os.listdir(tmp_path)) == ["end.rle", "start.rle"]


@pytest.mark.parametrize(
    ("argument", "status", "words"),
    [("--size=64x1", 1, "1 rows cannot feed 2 ranks"), ("absent.rle", 1, "absent.rle"), ("--size=wide", 2, "WIDTH")],
)
def test_an_error_of_all_ranks_is_told_once(mpiexec, argument, status, words):
    result = mpiexec(TWO, *LIFE, argument, status=status)
    assert result.stderr.count(words) == 1 and "Traceback" not in result.stderr


def test_an_error_of_one_rank_ends_the_job_with_its_message(mpiexec, tmp_path):
    result = mpiexec(("numpy", "nonesuch"), *LIFE, "--out", tmp_path / "end.rle", status=None)
    assert "rank 1: accel: error: There is no backend 'nonesuch'" in result.stderr
    assert os.listdir(tmp_path) == []


def test_an_uncaught_exception_ends_the_job(mpiexec):
    script = "import accel; comm = accel.distributed.world(); 1 / (comm.rank - 1); comm.Barrier()"
    result = mpiexec(TWO, "-c", script, status=None)
    assert "rank 1: Traceback" in result.stderr and "ZeroDivisionError" in result.stderr


ENDLESS = """
import os, pathlib, sys
from accel import _cli, distributed
from accel.algorithms import life

def step(self, n, step=life.Simulation.step, note=pathlib.Path(sys.argv.pop(1), str(distributed.world().rank))):
    step(self, n)
    note.exists() or os.symlink(f"/proc/{os.getpid()}", note)

life.Simulation.step = step
_cli.main()
"""


def is_running(process):
    """One that has ended stays listed until its parent, or the system, has noticed."""
    try:
        return (process / "stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_signal_to_one_rank_ends_the_job(mpiexec, tmp_path, number):
    notes, out = tmp_path / "notes", tmp_path / "out" / "end.rle"
    notes.mkdir(), out.parent.mkdir()
    with mpiexec.start(TWO, "-c", ENDLESS, notes, "life", "--mpi", "--generations", 10**9, "--out", out) as job:
        try:
            while len(os.listdir(notes)) < 2:
                assert job.poll() is None, job.communicate()
                time.sleep(0.05)
            os.kill(int((notes / "1").readlink().name), number)
            deadline = time.monotonic() + 10
            said, _ = job.communicate(timeout=10)
            while is_running(notes / "0"):
                assert time.monotonic() < deadline
                time.sleep(0.05)
        finally:
            job.terminate()
    assert job.returncode != 0
    if number == signal.SIGINT:
        assert f"interrupted at generation {life.Simulation.load(out, backend='numpy').generation}," in said
    else:
        assert os.listdir(out.parent) == []


def test_a_killed_writer_leaves_the_old_file_and_one_hidden_folder(tmp_path):
    (tmp_path / "out").write_text("old")
    script = "import os, sys; from accel.algorithms._files import replacing\n"
    script += "with replacing(sys.argv[1]) as file: file.write(bytes(99999)); os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "out"], cwd=HERE.parents[1]).returncode == -9
    (left,) = set(os.listdir(tmp_path)) - {"out"}
    assert (tmp_path / "out").read_text() == "old" and left.startswith(".") and left.endswith(".part")


def test_without_mpi4py_the_flag_says_what_to_install():
    script = "import sys; sys.modules['mpi4py'] = None; from accel import _cli; _cli.main()"
    command = [sys.executable, "-c", script, "life", "--mpi"]
    result = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True)
    assert result.returncode == 1 and "pip install mpi4py" in result.stderr and "Traceback" not in result.stderr


def test_ranks_take_the_gpus_of_their_machine_in_turn(mpiexec):
    script = """
from unittest import mock
from accel import distributed
from accel._runtime import selection
with mock.patch.multiple(selection, gpus_of=lambda name: ["0", "1"] * (name == "cupy"), get_backend=str):
    chosen = distributed.world().gather([distributed.rank_backend(spec) for spec in (None, "cupy:0", "cpu")])
if chosen:
    print(*sum(chosen, []))
"""
    assert mpiexec(["cupy"] * 3, "-c", script).stdout == "cupy:0 cupy:0 cpu cupy:1 cupy:0 cpu cupy:0 cupy:0 cpu\n"


@pytest.mark.usefixtures("mpiexec")
def test_the_tasks_of_an_srun_without_pmi_are_refused(tmp_path):
    def run(**slurm):
        command = [sys.executable, *LIFE, "--size=8", "--backend=numpy", "--out", tmp_path / "end.rle"]
        return subprocess.run(command, cwd=HERE.parents[1], env=os.environ | slurm, capture_output=True, text=True)

    task = run(SLURM_NTASKS="4", SLURM_STEP_NUM_TASKS="4", SLURM_PROCID="2")
    assert task.returncode == 1 and "Traceback" not in task.stderr and os.listdir(tmp_path) == []
    assert "srun has started 4 tasks" in task.stderr and "--mpi=list" in task.stderr
    # A batch script's own command is one process, however many tasks the job may have.
    assert run(SLURM_NTASKS="4", SLURM_PROCID="0").returncode == 0 and os.listdir(tmp_path) == ["end.rle"]


@pytest.mark.parametrize("count", [1, 2])
def test_an_mpiexec_within_a_step_of_slurms_is_accepted(mpiexec, count):
    script = "import accel; comm = accel.distributed.world(); comm.rank or print(comm.size)"
    assert mpiexec(["numpy"] * count, "-c", script, SLURM_STEP_NUM_TASKS="4").stdout == f"{count}\n"
