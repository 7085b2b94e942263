import bz2
import gzip
import lzma
from unittest import mock

import pytest

import accel
from accel.algorithms import sat
from accel.algorithms.sat import _readers

PLAIN, CLAUSES = b"p cnf 3 2\n1 -2 0\n2 3 0\n", [[1, -2], [2, 3]]


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        (tmp_path / "formula").write_bytes(data)
        formula = sat.read(tmp_path / "formula", **options)
        return formula.variables, list(formula)

    return read


@pytest.mark.parametrize(
    "data",
    [
        PLAIN,
        PLAIN.rstrip(),
        PLAIN.replace(b"\n", b"\r\n"),
        PLAIN.replace(b"\n", b"\r"),
        PLAIN.replace(b" ", b"\t "),
        b"\xef\xbb\xbf" + PLAIN,
        PLAIN.decode().encode("utf-16"),
        b"\n\n  c \xff\xfe %\nc p cnf 1 1\n p  cnf 3 2 \n\n1\ncomment 0\n-2\n0 +2 3 0\nc" + b"x" * 100_000,
        PLAIN + b"%\n0\nanything\n",
        *(module.compress(PLAIN) for module in (gzip, lzma, bz2)),
        b"3 2 2\n1 -2\n2 3\n",
        b"3\n2 2 1\r\n-2 2\n\n3",
    ],
    ids=range(14),
)
def test_forms_that_need_no_repair(read, data):
    assert read(data, strict=True) == (3, CLAUSES)


def test_empty_formulas_and_clauses(read):
    assert read(b"p cnf 0 0", strict=True) == (0, [])
    assert read(b"p cnf 3 0\n \n", strict=True) == (3, [])
    assert read(b"p cnf 2 2\n1 2 0\n0\n", strict=True) == (2, [[1, 2], []])
    assert read(b"p cnf 1 2\n1 1 0 1 -1 0", strict=True) == (1, [[1, 1], [1, -1]])


@pytest.mark.parametrize(
    ("data", "clauses", "line", "message"),
    [
        (b"p cnf 3 2\n1 -2 0\n2 3\n", CLAUSES, 3, "last clause lacks"),
        (PLAIN + b"0\n", CLAUSES, 4, "surplus 0"),
        (b"p cnf 3 2\n1 -2\nc\n\n2 3 0\n", CLAUSES, 2, "some clauses lack"),
        (b"p cnf 3 2\n1 -2\n2 3", CLAUSES, 2, "some clauses lack"),
        (b"c\np cnf 3 2000000000\n1 -2 0\n2 3 0\n", CLAUSES, 2, "may be cut short"),
        (b"p cnf 3 3\n1\n-2 0 2\n3 0\n", CLAUSES, 1, "may be cut short"),
        (b"p cnf 3 1\n1 -2 0\n2 3 0\n", CLAUSES, 1, "but there are 2"),
        (b"p cnf 3 2\n1 -2 0\n0\n2 3 0\n", [[1, -2], [], [2, 3]], 1, "but there are 3"),
        (PLAIN + b"0 0", [*CLAUSES, [], []], 1, "but there are 4"),
        (b"p cnf 2 2\n1 -2 0\n2 3 0\n", CLAUSES, 3, "variable 3 is above"),
        (b"1 -2 0 2 3 0\n", CLAUSES, 1, "no `p cnf` header"),
        (b"-2 1 0\n2 3 0\n", [[-2, 1], [2, 3]], 1, "no `p cnf` header"),
    ],
)
def test_repairs(read, data, clauses, line, message):
    with pytest.warns(UserWarning, match=f"line {line}: .*{message}") as warnings:
        assert read(data) == (3, clauses)
    assert len(warnings) == 1
    with pytest.raises(accel.InputError, match=f"line {line}: .*{message}"):
        read(data, strict=True)


@pytest.mark.parametrize(
    ("data", "line", "message"),
    [
        (b"", None, "empty"),
        (b"c nothing\n \n", None, "empty"),
        (b"% a comment\n" + PLAIN, 1, "% ends the file"),
        (b"c one\n\n% two\n" + PLAIN, 3, "% ends the file"),
        *(
            (b"c\r\np cnf 3 1\r\n1 %b 0\r\n" % bad, 3, "not an integer")
            for bad in b"x 2.0 1-2 --2 - 1_0 \0 \xe2".split()
        ),
        (PLAIN + b"-", 4, "not an integer"),
        (PLAIN + PLAIN, 4, "second header"),
        (b"p cnf -1 2\n", 1, "negative"),
        (b"p cnf 1\n", 1, "must be"),
        (b"p cnf 2000000000 1\n1 0\n", 1, "limit"),
        (b"p cnf 1 1\n2000000000 0\n", 2, "limit"),
        (b"2000000000 1 2 1 2", 1, "limit"),
        *((b"p cnf 1 1\n\n%d 0\n" % bad, 3, "beyond") for bad in (2**31, -(2**31), 2**64 + 1, -(10**30))),
        (b"p wcnf 1 1 9\n", 1, "p wcnf"),
        (b"p inccnf\n", 1, "p inccnf"),
        (b"p cnf 2 1\ne 1 0\n1 2 0", 2, "quantifiers"),
        (b"p cnf 2 1\nx1 2 0", 2, "XOR"),
        (b"3 2 2\n1 -2\n2\n", 3, "cut short"),
        (b"3 1 2\n1 -2\n2\n", 3, "has 3 literals"),
        (b"3 2 2\n1 -2\n2 4\n", 3, "variable 4"),
        (b"3 2 1\n1 2\n", 1, "M >= 2"),
        *((module.compress(PLAIN)[:-6], None, "damaged") for module in (gzip, lzma, bz2)),
    ],
    ids=lambda value: "data" if isinstance(value, bytes) else None,
)
def test_errors(read, data, line, message):
    with pytest.raises(accel.InputError, match=message) as caught:
        read(data)
    assert caught.value.line == line


@pytest.mark.parametrize("module", [gzip, lzma, bz2])
def test_unpacking_has_a_limit(read, module):
    with mock.patch.object(_readers, "MOST_BYTES", 1000), pytest.raises(accel.InputError, match="unpacks to more"):
        read(module.compress(PLAIN + b" " * 1000))


def test_other_comments_leave_the_count_plain(tmp_path):
    (tmp_path / "f.cnf").write_bytes(b"c t mc\nc independent\nc ind. set\nc t = 5\nc see c p show\n" + PLAIN)
    assert sat.count(sat.read(tmp_path / "f.cnf"), backend="numpy") == 4


@pytest.mark.parametrize(
    "data",
    [
        b"c two soft clauses, in the headerless MaxSAT form\n5 1 0\n3 -1 0\n",
        b"1 -2 0\n2 3 0\n",
        b"h 1 2 0\n4 -1 0\n",
        b"1 -2 0\r\n9000000000\t2 3 0 \r\n\r\n0 1 0",
        b"p wcnf 2 1 9\n9 1 2 0\n",
    ],
)
def test_maxsat_is_not_read_as_cnf(read, data):
    with pytest.raises(accel.InputError, match="MaxSAT"):
        read(data)
