"""`accel closure`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from .._files import named
from .._options import BackendOption, JsonOption
from .._run import Run
from . import _market
from ._checks import check_closure
from ._matrix import BitMatrix, Closure

# Rows are handed to the device in bands, between which Ctrl-C is answered.
_BAND = 256
# A sparse product is quick and the next may be dense, so pacing by the clock alone could choose a very long step.
_MOST_TERMS_ON_A_CPU, _MOST_TERMS_ON_A_GPU = 2e12, 5e14


def _close(run: Run, closure: Closure) -> None:
    nodes = closure.paths.shape[0]
    terms = _MOST_TERMS_ON_A_GPU if run.backend.device.supports("gpu") else _MOST_TERMS_ON_A_CPU
    most = max(1, int(terms / (_BAND * max(nodes, 1) ** 2)))
    while not (closure.finished or run.interrupted):
        run.advance(lambda bands: closure.extend(bands * _BAND), min(most, -(-closure.rows_left // _BAND)))


def command(
    file: Annotated[str, typer.Argument(help="A square matrix in Matrix Market format, perhaps gzipped.")],
    out: Annotated[Path | None, typer.Option(help="Write the closure as Matrix Market; gzipped if .gz.")] = None,
    reflexive: Annotated[bool, typer.Option("--reflexive", help="Let every node reach itself.")] = False,
    backend: BackendOption = None,
    json: JsonOption = False,
) -> None:
    """Find which nodes of a directed graph reach which: its transitive closure."""
    run = Run(json)
    run.check_outputs(out=out)
    reader = _market.Reader(file)
    shape, device = reader.shape, run.choose(backend)
    with named(file):
        check_closure(shape, device)
    listed = reader.edges()
    with run.transferring():
        edges = BitMatrix.from_edges(listed, shape, device)
        closure = Closure(edges, reflexive)
    with run.interruptible(), run.progress("closure", None):
        _close(run, closure)
    with run.transferring():
        facts = {"nodes": shape[0], "edges": edges.count(), "entries": closure.paths.count(), "reflexive": reflexive}
        if out:
            kind = "reflexive transitive closure" if reflexive else "transitive closure"
            comment = kind if closure.finished else f"part of a {kind}, interrupted; its own closure is the whole"
            _market.write(out, closure.paths, comment)
    run.finish(f"{facts['entries']} entries in the closure ({shape[0]} nodes, {facts['edges']} edges)", facts)
