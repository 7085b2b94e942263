import csv
import itertools
import zlib

import numpy as np
import pytest

import accel
from accel.algorithms import life
from accel.algorithms.life import _boards, _circuits
from accel.algorithms.life._rules import CONWAY, Rule
from tests.life.patterns import parse


def crc(cells):
    return f"{zlib.crc32(np.ascontiguousarray(cells, np.uint8).tobytes()):08x}"


def reference(cells, generations, rule="B3/S23", edge="torus"):
    birth, survival = ([int(digit) for digit in part[1:]] for part in rule.split("/"))
    height, width = cells.shape
    for _ in range(generations):
        padded = np.pad(cells, 1, "wrap" if edge == "torus" else "constant")
        count = sum(padded[y : y + height, x : x + width] for y in range(3) for x in range(3)) - cells
        cells = np.where(cells, np.isin(count, survival), np.isin(count, birth)).astype(np.uint8)
    return cells


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 2, shape, np.uint8)


def start(origin, width, height, rule, edge):
    if isinstance(origin, int):
        return life.Simulation.random(width, height, seed=origin, rule=rule, edge=edge)
    if origin == "demo":
        tile = np.pad([[1, 0, 1], [0, 1, 1], [0, 1, 0]], (0, 5))
        return life.Simulation(np.tile(tile, (16, 16)))
    return life.Simulation._from_pattern(parse(origin.encode()), (width, height), rule, edge, None, None, None)


KNOWN = [
    (
        "demo",
        "B3/S23",
        128,
        128,
        "torus",
        {0: "1280 134c30d6", 1: "1280 6f4eca12", 4: "1280 85c99ed6", 32: "1280 134c30d6"},
    ),
    ("b2o$2o$bo!", "B3/S23", 1024, 1024, "torus", {1103: "116 25272f7b"}),
    ("b2o$2o$bo!", "B3/S23", 64, 64, "torus", {1000: "113 b173e8b4"}),
    ("b2o$2o$bo!", "B3/S23", 64, 64, "dead", {1000: "192 4049958f"}),
    ("6bo$2o$bo3b3o!", "B3/S23", 64, 64, "torus", {129: "2 06997203", 130: "0 c71c0011"}),
    ("bo$2bo$3o!", "B3/S23", 33, 17, "torus", {0: "5 34600d6b", 2244: "5 34600d6b"}),
    ("bo$2bo$3o!", "B3/S23", 16, 16, "dead", {100: "4 0b7ef92d"}),
    (1, "B3/S23", 256, 256, "torus", {0: "32700 7e35e1c4", 1: "18043 1f139c2b", 1000: "3419 ecd099ee"}),
    (2, "B3/S23", 257, 131, "torus", {0: "16880 d7115ea2", 17: "5686 7ff4dced", 1000: "1844 4495a205"}),
    (2, "B3/S23", 257, 131, "dead", {17: "5584 cbc47ff8", 1000: "1660 dc708718"}),
    (3, "B36/S23", 100, 100, "torus", {500: "646 da051b0e"}),
    (3, "B3678/S34678", 100, 100, "torus", {500: "4526 602febfe"}),
    (3, "B2/S", 100, 100, "torus", {50: "2148 7e4cd545"}),
    (3, "B03/S23", 100, 100, "torus", {50: "3561 63f600a2", 51: "3732 440a76e8"}),
    ("x = 0, y = 0\n!", "B0/S", 33, 7, "torus", {1: "231 ffd2bac2", 2: "0 bf9b57fa"}),
    ("3o!", "B3/S23", 3, 3, "torus", {1: "9 baf1fd57", 2: "0 e60914ae"}),
    ("o!", "B3/S23", 5, 1, "torus", {1: "3 6647cb0e", 2: "2 8c45ee3b"}),
]


@pytest.mark.parametrize(
    "case", KNOWN, ids=[f"{k}-{case[1]}-{case[2]}x{case[3]}-{case[4]}" for k, case in enumerate(KNOWN)]
)
def test_known_answers(backend, case):
    origin, rule, width, height, edge, answers = case
    simulation = start(origin, width, height, rule, edge)
    for generation, answer in answers.items():
        simulation.step(generation - simulation.generation)
        assert f"{simulation.population} {crc(simulation.cells)}" == answer


PUBLIC = [
    *("acorn.lif", "agar-p3.rle", "bigun_106.lif", "breeder.lif", "coral.rle", "die658.rle", "gosperglidergun.cells"),
    *("gosperglidergun.rle", "ice-nine.rle", "lidka-predecessor.rle", "p168-knightship.rle", "persian-rugs.lif"),
    *("period-52-glider-gun.rle", "replicator.rle", "sirrobin.cells", "syntheses-of-c2-spaceships.rle.gz", "torus.rle"),
]


# This one runs for 435,374 generations.
LONGEST = pytest.param("ice-nine.rle", marks=pytest.mark.slow(on=("numpy", "jax")))


