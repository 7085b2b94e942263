"""NVIDIA GPUs: CuPy's memory and streams, and kernels built by NVRTC."""

from __future__ import annotations

from typing import Any

import cupy
from cuda.bindings import driver

from .. import _host
from .._cuda.gpu import call
from ._backend import CupyBackend

# The null, legacy and per-thread streams. Every GPU has its own, under the same handles.
_DEFAULT_STREAMS = 0, 1, 2


class _Foreign:
    """A stream of a library that does not speak the CUDA stream protocol."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, _handle(self._stream)


def devices() -> list[str]:
    return [str(ordinal) for ordinal in range(cupy.cuda.runtime.getDeviceCount())]


gpus = devices


def open(device: str) -> CupyBackend:
    return CupyBackend(_host.device_index(device, len(devices())))


def _handle(stream: Any) -> int:
    return int(stream.__cuda_stream__()[1] if hasattr(stream, "__cuda_stream__") else stream.cuda_stream)


def _ordinal(stream: Any) -> int:
    """The stream's GPU, which the CUDA stream protocol does not tell."""
    # As PyTorch and CuPy name it. CuPy's -1 means that it does not know.
    if (ordinal := getattr(stream, "device_index", getattr(stream, "device_id", -1))) >= 0:
        return int(ordinal)
    if _handle(stream) in _DEFAULT_STREAMS:
        return int(cupy.cuda.Device().id)
    call(driver.cuCtxPushCurrent, call(driver.cuStreamGetCtx, _handle(stream)))
    try:
        return int(call(driver.cuCtxGetDevice))
    finally:
        call(driver.cuCtxPopCurrent)


def identify(stream: Any) -> tuple[int, int]:
    return _ordinal(stream), _handle(stream)


def adopt(stream: Any) -> CupyBackend:
    ordinal = _ordinal(stream)
    if not type(stream).__module__.startswith("cupy"):
        # CuPy takes the stream for one of the current GPU.
        with cupy.cuda.Device(ordinal):
            stream = cupy.cuda.Stream.from_external(_Foreign(stream))
    return CupyBackend(ordinal, stream)
