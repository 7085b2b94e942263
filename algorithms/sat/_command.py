"""`accel sat`."""

from __future__ import annotations

import dataclasses
import enum
import sys
from fractions import Fraction
from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from .._files import check_not_replaced, write_text
from .._options import BackendOption, JsonOption, MpiOption, require_finite
from .._ranks import on_first
from .._run import Costs, Run
from . import _counting, _report
from ._engine import Goal
from ._formula import Formula
from ._question import Question
from ._readers import read_and_repair
from ._solver import Outcome, Solver

_EXIT_CODES = {"SAT": 10, "UNSAT": 20, "UNKNOWN": 0}
_CLASSIC_TIMES = {
    "Time spent": "seconds",
    "GPU execution time": "device_seconds",
    "Communication time": "transfer_seconds",
}
_INTERRUPTED = Outcome("UNKNOWN", reason="interrupted")


class EngineName(enum.StrEnum):
    auto = "auto"
    search = "search"
    enumerate = "enumerate"
    walk = "walk"


def _read(file: str, strict: bool) -> tuple[Formula | None, list[str]]:
    try:
        return read_and_repair(file, strict)
    except KeyboardInterrupt:
        return None, []


def _decide(solver: Solver, formula: Formula, first: bool, count: bool) -> Outcome:
    decided = solver.run(formula, Goal.FIRST if first else Goal.ANY)
    if not count:
        return dataclasses.replace(decided, count=None)
    if decided.status == "UNSAT":
        return dataclasses.replace(decided, count=0 if formula._question.weights is None else Fraction(0))
    if decided.status != "SAT":
        return decided
    value, reason = _counting.count(solver, formula, formula._question)
    return dataclasses.replace(decided, count=value, reason=reason)


def _json_count(count: int | Fraction | None) -> str:
    """The keys for a count, since `dumps` could not write a long one."""
    if isinstance(count, Fraction):
        return f'"count": {_report.rounded(count):g}, "fraction": "{_report.digits(count)}"'
    return f'"count": {"null" if count is None else _report.digits(count)}'


def _print(outcome: Outcome, question: Question, solver: Solver, costs: Costs, classic: bool, json: bool) -> None:
    closing = f"c {solver.nodes} nodes{f', engine {solver.engine}' if solver.engine else ''}\nc {costs.line}"
    if json:
        facts = {"status": outcome.status, "model": outcome.model, "reason": outcome.reason, "nodes": solver.nodes}
        rest = dumps({**facts, "engine": solver.engine, **costs.facts})
        print(f"{rest[:-1]}, {_json_count(outcome.count)}}}")
        print(closing, file=sys.stderr)
    elif classic:
        print(closing, file=sys.stderr)
        print(_report.classic(outcome))
        for label, key in _CLASSIC_TIMES.items():
            print(f"{label} = {costs.facts[key]:.3f}")
    else:
        print(_report.competition(outcome, question), closing, sep="\n")


def command(
    file: Annotated[str, typer.Argument(help="DIMACS CNF or a table, perhaps compressed; - is standard input.")],
    count: Annotated[bool, typer.Option("--count", help="Also count the models, as its comments ask.")] = False,
    first: Annotated[bool, typer.Option("--first", help="Give the first model: variable 1 first, true first.")] = False,
    timeout: Annotated[float | None, typer.Option(min=0, metavar="S", help="Give up after S seconds.")] = None,
    classic: Annotated[bool, typer.Option("--classic", help="Print as Stamatiou's solver; implies --first.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Refuse a file that needs a repair.")] = False,
    engine: Annotated[EngineName, typer.Option(help="walk only finds models.")] = EngineName.auto,
    work_items: Annotated[int | None, typer.Option(min=1, max=1 << 24, help="The most nodes in a round.")] = None,
    out: Annotated[Path | None, typer.Option(help="Also write the answer to this file.")] = None,
    backend: BackendOption = None,
    json: JsonOption = False,
    mpi: MpiOption = False,
) -> None:
    """Decide a CNF formula, or count its models. Exits with 10 for SAT, 20 for UNSAT and 0 for UNKNOWN."""
    require_finite(timeout, "--timeout")
    if engine is EngineName.walk and (count or first or classic):
        raise typer.BadParameter("walk can neither count nor find the first model", param_hint="--engine")
    run = Run(json, mpi)
    run.check_outputs(out=out)
    on_first(run.comm, lambda: check_not_replaced(file, out))
    formula, repairs = on_first(run.comm, lambda: _read(file, strict))
    question = formula._question if count and formula is not None else Question()
    for repair in repairs:
        print(f"c warning: {repair}", file=sys.stderr)

    with run.interruptible(), run.progress("search space closed", 1) as show:

        def watch(share: float) -> bool:
            show(share)
            run.agree()
            return run.interrupted

        solver = Solver(backend, engine.value, timeout, work_items, watch=watch, comm=run.comm)
        run.stopwatch = solver.meter
        outcome = _INTERRUPTED if formula is None else _decide(solver, formula, first or classic, count)

    # The answer is printed first, so that a full disk does not lose it.
    try:
        _print(outcome, question, solver, run.costs(outcome.reason == "interrupted"), classic, json)
    finally:
        if out:
            text = _report.classic(outcome) if classic else _report.competition(outcome, question)
            on_first(run.comm, lambda: write_text(out, text + "\n"))
    raise typer.Exit(_EXIT_CODES[outcome.status])
