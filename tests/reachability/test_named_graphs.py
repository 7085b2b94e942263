"""Edge lists, GraphML and GML, whose nodes have names."""

import csv
import gzip
import json
from pathlib import Path

import pytest

import accel
from accel.algorithms.reachability import _formats, _networkx

nx = pytest.importorskip("networkx")

CHAIN = {("Ann", "Bob"), ("Bob", "Zoë")}
AWKWARD = ["Smith, J.", 'say "hi"', "#tag", "=1+1", "New York", "Zoë & <co>", "a;b", "-1", "two\nlines", "%"]


@pytest.fixture
def read(tmp_path):
    def read(content, columns=None):
        (path := tmp_path / "graph").write_bytes(content if isinstance(content, bytes) else content.encode())
        graph = _formats.read(path, columns and tuple(columns.split(",")))
        return {(graph.names[tail], graph.names[head]) for tail, head in graph.edges()}

    return read


@pytest.mark.parametrize(
    "content",
    [
        "Ann Bob\nBob Zoë\n",
        "# FromNodeId\tToNodeId\nAnn\tBob\n\n  Bob\tZoë",
        "Ann  Bob # the first\nBob \tZoë\n".replace("\t", " "),
        "Ann,Bob,4,1289241911\nBob,Zoë,-2,1289241941\n",
        "source,target\r\nAnn,Bob\r\nBob,Zoe\u0308\r\n".encode("utf-8-sig"),
        "From\tTo\nAnn\tBob\nBob\tZoë\n".encode("utf-16"),
        "Links of May;;\n;;\nWeight;Target ID;Source ID\n1,5;Bob;Ann\n2;Zoë;Bob\n;;\n".encode("cp1252"),
        'Links, as of May\n\n"node_1","node_2",\n"Ann", "Bob",\n Bob ,Zoë\n',
        ",source,target,note\n0,Ann,Bob,{}\n1,Bob,Zoë\n",
        "child,parent\nAnn,\nBob,Ann\nZoë,Bob\n",
        "from,to\nAnn,Bob\nfrom,to\nBob,Zoë\n",
        "who,whom,weight\nAnn,Bob,1\nBob,Zoë,0\n",
        "SOURCE_SUBREDDIT\tTARGET_SUBREDDIT\tPOST_ID\nAnn\tBob\t1u4nrps\nBob\tZoë\t1u4qkd\n",
        gzip.compress("Ann Bob\rBob Zoë\r".encode(), mtime=0),
        "start,end,source,target\n2001,2005,Ann,Bob\n2002,2006,Bob,Zoë\n",
        "from name,to name,from id,to id,from port,to port\nAnn,Bob,1,2,8,9\nBob,Zoë,2,3,8,9\n",
    ],
    ids=range(16),
)
def test_edge_lists_as_they_are_really_saved(read, content):
    assert read(content) == CHAIN


@pytest.mark.parametrize(
    "content",
    [
        "# Undirected graph: com-dblp.ungraph.txt\n# Nodes: 2 Edges: 1\n1\t2\n",
        "% sym unweighted\n% 1 2 2\n1 2\n",
        "Source,Target,Type\n1,2,Undirected\n",
    ],
)
def test_a_list_may_say_that_it_is_undirected(read, content):
    assert read(content) == {("1", "2"), ("2", "1")}


def test_columns_can_be_chosen(read):
    assert read("id,Name,Boss\n1,Bob,Ann\n2,Zoë,Bob\n", "boss,name") == CHAIN
    assert read("Ann knows Bob\nBob knows Zoë\n", "1,3") == read("target,source\nAnn,Bob\nBob,Zoë\n", "1,2") == CHAIN
    assert read("start end\nend a\n", "1,2") == {("start", "end"), ("end", "a")}
    assert read("from,to\nAnn,ann\n", "from,to") == {("Ann", "ann")}


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.Graph, nx.MultiDiGraph])
def test_what_networkx_writes(read, tmp_path, kind):
    graph = kind(nx.relabel_nodes(nx.gnm_random_graph(12, 30, seed=1, directed=True), lambda k: f"é{k}"))
    for k, (*_, data) in enumerate(graph.edges(data=True)):
        data.update(weight=k / 2, note="a, b; {c}")
    listed, path = set(graph.edges()), tmp_path / "written"
    for options in ({}, {"data": False}, {"delimiter": ","}, {"delimiter": "\t"}, {"data": ["weight"]}):
        nx.write_edgelist(graph, path, **options)
        assert read(path.read_bytes()) == listed, options
    for write in (nx.write_graphml, nx.write_gml):
        write(graph, path)
        assert read(path.read_bytes()) == set(graph.to_directed().edges())


