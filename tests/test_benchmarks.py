"""The benchmarks' harness, on made-up benchmarks, and that the docs show the recorded results."""

import json
import os
import re
import subprocess
import sys
import time
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest

from benchmarks import __main__ as suite
from benchmarks import _chart, _machine, _measure, _report, _results, _runner, _tables
from benchmarks._catalogue import BENCHMARKS, Benchmark
from benchmarks._measure import Added, Bench, Bound, Share, WrongResult, check_close

ROOT = Path(__file__).parents[1]
MACHINE = _machine.Machine(
    {"gpu": "A GPU", "cpu": "A CPU", "cores": 2}, {"CUDA": "1"}, ["cupy", "jax"], ["cupy", "jax"]
)
MADE_UP = """
import os, subprocess, sys, time
from benchmarks._measure import Share, check

def good(bench):
    bench.record("adding", "C", [4, 5, 6], "ms")
    for name in bench.backends:
        bench.record("adding", name, [float(os.environ["TAKES"])], "ms", baseline="C", targets=[Share(0.9, 1)])
    bench.skip("a peer", "is absent")

def counting(bench):
    with open(os.environ["CALLS"], "a") as calls:
        print(*bench.backends, bench.repeats(7), file=calls)
    bench.record("runs", bench.backends[-1], [bench.repeats(7)], "times")

def wrong(bench):
    check(1 + 1 == 3, "the sum is 2")
    bench.record("adding", "C", [1], "ms")

def crashing(bench):
    bench.record("early", "C", [1], "ms")
    open("/absent/file")

def hanging(bench):
    bench.record("early", "C", [1], "ms")
    child = "import os, time; pipe = open(os.environ['PIPE'], 'w'); time.sleep(600)"
    subprocess.run([sys.executable, "-c", child])
"""


@pytest.fixture
def bench():
    return Bench(["cupy"], "full", lambda event: None)


@pytest.fixture
def made_up(tmp_path, monkeypatch):
    (tmp_path / "made_up.py").write_text(MADE_UP)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("TAKES", "10")
    monkeypatch.setattr(_machine, "describe", lambda: MACHINE)
    usable = [Benchmark(name, f"made_up:{name}", "gpu") for name in ("wrong", "crashing", "good")]
    hanging = Benchmark("hanging", "made_up:hanging", "gpu", long=True)
    return [*usable, Benchmark("on-cpu", "made_up:good", "cpu"), hanging]


def medians(results, name):
    return {(row["work"], row["who"]): row["median"] for row in _tables.rows_of(results, name)}


def test_timing_warms_up_and_waits_for_the_device(bench, monkeypatch):
    now, queued, costs = [0.0], [], iter([100, 100, 1, 1, 4, 4, 2, 2])
    monkeypatch.setattr(_measure.time, "perf_counter", lambda: now[0])

    def sync():
        now[0] += sum(queued)
        queued.clear()

    found = bench.time("work", "C", lambda: queued.append(next(costs)), sync, runs=3, calls=2, count=10)
    assert (found.median, found.spread, found.unit) == (200, 1.5, "ms")


@pytest.mark.parametrize(("unit", "share", "bound_is_floor"), [("ms", 0.5, False), ("cells/s", 2, True)])
def test_shares_and_targets_follow_the_unit(bench, unit, share, bound_is_floor):
    bench.record("work", "C", [3], unit)
    bench.record("work", "cupy", [6], unit)
    targets = [Share(0.9, 1), Share(0.8, of="cupy"), Added(4), Bound(5), Share(1, of="absent")]
    found = bench.record("work", "jax", [9, 5, 6], unit, baseline="C", targets=targets)
    assert (found.median, found.spread, found.share) == (6, 4 / 6, share)
    judged = [(target["measured"], target["floor"]) for target in found.targets]
    assert judged == [(share, True), (1, True), (3, False), (6, bound_is_floor)]


def test_no_ratio_is_stated_without_its_baseline(bench):
    bench.record("other work", "C", [1], "ms")
    found = bench.record("work", "cupy", [1], "ms", baseline="C", targets=[Share(1), Added(1)])
    assert (found.baseline, found.share, found.spread, found.targets) == (None, None, None, [])


@pytest.mark.parametrize(
    ("measured", "floor", "verdict"),
    [(0.8, True, "MUST MISSED"), (0.9, True, "aim missed"), (1, True, "met"), (1.1, False, "MUST MISSED")],
)
def test_verdicts(measured, floor, verdict):
    assert _tables.verdict({"must": 0.9, "aim": 1, "measured": measured, "floor": floor}) == verdict


