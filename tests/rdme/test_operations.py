"""Steps and edits against plain Python, and what they must conserve. Lattices of 5 slots share their kernels."""

import dataclasses

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import accel
from accel.algorithms import rdme
from tests.rdme.cases import assert_agree, exact_2, random_case, scattered, simulation_like
from tests.rdme.oracle import Case

pytestmark = [
    pytest.mark.filterwarnings("ignore:some sites would fire", "ignore:.*can never fire", "ignore:.*fits in no site")
]

properties = settings(
    max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck), derandomize=True
)
cases = st.builds(
    random_case,
    st.integers(0, 2**32),
    st.tuples(*[st.integers(1, 4)] * 3),
    st.just(5),
    st.integers(1, 6),
    regions=st.integers(1, 3),
    reactions=st.integers(0, 7),
)


def small(capacity=6, **options):
    model = rdme.Model((4, 3, 2), 1.0, 1.0, slots=5, capacity=capacity, **options)
    model.species("A", 0.25)
    model.species("B", 0.25, size=4)
    return model


@properties
@given(cases, st.floats(0, 5), st.integers(0, 2**64 - 1), st.integers(0, 2**40))
def test_steps_follow_the_rules(quick_backend, case, density, seed, step):
    oracles = [scattered(case, density, seed, replicate, step) for replicate in (7, 8)]
    simulation = simulation_like(oracles)
    simulation.step(3)
    for oracle in oracles:
        oracle.step(3)
    assert_agree(simulation, oracles)


@properties
@given(cases, st.floats(0, 5), st.integers(0, 2**64 - 1))
def test_mass_is_conserved_and_no_site_overfills(quick_backend, case, density, seed):
    # Each species weighs its id, which these reactions conserve whatever the sizes.
    pairs = [(a, b) for a in (1, 2, 3) for b in range(a, 4) if a + b <= len(case.sizes)]
    reactions = [each for a, b in pairs for each in (((a, b), (a + b,), 0.03, None), ((a + b,), (a, b), 0.1, None))]
    oracle = scattered(dataclasses.replace(case, reactions=reactions), density, seed)
    simulation, capacities = simulation_like([oracle]), np.array(case.capacities)[case.types]
    for _ in range(4):
        simulation.step(5)
        slots = simulation.slots[0]
        occupancy = np.array([0, *case.sizes])[slots].sum(1)
        assert slots.sum() == oracle.slots.sum()
        assert (occupancy <= capacities).all() and (occupancy == simulation.occupancy[0]).all()
        assert not ((slots[:, :-1] == 0) & (slots[:, 1:] != 0)).any()


def check_edits(case, density, seed):
    rng, oracles = np.random.default_rng(seed), [scattered(case, density, replicate=k) for k in (0, 1)]
    simulation = simulation_like(oracles)
    for operation in ("can_add", "add", "remove", "correct_overflows", "add"):
        count, radius = rng.integers(30), int(rng.integers(4))
        sites, ids = rng.integers(case.sites, size=count).tolist(), rng.integers(1, len(case.sizes) + 1, count).tolist()
        plain = {
            "can_add": lambda oracle, site, s: oracle.allowed(site, [*oracle.cells[site], s]),
            "add": lambda oracle, site, s: oracle.add(site, s),
            "remove": lambda oracle, site, s: oracle.remove(site, s),
            "correct_overflows": lambda oracle, site, s, radius=radius: oracle.correct_overflow(site, s, radius),
        }[operation]
        found = getattr(simulation, operation)(sites, ids, *[radius] * (operation == "correct_overflows"))
        assert found.tolist() == [[plain(oracle, *each) for each in zip(sites, ids, strict=True)] for oracle in oracles]
        assert_agree(simulation, oracles)
        assert not simulation.validate()[1].any()
    for by_count, measure in ((False, oracles[1].occupancy), (True, len)):
        expected = np.bincount([min(measure(cell), 3) for cell in oracles[1].cells], minlength=4)
        assert simulation.occupancy_histogram(3, particles=by_count)[1].tolist() == expected.tolist()
    counts = np.bincount(oracles[1].slots.ravel(), minlength=len(case.sizes) + 1)[1:]
    assert [each[1] for each in simulation.counts().values()] == counts.tolist()


