"""Rules in Hensel's notation. The expected values are those of Golly 3.3's bgolly."""

import random
import re
import zlib

import numpy as np
import pytest

import accel
from accel.algorithms import life
from accel.algorithms.life._circuits import circuit
from accel.algorithms.life._rules import parse_rule

# The letter that gives birth among each set of neighbours, whose bits go row by row from the top left.
LETTERS = (
    " ceaccaieaeaknjaekejanaairerririccknncqnaijaqnwakykkqyqjrtjnzrqa"
    "ekirkyrtejerkkjnekejjkrnejecjyccanriqyzraariqjqajkjywkqkrnccqknc"
    "cnkqccnnkqkqyykjaqjwinaarzjqtrnaccyyccyennkjyekenykknejeirykrike"
    "aqrznyirjwjqkkykaqrqajiarqcnnkccintrneriaanajekeajnkaeaeiaccaec "
)
NAMES = [f"{ring.bit_count()}{letter}".strip() for ring, letter in enumerate(LETTERS)]
LONG = "B1c2ak3ceqy4aikqtz5jnr6ci7e/S01e2ein3aknr4cjnqwz5aeky6akn7c8"


def fates(birth, survival):
    """By the cell, and then by its neighbours."""
    return np.array([[name in names for name in NAMES] for names in (birth, survival)], np.uint8)


def reference(cells, generations, table, edge):
    height, width = cells.shape
    for _ in range(generations):
        padded = np.pad(cells, 1, "wrap" if edge == "torus" else "constant").astype(int)
        around = [padded[y : y + height, x : x + width] for y in range(3) for x in range(3) if (y, x) != (1, 1)]
        cells = table[cells, sum(each << k for k, each in enumerate(around))]
    return cells


def test_each_name_means_what_it_does_in_golly():
    for name in set(NAMES):
        rule = parse_rule(f"B{name}/S").rule
        assert [rule.gives_life(ring & 15 | ring >> 4 << 5) for ring in range(256)] == [each == name for each in NAMES]


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("b2cekin/s12", "B2-a/S12"),
        ("B2nic/S", "B2cin/S"),
        ("B4-qjrtwz/S", "B4aceikny/S"),
        ("B2aceikn3/S", "B23/S"),
        ("B2-aceikn3/S", "B3/S"),
        ("B2a2c2/S1c1e", "B2/S1"),
        ("B3/2a34", "B3/S2a34"),
        ("B2cek3i_S12cei", "B2cek3i/S12cei"),
        ("b3s2-i34q", "B3/S2-i34q"),
        ("S12/B2-A", "B2-a/S12"),
        ("12/2-a", "B2-a/S12"),
    ],
)
def test_a_rule_is_written_as_golly_writes_it(text, canonical):
    assert str(parse_rule(text).rule) == canonical and parse_rule(text) == parse_rule(canonical)


@pytest.mark.slow(but_every=4)
@pytest.mark.parametrize("seed", range(24))
def test_circuits_compute_their_rules_with_few_gates(seed):
    draws = random.Random(seed)
    birth, survival = (draws.sample(sorted(set(NAMES)), draws.randint(1, 50)) for _ in range(2))
    # Only one feature tells these two apart.
    birth = [name for name in birth if name != "4y"] + ["4n"] if seed % 3 == 0 else birth
    gates = circuit(parse_rule(f"B{''.join(birth)}/S{''.join(survival)}").rule)
    blocks = np.arange(512)
    signals = [blocks >> k & 1 for k in range(9)]
    for table, a, b, c in gates:
        signals.append(table >> 4 * signals[a] + 2 * signals[b] + signals[c] & 1)
    assert (signals[-1] == fates(birth, survival)[signals[4], blocks & 15 | blocks >> 5 << 4]).all()
    assert len(gates) <= 38


@pytest.mark.parametrize(
    ("rule", "answer"), [("B2-a/S12", "822 83555ee8"), ("B3/S2-i34q", "1759 ae18187b"), (LONG, "3718 41de9a1e")]
)
def test_a_soup_after_ten_generations(backend, rule, answer, tmp_path):
    simulation = life.Simulation.random(131, 67, seed=4, rule=rule)
    simulation.step(10)
    simulation.save(tmp_path / "soup.rle")
    again = life.Simulation.load(tmp_path / "soup.rle")
    assert f"{again.population} {zlib.crc32(again.cells.tobytes()):08x}" == answer and again.rule == rule


KERNELS = {
    "single": lambda boards: [boards.run_single() for _ in range(6)],
    "banded": lambda boards: [boards.run_banded() for _ in range(6)],
    "tiled": lambda boards: [boards.run_tiled(count, blocks=400) for count in (2, 4)],
    "resident": lambda boards: boards.run_resident(6),
    "streaming": lambda boards: [boards.run_streaming(strip=strip) for strip in (None, 3)],
}


@pytest.mark.slow(but_every=3)
@pytest.mark.slow(on=("jax", "opencl"))
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("edge", ["torus", "dead"])
def test_each_kernel(backend, kernel, edge):
    device = backend.device
    if kernel == "banded" and device.supports("subgroups"):
        pytest.skip("such a device's boards have no margin, and it never gets this kernel")
    if kernel == "tiled" and device.shared_memory < 38_400:
        pytest.skip("these tiles need 38,400 bytes of shared memory")
    if kernel == "streaming" and not device.supports("subgroups") and backend.name != "numpy":
        pytest.skip("emulated shuffles are slow to compile, and Life never uses them")
    terms = [re.findall(r"(\d)([a-z]*)", part) for part in LONG.split("/")]
    table = fates(*([count + letter for count, letters in part for letter in letters or [""]] for part in terms))
    for shape in ((6, 129), (9, 4096)):
        cells = np.random.default_rng(shape).integers(0, 2, shape, np.uint8)
        simulation = life.Simulation(cells, rule=LONG, edge=edge)
        KERNELS[kernel](simulation._boards)
        np.testing.assert_array_equal(simulation.cells, reference(cells, 6, table, edge))


def test_a_count_with_a_minus_sign_stands_once():
    with pytest.raises(accel.InputError, match="2 has a minus sign"):
        parse_rule("B2a2-a/S")
