"""`accel rdme`, mostly within this process, which has its kernels already."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from accel.algorithms import rdme
from tests.rdme.cases import TOML

h5py = pytest.importorskip("h5py")


@pytest.fixture
def command(quick_backend, tmp_path, run_accel):
    (tmp_path / "model.toml").write_text(TOML)
    return lambda line: run_accel("rdme", *line.split())


def datasets(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, item: found.update({name: item[()].tolist()} if hasattr(item, "shape") else {}))
    return found


def test_a_run_is_reported_written_and_plotted(command, tmp_path):
    image = pytest.importorskip("matplotlib.image")
    status, out, err = command("model.toml --out run.lm --replicates 2 --seed 7 --every 15 --plot counts.png --json")
    simulation = rdme.Simulation(rdme.load_model("model.toml"), seed=7, replicates=2)
    simulation.step(40)
    facts, written = json.loads(out), datasets("run.lm")
    assert status == 0 and simulation.backend.name in err.splitlines()[-1]
    assert facts["counts"] == {name: counts.tolist() for name, counts in simulation.counts().items()}
    assert facts["counters"] == {name: counts.tolist() for name, counts in simulation.counters.items()}
    assert written["Simulations/0000002/SpeciesCounts"][-1] == [counts[1] for counts in facts["counts"].values()]
    assert written["Simulations/0000002/SpeciesCountTimes"] == pytest.approx([0, 0.015, 0.03, 0.04])
    assert len(written["Simulations/0000002/LatticeTimes"]) == 11
    assert (rdme.Simulation.load("run.lm").slots == simulation.slots).all()
    assert (tmp_path / "run.lm").read_bytes()[:512] == b"LMH5" + bytes(508)
    assert image.imread(tmp_path / "counts.png").std() > 0.01
    assert json.loads(command("run.lm --seed 7 --json")[1])["counts"] == {k: v[:1] for k, v in facts["counts"].items()}


def test_resuming_gives_the_same_file(command):
    options = "--replicates 2 --every 3 --lattice-every 12"
    assert command(f"model.toml --out whole.lm {options}")[0] == 0
    assert command(f"model.toml --out parts.lm --time 0.012 --resume {options}")[0] == 0
    assert command("--out parts.lm --time 0.024 --resume")[0] == 0
    for _ in range(2):
        status, out, _ = command(f"model.toml --out parts.lm --resume {options}")
        assert status == 0 and out.startswith("0.04 s, step 40: A ")
        assert datasets("parts.lm") == datasets("whole.lm")


def test_ctrl_c_keeps_the_run_and_guards_it(command, monkeypatch):
    step = rdme.Simulation.step

    def interrupted(simulation, n):
        step(simulation, n)
        if simulation.steps == 7:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(rdme.Simulation, "step", interrupted)
    status, out, _ = command("model.toml --out run.lm --every 7 --lattice-every 100")
    assert (status, rdme.Simulation.load("run.lm").steps) == (130, 7) and out.startswith("interrupted at 0.007 s")
    monkeypatch.setattr(rdme.Simulation, "step", step)
    for line, cause in {
        "model.toml --out run.lm": "unfinished run; add --resume",
        "run.lm --out run.lm": "replace its own model",
        "model.toml --out run.lm --resume --seed 1": "has --seed 0",
        "model.toml --out run.lm --resume --dt 1e-4": "began from another model",
        "--out run.lm --resume --time 0.001": "reached 0.007 s already",
    }.items():
        assert cause in command(line)[0]
    resumed, whole = (json.loads(command(f"{line} --json")[1]) for line in ("--out run.lm --resume", "model.toml"))
    assert (resumed["counts"], resumed["counters"]) == (whole["counts"], whole["counters"])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", 2),
        ("model.toml --resume", 2),
        ("model.toml --shape 4x4", 2),
        ("absent.toml", "absent.toml: cannot read"),
        ("--resume --out absent.lm", "absent.lm: cannot read"),
        ("model.toml --time nan", "--time must be a finite number"),
        ("model.toml --plot counts.doc", "must end in .png"),
        ("model.toml --out absent/run.lm", "does not exist"),
        ("model.toml --shape 2", "100 of 'A' do not fit"),
    ],
)
def test_mistakes(command, tmp_path, line, expected):
    status = command(line)[0]
    assert status == 2 if expected == 2 else expected in status
    assert os.listdir(tmp_path) == ["model.toml"]


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "pip install h5py" in command("model.toml --out run.lm")[0]


@pytest.mark.slow
def test_kill_9_while_writing(command, quick_backend):
    """A frame at every step keeps the run writing nearly all the time."""
    line = "model.toml --time 0.4 --replicates 3 --lattice-every 1 --every 1"
    assert command(f"{line} --out whole.lm")[0] == 0
    arguments = [sys.executable, "-m", "accel", "rdme", *line.split(), "--out", "run.lm", "--resume"]
    for _ in range(4):
        goal = 30000 + (os.path.getsize("run.lm") if os.path.exists("run.lm") else 100000)
        with subprocess.Popen([*arguments, "--backend", quick_backend.name]) as process:
            while process.poll() is None and not (os.path.exists("run.lm") and os.path.getsize("run.lm") > goal):
                time.sleep(0.0005)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert command(f"{line} --out run.lm --resume")[0] == 0
    assert datasets("run.lm") == datasets("whole.lm")


BURST = """[lattice]
shape = [4, 4, 4]
spacing = 1e-6
dt = 0.01

