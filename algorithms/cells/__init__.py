"""The mechanics of spherical cells, with growth, division, death and substances, all on the device."""

from ._cells import Cells
from ._grid import Grid
from ._mechanics import sphere_force
from ._models import model
from ._neighbours import Neighbours
from ._simulation import Simulation

__all__ = ["Cells", "Grid", "Neighbours", "Simulation", "model", "sphere_force"]
