"""GraphML and GML, which NetworkX reads and writes."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import accel

from .._extras import require
from .._files import FilePath, replacing_packed
from ._matrix import BitMatrix
from ._network import Network, both_ways

# NetworkX holds each edge as several Python objects.
MOST_BYTES, MOST_WRITTEN_EDGES = 1 << 28, 1 << 22
FORMATS = {".graphml": "GraphML", ".gml": "GML"}

# Ids that a program has made up, as igraph, yEd and Gephi do, beside the name that its user sees.
_MADE_UP = re.compile(r"n?[0-9]+(::n[0-9]+)*")
_GML_GRAPH = re.compile(r'"[^"]*"|#[^\r\n]*|\bgraph\s*\[')
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def library(kind: str) -> Any:
    return require("networkx", kind)


def _parse_graphml(networkx: Any, text: str) -> Any:
    if "<!ENTITY" in text:
        raise accel.InputError("XML entities are not supported")
    reader = networkx.GraphMLReader(force_multigraph=True)
    # NetworkX finds no graph if the root lacks the namespace.
    graphs = list(reader(string=text.replace("<graphml>", f'<graphml xmlns="{reader.NS_GRAPHML}">', 1)))
    if len(graphs) != 1:
        raise accel.InputError(f"the file has {len(graphs)} graphs, and exactly one is needed")
    # It passes over what is inside a node, unless that is a group of yEd's, and calls a missing end "None".
    for edge in reader.xml.iter(f"{{{reader.NS_GRAPHML}}}edge"):
        if None in (ends := (edge.get("source"), edge.get("target"))):
            raise accel.InputError("an edge lacks its source or its target")
        if not graphs[0].has_edge(*ends):
            raise accel.InputError("graphs nested in a node are not supported")
    if any(each.get("edgedefault") not in ("directed", "undirected") for each in reader.xml.findall("{*}graph")):
        raise accel.InputError('the graph must say edgedefault="directed" or edgedefault="undirected"')
    return graphs[0]


def _parse_gml(networkx: Any, text: str) -> Any:
    # Published files repeat edges without saying so, which NetworkX refuses.
    if not re.search(r"\bmultigraph\s+1", text):
        text = _GML_GRAPH.sub(lambda found: found[0] + " multigraph 1 " * found[0].startswith("graph"), text)
    return networkx.parse_gml(text.splitlines(), label=None)


def _names(graph: Any, kind: str) -> list[str]:
    ids = list(map(str, graph))
    for key in ("name", "label") if kind == "GML" or all(map(_MADE_UP.fullmatch, ids)) else ():
        labels = [label for _, label in graph.nodes(data=key)]
        names = [str(label) for label in labels if isinstance(label, str | int | float) and label != ""]
        if len(set(names)) == len(ids):
            return names
    if len(set(ids)) < len(ids):
        raise accel.InputError("two nodes have the same id")
    return ids


def read(text: str, file: str, kind: str) -> Network:
    if len(text) > MOST_BYTES:
        raise accel.InputError(f"{kind} is past its limit of {MOST_BYTES:,} characters; use an edge list", file)
    networkx = library(kind)
    parse: Callable[[Any, str], Any] = _parse_gml if kind == "GML" else _parse_graphml
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about ports and attributes, which are not used.
            graph = parse(networkx, text.lstrip())
        names = [name.encode(errors="replace").decode() for name in _names(graph, kind)]
    except accel.InputError as error:
        raise accel.InputError(error.message, file) from None
    except MemoryError:
        raise
    except Exception as error:  # Besides its own errors, NetworkX lets through whatever a damaged file leads to.
        raise accel.InputError(f"NetworkX cannot read this {kind}: {str(error)[:200]}", file) from error
    number = {node: k for k, node in enumerate(graph)}
    edges = np.array([(number[tail], number[head]) for tail, head in graph.edges()], np.int32).reshape(-1, 2)
    return Network(names, edges if graph.is_directed() else both_ways(edges))


def write(path: FilePath, kind: str, matrix: BitMatrix, names: list[str], comment: str) -> None:
    if (entries := matrix.count()) > MOST_WRITTEN_EDGES:
        problem = f"the closure's {entries:,} edges are past the limit of {MOST_WRITTEN_EDGES:,} for {kind}"
        raise accel.InputError(f"{problem}; write .csv, .txt or .mtx")
    if kind == "GraphML" and (name := next(filter(_NOT_IN_XML.search, names), None)):
        raise accel.InputError(f"XML cannot hold the name {name!r}; write .csv, .txt or .gml")
    networkx = library(kind)
    graph = networkx.DiGraph(comment=comment)
    graph.add_nodes_from(names)
    graph.add_edges_from((names[tail], names[head]) for tail, head in matrix.to_edges().tolist())
    with replacing_packed(path) as stream:
        (networkx.write_gml if kind == "GML" else networkx.write_graphml_xml)(graph, stream)
