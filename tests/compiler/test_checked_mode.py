"""What checked mode and print do on every backend. The faults that only numpy finds are in test_fault_corpus.py."""

import linecache
import math
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

import accel
from accel import xp


@accel.function
def fetch(table, row, column):
    return table[row, column]  # fault 0


@accel.kernel
def risky(which: int, bad: accel.Array, table: accel.Array, out: accel.Array) -> None:
    """Only the thread (1, 2) finds anything but 0 in `bad`."""
    y, x = accel.global_id()
    k = bad[y, x]
    tile = accel.shared(4, accel.float32)
    if which == 0:
        out[y, x] = fetch(table, 1, k)
    elif which == 1:
        if y == 1:
            tile[x + k] = 1  # fault 1
    elif which == 2:
        out[y, x] = 7 // (9 - k)  # fault 2
    elif which == 3:
        out[y, x] = accel.int32(x) << 4 * k  # fault 3
    elif which == 4:
        out[y, x] = accel.int32(table[0, 1] * k * 1e9)  # fault 4
    elif which == 5:
        assert k < 5, f"k is {k}, {{sadly}}"  # fault 5
    elif which == 6:
        out[y, x] = accel.load(table, (0, k // 9), 2)[0]  # fault 6
    elif which == 7:
        while table[0, k // 9] != 0:  # fault 7
            k += 9
    elif which == 8:
        out[y, x] = math.sqrt(table[0, 1] - k)  # fault 8
    elif which == 9:
        accel.atomic_add(out, (-k, 0), 1)  # fault 9
    accel.barrier()


FAULTS = [
    (r"index \[1, 9\] is out of range for 'table', whose shape is \(2, 4\)", (1, 9)),
    (r"index \[11\] is out of range for 'tile'", (11,)),
    ("division by zero", None),
    ("a shift by 36 is outside the width of int32", None),
    ("the float 9000000000.0 does not fit int32", None),
    ("the assertion fails: k is 9, {sadly}", None),
    ("the last index, 1, of 2 adjacent elements is not a multiple of 2", None),
    (r"index \[0, 4\] is out of range", (0, 4)),
    (r"a NaN is stored in out\[1, 2\]", (1, 2)),
    (r"index \[-9, 0\] is out of range for 'out'", (-9, 0)),
]


def launch_risky(which, value):
    bad = np.zeros((2, 4), np.int32)
    bad[1, 2] = value
    out = xp.zeros((2, 4), dtype=xp.float32)
    table = accel.asarray(np.arange(8, dtype=np.float32).reshape(2, 4))
    risky.over((2, 4), group=(2, 4))(which, accel.asarray(bad), table, out)
    return out.to_numpy()


def line_of(marker):
    return next(n for n, text in enumerate(linecache.getlines(__file__), 1) if text.endswith(marker))


@pytest.mark.parametrize("which", range(len(FAULTS)))
def test_a_fault_names_kernel_line_thread_and_index_and_the_device_goes_on(backend, which):
    message, index = FAULTS[which]
    with accel.checked(nan=True):
        with pytest.raises(accel.KernelFault, match=message) as caught:
            launch_risky(which, 9)
        fault = caught.value
        assert (fault.kernel, fault.line, fault.thread, fault.index) == (
            "risky",
            line_of(f"# fault {which}\n"),
            (1, 2),
            index,
        )
        launch_risky(which, 0)
        assert launch_risky(0, 3).tolist() == [[4, 4, 4, 4], [4, 4, 7, 4]]


def test_asserts_and_nans_pass_unless_asked_for(backend):
    with accel.checked(False):
        assert not launch_risky(5, 9).any()
        assert np.isnan(launch_risky(8, 9)[1, 2])
    with accel.checked():
        assert np.isnan(launch_risky(8, 9)[1, 2])


class Pair(NamedTuple):
    flag: bool
    values: tuple


@accel.kernel
def chatter(x: accel.Array, big: accel.uint64) -> None:
    i = accel.global_id(0)
    for k in range(i):
        print("100%d {}\\", i, k, sep="|", end=';"\n')
    if i == 1:
        print(f"{x[i]=} {x[i]:8.3f} {big:#x}", Pair(i > 0, (-i, "a")), accel.vec(x[0], 2), big)


def test_print_shows_what_python_would_thread_by_thread(backend, capsys):
    chatter.over(3)(accel.asarray(np.float32([-np.inf, 0.1])), 2**64 - 1)
    assert capsys.readouterr().out.splitlines() == [
        '100%d {}\\|1|0;"',
        f"x[i]=0.1    0.100 0xffffffffffffffff Pair(flag=True, values=(-1, 'a')) vec(-inf, 2) {2**64 - 1}",
        '100%d {}\\|2|0;"',
        '100%d {}\\|2|1;"',
    ]


def test_print_has_a_limit_and_comes_before_a_fault(backend, capsys):
    @accel.kernel
    def loud(x: accel.Array) -> None:
        print(accel.global_id(0))
        x[accel.global_id(0)] = 1

    with accel.checked(), pytest.raises(accel.KernelFault):
        loud.over(10_005)(xp.zeros(10_004, dtype=xp.int32))
    *lines, last = capsys.readouterr().out.splitlines()
    assert len(set(lines)) == 10_000
    assert last == "[5 more lines from 'loud' are not shown]"


RACY = """
import accel

@accel.kernel
def racy(x: accel.Array) -> None:
    x[0] = accel.global_id(0)

def test_it():
    racy.over(2)(accel.asarray([0], backend="numpy"))

if __name__ == "__main__":
    test_it()
"""


@pytest.mark.parametrize(("value", "caught"), [("1", True), ("0", False)])
def test_the_environment_turns_it_on(tmp_path, value, caught):
    (tmp_path / "racy.py").write_text(RACY)
    done = subprocess.run(
        [sys.executable, tmp_path / "racy.py"], env=os.environ | {"ACCEL_CHECK": value}, capture_output=True
    )
    assert (done.returncode != 0, b"there is a race" in done.stderr) == (caught, caught)


def test_the_plugin_turns_it_on(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(RACY)
    result = pytester.runpytest_subprocess("-p", "_accel_pytest", "--accel-check")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*there is a race*"])


def test_a_weak_integer_too_large_for_a_narrow_type_is_reported():
    @accel.kernel
    def divide(x: accel.Array, divisor: int) -> None:
        x[0] = accel.uint8(x[0]) // divisor

    x = accel.asarray([255], backend="numpy")
    with accel.checked():
        divide.over(1)(x, 255)
        with pytest.raises(accel.KernelFault, match="the integer 257 does not fit uint8"):
            divide.over(1)(x, 257)
    assert int(x) == 1
