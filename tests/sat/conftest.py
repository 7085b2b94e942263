import pytest


@pytest.fixture
def quick_backend(quick_backend):
    if quick_backend.name == "numpy":
        pytest.skip("these searches take too long without a C compiler")
    return quick_backend
