"""Runs on every rank: a lattice in slabs has the single process's bits.

The arguments are a folder to write in, and how much to check: "steps", "operations" or "everything".
"""

import dataclasses
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import accel
from accel.algorithms import rdme
from accel.algorithms.rdme import _placement
from accel.algorithms.rdme._forms import Choice
from accel.algorithms.rdme._model import Event
from tests.rdme.cases import assert_agree, random_case, scattered, simulation_like

warnings.filterwarnings("ignore", "some sites would fire")
comm, folder, extent = accel.distributed.world(), Path(sys.argv[1]), sys.argv[2]
GENERAL, CROWDED = Choice("general"), Choice("crowded", 32)
DILUTE, FORESEEN = Choice("dilute", 256, 32), Choice("dilute", 1024, 32, foresees=True)
FUSED = Choice("dilute", 1024, 64, fused=4096)


def case_of(shape, walls, places=6, species=4, **options):
    case = random_case(5, shape, places, species, **options)
    return dataclasses.replace(case, reflecting=(False, True, walls))


def check_steps(case, turns, steps=3, members=2):
    """Against the rules in plain Python. In each turn, the ranks take its forms in rotation."""
    oracles = [scattered(case, 1.5, 2**63 + 1, replicate, 2**32 - 2) for replicate in range(members)]
    simulation = simulation_like(oracles, comm=comm)
    assert simulation._lattice.shape[2] <= -(-case.shape[2] // comm.size) + 4
    for forms in turns:
        simulation._stepper.forced = forms[comm.rank % len(forms)]
        simulation._stepper.forget_density()
        simulation.step(steps)
        for oracle in oracles:
            oracle.step(steps)
        assert_agree(simulation, oracles)
    assert all(oracle.counters["fired"] and oracle.counters["refused"] for oracle in oracles)


def use(simulation, path, resumed_on):
    """Yields all that the operations tell."""
    rng, sites = np.random.default_rng(1), len(simulation.types)
    where, ids = rng.integers(sites, size=300), rng.integers(1, 5, 300)
    simulation.distribute("S1", 60)
    simulation.distribute("S2", concentration=1e-27, region="r1")
    yield simulation.can_add(where, ids), simulation.add(where, ids), simulation.add([], [])
    yield simulation.remove(where[:50], ids[::6], replicate=1), simulation.add([sites - 1], "S1"), simulation.slots
    # These spill over the ends of the lattice and of slabs, and leave gaps between the planes within reach.
    heaps = np.tile([0, sites // 2], 60 if extent == "everything" else 8)
    yield simulation.correct_overflows(heaps, "S1", 2), simulation.correct_overflows([0], "S2", 99)
    yield simulation.remove(where, ids), simulation.occupancy, simulation.occupancy_histogram(9), simulation.counts()
    simulation.save(path)
    simulation.diffuse()
    simulation.react()

    def hook(running):
        running.set_region("r1", np.arange(sites).reshape(2, 1, -1) % 3 == 0, capacity=99)
        running.set_sizes({"S1": 1})

    simulation.step(1, hook=hook)
    simulation.save(path, append=True)
    simulation = rdme.Simulation.load(path, comm=resumed_on)
    simulation.step()
    yield simulation.slots, simulation.counters, simulation.types, simulation.steps

    with pytest.raises(accel.InputError, match="do not fit") as no_room:
        simulation.distribute("S1", 10**6)
    with pytest.raises(accel.InputError, match="does not exist"):
        simulation.save(folder / "absent" / "run.lm")
    slots = simulation.slots
    slots[1, -1, :2] = 0, 1
    simulation.set_slots(slots, simulation.occupancy)
    with pytest.raises(accel.InputError, match=f"site {sites - 1} has a gap"):
        simulation.step()
    yield str(no_room.value), simulation.validate()


def check_operations(walls):
    h5py = pytest.importorskip("h5py")
    # More planes than a band has.
    model = case_of((2, 1, 37), walls).model()
    paths = folder / "split.lm", folder / f"single-{comm.rank}.lm"
    split, single = (
        list(use(rdme.Simulation(model, seed=3, replicates=2, comm=each), path, each))
        for each, path in zip((comm, None), paths, strict=True)
    )
    assert_equal(split, single)
    with h5py.File(paths[0]) as ours, h5py.File(paths[1]) as theirs:
        names = []
        theirs.visit(names.append)
        for name in names:
            assert_equal(dict(ours[name].attrs), dict(theirs[name].attrs))
            if isinstance(theirs[name], h5py.Dataset):
                assert_array_equal(ours[name], theirs[name], strict=True)
    comm.Barrier()


def check_chosen_form():
    """On a lattice that is large enough for windows, and for so long that a single process records its steps."""
    model = case_of((40, 24, 31), False, places=16, tight=False, births=False).model()
    model.place("S1", 3000)
    split, single = (rdme.Simulation(model, comm=each) for each in (comm, None))
    for each in (split, single):
        each.step(131)
    assert_equal((split.slots, split.counters), (single.slots, single.counters))
    forms = comm.allgather(single._stepper.choice.form)
    assert len(set(forms)) > 1 or split._stepper.choice.form == forms[0]


_placement._DRAWS_AT_ONCE = 16
if extent == "steps":
    # Each slab is as thin as can be, but for the first.
    for walls in (False, True):
        check_steps(case_of((4, 2, 2 * comm.size + 1), walls), [[GENERAL]], members=1)
elif extent == "operations":
    check_steps(case_of((1, 1, 9), walls=False), [[DILUTE], [CROWDED, DILUTE]], steps=2)
    check_operations(walls=False)
else:
    # Ranks that are asked for forms that do not mix must settle that.
    check_steps(case_of((7, 3, 13), False), [[FORESEEN, FUSED, DILUTE], [GENERAL, DILUTE, CROWDED]], 10)
    # An int lattice, with heads of 16 bits.
    check_steps(case_of((5, 2, 9), True, 5, 300), [[CROWDED], [FUSED]], members=1)
    for walls in (False, True):
        check_operations(walls)
    check_chosen_form()

if extent != "steps":
    # An event removes and adds the same particles, whichever rank holds them.
    model = rdme.Model((2, 2, 9), 1.0, 1.0)
    for name in "AB":
        model.species(name, 0.1)
        model.place(name, 60)
    model._events = [Event(1.0, "'swap'", [("A", 25.0, None), ("B", ["plus", ["count", 1], 30.0], None)], [])]
    model._outputs = {"total": ["plus", ["count", 1], ["count", 2]]}
    split, single = (rdme.Simulation(model, replicates=2, comm=each) for each in (comm, None))
    for each in (split, single):
        each.step(2)
    assert_array_equal(split.slots, single.slots)
    assert split.outputs()["total"].tolist() == [115, 115]

if comm.size > 1:
    with pytest.raises(accel.InputError, match=f"cannot feed {comm.size} ranks"):
        rdme.Simulation(rdme.Model((8, 8, 2 * comm.size - 1), 1.0, 1.0), comm=comm)
if comm.rank == 0:
    print("all is well")
