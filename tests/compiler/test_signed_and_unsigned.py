"""CUDA 13.0's assembler gives one answer to a signed and an unsigned comparison of the same numbers."""

import re

import numpy as np
import pytest

import accel
from tests import cuda_build

LIMIT = 33
NUMBERS = [-(2**31), -34, -33, -1, 0, 1, 2, 3, 32, 33, 34, 2**31 - 1]


def unsigned(x):
    return int(x) % 2**32


@accel.function
def is_outside(a, limit):
    if a < 0:
        return True
    return a >= limit


# Each gives the conditions of an outer and an inner branch. Python runs the same text for the expected values.
def cast_second(a, b, wide, cast):
    return a < b, cast(a) < cast(b)


def cast_first(a, b, wide, cast):
    return cast(a) < cast(b), a < b


def cast_of_a_sum(a, b, wide, cast):
    return wide(a) + 1 <= wide(b), cast(a) < cast(b)


def cast_of_a_product(a, b, wide, cast):
    return (a >> 8) * 4 < b, cast(4 * (a >> 8)) < cast(b)


def cast_and_constant(a, b, wide, cast):
    return a < LIMIT, cast(a) < LIMIT


def outside_and_above(a, b, wide, cast):
    return is_outside(a, LIMIT), a >= LIMIT


def below_and_outside(a, b, wide, cast):
    return a < b & 255, is_outside(a, b & 255)


def none_of_the_first(a, b, wide, cast):
    return (a != 0) & (a != 1) & (a != 2), a > 2


CHOICES = [
    cast_second,
    cast_first,
    cast_of_a_sum,
    cast_of_a_product,
    cast_and_constant,
    outside_and_above,
    below_and_outside,
    none_of_the_first,
]


@accel.function
def as_uint32(x):
    return accel.uint32(x)


@accel.function
def as_int64(x):
    return accel.int64(x)


@accel.kernel(unchecked=True)
def branch_on(choice: accel.Const, x, limits, out, trips: int):
    i = accel.global_id(0)
    outer, inner = choice(x[i], limits[i], as_int64, as_uint32)
    # Loops keep the branches from becoming selections.
    if outer:
        if inner:
            for k in range(trips):
                out[k, i] += 0x1111
        else:
            for k in range(trips):
                out[2 * k, i] += 0x2222
    else:
        for k in range(trips):
            out[3 * k, i] += 0x3333


@accel.kernel
def mark_until_past_the_end(weights, sums, marks, trips: int, place: int):
    i = accel.global_id(0)
    for k in range(trips):
        sums[i] = sums[i] * 31 + weights[k]
        before = place - 1
        sums[i] = sums[i] * 31 + before
        if before + 1 >= len(marks):
            break
        marks[before + 1] = 7


def branch_arguments(backend):
    x, limits = np.int32(NUMBERS), np.full(len(NUMBERS), LIMIT, np.int32)
    return *(accel.asarray(array, backend=backend) for array in (x, limits, np.zeros((1, len(x)), np.int32))), 1


def mark_arguments(backend):
    arrays = np.zeros(7, np.uint8), np.zeros(32, np.int64), np.zeros(41, np.int32)
    return [accel.asarray(array, backend=backend) for array in arrays]


def twins(ptx):
    """The tests `a < b` that the code makes both as signed and as unsigned."""
    found = {"s": set(), "u": set()}
    for order, kind, a, b in re.findall(r"setp\.([lg][te])\.([su])32\s+%\w+, (\S+), (\S+);", ptx):
        is_inclusive = order in ("le", "gt")
        found[kind].add((a, int(b) + is_inclusive) if b[0] != "%" else (b, a) if is_inclusive else (a, b))
    assert found["s"]
    return found["s"] & found["u"]


@pytest.mark.slow(but_on=("gpu", "cpu"))
@pytest.mark.parametrize("choice", CHOICES)
def test_a_negative_number_takes_its_own_branch(backend, choice):
    x, limits, out, trips = branch_arguments(backend)
    branch_on.over(len(x))(accel.function(choice), x, limits, out, trips)
    conditions = [choice(a, LIMIT, int, unsigned) for a in NUMBERS]
    expected = [(0x1111 if inner else 0x2222) if outer else 0x3333 for outer, inner in conditions]
    assert out.to_numpy()[0].tolist() == expected


def test_a_negative_index_is_a_fault_after_a_test_of_its_upper_limit(backend):
    weights, sums, whole = mark_arguments(backend)
    mark_until_past_the_end.over(32)(weights, sums, whole[4:], 7, 5)
    with pytest.raises(accel.KernelFault, match="-1"):
        mark_until_past_the_end.over(32)(weights, sums, whole[4:], 7, -1)
        backend.synchronize()
    assert np.flatnonzero(whole.to_numpy()).tolist() == [9]


@pytest.mark.parametrize("choice", CHOICES)
def test_nvidia_s_assembler_gets_no_twins_in_branches(nvrtc, choice):
    launch = branch_on.over(len(NUMBERS))
    assert not twins(cuda_build.ptx(nvrtc, launch, accel.function(choice), *branch_arguments("numpy")))


def test_nvidia_s_assembler_gets_no_twin_of_a_check(nvrtc):
    assert not twins(cuda_build.ptx(nvrtc, mark_until_past_the_end.over(32), *mark_arguments("numpy"), 7, -1))
