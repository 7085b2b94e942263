"""Each helper here runs both as plain Python and in a kernel whose threads take different paths through it."""

import itertools

import numpy as np
import pytest

import accel


@accel.kernel
def tabulate(function: accel.Const[object], inputs, out):
    i = accel.global_id(0)
    out[i] = function(inputs[i, 0], inputs[i, 1], inputs[i, 2])


def assert_as_python(function, triples, dtype=np.int32):
    expected = np.array([function(*triple) for triple in triples], dtype)
    out = accel.asarray(np.zeros_like(expected))
    tabulate.over(len(triples))(function, accel.asarray(np.array(triples, dtype)), out)
    np.testing.assert_array_equal(out.to_numpy(), expected)


@accel.function
def nested_loops(a, b, c):
    total = trips = 0
    for i in range(a):
        if i == b:
            continue
        j = 0
        while j < i:
            j += 1
            if (i + j) % 3 == 0:
                continue
            if j > c:
                break
            total += i * j
        if total > 60:
            break
        trips += 1
    return total, trips


@accel.function
def else_clauses(a, b, c):
    trace = 0
    for i in range(a):
        for j in range(b):
            if i * j == c + 1:
                break
        else:
            trace += 100
            if i == c:
                break
            continue
        trace += 1
    else:
        trace += 10000
    while a > 0:
        a -= 2
        if a == b:
            break
    else:
        a = -9
    return trace, a


@accel.function
def first_factors(n, limit):
    for p in range(2, limit):
        q = p
        while True:
            if p * q == n:
                return p, q
            if p * q > n:
                break
            q += 1
    return 0, -1


@accel.function
def first_divisor(n, limit):
    for p in range(2, limit):
        if n % p == 0:
            break
    else:
        return 0
    return p


@accel.function
def early_returns(a, b, c):
    total = first_divisor(a + b, c + 1)
    for k in range(a):
        p, q = first_factors(k + 3 * b, c + 2)
        if q == 5:
            return -total, k
        total += 10 * p + q
    while first_factors(b + 8, 5)[0]:
        b += 1
    return total, b


