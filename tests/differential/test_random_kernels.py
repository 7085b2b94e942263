"""A few random kernels, the same ones each time, give on every backend what Python gives: values or a fault."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings

from .__main__ import limit_cases, row_cases
from .cases import cases
from .compare import REQUIRED, failures

# The numpy backend has nothing to compile, so it can cover the front end with many more.
EXAMPLES = {"numpy": 15, "cpu": 2}
LIMIT_KERNELS = {"numpy": 12, "cpu": 3}
ROW_KERNELS = {"numpy": 25, "cpu": 3}


@pytest.mark.accel_requires(*REQUIRED)
def test_random_kernels_agree_with_python(backend):
    # No shrinking: each attempt is a compilation, and a failure is already narrowed to one short program.
    @settings(
        max_examples=EXAMPLES.get(backend.name, 1),
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases(programs=6))
    def agree(case):
        if found := failures(case, backend):
            pytest.fail(found[0].report, pytrace=False)

    agree()


@pytest.mark.accel_requires(*REQUIRED)
def test_random_kernels_fault_exactly_where_python_does(backend):
    for case in limit_cases(backend.name, LIMIT_KERNELS.get(backend.name, 1)):
        if found := failures(case, backend):
            pytest.fail(found[0].report, pytrace=False)


@pytest.mark.accel_requires(*REQUIRED)
def test_random_kernels_on_rows_agree_with_numpy(backend):
    for case in row_cases(backend.name, ROW_KERNELS.get(backend.name, 1)):
        if found := failures(case, backend):
            pytest.fail(found[0].report, pytrace=False)
