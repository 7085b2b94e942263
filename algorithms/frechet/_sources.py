"""What an argument of the command stands for: a file, a folder or a pattern. It names the curves that they hold."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import accel

from .._files import check_not_replaced, file_errors, read_bytes, source_name, suffix
from ._layers import SHAPEFILE_PARTS, companions
from ._readers import read
from ._shapes import MAX_BYTES, Contents
from ._tables import Choices

_CURVES = re.compile(
    r"\.(gpx|km[lz]|shp|gpkg|plt|wkt|geojson|json|[ct]sv|svg|ipe|zip)(\.(gz|xz|bz2|zst))?$", re.IGNORECASE
)
_COMPANIONS = (*SHAPEFILE_PARTS, ".qix", ".qmd", ".sbn", ".sbx", ".gpkg-wal", ".gpkg-shm")


class Side(NamedTuple):
    """The files of a table's rows, or of its columns. A curve has a name for the table, and a label for messages."""

    paths: list[str]
    files: list[Contents]
    names: list[str]
    labels: list[str]
    notes: list[str]


def _in_folder(folder: str) -> list[str]:
    def refuse(error: OSError) -> None:
        with file_errors("read", error.filename):
            raise error

    paths = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        # A link to a folder is not followed, but is listed, so that it counts as left out.
        names += [name for name in folders if os.path.islink(os.path.join(parent, name))]
        paths += [os.path.join(parent, name) for name in names if not name.startswith(".")]
    return sorted(paths)


def _is_result(path: str, choices: Choices) -> bool:
    """Whether an earlier run wrote it. A table of curves may start as a result does, but can be read."""
    data = read_bytes(path, MAX_BYTES)
    if not data.startswith(b"curve,"):
        return not data or b"Matplotlib v" in data[:4096]
    try:
        read(path, choices)
    except accel.InputError:
        return True
    return False


def _expanded(argument: str, choices: Choices, outputs: Collection[str], notes: list[str]) -> list[tuple[str, str]]:
    """Each file, and what it is called in the table."""
    if os.path.isdir(argument):
        found = [path for path in _in_folder(argument) if suffix(path) not in _COMPANIONS]
        named = [(path, os.path.relpath(path, argument)) for path in found if _CURVES.search(path)]
        if others := [path for path in found if not _CURVES.search(path)]:
            notes.append(f"{argument}: files of other kinds are left out: {len(others):,}, such as {others[0]}")
    elif not os.path.lexists(argument) and re.search(r"[*?[]", argument):
        found = sorted(glob.glob(argument, recursive=True))
        named = [(path, path) for path in found if not os.path.isdir(path) and suffix(path) not in _COMPANIONS]
    else:
        return [(argument, source_name(argument))]
    results = [path for path, _ in named if os.path.realpath(path) in outputs and _is_result(path, choices)]
    if not (named := [(path, name) for path, name in named if path not in results]):
        raise accel.InputError("there is no file of curves here", argument)
    return named


def read_side(arguments: Sequence[str], choices: Choices, outputs: Collection[str]) -> Side:
    side = Side([], [], [], [], [])
    expanded = [
        (argument, each) for argument in arguments for each in _expanded(argument, choices, outputs, side.notes)
    ]
    for argument, (path, title) in expanded:
        for part in (path, *companions(path, ".shp").values()) if outputs else ():
            check_not_replaced(part, *outputs)
        side.files.append(file := read(path, choices))
        side.paths.append(source := source_name(path))
        # Two folders may hold files of one name. A name's bytes need not be text.
        title = os.fsencode(source if len(arguments) > 1 else title).decode(errors="replace")
        own = [shape.name or str(k) for k, shape in enumerate(file.shapes, 1)]
        if len(arguments) == 1 and path == argument:
            side.names.extend(own)
        else:
            side.names.extend([title] if len(own) == 1 else [f"{title}: {name}" for name in own])
        side.labels.extend([source] if len(own) == 1 else [f"curve {name} of {source}" for name in own])
        unused = [f"these columns are not used: {', '.join(file.unused)}"] * bool(file.unused)
        side.notes.extend(f"{source}: {note}" for note in (*unused, *file.notes))
    return side


def read_sides(arguments: Sequence[str], choices: Choices, outputs: Collection[str]) -> list[Side]:
    """Two arguments are compared with each other. Any other number make one set."""
    groups = [[each] for each in arguments] if len(arguments) == 2 else [list(arguments)]
    sides = [read_side(group, choices, outputs) for group in groups]
    files = [file for side in sides for file in side.files]
    for k, (flag, options) in enumerate((("--columns", choices.columns), ("--by", choices.by))):
        for option in sorted({*options} - {"none", *(file.taken[k] for file in files)}):
            raise accel.InputError(f"{flag} {option}: no table has such columns, or each took an earlier {flag}")
    return sides
