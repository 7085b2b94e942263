import pytest


def pytest_itemcollected(item):
    """A case takes seconds to build on XLA and OpenCL, and to run on NumPy."""
    item.add_marker(pytest.mark.slow(on=("jax", "opencl", "numpy"), but_every=8))