GRAPHML = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{}</graphml>'.format
SEEDS = Path(__file__).parents[1] / "fuzz/seeds/networks"


def test_names_come_from_labels_where_ids_are_made_up(read):
    text = (SEEDS / "named.graphml").read_text("utf-8").replace('<graph><node id="n2::n0"/></graph>', "<graph/>")
    assert read(text) == read(text.replace("UTF-8", "UTF-16").encode("utf-16"))
    assert read(text) == {("Ann", "Zoë & co"), ("Zoë & co", "Cy")}
    text = (SEEDS / "named.gml").read_text("utf-8")
    assert read(text) == read(text.replace("&#235;", "ë").replace("\n", "\r")) == {("Ann", "Zoë"), ("Zoë", "Cy")}
    assert read(text.replace('"Cy"', '"Ann"')) == {("0", "1"), ("1", "2")}


@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        ("# nothing\n", None, "only comments"),
        ("Ann\nBob\n", 1, "two names"),
        ("1 2\n3\n", 2, "has 1 fields"),
        ("0 1 2\n1 2\n2\n", 2, "has 2 fields"),
        ("1 2\n2 3 4\n", 2, "adjacency list"),
        ("New York Boston {}\n", 1, "needs quotes"),
        ("Ann knows Bob\n", 1, "which two"),
        ("Manager,Employee\nAnn,Bob\n", 1, "may be headings or nodes"),
        ("year,who,whom\n2020,Ann,Bob\n", 1, "are an edge's ends"),
        ("0,1,0\n0,0,1\n0,0,0\n", None, "adjacency matrix"),
        ("from,to,weight\nAnn,Bob,2\nTotal,,2\n", 3, "lacks an end"),
        ("from,to\nAnn,Bob\nbob,Cy\n", None, "'bob' is also spelt 'Bob'"),
        ("1,2.0\n2,3.0\n", None, "also spelt"),
        ("from,to\nAnn,Bob.\nBob,Cy\n", None, "also spelt"),
        ("from,to\nAnn,Bob\nBob,NA\n", None, "missing value"),
        ("from,to\n1,2\n2,3\nabout 3,4\n", None, "'about 3' is no number"),
        ("start end\nend a\n", 1, "a header or an edge"),
        ("0,1\nAnn,Bob\n", 1, "may be headings or nodes"),
        ("from,to\n,2\n2,3\n", 2, "lacks an end"),
        ("target,weight\nBob,1.5\n", 1, "are an edge's ends"),
        ('from,to\nAnn,"Bob\n', 2, "quotes"),
        ("1 2\n\0", 2, "not text"),
        ("digraph G {\n a -> b\n}\n", None, "DOT is not supported"),
        ('*Vertices 2\n1 "a"\n', None, "Pajek"),
        ('<?xml version="1.0"?>\n<gexf/>', None, "GEXF is not supported"),
        ('{"nodes": []}', None, "JSON is not supported"),
        ("c a graph\np edge 2 1\ne 1 2\n", None, "DIMACS"),
        ("graph [ node [ id 0 ] edge [ source 0 target 1 ] ]", None, "cannot read this GML"),
        (GRAPHML("<graph>"), None, "cannot read this GraphML"),
        (GRAPHML("<graph/><graph/>"), None, "has 2 graphs"),
        (GRAPHML('<graph><edge source="a"/></graph>'), None, "lacks its source or its target"),
        (GRAPHML('<graph><node id="a"><graph><edge source="b" target="c"/></graph></node></graph>'), None, "nested"),
        ('<!DOCTYPE g [<!ENTITY a "b">]>' + GRAPHML("<graph/>"), None, "entities"),
        (GRAPHML('<graph><edge source="a" target="b"/></graph>'), None, "must say edgedefault"),
        ("from node,to node,start,end\nAnn,Bob,1,2\n", 1, "may be 'start,end' or 'from node,to node'"),
        ("src_port,dst_port,src_ip,dst_ip\n1,2,a,b\n", 1, "may be 'src_port,dst_port' or 'src_ip,dst_ip'"),
        ("1 -> 2\n2 -> 3\n", 1, "which two"),
        ("e 1 2\ne 2 3\n", 1, "which two"),
        ("3 2\n1 2\n2 3\n", 1, "numbers of nodes and edges"),
        ("% bip unweighted\n1 2\n2 1\n", 1, "bipartite"),
        ("app: lib\nlib: cc\n", None, "'lib:' is also spelt 'lib'"),
    ],
    ids=range(41),
)
def test_what_is_doubtful_or_unsupported_is_refused(read, content, line, message):
    with pytest.raises(accel.InputError, match=message) as caught:
        read(content)
    assert caught.value.line == line and caught.value.file.endswith("graph")


