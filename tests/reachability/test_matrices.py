"""`BitMatrix`, apart from its product."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel.algorithms.reachability import BitMatrix, _closure


def random(shape, density=0.3, seed=0):
    return np.random.default_rng(seed).random(shape) < density


def reachable(edges):
    """By breadth-first search from each node."""
    result = np.zeros_like(edges)
    for start, seen in enumerate(result):
        front = edges[start]
        while front.any():
            seen |= front
            front = edges[front].any(axis=0) & ~seen
    return result


def test_the_words_are_laid_out_as_documented():
    matrix = BitMatrix.from_edges([(0, 0), (0, 31), (1, 33), (1, 128)], (2, 129), "numpy")
    assert matrix.words.to_numpy().tolist() == [[2**31 + 1, 0, 0, 0, 0, 0, 0, 0], [0, 2, 0, 0, 1, 0, 0, 0]]
    assert_array_equal(BitMatrix.from_words(matrix.words, 129).to_dense(), matrix.to_dense())


def check_operations(shape):
    a, b = random(shape), random(shape, seed=1)
    left, right = BitMatrix.from_dense(a), BitMatrix.from_dense(accel.asarray(b * np.int8(-3)))
    copy = left.copy()
    copy &= right
    copy |= copy
    cases = (left, a), (right, b), (left & right, a & b), (left | right, a | b), (copy, a & b), (left.T, a.mT)
    for matrix, expected in cases:
        assert_array_equal(matrix.to_dense(), expected, strict=True)
        assert_array_equal(matrix.to_edges(), np.argwhere(expected))
        assert matrix.count() == expected.sum()
    on_diagonal = np.diagonal(a, axis1=-2, axis2=-1)
    first = np.where(on_diagonal.any(-1), (on_diagonal.cumsum(-1) == 0).sum(-1), -1)
    assert_array_equal(left.first_diagonal().to_numpy(), first.astype(np.int32), strict=True)


def test_each_operation(backend):
    check_operations((2, 70, 150))


@pytest.mark.parametrize("shape", [(0, 0), (0, 4), (4, 0), (1, 1), (32, 128), (129, 31), (0, 3, 3), (40, 2, 2)])
@pytest.mark.slow(on=("jax", "opencl"))
def test_each_operation_on_odd_shapes(backend, shape):
    check_operations(shape)


@pytest.mark.slow(on=("jax", "opencl"))
def test_parts_of_a_stack_share_its_memory(backend):
    a, b = random((4, 5, 6)), random((2, 5, 6), seed=1)
    stack, other = BitMatrix.from_dense(a), BitMatrix.from_dense(b)
    for target, source in ((stack, other), (a, b)):
        target[1:3] &= source
        target[0] = target[-1]
        last = target[3]
        last |= source[0]
    assert_array_equal([item.to_dense() for item in stack], a)
    with pytest.raises(IndexError, match="step"):
        stack[::2]
    with pytest.raises(TypeError, match="only a stack"):
        stack[0][0]


def test_edges_may_repeat_and_set_the_size(backend):
    edges = [(0, 40), (3, 1), (0, 40), (0, 33)]
    matrix = BitMatrix.from_edges(iter(edges))
    assert matrix.shape == (41, 41) and matrix.to_edges().tolist() == [[0, 33], [0, 40], [3, 1]]
    assert BitMatrix.from_edges([]).shape == (0, 0)


@pytest.mark.parametrize("form", ["coo_array", "csr_matrix", "csc_array", "lil_matrix", "dok_array", "bsr_array"])
def test_sparse_matrices_mean_what_they_do_in_scipy(form):
    sparse = pytest.importorskip("scipy.sparse")
    entries = sparse.coo_array(([2.5, 0, 1, -1, -4], ([0, 1, 2, 2, 2], [39, 1, 0, 0, 5])), shape=(3, 40))
    assert BitMatrix.from_sparse(getattr(sparse, form)(entries), "numpy").to_edges().tolist() == [[0, 39], [2, 5]]
    with pytest.raises(accel.InputError, match="from_sparse"):
        BitMatrix.from_dense(entries)


def test_a_matrix_pickles_and_reaches_numpy():
    a = random((3, 40))
    assert_array_equal(np.asarray(pickle.loads(pickle.dumps(BitMatrix.from_dense(a, "numpy")))), a)


def test_the_closure_of_a_chain(backend):
    chain = BitMatrix.from_edges([(i, i + 1) for i in range(64)])
    assert (chain.closure().count(), chain.closure(reflexive=True).count(), chain.count()) == (2080, 2145, 64)


@pytest.mark.parametrize("nodes", [0, 1, 2, 33, 150])
@pytest.mark.slow(on=("jax", "opencl"))
@pytest.mark.parametrize("squaring", [False, True])
def test_closures_agree_with_a_search(backend, nodes, squaring, monkeypatch):
    monkeypatch.setattr(_closure, "_suits_squaring", lambda *_: squaring)
    monkeypatch.setattr(_closure, "_BAND", 64)
    monkeypatch.setattr(_closure, "_MOST_TERMS_ON_A_CPU", 1)
    graphs = np.stack([random((nodes, nodes), degree / max(nodes, 1), degree) for degree in range(3)])
    expected = np.stack([reachable(graph) for graph in graphs])
    assert_array_equal(BitMatrix.from_dense(graphs).closure().to_dense(), expected)
    assert_array_equal(BitMatrix.from_dense(graphs[1]).closure(reflexive=True), expected[1] | np.eye(nodes, dtype=bool))


@pytest.mark.parametrize(("wide", "words"), [(16, 1 << 30), (2, 1 << 30), (3, 20)])
def test_closures_of_cycles_joined_by_paths(quick_backend, monkeypatch, wide, words):
    """Also with many levels that get a launch of their own, and with tasks that are cut into several launches."""
    monkeypatch.setattr(_closure, "_WIDE_LEVEL", wide)
    monkeypatch.setattr(_closure, "_MOST_WORDS", words)
    monkeypatch.setattr(_closure, "_WORDS_A_DOWNLOAD", 50)
    for seed in range(40):
        rng = np.random.default_rng(seed)
        nodes = int(rng.integers(2, 90))
        # Edges mostly lead forwards, and the few that lead a short way back close small cycles.
        graph = np.triu(rng.random((nodes, nodes)) < rng.uniform(1, 6) / nodes)
        graph |= np.triu(np.tril(rng.random((nodes, nodes)) < 0.1), -4) | np.eye(nodes, k=seed % 2, dtype=bool)
        order = rng.permutation(nodes)
        graph = graph[order][:, order]
        assert_array_equal(BitMatrix.from_dense(graph).closure(), reachable(graph), err_msg=str(seed))


def test_a_dense_graph_is_squared_and_a_long_path_is_not(quick_backend, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(_closure, "_in_order")
        assert BitMatrix.from_dense(np.triu(np.ones((400, 400)), 1)).closure().count() == 400 * 399 // 2
    monkeypatch.delattr(_closure, "_by_squaring")
    assert BitMatrix.from_edges([(i, i + 1) for i in range(2999)]).closure().count() == 3000 * 2999 // 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: BitMatrix.from_dense([1, 0]), r"a shape is \(rows, columns\)"),
        (lambda: BitMatrix.from_dense([[1, 0], [1]]), "must all have one length"),
        (lambda: BitMatrix.from_dense([["0", "1"]]), "bools or numbers"),
        (lambda: BitMatrix.from_edges([(0, 1), (3, 0)], 3), r"edge 1, \(3, 0\), is outside a matrix of 3x3"),
        (lambda: BitMatrix.from_edges([(0, -1)]), r"edge 0, \(0, -1\), is outside"),
        (lambda: BitMatrix.from_edges([(0, 1.5)]), "must be integers"),
        (lambda: BitMatrix.from_edges([(0, 2**40)]), "past the limit"),
        (lambda: BitMatrix.from_sparse(np.eye(2)), "SciPy sparse matrix"),
        (lambda: BitMatrix.from_words(accel.xp.empty((2, 1), dtype=accel.uint32), 5), "has 4 words, not 1"),
        (lambda: BitMatrix.from_words(accel.xp.empty((4, 4), dtype=accel.uint32).T, 5), "contiguous"),
        (lambda: BitMatrix.from_words(np.zeros((2, 4), np.uint32), 5), "uint32 accel array"),
        (lambda: BitMatrix.zeros((2, 3)) & BitMatrix.zeros((2, 4)), "2x3 and 2x4"),
        (lambda: BitMatrix.zeros((2, 3)).closure(), "only a square matrix"),
    ],
)
def test_bad_input_is_refused(make, message):
    with accel.use("numpy"), pytest.raises(accel.InputError, match=message):
        make()


def test_matrices_on_two_backends_must_be_moved(backend):
    if backend.name == "numpy":
        pytest.skip("needs a second backend")
    here, there = BitMatrix.from_dense([[1, 0]]), BitMatrix.from_dense([[0, 1]], "numpy")
    with pytest.raises(accel.InputError, match="to_device"):
        here | there
    assert (here.to_device("numpy") | there).count() == 2


def test_a_size_that_cannot_fit_is_refused_with_the_estimate(backend):
    with pytest.raises(accel.OutOfMemoryError, match=r"131,072\.0 GiB"):
        BitMatrix.zeros((2**25, 2**25))
