"""Life patterns, graphs, formulas and curves, and the answers that other programs read."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from accel.algorithms import life, sat

GLIDER = [[0, 1, 0], [0, 0, 1], [1, 1, 1]]


def board_with_glider(top, left):
    board = np.zeros((10, 12), int)
    board[top : top + 3, left : left + 3] = GLIDER
    return board.tolist()


@pytest.mark.parametrize(
    ("name", "rule", "edge"), [("glider.rle", "B3/S23", "torus"), ("glider.rle.gz", "B36/S23", "dead")]
)
def test_a_saved_board_opens_whole_and_goes_on(name, rule, edge):
    board = life.Simulation.load(f"life/{name}")
    assert (board.rule, board.edge, board.generation) == (rule, edge, 4)
    assert board.cells.tolist() == board_with_glider(5, 6)
    board.step(4)
    assert (board.generation, board.cells.tolist()) == (8, board_with_glider(6, 7))


@pytest.mark.parametrize("name", ["glider.cells", "glider-105.lif", "glider-106.lif"])
def test_a_pattern_keeps_its_place(name):
    assert life.Simulation.load(f"life/{name}", size=(12, 10)).cells.tolist() == board_with_glider(4, 5)


def test_a_macrocell_file_and_a_board_with_a_non_totalistic_rule():
    assert life.Simulation.load("life/glider.mc", size=(12, 10)).cells.tolist() == board_with_glider(4, 5)
    board = life.Simulation.load("life/glider-hensel.rle")
    assert (board.rule, board.generation, board.cells.tolist()) == ("B3/S2-i34q", 4, board_with_glider(5, 6))


def entries(text):
    size, *pairs = (tuple(map(int, line.split())) for line in text.splitlines() if not line.startswith("%"))
    return size, pairs


@pytest.mark.parametrize(
    ("name", "loops"), [("graph.mtx", []), ("closure.mtx", []), ("reflexive.mtx.gz", [(k, k) for k in (1, 2, 3, 4)])]
)
def test_a_graph_and_its_saved_closures_close_alike(command, name, loops):
    expected = (4, 4, 4 + len(loops)), sorted([(1, 2), (1, 3), (2, 3), (4, 3), *loops])
    assert command(f"closure reachability/{name} --out again.mtx") == 0
    assert entries(Path("again.mtx").read_text()) == expected
    if loops:
        assert entries(gzip.decompress(Path("reachability", name).read_bytes()).decode()) == expected


@pytest.mark.parametrize("name", ["edges.csv", "named.csv", "named.txt", "named.graphml", "named.gml"])
def test_a_named_graph_and_its_saved_closures_close_alike(command, name):
    if name.endswith("ml"):
        pytest.importorskip("networkx")
    assert command(f"closure reachability/{name} --out again.csv") == 0
    assert Path("again.csv").read_text("utf-8") == 'source,target\n"Lee, A.",Zoë\n"Lee, A.",\'=top\nZoë,\'=top\n'


def test_matrix_market_with_names_in_its_comments(command):
    assert command("closure reachability/named.mtx --out again.mtx") == 0
    assert entries(Path("again.mtx").read_text()) == ((3, 3, 3), [(1, 2), (1, 3), (2, 3)])


@pytest.mark.parametrize("name", ["formula.cnf", "table.txt"])
def test_a_formula_opens_whole(name):
    formula = sat.read(f"sat/{name}", strict=True)
    assert (formula.variables, list(formula)) == (3, [[1, -2], [2, 3], [-1, -3]])


@pytest.mark.parametrize(
    ("line", "name", "status", "part"),
    [
        ("sat sat/formula.cnf --first --count", "sat/answer.txt", 10, "s SATISFIABLE\nv 1 2 -3 0\n"),
        ("sat sat/formula.cnf --classic --count", "sat/classic.txt", 10, "P1=true  P2=true  P3=false"),
        ("sat sat/weighted.cnf --first --count", "sat/weighted-answer.txt", 10, "c s exact arb frac 29/50\n"),
        ("closure reachability/edges.csv", "reachability/named.txt", 0, "Zoë\t=top\n"),
        ("frechet frechet/curves.csv --kind discrete", "frechet/table.csv", 0, "'=high,3.0,0.0,5.0\n"),
    ],
)
def test_answers_that_only_other_programs_read_keep_their_form(command, line, name, status, part):
    assert command(f"{line} --out again") == status
    assert Path("again").read_bytes() == Path(name).read_bytes()
    assert part in Path(name).read_text("utf-8")
