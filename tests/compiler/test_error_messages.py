"""An error gives the user's file, line and text, and says what to write instead.

The rules on types and names are in language/test_refusals.py.
"""

import re
import runpy

import numpy as np
import pytest

import accel
from accel import xp

MODULE = """\
import dataclasses, math, random
from typing import NamedTuple
import numpy as np
import accel

class Point(NamedTuple):
    x: float
    y: float = 0.0

class Settings:
    @property
    def broken(self):
        raise RuntimeError("not loaded")
    def method(self):
        return 1

SETTINGS, TABLE, DEVICE_ARRAY = Settings(), np.arange(3), accel.asarray([1], backend="numpy")
TABLE.flags.writeable = False

def plain(x):
    return x

@accel.function
def helper(a, b=2):
    return a

@accel.function
def row_sum(row: accel.Array):
    return row[0]

@accel.function
def factorial(n):
    return n * factorial(n - 1) if n else 1

@accel.function
def even(n):
    return n == 0 or odd(n - 1)

@accel.function
def odd(n):
    return n != 0 and even(n - 1)

@accel.kernel
def subject(n: int, x: accel.Array, grid: accel.Array):
    x[0] = 7
    {}
"""

# The last line is the one at fault, unless another ends in "#".
CASES = [
    ("found = [] #\nfound.append(n)", "accel.private(shape, dtype) with a count"),
    ("found = ()\nfound.append(n)", "it cannot grow"),
    ("found = ()\nfor k in range(n):\n    found += (k,)", "Make the choice with an index"),
    ("found = list(range(3))", "Use a tuple"),
    ("a = [k for k in range(n)]", "use a plain for loop"),
    ("a = [k for k in range(3) if k < n]", "Use `a if c else b`"),
    ("try: #\n    pass\nexcept IndexError:\n    pass", "Test the condition with if"),
    ("raise ValueError(n)", "store a flag in an array or use assert"),
    ("with SETTINGS: #\n    pass", "Write the body without it"),
    ("del n", "Leave the name as it is"),
    ("match n: #\n    case 1: pass", "Use if and elif"),
    ("global TABLE", "Store into an array"),
    ("import os", "Import at the top"),
    ("yield n", "Store the values in an array"),
    ("def inner(): pass", "Define it outside, with @accel.function"),
    ("f = lambda: n", "Define it outside, with @accel.function"),
    ("class Inner: pass", "Define a NamedTuple"),
    ("a = {1: n}", "Use a NamedTuple, a tuple or an array"),
    ("a = n in {1, 2}", "Use a NamedTuple, a tuple or an array"),
    ("a = dict(a=n)", "Use a NamedTuple, a tuple or an array"),
    ("x[0] = 1j", "Take its .real"),
    ("a = f'{n}'", "directly in print"),
    ("print('%d' % n)", "print(f'...')"),
    ("print(x)", "Show its elements"),
    ("print(f'{n:c}')", "Show the number"),
    ("print(range(n))", "Show its numbers"),
    ("print(10**5000)", "Print it on the host"),
    # Calls
    ("plain(n)", "Mark it with @accel.function"),
    ("SETTINGS.method()", "Mark it with @accel.function"),
    ("Settings()", "NamedTuple or a frozen dataclass"),
    ("np.degrees(x[0])", "Use math.degrees"),
    ("np.linspace(0, 1, 3)", "accel.private"),
    ("x.tolist()", "write a loop"),
    ("sum(x)", "for k in range(len(a))"),
    ("random.random()", "accel.random.stream"),
    ("accel.asarray(x)", "Call it before the launch"),
    ("subject(n, x, grid)", "Move the shared code to an @accel.function"),
    ("subject.over(1)(n, x, grid)", "Move the shared code to an @accel.function"),
    ("sorted((n, 1))", "write it as an @accel.function"),
    ("math.fsum((n, 1))", "Use sum(...)"),
    ("pow(n, 2, 7)", "square and multiply"),
    ("max(n, 1, key=abs)", "write a loop"),
    ("round(x[0], 2)", "round(x * 100) / 100"),
    ("any(n, n)", "any((a, b))"),
    # Wrong arguments
    ("helper()", "Write helper(a, b=2)"),
    ("helper(1, c=2)", "Write helper(a, b=2)"),
    ("helper(**SETTINGS)", "Name each argument"),
    ("Point(1, 2, 3)", "Write Point(x, y=0.0)"),
    ("Point(1)._replace(z=1)", "Its fields are x, y"),
    ("dataclasses.replace(n)", "NamedTuple or a frozen dataclass"),
    ("accel.atomic_add(x[0], 1)", "Write atomic_add(array, index, value)"),
    ("accel.atomic_add(x[0], 0, 1)", "without an index"),
    ("accel.global_id(0, name='x')", "Write global_id(axis=None)"),
    ("accel.barrier(subgroup=True)", "Write barrier()"),
    ("math.floor()", "Write floor(value)"),
    ("math.log(n, n, n)", "Write log(x, base=None)"),
    ("math.sqrt(x=1)", "Write sqrt("),
    ("math.isclose(n, n, definition=1)", "Write isclose(a, b"),
    ("row_sum(x[0])", "Pass an array, or a row"),
    # Ranks and kinds
    ("x[0, 0] = 1", "one index for each axis"),
    ("x[0] = x", "one index for each axis"),
    ("x[0] = grid[0]", "one index for each axis"),
    ("x += 1", "one index for each axis"),
    ("while x > 0: #\n    pass", "xp.any"),
    ("while x: #\n    pass", "Test one of its numbers"),
    ("i, j = accel.global_id()", "each axis of the launch's grid"),
    ("a = x.shape[1]", "too few axes"),
    ("x[:n] = 0", "Index the array in a loop"),
    ("a = grid[n:, 0]", "Index the array in a loop"),
    ("a = grid @ 2", "write *"),
    ("x[n / 2] = 0", "Use // or int(...)"),
    ("x[0] = (n, n)", "Use its items"),
    ("x[0] = accel.barrier()", "return a value"),
    ("x[0] = helper", "Call it"),
    ("n = x", "use another name"),
    ("a = Point(1)\na.x = 2", "._replace(...)"),
    ("a = (n, 1) < (1, 2)", "Compare their items"),
    ("a = (1, 'a') < (1, 2)", "Compare their items"),
    # Constants
    ("a = DEVICE_ARRAY[0]", "Pass the array as an argument"),
    ("a = SETTINGS.broken", "RuntimeError('not loaded')"),
    ("a = TABLE[::0]", "step cannot be zero"),
    ("a = n + 10**5000", "Use a float"),
    ("a = (0,) * 2**70", "Use accel.private"),
    ("for k in range(0, n, 2**64 + 1): pass", "Use a float"),
]


