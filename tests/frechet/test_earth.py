"""Longitude and latitude give metres. Expected values are from the ellipsoid's radii, or from Karney's geodesics."""

import json
import math

import numpy as np
import pytest

pyproj = pytest.importorskip("pyproj")
pytest.importorskip("shapely")

A, E2 = 6_378_137, 0.00669437999014
GEOD = pyproj.Geod(ellps="WGS84")


def northwards(degrees, latitude):
    return math.radians(degrees) * A * (1 - E2) / (1 - E2 * math.sin(math.radians(latitude)) ** 2) ** 1.5


def geojson(points, kind="LineString", **more):
    return json.dumps({"type": kind, "coordinates": [points] if kind == "Polygon" else points, **more})


def wkt(points, srid=4326):
    return f"SRID={srid};LINESTRING ({', '.join(' '.join(map(str, point)) for point in points)})"


def table(points, header="lon,lat,alt"):
    return header + "\n" + "\n".join(",".join(map(str, point)) for point in points)


LOW, HIGH = [[20, 10, 100], [20.01, 10, 100]], [[20, 10.001, 130], [20.01, 10.001, 130]]
APART = northwards(0.001, 10)


@pytest.mark.parametrize(
    "text",
    [
        "shape_id,shape_pt_lat,shape_pt_lon,shape_pt_sequence\nA,10,20,1\nA,10,20.01,2\n"
        "B,10.001,20,10001\nB,10.001,20.01,10002",
        "route_id,point_order,stop_lon,stop_lat\n7,20,20.01,10\n7,10,20,10\n8,500,20,10.001\n8,900,20.01,10.001",
        "seq,track,latitude,longitude\n1,a,10,20\n2,a,10,20.01\n3,b,10.001,20\n4,b,10.001,20.01",
        "MMSI,LAT,LON,SOG\n7,10,20,3\n8,10.001,20,9\n7,10,20.01,3\n8,10.001,20.01,9",
        "trip;gpsLatitude (°);gpsLongitude (°);accel_x;accel_y\na;10;20;1;2\n"
        "a;10;20,01;3;4\nb;10,001;20;5;6\nb;10,001;20,01;7;8",
        "id,lon_rad,lat_rad\n" + "\n".join(f"{h},{math.radians(x)},{math.radians(y)}" for x, y, h in LOW + HIGH),
    ],
    ids=range(6),
)
def test_columns_named_so_give_metres(facts, text):
    found = facts(a=text)
    assert (found["distance"], found["unit"]) == (pytest.approx(APART, rel=1e-5), "m")


@pytest.mark.parametrize("written", [geojson, wkt, table])
def test_heights_are_left_out_unless_asked_for(facts, written):
    files = {"a": written(LOW), "b": written(HIGH)}
    assert facts(**files)["distance"] == pytest.approx(APART, rel=1e-5)
    assert facts("--heights", **files)["distance"] == pytest.approx(math.hypot(APART, 30), rel=1e-4)
    found = facts("--unit", "file", **files)
    assert (found["distance"], found["unit"]) == (pytest.approx(0.001 if written is table else 30), "file")


@pytest.mark.parametrize("header", ["lon1,lat1", "LONGDD,LATDD", "decimallongitude,decimallatitude"])
def test_degrees_are_known_in_words_that_are_written_together(facts, header):
    a, b = (table([point[:2] for point in points], header) for points in (LOW, HIGH))
    assert facts(a=a, b=b)["distance"] == pytest.approx(APART, rel=1e-5)


def test_heights_in_feet_and_columns_of_other_names(facts):
    files = {name: table(points, "u,v,w_ft") for name, points in (("a", LOW), ("b", HIGH))}
    assert facts("--columns", "lat=v,lon=u", **files)["distance"] == pytest.approx(APART, rel=1e-5)
    found = facts("--columns", "lon=u,lat=v,height=w_ft", **files)
    assert found["distance"] == pytest.approx(math.hypot(APART, 30 * 0.3048), rel=1e-4)


