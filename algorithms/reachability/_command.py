"""`accel closure`."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import Annotated

import typer

from .._files import check_not_replaced, named
from .._options import BackendOption, JsonOption
from .._run import Run
from . import _formats
from ._closure import check_closure, close
from ._matrix import BitMatrix
from ._network import both_ways


def _parse_columns(text: str | None) -> tuple[str, str] | None:
    if text is None:
        return None
    columns = [column.strip() for column in next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])]
    if len(columns) != 2 or not all(columns) or columns[0].casefold() == columns[1].casefold():
        raise typer.BadParameter(f"{text!r} is not two columns, such as from,to or 1,2", param_hint="--columns")
    return columns[0], columns[1]


def command(
    file: Annotated[str, typer.Argument(help="An edge list, GraphML, GML or Matrix Market, perhaps compressed.")],
    out: Annotated[Path | None, typer.Option(help="Write the closure: .csv, .tsv, .txt, .graphml, .gml, .mtx.")] = None,
    reflexive: Annotated[bool, typer.Option("--reflexive", help="Let every node reach itself.")] = False,
    undirected: Annotated[bool, typer.Option("--undirected", help="Let every edge lead both ways.")] = False,
    columns: Annotated[str | None, typer.Option(metavar="FROM,TO", help="An edge list's, by name or number.")] = None,
    backend: BackendOption = None,
    json: JsonOption = False,
) -> None:
    """Find which nodes of a directed graph reach which: its transitive closure."""
    run = Run(json)
    run.check_outputs(out=out)
    graph, device = _formats.read(file, _parse_columns(columns)), run.choose(backend)
    if out:
        _formats.check_output(out, graph.names)
    if graph.names is not None:  # Its other columns and attributes would be lost.
        check_not_replaced(file, out)
    with named(file):
        check_closure(graph.shape, device, copies=1)
    listed = both_ways(graph.edges()) if undirected else graph.edges()
    with run.transferring():
        paths = BitMatrix.from_edges(listed, graph.shape, device)
        edges = paths.count()

    def should_stop() -> bool:
        # Ctrl-C must not find minutes of work queued.
        device.synchronize()
        return run.interrupted

    with run.interruptible(), run.progress("closure", None), run.stopwatch.timing("device"):
        finished = close(paths._stack, reflexive, listed, should_stop)
    with run.transferring():
        facts = {"nodes": graph.shape[0], "edges": edges, "entries": paths.count(), "reflexive": reflexive}
        if out:
            _formats.write(out, paths, graph.names, reflexive, finished)
    run.finish(f"{facts['entries']} entries in the closure ({graph.shape[0]} nodes, {edges} edges)", facts)
