"""The readers."""

import gzip
import json
import sys

import numpy as np
import pytest

import accel
from accel.algorithms.frechet import _readers

pytest.importorskip("shapely", "2.1")

LINE = [[0, 0], [4.5, 0], [4.5, -3]]
RING = [*LINE, LINE[0]]


def svg(body, attributes=""):
    pytest.importorskip("svgelements")
    return f'<svg xmlns="http://www.w3.org/2000/svg" {attributes}>{body}</svg>'


def ipe(body):
    style = '<ipestyle><symbol name="arrow"><path>0 0 m 1 1 l</path></symbol></ipestyle>'
    return f'<?xml version="1.0"?>\n<!DOCTYPE ipe SYSTEM "ipe.dtd">\n<ipe>{style}<page>{body}</page></ipe>'


def geojson(kind, coordinates):
    return {"type": kind, "coordinates": coordinates}


@pytest.fixture
def read(tmp_path):
    def read(content, whole=False):
        content = json.dumps(content) if isinstance(content, dict) else content
        (tmp_path / "curves").write_bytes(content.encode() if isinstance(content, str) else content)
        contents = _readers.read(tmp_path / "curves")
        return contents if whole else [(shape.points.tolist(), shape.form) for shape in contents.shapes]

    return read


@pytest.mark.parametrize(
    "content",
    [
        "LINESTRING (0 0, 4.5 0, 4.5 -3)",
        "\ufeffsrid=25832;\r\nLineString(0 0,\r\n 45e-1 0, 4.5 -3);\r\n",
        "LINESTRING M (0 0 1, 4.5 0 2, 4.5 -3 3)".encode("utf-16"),
        "MULTILINESTRING ((0 0, 4.5 0, 4.5 -3))",
        geojson("LineString", LINE),
        {"type": "Feature", "properties": None, "geometry": geojson("LineString", LINE)},
        "0,0\n4.5,0\n4.5,-3",
        "0  0\r\n4.5\t0\r\n4.5 -3\r\n",
        "\ufeffY;X;note\n0;0;a\n0;4,5;b\n-3;4,5;c\n",
        "id,x,y\n1,0,0\n2,4.5,0\n3,4.5,-3\n",
        ",u,v\n0,0,0\n1,4.5,0\n2,4.5,-3\n",
        '"","V1","V2"\n"1",0,0\n"2",4.5,0\n"3",4.5,-3\n',
        "time,lat,lon\n9:00,0,0\n9:01,0,4.5\n9:02,-3,4.5\n",
        gzip.compress(b"east,north\n0,0\n4.5,0\n4.5,-3", mtime=0),
        ipe("<path>0 0 m\n4.5 0 l\n4.5 -3 l</path>"),
        ipe('<group matrix="0 1 -1 0 4.5 0"><path matrix="1 0 0 .5 0 0">0 9 m 0 0 l -3 0 l</path></group>'),
    ],
)
def test_an_open_curve(read, content):
    assert read(content) == [(LINE, "open")]


@pytest.mark.parametrize(
    ("body", "attributes"),
    [
        ('<polyline points="0,0 4.5,0 4.5-3"/>', 'width="210mm" height="297mm" viewBox="-9 -9 210 297"'),
        ('<path d="m0 0h4.5v-3"/>', ""),
        ('<path d="M0 0 4.5.0L4.5-3"/>', ""),
        ('<g transform="translate(4.5)"><g transform="scale(.5 3)"><path d="M-9 0H0V-1"/></g></g>', ""),
        ('<defs><path id="a" d="M0 1h4.5v-3"/></defs><use href="#a" y="-1"/>', ""),
        ('<marker><path d="M0 0 1 1"/></marker><path display="none" d="M0 0 1 1"/><path d="m0 0h4.5v-3"/>', ""),
    ],
)
def test_an_open_curve_in_svg(read, body, attributes):
    assert read(svg(body, attributes)) == [(LINE, "open")]


def test_closed_curves(read):
    assert read("POLYGON ((0 0, 4.5 0, 4.5 -3, 0 0))") == read(geojson("Polygon", [RING])) == [(RING, "polygon")]
    assert read("LINEARRING (0 0, 4.5 0, 4.5 -3, 0 0)") == read("0,0\n4.5,0\n4.5,-3\n0,0") == [(RING, "ring")]
    assert read(ipe("<path>0 0 m 4.5 0 l 4.5 -3 l h</path>")) == [(RING, "outline")]
    assert read(svg('<polygon points="0 0 4.5 0 4.5 -3"/><path d="m0 0h4.5v-3z"/>')) == [(RING, "outline")] * 2