@accel.function
def loop_variables(a, b, c):
    i, total, stop = -1, 0, a
    for i in range(stop):
        stop += 1
        total += i
        i += b
    x, y, z = a, b, c
    for _ in range(c):
        x, y, z = y, z, x + y
    previous = current = 0
    for k in range(4):
        previous = current
        if k < b:
            current = k + 1
    steps = 0
    while (a := a // 2) > 0:
        steps += 1
    return i, total, x, y, z, previous, current, steps, a


@accel.function
def uniform_until_threads_part(a, b, c):
    count = last = 0
    for k in range(6):
        if k == a:
            break
        count += 1
        if k == b:
            continue
        last = k
    inner = 0
    if c > 1:
        for k in range(3):
            step = 1
            for _ in range(k):
                step *= 2
            inner += step
    sign = 1 if a > b else -1 if a < b else 0
    return count, last, inner, sign, a and b, a or b or c


@pytest.mark.parametrize(
    "function", [nested_loops, else_clauses, early_returns, loop_variables, uniform_until_threads_part], ids=repr
)
def test_divergent_control_flow(backend, function):
    assert_as_python(function, list(itertools.product(range(9), range(6), range(5))))


@accel.function
def summary(span):
    count = first = last = 0
    for value in span:
        if count == 0:
            first = value
        last = value
        count += 1
        if count == 20:
            break
    return count, first, last


@accel.function
def ranges(start, stop, step):
    stepped = *summary(range(start, stop, step)), *summary(range(start, stop, 3)), *summary(range(start, stop, -1))
    backwards = *summary(reversed(range(start, stop))), *summary(reversed(range(1, 12, 4)))
    return *summary(range(start, stop)), *stepped, *backwards, *summary(range(start, stop, -4))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
def test_ranges_with_every_step_up_to_the_integer_limits(backend, dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    bounds = [n for n in (low, low + 1, low + 5, -3, 0, 1, 10, high - 5, high - 1, high) if n >= low]
    steps = [n for n in (low, -7, -1, 1, 2, high // 2, high) if n >= low and n]
    assert_as_python(ranges, list(itertools.product(bounds, bounds, steps)), dtype)


@accel.kernel
def around(radius: int, ends, out):
    i = accel.global_id(0)
    out[i] = *summary(range(i - radius, ends[i])), *summary(range(ends[i], i - radius))


def test_a_negative_bound_does_not_wrap_beside_an_unsigned_one(backend):
    out = accel.asarray(np.zeros((8, 6), np.int64))
    around.over(8)(3, accel.asarray(np.full(8, 2, np.uint32)), out)
    assert out.to_numpy().tolist() == [[*summary(range(i - 3, 2)), *summary(range(2, i - 3))] for i in range(8)]


@accel.kernel
def unrolled(x, out):
    i = accel.global_id(0)
    total = 0
    for k in accel.unroll(range(6)):
        if k == 1 or x[i] % 3 == k:
            continue
        if x[i] < 2 * k:
            break
        total += (1, 10, 100, 1000, 10000, 100000)[k]
    else:
        total = -total
    hinted = 0
    for n in accel.unroll(range(1, x[i], 2), by=3):
        hinted += n
    out[i] = total, hinted, k


def test_unrolled_loops_break_and_continue(backend):
    def expected(x):
        last = min(x // 2 + 1, 6)
        last += last == 1
        last += last == x % 3
        total = sum(10**k for k in range(last) if k not in (1, x % 3))
        return [-total if last == 6 else total, sum(range(1, x, 2)), min(last, 5)]

    out = accel.asarray(np.zeros((14, 3), np.int32))
    unrolled.over(14)(accel.asarray(np.arange(14, dtype=np.int32)), out)
    assert out.to_numpy().tolist() == [expected(x) for x in range(14)]


@accel.function
def scaled(x, factor=2, *rest, offset=0):
    return x * factor + offset + sum(rest)


@accel.function
def power(x, n: accel.Const[int]):
    return 1 if n == 0 else x * power(x, n - 1)


@accel.kernel
def by_rank(x, out, dtype: accel.Const[type], scale: accel.Const[object] = None):
    i = accel.global_id(0)
    value = x[i] if x.ndim == 1 else x[i, 1]
    if value < 0:
        return
    if scale is not None:
        value = scale(value) + scale(value, 3, 4, 5, offset=i) + power(value, 3)
    out[i] = dtype(value)


def test_constant_branches_are_dropped_before_they_are_typed(backend):
    out = accel.asarray(np.full(3, 7, np.int32))
    by_rank.over(3)(accel.asarray(np.array([1, -1, 300], np.int32)), out, accel.uint8)
    assert out.to_numpy().tolist() == [1, 7, 44]
    by_rank.over(3)(accel.asarray(np.array([[0, -1], [0, 2], [0, 10]], np.int32)), out, accel.int32, scaled)
    assert out.to_numpy().tolist() == [1, 28, 1061]


@accel.kernel
def stride_over(x, sums, visits, start: int, stop: int, step: int):
    thread, total = accel.global_id(0), 0
    for i in range(start + thread, stop, step):
        total += x[i]
    for i in range(start + thread, stop, step):
        accel.atomic_add(visits, i, x[i])
    sums[thread] = total


def test_loops_that_stride_over_the_grid(backend):
    x = np.arange(1, 1001, dtype=np.int32)
    for start, stop, step in [(0, 1000, 100), (7, 50, 100), (900, -1, -100), (0, 1000, 2**31 - 1), (5, 990, 3)]:
        sums, visits = accel.asarray(np.zeros(100, np.int32)), accel.asarray(np.zeros_like(x))
        stride_over.over(100)(accel.asarray(x), sums, visits, start, stop, step)
        spans = [list(range(start + thread, stop, step)) for thread in range(100)]
        assert sums.to_numpy().tolist() == [x[span].sum() for span in spans]
        assert (visits.to_numpy() == x * np.bincount([i for span in spans for i in span], minlength=1000)).all()
