"""Launches the kernels of the Fréchet distances."""

from unittest import mock

import numpy as np

from accel.algorithms import frechet
from accel.algorithms.frechet import _api, _closed, _paths, _sweep, _tiles

FOLDERS = ["algorithms/frechet"]


def run():
    rng = np.random.default_rng(0)
    frechet.distances(rng.random((3, 2, 4, 2), np.float32), "discrete", dtype="float32")
    frechet.matches(rng.random((3, 4, 2)), kind="discrete", nearest=1, dtype="float32")
    # Two tiles across.
    p, q = rng.random((2, 35, 2))
    for kernel in (_tiles.in_teams, _tiles.in_vectors, _tiles.singly):
        with mock.patch.object(_sweep, "method_for", return_value=(kernel, 1)):
            frechet.distance(p, q, "discrete")
    _paths.feasible_path(_api.pack([p[:3], q[:3]], str, 2, "continuous", float, None), "continuous", 2.0)
    dart = np.array([(1, 0), (2, 10), (1, 1), (0, 10)])
    with mock.patch.object(_closed, "_SMALL_STACK", 1):
        assert frechet.distance(dart, dart + np.array([0, 1]), "polygon") == 1
