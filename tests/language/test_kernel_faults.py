"""Faults: the numpy backend reports them, and the arithmetic ones crash no backend."""

import inspect
import math

import numpy as np
import pytest

import accel


def on_numpy(values, dtype=np.int32):
    return accel.asarray(np.array(values, dtype), backend="numpy")


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.__wrapped__)
    return first + next(k for k, line in enumerate(lines) if text in line)


@accel.kernel
def gather(indices, table, out):
    i, j = accel.global_id()
    out[i, j] = table[i, indices[i, j]]


@pytest.mark.parametrize("index", [3, -1, 2**32])
def test_an_index_out_of_range_names_kernel_line_thread_and_index(index):
    indices = on_numpy([[0, 1], [index, 2]], np.int64)
    with pytest.raises(accel.KernelFault, match="out of range for 'table'") as caught:
        gather.over((2, 2))(indices, on_numpy(np.zeros((2, 3))), on_numpy(np.zeros((2, 2))))
    fault = caught.value
    assert (fault.kernel, fault.line) == ("gather", line_of(gather, "out[i, j]"))
    assert (fault.thread, fault.index) == ((1, 0), (1, index))


@pytest.mark.parametrize(("index", "dtype"), [(2**63, np.uint64), (2**64 - 1, np.uint64), (-1, np.int64)])
def test_an_unsigned_index_is_never_shown_as_negative(backend, index, dtype):
    indices, table, out = (accel.asarray(np.full((1, 1), *each)) for each in ((index, dtype), (0, int), (0, int)))

    def run():
        gather.over((1, 1))(indices, table, out)
        out.to_numpy()

    with pytest.raises(accel.KernelFault) as caught:
        run()
    assert caught.value.index == (0, index)
    assert ("negative" in str(caught.value)) == (index < 0)


@accel.kernel
def faulty(case: accel.Const[str], x, out):
    i = accel.global_id(0)
    n = x[i]
    if case == "divide":
        out[i] = 1 // (n - 40)
    elif case == "unused remainder":
        _ = 1 % (n - 40)
    elif case == "shift":
        out[i] = accel.int32(1) << n
    elif case == "negative shift":
        out[i] = n >> 2 - n
    elif case == "cast":
        out[i] = int(n * 1e8)
    elif case == "nan":
        out[i] = math.floor(math.sqrt(2 - n))
    elif case == "unsigned cast":
        out[i] = accel.uint32(2.0 - n)
    elif case == "store":
        out[n] = 1
    elif case == "atomic":
        accel.atomic_add(out, n, 1)
    elif case == "private":
        accel.private(4, accel.int32)[n] = 1
    elif case == "tuple":
        out[i] = (5, 6, 7)[n]
    elif case == "step":
        for k in range(0, 3, n - 40):
            out[i] = k
    elif case == "bound":
        for k in range(1 - i, accel.uint64(n)):
            out[i] = k
    elif case == "power":
        out[i] = 2 ** (2 - n)
    elif case == "misaligned":
        out[i] = accel.load(x, n // 40, 2)[0]
    elif case == "constant" and n == 40:
        out[i] = 1 // 0


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        ("divide", "division by zero"),
        ("unused remainder", "division by zero"),
        ("constant", "division by zero"),
        ("shift", "shift by 40"),
        ("negative shift", "shift by -38"),
        ("cast", "does not fit int32"),
        ("nan", "nan does not fit"),
        ("unsigned cast", "does not fit uint32"),
        ("store", r"\[40\] is out of range"),
        ("atomic", r"\[40\] is out of range"),
        ("private", r"\[40\] is out of range"),
        ("tuple", "40 is out of range"),
        ("step", "step of a range is zero"),
        ("bound", "negative bound -1"),
        ("power", "power -38"),
        ("misaligned", "not a multiple of 2"),
    ],
)
def test_a_fault_is_reported_only_for_the_thread_that_reaches_it(case, problem):
    x, out = on_numpy([0, 1, 40, 2]), on_numpy([0] * 4)
    faulty.over(2)(case, x, out)
    with pytest.raises(accel.KernelFault, match=problem) as caught:
        faulty.over(4)(case, x, out)
    assert caught.value.thread == (2,)


@accel.kernel
def careless(a, b, real, out):
    i = accel.global_id(0)
    unsigned = accel.uint32(a[i]) // accel.uint32(b[i]), accel.uint64(a[i]) % accel.uint64(b[i])
    out[i] = a[i] // b[i], a[i] % b[i], accel.int64(a[i]) // b[i], *unsigned, a[i] << b[i], a[i] >> b[i], int(real[i])


def test_arithmetic_faults_crash_nothing(backend):
    a, b = (accel.asarray(np.array(values, np.int32)) for values in ([7, 7, -(2**31), 7], [2, 0, -1, 99]))
    real = accel.asarray(np.array([2.5, math.nan, 1e30, -math.inf], np.float32))
    out = accel.asarray(np.zeros((4, 8), np.int64))
    with pytest.raises(accel.KernelFault):
        careless.over(4)(a, b, real, out)
        backend.synchronize()
    careless.over(1)(a, b, real, out)
    assert out.to_numpy()[0].tolist() == [3, 1, 3, 3, 1, 28, 1, 2]
