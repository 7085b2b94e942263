"""Reads a model from a file of any kind, which its content tells."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

import accel

from .. import _worker
from .._files import FilePath, decoded, named, read_bytes, source_name
from . import _lm_file, _lm_reader, _sbml, _toml
from ._checks import unknown
from ._model import Model

_SHIPPED = Path(__file__).parent / "models"
_MOST_BYTES = 1 << 25


def _is_hdf5(path: FilePath) -> bool:
    # Looking into a pipe would take from it.
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(8).startswith(_lm_file.MAGICS) or os.fspath(path).lower().endswith(".lm")
    return False


def _resolve(path: FilePath) -> FilePath:
    name = os.fspath(path)
    if name == "-" or os.path.exists(name) or not name.replace("-", "").replace("_", "").isalpha():
        return path
    shipped = sorted(each.stem for each in _SHIPPED.glob("*.toml"))
    if name not in shipped:
        raise unknown("model or file", name, shipped)
    return _SHIPPED / f"{name}.toml"


def load_model(
    path: FilePath,
    *,
    shape: Sequence[int] | None = None,
    spacing: float | None = None,
    dt: float | None = None,
    slots: int | None = None,
    capacity: int | None = None,
    boundary: str | Sequence[str] | None = None,
    diffusion: float | Mapping[str, float] | None = None,
    amounts: str | None = None,
    regions: FilePath | Mapping[str, ArrayLike] | None = None,
) -> Model:
    """A model from a TOML, .lm or SBML file, or one that ships with accel: "bimolecular" or "crowded-cell".

    The other arguments replace the file's. SBML needs `shape`, `spacing`, `dt` and `diffusion`, which is one
    coefficient for all species, or one for each name, where "*" stands for the rest. With `amounts="molecules"`,
    its amounts are numbers of molecules whatever their unit. `regions` gives its compartments their shapes, as masks by
    name or a TOML file of [[region]] tables.
    """
    given = {"shape": shape, "spacing": spacing, "dt": dt, "slots": slots, "capacity": capacity, "boundary": boundary}
    return read_model(path, given | {"diffusion": diffusion, "amounts": amounts, "regions": regions})


def read_model(path: FilePath, options: dict[str, Any], has_begun: bool = False) -> Model:
    """A run that has begun always goes on, even with a reaction that can never fire."""
    changes = {name: value for name, value in options.items() if value is not None}
    if isinstance(regions := changes.get("regions"), str | os.PathLike):
        changes["regions"] = source_name(regions), decoded(read_bytes(regions, _MOST_BYTES))
    elif isinstance(regions, Mapping):
        changes["regions"] = dict(regions)
    elif regions is not None:
        raise accel.InputError(f"regions must be a file's name, or masks by name, not a {type(regions).__name__}")
    with named(path := _resolve(path)):
        if _is_hdf5(path):
            model = _lm_file.read(path, _lm_reader.read_model, changes)
        elif not (text := decoded(read_bytes(path, _MOST_BYTES))).strip():
            raise accel.InputError("the file is empty")
        elif text.lstrip().startswith("<"):
            model = _worker.call("libSBML", _sbml.read_model, text, changes)
        else:
            model = _toml.read_model(text, changes)
        if not has_begun and (problem := model._reaction_without_room()):
            raise accel.InputError(problem)
    model._name = Path(path).stem
    return model
