"""`accel frechet`."""

from __future__ import annotations

import contextlib
import enum
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import accel

from .._files import write_text
from .._options import BackendOption, JsonOption, MpiOption, Precision, require_finite
from .._ranks import on_first, share_out
from .._run import Run
from . import _listing, _paths, _plot
from ._api import pack
from ._curves import ONE_PAIR, Indices, Points
from ._matches import Search
from ._polygons import checked_polygon
from ._rulers import Ruler, ruler_on_earth
from ._shapes import Shape
from ._sources import read_sides
from ._tables import Choices
from ._units import in_one_unit

MAX_TABLE_ENTRIES = 1 << 25
_MOST_REMARKS = 10


class Kind(enum.StrEnum):
    discrete = "discrete"
    continuous = "continuous"
    closed = "closed"
    discrete_closed = "discrete-closed"
    polygon = "polygon"


class Unit(enum.StrEnum):
    m = "m"
    file = "file"


def _is_polygon(shape: Shape) -> bool:
    if shape.form == "outline":
        with contextlib.suppress(accel.InputError):
            return len(checked_polygon(shape.points, "")) > 0
    return shape.form == "polygon" and shape.points.shape[1] == 2


def _kind_for(shapes: list[Shape]) -> tuple[str, str]:
    """The kind that the geometry calls for, and why."""
    if opens := sum(shape.form == "open" for shape in shapes):
        return "continuous", "the curves are open" if opens == len(shapes) else "not all of the curves are closed"
    if all(map(_is_polygon, shapes)):
        return "polygon", "the shapes are polygons"
    return "closed", "the curves are closed"


