"""The figures of each machine, as a file of JSON. A run replaces only what it has measured."""

from __future__ import annotations

import datetime
import json
import re
from pathlib import Path
from typing import Any

from ._machine import Machine
from ._runner import Outcome

FOLDER = Path(__file__).parent / "results"
# "hardware", "versions", "benchmarks" by name, and "not_run", the reasons by name.
Results = dict[str, Any]


def read(path: Path) -> Results:
    return json.loads(path.read_text("utf-8"))


def read_all(folder: Path) -> list[Results]:
    """Machines with a GPU first."""
    return sorted(map(read, sorted(folder.glob("*.json"))), key=lambda results: not results["hardware"]["gpu"])


def start(machine: Machine, path: Path | None) -> Results:
    results = (
        read(path) if path and path.exists() else {"hardware": {}, "versions": {}, "benchmarks": {}, "not_run": {}}
    )
    results["hardware"] = machine.hardware
    results["versions"] |= machine.versions
    return results


def merge(results: Results, outcome: Outcome, all_backends: bool) -> None:
    """Earlier figures stay beside those of a partial run, unless it has shown the code to be wrong."""
    earlier = results["benchmarks"].get(outcome.name, {}).get("measurements", [])
    if outcome.is_wrong or (all_backends and not outcome.problem):
        earlier = []
    rows = {(row["work"], row["who"]): row for row in [*earlier, *outcome.measurements]}
    results["benchmarks"][outcome.name] = {
        "date": datetime.date.today().isoformat(),
        "seconds": round(outcome.seconds, 1),
        "problem": outcome.problem,
        "skipped": outcome.skipped,
        "measurements": list(rows.values()),
    }
    results["versions"] |= outcome.versions
    results["not_run"].pop(outcome.name, None)


def write(results: Results, path: Path) -> None:
    """Whole or not at all, with five digits a number and a line for each measurement."""
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.5g}"))
    text = re.sub(r"\n {10,}|\n {8}(?=\})", " ", json.dumps(rounded, indent=2, ensure_ascii=False))
    path.parent.mkdir(parents=True, exist_ok=True)
    (partial := path.with_suffix(".part")).write_text(text + "\n", "utf-8")
    partial.replace(path)
