"""What does not mean what Python means does not compile, and the error says where and why."""

import dataclasses
import runpy

import numpy as np
import pytest

import accel

MODULE = """\
import math
import numpy as np
import accel

LIST = [1, 2]
WRITABLE = np.arange(3)
NESTED = (1, [2])

def plain(x):
    return x

@accel.function
def forever(x):
    return forever(x)

@accel.function
def sometimes(x):
    if x > 0:
        return 1

@accel.kernel
def subject(n: int, signed, unsigned, real):
    {}
"""

CASES = [
    ("if n: a = 1\nsigned[0] = a", "'a' may not be set"),
    ("for k in range(n): a = k\nsigned[0] = a", "'a' may not be set"),
    ("for k in range(n): pass\nsigned[0] = k", "'k' may not be set"),
    ("while n: a = n; n -= 1\nsigned[0] = a", "'a' may not be set"),
    ("b = n and (a := 1)\nsigned[0] = a", "'a' may not be set"),
    ("a += 1", "'a' may not be set"),
    ("signed[0] = missing", "'missing' is not defined"),
    ("signed[0] = LIST[0]", "holds a list"),
    ("signed[0] = NESTED[0]", "holds a list"),
    ("signed[0] = WRITABLE[n]", "writable array"),
    ("signed[0] + unsigned[0]", r"accel\.uint32\("),
    ("accel.int64(n) * accel.uint64(n)", r"accel\.uint64\("),
    ("a = signed[0]\nif n: a = unsigned[0]\nb = a", "'a' has a type that depends on the path"),
    ("signed[0] + 2**31", "does not fit int32"),
    ("signed[0] = real[0]", r"accel\.int32\("),
    ("signed[0] /= 2", "fraction would be lost"),
    ("signed[real[0]] = 1", "index must be an integer"),
    ("signed[0, 0] = 1", "2 indices"),
    ("signed[0] = real[0] << 1", "need integers"),
    ("a = signed[n:]", "constant length"),
    ("a = signed if n else unsigned", "depends on the path"),
    ("a = 1\na = (1, 2)", "keeps one kind"),
    ("a, b = 1, 2, 3", "into 2 names"),
    ("a = [1, 2]", "no lists"),
    ("a = lambda: 1", "cannot define a function"),
    ("raise ValueError", "no exceptions"),
    ("return 1", "returns nothing"),
    ("plain(n)", r"@accel\.function"),
    ("np.gcd(n, n)", r"math\.gcd"),
    ("accel.shared(n, accel.int32)", "constant integer"),
    ("for k in accel.unroll(range(n)): pass", "constant bounds"),
    ("for k in range(real[0]): pass", "takes integers"),
    ("for k in range(0, n, 0): pass", "cannot be zero"),
    ("accel.global_id(1)", "no axis 1"),
    ("accel.atomic_or(real, 0, 1)", "integers"),
    ("accel.atomic_add(accel.private(1, accel.int32), 0, 1)", "is private"),
    ("accel.bitcast(real[0], accel.int64)", "one size"),
    ("accel.gate(256, n, n, n)", "8 bits"),
    ("accel.vec(1, 2) + accel.vec(1, 2, 3)", "different lengths"),
    ("accel.vec(1, 2)[0] = 3", "a local name of its own"),
    ("a = 1, 2\na[0] = 3", "cannot be changed"),
    ("(1, 2)[2]", "out of range"),
    ("np.iinfo(real.dtype)", "float32"),
    ("math.isqrt(n, n)", "isqrt"),
    ("math.factorial(n, n)", "factorial"),
    ("math.ldexp(real[0])", "ldexp"),
    ("math.ldexp(real[0], real[0])", "integer"),
    ("round(1.5, 0.5)", "integer"),
]


def launch(tmp_path, body):
    path = tmp_path / "subject.py"
    path.write_text(MODULE.format(body.replace("\n", "\n    ")))
    arrays = (accel.asarray(np.ones(2, dtype), backend="numpy") for dtype in (np.int32, np.uint32, np.float32))
    runpy.run_path(str(path))["subject"].over(1)(1, *arrays)


@pytest.mark.parametrize(("body", "advice"), CASES)
def test_a_refusal_points_at_the_line_and_says_why(tmp_path, body, advice):
    with pytest.raises(accel.CompileError) as caught:
        launch(tmp_path, body)
    error = caught.value
    assert error.file == str(tmp_path / "subject.py")
    assert (error.line, error.text) == (MODULE.count("\n") + body.count("\n"), body.splitlines()[-1])
    assert caught.match(rf"\n[^\n]*{advice}[^\n]*$")


@pytest.mark.parametrize(
    ("body", "advice"), [("forever(n)", "no recursion"), ("a = sometimes(n)", "depends on the path")]
)
def test_a_refusal_in_a_helper_shows_the_call(tmp_path, body, advice):
    with pytest.raises(accel.CompileError, match=advice) as caught:
        launch(tmp_path, body)
    assert body in str(caught.value)


def test_an_intrinsic_outside_a_kernel_says_so():
    with pytest.raises(accel.AccelError, match="only inside a kernel"):
        accel.global_id(0)


def test_a_dataclass_that_can_change_is_no_argument():
    @accel.kernel
    def takes(record, out):
        out[0] = record.x

    with pytest.raises(accel.LaunchError, match="frozen"):
        takes.over(1)(dataclasses.make_dataclass("Open", ["x"])(1), accel.asarray([0], backend="numpy"))
