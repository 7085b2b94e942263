"""csr_array, against SciPy's. Values are small integers, so that every order of adding gives the same sum."""

import pickle

import numpy as np
import pytest
import scipy.sparse

import accel
from accel import testing, xp
from accel.sparse import csr_array

pytestmark = pytest.mark.slow(on=("jax", "opencl"))
SLOW = pytest.mark.slow(but_on=("numpy",))


@pytest.fixture
def interpreted():
    """For many small cases, each of which would be compiled elsewhere."""
    with accel.use("numpy"):
        yield


def integers(shape, dtype=np.float32, seed=0):
    real, imaginary = np.random.default_rng(seed).integers(-3, 4, (2, *np.atleast_1d(shape)))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def with_rows(lengths, columns, dtype=np.float32):
    draw, indptr = np.random.default_rng(0), np.cumsum([0, *lengths])
    indices = np.concatenate([np.sort(draw.choice(columns, length, replace=False)) for length in lengths])
    return scipy.sparse.csr_array((integers(len(indices), dtype), indices, indptr), shape=(len(lengths), columns))


def assert_same(ours, theirs):
    found, expected = ours.to_scipy(), scipy.sparse.csr_array(theirs, copy=True)
    expected.sum_duplicates()
    assert (found.shape, found.dtype, ours.nnz) == (expected.shape, expected.dtype, expected.nnz)
    for part in ("data", "indices", "indptr"):
        assert np.array_equal(getattr(found, part), getattr(expected, part))


def assert_product(matrix, x):
    found, expected = (csr_array(matrix) @ accel.asarray(x)).to_numpy(), matrix @ x
    assert found.dtype == expected.dtype and np.array_equal(found, expected)


LENGTHS = {
    "short": np.arange(700) % 8,
    "uneven": [0, 0, 5000, 1, 0, 30, 1800, 27, 28, 29, *[0] * 4000, *np.arange(300) % 40, 4000, 0],
}


@pytest.mark.parametrize("columns", [(), pytest.param((3,), marks=SLOW)], ids=str)
@pytest.mark.parametrize("name", LENGTHS)
def test_products(shaped, name, columns):
    assert_product(with_rows(LENGTHS[name], 5000), integers((5000, *columns), seed=1))


def test_rows_that_end_at_and_beside_the_ends_of_tiles(shaped):
    for length in (446, 447, 448, 1790, 1791, 1792, 3583):
        assert_product(with_rows([length] * 3, 5000), integers(5000, seed=1))


@SLOW
@pytest.mark.parametrize("name", LENGTHS)
@pytest.mark.parametrize(("held", "given"), [("c8", "f4"), ("f4", "c8"), ("i4", "i4")])
def test_other_dtypes(shaped, name, held, given):
    assert_product(with_rows(LENGTHS[name], 5000, held), integers(5000, given, seed=1))


@pytest.mark.parametrize("name", LENGTHS)
def test_a_nan_reaches_only_the_rows_that_use_it(shaped, name):
    matrix, x = with_rows(LENGTHS[name], 5000), integers(5000, seed=1)
    x[matrix.indices[[0, 9, -1]]] = np.nan
    np.testing.assert_array_equal((csr_array(matrix) @ accel.asarray(x)).to_numpy(), matrix @ x)


def test_views_and_products_from_the_left(interpreted):
    matrix, x = with_rows([20, 0, 3], 30), integers((60, 3), float)
    ours, on_device = csr_array(matrix), accel.asarray(x)
    assert np.array_equal(ours @ on_device[::-2, 1], matrix @ x[::-2, 1])
    assert np.array_equal(on_device @ ours, x @ matrix) and np.array_equal(on_device[0] @ ours, x[0] @ matrix)
    assert (ours @ on_device[:30, :0]).shape == (3, 0)


@pytest.mark.parametrize("dtype", ["f4", *(pytest.param(each, marks=SLOW) for each in ("c8", "i1"))])
def test_duplicate_triplets_are_summed(backend, dtype):
    rows, columns = np.random.default_rng(0).integers((30, 17), size=(2000, 2)).T
    rows[:500] = columns[:500] = 5
    triplets = integers(2000, dtype), (rows, columns)
    ours = csr_array((accel.asarray(triplets[0]), tuple(map(accel.asarray, triplets[1]))), shape=(33, 17))
    assert_same(ours, theirs := scipy.sparse.csr_array(triplets, shape=(33, 17)))
    assert_same(ours.T, theirs.T)
    assert np.array_equal(ours.diagonal(), theirs.diagonal())


DENSE = integers((5, 7), float)
FORMS = {
    "dense": DENSE,
    "lists": DENSE.tolist(),
    "a shape": (3, 4),
    "no rows": (0, 4),
    "no columns": (4, 0),
    "triplets": ([1.0, 2.0, 0.0], ([3, 0, 1], [1, 2, 1])),
    "a very wide one": ([1.0, 2.0], ([3, 0], [2**30, 2])),
    "rows": ([1.0, 2.0, 3.0], [0, 2, 1], [0, 2, 2, 3]),
    "rows out of order": ([1.0, 2.0, 3.0, 4.0], [2, 0, 2, 1], [0, 3, 3, 4]),
    "rows with a repeat": ([1.0, 2.0], [1, 1], [0, 0, 2]),
    **{kind: scipy.sparse.coo_array(DENSE).asformat(kind) for kind in ("coo", "csc", "csr", "lil", "dia", "bsr")},
    "a matrix": scipy.sparse.csr_matrix(DENSE),
}


