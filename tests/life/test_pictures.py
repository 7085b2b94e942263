import io
import sys

import numpy as np
import pytest

import accel
from accel.algorithms.life import _pictures
from accel.algorithms.life._pictures import Film, check_film, pillow, write_gif, write_png


@pytest.fixture
def open_picture():
    return pytest.importorskip("PIL.Image").open


def soup(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 2, (height, width), np.uint8)


def assert_shows(picture, cells, factor):
    np.testing.assert_array_equal(picture.convert("L"), np.kron(cells, np.full((factor, factor), 255)))


@pytest.mark.parametrize(("height", "width", "factor"), [(1, 1, 512), (17, 33, 15), (256, 3, 2), (5, 700, 1)])
def test_png(height, width, factor, open_picture):
    cells, file = soup(width, height).T, io.BytesIO()
    write_png(file, cells)
    picture = open_picture(file)
    assert picture.format == "PNG"
    assert_shows(picture, cells, factor)


def test_a_film_keeps_every_frame_and_loops(open_picture):
    frames = [np.zeros((9, 21), np.uint8), soup(9, 21), soup(9, 21), np.ones((9, 21), np.uint8), soup(9, 21, 1)]
    film, file, reused = Film(), io.BytesIO(), np.empty((9, 21), np.uint8)
    for cells in frames:
        reused[:] = cells
        film.add(reused)
    film.write(file, 0.07)
    picture = open_picture(file)
    assert (picture.format, picture.n_frames, picture.info["loop"], len(film)) == ("GIF", 5, 0, 5)
    for number, cells in enumerate(frames):
        picture.seek(number)
        assert picture.info["duration"] == 70
        assert_shows(picture, cells, 24)


@pytest.mark.parametrize(("delay", "milliseconds"), [(0, 20), (0.29, 290), (1e9, 655350)])
def test_the_delay_stays_within_what_gif_allows(delay, milliseconds, open_picture):
    file = io.BytesIO()
    write_gif(file, [soup(4, 4)] * 2, delay)
    assert open_picture(file).info["duration"] == milliseconds


@pytest.mark.usefixtures("open_picture")
def test_a_film_needs_a_frame():
    with pytest.raises(accel.InputError, match="at least one frame"):
        Film().write(io.BytesIO(), 0.1)


@pytest.mark.parametrize(("side", "most"), [(8, 5000), (4096, 128), (16384, 8)])
def test_too_many_frames(side, most):
    check_film(side, side, most)
    with pytest.raises(accel.InputError, match=f"at most {most:,} frames.*raise --every"):
        check_film(side, side, most + 1)


def test_a_film_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(_pictures, "MAX_FRAMES", 1)
    film = Film()
    film.add(soup(2, 2))
    with pytest.raises(accel.InputError, match="raise --every"):
        film.add(soup(2, 2))


def test_too_long_a_side():
    with pytest.raises(accel.InputError, match="16384 cells a side"):
        check_film(1, 16385, 1)


def test_without_pillow(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(accel.AccelError, match="pip install pillow"):
        pillow()
