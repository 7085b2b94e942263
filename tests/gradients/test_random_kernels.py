import pytest

import accel

from . import random_kernels


@pytest.mark.accel_requires("float64")
@pytest.mark.slow(on=("jax", "opencl", "cpu"))
@pytest.mark.parametrize("seed", range(12))
def test_reverse_mode_agrees_with_forward_mode_and_that_with_dual_numbers(backend, seed):
    with accel.checked(backend.name == "numpy"):
        random_kernels.check(seed)
