"""Factorisations and transforms on the smallest devices."""

import numpy as np
import pytest

from accel.xp._kernels import factorising
from tests.xp import matrices, test_fft

pytestmark = pytest.mark.slow(but_on="cpu")


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.complex64, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name", ["cholesky", "solve", *(pytest.param(name, marks=pytest.mark.slow) for name in ("qr", "eigh"))]
)
def test_factorisations(small, monkeypatch, name, dtype):
    monkeypatch.setattr(factorising, "BLOCK", 64)
    matrices.check_function(name, *((9, 9) if name == "eigh" else (100, 70)), dtype)


@pytest.mark.parametrize("shape", [(3, 1024), (2, 4096), (2, 509)])
def test_transforms(small, shape):
    test_fft.check("fft", shape)
