"""The shape of the C that the cpu backend compiles, on which its speed depends."""

import re

import numpy as np
import pytest

import accel
from accel import xp


@accel.kernel
def window(x: accel.Array, out: accel.Array, width: int) -> None:
    i, total = accel.global_id(0), accel.float32(0)
    for k in range(width):
        total += x[i + k]
    out[i] = total


@pytest.fixture
def code(quick_backend):
    x, out = (xp.zeros(100, dtype=xp.float32) for _ in range(2))
    with accel.checked(False):
        return window.over(90).code(x, out, 3, language="c")


def test_the_loop_over_lanes_is_innermost(code):
    enclosing = []
    for line in code.partition("window_kernel")[2].splitlines():
        if re.search(r"\bx_\d+\[", line):
            break
        if line.strip().startswith("}"):
            enclosing.pop()
        if line.endswith("{"):
            enclosing.append(line)
    assert re.findall(r"for \(\w+ ([a-z]+)_\d+", " ".join(enclosing)) == ["k", "lane"]


def test_indices_are_summed_in_64_bits(code):
    (index,) = re.findall(r"\bx_\d+\[(.*)\]", code)
    assert "(i64)lane" in index and "32)" not in index


@accel.kernel
def guarded(out: accel.Array, bound: int, local_bound: int) -> None:
    y, x = accel.global_id()
    me = accel.local_id(1)
    out[0, y, x] = 1
    accel.barrier()
    if x < bound:
        out[1, y, x] = 1
    accel.barrier()
    if me < local_bound:
        out[2, y, x] = 1
    accel.barrier()
    if y < local_bound:
        out[3, y, x] = 1


@pytest.mark.parametrize("bound", [-(2**31), -1, 0, 1, 15, 16, 17, 47, 48, 2**31 - 1])
def test_a_guard_on_the_id_lets_the_right_threads_through(backend, bound):
    out, (y, x) = xp.zeros((4, 4, 48), dtype=xp.int32), np.indices((4, 48))
    guarded.over((4, 48), group=(2, 16))(out, bound, bound)
    np.testing.assert_array_equal(out.to_numpy(), [x >= 0, x < bound, x % 16 < bound, y < bound])


def test_a_guard_on_the_id_shortens_the_loop_and_is_no_branch(quick_backend):
    @accel.kernel
    def clear(out: accel.Array, bound: int) -> None:
        i = accel.global_id(0)
        if i < bound:
            out[i] = 0

    out = xp.ones(100, dtype=xp.int32)
    with accel.checked(False):
        assert "if (" not in clear.over(90).code(out, 3, language="c").partition("clear_kernel")[2]
    for bound, cleared in ((-5, 0), (37, 37), (95, 90)):
        clear.over(90)(out, bound)
        np.testing.assert_array_equal(out.to_numpy(), np.arange(100) >= cleared)


@accel.kernel
def around_guards(out: accel.Array, bounds: accel.Array, bound: int) -> None:
    x = accel.global_id(0)
    out[0, x] = 1
    if x < bound:
        out[1, x] = 1
    accel.barrier()
    square = x * x
    if x < bound:
        out[2, x] = 1
    accel.barrier()
    if x < bound:
        out[3, x] = square
    else:
        out[3, x] = -square
    accel.barrier()
    own = bounds[x]
    accel.barrier()
    if x < own:
        out[4, x] = 1


def test_threads_that_fail_a_guard_still_do_the_rest(backend):
    x = np.arange(48)
    out, bounds = xp.zeros((5, 48), dtype=xp.int32), x * 7 % 48
    around_guards.over(48, group=16)(out, xp.asarray(bounds, dtype=xp.int32), 21)
    np.testing.assert_array_equal(out.to_numpy(), [x >= 0, x < 21, x < 21, np.where(x < 21, x * x, -x * x), x < bounds])