@pytest.mark.parametrize("found", [[1.0, 2.1], [1.0, np.nan], [[1.0, 2.0]], [1.0]])
def test_a_wrong_array_is_refused(found):
    check_close([1.0, 2.01], [1.0, 2.0], "it", rtol=0.01)
    with pytest.raises(WrongResult):
        check_close(found, [1.0, 2.0], "it", rtol=0.01)


def test_a_failure_fails_the_command_and_loses_nothing(made_up, tmp_path, capsys):
    assert suite.main(["--results", str(tmp_path)], made_up) == 1
    text = (tmp_path / "a-gpu.json").read_text()
    results, printed = json.loads(text), capsys.readouterr().out
    problems = {name: found["problem"] for name, found in results["benchmarks"].items()}
    assert problems == {"wrong": "wrong result: the sum is 2", "crashing": "failed with status 1", "good": None}
    assert medians(results, "wrong") == {} and medians(results, "crashing") == {("early", "C"): 1}
    assert medians(results, "good") == {("adding", "C"): 5, ("adding", "cupy"): 10, ("adding", "jax"): 10}
    assert results["benchmarks"]["good"]["skipped"] == ["a peer: is absent"]
    assert results["not_run"] == {"on-cpu": "needs the cpu backend"} and "on-cpu needs the cpu backend" in printed
    assert results["versions"] == {"CUDA": "1", "NumPy": np.__version__}
    assert "/absent/file" in printed and "/absent" not in text
    assert suite.main(["--results", str(tmp_path), "--targets"], made_up) == 0
    assert "| good | adding | jax | speed, of C | ≥ 0.9 | ≥ 1 | 0.500 | MUST MISSED |" in capsys.readouterr().out


def test_a_partial_run_replaces_only_its_own_rows(made_up, tmp_path, monkeypatch):
    suite.main(["crashing", "good", "--results", str(tmp_path)], made_up)
    monkeypatch.setenv("TAKES", "2")
    assert suite.main(["good", "--backend", "jax", "--results", str(tmp_path)], made_up) == 0
    (results,) = _results.read_all(tmp_path)
    assert medians(results, "good") == {("adding", "C"): 5, ("adding", "cupy"): 10, ("adding", "jax"): 2}
    assert medians(results, "crashing") == {("early", "C"): 1}


def test_a_rehearsal_takes_each_backend_alone_and_leaves_no_figure(made_up, tmp_path, monkeypatch):
    roomy = MACHINE._replace(hardware=MACHINE.hardware | {"cores": 4}, gpu_memory=80 << 30)
    monkeypatch.setattr(_machine, "describe", lambda: roomy)
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    assert suite.main(["--results", str(tmp_path)], [Benchmark("it", "made_up:counting", "gpu", rehearsed=True)]) == 0
    *rehearsed, real = (tmp_path / "calls").read_text().splitlines()
    assert sorted(rehearsed) == ["cupy 1", "jax 1"] and real == "cupy jax 7"
    assert medians(*_results.read_all(tmp_path), "it") == {("runs", "jax"): 7}


@pytest.mark.parametrize(
    ("ending", "kept"),
    [({}, ["new"]), ({"problem": "cut off"}, ["old", "new"]), ({"problem": "wrong", "is_wrong": True}, ["new"])],
)
def test_old_figures_outlive_only_a_run_that_was_cut_short(ending, kept):
    results = _results.start(MACHINE, None)
    _results.merge(results, _runner.Outcome("it", 1, [{"work": "old", "who": "C"}]), all_backends=True)
    _results.merge(results, _runner.Outcome("it", 1, [{"work": "new", "who": "C"}], **ending), all_backends=True)
    assert [row["work"] for row in _tables.rows_of(results, "it")] == kept


