"""Helpers that yield, `itertools.product` and `np.ndindex`. Python runs the same functions as the oracle."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest

import accel
from accel import xp

DATA = [3, 0, 7, 2, 9, 4, 1, 8, 5, 6]


@accel.function
def odd_ones(x, n):
    for k in range(n):
        if x[k] % 2:
            yield x[k]


@accel.function
def at_several_places(x, n):
    yield -1
    k = 0
    while k < n:
        if x[k] > 6:
            yield k
            yield x[k]
        elif x[k] == 4:
            return k
        k += 1
    yield 100


@accel.function
def fibonacci():
    a, b = 0, 1
    while True:
        yield a
        a, b = b, a + b


@accel.function
def halving(n):
    """Its own variable, and so the loop's, turns from an integer into a float."""
    value = n
    for _ in range(3):
        yield value
        value = value / 2


@accel.function
def chained(x, n):
    yield from range(n)
    yield from (20, 30)
    yield from odd_ones(x, n)


@accel.function
def doubled(items):
    for item in items:
        yield 2 * item


@accel.function
def pairs(x, n):
    for a in odd_ones(x, n):
        for b in odd_ones(x, n):
            if b > a:
                break
            yield a, b


class Window(NamedTuple):
    first: int
    width: int

    @accel.function
    def __iter__(self):
        yield from range(self[0], self[0] + self[1])

    @accel.function
    def near(self, x):
        for k in self:
            if 0 <= k < len(x):
                yield x[k]


@accel.function
def summed(x, n):
    total = 0
    for value in at_several_places(x, n):
        total = total * 3 + value
    return total


@accel.function
def jumping(x, n):
    total = 0
    for value in chained(x, n):
        if value % 3 == 0:
            continue
        total = total * 5 + value
        if total > 3000:
            break
        total += 1
    return total


@accel.function
def with_else(x, n):
    found = -1
    for value in odd_ones(x, n):
        if value > 8:
            found = value
            break
    else:
        found -= n
    return found


@accel.function
def returning(x, n):
    for a, b in pairs(x, n):
        if a + b == 16:
            return 10 * a + b
    return -n


@accel.function
def endless(x, n):
    last = 0
    for last in fibonacci():
        if last > 10 * n:
            break
    return last


@accel.function
def promoted(x, n):
    total = 0
    for value in halving(n):
        total += value
    return int(8 * total)


@accel.function
def stacked(x, n):
    total = 0
    for k, value in enumerate(doubled(odd_ones(x, n)), 1):
        total += k * value
    for k, value in enumerate(range(n, 0, -2)):
        total += k * value
    return total


@accel.function
def methods(x, n):
    total = 0
    for value in Window(n - 2, 5).near(x):
        total = total * 10 + value
    return total


@accel.function
def inside_loops(x, n):
    total = 0
    for outer in range(3):
        for step in (1, 2):
            items = odd_ones(x, n - outer)
            for value in items:
                if value == 7:
                    break
                total += step * value
            else:
                continue
            total *= 2
            break
    return total


@accel.function
def products(x, n):
    total = sum(a * b for a, b in itertools.product(range(1, 3), (n, 5)))
    for a, b, c in itertools.product(range(n), (2, x[1]), range(n, 3, -3)):
        if a == b:
            continue
        total = (total * 3 + a + b * c) % 1000003
        if a == 6 and c < 8:
            break
    for a, b in itertools.product(range(20), repeat=2):
        total += a * b == n
    return total


@accel.function
def indices(x, n):
    total = 0
    for i, j in np.ndindex(n, 3):
        total = (total * 7 + i - j) % 1000003
    for index in np.ndindex((2, 3)):
        total += (1, n, 5)[index[1]] * index[0]
    return total


@accel.kernel
def tabulate(function: accel.Const[object], x, out):
    n = accel.global_id(0)
    out[n] = function(x, n)


