"""SBML's rules, events, amounts and compartments, as they run."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel.algorithms import rdme

pytest.importorskip("libsbml")
from tests.rdme.documents import sbml

LATTICE = {"shape": (4, 4, 4), "spacing": 1.0, "dt": 0.5, "diffusion": 0.2}
OPTIONS = "--shape 4 --spacing 1 --dt 0.5 --diffusion 0.2"


@pytest.fixture
def load(tmp_path):
    def read(text, **changes):
        (tmp_path / "model.xml").write_text(text)
        return rdme.load_model(tmp_path / "model.xml", **LATTICE | changes)

    return read


def course(simulation, name, steps):
    values = []
    for _ in range(steps + 1):
        values.append((simulation.counts() | simulation.outputs())[name])
        simulation.step()
    return values


def test_rules_give_constants_and_outputs(load, quick_backend):
    rules = {"k": "2 * half", "half": "exp(ln(0.01))", "flux": "k * A", "y": "2 * A", "share": "A / (B - 4)"}
    rules |= {"clock": "piecewise(-time, time > 1, log(100) + sqrt(9))"}
    species = {"[A": 5, "B": 0, "[y": 0, "$[F": 1.5}
    model = load(
        sbml(species, [("A", "B", "flux * F")], rules=rules, compartments={"cell": 4}, starts={"B": "200 * k"})
    )
    assert model._reactions[0].propensity == pytest.approx(0.02 * 1.5 / 4)
    simulation = rdme.Simulation(model)
    assert simulation.counts() == {"A": 20, "B": 4}
    expected = {"y": 40, "F": 6, "k": 0.02, "half": 0.01, "flux": 0.1, "share": math.inf, "clock": 5}
    assert simulation.outputs() == pytest.approx(expected)
    simulation.step(200)
    assert simulation.outputs()["y"] == 2 * simulation.counts()["A"] < 40 and simulation.outputs()["clock"] == -100


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([("time >= 1", {"A": "50"})], [10, 10, 50, 50, 50]),
        ([("0.7 < time", {"A": "A - 3"}), ("time == 1.5", {"A": "0"})], [10, 10, 7, 0, 0]),
        ([("time >= 0", {"A": "2 * A"})], [20] * 5),
        ([("time >= 0", {"A": "0"}, {"initial": True})], [10] * 5),
        ([("time > 0.4 && time < 0.6 || time > 1.4", {"A": "A + 1"})], [10, 11, 11, 12, 12]),
        ([("time > k", {"A": "10 * time"}, {"delay": "1"})], [10, 10, 10, 5, 5]),
        ([("time > k", {"A": "10 * time"}, {"delay": "1", "early": False})], [10, 10, 10, 15, 15]),
        ([("time > 0.2 && time < 1", {"A": "0"}, {"delay": "1", "persistent": False})], [10] * 5),
        ([("time > 1", {"A": "B", "B": "A"})], [10, 10, 3, 3, 3]),
        ([("time > 1", {"B": "7"}), ("time > 1", {"A": "B"})], [10, 10, 3, 3, 3]),
        ([("time > 1", {"A": "B"}, {"early": False}), ("time > 1", {"B": "7"}, {"priority": "1"})], [10, 10, 7, 7, 7]),
        ([("time > 0.1", {"k": "4"}), ("time > 2", {"A": "k"})], [10, 10, 10, 10, 4]),
        ([("time > 1e300", {"A": "0"})], [10] * 5),
    ],
)
def test_events_fire_at_their_step(load, quick_backend, events, expected):
    model = load(sbml({"A": 10, "B": 3}, parameters={"k": 0.5}, events=events))
    assert course(rdme.Simulation(model), "A", 4) == expected


SWITCHED = sbml(
    {"A": 200, "B": 0, "$F": 0},
    [("A", "B", "k * F * A")],
    {"k": 0.01},
    {"total": "A + B", "ratio": "A / B"},
    [("time > 2", {"F": "3"}), ("time > 4", {"B": "B / 2", "A": "A + 5"}), ("time > 6", {"k": "0"})],
)


def test_events_switch_rates(load, quick_backend):
    batch = rdme.Simulation(load(SWITCHED), replicates=3)
    assert np.array(course(batch, "F", 5))[:, 0].tolist() == [0, 0, 0, 0, 3, 3]
    batch.step(6)
    fired = batch.counters["fired"]
    batch.step(20)
    assert fired.min() > 0 and (batch.counters["fired"] == fired).all()
    alone = rdme.Simulation(load(SWITCHED), replicate=2)
    for _ in range(32):
        alone.diffuse()
        alone.react()
    assert_array_equal(alone.slots, batch.slots[2])


@pytest.mark.slow(on=("numpy", "jax", "opencl"))
def test_an_event_takes_particles_evenly_and_leaves_the_rest(load, backend):
    simulation = rdme.Simulation(load(sbml({"A": 0}, events=[("time > 0.1", {"A": "8"})]), diffusion=0), replicates=400)
    simulation.add([0] * 12 + [1, 2, 3, 4], "A")
    simulation.step()
    held = simulation.occupancy
    assert (held.sum(1) == 8).all() and not held[:, 5:].any()
    # Hypergeometric: the variance is 0.8.
    assert abs(held[:, 0].mean() - 6) < 4 * math.sqrt(0.8 / 400)


def test_an_event_that_fails_changes_nothing_and_is_not_skipped(load, quick_backend):
    events = [("time > 1", {"A": "0", "B": "1000"})]
    simulation = rdme.Simulation(load(sbml({"A": 10, "B": 0, "C": 100}, events=events)))
    for _ in range(2):
        with pytest.raises(accel.InputError, match="the event 'e0', at 1 s: 1000 of 'B' do not fit"):
            simulation.step(5)
        assert (simulation.steps, simulation.counts()) == (2, {"A": 10, "B": 0, "C": 100})
    with pytest.raises(accel.InputError, match="would leave -1 particles of 'A'"):
        rdme.Simulation(load(sbml({"A": 10}, events=[("time > 1", {"A": "A - 11"})]))).step(5)


def test_a_run_keeps_its_events_and_outputs(quick_backend, run_accel):
    h5py = pytest.importorskip("h5py")
    pytest.importorskip("matplotlib")
    Path("model.xml").write_text(SWITCHED)

    def run(line):
        status, out, _ = run_accel("rdme", *line.split(), "--json", "--every", "2")
        assert not status
        return json.loads(out)

    whole = run(f"model.xml {OPTIONS} --time 8 --out whole.lm --plot whole.png")
    assert whole["outputs"]["total"] == [whole["counts"]["A"][0] + whole["counts"]["B"][0]]
    assert run(f"model.xml {OPTIONS} --time 1 --out parts.lm")["outputs"] == {"F": [0], "total": [200], "ratio": [None]}
    run(f"model.xml {OPTIONS} --time 4 --out parts.lm --resume")
    assert run("--time 8 --out parts.lm --resume")["outputs"] == whole["outputs"]
    assert_array_equal(rdme.Simulation.load("parts.lm").slots, rdme.Simulation.load("whole.lm").slots)
    assert run("whole.lm")["counts"] == whole["counts"]
    with h5py.File("parts.lm") as file:
        assert file["Parameters/OutputNames"][()].tolist() == [b"F", b"total", b"ratio"]
        outputs, counts = (file[f"Simulations/0000001/{name}"][()] for name in ("Outputs", "SpeciesCounts"))
    assert outputs[:, 0].tolist() == [0, 0, *[3] * 7] and (outputs[:, 1] == counts.sum(1)).all()
    Path("model.xml").write_text(SWITCHED.replace("> 6 <", "> 7 <"))
    assert "another model" in run_accel("rdme", *f"model.xml {OPTIONS} --time 9 --out parts.lm --resume".split())[0]


def test_moles_that_cannot_fit_name_the_cure(quick_backend, run_accel):
    Path("model.xml").write_text(sbml({"[A": 50}, [("A", "", "0 * A")], compartments={"cell": 2}, unit="mole"))
    line = ["rdme", "model.xml", *OPTIONS.split(), "--time", "1"]
    assert "give --amounts molecules" in run_accel(*line)[0]
    assert "A 100" in run_accel(*line, "--amounts", "molecules")[1]
    assert "gives its own amounts" in run_accel("rdme", "bimolecular", "--amounts", "molecules")[0]


TWO = {"cytosol": 3, "nucleus": 1}


def test_compartments_are_layers_and_a_product_goes_home(load, quick_backend):
    species = {"A@cytosol": 120, "B@nucleus": 0, "C@nucleus": 9}
    model = load(sbml(species, [("A", "B", "0.05 * A")], compartments=TWO))
    simulation = rdme.Simulation(model, replicates=50)
    assert simulation.types.tolist() == [1] * 48 + [2] * 16
    simulation.step(20)
    left = (1 - 0.025) ** 20
    assert abs(simulation.counts()["A"].mean() - 120 * left) < 4 * math.sqrt(120 * left * (1 - left) / 50) + 1
    assert not (simulation.slots[:, 48:] == 1).any() and not (simulation.slots[:, :48] == 3).any()
    simulation.step(600)
    assert not simulation.slots[:, :48].any() and (simulation.counts()["B"] == 120).all()


@pytest.mark.slow
def test_binding_across_compartments_has_the_well_mixed_equilibrium(load, quick_backend):
    species = {"[L@outside": 4, "R@membrane": 10, "LR@membrane": 0, "X@inside": 1}
    reactions = [("L R", "LR", "0.01 * L * R"), ("LR", "L R", "0.02 * LR")]
    text = sbml(species, reactions, compartments={"outside": 5, "membrane": -1, "inside": 3})
    simulation = rdme.Simulation(
        load(text, shape=(3, 3, 5), dt=0.1, diffusion=1.5, boundary="reflecting"), replicates=100
    )
    simulation.step(2000)
    # Detailed balance, for 20 ligands and 10 receptors.
    weights = np.cumprod([1, *(0.002 * (20 - n) * (10 - n) / (0.02 * (n + 1)) for n in range(10))])
    mean = np.average(np.arange(11), weights=weights)
    deviation = math.sqrt(np.average((np.arange(11) - mean) ** 2, weights=weights))
    assert abs(simulation.counts()["LR"].mean() - mean) < 4 * deviation / math.sqrt(100)
    assert not (simulation.slots[:, simulation.types == 3] == 1).any()


def test_shapes_come_from_a_file_or_from_masks(load, tmp_path):
    text = sbml({"[A@cytosol": 1e-26, "[B@nucleus": 2e-26}, compartments=TWO, unit="mole")
    (path := tmp_path / "shapes.toml").write_text('[[region]]\nname = "nucleus"\nbox = {low = [0,0,0], high = [2,2,4]}')
    mask = np.zeros((4, 4, 4), bool)
    mask[:2, :2] = True
    for model in (load(text, regions=path), load(text, regions={"nucleus": mask})):
        assert_array_equal(model._regions["nucleus"] == model._type_grid().T, mask)
        # A site is 1,000 litres.
        assert [(each.number, each.region) for each in model._placements] == [(289, ["cytosol"]), (193, ["nucleus"])]
    with pytest.raises(accel.InputError, match="did you mean 'nucleus'"):
        load(text, regions={"nucleos": mask})
    path.write_text('[[region]]\nname = "nucleus"\nbx = 1')
    with pytest.raises(accel.InputError, match=r"shapes\.toml, line 3.*did you mean 'box'"):
        load(text, regions=path)


THREE = {"a": 1, "b": 1, "c": 1}
DOUBLING = {f"p{k}": f"p{k + 1} + p{k + 1}" for k in range(40)} | {"p40": "A"}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (sbml({"A": 1}, events=[("A > 3", {"A": "0"})]), {}, "'e0': its trigger depends on a species"),
        (sbml({"A": 1}, [], {"t": 1}, events=[("time > t", {"t": "t + 1"})]), {}, "on what an event sets"),
        (sbml({"A": 1}, events=[("sin(time) > 0", {"A": "0"})]), {}, "must compare the time itself"),
        (sbml({"A": 1}, [], {"k": 1}, events=[("time > 1", {"k": "A"})]), {}, "sets 'k' from a species' count"),
        (sbml({"A": 1}, events=[("time > 1", {"cell": "2"})]), {}, "it sets 'cell'"),
        (sbml({"A": 1}, events=[("time > 1", {"A": "A"}, {"delay": "1"})]), {}, "before its delay"),
        (sbml({"A": 1}, events=[("time > 1", {"A": "0"}, {"delay": "A"})]), {}, "its delay is not a constant"),
        (sbml({"A": 1}, [("A", "", "k * A")], rules={"k": "time"}), {}, "'r0': its law.*uses time"),
        (sbml({"A": 1}, [("A", "", "k * A")], rules={"k": "1 / (1 + A)"}), {}, "divides by a species"),
        (sbml({"A": 1}, rules={"a": "b", "b": "a"}), {}, "depends on itself"),
        (sbml({"A": 1}, rules={"a": "delay(A, 1)"}), {}, "the rule for 'a' uses delay"),
        (sbml({"A": 1}, rules={"cell": "1 + time"}), {}, "changes a compartment's size"),
        (sbml({"A": 1}, rules={"a": "A"}).replace("assignmentRule", "rateRule"), {}, "the rate rule for 'a'"),
        (sbml({"A": 1}, rules=DOUBLING), {}, "the rule for 'p0'.*past the limit"),
        (sbml({"A@a": 1, "B@b": 1}, compartments={"a": 1, "b": 1e-9}), {}, "'b' gets no site"),
        (sbml({"A@a": 1, "B@b": 1}, [("A", "B", "A")], compartments=THREE), {"diffusion": 0}, "'B' is made outside"),
        (
            sbml({"A@a": 1, "B@b": 1, "C@c": 1}, [("A C", "", "A * C")], compartments=THREE),
            {"shape": (2, 2, 6), "boundary": "reflecting"},
            "do not touch",
        ),
        (sbml({"A@a": 1, "B@b": 1}, compartments=THREE), {"regions": {}}, "leave out 'a' and 'b'"),
        (sbml({"A": 1}), {"amounts": "moles"}, "amounts must be one of"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 100 else "",
)
def test_the_rest_is_refused_by_name(load, text, options, cause):
    with pytest.raises(accel.InputError, match=f"model.xml.*{cause}"):
        load(text, **options)


def suite_scores(folder, case, replicates):
    """The suite's own statistics Z and Y, of each mean and each deviation that is not 0."""
    published = np.genfromtxt(folder / case / f"{case}-results.csv", delimiter=",", names=True, deletechars="")
    lattice = {"shape": (2, 2, 4 if case == "00019" else 2), "spacing": 1.0, "slots": 64, "dt": 0.025, "diffusion": 6}
    model = rdme.load_model(folder / case / f"{case}-sbml-l3v2.xml", **lattice)
    simulation, means, deviations = rdme.Simulation(model, replicates=replicates), [], []
    for row in published:
        simulation.step(round(row["time"] / model.dt) - simulation.steps)
        for name, values in (simulation.counts() | simulation.outputs()).items():
            mean, deviation = row[f"{name}-mean"], row[f"{name}-sd"]
            if not deviation:
                assert (values == mean).all()
                continue
            means.append(math.sqrt(replicates) * (values.mean() - mean) / deviation)
            deviations.append(math.sqrt(replicates / 2) * (np.mean((values - mean) ** 2) / deviation**2 - 1))
    return np.abs(means), np.abs(deviations)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["00029", "00019", "00028", "00032"])
def test_the_stochastic_cases_of_the_sbml_test_suite(quick_backend, public_data, case):
    if not (folder := public_data / "sbml-stochastic").is_dir():
        pytest.skip("the SBML Test Suite's stochastic cases are absent")
    means, deviations = suite_scores(folder, case, 1000)
    assert len(means) >= 49 and means.max() < 3 and deviations.max() < 5


def test_a_rule_that_names_a_reaction_is_told_what_to_do(load):
    with pytest.raises(accel.InputError, match="the rule for 'flux' uses the rate of the reaction 'r0'; write"):
        load(sbml({"A": 5}, [("A", "", "2 * A")], rules={"flux": "r0"}))


def test_a_run_does_not_replace_its_regions(run_accel):
    Path("model.xml").write_text(sbml({"A": 5}))
    Path("shapes").write_text(text := '[[region]]\nname = "cell"\nbox = { low = [0, 0, 0], high = [2, 2, 2] }\n')
    error = run_accel("rdme", "model.xml", *OPTIONS.split(), "--time", 1, "--regions", "shapes", "--out", "shapes")[0]
    assert "would replace this input" in error and Path("shapes").read_text() == text
