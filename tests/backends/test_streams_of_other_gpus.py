"""A CUDA stream is adopted on its own GPU. CuPy and the driver are mocks, of two GPUs of which the first is current."""

import importlib.util
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

# The GPU of each stream that is not a default one.
OWNERS = {100: 0, 101: 1}


@pytest.fixture
def provider():
    """The backend's module. Its `adopt` gives the GPU and the CuPy stream that the backend would get."""
    current = [0]

    class Device:
        def __init__(self, ordinal=None):
            self.id = current[-1] if ordinal is None else ordinal

        def __enter__(self):
            current.append(self.id)

        def __exit__(self, *exception):
            current.pop()

    class Stream:
        __module__ = "cupy.cuda.stream"

        def __init__(self, ptr, device_id):
            self.ptr, self.device_id = ptr, device_id

        def __cuda_stream__(self):
            return 0, self.ptr

        @classmethod
        def from_external(cls, stream):
            return cls(stream.__cuda_stream__()[1], current[-1])

    driver = SimpleNamespace(
        cuStreamGetCtx=OWNERS.__getitem__,
        cuCtxPushCurrent=current.append,
        cuCtxPopCurrent=current.pop,
        cuCtxGetDevice=lambda: current[-1],
    )
    mocks = {
        "cupy": SimpleNamespace(cuda=SimpleNamespace(Device=Device, Stream=Stream)),
        "cuda.bindings": SimpleNamespace(driver=driver),
        "accel.backends._cuda.gpu": SimpleNamespace(call=lambda function, *args: function(*args)),
        "accel.backends.cupy._backend": SimpleNamespace(CupyBackend=lambda *args: args),
    }
    spec = importlib.util.find_spec("accel.backends.cupy")
    module = importlib.util.module_from_spec(spec)
    importlib.import_module("accel.backends._host")
    with mock.patch.dict(sys.modules, mocks):
        spec.loader.exec_module(module)
    yield module
    assert current == [0]


def of_pytorch(handle, gpu):
    return SimpleNamespace(cuda_stream=handle, device_index=gpu)


def of_the_protocol(handle):
    return SimpleNamespace(__cuda_stream__=lambda: (0, handle))


@pytest.mark.parametrize(
    ("stream", "handle", "gpu"),
    [
        (of_pytorch(100, 0), 100, 0),
        (of_pytorch(101, 1), 101, 1),
        (of_pytorch(0, 1), 0, 1),
        (of_the_protocol(101), 101, 1),
        (of_the_protocol(0), 0, 0),
        (of_the_protocol(2), 2, 0),
    ],
)
def test_another_librarys_stream(provider, stream, handle, gpu):
    ordinal, adopted = provider.adopt(stream)
    assert (ordinal, adopted.device_id, adopted.ptr) == (gpu, gpu, handle)


@pytest.mark.parametrize(("handle", "device_id", "gpu"), [(101, 1, 1), (101, -1, 1), (0, -1, 0)])
def test_cupys_own_stream(provider, handle, device_id, gpu):
    stream = provider.cupy.cuda.Stream(handle, device_id)
    assert provider.adopt(stream) == (gpu, stream)


def test_the_default_streams_of_two_gpus_are_two_queues(provider):
    assert provider.identify(of_pytorch(0, 0)) != provider.identify(of_pytorch(0, 1))
    assert provider.identify(of_pytorch(101, 1)) == provider.identify(of_the_protocol(101))
