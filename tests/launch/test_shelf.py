"""A second process translates nothing, and never runs code that has gone stale.

Each process here is a fresh import of the user's files. The expected result comes from running them as plain Python.
"""

import builtins
import importlib
import itertools
import linecache
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import pytest

import accel
from accel import xp
from accel._launch import shelf, translating

HELPERS = """
import dataclasses
import enum
import functools
from typing import NamedTuple

import numpy as np

import accel

OFFSET = 3
HIDDEN = 2
TABLE = np.array([10, 20, 30, 40])
TABLE.flags.writeable = False


class Colour(enum.IntEnum):
    RED = 1
    BLUE = 2


class Pair(NamedTuple):
    first: int
    second: int = 7

    @accel.function
    def total(self):
        return self.first + self.second

    @property
    def doubled(self):
        return 2 * self.first


@dataclasses.dataclass(frozen=True)
class Settings:
    gain: int = 4
    noise: int = dataclasses.field(default=0, compare=True)

    @property
    def outside(self):
        return self.gain * HIDDEN

    @functools.cached_property
    def square(self):
        return self.gain * self.gain


SETTINGS = Settings(gain=5)


def scaled_by(factor):
    @accel.function
    def scale(i):
        return i * factor

    return scale


@accel.function
def shifted(i, by=100):
    return i + by + OFFSET


@accel.function
def another(i):
    return -i


scale, chosen = scaled_by(6), shifted
"""
PROGRAM = """
import accel
import {helpers} as lib

def formula(i):
    pair = lib.Pair(i)
    same = lib.Settings(1, i) == lib.Settings(1, 1)
    records = pair.total() + pair.doubled + lib.SETTINGS.gain + lib.SETTINGS.outside + lib.SETTINGS.square + same
    return lib.chosen(i) + lib.scale(i) + lib.TABLE[i] + records + abs(i - 2) + lib.Colour.BLUE

helper = accel.function(formula)

@accel.kernel
def fill(out):
    i = accel.global_id(0)
    out[i] = helper(i)
"""
EDITS = {
    "a helper in another file": ("return i + by + OFFSET", "return i - by + OFFSET"),
    "a global": ("OFFSET = 3", "OFFSET = 4"),
    "which helper a name holds": ("scaled_by(6), shifted", "scaled_by(6), another"),
    "a helper's default": ("by=100", "by=200"),
    "a closure": ("scaled_by(6)", "scaled_by(7)"),
    "a table": ("30, 40", "31, 40"),
    "a record": ("gain=5", "gain=6"),
    "a field's default": ("second: int = 7", "second: int = 8"),
    "a field's option": ("compare=True", "compare=False"),
    "a method": ("self.first + self.second", "self.first - self.second"),
    "a property": ("2 * self.first", "3 * self.first"),
    "what a property reads": ("HIDDEN = 2", "HIDDEN = 3"),
    "a cached property": ("self.gain * self.gain", "self.gain + self.gain"),
    "an enumeration": ("BLUE = 2", "BLUE = 3"),
}
UNREADABLE = """
@dataclasses.dataclass(frozen=True)
class Typed(Settings):
    weights: "NDArray[np.float64]" = 0

SETTINGS = Typed()
"""
_numbers = itertools.count()


class Project:
    def __init__(self, folder):
        self.folder, self.helpers, self.program = folder, f"helpers{next(_numbers)}", f"program{next(_numbers)}"
        self.write(self.helpers, HELPERS)
        self.write(self.program, PROGRAM.format(helpers=self.helpers))

    def write(self, module, text):
        (self.folder / f"{module}.py").write_text(text)

    def edit(self, module, old, new):
        text = (self.folder / f"{module}.py").read_text()
        assert text.count(old) == 1
        self.write(module, text.replace(old, new))

    def load(self):
        for module in (self.helpers, self.program):
            sys.modules.pop(module, None)
        linecache.clearcache()
        importlib.invalidate_caches()
        return importlib.import_module(self.program)

    def run(self, program=None, threads=4):
        """The result, which is checked against Python's, and whether the kernel was translated for it."""
        program, out = program or self.load(), xp.zeros(4, dtype=xp.int64)
        with mock.patch.object(translating, "artifact", wraps=translating.artifact) as translate:
            program.fill.over(threads)(out)
        assert out.to_numpy().tolist()[:threads] == [program.formula(i) for i in range(threads)]
        return out.to_numpy().tolist(), translate.called


