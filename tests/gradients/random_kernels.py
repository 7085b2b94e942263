"""Random kernels: forward mode against dual numbers in plain Python, and reverse mode against forward mode.

python -m tests.gradients.random_kernels --kernels 2000 --seed 1 --backend numpy
"""

import argparse
import collections
import random

import numpy as np

import accel
from tests.differential.oracle import load

from . import duals

_HEAD = """
@accel.function
def first_above(x, row, limit):
    for k in range(x.shape[1]):
        if x[row, k] > limit:
            return x[row, k] * limit
    return -limit

@accel.kernel
def kernel(x, line, own, sums, scale):
    i = accel.global_id(0)
    a, b, c = x[i, 0], line[i + 1] * scale, own[i, 1]
"""


class _Writer:
    """Threads read `x` and `line` anywhere, read and write their row of `own`, and add to `sums`."""

    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.cooperates, self.has_private = draw.random() < 0.2, draw.random() < 0.25
        # Such a kernel can have its adjoints gathered.
        self.is_regular = not (self.cooperates or self.has_private) and draw.random() < 0.5
        self.left, self.names = draw.randint(2, 7), 0

    def index(self, counters, length):
        forms = [str(self.draw.randrange(length)), *(f"{k} % {length}" for k in counters)]
        forms += [] if self.is_regular else [f"i % {length}", f"int(abs(math.sin({self.name()})) * 7.3) % {length}"]
        return self.draw.choice(forms)

    def name(self):
        return self.draw.choice("abc")

    def leaf(self, counters):
        forms = [
            self.name(),
            self.name(),
            "scale",
            f"line[i + {self.draw.randrange(3)}]",
            f"x[i, {self.index(counters, 3)}]",
        ]
        forms += [f"x[{k}, {self.draw.randrange(3)}]" for k in counters] + [f"line[{self.index(counters, 4)}]"]
        forms += [f"own[i, {self.index(counters, 3)}]"] * (not self.is_regular)
        return self.draw.choice(forms + [f"private[{self.index(counters, 3)}]"] * 2 * self.has_private)

    def value(self, counters, depth=2):
        if not depth or self.draw.random() < 0.2:
            return self.leaf(counters)
        forms = ["({} + {})", "({} - 0.7 * {})", "({} * {})", "math.sin({})", "({} / (1.3 + abs({})))"]
        forms += ["max({}, 0.1 + {})", "({} if {condition} else {})", "(math.sqrt({name}) if {name} > 0.2 else {})"]
        form = self.draw.choice(forms + ["first_above(x, i, {})"] * (self.draw.random() < 0.3))
        operands = [self.value(counters, depth - 1) for _ in range(2)]
        return form.format(*operands, condition=self.condition(counters), name=self.name())

    def condition(self, counters):
        return self.draw.choice([f"{self.leaf(counters)} > 0.123", f"{self.name()} < -0.321", "i % 3 == 1"])

    def collective(self, counters):
        name, other, wait = self.name(), self.name(), "accel.barrier()"
        return self.draw.choice(
            [
                [f"{name} = math.sin(accel.subgroup_sum({other}))"],
                [f"lane = i * {self.draw.randrange(4)} + 5", f"{name} += accel.shuffle({other}, lane)"],
                [f"tile[i % 32] *= {self.value(counters)}", wait, f"{name} = tile[i * i % 32]", wait],
                [f"accel.atomic_add(tile, i % 5, {other})", wait, f"{name} = math.atan(tile[i % 7])", wait],
            ]
        )

    def loop(self, counters, is_uniform):
        self.names += 1
        k, stays_uniform = f"k{self.names}", is_uniform and self.draw.random() < 0.5
        spans = ["range(x.shape[1])", "range(3)", "reversed(range(1, x.shape[1]))", "range(x.shape[1], -1, -2)"]
        spans += [] if stays_uniform else ["range(i % 4)", None]
        body = self.block([*counters, k], stays_uniform)
        if not stays_uniform and self.draw.random() < 0.5:
            jump = self.draw.choice(["break", "continue", *["return"] * (not self.cooperates)])
            leave = [f"    if {self.condition([*counters, k])}:", f"        {jump}"]
            body = leave + body if self.draw.random() < 0.5 else body + leave
        otherwise = ["else:", *self.block(counters, False)] if self.draw.random() < 0.1 else []
        if span := self.draw.choice(spans):
            return [f"for {k} in {span}:", *body, *otherwise]
        return [f"{k} = 0", f"while {k} < 3 and {self.name()} < 0.876:", f"    {k} += 1", *body, *otherwise]

    def statement(self, counters, is_uniform):
        self.left -= 1
        choice, name, value = self.draw.random(), self.name(), self.value(counters)
        if is_uniform and self.draw.random() < 0.4:
            return self.collective(counters)
        if choice < 0.25 and len(counters) < 3 and self.left > 0:
            return self.loop(counters, is_uniform)
        if choice < 0.4 and self.left > 0:
            lines = [f"if {self.condition(counters)}:", *self.block(counters, False)]
            return lines + (["else:", *self.block(counters, False)] if choice < 0.32 else [])
        forms = [f"{name} = math.atan({value})", f"{name} += math.sin({value})", f"{name} *= math.sin({value})"]
        forms += [f"{name}, b = b, {name}", f"accel.atomic_add(sums, {self.index(counters, 4)}, {value})"]
        forms += [f"own[i, {self.index(counters, 3)}] {self.draw.choice(['', '+', '*'])}= math.sin({value})"]
        return [
            self.draw.choice(forms + [f"private[{self.index(counters, 3)}] = math.sin({value})"] * self.has_private)
        ]

    def block(self, counters, is_uniform):
        count = self.draw.randint(1, 2)
        return [f"    {line}" for _ in range(count) for line in self.statement(counters, is_uniform)]

    def source(self):
        lines = ["    private = accel.private(3, accel.float64)", "    private[0], private[1], private[2] = a, b, c"]
        lines *= self.has_private
        lines += [
            "    tile = accel.shared(32, accel.float64)",
            "    tile[i % 32] = a",
            "    accel.barrier()",
        ] * self.cooperates
        while self.left > 0:
            lines += self.block([], self.cooperates)
        return _HEAD + "\n".join([*lines, "    own[i, 0], own[i, 2] = a + b, c * a"]) + "\n"


