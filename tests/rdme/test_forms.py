"""Every form of a step, in many launch shapes, against the rules in plain Python."""

import dataclasses

import numpy as np
import pytest

import accel
from accel.algorithms import rdme
from accel.algorithms.rdme import _general, _law_tables
from accel.algorithms.rdme._forms import Choice, choose
from tests.rdme.cases import assert_agree, random_case, scattered, simulation_like

pytestmark = pytest.mark.filterwarnings("ignore:some sites would fire", "ignore:.*can never fire")

FORMS = {
    "general": Choice("general"),
    "crowded": Choice("crowded", 32),
    "dilute": Choice("dilute", 256, 32, sparseness=4),
    "fused": Choice("dilute", 1024, 64, fused=4096),
    "foreseen": Choice("dilute", 1024, 32, foresees=True),
}
CASES = {
    "tight": ((7, 3, 4), 6, 4, {}),
    "roomy": ((18, 5, 3), 16, 3, {"tight": False, "regions": 1, "reactions": 3, "births": False}),
    "one-size": ((4, 2, 20), 3, 2, {"sizes": 1, "reactions": 4}),
    "long-lines": ((70, 1, 2), 9, 255, {}),
    "int": ((5, 19, 2), 5, 300, {"reactions": 20}),
    "64-slots": ((4, 3, 2), 64, 3, {"sizes": 2}),
    "one-slot": ((9, 4, 1), 1, 3, {"lattice": "int", "sizes": 1}),
}


def require_fused_axes(backend):
    if backend.name.startswith("opencl") and not backend.device.supports("gpu"):
        pytest.skip("PoCL does not finish building this form, which only a GPU is given")


def case_named(name, shape=None):
    own_shape, places, species, options = CASES[name]
    return random_case(len(name), shape or own_shape, places, species, **options)


def gentle(case):
    """Few particles move or react in a step, so that most sites are passed over."""
    reactions = [(reactants, products, p / 16, where) for reactants, products, p, where in case.reactions]
    return dataclasses.replace(case, q=(np.array(case.q) / 16).tolist(), reactions=reactions)


def check(case, choice, density, steps=6, inline=True, backend=None):
    # The steps cross 2^32.
    oracles = [scattered(case, density, 2**63 + 12345, replicate, 2**32 - 3) for replicate in (65534, 65535)]
    simulation = simulation_like(oracles, choice, inline, backend)
    simulation.step(steps)
    for oracle in oracles:
        oracle.step(steps)
    assert_agree(simulation, oracles)
    assert any(oracle.counters["fired"] for oracle in oracles)
    return simulation, oracles


@pytest.mark.parametrize(("form", "name"), [("crowded", "tight"), ("dilute", "roomy"), ("foreseen", "tight")])
def test_windows_along_one_axis(form, name):
    case = case_named(name, (1, 1, 40) if form == "crowded" else (1, 1, 16))
    check(gentle(case) if form == "foreseen" else case, FORMS[form], 1.5, steps=10, backend="numpy")


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_on_every_case(backend, name, form):
    if form == "fused":
        require_fused_axes(backend)
    case = case_named(name)
    for density in (0.3, 3):
        check(*((gentle(case), FORMS[form], density, 19) if form == "foreseen" else (case, FORMS[form], density)))


@pytest.mark.slow
def test_forms_can_change_between_steps_and_recordings(backend):
    simulation, oracles = check(case_named("tight"), FORMS["dilute"], 1)
    for form, steps in (("crowded", 131), ("dilute", 133), ("general", 1), ("crowded", 3), ("dilute", 2)):
        simulation._stepper.forced = FORMS[form]
        simulation._stepper.forget_density()
        simulation.step(steps)
        for oracle in oracles:
            oracle.step(steps)
        assert_agree(simulation, oracles)
        assert simulation.add([5], [1])[:, 0].tolist() == [oracle.add(5, 1) for oracle in oracles]


