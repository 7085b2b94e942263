"""Fréchet distances of open curves, closed curves and simple polygons."""

from ._api import distance, distance_matrix, distances, matches, within, within_each

__all__ = ["distance", "distance_matrix", "distances", "matches", "within", "within_each"]
