"""A thread reads what it has just written, also where it chooses between that array and one that is only read.

Left alone, NVIDIA's compilers make one load of the two, through the cache that does not see stores.
"""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from tests import cuda_build

DTYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]


@accel.kernel
def either(flags, new, other, state, out, writes: bool):
    i = accel.global_id(0)
    if writes:
        state[i] = new[i]
    out[i] = state[i] if flags[i] else other[i]


@accel.kernel
def overridden(flags, new, other, state, out, writes: bool):
    i = accel.global_id(0)
    if writes:
        state[i] = new[i]
    value = other[i]
    if flags[i]:
        value = state[i]
    out[i] = value


@accel.kernel
def from_a_vector(flags, new, other, state, out, writes: bool):
    i = accel.global_id(0)
    if writes:
        state[4 * i + 1] = new[i]
    out[i] = accel.load(state, 4 * i, 4)[1] if flags[i] else other[i]


@accel.kernel
def after_an_atomic(flags, new, other, state, out, writes: bool):
    i = accel.global_id(0)
    if writes:
        accel.atomic_add(state, i, new[i])
    out[i] = state[i] if flags[i] else other[i]


@accel.kernel
def after_a_barrier(flags, new, other, state, out, writes: bool):
    i = accel.global_id(0)
    if writes:
        state[63 - i] = new[63 - i]
    accel.barrier()
    out[i] = state[i] if flags[i] else other[i]


CASES = [(either, dtype) for dtype in DTYPES]
CASES += [(kernel, "int32") for kernel in (overridden, from_a_vector, after_an_atomic, after_a_barrier)]
every_case = pytest.mark.parametrize(("kernel", "dtype"), CASES, ids=lambda each: getattr(each, "__name__", each))


def arrays(dtype):
    ids = np.arange(64)
    new = (-1 - ids).astype(dtype)
    return ids % 3 != 0, new, (ids // 2 % 2).astype(dtype), np.zeros(256, dtype), np.zeros_like(new)


def read_incoherently(ptx):
    """The numbers of the parameters from which the address of an `ld.global.nc` can come."""
    origins = {register: {int(n)} for register, n in re.findall(r"ld\.param\.\w+\s+(%rd\d+), \[\w+_(\d+)\]", ptx)}
    steps = re.findall(r"\b(?:add|sub|mad|mov|selp|cvta)\.\S+\s+(%rd\d+),([^;]*);", ptx)
    while True:
        before = sum(map(len, origins.values()))
        for result, operands in steps:
            for operand in re.findall(r"%rd\d+", operands):
                origins.setdefault(result, set()).update(origins.get(operand, ()))
        if sum(map(len, origins.values())) == before:
            return {n for register in re.findall(r"ld\.global\.nc[^;]*\[(%rd\d+)", ptx) for n in origins[register]}


@every_case
def test_a_thread_reads_its_own_store(backend, kernel, dtype):
    if dtype == "float64" and not backend.device.supports("float64"):
        pytest.skip("needs float64")
    flags, new, other, *_ = on_host = arrays(dtype)
    *rest, out = map(accel.asarray, on_host)
    kernel.over(64, group=64)(*rest, out, True)
    assert_array_equal(out.to_numpy(), np.where(flags, new, other))


@every_case
def test_only_arrays_that_are_never_written_are_read_incoherently(nvrtc, kernel, dtype):
    on_numpy = [accel.asarray(array, backend="numpy") for array in arrays(dtype)]
    ptx = cuda_build.ptx(nvrtc, kernel.over(64, group=64), *on_numpy, True)
    assert read_incoherently(ptx) == {0, 1, 2}


@accel.kernel
def copy_after_a_store(table, out):
    """For a thread whose `place` is 0, the last line reads what the one before has stored."""
    i = accel.global_id(0)
    # With a subgroup call there is no test of whether the thread is in the grid, which would hide the fault.
    place = accel.shuffle(i, i % 32) % 4
    first = table[4 * i + place] + out[i] if place else out[i]
    table[4 * i] = table[4 * i + place] * 2 + first
    out[i] = table[4 * i + place]


def for_a_copy(backend=None):
    arrays = (np.arange(size, dtype=np.float32) for size in (256, 64))
    return copy_after_a_store.over(64, group=64), *(accel.asarray(each, backend=backend) for each in arrays)


def test_a_copy_reads_what_was_just_stored(backend):
    (launch, table, out), i = for_a_copy(), np.arange(64)
    launch(table, out)
    assert_array_equal(out.to_numpy(), np.where(i % 4, 4 * i + i % 4, 9 * i))


def test_the_load_for_such_a_copy_stays_after_the_store(nvrtc):
    ptx = cuda_build.ptx(nvrtc, *for_a_copy("numpy"))
    assert "ld.global" in ptx.partition("st.global")[2]
