"""`accel frechet`."""

from __future__ import annotations

import contextlib
import enum
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import accel

from .._csv import csv_text, guarded
from .._files import source_name, write_text
from .._options import BackendOption, JsonOption, MpiOption, Precision, require_finite
from .._ranks import on_first, share_out
from .._run import Run
from . import _paths, _plot
from ._api import matrix_pairs, pack
from ._curves import ONE_PAIR, Indices, Points
from ._polygons import checked_polygon
from ._readers import read
from ._rulers import Ruler, in_one_unit, ruler_on_earth
from ._shapes import Contents, Shape
from ._tables import Choices

MAX_TABLE_ENTRIES = 1 << 25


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


def _read(paths: list[str], choices: Choices) -> list[Contents]:
    files = [read(path, choices) for path in paths]
    for k, (flag, options) in enumerate((("--columns", choices.columns), ("--by", choices.by))):
        for option in sorted({*options} - {"none", *(file.taken[k] for file in files)}):
            raise accel.InputError(f"{flag} {option}: no table has such columns, or each took an earlier {flag}")
    return files


def _table_csv(rows: list[str], columns: list[str], table: Points) -> str:
    body = (
        [guarded(name), *("" if value != value else repr(value) for value in values.tolist())]
        for name, values in zip(rows, table, strict=True)
    )
    return csv_text([["curve", *map(guarded, columns)]]) + csv_text(body)


def _fill_table(
    run: Run, shape: tuple[int, int], one_file: bool, measure: Callable[[Indices], tuple[Points, Any]]
) -> tuple[Points, Any]:
    """The distances, which are NaN where Ctrl-C came first, and which of them are within eps."""
    (rows, columns), done = shape, 0
    table, within = np.full(shape, np.nan), np.eye(*shape, dtype=bool) & one_file
    table[within] = 0

    def step(count: int) -> None:
        nonlocal done
        if one_file:
            pairs = np.concatenate(list(matrix_pairs(done, done + count)))
            places = [pairs.T, pairs.T[::-1]]
        else:
            places = [np.stack(np.divmod(np.arange(done, done + count), columns))]
            pairs = places[0].T + np.array([0, rows])
        results, done = measure(pairs), done + count
        for place in places:
            table[*place], within[*place] = results

    total = rows * (rows - 1) // 2 if one_file else rows * columns
    # A single pair has nothing to keep, so Ctrl-C ends it at once.
    with run.interruptible() if total > 1 else contextlib.nullcontext(), run.progress("pairs", total):
        run.advance(step, total)
    return table, within


def _draw(file: Path, ruler: Ruler, names: list[str], kind: str, facts: dict[str, Any], y_down: bool) -> None:
    curves, eps = ruler.straight(facts.get("eps", facts["distance"]))
    # No distance exceeds the extent, and the square of a larger eps might not be finite.
    reach = min(eps, curves.extent(ONE_PAIR).item())
    path = _paths.feasible_path(curves, kind, reach) if facts.get("within", True) else None
    drawn = [curve[: len(curve) // 2 + 1] if kind == "discrete-closed" else curve for curve in curves.given]
    _plot.plot(file, drawn, names, kind, facts["distance"], eps, path, y_down)


def command(
    context: typer.Context,
    a: Annotated[str, typer.Argument(help="WKT, GeoJSON, CSV, SVG or Ipe. Alone, all its pairs are compared.")],
    b: Annotated[str | None, typer.Argument(help="Each of its curves is compared with each of A's.")] = None,
    kind: Annotated[Kind | None, typer.Option(help="Default: by the geometry.")] = None,
    eps: Annotated[float | None, typer.Option(min=0, help="Also say whether the distance is at most this.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw a pair and its free space: .png, .svg or .pdf.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the table of distances as CSV.")] = None,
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
    """Measure the Fréchet distance of two curves or polygons, or of all pairs in a file."""
    require_finite(eps, "--eps")
    require_finite(tolerance, "--tolerance")
    if planar and heights:
        raise typer.BadParameter("give either --planar or --heights")
    run = Run(json, mpi)
    run.check_outputs(out=out, plot=plot)
    paths = [a] if b is None else [a, b]
    choices = Choices(tuple(columns or ()), tuple(by or ()), heights, unit is Unit.file)
    files = on_first(run.comm, lambda: _read(paths, choices))
    shapes, unit_name, on_earth = in_one_unit(
        files, list(map(source_name, paths)), unit and unit.value, heights, planar
    )
    names = [[shape.name or str(k) for k, shape in enumerate(file.shapes, 1)] for file in files]
    labels = [
        source_name(path) if len(own) == 1 else f"curve {name} of {source_name(path)}"
        for path, own in zip(paths, names, strict=True)
        for name in own
    ]
    size = len(names[0]), len(names[-1])
    if len(shapes) == 1:
        raise accel.InputError("there is one curve: give a second file, or one of several curves", labels[0])
    if size[0] * size[1] > MAX_TABLE_ENTRIES:
        raise accel.InputError(f"a table of {size[0]:,} by {size[1]:,} is past the limit of {MAX_TABLE_ENTRIES:,}")
    chosen, reason = (kind.value, "") if kind else _kind_for(shapes)
    if plot and len(shapes) > 2:
        raise accel.InputError(f"a plot shows two curves, but there are {len(shapes):,}")

    notes = sys.stderr if json else sys.stdout
    if reason:
        print(f"chose the kind {chosen}, since {reason}; --kind gives another", file=notes)
    for path, file in zip(paths, files, strict=True):
        if file.unused:
            print(f"{source_name(path)}: these columns are not used: {', '.join(file.unused)}", file=sys.stderr)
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

    def measure(pairs: Indices) -> tuple[Points, Any]:
        holds = eps is not None and share_out(run.comm, pairs, lambda own: ruler.within(own, eps))
        return share_out(run.comm, pairs, lambda own: ruler.distances(own, tolerance)), holds

    table, within = _fill_table(run, size, b is None, measure)
    if out:
        on_first(run.comm, lambda: write_text(out, _table_csv(names[0], names[-1], table)))
    facts: dict[str, Any] = {"kind": chosen, "dtype": dtype.value, "unit": unit_name}
    facts |= {} if eps is None else {"eps": eps}
    is_stated = unit_name != "file"
    known = ~np.isnan(table)
    if len(shapes) == 2:
        facts |= {"distance": table[0, -1].item()} | ({} if eps is None else {"within": within[0, -1].item()})
        summary = f"{chosen} distance {facts['distance']:.9g}" + f" {unit_name}" * is_stated
        summary += "" if eps is None else f", {'' if facts['within'] else 'not '}within {eps:.9g}"
    else:
        counted = known if b else np.triu(known, 1)
        summary = f"{chosen} distances of {counted.sum():,} pairs" + f", in {unit_name}" * is_stated
        summary += "" if eps is None else f", of which {(counted & within).sum():,} are within {eps:.9g}"
        if not (json or out):
            print(_table_csv(names[0], names[-1], table), end="")
    if json:
        facts |= {"rows": names[0], "columns": names[-1], "distances": np.ma.masked_array(table, ~known).tolist()}
        if eps is not None:
            facts["within_each"] = np.ma.masked_array(within, ~known).tolist()
    if plot:
        y_down = all(file.format == "svg" for file in files)
        on_first(run.comm, lambda: _draw(plot, ruler, labels, chosen, facts, y_down))
    run.finish(summary, facts)