@pytest.mark.parametrize("name", FORMS)
def test_scipys_constructors(interpreted, name):
    ours, theirs = csr_array(FORMS[name]), scipy.sparse.csr_array(FORMS[name])
    assert_same(ours, theirs)
    assert_same(csr_array(ours, dtype=accel.float32), theirs.astype(np.float32))
    assert_same(pickle.loads(pickle.dumps(ours)), theirs)
    for k in (-9, -2, 0, 1, 6):
        assert np.array_equal(ours.diagonal(k), theirs.diagonal(k))
    if theirs.shape[1] < 100:
        assert_same(ours.T, theirs.T)
        assert_product(theirs, integers(theirs.shape[1], float))


def test_new_values_reach_recorded_products(backend):
    matrix, x = with_rows(LENGTHS["uneven"], 5000), integers(5000, seed=1)
    ours, on_device, results = csr_array(matrix), accel.asarray(x), []
    assert ours.T.shape == matrix.T.shape
    recording = accel.record(lambda: results.append(ours.T @ (ours @ on_device)))
    ours.data[...] = matrix.data = integers(matrix.nnz, seed=2)
    recording.replay()
    assert np.array_equal(results[0], matrix.T @ (matrix @ x))


def test_it_shares_values_unless_asked_and_never_indices(interpreted):
    parts = accel.asarray([1.0]), accel.asarray([1], xp.int32), accel.asarray([0, 1], xp.int32)
    shared, copied = csr_array(parts), csr_array(parts, copy=True)
    parts[0][0], parts[1][0] = 5, 99
    assert (shared.to_scipy().toarray().tolist(), copied.to_scipy().toarray().tolist()) == ([[0, 5]], [[0, 1]])


def test_the_values_change_in_place_and_nothing_is_replaced(interpreted):
    ours = csr_array(DENSE)
    ours.data *= 2
    for name, value in ("data", ours.data + 1), ("shape", (7, 5)):
        with pytest.raises(AttributeError, match=r"a\.data\[\.\.\.\] = "):
            setattr(ours, name, value)
    assert_same(ours, 2 * DENSE)


def test_a_kernel_walks_the_rows(backend):
    @accel.kernel
    def weigh(a, out):
        i = accel.global_id(0)
        for column, value in a.row(i):
            out[i] += value * (a.shape[1] - column)

    matrix, out = with_rows([3, 0, 20], 30), xp.zeros(3, dtype=xp.float32)
    weigh.over(3)(csr_array(matrix), out)
    assert np.array_equal(out, matrix @ (30 - np.arange(30)))


@pytest.mark.parametrize(
    ("source", "shape", "cause"),
    [
        (([1.0], ([-1], [0])), None, "in row -1"),
        (([1.0], ([0], [2**32])), (2, 2), "column 4294967296, but there are 2"),
        (([1.0], ([0], [2**32])), None, "too large"),
        (([1.0], ([0.5], [0])), None, "must be integers"),
        (([1.0, 2.0], ([0], [0, 1])), None, "2 values"),
        (([], ([], [])), None, "needs shape"),
        (([1.0], [5], [0, 1]), (1, 5), "column 5"),
        (([1.0], [0], [0, 2, 1]), None, "never fall"),
        (([1.0], [0], [1, 1]), None, "from 0"),
        (([1.0], [0], [0, 1]), (2, 2), "3 elements"),
        (([1.0], [0]), None, "a tuple must be"),
        ((2, -1), None, "negative"),
        ((2.5, 1), None, "two integers"),
        ([1.0, 2.0], None, "two axes"),
        (DENSE > 0, None, "cannot hold bool"),
        (DENSE, (7, 5), "shape= is"),
    ],
)
def test_bad_input_is_refused(interpreted, source, shape, cause):
    with pytest.raises(accel.InputError, match=cause):
        csr_array(source, shape)


def test_bad_factors_are_refused(interpreted):
    with pytest.raises(accel.InputError, match=r"\(5, 7\) cannot multiply an array of the shape \(5,\)"):
        csr_array(DENSE) @ xp.ones(5)
    with pytest.raises(TypeError, match=r"accel\.asarray"):
        csr_array(DENSE) @ np.ones(7)
    with pytest.raises(accel.InputError, match=r"\(2, 7\) cannot multiply a matrix of the shape \(5, 7\)"):
        xp.ones((2, 7)) @ csr_array(DENSE)
    with pytest.raises(TypeError, match="two sparse matrices"):
        csr_array(DENSE) @ csr_array(DENSE.T)


def test_it_can_be_an_argument_of_the_testing_helpers(monkeypatch):
    """They copy a record field by field, without its constructor."""
    dense, other = np.float32([[4, 1, 0], [2, 3, 1]]), accel.get_backend(type(accel.get_backend("numpy").backend)())
    monkeypatch.setattr(testing._compare, "narrowed", [other])
    a, x, seen = csr_array(dense, backend="numpy"), accel.asarray([1, 2, 3], xp.float32, "numpy"), []
    testing.assert_same(lambda a, x: seen.append((a.T @ (a @ x)).to_numpy().tolist()), a, x)
    assert seen == [(dense.T @ dense @ [1, 2, 3]).tolist()] * 2
    testing.check_gradients(lambda a, x: a.T @ (a @ x), a, x)
