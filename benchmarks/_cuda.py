"""Building and waiting for the hand-written CUDA in baselines/. All of it needs CuPy on a GPU."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import accel

from ._measure import Bench

BASELINES = Path(__file__).parent / "baselines"


@functools.cache
def _module(file: str, options: tuple[str, ...]) -> Any:
    from cupy.cuda import compiler, function

    image, _ = compiler.compile_using_nvrtc((BASELINES / file).read_text(), ("--std=c++17", *options))
    module = function.Module()
    module.load(image)
    return module


def kernel(file: str, name: str, *options: str) -> Any:
    """Call it with a grid and a block of three numbers each, and a tuple of arguments.

    It is no cupy.RawKernel, which adds -ftz=true and so changes the arithmetic.
    """
    # Makes the device's context current, which loading a module needs.
    synchronize()
    return _module(file, options).get_function(name)


def synchronize() -> None:
    import cupy

    cupy.cuda.runtime.deviceSynchronize()


def raw_kernel(file: str, name: str, *options: str) -> Any:
    """As CuPy's users build a kernel, with subnormals flushed to zero."""
    import cupy

    return cupy.RawKernel((BASELINES / file).read_text(), name, options=("-std=c++17", *options))


def used_bytes() -> int:
    """All that the driver has handed out, to any backend and any process."""
    import cupy

    free, total = cupy.cuda.runtime.memGetInfo()
    return int(total - free)


def is_here(bench: Bench) -> bool:
    """If not, the benchmark goes on without its baseline, and says so."""
    try:
        accel.get_backend("cupy")
    except accel.BackendUnavailableError:
        bench.skip("whatever is timed or weighed through CuPy", "needs the cupy backend")
        return False
    return True
