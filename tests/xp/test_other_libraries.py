"""SciPy and scikit-learn compute on accel's arrays, DLPack works both ways, and an outside backend gets all of xp."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel import primitives, xp
from accel.xp import _dlpack
from tests.xp.calls import CALLS
from tests.xp.test_against_strict import check

HERE = Path(__file__).parent


def test_scipy_and_scikit_learn(backend):
    # SciPy reads its switch when it is imported, which in this process may have happened already.
    settings = {"SCIPY_ARRAY_API": "1", "ACCEL_BACKEND": backend.name}
    command = [sys.executable, "-m", "tests.xp.scientific"]
    result = subprocess.run(command, cwd=HERE.parents[1], env=os.environ | settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.split() == [
        "zscore",
        "skew",
        "logsumexp",
        "softmax",
        "trapezoid",
        "scale",
        "euclidean_distances",
        *("pca", "ridge", "lda", "mixture", "rotation"),
    ]


XARRAY = """
x.mean("y"); x.std("y"); x.var("y", ddof=1); x.std(skipna=False); x.sum("y"); x.max("y"); x.median("y"); x.cumsum("x")
x.cumprod("x", skipna=False); x.astype(float).quantile([0.2, 0.8], "x"); x.groupby("g").std(); np.sin(x) + x.T
x.where(x > 9); x.sum("x", min_count=1); x.weighted(x).mean("x")
"""


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_xarray_computes_on_the_device(quick_backend, dtype):
    xarray = pytest.importorskip("xarray")
    data = np.arange(12, dtype=dtype).reshape(3, 4) ** 2
    arrays = [xarray.DataArray(x, {"g": ("y", [0, 1, 1, 0])}, ("x", "y")) for x in (accel.asarray(data), data)]
    for line in XARRAY.strip().replace("\n", "; ").split("; "):
        found, expected = (eval(line, {"x": x, "np": np}).data for x in arrays)
        assert type(found) is accel.Array, line
        np.testing.assert_allclose(found.to_numpy(), expected, rtol=1e-6, strict=True, err_msg=line)


def test_a_ufunc_with_a_series_gives_a_series(quick_backend):
    pandas = pytest.importorskip("pandas")
    data, series = np.array([1.0, 2.0]), pandas.Series([3.0, 5.0], ["p", "q"])
    pandas.testing.assert_series_equal(np.subtract(accel.asarray(data), series), data - series)


@pytest.fixture
def outside(monkeypatch):
    monkeypatch.syspath_prepend(HERE / "outside")
    with accel.use("plain") as backend:
        yield backend


@pytest.mark.parametrize("name", sorted(CALLS))
def test_an_outside_backend_gets_each_function(outside, name):
    check(name, 2, narrow=True)


def test_an_outside_backend_gets_the_primitives(outside):
    assert type(outside.backend).__module__ == "plain_c"
    keys = accel.asarray([3, 1, 2, 1])
    assert primitives.exclusive_scan(keys).to_numpy().tolist() == [0, 3, 4, 6]
    assert [x.to_numpy().tolist() for x in primitives.sort_by_key(keys)] == [[1, 1, 2, 3], [1, 3, 2, 0]]
    kept, count = primitives.compact(keys, keys > 1)
    assert kept[: int(count)].to_numpy().tolist() == [3, 2]
    assert primitives.histogram(keys, 4).to_numpy().tolist() == [0, 2, 1, 1]
    assert primitives.reduce_segments(keys, accel.asarray([0, 1, 4])).to_numpy().tolist() == [3, 4]
    here, there = (primitives.random_uniform(9, seed=1, backend=b).to_numpy() for b in (outside, "numpy"))
    assert_array_equal(here, there)
    assert np.from_dlpack(keys, device="cpu").tolist() == [3, 1, 2, 1]


def test_from_dlpack_shares_where_it_can(backend):
    data = np.arange(6, dtype=np.complex64).reshape(2, 3).T
    x, copy, shared = xp.from_dlpack(data), xp.from_dlpack(data, copy=True), xp.from_dlpack(data, copy=False)
    assert x.backend is copy.backend is backend
    assert_array_equal(x.to_numpy(), data, strict=True)
    data[0, 0] = 9
    assert [complex(each[0, 0]) for each in (x, copy, shared)] == [9 * (shared.backend is backend), 0, 9]
    assert xp.from_dlpack(x, copy=False) is x
    if shared.backend is not backend:
        with pytest.raises(BufferError, match="copy=False"):
            xp.from_dlpack(data, device=backend, copy=False)


def test_a_backends_own_arrays_go_out_and_come_back(backend):
    x = xp.arange(4, dtype=xp.int32)
    if not hasattr(x.native, "__dlpack__"):
        pytest.skip("this library has no DLPack")
    assert xp.from_dlpack(x.native).to_numpy().tolist() == [0, 1, 2, 3]
    assert np.from_dlpack(x[1:], device="cpu").tolist() == [1, 2, 3]


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_an_opencl_capsule_holds_the_buffer_and_the_offset(backend, version):
    x = xp.empty((4, 6), dtype=xp.int32)[1:, ::2]
    if x.__dlpack_device__()[0] != 4:
        pytest.skip("only about OpenCL")
    capsule = x.__dlpack__(max_version=version)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    tensor = _dlpack._Tensor.from_address(
        pointer_of(capsule, b"dltensor_versioned") + 32 if version else pointer_of(capsule, b"dltensor")
    )
    assert (tensor.data, tensor.device_type, tensor.byte_offset) == (x.native.base_data.int_ptr, 4, 24)
    assert [list((ctypes.c_int64 * tensor.ndim).from_address(p)) for p in (tensor.shape, tensor.strides)] == [
        [3, 3],
        [6, 2],
    ]
    with pytest.raises(BufferError, match="copy"):
        x.__dlpack__(dl_device=(1, 0), copy=False)
