"""Masks for painting regions. They are indexed [x, y, z], and lengths are in sites."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel

from .._checks import whole
from .._memory import require_room
from ._checks import amount, three

Mask = NDArray[np.bool_]
Shape = tuple[int, int, int]

# The sixth power of a length must be finite.
_FARTHEST = 1e50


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
    if not all(isinstance(value, numbers.Real) and abs(value) <= _FARTHEST for value in coordinates):  # type: ignore[operator]
        raise accel.InputError(f"{what} must be three finite numbers, within {_FARTHEST:g} of 0, not {point!r}")
    return [axis - float(value) for axis, value in zip(np.indices(shape, sparse=True), coordinates, strict=True)]


def _radius(value: Any) -> float:
    if not 1 / _FARTHEST <= (radius := amount(value, "a radius", positive=True)) <= _FARTHEST:
        raise accel.InputError(f"a radius must be from {1 / _FARTHEST:g} to {_FARTHEST:g} sites, not {value!r}")
    return radius


def box(shape: Shape, low: Any, high: Any) -> Mask:
    x, y, z = (
        (above >= 0) & (below < 0)
        for above, below in zip(_offsets(shape, low, "low"), _offsets(shape, high, "high"), strict=True)
    )
    return x & y & z


def ellipsoid(shape: Shape, center: Any, radius: Any) -> Mask:
    radii = (radius,) * 3 if isinstance(radius, numbers.Real) else three(radius, "radius")
    a, b, c = (_radius(each) for each in radii)
    x, y, z = _offsets(shape, center, "center")
    # Without a division, whole numbers give an exact answer on the surface.
    inside: Mask = (x * b * c) ** 2 + (y * a * c) ** 2 + (z * a * b) ** 2 <= (a * b * c) ** 2
    return inside


def capsule(shape: Shape, start: Any, end: Any, radius: Any) -> Mask:
    radius = _radius(radius)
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
        grown, wanted = 0, min(layers, mask.shape[axis])
        while grown < wanted:
            # Each site has become a run, which copies of itself extend by its own reach without a gap.
            shift = min(grown + 1, wanted - grown)
            up, down = np.roll(mask, shift, axis), np.roll(mask, -shift, axis)
            if walls:
                up.swapaxes(0, axis)[:shift] = down.swapaxes(0, axis)[-shift:] = False
            mask, grown = mask | up | down, grown + shift
    return mask.copy()


def require_room_to_paint(shape: Shape, site_bytes: int) -> None:
    """Refuse a lattice whose masks, at so many bytes a site, would not fit in the host's memory."""
    sites = math.prod(shape)
    sizes = [sites] * site_bytes + [64 * sum(shape)]
    try:
        require_room(accel.distributed.host_backend(), f"painting {sites:,} sites", sizes)
    except accel.OutOfMemoryError as error:
        raise accel.InputError(str(error)) from None
