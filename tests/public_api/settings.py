"""The names by which accel is installed, set up and extended, each as one line of text."""

import ast
import inspect
import os
import re
import tomllib
from unittest import mock

import _accel_pytest as _plugin
from accel._runtime import disk_cache
from accel._runtime.backend import Extensions
from tests.public_api.names import ROOT

# For working on accel, and not with it.
_OWN_EXTRAS = {"bench", "docs", "hooks", "pytorch", "test"}


def _in_source(pattern, *folders):
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*.py"))
    return {name for path in paths for name in re.findall(pattern, path.read_text(encoding="utf-8"))}


def _of_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    yield f"distribution {project['name']}"
    yield from (f"extra {name}" for name in project["optional-dependencies"].keys() - _OWN_EXTRAS)
    yield from (f"program {name}" for name in project["scripts"])
    yield from (f"pytest plugin {name}" for name in project["entry-points"]["pytest11"])


def _of_plugin():
    parser, config = mock.Mock(), mock.Mock(**{"getoption.return_value": None})
    _plugin.pytest_addoption(parser)
    for call in parser.getgroup().addoption.call_args_list:
        yield f"pytest option {call.args[0]} {call.kwargs.get('metavar', '')}".strip()
    _plugin.pytest_configure(config)
    for call in config.addinivalue_line.call_args_list:
        yield f"pytest marker {call.args[1].partition(':')[0]}"
    for node in ast.parse(inspect.getsource(_plugin)).body:
        is_fixture = any("pytest.fixture" in ast.unparse(mark) for mark in getattr(node, "decorator_list", ()))
        if is_fixture and not node.name.startswith("_"):
            yield f"pytest fixture {node.name}"


def entries():
    yield from _of_package()
    yield from _of_plugin()
    variables = _in_source(r'(?:environ|getenv)[\w.]*[(\[]\s*"(\w+)"', "accel", "backends", "algorithms")
    yield from (f"environment {name}" for name in variables)
    yield from (f"entry points {name}" for name in _in_source(r'entry_points\(group="([\w.]+)"', "accel"))
    with mock.patch.dict(os.environ, ACCEL_CACHE_DIR="", XDG_CACHE_HOME="/elsewhere"):
        yield from ["environment XDG_CACHE_HOME"] * disk_cache.folder().startswith("/elsewhere")
    yield from (f"optional member of a backend {name}" for name in Extensions._fields)
    optional = _in_source(r'(?:has|get)attr\([\w.]*provider, "([a-z]\w*)"', "accel")
    yield from (f"optional member of a provider {name}" for name in optional)