@properties
@given(cases, st.floats(0, 5), st.integers(0, 2**32))
def test_edits_are_as_if_one_by_one(quick_backend, case, density, seed):
    check_edits(case, density, seed)


@pytest.mark.slow
@pytest.mark.parametrize("species", [4, 1500])
def test_edits_on_each_backend_and_width(backend, species):
    check_edits(random_case(3, (5, 4, 3), 5, species), 3, 0)


@pytest.mark.parametrize("form", ["tables", "direct"])
def test_the_parts_of_a_step_make_a_step(quick_backend, form):
    oracle = scattered(exact_2(), 2)
    simulation = simulation_like([oracle])
    for axis, sweep in enumerate((simulation.diffuse_x, simulation.diffuse_y, simulation.diffuse_z)):
        sweep()
        oracle.sweep(axis)
        assert_agree(simulation, [oracle])
    simulation.react(form)
    oracle.react()
    for _ in range(10):
        simulation.diffuse()
        simulation.react(form)
    oracle.step(10)
    assert_agree(simulation, [oracle])
    assert simulation.steps == 11


def test_a_batch_is_its_replicates(quick_backend):
    model = small()
    model.place("A", 30)
    batch, alone = (
        rdme.Simulation(model, seed=5, replicate=2, replicates=3),
        rdme.Simulation(model, seed=5, replicate=4),
    )
    assert batch.remove(range(24), "A", replicate=4).tolist() == alone.remove(range(24), "A").tolist()
    batch.step(9)
    alone.step(9)
    assert (batch.slots[2] == alone.slots).all() and (batch.slots[0] != batch.slots[1]).any()
    assert batch.counts()["A"].tolist() == [30, 30, alone.counts()["A"]]


@pytest.mark.parametrize("operation", ["can_add", "add", "remove", "correct_overflows"])
@pytest.mark.parametrize(
    ("sites", "ids", "cause"),
    [
        ([0, 24], [1, 1], "sites must be from 0 to 23, but entry 1 is 24"),
        ([0, -1], [1, 1], "entry 1 is -1"),
        ([0, 1], [1, 0], "ids must be from 1 to 2"),
        ([0, 1], [1, 3], "entry 1 is 3"),
        ([0, 1], [1], "as many ids"),
        ([0.5], [1], "whole numbers"),
        ([0], ["a"], "did you mean 'A'"),
    ],
)
def test_a_bad_batch_changes_nothing(quick_backend, operation, sites, ids, cause):
    simulation = rdme.Simulation(small())
    simulation.add([0], "A")
    with pytest.raises(accel.InputError, match=cause):
        getattr(simulation, operation)(sites, ids)
    assert getattr(simulation, operation)([], []).shape == (0,)
    assert simulation.counts() == {"A": 1, "B": 0}


def test_validate_flags_each_fault_and_nothing_runs_meanwhile(quick_backend):
    simulation, slots = rdme.Simulation(small()), np.zeros((24, 5), int)
    slots[1, :2], slots[2, 0], slots[3, 1], slots[4, 0] = 2, 9, 1, 1
    occupancy = np.zeros(24, int)
    occupancy[1], occupancy[3], occupancy[4] = 8, 1, 3
    simulation.set_slots(slots, occupancy)
    flags, faulty = simulation.validate()
    assert (flags[:6].tolist(), faulty) == ([0, 1, 2, 4, 8, 0], 4)
    with pytest.raises(accel.InputError, match="site 1 holds more than its capacity"):
        simulation.step()
    simulation.init_site_sizes()
    assert simulation.validate()[0][:6].tolist() == [0, 1, 2, 4, 0, 0]
    assert (simulation.slots == slots).all()


