"""Launches the kernels of the point grid and the mesh."""

import numpy as np

import accel
from accel import spatial, xp

FOLDERS = ["accel/spatial"]


@accel.kernel
def ask(grid, mesh, places, out):
    i = accel.global_id(0)
    out[i] = mesh.ray(places[i], (1, 2, 3)).triangle + mesh.closest(places[i]).triangle + mesh.contains(places[i])
    for j, _ in grid.near(places[i]):
        out[i] += j


def run():
    points = accel.asarray(np.random.default_rng(0).random((30, 3), np.float32))
    grid, mesh = spatial.PointGrid(points, 0.3, (1, np.inf, 1)), spatial.Mesh(points, np.arange(30).reshape(10, 3))
    ask.over(8)(grid, mesh, points, xp.zeros(8, dtype=xp.int32))
