"""Reachability graphs."""

import copy
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel.algorithms.reachability import BitMatrix, Graph, _graph

V = range(5, 75)


def random(rows, columns, seed, density=0.06):
    return np.random.default_rng(seed).random((rows, columns)) < density


def upper(seed):
    return np.triu(random(len(V), len(V), seed, 0.15))


def present(graph):
    return [name for name in ("hh", "hv", "vh", "vv") if getattr(graph, name) is not None]


def test_a_whole_decision_agrees_with_dense_products_and_never_waits(backend):
    hv, vh = random(70, len(V), 1), random(len(V), 70, 2)
    hv[:9] = False
    column = Graph((100, 170), V, hv=hv, vh=vh)
    first, second = Graph((170, 180), V, vv=upper(3)), Graph((180, 200), V, vv=upper(4))
    valid = Graph((170, 200), V, vv=upper(5))
    waits = mock.Mock(side_effect=AssertionError("waited for the device"))
    with mock.patch.object(accel.Array, "to_numpy", waits), mock.patch.object(backend.backend, "synchronize", waits):
        rest = first.merge2(second)
        rest.combine(valid)
        circle = column.merge3(rest)
        query = circle.query_diagonal()
    vv = upper(3) @ upper(4) & upper(5)
    hh = hv @ vv @ vh
    assert (rest.h_range, rest.v_range, present(rest)) == (range(170, 200), V, ["vv"])
    assert (circle.h_range, present(circle)) == (range(100, 170), ["hh"])
    assert_array_equal(rest.vv.to_dense(), vv)
    assert_array_equal(circle.hh.to_dense(), hh)
    circle.hh.words[...] = np.zeros(circle.hh.words.shape, np.uint32)
    assert query.result() == query.result() == 100 + np.flatnonzero(hh.diagonal())[0] and query.done()


@pytest.mark.slow(on=("jax", "opencl"))
def test_merges_can_be_recorded_and_replayed(backend):
    first, second = Graph((0, 1), V, vv=upper(1)), Graph((1, 2), V, vv=upper(2))
    merged = []
    recording = accel.record(lambda: merged.append(first.merge2(second)))
    first.vv.words[...] = BitMatrix.from_dense(upper(3)).words
    recording.replay(1)
    assert_array_equal(merged[0].vv.to_dense(), upper(3) @ upper(2))


@pytest.fixture
def on_numpy():
    with accel.use("numpy"):
        yield


def full(h_range, **options):
    blocks = {"hh": np.ones((2, 2)), "hv": np.ones((2, 3)), "vh": np.ones((3, 2)), "vv": np.eye(3)}
    return Graph(h_range, (0, 3), **blocks | options)


@pytest.mark.parametrize("absent", ["a.hv", "a.vh", "a.vv", "b.vv"])
def test_an_absent_block_gives_an_absent_result_without_a_product(on_numpy, absent):
    graphs = {"a": full((0, 2)), "b": full((2, 4))}
    a, b = graphs.values()
    delattr(graphs[absent[0]], absent[2:])
    with mock.patch.object(_graph, "matmul", wraps=_graph.matmul) as products:
        assert present(a.merge2(b)) == ["vv"] * products.call_count == ([] if "vv" in absent else ["vv"])
        products.reset_mock()
        circle = a.merge3(b)
    assert (circle.query_diagonal().result(), products.call_count) == ((0, 2) if absent == "a.vv" else (-1, 0))
    before = set(present(a))
    a.combine(b)
    assert set(present(a)) == before - ({"vv"} if "vv" in absent else set())


def test_a_diagonal_without_entries_gives_minus_one(on_numpy):
    assert full((7, 9), hh=[[0, 1], [1, 0]]).query_diagonal().result() == -1


def test_blocks_are_read_replaced_and_released_one_by_one(on_numpy):
    graph = full((0, 2), hh=np.zeros((2, 2)))
    assert present(graph) == ["hv", "vh", "vv"]
    graph.hh, graph.hv, graph.vh = accel.asarray(np.eye(2)), None, BitMatrix.zeros((3, 2))
    assert present(graph) == ["hh", "vh", "vv"] and graph.hh.to_edges().tolist() == [[0, 0], [1, 1]]
    with pytest.raises(accel.InputError, match="the block hh must be 2x2, not 3x3"):
        graph.hh = np.eye(3)
    graph.finalize()
    assert present(graph) == ["hh", "vv"]


def test_combine_leaves_a_shared_block_alone_and_a_copy_has_its_result(on_numpy):
    shared = BitMatrix.from_dense(np.triu(np.ones((3, 3))))
    graph = full((0, 2), vv=shared)
    graph.combine(full((0, 2)))
    copies = graph.copy(), copy.copy(graph)
    graph.vv.words[...] = 0
    assert shared.count() == 6 and [each.vv.count() for each in copies] == [3, 3]


def test_h_nodes_wrap_round_a_period(on_numpy):
    first, middle, last = (full((start, start + 2), period=6) for start in (0, 2, 4))
    rest = last.merge2(first)
    assert rest.h_range == range(4, 8) and middle.merge3(rest).query_diagonal().result() == 2
    # Two graphs that make a circle tell its period themselves.
    assert full((2, 4)).merge3(full((0, 2))).query_diagonal().result() == 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Graph((3, 1), (0, 3)), "h_range must be"),
        (lambda: Graph((0, 1), range(0, 6, 2)), "v_range must be"),
        (lambda: Graph(5, (0, 3)), "h_range must be"),
        (lambda: full((0, 2), vv=np.ones((3, 3))), "upper triangular"),
        (lambda: full((0, 2), hv=np.zeros((3, 2))), "the block hv must be 2x3, not 3x2"),
        (lambda: full((0, 2)).merge2(full((3, 5))), "not adjacent"),
        (lambda: full((2, 4)).merge2(full((0, 2))), "not adjacent"),
        (lambda: full((0, 2)).merge3(full((3, 5))), "not adjacent"),
        (lambda: full((0, 2), period=6).merge3(full((2, 4), period=6)), "whole circle of 6"),
        (lambda: full((0, 2), period=3).merge2(full((2, 4), period=3)), "do not fit a period of 3"),
        (lambda: full((0, 2), period=4).merge2(full((2, 4))), "different periods"),
        (lambda: full((0, 2)).combine(Graph((0, 2), (1, 4))), "different V nodes"),
    ],
)
def test_bad_shapes_and_adjacency_are_refused(on_numpy, make, message):
    with pytest.raises(accel.InputError, match=message):
        make()
