"""Pickles of arrays and of bit matrices."""

import io
import pickle
from pathlib import Path

import pytest

import accel
from accel.algorithms.reachability import BitMatrix

# What a pickle names can never be moved. The first is private, and stays where it is for that reason.
STABLE = {"accel._creation.unpickle", "accel.algorithms.reachability.BitMatrix"}


def stored(name):
    return pickle.loads(Path("arrays", name).read_bytes())


def test_arrays_open_whole():
    arrays = stored("arrays.pickle")
    assert all(isinstance(array, accel.Array) and array.backend.name == "numpy" for array in arrays.values())
    assert {name: (array.dtype, array.to_numpy().tolist()) for name, array in arrays.items()} == {
        "ints": (accel.int16, [[0, 3], [1, 4], [2, 5]]),
        "float": (accel.float32, 0.5),
        "bools": (bool, [True, False]),
    }


def test_a_bit_matrix_opens_whole():
    matrix = stored("matrix.pickle")
    assert isinstance(matrix, BitMatrix) and matrix.to_dense().tolist() == [[1, 0, 1], [0, 0, 1]]


@pytest.mark.parametrize("name", ["arrays.pickle", "matrix.pickle"])
def test_new_pickles_name_only_stable_paths(name):
    named = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    data = pickle.dumps(stored(name))
    Noting(io.BytesIO(data)).load()
    assert set() < {path for path in named if path.startswith("accel")} <= STABLE
    assert b"_words" not in data.replace(b"from_words", b"")
