"""CUDA C to machine code, through NVRTC. This needs no GPU.

CuPy's own route adds -ftz=true and JAX has none, so the library is called directly.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from cuda.bindings import nvrtc

from accel import CompileError
from accel.protocol import Program, cached


def _call(function: Callable[..., Any], *args: object) -> Any:
    """The first result, if there is any."""
    status, *results = function(*args)
    if status:
        raise CompileError(f"{function.__name__}: {nvrtc.nvrtcGetErrorString(status)[1].decode()}")
    return results[0] if results else None


def _output(handle: object, what: str) -> bytes:
    # The bindings fill a bytes object in place, so it must be a new one: Python shares those of one byte.
    data = bytes(1 + _call(getattr(nvrtc, f"nvrtcGet{what}Size"), handle))
    _call(getattr(nvrtc, f"nvrtcGet{what}"), handle, data)
    return data[:-1]


@functools.cache
def release() -> tuple[int, ...]:
    return tuple(nvrtc.nvrtcVersion()[1:])


def version() -> str:
    return "NVRTC {}.{}".format(*release())


@functools.cache
def _architecture(capability: int) -> str:
    """Machine code if NVRTC knows the chip, and else PTX for the driver to finish."""
    known = _call(nvrtc.nvrtcGetSupportedArchs)
    if capability < min(known):
        raise CompileError(f"{version()} no longer supports compute capability {capability}; install CUDA 12's")
    return f"sm_{capability}" if capability in known else f"compute_{max(n for n in known if n < capability)}"


def _build(program: Program, options: tuple[str, ...]) -> bytes:
    handle = _call(nvrtc.nvrtcCreateProgram, program.source.encode(), b"kernel.cu", 0, [], [])
    try:
        # The source need not say extern "C".
        _call(nvrtc.nvrtcAddNameExpression, handle, program.name.encode())
        if nvrtc.nvrtcCompileProgram(handle, len(options), [option.encode() for option in options])[0]:
            raise CompileError(_output(handle, "ProgramLog").rstrip(b"\0").decode(errors="replace").strip())
        symbol: bytes = _call(nvrtc.nvrtcGetLoweredName, handle, program.name.encode())
        return symbol + b"\0" + _output(handle, "CUBIN" if "=sm_" in options[0] else "PTX")
    finally:
        _call(nvrtc.nvrtcDestroyProgram, handle)


def build(program: Program, capability: int) -> tuple[bytes, bytes]:
    """The kernel's symbol and the module's image."""
    options = (f"--gpu-architecture={_architecture(capability)}", "--std=c++17", "-w", *program.options)
    if "#include" in program.source:
        # A file that is included could change unseen.
        data = _build(program, options)
    else:
        data = cached((program.source, program.name, *options, version()), lambda: _build(program, options))
    symbol, _, image = data.partition(b"\0")
    return symbol, image
