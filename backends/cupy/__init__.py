"""NVIDIA GPUs: CuPy's memory and streams, and kernels built by NVRTC."""

from __future__ import annotations

from typing import Any

import cupy

from .. import _host
from ._backend import CupyBackend


class _Foreign:
    """A stream of a library that does not speak the CUDA stream protocol."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, identify(self._stream)


def devices() -> list[str]:
    return [str(ordinal) for ordinal in range(cupy.cuda.runtime.getDeviceCount())]


gpus = devices


def open(device: str) -> CupyBackend:
    return CupyBackend(_host.device_index(device, len(devices())))


def identify(stream: Any) -> int:
    return int(stream.__cuda_stream__()[1] if hasattr(stream, "__cuda_stream__") else stream.cuda_stream)


def adopt(stream: Any) -> CupyBackend:
    if not type(stream).__module__.startswith("cupy"):
        stream = cupy.cuda.Stream.from_external(_Foreign(stream))
    return CupyBackend(stream.device_id if stream.device_id >= 0 else cupy.cuda.Device().id, stream)
