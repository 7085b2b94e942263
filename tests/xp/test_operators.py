"""Operators, promotion, errors and `repr`, which are the same code on every backend."""

import operator
import re

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel import xp
from tests.xp.bare import Bare, all_arrays_large
from tests.xp.comparing import names

OPERATORS = names("add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift matmul lt le gt ge eq ne")


@pytest.fixture
def host():
    with accel.use("numpy") as backend:
        yield backend


@pytest.mark.parametrize("name", OPERATORS)
def test_each_operator_forwards_reflected_and_in_place(host, name):
    dtype = np.float32 if name == "truediv" else np.int16
    a, b = np.array([[7, 2], [3, 5]], dtype), np.array([[1, 2], [4, 3]], dtype)
    forward, in_place = getattr(operator, name), getattr(operator, f"i{name.strip('_')}", None)
    for operands in [(a, b), *([(a, 3), (3, b), (dtype(3), b)] if name != "matmul" else [])]:
        found = forward(*(accel.asarray(x) if isinstance(x, np.ndarray) else x for x in operands))
        assert_array_equal(found.to_numpy(), forward(*operands), strict=True)
    if in_place:
        x = accel.asarray(a)
        assert in_place(x, accel.asarray(b)) is x
        assert_array_equal(x.to_numpy(), forward(a, b), strict=True)


def test_unary_operators_and_conversions(host):
    x = xp.asarray([-3, 4])
    assert [each.to_numpy().tolist() for each in (-x, +x, abs(x), ~x)] == [[3, -4], [-3, 4], [3, 4], [2, -5]]
    assert (complex(xp.asarray(1 + 2j)), f"{x[0] / 2:.2f}", "abcde"[x[1]]) == (1 + 2j, "-1.50", "e")
    with pytest.raises(TypeError):
        float(xp.asarray(1j))
    assert (x == None) is False  # noqa: E711


def check_updates():
    x, expected = xp.arange(12.0, dtype=xp.float32), np.arange(12, dtype=np.float32)
    for array in (x, expected):
        array += array
        array[1:] += array[:-1]
        array[::3] += 0.5
        array += array[2]
        array[::-1] += array
    assert_array_equal(x.to_numpy(), expected)


def test_an_update_writes_through_views_and_may_read_its_own_target(backend):
    check_updates()


def test_updates_of_large_arrays(kernels):
    with all_arrays_large():
        check_updates()


def test_a_result_never_shares_memory_with_an_operand(backend):
    x = xp.asarray([1, 2], dtype=xp.int32)
    for result in (
        +x,
        xp.floor(x),
        xp.clip(x),
        xp.sum(x, axis=(), dtype=xp.int32),
        xp.roll(x, 0),
        xp.tile(x, (1,)),
        xp.astype(x, x.dtype),
    ):
        result[0] = 9
    assert x.to_numpy().tolist() == [1, 2]


def test_promotion_across_kinds_follows_the_kernel_language(host):
    counts, floats, flags = xp.arange(3, dtype=xp.int32), xp.ones(3, dtype=xp.float32), xp.ones(3, dtype=xp.bool)
    results = (
        counts * floats,
        floats * flags,
        floats * np.float64(2),
        floats * 1j,
        counts / 2,
        xp.sqrt(counts),
        flags + 1,
    )
    assert [str(x.dtype) for x in results] == ["float32"] * 3 + ["complex64", "float64", "float64", "int64"]
    assert (float(xp.mean(counts)), int(xp.sum(flags))) == (1.0, 3)
    assert float((floats * 1e300)[0]) == xp.inf
    assert xp.clip(xp.astype(counts, xp.uint8), xp.asarray(-5), 1000).to_numpy().tolist() == [0, 1, 2]


def test_isin(host):
    x = xp.asarray([[1.0, xp.nan], [-0.0, 4.0]])
    assert xp.isin(x, xp.asarray([xp.nan, 0.0, 1.0]), invert=True).to_numpy().tolist() == [[False, True], [False, True]]
    assert (bool(xp.isin(4, x)), int(xp.searchsorted(x[1], 2.5))) == (True, 1)


def test_a_device_without_float64_is_never_given_it(host):
    with accel.use(Bare(host, without=["float64"])):
        x = xp.linspace(0, 1, 5)
        assert [str(each.dtype) for each in (xp.arange(3) / 2, xp.std(x), xp.asarray([1j]))] == ["float32"] * 2 + [
            "complex64"
        ]
        assert x.to_numpy().tolist() == [0, 0.25, 0.5, 0.75, 1]
        assert list(xp.__array_namespace_info__().dtypes(kind=("real floating", "complex floating"))) == [
            "float32",
            "complex64",
        ]
        with pytest.raises(TypeError, match="pass dtype=complex64"):
            xp.zeros(1, dtype=xp.complex128)


def test_inspection(host):
    info, theirs = xp.__array_namespace_info__(), strict.__array_namespace_info__()
    assert info.capabilities().keys() == theirs.capabilities().keys()
    assert info.dtypes().keys() == theirs.dtypes().keys()
    assert info.default_dtypes() == {name: dtype._np_dtype for name, dtype in theirs.default_dtypes().items()}
    assert info.default_device() is info.devices()[0] is host
    assert xp.ones(1).__array_namespace__(api_version="2024.12") is xp


