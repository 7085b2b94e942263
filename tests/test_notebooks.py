"""What IPython hands to a notebook for an array and for a profile."""

import xml.etree.ElementTree as ET

import numpy as np
import pytest

import accel
from accel import xp


@pytest.fixture
def show():
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    return lambda value: formatter.format(value)[0]


def table_and_notes(shown):
    root = ET.fromstring(shown["text/html"])
    assert {element.tag for element in root.iter()} <= {"div", "table", "thead", "tbody", "tr", "th", "td", "p"}
    return [[cell.text or "" for cell in row] for row in root.iter("tr")], [note.text for note in root.iter("p")]


def test_a_small_array_is_shown_whole(show, backend):
    x = accel.asarray([[1.5, 2], [-3, np.nan], [5, 6]], dtype=xp.float32).T
    rows, notes = table_and_notes(shown := show(x))
    assert rows == [["", "0", "1", "2"], ["0", "1.5", "-3.", "5."], ["1", "2.", "nan", "6."]]
    assert notes == [f"shape (2, 3), float32, on {x.backend.name}"]
    assert shown["text/plain"] == repr(x)


def test_a_large_array_shows_its_corners_under_their_indices(show, quick_backend):
    data = np.arange(300 * 400).reshape(300, 400)[::-1]
    (headings, *rows), _ = table_and_notes(show(accel.asarray(data)))
    assert headings == ["", *"01234", "…", *map(str, range(395, 400))]
    assert [row[0] for row in rows] == [*"01234", "…", *map(str, range(295, 300))]
    for i, *cells in rows:
        assert cells == ["…" if "…" in (i, j) else str(data[int(i), int(j)]) for j in headings[1:]]


@pytest.mark.parametrize(
    ("dtype", "cells"),
    [(xp.bool, ["False", "True"]), (xp.complex64, ["0.+0.j", "1.+0.j"]), (xp.bfloat16, ["0", "1"])],
)
def test_one_axis_is_a_row(show, quick_backend, dtype, cells):
    assert table_and_notes(show(xp.astype(xp.arange(2), dtype)))[0] == [["", "0", "1"], ["", *cells]]


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 2, 2)])
def test_other_arrays_are_text(show, quick_backend, shape, capsys):
    assert show(x := xp.ones(shape)) == {"text/plain": repr(x)}
    assert capsys.readouterr() == ("", "")


def test_showing_an_array_disturbs_neither_a_recording_nor_a_gradient(quick_backend):
    x = xp.asarray([1.0, 2.0])

    def loss(x):
        doubled = 2 * x
        assert "<td>4.</td>" in doubled._repr_html_()
        return xp.sum(doubled)

    assert accel.grad(loss)(x).tolist() == [2, 2]
    shown = []
    accel.record(lambda: shown.append(x._repr_html_()))
    assert shown == [None]


def test_a_profile_is_a_table_in_which_names_stay_text(show, quick_backend):
    with accel.profile() as profile:
        accel.asarray([1.0, 2.0]).to_numpy()
    name = 'fused <script>a & "b"</script>.py:3'
    timing = type(profile.compilation)
    profile.kernels.update({"quick": timing(1, 0.001), name: timing(2, 0.003)})
    rows, notes = table_and_notes(show(profile))
    assert rows[:3] == [
        ["kernel", "calls", "total", "each", "share"],
        [name, "2", "3.00 ms", "1.50 ms", "75%"],
        ["quick", "1", "1.00 ms", "1.00 ms", "25%"],
    ]
    assert "(download)" in [row[0] for row in rows] and notes == repr(profile).splitlines()[-1:]