def test_heights_are_coordinates_and_measures_are_not(read):
    contents = "LINESTRING ZM (0 0 1 7, 1 0 2 8)", geojson("LineString", [[0, 0, 1], [1, 0, 2]]), "0 0 1\n1 0 2"
    assert [read(content) for content in contents] == [[([[0, 0, 1], [1, 0, 2]], "open")]] * 3


def test_curved_svg_is_flattened_to_its_tolerance(read):
    (((*points,), form),) = read(svg('<circle cx="5" r="1" transform="scale(10)"/>'))
    points = np.array(points) - [50, 0]
    assert form == "outline" and np.linalg.norm(points, axis=1) == pytest.approx(10)
    assert 10 - np.linalg.norm((points[1:] + points[:-1]) / 2, axis=1).min() <= 1e-4 * 800**0.5
    x, y = np.array(read(svg('<path d="M-1 1Q0-1 1 1"/>'))[0][0]).T
    assert y == pytest.approx(x**2) and (np.diff(x) ** 2 / 4).max() <= 1e-4 * 5**0.5


@pytest.mark.parametrize(
    ("transform", "matrix"),
    [
        ("skewX(45)", [[1, 1], [0, 1]]),
        ("scale(3 1) rotate(45)", np.array([[3, -3], [1, 1]]) / 2**0.5),
        ("matrix(-2 1 5 3 0 0)", [[-2, 5], [1, 3]]),
    ],
)
@pytest.mark.parametrize(
    "element",
    [
        'ellipse rx="2" ry="1"',
        'path d="M2 0A2 1 0 1 1 0-1A2 1 0 0 1 2 0"',
        'rect x="-2" y="-1" width="4" height="2" rx="2" ry="1"',
    ],
)
def test_a_sheared_ellipse_is_the_image_of_the_ellipse(read, element, transform, matrix):
    points = np.array(read(svg(f'<g transform="translate(7 9)"><{element} transform="{transform}"/></g>'))[0][0])
    to_ellipse = np.array(matrix) * [2, 1]
    x, y = np.linalg.solve(to_ellipse, (points - [7, 9]).T)
    assert np.hypot(x, y) == pytest.approx(1)
    angles = np.unwrap(np.arctan2(y, x))
    assert angles[-1] - angles[0] == pytest.approx(2 * np.pi) and np.diff(angles).min() > -1e-9
    middles = (angles[1:] + angles[:-1]) / 2
    sags = np.linalg.norm(to_ellipse @ [np.cos(middles), np.sin(middles)], axis=0) * (1 - np.cos(np.diff(angles) / 2))
    assert sags.max() <= 1e-4 * 2 * np.linalg.norm(to_ellipse)


def test_batches_and_their_names(read):
    def named(content):
        return [(shape.name, shape.points.tolist()) for shape in read(content, whole=True).shapes]

    a, b = [[0, 0], [1, 0]], [[0, 2], [1, 2]]
    assert named("track,x,y\nb,0,0\na,0,2\nb,1,0\na,1,2") == named("b,0,0\nb,1,0\na,0,2\na,1,2") == [("b", a), ("a", b)]
    assert named("LINESTRING (0 0, 1 0)\nMULTILINESTRING ((0 2, 1 2), (0 0, 1 0))") == [("", a), ("", b), ("", a)]
    features = [
        {"type": "Feature", "id": 0, "geometry": geojson("LineString", a)},
        {"type": "Feature", "properties": {"name": "é"}, "geometry": geojson("MultiLineString", [b, a])},
    ]
    assert named({"type": "FeatureCollection", "features": features}) == [("0", a), ("é (1)", b), ("é (2)", a)]
    assert named(svg('<path id="k" d="M0 0h1m-1 2h1"/>')) == [("k (1)", a), ("k (2)", b)]


def test_row_numbers_beside_names_are_no_coordinate(read):
    curves = [([[0, 0], [1, 0]], "open"), ([[0, 2], [1, 2]], "open")]
    assert read(",track,x,y\n0,a,0,0\n1,a,1,0\n2,b,0,2\n3,b,1,2") == read(",u,v\na,0,0\na,1,0\nb,0,2\nb,1,2") == curves


@pytest.mark.filterwarnings("error")
def test_a_series_of_values_is_a_curve(read):
    assert read(",track\n0,a\n1,a\n") == [([[0], [1]], "open")]
    assert read("time,price\n0,0\n4.5,0\n4.5,-3") == [(LINE, "open")]