def test_arrays_have_the_standards_attributes():
    ours = set(dir(xp.ones(1, device="numpy")))
    assert {name for name in vars(type(strict.ones(1))) if name[0] != "_" or name[1] == "_"} - ours <= {
        "__buffer__",
        "__release_buffer__",
        "__dict__",
        "__firstlineno__",
        "__static_attributes__",
    }


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda x: x.get(), AttributeError, "write x.to_numpy()"),
        (lambda x: x + np.ones(3), TypeError, "not numpy.ndarray. Make one with xp.asarray"),
        (lambda x: xp.sum([1, 2]), TypeError, "xp.sum takes an accel array here, not list"),
        (lambda x: xp.add(1, 2), TypeError, "takes an accel array"),
        (lambda x: x + x.to_device(Bare(x.backend)), accel.LaunchError, "to_device"),
        (lambda x: x + x.T, ValueError, "(2, 3) and (3, 2) cannot be broadcast"),
        (lambda x: x + 300, OverflowError, "int8"),
        (lambda x: x + xp.astype(x, xp.uint64), TypeError, "no dtype holds both int8 and uint64"),
        (lambda x: (x > 0) + (x > 0), TypeError, "not bool"),
        (lambda x: (x / 2) << 1, TypeError, "takes integer arrays, not float64"),
        (lambda x: x * 1j < 1, TypeError, "not complex128"),
        (lambda x: xp.astype(x * 1j, xp.float64), TypeError, "imaginary part"),
        (lambda x: xp.where(x, x, x), TypeError, "condition takes bool"),
        (lambda x: operator.iadd(x, 0.5), TypeError, "cannot update int8 in place"),
        (lambda x: operator.iadd(x[0], x), ValueError, "in place"),
        (lambda x: operator.iadd(xp.broadcast_to(x[0], (2, 3)), 1), ValueError, "broadcast view"),
        (lambda x: xp.sum(x, axis=2), IndexError, "axis 2"),
        (lambda x: xp.sum(x, axis=(0, -2)), ValueError, "repeated"),
        (lambda x: xp.max(x[:0]), ValueError, "empty axis"),
        (lambda x: xp.cumulative_sum(x), ValueError, "needs axis="),
        (lambda x: x @ x, ValueError, "cannot be multiplied"),
        (lambda x: xp.vecdot(x, x[:, :1]), ValueError, "differ along"),
        (lambda x: xp.concat([x, x.T]), ValueError, "cannot be joined"),
        (lambda x: xp.squeeze(x, 0), ValueError, "length 1"),
        (lambda x: xp.reshape(x.T, (6,), copy=False), ValueError, "copy=False"),
        (lambda x: xp.repeat(x, xp.asarray([1, -1]), axis=0), ValueError, "negative"),
        (lambda x: xp.nonzero(x[0, 0]), ValueError, "at least one axis"),
        (lambda x: xp.arange(300, dtype=xp.int8), OverflowError, "does not fit"),
        (lambda x: xp.zeros(1 << 55), accel.OutOfMemoryError, "No room"),
        (lambda x: xp.broadcast_to(x[0, 0], (1 << 55,)) + 1, accel.OutOfMemoryError, "No room"),
        (lambda x: x.__array_namespace__(api_version="2020.01"), ValueError, "versions"),
    ],
)
def test_errors_say_what_is_wrong(host, action, error, message):
    with pytest.raises(error, match=re.escape(message)):
        action(xp.ones((2, 3), dtype=xp.int8))


def test_a_kernel_takes_a_complex_array_as_pairs(backend):
    @accel.kernel
    def swap(pairs: accel.Array) -> None:
        i = 2 * accel.global_id(0)
        pairs[i], pairs[i + 1] = pairs[i + 1], pairs[i]

    z = xp.asarray([1 + 2j, complex(xp.inf, 4)], dtype=xp.complex64)
    swap.over(2)(z.view(accel.float32))
    assert z.to_numpy().tolist() == [2 + 1j, complex(4, xp.inf)]


def test_repr_shows_the_corners_of_a_large_array(host):
    data = np.arange(6000).reshape(3, 20, 100)
    text = np.array2string(data, separator=", ", prefix="Array(")
    assert repr(accel.asarray(data)) == f"Array({text}, shape=(3, 20, 100), dtype=int64, backend='numpy')"
    assert repr(xp.ones((0, 2))) == "Array([], shape=(0, 2), dtype=float64, backend='numpy')"


def test_a_recording_takes_views_assignment_and_arithmetic_but_no_wait(backend):
    x, y = xp.zeros((2, 2), dtype=xp.int32), xp.asarray([[1, 2], [3, 4]], dtype=xp.int32)
    mask = xp.asarray([True, False])

    def work():
        x[...] = xp.flip(y).T
        x[:, 0] = 7
        assert "..." in repr(x)
        y[...] = x @ x + xp.sum(x, dtype=xp.int32) + xp.astype(xp.arange(2), xp.int8)
        with pytest.raises(accel.LaunchError, match="cannot be recorded"):
            x[mask]

    recording = accel.record(work)
    assert x.to_numpy().tolist() == [[0, 0], [0, 0]]
    recording.replay()
    assert x.to_numpy().tolist() == [[7, 2], [7, 1]]
    assert y.to_numpy().tolist() == [[80, 34], [73, 33]]


def test_a_profile_names_the_function(backend):
    x = xp.ones(3, dtype=xp.float32)
    with accel.profile() as profile:
        x + x
    assert profile.kernels["xp.add"].calls == 1
