"""Runs on every rank: a split board is the single process's. The argument is a folder to write in."""

import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel.algorithms import life

comm, folder = accel.distributed.world(), Path(sys.argv[1])

# The tall board has halos several rows deep.
for edge, width, height, generations in [("torus", 150, 1201, 11), ("dead", 70, 7, 4)]:
    split = life.Simulation.random(width, height, seed=3, edge=edge, comm=comm)
    single = life.Simulation.random(width, height, seed=3, edge=edge, backend="numpy")
    assert split._boards.size.height < height / comm.size + 20
    start = single.cells
    for count in (1, generations - 1):
        split.step(count)
        single.step(count)
        assert_array_equal(split.cells, single.cells)
    assert (split.population, split.generation, split.shape) == (single.population, generations, (height, width))
    assert_array_equal(split._boards.shrunk(50, 400), single._boards.shrunk(50, 400))
    assert_array_equal(life.run(start, generations, edge=edge, comm=comm), single.cells)
    split.save(folder / "split.rle")
    single.save(folder / f"single{comm.rank}.rle")
    assert (folder / "split.rle").read_bytes() == (folder / f"single{comm.rank}.rle").read_bytes()
    assert_array_equal(life.Simulation.load(folder / "split.rle", comm=comm).cells, single.cells)

# Two gliders leave the first board by opposite corners, so its rows move between the ranks.
(parting := folder / f"parting{comm.rank}.rle").write_text("3o$o$bo4$7bo$8bo$6b3o!")
split, single = life.Simulation.load(parting, comm=comm), life.Simulation.load(parting, backend="numpy")
first_shape = split.shape
for each in (split, single):
    each.step(300)
assert split.population == 10 and split.shape != first_shape
assert_array_equal(split.cells, single.cells)

with pytest.raises(accel.InputError, match="does not exist"):
    split.save(folder / "absent" / "board.rle")
with pytest.raises(accel.InputError, match="stack"):
    life.Simulation(np.zeros((2, 8, 8)), comm=comm)
if comm.rank == 0:
    print("all is well")
