"""Every Python and shell block of the README and the manual runs, in a copy of docs/samples, on the numpy backend.

The Python blocks of a page share a namespace. CONTRIBUTING.md lists the comments that can stand before a block.
"""

import doctest
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import types
from pathlib import Path
from typing import NamedTuple

import pytest

import accel
from accel._runtime import defaults, selection

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(?:<!-- *(.*?) *-->\n+)?```(\w*)\n((?s:.*?))^```", re.MULTILINE)
NOTES = {"not run", "needs", "file", "append to", "status", "output"}
# Code under any other name, such as bash or py, would go unrun without anyone noticing.
ONLY_SHOWN = {"text", "toml", "json", "c", "cpp", "cuda"}
PATH = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])


class Block(NamedTuple):
    notes: dict
    language: str
    text: str
    lines_before: int


def blocks_of(page):
    text = page.read_text("utf-8")
    blocks = []
    for found in BLOCK.finditer(text):
        comment = found[1] or ""
        parts = [comment] if comment.startswith("not run:") else filter(None, comment.split(";"))
        notes = {key.strip(): value.strip() for key, _, value in (part.partition(":") for part in parts)}
        assert notes.keys() <= NOTES, f"{page.name} has the unknown comment {comment!r}"
        assert found[2] in {"python", "sh", *ONLY_SHOWN}, f"{page.name} has a block in the language {found[2]!r}"
        blocks.append(Block(notes, found[2], found[3], text.count("\n", 0, found.start(3))))
    fences = len(re.findall(r"^\s*```", text, re.MULTILINE))
    assert 2 * len(blocks) == fences, f"a block of {page.name} is indented or unclosed, and would not run"
    return [block for block in blocks if "not run" not in block.notes]


def is_present(name):
    if name in selection.BUILT_IN:
        return name in accel.available_backends()
    return bool(importlib.util.find_spec(name) or shutil.which(name, path=PATH))


class Reader:
    """Follows a page from top to bottom, in the current folder."""

    def __init__(self, monkeypatch, capsys, run_accel):
        self.monkeypatch, self.capsys, self.run_accel = monkeypatch, capsys, run_accel
        self.module = types.ModuleType("page")
        monkeypatch.setitem(sys.modules, "page", self.module)
        self.printed, self.missing = "", set()

    def follow(self, page):
        held_back = False
        for block in blocks_of(page):
            if "output" in block.notes:
                assert held_back or self.has_printed(block.text), f"{page.name} shows\n{block.text}for\n{self.printed}"
            elif name := block.notes.get("file") or block.notes.get("append to"):
                with open(name, "w" if "file" in block.notes else "a", encoding="utf-8") as file:
                    file.write(block.text)
            elif not (held_back := self.lacks(block)) and block.language not in ONLY_SHOWN:
                self.printed = ""
                self.run_python(block, page) if block.language == "python" else self.run_shell(block)

    def lacks(self, block):
        missing = {name for name in block.notes.get("needs", "").replace(",", " ").split() if not is_present(name)}
        own_processes = block.language == "sh" and re.search(r"^(?!accel )", block.text.strip(), re.MULTILINE)
        if own_processes and not shutil.which("accel", path=PATH):
            missing.add("an installed accel")
        self.missing |= missing
        return bool(missing)

    def has_printed(self, shown):
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        return doctest.OutputChecker().check_output(f"...{shown.strip()}...", self.printed, flags)

    def run_python(self, block, page):
        # A kernel is compiled from its source file. Blank lines give an error the page's line number.
        script = Path(f"{page.stem}-{block.lines_before}.py").absolute()
        script.write_text("\n" * block.lines_before + block.text, "utf-8")
        self.monkeypatch.setattr("sys.argv", [script.name])
        exec(compile(script.read_text("utf-8"), script, "exec"), vars(self.module))
        self.printed += "".join(self.capsys.readouterr())

    def run_shell(self, block):
        for line in block.text.replace("\\\n", "").splitlines():
            status = self.run_here(line) if line.startswith("accel ") else self.run_process(line)
            allowed = map(int, block.notes.get("status", "0").split(","))
            assert status in allowed, f"`{line}` ended with {status}\n{self.printed}"

    def run_here(self, line):
        """This spares each command the time to start."""
        status, *outputs = self.run_accel(*shlex.split(line, comments=True)[1:])
        self.printed += "".join(outputs)
        return status or 0

    def run_process(self, line):
        # Open MPI refuses root unless told.
        leave = dict.fromkeys(("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"), "1")
        environment = os.environ | leave | {"PATH": PATH, "PYTHONPATH": str(ROOT), "ACCEL_BACKEND": "numpy"}
        done = subprocess.run(line, shell=True, env=environment, input="", capture_output=True, text=True, timeout=300)
        self.printed += done.stdout + done.stderr
        return done.returncode


