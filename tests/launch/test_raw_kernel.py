"""Existing C source, launched among accel's own work."""

import numpy as np
import pytest

import accel
from accel import Array, xp

PARAMETERS = "int a, const int* x, int* y, int n"
# Each adds a mark of its own, so that a test can tell which one ran.
SOURCES = {
    "cuda": """
        extern "C" __global__ void axpy(int a, const int* x, int* y, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) y[i] += a * x[i] + 1000;
        }""",
    "opencl": """
        __kernel void axpy(int a, __global const int* x, __global int* y, int n) {
            int i = get_global_id(0);
            if (i < n) y[i] += a * x[i] + 2000;
        }""",
}
MARKS = {"cuda": 1000, "opencl": 2000, None: 3000}


@accel.kernel
def fallback(a: int, x: Array, y: Array, n: int) -> None:
    i = accel.global_id(0)
    if i < n:
        y[i] += a * x[i] + 3000


@accel.kernel
def negate(x: Array) -> None:
    i = accel.global_id(0)
    x[i] = -x[i]


axpy = accel.raw_kernel("axpy", PARAMETERS, **SOURCES, fallback=fallback)


@pytest.fixture
def language(backend):
    """The language of the raw source that this backend takes, if any."""
    return backend.dialect.language if backend.dialect and backend.dialect.language in SOURCES else None


@pytest.fixture
def c_language(language):
    if not language:
        pytest.skip("this backend runs no raw source")
    return language


def operands(n=100):
    return xp.arange(n, dtype=xp.int32), xp.zeros(n, dtype=xp.int32)


def other_source(language):
    return {name: source for name, source in SOURCES.items() if name != language}


@pytest.mark.parametrize("group", [None, 32])
def test_each_backend_runs_its_own_source_or_the_fallback(language, group):
    x, y = operands()
    axpy.over(100, group=group)(3, x, y, 100)
    np.testing.assert_array_equal(y.to_numpy(), 3 * np.arange(100) + MARKS[language])


def test_the_fallback_stands_in_for_a_missing_language(language):
    x, y = operands()
    accel.raw_kernel("axpy", PARAMETERS, **other_source(language), fallback=fallback).over(100)(3, x, y, 100)
    np.testing.assert_array_equal(y.to_numpy(), 3 * np.arange(100) + MARKS[None])


def test_an_empty_grid_does_nothing(backend):
    x, y = operands()
    axpy.over(0, group=32)(3, x, y, 100)
    assert not y.to_numpy().any()


def test_it_runs_in_order_with_accel_kernels(language):
    n = 1 << 16
    x, y = operands(n)
    expected = np.zeros(n, np.int32)
    for a in range(10):
        axpy.over(n)(a, x, y, n)
        negate.over(n)(y)
        expected = -(expected + a * np.arange(n) + MARKS[language])
    np.testing.assert_array_equal(y.to_numpy(), expected)


@pytest.mark.parametrize("group", [None, (2, 8)])
def test_the_last_axis_is_x(c_language, group):
    place = accel.raw_kernel(
        "place",
        "int* out",
        cuda="""
            __global__ void place(int* out) {
                int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
                out[y * gridDim.x * blockDim.x + x] = 100 * y + x;
            }""",
        opencl="""
            __kernel void place(__global int* out) {
                int x = get_global_id(0), y = get_global_id(1);
                out[y * get_global_size(0) + x] = 100 * y + x;
            }""",
    )
    out = xp.zeros((6, 40), dtype=xp.int32)
    place.over(out.shape, group=group)(out)
    np.testing.assert_array_equal(out.to_numpy(), 100 * np.arange(6)[:, None] + np.arange(40))


def test_views_with_an_offset(language):
    # Rows of 4096 bytes start where any OpenCL device can start a buffer.
    expected = np.arange(4 * 1024, dtype=np.int32).reshape(4, 1024)
    rows = accel.asarray(expected)
    axpy.over(1024)(2, rows[1], rows[2], 1024)
    expected[2] += 2 * expected[1] + MARKS[language]
    np.testing.assert_array_equal(rows.to_numpy(), expected)