@pytest.fixture
def project(tmp_path, monkeypatch, quick_backend):
    monkeypatch.setenv("ACCEL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("ACCEL_CACHE_VERIFY", raising=False)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    # accel's own source may have been edited a moment ago.
    monkeypatch.setattr(shelf, "_own_digest", lambda: "this accel")
    monkeypatch.syspath_prepend(tmp_path)
    return Project(tmp_path)


def test_a_second_process_translates_nothing(project, backend):
    with accel.use(backend):
        first, second = project.run(), project.run()
    assert (first[1], second) == (True, (first[0], False))


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_never_missed(project, edit):
    before, _ = project.run()
    project.edit(project.helpers, *EDITS[edit])
    after, translated = project.run()
    assert translated and after != before
    assert project.run() == (after, False)
    project.edit(project.helpers, *EDITS[edit][::-1])
    assert project.run()[0] == before


def test_a_global_that_comes_to_hide_a_built_in(project):
    before, _ = project.run()
    program = project.load()
    program.abs = program.lib.another
    assert project.run(program)[0] != before


def test_a_global_that_comes_to_hide_a_built_in_after_the_first_launch(project):
    program = project.load()
    before, _ = project.run(program)
    program.abs = program.lib.another
    assert project.run(program)[0] != before


def test_a_built_in_of_the_programs_own(project, monkeypatch):
    project.edit(project.helpers, "i + by + OFFSET", "i + by + EVERYWHERE")
    for value in (1, 2):
        monkeypatch.setattr(builtins, "EVERYWHERE", value, raising=False)
        assert project.run()[1]


def test_whether_two_equal_constants_are_one_object(project):
    project.edit(project.helpers, "i + by + OFFSET", "i + (FIRST is SECOND)")
    project.edit(project.helpers, "HIDDEN = 2", "HIDDEN = 2\nFIRST = (1, 2)\nSECOND = FIRST")
    before, _ = project.run()
    project.edit(project.helpers, "SECOND = FIRST", "SECOND = tuple(list(FIRST))")
    assert project.run()[0] != before


def test_an_annotation_that_cannot_be_read_and_is_not_needed(project):
    project.edit(project.helpers, "SETTINGS = Settings(gain=5)", UNREADABLE)
    assert project.run()[1]


def test_a_special_method_that_a_record_gains(project):
    project.run()
    program = project.load()
    program.lib.Settings.__eq__ = lambda self, other: True
    with pytest.raises(accel.CompileError, match="Settings defines __eq__"):
        project.run(program)


def test_an_annotation_that_a_field_gains(project):
    project.run()
    project.edit(project.helpers, "    first: int\n", "    first: accel.Array\n")
    with pytest.raises(accel.CompileError, match=r"'first' is an accel\.Array"):
        project.run()


def test_code_from_the_disk_still_follows_a_global_that_is_rebound(project):
    before, _ = project.run()
    program = project.load()
    assert project.run(program) == (before, False)
    program.lib.OFFSET = 50
    assert project.run(program)[0] == [each + 47 for each in before]


def test_code_from_the_disk_still_raises_a_fault_at_its_line(project):
    for _ in range(2):
        with pytest.raises(accel.KernelFault, match=r"lib\.TABLE\[i\](.|\n)*index \[4\] is out of range"):
            project.load().fill.over(5)(xp.zeros(5, dtype=xp.int64))


def test_a_proof_from_the_disk_serves_only_the_launches_that_it_covers(project):
    project.run()
    assert project.run(threads=3)[1] is False
    with pytest.raises(accel.KernelFault, match="out of range for 'out'"):
        project.load().fill.over(4)(xp.zeros(3, dtype=xp.int64))


def test_what_has_no_stable_description_is_translated_each_time(project):
    project.edit(
        project.helpers,
        "SETTINGS = Settings(gain=5)",
        "SETTINGS = type('Bag', (), dict(gain=1, outside=2, square=3))()",
    )
    assert project.run()[1] and project.run()[1]


def test_the_verifying_mode_translates_and_compares(project, monkeypatch):
    project.run()
    monkeypatch.setenv("ACCEL_CACHE_VERIFY", "1")
    assert project.run()[1]
    project.edit(project.helpers, "OFFSET = 3", "OFFSET = 4")
    # As if a read had gone unnoted.
    monkeypatch.setattr(shelf.Shelf, "_read_again", lambda self, stored: [])
    with pytest.raises(accel.AccelError, match="stale code for 'fill'"):
        project.run()


def test_another_accel_translates_again_and_an_unchanged_one_imports_no_front_end(tmp_path):
    root = Path(accel.__file__).parents[1]
    for folder in ("accel", "backends"):
        shutil.copytree(root / folder, tmp_path / folder)
    (tmp_path / "main.py").write_text(
        textwrap.dedent("""
            import sys, accel

            @accel.kernel
            def fill(out):
                out[0] = accel.gate(0x96, out[0], 1, 2)

            fill.over(1)(out := accel.asarray([4], backend="numpy"))
            print(int(out), "accel._compiler.frontend" in sys.modules)
        """)
    )

    def run():
        for path in tmp_path.rglob("*.py"):
            os.utime(path, (1e9, 1e9 + path.stat().st_size))
        settings = {"ACCEL_CACHE_DIR": str(tmp_path / "cache"), "ACCEL_CACHE_VERIFY": "", "PYTHONPATH": str(tmp_path)}
        return subprocess.check_output(
            [sys.executable, tmp_path / "main.py"], env=os.environ | settings, text=True
        ).split()

    assert (run(), run()) == (["7", "True"], ["7", "False"])
    path = tmp_path / "accel" / "_compiler" / "passes" / "cleanup.py"
    path.write_text(path.read_text() + "# Another version.\n")
    assert run() == ["7", "True"]
