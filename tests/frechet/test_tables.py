"""Which of a table's columns are coordinates, and which name its curves."""

import os
import re
import subprocess
import sys

import pytest

ROAD = "x,y\n0,0\n2,0\n"


def table(header, row, count=4, **values):
    return header + "\n" + "".join(row.format(k=k, x=10 * k, late=k + 40, **values) + "\n" for k in range(count))


@pytest.mark.parametrize(
    ("header", "first", "second", "unit"),
    [
        ("OBJECTID,POINT_X,POINT_Y", "{k},5000{x:02},4000000", "{late},5000{x:02},4000003", "file"),
        ("FID,Easting,Northing", "{k},{x},0", "{late},{x},3", "file"),
        ("sample,yPos,xPos", "{k},0,{x}", "{late},3,{x}", "file"),
        ("x_m,y_m,time_s", "{x},0,{k}", "{x},3,10{k}", "m"),
        ("t [ms],X [µm],Y (microns)", "{k},{x},0", "{late},{x},3", "um"),
        ("x_px,y_px,velocity_x,velocity_y,z_score", "{x},0,{k},{k},{k}", "{x},3,9,9,{late}", "px"),
        ("TRACK_ID,POSITION_X,POSITION_Y,POSITION_Z,FRAME", "0,{x},0,0,{k}", "1,{x},3,0,{late}", "file"),
        ("ImageNumber,Location_Center_X,Location_Center_Y", "{k},{x},0", "{late},{x},3", "file"),
        ("frame,nose x,nose y,tail z", "{k},{x},0,{k}", "{late},{x},3,{late}", "file"),
        ("Along the north road, east side", "{x},0", "{x},3", "file"),
        ("x_m,y_km", "{x},0", "{x},0.003", "m"),
        ("x (m),y (m),z (mm)", "{x},0,0", "{x},0,3000", "m"),
        ("k,x_mm_raw,y_m_raw", "{k},{x},0", "{late},{x},0.003", "mm"),
        ("mm_x,m_y", "{x},0", "{x},0.003", "mm"),
        ("Xmm,Ycm", "{x},0", "{x},0.3", "mm"),
        ("x_in_mm,y_in", "{x},0", "{x},0.118110236", "mm"),
        ("Position x, by Ann\nx,y,2020", "{x},0,{k}", "{x},3,{late}", "file"),
    ],
)
def test_coordinates_are_known_by_their_words(facts, header, first, second, unit):
    found = facts(a=table(header, first), b=table(header, second))
    assert (found["distance"], found["unit"]) == (pytest.approx(3), unit)


def test_files_in_different_units(facts, run):
    files = {"a": "x_km,y_km\n0,0\n1,0", "b": "x_ft,y_ft\n0,10000\n3280.839895,10000"}
    assert facts(**files)["distance"] == pytest.approx(3.048) and "distance 3048 m\n" in run("--unit", "m", **files)[1]
    assert facts("--unit", "file", **files)["distance"] == pytest.approx((3279.839895**2 + 1e8) ** 0.5)
    assert "a is in km, b is in px" in run(a=files["a"], b="x_px,y_px\n0,0")[0]
    assert "'x_m' is in m, column 'y_px' is in px" in run(a="x_m,y_px\n0,0", b=ROAD)[0]
    assert "--unit m needs" in run("--unit", "m", a=ROAD, b=ROAD)[0]


def two_tracks(name, ids=("111", "222"), interleaved=False):
    rows = [(x, f"{each},{x},{y}\n") for each, y in zip(ids, (0, 3), strict=True) for x in range(3)]
    return f"{name},x,y\n" + "".join(row for _, row in (sorted(rows) if interleaved else rows))


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("name", ["vehicle_id", "MMSI", "tid", "particle", "track_fid", "TrackID", "trip no.", "id"])
def test_a_known_column_names_the_curves(facts, name, interleaved):
    found = facts(a=two_tracks(name, interleaved=interleaved), b=ROAD)
    assert (found["rows"], found["distances"]) == (["111", "222"], [[0], [pytest.approx(3)]])


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("bird", ("1.0", "2.0")),
        ("Fahrzeug", "ab"),
        ("area", "AB"),
        ("sensor (no.)", "12"),
        ("bird (ring)", "12"),
        ("track", ("1.1", "1.2")),
        ("date", ("2020-01-01", "2020-01-02")),
        ("frame", "01"),
    ],
)
def test_any_other_column_that_groups_the_rows_needs_a_choice(facts, run, name, ids, interleaved):
    files = {"a": two_tracks(name, ids, interleaved), "b": ROAD}
    message = run(**files)[0]
    assert all(part in message for part in (f"column '{name}' splits", f"'{name}', 'x', 'y'", "--by NAME", "--by none"))
    assert facts("--by", name, **files)["distances"] == [[0], [pytest.approx(3)]]
    assert facts("--by", "none", **files)["rows"] == ["1"]


def test_several_columns_may_name_a_curve_together(facts, run):
    rows = "".join(f"{car},{trip},{x},{car + trip}\n" for car in (0, 10) for trip in (1, 2) for x in (0, 2))
    files = {"a": "vehicle,trip,x,y\n" + rows, "b": ROAD}
    assert "column 'vehicle' splits" in run(**files)[0]
    found = facts("--by", "vehicle,trip", "--kind", "discrete", **files)
    assert (found["rows"], found["distances"]) == (["0 1", "0 2", "10 1", "10 2"], [[1], [2], [11], [12]])


def test_columns_that_are_left_out_are_listed(run):
    status, out, err = run(a="x,y,speed,note\n0,3,5,\n1,3,5,\n2,3,6,\n2,3,6,end", b=ROAD)
    assert status == 0 and "distance 3\n" in out and err == "a: these columns are not used: 'speed', 'note'\n"