def test_sizes_need_64_bits_and_have_no_cut_off(quick_backend):
    most = 2**31 - 1
    case = Case((3, 1, 1), [most, most - 1, 1], [[[0.5] * 3]], [((3,), (1, 1, 3, 3), 0.1, None)], 5, (most,))
    oracle = scattered(case, 3)
    simulation = simulation_like([oracle])
    simulation.step(30)
    oracle.step(30)
    assert_agree(simulation, [oracle])
    assert simulation.site_occupancy([[1, 2, 3]] * 4, [0, 1, 2, 3]).tolist() == [0, most, 2 * most - 1, 2 * most]
    assert simulation.site_occupancy([1, 1, 2], 3) == simulation.site_occupancy([3, 3], 2, max_count=1) == 2**32 - 1
    model = rdme.Model((1, 1, 1), 1.0, 1.0, capacity=1000)
    for k in range(1, 301):
        model.species(f"S{k}", size=k)
    assert rdme.Simulation(model).size_of([0, 256, "S300"]).tolist() == [0, 256, 300]


def test_changes_that_would_overfill_a_site_are_refused(quick_backend):
    model = small()
    model.region("tight", capacity=2)
    simulation = rdme.Simulation(model)
    simulation.add([5, 5], ["A", "B"])
    with pytest.raises(accel.InputError, match="with these sizes, site 5 holds more than its capacity"):
        simulation.set_sizes({"A": 3})
    with pytest.raises(accel.InputError, match="change to 'tight', site 5"):
        simulation.set_region("tight", model.box((1, 1, 0), (2, 2, 1)))
    assert (simulation.size_of("A"), simulation.occupancy[5], simulation.types.any()) == (1, 5, False)
    simulation.set_sizes([2, 3])
    simulation.set_sizes({"B": 4})
    simulation.set_region("tight", model.box((0, 0, 0), (1, 1, 1)))
    assert simulation.occupancy[5] == 6 and simulation.can_add([5, 0, 0], [1, 1, 2]).tolist() == [False, True, False]


def test_a_hook_can_edit_particles_rates_and_diffusion(quick_backend):
    oracle, called = scattered(exact_2(), 1), []
    simulation = simulation_like([oracle])

    def hook(now):
        called.append(now.steps)
        now.add([3], [1])
        now.set_rate(3, propensity=now.steps / 64)
        now.set_diffusion("S1", now.steps / 64, "default")

    simulation.step(2)
    simulation.step(11, hook=hook, every=4)
    for step in (4, 8, 12):
        oracle.step(4)
        oracle.add(3, 1)
        oracle.case.reactions[3], oracle.case.q[0][0][0] = ((), (1,), step / 64, None), step / 64
    oracle.step()
    assert called == [4, 8, 12]
    assert_agree(simulation, [oracle])


def test_distribute_is_exact_uniform_and_repeats(quick_backend):
    model = rdme.Model((10, 10, 4), 1e-7, 1.0, slots=5, capacity=9)
    model.species("A")
    model.species("B", size=4)
    model.region("left", model.box((0, 0, 0), (5, 10, 4)))
    simulation, again = rdme.Simulation(model, replicates=20), rdme.Simulation(model, replicate=3)
    for each in (simulation, again):
        each.distribute("A", 100, region="left")
    held, left = (simulation.slots > 0).sum(2), simulation.types == 1
    assert (held[:, left].sum(1) == 100).all() and not held[:, ~left].any()
    # Chi-square with 199 degrees of freedom.
    assert abs(((held[:, left].sum(0) - 10) ** 2).sum() / 10 - 199) < 4 * np.sqrt(2 * 199)
    assert (again.slots == simulation.slots[3]).all()

    with pytest.raises(accel.InputError, match="401 of 'B' do not fit in 'default', which has room for 400"):
        again.distribute("B", 401, region="default")
    assert (again.slots == simulation.slots[3]).all()
    again.distribute("B", 400, region="default")
    again.distribute("A", concentration=1e-6, region="default")
    assert again.counts() == {"A": 100 + round(1e-6 * 6.02214076e23 * 1e-18 * 200), "B": 400}
    assert again.validate()[1] == 0


def test_saturation_is_counted_and_warned_of_once(quick_backend):
    model = small()
    model.reaction("-> A", propensity=1.5)
    simulation = rdme.Simulation(model)
    simulation.step(2)
    with pytest.warns(RuntimeWarning, match="shorten dt") as caught:
        assert simulation.counters["saturated"] == 48
        simulation.step()
        simulation.counts()
    assert len(caught) == 1
