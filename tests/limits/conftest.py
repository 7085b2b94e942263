import pytest

import accel
from accel.algorithms import _devices
from accel.primitives import _limits
from tests.limits.devices import KINDS, limited


@pytest.fixture(params=[pytest.param(kind, marks=[pytest.mark.slow] * (kind != "gpu")) for kind in KINDS])
def small(request, backend):
    """The default backend, with groups of 64 threads, 16 KiB of shared memory, and nothing of 64 bits but integers."""
    with accel.use(limited(backend, request.param)) as chosen:
        yield chosen


@pytest.fixture
def watchdog(backend, monkeypatch):
    """Call it for a block on a GPU whose launches may do so many operations, and whose threads so many trips."""

    def impose(operations=2**32, trips=2**18, **limits):
        chosen = limited(backend, "gpu", **limits)
        for module in (_devices, _limits):
            monkeypatch.setattr(module, "OPERATIONS_A_UNIT", operations // chosen.device.compute_units)
            monkeypatch.setattr(module, "GPU_TRIPS", trips)
        return accel.use(chosen)

    return impose
