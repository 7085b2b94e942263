"""Building and waiting for the hand-written CUDA in baselines/. All of it needs CuPy on a GPU."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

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
