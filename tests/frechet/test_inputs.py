"""What the functions take, and what they refuse."""

import dataclasses
import math

import numpy as np
import pytest

import accel
from accel.algorithms import frechet
from accel.algorithms.frechet import _polygons
from tests.frechet.answers import KINDS, N, S, U
from tests.frechet.oracles import simple_polygon

pytestmark = pytest.mark.usefixtures("quick_backend")


def test_arrays_lists_and_generators():
    line, bent = [(0, 0), (4, 0)], np.array([(0, 1), (2, 1), (4, 1)], np.uint8)
    assert frechet.distance(accel.asarray(line), np.asfortranarray(bent)[::1]) == 1
    assert frechet.distances(zip([line, bent], [bent, bent], strict=True)).tolist() == [1, 0]
    assert frechet.distance([0, 10], [0, 7, 3, 10], backend="numpy") == 2
    assert frechet.distances([]).shape == frechet.within_each([], 1).shape == (0,)
    assert frechet.distance_matrix([]).shape == (0, 0)
    assert frechet.distance_matrix([line]).tolist() == [[0]]


def test_the_callers_array_is_left_alone():
    p = np.array(U, float) + 100
    frechet.distance(p, p, "discrete", dtype="float32")
    assert (p - 100 == U).all()


def test_shapely_geometries():
    shapely = pytest.importorskip("shapely", "2.1")
    assert frechet.distance(shapely.Polygon(U), shapely.LinearRing(N), "closed") == 2
    assert frechet.distance(shapely.Point(0, 0), shapely.MultiLineString([[(1, 0), (3, 4)]])) == 5
    assert frechet.distance(shapely.from_wkt("LINESTRING M (0 0 7, 4 0 9)"), [(0, 1), (4, 1)]) == 1
    lines = shapely.MultiLineString([[(0, 0), (4, 0)], [(0, 3), (4, 3)]])
    assert frechet.distance_matrix(lines).tolist() == [[0, 3], [3, 0]]
    holed = shapely.Polygon(S, [[(1, 1), (2, 1), (2, 2)]])
    for bad, message in ((holed, "q has holes"), (lines, "2 parts"), (shapely.Polygon(), "q is empty")):
        with pytest.raises(accel.InputError, match=message):
            frechet.distance(S, bad, "polygon")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("curve", "message"),
    [
        ([], "is empty"),
        (np.empty((0, 2)), "is empty"),
        ([(0, 0), (1, math.nan), (0, 1)], "has NaN at vertex 1"),
        ([(0, 0), (1, 0), (-math.inf, 1)], "has an infinity at vertex 2"),
        ([(0, 0), (1e200, 0), (0, 1)], "over 1e100"),
        ([(0, 0, 0), (1, 0, 0), (0, 1, 0)], "has 3 dimensions"),
        ([(0, 0), (1,)], "all of one length"),
        ("0 0, 1 1", "real numbers"),
        ([1j, 2j], "real numbers"),
        (np.zeros((2, 3, 2)), "shape is"),
        (np.ma.masked_equal(S, 4), "masked"),
    ],
)
def test_bad_curves_are_named(kind, curve, message):
    with pytest.raises(accel.InputError, match=f"^q .*{message}"):
        frechet.distance(S, curve, kind)
    with pytest.raises(accel.InputError, match=f"^p of pair 1 .*{message}"):
        frechet.within_each([(S, S), (curve, S)], 1, kind)
    with pytest.raises(accel.InputError, match=f"^curve 2 .*{message}"):
        frechet.distance_matrix([S, S, curve], kind)


