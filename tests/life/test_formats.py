import csv
import gzip
import io
import os
import re
import sys
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import accel
from accel.algorithms.life import _cell_lists, _patterns, _readers, _rle, _rle_writer, _source
from accel.algorithms.life._patterns import choose_size, place
from accel.algorithms.life._readers import read
from accel.algorithms.life._rle_writer import write_rle
from accel.algorithms.life._rules import CONWAY, Rule, RuleString, parse_rule
from tests.life.patterns import parse

PUBLIC = Path(os.environ.get("ACCEL_TEST_DATA") or Path(__file__).parents[3] / "shared/data") / "life"
needs_public_files = pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public pattern files are absent")
quick = settings(derandomize=True, deadline=None, database=None, max_examples=100)

GLIDER = {(0, -1), (1, 0), (-1, 1), (0, 1), (1, 1)}
GLIDER_FILES = {
    "rle": b"#N Glider\n#C caf\xe9!\nx = 3, y = 3, rule = B3/S23\nbo$2bo$\n3o!\n",
    "plaintext": b"!Name: caf\xe9\n.O\n..*  \nOOO\n",
    "life105": b"#Life 1.05\n#D caf\xe9\n#N\n#P -1 -1\n.*\n..*\n***\n",
    "macrocell": b"[M2] (golly 3.3)\n#C caf\xe9\n#R B3/S23\n$$$$$$*$.*$\n.......*$\n**$\n4 0 1 2 3\n",
    "life106": b"#Life 1.06\n1 1\n0 -1\n1 0\n-1 1\n0 1\n0 -1\n",
}

boards = arrays(np.uint8, st.tuples(st.integers(1, 12), st.integers(1, 40)), elements=st.integers(0, 1))
chunk_sizes = st.sampled_from([1, 3, 16, 1000])


def board(pattern, width, height):
    cells = np.zeros((height, width), np.uint8)
    for top, left, block in place(pattern, width, height):
        cells[top : top + block.shape[0], left : left + block.shape[1]] = block
    return cells


