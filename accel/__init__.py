"""Write a parallel kernel once in Python; run it on CUDA, OpenCL, JAX or the CPU."""

# ruff: noqa: F403, F405
import importlib as _importlib
import os as _os
import typing as _typing

import numpy as _np

from . import protocol, xp
from ._arrays.array import Array
from ._base.checking import checked
from ._base.errors import (
    AccelError,
    BackendUnavailableError,
    CompileError,
    GradientError,
    InputError,
    KernelFault,
    LaunchError,
    OutOfMemoryError,
)
from ._creation import asarray
from ._language import intrinsics as _intrinsics
from ._language.helpers import function, stop_gradient
from ._language.intrinsics import *
from ._language.vectors import mat, vec
from ._launch import probe as _probe  # noqa: F401 (importing it has each backend tested)
from ._launch.kernel import kernel
from ._runtime.backend import Backend
from ._runtime.selection import add_backend_argument, available_backends, get_backend, has_gpu_support, use

__version__ = "0.1.0"

# Each is a dtype, a cast and an annotation at once, which a type checker accepts only of Any.
bool: _typing.Any = _np.bool
complex64: _typing.Any = _np.complex64
complex128: _typing.Any = _np.complex128
float16: _typing.Any = _np.float16
float32: _typing.Any = _np.float32
float64: _typing.Any = _np.float64
int8: _typing.Any = _np.int8
int16: _typing.Any = _np.int16
int32: _typing.Any = _np.int32
int64: _typing.Any = _np.int64
uint8: _typing.Any = _np.uint8
uint16: _typing.Any = _np.uint16
uint32: _typing.Any = _np.uint32
uint64: _typing.Any = _np.uint64

__all__ = [
    "AccelError",
    "Array",
    "Backend",
    "BackendUnavailableError",
    "CompileError",
    "GradientError",
    "InputError",
    "KernelFault",
    "LaunchError",
    "OutOfMemoryError",
    "add_backend_argument",
    "asarray",
    "available_backends",
    "bfloat16",
    "bool",
    "checked",
    "complex64",
    "complex128",
    "custom_vjp",
    "dialects",
    "differentiable",
    "distributed",
    "float16",
    "float32",
    "float64",
    "function",
    "fuse",
    "get_backend",
    "grad",
    "has_gpu_support",
    "int8",
    "int16",
    "int32",
    "int64",
    "jvp",
    "kernel",
    "mat",
    "primitives",
    "profile",
    "protocol",
    "random",
    "raw_kernel",
    "record",
    "sparse",
    "spatial",
    "stop_gradient",
    "testing",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "use",
    "value_and_grad",
    "vec",
    "vjp",
    "xp",
]  # fmt: skip
__all__ += _intrinsics.__all__

if _typing.TYPE_CHECKING:
    from . import dialects, distributed, primitives, random, testing
    from ._fusion.scope import fuse
    from ._gradients.api import grad, jvp, value_and_grad, vjp
    from ._gradients.custom import custom_vjp
    from ._gradients.frameworks import differentiable
    from ._launch.raw import raw_kernel
    from ._runtime.profiling import profile
    from ._runtime.replay import record

    bfloat16: _typing.Any
else:
    _HOMES = {"raw_kernel": "_launch.raw", "profile": "_runtime.profiling", "record": "_runtime.replay"}
    _HOMES |= {"bfloat16": "xp", "fuse": "_fusion.scope"}
    _HOMES |= dict.fromkeys(("grad", "jvp", "value_and_grad", "vjp"), "_gradients.api")
    _HOMES |= {"custom_vjp": "_gradients.custom", "differentiable": "_gradients.frameworks"}

    def __dir__():
        return list({*globals(), *__all__})

    def __getattr__(name):
        # Most programs need few of these, and importing accel should be quick.
        if name in _HOMES:
            return globals().setdefault(name, getattr(_importlib.import_module(f"accel.{_HOMES[name]}"), name))
        if name in __all__:
            return _importlib.import_module(f"accel.{name}")
        advice = ""
        if name == "synchronize":
            advice = ": write accel.get_backend().synchronize()"
        elif not name.startswith("_") and hasattr(xp, name):
            advice = f": outside a kernel, write accel.xp.{name}"
        raise AttributeError(f"module 'accel' has no attribute {name!r}{advice}")


# In a checkout, backends/ and algorithms/ lie beside this package; a wheel puts them inside it.
if not _os.path.isdir(_os.path.join(__path__[0], "backends")):
    __path__.append(_os.path.dirname(__path__[0]))