def test_a_benchmark_that_hangs_is_ended_with_its_children(made_up, tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe")
    monkeypatch.setenv("PIPE", str(pipe))
    process = _runner._Process(_runner.Job(made_up[-1], ["cupy"]), "full", str(tmp_path))
    # Opening waits for the child, and reading for its end.
    with pipe.open() as held:
        outcome = process.finish()
        assert held.read() == ""
    assert outcome.problem.startswith("cut off") and [row["work"] for row in outcome.measurements] == ["early"]


def test_nothing_starts_or_goes_on_after_the_deadline(made_up):
    jobs = [_runner.Job(made_up[-1], ["cupy"])] * 2
    (outcome,) = _runner.run(jobs, "full", 1, 600, time.monotonic() + 0.04)
    assert outcome.problem.startswith("cut off")


@pytest.mark.parametrize("arguments", ["lyfe", "--backend opencl", "--seconds 0", "--seconds nan"])
def test_bad_arguments_are_named(made_up, arguments, capsys):
    with pytest.raises(SystemExit) as ending:
        suite.main(arguments.split(), made_up)
    assert re.search("'lyfe'|'opencl'|more than 0", f"{ending.value}{capsys.readouterr().err}")


@pytest.mark.parametrize(
    ("value", "text"),
    [(4.516e13, "4.52e13"), (1287.4, "1,290"), (9.996, "10.0"), (0.02, "0.0200"), (-1.5, "-1.50"), (0, "0")],
)
def test_numbers_have_three_digits(value, text):
    assert _tables.number(value) == text


def test_the_report_is_made_from_the_results(bench, tmp_path):
    pytest.importorskip("matplotlib")
    rows = [
        bench.record("Life, <small>", "life.cu", [1e9, 2e9, 2e9], "updates/s"),
        bench.record("Life, <small>", "cupy", [3e9], "updates/s", baseline="life.cu", targets=[Share(1)]),
    ]
    results = _results.start(MACHINE, None)
    _results.merge(results, _runner.Outcome("life", 1, list(map(vars, rows))), all_backends=True)
    (tmp_path / "docs").mkdir()
    readme, page = (tmp_path / name for name in _report.PAGES)
    readme.write_text("<!-- headline -->\n<!-- /headline -->\n")
    page.write_text("Before.\n<!-- figures: life -->\nstale\n<!-- /figures -->\nAfter.\n")
    _report.write([results], tmp_path)
    assert page.read_text("utf-8").splitlines() == [
        *("Before.", "<!-- figures: life -->", ""),
        "| A GPU | Unit | life.cu | cupy | Spread |",
        "| --- | --- | --- | --- | --- |",
        "| Life, <small> | updates/s | 2.00e9 | 3.00e9 (1.50) | 50% |",
        *("", "<!-- /figures -->", "After."),
    ]
    assert "#life) | hand-written CUDA | 1.50 |  |  | A GPU |" in readme.read_text("utf-8")
    assert {"Life, <small>", "1.50", "cupy"} <= set(ET.parse(tmp_path / _report.CHART).getroot().itertext())


def test_the_headline_has_the_mean_and_the_worst_case_against_each_peer(bench):
    rows = []
    for work, jit, torch, ours in (("heat", 2, 4, 1), ("softmax", 8, 0.5, 1)):
        rows += [bench.record(work, "jax.jit", [jit], "ms"), bench.record(work, "torch.compile", [torch], "ms")]
        rows.append(bench.record(work, "cupy", [ours], "ms", baseline="jax.jit"))
        rows += [bench.record(f"{work}, first call", who, [9], "s") for who in ("jax.jit", "cupy")]
    results = _results.start(MACHINE, None)
    _results.merge(results, _runner.Outcome("fusion", 1, list(map(vars, rows))), all_backends=True)
    assert [line.partition("2 cases")[2] for line in _tables.headline([results]).splitlines()[2:]] == [
        " | jax.jit | 4.00 (2.00) |  |  | A GPU |",
        " | torch.compile | 1.41 (0.50) |  |  | A GPU |",
    ]


def test_the_docs_show_the_recorded_results():
    everything, cure = _results.read_all(_results.FOLDER), "run `python -m benchmarks --report`"
    for page in _report.PAGES:
        text = (ROOT / page).read_text("utf-8")
        assert _report.MARKED.search(text) and _report.filled(text, everything) == text, cure
    assert _chart.stamp(everything) in (ROOT / _report.CHART).read_text("utf-8"), cure


def test_each_benchmark_has_one_table():
    page = (ROOT / "docs" / "performance.md").read_text("utf-8")
    shown = [name for found in _report.MARKED.finditer(page) for name in (found[3] or "").split()]
    # These have no baseline, and the docs give their findings in words.
    in_words = "endurance", "rdme-bias"
    assert sorted([*shown, *in_words]) == sorted(benchmark.name for benchmark in BENCHMARKS)


@pytest.mark.slow
@pytest.mark.parametrize("benchmark", sorted(BENCHMARKS, key=lambda b: b.name != "launching"), ids=lambda b: b.name)
def test_a_quick_run(benchmark, tmp_path):
    """Without a GPU, its benchmarks run on cpu."""
    machine = _machine.describe()
    chosen = ["cpu"] if benchmark.on in ("gpu", "all") and not machine.gpus else []
    if isinstance(plan := machine.plan(benchmark, chosen), str):
        pytest.skip(plan)
    command = [sys.executable, "-m", "benchmarks", benchmark.name, "--quick", "--results", tmp_path]
    subprocess.run(command + [f"--backend={name}" for name in chosen], cwd=ROOT, check=True)
    (results,) = _results.read_all(tmp_path)
    assert _tables.rows_of(results, benchmark.name) or results["benchmarks"][benchmark.name]["skipped"]
