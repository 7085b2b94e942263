"""`accel closure`, and the Matrix Market files that it reads and writes."""

import gzip
import json
import signal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel.algorithms.reachability import BitMatrix, _closure, _formats, _market, _network

BANNER = "%%MatrixMarket matrix coordinate pattern general\n"
PATH = BANNER + "% a path\n3 3 2\n1 2\n2 3\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (path := tmp_path / "graph.mtx").write_bytes(content if isinstance(content, bytes) else content.encode())
        graph = _formats.read(path)
        return BitMatrix.from_edges(graph.edges(), graph.shape, "numpy").to_dense()

    return read


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("symmetry", "dtype"), [("general", float), ("symmetric", int), ("skew-symmetric", float), ("hermitian", complex)]
)
def test_what_scipy_writes(read, tmp_path, monkeypatch, sparse, symmetry, dtype):
    scipy = pytest.importorskip("scipy")
    monkeypatch.setattr(_market, "_LINES_AT_ONCE", 4)
    a = np.random.default_rng(0).integers(-1, 2, (7, 5 if symmetry == "general" else 7)).astype(dtype)
    if symmetry != "general":
        a = a + a.T if symmetry == "symmetric" else (a - a.T) * (1j if dtype is complex else 1)
    scipy.io.mmwrite(path := tmp_path / "scipy.mtx", scipy.sparse.coo_array(a) if sparse else a, symmetry=symmetry)
    assert_array_equal(read(path.read_bytes()), a != 0)


