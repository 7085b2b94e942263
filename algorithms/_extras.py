"""Importing the optional packages that some file formats need."""

from __future__ import annotations

import importlib
from typing import Any

import accel

# By top-level module: the package that has it, and the extra of accel that brings that package.
_SOURCES = {
    "PIL": ("pillow", "images"),
    "h5py": ("h5py", "hdf5"),
    "libsbml": ("python-libsbml", "sbml"),
    "matplotlib": ("matplotlib", "plots"),
    "networkx": ("networkx", "graphs"),
    "pyogrio": ("pyogrio", "geometry"),
    "pyproj": ("pyproj", "geometry"),
    "shapely": ("shapely", "geometry"),
    "svgelements": ("svgelements", "geometry"),
}


def require(module: str, purpose: str) -> Any:
    """The module, or an error that says how to install it."""
    package, extra = _SOURCES[module.partition(".")[0]]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise accel.AccelError(
            f"{purpose} needs {package}, of accel's extra {extra!r}: run `pip install {package}`"
        ) from error