@pytest.fixture
def closure(run_accel):
    return lambda *arguments: run_accel("closure", *arguments, "--backend", "numpy")[:2]


def test_numbered_nodes_keep_their_numbers(closure):
    Path("edges.txt").write_text("# Directed graph\n# FromNodeId\tToNodeId\n100\t9\n9\t0\n")
    assert closure("edges.txt", "--out", "out.txt")[1].startswith("3 entries in the closure (3 nodes, 2 edges)")
    assert Path("out.txt").read_text() == "# source\ttarget\n9\t0\n100\t0\n100\t9\n"
    closure("edges.txt", "--out", "out.mtx")
    assert Path("out.mtx").read_text().endswith('% node 2 "9"\n% node 3 "100"\n3 3 3\n2 1\n3 1\n3 2\n')
    assert json.loads(closure("edges.txt", "--undirected", "--json")[1])["entries"] == 9
    assert (
        closure("edges.txt", "--columns", "1")[0] == 2
        and "counts from 1" in closure("edges.txt", "--columns", "0,1")[0]
    )


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.txt", "out.csv.gz", "out.graphml", "out.gml"])
def test_the_result_has_the_names_and_can_be_read_again(closure, read, name):
    graph = nx.relabel_nodes(nx.gnm_random_graph(10, 12, seed=2, directed=True), dict(enumerate(AWKWARD)))
    nx.write_graphml(graph, "in.graphml")
    expected = set(nx.transitive_closure(graph).edges())
    assert closure("in.graphml", "--out", name)[0] == 0 and read(Path(name).read_bytes()) == expected
    if name == "out.csv":
        with open(name, newline="", encoding="utf-8") as file:
            header, *rows = csv.reader(file)
        assert header == ["source", "target"] and {(a.lstrip("'"), b.lstrip("'")) for a, b in rows} == expected
        assert not any(field.startswith(("=", "-")) for row in rows for field in row)
    if name == "out.gml":
        assert set(nx.read_gml(name).edges()) == expected


def test_a_closure_too_large_for_networkx_leaves_the_old_output(closure, monkeypatch):
    monkeypatch.setattr(_networkx, "MOST_WRITTEN_EDGES", 2)
    Path("edges.txt").write_text("a b\nb c\n")
    Path("out.gml").write_text("old")
    assert "write .csv" in closure("edges.txt", "--out", "out.gml")[0] and Path("out.gml").read_text() == "old"


def test_a_result_whose_first_edge_stands_alone_can_be_read_again(closure, read):
    Path("edges.txt").write_text("a b\nc d\n")
    assert closure("edges.txt", "--out", "out.txt")[0] == 0
    assert read(Path("out.txt").read_bytes()) == {("a", "b"), ("c", "d")}


def test_the_result_does_not_replace_an_edge_list(closure):
    Path("edges.csv").write_text(text := "from,to,cost\na,b,3\n")
    assert "would replace this input" in closure("edges.csv", "--out", "edges.csv")[0]
    assert Path("edges.csv").read_text() == text