@pytest.fixture
def load(tmp_path):
    def load(body):
        path = tmp_path / "subject.py"
        path.write_text(MODULE.format(body.replace("\n", "\n    ")))
        return runpy.run_path(str(path))["subject"]

    return load


def arrays(backend="numpy"):
    return [accel.asarray(np.zeros(shape, np.float32), backend=backend) for shape in (2, (2, 2))]


def failure(launch, *args, kind=accel.CompileError):
    with pytest.raises(kind) as caught:
        launch(*args)
    return caught.value


@pytest.mark.parametrize(("body", "cure"), CASES)
def test_an_error_shows_the_place_and_what_to_write(load, tmp_path, body, cure):
    error = failure(load(body).over(1), 1, *arrays())
    lines = body.splitlines()
    offset = next((k for k, text in enumerate(lines) if text.endswith("#")), len(lines) - 1)
    place, text, advice = str(error).splitlines()
    assert place == f"{tmp_path / 'subject.py'}:{MODULE.count(chr(10)) + offset}, in kernel 'subject'"
    assert text.strip() == lines[offset].strip()
    assert cure in advice


@pytest.mark.parametrize(
    ("body", "chain"),
    [("factorial(n)", ["subject", "factorial"]), ("even(n)", ["subject", "even", "odd"])],
)
def test_recursion_shows_the_chain_of_calls(load, body, chain):
    error = failure(load(body).over(1), 1, *arrays())
    assert re.findall(r"subject\.py:\d+, in \w+ '(\w+)'", str(error)) == chain
    assert f"{chain[1]}(n - 1)" in error.text
    assert "Write a loop" in str(error)


@pytest.mark.parametrize(
    ("args", "cure"),
    [
        (lambda x, grid: (1, x), "takes the 3 arguments (n, x, grid), and was given 2"),
        (lambda x, grid: (1, x, grid, 1), "takes the 3 arguments (n, x, grid), and was given 4"),
        (lambda x, grid: (1.5, x, grid), "'n' of 'subject' must be int, not float"),
        (lambda x, grid: (x, x, grid), "Pass one number"),
        (lambda x, grid: (1, [0.0, 0.0], grid), "Make one with accel.asarray"),
        (lambda x, grid: (1, 2.0, grid), "must be an accel.Array, not float"),
    ],
)
def test_a_wrong_argument_shows_the_signature(load, tmp_path, args, cure):
    error = failure(load("pass").over(1), *args(*arrays()), kind=accel.LaunchError)
    place, text, advice = str(error).splitlines()
    assert place.startswith(f"{tmp_path / 'subject.py'}:{MODULE.count(chr(10)) - 2},")
    assert text.strip().startswith("def subject(")
    assert cure in advice


def test_a_failed_kernel_fails_alike_again_and_has_written_nothing(backend, load):
    launch, (x, grid) = load("x[1] = grid[0]").over(1), arrays(backend)
    first, second = (failure(launch, 1, x, grid) for _ in range(2))
    assert str(first) == str(second)
    assert not x.to_numpy().any()
    launch(1, x, xp.ones(1, dtype=xp.float32))
    assert x.to_numpy().tolist() == [7, 1]
    assert str(failure(launch, 1, x, grid)) == str(first)


def test_a_vendors_log_comes_after_the_place_and_a_way_out(load, tmp_path, monkeypatch):
    def refuse(program):
        raise accel.CompileError("ptxas fatal: out of registers")

    launch, (x, grid) = load("pass").over(1), arrays()
    with monkeypatch.context() as patch:
        patch.setattr(x.backend, "compile", refuse)
        first, second = (str(failure(launch, 1, x, grid)) for _ in range(2))
    place, text, advice, log = first.splitlines()
    assert place.startswith(str(tmp_path / "subject.py"))
    assert text.strip().startswith("def subject(")
    assert ".code(...)" in advice
    assert (log, second, x.to_numpy().any()) == ("ptxas fatal: out of registers", first, False)


@pytest.mark.parametrize(
    ("habit", "error", "cure"),
    [
        (lambda kernel: kernel[1, 16], TypeError, "subject.over(groups=..., group=...)"),
        (lambda _: accel.zeros, AttributeError, "write accel.xp.zeros"),
        (lambda _: accel.synchronize, AttributeError, "accel.get_backend().synchronize()"),
        (lambda _: arrays()[0].get(), AttributeError, "x.to_numpy()"),
        (lambda _: arrays()[0].numpy(), AttributeError, "x.to_numpy()"),
        (lambda _: accel.get_backend("gpu"), accel.BackendUnavailableError, "through cupy, opencl or jax"),
    ],
)
def test_a_habit_from_another_library_is_told_what_to_write(load, habit, error, cure):
    assert cure in str(failure(habit, load("pass"), kind=error))
