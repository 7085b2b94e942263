"""Searches among points and triangles, for use inside any kernel."""

from ._grid import PointGrid
from ._mesh import Hit, Mesh

__all__ = ["Hit", "Mesh", "PointGrid"]
