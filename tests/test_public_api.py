"""All that is public is a promise, and public_api/promises.txt lists them."""

import ast
import importlib.util
import os
import re
import subprocess
import sys

import pytest

from tests.public_api import commands, names, settings

LISTING = names.ROOT / "tests" / "public_api" / "promises.txt"


def of_runs(*options):
    command = [sys.executable, "-m", "tests.public_api.commands", *options]
    path = os.pathsep.join(filter(None, [str(names.ROOT), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": path}, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


SECTIONS = {
    "python": names.entries,
    "settings": settings.entries,
    "flags": commands.flags,
    "runs": of_runs,
    "runs-with-mpi": lambda: of_runs("--mpi"),
}


def promised():
    _, *parts = re.split(r"(?m)^\[(.+)\]$", re.sub(r"(?m)^#.*", "", LISTING.read_text(encoding="utf-8")))
    return {name: set(filter(None, text.splitlines())) for name, text in zip(parts[::2], parts[1::2], strict=True)}


def parameters(line):
    """A function's name; its parameters that can be given by position; and all others. None for any other line."""
    if not (found := re.fullmatch(r"(.*\w)(\((?!\.\.\.\)).*\))", line)):
        return None
    arguments = ast.parse(f"def f{found[2]}: ...").body[0].args
    listed = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(listed) - len(arguments.defaults)) + arguments.defaults
    positional = [
        (each.arg, each in arguments.args, default and ast.unparse(default))
        for each, default in zip(listed, defaults, strict=True)
    ]
    pairs = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    others = {(each.arg, default and ast.unparse(default)) for each, default in pairs}
    others |= {(stars, None) for stars, rest in (("*", arguments.vararg), ("**", arguments.kwarg)) if rest}
    return found[1], positional, others


def extends(new, old):
    """Whether an option has only gained choices, or a function parameters with defaults, after those that it had."""
    if "|" in old and new.startswith(f"{old}|"):
        return True
    now, then = parameters(new), parameters(old)
    if not (now and then and now[0] == then[0] and now[1][: len(then[1])] == then[1] and now[2] >= then[2]):
        return False
    later = now[1][len(then[1]) :]
    return all(each[-1] for each in [*later, *now[2] - then[2]]) and not (later and ("*", None) in then[2])


def complaint(listed, actual):
    new = sorted(actual - listed)
    broken = sorted(old for old in listed - actual if not any(extends(line, old) for line in new))
    if broken:
        cure = "Users rely on these, so put them back as they were:"
        return "\n  ".join([f"A promise is broken. {cure}", *broken]) + "\n  ".join(["\nNew:", *new]) * bool(new)
    if new:
        cure = f"make it private, or else add it to {LISTING.name}, in the place of any signature that it extends:"
        return "\n  ".join([f"Something new is public, and would be a promise for ever. Either {cure}", *new])
    return None


@pytest.mark.parametrize("section", SECTIONS)
def test_what_is_public_is_what_was_promised(section, missing_tool):
    if section == "runs-with-mpi" and not importlib.util.find_spec("mpi4py"):
        missing_tool("mpi4py is missing")
    if text := complaint(promised()[section], set(SECTIONS[section]())):
        pytest.fail(f"[{section}] {text}", pytrace=False)


def test_every_section_of_the_listing_is_checked():
    assert promised().keys() == SECTIONS.keys()


def test_every_public_name_has_a_docstring():
    def lacks_one(value):
        # Python writes one for a dataclass or a NamedTuple that has none.
        return not value.__doc__ or (isinstance(value, type) and value.__doc__.startswith(f"{value.__name__}("))

    assert [line for line, value in names.entries().items() if value is not None and lacks_one(value)] == []


@pytest.mark.parametrize(
    ("now", "verdict"),
    [
        ({"m.f(a, b=1, *, c=2)", "m.x"}, None),
        ({"m.f(a, b=1, *, c=2)", "m.x", "m.y"}, "Something new"),
        ({"m.f(a, b=1, d=0, *, e=None, c=2)", "m.x"}, "Something new"),
        ({"m.f(a, b=1, *, c=2)"}, "A promise is broken"),
        ({"m.g(a, b=1, *, c=2)", "m.x"}, "A promise is broken"),
        ({"m.f(z, b=1, *, c=2)", "m.x"}, "A promise is broken"),
        ({"m.f(a, b=0, *, c=2)", "m.x"}, "A promise is broken"),
        ({"m.f(a, /, b=1, *, c=2)", "m.x"}, "A promise is broken"),
        ({"m.f(a, *, b=1, c=2)", "m.x"}, "A promise is broken"),
        ({"m.f(a, d=0, b=1, *, c=2)", "m.x"}, "A promise is broken"),
        ({"m.f(a, b=1, *, c=2, d)", "m.x"}, "A promise is broken"),
    ],
    ids=lambda value: "; ".join(sorted(value)) if isinstance(value, set) else None,
)
def test_a_change_is_told_from_an_addition(now, verdict):
    text = complaint({"m.f(a, b=1, *, c=2)", "m.x"}, now)
    assert text is None if verdict is None else text.startswith(verdict)
