import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel import xp

DATA = np.arange(60, dtype=np.int32).reshape(3, 4, 5)
KEYS = [
    1,
    -1,
    (0, 2),
    (1, 2, 3, ...),
    np.s_[1:],
    np.s_[:, ::2],
    np.s_[::-1, 1, ::-2],
    np.s_[..., None, 1],
    np.s_[2:1],
    (),
]


@accel.kernel
def double(x: accel.Array) -> None:
    x[accel.global_id()] *= 2


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_views_read_and_write_as_in_numpy(backend, key):
    array, expected = accel.asarray(DATA), DATA.copy()
    view = array[key]
    assert_array_equal(view.to_numpy(), expected[key], strict=True)
    view[...] = -expected[key]
    expected[key] *= -1
    assert_array_equal(array.to_numpy(), expected)


def test_assignment_broadcasts_casts_and_allows_overlap(backend):
    array, expected = accel.asarray(DATA[0]), DATA[0].copy()
    for target in (array, expected):
        target[1:] = target[:-1]
        target[:, 0] = 7
        target[::2] = [1.9, 2, 3, 4, 5]
        target[3] = target[3, ::-1]
    assert_array_equal(array.to_numpy(), expected)
    with pytest.raises(ValueError, match="broadcast"):
        array[0] = [1, 2]


def test_transposes_reshapes_and_dtype_views_share_storage(backend):
    array, expected = accel.asarray(DATA[0]), DATA[0].copy()
    double.over((2, 4))(array.T[:2])
    xp.reshape(array, (2, -1))[1, 3:] = -1
    array.view(accel.uint8)[0, 1] = 1
    array[2].view(accel.float32)[1] = 1.0
    expected.T[:2] *= 2
    expected.reshape(2, -1)[1, 3:] = -1
    expected.view(np.uint8)[0, 1] = 1
    expected[2].view(np.float32)[1] = 1.0
    assert_array_equal(array.to_numpy(), expected)
    assert_array_equal(xp.reshape(array.T, (20,)).to_numpy(), expected.T.ravel())
    assert_array_equal(xp.permute_dims(accel.asarray(DATA), (1, 0, 2))[1, 1].to_numpy(), DATA[1, 1])
    with pytest.raises(ValueError, match="contiguous"):
        array.T.view(accel.uint8)
    with pytest.raises(ValueError, match="whole"):
        array.view(accel.int64)


def test_one_launch_can_write_one_buffer_as_two_dtypes(backend):
    @accel.kernel
    def both(words: accel.Array, octets: accel.Array) -> None:
        i = accel.global_id(0)
        words[i] += 1000
        octets[i] += 1

    storage, expected = accel.asarray(np.arange(11, dtype=np.uint8)), np.arange(11, dtype=np.uint8)
    both.over(2)(storage[:8].view(accel.uint32), storage[9:])
    expected[:8].view(np.uint32)[:] += 1000
    expected[9:] += 1
    assert_array_equal(storage.to_numpy(), expected)


def test_default_dtypes_and_nothing_is_narrowed(backend):
    assert accel.asarray([1, 2]).dtype == accel.int64
    assert accel.asarray([True]).dtype == accel.bool
    assert accel.asarray(1.5).dtype == xp.zeros(1).dtype == xp.arange(0.0, 2).dtype == accel.float64
    assert accel.asarray([2**40 + 5]).to_numpy().tolist() == [2**40 + 5]
    assert accel.asarray(np.array([1, 2], ">i2")).to_numpy().tolist() == [1, 2]
    with pytest.raises(OverflowError):
        accel.asarray([-1, 2**63])
    with pytest.raises(TypeError, match="no dtype"):
        accel.asarray(["text"])


def test_creation_functions(backend):
    assert_array_equal(xp.arange(2, 11, 3).to_numpy(), np.array([2, 5, 8]), strict=True)
    assert_array_equal(xp.full((2, 1), 7, dtype=xp.int32).to_numpy(), np.full((2, 1), 7, np.int32), strict=True)
    assert_array_equal(xp.ones_like(accel.asarray(DATA)).to_numpy(), np.ones_like(DATA), strict=True)
    assert xp.zeros((0, 3)).to_numpy().shape == (0, 3)
    assert_array_equal(xp.astype(accel.asarray([1.9, -1.9]), xp.int32).to_numpy(), np.int32([1, -1]), strict=True)


def test_copies_are_independent(backend):
    data = np.ones(4, np.int32)
    array = accel.asarray(data)
    copy, snapshot = accel.asarray(array, copy=True), array.to_numpy()
    assert accel.asarray(array) is array
    double.over(4)(array)
    assert [data[0], snapshot[0], int(copy[0]), int(array[0])] == [1, 1, 1, 2]


def test_host_data_is_shared_only_on_request():
    data = np.arange(12, dtype=np.int32).reshape(3, 4)
    double.over((3, 2))(accel.asarray(data[::-1, ::2], backend="numpy", copy=False))
    assert data.tolist() == [[0, 1, 4, 3], [8, 5, 12, 7], [16, 9, 20, 11]]
    with pytest.raises(ValueError, match="copy=False"):
        accel.asarray([1], backend="numpy", copy=False)


def test_native_arrays_go_out_and_come_back(backend):
    array = accel.asarray(DATA[0, 0])
    native = array.native
    again = accel.asarray(native, copy=False)
    double.over(5)(again)
    host = native.get() if hasattr(native, "get") else np.asarray(native)
    assert again.to_numpy().tolist() == [0, 2, 4, 6, 8]
    if backend.name.startswith("jax"):
        # The user's array was neither changed nor donated.
        double.over(5)(array)
        assert host.tolist() == np.asarray(native).tolist() == [0, 1, 2, 3, 4]
    else:
        assert host.tolist() == array.to_numpy().tolist() == [0, 2, 4, 6, 8]


def test_dlpack(backend):
    view = accel.asarray(DATA)[1, ::2]
    if view.__dlpack_device__()[0] == 2:
        found = pytest.importorskip("cupy").from_dlpack(view).get()
    else:
        found = np.from_dlpack(view, device="cpu")
    assert_array_equal(found, DATA[1, ::2], strict=True)


def test_arrays_move_and_pickle(backend):
    array = accel.asarray(DATA)
    assert array.backend is array.device is backend
    assert array.to_device(backend) is array
    moved = array.to_device("numpy")
    assert moved.backend.name == "numpy"
    assert_array_equal(moved.to_device(backend).to_numpy(), DATA)
    restored = pickle.loads(pickle.dumps(array[1]))
    assert restored.backend is backend
    assert_array_equal(np.asarray(restored), DATA[1], strict=True)


def test_conveniences():
    array = accel.asarray([[1, 2], [3, 4]], backend="numpy")
    assert (len(array), array.ndim, array.size, [int(row[1]) for row in array]) == (2, 2, 4, [2, 4])
    assert repr(array[0]) == "Array([1, 2], dtype=int64, backend='numpy')"
    for key in (2, (0, 0, 0), 0.5, [2], [0.5], "a"):
        with pytest.raises(IndexError):
            array[key]
    assert 1 in array[0] and 3 not in array[0]
    with pytest.raises(ValueError, match="one element"):
        bool(array)


def test_jax_settings_are_left_alone(backend):
    if not backend.name.startswith("jax"):
        pytest.skip("only about JAX")
    import jax

    double.over(1)(accel.asarray([2**40]))
    assert not jax.config.jax_enable_x64
    assert jax.numpy.arange(2).dtype == np.int32
