"""Two small runs whose every bit is known."""

import pytest

from accel.algorithms import rdme
from tests.rdme.cases import EXACT_2_IDS, EXACT_2_SITES, digest, exact_2
from tests.rdme.oracle import Case, Oracle, philox

COUNTERS_2 = {"refused": 3803, "fired": 387, "blocked": 147, "saturated": 0}


def started_2():
    oracle = Oracle(exact_2(), 2024)
    added = [
        oracle.add(site, species) for site, species in zip(EXACT_2_SITES.tolist(), EXACT_2_IDS.tolist(), strict=True)
    ]
    return oracle, added


def test_the_oracle_gives_the_known_bits():
    assert philox((0, 0, 0, 0), 0) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    oracle, added = started_2()
    assert (sum(added), digest(oracle.slots)) == (177, "0edd961fc21f4243")
    oracle.step(50)
    assert (digest(oracle.slots), oracle.counters) == ("d3b2a7a3e92db3f4", COUNTERS_2)


def check_1(lattice, backend=None):
    case = Case((4, 1, 1), [1, 2], [[[0.25, 0.25]]], places=4, capacities=(4,), lattice=lattice)
    simulation = rdme.Simulation(case.model(), seed=42, backend=backend)
    simulation.set_slots([[1, 1, 2, 0], [2, 0, 0, 0], [1, 2, 0, 0], [0, 0, 0, 0]])
    for expected in ([1, 1], [2], [2], [1, 2]), ([1, 1, 2], [2], [], [1, 2]), ([1, 2], [2, 1], [], [1, 2]):
        simulation.step()
        assert tuple([s for s in site if s] for site in simulation.slots.tolist()) == expected
    assert simulation.counters["refused"] == 1


def check_2(lattice):
    simulation = rdme.Simulation(exact_2(lattice).model(), seed=2024)
    assert simulation.add(EXACT_2_SITES, EXACT_2_IDS).sum() == 177
    assert digest(simulation.slots) == "0edd961fc21f4243"
    simulation.step(50)
    assert simulation.slots.dtype == {"byte": "uint8", "int": "uint32"}[lattice]
    assert digest(simulation.slots) == "d3b2a7a3e92db3f4"
    assert simulation.counts() == {"S1": 35, "S2": 80, "S3": 15}
    assert simulation.counters == COUNTERS_2
    assert simulation.occupancy_histogram(7).tolist() == [5, 3, 8, 3, 11, 6, 15, 9]


@pytest.mark.slow(but_on=("numpy", "cpu", "gpu"))
def test_the_second_case_begins_alike_on_each_backend(backend):
    simulation, (oracle, _) = rdme.Simulation(exact_2().model(), seed=2024), started_2()
    simulation.set_slots(oracle.slots)
    simulation.step(3)
    oracle.step(3)
    assert (digest(simulation.slots), simulation.counters) == (digest(oracle.slots), oracle.counters)


def test_the_first_case_on_an_int_lattice():
    check_1("int", "numpy")


def test_the_second_case_from_its_additions_to_its_histogram(quick_backend):
    check_2("byte")


@pytest.mark.slow
@pytest.mark.parametrize("lattice", ["byte", "int"])
@pytest.mark.parametrize("check", [check_1, check_2])
def test_both_cases_at_both_widths(backend, check, lattice):
    check(lattice)
