"""Runs on every rank: the matrix of all pairs, against the plain recurrence."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import accel
from accel.algorithms import frechet

comm, rng = accel.distributed.world(), np.random.default_rng(0)
curves = [rng.random((count, 2)) for count in (3, 5, 4, 1, 6)]


def discrete(p, q):
    table = np.full((len(p) + 1, len(q) + 1), np.inf)
    table[0, 0] = 0
    for i, j in itertools.product(range(len(p)), range(len(q))):
        table[i + 1, j + 1] = max(np.linalg.norm(p[i] - q[j]), min(table[i, j], table[i + 1, j], table[i, j + 1]))
    return table[-1, -1]


# Two curves are one pair, which leaves the other ranks idle.
for some in (curves, curves[:2]):
    expected = [[discrete(p, q) for q in some] for p in some]
    assert_allclose(frechet.distance_matrix(some, "discrete", comm=comm), expected, rtol=1e-12)
    table = np.array(expected) + np.diag([np.inf] * len(some))
    queries, nearest, distances = frechet.matches(some, kind="discrete", nearest=1, comm=comm)
    assert (queries.tolist(), nearest.tolist()) == (list(range(len(some))), table.argmin(1).tolist())
    assert_allclose(distances, table.min(1), rtol=1e-12)
with pytest.raises(accel.InputError, match="curve 1"):
    frechet.distance_matrix([curves[0], [[np.nan, 0]] if comm.rank == comm.size - 1 else curves[1]], comm=comm)
if comm.rank == 0:
    print("all is well")