def test_sparse_pair_tables_give_the_same_bits(monkeypatch):
    monkeypatch.setattr(_law_tables, "_MOST_DENSE_PAIRS", 0)
    case = random_case(1, (1, 1, 1), 5, 40, reactions=30)
    simulation, _ = check(case, None, 5, steps=30, inline=False, backend="numpy")
    assert simulation._lattice.tables.law.chemistry.sparse


def test_counters_carry_without_64_bit_atomics(monkeypatch):
    device = accel.get_backend("numpy").device
    lesser = dataclasses.replace(device, capabilities=device.capabilities - {"int64_atomics"})
    monkeypatch.setattr(accel.get_backend("numpy"), "device", lesser)
    model = rdme.Model((1, 1, 1), 1.0, 1.0, slots=5)
    model.species("A")
    model.reaction("-> A", propensity=1.0)
    simulation = rdme.Simulation(model, backend="numpy")
    simulation._lattice.set_counters(np.array([[0, 2**32 - 2, 0, 0]]))
    simulation.step(7)
    assert simulation._lattice.counters.dtype == accel.uint32
    assert (simulation.counters["fired"], simulation.counters["blocked"]) == (2**32 + 3, 2)


@pytest.mark.parametrize(
    ("capabilities", "shape", "density", "form"),
    [
        ({"gpu", "subgroups"}, (32, 32, 32), 0.01, "dilute"),
        ({"gpu"}, (32, 32, 32), 4, "crowded"),
        ({"gpu"}, (8, 2000, 1), 0.01, "crowded"),
        ({"gpu", "independent_subgroups"}, (32, 32, 32), 0.01, "general"),
        ({"simd"}, (32, 32, 32), 0.01, "dilute"),
        ({"simd"}, (32, 32, 32), 4, "crowded"),
        ({"simd"}, (8, 8, 8), 0.01, "general"),
    ],
)
def test_the_form_follows_the_device_and_the_density(monkeypatch, capabilities, shape, density, form):
    lattice = rdme.Simulation(rdme.Model(shape, 1.0, 1.0), backend="numpy")._lattice
    monkeypatch.setattr(
        lattice.backend, "device", dataclasses.replace(lattice.backend.device, capabilities=capabilities)
    )
    assert choose(lattice, density).form == form


@pytest.mark.slow
@pytest.mark.accel_requires("gpu")
def test_slots_past_2_to_the_31_words(backend):
    """Particles in the last plane, whose words no 32-bit index reaches, go the same way in every form."""
    if backend.device.max_allocation < 32 * 2**30:
        pytest.skip("needs 32 GiB in one array")
    model = rdme.Model((512, 512, 500), 1.0, 1.0, lattice="int")
    model.species("A", 0.25)
    model.species("B", 0.25)
    model.reaction("2 A -> B", propensity=0.01)
    sites = 512 * 512 * 500 - 1 - np.random.default_rng(0).integers(20000, size=30000)
    found = []
    for choice in (Choice("general"), Choice("crowded", 512), Choice("dilute", 8192, 256)):
        simulation = rdme.Simulation(model, replicates=2)
        simulation._stepper.forced = choice
        simulation.add(sites, "A")
        simulation.step(3)
        counts = simulation.counts()
        assert (counts["A"] + 2 * counts["B"] == 30000).all() and counts["B"].all()
        found.append(simulation._lattice.ids()[1, -(2**20) :].to_numpy())
        del simulation
    assert np.array_equal(found[0], found[1]) and np.array_equal(found[0], found[2]) and found[0].any()


def test_the_general_sweep_is_compiled_once_for_all_axes_and_both_sides(monkeypatch):
    monkeypatch.setattr(_general, "sweep", accel.kernel(_general.sweep.__wrapped__))
    model = rdme.Model((6, 5, 4), 1.0, 1.0, boundary=("periodic", "reflecting", "periodic"))
    model.species("A", 0.25)
    simulation = rdme.Simulation(model, backend="numpy")
    simulation.distribute("A", 50)
    with accel.profile() as profile:
        simulation.diffuse()
        simulation.diffuse()
    assert profile.compilation.calls == 1