@pytest.mark.parametrize(
    ("ring", "message"),
    [
        (S + S, "not simple"),
        ([(0, 0), (2, 2), (2, 0), (0, 2)], r"edge from \(0, 0\) to \(2, 2\) meets the one from \(2, 0\) to \(0, 2\)"),
        ([(0, 0), (4, 0), (4, 4), (2, 0), (0, 4)], "not simple"),
        ([(0, 0), (2, 2), (4, 0), (4, 4), (2, 2), (0, 4)], "not simple"),
        ([(0, 0), (6, 0), (4, 0), (4, 4)], r"turns back on itself at \(6, 0\)"),
        ([(math.cos(k * 0.8 * math.pi), math.sin(k * 0.8 * math.pi)) for k in range(5)], "not simple"),
        ([(0, 0), (1, 1), (3, 3)], "no area"),
        ([(1, 1)], "no area"),
    ],
)
def test_bad_polygons(ring, message):
    with pytest.raises(accel.InputError, match=f"^p .*{message}"):
        frechet.distance(ring, S, "polygon")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: frechet.within(S, S, -1), "eps is -1"),
        (lambda: frechet.within(S, S, math.nan), "eps is nan"),
        (lambda: frechet.within(S, S, "closed"), "eps must be a number"),
        (lambda: frechet.within_each([(S, S)] * 2, [1, -2]), "eps of pair 1 is -2"),
        (lambda: frechet.within_each([(S, S)] * 2, [1, 2, 3]), "each of the 2 pairs"),
        (lambda: frechet.distance(S, S, "weak"), "the kind must be one of 'discrete', .*, not 'weak'"),
        (lambda: frechet.distance(S, S, tolerance=-1), "tolerance"),
        (lambda: frechet.distance(S, S, dtype=int), "float32 or float64"),
        (lambda: frechet.distance(S, np.multiply(S, 1e20), dtype="float32"), "change their unit"),
        (lambda: frechet.distance([0, 1e-200], [0, 2e-200]), "change their unit"),
        (lambda: frechet.distances([(S, S), (S, S, S)]), "pair 1 must be two curves"),
        (lambda: frechet.distances(7), "a list of pairs"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(accel.InputError, match=message):
        call()


def test_work_that_cannot_fit_is_refused_with_the_estimate(quick_backend, monkeypatch):
    with pytest.raises(accel.OutOfMemoryError, match=r"40,000 curves needs 11\.9 GiB"):
        frechet.distance_matrix([S] * 40_000)
    monkeypatch.setattr(quick_backend, "device", dataclasses.replace(quick_backend.device, memory=1 << 28))
    circle = np.exp(2j * np.pi * np.arange(2000) / 2000).view(float).reshape(-1, 2)
    with pytest.raises(accel.OutOfMemoryError, match=r"2,000 reachability graphs of [\d,]+ nodes needs [\d.]+ GiB"):
        frechet.within(circle, circle, 1.5, "closed")


def test_a_device_without_float64_is_not_used_in_silence(quick_backend, monkeypatch):
    monkeypatch.setattr(quick_backend, "device", dataclasses.replace(quick_backend.device, capabilities=frozenset()))
    with pytest.raises(accel.InputError, match="has no float64: ask for float32"):
        frechet.distance(S, S)


def test_ears_tile_a_polygon():
    def area(ring):
        return (ring[:, 0] * np.roll(ring[:, 1], -1) - ring[:, 1] * np.roll(ring[:, 0], -1)).sum() / 2

    rng = np.random.default_rng(1)
    stairs = [(k + up, k + 1) for k in range(9) for up in (0, 1)]
    for points in [
        *(simple_polygon(rng, 30) for _ in range(5)),
        np.array([(0, 0), *stairs, (9, 0)]) * 0.1,
        np.array(U),
    ]:
        ring = _polygons.checked_polygon(points.astype(float), "p")
        merges = _polygons.ear_merges(ring)
        last = sorted({*merges[-2, 1:3], *merges[-1, 1:3]})
        areas = [area(ring[corners]) for corners in [*merges[:-2, 1:], last]]
        assert min(areas) > -1e-15 and np.abs(areas).sum() == pytest.approx(abs(area(points)))