@pytest.fixture
def reader(tmp_path, monkeypatch, capsys, run_accel):
    shutil.copytree(ROOT / "docs/samples", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(defaults, "_calls", defaults._calls)
    with accel.use("numpy"):
        yield Reader(monkeypatch, capsys, run_accel)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_runs(page, reader, missing_tool):
    reader.follow(page)
    if reader.missing:
        missing_tool(f"some blocks were left out for want of {', '.join(sorted(reader.missing))}")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("```python\nx = 1\n```\n```python\nassert x == 2, 'shared'\n```\n", "shared"),
        ("```sh\naccel --version\naccel closure absent.mtx\n```\n", "absent.mtx` ended with"),
        ("<!-- status: 10 -->\n```sh\naccel --version\n```\n", "ended with 0"),
        ("```python\nprint(1 + 1)\n```\n<!-- output -->\n```text\n3\n```\n", "shows"),
        ("```bash\nls\n```\n", "language 'bash'"),
        ("- An item:\n  ```python\n  x = 1\n  ```\n", "indented"),
        ("<!-- need: jax -->\n```python\nx = 1\n```\n", "unknown comment"),
    ],
    ids=["python", "command", "status", "output", "language", "indented", "comment"],
)
def test_a_wrong_page_fails(text, problem, reader):
    Path("page.md").write_text(text)
    with pytest.raises(AssertionError, match=problem):
        reader.follow(Path("page.md"))


def test_blocks_can_be_held_back(reader):
    comments = "needs: numpy", "needs: numpy, absent_module", "not run: a reason; another"
    Path("page.md").write_text(
        "".join(f"<!-- {text} -->\n```python\nx = {n}\n```\n" for n, text in enumerate(comments))
    )
    reader.follow(Path("page.md"))
    assert (reader.module.x, reader.missing) == (0, {"absent_module"})


@pytest.mark.parametrize("kept", ["zero", "counted"])
def test_the_tutorial_needs_both_barriers(kept, reader):
    """It tells the reader to delete either, and that checked mode will object."""
    blocks = [block for block in blocks_of(ROOT / "docs/tutorial-groups.md") if "histogram.py" in block.notes.values()]
    text, deleted = re.subn(rf".*accel.barrier\(\)(?!.*{kept}).*\n", "", "".join(block.text for block in blocks))
    assert deleted == 1
    reader.run_python(Block({}, "python", text, 0), Path("histogram.md"))
    with accel.checked(), pytest.raises(accel.KernelFault, match="count_in_groups"):
        reader.module.fast(accel.asarray(list(b"mississippi"), dtype=accel.uint8))


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\((docs/[\w-]+\.md)", (ROOT / "README.md").read_text("utf-8")))
    assert listed == {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}


def test_the_manual_lists_every_example():
    listed = set(re.findall(r"\]\(\.\./examples/(\w+\.py)", (ROOT / "docs/examples.md").read_text("utf-8")))
    assert listed == {path.name for path in ROOT.glob("examples/*.py")}


@pytest.mark.slow
def test_the_worked_backend_installs_and_conforms(reader):
    reader.follow(ROOT / "docs/writing-a-backend.md")
    if reader.missing or not is_present("build"):
        pytest.skip("it needs OpenCL, and the test extra")
    assert reader.run_process("pip install --quiet --target installed .") == 0
    assert reader.run_process("PYTHONPATH=$PYTHONPATH:installed pytest --accel-backend plain test_plain.py") == 0
    assert re.search(r"plain:0 .*: \d+ passed", reader.printed)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["life", "cells", "rdme", "closure", "frechet", "sat"])
def test_the_pictures_can_be_made_again(tmp_path, name):
    images = pytest.importorskip("PIL.Image")
    subprocess.run([sys.executable, ROOT / "tools/pictures.py", name, "--into", tmp_path], check=True, cwd=ROOT)
    with images.open(tmp_path / f"{name}.png") as new, images.open(ROOT / f"docs/images/{name}.png") as kept:
        assert new.size == kept.size
