"""Golly's macrocell files."""

import numpy as np
import pytest

import accel
from accel.algorithms.life import _macrocell
from accel.algorithms.life._rules import parse_rule
from tests.life.patterns import parse

HEAD = b"[M2] (golly 3.3)\n"


def cells_of(pattern):
    runs = zip(pattern.x.tolist(), pattern.y.tolist(), pattern.length.tolist(), strict=True)
    return [(x + k, y) for x, y, length in runs for k in range(length)]


def written(cells, leaf_side):
    lines = {}

    def node(square):
        half = len(square) // 2
        if not square.any():
            return 0
        if len(square) > leaf_side:
            quarters = (node(square[y : y + half, x : x + half]) for y in (0, half) for x in (0, half))
            line = " ".join(map(str, [half.bit_length(), *quarters]))
        elif leaf_side == 2:
            line = " ".join(map(str, [1, *square.ravel()]))
        else:
            line = "".join("".join(".*"[cell] for cell in row).rstrip(".") + "$" for row in square)
        return lines.setdefault(line, len(lines) + 1)

    node(cells)
    return "\n".join(lines).encode()


def test_what_golly_writes():
    """bgolly made this of a glider with its top left at (3, -7), after four generations."""
    pattern = parse(HEAD + b"#R B3/S23\n#G 4\n$.....*$......*$....***$\n4 0 1 0 0\n")
    assert cells_of(pattern) == [(5, -6), (6, -5), (4, -4), (5, -4), (6, -4)]
    assert (pattern.rule, pattern.generation) == (parse_rule("Life"), 4)


@pytest.mark.parametrize("batch", [5, 1 << 18])
@pytest.mark.parametrize(("side", "density"), [(8, 0.5), (64, 0.003), (64, 0.5), (128, 0.99)])
@pytest.mark.parametrize(("leaf_side", "states"), [(8, 2), (2, 2), (2, 6)])
def test_random_boards_come_back_in_reading_order(side, density, leaf_side, states, batch, monkeypatch):
    monkeypatch.setattr(_macrocell, "_BATCH_RUNS", batch)
    rng = np.random.default_rng(side)
    cells = (rng.random((side, side)) < density) + 2 * rng.integers(0, states // 2, (side, side))
    pattern = parse(HEAD + b"#R LifeHistory\n" * (states > 2) + written(cells, leaf_side))
    assert cells_of(pattern) == [(x - side // 2, y - side // 2 + 1) for y, x in np.argwhere(cells % 2).tolist()]


def tower(top, children):
    return (
        HEAD + b"*$\n" + b"".join(b"%d %s\n" % (k, children.replace(b"n", b"%d" % (k - 3))) for k in range(4, top + 1))
    )


def test_an_empty_file_and_a_vast_sparse_one():
    assert parse(HEAD + b"#R B2-a/S12\n").population == parse(HEAD + b"4 0 0 0 0\n").population == 0
    assert cells_of(parse(tower(61, b"n 0 0 0") + b"62 0 0 0 59\n")) == [(0, 1)]


@pytest.mark.parametrize(
    ("data", "line", "words"),
    [
        (HEAD + b".........*$\n", 2, "expected a leaf"),
        (HEAD + b"$$$$$$$$*$\n", 2, "expected a leaf"),
        (HEAD + b"*$\n4 1 0 0\n", 3, "expected a leaf"),
        (HEAD + b"*$\n4 2 0 0 0\n", 3, "before it is defined"),
        (HEAD + b"*$\n5 1 0 0 0\n", 3, "has level 3, but 4 is needed"),
        (HEAD + b"*$\n1 1 0 0 0\n", 3, "cannot be in one file"),
        (HEAD + b"1 2 0 0 0\n", 2, "state 2"),
        (HEAD + b"#R LifeHistory\n1 6 0 0 0\n", 3, "state 6"),
        (HEAD + b"#R WireWorld\n1 3 0 0 0\n", 2, "named rules"),
        (HEAD + b"#G soon\n", 2, "generation"),
        (HEAD + b"#FRAMES 2 0 2^0\n", 2, "timeline"),
        (HEAD + b"*$\n4 1 0 0 0\n.*$\n", None, "cut short"),
        (tower(63, b"n 0 0 0"), 62, "limit of 62"),
        (tower(50, b"n 0 0 0"), None, "12 digits"),
        (tower(40, b"n n n n"), None, "runs of live cells"),
    ],
    ids=range(15),
)
def test_errors_give_file_and_line(data, line, words):
    with pytest.raises(accel.InputError, match=words) as caught:
        parse(data, "p.mc")
    assert (caught.value.file, caught.value.line) == ("p.mc", line)
