import pytest


def pytest_itemcollected(item):
    """Each case is a kernel of its own, which XLA and OpenCL take seconds to build."""
    item.add_marker(pytest.mark.slow(on=("jax", "opencl"), but_every=8))
