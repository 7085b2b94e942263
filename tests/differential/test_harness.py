"""The comparison notices a wrong result, a wrong fault and a stray write. The generator covers what it claims to."""

import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import accel

from . import compare, launches, plain
from .__main__ import distinct_cases, limit_cases
from .cases import Case
from .limit_cases import LimitCase
from .oracle import Outcome
from .promotion import DTYPES


def plant(monkeypatch, right, wrong, kind=Case):
    """Change the kernel's text, but not its twin's."""
    source = kind.source

    def changed(case, strict):
        text = source(case, strict)
        return text._replace(kernel=text.kernel.replace(right, wrong))

    monkeypatch.setattr(kind, "source", changed)


@pytest.mark.parametrize(
    ("right", "wrong"), [(" >> ", " << "), ("continue", "break"), (" - ", " + "), (" <= ", " < "), ("_add(", "_max(")]
)
def test_a_planted_mistake_is_found_and_reported_with_source_and_inputs(monkeypatch, right, wrong):
    backend = accel.get_backend("numpy")
    plant(monkeypatch, right, wrong)
    found = (failure for case in distinct_cases(1, 200, 1) for failure in compare.failures(case, backend))
    report = next(failure.report for failure in found if "but Python gives" in failure.report)
    assert all(part in report for part in (wrong, "def kernel(", "ARRAYS = {", "SCALARS = {"))


def tamper(monkeypatch, change):
    """Change what each launch gives."""
    run = launches.run

    def changed(module, launch, backend):
        fault, buffers = run(module, launch, backend)
        buffers = {name: buffer.copy() for name, buffer in buffers.items()}
        return change(launch, fault, buffers), buffers

    monkeypatch.setattr(launches, "run", changed)


def first_report(count=20):
    backend = accel.get_backend("numpy")
    return next(failure.report for case in limit_cases(1, count) for failure in compare.failures(case, backend))


def shifted(name, amount):
    def change(launch, fault, buffers):
        if fault and getattr(fault, name):
            setattr(fault, name, amount(getattr(fault, name)))
        return fault

    return change


def overwrite(name, place):
    def change(launch, fault, buffers):
        buffers[name][place] += bool(fault)
        return fault

    return change


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda launch, fault, buffers: None, "no fault is raised"),
        (lambda launch, fault, buffers: fault or accel.KernelFault("false alarm"), "but Python has none"),
        (shifted("line", lambda line: line + 100), "no such fault"),
        (shifted("thread", lambda thread: (1000, *thread[1:])), "no such fault"),
        (shifted("index", lambda index: (index[0] + 1, *index[1:])), "has the index"),
        (overwrite("out.marks", launches.GUARDS - 1), "-1 from the start of out.marks"),
        (overwrite("out.sums", -launches.GUARDS), "from the start of out.sums"),
        (overwrite("x.huge", launches.GUARDS), "0 from the start of x.huge"),
    ],
    ids=["missed", "false", "line", "thread", "index", "before", "after", "input"],
)
def test_a_wrong_fault_or_a_stray_write_is_found(monkeypatch, change, problem):
    tamper(monkeypatch, change)
    assert problem in first_report().splitlines()[0]


@pytest.mark.parametrize(
    ("message", "index", "is_doubtful", "is_right"),
    [
        ("the integer 4294967296 does not fit uint32", None, True, True),
        ("the integer 4294967296 does not fit uint32", None, False, False),
        ("an integer is divided by zero", None, True, False),
        ("the index is out of range", (1200,), True, True),
        ("the index is out of range", (1201,), True, False),
    ],
)
def test_a_line_that_can_fault_in_two_ways_may_raise_either_and_no_other(message, index, is_doubtful, is_right):
    place = 44, (0,)
    outcome = Outcome({}, {place: (1200,)}, {place: None} if is_doubtful else {}, frozenset())
    fault = accel.KernelFault(message)
    fault.line, fault.thread, fault.index = *place, index
    assert (list(compare._wrong_fault(fault, outcome)) == []) == is_right


