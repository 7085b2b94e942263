"""The shared reader of tables gives the clean file's numbers, or names the line and the cause."""

import numpy as np
import pytest

import accel
from accel.algorithms import _csv
from accel.algorithms._columns import Columns
from accel.algorithms._files import decoded

CLEAN = "x,y,name\n1.5,-2,a b\n1234.25,4e1,c\n"


def table(text):
    return _csv.Table(decoded(text) if isinstance(text, bytes) else text, "t.csv")


def points(found):
    columns = Columns(found).axes("x", "y") if found.header else (0, 1)
    return np.column_stack([found.numbers(column) for column in columns]).tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("x", "x (µm)").encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").strip(),
        CLEAN.replace("\n", ",,\n \n") + ",,,\n",
        CLEAN.replace(",", ", ").replace("x", "X (µm)"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        "sep=,\nReport, of May\nRun,7\n\n# Exported: 1, 2, 3\n" + CLEAN + "# the end\n",
        '"y","x"\n"-2","1,5"\n"40","1234,25"\n',
        "# x y\n1.5 -2\n1234.25 40\n",
        "A long title\n  1.5   -2\n1234.25\t 40",
        "1,5;-2\n1234,25;40",
    ],
)
def test_forms_of_one_table(text):
    assert points(table(text)) == [[1.5, -2], [1234.25, 40]]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("x,y\n\n1,2\n3,n/a\n", 4, "'n/a' in column 'y' is not a number"),
        ("x,y\nµm,µm\n1,2\n", 2, "'µm' in column 'x'"),
        ("x,y\n1,2\n#N/A,3\n", 3, "'#N/A'"),
        ("x,y\n1,2\n3\n", 3, "column 'y' has no value"),
        ("x,y\n1,nan\n", 2, "not a finite number"),
        ("x,y\n1,1_0\n", 2, "not a finite number"),
        ("1,?\n3,4\n5,6\n", 1, "'?' in column 2"),
        ("x,y\n1,5,2,5\n", 2, "4 fields, but the header has 2; with decimal commas"),
        ('x,y\n"1,234",2\n', 2, "thousands"),
        ("x;y\n1,5;2\n1.234;3\n", 3, "one decimal mark"),
        ('x,y\n1,2\n"3,4\n5,6\n', 3, "quotes"),
        (",0,1\n0,1.5,2.5\n", 1, "numbers the columns"),
        ("x,y,X\n1,2,3\n", 1, "columns 1 and 3"),
        ("x,y\n1,2\n".encode("utf-16-le"), 1, "UTF-8"),
    ],
)
def test_faults_are_named(text, line, words):
    with pytest.raises(accel.InputError) as caught:
        points(table(text))
    assert (caught.value.file, caught.value.line) == ("t.csv", line) and words in caught.value.message


@pytest.mark.filterwarnings("error")
def test_a_first_row_that_may_number_the_columns():
    with pytest.raises(accel.InputError, match="line 1: if this row only numbers the columns"):
        table("0,1\n1.5,2.0\n")
    assert points(table("x,y\n0,1\n1.5,2.0\n")) == [[0, 1], [1.5, 2]]
    assert points(table("0,1\n1,2\n")) == [[0, 1], [1, 2]]


def test_texts_lines_and_absent_values():
    found = table('Title\nx,y,name\n1,2,"two\nlines"\n\n3,,c\n5\n')
    assert found.texts(2).tolist() == ["two\nlines", "c", ""] and found.lines.tolist() == [3, 6, 7]
    np.testing.assert_array_equal(found.numbers(1, absent=found.texts(1) == ""), [2, np.nan, np.nan])


def test_a_header_of_other_names_and_an_empty_file():
    assert table("Track 1\nLon,Lat\n1,2\n").header == ["Lon", "Lat"]
    assert (len(table("")), table("").header, len(table("x,y\n"))) == (0, None, 0)


def test_the_limit(monkeypatch):
    monkeypatch.setattr(_csv, "_CHUNK_FIELDS", 4)
    assert points(table("1,2\n" * 9)) == [[1, 2]] * 9
    monkeypatch.setattr(_csv, "MAX_FIELDS", 10)
    with pytest.raises(accel.InputError, match="limit of 10 fields"):
        table("1,2\n" * 9)