def test_rows_follow_their_sequence(facts):
    assert facts(a="shape_id,x,y,shape_pt_sequence\nA,2,0,30\nA,0,0,4\nA,1,0,10", b=ROAD)["distance"] == 0


def test_columns_can_be_chosen(facts):
    files = {"a": "k,v,u\n7,3,0\n8,3,2", "b": ROAD}
    assert facts("--columns", "U,v", **files)["distance"] == pytest.approx(3)
    files["b"] = "9 0 0 4\n8 2 0 4"
    assert facts("--columns", "u,v", "--columns", "2,4", **files)["distance"] == pytest.approx(1)


CURVES = "track,x,y\na,0,0\na,8,0\nb,0,3\nb,8,3\n"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CURVES + "Total,16,6", "", "line 6: 'Total' in column 'track' seems to sum up"),
        (CURVES.replace("b,0", "a Total,8,0\nb,0"), "", "line 4: 'a Total'"),
        ("name,x,y\na,0,0\nb,1,1\nSum,1,1\n", "", "line 4: 'Sum'"),
        ("x,y,remark\n0,0,\n1,1,\n.5,.5,Mean:\n", "--by none", "line 4: 'Mean:'"),
        (CURVES + "Totaal,16,6", "", "line 6: this row is the sum"),
        (CURVES + "总计,16,6", "--by track", "line 6: this row is the sum"),
        (CURVES + "All,4,1.5", "", "line 6: 'All'"),
        (CURVES.replace("b,", "#1,"), "", "line 4: '#1' may start a comment, or a row of data"),
        ("colour,x,y\nred,0,0\nred,1,0\n#ff8800,0,3", "", "line 4: '#ff8800' may start a comment"),
        ("t,x,y\n0,1,2\n1,2,2\n,3,4\n", "", "line 4: this row is the sum"),
        ("x,y\n1,2\n2,2\n3,2\n4,2\n10,8", "", "line 6: this row is the sum"),
        (CURVES.replace("b,8", "B,4,3\nb,8"), "", "line 5: the curve 'B' is also spelt 'b'"),
        (CURVES + "\uff42,9,3", "", "line 6: .* also spelt 'b'"),
        (CURVES + "b.,9,3", "", "line 6: .* also spelt 'b'"),
        ("track,x,y\n1,0,0\n1,1,0\n1.0,2,0", "", "line 4: .* also spelt '1'"),
        ("k,u,v\n0,1,2\n1,2,4", "", "The columns are 'k', 'u', 'v'; choose with --columns X,Y and --by"),
        ("k,u,v\n0,1\n1,2", "", "which columns are the coordinates"),
        ("x_px,y_px,x_um,y_um\n0,0,0,0", "", "columns 1 and 3 both give 'x'"),
        ("start_x,end_y,k\n0,0,0", "", "which columns are the coordinates"),
        ("name,x,y\nhome,0,0\nshop,1,0\npark,1,1\nhome,0,0", "", "may name the curves, or their vertices"),
        ("id,name,x,y\n1,a,0,0\n2,a,1,0\n1,b,0,3\n2,b,1,3", "", "column 'name' splits"),
        ("bird,x,y\na,0,0\na,1,0\nb,0,3\nc,0,5", "", "column 'bird' splits"),
        ("frame,x,y\n5,0,0\n6,1,0\n0,0,3\n1,1,3", "", "line 4: column 'frame' goes back"),
        ("time,x,y\n2020-01-02,0,0\n2020-01-03,1,0\n2020-01-01,0,3", "", "line 4: column 'time' goes back"),
        ("stop_sequence,x,y\n1,0,0\n3,2,0\n2,1,0", "", "line 4: column 'stop_sequence' goes back"),
        ("x,y,vertex order\n2,0,30\n0,0,10\n1,0,20", "", "line 3: column 'vertex order' goes back"),
        (CURVES, "--by trak", "--by trak: no table has such columns"),
        (CURVES, "--columns x,w", "--columns x,w: no table"),
        (CURVES, "--columns lon=x,y", "the first two go together"),
    ],
)
def test_a_doubtful_table_is_refused(run, text, options, message):
    assert re.search(message, run(*options.split(), a=text, b=ROAD)[0])


def test_rows_that_are_commented_out_are_skipped(facts):
    assert facts(a="x,y,t\n0,3,0\n#1,9,1\n2,3,2", b="track,x,y\na,0,0\n# a,1,9\n#late\na,2,0")["distance"] == 3


def test_names_that_are_meant_to_differ_in_case_or_are_those_of_a_statistic(facts):
    assert facts("--by", "track", a=CURVES.replace("b,", "A,"))["rows"] == ["a", "A"]
    assert facts(a=CURVES.replace("b,", "mean,"))["rows"] == ["a", "mean"]


@pytest.mark.parametrize(
    ("name", "variables"),
    [
        ("çà", {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}),
        ("東京", {"PYTHONIOENCODING": "cp1252"}),
        ("Łódź", {"PYTHONIOENCODING": "ascii"}),
    ],
)
def test_a_table_of_distances_keeps_its_names_in_any_locale(name, variables):
    text = f"{CURVES}{name},0,5\n{name},8,5\n".encode()
    command = [sys.executable, "-m", "accel", "frechet", "-", "--kind", "discrete", "--backend", "numpy"]
    done = subprocess.run(command, input=text, capture_output=True, env=os.environ | variables, check=True)
    assert f"\n{name},5.0,2.0,0.0" in done.stdout.decode()