def test_a_view_one_element_in_is_refused_only_by_opencl(language):
    x, y = operands()
    if language == "opencl":
        with pytest.raises(accel.LaunchError, match="must start on a multiple of"):
            axpy.over(99)(1, x[1:], y[1:], 99)
    else:
        axpy.over(99)(1, x[1:], y[1:], 99)
        np.testing.assert_array_equal(y.to_numpy(), [0, *(np.arange(1, 100) + MARKS[language])])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda x, y: (3, x, y), r"takes 4 arguments \(a, x, y, n\), not 3"),
        (lambda x, y: (3, x, y, 50, 0), "takes 4 arguments"),
        (lambda x, y: (3, x.view(accel.float32), y, 50), "'x' of 'axpy' must hold int32, not float32"),
        (lambda x, y: (0.5, x, y, 50), "'a' of 'axpy' must be .*, not float"),
        (lambda x, y: (2**31, x, y, 50), "does not fit int32"),
        (lambda x, y: (x, x, y, 50), "'a' of 'axpy' must be .*, not Array"),
        (lambda x, y: (3, x.to_numpy().tolist(), y, 50), "'x' of 'axpy'"),
        (lambda x, y: (3, x[::2], y, 50), "strided"),
        (lambda x, y: (3, y, y, 50), "overlap"),
    ],
    ids=["few", "many", "dtype", "float", "range", "array", "list", "strided", "overlap"],
)
def test_wrong_arguments_are_refused(backend, arguments, message):
    x, y = operands()
    with pytest.raises(accel.LaunchError, match=message):
        axpy.over(50)(*arguments(x, y))
    assert not y.to_numpy().any()


def test_it_takes_the_arrays_of_the_backends_own_library(backend, language):
    if backend.name.startswith("jax"):
        pytest.skip("JAX's arrays cannot change")
    x, y = operands()
    for _ in range(2):
        axpy.over(50)(3, x.native, y.native, 50)
    np.testing.assert_array_equal(y.to_numpy()[:50], 2 * (3 * np.arange(50) + MARKS[language]))


def test_no_source_and_no_fallback(backend, language):
    kernel = accel.raw_kernel("axpy", PARAMETERS, **other_source(language))
    with pytest.raises(accel.LaunchError, match=f"no source for the {backend.name} backend, and no fallback"):
        kernel.over(100)(3, *operands(), 100)


def test_some_source_is_needed():
    with pytest.raises(accel.CompileError, match="needs source"):
        accel.raw_kernel("axpy", PARAMETERS, fallback=fallback)


def test_an_unknown_type_is_refused():
    with pytest.raises(accel.CompileError, match=r"'float4\* x' of 'axpy' is not understood"):
        accel.raw_kernel("axpy", "int a, float4* x", **SOURCES)


def test_bad_c_gives_the_compilers_log(c_language):
    kernel = accel.raw_kernel("axpy", PARAMETERS, **{c_language: SOURCES[c_language].replace("a * x", "misspelt * x")})
    with pytest.raises(accel.CompileError, match=rf"(?s){c_language} source of 'axpy' does not compile.*misspelt"):
        kernel.over(100)(3, *operands(), 100)


def test_a_name_that_the_source_lacks(c_language):
    with pytest.raises(accel.CompileError, match="saxpy"):
        accel.raw_kernel("saxpy", PARAMETERS, **SOURCES).over(100)(3, *operands(), 100)


@pytest.mark.parametrize(
    ("declared", "last"),
    [("int a, const int* x, int* y", ()), (f"{PARAMETERS}, int m", (100, 0)), ("int a, int* x, int* y, long n", (9,))],
    ids=["fewer", "more", "wider"],
)
def test_declared_parameters_that_differ_from_the_sources(c_language, declared, last):
    x, y = operands()
    with pytest.raises(accel.LaunchError, match="axpy"):
        accel.raw_kernel("axpy", declared, **SOURCES).over(100)(3, x, y, *last)
    assert not y.to_numpy().any()
