"""What this machine is, and which benchmarks it can run."""

from __future__ import annotations

import ctypes.util
import platform
import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import accel

from . import _child
from ._catalogue import Benchmark

NEEDS = {
    "cupy": "the cupy backend",
    "cpu": "the cpu backend",
    "cc": "a C compiler called cc",
    "mpi": "mpi4py and mpiexec",
    "m4ri": "the M4RI library (Debian's libm4ri-dev)",
    "numba": "Numba",
    "warp": "Warp (warp-lang)",
    "pysat": "python-sat",
    "shapely": "Shapely",
    "ecell4_base": "E-Cell4 (ecell4-base)",
}


class Machine(NamedTuple):
    # The keys "gpu", "cpu" and "cores".
    hardware: dict[str, Any]
    versions: dict[str, str]
    backends: list[str]
    gpus: list[str]
    gpu_memory: int = 0

    @property
    def name(self) -> str:
        """Of its file of results."""
        text = self.hardware["gpu"] or f"{self.hardware['cpu']} {self.hardware['cores']} cores"
        return "-".join(re.findall("[a-z0-9]+", text.lower()))

    def has(self, need: str) -> bool:
        match need:
            case "cupy" | "cpu":
                return need in self.backends
            case "cc":
                return bool(_child.program("cc"))
            case "mpi":
                return bool(find_spec("mpi4py") and _child.program("mpiexec"))
            case "m4ri":
                return bool(ctypes.util.find_library("m4ri"))
        return bool(find_spec(need))

    def plan(self, benchmark: Benchmark, chosen: Sequence[str] = ()) -> list[str] | str:
        """The backends on which a benchmark runs here, or the reason why it does not."""
        if missing := [NEEDS[need] for need in benchmark.needs if not self.has(need)]:
            return f"needs {', and '.join(missing)}"
        if benchmark.on in ("gpu", "all"):
            return list(chosen or (self.gpus if benchmark.on == "gpu" else self.backends)) or "needs a GPU"
        if benchmark.on not in (chosen or self.backends):
            return f"needs the {benchmark.on} backend"
        return [benchmark.on]


def _describe() -> Machine:
    devices = {name: accel.get_backend(name).device for name in accel.available_backends()}
    # jax:xla is for devices that have no other way, and would take minutes over most of the work.
    gpus = [name for name, device in devices.items() if device.supports("gpu") and name != "jax:xla"]
    host, gpu = devices.get("cpu", devices["numpy"]), devices[gpus[0]] if gpus else None
    hardware = {"gpu": gpu and gpu.name, "cpu": re.sub(r"\((R|TM)\)", "", host.name), "cores": host.compute_units}
    versions = {"accel": accel.__version__, "Python": platform.python_version()}
    if "cpu" in devices:
        versions["C compiler"] = host.platform
    if "cupy" in devices:
        from cupy.cuda import nvrtc

        versions["CUDA"] = "{}.{}".format(*nvrtc.getVersion())
    return Machine(hardware, versions, list(devices), gpus, gpu.memory if gpu else 0)


def describe() -> Machine:
    """In a new process, so that this one never holds a device."""
    return Machine(*_child.call(f"{__name__}:_describe"))
