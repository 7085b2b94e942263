"""`check_gradients` must not pass a wrong gradient just because its tolerance overflows."""

import numpy as np
import pytest

import accel
from accel import xp
from accel.testing import check_gradients


def test_results_whose_squares_overflow():
    x = accel.asarray([1e100, 3e100], backend="numpy")
    check_gradients(lambda x: x * x, x)
    with pytest.raises(AssertionError, match="central differences"):
        check_gradients(lambda x: x * accel.stop_gradient(x), x)


@pytest.mark.parametrize("side", [1, -1])
def test_a_result_that_is_infinite_on_one_side(side):
    with pytest.raises(AssertionError, match="central differences"):
        check_gradients(lambda x: xp.where(side * x > 0, np.inf, x), accel.asarray([0.0], backend="numpy"))
