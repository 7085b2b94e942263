"""Refuting random 3-SAT: accel beside hand-written CUDA, and beside CaDiCaL on one core."""

from __future__ import annotations

import multiprocessing
import os
import random
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import accel
from accel.algorithms import sat
from accel.algorithms.sat._engine import Goal
from accel.algorithms.sat._formula import as_formula
from accel.algorithms.sat._solver import Solver

from . import _cuda
from ._child import ROOT
from ._measure import Bench, Bound, Share, check, for_backend

BY_HAND = "dpll.cu"
# For each number of variables, the first keys that give unsatisfiable formulas.
KEYS = {100: (1, 3, 4, 5, 6), 250: (2, 5, 8, 12, 13), 300: (2, 3, 5, 6, 8), 350: (1, 2, 6, 11, 16)}
Clauses = list[list[int]]


def random_3sat(variables: int, key: int) -> Clauses:
    draws = random.Random(key)
    chosen = (draws.sample(range(1, variables + 1), 3) for _ in range(round(4.26 * variables)))
    return [[variable * draws.choice((1, -1)) for variable in three] for three in chosen]


class Baseline:
    BATCH = 65536

    def __init__(self) -> None:
        import cupy

        self.kernel = _cuda.raw_kernel("dpll.cu", "expand")
        self.cupy, self.stack = cupy, cupy.empty((self.BATCH * 200, 32), cupy.uint32)

    def refute(self, formula: Clauses) -> None:
        literals = np.array(formula)
        codes = 2 * (abs(literals) - 1) + (literals < 0)
        clauses = self.cupy.asarray((codes << [0, 10, 20]).sum(1), np.uint32)
        sizes = np.int32([len(codes), abs(literals).max()])
        self.stack[0], state, top = 0, self.cupy.zeros(2, np.int32), 1
        while top:
            count = min(top, self.BATCH)
            state[0], nodes = top - count, self.stack[top - count : top].copy()
            arguments = clauses, *sizes, nodes, np.int32(count), self.stack, state, state[1:]
            self.kernel((-(-count // 4),), (128,), arguments)
            top, satisfied = state.tolist()
            check(not satisfied, "dpll.cu finds a model")


def refute(formula: Clauses, backend: str) -> Solver:
    """What `sat.solve` does without CaDiCaL, from the list of clauses on. The solver knows where the time went."""
    solver = Solver(backend, device_only=True)
    status = solver.run(as_formula(formula), Goal.ANY).status
    check(status == "UNSAT", f"{backend} says {status}")
    return solver


def first_model(formula: sat.Formula, backend: str) -> list[int] | None:
    return Solver(backend, device_only=True).run(formula, Goal.FIRST).model


def formulas_of(variables: int, count: int = 5) -> list[Clauses]:
    return [random_3sat(variables, key) for key in KEYS[variables][:count]]


def time_each(bench: Bench, work: str, who: str, solve: Callable[..., Any], formulas: Any, **options: Any) -> None:
    """Each run solves them all, and counts as the mean for one."""
    bench.time(work, who, lambda: list(map(solve, formulas)), count=len(formulas), runs=3, **options)


def transfers_percent(formulas: list[Clauses], backend: str) -> float:
    start = time.perf_counter()
    waited = sum(refute(formula, backend).meter.seconds["transfer"] for formula in formulas)
    return 100 * waited / (time.perf_counter() - start)


def cadical_seconds(formula: Clauses) -> float:
    """The processor time, which leaves out any wait for a core."""
    from pysat.solvers import Cadical195

    with Cadical195(bootstrap_with=formula) as solver:
        start = time.process_time()
        check(not solver.solve(), "CaDiCaL finds a model")
        return time.process_time() - start


def run(bench: Bench) -> None:
    baseline = _cuda.is_here(bench) and Baseline()
    for variables in bench.size((300, 350), (100,)):
        formulas, work = formulas_of(variables), f"random 3-SAT, {variables} variables"
        if baseline:
            time_each(bench, work, BY_HAND, baseline.refute, formulas)
        for name in bench.backends:
            targets = for_backend(name, [Share(0.65, 1.5)], [Share(0.5, 0.9, of="cupy")])
            time_each(bench, work, name, partial(refute, backend=name), formulas, baseline=BY_HAND, targets=targets)
    for name in bench.backends:
        shares = [transfers_percent(formulas, name) for _ in range(bench.repeats(3))]
        bench.record(f"time in transfers, {variables} variables", name, shares, "%", targets=[Bound(5)])
    on_files(bench, Path(os.environ.get("ACCEL_TEST_DATA") or ROOT / "shared" / "data", "sat"))


def on_files(bench: Bench, folder: Path) -> None:
    if not folder.is_dir():
        return bench.skip("the two public files", "needs ACCEL_TEST_DATA to name their folder")
    table, parity = sat.read(folder / "stamatiou-20-12000-10.txt"), sat.read(folder / "dubois20.cnf")
    if find_spec("pysat"):
        times = [1e3 * cadical_seconds(list(parity)) for _ in range(bench.repeats(3))]
        bench.record("`dubois20.cnf`", "CaDiCaL", times, "ms")
    else:
        bench.skip("CaDiCaL", "needs python-sat")
    for name in bench.backends:
        # A CPU needs many seconds for it.
        if accel.get_backend(name).device.supports("gpu"):
            bench.time("`dubois20.cnf`", name, partial(refute, parity, name), runs=3)
        solve = partial(first_model, table, name)
        model = set(solve() or ())
        check(len(set(map(abs, model))) == len(model) and all(map(model.intersection, table)), f"{name} has no model")
        bench.time("Stamatiou's example", name, solve, runs=21, targets=for_backend(name, [Bound(10, 1)]))


def beside_cadical(bench: Bench, name: str, formulas: list[Clauses], target: Share) -> None:
    """accel goes first, and then CaDiCaL takes the formulas side by side, a core each."""
    variables, solve = max(map(max, formulas[0])), partial(refute, backend=name)
    ours = bench.sample(lambda: list(map(solve, formulas)), runs=3)
    with ProcessPoolExecutor(len(formulas), multiprocessing.get_context("spawn")) as pool:
        theirs = sum(pool.map(cadical_seconds, formulas))
    work, each = f"random 3-SAT, {len(formulas)} formulas of {variables} variables", 1e3 / len(formulas)
    bench.record(work, "CaDiCaL", [theirs * each], "ms")
    bench.record(work, name, [seconds * each for seconds in ours], "ms", baseline="CaDiCaL", targets=[target])


def cadical(bench: Bench) -> None:
    beside_cadical(bench, bench.backends[0], formulas_of(bench.size(300, 100), 2), Share(1500, 4000))


def on_cpu(bench: Bench) -> None:
    beside_cadical(bench, "cpu", formulas_of(bench.size(250, 100), 2), Share(1))


def read_once(folder: str, variables: int, clauses: int) -> tuple[float, int]:
    """The seconds to read a random formula, and the size of its file."""
    draws, path = np.random.default_rng(0), Path(folder, "random.cnf")
    literals = (draws.integers(1, variables + 1, 3 * clauses) * draws.choice((1, -1), 3 * clauses)).tolist()
    path.write_text(f"p cnf {variables} {clauses}\n" + "%d %d %d 0\n" * clauses % tuple(literals))
    start = time.perf_counter()
    formula = sat.read(path)
    seconds = time.perf_counter() - start
    check(len(formula) == clauses and next(iter(formula)) == literals[:3], "the file is misread")
    return seconds, path.stat().st_size


def reading(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        small = read_once(folder, 1100, 4200)
        seconds, size = small if bench.quick else read_once(folder, 1_100_000, 4_200_000)
    bench.record(f"reading DIMACS, {size / 1e6:.0f} MB", "cpu", [seconds], "s", targets=[Bound(15)])
