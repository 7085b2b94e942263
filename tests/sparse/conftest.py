import pytest

import accel
from tests.limits.devices import limited


@pytest.fixture(params=["as it is", "as a small GPU"])
def shaped(request, backend):
    """The backend, and a copy of it that gets the kernels which are shaped for a GPU, and has no float64."""
    if request.param == "as it is":
        yield backend
        return
    with accel.use(limited(backend, "gpu")) as chosen:
        yield chosen
