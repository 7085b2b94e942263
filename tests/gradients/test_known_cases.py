"""Small kernels whose gradients other frameworks have been reported to get wrong. The answers are worked by hand."""

import math

import numpy as np
import pytest

import accel
from accel import xp

pytestmark = pytest.mark.slow(on=("jax", "opencl"), but_every=12)
CASES = {}


def case(x, gradient, threads=1, group=None):
    """For a kernel of `x`, `o` and a count, which is the length of `x` unless the kernel has a default for it."""

    def register(python):
        kernel = accel.kernel(python)

        def loss(x):
            o = xp.zeros(len(x), dtype=x.dtype)
            kernel.over(threads, group=group)(x, o, *[len(x)] * (not python.__defaults__))
            return xp.sum(o)

        CASES[python.__name__] = loss, x, gradient
        return kernel

    return register


def program(x, gradient):
    return lambda loss: CASES.setdefault(loss.__name__, (loss, x, gradient))


@case([2, 2, 2], [4, 4, 4])
def product(x, o, n):
    p = 1.0
    for k in range(n):
        p *= x[k]
    o[0] = p


@case([1, 2], [-1 / 16, -1 / 16])
def reciprocal_of_a_sum(x, o, n):
    s = 1.0
    for k in range(n):
        s += x[k]
    o[0] = 1 / s


@case([1], [22])
def constant_from_a_loop(x, o, n=3):
    b, s = 2 * x[0], 5.0
    for _ in range(n):
        s += 2
    o[0] = s * b


@case([1, 3, 2], [0, 1, 0])
def running_maximum(x, o, n):
    best = -1e30
    for k in range(n):
        if x[k] <= best:
            continue
        best = x[k]
    o[0] = best


@case([1, -1, 2], [1, 0, 0])
def sum_with_a_break(x, o, n):
    s = 0.0
    for k in range(n):
        if x[k] < 0:
            break
        s += x[k]
    o[0] = s


@case([2], [32])
def squares_while_small(x, o, n):
    v = x[0]
    while v < 10:
        v = v * v
    o[0] = v


@case([2], [32])
def nested_loops(x, o, n=2):
    p = 1.0
    for _i in range(n):
        for _j in range(n):
            p = p * x[0]
    o[0] = p


@case([1], [3])
def item_of_a_vector(x, o, n):
    v = xp.zeros(2, dtype=x.dtype)
    for _ in range(3):
        v[0] = v[0] + x[0]
    o[0] = v[0]


@case([2, 3], [3, 2])
def update_of_the_output(x, o, n):
    o[0] = x[0]
    o[0] *= x[1]


@case([3], [6])
def square_in_place(x, o, n):
    x[0] = x[0] * x[0]
    o[0] = x[0]


@accel.kernel
def square(x, o):
    i = accel.global_id(0)
    o[i] = x[i] * x[i]


@accel.kernel
def set_to(value: float, x):
    x[accel.global_id(0)] = value


@program([3], [6])
def input_overwritten_later(x):
    square.over(1)(x, o := xp.empty_like(x))
    set_to.over(1)(5.0, x)
    return o


@program([2], [1024])
def buffer_reused(x):
    other = xp.empty_like(x)
    for _ in range(3):
        square.over(1)(x, other)
        x, other = other, x
    return x


@accel.kernel
def tickets(x, counter, t):
    t[accel.atomic_add(counter, 0, 1)] = x[accel.global_id(0)]


@program([1, 2, 3], [2, 4, 6])
def slots_from_a_counter(x):
    tickets.over(3)(x, xp.zeros(1, dtype=xp.int32), t := xp.zeros_like(x))
    return xp.sum(t * t)


@case([-1], [0])
def guarded_root(x, o, n):
    o[0] = math.sqrt(x[0]) if x[0] > 0 else 0


@case([2, 0, 0], [32, 0, 0])
def recurrence_in_memory(x, o, n):
    for k in range(n - 1):
        x[k + 1] = x[k] * x[k]
    o[0] = x[n - 1]


@case([1, 2], [0, 1])
def stored_twice(x, o, n):
    o[0] = x[0]
    o[0] = x[1]


@case([1], [4])
def name_rebound(x, o, n):
    v = x[0]
    v = v + 1
    o[0] = v * v


@case([1, 2, 3, 4, 5], [5] * 5, threads=5)
def every_thread_reads_all(x, o, n):
    for j in range(n):
        o[accel.global_id(0)] += x[j]


@case([0, 0, 0], [0, 0, 0])
def squared_norm_of_zero(x, o, n):
    o[0] = accel.vec(x[0], x[1], x[2]).norm() ** 2


@case([1, 2, 3, 4], [1] * 4, threads=4, group=4)
def reversed_through_shared_memory(x, o, n):
    i, tile = accel.local_id(0), accel.shared(4, x.dtype)
    tile[i] = x[i]
    accel.barrier()
    o[i] = tile[3 - i]


@case([0, 3], [0, 0])
def guarded_division(x, o, n):
    if x[0] > 0:
        o[0] = x[1] / x[0]


@pytest.mark.parametrize("name", CASES)
def test_both_modes_give_the_gradient_worked_by_hand(backend, name):
    loss, x, expected = CASES[name]
    with accel.checked(backend.name == "numpy"):
        np.testing.assert_array_equal(accel.grad(loss)(xp.asarray(x, dtype=xp.float32)).to_numpy(), expected)
        way = np.arange(1, len(x) + 1, dtype=np.float32)
        _, tangent = accel.jvp(loss, [xp.asarray(x, dtype=xp.float32)], [way])
    assert float(tangent) == way @ expected


@case([2, 2], None, threads=2)
def tied_maximum(x, o, n):
    accel.atomic_max(o, 0, x[accel.global_id(0)])


@case([2], None)
def exchange(x, o, n):
    accel.atomic_exchange(o, 0, x[0])


TIED, EXCHANGE = CASES.pop("tied_maximum")[0], CASES.pop("exchange")[0]


def test_a_tied_atomic_maximum_has_a_gradient_that_sums_to_one(backend):
    assert sorted(accel.grad(TIED)(xp.asarray([2, 2], dtype=xp.float32)).to_numpy()) == [0, 1]
    assert float(accel.jvp(TIED, [xp.asarray([2, 2], dtype=xp.float32)], [[1.0, 1.0]])[1]) == 1


def test_an_atomic_exchange_is_refused_with_its_line(backend):
    with pytest.raises(accel.GradientError, match=r"atomic_exchange\(o, 0, x\[0\]\)\n.*stop_gradient.*custom_vjp"):
        accel.grad(EXCHANGE)(xp.ones(1, dtype=xp.float32))
