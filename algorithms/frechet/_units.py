"""Brings the curves of several files into one unit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import accel

from .._column_names import LENGTHS, one_unit
from ._shapes import WGS84, Contents, Shape


def in_one_unit(
    files: Sequence[Contents], names: Sequence[str], wanted: str | None, heights: bool, planar: bool
) -> tuple[list[Shape], str, bool]:
    """All the shapes; the unit of their distances; and whether they are in longitude and latitude."""
    systems, factors, unit = [file.crs for file in files], [1.0] * len(files), "file"
    on_earth = wanted != "file" and WGS84 in systems
    if wanted != "file":
        if len(set(systems)) > 1 and (on_earth or all(systems)):
            words = {WGS84: "longitude and latitude", "": "plain coordinates"}
            firsts = {crs: names[systems.index(crs)] for crs in dict.fromkeys(systems)}
            listed = ", but ".join(f"{name} has {words.get(crs, f'the crs {crs}')}" for crs, name in firsts.items())
            raise accel.InputError(f"{listed}; convert one, or give --unit file to compare the numbers as they are")
        unit, factors = ("m", factors) if on_earth else one_unit([file.unit for file in files], names)
        if wanted and unit not in LENGTHS:
            raise accel.InputError(
                f"--unit {wanted} needs longitude and latitude, or columns that state a length's unit"
            )
        if wanted:
            unit, factors = wanted, [factor * LENGTHS[unit] / LENGTHS[wanted] for factor in factors]
    shapes = []
    for file, name, factor in zip(files, names, factors, strict=True):
        # A table has heights only if they were asked for.
        is_flat = planar or (on_earth and not heights and file.format != "csv")
        for shape in file.shapes:
            if heights and shape.points.shape[1] < 3:
                raise accel.InputError("--heights was given, but a curve has none", name)
            if on_earth and (outside := (abs(shape.points[:, :2]) > [360, 90]).any(axis=1)).any():
                lon, lat = shape.points[outside][0, :2]
                problem = f"the longitude {lon:g} and latitude {lat:g} are no place on Earth"
                raise accel.InputError(f"{problem}; swap them, or give --unit file if they are not degrees", name)
            with np.errstate(over="ignore"):
                shapes.append(shape._replace(points=shape.points[:, : 2 if is_flat else None] * factor))
    # Map programs often write a height of zero.
    if not any(shape.points[:, 2:].any() for shape in shapes):
        shapes = [shape._replace(points=shape.points[:, :2]) for shape in shapes]
    return shapes, unit or "file", on_earth
