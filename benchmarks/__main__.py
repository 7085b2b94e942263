"""Runs every benchmark that this machine can, each beside its baseline and peers, and writes the docs' figures."""

from __future__ import annotations

import argparse
import math
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from . import _machine, _report, _results, _runner, _tables
from ._catalogue import BENCHMARKS, Benchmark
from ._child import ROOT
from ._runner import Job, Outcome

# A benchmark that takes longer is taken to hang.
LIMIT_SECONDS, LONG_LIMIT_SECONDS = 600, 7200
# Device memory for each process of a rehearsal, and the share of --seconds that a rehearsal may take.
REHEARSAL_BYTES, REHEARSAL_SHARE = 5 << 30, 0.3


def parse(arguments: Sequence[str] | None, catalogue: Sequence[Benchmark]) -> argparse.Namespace:
    usual, long = (" ".join(each.name for each in catalogue if each.long == kind) for kind in (False, True))
    epilog = f"By default: {usual}. By name or with --long: {long}."
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=epilog, allow_abbrev=False)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="run only these, in this order")
    add("--backend", default=[], type=lambda text: text.split(","), metavar="A,B", help="time only these backends")
    add("--long", action="store_true", help="also run those that take long")
    add("--quick", action="store_true", help="tiny sizes, side by side, to see that all works; nothing is saved")
    add("--warm", action="store_true", help="the kernels are in the cache: do not compile them side by side first")
    add("--seconds", type=float, default=math.inf, help="stop after so long, and keep what has been measured")
    add("--results", type=Path, metavar="FOLDER", help="keep the JSON there, and leave the docs alone")
    add("--report", action="store_true", help="measure nothing; write the docs' tables and chart from the JSON")
    add("--targets", action="store_true", help="measure nothing; print each target beside its figure from the JSON")
    options = parser.parse_args(arguments)
    known = {each.name: each for each in catalogue}
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]!r}; there are {', '.join(known)}")
    if not options.seconds > 0:
        parser.error("--seconds must be more than 0")
    if options.report and options.results:
        parser.error("--report takes the results in benchmarks/results; copy yours there")
    named = [known[name] for name in dict.fromkeys(options.names)]
    options.benchmarks = named or [each for each in catalogue if options.long or not each.long]
    return options


def rehearse(jobs: Sequence[Job], machine: _machine.Machine, deadline: float) -> None:
    """Compiling takes longer than timing, and needs no quiet machine. Failures are left for the real run to report."""
    at_once, start = min(machine.hardware["cores"], machine.gpu_memory // REHEARSAL_BYTES), time.monotonic()
    parts = [Job(job.benchmark, [name]) for job in jobs if job.benchmark.rehearsed for name in job.backends]
    if at_once > 2 and len(parts) > 1:
        ended = _runner.run(parts, "rehearsal", at_once, LIMIT_SECONDS, start + (deadline - start) * REHEARSAL_SHARE)
        done = sum(not outcome.problem for outcome in ended)
        print(f"Compiling side by side, {done} of {len(parts)} parts: {time.monotonic() - start:.1f} s", flush=True)


def show(outcome: Outcome) -> None:
    print(f"\n{outcome.name}: {outcome.seconds:.1f} s")
    if outcome.measurements:
        print(_tables.figures("Work", outcome.measurements))
    for part in outcome.skipped:
        print(f"Left out, {part}")
    if outcome.problem:
        print(f"{outcome.log[-3000:]}FAILED: {outcome.problem}")
    sys.stdout.flush()


def measure(options: argparse.Namespace, machine: _machine.Machine, deadline: float) -> bool:
    """Whether all that the machine can run has run to its end."""
    folder = options.results or (None if options.quick else _results.FOLDER)
    path = folder and folder / f"{machine.name}{'-quick' * options.quick}.json"
    results, plans = (
        _results.start(machine, path),
        [(each, machine.plan(each, options.backend)) for each in options.benchmarks],
    )
    jobs = [Job(each, plan) for each, plan in plans if not isinstance(plan, str)]
    not_run = {each.name: plan for each, plan in plans if isinstance(plan, str)}
    if not options.backend:
        results["not_run"] |= not_run
    print(_tables.title(results), flush=True)
    if not (options.quick or options.warm):
        rehearse(jobs, machine, deadline)
    mode, at_once = ("quick", machine.hardware["cores"]) if options.quick else ("full", 1)
    limit = LONG_LIMIT_SECONDS if any(job.benchmark.long for job in jobs) else LIMIT_SECONDS
    problems = {job.benchmark.name: "not begun within --seconds" for job in jobs}
    for outcome in _runner.run(jobs, mode, at_once, limit, deadline):
        _results.merge(results, outcome, all_backends=not options.backend)
        if path:
            _results.write(results, path)
        show(outcome)
        problems[outcome.name] = outcome.problem
    print()
    for name, reason in not_run.items():
        print(f"Not run: {name} {reason}.")
    for name, problem in problems.items():
        if problem:
            print(f"FAILED: {name}, {problem}.")
    return not any(problems.values())


def main(arguments: Sequence[str] | None = None, catalogue: Sequence[Benchmark] = BENCHMARKS) -> int:
    options, start, succeeded = parse(arguments, catalogue), time.monotonic(), True
    if options.targets:
        print(*map(_tables.targets, _results.read_all(options.results or _results.FOLDER)), sep="\n\n")
    if not (options.report or options.targets):
        machine = _machine.describe()
        if absent := [name for name in options.backend if name.partition(":")[0] not in machine.backends]:
            sys.exit(f"The backend {absent[0]!r} does not work here. These do: {', '.join(machine.backends)}.")
        succeeded = measure(options, machine, start + options.seconds)
        print(f"In all, {time.monotonic() - start:.0f} s.")
    if options.report or not (options.targets or options.quick or options.results):
        _report.write(_results.read_all(_results.FOLDER), ROOT)
    return int(not succeeded)


if __name__ == "__main__":
    # As an exception, so that the benchmark under way is ended too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
