"""What a translation has read of the program outside its arguments. Its result holds only while those reads do."""

from __future__ import annotations

import types
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from .._language.source import source_of

# What a name is read as, from a module that lacks it.
MISSING = object()


class Read(NamedTuple):
    how: Literal["item", "attribute", "call", "bytes", "source"]
    holder: Any
    name: str
    value: Any
    # Whether each launch looks again. The others cannot change in a running program, but can between two.
    is_live: bool = True


def read(how: str, holder: Any, name: str = "") -> Any:
    match how:
        case "item":
            return holder.get(name, MISSING)
        case "attribute":
            return getattr(holder, name)
        case "call":
            return holder()
        case "bytes":
            return holder.tobytes()
    source = source_of(holder)
    text = "".join(holder.lines[source.node.lineno - 1 : source.node.end_lineno])
    defaults = tuple((key, p.default) for key, p in source.signature.parameters.items() if p.default is not p.empty)
    return source.node.lineno, text, defaults, tuple(source.annotations.items())


def is_library(module: str) -> bool:
    """Whether nobody rebinds this module's names."""
    return module.partition(".")[0] in ("accel", "math", "cmath", "numpy", "dataclasses")


def numpy_name(function: object) -> str:
    """Such as "sqrt" or "linalg.det", for one of NumPy's own functions. It is empty for anything else."""
    name = getattr(function, "__name__", None)
    for prefix, module in (("", np), ("linalg.", np.linalg)):
        if isinstance(name, str) and vars(module).get(name) is function:
            return prefix + name
    return ""


def attributes_read(reads: Iterable[Read]) -> dict[type, list[str]]:
    """The attributes that were read from instances, by their class."""
    found: dict[type, list[str]] = {}
    for how, holder, name, _, is_live in reads:
        if is_live and how == "attribute" and not isinstance(holder, type | types.ModuleType | types.CellType):
            found.setdefault(type(holder), []).append(name)
    return found