def test_degrees_are_noticed(read):
    contents = geojson("LineString", LINE), "SRID=4326;LINESTRING (0 0, 1 1)", "lon,lat\n0,0\n1,1"
    assert all(read(content, whole=True).crs == "4326" for content in contents)
    contents = geojson("LineString", [[5e6, 0], [5e6, 1]]), "LINESTRING (0 0, 1 1)", "x,y\n0,0\n1,1"
    assert not any(read(content, whole=True).crs for content in contents)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no curve"),
        ("x,y\n", "holds no curve"),
        ("LINESTRING (0 0, 1 1)\n\nLINESTRING EMPTY", "line 3: the geometry is empty"),
        ("LINESTRING (0 0, 1 1", "line 1: this is not WKT"),
        ("LINESTRING (0 0, 1 1) and more", "this is not WKT"),
        ("LINESTRING (0 0, 1 nan)", "NaN at vertex 1"),
        ("GEOMETRYCOLLECTION (" * 100_000, "nested deeper"),
        ('{"type":\n"LineString",}', "line 2: this is not JSON"),
        ('{"a":' * 100_000, "nested too deeply"),
        ({"type": "LineString"}, "has no 'coordinates'"),
        ({"type": None, "coordinates": [0, 0]}, "its type is not text"),
        (geojson("LineString", [[0, 0], [1, None]]), "null in place of a value"),
        (geojson("LineString", [[0, 0], [1, "a"]]), "not valid GeoJSON"),
        ({"type": "FeatureCollection", "features": [{"type": "Feature", "geometry": None}]}, "feature 1 .*no geometry"),
        ("x,y\n0,0\n1,one\n", "line 3: 'one' in column 'y'"),
        ("x,lat\n0,0\n1,1\n", "both x and y"),
        ("curve,x\na,0\na,1\n", "both x and y"),
        ("curve,x,y\na,0,0\n,1,1\n", "line 3: the row does not say"),
        ("<osm/>", "<osm>, but only GPX, KML, SVG and Ipe"),
        ("<ipe>\n<page></ipe>", "line 2: this is not XML"),
        (ipe("<path>0 0 m 1 1 2 2 3 0 c</path>"), "path 1 has the operator 'c'"),
        (ipe("<path>0 0 m 1 l</path>"), "misplaced 'l'"),
        (ipe('<path matrix="1 0">0 0 m 1 1 l</path>'), "not six numbers"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_files(read, content, message):
    with pytest.raises(accel.InputError, match=f"curves.*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('<path d="M0 0L1 1L2"/>', "bad shape"),
        ('<path d="M0 0L1 1H"/>', "bad shape"),
        ('<path d="L1 1L2 2"/>', "bad shape"),
        ('<path d="M0 0L1 1 # 2 2"/>', "stray word"),
        ('<polygon points="0 0 1 1 2"/>', "lacks a number"),
        ('<path transform="matrix(1 2)" d="M0 0L1 1"/>', "bad shape"),
        ('<g id="a"><use href="#a"/></g>', "limit of 1,000,000 elements"),
        ("".join(f'<g id="g{k}">' + f'<use href="#g{k - 1}"/>' * 9 + "</g>" for k in range(9)), "limit of 1,000,000"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_svg(read, body, message):
    with pytest.raises(accel.InputError, match=message):
        read(svg(body))


def test_xml_loads_nothing_from_outside(read, tmp_path):
    (tmp_path / "path.txt").write_text("0 0 m 1 1 l")
    (tmp_path / "ipe.dtd").write_text('<!ENTITY e "0 0 m 1 1 l">')
    body = "<ipe><page><path>&e;</path></page></ipe>"
    for doctype in (f'[<!ENTITY e SYSTEM "{tmp_path}/path.txt">]', f'SYSTEM "{tmp_path}/ipe.dtd"'):
        with pytest.raises(accel.InputError, match="undefined entity"):
            read(f"<!DOCTYPE ipe {doctype}>{body}")
    assert read(f'<!DOCTYPE ipe [<!ENTITY e "0 0 m 1 1 l">]>{body}') == [([[0, 0], [1, 1]], "open")]
    laughs = "".join(f'<!ENTITY e{k + 1} "{f"&e{k};" * 10}">' for k in range(10))
    with pytest.raises(accel.InputError, match="amplification"):
        read(f'<!DOCTYPE ipe [<!ENTITY e0 "0 0 m ">{laughs}<!ENTITY e "&e10;">]>{body}')


def test_a_missing_library_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "shapely", None)
    with pytest.raises(accel.AccelError, match="pip install shapely"):
        read("LINESTRING (0 0, 1 1)")
