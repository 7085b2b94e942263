"""Globals, closure values and their attributes. They are constants, so each launch checks that they still hold."""

from __future__ import annotations

import builtins
import contextlib
import functools
import math
import types
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from ... import _records
from ..._array import Array
from ..._dtypes import is_dtype
from ..._function import Function
from .values import Refusal, is_record

# A table up to this size is compared whole at each launch. Of a larger one, only what a kernel reads is compared.
_MOST_COMPARED_BYTES = 65536
_PURE_BUILT_INS = frozenset(
    (
        "abs",
        "all",
        "any",
        "bool",
        "divmod",
        "float",
        "int",
        "len",
        "max",
        "min",
        "pow",
        "range",
        "round",
        "sum",
        "tuple",
    )
)


class Capture(NamedTuple):
    """`value` was `holder[name]`, `getattr(holder, name)`, `holder()` or `holder.tobytes()`."""

    how: Literal["item", "attribute", "call", "bytes"]
    holder: Any
    name: str
    value: Any


def is_library(module: str) -> bool:
    """Whether nobody rebinds this module's names."""
    return module.partition(".")[0] in ("accel", "math", "numpy", "dataclasses")


def attributes_read(captures: Iterable[Capture]) -> dict[type, list[str]]:
    """The attributes that were read from instances, by their class."""
    read: dict[type, list[str]] = {}
    for how, holder, name, _ in captures:
        if how == "attribute" and not isinstance(holder, type | types.ModuleType | types.CellType):
            read.setdefault(type(holder), []).append(name)
    return read


def admit(value: Any, name: str) -> Any:
    """Refuse a constant that could change without being rebound, or that a kernel would misread."""
    if problem := _records.unsupported(type(value)):
        raise Refusal(f"'{name}' holds {problem}")
    if _records.is_record(value):
        for item in _records.items(value):
            admit(item, name)
    elif isinstance(value, Array):
        raise Refusal(f"'{name}' holds an array from outside the kernel. Pass the array as an argument.")
    elif isinstance(value, np.ndarray):
        if value.flags.writeable:
            raise Refusal(
                f"'{name}' holds a writable array, which could change unseen. Pass it as an argument, through "
                "accel.asarray, or make it a constant table with `.flags.writeable = False`."
            )
    elif isinstance(value, list | dict | set | bytearray):
        raise Refusal(
            f"'{name}' holds a {type(value).__name__}, which could change unseen. Make it a tuple or a frozen "
            "dataclass, or pass an array as an argument."
        )
    return value


def read_attribute(holder: Any, name: str) -> Any:
    try:
        return getattr(holder, name)
    except AttributeError as error:
        raise Refusal(f"{error}.") from None
    except Exception as error:  # A property runs the user's code.
        raise Refusal(f"Reading '{name}' raises {error!r}. Make it readable before the launch.") from None


def _names_in(code: types.CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, type(code))))


def _is_plain(value: Any) -> bool:
    """Whether a value can neither change nor run any of the user's code."""
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str) or is_dtype(value) or isinstance(value, np.generic)


def _follows_from_fields(record: Any, getter: Any) -> bool:
    """Whether a property names nothing but the record's fields, so that a launch need not read it again."""
    if not isinstance(getter, types.FunctionType):
        return False
    if is_library(getter.__module__ or ""):
        return True
    allowed = {*(_records.field_names(type(record)) or ()), *_PURE_BUILT_INS}
    names = _names_in(getter.__code__)
    if getter.__globals__.get("math") is math:
        own = {*dir(record), *getter.__globals__}
        names -= {"math", *(name for name in dir(math) if name not in own)}
    outside = getter.__closure__ or getter.__defaults__ or any(name in getter.__globals__ for name in names)
    return not outside and names <= allowed and all(map(_is_plain, _records.items(record)))


class Captures:
    def __init__(self) -> None:
        self._found: dict[Hashable, Capture] = {}

    def all(self) -> list[Capture]:
        return list(self._found.values())

    def name(self, python: types.FunctionType, name: str) -> Any:
        if name in python.__code__.co_freevars:
            assert python.__closure__
            cell = python.__closure__[python.__code__.co_freevars.index(name)]
            try:
                return self._keep(Capture("attribute", cell, "cell_contents", cell.cell_contents), name)
            except ValueError:
                pass
        elif name in python.__globals__:
            if is_library(python.__module__ or ""):
                return self.admit(python.__globals__[name], name)
            return self._keep(Capture("item", python.__globals__, name, python.__globals__[name]), name)
        elif hasattr(builtins, name):
            return getattr(builtins, name)
        raise Refusal(f"The name '{name}' is not defined. Define it before the launch, or pass it as an argument.")

    def attribute(self, holder: Any, name: str) -> Any:
        value = read_attribute(holder, name)
        fixed = isinstance(holder, np.dtype | np.generic | np.ndarray | np.iinfo | np.finfo)
        module = holder.__name__ if isinstance(holder, types.ModuleType) else None
        if fixed or is_library(module or (holder.__module__ if isinstance(holder, type) else "")):
            return self.admit(value, name)
        return self._keep(Capture("attribute", holder, name, value), name)

    def member(self, cls: type, name: str) -> None:
        """Note a method or a property, which a program may replace in its class."""
        if not is_library(cls.__module__):
            self._found[id(cls), name] = Capture("attribute", cls, name, read_attribute(cls, name))

    def computed_attribute(self, record: Any, name: str) -> Any:
        """A property of a constant record. Python computes it, so it may use anything, and may read anything."""
        member = _records.member(type(record), name)
        is_cached = isinstance(member, functools.cached_property)
        getter = member.func if is_cached else member.fget if type(member) is property else None
        getter = getter._definition.python if isinstance(getter, Function) else getter
        if _follows_from_fields(record, getter):
            return self.admit(read_attribute(record, name), name)
        if is_cached and isinstance(getter, types.FunctionType):
            # A record that the kernel makes is new in each launch, and would compute its value again.
            for outer in sorted({*getter.__code__.co_freevars, *_names_in(getter.__code__)}):
                with contextlib.suppress(Refusal):
                    self.name(getter, outer)
        return self.attribute(record, name)

    def result(self, function: Callable[[], Any], label: str) -> Any:
        """The result of the user's Python, which each launch calls again."""
        try:
            value = function()
        except Exception as error:
            raise Refusal(f"Computing {label} raises {error!r}. Make it work before the launch.") from None
        return self._keep(Capture("call", function, "", value), label)

    def admit(self, value: Any, name: str) -> Any:
        self.tables_in(admit(value, name))
        return value

    def tables_in(self, value: Any) -> None:
        if isinstance(value, np.ndarray) and value.nbytes <= _MOST_COMPARED_BYTES:
            self.table(value)
        elif is_record(value):
            for item in _records.items(value):
                self.tables_in(item)

    def table(self, table: np.ndarray[Any, Any]) -> None:
        """Read-only is no promise: a table's base, an older view of it, or a reset of its flag can write to it."""
        place = table.__array_interface__["data"], table.shape, table.strides, table.dtype
        self._found[place] = Capture("bytes", table, "", table.tobytes())

    def part_of_table(self, table: np.ndarray[Any, Any], index: Any) -> None:
        """Note what an index can reach in a table that is too large to compare whole."""
        if table.nbytes > _MOST_COMPARED_BYTES:
            self.tables_in(table[(*(index if isinstance(index, tuple) else (index,)), ...)])

    def _keep(self, capture: Capture, label: str) -> Any:
        self._found[id(capture.holder), capture.name] = capture
        return self.admit(capture.value, label)
