"""Reads a model from TOML. The tables and keys follow the methods of Model and their arguments."""

from __future__ import annotations

import contextlib
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np

import accel

from .._checks import whole
from ._checks import amount, unknown
from ._masks import Mask, require_room_to_paint
from ._model import Model, Schedule

_VERSION = 1
_WHOLE_KEYS = {"version", "shape", "slots", "capacity", "size", "count", "layers", "every", "lattice_every"}
_MOST_DEPTH = 64
_TOO_DEEP = f"the tables or arrays are nested deeper than the limit of {_MOST_DEPTH}"
_LONG_KEY = r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){%d}""" % _MOST_DEPTH  # noqa: UP031
# The keys that each must have and may have, and the bytes a site that painting it takes.
_SHAPES = {
    "box": ("low high", "", 6),
    "ellipsoid": ("center radius", "", 14),
    "capsule": ("start end radius", "", 64),
    "around": ("region", "layers", 8),
}


def _whole_if_it_is(value: Any) -> Any:
    """So that 1e5 is a count."""
    if isinstance(value, list):
        return [_whole_if_it_is(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text

    def line_of(self, pattern: str, number: int = 1) -> int | None:
        found = list(re.finditer(pattern, self._text, re.MULTILINE))
        return self._text.count("\n", 0, found[number - 1].start()) + 1 if len(found) >= number else None

    def keys(self, table: Any, required: str, optional: str) -> dict[str, Any]:
        known = [*required.split(), *optional.split()]
        if not isinstance(table, dict):
            raise accel.InputError(f"expected a table with the keys {', '.join(known)}, but found {table!r}")
        for key in table:
            if key not in known:
                pattern = rf"^[^#\n]*?(?<![\w-]){re.escape(key)}[ \t\"']*[=\]]"
                # The search for a blank or a very long key would take quadratic time.
                line = self.line_of(pattern) if re.fullmatch(r"[^\s\"'].{,200}", key) else None
                raise accel.InputError(unknown("key", key, known).message, line=line)
        if missing := [key for key in required.split() if key not in table]:
            raise accel.InputError(f"the key {missing[0]!r} is missing")
        return {key: _whole_if_it_is(value) if key in _WHOLE_KEYS else value for key, value in table.items()}

    @contextlib.contextmanager
    def within(self, place: str, pattern: str, number: int = 1) -> Iterator[None]:
        try:
            yield
        except accel.InputError as error:
            line = error.line or self.line_of(rf"^[ \t]*{pattern}", number)
            raise accel.InputError(f"in {place}: {error.message}", line=line) from None

    def each(self, document: dict[str, Any], name: str, required: str, optional: str, work: Any) -> None:
        tables = document.get(name, [])
        for number, table in enumerate(tables if isinstance(tables, list) else [tables], 1):
            with self.within(f"{name} {number}", rf"\[\[?[ \t]*{name}[ \t]*\]", number):
                work(**self.keys(table, required, optional))


def _mask(reader: _Reader, model: Model, shapes: dict[str, Any]) -> Mask | None:
    if len(shapes) > 1:
        raise accel.InputError(f"give one shape, not {' and '.join(shapes)}; repeat the region to paint another")
    for kind, table in shapes.items():
        required, optional, site_bytes = _SHAPES[kind]
        arguments = reader.keys(table, required, optional)
        require_room_to_paint(model.shape, site_bytes)
        if kind != "around":
            return np.asarray(getattr(model, kind)(**arguments))
        inside = model._region(arguments["region"]) == model._type_grid().T
        return np.asarray(model.dilate(inside, arguments.get("layers", 1)) & ~inside)
    return None


def _paint(reader: _Reader, document: dict[str, Any], model: Model) -> None:
    def region(name: str, capacity: int | None = None, **shapes: Any) -> None:
        model.region(name, _mask(reader, model, shapes), capacity=capacity)

    reader.each(document, "region", "name", f"capacity {' '.join(_SHAPES)}", region)


def _check_values(value: Any, depth: int = 0) -> None:
    """tomllib takes any depth and any integer, even those that Python cannot print in a message."""
    if depth > _MOST_DEPTH:
        raise accel.InputError(_TOO_DEEP)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise accel.InputError("this is not valid TOML: an integer has more than 64 bits")
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_values(each, depth + 1)


def _stray_character(text: str, error: Exception) -> str:
    """Text from a web page or a word processor has blanks, quotes and minus signs that only look like TOML's."""
    # Before Python 3.14, only the message has the place.
    if not (place := re.search(r"\(at line (\d+), column (\d+)\)$", str(error))):
        return ""
    line, column = map(int, place.groups())
    character = text.split("\n", line)[line - 1][column - 1 : column]
    if character.isascii():
        return ""
    return f"; the character there, {unicodedata.name(character, ascii(character))}, is not ASCII"


def _parse(reader: _Reader, text: str) -> dict[str, Any]:
    # tomllib's time and memory grow with the square of a key's number of parts.
    if line := reader.line_of(_LONG_KEY):
        raise accel.InputError(_TOO_DEEP, line=line)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise accel.InputError(f"this is not valid TOML: {error}{_stray_character(text, error)}") from None
    _check_values(document)
    return document


def read_regions(text: str, model: Model) -> None:
    """Paint those of a file that has only [[region]] tables."""
    reader = _Reader(text)
    _paint(reader, reader.keys(_parse(reader, text), "region", ""), model)


def read_model(text: str, changes: dict[str, Any]) -> Model:
    reader = _Reader(text)
    document = _parse(reader, text)
    if _whole_if_it_is(document.get("version", _VERSION)) != _VERSION:
        raise accel.InputError(f"the model has the version {document['version']!r}, and this accel reads {_VERSION}")
    if "diffusion" in changes:
        raise accel.InputError("a TOML model gives its own diffusion coefficients")
    for name in sorted(changes.keys() & {"amounts", "regions"}):
        raise accel.InputError(f"a TOML model gives its own {name}")
    document = reader.keys(document, "lattice species", "version run region diffusion reaction place")
    with reader.within("[lattice]", r"\[[ \t]*lattice"):
        table = document["lattice"] | changes if isinstance(document["lattice"], dict) else document["lattice"]
        settings = reader.keys(table, "shape spacing dt", "slots capacity boundary ids")
        model = Model(lattice=settings.pop("ids", None), **settings)
    with reader.within("[run]", r"\[[ \t]*run"):
        run = reader.keys(document.get("run", {}), "", "time every lattice_every")
        every, lattice_every = (whole(run[key], key, 1) if key in run else None for key in ("every", "lattice_every"))
        model._schedule = Schedule(amount(run["time"], "time") if "time" in run else None, every, lattice_every)

    _paint(reader, document, model)
    if not isinstance(document["species"], dict) or not document["species"]:
        raise accel.InputError("[species] needs a line for each, such as A = { diffusion = 1e-12, count = 100 }")
    for name, table in document["species"].items():
        with reader.within(f"the species {name!r}", rf"(\[species\.)?[\"']?{re.escape(name)}[\"']?[ \t]*[=\]]"):
            keys = reader.keys(table, "", "diffusion size count concentration region")
            model.species(name, keys.pop("diffusion", 0.0), keys.pop("size", 1))
            if keys:
                model.place(name, **keys)
    reader.each(document, "diffusion", "species coefficient region", "to", model.diffusion)
    reader.each(document, "reaction", "equation", "rate propensity region", model.reaction)
    reader.each(document, "place", "species", "count concentration region", model.place)
    return model