def live_cells(pattern, side=100):
    """The coordinates of the live cells, as (x, y)."""
    return {
        (left + x - side // 2, top + y - side // 2)
        for top, left, block in place(pattern, side, side)
        for y, x in np.argwhere(block).tolist()
    }


def written(bands, width, height, rule=CONWAY, edge="torus", generation=0):
    file = io.BytesIO()
    write_rle(file, bands, width, height, rule, edge, generation, (-(width // 2), -(height // 2)))
    return file.getvalue()


def starting_rows():
    if not PUBLIC.is_dir():
        return []
    rows = csv.DictReader((PUBLIC / "expected.tsv").read_text().splitlines(), delimiter="\t")
    return [pytest.param(row, id=row["file"]) for row in rows if row["generation"] == "0"]


@pytest.mark.needs_public_data
@needs_public_files
@pytest.mark.parametrize("row", starting_rows())
def test_public_files(row):
    pattern = read(PUBLIC / row["file"])
    cells = board(pattern, int(row["width"]), int(row["height"]))
    assert cells.sum() == pattern.population == int(row["population"])
    assert f"{zlib.crc32(cells.tobytes()):08x}" == row["crc32"]
    assert str(pattern.rule.rule if pattern.rule else CONWAY) == row["rule"]


@pytest.mark.needs_public_data
@needs_public_files
def test_the_klein_bottle_is_refused():
    with pytest.raises(accel.InputError, match=r"Klein-bottle\.rle, line 8: .*Klein bottle"):
        read(PUBLIC / "Klein-bottle.rle")


class TestReading:
    @pytest.mark.parametrize("data", GLIDER_FILES.values(), ids=GLIDER_FILES)
    @pytest.mark.parametrize(
        "change",
        [
            pytest.param(lambda data: data, id="as-is"),
            pytest.param(lambda data: data.replace(b"\n", b"\r\n"), id="crlf"),
            pytest.param(lambda data: data.replace(b"\n", b"\r"), id="cr"),
            pytest.param(lambda data: data.replace(b"\n", b" \t\n"), id="trailing-blanks"),
            pytest.param(lambda data: data.replace(b" ", b"\xc2\xa0"), id="no-break-spaces"),
            pytest.param(lambda data: b"\xef\xbb\xbf" + data, id="bom"),
            pytest.param(lambda data: data.decode("latin-1").encode("utf-16"), id="utf-16"),
            pytest.param(lambda data: data.rstrip(), id="no-final-newline"),
            pytest.param(lambda data: data + b"\n\n", id="blank-lines-after"),
            pytest.param(gzip.compress, id="gzip"),
        ],
    )
    def test_every_format_however_saved(self, data, change, tmp_path):
        path = tmp_path / "glider.lif"
        path.write_bytes(change(data))
        assert live_cells(read(path)) == live_cells(parse(change(data))) == GLIDER
        assert read(path).file == str(path)

    @pytest.mark.parametrize(
        ("data", "expected"),
        [
            (b"bo$2bo$3o!", GLIDER),
            (b"bo$2bo$3o", GLIDER),
            (b".A$2.A$3A!", GLIDER),
            (b"x = 3, y = 3, rule = B3/S23\nbx$2by$p2o!", GLIDER),
            (b".\nA$2.A$3A!", GLIDER),
            (b"x=3,y=3\nb o$2\nbo$ooo$$! 9z and so on", GLIDER),
            (b"x = 0, y = 0\nbo$2bo$3o!", GLIDER),
            (b"  x = 1, y = 2\n#C after the header\n  bo9b$2bo$3o!", GLIDER),
            (b"x = 3, y = 3, rule = LifeHistory\nBAD$2DC$AEC!", GLIDER),
            (b"x = 10, y = 7\no!", {(-5, -3)}),
            (b"1\n2bo!", {(6, 0)}),
            (b"o3$o!", {(0, -2), (0, 1)}),
            (b"#CXRLE Pos=-2,-9\nx = 50, y = 50\n$bo!", {(-1, -8)}),
            (b"x = 0, y = 0\n!", set()),
            (b"x = 3, y = 3\n", set()),
            (b".O.\n..O\nOOO", GLIDER),
            (b"O....\n\n!comment\nO\n.....\n", {(0, -1), (0, 1)}),
            (b"...\n!comment\n.O", {(0, 0)}),
            (b"!Name: nothing\n", set()),
            (b"#Life 1.05\n#P\n*\n.\n\n#D comment\n*\n", {(0, 0), (0, 2)}),
            (b"#Life 1.05\n#P 1 5\n***\n#P 9 9\n#P 0 4\n*\n..*.*", {(0, 4), (1, 5), (2, 5), (3, 5), (4, 5)}),
            (b"#Life 1.05\n.*\n..*\n***\n", GLIDER),
            (b"#Life 1.05\n#P 3 3\n", set()),
            (b"#Life 1.06\n#D 1 2\n\n +3\t-4 \n", {(3, -4)}),
            (b"#Life 1.06\n", set()),
        ],
    )
    def test_cells(self, data, expected):
        pattern = parse(data)
        assert live_cells(pattern) == expected
        assert pattern.population == len(expected)

    @pytest.mark.parametrize(
        ("data", "rule", "generation"),
        [
            (b"o!", None, 0),
            (b"x = 1, y = 1, rule = B36/S23:P30,20\no!", "B36/S23:P30,20", 0),
            (b"#r 23/36\nx = 1, y = 1\no!", "B36/S23", 0),
            (b"#r 23/36\nx = 1, y = 1, rule = B2/S\no!", "B2/S", 0),
            (b"#R -2 -2\n#reference\no!", None, 0),
            (b"#CXRLE Gen=120\no!", None, 120),
            (b"#CXRLE Pos=1,2 Gen=123456789012345\no!", None, 123456789012345),
            (b"#Life 1.05\n#N\n#P\n*", "B3/S23", 0),
            (b"#Life 1.05\n#R 23/36\n#P\n*", "B36/S23", 0),
        ],
    )
    def test_rule_and_generation(self, data, rule, generation):
        pattern = parse(data)
        assert (pattern.rule, pattern.generation) == (rule and parse_rule(rule), generation)

    @pytest.mark.parametrize(
        ("data", "line", "words"),
        [
            (b"", None, "empty"),
            (b" \r\n\n", None, "empty"),
            (b"#C nothing more\n", None, "only comments"),
            (b"\x89PNG\r\n\x1a\n\0\0", 1, "not a pattern"),
            (b"\n<html>", 2, "not a pattern"),
            (gzip.compress(b"3o!", mtime=0)[:-5], None, "cut short"),
            (b"3D version=1 size=40\n", 1, "three-dimensional"),
            (b"#MCell 4.20\n#L 3o", 1, "MCell"),
            (b"#Life 1.07\n", 1, "Life 1.07"),
            (b"#C\rx = 1, y = 1, rule = B2-z/S12\ro!", 2, "no neighbourhood 2z"),
            (b"#C\n#r 345/2/4\no!", 2, "Generations"),
            (b"#C\nx = three, y = 3\no!", 2, "header"),
            (b"x = 3, y = 3 bo$2bo$3o!", 1, "header"),
            (b"x = 3, y = 3\r\nbo$\r\n\r\n2bz$3o!", 4, "'z'"),
            (b"x = 3, y = 3\nAB!", 2, "'B'"),
            (b"x = 3, y = 3\nx$\n2pA!", 3, "'pA' is a state"),
            (b"x = 3, y = 3, rule = LifeHistory\nAF!", 2, "'F'"),
            (b"o$\n0o!", 2, "at least 1"),
            (b"o$\n12\n\n", 2, "no tag"),
            (b"o$\n" + b"9" * 13 + b"o!", 2, "12 digits"),
            (b"o$\n" + b"9" * 5000, 2, "12 digits"),
            (b"999999999999b\n999999999999bo!", 2, "wider or higher"),
            (b"999999999999$\n9$o!", 2, "wider or higher"),
            (b"x = " + b"9" * 5000 + b", y = 1\no!", 1, "12 digits"),
            (b"#C\n#CXRLE Pos=1\no!", 2, "Pos="),
            (b"#CXRLE Gen=1,000\no!", 1, "Gen="),
            (b"#CXRLE Gen=" + b"9" * 19 + b"\no!", 1, "18 digits"),
            (b"!comment\n.O\n.X\n", 3, "'X'"),
            (b".O\n O\n", 2, "' '"),
            (b".o.\n..o\nooo\n", 1, "'o' in a plaintext row"),
            (b"#Life 1.05\n#R 23/39\n", 2, "digit 9"),
            (b"#Life 1.05\n#P 1\n*", 2, "position"),
            (b"#Life 1.05\n#P 1 1\n*\n*x", 4, "'x'"),
            (b"#Life 1.06\n1 2\n3\n4 5 6", 3, "two whole numbers"),
            (b"#Life 1.06\n1 2.5", 2, "two whole numbers"),
            (b"#Life 1.06\n1 " + b"9" * 13, 2, "12 digits"),
        ],
        ids=lambda value: repr(value)[:40],
    )
    @pytest.mark.parametrize("chunk", [3, 1 << 17])
    def test_errors_give_file_and_line(self, data, line, words, chunk, monkeypatch):
        monkeypatch.setattr(_rle, "CHUNK_BYTES", chunk)
        with pytest.raises(accel.InputError, match=words) as caught:
            parse(data, "p.lif")
        assert (caught.value.file, caught.value.line) == ("p.lif", line)

    @pytest.mark.parametrize(
        ("module", "limit", "fits", "exceeds"),
        [
            (_readers, "MAX_FILE_BYTES", b"3o!", b"3bo!"),
            (_source, "MAX_LINES", b"o\n\n\n!", b"o\n\n\n\n!"),
            (_rle, "MAX_RUNS", b"obobo!", b"obobobo!"),
            (_cell_lists, "MAX_RUNS", b"O.O.OO", b"O.O.O.O"),
            (_cell_lists, "MAX_BLOCK_RUNS", b"#Life 1.05\n*.*.*", b"#Life 1.05\n*.*.*.*"),
            (_cell_lists, "MAX_BLOCKS", b"#Life 1.05\n#P\n#P\n#P\n*", b"#Life 1.05\n#P\n#P\n#P\n#P\n*"),
        ],
    )
    def test_limits(self, module, limit, fits, exceeds, monkeypatch):
        monkeypatch.setattr(module, limit, 3)
        assert parse(fits).population > 0
        with pytest.raises(accel.InputError, match="limit of 3 "):
            parse(exceeds)

    def test_an_unsupported_rule_can_be_ignored(self, tmp_path):
        path = tmp_path / "p.rle"
        path.write_bytes(b"x = 3, y = 3, rule = LifeHistory:K40*,20\nBA$2DC$3E!")
        pattern = read(path, ignore_rule=True)
        assert pattern.rule is None
        assert live_cells(pattern) == GLIDER
        assert parse(b"x=1,y=1,rule=Life:T9\no!", ignore_rule=True).rule == RuleString(CONWAY, "torus", 9, 9)

    def test_standard_input(self, monkeypatch):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"bo$2bo$3o!")))
        pattern = read("-")
        assert (live_cells(pattern), pattern.file) == (GLIDER, "standard input")

    @quick
    @given(boards, chunk_sizes, st.randoms(use_true_random=False))
    def test_the_formats_agree_with_a_board(self, cells, chunk, random):
        cells[-1, -1] = 1  # Plaintext has no size of its own.
        height, width = cells.shape
        left, top = -(width // 2), -(height // 2)
        rows = ["".join(".*"[cell] for cell in row) for row in cells]
        pairs = [f"{x + left} {y + top}" for y, x in np.argwhere(cells)] * 2
        random.shuffle(pairs)
        rle = re.sub(r"(.)\1+", lambda run: f"{len(run[0])}{run[1]}", "$".join(rows).replace("*", "o"))
        files = [
            ["x = 0, y = 0", *rle],
            [row.rstrip(".") for row in rows],
            ["#Life 1.05", f"#P {left} {top + height // 2}", *rows[height // 2 :], f"#P {left} {top}", *rows],
            ["#Life 1.06", *pairs],
        ]
        with mock.patch.object(_rle, "CHUNK_BYTES", chunk), mock.patch.object(_cell_lists, "CHUNK_BYTES", chunk):
            for lines in files:
                np.testing.assert_array_equal(board(parse("\n".join(lines).encode()), width, height), cells)

    @settings(quick, max_examples=600)
    @given(
        st.sampled_from([b"", b"\x1f\x8b\x08", b"\xff\xfe", b"x=1,y=1\n", b"!\n", b"#Life 1.05\n", b"#Life 1.06\n"]),
        st.binary()
        | st.lists(
            st.sampled_from(
                [
                    *(bytes([byte]) for byte in b"\n\n\r \t\f\0\xff.*Oob$!#-,0127"),
                    *(b"#P", b"#R", b"#r", b"#CXRLE Pos=", b"Gen=", b"x=", b"y=", b"rule=", b"1 1\n", b"999999999999"),
                ]
            ),
            max_size=12,
        ).map(b"".join),
    )
    def test_any_bytes_give_a_pattern_or_an_input_error(self, opening, rest):
        try:
            pattern = parse(opening + rest, "p")
        except accel.InputError as error:
            assert error.file == "p"
        else:
            assert (pattern.length > 0).all()
            if max(pattern.smallest_board) <= 1000:
                assert board(pattern, *pattern.smallest_board).sum() == pattern.population


class TestPlacement:
    @pytest.mark.parametrize(
        ("data", "width", "height"),
        [
            (b"o!", 1, 1),
            (b"4o$o!", 4, 2),
            (b"#Life 1.06\n-5 5", 10, 11),
            (b"#CXRLE Pos=3,-1\n2o!", 9, 2),
        ],
    )
    def test_a_board_too_small_is_refused_before_iterating(self, data, width, height):
        pattern = parse(data)
        assert board(pattern, width, height).sum() == pattern.population
        for smaller in ((width - 1, height), (width, height - 1)):
            with pytest.raises(accel.InputError, match=f"at least {width}x{height}"):
                place(pattern, *smaller)

    def test_dead_cells_need_not_fit(self):
        assert board(parse(b"#CXRLE Pos=-50,-50\nx = 99, y = 99\n50$50bo20b9$!"), 1, 1).tolist() == [[1]]

    def test_a_sparse_pattern_stays_sparse(self):
        blocks = place(parse(b"o65535$65535bo!"), 65536, 65536)
        assert [(top, left, cells.tolist()) for top, left, cells in blocks] == [(0, 0, [[1]]), (65535, 65535, [[1]])]

    def test_blocks_are_small_and_share_no_row(self, monkeypatch):
        monkeypatch.setattr(_patterns, "BLOCK_CELLS", 100)
        cells = np.random.default_rng(1).integers(0, 2, (41, 30), np.uint8)
        cells[10:25] = 0
        pattern = parse(written([(0, cells)], 30, 41))
        blocks = list(place(pattern, 30, 41))
        rows = [row for top, _, block in blocks for row in range(top, top + len(block))]
        assert rows == sorted(set(rows))
        assert all(block.any() and block.size <= 100 for _, _, block in blocks)
        np.testing.assert_array_equal(board(pattern, 30, 41), cells)

    @pytest.mark.parametrize(
        ("rule", "size", "generations", "expected"),
        [
            ("Life:T30,20", (7, 9), 5, (7, 9)),
            ("Life:T0,20", (7, 9), 5, (7, 9)),
            ("Life:T30,20", None, 5, (30, 20)),
            ("Life", None, None, (128, 67)),
            ("Life", None, 100, (256, 205)),
            ("Life", None, 10**9, (4224, 4099)),
        ],
    )
    def test_size(self, rule, size, generations, expected):
        assert choose_size(parse(b"bo$2bo$3o!"), parse_rule(rule), size, generations) == expected

    @pytest.mark.parametrize(("rule", "size", "words"), [("Life:T0,20", None, "unbounded"), ("Life", (0, 5), "1x1")])
    def test_no_size(self, rule, size, words):
        with pytest.raises(accel.InputError, match=words):
            choose_size(parse(b"o!"), parse_rule(rule), size, 1)

    @quick
    @given(st.integers(-200, 200), st.integers(-200, 200), st.integers(0, 70))
    def test_nothing_can_reach_the_edge_of_an_automatic_board(self, x, y, generations):
        pattern = parse(f"#Life 1.06\n{x} {y}".encode())
        width, height = choose_size(pattern, RuleString(CONWAY), None, generations)
        [(top, left, _)] = place(pattern, width, height)
        assert min(top, left, height - 1 - top, width - 1 - left) > generations
        assert width % 128 == 0


class TestWriting:
    def test_text(self):
        bands = [(1, np.array([[0, 1, 0, 0, 0], [1, 1, 0, 0, 1]], np.uint8)), (5, np.ones((1, 5), np.uint8))]
        assert written(bands, 5, 8, edge="dead", generation=12) == (
            b"#CXRLE Pos=-2,-4 Gen=12\nx = 5, y = 8, rule = B3/S23:P5,8\n$bo$2o2bo3$5o!\n"
        )

    def test_an_empty_board(self):
        pattern = parse(written([], 33, 7))
        assert (pattern.population, pattern.rule) == (0, RuleString(CONWAY, "torus", 33, 7))
        assert list(place(pattern, 33, 7)) == []

    def test_a_long_header_stays_within_a_line(self):
        rule = Rule(frozenset(range(9)), frozenset(range(9)))
        data = written([], 10**7, 10**7, rule)
        assert max(map(len, data.splitlines())) <= 70
        assert parse(data).rule == RuleString(rule, "torus", 10**7, 10**7)

    @pytest.mark.parametrize("density", [0.0005, 0.5, 0.9995])
    def test_a_board_of_many_chunks(self, density):
        cells = (np.random.default_rng(2).random((300, 2001)) < density).astype(np.uint8)
        data = written([(0, cells)], 2001, 300)
        assert all(len(line) <= 70 and not line[-1:].isdigit() for line in data.splitlines()[2:])
        np.testing.assert_array_equal(board(parse(data), 2001, 300), cells)

    @quick
    @given(
        boards,
        st.integers(1, 5),
        chunk_sizes,
        st.builds(Rule, st.frozensets(st.integers(0, 8)), st.frozensets(st.integers(0, 8))),
        st.sampled_from(["torus", "dead"]),
        st.integers(0, 10**17),
    )
    def test_round_trip(self, cells, band_rows, chunk, rule, edge, generation):
        height, width = cells.shape
        bands = [(top, cells[top : top + band_rows]) for top in range(0, height, band_rows)]
        with mock.patch.object(_rle_writer, "_CHUNK_CELLS", chunk):
            data = written([band for band in bands if band[1].any()], width, height, rule, edge, generation)
        pattern = parse(data)
        assert (pattern.rule, pattern.generation) == (RuleString(rule, edge, width, height), generation)
        np.testing.assert_array_equal(board(pattern, width, height), cells)
