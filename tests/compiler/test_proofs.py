"""What the host proves: which launches run with no checks and in 32 bits, and how often a kernel is compiled."""

import numpy as np
import pytest

import accel
from accel import xp
from tests import shipped_kernels

pytestmark = pytest.mark.usefixtures("quick_backend")


@pytest.fixture(autouse=True)
def unchecked_mode():
    with accel.checked(False):
        yield


def for_cuda(launch):
    return shipped_kernels.specialised(launch, accel.dialects.cuda(90))


def test_no_example_on_a_grid_has_a_check_a_64_bit_index_or_asks_to_go_without():
    with shipped_kernels.recording() as launches:
        for name in ("saxpy", "stencil", "transpose", "matmul", "reduction", "histogram", "lattice_boltzmann"):
            for kernel in vars(shipped_kernels.example(name)).values():
                if isinstance(kernel, accel._launch.kernel.Kernel):
                    kernel._plans.clear(), kernel._launches.clear()
        shipped_kernels.workload("examples").on_grids()
    assert len(launches) >= 7
    for launch in launches:
        specialised = for_cuda(launch)
        assert not launch[0]._options.unchecked and specialised.report is None
        assert not any(op.dtype == np.int64 for op in specialised.kernel.ops())


@accel.function
def guarded(i, n, x):
    return x[i + 1] - x[i - 1] if i > 0 and i + 1 < len(x) else 0


@accel.function
def clamped(i, n, x):
    return x[max(0, min(int(x[0] > 0) * i * 7 - 3, len(x) - 1))]


@accel.function
def periodic(i, n, x):
    return x[(i - 1) % len(x)] + x[(i * i + n) & 63]


@accel.function
def unflattened(i, n, x):
    row, column = divmod(i, 10)
    return x[10 * column + row]


@accel.function
def strided(i, n, x):
    total = 0
    for k in range(len(x) - 1, i, -n):
        total += x[k] > 0
    return total


@accel.function
def in_blocks(i, n, x):
    total = 0
    for first in range(0, min(64, i + n), 4):
        total += (x[first] > 0) + (tuple(range(64))[first + 3] > 9)
    return total


@accel.function
def bisected(i, n, x):
    low, high = 0, len(x)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if x[middle] < i else (low, middle)
    return low


@accel.function
def loaded(i, n, x):
    j = x[i]
    return x[j] if 0 <= j < len(x) else 0


@accel.kernel
def tabulate(function: accel.Const[object], n: int, x, out):
    i = accel.global_id(0)
    out[i] = function(i, n, x)


@pytest.mark.parametrize("function", [guarded, clamped, periodic, unflattened, strided, in_blocks, bisected, loaded])
def test_the_usual_ways_to_stay_in_range_need_no_check_and_no_64_bits(function):
    data = np.arange(-20, 180, 2, dtype=np.int32)
    arguments = function, 3, accel.asarray(data), xp.zeros(100, dtype=xp.int32)
    code = tabulate.over(100).code(*arguments, language="cuda").partition("_kernel(")[2]
    assert "faults" not in code and "i64" not in code
    tabulate.over(100)(*arguments)
    assert arguments[-1].to_numpy().tolist() == [function.__wrapped__(i, 3, data.tolist()) for i in range(100)]


def shifted(by: int, x, out):
    i = accel.global_id(0)
    out[i] = x[i + by]


def test_changing_arguments_compile_nothing_while_the_proof_holds():
    kernel, x = accel.kernel(shifted), xp.arange(5000)
    with shipped_kernels.recording() as launches:
        for by in range(0, 4000, 97):
            kernel.over(5000 - by)(by, x, out := xp.zeros(5000 - by, dtype=x.dtype))
            assert int(out[-1]) == 4999
    assert [launch[0] for launch in launches].count(kernel._compiler) == 1


def test_a_step_that_starts_at_zero_compiles_once():
    @accel.kernel
    def stamp(step: int, clock, out):
        out[0] = int(clock[0]) + step

    clock, out = xp.ones(1, dtype=xp.int32), xp.zeros(1, dtype=xp.int64)
    with shipped_kernels.recording() as launches:
        for step in range(3):
            stamp.over(1)(step, clock, out)
    assert int(out[0]) == 3 and [launch[0] for launch in launches].count(stamp._compiler) == 1


def test_a_launch_that_breaks_the_proof_is_checked_and_a_large_one_after_it_is_not():
    kernel, x, out = accel.kernel(shifted), xp.arange(5000), xp.arange(4999)
    with shipped_kernels.recording() as launches:
        for _ in range(3):
            with pytest.raises(accel.KernelFault):
                kernel.over(4999)(2, x, out)
            kernel.over(4999)(1, x, out)
    assert [for_cuda(launch).report is None for launch in launches if launch[0] is kernel._compiler] == [False, True]


def many_bounds(ends: tuple, x):
    for k in accel.unroll(range(len(ends))):
        if x[0]:
            x[ends[k]] = 1


def test_arguments_that_keep_breaking_proofs_stop_compiling():
    kernel, x = accel.kernel(many_bounds), xp.zeros(4, dtype=xp.int32)
    with shipped_kernels.recording() as launches:
        for bad in range(12):
            kernel.over(1)(tuple(9 * (k == bad) for k in range(12)), x)
    assert 2 < [launch[0] for launch in launches].count(kernel._compiler) <= 6
