"""The oracle for random kernels: their own text in plain Python, on dual numbers, with each thread a generator."""

import math
import re
import types
from functools import partial

import numpy as np


def _value(x):
    return x.value if isinstance(x, Dual) else x


def _change(x):
    return x.change if isinstance(x, Dual) else 0.0


class Dual:
    __slots__ = ("change", "value")

    def __init__(self, value, change):
        self.value, self.change = value, change

    def __add__(self, other):
        return Dual(self.value + _value(other), self.change + _change(other))

    def __mul__(self, other):
        return Dual(self.value * _value(other), self.change * _value(other) + self.value * _change(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __truediv__(self, other):
        return Dual(ratio := self.value / _value(other), (self.change - ratio * _change(other)) / _value(other))

    def __rtruediv__(self, other):
        return Dual(other, 0.0) / self

    def __abs__(self):
        return self * ((self.value > 0) - (self.value < 0))

    def __lt__(self, other):
        return self.value < _value(other)

    def __gt__(self, other):
        return self.value > _value(other)

    def __int__(self):
        return int(self.value)


def _lifted(function, slope, x):
    return Dual(function(_value(x)), slope(_value(x)) * _change(x))


_MATH = types.SimpleNamespace(
    sin=partial(_lifted, math.sin, math.cos),
    atan=partial(_lifted, math.atan, lambda x: 1 / (1 + x * x)),
    sqrt=partial(_lifted, math.sqrt, lambda x: 0.5 / math.sqrt(x)),
)
# A thread yields its operands, and is sent those of its whole group.
_COLLECTIVES = {
    r"accel\.barrier\(\)": "yield",
    r"accel\.subgroup_sum\((\w+)\)": r"sum((yield \1))",
    r"accel\.shuffle\((\w+), (\w+)\)": r"(yield \1)[\2 % 32]",
}


def _add(array, index, value):
    array[index] += value


def run(source, threads, group, values, tangents):
    """The arguments' values and tangents after the launch."""
    for pattern, replacement in _COLLECTIVES.items():
        source = re.sub(pattern, replacement, source)
    shared = {}
    plain = types.SimpleNamespace(kernel=lambda f: f, function=lambda f: f, atomic_add=_add, float64=float)
    plain.private = lambda count, dtype: [None] * count
    plain.shared = lambda count, dtype: shared.setdefault("tile", [None] * count)
    exec(source + "    yield\n", names := {"accel": plain, "math": _MATH})
    arguments = [np.frompyfunc(Dual, 2, 1)(*pair) for pair in zip(values, tangents, strict=True)]
    for first in range(0, threads, group):
        running, given = {k: names["kernel"](*arguments) for k in range(first, first + group)}, None
        while running:
            offered = []
            for thread, generator in [*running.items()]:
                plain.global_id = lambda axis, thread=thread: thread
                try:
                    offered.append(generator.send(given))
                except StopIteration:
                    del running[thread]
            given = offered
    return [[np.asarray(np.frompyfunc(part, 1, 1)(x), float) for x in arguments] for part in (_value, _change)]