@pytest.mark.parametrize(
    ("p", "q", "metres"),
    [
        ([[179.9, 0], [179.9, 1]], [[-179.9, 0], [-179.9, 1]], math.radians(0.2) * A),
        ([[180, 40], [180, 41]], [[-180, 40], [-180, 41.01]], northwards(0.01, 41)),
        ([[179, 0], [-179, 0]], [[179, 0.01], [180, 0.01], [181, 0.01]], northwards(0.01, 0)),
        ([[0, 89.9], [180, 89.9]], [[0, 89.9], [90, 89.99], [180, 89.9]], northwards(0.01, 90)),
        ([[0, -90], [0, -89]], [[135, -89.999], [0, -89]], northwards(0.001, 90)),
        # A straight edge would run 385 km below the middle vertex.
        ([[0, 0], [40, 0]], [[0, 0], [20, 0.01], [40, 0]], northwards(0.01, 0)),
    ],
)
def test_the_date_line_the_poles_and_long_edges(facts, p, q, metres):
    assert facts(a=geojson(p), b=geojson(q))["distance"] == pytest.approx(metres, rel=1e-3)


def test_places_all_over_the_earth(facts):
    rng = np.random.default_rng(0)
    places = [
        *zip(rng.uniform(-180, 180, 60), rng.uniform(-90, 90, 60), strict=True),
        (0, 90),
        (0, -90),
        (0, 0),
        (180, 0),
    ]
    expected = np.array([[GEOD.inv(*p, *q)[2] for q in places] for p in places])
    for eps in (5e6, 15e6):
        found = facts("--kind", "discrete", "--eps", eps, a=geojson(places, "MultiPoint"))
        np.testing.assert_allclose(found["distances"], expected, rtol=3e-3)
        assert (found["within_each"] == (np.array(found["distances"]) <= eps)).all()


@pytest.mark.parametrize("kind", ["polygon", "closed", "discrete-closed", "continuous", "discrete"])
def test_every_kind_across_the_date_line(facts, run, kind):
    ring = [[179.95, 60], [-179.95, 60], [-179.95, 60.05], [179.95, 60.05], [179.95, 60]]
    files = {"a": geojson(ring, "Polygon"), "b": geojson([[x, y + 0.002] for x, y in ring], "Polygon")}
    distance = facts("--kind", kind, **files)["distance"]
    assert distance == pytest.approx(northwards(0.002, 60), rel=1e-3)
    assert [facts("--kind", kind, "--eps", eps, **files)["within"] for eps in (distance, 222)] == [True, False]
    pytest.importorskip("matplotlib")
    assert run("--kind", kind, "--plot", "plot.svg", **files)[0] == 0


def crs(name):
    return {"type": "name", "properties": {"name": name}}


def test_another_crs_keeps_the_files_numbers(facts):
    names = "urn:ogc:def:crs:OGC:1.3:CRS84", "EPSG:4326", "urn:ogc:def:crs:EPSG::3857"
    found = [facts("--planar", a=geojson(LOW, crs=crs(name)), b=geojson(HIGH, crs=crs(name))) for name in names]
    assert [each["distance"] for each in found] == pytest.approx([APART, APART, 0.001], rel=1e-5)


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        (geojson(LOW), "x,y\n20,10", "", "a has longitude and latitude, but b has plain coordinates"),
        (wkt(LOW, 25832), wkt(LOW, 3857), "", "a has the crs 25832, but b has the crs 3857"),
        (wkt(LOW) + "\n" + wkt(LOW, 3857), wkt(LOW), "", "line 2: this geometry has the SRID 3857"),
        ("lon,lat\n35,139", geojson(LOW), "", "latitude 139 are no place on Earth"),
        ("long_m,lat_m\n1,2", geojson(LOW), "", "must be angles"),
        ("lon,lat\n1,2", geojson(LOW), "--heights", "needs a column of heights"),
        (geojson(LOW), geojson([[1, 2], [3, 4]]), "--heights", "a curve has none"),
        (*(geojson([[x, 0], [x + 1, 0], [x, 1], [x, 0]], "Polygon") for x in (0, 40)), "", "give --kind closed"),
    ],
    ids=range(8),
)
def test_what_cannot_be_measured_is_refused(run, a, b, options, message):
    assert message in run(*options.split(), a=a, b=b)[0]
