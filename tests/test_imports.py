"""Imports flow one way. Each rule is checked on the tree, and shown to catch a file that breaks it."""

import ast
import functools
import graphlib
import importlib
import importlib.util
from pathlib import Path
from typing import NamedTuple

import pytest

from accel._runtime.selection import BUILT_IN

ROOT = Path(__file__).resolve().parents[1]
BACKENDS, ALGORITHMS = "accel.backends", "accel.algorithms"
# These are written as a user's library would be.
ON_PUBLIC_API = ALGORITHMS, "accel.sparse", "accel.spatial"
# The algorithm that each one may use.
BUILDS_ON = {"frechet": "reachability"}
VENDORS = {"cuda", "cupy", "jax", "jaxlib", "pyopencl"}
C_WORDS = "__global__", "__kernel", "threadIdx", "get_global_id"
# A module of the core imports only from its own layer and those before it.
LAYERS = (
    *("_base", "_language", "_compiler", "dialects", "_runtime", "protocol", "_arrays", "_launch"),
    *("_copying", "_creation", "primitives", "xp", "random", "_fusion", "_gradients", "sparse", "spatial"),
    *("distributed", "testing", "_cli", "__main__"),
)


class Import(NamedTuple):
    module: str
    # What is taken from the module, unless that is itself a module.
    name: str | None


class Source(NamedTuple):
    module: str
    is_package: bool
    nodes: list
    # Those that run when the module is imported.
    eager: set


def _run_on_import(node):
    yield node
    if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test):
        children = node.orelse
    else:
        children = () if isinstance(node, ast.FunctionDef | ast.Lambda) else ast.iter_child_nodes(node)
    for child in children:
        yield from _run_on_import(child)


def parsed(module, text, is_package=False):
    tree = ast.parse(text)
    return Source(module, is_package, list(ast.walk(tree)), set(_run_on_import(tree)))


@functools.cache
def tree():
    sources = {}
    for folder in ("accel", "backends", "algorithms"):
        for path in (ROOT / folder).rglob("*.py"):
            module = ".".join(["accel", *[folder] * (folder != "accel"), *path.relative_to(ROOT).parts[1:]])
            module = module.removesuffix(".py").removesuffix(".__init__")
            sources[module] = parsed(module, path.read_text(encoding="utf-8"), path.stem == "__init__")
    return sources


def of_kind(source, kind):
    return [node for node in source.nodes if isinstance(node, kind)]


def imports(source):
    package = source.module if source.is_package else source.module.rpartition(".")[0]
    for node in of_kind(source, ast.Import | ast.ImportFrom):
        for name in (alias.name for alias in node.names):
            if isinstance(node, ast.Import):
                yield Import(name, None)
                continue
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            is_module = f"{module}.{name}" in tree()
            yield Import(f"{module}.{name}", None) if is_module else Import(module, name)


def within(module, *packages):
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def part_of(module, folder):
    """The backend or algorithm that a module belongs to; None for what several of them share."""
    name = module.removeprefix(folder).lstrip(".").partition(".")[0]
    return name if within(module, folder) and name and not name.startswith("_") else None


def core_loads_the_rest_by_name_and_late(source):
    if not within(source.module, BACKENDS, ALGORITHMS):
        yield from (each.module for each in imports(source) if within(each.module, BACKENDS, ALGORITHMS))
        calls = (node for node in of_kind(source, ast.Call) if node in source.eager)
        yield from (ast.unparse(call) for call in calls if ast.unparse(call.func).endswith("import_module"))


def backends_and_algorithms_stay_apart(source):
    for own, other in ((BACKENDS, ALGORITHMS), (ALGORITHMS, BACKENDS)):
        if within(source.module, own):
            yield from (each.module for each in imports(source) if within(each.module, other))


def no_backend_imports_another(source):
    own = part_of(source.module, BACKENDS)
    for each in imports(source) if within(source.module, BACKENDS) else ():
        if part_of(each.module, BACKENDS) not in (None, own):
            yield each.module


def _is_exported(module, name):
    loaded = importlib.import_module(module)
    return name is None or (name in getattr(loaded, "__all__", vars(loaded)) and not name.startswith("_"))


def an_algorithm_uses_another_only_as_declared(source):
    own = part_of(source.module, ALGORITHMS)
    for module, name in imports(source) if within(source.module, ALGORITHMS) else ():
        is_declared = module == f"{ALGORITHMS}.{BUILDS_ON.get(own)}"
        # The self-test runs them all.
        is_declared |= source.module == f"{ALGORITHMS}._samples" and "._" not in module
        if part_of(module, ALGORITHMS) not in (None, own) and not (is_declared and _is_exported(module, name)):
            yield f"{module}: {name}"


def _library_of(module):
    return next((library for library in ON_PUBLIC_API if within(module, library)), None)


@functools.cache
def _names_defined_in(library, algorithm):
    """By a library's modules. Of the algorithms, only one counts, with the modules that all share."""
    names = {"_asdict", "_fields", "_make", "_replace"}
    for module, source in tree().items():
        if within(module, library) and part_of(module, ALGORITHMS) in (None, algorithm):
            names |= {node.name for node in of_kind(source, ast.FunctionDef | ast.ClassDef)}
            stored = (node for node in of_kind(source, ast.Name | ast.Attribute) if isinstance(node.ctx, ast.Store))
            names |= {node.id if isinstance(node, ast.Name) else node.attr for node in stored}
    return names


