"""Help for testing kernels. The pytest plugin loads by itself; `accel.testing.conformance` tests a backend."""

from ._compare import assert_same
from ._gradients import check_gradients

__all__ = ["assert_same", "check_gradients"]
