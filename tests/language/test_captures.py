"""Globals and closure values are constants, but a launch always sees their present values."""

import dataclasses
import functools
import math
import sys
import types
from typing import NamedTuple

import numpy as np
import pytest

import accel

FACTOR = 2
SETTINGS = types.SimpleNamespace(offset=0)


@accel.function
def scaled(x):
    return x * FACTOR


@accel.function
def negated(x):
    return -x


@accel.kernel
def uses_globals(x):
    x[1] = scaled(x[0]) + SETTINGS.offset


def test_rebinding_a_global_an_attribute_or_a_helper_reaches_the_next_launch(backend, monkeypatch):
    def result():
        x = accel.asarray(np.array([5, 0], np.int32))
        uses_globals.over(1)(x)
        return x.to_numpy()[1]

    assert result() == 10
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert result() == 15
    monkeypatch.setattr(SETTINGS, "offset", 100)
    assert result() == 115
    monkeypatch.setitem(globals(), "scaled", negated)
    assert result() == 95
    monkeypatch.undo()
    assert result() == 10


def test_rebinding_a_closure_value_reaches_the_next_launch_even_if_it_is_equal(backend):
    value = 0.0

    @accel.kernel
    def reciprocal(x):
        x[1] = x[0] / value

    x = accel.asarray(np.ones(2, np.float32))
    reciprocal.over(1)(x)
    assert x.to_numpy()[1] == np.inf
    value = -0.0
    reciprocal.over(1)(x)
    assert x.to_numpy()[1] == -np.inf


class Rod(NamedTuple):
    length: int

    @property
    def scaled(self):
        return int(np.prod([self.length, FACTOR]))

    @property
    def through_another(self):
        return self.scaled + SETTINGS.offset

    @property
    def root(self):
        return max(math.isqrt(self.length), 1)

    @accel.function
    def step(self):
        return self.length + 1


@dataclasses.dataclass(frozen=True)
class Lazy:
    length: int = dataclasses.field(default_factory=lambda: FACTOR)

    @functools.cached_property
    def scaled(self):
        return self.length * FACTOR


ROD = Rod(9)


def results(kernel, *args, count=1):
    out = accel.asarray(np.zeros(count, np.int32))
    kernel.over(1)(*args, out)
    return out.to_numpy().tolist()


def test_a_constant_records_property_follows_what_it_reads(backend, monkeypatch):
    @accel.kernel
    def read(rod: accel.Const, out):
        out[0], out[1], out[2] = ROD.scaled, rod.through_another, Rod(4).scaled

    assert results(read, Rod(5), count=3) == [18, 10, 8]
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert results(read, Rod(5), count=3) == [27, 15, 12]
    monkeypatch.setattr(SETTINGS, "offset", 100)
    assert results(read, Rod(5), count=3) == [27, 115, 12]


def test_a_property_of_the_fields_alone_is_not_run_by_a_warm_launch(backend):
    @accel.kernel
    def read(out):
        out[0] = ROD.root + ROD.scaled

    assert results(read) == [21]
    out, called = accel.asarray(np.zeros(1, np.int32)), set()
    sys.setprofile(lambda frame, event, arg: called.add(frame.f_code))
    try:
        read.over(1)(out)
    finally:
        sys.setprofile(None)
    assert Rod.scaled.fget.__code__ in called
    assert Rod.root.fget.__code__ not in called


def test_a_cached_property_is_that_of_the_record_at_hand(backend, monkeypatch):
    @accel.kernel
    def read(lazy: accel.Const, out):
        out[0], out[1] = lazy.scaled, Lazy(7).scaled

    old = Lazy(5)
    assert results(read, old, count=2) == [10, 14]
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert results(read, old, count=2) == [10, 21]
    assert results(read, Lazy(5), count=2) == [15, 21]


def test_a_default_factory_follows_what_it_reads(backend, monkeypatch):
    @accel.kernel
    def read(out):
        out[0] = Lazy().length

    assert results(read) == [2]
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert results(read) == [3]


def test_replacing_a_method_or_a_property_reaches_the_next_launch(backend, monkeypatch):
    @accel.function
    def two_steps(self):
        return self.length + 2

    @accel.kernel
    def read(rod, out):
        out[0], out[1] = rod.step(), ROD.root

    assert results(read, Rod(5), count=2) == [6, 3]
    monkeypatch.setattr(Rod, "step", two_steps)
    assert results(read, Rod(5), count=2) == [7, 3]
    monkeypatch.setattr(Rod, "root", property(lambda self: -self.length))
    assert results(read, Rod(5), count=2) == [7, -9]


def test_equal_constants_may_differ_in_an_attribute(backend):
    @dataclasses.dataclass(unsafe_hash=True)
    class Option:
        name: str
        level: int = dataclasses.field(compare=False)

    @accel.kernel
    def read(option: accel.Const, out):
        out[0] = option.level

    assert [results(read, Option("a", level)) for level in (1, 2, 1)] == [[1], [2], [1]]


def through_its_base(values):
    table = values[:]
    table.flags.writeable = False
    return table, values.__setitem__


def through_an_older_view(values):
    view = values[:]
    values.flags.writeable = False
    return values, view.__setitem__


def by_resetting_its_flag(values):
    def write(index, value):
        values.flags.writeable = True
        values[index] = value
        values.flags.writeable = False

    values.flags.writeable = False
    return values, write


@pytest.mark.parametrize("make", [through_its_base, through_an_older_view, by_resetting_its_flag])
def test_a_write_to_a_read_only_table_reaches_the_next_launch(backend, make):
    (table, write), (passed, write_passed), (held, write_held) = (
        make(values) for values in (np.int32([0, 1, 2, 3]), np.int32(range(8))[::2], np.int32([4, 5, 6]))
    )
    large, write_large = make(np.arange(100_000, dtype=np.int32))
    record = (1, held)

    @accel.kernel
    def read(given: accel.Const, out):
        i = accel.global_id(0)
        out[0], out[1], out[2], out[3] = table[i + 1], given[1], sum(record[1]), large[1] + large[2:6][i]

    for change in (None, write, write_passed, write_held, write_large):
        if change:
            change(slice(1, 3), 50)
        assert results(read, passed, count=4) == [table[1], passed[1], held.sum(), large[1] + large[2]]