def test_the_launches_reach_values_that_32_bits_do_not_hold(monkeypatch):
    plant(monkeypatch, "sums[i] * 31 + ", "sums[i] * 31 + accel.int32(1) * ", LimitCase)
    assert "but Python has none" in first_report().splitlines()[0]


def test_one_wrong_bit_is_blamed_on_its_own_program(monkeypatch):
    def flip(launch, fault, buffers):
        name = "out.uint64"
        launches.view(buffers[name], launch.arrays[name].shape, launch.layouts[name])[2:3, 0, 60] ^= 1
        return fault

    tamper(monkeypatch, flip)
    (failure,) = compare.failures(next(distinct_cases(1, 4, 4)), accel.get_backend("numpy"))
    assert failure.places == (2,)
    assert "out.uint64[2, 0, 60]" in failure.report


def test_floats_are_compared_by_their_bits():
    found = np.array([0.0, 1.0, math.nan, -math.nan, math.inf])
    expected = np.array([-0.0, math.nextafter(1, 2), 1.0, math.nan, math.inf])
    assert compare.differing(found, expected).tolist() == [True, True, True, False, False]


def test_the_twin_rounds_an_integer_to_float32_only_once():
    just_above_a_tie = 2**60 + 2**36 + 1
    assert plain.float32(just_above_a_tie) == 2**60 + 2**37 == -plain.float32(-just_above_a_tie)


def test_the_generator_covers_the_language():
    source = "".join(case.source(strict=False).kernel for case in distinct_cases(1, 300, 6))
    symbols = "+ - * / // % ** << >> & | ^ < <= == != > >= and or if"
    operators = [f" {symbol} " for symbol in symbols.split()]
    statements = ["while ", "for ", "elif ", "break", "continue", "return\n", "return (", "return Pair("]
    intrinsics = ["shared", "private", "barrier", "shuffle", "ballot", "subgroup_sum", "atomic_xor", "bitcast", "vec"]
    calls = [f"accel.{name}(" for name in (*intrinsics, *(type_.dtype for type_ in DTYPES))]
    assert [word for word in (*operators, *statements, *calls) if word not in source] == []


def test_planted_faults_go_off_only_when_they_are_armed():
    outcomes = [
        (launch.scalars["armed"] >= 0, bool(outcome.faults))
        for case in distinct_cases(1, 48, 6)
        for launch, outcome in compare.expectations(case, strict=False)
    ]
    assert (False, True) not in outcomes
    # The rest lie in code that no thread reaches.
    assert outcomes.count((True, True)) > 2 * outcomes.count((True, False))


def test_launches_cross_each_limit_by_one_and_come_back():
    crossings = set()
    for case in limit_cases(1, 6):
        runs = compare.expectations(case, strict=False)
        for (safe, before), (unsafe, during), (_, after) in zip(runs, runs[1:], runs[2:], strict=False):
            first, second = (list(map(int, re.findall(r"-?\d+", each.describe()))) for each in (safe, unsafe))
            if sum(abs(a - b) for a, b in zip(first, second, strict=False)) == 1 and not before.faults | after.faults:
                what = "shape" if safe.scalars == unsafe.scalars else "argument"
                crossings.add((what, "fault" if during.faults else "wide" if during.wide != before.wide else None))
    assert crossings >= {("shape", "fault"), ("argument", "fault"), ("argument", "wide")}


@pytest.mark.parametrize(("minutes", "count"), [("5", "numpy: 8 run, 0 failed"), ("0", "numpy: 0 run, 0 failed")])
def test_the_long_run_counts_exactly_and_keeps_to_its_time(tmp_path, minutes, count):
    options = ["--kernels", "8", "--backends", "numpy", "--minutes", minutes, "--failures", tmp_path]
    command = [sys.executable, "-m", "tests.differential", *options]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-1].startswith(count)
