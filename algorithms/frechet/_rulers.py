"""Measures curves: as they are, or in metres on WGS 84."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import accel

from .._extras import require
from ._curves import Curves, Indices, Points, positions
from ._kinds import KINDS

Packer = Callable[[list[Points]], Curves]

# The Earth's mean radius, in metres.
_RADIUS = 6_371_008.8
# Beyond this distance a chord of the ellipsoid says less about the way round it than a chord of the sphere does.
_FAR = 13e6
# A piece of 2 km lies 8 cm below the ground at most. A long curve has longer pieces, so that it stays quick.
_PIECE, _MOST_PIECES = 2e3, 256
# Polygons need a map. This far from its middle, it is stretched by 0.4%; and edges this long are nearly straight on it.
_MAP_RADIUS, _MAP_PIECE = 1e6, 5e4


class Ruler:
    """Measures along straight lines. `points` are the vertices of each curve, and `curves` has them on the device."""

    def __init__(self, points: list[Points], kind: str, pack: Packer) -> None:
        self.points, self._method, self.curves = points, KINDS[kind], pack(points)

    def straight(self, distance: float) -> tuple[Curves, float]:
        """The curves on the device, and how long a straight line between them is that stands for this distance."""
        return self.curves, distance

    def reach(self, distances: Points) -> Points:
        """How far apart two of `curves` can be, at most, that are within each of these distances."""
        return distances

    def distances(self, pairs: Indices, tolerance: float) -> Points:
        return self._method.distances(self.curves, pairs, tolerance)

    def within(self, pairs: Indices, eps: Points) -> Any:
        return self._method.within(self.curves, pairs, eps)


class _GroundRuler(Ruler):
    """Measures chords through the Earth, which has no seam and no pole, and gives the way round it.

    The longer a chord, the longer that way, so the coupling that is best for one is best for the other.
    """

    def __init__(self, places: list[Points], kind: str, pack: Packer) -> None:
        self._on_sphere = functools.cache(lambda: pack(_in_space(places, f"+R={_RADIUS}")))
        super().__init__(_in_space(places), kind, pack)

    def straight(self, distance: float) -> tuple[Curves, float]:
        return self.curves if distance <= _FAR else self._on_sphere(), float(_chords(distance))

    def reach(self, distances: Points) -> Points:
        # Near the change to the sphere, a pair may be measured on either figure.
        return np.where(distances < 0.98 * _FAR, _chords(distances), np.inf)

    def within(self, pairs: Indices, eps: Points) -> Any:
        holds, far = np.empty(len(pairs), bool), eps > _FAR
        if not far.all():
            holds[~far] = super().within(pairs[~far], _chords(eps[~far]))
        if far.any():
            holds[far] = self._method.within(self._on_sphere(), pairs[far], _chords(eps[far]))
        return holds

    def distances(self, pairs: Indices, tolerance: float) -> Points:
        arcs = _arcs(super().distances(pairs, tolerance))
        if (far := arcs > _FAR).any():
            arcs[far] = _arcs(self._method.distances(self._on_sphere(), pairs[far], tolerance))
        return arcs


def _chords(arcs: Any) -> Points:
    # The allowance is for rounding, so that a pair is within the distance that was reported for it.
    return np.asarray(2 * _RADIUS * np.sin(np.minimum(arcs / (2 * _RADIUS), math.pi / 2)) * (1 + 1e-14))


def _arcs(chords: Points) -> Points:
    return np.asarray(2 * _RADIUS * np.arcsin(np.minimum(chords / (2 * _RADIUS), 1)))


def _pyproj() -> Any:
    return require("pyproj", "measuring longitude and latitude without --unit file")


def _in_space(places: list[Points], figure: str = "+ellps=WGS84") -> list[Points]:
    """Metres east, north and up from the first place, so that a plot of the first two looks like a map."""
    origin = f"+lon_0={places[0][0, 0]:.9f} +lat_0={places[0][0, 1]:.9f}"
    steps = f"+proj=pipeline {figure} +step +proj=cart +step +proj=topocentric {origin}"
    transform = _pyproj().Transformer.from_pipeline(steps).transform
    return [np.column_stack(transform(*np.pad(each, ((0, 0), (0, 3 - each.shape[1]))).T)) for each in places]


def _along_geodesics(geod: Any, places: Points, piece: float) -> Points:
    """With vertices added to long edges, which would otherwise tunnel through the Earth."""
    azimuths, _, lengths = map(np.asarray, geod.inv(*places[:-1, :2].T.tolist(), *places[1:, :2].T.tolist()))
    counts = np.maximum(np.ceil(lengths / max(piece, lengths.sum() / _MOST_PIECES)), 1).astype(np.int64)
    edges, steps = positions(counts)
    shares = steps / counts[edges]
    # This gives the heights, and leaves the file's own vertices exact.
    dense = places[edges] + shares[:, None] * np.diff(places, axis=0)[edges]
    new = np.flatnonzero(steps)
    starts = np.column_stack([places[edges, :2], azimuths[edges], shares * lengths[edges]])[new]
    dense[new, :2] = np.column_stack(geod.fwd(*starts.T.tolist())[:2])
    return np.concatenate([dense, places[-1:]])


def _on_map(places: list[Points]) -> list[Points]:
    """An azimuthal equidistant map round the middle of all places."""
    lon, lat = np.radians(np.concatenate(places).T)
    vectors = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    x, y, z = vectors.min(axis=1) + vectors.max(axis=1)
    middle = {"lon_0": math.degrees(math.atan2(y, x)), "lat_0": math.degrees(math.atan2(z, math.hypot(x, y)))}
    project = _pyproj().Proj(proj="aeqd", ellps="WGS84", **middle)
    points = [np.column_stack(project(*each.T.tolist())) for each in places]
    if not np.hypot(*np.concatenate(points).T).max() <= _MAP_RADIUS:
        raise accel.InputError(
            f"polygons need one flat map, and these reach past its limit of {_MAP_RADIUS / 1000:,.0f} km from the "
            "middle; give --kind closed to compare their outlines"
        )
    return points


def ruler_on_earth(places: list[Points], kind: str, pack: Packer) -> Ruler:
    """For rows of longitude and latitude. With heights too, a distance is the straight line through space."""
    if len({each.shape[1] for each in places}) > 1:
        raise accel.InputError("only some of the curves have heights; give --planar to leave them out")
    has_heights, geod = places[0].shape[1] > 2, _pyproj().Geod(ellps="WGS84")
    if kind == "polygon" and not has_heights:
        return Ruler(_on_map([_along_geodesics(geod, each, _MAP_PIECE) for each in places]), kind, pack)
    if not kind.startswith("discrete"):
        closing = slice(0, int(kind != "continuous"))
        places = [_along_geodesics(geod, np.concatenate([each, each[closing]]), _PIECE) for each in places]
    return Ruler(_in_space(places), kind, pack) if has_heights else _GroundRuler(places, kind, pack)