@pytest.mark.parametrize("name", [LONGEST if name in LONGEST.values else name for name in PUBLIC])
def test_public_patterns(backend, name, public_data):
    with open(public_data / "life" / "expected.tsv") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert {row["file"] for row in rows} == set(PUBLIC)
    rows = [row for row in rows if row["file"] == name]
    size = int(rows[0]["width"]), int(rows[0]["height"])
    simulation = life.Simulation.load(public_data / "life" / name, size=size, edge=rows[0]["edge"])
    assert simulation.rule == rows[0]["rule"]
    first = simulation.generation
    for row in rows:
        simulation.step(first + int(row["generation"]) - simulation.generation)
        assert (simulation.population, crc(simulation.cells)) == (int(row["population"]), row["crc32"])


def test_circuits_compute_their_rules():
    """A spread of rules, each on every combination of the five signals at once, as the bits of an integer."""
    inputs = [sum((case >> k & 1) << case for case in range(32)) for k in range(5)]
    counts = [(c & 1) + 2 * (c >> 1 & 1) + 2 * (c >> 2 & 1) + 4 * (c >> 3 & 1) - (c >> 4) for c in range(32)]
    possible = sum((0 <= count <= 8) << case for case, count in enumerate(counts))
    subsets = [frozenset(k for k in range(9) if bits >> k & 1) for bits in range(512)]
    wanted = [[sum((counts[c] in s) << c for c in half) for s in subsets] for half in (range(16), range(16, 32))]
    # The sum of nine cells with a live centre is never 0, and with a dead one never 9; gates may do anything there.
    for birth, survival in [
        *itertools.product(range(0, 512, 7), range(0, 512, 5)),
        *((b, 511 - b) for b in range(512)),
    ]:
        signals = list(inputs)
        for table, *operands in _circuits.circuit.__wrapped__(Rule(subsets[birth], subsets[survival])):
            terms = [
                [signals[o] if m >> (2 - k) & 1 else ~signals[o] for k, o in enumerate(operands)] for m in range(8)
            ]
            signals.append(sum(a & b & c & 0xFFFFFFFF for m, (a, b, c) in enumerate(terms) if table >> m & 1))
        assert signals[-1] & possible == (wanted[0][birth] | wanted[1][survival]) & possible
    assert len(_circuits.circuit(CONWAY)) == 3


KERNELS = {
    "single": lambda boards: [boards.run_single() for _ in range(21)],
    "banded": lambda boards: [boards.run_banded() for _ in range(21)],
    # So little room that the widest boards have tiles of two rows.
    "tiled": lambda boards: [boards.run_single(), *(boards.run_tiled(count, blocks=400) for count in (2, 4, 4) * 2)],
    "resident": lambda boards: [boards.run_resident(count) for count in (19, 2)],
    "streaming": lambda boards: [boards.run_streaming(strip=strip) for strip in (None, 7, 3)],
}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("rule", "edge"), [("B3/S23", "torus"), ("B036/S125", "dead")])
def test_each_kernel_on_awkward_sizes(backend, kernel, rule, edge):
    if kernel == "banded" and backend.device.supports("subgroups"):
        pytest.skip("such a device's boards have no margin, and it never gets this kernel")
    if kernel == "tiled" and backend.device.shared_memory < 38_400:
        pytest.skip("these tiles need 38,400 bytes of shared memory")
    # Equal numbers of words spare XLA a compilation for each size.
    sizes = [(1, 1), (2, 1), (128, 1), (5, 12), (127, 6), (128, 12), (129, 6), (4096, 9), (4000, 9)]
    if backend.name.startswith("jax") and not backend.dialect:
        sizes = [(5, 12), (128, 12)] if kernel == "streaming" else sizes[:6]
    if kernel == "streaming" and not backend.device.supports("subgroups") and backend.name != "numpy":
        # Emulated shuffles and XLA are slow to compile a deep pipeline, which is why Life never gives them one.
        advance = lambda boards: [boards.run_streaming(1, strip) for strip in (None, 7, 3) * 7]  # noqa: E731
    else:
        advance = KERNELS[kernel]
    for width, height in (size for size in sizes if kernel != "banded" or size[1] > 1):
        cells = noise(2, height, width)
        simulation = life.Simulation(cells, rule=rule, edge=edge)
        advance(simulation._boards)
        assert simulation.generation == 21
        expected = [reference(board, 21, rule, edge) for board in cells]
        np.testing.assert_array_equal(simulation.cells, expected, err_msg=f"{width}x{height}")
        assert simulation.population == np.sum(expected)


@pytest.mark.parametrize("edge", ["torus", "dead"])
def test_steps_add_up_on_a_larger_board(backend, edge):
    cells = noise(150, 4100)
    simulation = life.Simulation(cells, edge=edge)
    for steps in (0, 3, 17, 9, 8):
        simulation.step(steps)
    np.testing.assert_array_equal(simulation.cells, reference(cells, 37, edge=edge), strict=True)


