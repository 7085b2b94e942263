"""GPS tracks, the files of GIS programs, columns of WKT, and folders. Metres are checked with pyproj's geodesics."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import pytest

from accel.algorithms import frechet

pyproj, shapely = pytest.importorskip("pyproj"), pytest.importorskip("shapely")
pyogrio = pytest.importorskip("pyogrio")

SEEDS = Path(__file__).parents[1] / "fuzz" / "seeds"
GPX, KML, YARD, PLT, ROADS, POINTS = (
    (SEEDS / name).read_text("utf-8")
    for name in (
        *("gps/walks.gpx", "gps/walks.kml", "gps/yard.kml"),
        *("tracks/geolife.plt", "tracks/roads.csv", "tracks/points.csv"),
    )
)
LINES = np.array([[(20, 10), (20, 10.002)], [(20.001, 10), (20.001, 10.002)]])
APART = pytest.approx(pyproj.Geod(ellps="WGS84").inv(20, 10, 20.001, 10)[2], rel=1e-4)


def save(name, crs="EPSG:4326", lines=LINES, **options):
    if crs:
        lines = np.stack(pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(*lines.T)).T
    fields = [np.array(["plan", "café"], object), np.array([7, 8])]
    geometries = shapely.to_wkb(shapely.linestrings(lines))
    pyogrio.raw.write(name, geometries, fields, ["NAME", "code"], geometry_type="LineString", crs=crs, **options)


@pytest.mark.parametrize("text", [GPX, KML], ids=["gpx", "kml"])
def test_tracks_and_routes_are_curves_and_markers_are_not(facts, text):
    found = facts(walks=text)
    assert (found["rows"], found["unit"], found["distance"]) == (["plan", "café"], "m", APART)
    assert facts("--heights", walks=text)["distance"] == pytest.approx(np.hypot(APART.expected, 30), rel=1e-4)
    for data in (
        text.encode("utf-16"),
        gzip.compress(b"\n\n" + text.replace("\n", "\r\n").encode("cp1252")),
        text.replace("?>", f"?><!--{' ' * 9000}-->").encode("utf-8-sig"),
    ):
        Path("again").write_bytes(data)
        assert (facts("again")["rows"], facts("again")["distance"]) == (["plan", "café"], APART)


@pytest.mark.parametrize("name", ["walks.shp", "walks.gpkg"])
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32634", "EPSG:3857"])
def test_a_layer_in_any_system_gives_metres_on_the_ground(facts, name, crs):
    save(name, crs)
    found = facts(name, walks=GPX)
    assert found["columns"] == ["plan", "café"] and found["distances"][0][1] == APART
    assert found["distances"][0][0] < 1e-3 and facts(name, "--by", "code")["rows"] == ["7", "8"]


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_layers_archives_and_missing_parts(run, facts):
    save("two.gpkg", layer="one"), save("two.gpkg", "EPSG:3857", layer="other")
    assert facts("two.gpkg")["distances"][0][3] == APART
    save("plain.gpkg", None, 1000 * LINES)
    assert (facts("plain.gpkg")["unit"], facts("plain.gpkg")["distance"]) == ("file", pytest.approx(1))
    save("walks.shp", "EPSG:3857")
    assert facts("walks.shp", "--unit", "file")["distance"] == pytest.approx(6378137 * np.radians(0.001))
    with zipfile.ZipFile("walks.zip", "w") as archive, zipfile.ZipFile("walks.kmz", "w", zipfile.ZIP_DEFLATED) as kmz:
        for path in Path().glob("walks.[sdpc]*"):
            archive.write(path, f"data/{path.name.upper()}")
        archive.writestr("__MACOSX/data/._walks.shp", "")
        kmz.writestr("doc.kml", KML)
    assert facts("walks.zip")["distance"] == facts("walks.kmz")["distance"] == APART
    for ending in (".shx", ".dbf"):
        Path(f"walks{ending}").unlink()
    assert facts("walks.shp")["distance"] == APART and not Path("walks.shx").exists()
    for name in ("walks.shp", "two.gpkg", "walks.zip"):
        Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 3 // 4])
        assert str(run(name)[0]).count(name) and "/tmp" not in run(name)[0]


def test_geolife(facts):
    north = PLT.replace("\n10.00", "\n10.01").replace(",100,", ",400,")
    metres = pyproj.Geod(ellps="WGS84").inv(20, 10, 20, 10.01)[2]
    assert facts(a=PLT, b=north)["distance"] == pytest.approx(metres, rel=1e-4)
    assert facts("--heights", a=PLT, b=north)["distance"] == pytest.approx(np.hypot(metres, 91.44), rel=1e-4)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('WKT,name\n"LINESTRING (0 0,9 0)",a\n"LINESTRING (0 3,9 3)",b\n', []),
        ("Roads;;\n\nid;Name;geom\n1;a;LINESTRING(0 0, 9 0)\n;;\n2;b;linestring(0 3,\n9 3)\n", []),
        ("road\tshape\na\tLINESTRING (0 0, 9 0)\nb\tLINESTRING (0 3, 9 3)", ["--by", "road"]),
        ("name,start,way\na,POINT (0 0),LINESTRING (0 0, 9 0)\nb,POINT (0 9),LINESTRING (0 3, 9 3)", []),
        ("name,x,y,way\na,0,0,LINESTRING (0 0, 9 0)\nb,1,1,LINESTRING (0 3, 9 3)", ["--columns", "way"]),
        ('name,way\na,"LINESTRING (' + "0 0, " * 40_000 + '9 0)"\nb,"LINESTRING (0 3, 9 3)"', []),
        (POINTS, []),
        (
            "track,x,y,geometry\na,0,0,POINT (5 5)\na,9,0,POINT (5 5)\nb,0,3,POINT (5 5)\nb,9,3,POINT (5 5)",
            ["--by", "track"],
        ),
    ],
    ids=range(8),
)
def test_a_column_of_wkt(facts, text, options):
    found = facts(*options, table=text)
    assert (found["rows"], found["distance"]) == (["a", "b"], 3)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (GPX.replace('lat="10.001"', 'lat="10,001"'), [], "line 7: this point's lat is '10,001'"),
        (GPX.replace("<ele>5</ele>", "", 1), ["--heights"], "line 4: --heights was given"),
        (GPX[:-20], [], "this is not XML"),
        (GPX.replace("?>", "?><!DOCTYPE gpx>"), [], "has no DOCTYPE"),
        (GPX[: GPX.index("<rte>")] + "</gpx>", [], "no track or line"),
        (KML.replace("20,10.002,5", "20,10,002,5"), [], "the coordinates '20,10,002,5"),
        (PLT.replace("WGS 84", "Pulkovo 1942"), [], "line 2: the datum is 'Pulkovo 1942'"),
        (PLT.replace("Reserved 3\n", ""), [], "starts with six lines"),
        (PLT.replace("10.002000", "north"), [], "line 9: 'north'"),
        (PLT.replace(",100,", ",-777,"), ["--heights"], "line 7: --heights was given"),
        (ROADS + "9;;c\n", [], "line 7: the row has no geometry"),
        (ROADS.replace("note\n", "note\n6;NULL;z\n"), [], "line 4: 'NULL' is not WKT"),
        ('way,name\nunknown,a\n"LINESTRING (0 3,9 3)",b', [], "line 2: 'unknown' is not WKT"),
        ("name,way\na,LINESTRING (0 0,9 0)\nb,LINESTRING (0 3,9 3)8", [], "line 3: 'LINESTRING (0 3,9 3)8' is not WKT"),
        (ROADS.replace("1 1))", "1 1)", 1), [], "line 4: the geometry's brackets do not close"),
        ("x,y,way\n0,0,LINESTRING (0 0, 9 0)", [], "choose with --columns"),
        (POINTS.replace("2,b", "2,"), [], "line 4: the row does not say which curve"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_what_would_be_misread_is_refused(run, text, options, words):
    assert words in run(*options, file=text)[0]


def test_a_hole_matters_only_to_the_kind_polygon(run, facts):
    text = "POLYGON ((0 0, 4 0, 4 4, 0 4, 0 0), (1 1, 2 1, 1 2, 1 1))\nPOLYGON ((0 1, 4 1, 4 5, 0 5, 0 1))"
    assert facts("--kind", "closed", shapes=text)["distance"] == pytest.approx(1)
    assert "curve 1 of shapes has holes; give --kind closed" in run(shapes=text)[0]
    assert facts("--kind", "closed", "--unit", "file", yard=YARD, shapes=text)["distances"] == [[0, pytest.approx(1)]]
    assert frechet.distance(*shapely.from_wkt(text.splitlines()), "closed") == pytest.approx(1)


def test_folders_patterns_and_many_files(run, facts):
    Path("trips/000").mkdir(parents=True)
    for name, text in (("000/a.plt", PLT), ("b.GPX", GPX), ("labels.txt", "walk"), (".hidden.gpx", "")):
        Path("trips", name).write_text(text, "utf-8")
    save("trips/c.shp")
    names = ["000/a.plt", "b.GPX: plan", "b.GPX: café", "c.shp: plan", "c.shp: café"]
    for _ in range(2):
        assert facts("trips", "--out", "trips/table.csv")["rows"] == names
    assert (
        "files of other kinds are left out: 1, such as trips/labels.txt" in run("trips", "--out", "trips/table.csv")[2]
    )
    assert facts("trips/c.shp", "trips/*.GPX", "--nearest", 1)["matches"] == [[0], [1]]
    found = facts(a="0,0\n1,0", b="0,1\n1,1", c="0,3\n1,3")
    assert (found["rows"], found["distances"][0]) == (["a", "b", "c"], [0, 1, 3])
    assert "no file of curves here" in run("trips/*.kml")[0]


def test_only_the_driver_of_its_format_sees_a_file(facts):
    """GDAL's driver for GML would claim this one, and that driver loads schemas."""
    assert facts(walks=GPX.replace("<gpx ", '<gpx xmlns:gml="http://www.opengis.net/gml" '))["distance"] == APART