@pytest.mark.parametrize(
    "content",
    [
        PATH.replace("\n", "\r\n").encode("utf-8-sig"),
        PATH.encode("utf-16"),
        PATH.replace("\n", "\r"),
        PATH.replace("a path", "Fréchet").encode("latin-1"),
        gzip.compress(PATH.encode(), mtime=0),
        PATH.upper()[1:-1],
        "\n" + PATH.replace(" ", " \t").replace("\n", " \n\n ") + "% the end",
        BANNER.replace("pattern", "real") + "3 3 5\n1 2 1\n1 2 -1\n3 1 -0.0\n% among the entries\n2 3 1e-30\n2 3 0\n",
    ],
)
def test_files_as_they_are_really_saved(read, content):
    assert np.argwhere(read(content)).tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        ("", None, "is empty"),
        ("3 3 1\n1 2\n", 2, "needs its banner"),
        ("3 3 1\n1 2 0.5\n", 1, "needs its banner"),
        ("%%MatrixMarket matrix\n", 1, "a banner is needed"),
        (BANNER.replace("general", "lower"), 1, "'lower' in place of general or symmetric"),
        (BANNER.replace("coordinate", "array") + "1 1\n", 1, "cannot be a pattern"),
        (BANNER, None, "the file ends"),
        (BANNER + "3 -3 0\n", 2, "rows, columns and entries"),
        (BANNER + f"{2**31} 1 0\n", 2, "past the limit"),
        (BANNER.replace("general", "symmetric") + "2 3 0\n", 2, "is square"),
        (PATH.replace("2 3\n", ""), None, "ends after 1 of its 2 entries"),
        (PATH.replace("3 3 2", f"3 3 {10**15}"), None, "ends after 2"),
        (PATH + "3 1\n", 6, "more than the 2 entries"),
        *((PATH.replace("2 3\n", bad), 5, "no entry of a 3x3 matrix") for bad in ("0 1", "1 4", "1.5 2", "nan 1")),
        *((PATH.replace("2 3\n", bad), 5, "expected 'row column'") for bad in ("2", "2 3 1", "2 x")),
        pytest.param(PATH + "1" * 70000, 6, "65,536 characters", id="long line"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(read, content, line, message):
    with pytest.raises(accel.InputError, match=message) as caught:
        read(content)
    assert caught.value.line == line and caught.value.file.endswith("graph.mtx")


@pytest.fixture
def closure(tmp_path, run_accel):
    """Runs the command on a file's text, and gives its exit status and output."""

    def run(text, *options):
        (tmp_path / "in.mtx").write_text(text)
        return run_accel("closure", "in.mtx", *options)[:2]

    return run


def test_the_command_writes_the_closure(closure, tmp_path):
    status, output = closure(PATH, "--out", "out.mtx", "--backend", "numpy")
    assert status == 0 and output.startswith("3 entries in the closure (3 nodes, 2 edges)\nnumpy on ")
    assert (tmp_path / "out.mtx").read_text() == BANNER + "% transitive closure\n3 3 3\n1 2\n1 3\n2 3\n"
    facts = json.loads(closure(PATH, "--reflexive", "--json", "--backend", "numpy")[1])
    assert facts.items() >= {"nodes": 3, "edges": 2, "entries": 6, "backend": "numpy", "interrupted": False}.items()
    assert json.loads(closure(BANNER + "0 0 0\n", "--json", "--out", "out.mtx", "--backend", "numpy")[1])["nodes"] == 0


def shuffled_chain(nodes):
    order = np.random.default_rng(0).permutation(nodes)
    text = (
        BANNER + f"{nodes} {nodes} {nodes - 1}\n" + "".join(f"{i} {j}\n" for i, j in np.c_[order[:-1], order[1:]] + 1)
    )
    return text, np.argsort(order)[:, None] < np.argsort(order)


@pytest.mark.slow(on=("jax", "opencl"))
def test_a_closure_in_pieces_is_read_by_scipy(backend, closure, monkeypatch):
    scipy = pytest.importorskip("scipy")
    monkeypatch.setattr(_closure, "_MOST_WORDS", 64)
    monkeypatch.setattr(_network, "_ENTRIES_AT_ONCE", 1000)
    text, expected = shuffled_chain(70)
    assert closure(text, "--out", "out.mtx.gz")[0] == 0
    with gzip.open("out.mtx.gz") as file:
        assert_array_equal(scipy.io.mmread(file, spmatrix=False).toarray(), expected)


@pytest.mark.slow
@pytest.mark.accel_requires("gpu")
def test_the_closure_of_a_large_graph(backend, closure):
    facts = json.loads(closure(shuffled_chain(20000)[0], "--json")[1])
    assert facts["entries"] == 20000 * 19999 // 2


@pytest.mark.parametrize("method", ["_in_order", "_by_squaring"])
def test_ctrl_c_keeps_a_part_whose_closure_is_the_whole(closure, read, tmp_path, monkeypatch, method):
    pieces = getattr(_closure, method)
    text, expected = shuffled_chain(40)
    with monkeypatch.context() as patch:
        patch.setattr(_closure, "_suits_squaring", lambda *_: method == "_by_squaring")
        patch.setattr(_closure, "_MOST_WORDS", 4)
        patch.setattr(_closure, method, lambda *args: (signal.raise_signal(signal.SIGINT) for _ in pieces(*args)))
        status, output = closure(text, "--out", "out.mtx", "--json", "--backend", "numpy")
    saved = (tmp_path / "out.mtx").read_text()
    assert status == 130 and json.loads(output)["interrupted"] and "interrupted" in saved
    assert read(saved).sum() == 39 + (38 if method == "_by_squaring" else 1)
    assert_array_equal(BitMatrix.from_dense(read(saved), "numpy").closure(), expected)


@pytest.mark.parametrize(
    ("sizes", "message"), [("2 3 0", "in.mtx: only a square matrix has a closure"), ("33554432 33554432 0", "GiB")]
)
def test_a_refusal_leaves_the_old_output(closure, tmp_path, sizes, message):
    (tmp_path / "out.mtx").write_text("old")
    assert message in closure(BANNER + sizes, "--out", "out.mtx", "--backend", "numpy")[0]
    assert (tmp_path / "out.mtx").read_text() == "old"
