"""Masks for painting regions. They are indexed [x, y, z], and lengths are in sites."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel

from .._checks import whole
from ._checks import amount, three

Mask = NDArray[np.bool_]
Shape = tuple[int, int, int]


def checked(mask: Any, shape: Shape) -> Mask:
    array = np.asarray(mask)
    if array.dtype != np.bool_ or array.shape != shape:
        raise accel.InputError(
            f"a mask must be an array of bools of shape {shape}, indexed [x, y, z], "
            f"but this holds {array.dtype} and has the shape {array.shape}"
        )
    return array


def _offsets(shape: Shape, point: Any, what: str) -> list[NDArray[Any]]:
    """From the point to each site, along each axis."""
    coordinates = three(point, what)
    if not all(isinstance(value, numbers.Real) and math.isfinite(value) for value in coordinates):
        raise accel.InputError(f"{what} must be three finite numbers, not {point!r}")
    return [axis - float(value) for axis, value in zip(np.indices(shape, sparse=True), coordinates, strict=True)]


def box(shape: Shape, low: Any, high: Any) -> Mask:
    x, y, z = (
        (above >= 0) & (below < 0)
        for above, below in zip(_offsets(shape, low, "low"), _offsets(shape, high, "high"), strict=True)
    )
    return x & y & z


def ellipsoid(shape: Shape, center: Any, radius: Any) -> Mask:
    radii = (radius,) * 3 if isinstance(radius, numbers.Real) else three(radius, "radius")
    a, b, c = (amount(each, "a radius", positive=True) for each in radii)
    x, y, z = _offsets(shape, center, "center")
    # Without a division, whole numbers give an exact answer on the surface.
    inside: Mask = (x * b * c) ** 2 + (y * a * c) ** 2 + (z * a * b) ** 2 <= (a * b * c) ** 2
    return inside


def capsule(shape: Shape, start: Any, end: Any, radius: Any) -> Mask:
    radius = amount(radius, "a radius", positive=True)
    offsets, beyond = _offsets(shape, start, "start"), _offsets(shape, end, "end")
    axis = [float(a.flat[0] - b.flat[0]) for a, b in zip(offsets, beyond, strict=True)]
    along = sum(offset * part for offset, part in zip(offsets, axis, strict=True))
    share = np.clip(along / (sum(part * part for part in axis) or 1.0), 0, 1)
    x, y, z = (offset - share * part for offset, part in zip(offsets, axis, strict=True))
    inside: Mask = x * x + y * y + z * z <= radius * radius
    return inside


def dilate(mask: Mask, layers: Any, reflecting: tuple[bool, ...]) -> Mask:
    """Grow by whole cubes of 3 x 3 x 3, so that the new layer is joined face to face and can be diffused in."""
    layers = whole(layers, "layers")
    for axis, walls in enumerate(reflecting):
        for _ in range(min(layers, mask.shape[axis])):
            up, down = np.roll(mask, 1, axis), np.roll(mask, -1, axis)
            if walls:
                up.swapaxes(0, axis)[0] = down.swapaxes(0, axis)[-1] = False
            mask = mask | up | down
    return mask.copy()
