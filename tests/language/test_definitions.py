"""A kernel can be defined wherever Python keeps its source, and says what to do where it does not."""

from __future__ import annotations

import importlib
import os
import subprocess
import sys
from typing import TYPE_CHECKING

import numpy as np
import pytest

import accel
from accel import global_id as gid

if TYPE_CHECKING:
    from accel import Array


def result(kernel, *args, dtype=np.int64):
    out = accel.asarray(np.zeros(3, dtype), backend="numpy")
    kernel.over(3)(*args, out)
    return out.to_numpy().tolist()


@accel.kernel
def in_a_module(count: accel.Const[int], wrapping: accel.uint8, out: Array) -> None:
    for k in accel.unroll(range(count)):
        out[gid(0)] += wrapping + gid(0) * k


def test_a_module_with_renamed_imports_and_postponed_annotations():
    assert result(in_a_module, 2, 255) == [510, 255, 256]


def test_two_functions_of_one_name_and_a_late_decorator():
    kernels = []
    for flag in (True, False):
        if flag:

            def fill(out):
                out[gid(0)] = 1
        else:

            def fill(out):
                """A docstring that goes on
at the margin."""  # fmt: skip
                out[gid(0)] = 2

        kernels.append(accel.kernel(fill))
    assert [result(kernel) for kernel in kernels] == [[1, 1, 1], [2, 2, 2]]


def make_adder(word, step):
    @accel.function
    def add(value):
        return value + step

    @accel.kernel(
        math="default",
    )
    def adder(start: word, out: accel.Array) -> None:
        out[gid(0)] = add(start)

    return adder


def test_a_factory_with_its_own_helper_and_a_dtype_that_only_an_annotation_names():
    narrow, wide = make_adder(accel.uint8, 1), make_adder(accel.int64, 2)
    assert (result(narrow, 255), result(wide, 255)) == ([0] * 3, [257] * 3)


class Model:
    word = accel.uint8

    def __init__(self, scale):
        self.scale, self.__offset = scale, 100

        @accel.kernel
        def step(out: accel.Array) -> None:
            out[gid(0)] = self.scaled(gid(0)) + self.__offset

        self.step = step

    @accel.function
    def scaled(self, value):
        return self.scale * value

    @staticmethod
    @accel.kernel
    def increment(start: word, out: accel.Array) -> None:
        out[gid(0)] = start + gid(0)


def test_a_methods_body_reads_self_at_each_launch():
    first, second = Model(2), Model(3)
    assert (result(first.step), result(second.step)) == ([100, 102, 104], [100, 103, 106])
    first.scale = 5
    assert result(first.step) == [100, 105, 110]


def test_a_class_body():
    assert result(Model.increment, 255) == [255, 0, 1]


KERNEL = """\
import accel

@accel.kernel
def fill(out):
    out[accel.global_id(0)] = 1
"""
FACTORY = """\
import accel

def make():
    @accel.kernel
    def fill(out):
        out[accel.global_id(0)] = 1
    return fill
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Import a text, then edit its file so that the kernels fill in 22."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(text, new_lines):
        (tmp_path / "edited.py").write_text(text)
        loaded = importlib.import_module("edited")
        (tmp_path / "edited.py").write_text("\n" * new_lines + text.replace("= 1", "= 22"))
        return loaded

    yield load
    del sys.modules["edited"]


@pytest.mark.parametrize("new_lines", [0, 3])
def test_an_edit_counts_only_after_a_reload(module, new_lines):
    edited = module(KERNEL + FACTORY, new_lines)
    assert (result(edited.fill), result(edited.make())) == ([1] * 3, [1] * 3)
    importlib.reload(edited)
    assert (result(edited.fill), result(edited.make())) == ([22] * 3, [22] * 3)


@pytest.mark.parametrize("new_lines", [0, 3])
def test_a_factory_whose_text_was_never_seen_asks_for_a_reload(module, new_lines):
    edited = module(FACTORY, new_lines)
    with pytest.raises(accel.CompileError, match=r"edited\.py:4: .* edited since it was imported.* Reload"):
        result(edited.make())
    assert result(importlib.reload(edited).make()) == [22] * 3


def python(program, **environment):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=os.environ | environment)


LAUNCH = "out = accel.asarray([0, 0], backend='numpy'); fill.over(2)(out); print(out.to_numpy())"
SHOW_ERROR = f"try:\n    {LAUNCH}\nexcept TypeError as error:\n    print(error)"
CELLS = [
    "import accel\nfrom accel import global_id as gid\n@accel.function\ndef value():\n    return 1",
    f"@accel.kernel\ndef fill(out):\n    out[gid(0)] = value()\n{LAUNCH}",
    f"@accel.function\ndef value():\n    return 2\n{LAUNCH}",
    f"%env UNUSED=1\n@accel.kernel\ndef fill(out):\n    out[gid(0)] = value() + gid(0)\n{LAUNCH}",
    f"import asyncio\nawait asyncio.sleep(0)\n{FACTORY}\nfill = make()\n{LAUNCH}",
    KERNEL.replace("= 1", "= 5"),
    f"%%time\n{LAUNCH}",
    f"%%time\n{KERNEL.replace('= 1', '= 6')}\n{LAUNCH}",
    f"@accel.kernel\ndef fill(out):\n    out[0] = [1]\n{SHOW_ERROR}",
]


def test_ipython_cells_and_their_redefinitions(tmp_path):
    pytest.importorskip("IPython")
    done = python(
        "from IPython.core.interactiveshell import InteractiveShell\n"
        f"for cell in {CELLS!r}:\n"
        "    InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()",
        IPYTHONDIR=str(tmp_path),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line for line in done.stdout.splitlines() if line.startswith("[")] == [
        "[1 1]",
        "[2 2]",
        "[2 3]",
        "[1 1]",
        "[5 5]",
        "[6 6]",
    ]
    assert ":3, in kernel 'fill'\n    out[0] = [1]\nA kernel has no lists" in done.stdout


def test_each_exec_has_its_own_text():
    for value in (1, 2):
        exec(text := KERNEL.replace("= 1", f"= {value}"), names := {})
        assert f"= {value}" in text and result(names["fill"]) == [value] * 3


def test_code_without_its_text_names_a_way_out():
    exec(compile(KERNEL.replace("= 1", "= 77"), "<made>", "exec"), names := {})
    with pytest.raises(accel.CompileError, match=r"'fill' cannot be read.* Put the function in a \.py file"):
        result(names["fill"])


def test_python_dash_c():
    assert [python(KERNEL.replace("= 1", f"= {n}") + LAUNCH).stdout for n in (1, 2)] == ["[1 1]\n", "[2 2]\n"]


def test_the_plain_repl(tmp_path):
    pty, _ = pytest.importorskip("pty"), pytest.importorskip("readline")
    terminal, other_end = pty.openpty()
    environment = os.environ | {"HOME": str(tmp_path), "PYTHON_BASIC_REPL": "1", "TERM": "dumb"}
    with subprocess.Popen([sys.executable, "-q"], stdin=other_end, stdout=other_end, env=environment, cwd=tmp_path):
        typed = f"{KERNEL}\n\n{LAUNCH}; np = __import__('numpy'); np.save('out.npy', out.to_numpy())\nexit()\n"
        os.write(terminal, typed.encode())
    os.close(terminal), os.close(other_end)
    assert np.load(tmp_path / "out.npy").tolist() == [1, 1]