def test_links_and_overlays_are_no_curves(run, facts):
    Path("other.kml").write_text(KML, "utf-8")
    link = f"<NetworkLink><Link><href>{Path('other.kml').resolve()}</href></Link></NetworkLink>"
    box = "<LatLonBox><north>1</north><south>0</south><east>1</east><west>0</west></LatLonBox>"
    overlay = f"<GroundOverlay><Icon><href>map.png</href></Icon>{box}</GroundOverlay>"
    assert facts(walks=KML.replace("</Document>", f"{link}{overlay}</Document>"))["rows"] == ["plan", "café"]
    assert "links to other files are left out: 1" in run("walks")[2]
    assert "only links to others" in run(links=f"<kml>{link}</kml>")[0]


def test_a_result_replaces_no_input(run):
    Path("trips").mkdir()
    for k, header in enumerate(["curve,x,y", "name,x,y", "id,x,y"]):
        Path(f"trips/{k}.csv").write_text(f"{header}\na,0,{k}\na,5,{k}\n")
    Path("trips/3.svg").write_text('<svg><polyline points="0,3 5,3"/></svg>')
    save("walks.shp")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for command in (
        *("trips --out trips/0.csv", "trips/*.csv --nearest 1 --out trips/1.csv", "trips --plot trips/3.svg"),
        *("trips/0.csv trips/1.csv --out trips/../trips/1.csv", "walks.shp --out walks.dbf"),
    ):
        assert "would replace this input" in run(*command.split())[0]
    assert before == {path: path.read_bytes() for path in Path().rglob("*.*")}


def test_a_linked_folder_is_not_left_out_in_silence(run):
    Path("trips").mkdir(), Path("more").mkdir()
    Path("trips/a.gpx").write_text(GPX, "utf-8")
    Path("trips/more").symlink_to("../more")
    assert "left out: 1, such as trips/more" in run("trips")[2]