def libraries_use_only_the_public_api(source):
    if not (library := _library_of(source.module)):
        return
    for module, name in imports(source):
        is_core = within(module, "accel") and not within(module, library, BACKENDS)
        if is_core and ("._" in module or not _is_exported(module, name)):
            yield f"{module}: {name}"
    own = _names_defined_in(library, part_of(source.module, ALGORITHMS))
    for node in of_kind(source, ast.Attribute):
        is_private = node.attr.startswith("_") and not node.attr.endswith("__")
        if is_private and (node.attr not in own or ast.unparse(node).startswith(("accel._", "xp._"))):
            yield ast.unparse(node)


def libraries_name_no_backend(source):
    if _library_of(source.module):
        yield from (each.module for each in imports(source) if within(each.module, *VENDORS))
        for text in (node.value for node in of_kind(source, ast.Constant) if isinstance(node.value, str)):
            if text.partition(":")[0] in (*BUILT_IN, *VENDORS) or any(word in text for word in C_WORDS):
                yield repr(text)


def _layer(module):
    return LAYERS.index(module.split(".")[1])


def the_core_keeps_to_its_layers(source):
    if source.module != "accel" and not within(source.module, BACKENDS, ALGORITHMS):
        for each in imports(source):
            is_core = each.module.startswith("accel.") and not within(each.module, BACKENDS, ALGORITHMS)
            if is_core and _layer(each.module) > _layer(source.module):
                yield each.module


def the_front_end_knows_no_target(source):
    for module, name in imports(source) if within(source.module, "accel._compiler.frontend") else ():
        if within(module, "accel._compiler.passes", "accel._compiler.emit") or name in ("Target", "Dialect", "Device"):
            yield f"{module}: {name}"


def _imported_by(source):
    """Also inside functions, and for types alone."""
    return {each.module for each in imports(source) if each.module in tree()}


@functools.cache
def _imported_by_module(module):
    return _imported_by(tree()[module])


def no_cycle(source):
    graph, waiting = {}, [source.module]
    while waiting:
        if (module := waiting.pop()) not in graph:
            graph[module] = _imported_by(source) if module == source.module else _imported_by_module(module)
            waiting += graph[module]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield " imports ".join(reversed(error.args[1]))


BREACHES = {
    core_loads_the_rest_by_name_and_late: [
        ("accel._creation", "def f():\n    from .backends import cupy"),
        ("accel._cli.demo", "import accel.algorithms.life"),
        ("accel._creation", "cpu = importlib.import_module('accel.backends.cpu')"),
    ],
    backends_and_algorithms_stay_apart: [
        ("accel.backends.numpy", "from ..algorithms import life"),
        ("accel.algorithms.life._boards", "def f():\n    from accel.backends._host import cores"),
    ],
    no_backend_imports_another: [
        ("accel.backends.jax._backend", "from ..cupy._backend import CupyBackend"),
        ("accel.backends._operations", "from . import numpy"),
    ],
    an_algorithm_uses_another_only_as_declared: [
        ("accel.algorithms.life._boards", "from ..reachability import BitMatrix"),
        ("accel.algorithms.frechet._closed", "from ..reachability._matrix import BitMatrix"),
        ("accel.algorithms.frechet._closed", "from ..reachability import _words"),
        ("accel.algorithms._files", "from .life import run"),
    ],
    libraries_use_only_the_public_api: [
        ("accel.sparse._matrix", "from .._arrays.array import Array"),
        ("accel.spatial._grid", "points._buffer"),
        ("accel.algorithms.life._boards", "from accel._arrays.array import Array"),
        ("accel.algorithms.life._boards", "from accel._base import layout"),
        ("accel.algorithms.life._boards", "from accel.random import philox"),
        ("accel.algorithms.life._boards", "accel._base.layout.row_strides(shape)"),
        ("accel.algorithms.life._boards", "words._buffer"),
        ("accel.algorithms.frechet._closed", "matrix._stack"),
    ],
    libraries_name_no_backend: [
        ("accel.sparse._product", "backend.name == 'cupy'"),
        ("accel.algorithms.sat._search", "def f():\n    import jax.numpy"),
        ("accel.algorithms.sat._search", "backend.name == 'opencl:1'"),
        ("accel.algorithms.sat._search", "source = '__global__ void f() {}'"),
    ],
    the_core_keeps_to_its_layers: [
        ("accel._compiler.ir.nodes", "def f():\n    from ..._runtime.selection import get_backend"),
        ("accel._arrays.views", "from .. import xp"),
    ],
    the_front_end_knows_no_target: [
        ("accel._compiler.frontend.memory", "from ..variants import Target"),
        ("accel._compiler.frontend.memory", "from ..passes.lowering import has"),
    ],
    no_cycle: [
        ("accel._base.dtypes", "from .._arrays.array import Array"),
        ("accel._compiler.ir.nodes", "def f():\n    from . import operations"),
        ("accel.backends.jax._replay", "if TYPE_CHECKING:\n    from ._backend import JaxBackend"),
    ],
}


def _name(value):
    return getattr(value, "__name__", None)


@pytest.mark.parametrize("rule", BREACHES, ids=_name)
def test_the_tree_keeps_the_rule(rule):
    assert [f"{module}: {breach}" for module, source in tree().items() for breach in rule(source)] == []


@pytest.mark.parametrize(("rule", "case"), [(rule, case) for rule in BREACHES for case in BREACHES[rule]], ids=_name)
def test_the_rule_catches_a_breach(rule, case):
    assert list(rule(parsed(*case)))