[run]
time = 2.0

[species]
X = { diffusion = 1e-11 }
Big = { size = 9 }

[[region]]
name = "pore"
capacity = 2
box = { low = [0, 0, 0], high = [1, 1, 1] }

[[reaction]]
propensity = 0.05
"""


@pytest.mark.slow(but_every=3)
@pytest.mark.parametrize(
    ("reaction", "need", "cure"),
    [
        ('equation = "-> 20 X"', "products need 20 slots, where a site has 16, and a capacity of 20", "--slots 20"),
        ('equation = "Big -> 2 Big"', "products need a capacity of 18, where its sites have at most 16", "--slots 18"),
        ('equation = "2 Big -> X"', "reactants need a capacity of 18", "--capacity 18"),
        ('equation = "-> 3 X"\nregion = "pore"', "products need a capacity of 3, where its sites have at most 2", ""),
    ],
)
def test_a_reaction_that_can_never_fit_is_refused(command, tmp_path, reaction, need, cure):
    (tmp_path / "model.toml").write_text(BURST + reaction)
    assert f"can never fire: its {need}" in command("model.toml --out run.lm")[0]
    assert os.listdir(tmp_path) == ["model.toml"]
    assert not cure or command(f"model.toml {cure}")[0] == 0


def test_a_stored_run_goes_on_with_a_reaction_that_can_never_fit(command):
    model = rdme.Model((4, 4, 4), 1e-6, 0.01)
    model.species("X")
    model.reaction("-> 20 X", propensity=1)
    with pytest.warns(RuntimeWarning, match="products need 20 slots"):
        rdme.Simulation(model).save("run.lm")
    status, out, _ = command("--out run.lm --resume --time 1")
    assert status == 0 and out.splitlines()[-2].startswith("100.0% of the reactions were blocked")


def test_the_last_lines_tell_of_blocked_reactions(command, tmp_path):
    (tmp_path / "model.toml").write_text(BURST + 'equation = "-> 15 X"')
    _, out, err = command("model.toml --time 20 --json")
    (fired,), (blocked,) = (json.loads(out)["counters"][name] for name in ("fired", "blocked"))
    assert fired and err.splitlines()[-2].startswith(f"{blocked / (fired + blocked):.1%} of the reactions were blocked")
    (tmp_path / "model.toml").write_text(BURST + 'equation = "-> X"')
    assert "were blocked" not in command("model.toml --slots 64")[1]


@pytest.mark.parametrize("runs", [["model.toml"], ["model.toml --time 0.01", "--resume --time 0.02"]])
def test_a_new_or_resumed_run_begins_with_the_user_block(command, tmp_path, runs):
    assert [command(f"{line} --out run.lm")[0] for line in runs] == [0] * len(runs)
    assert (tmp_path / "run.lm").read_bytes()[:520] == b"LMH5" + bytes(508) + b"\x89HDF\r\n\x1a\n"
