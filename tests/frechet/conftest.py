import pytest


@pytest.fixture
def fast_device(backend):
    if not (backend.device.supports("subgroups") or backend.device.supports("simd")):
        pytest.skip("too large for this device")
