"""Every function, on drawn arguments, gives what array-api-strict gives."""

import inspect
import random

import array_api_strict as strict
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from accel import xp
from tests.xp.bare import all_arrays_large
from tests.xp.calls import CALLS, DTYPES, Draw
from tests.xp.comparing import compare, flushes_subnormals

NOT_IN_THE_STANDARD = {name for name in strict.__all__ if "strict" in name.lower()} | {"Device", "__version__"}
NAMES = set(strict.__all__) - NOT_IN_THE_STANDARD - {"fft", "linalg"}


def check(name, examples, narrow=False):
    kinds, arguments = CALLS[name]
    dtypes = [dtype for dtype in DTYPES if dtype.kind in kinds]
    if narrow:
        dtypes = [random.Random(name).choice(dtypes)]
    subnormals = not flushes_subnormals()

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    @given(st.composite(lambda draw: arguments(Draw(draw, dtypes, narrow, subnormals)))())
    def run(drawn):
        compare(name, *drawn)

    run()


def test_the_namespace_has_exactly_the_standards_names_the_half_floats_and_a_few_of_numpys():
    reductions = "argmax argmin max mean median min prod quantile std sum var"
    more = {xp.float16.__name__, xp.bfloat16.__name__, "allclose", "einsum", "isclose", "median", "pad", "quantile"}
    more |= {"cumprod", "cumsum", "transpose", "fft", "linalg", *(f"nan{name}" for name in reductions.split())}
    assert {name for name in dir(xp) if name[0].isalpha()} == {name for name in NAMES if name[0] != "_"} | more
    assert xp.__array_api_version__ == strict.__array_api_version__
    assert {name for name in NAMES if inspect.isfunction(getattr(strict, name))} == {*CALLS, "__array_namespace_info__"}


@pytest.mark.parametrize("name", sorted(CALLS))
def test_signature(name):
    ours, theirs = (inspect.signature(getattr(namespace, name)).parameters.values() for namespace in (xp, strict))
    if name in ("std", "var"):
        # The standard allows further keywords, and xarray needs this one.
        *ours, ddof = ours
        assert (ddof.name, ddof.kind, ddof.default) == ("ddof", ddof.KEYWORD_ONLY, 0)
    assert [(p.name, p.kind) for p in ours] == [(p.name, p.kind) for p in theirs]
    for own, other in zip(ours, theirs, strict=True):
        if isinstance(other.default, int | float | str | None):
            assert own.default == other.default


@pytest.mark.parametrize("name", sorted(CALLS))
@pytest.mark.accel_requires("float64")
def test_a_sample(backend, name):
    if backend.name in ("numpy", "cpu"):
        check(name, 5 if backend.name == "numpy" else 2)
    elif name in random.Random(backend.name).sample(sorted(CALLS), 8):
        check(name, 3, narrow=True)
    else:
        pytest.skip("not in this backend's sample, which compiling keeps small; run with --slow")


@pytest.mark.parametrize("name", sorted(CALLS))
def test_a_sample_by_the_cores_kernels(kernels, name):
    check(name, 4)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(CALLS))
@pytest.mark.accel_requires("float64")
def test_all_dtypes_and_layouts(backend, name):
    check(name, 60)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(CALLS))
def test_the_cores_kernels_for_small_and_for_large_arrays(kernels, name):
    check(name, 60)
    with all_arrays_large():
        check(name, 40)
