"""A step takes seconds to compile on JAX and OpenCL, and NumPy runs it slowly, so breadth is left to one backend.

Without --slow, a test with many steps or cases runs on cpu, and one whose kernels no other test shares on numpy.
"""

import numpy as np
import pytest

from accel.algorithms.cells import _stepper


@pytest.fixture(
    params=[
        pytest.param("float64", marks=pytest.mark.accel_requires("float64")),
        pytest.param("float32", marks=pytest.mark.slow(but_on=("numpy", "gpu"))),
    ]
)
def dtype(backend, request):
    return np.dtype(request.param)


@pytest.fixture
def early_recording(monkeypatch):
    monkeypatch.setattr(_stepper, "_UNRECORDED_ON_CPU", 2)
