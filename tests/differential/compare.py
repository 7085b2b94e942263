"""Run a case's launches on a backend and as plain Python, and describe where the two differ."""

import functools
import linecache
import traceback
from typing import NamedTuple

import numpy as np

import accel

from . import launches
from .oracle import load
from .row_cases import RowCase

REQUIRED = ("float64", "int64_atomics")


class Failure(NamedTuple):
    """`places` are the failing programs of the case. The report is a Python module with the kernel and its inputs."""

    places: tuple[int, ...]
    report: str


@functools.lru_cache(maxsize=2)
def expectations(case, strict):
    """Each launch, with what Python makes of it. All backends share that."""
    return case.expectations(strict)


def differing(found, expected):
    """Where the bits differ. Only NaNs may be unlike each other."""
    bits = f"u{expected.itemsize}"
    return (found.view(bits) != expected.view(bits)) & ~((found != found) & (expected != expected))


def _wrong_fault(fault, outcome):
    possible = outcome.allowed | outcome.faults
    lines = sorted({line for line, _ in possible})
    if fault is None:
        if outcome.faults:
            line, thread = min(outcome.faults)
            yield f"no fault is raised, but Python has one on line {line} in thread {thread}"
        return
    place, said = (fault.line, fault.thread), f"a fault on line {fault.line} in thread {fault.thread}"
    # A loop can refuse an integer on one trip, before the trip on which the same line's index is out of range.
    if place in outcome.allowed and fault.index is None and "does not fit" in str(fault):
        return
    if not possible:
        yield f"{said}, but Python has none:\n{fault}"
    elif place not in possible:
        yield f"{said}, but Python has no such fault; its faults are on lines {lines}:\n{fault}"
    elif possible[place] is not None and fault.index != possible[place]:
        yield f"{said} has the index {fault.index}, but Python's has {possible[place]}:\n{fault}"


def _stray_writes(launch, buffers):
    for name, array in launch.arrays.items():
        layout = launch.layouts[name]
        changed = differing(buffers[name], launches.guarded(array, layout))
        if name.startswith("out."):
            changed &= ~launches.inside(array.shape, layout)
        if changed.any():
            offset = int(np.flatnonzero(changed)[0]) - launches.GUARDS
            yield f"an element that is not the kernel's to write has changed, {offset} from the start of {name}"


def _wrong_values(launch, buffers, outcome):
    """The index of the first wrong element in each row, and a description."""
    for name, expected in outcome.outputs.items():
        found = launches.view(buffers[name], expected.shape, launch.layouts[name]).copy()
        wrong = differing(found, expected)
        for row in np.argwhere(wrong.any(axis=-1)).tolist():
            columns = np.flatnonzero(wrong[*row])
            index = *row, int(columns[0])
            values = f"{found[index].item()!r}, but Python gives {expected[index].item()!r}"
            yield index, f"{name}{list(index)} is {values} ({len(columns)} wrong in this row)"


def report(case, strict, problems, launch=None):
    """The problems come last, so that the kernel's lines keep their numbers. The first line repeats one."""
    lines = [f"# {problems[0].splitlines()[0]}", case.source(strict).kernel.removeprefix("\n")]
    lines += [f"# {line}" for problem in problems for line in problem.splitlines()]
    if launch:
        lines += ["inf, nan = math.inf, math.nan", f"GRID, GROUP = {launch.grid}, {launch.group}"]
        lines += [f"SCALARS = {launch.scalars}", f"LAYOUTS = {launch.layouts}", "ARRAYS = {"]
        for name, array in launch.arrays.items():
            values = array[:1] if launch.layouts[name] == "broadcast" else array
            lines.append(f"    {name!r}: ({array.dtype.name!r}, {array.shape}, {values.tolist()}),")
        lines.append("}")
    return "\n".join([*lines, f"CASE = {case.recipe()}\n"])


def is_strict(case, backend):
    return case.prefers_strict and backend.device.supports("strict_math")


def compare(case, backend):
    """The failure of the case's first launch that has one, or None. All the launches share one kernel."""
    strict, everything = is_strict(case, backend), tuple(range(len(case.programs)))
    source, launch, history = case.source(strict).kernel, None, []
    filename = f"<kernel {hash(source):x}>"
    try:
        if isinstance(case, RowCase):
            named = [f"{backend.name}: {problem}" for problem in case.problems(backend)]
            return Failure(everything, report(case, strict, named)) if named else None
        module = load(source, filename)
        for launch, outcome in expectations(case, strict):
            history.append(f"launch {len(history)}: {launch.describe()}")
            fault, buffers = launches.run(module, launch, backend)
            problems = [*_wrong_fault(fault, outcome), *_stray_writes(launch, buffers)]
            places = everything
            if not problems and not fault and (wrong := list(_wrong_values(launch, buffers, outcome))):
                problems, places = [text for _, text in wrong], tuple(sorted({case.place(index) for index, _ in wrong}))
            if problems:
                named = [f"{backend.name}: {problem}" for problem in problems]
                return Failure(places, report(case, strict, named + history, launch))
    except Exception as error:
        problem = f"{backend.name}: {type(error).__name__}: {error}"
        details = [] if isinstance(error, accel.AccelError) else [traceback.format_exc(limit=-6)]
        return Failure(everything, report(case, strict, [problem, *details, *history], launch))
    finally:
        linecache.cache.pop(filename, None)
    return None


def failures(case, backend):
    """The case's failures, narrowed to single programs wherever those also fail alone."""
    whole = compare(case, backend)
    if whole is None:
        return []
    if len(case.programs) == 1:
        return [whole]
    singles = {place: compare(case.alone(place), backend) for place in whole.places}
    narrowed = [Failure((place,), single.report) for place, single in singles.items() if single]
    raised = len(whole.places) == len(case.programs)
    rest = tuple(place for place, single in singles.items() if single is None)
    return narrowed if not rest or (raised and narrowed) else [*narrowed, Failure(rest, whole.report)]