def _draw(file: Path, ruler: Ruler, names: list[str], kind: str, facts: dict[str, Any], y_down: bool) -> None:
    curves, eps = ruler.straight(facts.get("eps", facts["distance"]))
    # No distance exceeds the extent, and the square of a larger eps might not be finite.
    reach = min(eps, curves.extent(ONE_PAIR).item())
    path = _paths.feasible_path(curves, kind, reach) if facts.get("within", True) else None
    drawn = [curve[: len(curve) // 2 + 1] if kind == "discrete-closed" else curve for curve in curves.given]
    _plot.plot(file, drawn, names, kind, facts["distance"], eps, path, y_down)


def command(
    context: typer.Context,
    a: Annotated[
        str, typer.Argument(help="A file of curves, a folder or a pattern. Alone, all its pairs are compared.")
    ],
    b: Annotated[str | None, typer.Argument(help="Each of its curves is compared with each of A's.")] = None,
    more: Annotated[list[str] | None, typer.Argument(help="With three or more, all their pairs are compared.")] = None,
    kind: Annotated[Kind | None, typer.Option(help="Default: by the geometry.")] = None,
    eps: Annotated[float | None, typer.Option(min=0, help="Also say whether the distance is at most this.")] = None,
    nearest: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="List each curve's K nearest, in place of the table.")
    ] = None,
    within: Annotated[
        float | None, typer.Option(min=0, metavar="E", help="List each curve's matches up to this distance.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw a pair and its free space: .png, .svg or .pdf.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the table, or the matches, as CSV.")] = None,
    tolerance: Annotated[float, typer.Option(min=0, max=0.5, help="The relative error allowed.")] = 1e-9,
    planar: Annotated[bool, typer.Option("--planar", help="Use only x and y.")] = False,
    heights: Annotated[bool, typer.Option("--heights", help="Use heights beside longitude and latitude.")] = False,
    unit: Annotated[
        Unit | None, typer.Option(help="Default: metres for longitude and latitude, else the file's.")
    ] = None,
    columns: Annotated[list[str] | None, typer.Option(metavar="X,Y", help="A table's coordinates.")] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The column of the curves' names, or none.")
    ] = None,
    dtype: Annotated[
        Precision, typer.Option(help="What the device computes in; float32 if it has no float64.")
    ] = Precision.float64,
    backend: BackendOption = None,
    json: JsonOption = False,
    mpi: MpiOption = False,
) -> None:
    """Measure the Fréchet distance of two curves or polygons, or of all pairs, or find each curve's nearest."""
    require_finite(eps, "--eps")
    require_finite(tolerance, "--tolerance")
    require_finite(within, "--within")
    searches = nearest is not None or within is not None
    if searches and (eps is not None or plot):
        raise typer.BadParameter("--nearest and --within go with neither --eps nor --plot")
    if planar and heights:
        raise typer.BadParameter("give either --planar or --heights")
    run = Run(json, mpi)
    run.check_outputs(out=out, plot=plot)
    arguments = [a] if b is None else [a, b, *(more or ())]
    choices = Choices(tuple(columns or ()), tuple(by or ()), heights, unit is Unit.file)
    outputs = {os.path.realpath(path) for path in (out, plot) if path}
    sides = on_first(run.comm, lambda: read_sides(arguments, choices, outputs))
    files, paths = [file for side in sides for file in side.files], [path for side in sides for path in side.paths]
    shapes, unit_name, on_earth = in_one_unit(files, paths, unit and unit.value, heights, planar)
    names, labels = [side.names for side in sides], [label for side in sides for label in side.labels]
    size, one_set = (len(names[0]), len(names[-1])), len(sides) == 1
    if len(shapes) == 1:
        raise accel.InputError("there is one curve: give a second file, or one of several curves", labels[0])
    if size[0] * size[1] > MAX_TABLE_ENTRIES and not searches:
        problem = f"a table of {size[0]:,} by {size[1]:,} is past the limit of {MAX_TABLE_ENTRIES:,}"
        raise accel.InputError(f"{problem}; give --nearest or --within")
    chosen, reason = (kind.value, "") if kind else _kind_for(shapes)
    for label in (label for label, shape in zip(labels, shapes, strict=True) if shape.holes and chosen == "polygon"):
        raise accel.InputError(f"{label} has holes; give --kind closed to compare the outlines")
    if plot and len(shapes) > 2:
        raise accel.InputError(f"a plot shows two curves, but there are {len(shapes):,}")

    notes = sys.stderr if json else sys.stdout
    if reason:
        print(f"chose the kind {chosen}, since {reason}; --kind gives another", file=notes)
    remarks = [note for side in sides for note in side.notes]
    if len(remarks) > _MOST_REMARKS:
        remarks[_MOST_REMARKS:] = [f"and {len(remarks) - _MOST_REMARKS:,} more"]
    for remark in remarks:
        print(remark, file=sys.stderr)
    device = run.choose(backend)
    source = context.get_parameter_source("dtype")
    if source and source.name == "DEFAULT" and not device.device.supports("float64"):
        dtype = Precision.float32
        print(f"chose float32, since {device.device.name} has no float64", file=notes)
    with run.transferring():
        ruler = (ruler_on_earth if on_earth else Ruler)(
            [shape.points for shape in shapes],
            chosen,
            lambda points: pack(points, labels.__getitem__, len(shapes), chosen, dtype.value, device),
        )
    if plot:
        _paths.check_size(chosen, *map(len, ruler.points))

    facts: dict[str, Any] = {"kind": chosen, "dtype": dtype.value, "unit": unit_name}
    is_stated = unit_name != "file"
    if searches:
        with run.transferring():
            search = Search(ruler, chosen, range(len(shapes) - size[1], len(shapes)), nearest, within, tolerance)
        found, done = _listing.find_all(run, search, size[0])
        if out:
            on_first(run.comm, lambda: write_text(out, _listing.matches_csv(names[0], names[-1], found)))
        elif not json:
            print(_listing.matches_csv(names[0], names[-1], found), end="")
        summary = f"{len(found.queries):,} {chosen} matches of {done:,} curves among {size[1]:,}"
        facts |= _listing.matches_json(names[0], names[-1], found, done) if json else {}
        return run.finish(summary + f", in {unit_name}" * is_stated, facts)

    def measure(pairs: Indices) -> tuple[Points, Any]:
        holds = eps is not None and share_out(run.comm, pairs, lambda own: ruler.within(own, np.full(len(own), eps)))
        return share_out(run.comm, pairs, lambda own: ruler.distances(own, tolerance)), holds

    table, holds = _listing.fill_table(run, size, one_set, measure)
    if out:
        on_first(run.comm, lambda: write_text(out, _listing.table_csv(names[0], names[-1], table)))
    facts |= {} if eps is None else {"eps": eps}
    known = ~np.isnan(table)
    if len(shapes) == 2:
        facts |= {"distance": table[0, -1].item()} | ({} if eps is None else {"within": holds[0, -1].item()})
        summary = f"{chosen} distance {facts['distance']:.9g}" + f" {unit_name}" * is_stated
        summary += "" if eps is None else f", {'' if facts['within'] else 'not '}within {eps:.9g}"
    else:
        counted = np.triu(known, 1) if one_set else known
        summary = f"{chosen} distances of {counted.sum():,} pairs" + f", in {unit_name}" * is_stated
        summary += "" if eps is None else f", of which {(counted & holds).sum():,} are within {eps:.9g}"
        if not (json or out):
            print(_listing.table_csv(names[0], names[-1], table), end="")
    if json:
        facts |= {"rows": names[0], "columns": names[-1], "distances": np.ma.masked_array(table, ~known).tolist()}
        if eps is not None:
            facts["within_each"] = np.ma.masked_array(holds, ~known).tolist()
    if plot:
        y_down = all(file.format == "svg" for file in files)
        on_first(run.comm, lambda: _draw(plot, ruler, labels, chosen, facts, y_down))
    run.finish(summary, facts)
