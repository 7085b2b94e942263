"""`accel check`: a self-test for a device that accel's own tests may never have met."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import json as json_module
import multiprocessing
import platform
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Annotated, NamedTuple

import numpy as np
import typer

import accel

from .._base.dtypes import HostArray
from ..testing import _samples, conformance

_MOST_SECONDS = 120
# For float32 and float64, by their `dtype.char`. Each is relative to the largest of the reference's values.
_TOLERANCES = {"f": 1e-4, "d": 1e-12}


class Check(NamedTuple):
    # It gives what to compare with the reference's result, or None if it tests itself.
    run: Callable[[], list[object] | None]
    needs: tuple[str, ...] = ()


class Outcome(NamedTuple):
    name: str
    # "passed", "failed" or "skipped".
    status: str
    detail: str = ""
    seconds: float = 0.0


@functools.cache
def checks() -> dict[str, Check]:
    def conforms(test: Callable[[accel.Backend], None]) -> Check:
        return Check(lambda: test(accel.get_backend()))

    tests = {name.removeprefix("test_").replace("_", " "): getattr(conformance, name) for name in conformance.__all__}
    algorithms = importlib.import_module("accel.algorithms._samples").SAMPLES
    return {
        **{f"protocol: {name}": conforms(test) for name, test in tests.items()},
        **{f"core: {name}": Check(*sample) for name, sample in _samples.SAMPLES.items()},  # type: ignore[arg-type]
        **{f"algorithm: {name}": Check(sample) for name, sample in algorithms.items()},
    }


def _result(name: str, spec: str) -> list[HostArray] | None:
    with accel.use(spec):
        found = checks()[name].run()
        return found if found is None else [np.array(each) for each in found]


def _serve(spec: str, pipe: Connection) -> None:
    """In a process of its own, which a driver may crash or hang."""
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while name := pipe.recv():
            try:
                pipe.send(_result(name, spec))
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                pipe.send(f"{type(error).__name__}: {str(error).strip() or place.line}")


def _difference(found: list[HostArray], expected: list[HostArray]) -> str:
    if (shapes := [each.shape for each in found]) != (wanted := [each.shape for each in expected]):
        return f"the results have the shapes {shapes}, not {wanted}"
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True), 1):
        # A Python float has lost its dtype, and the device may have worked it out in float32.
        tolerance = _TOLERANCES.get("f" if theirs.ndim == 0 and theirs.dtype.kind == "f" else theirs.dtype.char)
        is_right = abs(ours - theirs) <= tolerance * abs(theirs).max(initial=0) if tolerance else ours == theirs
        if len(wrong := np.argwhere(~is_right)):
            first = tuple(wrong[0].tolist())
            example = f"{first} is {ours[first]}, not {theirs[first]}"
            return f"{len(wrong)} of {ours.size} values of result {number} differ; {example}"
    return ""


def outcomes(backend: accel.Backend, names: list[str]) -> Iterator[Outcome]:
    context, worker = multiprocessing.get_context("spawn"), None
    for name in names:
        if missing := [need for need in checks()[name].needs if not backend.device.supports(need)]:
            yield Outcome(name, "skipped", f"the device lacks {' and '.join(missing)}")
            continue
        if worker is None or not worker.is_alive():
            pipe, theirs = context.Pipe()
            (worker := context.Process(target=_serve, args=(backend.name, theirs), daemon=True)).start()
            theirs.close()
        start = time.perf_counter()
        pipe.send(name)
        expected = None if name.startswith("protocol") else _result(name, "numpy")
        try:
            if has_answered := pipe.poll(_MOST_SECONDS):
                found = pipe.recv()
                problem = found if isinstance(found, str) else _difference(found or [], expected or [])
        except (EOFError, OSError):
            worker.join()
            has_answered, problem = True, f"the process ended, with the status {worker.exitcode}"
        if not has_answered:
            worker.kill()
            worker.join()
            problem = f"there was no answer in {_MOST_SECONDS} s"
        yield Outcome(name, "failed" if problem else "passed", problem, round(time.perf_counter() - start, 2))


def command(
    backend: Annotated[str | None, typer.Option(help="The backend to test, such as opencl:1.")] = None,
    only: Annotated[str | None, typer.Option(help="Run just the checks whose names hold this text.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")] = False,
) -> None:
    """Test a device against the reference backend, and print a report to paste into a bug report."""
    chosen = accel.get_backend(backend)
    if not (names := [name for name in checks() if (only or "") in name]):
        raise accel.InputError(f"No check has '{only}' in its name. They are: {'; '.join(checks())}.")
    versions = {"accel": accel.__version__, "python": platform.python_version(), "numpy": np.__version__}
    device = dataclasses.asdict(chosen.device) | {"capabilities": sorted(chosen.device.capabilities)}
    facts = {"backend": chosen.name, **versions, "system": platform.platform()}
    show = functools.partial(print, file=sys.stderr if json else sys.stdout, flush=True)
    show(*(f"{key}: {value}" for key, value in (facts | device).items()), "", sep="\n")
    results = []
    for outcome in outcomes(chosen, names):
        results.append(outcome)
        show(f"{outcome.status.upper() if outcome.status == 'failed' else outcome.status:8}{outcome.name}")
        for line in outcome.detail.splitlines()[:12]:
            show(f"{'':12}{line}")
    failed = sum(outcome.status == "failed" for outcome in results)
    show(f"\n{failed} of {len(results)} checks failed, in {sum(outcome.seconds for outcome in results):.0f} s.")
    if json:
        print(
            json_module.dumps(
                {**facts, "device": device, "failed": failed, "checks": [each._asdict() for each in results]}
            )
        )
    raise typer.Exit(int(failed > 0))
