"""What Python code can reach of accel: each public name, as one line of text."""

import ast
import dataclasses
import functools
import importlib
import inspect
import textwrap
import types
from pathlib import Path

import numpy as np

import accel
from accel._arrays import download
from accel._language import helpers
from accel._launch import kernel, raw
from accel._runtime import defaults, profiling, replay
from accel.algorithms.cells._substances import Substance

ROOT = Path(__file__).resolve().parents[2]
# The one holds only tests, and only accel opens the others.
_WITHOUT_NAMES = ("accel.testing.conformance", "accel.backends")
_SPECIAL_NAMES = ("__version__", "__array_api_version__", "__array_namespace_info__")
# Classes that users are handed but cannot import, by how they come to hold one.
_HANDED_OUT = {
    "accel.kernel(...)": kernel.Kernel,
    "accel.kernel(...).over(...)": kernel.Launch,
    "accel.function(...)": helpers.Function,
    "accel.raw_kernel(...)": raw.RawKernel,
    "accel.record(...)": replay.Recording,
    "accel.profile(...)": profiling.Profile,
    "accel.profile(...).compilation": profiling.Timing,
    "accel.use(...)": defaults.Choice,
    "accel.Array.download(...)": download.Download,
    "accel.algorithms.cells.Cells.substances.NAME": Substance,
}
# These can be imported, as for annotations, but their constructors are accel's own.
_NOT_CONSTRUCTED = {"Array", "BitMatrix", "Cells", "Const", "DiagonalQuery", "Formula", "Neighbours", "Stream"}
_NOT_CONSTRUCTED |= {"Hit"}
# Special methods that say nothing of what an object can do, or that Python writes, and differently in each version.
_MACHINERY = {"__init__", "__new__", "__repr__", "__str__", "__get__", "__setattr__", "__delattr__", "__dir__"}
_MACHINERY |= {
    "__hash__",
    "__replace__",
    "__getnewargs__",
    "__subclasshook__",
    "__init_subclass__",
    "__annotate_func__",
}


def modules():
    """Every module whose path has no underscore, found from the files so that a new one cannot go unlisted."""
    for folder, prefix in (("accel", ()), ("backends", ("accel",)), ("algorithms", ("accel",))):
        for path in (ROOT / folder).rglob("*.py"):
            parts = *prefix, *path.relative_to(ROOT).with_suffix("").parts
            parts = parts[:-1] if parts[-1] == "__init__" else parts
            if not any(part.startswith("_") for part in parts):
                yield ".".join(parts)


def _exported(module):
    names = getattr(module, "__all__", None) or [name for name in vars(module) if not name.startswith("_")]
    names = {*names, *(name for name in _SPECIAL_NAMES if name in vars(module))}
    return [name for name in names if not isinstance(getattr(module, name), types.ModuleType)]


class _Default:
    def __init__(self, value):
        named = isinstance(value, type | helpers.Function)
        self._text = value.__name__ if named else repr(str(value) if isinstance(value, str) else value)

    def __repr__(self):
        return self._text


def _signature(function, bound=False):
    """Without annotations, which may be made more exact."""
    parameters = [
        each.replace(
            annotation=each.empty, default=each.empty if each.default is each.empty else _Default(each.default)
        )
        for each in list(inspect.signature(function).parameters.values())[bound:]
        if not each.name.startswith("_")
    ]
    return str(inspect.Signature(parameters))


def _own_classes(cls):
    return [base for base in cls.__mro__ if base.__module__.partition(".")[0] == "accel"]


@functools.cache
def _assigned_to_self(method):
    if method.__name__ == "<lambda>" or not inspect.unwrap(method).__code__.co_filename.startswith(str(ROOT)):
        return []
    nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(method))))
    stores = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    return [node.attr for node in stores if ast.unparse(node.value) == "self"]


def _members(cls):
    """Each public member that accel defines, as it stands in the class; None for a field of the instances."""
    found = {}
    for base in reversed(_own_classes(cls)):
        fields = list(inspect.get_annotations(base))
        for name, member in vars(base).items():
            fields += _assigned_to_self(member) if inspect.isfunction(member) else []
            is_special = name.startswith("__") and name not in _MACHINERY
            is_special &= callable(getattr(member, "__func__", member))
            is_special &= not (name == "__eq__" and dataclasses.is_dataclass(base))
            # Array's stand-ins for NumPy's methods are no attributes: they only say what to write instead.
            if hasattr(cls, name) and (is_special or not name.startswith("_")):
                # Asking for a member that is loaded at its first use has just replaced it.
                found[name] = vars(base)[name]
        found = dict.fromkeys(name for name in fields if not name.startswith("_")) | found
    return found


def _member_entries(path, cls):
    for name, member in _members(cls).items():
        if name.startswith("__"):
            # Python itself fixes the parameters of all but a few.
            has_options = getattr(member, "__defaults__", None) or getattr(member, "__kwdefaults__", None)
            yield f"{path}.{name}{_signature(member, bound=True) if has_options else ''}", None
        elif isinstance(member, property):
            yield f"{path}.{name}", member
            if member.fset:
                yield f"{path}.{name} can be assigned", None
        elif isinstance(member, classmethod | staticmethod):
            yield f"{path}.{name}{_signature(getattr(cls, name))}", member
        elif callable(member):
            yield f"{path}.{name}{_signature(member, bound=True)}", member
        else:
            yield f"{path}.{name}", None


def _class_entries(path, cls):
    is_error = issubclass(cls, Exception)
    is_plain_error = is_error and "__init__" not in vars(cls)
    is_constructed = not (cls.__name__ in _NOT_CONSTRUCTED or getattr(cls, "_is_protocol", False) or is_plain_error)
    yield path + (_signature(cls) if is_constructed else ""), cls
    if is_error:
        yield from ((f"{path} derives from {base.__name__}", None) for base in cls.__bases__)
    yield from _member_entries(path, cls)


def _entries(path, value):
    if path == "accel.protocol.Backend" and value is accel.Backend:
        yield f"{path} is accel.Backend", None
    elif isinstance(value, type) and _own_classes(value):
        yield from _class_entries(path, value)
    elif isinstance(value, type | np.dtype):
        yield f"{path} is the dtype {np.dtype(value)}", None
    elif callable(value):
        yield path + _signature(value), value
    else:
        yield path, None
        yield from ((f"{path}[{key!r}]", None) for key in (value if isinstance(value, dict) else ()))


@functools.cache
def entries():
    """Each line, and the object that needs a docstring for it, if any does."""
    found = {}
    for name in modules():
        module = found[name] = None if name.startswith(_WITHOUT_NAMES) else importlib.import_module(name)
        for each in _exported(module) if module else ():
            found.update(_entries(f"{name}.{each}", getattr(module, each)))
    for path, cls in _HANDED_OUT.items():
        found.update(_member_entries(path, cls))
    return found
