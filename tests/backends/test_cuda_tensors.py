"""Launches keep their views of CUDA tensors. CuPy and the streams are mocks, and the kernels run on the CPU."""

import gc
import importlib.util
import sys
import weakref
from types import SimpleNamespace
from unittest import mock

import pytest

import accel

torch = pytest.importorskip("torch")
OURS, THEIRS = 100, 101


class OnGpu(torch.Tensor):
    is_cpu, is_cuda = False, True

    def get_device(self):
        return 0


@accel.kernel
def count(x):
    x[accel.global_id(0)] += 1 + accel.global_id(0)


def _cupy_backend():
    cuda = SimpleNamespace(
        UnownedMemory=lambda ptr, size, owner, ordinal: SimpleNamespace(ptr=ptr, owner=owner),
        MemoryPointer=lambda memory, offset: memory,
    )
    # Its `__init__` is not run.
    package = importlib.util.module_from_spec(importlib.util.find_spec("accel.backends.cupy"))
    mocks = {f"accel.backends._cuda.{name}": mock.Mock() for name in ("function", "gpu", "graph", "stream")}
    mocks |= {"cupy": SimpleNamespace(cuda=cuda), "accel.backends.cupy._library": mock.Mock()}
    with mock.patch.dict(sys.modules, mocks | {"accel.backends.cupy": package}):
        sys.modules.pop("accel.backends.cupy._backend", None)
        return importlib.import_module("accel.backends.cupy._backend").CupyBackend


@pytest.fixture
def gpu(backend, monkeypatch):
    """Its `log` has each launch, and each pair of streams that were ordered. `theirs` is PyTorch's current stream."""
    if backend.name != "cpu":
        pytest.skip("the mock runs its kernels on cpu")

    class Mock(_cupy_backend()):
        name, _ordinal, _stream, _adopted, theirs = "cupy", 0, OURS, False, THEIRS
        device, dialect, native_queue, combine = backend.device, backend.dialect, None, None

        def __init__(self):
            self.log, self.wrap = [], mock.Mock(side_effect=lambda data: type(self).wrap(self, data))
            self._gpu = SimpleNamespace(order=lambda *streams: self.log.append(streams))
            for name in ("allocate", "upload", "download", "compile", "event", "synchronize"):
                setattr(self, name, getattr(backend.backend, name))

        def address(self, buffer):
            return int(buffer) if hasattr(buffer, "pointer") else buffer.address

        def launch(self, compiled, groups, arguments):
            self.log.append("launch")
            placed = [SimpleNamespace(address=int(x)) if hasattr(x, "pointer") else x for x in arguments]
            backend.backend.launch(compiled, groups, placed)

    device = Mock()
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda ordinal: device.theirs, raising=False)
    with accel.use(device):
        yield device


def test_each_launch_is_ordered_with_the_current_stream(gpu):
    x = torch.zeros(3).as_subclass(OnGpu)
    count.over(3)(x)
    gpu.wrap.reset_mock()
    for gpu.theirs in (THEIRS, THEIRS + 1, 0):
        gpu.log.clear()
        count.over(3)(x)
        # The default stream takes turns with ours unasked.
        assert gpu.log == ([(gpu.theirs, OURS), "launch", (OURS, gpu.theirs)] if gpu.theirs else ["launch"])
    assert x.tolist() == [4, 8, 12]
    assert not gpu.wrap.called


def test_a_kept_view_follows_the_tensor(gpu):
    x = torch.zeros(6).as_subclass(OnGpu)
    for view in (x[:3], x[:3], x[::2], x[3:], x[:0]):
        version = x._version
        count.over(len(view))(view)
        assert x._version > version
    assert x.tolist() == [3, 4, 8, 1, 5, 3]
    count.over(6)(x)
    with pytest.raises(accel.LaunchError, match="needs a gradient"):
        count.over(6)(x.requires_grad_())
    with pytest.raises(accel.LaunchError, match="array of torch"):
        count.over(6)(x.detach()._neg_view())


def test_only_a_recording_keeps_the_memory(gpu):
    for launch, is_kept in ((count.over(3), False), (lambda x: accel.record(lambda: count.over(3)(x)), True)):
        x = torch.zeros(3).as_subclass(OnGpu)
        storage = weakref.ref(x.untyped_storage())
        count.over(3)(x)
        recording = launch(x)
        del x
        gpu.wrap.reset_mock()
        gc.collect()
        assert (storage() is not None) == is_kept
    recording.replay()
    assert torch.empty(0).set_(storage()).tolist() == [2, 4, 6]