def check(seed):
    """Raises an AssertionError that shows the kernel, or the GradientError that refuses it."""
    writer, draw = _Writer(seed), np.random.default_rng(seed)
    source, threads = writer.source(), 64 if writer.cooperates else 6
    kernel = load(f"import math\nimport accel\n{source}", f"<random gradient {seed}>")["kernel"]
    launch = kernel.over(threads, group=32 if writer.cooperates else None)
    shapes = (threads, 3), (threads + 2,), (threads, 3), (4,), ()
    values, tangents, cotangents = ([draw.standard_normal(shape) for shape in shapes] for _ in range(3))
    varied = [k for k in range(5) if draw.random() < 0.8] or [0]
    tangents = [tangent * (k in varied) for k, tangent in enumerate(tangents)]

    def on_device(data, positions):
        return [accel.asarray(data[k]) if shapes[k] else float(data[k]) for k in positions]

    def function(*given):
        arguments = [
            dict(zip(varied, given, strict=True)).get(*each) for each in enumerate(on_device(values, range(5)))
        ]
        launch(*arguments)
        return arguments[:4]

    expected = duals.run(source, threads, 32 if writer.cooperates else 1, values, tangents)
    found = accel.jvp(function, on_device(values, varied), on_device(tangents, varied))
    for what, ours, theirs in zip(("value", "tangent"), found, expected, strict=True):
        for array, wanted in zip(ours, theirs, strict=False):
            assert np.allclose(array.to_numpy(), wanted, 1e-7, 1e-9), f"a {what} is wrong in\n{source}"
    gradients = accel.vjp(function, *on_device(values, varied))[1](cotangents[:4])
    forward = [np.sum(x.to_numpy() * weights) for x, weights in zip(found[1], cotangents, strict=False)]
    reverse = [np.sum(np.asarray(x) * tangents[k]) for k, x in zip(varied, gradients, strict=True)]
    assert abs(sum(forward) - sum(reverse)) <= 1e-9 * (1 + np.abs(forward).sum()), f"the gradient is wrong in\n{source}"


if __name__ == "__main__":
    accel.add_backend_argument(parser := argparse.ArgumentParser(description=__doc__))
    parser.add_argument("--kernels", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checked", action="store_true", help="look for races too")
    options, counts = parser.parse_args(), collections.Counter()
    for number in range(options.kernels):
        try:
            with accel.checked(options.checked):
                check(seed := options.seed * 10**6 + number)
            counts["right"] += 1
        except (AssertionError, accel.AccelError) as error:
            counts["refused" if isinstance(error, accel.GradientError) else "wrong"] += 1
            print(f"seed {seed}: {type(error).__name__}: {error}")
        if number % 50 == 49 or number == options.kernels - 1:
            print(dict(counts), flush=True)
    raise SystemExit(bool(counts["wrong"]))