@pytest.mark.parametrize("edge", ["torus", "dead"])
@pytest.mark.parametrize(("height", "width"), [(2, 4500), (5, 8192), (451, 4224), (2711, 100), (3001, 128), (33, 257)])
def test_boards_of_one_tile_and_of_several_on_the_cpu(height, width, edge, monkeypatch):
    if "cpu" not in accel.available_backends():
        pytest.skip("needs the cpu backend")
    monkeypatch.setattr(_boards, "_WORK_THAT_REPAYS_TILES", 0)
    cells = noise(2, height, width)
    expected = [reference(board, 35, edge=edge) for board in cells]
    np.testing.assert_array_equal(life.run(cells, 35, edge=edge, backend="cpu"), expected)


def test_only_a_long_run_translates_the_tiled_kernel():
    if "cpu" not in accel.available_backends():
        pytest.skip("needs the cpu backend")
    simulation, used = life.Simulation.random(1024, 1024, backend="cpu"), []
    for generations in (98, 4200):
        with accel.profile() as profile:
            simulation.step(generations)
        used.append({"banded", "tiled"} & set(profile.kernels))
    assert used == [{"banded"}, {"tiled"}]


def test_run_takes_what_people_have_and_leaves_it_alone():
    cells = noise(9, 11)
    expected = reference(cells, 3, edge="dead")
    for given in (cells.astype(bool), cells.tolist(), np.asfortranarray(cells), cells.astype(float)):
        np.testing.assert_array_equal(life.run(given, 3, edge="dead", backend="numpy"), expected, strict=True)
    np.testing.assert_array_equal(cells, noise(9, 11))
    np.testing.assert_array_equal(life.run(cells, 3, rule="23/3:P11,9", backend="numpy"), expected)
    np.testing.assert_array_equal(
        life.run(cells, 3, rule="23/3:P11,9", edge="torus", backend="numpy"), reference(cells, 3)
    )


@pytest.mark.parametrize(
    ("cells", "generations", "options", "message"),
    [
        ([1, 0], 1, {}, "H by W"),
        (np.zeros((0, 4)), 1, {}, "not empty"),
        ([[1, 0], [1]], 1, {}, "one length"),
        ([[255]], 1, {}, "0 or 1"),
        ([[0.5]], 1, {}, "0 or 1"),
        ([[1]], -1, {}, "generations"),
        ([[1]], 1.5, {}, "generations"),
        ([[1]], 1, {"edge": "klein"}, "one of 'torus', 'dead', not 'klein'"),
        ([[1]], 1, {"rule": "345/2/4"}, "Generations"),
    ],
)
def test_bad_input_names_its_cause(cells, generations, options, message):
    with pytest.raises(accel.InputError, match=message):
        life.run(cells, generations, backend="numpy", **options)


def test_a_board_that_cannot_fit_is_refused_before_allocating(backend, monkeypatch):
    monkeypatch.setattr(backend.backend, "allocate", lambda *args: pytest.fail("allocated"))
    with pytest.raises(accel.OutOfMemoryError, match=r"10000000x10000000 cells needs .* GiB"):
        life.Simulation.random(10**7, 10**7)


def test_shrinking_keeps_every_live_cell(backend):
    cells = (np.random.default_rng(0).random((60, 300)) < 0.02).astype(np.uint8)
    boards = life.Simulation(cells)._boards
    np.testing.assert_array_equal(boards.shrunk(300, 60), cells)
    np.testing.assert_array_equal(
        boards.shrunk(43, 30), np.pad(cells, ((0, 3), (0, 1))).reshape(9, 7, 43, 7).max((1, 3))
    )


@pytest.mark.parametrize("name", ["board.rle", "board.rle.gz"])
def test_a_saved_board_goes_on_where_it_stopped(tmp_path, name):
    cells = noise(21, 135)
    simulation = life.Simulation(cells, rule="B36/S23", edge="dead", backend="numpy")
    simulation.step(4)
    simulation.save(tmp_path / name)
    loaded = life.Simulation.load(tmp_path / name, backend="numpy")
    loaded.step(3)
    assert (loaded.generation, loaded.rule, loaded.edge) == (7, "B36/S23", "dead")
    np.testing.assert_array_equal(loaded.cells, reference(cells, 7, "B36/S23", "dead"))


@pytest.mark.slow
@pytest.mark.accel_requires("subgroups")
def test_the_largest_board_agrees_with_the_reference_at_its_corners(backend):
    def corners(simulation, reach):
        """The torus round its origin."""
        words = accel.xp.reshape(simulation._boards._front, (65536, -1))
        rows = np.concatenate([words[-reach:].to_numpy(), words[:reach].to_numpy()])
        cells = life._layout.unpack(rows.ravel(), simulation._boards.size)
        return np.concatenate([cells[:, -reach:], cells[:, :reach]], axis=1)

    simulation = life.Simulation.random(65536, 65536, seed=5)
    assert abs(simulation.population / 2**32 - 0.5) < 1e-4
    before = corners(simulation, 100)
    simulation.step(35)
    np.testing.assert_array_equal(corners(simulation, 65), reference(before, 35)[35:-35, 35:-35])