@pytest.mark.parametrize(
    "function",
    [summed, jumping, with_else, returning, endless, promoted, stacked, methods, inside_loops, products, indices],
    ids=lambda function: function.__name__,
)
def test_a_loop_gives_pythons_values(backend, function):
    tabulate.over(11)(function, xp.asarray(DATA), out := xp.zeros(11, dtype=xp.int64))
    assert out.to_numpy().tolist() == [function(DATA, n) for n in range(11)]


def test_a_generator_sees_what_its_loop_stores(backend):
    @accel.function
    def spread(x):
        for value in odd_ones(x, 10):
            x[(value + 1) % 10] += 1

    @accel.kernel
    def run(x):
        spread(x)

    run.over(1)(x := xp.asarray(DATA))
    spread(expected := list(DATA))
    assert x.to_numpy().tolist() == expected != DATA


@pytest.mark.parametrize("checked", [False, True])
def test_a_generator_may_hold_barriers(backend, checked):
    @accel.function
    def tiles(x, tile):
        for start in range(0, len(x), 32):
            tile[accel.local_id(0)] = x[start + accel.local_id(0)]
            accel.barrier()
            yield from tile
            accel.barrier()

    @accel.kernel
    def ranks(x, out):
        i, below = accel.global_id(0), 0
        for other in tiles(x, accel.shared(32, x.dtype)):
            below += other < x[i]
        out[i] = below

    data = np.random.default_rng(0).permutation(64)
    with accel.checked(checked):
        ranks.over(64, group=32)(xp.asarray(7 * data), out := xp.zeros(64, dtype=xp.int64))
    assert out.to_numpy().tolist() == data.tolist()


def test_a_fault_in_a_generator_names_its_line(backend):
    with pytest.raises(accel.KernelFault, match=r"(?s)if x\[k\] % 2:.*index \[10\] is out of range"):
        tabulate.over(12)(with_else, xp.zeros(10, dtype=xp.int64), xp.zeros(12, dtype=xp.int64))
        backend.synchronize()


def test_a_negative_extent_is_a_fault(backend):
    @accel.function
    def shrinking(x, n):
        return indices(x, 3 - n)

    with pytest.raises(accel.KernelFault, match="negative extent -1"):
        tabulate.over(5)(shrinking, xp.asarray(DATA), xp.zeros(5, dtype=xp.int64))
        backend.synchronize()


def test_a_generator_costs_nothing(quick_backend):
    @accel.function
    def by_generator(x, n):
        total = 0
        for value in odd_ones(x, len(x)):
            total ^= value
        return total

    code = tabulate.over(4).code(by_generator, xp.asarray(DATA), xp.zeros(4, dtype=xp.int64), language="cuda")
    body = code.partition("_kernel(")[2]
    assert body.count("for (") == 1 and "faults" not in body and "goto" not in body


@accel.function
def twice(x, n):
    items = odd_ones(x, n)
    for _ in range(2):
        for value in items:
            n += value
    return n


@accel.function
def again(x, n):
    items = odd_ones(x, n)
    for value in items:
        n += value
    for value in doubled(items):
        n += value
    return n


@accel.function
def deeper(n):
    yield n
    yield from deeper(n + 1)


@accel.function
def recursive(x, n):
    for value in deeper(n):
        n += value
    return n


@accel.function
def handing_back(x, n):
    return odd_ones(x, n)


@accel.function
def handed_back(x, n):
    for value in handing_back(x, n):
        n += value
    return n


@accel.function
def as_a_tuple(x, n):
    return sum(odd_ones(x, n))


@accel.function
def listening(n):
    n += yield n


@accel.function
def sent(x, n):
    for value in listening(n):
        return value


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (twice, "may have been used up"),
        (again, "may have been used up"),
        (handed_back, "hand them on with `yield from`"),
        (recursive, "calls itself"),
        (as_a_tuple, "Take its values in a for loop"),
        (sent, "in a statement of its own"),
    ],
)
def test_refusals(quick_backend, function, words):
    with pytest.raises(accel.CompileError, match=words):
        tabulate.over(1)(function, xp.asarray(DATA), xp.zeros(1, dtype=xp.int64))
