"""Launches the kernels behind the gradients of xp."""

import accel
from accel import xp
from accel._gradients.rules import elementwise_function
from tests.shipped_kernels import example

FOLDERS = ["accel/_gradients", "examples/wave_inversion.py"]


def _loss(x):
    x[[0, 0]] = x[[1, 2]]
    return xp.sum(xp.cumulative_prod(x))


def run():
    x = xp.ones(3, dtype=xp.float32)
    accel.grad(_loss)(x)
    # The tape launches only its derivatives.
    elementwise_function.over(3)("pow", (True, False), xp.empty_like(x), (x, 2.0))
    example("wave_inversion").step.over((1, 3, 3))(*(xp.ones(shape) for shape in [(1, 3, 3)] * 2 + [(3, 3), (1, 3, 3)]))
