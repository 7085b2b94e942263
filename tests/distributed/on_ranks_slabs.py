"""Runs on every rank: halos, scatter, gather and all-reduce against plain NumPy, and the heat example."""

import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import accel
from accel import distributed, xp

comm = distributed.world()
accel.use(distributed.rank_backend())
whole = np.arange(13 * 3, dtype=np.int32).reshape(13, 3) + 1
uneven = [2] * (comm.size - 1) + [15 - 2 * comm.size]

for periodic, outer_halos, sizes in [(True, True, None), (False, True, uneven), (False, False, None)]:
    slabs = distributed.Slabs(13, depth=2, periodic=periodic, sizes=sizes, outer_halos=outer_halos)
    assert slabs.stop - slabs.start == slabs.sizes[comm.rank] and sum(slabs.sizes) == 13
    padded = np.pad(whole, ((2, 2), (0, 0)), "wrap" if periodic else "constant")
    expected = padded[slabs.start + 2 - slabs.own.start :][: slabs.rows]
    assert outer_halos or expected.all()
    last = comm.size - 1
    slab = slabs.scatter(accel.asarray(whole) if comm.rank == last else None, root=last)
    assert_array_equal(slab.to_numpy(), expected)

    # Two arrays at once, of which one is strided. What no neighbour fills must stay.
    first, second = accel.asarray(np.full_like(expected, -1)), accel.asarray(np.full_like(expected.T, -1, order="C")).T
    first[slabs.own], second[slabs.own] = expected[slabs.own], 7 * expected[slabs.own]
    slabs.exchange(first, second)
    assert_array_equal(first.to_numpy(), np.where(expected, expected, -1))
    assert_array_equal(second.to_numpy(), np.where(expected, 7 * expected, -1))
    gathered = slabs.gather(second)
    assert gathered is None if comm.rank else (gathered.to_numpy() == 7 * whole).all()

mine = np.array([comm.rank, -comm.rank, 1.5, *np.where(np.arange(comm.size) == comm.rank, np.nan, 1)])
for operation in ("sum", "min", "max"):
    expected = getattr(np, operation)(comm.allgather(mine), axis=0)
    assert_array_equal(distributed.all_reduce(accel.asarray(mine), operation).to_numpy(), expected)
assert int(distributed.all_reduce(accel.asarray(2))) == 2 * comm.size

with pytest.raises(accel.InputError, match=f"cannot feed {comm.size} ranks, as each needs at least 4"):
    distributed.Slabs(4 * comm.size - 1, depth=4)
with pytest.raises(accel.InputError, match="add up to 13"):
    distributed.Slabs(13, sizes=[14] * comm.size)
with pytest.raises(ValueError, match="with its halos"):
    slabs.exchange(xp.empty(99))
with pytest.raises(ValueError, match="has 13 rows"):
    slabs.scatter(whole[1:])
if comm.size > 1:
    with pytest.raises(accel.InputError, match="disagree"):
        distributed.Slabs(13, depth=comm.rank)

plate = np.random.default_rng(0).random((7, 9), np.float32)
plate[:, [0, -1]] = 0
result = runpy.run_path("examples/heat.py")["simulate"](plate, 7, 5)
for _ in range(5):
    around = np.pad(plate, 1)
    plate[:, 1:-1] = (around[:-2, 2:-2] + around[2:, 2:-2] + around[1:-1, 1:-3] + around[1:-1, 3:-1]) / 4
if comm.rank == 0:
    assert_allclose(result.to_numpy(), plate, rtol=1e-5)
    print("all is well")
